"""The beta family: powers of x and of 1 − x."""

from typing import Any

import numpy as np
import scipy

from bayes_pp.conjugacy.elements import BETA
from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LOG, LOG_COMPLEMENT
from bayes_pp.expr.algebra import lgamma, log_rising
from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws


class Beta(Family):
    name = "Beta"
    parameter_names = ("alpha", "beta")
    kernel = r"<x>^{<alpha> - 1} (1 - <x>)^{<beta> - 1}"
    statistics = {LOG: -1, LOG_COMPLEMENT: -1}
    element_law = BETA
    draw = staticmethod(draws.beta)

    def supports(self, variable: Variable) -> bool:
        return variable.ranges_over(0, 1)

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        return totals

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        a, b = parameters
        return lgamma(a) + lgamma(b) - lgamma(a + b)

    def log_evidence(self, variable: Variable, prior: Exprs, posterior: Exprs, increments: Exprs) -> Expr:
        a, b = prior
        successes, failures = increments
        return log_rising(a, successes) + log_rising(b, failures) - log_rising(a + b, successes + failures)

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.beta(*parameters)
