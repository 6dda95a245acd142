"""The normal approximation to a block given the other variables, as a whitening that follows them."""

import math
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.conditionals.base import spans_of
from bayes_pp.conjugacy.normal.quadratic import Quadratic, quadratic
from bayes_pp.native.kernel import Callee, Floats, Integers, kernel, sequence
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.native.solver import Solver
from bayes_pp.sampler.steps.history import History
from bayes_pp.sampler.steps.memo import Memo

from . import wide_rows
from .predictors import Structure
from .sites import Sites
from .whitening import Whitening

MOST_STATES = 8  # that the sites are averaged over
ROWS_AT_ONCE = 400_000  # states × rows; large models have narrow posteriors, and need fewer states
RIDGES = 100.0 ** np.arange(-4, 5)  # shares of the diagonal, tried in turn until the precision is definite
# Rough nanoseconds for one entry of a sparse loop, and for one multiplication in a dense one.
SPARSE_ENTRY = 1.2
DENSE_ENTRY = 0.1

# The entries of `flags`.
FAILURES, CONCAVE = range(2)


class Approximation:
    """The precision and the shift: exact for the quadratic terms, and by `sites` for the others."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.spans = spans_of(structure.block)
        self.size = sum(variable.size for variable in structure.block)
        self.wide = [product for product in structure.products if wide_rows.is_wide(product)]
        self.sites = Sites(structure.curved, self.spans)

    @cached_property
    def exact(self) -> Quadratic:
        narrow = [product for product in self.structure.products if product not in self.wide]
        inside = self.sites.column < self.size
        return quadratic(narrow, self.spans, room=(self.sites.row[inside], self.sites.column[inside]))

    @property
    def nanoseconds_to_factorise(self) -> float:
        pattern = self.exact.pattern
        updates = sum(len(step.target) for step in pattern.rounds)
        latent = np.count_nonzero(self.sites.left | self.sites.right)
        dense = len(pattern.rest) ** 3 / 6
        return SPARSE_ENTRY * (updates + latent) + DENSE_ENTRY * dense + 2 * self.nanoseconds_to_transform

    @property
    def nanoseconds_to_transform(self) -> float:
        pattern = self.exact.pattern
        return 2 * SPARSE_ENTRY * pattern.dense_start + 2 * DENSE_ENTRY * len(pattern.rest) ** 2


class Approximated(Whitening):
    """Make the `stores`, then call `follow`. Its `update` then suits the whitening to the other variables."""

    def __init__(self, approximation: Approximation, program: Program, given: list[str]) -> None:
        super().__init__(approximation.size)
        self._approximation = approximation
        self._program = program
        self._given = given
        sites = approximation.sites
        pattern, precision, shift = approximation.exact
        n = self.size
        self._solver = solver = Solver(pattern)
        self._exact = Buffer(solver.given.size)
        self._constant = Buffer(solver.given.size)  # what the sites add wherever no coefficient is latent
        self._fallback = Buffer(solver.given.size)
        self._coefficients = Buffer(sites.coefficient_count)
        self._flags = Buffer(2, dtype=np.int64)
        self._diagonal = pattern.position(np.arange(n), np.arange(n))
        in_shift = sites.column == n
        self._places = pattern.length + sites.row
        self._places[~in_shift] = pattern.position(sites.row[~in_shift], sites.column[~in_shift])
        self._latent = (sites.left | sites.right) > 0
        self._values = Buffer(int(self._latent.sum()))
        self.stores = [
            Store(self._exact, precision, pattern.length),
            Store(self._exact.at(pattern.length), shift, n),
        ]
        self.stores += [Store(self._coefficients.at(at), c, c.size) for c, at in sites.coefficients.items()]

        self._positions = program.positions(approximation.spans)
        self._watched = {name: program.positions([name]) for name in [*approximation.spans, *given]}
        self._history = History(program.values, program.positions(self._watched), 2 * MOST_STATES)
        self.record = [self._history.record]

        self._wide = (
            wide_rows.WideRows(approximation.wide, approximation.spans, solver)
            if approximation.wide
            else None
        )
        w = Buffer(n) if self._wide else self.z
        self.colour = solver.colouring(w, program.values, self._positions)
        self.whiten = solver.whitening(w, program.values, self._positions)
        self.pull_back = solver.pulling_back(self.gradient, self.force)
        if self._wide:
            self.stores += self._wide.stores
            self.colour = sequence([self._wide.routine(wide_rows.COLOUR, self.z, w), self.colour])
            self.whiten = sequence([self.whiten, self._wide.routine(wide_rows.WHITEN, w, self.z)])
            self.pull_back = sequence(
                [self.pull_back, self._wide.routine(wide_rows.PULL_BACK, self.force, self.force)]
            )

    def follow(self, prepare: list[Routine]) -> None:
        """`update` gives the log of the determinant of z → x, which the density in z must include."""
        sites = self._approximation.sites
        factorise = _factorise(
            given=self._solver.given,
            exact=self._exact,
            constant=self._constant,
            fallback=self._fallback,
            length=self._exact.size,
            values=self._values,
            places=self._places[self._latent],
            left=sites.left[self._latent],
            right=sites.right[self._latent],
            coefficients=self._coefficients,
            count=self._values.size,
            solve=self._solver.solve,
            log_determinant=self._solver.solution.at(self.size),
            flags=self._flags,
        )
        steps = [*prepare, factorise, *([self._wide.fit] if self._wide else [])]
        self._memo = Memo(self._program, sequence(steps), self._given)
        self.update = self._memo.recalling()
        self.log_volume = self._memo.value

    def fit_here(self, memory: Memory) -> None:
        values = memory[self._program.values]
        self._fit(memory, {name: values[None, positions] for name, positions in self._watched.items()})

    def fit(self, memory: Memory, start: int, stop: int) -> None:
        rows = sum(curved.term.rows for curved in self._approximation.structure.curved)
        count = int(np.clip(ROWS_AT_ONCE // max(rows, 1), 2, MOST_STATES))
        points = self._history.between(memory, start, stop)
        points = points[:: max(len(points) // count, 1)][-count:]
        ends = np.cumsum([len(positions) for positions in self._watched.values()])
        flags = memory[self._flags]
        flags[CONCAVE] |= flags[FAILURES] > 0
        self._fit(memory, dict(zip(self._watched, np.split(points, ends[:-1], axis=1), strict=True)))

    def _fit(self, memory: Memory, states: dict[str, np.ndarray]) -> None:
        """Use the sites as they are if the precision is then definite; else concave ones; else a ridge."""
        for concave in [True] if memory[self._flags][CONCAVE] else [False, True]:
            values = self._approximation.sites.values(states, concave)
            memory[self._values][:] = values[self._latent]
            constant = np.bincount(self._places[~self._latent], values[~self._latent], self._constant.size)
            if self._definite_with(memory, constant):
                return
        point = memory[self._program.values][self._positions]
        diagonal = np.nan_to_num(np.abs(memory[self._exact][self._diagonal] + constant[self._diagonal]))
        for share in RIDGES:
            ridge = np.zeros(len(constant))
            ridge[self._diagonal] = share * (1 + diagonal)
            ridge[-self.size :] = ridge[self._diagonal] * point
            if self._definite_with(memory, constant + ridge):
                return

    def _definite_with(self, memory: Memory, constant: np.ndarray) -> bool:
        """If so, this also becomes the fallback, for values of the other variables where it is not."""
        flags = memory[self._flags]
        flags[FAILURES] = 0
        memory[self._constant][:] = constant
        self._memo.forget(memory)
        memory.run(self.update)
        if not flags[FAILURES]:
            memory[self._fallback][:] = memory[self._solver.given]
        return not flags[FAILURES]


@kernel
def _factorise(
    _: int,
    given: Floats,
    exact: Floats,
    constant: Floats,
    fallback: Floats,
    length: int,
    values: Floats,
    places: Integers,
    left: Integers,
    right: Integers,
    coefficients: Floats,
    count: int,
    solve: Callee,
    log_determinant: Floats,
    flags: Integers,
) -> float:
    for i in range(length):
        given[i] = exact[i] + constant[i]
    for e in range(count):
        given[places[e]] += values[e] * coefficients[left[e]] * coefficients[right[e]]
    call(solve, 0)
    if math.isnan(log_determinant[0]):
        flags[FAILURES] += 1
        for i in range(length):
            given[i] = fallback[i]
        call(solve, 0)
    return -0.5 * log_determinant[0]
