"""Marginals made from others: laid side by side, or shifted and scaled."""

from collections.abc import Callable, Sequence

import numpy as np

from .base import Marginal, Pair


class SideBySide(Marginal):
    """Each part gives the elements at its positions. Among continuous parts, a known value has no density."""

    def __init__(self, shape: tuple[int, ...], parts: Sequence[tuple[np.ndarray, Marginal]]) -> None:
        self.shape, self.parts = shape, parts
        self.discrete = all(part.discrete for _, part in parts)
        self.error = max(part.error for _, part in parts)
        self.family = " or ".join(sorted({name for _, part in parts for name in part.family.split(" or ")}))
        self.owner, self.within = np.empty((2, self.size), dtype=int)
        for k, (positions, _) in enumerate(parts):
            self.owner[positions], self.within[positions] = k, np.arange(len(positions))

    def flat_moments(self) -> Pair:
        mean, variance = np.empty((2, self.size))
        for positions, part in self.parts:
            mean[positions], variance[positions] = np.ravel(part.mean()), np.ravel(part.var())
        return mean, variance

    def _by_part(
        self, method: Callable[[Marginal], Callable[..., np.ndarray]], x: np.ndarray, elements: np.ndarray
    ) -> np.ndarray:
        result, owner = np.empty(len(x)), self.owner[elements]
        for k in np.unique(owner):
            result[owner == k] = method(self.parts[k][1])(x[owner == k], self.within[elements[owner == k]])
        return result

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._by_part(lambda part: part.flat_cdf, x, elements)

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._by_part(lambda part: part.flat_sf, x, elements)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._by_part(lambda part: part.flat_ppf, q, elements)

    def flat_density(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        alike = np.array([part.discrete == self.discrete for _, part in self.parts])[self.owner[elements]]
        return np.where(alike, self._by_part(lambda part: part.flat_density, x, elements), np.nan)


class Affine(Marginal):
    """offset + multiple × a continuous marginal; no multiple is zero."""

    def __init__(self, inner: Marginal, offset: np.ndarray, multiple: np.ndarray) -> None:
        self.inner, self.offset, self.multiple = inner, offset, multiple
        self.shape, self.error, self.family = inner.shape, inner.error, f"scaled {inner.family}"

    def flat_moments(self) -> Pair:
        mean, variance = np.ravel(self.inner.mean()), np.ravel(self.inner.var())
        return self.offset + self.multiple * mean, self.multiple**2 * variance

    def _undone(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return (x - self.offset[elements]) / self.multiple[elements]

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        below = self.inner.flat_cdf(self._undone(x, elements), elements)
        return np.where(self.multiple[elements] > 0, below, 1 - below)

    def flat_density(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self.inner.flat_density(self._undone(x, elements), elements) / np.abs(self.multiple[elements])

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        multiple = self.multiple[elements]
        return self.offset[elements] + multiple * self.inner.flat_ppf(
            np.where(multiple > 0, q, 1 - q), elements
        )
