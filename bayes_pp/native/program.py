"""Where a chain keeps its variables, and the routines that compute expressions from them."""

from collections.abc import Iterable, Sequence

import numpy as np

from bayes_pp.expr.nodes import Const, Expr, Ref, Unknown, Whole
from bayes_pp.expr.rows import elements, full
from bayes_pp.graph.factors import Variable

from .cholesky import Pattern
from .functions import Backend, Wired
from .linear import Solver
from .optimise import for_speed, hoisted
from .routine import Argument, Buffer, Routine, View
from .source import Source


class Program:
    def __init__(self) -> None:
        self.rng = Buffer(4, dtype=np.uint64)
        self.state: dict[str, View] = {}
        self._solvers: dict[Pattern, Solver] = {}

    def allocate(self, variables: Iterable[Variable | Unknown]) -> None:
        """Give variables their place, end to end."""
        listed = list(variables)
        buffer, offset = Buffer(sum(v.size for v in listed)), 0
        for variable in listed:
            self.state[variable.name] = buffer.at(offset)
            offset += variable.size

    def temporary(self, size: int) -> Ref:
        """A place in the state that expressions can read like a variable."""
        self.allocate([unknown := Unknown(f"\0{len(self.state)}", size)])
        return elements(unknown)

    def store(self, targets: Sequence[tuple[Buffer | View, Expr, int]], row_j: bool = False) -> list[Routine]:
        """Write each expression's rows to its place; see `Source.store`."""
        source = Source(self.state, self._wiring)
        for place, expr, rows in targets:
            source.store(place, for_speed(expr), rows, row_j)
        return [source.routine()] if targets else []

    def columns(self, exprs: Sequence[Expr], sizes: Sequence[int]) -> tuple[list[Routine], list[Argument]]:
        """Arrays that hold the expressions, and the routines that bring them up to date."""
        places: list[Argument] = []
        targets = []
        for expr, rows in zip(exprs, sizes, strict=True):
            if isinstance(expr, Const):
                places.append(full(np.asarray(expr.values, dtype=float), rows))
            else:
                places.append(buffer := Buffer(rows))
                targets.append((buffer, expr, rows))
        return self.store(targets), places

    def function(self, expr: Expr, moving: Iterable[str]) -> tuple[list[Routine], Routine]:
        """The routines to run whenever other variables have changed, and one for row j of the expression."""
        parked: list[tuple[Buffer | View, Expr, int]] = []

        def park(part: Expr) -> Expr:
            stored = self.temporary(part.size)
            parked.append((self.state[stored.name], part, part.size))
            return stored

        one_row = expr.size == 1
        expr = hoisted(for_speed(expr) if one_row else expr, frozenset(moving), park)
        source = Source(self.state, self._wiring, lazily=not one_row)
        return self.store(parked), source.routine(source.value(expr, "j", source.top))

    def solver(self, pattern: Pattern) -> Solver:
        """Shared by all who use a block, so that a draw reuses the factors that the density left."""
        if pattern not in self._solvers:
            self._solvers[pattern] = Solver(pattern)
        return self._solvers[pattern]

    def refresh(self, node: Whole) -> Routine:
        source = Source(self.state, self._wiring)
        source.value(for_speed(node), "0", source.top)
        return source.routine()

    def _wiring(self, node: Whole) -> Wired:
        return node.function.native(Backend(self.solver))
