"""Families in which a power of x is gamma-distributed: rates, precisions, variances and their roots."""

import math
from typing import Any, ClassVar

import numpy as np
import scipy

from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LOG, power
from bayes_pp.expr.algebra import apply, gate, lgamma, log, log_rising
from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws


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
        (shape, rate), (count, exposure) = prior, self.parameters(variable, *increments)
        return (
            log_rising(shape, count)
            - shape * apply("log1p", exposure / rate)
            - gate(count, log(posterior[1]))
        )

    def distribution(self, *parameters: np.ndarray) -> Any:
        shape, rate = parameters
        return scipy.stats.gengamma(shape, self.k, scale=rate ** (-1 / self.k))


class Gamma(_PowerOfGamma):
    name, k = "Gamma", 1
    kernel = r"<x>^{<shape> - 1} e^{-<rate> <x>}"
    statistics = {LOG: -1, power(1): 0}

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.gamma(parameters[0], scale=1 / parameters[1])

    @staticmethod
    def draw(rng: Any, shape: float, rate: float) -> float:
        return draws.gamma(rng, shape, rate)


class InverseGamma(_PowerOfGamma):
    name, k = "InverseGamma", -1
    parameter_names = ("shape", "scale")
    kernel = r"<x>^{-<shape> - 1} e^{-<scale> / <x>}"
    statistics = {LOG: -1, power(-1): 0}

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.invgamma(parameters[0], scale=parameters[1])

    @staticmethod
    def draw(rng: Any, shape: float, scale: float) -> float:
        return 1 / draws.gamma(rng, shape, scale)


class RootGamma(_PowerOfGamma):
    name, k = "RootGamma", 2
    remark = "that is, the square of <x> is Gamma with these parameters"
    kernel = r"<x>^{2 \cdot <shape> - 1} e^{-<rate> <x>^2}"
    statistics = {LOG: -1, power(2): 0}

    @staticmethod
    def draw(rng: Any, shape: float, rate: float) -> float:
        return math.sqrt(draws.gamma(rng, shape, rate))


class RootInverseGamma(_PowerOfGamma):
    name, k = "RootInverseGamma", -2
    remark = "that is, the square of <x> is InverseGamma with these parameters"
    parameter_names = ("shape", "scale")
    kernel = r"<x>^{-2 \cdot <shape> - 1} e^{-<scale> / <x>^2}"
    statistics = {LOG: -1, power(-2): 0}

    @staticmethod
    def draw(rng: Any, shape: float, scale: float) -> float:
        return 1 / math.sqrt(draws.gamma(rng, shape, scale))
