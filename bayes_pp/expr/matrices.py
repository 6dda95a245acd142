"""Inverse, Cholesky factor and log-determinant of stacks of square matrices."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from .algebra import factors, is_number, mul
from .evaluate import evaluate
from .nodes import Const, Expr, Function, Ref, Whole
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


@cache
def _function(name: str, count: int, order: int) -> Function:
    size = count if name == "log_determinant" else count * order * order

    def numpy(flat: np.ndarray) -> np.ndarray:
        matrices = flat.reshape(*flat.shape[:-1], count, order, order)
        result = each_matrix(np.linalg.inv if name == "inverse" else np.linalg.cholesky, matrices)
        if name == "log_determinant":
            return 2 * np.log(np.diagonal(result, axis1=-2, axis2=-1)).sum(axis=-1)
        return result.reshape(*flat.shape[:-1], size)

    return Function(name, (count * order * order,), size, numpy, order)


def _call(name: str, matrix: Tensor) -> Tensor:
    order = matrix.shape[-1]
    node = Whole(_function(name, matrix.size // order**2, order), (matrix.expr,))
    shape = matrix.shape[:-2] if name == "log_determinant" else matrix.shape
    return Tensor(node if node.variables else Const(evaluate(node, {})), shape)


def _undo(name: str, matrix: Tensor) -> Tensor | None:
    """The matrix of which this one is the inverse or the Cholesky factor."""
    node = matrix.expr
    if isinstance(node, Whole) and (node.function.name, node.function.detail) == (name, matrix.shape[-1]):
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
    return _undo("inverse", matrix) or _call("inverse", matrix)


def log_determinant(matrix: Tensor) -> Tensor:
    """NaN unless the matrix is positive definite."""
    if scaled := _common_scale(matrix):
        return matrix.shape[-1] * log(scaled[0]) + log_determinant(scaled[1])
    if diagonal := _diagonal(matrix):
        return log(diagonal).sum()
    if inverted := _undo("inverse", matrix):
        return -log_determinant(inverted)
    return _call("log_determinant", matrix)


def cholesky(matrix: Tensor) -> Tensor:
    return _call("cholesky", matrix)


def transpose(matrix: Tensor) -> Tensor:
    return matrix.rearranged(lambda x: x.swapaxes(-1, -2))


def from_cholesky(factor: Tensor) -> Tensor:
    return _undo("cholesky", factor) or factor @ transpose(factor)
