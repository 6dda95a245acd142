"""Operations that move elements about: reshaping, indexing, assigning and joining."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.graph.basic import Apply
from pytensor.tensor.basic import (
    Alloc,
    AllocEmpty,
    ExtractDiag,
    Join,
    MakeVector,
    ScalarFromTensor,
    Split,
    TensorFromScalar,
)
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import FillDiagonal, Repeat
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    unflatten_index_variables,
)

from bayes_pp.expr.rows import group_sum
from bayes_pp.expr.tensors import Tensor, apply, assemble, look_up, tensor, where

from .base import (
    ShapeMismatch,
    Translation,
    Untranslatable,
    Value,
    any_latent,
    is_float,
    must_be_data,
    must_be_latent,
)
from .elementwise import cast


def _moving(function: Callable[..., Any]) -> Translation:
    """An operation that only moves the elements of its first input about, as `function(node, array)` does."""

    def rule(node: Apply, x: Value, *others: Value) -> Value:
        must_be_data(*others)

        def move(array: np.ndarray) -> np.ndarray:
            return np.asarray(function(node, array, *others))

        if not isinstance(x, Tensor):
            return move(np.asarray(x))
        if x.expr.size == 1:
            return Tensor(x.expr, move(np.broadcast_to(False, x.shape)).shape)
        return x.rearranged(move)

    return rule


def performed(node: Apply, *inputs: Any) -> list[Any]:
    """The outputs of the operation's own Python code."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def _shuffle(node: Apply, x: np.ndarray) -> np.ndarray:
    kept = [axis for axis in node.op.new_order if axis != "x"]
    dropped = [axis for axis in range(x.ndim) if axis not in kept]
    shape = [1 if axis == "x" else x.shape[axis] for axis in node.op.new_order]
    return x.transpose(kept + dropped).reshape(shape)


def _broadcast(_: Apply, x: np.ndarray, *lengths: np.ndarray) -> np.ndarray:
    shape = tuple(map(int, lengths))
    if any(have not in (1, want) for have, want in zip(x.shape[::-1], shape[::-1], strict=False)):
        raise ShapeMismatch(x.shape, shape)
    return np.broadcast_to(x, shape)


def _specified(node: Apply, x: Value, *lengths: Any) -> Value:
    must_be_data(*lengths)
    shape = tuple(have if want is None else int(want) for have, want in zip(x.shape, lengths, strict=True))
    if shape != x.shape:
        raise ShapeMismatch(x.shape, shape)
    return x


def _index(node: Apply, indices: tuple[Value, ...]) -> tuple[Any, ...]:
    """The index as NumPy takes it. Slices and masks decide the shape, so they cannot be latent."""
    index = unflatten_index_variables(indices, node.op.idx_list)
    for entry in index:
        if isinstance(entry, slice):
            must_be_data(entry.start, entry.stop, entry.step)
    for entry, variable in zip(indices, node.inputs[len(node.inputs) - len(indices) :], strict=True):
        if variable.type.dtype == "bool":
            must_be_data(entry)
    return tuple(index)


def _subtensor(node: Apply, x: Value, *indices: Value) -> Value:
    index = _index(node, indices)
    if any_latent(*index):
        return _at_latent_index(tensor(x), index)
    return x[index] if isinstance(x, Tensor) else np.asarray(np.asarray(x)[index])


def _at_latent_index(source: Tensor, index: tuple[Any, ...]) -> Tensor:
    """NaN where the index is out of range."""
    at_zero = [np.zeros(entry.shape, dtype=int) if isinstance(entry, Tensor) else entry for entry in index]
    position = tensor(source.positions()[tuple(at_zero)])
    inside = tensor(1.0)
    axis = 0
    for place, entry in enumerate(index):
        if isinstance(entry, Tensor):
            length = source.shape[axis]
            # NumPy says where each element of the index lands: index its own positions, laid along this axis.
            along = np.arange(entry.size).reshape(-1, *[1] * (source.ndim - axis - 1))
            along = np.broadcast_to(along, (*source.shape[:axis], entry.size, *source.shape[axis + 1 :]))
            chosen = entry.pick(
                np.asarray(along[(*at_zero[:place], entry.positions(), *at_zero[place + 1 :])])
            )
            chosen = where(apply("lt", chosen, 0), chosen + length, chosen)
            valid = apply("and", chosen >= 0, chosen <= length - 1)
            # Compiled code does not check indices, so this one must be in range whatever happens, even NaN.
            safe = apply("minimum", apply("maximum", where(valid, chosen, 0), 0), length - 1)
            inside = apply("and", inside, valid)
            position = position + safe * math.prod(source.shape[axis + 1 :])
        is_mask = getattr(entry, "dtype", None) == np.bool_
        axis += np.ndim(entry) if is_mask else 1
    return where(inside, look_up(source, position), math.nan)


