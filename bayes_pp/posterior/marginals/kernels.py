"""The named distributions that an element can have, given the remainder."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from bayes_pp.conjugacy.elements import BETA, NORMAL, STUDENT, ScalarLaw

# A function of the remainder itself has moments, and nothing else.
POINT = ScalarLaw("point", stats.norm, own_moments=lambda value: (value, np.zeros(value.shape)))


def _first(*parameters: np.ndarray) -> np.ndarray:
    return parameters[0]


def _counts(name: str, frozen: Callable[..., Any], lower: float = 0) -> ScalarLaw:
    return ScalarLaw(name, frozen, lower, discrete=True)


# By the keys and parameters of `graph.laws.LAWS`.
LAW_KERNELS = {
    "normal": NORMAL,
    "t": STUDENT,
    "beta": BETA,
    "uniform": ScalarLaw("Uniform", lambda lower, upper: stats.uniform(lower, upper - lower)),
    "halfnormal": ScalarLaw("HalfNormal", stats.halfnorm),
    "lognormal": ScalarLaw("LogNormal", lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)), 0),
    "cauchy": ScalarLaw("Cauchy", stats.cauchy, tail_index=lambda location, _: np.ones_like(location)),
    "halfcauchy": ScalarLaw(
        "HalfCauchy", lambda scale: stats.halfcauchy(0, scale), 0, tail_index=np.ones_like
    ),
    "laplace": ScalarLaw("Laplace", stats.laplace),
    "exponential": ScalarLaw("Exponential", lambda scale: stats.expon(0, scale), 0),
    "gamma": ScalarLaw("Gamma", lambda shape, scale: stats.gamma(shape, 0, scale), 0),
    "invgamma": ScalarLaw(
        "InverseGamma", lambda shape, scale: stats.invgamma(shape, 0, scale), 0, tail_index=_first
    ),
    "pareto": ScalarLaw(
        "Pareto", lambda shape, minimum: stats.pareto(shape, 0, minimum), 0, tail_index=_first
    ),
    "bernoulli": ScalarLaw("Bernoulli", stats.bernoulli, 0, 1, True),
    "binomial": _counts("Binomial", lambda n, p: stats.binom(n.astype(np.int64), p)),
    "beta_binomial": _counts("BetaBinomial", lambda n, a, b: stats.betabinom(n.astype(np.int64), a, b)),
    "geometric": _counts("Geometric", stats.geom, 1),
    "negative_binomial": _counts("NegativeBinomial", stats.nbinom),
    "poisson": _counts("Poisson", stats.poisson),
}
