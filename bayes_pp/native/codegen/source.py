"""Write the Python source of a routine from expressions. Data and names never enter it, only structure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter, Whole
from bayes_pp.expr.operations import OPERATIONS
from bayes_pp.expr.rows import is_identity
from bayes_pp.native.kernel import generated
from bayes_pp.native.routine import Argument, Buffer, Routine, View

SIMPLE_EXPONENTS = (0.5, 1, 2, 3, 4)  # or their negatives: a root or a few multiplications

# The routine that computes a whole-array function, the places of its arguments, and that of its result.
type Wiring = Callable[[Whole], tuple[Argument, list[Buffer | View], Buffer | View]]


@dataclass
class _Scope:
    """A run of statements, and the values already computed in it at a given row."""

    lines: list[str] = field(default_factory=list)
    known: dict[tuple[Expr, str], str] = field(default_factory=dict)
    # In the loop of a sum: its counter, the sum, and the name of the segment's start.
    row: str = ""
    segments: tuple[Reduce, str] | None = None


class Source:
    """With `lazily`, sums are computed only for the rows asked for, not stored for all rows first."""

    def __init__(self, state: dict[str, View], wiring: Wiring, lazily: bool = False) -> None:
        self.state = state
        self.wiring = wiring
        self.lazily = lazily
        self.top = _Scope()
        self._args: dict[Any, tuple[str, str, Argument]] = {}
        self._stored: dict[Expr, str] = {}
        self._alive: list[Expr] = []  # nodes known by id must outlive the writing
        self._names = 0

    def routine(self, result: str = "0.0") -> Routine:
        names, kinds, args = zip(*self._args.values(), strict=True) if self._args else ((), (), ())
        head = [f"{', '.join(names)}, = unpack(args, {''.join(kinds)!r})"] if names else []
        return generated(
            "\n    ".join(["def routine(args, j):", *head, *self.top.lines, f"return {result}"]), list(args)
        )

    def argument(self, kind: str, value: Argument, key: Any = None) -> str:
        key = len(self._args) if key is None else key
        return self._args.setdefault(key, (f"a{len(self._args)}", kind, value))[0]

    def store(self, place: Buffer | View, expr: Expr, rows: int, row_j: bool = False) -> None:
        """Write the rows of an expression to a buffer, or to the j-th stretch of that length in it."""
        if place.dtype is np.int64:
            self._fill(self.argument("I", place, place), expr, rows, row_j, cast="int")
        elif isinstance(expr, Reduce | Scatter) and expr.size == rows > 1 and not row_j:
            self._sum_into(self.argument("F", place, place), expr)
        else:
            self._fill(self.argument("F", place, place), expr, rows, row_j)

    def _fill(self, target: str, expr: Expr, rows: int, row_j: bool = False, cast: str = "") -> None:
        if rows == 1:
            self.top.lines.append(
                f"{target}[{'j' if row_j else 0}] = {cast}({self.value(expr, '0', self.top)})"
            )
            return
        count = self.argument("n", rows)
        with self._loop(self.top, count) as (body, i):
            position = f"j * {count} + {i}" if row_j else i
            body.lines.append(f"{target}[{position}] = {cast}({self.value(expr, i, body)})")

    @contextmanager
    def _loop(self, outer: _Scope, span: str) -> Iterator[tuple[_Scope, str]]:
        """The loop is added once its body is complete, so that what the body hoists comes before it."""
        body = _Scope()
        i = self._name("i")
        yield body, i
        outer.lines += [f"for {i} in range({span}):", *[f"    {line}" for line in body.lines]]

    def _name(self, letter: str = "v") -> str:
        self._names += 1
        return f"{letter}{self._names}"

    def _let(self, scope: _Scope, text: str) -> str:
        scope.lines.append(f"{(name := self._name())} = {text}")
        return name

    def value(self, node: Expr, row: str, scope: _Scope) -> str:
        """The name of a local that holds one row of the node."""
        if node.size == 1:
            row = "0"
            scope = self.top
        # Data are equal only if they are the same object, so that values do not shape the source.
        key: Any = (id(node) if isinstance(node, Const) else node, row)
        if key not in scope.known:
            scope.known[key] = self._let(scope, self._compute(node, row, scope))
        return scope.known[key]

    def _index(self, index: Expr, size: int, row: str, scope: _Scope) -> str:
        if is_identity(index, size):
            return row if size > 1 else "0"
        if not isinstance(index, Const):
            return f"int({self.value(index, row, scope)})"
        self._alive.append(index)
        name = self.argument("I", index.values, ("index", id(index)))
        if scope.segments and row == scope.row and _counts_up(index.values, scope.segments[0]):
            return f"{self._let(self.top, f'{name}[0]')} + {row} - {scope.segments[1]}"  # a dense product
        return self._let(self.top, f"{name}[0]") if index.size == 1 else f"{name}[{row}]"

    def _compute(self, node: Expr, row: str, scope: _Scope) -> str:
        match node:
            case Const():
                self._alive.append(node)
                return (
                    f"{self.argument('F', np.asarray(node.values, dtype=float), ('data', id(node)))}[{row}]"
                )
            case Ref() if isinstance(node.index, Const) and _consecutive(node.index.values):
                place = self.state[node.name].at(int(node.index.values[0]))
                return f"{self.argument('F', place, place)}[{row}]"
            case Ref():
                place = self.state[node.name]
                index = self._index(node.index, node.unknown.size, row, scope)
                return f"{self.argument('F', place, place)}[{index}]"
            case At():
                index = self._index(node.index, node.source.size, row, scope)
                if isinstance(node.source, Const) or (isinstance(node.source, Reduce) and self.lazily):
                    return self.value(node.source, self._let(scope, index), scope)
                return f"{self._whole(node.source)}[{index}]"
            case Apply():
                return self._formula(node, row, scope)
            case Reduce() if self.lazily or node.size == 1:
                return self._reduce(node, row, scope)
        return f"{self._whole(node)}[{row}]"

    def _formula(self, node: Apply, row: str, scope: _Scope) -> str:
        if node.op == "power":
            return _power(self.value(node.args[0], row, scope), node.args[1].bounds[0])
        args = [self.value(arg, row, scope) for arg in node.args]
        if node.op in ("add", "mul"):
            ordered = sorted(zip(args, node.args, strict=True), key=lambda pair: pair[1].size > 1)
            return OPERATIONS[node.op].source.join(name for name, _ in ordered)  # so the scalars combine once
        if node.op == "lgamma" and node.args[0].positive and node.size > 1:
            return f"positive_lgamma({args[0]})"
        if node.op in ("expm1", "tanh", "ndtr") and node.size > 1:
            return f"{node.op}({args[0]})"  # our own, since a loop that calls the C library is not vectorised
        if node.op in ("exp", "log", "log1p") and node.size == 1:
            return f"math.{node.op}({args[0]})"  # the C library is quicker for one number
        return OPERATIONS[node.op].source.format(*args)

    def _reduce(self, node: Reduce, row: str, scope: _Scope) -> str:
        starts = self.argument("I", node.starts, ("index", id(node.starts)))
        first = self._let(scope, f"{starts}[{row}]")
        span = f"{first}, {starts}[{row} + 1]"

        def fold(start: str, step: Callable[[str, str], str]) -> str:
            total = self._name()
            with self._loop(scope, span) as (body, i):
                body.row = i
                body.segments = (node, first)
                body.lines.append(f"{total} = {step(total, self.value(node.body, i, body))}")
                scope.lines.append(f"{total} = {start}")
            return total

        if node.op == "add":
            return fold("0.0", lambda total, x: f"accumulate({total}, {x})")
        if node.op == "max":
            return fold("-math.inf", lambda total, x: OPERATIONS["maximum"].source.format(total, x))
        top = fold("-math.inf", lambda total, x: f"choose({x} > {total}, {x}, {total})")  # passes over NaN
        total = fold(
            "0.0", lambda total, x: f"accumulate({total}, choose({x} > -math.inf, exp({x} - {top}), 0.0))"
        )
        return f"{top} + math.log({total})"

    def _whole(self, node: Expr) -> str:
        """The name of a buffer that holds all of a node's rows."""
        if node in self._stored:
            return self._stored[node]
        if isinstance(node, Whole):
            routine, places, result = self.wiring(node)
            for place, arg, rows in zip(places, node.args, node.function.sizes, strict=True):
                self.store(place, arg, rows)
            self.top.lines.append(f"call({self.argument('R', routine)}, 0)")
            name = self.argument("F", result, result)
        else:
            name = self.argument("F", Buffer(node.size))
            if isinstance(node, Reduce | Scatter):
                self._sum_into(name, node)
            else:
                self._fill(name, node, node.size)
        self._stored[node] = name
        return name

    def _sum_into(self, target: str, node: Reduce | Scatter) -> None:
        if isinstance(node, Reduce):
            with self._loop(self.top, self.argument("n", node.size)) as (body, i):
                body.lines.append(f"{target}[{i}] = {self._reduce(node, i, body)}")
            return
        self._fill(target, Const(0.0), node.size)
        with self._loop(self.top, self.argument("n", node.rows)) as (body, i):
            position = self._index(node.target, node.size, i, body)
            body.lines.append(f"{target}[{position}] += {self.value(node.body, i, body)}")


def _consecutive(index: np.ndarray) -> bool:
    return index.size > 0 and index[-1] - index[0] == index.size - 1 and bool((np.diff(index) == 1).all())


def _counts_up(index: np.ndarray, node: Reduce) -> bool:
    """Whether every segment reads consecutive elements from the same start."""
    return 1 < index.size == node.starts[-1] and bool(
        (index == index[0] + np.arange(index.size) - node.starts[node.owners]).all()
    )


def _power(x: str, k: float) -> str:
    size = abs(k)
    if size not in SIMPLE_EXPONENTS:
        return f"{x} ** {k!r}"
    positive = f"math.sqrt({x})" if size == 0.5 else " * ".join([x] * int(size))
    return positive if k > 0 else f"1.0 / ({positive})"