def _overwritten(base: Tensor, index: Any, new: Tensor) -> Tensor:
    def overwrite(arrays: list[np.ndarray]) -> np.ndarray:
        arrays[0][index] = arrays[1]
        return arrays[0]

    return assemble([base, new], overwrite)


def _inc_subtensor(node: Apply, x: Value, y: Value, *indices: Value) -> Tensor:
    """What is stored in an array takes that array's type: an integer array drops the fractions."""
    must_be_data(*indices)
    must_be_latent(x, y)
    index = _index(node, indices)
    base = tensor(x)
    array, given = node.inputs[:2]
    stored = tensor(y) if is_float(array) else cast(tensor(y), given.dtype, array.dtype)
    if node.op.set_instead_of_inc:
        return _overwritten(base, index, stored)
    target = np.asarray(base.positions()[index])
    if isinstance(node.op, IncSubtensor) and target.size == base.size:  # compiled as a cast and an addition
        step = stored.broadcast_to(target.shape)
    else:  # here it is each sum that is cast, not the step
        step = tensor(y).broadcast_to(target.shape)
        one_by_one = getattr(node.op, "ignore_duplicates", False) or (is_float(given) and not is_float(array))
        if one_by_one and len(np.unique(target)) < target.size:
            raise Untranslatable
    total = base + Tensor(group_sum(step.expr, target, target.size, base.size), base.shape)
    return total if is_float(array) else cast(total, given.dtype, array.dtype)


def _fill_diagonal(node: Apply, x: Value, value: Value) -> Tensor:
    must_be_latent(x, value)
    each = np.arange(min(x.shape))
    return _overwritten(tensor(x), (each,) * x.ndim, tensor(value))


def _joining(arrange: Callable[[Any, list[np.ndarray]], np.ndarray]) -> Translation:
    def rule(node: Apply, *parts: Value) -> Value:
        if any_latent(*parts):
            return assemble(parts, partial(arrange, node.op))
        return arrange(node.op, [np.asarray(part) for part in parts]) if parts else np.zeros(0, dtype=int)

    return rule


def _split(node: Apply, x: Value, lengths: Value) -> list[Tensor]:
    must_be_data(lengths)
    whole = tensor(x)
    pieces = np.split(whole.positions(), np.cumsum(np.asarray(lengths))[:-1], axis=node.op.axis)
    return [whole.pick(piece) for piece in pieces]


def _unchanged(_: Apply, x: Value, *__: Value) -> Value:
    return x


RULES: dict[type, Translation] = {
    DimShuffle: _moving(_shuffle),
    Alloc: _moving(_broadcast),
    Reshape: _moving(lambda _, x, shape: x.reshape(shape)),
    JoinDims: _moving(lambda node, *inputs: performed(node, *inputs)[0]),
    SplitDims: _moving(lambda node, *inputs: performed(node, *inputs)[0]),
    ExtractDiag: _moving(lambda node, x: x.diagonal(node.op.offset, node.op.axis1, node.op.axis2)),
    Repeat: _moving(lambda node, x, times: np.repeat(x, times, axis=node.op.axis)),
    AllocEmpty: lambda node, *shape: np.zeros([int(n) for n in shape], dtype=node.op.dtype),
    SpecifyShape: _specified,
    Subtensor: _subtensor,
    AdvancedSubtensor: _subtensor,
    IncSubtensor: _inc_subtensor,
    AdvancedIncSubtensor: _inc_subtensor,
    FillDiagonal: _fill_diagonal,
    Join: _joining(lambda op, parts: np.concatenate(parts, axis=op.axis)),
    MakeVector: _joining(lambda _, parts: np.array(parts)),
    Split: _split,
    TypeCastingOp: _unchanged,
    DeepCopyOp: _unchanged,
    ScalarFromTensor: _unchanged,
    TensorFromScalar: _unchanged,
}
