"""Expressions with a shape, so that densities and PyTensor graphs can be written as array code."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import algebra
from .nodes import Const, Expr
from .rows import reduce, take

type Shape = tuple[int, ...]
type Array = Tensor | np.ndarray | float


@dataclass(frozen=True, eq=False)
class Tensor:
    """The elements are the expression's rows, in C order."""

    expr: Expr
    shape: Shape
    __array_ufunc__ = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def constant(self) -> np.ndarray | None:
        """The values, if nothing latent enters them."""
        if not isinstance(self.expr, Const):
            return None
        if self.expr.size == self.size:
            return self.expr.values.reshape(self.shape)
        return np.broadcast_to(self.expr.values[0], self.shape)

    def positions(self) -> np.ndarray:
        """The row of each element, in the tensor's shape."""
        return np.arange(self.size).reshape(self.shape)

    def pick(self, positions: np.ndarray) -> Tensor:
        """The elements in these rows, in their shape."""
        return Tensor(take(self.expr, positions.reshape(-1)), positions.shape)

    def rearranged(self, function: Callable[[np.ndarray], Any]) -> Tensor:
        """The result of any NumPy function that only moves elements about."""
        return self.pick(np.asarray(function(self.positions())))

    def broadcast_to(self, shape: Shape) -> Tensor:
        if self.expr.size == 1 or self.size == math.prod(shape):
            return Tensor(self.expr, shape)
        return self.rearranged(lambda x: np.broadcast_to(x, shape))

    def reduced(self, op: str, axes: Sequence[int] = (-1,)) -> Tensor:
        """The "add", "logsumexp" or "max" along some axes."""
        axes = [axis % self.ndim for axis in axes]
        kept = [axis for axis in range(self.ndim) if axis not in axes]
        shape = tuple(self.shape[axis] for axis in kept)
        width = math.prod(self.shape[axis] for axis in axes)
        already_last = kept + axes == list(range(self.ndim))
        moved = self if already_last else self.rearranged(lambda x: x.transpose(kept + axes))
        return Tensor(reduce(op, moved.expr, np.arange(math.prod(shape) + 1) * width), shape)

    def sum(self, *axes: int) -> Tensor:
        """Along the last axis, unless others are given."""
        return self.reduced("add", axes or (-1,))

    def __getitem__(self, index: Any) -> Tensor:
        return self.rearranged(lambda x: x[index])

    def __matmul__(self, other: Tensor) -> Tensor:
        return (self[..., :, :, None] * other[..., None, :, :]).sum(-2)

    def __add__(self, other: Array) -> Tensor:
        return apply("add", self, other)

    def __sub__(self, other: Array) -> Tensor:
        return self + -tensor(other)

    def __rsub__(self, other: Array) -> Tensor:
        return -self + other

    def __mul__(self, other: Array) -> Tensor:
        return apply("mul", self, other)

    def __truediv__(self, other: Array) -> Tensor:
        return self * tensor(other) ** -1

    def __rtruediv__(self, other: Array) -> Tensor:
        return self**-1 * other

    def __pow__(self, exponent: float) -> Tensor:
        return Tensor(algebra.power(self.expr, exponent), self.shape)

    def __neg__(self) -> Tensor:
        return Tensor(-self.expr, self.shape)

    def __le__(self, other: Tensor | float) -> Tensor:
        return apply("le", self, other)

    def __ge__(self, other: Tensor | float) -> Tensor:
        return apply("le", other, self)

    __radd__, __rmul__ = __add__, __mul__


def tensor(value: Array) -> Tensor:
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value, dtype=float)
    repeated = array.size > 1 and not any(array.strides)
    return Tensor(Const(array.flat[0] if repeated else array), array.shape)


def apply(op: str, *operands: Array) -> Tensor:
    args = [tensor(operand) for operand in operands]
    shapes = {arg.shape for arg in args if arg.shape}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    return Tensor(algebra.apply(op, *[arg.broadcast_to(shape).expr for arg in args]), shape)


def assemble(parts: Sequence[Array], arrange: Callable[[list[np.ndarray]], np.ndarray]) -> Tensor:
    """Lay several tensors out as one, the way `arrange` lays out arrays of their shapes."""
    tensors = [tensor(part) for part in parts]
    offsets = np.cumsum([0, *[part.size for part in tensors]])
    layout = arrange([part.positions() + offset for part, offset in zip(tensors, offsets, strict=False)])
    flat = layout.reshape(-1)

    def choose(first: int, last: int) -> Expr:  # by halves, so that long lists do not nest deeply
        if last - first == 1:
            if not tensors[first].size:
                return algebra.ZERO
            return take(tensors[first].expr, np.clip(flat - offsets[first], 0, tensors[first].size - 1))
        middle = (first + last) // 2
        return algebra.where(
            (flat < offsets[middle]).astype(float), choose(first, middle), choose(middle, last)
        )

    return Tensor(choose(0, len(tensors)), layout.shape)


def look_up(source: Tensor, position: Tensor) -> Tensor:
    """Elements of a tensor by flat position, which may be latent."""
    return Tensor(take(source.expr, position.expr), position.shape)


def log_add_exp(parts: Sequence[Array]) -> Tensor:
    """log Σ exp over some tensors that broadcast."""
    return assemble(parts, lambda arrays: np.stack(np.broadcast_arrays(*arrays), axis=-1)).reduced(
        "logsumexp"
    )


log = partial(apply, "log")
log1p = partial(apply, "log1p")
exp = partial(apply, "exp")
lgamma = partial(apply, "lgamma")
gate = partial(apply, "gate")
where = partial(apply, "where")
require = partial(apply, "require")
