"""Operations along an axis: sums, products, extremes, and their running forms."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import All, Any, Argmax, Max, Min, Prod, Sum
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.special import LogAddExp, LogSoftmax, LogSumExp, Softmax

from bayes_pp.expr.rows import whole
from bayes_pp.expr.series.recurrences import cumulative_product, cumulative_sum
from bayes_pp.expr.series.sorting import SortingOrder
from bayes_pp.expr.tensors import Tensor, apply, exp, log, log_add_exp, look_up, tensor, where

from .base import Translation, Value, is_float, must_be_latent
from .elementwise import cast, negation, truth

# Up to this many conditions stay apart, so that each can become a bound.
FEW_CONDITIONS = 8
# Up to this many factors are multiplied, which is exact; a longer product goes through logarithms.
FEW_FACTORS = 32


def _axes(node: Apply, x: Tensor) -> list[int]:
    must_be_latent(x)
    return list(range(x.ndim) if node.op.axis is None else np.atleast_1d(node.op.axis))


def _along_axes(function: Callable[[Tensor, list[int]], Tensor]) -> Translation:
    return lambda node, x: function(x, _axes(node, x))


def _sum(node: Apply, x: Tensor) -> Tensor:
    axes = _axes(node, x)
    terms = x if is_float(node.outputs[0]) else cast(x, node.inputs[0].dtype, "int64")
    return terms.reduced("add", axes)


def _any(x: Tensor, axes: list[int]) -> Tensor:
    return apply("lt", 0, truth(x).reduced("add", axes))


def _all(x: Tensor, axes: list[int]) -> Tensor:
    if 0 < x.size <= FEW_CONDITIONS and len(axes) == x.ndim:
        return reduce(partial(apply, "and"), [x.pick(np.array(i)) for i in range(x.size)], tensor(1.0))
    return negation(_any(negation(x), axes))


def _product(node: Apply, x: Tensor) -> Tensor:
    axes = _axes(node, x)
    count = math.prod(x.shape[axis] for axis in axes)
    if 0 < count <= FEW_FACTORS:
        first = np.moveaxis(x.positions(), axes, range(len(axes)))
        return apply(
            "mul", *[x.pick(np.asarray(at)) for at in first.reshape(count, *first.shape[len(axes) :])]
        )
    negative = apply("mod", apply("lt", x, 0).reduced("add", axes), 2)
    product = (1 - 2 * negative) * exp(log(apply("abs", x)).reduced("add", axes))
    return product if is_float(node.outputs[0]) else apply("rint", product)


def _log_softmax(x: Tensor, axes: list[int]) -> Tensor:
    return x - x.reduced("logsumexp", axes).rearranged(lambda total: np.expand_dims(total, tuple(axes)))


def _log_add_exp(_: Apply, *inputs: Value) -> Tensor:
    must_be_latent(*inputs)
    return log_add_exp(inputs)


def _order(x: Tensor, axis: int) -> Tensor:
    """The positions along an axis that sort it."""
    must_be_latent(x)
    last = x.rearranged(lambda positions: positions.swapaxes(axis, -1))
    order = Tensor(whole(SortingOrder(x.size // last.shape[-1], last.shape[-1]), last.expr), last.shape)
    return order.rearranged(lambda positions: positions.swapaxes(axis, -1))


def _sorted(x: Tensor, axis: int) -> Tensor:
    order = _order(x, axis)
    stride = math.prod(x.shape[axis % x.ndim + 1 :])
    return look_up(x, x.positions().take([0], axis) + stride * order)


def _argmax(x: Tensor, axes: list[int]) -> Tensor:
    """The first of the largest, as a position among the elements of these axes."""
    largest = x.reduced("max", axes).rearranged(lambda top: np.expand_dims(top, tuple(axes)))
    lengths = [length if axis in axes else 1 for axis, length in enumerate(x.shape)]
    count = math.prod(lengths)
    positions = where(apply("eq", x, largest), np.arange(count).reshape(lengths), count - 1)
    return -(-positions).reduced("max", axes)


def _running(node: Apply, x: Tensor) -> Tensor:
    must_be_latent(x)
    along = Tensor(x.expr, (x.size,)) if node.op.axis is None else x
    accumulate = cumulative_sum if node.op.mode == "add" else cumulative_product
    return accumulate(along, node.op.axis or 0)


RULES: dict[type, Translation] = {
    Sum: _sum,
    Prod: _product,
    Max: _along_axes(lambda x, axes: x.reduced("max", axes)),
    Min: _along_axes(lambda x, axes: -(-x).reduced("max", axes)),
    All: _along_axes(_all),
    Any: _along_axes(_any),
    LogSumExp: _along_axes(lambda x, axes: x.reduced("logsumexp", axes)),
    LogSoftmax: _along_axes(_log_softmax),
    Softmax: _along_axes(lambda x, axes: exp(_log_softmax(x, axes))),
    LogAddExp: _log_add_exp,
    CumOp: _running,
    Argmax: _along_axes(_argmax),
    SortOp: lambda node, x: _sorted(x, node.op.axis),
    ArgSortOp: lambda node, x: _order(x, node.op.axis),
}
