"""The normal approximation to a block given the other variables, as a whitening that follows them."""

import math

import numpy as np

from bayes_pp.conjugacy.conditionals.base import spans_of
from bayes_pp.conjugacy.normal.quadratic import entries_and_shift
from bayes_pp.expr.algebra import split_data
from bayes_pp.expr.rows import full
from bayes_pp.native.arrays.cholesky import Pattern
from bayes_pp.native.arrays.solver import Solver
from bayes_pp.native.kernel import Callee, Floats, Integers, kernel, sequence
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.sampler.steps.history import History
from bayes_pp.sampler.steps.memo import Memo

from . import wide_rows
from .predictors import Structure
from .sites import Sites
from .whitening import Whitening

EARLY_MOVES = 30  # a precision that was indefinite only in these, far from the mode, gets another chance
MOST_STATES = 8  # that the sites are averaged over
ROWS_AT_ONCE = 400_000  # states × rows; large models have narrow posteriors, and need fewer states
RIDGES = 100.0 ** np.arange(-4, 5)  # shares of the diagonal, tried in turn until the precision is definite
# Rough nanoseconds for one entry of a sparse loop, and for one multiplication in a dense one.
SPARSE_ENTRY = 1.2
DENSE_ENTRY = 0.1

# The entries of `flags`.
FAILURES, CONCAVE = range(2)


class NormalApproximation:
    """The precision and the shift: exact for the quadratic terms, and by `sites` for the others.

    Each of their parts is a value × coefficient[left] × coefficient[right], added at one of the `places` of
    a Solver's input. The values of the `exact` parts are data, and those of the sites follow them.
    """

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.spans = spans_of(structure.block)
        self.size = n = sum(variable.size for variable in structure.block)
        self.wide = [product for product in structure.products if wide_rows.is_wide(product)]
        self.sites = sites = Sites(structure.curved, self.spans)
        self.coefficients = sites.coefficients.copy()

        narrow = [product for product in structure.products if product not in self.wide]
        entries, shift = entries_and_shift(narrow, self.spans)
        parts = []
        for i, j, value in [*entries, (np.arange(n), np.full(n, n), shift)]:
            data, latent = split_data(value)
            numbers = self.coefficients.numbers(latent, len(i))
            parts.append((i, j, numbers, full(data, len(i))))
        row, column, left, self.exact = map(np.concatenate, zip(*parts, strict=True))
        self.left = np.concatenate([left, sites.left])
        self.right = np.concatenate([np.zeros_like(left), sites.right])
        row = np.concatenate([row, sites.row])
        column = np.concatenate([column, sites.column])
        inside = column < n
        self.pattern = Pattern(n, row[inside], column[inside])
        self.places = self.pattern.length + row
        self.places[inside] = self.pattern.position(row[inside], column[inside])
        self.latent = (self.left | self.right) > 0

    @property
    def nanoseconds_to_factorise(self) -> float:
        updates = sum(len(step.target) for step in self.pattern.rounds)
        dense = len(self.pattern.rest) ** 3 / 6
        sparse = updates + self.latent.sum()
        return SPARSE_ENTRY * sparse + DENSE_ENTRY * dense + 3 * self.nanoseconds_to_transform

    @property
    def nanoseconds_to_transform(self) -> float:
        return SPARSE_ENTRY * self.pattern.dense_start + 2 * DENSE_ENTRY * len(self.pattern.rest) ** 2


class LaplaceWhitening(Whitening):
    """Make the `stores`, then call `follow`. Its `update` then suits the whitening to the other variables."""

    def __init__(self, approximation: NormalApproximation, program: Program, given: list[str]) -> None:
        super().__init__(program, approximation.spans)
        self.nanoseconds = approximation.nanoseconds_to_transform
        self._approximation = approximation
        self._program = program
        self._given = given
        n = self.size
        self._solver = solver = Solver(approximation.pattern)
        self._values = Buffer(int(approximation.latent.sum()))
        self._constant = Buffer(solver.given.size)  # the sum of the parts with no latent coefficient
        self._fallback = Buffer(solver.given.size)
        self._coefficients = Buffer(approximation.coefficients.count)
        self._flags = Buffer(2, dtype=np.int64)
        self.stores = [
            Store(self._coefficients.at(at), c, c.size) for c, at in approximation.coefficients.items()
        ]

        self._watched = {name: program.positions([name]) for name in [*approximation.spans, *given]}
        self._history = History(program.values, program.positions(self._watched), 2 * MOST_STATES)
        self.record = [self._history.record]

        self._wide = (
            wide_rows.WideRows(approximation.wide, approximation.spans, solver)
            if approximation.wide
            else None
        )
        w = Buffer(n) if self._wide else self.z
        self.colour = solver.colouring(w, program.values, self.positions)
        self.whiten = solver.whitening(w, program.values, self.positions)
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
        approximation = self._approximation
        latent = approximation.latent
        factorise = _factorise(
            given=self._solver.given,
            constant=self._constant,
            fallback=self._fallback,
            length=self._constant.size,
            values=self._values,
            places=approximation.places[latent],
            left=approximation.left[latent],
            right=approximation.right[latent],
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
        values = memory[self.values]
        self._fit(memory, {name: values[None, positions] for name, positions in self._watched.items()})

    def fit(self, memory: Memory, start: int, stop: int) -> None:
        rows = sum(curved.term.rows for curved in self._approximation.structure.curved)
        count = int(np.clip(ROWS_AT_ONCE // max(rows, 1), 2, MOST_STATES))
        points = self._history.between(memory, start, stop)
        points = points[:: max(len(points) // count, 1)][-count:]
        ends = np.cumsum([len(positions) for positions in self._watched.values()])
        flags = memory[self._flags]
        flags[CONCAVE] = flags[FAILURES] > 0 or (flags[CONCAVE] and start > EARLY_MOVES)
        self._fit(memory, dict(zip(self._watched, np.split(points, ends[:-1], axis=1), strict=True)))

    def _fit(self, memory: Memory, states: dict[str, np.ndarray]) -> None:
        """Use the sites as they are if the precision is then definite; else concave ones; else a ridge."""
        approximation = self._approximation
        latent = approximation.latent
        for concave in [True] if memory[self._flags][CONCAVE] else [False, True]:
            values = np.concatenate([approximation.exact, approximation.sites.values(states, concave)])
            memory[self._values][:] = values[latent]
            constant = np.bincount(approximation.places[~latent], values[~latent], self._constant.size)
            if self._definite_with(memory, constant):
                return
        every = np.arange(self.size)
        diagonal = approximation.pattern.position(every, every)
        coefficients = memory[self._coefficients]
        parts = values * coefficients[approximation.left] * coefficients[approximation.right]
        sizes = 1 + np.nan_to_num(np.bincount(approximation.places, np.abs(parts), len(constant))[diagonal])
        for share in RIDGES:
            ridge = np.zeros(len(constant))
            ridge[diagonal] = share * sizes
            ridge[-self.size :] = share * sizes * memory[self.values][self.positions]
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
        given[i] = constant[i]
    for e in range(count):
        given[places[e]] += values[e] * coefficients[left[e]] * coefficients[right[e]]
    call(solve, 0)
    if math.isnan(log_determinant[0]):
        flags[FAILURES] += 1
        for i in range(length):
            given[i] = fallback[i]
        call(solve, 0)
    return -0.5 * log_determinant[0]
