"""Evidence as users give it, turned into rows of state numbers."""

import contextlib
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_pp.conjugacy.elimination import TooLarge

from .inference import UNKNOWN, Engine
from .node import Variable, findings, repeated, unknown_node

type Evidence = Mapping[Any, Any] | pd.Series | None


class ImpossibleEvidence(ValueError):
    """The network gives the evidence probability zero, so nothing can be conditioned on it."""


class Codebook:
    """The number of each node and state. None and NaN stand for a gap."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self._numbers = {variable.name: v for v, variable in enumerate(variables)}

    def number(self, name: Hashable) -> int:
        """The number of the node called `name`."""
        if not isinstance(name, Hashable) or name not in self._numbers:
            raise ValueError(unknown_node(name, self._numbers))
        return self._numbers[name]

    def row(self, evidence: Evidence) -> np.ndarray:
        """The row for {node: state}."""
        if not isinstance(evidence, Mapping | pd.Series | None):
            raise ValueError(f"evidence must be a dict {{node: state}}, not a {type(evidence).__name__}")
        row = np.full(len(self.variables), UNKNOWN)
        for name, state in () if evidence is None else evidence.items():
            v = self.number(name)
            if pd.isna(state) is not True:
                row[v] = self.variables[v].code(state)
        return row

    def rows(self, frame: pd.DataFrame) -> np.ndarray:
        """The rows of a frame whose columns are nodes. An empty string is a gap too, unless it is a state."""
        if not isinstance(frame, pd.DataFrame):
            raise ValueError(f"observations must be a DataFrame, not a {type(frame).__name__}")
        if not frame.columns.is_unique:
            raise ValueError(f"the column {repeated(frame.columns)!r} appears twice")
        narrow = np.min_scalar_type(-max(len(variable.states) for variable in self.variables))
        rows = np.full((len(self.variables), len(frame)), UNKNOWN, narrow)
        for name, column in frame.items():
            v = self.number(name)
            variable = self.variables[v]
            which, values = pd.factorize(column.array)
            codes = np.full(len(values) + 1, UNKNOWN)  # pandas numbers a gap -1, which reads the last
            for i, value in enumerate(values.tolist()):
                try:
                    if value != "" or value in variable.states:
                        codes[i] = variable.code(value)
                except ValueError as error:
                    raise ValueError(f"in row {frame.index[(which == i).argmax()]}: {error}") from None
            rows[v] = codes[which]
        return np.ascontiguousarray(rows.T)

    def named(self, row: np.ndarray) -> dict[Hashable, Any]:
        """{node: state} for the known nodes of a row."""
        known = np.flatnonzero(row != UNKNOWN).tolist()
        return {self.variables[v].name: self.variables[v].states[row[v]] for v in known}

    def require_possible(
        self, engine: Engine, rows: np.ndarray, log_evidence: np.ndarray, labels: pd.Index | None = None
    ) -> None:
        """Raise ImpossibleEvidence for the first row of probability zero, naming the findings that clash."""
        impossible = np.flatnonzero(log_evidence == -math.inf)
        if not len(impossible):
            return
        row = rows[impossible[0]].astype(np.int64)
        with contextlib.suppress(TooLarge):  # fewer findings can be harder; then all are named
            row = np.where(np.isin(np.arange(len(row)), engine.conflict(row)), row, UNKNOWN)
        where = "" if labels is None else f" in row {labels[impossible[0]]}"
        others = f" ({len(impossible)} rows are impossible in all)" if len(impossible) > 1 else ""
        raise ImpossibleEvidence(
            f"the evidence{where} is impossible: {findings(self.named(row))} has probability zero{others}"
        )


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and which of them each row is."""
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], which
