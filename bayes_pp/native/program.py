"""Where a chain keeps its variables, and the routines that compute expressions from them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.nodes import Const, Expr, Ref, Unknown, Whole
from bayes_pp.expr.rows import elements, full
from bayes_pp.graph.factors import Variable
from bayes_pp.native.arrays.backend import Backend, Wired
from bayes_pp.native.arrays.cholesky import Pattern
from bayes_pp.native.arrays.solver import Solver
from bayes_pp.native.codegen.optimise import for_speed, hoisted, nanoseconds
from bayes_pp.native.codegen.schedule import Definitions, schedule
from bayes_pp.native.codegen.source import Source
from bayes_pp.native.codegen.tape import Tape

from .kernel import sequence
from .routine import Argument, Buffer, Place, Routine, View

# Below this, the calls from one loop of a tape to the next would take much of the time.
TAPE_FROM_NANOSECONDS = 1500


class Store(NamedTuple):
    """An expression, and the place for that many of its rows."""

    place: Place
    expr: Expr
    rows: int


class Prepared(NamedTuple):
    """`prepare` must run whenever other variables than the moving ones have changed; then `routine` may."""

    prepare: list[Routine]
    routine: Routine


class Program:
    """The values of all `variables` lie end to end in `values`. `state` gives the place of each."""

    def __init__(self, variables: Iterable[Variable | Unknown] = ()) -> None:
        sizes = {variable.name: variable.size for variable in variables}
        self.rng = Buffer(4, dtype=np.uint64)
        self.values = Buffer(sum(sizes.values()))
        self.state: dict[str, View] = {}
        self.solvers: dict[Pattern, Solver] = {}
        self._positions: dict[str, np.ndarray] = {}
        offset = 0
        for name, size in sizes.items():
            self.state[name] = self.values.at(offset)
            self._positions[name] = np.arange(offset, offset + size)
            offset += size

    def positions(self, names: Iterable[str]) -> np.ndarray:
        """Where the elements of these variables lie in `values`."""
        return np.concatenate([np.zeros(0, dtype=np.int64), *[self._positions[name] for name in names]])

    def temporary(self, size: int, place: Place | None = None) -> Ref:
        """A new or given place, which expressions can then read like a variable."""
        unknown = Unknown(f"\0{len(self.state)}", size)
        self.state[unknown.name] = (place or Buffer(size)).at(0)
        return elements(unknown)

    def store(self, stores: Sequence[Store], row_j: bool = False) -> list[Routine]:
        """Write each expression's rows to its place, or with `row_j` to the j-th stretch of that length."""
        if sum(nanoseconds(store.expr) for store in stores) < TAPE_FROM_NANOSECONDS:
            quick = [store._replace(expr=for_speed(store.expr)) for store in stores]
            return [self._as_written(quick, row_j)] if stores else []
        tape = Tape(moving=())
        recorded = [store._replace(expr=tape.record(store.expr)) for store in stores]
        prepare, _ = self.loops(tape, [[store.expr for store in recorded]])
        return [*prepare, *[self._as_written([store], row_j) for store in recorded]]

    def columns(self, exprs: Sequence[Expr], sizes: Sequence[int]) -> tuple[list[Routine], list[Argument]]:
        """The routines that bring some arrays up to date, and those arrays, which hold the expressions."""
        places: list[Argument] = []
        stores = []
        for expr, rows in zip(exprs, sizes, strict=True):
            if isinstance(expr, Const):
                places.append(full(np.asarray(expr.values, dtype=float), rows))
            else:
                stores.append(Store(Buffer(rows), expr, rows))
                places.append(stores[-1].place)
        return self.store(stores), places

    def function(self, expr: Expr, moving: Iterable[str]) -> Prepared:
        """A routine that gives row j of the expression."""
        if expr.size == 1 and nanoseconds(expr) >= TAPE_FROM_NANOSECONDS:
            tape = Tape(moving)
            result = tape.record(expr)
            prepare, [loops] = self.loops(tape, [[result]])
            return Prepared(prepare, sequence([*loops, self.reading(result)]))
        parked = []

        def park(part: Expr) -> Expr:
            stored = self.temporary(part.size)
            parked.append(Store(self.state[stored.name], part, part.size))
            return stored

        expr = hoisted(for_speed(expr) if expr.size == 1 else expr, frozenset(moving), park)
        return Prepared(self.store(parked), self.reading(expr))

    def loops(self, tape: Tape, jobs: Sequence[Sequence[Expr]]) -> tuple[list[Routine], list[list[Routine]]]:
        """For recorded expressions: the routines that prepare all jobs, and those that then finish each."""
        shared, rests = schedule(tape, jobs)
        return self._assigning(shared), [self._assigning(rest) for rest in rests]

    def reading(self, expr: Expr) -> Routine:
        """A routine that gives row j of an expression as it is written."""
        source = Source(self.state, self._wiring, lazily=expr.size > 1)
        return source.routine(source.value(expr, "j", source.top))

    def copying(self, stores: Sequence[Store]) -> list[Routine]:
        """Routines that put recorded expressions in their places."""
        return [self._as_written([store]) for store in stores]

    def solver(self, pattern: Pattern) -> Solver:
        """Shared by all who use a block, so that a draw reuses the factors that the density left."""
        if pattern not in self.solvers:
            self.solvers[pattern] = Solver(pattern)
        return self.solvers[pattern]

    def _assigning(self, assignments: Definitions) -> list[Routine]:
        for unknown in assignments:
            self.state.setdefault(unknown.name, Buffer(unknown.size).at(0))
        return self.copying([Store(self.state[u.name], expr, u.size) for u, expr in assignments.items()])

    def _as_written(self, stores: Sequence[Store], row_j: bool = False) -> Routine:
        source = Source(self.state, self._wiring)
        for place, expr, rows in stores:
            source.store(place, expr, rows, row_j)
        return source.routine()

    def _wiring(self, node: Whole) -> Wired:
        return node.function.native(Backend(self))
