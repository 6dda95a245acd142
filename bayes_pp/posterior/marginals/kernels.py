"""The named distributions that an element can have, given the remainder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_pp.conjugacy.family import Family

from .base import Pair


@dataclass(frozen=True)
class Kernel:
    """`frozen` takes arrays of parameters. Moments exist below the order `tail_index`, if there is one."""

    name: str
    frozen: Callable[..., Any]
    lower: float = -np.inf
    upper: float = np.inf
    discrete: bool = False
    tail_index: Callable[..., Any] | None = None
    own_moments: Callable[..., Pair] | None = None

    def moments(self, *parameters: np.ndarray) -> Pair:
        mean, variance = (
            self.own_moments(*parameters) if self.own_moments else self.frozen(*parameters).stats("mv")
        )
        if self.tail_index is None:
            return mean, variance
        index = self.tail_index(*parameters)
        endless = np.nan if self.lower == -np.inf else np.inf
        return np.where(index > 1, mean, endless), np.where(
            index > 2, variance, np.where(index > 1, np.inf, endless)
        )


def _first(*parameters: np.ndarray) -> np.ndarray:
    return parameters[0]


def _beta_moments(a: np.ndarray, b: np.ndarray) -> Pair:
    return a / (a + b), a / (a + b) * (b / (a + b)) / (a + b + 1)


def _log_root_ratio(a: np.ndarray) -> np.ndarray:
    """log Γ(a + ½) − log Γ(a) − ½ log a, which cancels for large a."""
    series = (-1 / 8 + (1 / 192 + (-1 / 640 + 17 / 14336 / a**2) / a**2) / a**2) / a
    return np.where(a > 30, series, np.log(special.poch(a, 0.5) / np.sqrt(a)))


def _root_moments(k: int, shape: np.ndarray, rate: np.ndarray) -> Pair:
    """Of x, where x^k is gamma and k is ±2."""
    square, a = (shape / rate, shape) if k > 0 else (rate / (shape - 1), shape - 1)
    return rate ** (-1 / k) * special.poch(shape, 1 / k), -square * np.expm1(2 * _log_root_ratio(a))


NORMAL = Kernel("Normal", stats.norm, own_moments=lambda mean, sd: (mean, sd**2))
STUDENT = Kernel(
    "StudentT",
    stats.t,
    tail_index=_first,
    own_moments=lambda nu, mean, scale: (mean, scale**2 / (1 - 2 / nu)),
)
BETA = Kernel("Beta", stats.beta, 0, 1, own_moments=_beta_moments)
# A function of the remainder itself, and the chance of an event: these have moments, and nothing else.
POINT = Kernel("point", stats.norm, own_moments=lambda value: (value, np.zeros(value.shape)))
EVENT = Kernel("event", stats.bernoulli, 0, 1, True, own_moments=lambda p: (p, p * (1 - p)))


@cache
def family_kernel(family: Family) -> Kernel:
    """For a conjugate family of scalars, in that family's parameters."""
    kernel = partial(Kernel, family.name, family.distribution)
    match family.name:
        case "Beta":
            return BETA
        case "Normal":
            return kernel(own_moments=lambda mean, precision: (mean, 1 / precision))
        case "Gamma":
            return kernel(0, own_moments=lambda shape, rate: (shape / rate, shape / rate / rate))
        case "InverseGamma" | "Pareto":
            return kernel(0, tail_index=_first)
        case "RootGamma":
            return kernel(0, own_moments=partial(_root_moments, 2))
        case "RootInverseGamma":
            return kernel(0, tail_index=lambda shape, _: 2 * shape, own_moments=partial(_root_moments, -2))
    return kernel()


@cache
def gamma_power(c: float) -> Kernel:
    """Of g^c, in the shape and rate of the gamma variable g."""

    def moments(shape: np.ndarray, rate: np.ndarray) -> Pair:
        if abs(c) == 0.5:
            return _root_moments(round(1 / c), shape, rate)
        mean = special.poch(shape, c) * rate**-c
        return mean, mean**2 * (special.poch(shape + c, c) / special.poch(shape, c) - 1)

    return Kernel(
        "power of Gamma",
        lambda shape, rate: stats.gengamma(shape, 1 / c, scale=rate**-c),
        lower=0,
        tail_index=(lambda shape, _: shape / -c) if c < 0 else None,
        own_moments=moments,
    )


