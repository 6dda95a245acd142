"""What every marginal offers, written once over four methods that work on flat lists of elements."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_pp.display.text import number

type Pair = tuple[np.ndarray, np.ndarray]


class Marginal(ABC):
    """The posterior of each element of a variable. Arguments broadcast against the variable's shape.

    A moment that does not exist is inf, or nan where it has no sign or its tail is beyond floating point.
    """

    shape: tuple[int, ...]
    discrete: bool = False
    family: str = "numerical"
    error: float = 0.0

    @abstractmethod
    def flat_moments(self) -> Pair:
        """The mean and variance of every element."""

    @abstractmethod
    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def flat_density(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray: ...

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return 1 - self.flat_cdf(x, elements)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def _moments(self) -> Pair:
        with np.errstate(all="ignore"):
            return self.flat_moments()

    def _each(self, method: Callable[[np.ndarray, np.ndarray], np.ndarray], values: ArrayLike) -> Any:
        x, elements = np.broadcast_arrays(np.asarray(values, float), np.arange(self.size).reshape(self.shape))
        result, known = np.full(x.shape, np.nan), ~np.isnan(x)
        if known.any():
            with np.errstate(all="ignore"):
                result[known] = method(x[known], elements[known])
        return result[()]

    def mean(self) -> Any:
        return self._moments[0].reshape(self.shape).copy()[()]

    def var(self) -> Any:
        return self._moments[1].reshape(self.shape).copy()[()]

    def std(self) -> Any:
        return np.sqrt(self.var())

    def median(self) -> Any:
        return self.ppf(0.5)

    def cdf(self, x: ArrayLike) -> Any:
        return np.clip(self._each(self.flat_cdf, x), 0, 1)

    def sf(self, x: ArrayLike) -> Any:
        return np.clip(self._each(self.flat_sf, x), 0, 1)

    def ppf(self, q: ArrayLike) -> Any:
        q = np.asarray(q, float)
        return self._each(self.flat_ppf, np.where((q >= 0) & (q <= 1), q, np.nan))

    @property
    def pdf(self) -> Callable[[ArrayLike], Any]:
        """The density; as in SciPy, only a continuous marginal has one."""
        if self.discrete:
            raise AttributeError("a discrete marginal has pmf, not pdf")
        return lambda x: self._each(self.flat_density, x)

    @property
    def pmf(self) -> Callable[[ArrayLike], Any]:
        """The probability of each value; only a discrete marginal has one."""
        if not self.discrete:
            raise AttributeError("a continuous marginal has pdf, not pmf")
        return lambda x: self._each(self.flat_density, x)

    def interval(self, prob: float = 0.95) -> tuple[Any, Any]:
        """The interval with equal tails."""
        require_probability(prob)
        low, high = self.ppf(np.reshape([(1 - prob) / 2, (1 + prob) / 2], (2,) + (1,) * len(self.shape)))
        return low, high

    def hdi(self, prob: float = 0.95) -> tuple[Any, Any]:
        """The shortest interval that holds this probability."""
        require_probability(prob)
        with np.errstate(all="ignore"):
            low, high = (self._shortest_discrete if self.discrete else self._shortest)(prob)
        return low.reshape(self.shape)[()], high.reshape(self.shape)[()]

    def _ends(self, below: np.ndarray, prob: float, elements: np.ndarray) -> np.ndarray:
        q, elements = np.broadcast_arrays(np.stack([below, np.minimum(below + prob, 1)]), elements)
        return self.flat_ppf(q.ravel(), elements.ravel()).reshape(q.shape)

    def _shortest(self, prob: float) -> Pair:
        from scipy.optimize.elementwise import find_root

        def imbalance(below: np.ndarray, elements: np.ndarray) -> np.ndarray:
            ends = self._ends(below, prob, elements)
            low, high = self.flat_density(ends.ravel(), np.tile(elements, 2)).reshape(2, -1)
            return np.nan_to_num((high - low) / (high + low))

        every = np.arange(self.size)
        scan = (1 - prob) * np.array([0, 1e-6, 0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97, 1 - 1e-6, 1])
        ends = self._ends(scan[:, None], prob, every)
        best = (ends[1] - ends[0]).argmin(axis=0)
        bracket = scan[np.clip(best - 1, 1, len(scan) - 3)], scan[np.clip(best + 1, 2, len(scan) - 2)]
        root = find_root(imbalance, bracket, args=(every,), tolerances={"xatol": 1e-12})
        polished, scanned = (
            self._ends(np.where(root.success, root.x, scan[best]), prob, every),
            ends[:, best, every],
        )
        low, high = np.where(np.diff(polished, axis=0) <= np.diff(scanned, axis=0), polished, scanned)
        return low, high

    def _shortest_discrete(self, prob: float) -> Pair:
        every = np.arange(self.size)
        ends = self._ends((1 - prob) * np.linspace(1e-9, 1 - 1e-9, 201)[:, None], prob, every)
        tiled = np.tile(every, ends.shape[1])
        low, high = ends[0].ravel(), ends[1].ravel()
        held = self.flat_cdf(high, tiled) - self.flat_cdf(low, tiled) + self.flat_density(low, tiled)
        best = np.lexsort((-held.reshape(-1, self.size), ends[1] - ends[0]), axis=0)[0]
        return ends[0, best, every], ends[1, best, every]

    def __getitem__(self, index: Any) -> Marginal:
        """The marginal of some of the elements."""
        return Selection(self, np.asarray(np.arange(self.size).reshape(self.shape)[index]))

    def __repr__(self) -> str:
        if self.shape:
            return f"<{self.family} marginal of shape {self.shape}>"
        return f"<{self.family} marginal with mean {number(self.mean())} and sd {number(self.std())}>"


def require_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, but is {prob}")


class Selection(Marginal):
    def __init__(self, whole: Marginal, positions: np.ndarray) -> None:
        self.whole, self.positions, self.shape = whole, positions.ravel(), positions.shape
        self.discrete, self.family, self.error = whole.discrete, whole.family, whole.error

    def flat_moments(self) -> Pair:
        return np.ravel(self.whole.mean())[self.positions], np.ravel(self.whole.var())[self.positions]

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.whole.flat_cdf(x, self.positions[elements])

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.whole.flat_sf(x, self.positions[elements])

    def flat_density(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.whole.flat_density(x, self.positions[elements])

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.whole.flat_ppf(q, self.positions[elements])


class Tabulated(Marginal):
    """Finitely many values: a sorted row of them for each element, with their probabilities."""

    discrete, family = True, "discrete"

    def __init__(
        self, shape: tuple[int, ...], values: np.ndarray, chances: np.ndarray, error: float = 0.0
    ) -> None:
        self.shape, self.error = shape, error
        self.values, self.chances = np.broadcast_arrays(values, chances / chances.sum(axis=1, keepdims=True))
        self.below = np.pad(self.chances.cumsum(axis=1), ((0, 0), (1, 0)))
        self.below /= self.below[:, -1:]

    @classmethod
    def of_atoms(
        cls, shape: tuple[int, ...], atoms: np.ndarray, weights: np.ndarray, error: float = 0.0
    ) -> Tabulated:
        """From weighted rows, each of which gives every element a value."""
        order = np.argsort(atoms.T, axis=1)
        ordered = np.take_along_axis(atoms.T, order, axis=1)
        slot = np.pad(np.cumsum(np.diff(ordered, axis=1) != 0, axis=1), ((0, 0), (1, 0)))
        row = np.arange(len(ordered))[:, None]
        values = np.repeat(ordered[:, -1:], slot.max() + 1, axis=1)
        chances = np.zeros(values.shape)
        values[row, slot] = ordered
        np.add.at(chances, (row, slot), weights[order])
        return cls(shape, values, chances, error)

    def flat_moments(self) -> Pair:
        mean = (self.values * self.chances).sum(axis=1)
        return mean, ((self.values - mean[:, None]) ** 2 * self.chances).sum(axis=1)

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.below[elements, _count_below(self.values, elements, np.nextafter(x, np.inf))]

    def flat_density(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        slot = np.minimum(_count_below(self.values, elements, x), self.values.shape[1] - 1)
        return np.where(self.values[elements, slot] == x, self.chances[elements, slot], 0.0)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        level = np.maximum(q * (1 - 1e-14), 1e-320)
        return self.values[elements, _count_below(self.below[:, 1:], elements, level)]


def _count_below(table: np.ndarray, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    """searchsorted, each value in its own row."""
    low, high = np.zeros(len(x), dtype=int), np.full(len(x), table.shape[1])
    while (low < high).any():
        middle = (low + high) // 2
        under = (low < high) & (table[rows, np.minimum(middle, table.shape[1] - 1)] < x)
        low, high = np.where(under, middle + 1, low), np.where(under, high, middle)
    return low


@dataclass(frozen=True)
class Unbounding:
    """A rising map from an interval onto the whole line, on which quantiles are nearly evenly spaced."""

    lower: Any
    upper: Any
    centre: Any = 0.0
    scale: Any = 1.0

    def _by_case(self, both: Any, below: Any, above: Any, neither: Any) -> np.ndarray:
        floored, capped = np.isfinite(self.lower), np.isfinite(self.upper)
        return np.where(floored, np.where(capped, both, below), np.where(capped, above, neither))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        rise, room = np.log(x - self.lower), np.log(self.upper - x)
        return self._by_case(rise - room, rise, -room, np.arcsinh((x - self.centre) / self.scale))

    def slope(self, x: np.ndarray) -> np.ndarray:
        rise, room = 1 / (x - self.lower), 1 / (self.upper - x)
        return self._by_case(rise + room, rise, room, 1 / np.hypot(x - self.centre, self.scale))

    def inverse(self, z: np.ndarray) -> np.ndarray:
        between = self.lower + (self.upper - self.lower) * special.expit(z)
        return self._by_case(
            between, self.lower + np.exp(z), self.upper - np.exp(-z), self.centre + self.scale * np.sinh(z)
        )
