"""Inverses, factorisations, solves and products of stacks of matrices.

Small ones are written out as sums, in which the algebra can see what is linear. Large ones are functions,
which compiled code hands to BLAS and LAPACK.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import blas

from bayes_pp.display.formula import Formula, call, number, raised

from .algebra import factors, mul
from .functions import Backend, Function
from .incidence import may_be_nonzero
from .nodes import Expr, Ref, Whole
from .rows import whole
from .sparse import SparseTensor
from .tensors import Tensor, log, where

# Up to this order a solve is written as a product with the inverse, which costs little more.
SMALL_ORDER = 16
# From this length of each side on, a product in a model goes to BLAS. In a derivative nothing is lost by
# hiding the sums, so there it goes as soon as BLAS is faster.
BLAS_FROM = 24
BLAS_IN_DERIVATIVES_FROM = 6
# A product with data stays a sum, whatever its sides, unless that has more terms than this.
MOST_TERMS = 4_000_000
# Data are multiplied as a sparse matrix if each sum is this long and at most this share is not zero.
SPARSE_FROM = 64
SPARSE_SHARE = 0.1
# A pivot this much smaller than its diagonal entry is rounding error, not information.
LEAST_PIVOT = 1e-14
# LAPACK needs one spare number for each row, for its pivots, and works in blocks with this many more.
WORK_PER_ROW = 32


def each_matrix(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    """A NumPy factorisation or inverse of a stack, with NaN where it fails so that the others survive."""
    try:
        return function(matrices)
    except np.linalg.LinAlgError:
        result = np.full(matrices.shape, np.nan)
        for place in np.ndindex(matrices.shape[:-2]):
            with suppress(np.linalg.LinAlgError):
                result[place] = function(matrices[place])
        return result


def diagonals(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def lower_factors(matrices: np.ndarray) -> np.ndarray:
    """Cholesky factors; NaN for a matrix that is not positive definite by more than rounding error."""
    roots = each_matrix(np.linalg.cholesky, matrices)
    sound = (diagonals(roots) ** 2 > LEAST_PIVOT * diagonals(matrices)).all(axis=-1)
    return np.where(sound[..., None, None], roots, np.nan)


def lower_solutions(lower: np.ndarray, right: np.ndarray, transposed: bool = False) -> np.ndarray:
    """L⁻¹ B, or L⁻ᵀ B, for stacks that broadcast. Unlike SciPy's own, it does not stop at a singular L."""
    batch = np.broadcast_shapes(lower.shape[:-2], right.shape[:-2])
    lower = np.broadcast_to(lower, (*batch, *lower.shape[-2:]))
    result = np.array(np.broadcast_to(right, (*batch, *right.shape[-2:])), dtype=float)
    for place in np.ndindex(batch):
        result[place] = blas.dtrsm(1.0, lower[place], result[place], lower=True, trans_a=transposed)
    return result


