"""A node's name and states, and how a value that has been through a file finds its state again."""

import csv
import io
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .wording import READ_CSV_ADVICE, brief, listing, repeated


@dataclass(frozen=True, eq=False)
class Domain:
    """The states that a node can take. A state's code is its position among them."""

    name: Hashable
    states: tuple[Any, ...]

    def __post_init__(self) -> None:
        if not self.states:
            raise ValueError(f"node {self.name!r} has no states")
        if any(map(is_gap, self.states)):
            raise ValueError(
                f"node {self.name!r} has None or NaN as a state, but these stand for a gap; {READ_CSV_ADVICE}"
            )
        if len(self._codes) < len(self.states):
            raise ValueError(f"node {self.name!r} lists the state {repeated(self.states)!r} twice")

    @cached_property
    def index(self) -> pd.Index:
        """The states, as the index of a Series."""
        return pd.Index(self.states, name=self.name, tupleize_cols=False)

    @cached_property
    def gap_lookalikes(self) -> list[str]:
        """The states that `pd.read_csv` turns into gaps, such as "None" and "NA"."""
        texts = pd.Series([state for state in self.states if isinstance(state, str)], dtype=object)
        written = texts.to_csv(index=False, quoting=csv.QUOTE_ALL)
        read = pd.read_csv(io.StringIO(written), dtype=str, skip_blank_lines=False)
        return texts[read.iloc[:, 0].isna()].tolist()

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {state: code for code, state in enumerate(self.states)}

    def code(self, value: Any) -> int:
        """The code of the state that equals `value`, or else of the only one that is spelt like it."""
        if isinstance(value, Hashable) and value in self._codes:
            return self._codes[value]
        spelt = [state for state in self.states if _spells(state, value) or _spells(value, state)]
        if len(spelt) == 1:
            return self._codes[spelt[0]]
        shown = brief(value.item() if isinstance(value, np.generic) else value)
        if spelt:
            raise ValueError(
                f"{shown} could be any of the states {listing(spelt)} of node {self.name!r}; "
                "give it as text, as pd.read_csv(..., dtype=str) does"
            )
        message = f"node {self.name!r} has no state {shown}; its states are {listing(self.states)}"
        raise ValueError(f"{message}; {READ_CSV_ADVICE}" if is_gap(value) else message)


def is_gap(value: Any) -> bool:
    """Whether a value is None, NaN or one of pandas' own marks for a missing value."""
    return not isinstance(value, str) and pd.isna(value) is True


def _spells(text: Any, value: Any) -> bool:
    """Whether `value` is written as `text` in a CSV file, or read from it."""
    if not isinstance(text, str):
        return False
    if isinstance(value, bool | np.bool_):
        return text.strip().lower() == str(value).lower()
    if isinstance(value, int | float | np.number):
        return bool(pd.to_numeric(text, errors="coerce") == value)
    return text.strip() == str(value)
