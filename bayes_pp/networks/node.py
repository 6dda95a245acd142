"""One node of a network: its states, its parents and its checked table."""

import difflib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

ROW_TOLERANCE = 0.001
MAX_CELLS = 2**25  # in all the tables of a network
MAX_PARENTS = 30


@dataclass(frozen=True, eq=False)
class Variable:
    """A name with named states."""

    name: Hashable
    states: tuple[Any, ...]

    def __post_init__(self) -> None:
        if not self.states:
            raise ValueError(f"node {self.name!r} has no states")
        if any(pd.isna(state) is True for state in self.states if not isinstance(state, str)):
            raise ValueError(f"node {self.name!r} has None or NaN as a state, but these stand for a gap")
        if len(self._codes) < len(self.states):
            raise ValueError(f"node {self.name!r} lists the state {repeated(self.states)!r} twice")

    @cached_property
    def index(self) -> pd.Index:
        """The states, as the index of a Series."""
        return pd.Index(self.states, name=self.name, tupleize_cols=False)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {state: code for code, state in enumerate(self.states)}

    def code(self, state: Any) -> int:
        """The position of `state`. A number or boolean and the text that spells it find each other."""
        if isinstance(state, Hashable) and state in self._codes:
            return self._codes[state]
        spelt = [code for code, own in enumerate(self.states) if _spells(own, state) or _spells(state, own)]
        if len(spelt) == 1:
            return spelt[0]
        shown = brief(state.item() if isinstance(state, np.generic) else state)
        raise ValueError(f"node {self.name!r} has no state {shown}; its states are {listing(self.states)}")


@dataclass(frozen=True, eq=False)
class Node:
    """A variable's law: table[i, j, ..., :] when its parents are in their states i, j, ...

    After fitting, each row is Dirichlet with parameters `concentration`, and `table` is its mean.
    """

    variable: Variable
    parents: tuple[Variable, ...]
    table: np.ndarray
    concentration: np.ndarray | None = None

    @cached_property
    def scope(self) -> tuple[Hashable, ...]:
        """The name of each axis of the table."""
        return (*(parent.name for parent in self.parents), self.variable.name)

    def frame(self, values: np.ndarray) -> pd.DataFrame:
        """`values`, shaped like the table, with a row for each state of the parents."""
        indexes = [parent.index for parent in self.parents] or [pd.RangeIndex(1)]
        rows = pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else indexes[0]
        return pd.DataFrame(
            values.reshape(len(rows), -1), index=rows.copy(), columns=self.variable.index.copy()
        )


def table_shape(variable: Variable, parents: Sequence[Variable], room: int = MAX_CELLS) -> tuple[int, ...]:
    """The shape of a node's table, refused if it has more cells than there is `room` for."""
    names = [parent.name for parent in parents]
    if len(set(names)) < len(names):
        raise ValueError(f"node {variable.name!r} lists the parent {repeated(names)!r} twice")
    if len(names) > MAX_PARENTS:
        raise ValueError(f"node {variable.name!r} has {len(names)} parents; the limit is {MAX_PARENTS}")
    shape = tuple(len(member.states) for member in (*parents, variable))
    if np.prod(shape, dtype=float) > room:
        raise ValueError(
            f"the table of {variable.name!r} takes the network past the limit of {MAX_CELLS:,} cells"
        )
    return shape


def checked_node(
    variable: Variable,
    parents: Sequence[Variable],
    table: np.ndarray,
    present: np.ndarray | None = None,
    place: Callable[[int], str] = lambda row: "",
) -> Node:
    """A node whose rows are all `present` and are probabilities; rows that nearly sum to 1 are rescaled.

    `place` gives the start of the message about a row, counted along the flattened parents.
    """
    rows = table.reshape(-1, len(variable.states))
    with np.errstate(over="ignore", invalid="ignore"):
        totals = rows.sum(axis=1)
    negative = (rows < 0).any(axis=1)
    faulty = negative | ~(np.abs(totals - 1) <= ROW_TOLERANCE + 1e-12)
    if present is not None:
        faulty |= ~present.ravel()
    if faulty.any():
        row = int(faulty.argmax())
        if present is not None and not present.flat[row]:
            fault = "is missing"
        elif negative[row] or not np.isfinite(totals[row]):
            fault = f"holds values that are not probabilities: {listing(rows[row].tolist())}"
        else:
            fault = f"sums to {totals[row]:.6g}, not 1: {listing(rows[row].tolist())}"
        raise ValueError(f"{place(row)}{row_name(variable, parents, row)} {fault}")
    # Rows that are right to rounding stay as written, so that saving and reading change nothing.
    table = (rows / np.where(np.abs(totals - 1) < 1e-14, 1, totals)[:, None]).reshape(table.shape)
    table.flags.writeable = False
    return Node(variable, tuple(parents), table)


def row_name(variable: Variable, parents: Sequence[Variable], row: int) -> str:
    """Words for one row of a node's table, counted along the flattened parents."""
    if not parents:
        return f"the table of {variable.name!r}"
    codes = np.unravel_index(row, [len(parent.states) for parent in parents])
    given = {parent.name: parent.states[code] for parent, code in zip(parents, codes, strict=True)}
    return f"the row of {variable.name!r} for {findings(given)}"


def unknown_node(name: Any, known: Iterable[Hashable]) -> str:
    """The message for a name that is not among the nodes."""
    spellings = {str(node).lower(): node for node in known}
    close = difflib.get_close_matches(str(name).lower()[:100], spellings, n=1)
    hint = (
        f"did you mean {spellings[close[0]]!r}?" if close else f"the nodes are {listing(spellings.values())}"
    )
    return f"there is no node {brief(name)}; {hint}"


def findings(states: Mapping[Any, Any]) -> str:
    """{"a": 1, "b": "no"} as "a=1, b=no"."""
    return listing([f"{name}={state}" for name, state in states.items()], str)


def brief(value: Any) -> str:
    """`repr`, cut short enough for a message."""
    return text if len(text := repr(value)) <= 80 else f"{text[:80]}..."


def listing(items: Iterable[Any], show: Callable[[Any], str] = brief, most: int = 12) -> str:
    """The first few of `items`, for a message."""
    items = list(items)
    return ", ".join(map(show, items[:most])) + (
        f" and {len(items) - most} more" if len(items) > most else ""
    )


def repeated(items: Iterable[Any]) -> Any:
    """The first item to appear a second time."""
    index = pd.Index(list(items), dtype=object, tupleize_cols=False)
    return index[index.duplicated()][0]


def _spells(text: Any, value: Any) -> bool:
    """Whether a CSV reader would turn `text` into `value`."""
    if not isinstance(text, str):
        return False
    if isinstance(value, bool | np.bool_):
        return text.lower() == str(value).lower()
    return isinstance(value, int | float | np.number) and bool(pd.to_numeric(text, errors="coerce") == value)
