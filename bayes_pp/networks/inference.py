"""Exact answers about numbered nodes in numbered states. Parents have lower numbers than their children."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayes_pp.conjugacy.elimination import FactorTable, eliminate
from bayes_pp.conjugacy.elimination.tables import draw_states

from .engine import UNKNOWN

if TYPE_CHECKING:
    from bayes_pp.networks.engine.directed import DirectedTables

ROWS_AT_A_TIME = 500  # to bound memory and let Ctrl-C through
# NumPy answers up to these sizes, so that a textbook example waits for no compiler.
NUMPY_NODES = 12
NUMPY_ROWS = 20
NUMPY_JOINT_STATES = 1e6


class Engine:
    """Puts rows of evidence, which hold a state or UNKNOWN for each node, to the elimination routines."""

    def __init__(self, parents: Sequence[Sequence[int]], tables: Sequence[np.ndarray]) -> None:
        self.parents = parents
        self.tables = tables
        self.sizes = np.array([table.shape[-1] for table in tables])
        self.columns = np.append(0, self.sizes.cumsum())

    @cached_property
    def compiled(self) -> "DirectedTables":
        """The route for repeated or large queries."""
        from bayes_pp.networks.engine.directed import DirectedTables  # Numba takes a while to import

        return DirectedTables(self.parents, self.tables)

    @cached_property
    def _log_tables(self) -> list[FactorTable]:
        with np.errstate(divide="ignore"):
            return [FactorTable((*self.parents[v], v), np.log(table)) for v, table in enumerate(self.tables)]

    def tables_for(self, row: np.ndarray, wanted: Iterable[int] = ()) -> list[FactorTable]:
        """The log tables of the known and wanted nodes and their ancestors, sliced at the evidence."""
        known = {v: state for v, state in enumerate(row.tolist()) if state != UNKNOWN}
        return [self._log_tables[v].given(known) for v in self._ancestors([*known, *wanted])]

    def _ancestors(self, nodes: list[int]) -> list[int]:
        """The nodes with their ancestors, in order."""
        found = set(nodes)
        for v in reversed(range(len(self.tables))):
            if v in found:
                found.update(self.parents[v])
        return sorted(found)

    def marginals(
        self, rows: np.ndarray, wanted: Sequence[int], weigh: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log probability, and the marginals of the wanted nodes, laid out by `columns`.

        With `weigh=False` the log probability may tell only whether the row is possible.
        """
        mask = np.zeros(len(self.tables), bool)
        mask[wanted] = True
        if (
            len(mask) <= NUMPY_NODES
            and len(rows) <= NUMPY_ROWS
            and self.sizes.prod(dtype=float) <= NUMPY_JOINT_STATES
        ):
            log_evidence, marginals = self._marginals_uncompiled(rows, wanted)
        else:
            log_evidence, marginals = self.compiled.marginals(rows, mask, weigh)
        r, v = np.nonzero((rows != UNKNOWN) & mask)
        marginals[r, self.columns[v] + rows[r, v]] = 1.0
        return log_evidence, np.minimum(marginals, 1.0, out=marginals)

    def predict(self, rows: np.ndarray, wanted: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """As `marginals` with `weigh=False`, for many rows, and with the wanted nodes' columns alone."""
        engine = self
        if len(rows) >= ROWS_AT_A_TIME:  # enough to repay an engine for just these columns and nodes
            kept = self._ancestors([*np.flatnonzero((rows != UNKNOWN).any(axis=0)).tolist(), *wanted])
            number = {v: i for i, v in enumerate(kept)}
            engine = Engine(
                [[number[u] for u in self.parents[v]] for v in kept], [self.tables[v] for v in kept]
            )
            rows = np.ascontiguousarray(rows[:, kept])
            wanted = [number[v] for v in wanted]
            engine.compiled.suit_order_to(rows, np.isin(np.arange(len(kept)), wanted))
        columns = np.concatenate([np.arange(engine.columns[v], engine.columns[v + 1]) for v in wanted])
        log_evidence = np.empty(len(rows))
        marginals = np.empty((len(rows), len(columns)))
        for start in range(0, len(rows), ROWS_AT_A_TIME):
            batch = slice(start, start + ROWS_AT_A_TIME)
            log_evidence[batch], wide = engine.marginals(rows[batch], wanted, weigh=False)
            marginals[batch] = wide[:, columns]
        return log_evidence, marginals

    def _marginals_uncompiled(self, rows: np.ndarray, wanted: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        log_evidence = np.empty(len(rows))
        marginals = np.zeros((len(rows), self.columns[-1]))
        for r, row in enumerate(rows):
            joint = eliminate(self.tables_for(row, wanted))
            log_evidence[r] = joint.log_normaliser
            if joint.log_normaliser > -math.inf:
                for v, marginal in joint.marginals().items():
                    marginals[r, self.columns[v] : self.columns[v + 1]] = marginal
        return log_evidence, marginals

    def draw(self, n: int, row: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Independent draws of every node: the ancestors of the evidence jointly, then the rest forwards."""
        states = eliminate(self.tables_for(row)).draw(n, rng)
        for v, table in enumerate(self.tables):
            if row[v] != UNKNOWN:
                states[v] = np.full(n, row[v])
            elif v not in states:
                states[v] = draw_states(table, [states[parent] for parent in self.parents[v]], n, rng)
        return [states[v] for v in range(len(row))]

    def conflict(self, row: np.ndarray) -> list[int]:
        """Some known nodes of an impossible row whose states are impossible together, with none to spare."""

        def impossible(nodes: list[int]) -> bool:
            part = np.full((1, len(row)), UNKNOWN)
            part[0, nodes] = row[nodes]
            return bool(self.marginals(part, [], weigh=False)[0][0] == -math.inf)

        nodes = np.flatnonzero(row != UNKNOWN).tolist()
        step = len(nodes)
        while step > 1:  # drop halves, then quarters, and so on
            step = (step + 1) // 2
            for start in reversed(range(0, len(nodes), step)):
                rest = nodes[:start] + nodes[start + step :]
                if impossible(rest):
                    nodes = rest
        return nodes
