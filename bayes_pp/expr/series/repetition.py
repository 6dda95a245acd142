"""Turn the expression for one step of a loop into one for all its steps at once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.algebra import apply
from bayes_pp.expr.nodes import Apply, At, Expr, Reduce, Ref, Scatter, Whole
from bayes_pp.expr.rows import elements, group_sum, reduce, starts_of, take, whole


class NotRepeatable(Exception):
    """The step calls a function that takes only one set of arguments at a time."""


class Strided(NamedTuple):
    """At step t, element i of a variable is row t × `stride` + i of `source`."""

    source: Expr
    stride: int


class Repetition:
    """Lays the rows of each step end to end. Variables without a window are the same at every step."""

    def __init__(self, steps: int, windows: Mapping[str, Strided]) -> None:
        self.steps = steps
        self.windows = windows
        self._done: dict[Expr, Expr] = {}

    def __call__(self, expr: Expr, rows: int) -> Expr:
        """The `steps` × `rows` rows, for an expression that has `rows` rows in each step."""
        if expr.variables.isdisjoint(self.windows):
            return take(expr, np.tile(np.arange(rows), self.steps))
        if expr not in self._done:
            self._done[expr] = self._repeat(expr)
        return self._done[expr] if expr.size == rows else take(self._done[expr], self._step_of_each(rows))

    def _step_of_each(self, rows: int) -> np.ndarray:
        return np.repeat(np.arange(self.steps), rows)

    def _positions(self, index: Expr, rows: int, stride: int) -> Expr:
        return self(index, rows) + stride * self._step_of_each(rows)

    def _repeat(self, node: Expr) -> Expr:
        match node:
            case Ref():
                source, stride = self.windows.get(node.name, Strided(elements(node.unknown), 0))
                return take(source, self._positions(node.index, node.size, stride))
            case Apply():
                return apply(node.op, *[self(argument, node.size) for argument in node.args])
            case At() if node.source.variables.isdisjoint(self.windows):
                return take(node.source, self(node.index, node.size))
            case At():
                size = node.source.size
                return take(self(node.source, size), self._positions(node.index, node.size, size))
            case Reduce():
                starts = starts_of(np.tile(node.counts, self.steps))
                return reduce(node.op, self(node.body, int(node.starts[-1])), starts)
            case Scatter():
                targets = self._positions(node.target, node.rows, node.size)
                return group_sum(
                    self(node.body, node.rows), targets, self.steps * node.rows, self.steps * node.size
                )
        assert isinstance(node, Whole)
        if (function := node.function.repeated(self.steps)) is None:
            raise NotRepeatable
        return whole(function, *map(self, node.args, node.function.sizes))
