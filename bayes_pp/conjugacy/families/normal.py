"""The normal family, for elements that are independent given the rest."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_pp.conjugacy.elements import ScalarLaw
from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LINEAR, SQUARE
from bayes_pp.expr.algebra import log
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.operations import LOG_ROOT_TWO_PI
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws


class Normal(Family):
    name = "Normal"
    parameter_names = ("mean", "precision")
    kernel = r"e^{-<precision> (<x> - <mean>)^2 / 2}"
    statistics = {LINEAR: 0, SQUARE: 0}
    normal = True

    def supports(self, variable: Variable) -> bool:
        return variable.ranges_over(-np.inf, np.inf)

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        precision = -2 * totals[1]
        return totals[0] / precision, precision

    def must_be_positive(self, variable: Variable, /, *parameters: Expr) -> Exprs:
        return parameters[1:]

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        mean, precision = parameters
        return precision * mean**2 / 2 - log(precision) / 2 + LOG_ROOT_TWO_PI

    def centre(self, *parameters: Expr) -> tuple[Expr, Expr]:
        # The normaliser would cancel against Σ y² and lose every digit for data far from zero.
        mean, precision = parameters
        return mean, log(precision) / 2 - LOG_ROOT_TWO_PI

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.norm(parameters[0], parameters[1] ** -0.5)

    @cached_property
    def element_law(self) -> ScalarLaw:
        return ScalarLaw(
            self.name, self.distribution, own_moments=lambda mean, precision: (mean, 1 / precision)
        )

    @staticmethod
    def draw(rng: Any, mean: float, precision: float) -> float:
        return mean + draws.normal(rng) / math.sqrt(precision)