@dataclass(frozen=True)
class MatrixFunction(Function):
    """A function of `count` matrices, each with `order` rows. By default all are square."""

    count: int
    order: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.count * self.order**2,)

    @property
    def size(self) -> int:
        return self.sizes[-1]

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple((self.order, n // self.order) for n in self.sizes) if self.count == 1 else super().shapes

    @property
    def cost(self) -> float:
        return super().cost + self.count * self.order**3 / BLAS_FROM

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.kernel(self, self.name, spare=(1 + WORK_PER_ROW) * self.order, **asdict(self))

    def repeated(self, times: int) -> Self:
        return replace(self, count=self.count * times)

    def unflattened(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(*flat.shape[:-1], self.count, self.order, -1)

    def stack(self, expr: Expr, columns: int | None = None) -> Tensor:
        return Tensor(expr, (self.count, self.order, columns or self.order))


class Inverse(MatrixFunction):
    name = "inverse"

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        [flat] = arguments
        return each_matrix(np.linalg.inv, self.unflattened(flat)).reshape(flat.shape)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        transposed = transpose(self.stack(result))
        return (-_times(_times(transposed, self.stack(cotangent)), transposed).expr,)

    def notation(self, arguments: Sequence[Formula]) -> Formula:
        return raised(arguments[0], number(-1))


class DefiniteInverse(Inverse):
    """Of symmetric matrices; NaN unless they are positive definite."""

    name = "definite_inverse"

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        [flat] = arguments
        roots = each_matrix(np.linalg.inv, lower_factors(self.unflattened(flat)))
        return (roots.mT @ roots).reshape(flat.shape)


class Cholesky(MatrixFunction):
    """The lower factor. Only the lower triangle of the argument is read."""

    name = "cholesky"

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        [flat] = arguments
        return lower_factors(self.unflattened(flat)).reshape(flat.shape)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        """With Φ keeping the lower triangle and half the diagonal: Φ(S + Sᵀ), S = L⁻ᵀ Φ(Lᵀ L̄) L⁻¹."""
        factor = self.stack(result)
        lower_half = np.tri(self.order) - np.eye(self.order) / 2
        inner = lower_half * _times(transpose(factor), self.stack(cotangent))
        s = _solved(factor, transpose(_solved(factor, inner, transposed=True)), transposed=True)
        return ((lower_half * (s + transpose(s))).expr,)


class LogDeterminant(MatrixFunction):
    """Of symmetric matrices; NaN unless they are positive definite."""

    name = "log_determinant"

    @property
    def size(self) -> int:
        return self.count

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        return 2 * np.log(diagonals(lower_factors(self.unflattened(*arguments)))).sum(axis=-1)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        inverted = inverse(self.stack(arguments[0]), definite=True)
        return ((Tensor(cotangent, (self.count, 1, 1)) * inverted).expr,)

    def notation(self, arguments: Sequence[Formula]) -> Formula:
        return call("log det", *arguments)


@dataclass(frozen=True)
class TriangularSolve(MatrixFunction):
    """L⁻¹ B, or L⁻ᵀ B if `transposed`. Only the lower triangle of L is read."""

    columns: int
    transposed: bool
    name = "triangular_solve"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.count * self.order**2, self.count * self.order * self.columns

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        lower, right = map(self.unflattened, arguments)
        solutions = lower_solutions(lower, right, self.transposed)
        return solutions.reshape(*solutions.shape[:-3], self.size)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        solution = self.stack(result, self.columns)
        of_right = _solved(self.stack(arguments[0]), self.stack(cotangent, self.columns), not self.transposed)
        left, right = (solution, of_right) if self.transposed else (of_right, solution)
        return (-np.tri(self.order) * _times(left, transpose(right))).expr, of_right.expr


@dataclass(frozen=True)
class Product(MatrixFunction):
    """A B, where A has `order` rows and `inner` columns."""

    inner: int
    columns: int
    name = "product"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.count * self.order * self.inner, self.count * self.inner * self.columns

    @property
    def size(self) -> int:
        return self.count * self.order * self.columns

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return ((self.order, self.inner), (self.inner, self.columns)) if self.count == 1 else super().shapes

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        left, right = arguments
        products = self.unflattened(left) @ right.reshape(*right.shape[:-1], self.count, self.inner, -1)
        return products.reshape(*products.shape[:-3], self.size)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        left = self.stack(arguments[0], self.inner)
        right = Tensor(arguments[1], (self.count, self.inner, self.columns))
        weights = self.stack(cotangent, self.columns)
        return _times(weights, transpose(right)).expr, _times(transpose(left), weights).expr


def _call(kind: type[MatrixFunction], matrix: Tensor) -> Tensor:
    order = matrix.shape[-1]
    result = whole(kind(matrix.size // order**2, order), matrix.expr)
    return Tensor(result, matrix.shape[:-2] if kind is LogDeterminant else matrix.shape)


def _call_on_pair(kind: Callable[..., MatrixFunction], left: Tensor, right: Tensor, *details: int) -> Tensor:
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    arguments = [x.broadcast_to((*batch, *x.shape[-2:])).expr for x in (left, right)]
    function = kind(math.prod(batch), left.shape[-2], *details)
    return Tensor(whole(function, *arguments), (*batch, left.shape[-2], right.shape[-1]))


def _undo(kind: type[MatrixFunction], matrix: Tensor) -> Tensor | None:
    """The matrix of which this one is the inverse or the Cholesky factor."""
    node = matrix.expr
    if not (isinstance(node, Whole) and isinstance(node.function, kind)):
        return None
    return Tensor(node.args[0], matrix.shape) if node.function.order == matrix.shape[-1] else None


def is_inverse(matrix: Tensor) -> bool:
    """Whether it is a multiple of an inverse, which inverting undoes."""
    scaled = common_scale(matrix)
    return _undo(Inverse, scaled[1] if scaled else matrix) is not None


def common_scale(matrix: Tensor) -> tuple[Tensor, Tensor] | None:
    """Write the matrix as a positive number times another matrix."""
    scales = [factor for factor in factors(matrix.expr) if factor.size == 1 and factor.positive]
    others = [factor for factor in factors(matrix.expr) if factor not in scales]
    if not scales or not others:
        return None
    return Tensor(mul(*scales), ()), Tensor(mul(*others), matrix.shape)


def nonzero_pattern(matrix: Tensor) -> np.ndarray:
    """Where some matrix of the stack may be other than zero."""
    node = matrix.expr
    if isinstance(node, Whole) and node.function == Cholesky(math.prod(matrix.shape[:-2]), matrix.shape[-1]):
        return np.tri(matrix.shape[-1], dtype=bool)
    return np.broadcast_to(may_be_nonzero(node), matrix.size).reshape(-1, *matrix.shape[-2:]).any(axis=0)


def is_lower_triangular(matrix: Tensor) -> bool:
    return matrix.shape[-1] == matrix.shape[-2] and not np.triu(nonzero_pattern(matrix), 1).any()


def diagonal(matrix: Tensor) -> Tensor:
    each = np.arange(matrix.shape[-1])
    return matrix[..., each, each]


def is_latent_diagonal(matrix: Tensor) -> bool:
    order = matrix.shape[-1]
    if order == 1 or matrix.constant is not None or isinstance(matrix.expr, Ref | Whole):
        return False
    return not nonzero_pattern(matrix)[~np.eye(order, dtype=bool)].any()


def inverse(matrix: Tensor, definite: bool = False) -> Tensor:
    """With `definite`, the matrix is symmetric, and its inverse counts only if it is positive definite."""
    if scaled := common_scale(matrix):
        return inverse(scaled[1], definite) / scaled[0]
    if is_latent_diagonal(matrix):
        return where(np.eye(matrix.shape[-1]), diagonal(matrix)[..., None] ** -1, 0.0)
    return _undo(Inverse, matrix) or _call(DefiniteInverse if definite else Inverse, matrix)


def log_determinant(matrix: Tensor) -> Tensor:
    """NaN unless the matrix is positive definite."""
    if scaled := common_scale(matrix):
        return matrix.shape[-1] * log(scaled[0]) + log_determinant(scaled[1])
    if is_latent_diagonal(matrix):
        return log(diagonal(matrix)).sum()
    if inverted := _undo(Inverse, matrix):
        return -log_determinant(inverted)
    return _call(LogDeterminant, matrix)


def cholesky(matrix: Tensor) -> Tensor:
    scaled = common_scale(matrix)
    if scaled and scaled[1].constant is not None:  # factorised once, not at every state
        return scaled[0] ** 0.5 * cholesky(scaled[1])
    return _call(Cholesky, matrix)


def transpose(matrix: Tensor) -> Tensor:
    return matrix.rearranged(lambda x: x.swapaxes(-1, -2))


def from_cholesky(factor: Tensor) -> Tensor:
    return _undo(Cholesky, factor) or product(factor, transpose(factor))


def solve_lower(lower: Tensor, right: Tensor, transposed: bool = False) -> Tensor:
    """L⁻¹ B, or L⁻ᵀ B, where L is the lower triangle of the first matrix."""
    order = lower.shape[-1]
    if scaled := common_scale(lower):
        return solve_lower(scaled[1], right, transposed) / scaled[0]
    if order > SMALL_ORDER and lower.constant is None:
        return _solved(lower, right, transposed)
    triangle = np.tri(order)
    inverted = triangle * inverse(lower if is_lower_triangular(lower) else triangle * lower)
    return product(transpose(inverted) if transposed else inverted, right)


def _solved(lower: Tensor, right: Tensor, transposed: bool) -> Tensor:
    order = lower.shape[-1]
    if lower.size > order**2 or right.size == math.prod(right.shape[-2:]):
        return _call_on_pair(TriangularSolve, lower, right, right.shape[-1], transposed)
    # One matrix for a stack of right sides: they are solved side by side.
    shape = np.broadcast_shapes(lower.shape[:-2], right.shape[:-2]) + right.shape[-2:]
    columns = np.moveaxis(right.positions().reshape(shape), -2, 0).reshape(order, -1)
    solutions = _solved(Tensor(lower.expr, (order, order)), right.pick(columns), transposed)
    return solutions.pick(np.argsort(columns, axis=None).reshape(shape))


def product(left: Tensor, right: Tensor) -> Tensor:
    """The matrix product, in the form that suits the sizes and the data."""
    if right.ndim == 2 and (sparse := _as_sparse(left)):
        return sparse @ right
    if left.ndim == 2 and right.constant is not None and (sparse := _as_sparse(transpose(right))):
        return transpose(sparse @ transpose(left))
    has_data = left.constant is not None or right.constant is not None
    if has_data and left.size * right.shape[-1] <= MOST_TERMS:
        return left @ right
    return _times(left, right, BLAS_FROM)


def _as_sparse(matrix: Tensor) -> SparseTensor | None:
    data = matrix.constant
    if data is None or data.ndim != 2 or data.shape[-1] < SPARSE_FROM:
        return None
    return SparseTensor.of_data(data) if np.count_nonzero(data) <= SPARSE_SHARE * data.size else None


def _times(left: Tensor, right: Tensor, blas_from: int = BLAS_IN_DERIVATIVES_FROM) -> Tensor:
    if min(left.shape[-2], *right.shape[-2:]) < blas_from:
        return left @ right
    return _call_on_pair(Product, left, right, *right.shape[-2:])
