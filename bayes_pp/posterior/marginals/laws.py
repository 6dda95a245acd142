"""The named distributions that an element can have, given the remainder."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from bayes_pp.conjugacy.elements import BETA, NORMAL, STUDENT, Moments, ScalarLaw
from bayes_pp.graph.laws import LAWS

# A function of the remainder itself has moments, and nothing else.
POINT = ScalarLaw("point", stats.norm, own_moments=lambda value: (value, np.zeros(value.shape)))


def _law(key: str, name: str, **traits: Any) -> dict[str, ScalarLaw]:
    frozen = LAWS[key].scipy
    assert frozen is not None
    return {key: ScalarLaw(name, frozen, **traits)}


def _first(*parameters: np.ndarray) -> np.ndarray:
    return parameters[0]


def _one(*parameters: np.ndarray) -> np.ndarray:
    return np.ones_like(parameters[0])


# By the keys and parameters of `graph.laws.LAWS`.
STATED_LAWS = {
    "normal": NORMAL,
    "t": STUDENT,
    "beta": BETA,
    **_law("uniform", "Uniform"),
    **_law("halfnormal", "HalfNormal"),
    **_law("lognormal", "LogNormal", lower=0),
    **_law("cauchy", "Cauchy", tail_index=_one),
    **_law("halfcauchy", "HalfCauchy", lower=0, tail_index=_one),
    **_law("laplace", "Laplace"),
    **_law("exponential", "Exponential", lower=0),
    **_law("gamma", "Gamma", lower=0),
    **_law("invgamma", "InverseGamma", lower=0, tail_index=_first),
    **_law("pareto", "Pareto", lower=0, tail_index=_first),
    **_law("bernoulli", "Bernoulli", lower=0, upper=1, discrete=True),
    **_law("binomial", "Binomial", lower=0, discrete=True),
    **_law("beta_binomial", "BetaBinomial", lower=0, discrete=True),
    **_law("geometric", "Geometric", lower=1, discrete=True),
    **_law("negative_binomial", "NegativeBinomial", lower=0, discrete=True),
    **_law("poisson", "Poisson", lower=0, discrete=True),
}


class MaybePoint:
    """Frozen distributions, of which those with no spread are a point mass at their `place`."""

    def __init__(self, spread_out: Any, is_point: np.ndarray, place: np.ndarray) -> None:
        self.spread_out = spread_out
        self.is_point = is_point
        self.place = place

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.is_point, x >= self.place, self.spread_out.cdf(x))

    def sf(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.is_point, x < self.place, self.spread_out.sf(x))

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.is_point, 0.0, self.spread_out.pdf(x))

    def pmf(self, x: np.ndarray) -> np.ndarray:
        return (self.is_point & (x == self.place)).astype(float)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return np.where(self.is_point, self.place, self.spread_out.ppf(q))

    def support(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = self.spread_out.support()
        return np.where(self.is_point, self.place, lower), np.where(self.is_point, self.place, upper)


def with_points(law: ScalarLaw, place: Callable[[np.ndarray], np.ndarray] = np.positive) -> ScalarLaw:
    """A law whose last two parameters are a location and a scale, extended to a scale of zero."""

    def frozen(*parameters: np.ndarray) -> MaybePoint:
        *others, location, scale = parameters
        spread_out = law.frozen(*others, location, np.where(scale == 0, 1.0, scale))
        return MaybePoint(spread_out, scale == 0, place(location))

    def moments(*parameters: np.ndarray) -> Moments:
        *_, location, scale = parameters
        mean, variance = law.moments(*parameters)
        return np.where(scale == 0, place(location), mean), np.where(scale == 0, 0.0, variance)

    def tail_index(*parameters: np.ndarray) -> np.ndarray:
        assert law.tail_index is not None
        return np.where(parameters[-1] == 0, np.inf, law.tail_index(*parameters))

    return replace(law, frozen=frozen, own_moments=moments, tail_index=law.tail_index and tail_index)
