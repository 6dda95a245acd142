"""The Dirichlet family: powers of the entries of a vector that sums to one."""

import math
from typing import Any

import numpy as np
import scipy

from bayes_pp.conjugacy.elements import BETA, ParameterArrays
from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LOG
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.tensors import Tensor, apply, lgamma
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws


class Dirichlet(Family):
    name = "Dirichlet"
    parameter_names = ("a",)
    kernel = r"\prod_k <x>_k^{<a>_k - 1}"
    statistics = {LOG: -1}
    event_ndim = 1
    element_law = BETA

    def supports(self, variable: Variable) -> bool:
        return variable.space == "simplex"

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        return totals

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        a = Tensor(parameters[0], variable.shape)
        return (lgamma(a).sum() - lgamma(a.sum())).expr

    def log_evidence(self, variable: Variable, prior: Exprs, posterior: Exprs, increments: Exprs) -> Expr:
        a = Tensor(prior[0], variable.shape)
        counts = Tensor(increments[0], variable.shape)
        return (apply("log_rising", a, counts).sum() - apply("log_rising", a.sum(), counts.sum())).expr

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.dirichlet(*parameters)

    def element_parameters(self, *parameters: np.ndarray) -> ParameterArrays:
        (a,) = parameters
        others = np.zeros(a.shape)  # added up, since total − a cancels when one entry dominates
        others[..., 1:] += np.cumsum(a, axis=-1)[..., :-1]
        others[..., :-1] += np.cumsum(a[..., ::-1], axis=-1)[..., -2::-1]
        return a, others

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], *parameters: np.ndarray) -> np.ndarray:
        log_gammas = scipy.stats.loggamma.rvs(parameters[0], size=shape, random_state=rng)
        return scipy.special.softmax(log_gammas, axis=-1)

    @staticmethod
    def draw(rng: Any, x: Any, width: int, work: Any, a: Any) -> float:
        largest = -math.inf
        total = 0.0
        for k in range(width):  # in logs, since small concentrations underflow all their gammas
            x[k] = draws.log_gamma(rng, a[k])
            largest = max(largest, x[k])
        for k in range(width):
            x[k] = math.exp(x[k] - largest)
            total += x[k]
        for k in range(width):
            x[k] = max(x[k] / total, draws.TINY)
        return total
