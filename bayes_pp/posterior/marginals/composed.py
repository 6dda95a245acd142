"""Marginals made from others: laid side by side, mixed, or mapped by a function with a known inverse."""

from collections.abc import Sequence

import numpy as np

from bayes_pp.conjugacy.elements import Moments

from .base import Composed, Marginal
from .roots import least_float


class SideBySide(Composed):
    """Each part gives the elements at its positions."""

    def __init__(self, shape: tuple[int, ...], parts: Sequence[tuple[np.ndarray, Marginal]]) -> None:
        self.shape = shape
        self.parts = parts
        self.discrete = all(part.discrete for _, part in parts)
        self.error = max(part.error for _, part in parts)
        self.family = " or ".join(sorted({name for _, part in parts for name in part.family.split(" or ")}))
        self._owner = np.empty(self.size, dtype=int)
        self._place = np.empty(self.size, dtype=int)
        for k, (positions, _) in enumerate(parts):
            self._owner[positions] = k
            self._place[positions] = np.arange(len(positions))

    @property
    def has_atoms(self) -> bool:
        return any(part.has_atoms for _, part in self.parts)

    def flat_moments(self) -> Moments:
        mean, variance = np.empty((2, self.size))
        for positions, part in self.parts:
            mean[positions] = np.ravel(part.mean())
            variance[positions] = np.ravel(part.var())
        return mean, variance

    def ask(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        owners = self._owner[elements]
        for k in np.unique(owners):
            own = owners == k
            result[own] = getattr(self.parts[k][1], method)(x[own], self._place[elements[own]])
        return result

    def select(self, positions: np.ndarray) -> Marginal:
        owners = np.unique(self._owner[positions])
        if len(owners) == 1:  # the elements may then be discrete, though the whole is not
            return self.parts[owners[0]][1].select(np.asarray(self._place[positions]))
        return super().select(positions)


class Blend(Composed):
    """A weighted mixture of some distribution functions of the same shape."""

    def __init__(self, weights: np.ndarray, parts: Sequence[Marginal]) -> None:
        self.weights = weights / weights.sum()
        self.parts = parts
        self.shape = parts[0].shape
        self.discrete = all(part.discrete for part in parts)
        self.error = float(self.weights @ [part.error for part in parts])

    @property
    def has_atoms(self) -> bool:
        return any(part.has_atoms for part in self.parts)

    def ask(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.weights @ [getattr(part, method)(x, elements) for part in self.parts]

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        own = np.array([part.flat_ppf(q, elements) for part in self.parts])
        return quantiles_between(self, q, elements, own.min(axis=0), own.max(axis=0))


def quantiles_between(
    marginal: Marginal, q: np.ndarray, elements: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Quantiles that are known to lie within some bounds, exact also where they fall on an atom."""
    found = least_float(lambda x, k: marginal.flat_cdf(x, elements[k]) >= q[k], low, high)
    return np.where(q == 1, high, np.fmin(found, high))


class Affine(Marginal):
    """offset + multiple × a marginal without atoms; no multiple is zero."""

    def __init__(self, inner: Marginal, offset: np.ndarray, multiple: np.ndarray) -> None:
        self.inner = inner
        self.offset = offset
        self.multiple = multiple
        self.shape = inner.shape
        self.error = inner.error
        self.family = f"scaled {inner.family}"

    def flat_moments(self) -> Moments:
        mean = self.offset + self.multiple * np.ravel(self.inner.mean())
        return mean, self.multiple**2 * np.ravel(self.inner.var())

    def _undone(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return (x - self.offset[elements]) / self.multiple[elements]

    def _tail(self, x: np.ndarray, elements: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """The inner marginal's lower tail where `lower` is true, and its upper tail elsewhere."""
        x = self._undone(x, elements)
        result = np.empty(len(x))
        for chosen, tail in ((lower, self.inner.flat_cdf), (~lower, self.inner.flat_sf)):
            if chosen.any():
                result[chosen] = tail(x[chosen], elements[chosen])
        return result

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail(x, elements, self.multiple[elements] > 0)

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail(x, elements, self.multiple[elements] < 0)

    def flat_pdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.inner.flat_pdf(self._undone(x, elements), elements) / np.abs(self.multiple[elements])

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        multiple = self.multiple[elements]
        inner = self.inner.flat_ppf(np.where(multiple > 0, q, 1 - q), elements)
        return self.offset[elements] + multiple * inner