def _counts(name: str, frozen: Callable[..., Any], lower: float = 0) -> Kernel:
    return Kernel(name, frozen, lower, discrete=True)


# By the keys and parameters of `graph.laws.LAWS`.
LAW_KERNELS = {
    "normal": NORMAL,
    "t": STUDENT,
    "beta": BETA,
    "uniform": Kernel("Uniform", lambda lower, upper: stats.uniform(lower, upper - lower)),
    "halfnormal": Kernel("HalfNormal", stats.halfnorm),
    "lognormal": Kernel("LogNormal", lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)), 0),
    "cauchy": Kernel("Cauchy", stats.cauchy, tail_index=lambda location, _: np.ones_like(location)),
    "halfcauchy": Kernel("HalfCauchy", lambda scale: stats.halfcauchy(0, scale), 0, tail_index=np.ones_like),
    "laplace": Kernel("Laplace", stats.laplace),
    "exponential": Kernel("Exponential", lambda scale: stats.expon(0, scale), 0),
    "gamma": Kernel("Gamma", lambda shape, scale: stats.gamma(shape, 0, scale), 0),
    "invgamma": Kernel(
        "InverseGamma", lambda shape, scale: stats.invgamma(shape, 0, scale), 0, tail_index=_first
    ),
    "pareto": Kernel("Pareto", lambda shape, minimum: stats.pareto(shape, 0, minimum), 0, tail_index=_first),
    "bernoulli": Kernel("Bernoulli", stats.bernoulli, 0, 1, True),
    "binomial": _counts("Binomial", lambda n, p: stats.binom(n.astype(np.int64), p)),
    "beta_binomial": _counts("BetaBinomial", lambda n, a, b: stats.betabinom(n.astype(np.int64), a, b)),
    "geometric": _counts("Geometric", stats.geom, 1),
    "negative_binomial": _counts("NegativeBinomial", stats.nbinom),
    "poisson": _counts("Poisson", stats.poisson),
}


class WishartEntry:
    """Entry (i, j) of a Wishart matrix: c χ²(ν) − c′ χ²(ν), with c and c′ = (√(Vᵢᵢ Vⱼⱼ) ± Vᵢⱼ) / 2.

    The smaller of the two terms is integrated by the trapezoid rule in its normal score.
    """

    SCORES = np.linspace(-8, 8, 1281)

    def __init__(self, nu: np.ndarray, v: np.ndarray, root: np.ndarray) -> None:
        self.nu, self.v, self.root = np.broadcast_arrays(nu, v, root)
        self.sign, self.large = np.where(self.v < 0, -1, 1), (self.root + np.abs(self.v)) / 2
        self.small = (self.root - np.abs(self.v)) / 2

    def _average(self, method: Callable[..., np.ndarray], x: np.ndarray) -> np.ndarray:
        nu, which = np.unique(self.nu, return_inverse=True)
        smaller = stats.chi2.isf(special.ndtr(self.SCORES), nu[:, None])[which]
        larger = ((self.sign * x)[..., None] + self.small[..., None] * smaller) / self.large[..., None]
        return np.average(method(larger, self.nu[..., None]), axis=-1, weights=np.exp(-(self.SCORES**2) / 2))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.sign > 0, self._average(stats.chi2.cdf, x), self._average(stats.chi2.sf, x))

    def sf(self, x: np.ndarray) -> np.ndarray:
        return 1 - self.cdf(x)

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return self._average(stats.chi2.pdf, x) / self.large

    def stats(self, _: str) -> Pair:
        return self.nu * self.v, self.nu * (self.v**2 + self.root**2)

    def support(self) -> Pair:
        return np.where(self.small > 0, -np.inf, 0.0), np.full(self.v.shape, np.inf)

    def rough_ppf(self, q: np.ndarray) -> np.ndarray:
        mean, variance = self.stats("mv")
        normal = mean + np.sqrt(variance) * special.ndtri(q)
        return np.where(self.small > 0, normal, self.large * stats.chi2.ppf(q, self.nu))


WISHART_ENTRY = Kernel("Wishart entry", WishartEntry)
