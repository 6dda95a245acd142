"""Many rows of evidence put to the same conditional tables, in compiled code."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .buckets import UNKNOWN, Structure, ancestral, arrange, compiled_order
from .complete import complete_rows
from .order import CHEAP_PER_VARIABLE, MAX_ENTRIES, RULES, TooLarge, plan
from .propagate import solve_rows

MAX_PRODUCTS = 2**33  # entries formed, a block at a time, for one row


class _Piece(NamedTuple):
    """Some of the variables wanted for one row, with the order that finds them."""

    wanted: np.ndarray
    order: np.ndarray
    entries: float


class DirectedTables:
    """Variables 0, 1, ..., of which v has the law tables[v][states of parents[v]], and parents come first.

    A row of evidence holds one state for each variable, or UNKNOWN. Each row's sum covers only the ancestors
    of what is known or wanted.
    """

    def __init__(self, parents: Sequence[Sequence[int]], tables: Sequence[np.ndarray]) -> None:
        scopes = [[*given, v] for v, given in enumerate(parents)]
        sizes = [table.shape[-1] for table in tables]
        self.columns = np.cumsum([0, *sizes])
        """The states of v are columns[v]:columns[v + 1] of the marginals."""
        self._values = np.concatenate([table.ravel() for table in tables])
        self._structure = Structure(
            sizes=np.array(sizes),
            starts=np.cumsum([0, *map(len, scopes)]),
            members=np.concatenate(scopes),
            strides=np.array([math.prod(t.shape[i + 1 :]) for t in tables for i in range(t.ndim)]),
            offsets=np.cumsum([0, *(table.size for table in tables)]),
        )
        self._certain = np.flatnonzero(self._structure.sizes == 1)
        try:
            self._order = np.array(plan(scopes, dict(enumerate(sizes)), limit=MAX_PRODUCTS).order)
        except TooLarge:  # a row may still be within reach, in an order of its own
            self._order = np.arange(len(sizes))[::-1].copy()

    def with_values(self, values: np.ndarray) -> "DirectedTables":
        """The same structure with other tables, flattened and joined."""
        other = copy.copy(self)
        other._values = values
        return other

    def marginals(self, rows: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log probability, and the marginals of its unknown variables in the mask `wanted`.

        The marginals have one row for each row of evidence, laid out by `columns`, and are zero elsewhere.
        """
        known = rows.copy()
        known[:, self._certain] = 0
        marginals = np.zeros((len(rows), self.columns[-1] if wanted.any() else 0))
        tables = self._structure, self._values
        log_evidence = solve_rows(*tables, self._order, known, wanted, self.columns, True, marginals)
        for r in np.flatnonzero(np.isnan(log_evidence)):
            at = slice(r, r + 1)
            for some, order, _ in self._divided(known[r], self._piece(known[r], wanted)):
                log_evidence[at] = solve_rows(
                    *tables, order, known[at], some, self.columns, False, marginals[at]
                )
        for v in self._certain[wanted[self._certain]]:
            marginals[:, self.columns[v]] = rows[:, v] == UNKNOWN
        return log_evidence, marginals

    def complete(self, rows: np.ndarray, copies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """So many `copies` of each row, which must be possible, with the ancestors of its evidence drawn."""
        drawn, runs = rows.repeat(copies, axis=0), np.append(0, copies.cumsum())
        drawn[:, self._certain] = 0
        tables = self._structure, self._values
        for r in np.flatnonzero(complete_rows(*tables, self._order, drawn, runs, True, rng)):
            row = drawn[runs[r]]
            (piece,) = self._divided(row, self._piece(row, np.zeros(len(row), bool)))
            complete_rows(*tables, piece.order, drawn, runs[r : r + 2], False, rng)
        return drawn

    def _piece(self, row: np.ndarray, wanted: np.ndarray) -> _Piece:
        """The cheaper of the standing order and those chosen for this row, while choosing may pay."""
        sizes, starts, members, _, _ = self._structure
        active = ancestral(self._structure, row, wanted)
        hidden = active & (row == UNKNOWN)
        best = _Piece(wanted, self._order, arrange(self._structure, self._order, row, active).entries)
        lengths = np.diff(starts)
        scopes = np.append(0, lengths[active].cumsum()), members[np.repeat(active, lengths)]
        for tried, rule in enumerate(RULES):
            if best.entries <= CHEAP_PER_VARIABLE * hidden.sum() * 2**tried:
                break
            limit = float(min(best.entries, MAX_PRODUCTS))
            listed, entries = compiled_order(*scopes, np.where(hidden, sizes, 1.0), hidden, rule, limit)
            if entries < best.entries:
                order = np.array(listed, dtype=np.int64)
                piece = _Piece(wanted, order, arrange(self._structure, order, row, active).entries)
                best = min(best, piece, key=lambda piece: piece.entries)
        return best

    def _divided(self, row: np.ndarray, whole: _Piece) -> list[_Piece]:
        """Halve the wanted variables while that is cheaper: tables that only one half needs stay apart."""
        if whole.entries <= 10 * CHEAP_PER_VARIABLE * len(row):
            return [whole]
        needed = ancestral(self._structure, row, np.zeros_like(whole.wanted))
        sinks = []
        for v in np.flatnonzero(whole.wanted)[::-1]:
            if not needed[v]:
                sinks.append(v)
                needed[v] = True
                needed = ancestral(self._structure, row, needed)
        if len(sinks) > 1:
            half = np.isin(np.arange(len(row)), sinks[: len(sinks) // 2])
            half = ancestral(self._structure, row, half) & whole.wanted
            halves = self._piece(row, half), self._piece(row, whole.wanted & ~half)
            if whole.entries > MAX_PRODUCTS or sum(piece.entries for piece in halves) < whole.entries:
                return [piece for half_piece in halves for piece in self._divided(row, half_piece)]
        if whole.entries > MAX_PRODUCTS:
            raise TooLarge(
                "the nodes that bear on this query are too densely connected to sum out: it would pass "
                f"the limit of {MAX_ENTRIES:,} table entries in memory or {MAX_PRODUCTS:,} in all"
            )
        return [whole]
