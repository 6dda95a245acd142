"""The multivariate normal log-density, from a covariance, a precision or a Cholesky factor.

Each function takes the deviation from the mean, with the elements of one value along its last axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr import matrices
from bayes_pp.expr.algebra import add
from bayes_pp.expr.determinants import sparse_log_determinant
from bayes_pp.expr.functions import Backend, Function
from bayes_pp.expr.matrices import SMALL_ORDER, cholesky, inverse, log_determinant, solve_lower, transpose
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.operations import LOG_ROOT_TWO_PI
from bayes_pp.expr.rows import take, whole
from bayes_pp.expr.tensors import Tensor, apply, log, tensor

from .designs import design_of

# A mean with at most this many coefficients is whitened column by column.
FEW_COEFFICIENTS = 12


@dataclass(frozen=True)
class Mahalanobis(Function):
    """For a covariance K and `count` deviations d: each dᵀ K⁻¹ d and then log det K, from one factor."""

    count: int
    order: int
    name = "mahalanobis"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.order**2, self.count * self.order

    @property
    def size(self) -> int:
        return self.count + 1

    @property
    def cost(self) -> float:
        return matrices.Cholesky(1, self.order).cost + self.count * self.order**2

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        covariance, deviations = (x.reshape(*x.shape[:-1], -1, self.order) for x in arguments)
        factor = matrices.lower_factors(covariance)
        distances = (matrices.lower_solutions(factor, deviations.mT) ** 2).sum(axis=-2)
        log_det = 2 * np.log(matrices.diagonals(factor)).sum(axis=-1, keepdims=True)
        return np.concatenate([distances, np.broadcast_to(log_det, (*distances.shape[:-1], 1))], axis=-1)

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.kernel(self, self.name, count=self.count, order=self.order)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        """With α = K⁻¹ d, a distance has the gradients −α αᵀ and 2 α, and the log-determinant K⁻¹."""
        precision = inverse(Tensor(arguments[0], (self.order, self.order)), definite=True)
        deviations = Tensor(arguments[1], (self.count, self.order))
        alpha = transpose(matrices.product(precision, transpose(deviations)))
        weighted = Tensor(take(cotangent, np.arange(self.count)), (self.count, 1)) * alpha
        of_log_det = Tensor(take(cotangent, self.count), ()) * precision
        return (of_log_det - matrices.product(transpose(weighted), alpha)).expr, (2 * weighted).expr


def _density(order: int, distance: Tensor, log_det_covariance: Tensor) -> Tensor:
    return -0.5 * distance - 0.5 * log_det_covariance - order * LOG_ROOT_TWO_PI


def _squared_length(matrix: Tensor, deviation: Tensor) -> Tensor:
    """‖M d‖². Its rows are plain squares, which compress well and keep their digits."""
    return ((matrix * deviation[..., None, :]).sum() ** 2).sum()


def _quadratic_form(matrix: Tensor, deviation: Tensor) -> Tensor:
    return (matrix * deviation[..., :, None] * deviation[..., None, :]).sum(-2, -1)


def _is_one_large(matrix: Tensor) -> bool:
    order = matrix.shape[-1]
    return order > SMALL_ORDER and matrix.size == order**2


def _is_multiple_of_data(matrix: Tensor) -> bool:
    scaled = matrices.common_scale(matrix)
    return (scaled[1] if scaled else matrix).constant is not None


def by_covariance(deviation: Tensor, covariance: Tensor) -> Tensor:
    order = covariance.shape[-1]
    if covariance.constant is not None:
        distance = _squared_length(inverse(cholesky(covariance)), deviation)
    elif matrices.is_latent_diagonal(covariance):
        distance = (deviation**2 / matrices.diagonal(covariance)).sum()
    elif (by_one_factor := _by_one_factorisation(deviation, covariance)) is not None:
        return by_one_factor
    else:  # in this form a normal mean and an inverse-Wishart covariance are seen to be conjugate
        distance = _quadratic_form(inverse(covariance, definite=True), deviation)
    return _density(order, distance, log_determinant(covariance))


def _by_one_factorisation(deviation: Tensor, covariance: Tensor) -> Tensor | None:
    """For a large covariance, as that of a Gaussian process, and data whose mean has few coefficients."""
    order = covariance.shape[-1]
    if not _is_one_large(covariance) or _is_multiple_of_data(covariance) or matrices.is_inverse(covariance):
        return None
    count = deviation.size // order
    if deviation.constant is not None:
        both = whole(Mahalanobis(count, order), covariance.expr, deviation.expr)
        distance = Tensor(take(both, np.arange(count)), deviation.shape[:-1])
        return _density(order, distance, Tensor(take(both, count), ()))
    blocks = design_of(deviation.expr, order, FEW_COEFFICIENTS) if count == 1 else None
    if blocks is None:
        return None
    # The columns of the mean are whitened, so that its coefficients are still seen to enter linearly.
    factor = cholesky(Tensor(covariance.expr, (order, order)))
    columns = solve_lower(factor, tensor(np.hstack([block.matrix for block in blocks])))
    ends = np.cumsum([block.width for block in blocks])
    whitened = add(*[x.times(columns[:, end - x.width : end]) for x, end in zip(blocks, ends, strict=True)])
    distance = Tensor(whitened**2, deviation.shape).sum()
    return _density(order, distance, 2 * log(matrices.diagonal(factor)).sum())


def by_factor(deviation: Tensor, factor: Tensor) -> Tensor:
    """The covariance is L Lᵀ, with L lower triangular."""
    order = factor.shape[-1]
    if order > SMALL_ORDER and deviation.constant is None:  # a solve would hide that it is quadratic
        return by_covariance(deviation, matrices.from_cholesky(factor))
    distance = (solve_lower(factor, deviation[..., None]) ** 2).sum(-2, -1)
    return _density(order, distance, 2 * log(apply("abs", matrices.diagonal(factor))).sum())


def by_precision(deviation: Tensor, precision: Tensor) -> Tensor:
    order = precision.shape[-1]
    pattern = matrices.nonzero_pattern(precision)
    if _is_one_large(precision) and not pattern.all():
        rows, columns = np.nonzero(np.tril(pattern))
        entries = np.where(rows == columns, 1.0, 2.0) * precision[..., rows, columns]
        distance = (entries * deviation[..., rows] * deviation[..., columns]).sum()
        return _density(order, distance, -sparse_log_determinant(precision))
    if precision.constant is not None:
        distance = _squared_length(transpose(cholesky(precision)), deviation)
    else:
        distance = _quadratic_form(precision, deviation)
    return _density(order, distance, -log_determinant(precision))
