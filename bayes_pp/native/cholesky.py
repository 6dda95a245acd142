"""Sparse LDLᵀ of a precision matrix whose pattern is fixed and whose values change with the state.

Elements are eliminated in rounds of mutually unlinked ones, so that NumPy does a round in a few array
operations, for many states at once. What is left, once it is small or full, is factorised densely.
"""

from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.evaluate import scatter_add
from bayes_pp.expr.incidence import TooLarge, join
from bayes_pp.expr.matrices import each_matrix
from bayes_pp.expr.rows import starts_of

from .dense import LEAST_PIVOT

DENSE_BELOW, DENSE_FROM_SHARE = 6, 0.4
LARGEST_DENSE, MOST_UPDATES = 3_000, 50_000_000


@dataclass(frozen=True, eq=False)
class Round:
    """Pivots that go together. Entries `first:last` update `target`, in pairs (`left`, `right`)."""

    pivots: np.ndarray
    first: int
    last: int
    left: np.ndarray
    right: np.ndarray
    target: np.ndarray


class Pattern:
    """Storage is the diagonal, then the eliminated columns, then the dense rest by rows."""

    def __init__(self, size: int, row: np.ndarray, column: np.ndarray) -> None:
        self.size = size
        keys = np.unique(self._key(row, column)[row != column])
        alive, steps = np.ones(size, dtype=bool), []
        shuffled = np.arange(size) * 2654435761 % 2**32 / 2**32  # breaks ties without favouring neighbours
        updates = 0
        while (left := alive.sum()) > DENSE_BELOW and len(keys) < DENSE_FROM_SHARE * left * left / 2:
            a, b = np.divmod(keys, size)
            degree = np.bincount(a, minlength=size) + np.bincount(b, minlength=size)
            chosen = alive & (degree <= 2 * degree[alive].min() + 2)
            rank = degree + shuffled
            chosen[np.where(rank[a] > rank[b], a, b)] = False
            leaving = chosen[a] | chosen[b]
            pivot, other = np.where(chosen[a], a, b)[leaving], np.where(chosen[a], b, a)[leaving]
            order = np.lexsort((other, pivot))
            pivot, other = pivot[order], other[order]
            i, j = join(pivot, pivot, size)
            i, j = i[j <= i], j[j <= i]
            if (updates := updates + len(i)) > MOST_UPDATES:
                raise TooLarge(
                    f"its precision matrix would take over {MOST_UPDATES:,} operations to factorise"
                )
            keys = np.union1d(keys[~leaving], self._key(other[i], other[j])[i != j])
            alive &= ~chosen
            steps.append((np.flatnonzero(chosen), pivot, other, i, j))
        self.rest = np.flatnonzero(alive)
        if len(self.rest) > LARGEST_DENSE:
            raise TooLarge(f"it links over {LARGEST_DENSE:,} elements with each other")
        none = np.zeros(0, dtype=np.int64)
        self.pivots, self.pivot_of, self.other = (
            np.concatenate([none, *[s[k] for s in steps]]) for k in range(3)
        )
        self.starts = starts_of(np.bincount(self.pivot_of, minlength=size)[self.pivots])
        self.dense_start = size + len(self.other)
        self.length = self.dense_start + len(self.rest) ** 2
        self._place = np.where(alive, np.cumsum(alive) - 1, -1)
        entry_keys = self._key(self.pivot_of, self.other)
        self._order = np.argsort(entry_keys)
        self._keys = entry_keys[self._order]
        self.rounds, first = [], 0
        for pivots, _, other, i, j in steps:
            self.rounds.append(
                Round(pivots, first, first + len(other), i, j, self.position(other[i], other[j]))
            )
            first += len(other)

    def _key(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.maximum(i, j) * self.size + np.minimum(i, j)

    def position(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Where entries (i, j) are stored."""
        a, b = self._place[i], self._place[j]
        dense = (a >= 0) & (b >= 0)
        result = np.where(dense, self.dense_start + np.maximum(a, b) * len(self.rest) + np.minimum(a, b), i)
        sparse = ~dense & (i != j)
        result[sparse] = self.size + self._order[np.searchsorted(self._keys, self._key(i, j)[sparse])]
        return result


class Factorisation:
    """The factors at a batch of states; NaN at those where the matrix is not positive definite."""

    def __init__(self, pattern: Pattern, entries: np.ndarray) -> None:
        self.pattern, n, m = pattern, pattern.size, len(pattern.rest)
        values = np.array(entries, dtype=float)
        self.lower = np.empty((*values.shape[:-1], len(pattern.other)))
        for step in pattern.rounds:
            column = values[..., n + step.first : n + step.last]
            lower = self.lower[..., step.first : step.last] = (
                column / values[..., pattern.pivot_of[step.first : step.last]]
            )
            values -= scatter_add(
                lower[..., step.left] * column[..., step.right], step.target, pattern.length
            )
        self.dense = each_matrix(
            np.linalg.cholesky, values[..., pattern.dense_start :].reshape(*values.shape[:-1], m, m)
        )
        self.pivots = values[..., :n].copy()
        self.pivots[..., pattern.rest] = np.diagonal(self.dense, axis1=-2, axis2=-1) ** 2
        diagonal = entries[..., pattern.position(np.arange(n), np.arange(n))]
        self.pivots[~(self.pivots > LEAST_PIVOT * np.abs(diagonal)).all(axis=-1)] = np.nan
        self.dense_inverse = each_matrix(np.linalg.inv, self.dense)

    @property
    def log_determinant(self) -> np.ndarray:
        return np.log(self.pivots).sum(axis=-1)

    def solve(self, shift: np.ndarray, noise: np.ndarray | float = 0.0) -> np.ndarray:
        """The mean Q⁻¹ shift; with standard normal noise, a draw from N(Q⁻¹ shift, Q⁻¹)."""
        pattern, rest = self.pattern, self.pattern.rest
        x = shift + 0 * self.pivots + np.zeros_like(noise)
        noise = np.broadcast_to(noise, x.shape)
        for step in pattern.rounds:
            span = slice(step.first, step.last)
            x -= scatter_add(
                self.lower[..., span] * x[..., pattern.pivot_of[span]], pattern.other[span], pattern.size
            )
        whitened = np.matvec(self.dense_inverse, x[..., rest]) + noise[..., rest]
        x = x / self.pivots + noise / np.sqrt(self.pivots)
        x[..., rest] = np.matvec(self.dense_inverse.mT, whitened)
        for step in reversed(pattern.rounds):
            span = slice(step.first, step.last)
            x -= scatter_add(
                self.lower[..., span] * x[..., pattern.other[span]], pattern.pivot_of[span], pattern.size
            )
        return x

    def covariances(self) -> np.ndarray:
        """The entries of Q⁻¹ that lie in the pattern, stored alike (Takahashi's recursion)."""
        pattern, n = self.pattern, self.pattern.size
        result = np.zeros((*self.pivots.shape[:-1], pattern.length))
        result[..., :n] = 1 / self.pivots
        result[..., pattern.dense_start :] = (self.dense_inverse.mT @ self.dense_inverse).reshape(
            *result.shape[:-1], -1
        )
        for step in reversed(pattern.rounds):
            span, count = slice(step.first, step.last), step.last - step.first
            lower, known = self.lower[..., span], result[..., step.target]
            column = -scatter_add(known * lower[..., step.right], step.left, count)
            column -= scatter_add(
                known * lower[..., step.left] * (step.left != step.right), step.right, count
            )
            result[..., n + step.first : n + step.last] = column
            result[..., :n] -= scatter_add(lower * column, pattern.pivot_of[span], n)
        return result

    def variances(self) -> np.ndarray:
        every = np.arange(self.pattern.size)
        return self.covariances()[..., self.pattern.position(every, every)]
