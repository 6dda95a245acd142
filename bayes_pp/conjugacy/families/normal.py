"""The normal family, for elements that are independent given the rest."""

import math
from typing import Any

import numpy as np
import scipy

from ...graph.algebra import log
from ...graph.expr import Expr
from ...graph.factors import Variable
from ...graph.laws import LOG_ROOT_TWO_PI
from .. import draws
from ..family import Exprs, Family
from ..statistics import LINEAR, SQUARE


class Normal(Family):
    name = "Normal"
    parameter_names = ("mean", "precision")
    kernel = r"e^{-<precision> (<x> - <mean>)^2 / 2}"
    statistics = {LINEAR: 0, SQUARE: 0}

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

    @staticmethod
    def draw(rng: Any, mean: float, precision: float) -> float:
        return mean + draws.normal(rng) / math.sqrt(precision)
