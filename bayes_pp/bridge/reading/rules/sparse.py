"""Sparse matrices. Those of data stay SciPy's; those with latent entries are `SparseTensor`s."""

from typing import Any

import numpy as np
import scipy.sparse
from pytensor.graph.basic import Apply
from pytensor.sparse import basic, math

from bayes_pp.expr.sparse import SparseTensor
from bayes_pp.expr.tensors import Tensor, tensor

from .base import ShapeMismatch, Translation, Untranslatable, Value, is_float, must_be_data, must_be_latent


def is_sparse(x: Any) -> bool:
    return isinstance(x, SparseTensor) or scipy.sparse.issparse(x)


def _sparse(x: Any) -> SparseTensor:
    if not is_sparse(x):
        raise Untranslatable
    return x if isinstance(x, SparseTensor) else SparseTensor.of_data(x)


def _on_sparse(function: Translation) -> Translation:
    """An operation whose first input is a sparse matrix."""

    def rule(node: Apply, x: Any, *others: Any) -> Any:
        must_be_latent(x, *others)
        return function(node, _sparse(x), *others)

    return rule


def _transposed(x: Tensor) -> Tensor:
    return x.rearranged(np.transpose)


def sparse_dot(_: Apply, x: Any, y: Any) -> Tensor:
    must_be_latent(x, y)
    if is_sparse(x) == is_sparse(y) or max(len(x.shape), len(y.shape)) > 2:
        raise Untranslatable
    if x.shape[-1] != y.shape[0]:
        raise ShapeMismatch(x.shape, y.shape)
    if is_sparse(x):
        return _sparse(x) @ tensor(y)
    return _transposed(_sparse(y).transposed() @ _transposed(tensor(x)))


def _multiplied(_: Apply, x: SparseTensor, y: Value) -> SparseTensor:
    dense = tensor(y)
    at_entries = np.broadcast_to(dense.positions(), x.shape)[x.rows, x.columns]
    return x.with_values(x.values * dense.pick(at_entries))


def _total(node: Apply, x: SparseTensor) -> Tensor:
    if node.op.axis is None:
        return x.values.sum()
    along_rows = x if node.op.axis in (1, -1) else x.transposed()
    return along_rows @ tensor(np.ones(along_rows.shape[1]))


def _compressed(node: Apply, x: SparseTensor) -> list[Any]:
    """The values, indices, pointers and shape of the matrix's own format."""
    by_major = x if node.inputs[0].type.format == "csr" else x.transposed()
    return [by_major.values, by_major.columns, by_major.starts, np.array(x.shape)]


def _from_compressed(node: Apply, values: Value, indices: Any, pointers: Any, shape: Any) -> SparseTensor:
    must_be_latent(values)
    must_be_data(indices, pointers, shape)
    major = np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))
    rows, columns = (major, indices) if node.op.format == "csr" else (indices, major)
    return SparseTensor.of_entries(rows, columns, tensor(values), (int(shape[0]), int(shape[1])))


def _cast(node: Apply, x: SparseTensor) -> SparseTensor:
    if not is_float(node.outputs[0]):
        raise Untranslatable
    return x


RULES: dict[type, Translation] = {
    math.Dot: sparse_dot,
    math.StructuredDot: sparse_dot,
    math.AddSparseSparse: _on_sparse(lambda _, x, y: x + _sparse(y)),
    math.AddSparseDense: _on_sparse(lambda _, x, y: x.dense() + y),
    math.MultiplySparseDense: _on_sparse(_multiplied),
    math.MultiplySparseDenseVector: _on_sparse(_multiplied),
    math.SpSum: _on_sparse(_total),
    basic.Transpose: _on_sparse(lambda _, x: x.transposed()),
    basic.DenseFromSparse: _on_sparse(lambda _, x: x.dense()),
    basic.Cast: _on_sparse(_cast),
    basic.CSMProperties: _on_sparse(_compressed),
    basic.CSM: _from_compressed,
}
