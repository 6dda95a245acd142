"""Sparse LDLᵀ of a precision matrix whose pattern is fixed and whose values change with the state.

Elements are eliminated in rounds of mutually unlinked ones, so that NumPy does a round in a few array
operations, for many states at once. What is left, once it is small or full, is factorised densely.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.evaluate import scatter_add
from bayes_pp.expr.incidence import TooLarge, join
from bayes_pp.expr.matrices import LEAST_PIVOT, each_matrix
from bayes_pp.expr.rows import starts_of

# What is left is factorised densely once it has so few elements, or this share of its entries is filled.
DENSE_BELOW = 6
DENSE_FROM_SHARE = 0.4
# Beyond these, one factorisation takes most of a second.
LARGEST_DENSE = 3_000
MOST_UPDATES = 50_000_000
SCRAMBLER = 2654435761  # Knuth's multiplicative hash, which breaks ties without favouring neighbours


@dataclass(frozen=True, eq=False)
class Round:
    """Pivots that go together. Entries `first:last` update `target`, in pairs (`left`, `right`)."""

    pivots: np.ndarray
    first: int
    last: int
    left: np.ndarray
    right: np.ndarray
    target: np.ndarray


class _Columns(NamedTuple):
    """A round's entries (pivot, other), sorted by pivot, and the pairs of them that share a pivot."""

    pivots: np.ndarray
    pivot: np.ndarray
    other: np.ndarray
    left: np.ndarray
    right: np.ndarray


class Pattern:
    """Storage is the diagonal, then the eliminated columns, then the dense rest by rows.

    Attributes:
        pivots: the eliminated elements, in order. Column number p is entries `starts[p]:starts[p + 1]`.
        pivot_of, other: the two elements of each entry of those columns.
        rest: the elements of the dense part, whose storage begins at `dense_start`.
    """

    def __init__(self, size: int, row: np.ndarray, column: np.ndarray) -> None:
        self.size = size
        eliminated, remaining = self._eliminate(np.unique(self._key(row, column)[row != column]))
        self.rest = np.flatnonzero(remaining)
        if len(self.rest) > LARGEST_DENSE:
            raise TooLarge(f"it links over {LARGEST_DENSE:,} elements with each other")
        none = np.zeros(0, dtype=np.int64)
        self.pivots = np.concatenate([none, *[columns.pivots for columns in eliminated]])
        self.pivot_of = np.concatenate([none, *[columns.pivot for columns in eliminated]])
        self.other = np.concatenate([none, *[columns.other for columns in eliminated]])
        self.starts = starts_of(np.bincount(self.pivot_of, minlength=size)[self.pivots])
        self.dense_start = size + len(self.other)
        self.length = self.dense_start + len(self.rest) ** 2

        self._place_in_rest = np.where(remaining, np.cumsum(remaining) - 1, -1)
        keys = self._key(self.pivot_of, self.other)
        self._order = np.argsort(keys)
        self._sorted_keys = keys[self._order]
        self.rounds = []
        first = 0
        for pivots, _, other, left, right in eliminated:
            target = self.position(other[left], other[right])
            self.rounds.append(Round(pivots, first, first + len(other), left, right, target))
            first += len(other)

    def position(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Where entries (i, j) are stored."""
        a = self._place_in_rest[i]
        b = self._place_in_rest[j]
        dense = (a >= 0) & (b >= 0)
        result = np.where(dense, self.dense_start + np.maximum(a, b) * len(self.rest) + np.minimum(a, b), i)
        sparse = ~dense & (i != j)
        result[sparse] = self.size + self._order[np.searchsorted(self._sorted_keys, self._key(i, j)[sparse])]
        return result

    def _key(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """One number for the link between two elements."""
        return np.maximum(i, j) * self.size + np.minimum(i, j)

    def _eliminate(self, links: np.ndarray) -> tuple[list[_Columns], np.ndarray]:
        """The rounds, and which elements they leave. Eliminating an element links all its neighbours."""
        remaining = np.ones(self.size, dtype=bool)
        rounds = []
        updates = 0
        while (count := remaining.sum()) > DENSE_BELOW and len(links) < DENSE_FROM_SHARE * count**2 / 2:
            a, b = np.divmod(links, self.size)
            chosen = self._unlinked_with_few_neighbours(remaining, a, b)
            leaving = chosen[a] | chosen[b]
            pivot = np.where(chosen[a], a, b)[leaving]
            other = np.where(chosen[a], b, a)[leaving]
            order = np.lexsort((other, pivot))
            pivot = pivot[order]
            other = other[order]
            left, right = join(pivot, pivot, self.size)
            lower = right <= left
            columns = _Columns(np.flatnonzero(chosen), pivot, other, left[lower], right[lower])
            updates += len(columns.left)
            if updates > MOST_UPDATES:
                raise TooLarge(
                    f"its precision matrix would take over {MOST_UPDATES:,} operations to factorise"
                )
            below = right < left
            links = np.union1d(links[~leaving], self._key(other[left[below]], other[right[below]]))
            remaining &= ~chosen
            rounds.append(columns)
        return rounds, remaining

    def _unlinked_with_few_neighbours(
        self, remaining: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> np.ndarray:
        """Elements of nearly the least degree. Of two that a link (a, b) joins, the higher drops out."""
        degree = np.bincount(a, minlength=self.size) + np.bincount(b, minlength=self.size)
        chosen = remaining & (degree <= 2 * degree[remaining].min() + 2)
        rank = degree + np.arange(self.size) * SCRAMBLER % 2**32 / 2**32
        chosen[np.where(rank[a] > rank[b], a, b)] = False
        return chosen


class Factorisation:
    """The factors at a batch of states; NaN at those where the matrix is not positive definite."""

    def __init__(self, pattern: Pattern, entries: np.ndarray) -> None:
        self.pattern = pattern
        n = pattern.size
        m = len(pattern.rest)
        values = np.array(entries, dtype=float)
        self.lower = np.empty((*values.shape[:-1], len(pattern.other)))
        for step in pattern.rounds:
            span = slice(step.first, step.last)
            column = values[..., n + step.first : n + step.last]
            lower = self.lower[..., span] = column / values[..., pattern.pivot_of[span]]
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
        pattern = self.pattern
        rest = pattern.rest
        x = np.where(np.isnan(self.pivots), np.nan, shift) + np.zeros_like(noise)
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
        pattern = self.pattern
        n = pattern.size
        result = np.zeros((*self.pivots.shape[:-1], pattern.length))
        result[..., :n] = 1 / self.pivots
        result[..., pattern.dense_start :] = (self.dense_inverse.mT @ self.dense_inverse).reshape(
            *result.shape[:-1], -1
        )
        for step in reversed(pattern.rounds):
            span = slice(step.first, step.last)
            count = step.last - step.first
            lower = self.lower[..., span]
            known = result[..., step.target]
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
