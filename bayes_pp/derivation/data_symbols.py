"""Symbols for columns of data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from bayes_pp.expr.nodes import Const, Ref, Unknown

DATA = "\0data "  # marks the unknowns that stand for data; no name in a model holds a null character
PRODUCT_ROUNDING = 1e-14
FIRST_LOOK = 8  # values, which tell most long columns apart


@dataclass(frozen=True, eq=False)
class Column:
    """`name` is None for a single number that is kept apart from the algebra but printed as it is."""

    name: str | None
    values: np.ndarray
    shape: tuple[int, ...]
    meaning: str
    ref: Ref


class Legend:
    """The symbols for data. One that the model does not name gets a free letter."""

    def __init__(self, named: Mapping[str, np.ndarray], taken: Iterable[str]) -> None:
        self.columns: dict[str, Column] = {}
        self.used: dict[str, Column] = {}
        self._taken = set(taken)
        self.named = {name: self._add(name, values, "") for name, values in named.items()}

    def _add(self, name: str | None, values: np.ndarray, meaning: str) -> Column:
        flat = np.asarray(values, float).reshape(-1)
        low, high = Const(flat).bounds
        unknown = Unknown(
            f"{DATA}{len(self.columns)}", flat.size, low, high, bool((flat == flat.round()).all())
        )
        self.columns[unknown.name] = column = Column(
            name, flat, np.shape(values), meaning, Ref(unknown, Const(np.arange(flat.size)))
        )
        self._taken.add(name or "")
        return column

    def find(self, values: np.ndarray, multiples: bool = False) -> tuple[float, Column] | None:
        """A column that equals the values; failing that, one of which they are a multiple."""
        alike = [c for c in self.columns.values() if c.values.size == values.size and c.name is not None]
        for column in alike:
            if _same(column.values, values, tolerance=0):
                return 1.0, column
        if not multiples or np.count_nonzero(values) <= 1:
            return None
        k = np.abs(values).argmax()
        for column in alike:
            if column.values[k]:
                multiple = float(values[k] / column.values[k])
                if _same(multiple * column.values, values, PRODUCT_ROUNDING):
                    return multiple, column
        return None

    def column(self, values: np.ndarray, letters: Sequence[str], meaning: str = "") -> Column:
        if values.size == 1:
            return self._add(None, values, meaning)
        if found := self.find(values):
            return found[1]
        numbered = (f"{letters[-1]}{k}" for k in count(2))
        return self._add(
            next(name for name in chain(letters, numbered) if name not in self._taken), values, meaning
        )

    def free_letter(self, letters: str) -> str:
        return next((letter for letter in letters if letter not in self._taken), letters[0] + "′")

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {key: column.values for key, column in self.columns.items()}


def _same(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    return all(np.allclose(a[:n], b[:n], rtol=tolerance, atol=0) for n in (FIRST_LOOK, None))
