"""Many rows of evidence put to the same conditional tables, in compiled code."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.conjugacy.elimination.order import TooLarge, plan

from . import UNKNOWN
from .buckets import TableLayout, TableValues, arrange, relevant
from .complete import complete_rows
from .propagate import solve_rows
from .subqueries import BOTH_PASSES, MAX_PRODUCTS, subqueries

SAMPLED_ROWS = 30  # enough to tell a cheap order from a costly one
SPARE_MEMORY = 1.25  # times the tables' cells: room for their slices and, in most networks, the messages


class DirectedTables:
    """Variables 0, 1, ..., of which v has the law tables[v][states of parents[v]], and parents come first.

    A row of evidence holds one state for each variable, or UNKNOWN. Each row's sum covers only the ancestors
    of what is known or wanted.
    """

    def __init__(self, parents: Sequence[Sequence[int]], tables: Sequence[np.ndarray]) -> None:
        scopes = [[*given, v] for v, given in enumerate(parents)]
        sizes = [table.shape[-1] for table in tables]
        self.columns = np.cumsum(
            [0, *sizes]
        )  # the states of v are columns[v]:columns[v + 1] of the marginals
        self._layout = TableLayout(
            sizes=np.array(sizes),
            starts=np.cumsum([0, *map(len, scopes)]),
            members=np.concatenate(scopes),
            strides=np.array([math.prod(t.shape[i + 1 :]) for t in tables for i in range(t.ndim)]),
            offsets=np.cumsum([0, *(table.size for table in tables)]),
        )
        self._use(np.concatenate([table.ravel() for table in tables]))
        self._certain = np.flatnonzero(self._layout.sizes == 1)
        self._scopes = scopes
        self._order = self._planned(self._layout.sizes, [])

    def with_values(self, values: np.ndarray) -> "DirectedTables":
        """The same layout with other tables, flattened and joined."""
        other = copy.copy(self)
        other._use(values)
        return other

    def marginals(
        self, rows: np.ndarray, wanted: np.ndarray, weigh: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log probability, and the marginals of its unknown variables in the mask `wanted`.

        The marginals have one row for each row of evidence, laid out by `columns`, and are zero elsewhere.
        With `weigh=False` the log probability tells only whether the row is possible, which is less work.
        """
        known = rows.astype(np.int64)
        known[:, self._certain] = 0
        optional = np.zeros_like(wanted) if weigh else self._positive
        marginals = np.zeros((len(rows), self.columns[-1] if wanted.any() else 0))
        # Taken here because NumPy asks for huge pages, which Numba does not.
        spare = np.empty(int(SPARE_MEMORY * len(self._values.cells)))

        def solve(at: slice, order: np.ndarray, some: np.ndarray, cheap_only: bool) -> np.ndarray:
            question = known[at], some, optional, self.columns
            return solve_rows(self._layout, self._values, order, *question, cheap_only, marginals[at], spare)

        log_evidence = solve(slice(None), self._order, wanted, cheap_only=True)
        for r in np.flatnonzero(np.isnan(log_evidence)):
            with interruptible():  # only here, since the guard takes a third as long as a cheap row
                for subquery in subqueries(self._layout, self._order, known[r], wanted, optional):
                    (log_evidence[r],) = solve(
                        slice(r, r + 1), subquery.order, subquery.wanted, cheap_only=False
                    )
        for v in self._certain[wanted[self._certain]]:
            marginals[:, self.columns[v]] = rows[:, v] == UNKNOWN
        return log_evidence, marginals

    def complete(self, rows: np.ndarray, copies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """So many `copies` of each row, which must be possible, with the ancestors of its evidence drawn."""
        drawn = rows.astype(np.int64).repeat(copies, axis=0)
        drawn[:, self._certain] = 0
        runs = np.append(0, copies.cumsum())
        tables = self._layout, self._values
        nothing = np.zeros(rows.shape[1], bool)
        for r in np.flatnonzero(complete_rows(*tables, self._order, drawn, runs, True, rng)):
            (subquery,) = subqueries(self._layout, self._order, drawn[runs[r]], nothing, nothing)
            complete_rows(*tables, subquery.order, drawn, runs[r : r + 2], False, rng)
        return drawn

    def suit_order_to(self, rows: np.ndarray, wanted: np.ndarray) -> None:
        """Adopt the standing order that is cheapest on a sample of these rows.

        A lone wanted variable may go last, which spares the return pass.
        """
        layout = self._layout
        sizes = np.where((rows != UNKNOWN).all(axis=0), 1, layout.sizes)
        choices = [(self._order, BOTH_PASSES), (self._planned(sizes, []), BOTH_PASSES)]
        if wanted.sum() == 1:
            choices.append((self._planned(sizes, np.flatnonzero(wanted).tolist()), 1))
        sample = rows[:: len(rows) // SAMPLED_ROWS + 1].astype(np.int64)
        cases = [(row, relevant(layout, row, wanted, self._positive)) for row in sample]
        costs = [passes * sum(arrange(layout, order, *c).entries for c in cases) for order, passes in choices]
        self._order = choices[costs.index(min(costs))][0]

    def _planned(self, sizes: np.ndarray, last: list[int]) -> np.ndarray:
        """An order of all the variables, as if they had these sizes."""
        try:
            return np.array(plan(self._scopes, dict(enumerate(sizes)), last, MAX_PRODUCTS).order + last)
        except TooLarge:  # a row may still be within reach, in an order of its own
            return np.arange(len(sizes))[::-1].copy()

    def _use(self, values: np.ndarray) -> None:
        starts = self._layout.offsets[:-1]
        self._values = TableValues(values, np.minimum.reduceat(np.where(values > 0, values, 1), starts))
        self._positive = np.minimum.reduceat(values, starts) > 0
