"""A marginal with finitely many values."""

from __future__ import annotations

import numpy as np

from bayes_pp.conjugacy.elements import Moments

from .base import Marginal

SUM_ROUNDING = 1e-14  # of a cumulative sum: a level that it misses by no more than this counts as reached


class Tabulated(Marginal):
    """A sorted row of values for each element, with their probabilities. A row may repeat its last value."""

    discrete = True
    family = "discrete"

    def __init__(
        self, shape: tuple[int, ...], values: np.ndarray, chances: np.ndarray, error: float = 0.0
    ) -> None:
        self.shape = shape
        self.error = error
        self.values, self.chances = np.broadcast_arrays(values, chances / chances.sum(axis=1, keepdims=True))
        # Each tail is summed from its own end, so that it keeps its digits.
        self._below = np.pad(self.chances.cumsum(axis=1), ((0, 0), (1, 0)))
        self._below /= self._below[:, -1:]
        self._above = np.pad(self.chances[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))

    @classmethod
    def known(cls, values: np.ndarray) -> Tabulated:
        return cls(values.shape, values.reshape(-1, 1), np.ones((values.size, 1)))

    @classmethod
    def of_atoms(
        cls, shape: tuple[int, ...], values: np.ndarray, chances: np.ndarray, error: float = 0.0
    ) -> Tabulated:
        """From a row of values for each element, in any order and with any repeats."""
        order = np.argsort(values, axis=1)
        values, chances = (np.take_along_axis(x, order, axis=1) for x in np.broadcast_arrays(values, chances))
        slots = np.pad(np.cumsum(values[:, 1:] != values[:, :-1], axis=1), ((0, 0), (1, 0)))
        rows = np.arange(len(values))[:, None]
        distinct = np.repeat(values[:, -1:], slots.max() + 1, axis=1)
        distinct[rows, slots] = values
        totals = np.zeros(distinct.shape)
        np.add.at(totals, (rows, slots), chances)
        return cls(shape, distinct, totals, error)

    def select(self, positions: np.ndarray) -> Marginal:
        rows = positions.ravel()
        return Tabulated(positions.shape, self.values[rows], self.chances[rows], self.error)

    def flat_moments(self) -> Moments:
        values = np.where(self.chances > 0, self.values, 0.0)
        mean = (values * self.chances).sum(axis=1)
        return mean, ((values - mean[:, None]) ** 2 * self.chances).sum(axis=1)

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._below[elements, self._count_up_to(x, elements)]

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._above[elements, self._count_up_to(x, elements)]

    def flat_point_mass(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        slots = np.minimum(_count_below(self.values, elements, x), self.values.shape[1] - 1)
        return np.where(self.values[elements, slots] == x, self.chances[elements, slots], 0.0)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        level = np.maximum(q * (1 - SUM_ROUNDING), np.finfo(float).smallest_subnormal)
        return self.values[elements, _count_below(self._below[:, 1:], elements, level)]

    def _count_up_to(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return _count_below(self.values, elements, np.nextafter(x, np.inf))


def _count_below(table: np.ndarray, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`searchsorted`, each value in its own row."""
    low = np.zeros(len(x), dtype=int)
    high = np.full(len(x), table.shape[1])
    while (low < high).any():
        middle = (low + high) // 2
        under = (low < high) & (table[rows, np.minimum(middle, table.shape[1] - 1)] < x)
        low = np.where(under, middle + 1, low)
        high = np.where(under, high, middle)
    return low
