"""The Wishart family: a power of the determinant of a precision matrix, and its entries."""

import math
from typing import Any

import numpy as np
import scipy

from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LINEAR, LOG_DETERMINANT
from bayes_pp.expr.matrices import transpose
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Variable
from bayes_pp.graph.laws import log_wishart_normaliser
from bayes_pp.native import random as draws
from bayes_pp.native.dense import factorise


class Wishart(Family):
    name = "Wishart"
    parameter_names = ("nu", "inverse_scale")
    kernel = r"|<x>|^{(<nu> - d - 1) / 2} e^{-\operatorname{tr}(<inverse_scale> <x>) / 2}"
    statistics = {LOG_DETERMINANT: 0, LINEAR: 0}
    event_ndim = 2

    def supports(self, variable: Variable) -> bool:
        return variable.space == "definite"

    def parameter_shapes(self, variable: Variable) -> tuple[tuple[int, ...], ...]:
        return variable.shape[:-2], variable.shape

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        exponent, linear = (Tensor(total, variable.shape) for total in totals)
        return (2 * exponent[..., 0, 0] + variable.shape[-1] + 1).expr, (-linear - transpose(linear)).expr

    def must_be_positive(self, variable: Variable, /, *parameters: Expr) -> Exprs:
        return (parameters[0] - variable.shape[-1] + 1,)

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        return log_wishart_normaliser(*map(Tensor, parameters, self.parameter_shapes(variable))).expr

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.wishart(float(parameters[0]), np.linalg.inv(parameters[1]))

    @staticmethod
    def draw(rng: Any, x: Any, width: int, work: Any, nu: Any, inverse_scale: Any) -> float:
        """Bartlett: x = B Bᵀ, where B = L⁻ᵀ A, inverse_scale = L Lᵀ, and A holds chi and normal draws."""
        d = int(math.sqrt(width) + 0.5)
        for i in range(width):
            work[i] = inverse_scale[i]
        check = factorise(work, d)
        for j in range(d):
            for i in range(d - 1, -1, -1):
                b = (
                    0.0
                    if i < j
                    else draws.normal(rng)
                    if i > j
                    else math.sqrt(draws.gamma(rng, (nu[0] - j) / 2, 0.5))
                )
                for k in range(i + 1, d):
                    b -= work[k * d + i] * work[width + k * d + j]
                work[width + i * d + j] = b / work[i * d + i]
        for i in range(d):
            for j in range(d):
                total = 0.0
                for k in range(d):
                    total += work[width + i * d + k] * work[width + j * d + k]
                x[i * d + j] = total
                check += total
        return check
