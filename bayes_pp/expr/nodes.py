"""Expressions over rows: the form in which every density is held.

An expression is a column of `size` numbers; one of size 1 stands for as many equal rows as are needed.
Shapes are gone, since reshaping, broadcasting and indexing all end up as integer columns at the leaves.
Build expressions with the operators and with `algebra`, which keeps them in a canonical form.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from .functions import Function
from .operations import OPERATIONS, Interval

ANYWHERE: Interval = (-np.inf, np.inf)
# A column of data is hashed by about this many of its values, so that long ones cost no more than short.
HASHED_VALUES = 8


@dataclass(frozen=True)
class Unknown:
    """A latent variable, flattened, with the range that holds for all of its elements."""

    name: str
    size: int
    low: float = -np.inf
    high: float = np.inf
    integer: bool = False


class Expr:
    """A node. Two are equal if they have the same `label`, size and children.

    Attributes:
        variables: the names of the latent variables that it reads.
    """

    __array_ufunc__ = None  # so that `array * expr` comes here

    def __init__(self, label: Hashable, children: tuple[Expr, ...], size: int) -> None:
        self.label = label
        self.children = children
        self.size = size
        self.variables: frozenset[str] = frozenset().union(*[child.variables for child in children])
        self._hash = hash((label, children, size))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return self is other or (
            type(other) is type(self)
            and self._hash == other._hash
            and (self.label, self.size, self.children) == (other.label, other.size, other.children)
        )

    @cached_property
    def bounds(self) -> Interval:
        """An interval that holds every row in every state."""
        return ANYWHERE

    @cached_property
    def positive(self) -> bool:
        """Whether every row is above zero with probability one."""
        return self.bounds[0] > 0

    @property
    def boolean(self) -> bool:
        """Whether every row is 0 or 1."""
        return False

    def walk(self) -> Iterator[Expr]:
        """Every distinct subexpression, this one first."""
        seen = set()
        pending = [self]
        while pending:
            if id(node := pending.pop()) not in seen:
                seen.add(id(node))
                yield node
                pending.extend(reversed(node.children))

    def __add__(self, other: Operand) -> Expr:
        return _algebra().add(self, other)

    def __sub__(self, other: Operand) -> Expr:
        return self + -_algebra().lift(other)

    def __rsub__(self, other: Operand) -> Expr:
        return -self + other

    def __mul__(self, other: Operand) -> Expr:
        return _algebra().mul(self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return self * _algebra().lift(other) ** -1

    def __rtruediv__(self, other: Operand) -> Expr:
        return self**-1 * other

    def __pow__(self, exponent: float) -> Expr:
        return _algebra().power(self, exponent)

    def __neg__(self) -> Expr:
        return self * -1.0

    __radd__, __rmul__ = __add__, __mul__


type Operand = Expr | np.ndarray | float


@cache
def _algebra() -> Any:
    from . import algebra  # it builds on the classes of this file

    return algebra


class Const(Expr):
    """A column of data."""

    def __init__(self, values: Any) -> None:
        self.values: np.ndarray = np.asarray(values).reshape(-1)
        self.size = self.values.size
        self.label = None
        self.children = ()
        self.variables = frozenset()
        self._hash = hash((self.size, self.values[:: 1 + self.size // HASHED_VALUES].tobytes()))

    def __eq__(self, other: Any) -> bool:
        return self is other or (
            isinstance(other, Const)
            and self._hash == other._hash
            and bool((self.values == other.values).all())
        )

    __hash__ = Expr.__hash__

    @cached_property
    def bounds(self) -> Interval:
        if self.size == 0:
            return ANYWHERE
        if self.size == 1:
            low = high = float(self.values[0])
        else:
            low, high = float(self.values.min()), float(self.values.max())
        return (low, high) if low <= high else ANYWHERE

    def equals(self, number: float) -> bool:
        return self.bounds == (number, number)

    def __repr__(self) -> str:
        return f"{self.values[0]:g}" if self.size == 1 else f"<{self.size} values>"


class Ref(Expr):
    """Elements of a latent variable. The index may itself be latent, as in `mu[z]`."""

    def __init__(self, unknown: Unknown, index: Expr) -> None:
        super().__init__(unknown.name, (index,), index.size)
        self.unknown = unknown
        self.name = unknown.name
        self.index = index
        self.variables |= {unknown.name}

    @cached_property
    def bounds(self) -> Interval:
        return self.unknown.low, self.unknown.high

    @cached_property
    def positive(self) -> bool:
        return self.unknown.low > 0 or (self.unknown.low == 0 and not self.unknown.integer)

    @property
    def boolean(self) -> bool:
        return self.unknown.integer and self.bounds == (0, 1)

    def __repr__(self) -> str:
        return self.name if self.unknown.size == 1 else f"{self.name}[{self.index}]"


class Apply(Expr):
    """One of `OPERATIONS`, row by row."""

    def __init__(self, op: str, args: tuple[Expr, ...]) -> None:
        super().__init__(op, args, next((arg.size for arg in args if arg.size != 1), 1))
        self.op = op
        self.args = args

    @cached_property
    def bounds(self) -> Interval:
        with np.errstate(all="ignore"):
            low, high = OPERATIONS[self.op].bounds(*[arg.bounds for arg in self.args])
        return (float(low), float(high)) if low <= high else ANYWHERE

    @cached_property
    def positive(self) -> bool:
        match self.op:
            case "mul":
                return all(arg.positive for arg in self.args)
            case "add" if all(arg.bounds[0] >= 0 for arg in self.args):
                return any(arg.positive for arg in self.args)
            case "add" if len(self.args) == 2 and isinstance(self.args[0], Const) and self.bounds[0] >= 0:
                return self.bounds[0] > 0 or _never_at_a_bound(self.args[1])  # as in 1 − p
            case "power" | "pow":
                return self.args[0].positive
            case "where":
                return self.args[1].positive and self.args[2].positive
            case "ive":
                return self.args[0].bounds[0] >= 0 and self.args[1].positive
        return self.op in ("exp", "sigmoid", "softplus") or self.bounds[0] > 0

    @property
    def boolean(self) -> bool:
        return OPERATIONS[self.op].boolean

    @property
    def partials(self) -> tuple[Expr | None, ...]:
        """The derivative of each row in the same row of each argument; None where it is zero."""
        algebra = _algebra()
        partials = OPERATIONS[self.op].derivative(algebra.apply, self, *self.args)
        return tuple(None if partial is None else algebra.lift(partial) for partial in partials)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})"


def _never_at_a_bound(expr: Expr) -> bool:
    """Whether this is a continuous variable times data other than zero."""
    *data, last = expr.args if isinstance(expr, Apply) and expr.op == "mul" else (expr,)
    continuous = isinstance(last, Ref) and not last.unknown.integer
    return continuous and all(isinstance(x, Const) and x.values.all() for x in data)


class At(Expr):
    """Rows of `source`, where the index cannot be pushed further down."""

    def __init__(self, source: Expr, index: Expr) -> None:
        super().__init__("at", (source, index), index.size)
        self.source = source
        self.index = index

    @cached_property
    def bounds(self) -> Interval:
        return self.source.bounds

    @cached_property
    def positive(self) -> bool:
        return self.source.positive

    def __repr__(self) -> str:
        return f"{self.source}[{self.index}]"


class Reduce(Expr):
    """Row i is the "add", "logsumexp" or "max" of rows `starts[i]:starts[i + 1]` of the body."""

    def __init__(self, op: str, body: Expr, starts: np.ndarray) -> None:
        super().__init__(op, (body, Const(starts)), len(starts) - 1)
        self.op = op
        self.body = body
        self.starts = starts

    @cached_property
    def counts(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def width(self) -> int:
        """The length of the segments if they all have one length, and otherwise 0."""
        return int(self.counts[0]) if self.size and (self.counts == self.counts[0]).all() else 0

    @cached_property
    def owners(self) -> np.ndarray:
        """The row to which each row of the body belongs."""
        return np.repeat(np.arange(self.size), self.counts)

    @cached_property
    def bounds(self) -> Interval:
        if self.op == "add":
            return _sum_bounds(self.body, self.counts.max())
        return self.body.bounds if self.op == "max" else ANYWHERE

    @cached_property
    def positive(self) -> bool:
        return self.op != "logsumexp" and self.body.positive and self.counts.min() > 0

    def __repr__(self) -> str:
        return f"reduce_{self.op}({self.body})"


class Scatter(Expr):
    """Row j is the sum of those rows of the body whose latent `target` is j."""

    def __init__(self, body: Expr, target: Expr, rows: int, size: int) -> None:
        super().__init__(rows, (body, target), size)
        self.body = body
        self.target = target
        self.rows = rows

    @cached_property
    def bounds(self) -> Interval:
        return _sum_bounds(self.body, self.rows)

    def __repr__(self) -> str:
        return f"scatter({self.body}, {self.target})"


def _sum_bounds(body: Expr, most: int) -> Interval:
    low, high = body.bounds
    return min(0.0, low * max(most, 1)), max(0.0, high * max(most, 1))


class Whole(Expr):
    """A `Function` of whole columns: a matrix operation, a loop, or code that only PyTensor can run."""

    def __init__(self, function: Function, args: tuple[Expr, ...]) -> None:
        super().__init__(function, args, function.size)
        self.function = function
        self.args = args

    @cached_property
    def bounds(self) -> Interval:
        return self.function.bounds

    def __repr__(self) -> str:
        return f"{self.function.name}({', '.join(map(repr, self.args))})"
