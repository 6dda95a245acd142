"""Products, solves and convolutions. Each rule also takes stacks of its inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import Det
from pytensor.tensor.math import Dot
from pytensor.tensor.signal.conv import Convolve1d

from bayes_pp.expr import matrices
from bayes_pp.expr.determinants import determinant
from bayes_pp.expr.matrices import product, solve_lower, transpose
from bayes_pp.expr.tensors import Tensor, tensor

from .base import ShapeMismatch, Translation, Untranslatable, Value, is_float, must_be_data, must_be_latent
from .elementwise import cast
from .sparse import is_sparse, sparse_dot


def _core(node: Apply) -> Any:
    return getattr(node.op, "core_op", node.op)


def _dot(node: Apply, x: Value, y: Value) -> Tensor:
    if is_sparse(x) or is_sparse(y):
        return sparse_dot(node, x, y)
    must_be_latent(x, y)
    if x.shape[-1] != y.shape[-2]:
        raise ShapeMismatch(x.shape, y.shape)
    result = product(tensor(x), tensor(y))
    [output] = node.outputs
    return result if is_float(output) else cast(result, "int64", output.dtype)


def _cholesky(node: Apply, x: Value) -> Tensor:
    if _core(node).lower:
        return matrices.cholesky(tensor(x))
    return transpose(matrices.cholesky(transpose(tensor(x))))


def _determinant(_: Apply, x: Value) -> Tensor:
    return determinant(tensor(x))


def _solving(solve: Callable[[Any, Tensor, Tensor], Tensor]) -> Translation:
    """`solve(op, matrix, right)` takes its right side as a matrix."""

    def rule(node: Apply, matrix: Value, right: Value) -> Tensor:
        must_be_latent(matrix, right)
        op = _core(node)
        if op.b_ndim == 2:
            return solve(op, tensor(matrix), tensor(right))
        return solve(op, tensor(matrix), tensor(right)[..., None])[..., 0]

    return rule


def _solve(op: Any, matrix: Tensor, right: Tensor) -> Tensor:
    if op.assume_a != "gen":  # one triangle is read, and stands for both
        each = np.arange(matrix.shape[-1])
        larger = np.maximum.outer(each, each)
        smaller = np.minimum.outer(each, each)
        if op.assume_a not in ("sym", "pos"):
            raise Untranslatable
        matrix = matrix[..., larger, smaller] if op.lower else matrix[..., smaller, larger]
    return product(matrices.inverse(matrix), right)


def _solve_triangular(op: Any, matrix: Tensor, right: Tensor) -> Tensor:
    lower = matrix if op.lower else transpose(matrix)
    if op.unit_diagonal:
        identity = np.eye(matrix.shape[-1])
        lower = lower * (1 - identity) + identity
    return solve_lower(lower, right, transposed=not op.lower)


def _solve_by_factor(op: Any, factor: Tensor, right: Tensor) -> Tensor:
    lower = factor if op.lower else transpose(factor)
    return solve_lower(lower, solve_lower(lower, right), transposed=True)


def _convolve(_: Apply, x: Value, y: Value, full: np.ndarray) -> Tensor:
    """Each result is a sum over the shorter input, so the work is linear in the longer one."""
    must_be_latent(x, y)
    must_be_data(full)
    if np.any(full) != np.all(full):
        raise Untranslatable
    kernel, signal = sorted((tensor(x), tensor(y)), key=lambda side: side.shape[-1])
    width = kernel.shape[-1]
    length = signal.shape[-1]
    ends = np.arange(length + width - 1) if np.all(full) else np.arange(width - 1, length)
    read = ends[:, None] - np.arange(width)
    inside = (read >= 0) & (read < length)
    return (inside * signal[..., read.clip(0, length - 1)] * kernel[..., None, :]).sum()


RULES: dict[type, Translation] = {
    Dot: _dot,
    MatrixInverse: lambda _, x: matrices.inverse(tensor(x)),
    Det: _determinant,
    Cholesky: _cholesky,
    Solve: _solving(_solve),
    SolveTriangular: _solving(_solve_triangular),
    CholeskySolve: _solving(_solve_by_factor),
    Convolve1d: _convolve,
}
