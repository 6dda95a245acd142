"""Evidence as users give it, turned into rows of state codes."""

import contextlib
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_pp.conjugacy.elimination import TooLarge
from bayes_pp.graph.frames import as_pandas, is_frame

from .domain import Domain, is_gap
from .engine import UNKNOWN
from .inference import Engine
from .wording import READ_CSV_ADVICE, assignments, listing, repeated, unknown_node

type Evidence = Mapping[Any, Any] | pd.Series | None


class ImpossibleEvidence(ValueError):
    """The network gives the evidence probability zero, so nothing can be conditioned on it."""


class Observations(NamedTuple):
    """A frame's rows, which hold a code or UNKNOWN for each node, with its row labels and its columns."""

    rows: np.ndarray
    labels: pd.Index
    columns: pd.Index


class Codebook:
    """The number of each node and the code of each state. None and NaN stand for a gap."""

    def __init__(self, domains: Sequence[Domain]) -> None:
        self.domains = domains
        self._numbers = {domain.name: v for v, domain in enumerate(domains)}

    def number(self, name: Hashable) -> int:
        """The number of the node called `name`."""
        if not isinstance(name, Hashable) or name not in self._numbers:
            raise ValueError(unknown_node(name, self._numbers))
        return self._numbers[name]

    def row(self, evidence: Evidence) -> np.ndarray:
        """The row for {node: state}."""
        row = np.full(len(self.domains), UNKNOWN)
        if evidence is None:
            return row
        if not isinstance(evidence, Mapping | pd.Series):
            raise ValueError(f"evidence must be a dict {{node: state}}, not a {type(evidence).__name__}")
        if isinstance(evidence, pd.Series) and not evidence.index.is_unique:
            raise ValueError(f"the evidence names node {repeated(evidence.index)!r} twice")
        for name, state in evidence.items():
            v = self.number(name)
            domain = self.domains[v]
            if not is_gap(state):
                row[v] = domain.code(state)
            elif domain.gap_lookalikes:
                raise ValueError(
                    f"the evidence for {name!r} is {state}, which could mean its state "
                    f"{listing(domain.gap_lookalikes)} or a gap; write the state as text, or leave the node "
                    f"out. Note that {READ_CSV_ADVICE}"
                )
        return row

    def observations(self, given: Any) -> Observations:
        """From a frame whose columns are nodes. An empty string is a gap too, unless it is a state."""
        if not is_frame(given):
            raise ValueError(
                f"observations must be a pandas or polars DataFrame, not a {type(given).__name__}"
            )
        frame = as_pandas(given)
        if not frame.columns.is_unique:
            raise ValueError(f"the column {repeated(frame.columns)!r} appears twice")
        narrow = np.min_scalar_type(-max(len(domain.states) for domain in self.domains))
        columns = np.full((len(self.domains), len(frame)), UNKNOWN, narrow)
        for name, column in frame.items():
            v = self._column_number(name)
            columns[v] = _codes(self.domains[v], column, from_pandas=frame is given)
        return Observations(np.ascontiguousarray(columns.T), frame.index, frame.columns)

    def named(self, row: np.ndarray) -> dict[Hashable, Any]:
        """{node: state} for the known nodes of a row."""
        known = np.flatnonzero(row != UNKNOWN).tolist()
        return {self.domains[v].name: self.domains[v].states[row[v]] for v in known}

    def require_possible(
        self, engine: Engine, rows: np.ndarray, log_evidence: np.ndarray, labels: pd.Index | None = None
    ) -> None:
        """Raise ImpossibleEvidence for the first row of probability zero, naming the states that clash."""
        impossible = np.flatnonzero(log_evidence == -math.inf)
        if not len(impossible):
            return
        row = rows[impossible[0]].astype(np.int64)
        with contextlib.suppress(TooLarge):  # less evidence can be harder to sum; then all of it is named
            row = np.where(np.isin(np.arange(len(row)), engine.conflict(row)), row, UNKNOWN)
        where = "" if labels is None else f" in row {labels[impossible[0]]}"
        others = f" ({len(impossible)} rows are impossible in all)" if len(impossible) > 1 else ""
        raise ImpossibleEvidence(
            f"the evidence{where} is impossible: {assignments(self.named(row))} has probability zero{others}"
        )

    def _column_number(self, name: Hashable) -> int:
        if name == "Unnamed: 0" and name not in self._numbers:
            raise ValueError(
                "the column 'Unnamed: 0' is not a node. It holds the row labels that to_csv wrote; read the "
                "file with pd.read_csv(..., index_col=0)"
            )
        return self.number(name)


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and which of them each row is."""
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], which


def _codes(domain: Domain, column: pd.Series, from_pandas: bool) -> np.ndarray:
    which, distinct_values = pd.factorize(column.array)
    values = distinct_values.tolist()
    if from_pandas and (which < 0).any():
        _require_true_gaps(domain, column, values)
    codes = np.full(len(values) + 1, UNKNOWN)  # pandas numbers a gap -1, which reads the last
    for i, value in enumerate(values):
        if value == "" and value not in domain.states:
            continue
        try:
            codes[i] = domain.code(value)
        except ValueError as error:
            raise ValueError(f"in row {column.index[(which == i).argmax()]}: {error}") from None
    return codes[which]


def _require_true_gaps(domain: Domain, column: pd.Series, values: list[Any]) -> None:
    """Refuse gaps that may be a state lost in reading. A column that still knows such a state lost none."""
    known = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else values
    if domain.gap_lookalikes and set(domain.gap_lookalikes).isdisjoint(known):
        raise ValueError(
            f"the column {domain.name!r} has gaps ({column.isna().sum():,} of {len(column):,} rows) and "
            f"never shows the state {listing(domain.gap_lookalikes)}, so the gaps may be that state: "
            f'{READ_CSV_ADVICE}. If they are true gaps, write them as empty strings, with .fillna("")'
        )
