"""The beta family: powers of x and of 1 − x."""

from typing import Any

import numpy as np
import scipy

from ...graph.algebra import lgamma, log_rising
from ...graph.expr import Expr
from ...graph.factors import Variable
from .. import draws
from ..family import Exprs, Family
from ..statistics import LOG, LOG_COMPLEMENT


class Beta(Family):
    name = "Beta"
    parameter_names = ("alpha", "beta")
    kernel = r"<x>^{<alpha> - 1} (1 - <x>)^{<beta> - 1}"
    statistics = {LOG: -1, LOG_COMPLEMENT: -1}
    draw = staticmethod(draws.beta)

    def supports(self, variable: Variable) -> bool:
        return variable.ranges_over(0, 1)

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        return totals

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        a, b = parameters
        return lgamma(a) + lgamma(b) - lgamma(a + b)

    def log_evidence(self, variable: Variable, prior: Exprs, posterior: Exprs, increments: Exprs) -> Expr:
        (a, b), (successes, failures) = prior, increments
        return log_rising(a, successes) + log_rising(b, failures) - log_rising(a + b, successes + failures)

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.beta(*parameters)
