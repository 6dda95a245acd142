"""What every marginal offers, written once over a few methods that work on flat lists of elements."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_pp.conjugacy.elements import Moments
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display.text import number
from bayes_pp.posterior.errors import answering

from .shortest import shortest_interval

# Of some values and, for each, the number of the element that it is meant for.
type FlatMethod = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Marginal(ABC):
    """The posterior of each element of a variable. Arguments broadcast against the variable's shape.

    A moment that does not exist is inf, or nan where it has no sign or its tail is beyond floating point.

    Attributes:
        discrete: whether all the probability lies on single values.
        family: the name of the distribution.
        error: the estimated numerical error, in standard deviations or in probability, whichever is the
            larger; 0 for an exact formula or sum.
    """

    shape: tuple[int, ...]
    discrete: bool = False
    family: str = "numerical"
    error: float = 0.0

    def flat_moments(self) -> Moments:
        """The mean and variance of every element. A mere distribution function has none."""
        raise Declined(f"the moments of a {type(self).__name__} come from the grid")

    @abstractmethod
    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray: ...

    def flat_pdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return np.zeros(len(x))

    def flat_point_mass(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return np.zeros(len(x))

    def flat_below(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        """P(X < x)."""
        return self.flat_cdf(np.nextafter(x, -np.inf), elements)

    def flat_at_least(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        """P(X ≥ x)."""
        return self.flat_sf(np.nextafter(x, -np.inf), elements)

    @property
    def has_atoms(self) -> bool:
        """Whether some single value has a probability above zero."""
        return self.discrete

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def _moments(self) -> Moments:
        with answering():
            return self.flat_moments()

    def _each(self, method: FlatMethod, values: ArrayLike) -> Any:
        x, elements = np.broadcast_arrays(np.asarray(values, float), np.arange(self.size).reshape(self.shape))
        result = np.full(x.shape, np.nan)
        known = ~np.isnan(x)
        if known.any():
            with answering():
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
        """P(X ≤ x)."""
        return np.clip(self._each(self.flat_cdf, x), 0, 1)

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x)."""
        return np.clip(self._each(self.flat_sf, x), 0, 1)

    def point_mass(self, x: ArrayLike) -> Any:
        """P(X = x)."""
        return self._each(self.flat_point_mass, x)

    def ppf(self, q: ArrayLike) -> Any:
        """The least x with P(X ≤ x) ≥ q."""
        q = np.asarray(q, float)
        return self._each(self.flat_ppf, np.where((q >= 0) & (q <= 1), q, np.nan))

    @property
    def pdf(self) -> Callable[[ArrayLike], Any]:
        """The density, apart from any point masses. As in SciPy, a discrete marginal has none."""
        if self.discrete:
            raise AttributeError("a discrete marginal has pmf, not pdf")
        return lambda x: self._each(self.flat_pdf, x)

    @property
    def pmf(self) -> Callable[[ArrayLike], Any]:
        """The probability of each value. As in SciPy, only a discrete marginal has one."""
        if not self.discrete:
            raise AttributeError("a continuous marginal has pdf and point_mass, not pmf")
        return self.point_mass

    def interval(self, prob: float = 0.95) -> tuple[Any, Any]:
        """The interval with equal tails."""
        require_probability(prob)
        levels = np.reshape([(1 - prob) / 2, (1 + prob) / 2], (2,) + (1,) * len(self.shape))
        return self._as_interval(self.ppf(levels))

    def hdi(self, prob: float = 0.95) -> tuple[Any, Any]:
        """The shortest interval that holds this probability, its ends included."""
        require_probability(prob)
        with answering():
            return self._as_interval(shortest_interval(self, prob))

    def _as_interval(self, ends: np.ndarray) -> tuple[Any, Any]:
        low, high = ends.reshape(2, *self.shape)
        return (low, high) if self.shape else (float(low), float(high))

    def select(self, positions: np.ndarray) -> Marginal:
        """The elements at some flat positions, in the shape of `positions`."""
        return SomeElements(self, positions)

    def __getitem__(self, index: Any) -> Marginal:
        """The marginal of some of the elements."""
        return self.select(np.asarray(np.arange(self.size).reshape(self.shape)[index]))

    def __repr__(self) -> str:
        if self.shape:
            return f"<{self.family} marginal of shape {self.shape}>"
        return f"<{self.family} marginal with mean {number(self.mean())} and sd {number(self.std())}>"


def require_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, but is {prob}")


class Composed(Marginal):
    """A marginal that passes each question on to the marginal that holds the element."""

    @abstractmethod
    def ask(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray: ...

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.ask("flat_cdf", x, elements)

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.ask("flat_sf", x, elements)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.ask("flat_ppf", q, elements)

    def flat_pdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.ask("flat_pdf", x, elements)

    def flat_point_mass(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.ask("flat_point_mass", x, elements)


class SomeElements(Composed):
    def __init__(self, whole: Marginal, positions: np.ndarray) -> None:
        self.whole = whole
        self.positions = positions.ravel()
        self.shape = positions.shape
        self.discrete = whole.discrete
        self.family = whole.family
        self.error = whole.error

    @property
    def has_atoms(self) -> bool:
        return self.whole.has_atoms

    def flat_moments(self) -> Moments:
        return np.ravel(self.whole.mean())[self.positions], np.ravel(self.whole.var())[self.positions]

    def ask(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return getattr(self.whole, method)(x, self.positions[elements])

    def select(self, positions: np.ndarray) -> Marginal:
        return self.whole.select(np.asarray(self.positions[positions]))
