"""Families in which a power of x is gamma-distributed: rates, precisions, variances and their roots."""

import math
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import numpy as np
import scipy

from bayes_pp.conjugacy.elements import Moments, ParameterArrays, ScalarLaw
from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LOG, power
from bayes_pp.expr.algebra import apply, gate, lgamma, log, log_rising
from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws

SERIES_FROM = 30  # the shape from which four terms of Stirling's series are exact to rounding


@cache
def _law_of_power(c: float) -> ScalarLaw:
    """The law of g^c, in the shape and rate of the gamma variable g."""
    return ScalarLaw(
        "power of Gamma",
        lambda shape, rate: scipy.stats.gengamma(shape, 1 / c, scale=rate**-c),
        lower=0,
        tail_index=(lambda shape, rate: shape / -c) if c < 0 else None,
        own_moments=partial(_moments_of_power, c),
    )


def _moments_of_power(c: float, shape: np.ndarray, rate: np.ndarray) -> Moments:
    """The general variance cancels for a large shape, so the common powers have their own."""
    poch = scipy.special.poch
    if c == 1:
        return shape / rate, shape / rate / rate
    if c == -1:
        mean = rate / (shape - 1)
        return mean, mean**2 / (shape - 2)
    mean = poch(shape, c) * rate**-c
    if c == 0.5:
        return mean, -shape / rate * np.expm1(2 * _log_root_ratio(shape))
    if c == -0.5:
        return mean, -rate / (shape - 1) * np.expm1(2 * _log_root_ratio(shape - 1))
    return mean, mean**2 * (poch(shape + c, c) / poch(shape, c) - 1)


def _log_root_ratio(a: np.ndarray) -> np.ndarray:
    """log Γ(a + ½) − log Γ(a) − ½ log a."""
    series = (-1 / 8 + (1 / 192 + (-1 / 640 + 17 / 14336 / a**2) / a**2) / a**2) / a
    return np.where(a > SERIES_FROM, series, np.log(scipy.special.poch(a, 0.5) / np.sqrt(a)))


class _PowerOfGamma(Family):
    """x^k ~ Gamma(shape, rate), so the density is ∝ x^(k × shape − 1) exp(−rate × x^k)."""

    k: ClassVar[int]
    parameter_names: ClassVar[tuple[str, ...]] = ("shape", "rate")

    def supports(self, variable: Variable) -> bool:
        return variable.ranges_over(0, np.inf)

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        return totals[0] / self.k, -totals[1]

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        shape, rate = parameters
        return lgamma(shape) - shape * log(rate) - math.log(abs(self.k))

    def log_evidence(self, variable: Variable, prior: Exprs, posterior: Exprs, increments: Exprs) -> Expr:
        shape, rate = prior
        count, exposure = self.parameters(variable, *increments)
        return (
            log_rising(shape, count)
            - shape * apply("log1p", exposure / rate)
            - gate(count, log(posterior[1]))
        )

    def distribution(self, *parameters: np.ndarray) -> Any:
        shape, rate = parameters
        return scipy.stats.gengamma(shape, self.k, scale=rate ** (-1 / self.k))

    @cached_property
    def element_law(self) -> ScalarLaw:
        return replace(self.power_law(1), name=self.name, frozen=self.distribution)

    def power_law(self, exponent: float) -> ScalarLaw:
        return _law_of_power(exponent / self.k)

    def student(self, *parameters: np.ndarray) -> ParameterArrays:
        shape, rate = parameters
        return 2 * shape, (shape / rate) ** (1 / self.k)


class Gamma(_PowerOfGamma):
    name = "Gamma"
    k = 1
    precision_statistic = power(k)
    kernel = r"<x>^{<shape> - 1} e^{-<rate> <x>}"
    statistics = {LOG: -1, power(k): 0}

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.gamma(parameters[0], scale=1 / parameters[1])

    @staticmethod
    def draw(rng: Any, shape: float, rate: float) -> float:
        return draws.gamma(rng, shape, rate)


class InverseGamma(_PowerOfGamma):
    name = "InverseGamma"
    k = -1
    precision_statistic = power(k)
    parameter_names = ("shape", "scale")
    kernel = r"<x>^{-<shape> - 1} e^{-<scale> / <x>}"
    statistics = {LOG: -1, power(k): 0}

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.invgamma(parameters[0], scale=parameters[1])

    @staticmethod
    def draw(rng: Any, shape: float, scale: float) -> float:
        return 1 / draws.gamma(rng, shape, scale)


class RootGamma(_PowerOfGamma):
    name = "RootGamma"
    k = 2
    precision_statistic = power(k)
    remark = "that is, the square of <x> is Gamma with these parameters"
    kernel = r"<x>^{2 \cdot <shape> - 1} e^{-<rate> <x>^2}"
    statistics = {LOG: -1, power(k): 0}

    @staticmethod
    def draw(rng: Any, shape: float, rate: float) -> float:
        return math.sqrt(draws.gamma(rng, shape, rate))


class RootInverseGamma(_PowerOfGamma):
    name = "RootInverseGamma"
    k = -2
    precision_statistic = power(k)
    remark = "that is, the square of <x> is InverseGamma with these parameters"
    parameter_names = ("shape", "scale")
    kernel = r"<x>^{-2 \cdot <shape> - 1} e^{-<scale> / <x>^2}"
    statistics = {LOG: -1, power(k): 0}

    @staticmethod
    def draw(rng: Any, shape: float, scale: float) -> float:
        return 1 / math.sqrt(draws.gamma(rng, shape, scale))
