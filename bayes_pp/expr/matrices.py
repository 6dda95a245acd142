"""Inverse, Cholesky factor and log-determinant of stacks of square matrices."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayes_pp.display.formula import Formula, call, number, raised

from .algebra import factors, is_number, mul
from .functions import Backend, Function
from .nodes import Expr, Ref, Whole
from .rows import whole
from .tensors import Tensor, log, where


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


@dataclass(frozen=True)
class MatrixFunction(Function):
    """A function of `count` square matrices, each with `order` rows."""

    count: int
    order: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.count * self.order**2,)

    @property
    def size(self) -> int:
        return self.sizes[0]

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return ((self.order, self.order),) if self.count == 1 else super().shapes

    @property
    def detail(self) -> int:
        return self.order

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.kernel(self, self.name, self.count, self.order)

    def unflattened(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(*flat.shape[:-1], self.count, self.order, self.order)

    def stack(self, expr: Expr) -> Tensor:
        return Tensor(expr, (self.count, self.order, self.order))


class Inverse(MatrixFunction):
    name = "inverse"

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        [flat] = arguments
        return each_matrix(np.linalg.inv, self.unflattened(flat)).reshape(flat.shape)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        transposed = transpose(self.stack(result))
        return (-(transposed @ self.stack(cotangent) @ transposed).expr,)

    def notation(self, arguments: Sequence[Formula]) -> Formula:
        return raised(arguments[0], number(-1))


class Cholesky(MatrixFunction):
    """The lower factor. Only the lower triangle of the argument is read."""

    name = "cholesky"

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        [flat] = arguments
        return each_matrix(np.linalg.cholesky, self.unflattened(flat)).reshape(flat.shape)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        """With Φ keeping the lower triangle and half the diagonal: Φ(S + Sᵀ), S = L⁻ᵀ Φ(Lᵀ L̄) L⁻¹."""
        factor = self.stack(result)
        lower_half = np.tri(self.order) - np.eye(self.order) / 2
        inner = lower_half * (transpose(factor) @ self.stack(cotangent))
        s = transpose(inverse(factor)) @ inner @ inverse(factor)
        return ((lower_half * (s + transpose(s))).expr,)


class LogDeterminant(MatrixFunction):
    """Of symmetric matrices; NaN unless they are positive definite."""

    name = "log_determinant"

    @property
    def size(self) -> int:
        return self.count

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        factors = each_matrix(np.linalg.cholesky, self.unflattened(*arguments))
        return 2 * np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        return ((Tensor(cotangent, (self.count, 1, 1)) * inverse(self.stack(*arguments))).expr,)

    def notation(self, arguments: Sequence[Formula]) -> Formula:
        return call("log det", *arguments)


def _call(kind: type[MatrixFunction], matrix: Tensor) -> Tensor:
    order = matrix.shape[-1]
    result = whole(kind(matrix.size // order**2, order), matrix.expr)
    return Tensor(result, matrix.shape[:-2] if kind is LogDeterminant else matrix.shape)


def _undo(kind: type[MatrixFunction], matrix: Tensor) -> Tensor | None:
    """The matrix of which this one is the inverse or the Cholesky factor."""
    node = matrix.expr
    if (
        isinstance(node, Whole)
        and isinstance(node.function, kind)
        and node.function.order == matrix.shape[-1]
    ):
        return Tensor(node.args[0], matrix.shape)
    return None


def _common_scale(matrix: Tensor) -> tuple[Tensor, Tensor] | None:
    """Write the matrix as a positive number times another matrix."""

    def is_scale(factor: Expr) -> bool:
        return factor.size == 1 and factor.positive

    parts = factors(matrix.expr)
    if not any(map(is_scale, parts)) or all(map(is_scale, parts)):
        return None
    rest = mul(*[part for part in parts if not is_scale(part)])
    return Tensor(mul(*filter(is_scale, parts)), ()), Tensor(rest, matrix.shape)


def _diagonal(matrix: Tensor) -> Tensor | None:
    """The diagonal of a latent matrix that has nothing else."""
    each = np.arange(matrix.shape[-1])
    if len(each) == 1 or matrix.constant is not None or isinstance(matrix.expr, Ref | Whole):
        return None
    return matrix[..., each, each] if is_number(matrix[..., each != each[:, None]].expr, 0) else None


def inverse(matrix: Tensor) -> Tensor:
    if scaled := _common_scale(matrix):
        return inverse(scaled[1]) / scaled[0]
    if diagonal := _diagonal(matrix):
        return where(np.eye(matrix.shape[-1]), diagonal[..., None] ** -1, 0.0)
    return _undo(Inverse, matrix) or _call(Inverse, matrix)


def log_determinant(matrix: Tensor) -> Tensor:
    """NaN unless the matrix is positive definite."""
    if scaled := _common_scale(matrix):
        return matrix.shape[-1] * log(scaled[0]) + log_determinant(scaled[1])
    if diagonal := _diagonal(matrix):
        return log(diagonal).sum()
    if inverted := _undo(Inverse, matrix):
        return -log_determinant(inverted)
    return _call(LogDeterminant, matrix)


def cholesky(matrix: Tensor) -> Tensor:
    return _call(Cholesky, matrix)


def transpose(matrix: Tensor) -> Tensor:
    return matrix.rearranged(lambda x: x.swapaxes(-1, -2))


def from_cholesky(factor: Tensor) -> Tensor:
    return _undo(Cholesky, factor) or factor @ transpose(factor)
