"""The Pareto family: a power of x above a minimum, as for the upper end of a uniform."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_pp.conjugacy.elements import ScalarLaw
from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LOG
from bayes_pp.expr.algebra import lift, log
from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws


class Pareto(Family):
    name = "Pareto"
    parameter_names = ("shape", "minimum")
    kernel = r"<x>^{-<shape> - 1} \, [<x> \ge <minimum>]"
    statistics = {LOG: -1}

    def supports(self, variable: Variable) -> bool:
        return variable.space == "real" and bool(
            (variable.lower > 0).all() and np.isinf(variable.upper).all()
        )

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        return -totals[0], lift(variable.lower)

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        shape, minimum = parameters
        return -log(shape) - shape * log(minimum)

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.pareto(parameters[0], scale=parameters[1])

    @cached_property
    def element_law(self) -> ScalarLaw:
        return ScalarLaw(self.name, self.distribution, lower=0, tail_index=lambda shape, minimum: shape)

    @staticmethod
    def draw(rng: Any, shape: float, minimum: float) -> float:
        if not shape > 0:
            return math.nan
        return min(minimum * math.exp(-math.log(draws.uniform(rng)) / shape), draws.HUGE)
