"""The Wishart family: a power of the determinant of a precision matrix, and its entries."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from bayes_pp.conjugacy.elements import Moments, ParameterArrays, ScalarLaw
from bayes_pp.conjugacy.family import Exprs, Family
from bayes_pp.conjugacy.statistics import LINEAR, LOG_DETERMINANT
from bayes_pp.expr.matrices import each_matrix, transpose
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Variable
from bayes_pp.graph.laws import log_wishart_normaliser
from bayes_pp.native import random as draws
from bayes_pp.native.arrays.dense import factorise


class WishartEntry:
    """Entry (i, j) of a Wishart matrix: c χ²(ν) − c′ χ²(ν), with c and c′ = (√(Vᵢᵢ Vⱼⱼ) ± Vᵢⱼ) / 2.

    The smaller of the two terms is integrated by the trapezoid rule in its normal score.
    """

    SCORES = np.linspace(-8, 8, 1281)

    def __init__(self, nu: np.ndarray, v: np.ndarray, root: np.ndarray) -> None:
        self.nu, self.v, self.root = np.broadcast_arrays(nu, v, root)
        self.sign = np.where(self.v < 0, -1, 1)
        self.large = (self.root + np.abs(self.v)) / 2
        self.small = (self.root - np.abs(self.v)) / 2

    def _average(self, method: Callable[..., np.ndarray], x: np.ndarray) -> np.ndarray:
        nu, which = np.unique(self.nu, return_inverse=True)
        smaller = scipy.stats.chi2.isf(scipy.special.ndtr(self.SCORES), nu[:, None])[which]
        larger = ((self.sign * x)[..., None] + self.small[..., None] * smaller) / self.large[..., None]
        return np.average(method(larger, self.nu[..., None]), axis=-1, weights=np.exp(-(self.SCORES**2) / 2))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        chi2 = scipy.stats.chi2
        return np.where(self.sign > 0, self._average(chi2.cdf, x), self._average(chi2.sf, x))

    def sf(self, x: np.ndarray) -> np.ndarray:
        chi2 = scipy.stats.chi2
        return np.where(self.sign > 0, self._average(chi2.sf, x), self._average(chi2.cdf, x))

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return self._average(scipy.stats.chi2.pdf, x) / self.large

    def stats(self, _: str) -> Moments:
        return self.nu * self.v, self.nu * (self.v**2 + self.root**2)

    def support(self) -> ParameterArrays:
        return np.where(self.small > 0, -np.inf, 0.0), np.full(self.v.shape, np.inf)

    def rough_ppf(self, q: np.ndarray) -> np.ndarray:
        mean, variance = self.stats("mv")
        normal = mean + np.sqrt(variance) * scipy.special.ndtri(q)
        return np.where(self.small > 0, normal, self.large * scipy.stats.chi2.ppf(q, self.nu))


class Wishart(Family):
    name = "Wishart"
    parameter_names = ("nu", "inverse_scale")
    kernel = r"|<x>|^{(<nu> - d - 1) / 2} e^{-\operatorname{tr}(<inverse_scale> <x>) / 2}"
    statistics = {LOG_DETERMINANT: 0, LINEAR: 0}
    event_ndim = 2
    parameter_ndims = (0, 2)
    precision_statistic = LINEAR
    element_law = ScalarLaw("Wishart entry", WishartEntry)

    def supports(self, variable: Variable) -> bool:
        return variable.space == "definite"

    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        exponent, linear = (Tensor(total, variable.shape) for total in totals)
        return (2 * exponent[..., 0, 0] + variable.shape[-1] + 1).expr, (-linear - transpose(linear)).expr

    def must_be_positive(self, variable: Variable, /, *parameters: Expr) -> Exprs:
        return (parameters[0] - variable.shape[-1] + 1,)

    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        return log_wishart_normaliser(*map(Tensor, parameters, self.parameter_shapes(variable))).expr

    def distribution(self, *parameters: np.ndarray) -> Any:
        return scipy.stats.wishart(float(parameters[0]), np.linalg.inv(parameters[1]))

    def element_parameters(self, *parameters: np.ndarray) -> ParameterArrays:
        nu, inverse_scale = parameters
        v = each_matrix(np.linalg.inv, inverse_scale)
        diagonal = np.diagonal(v, axis1=-2, axis2=-1)
        root = np.where(np.eye(v.shape[-1]), v, np.sqrt(diagonal[..., None] * diagonal[..., None, :]))
        return nu[..., None, None], v, root

    def student(self, *parameters: np.ndarray) -> ParameterArrays:
        nu, inverse_scale = parameters
        freedom = nu[..., None, None] - inverse_scale.shape[-1] + 1
        return freedom, freedom * each_matrix(np.linalg.inv, inverse_scale)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], *parameters: np.ndarray) -> np.ndarray:
        """Bartlett's decomposition, for all matrices at once."""
        nu, inverse_scale = parameters
        order = shape[-1]
        chi = np.sqrt(rng.chisquare(nu[..., None] - np.arange(order), shape[:-1]))
        bartlett = np.tril(rng.standard_normal(shape), -1) + chi[..., None] * np.eye(order)
        root = np.linalg.cholesky(np.linalg.inv(inverse_scale)) @ bartlett
        return root @ root.mT

    @staticmethod
    def draw(rng: Any, x: Any, width: int, work: Any, nu: Any, inverse_scale: Any) -> float:
        """Bartlett: x = B Bᵀ, where B = L⁻ᵀ A, inverse_scale = L Lᵀ, and A holds chi and normal draws."""
        d = int(math.sqrt(width) + 0.5)
        for i in range(width):
            work[i] = inverse_scale[i]
        check = factorise(work, d)
        for j in range(d):
            for i in range(d - 1, -1, -1):
                b = 0.0
                if i > j:
                    b = draws.normal(rng)
                elif i == j:
                    b = math.sqrt(draws.gamma(rng, (nu[0] - j) / 2, 0.5))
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
