"""One node of a network: its states, its parents and its checked table."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .domain import Domain
from .wording import assignments, listing, repeated

ROW_TOLERANCE = 0.001  # published tables are rounded to three or four places
# A row this near to summing to 1 stays as written, so that saving and reading change nothing.
SUM_ROUNDING = 1e-14
MAX_CELLS = 2**25  # in all the tables of a network
MAX_PARENTS = 30


@dataclass(frozen=True, eq=False)
class Node:
    """Its probabilities are table[i, j, ..., :] when its parents are in their states i, j, ..."""

    domain: Domain
    parents: tuple[Domain, ...]
    table: np.ndarray

    @cached_property
    def scope(self) -> tuple[Hashable, ...]:
        """The name of each axis of the table."""
        return (*(parent.name for parent in self.parents), self.domain.name)

    def to_frame(self) -> pd.DataFrame:
        """The table, with a row for each state of the parents."""
        indexes = [parent.index for parent in self.parents] or [pd.RangeIndex(1)]
        rows = pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else indexes[0]
        return pd.DataFrame(
            self.table.reshape(len(rows), -1), index=rows.copy(), columns=self.domain.index.copy(), copy=True
        )


def table_shape(domain: Domain, parents: Sequence[Domain], room: int = MAX_CELLS) -> tuple[int, ...]:
    """The shape of a node's table, refused if it has more cells than there is `room` for."""
    names = [parent.name for parent in parents]
    if len(set(names)) < len(names):
        raise ValueError(f"node {domain.name!r} lists the parent {repeated(names)!r} twice")
    if len(names) > MAX_PARENTS:
        raise ValueError(f"node {domain.name!r} has {len(names)} parents; the limit is {MAX_PARENTS}")
    shape = tuple(len(member.states) for member in (*parents, domain))
    if np.prod(shape, dtype=float) > room:
        raise ValueError(
            f"the table of {domain.name!r} takes the network past the limit of {MAX_CELLS:,} cells"
        )
    return shape


def checked_node(
    domain: Domain,
    parents: Sequence[Domain],
    table: np.ndarray,
    present: np.ndarray | None = None,
    place: Callable[[int], str] = lambda row: "",
) -> Node:
    """A node whose rows are all `present` and are probabilities; rows that nearly sum to 1 are rescaled.

    `place` gives the start of the message about a row, counted along the flattened parents.
    """
    rows = table.reshape(-1, len(domain.states))
    with np.errstate(over="ignore", invalid="ignore"):
        totals = rows.sum(axis=1)
    negative = (rows < 0).any(axis=1)
    faulty = negative | ~(np.abs(totals - 1) <= ROW_TOLERANCE + SUM_ROUNDING)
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
        raise ValueError(f"{place(row)}{row_name(domain, parents, row)} {fault}")
    table = (rows / np.where(np.abs(totals - 1) < SUM_ROUNDING, 1, totals)[:, None]).reshape(table.shape)
    table.flags.writeable = False
    return Node(domain, tuple(parents), table)


def row_name(domain: Domain, parents: Sequence[Domain], row: int) -> str:
    """Words for one row of a node's table, counted along the flattened parents."""
    if not parents:
        return f"the table of {domain.name!r}"
    codes = np.unravel_index(row, [len(parent.states) for parent in parents])
    given = {parent.name: parent.states[code] for parent, code in zip(parents, codes, strict=True)}
    return f"the row of {domain.name!r} for {assignments(given)}"
