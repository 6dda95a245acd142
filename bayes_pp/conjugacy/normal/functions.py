"""Solving a normal block, as a function inside an expression."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.functions import Backend, Function
from bayes_pp.expr.nodes import Expr, Whole
from bayes_pp.expr.rows import group_sum, take
from bayes_pp.native.arrays.cholesky import Factorisation, Pattern

from .quadratic import stored_entries
from .solvers import Solved, SolvedByCholesky, SolvedByQR

DENSE_SPEED_UP = 10  # LAPACK's work on an m × m matrix is worth about m³ / 10 row-by-row operations
NANOSECONDS_PER_OPERATION = 0.45  # these loops are short or scattered, and gain little from vectors


@dataclass(frozen=True)
class Solve(Function):
    """The mean of a normal block, followed by the log-determinant of its precision.

    If it is `guarded`, the latter is NaN in NumPy wherever rounding spoils the density at the mean.
    """

    pattern: Pattern
    guarded: bool

    name = "solve"
    nanoseconds_per_operation = NANOSECONDS_PER_OPERATION

    @property
    def size(self) -> int:
        return self.pattern.size + 1

    @abstractmethod
    def solved(self, *arguments: np.ndarray) -> Solved: ...

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        solved = self.solved(*arguments)
        last = np.broadcast_to(solved.log_determinant, solved.mean.shape[:-1])
        if self.guarded:
            last = np.where(solved.accurate(), last, np.nan)
        return np.concatenate([solved.mean, last[..., None]], axis=-1)


@dataclass(frozen=True)
class CholeskySolve(Solve):
    """Its arguments are the precision's stored entries and the shift."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.pattern.length, self.pattern.size

    @property
    def cost(self) -> float:
        return super().cost + len(self.pattern.rest) ** 3 / DENSE_SPEED_UP

    def solved(self, *arguments: np.ndarray) -> Solved:
        return SolvedByCholesky(self.pattern, *arguments)

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.sparse_solve(self.pattern)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        """With cotangents u of the mean m and c of the log-determinant: c Q⁻¹ − Q⁻¹ u mᵀ, and Q⁻¹ u."""
        n = self.pattern.size
        inverted = Whole(SelectedInverse(self.pattern), (arguments[0], take(cotangent, np.arange(n))))
        i, j = stored_entries(self.pattern)
        stored = self.pattern.position(i, j)
        outer = take(inverted, i) * take(result, j) + take(inverted, j) * take(result, i)
        symmetric = take(cotangent, n) * take(inverted, n + stored) - outer / 2
        copies = np.where(i == j, 1.0, 2.0)  # a stored entry stands for both (i, j) and (j, i)
        return group_sum(copies * symmetric, stored, len(stored), self.pattern.length), take(
            inverted, np.arange(n)
        )


@dataclass(frozen=True)
class SelectedInverse(Function):
    """From the stored entries of Q and a vector u: Q⁻¹ u, followed by the entries of Q⁻¹ that are stored."""

    pattern: Pattern

    name = "inverse"
    nanoseconds_per_operation = NANOSECONDS_PER_OPERATION

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.pattern.length, self.pattern.size

    @property
    def size(self) -> int:
        return self.pattern.size + self.pattern.length

    @property
    def cost(self) -> float:
        return 2 * CholeskySolve(self.pattern, guarded=False).cost

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        precision, vector = arguments
        factors = Factorisation(self.pattern, precision)
        product = factors.solve(vector)
        entries = np.broadcast_to(factors.covariances(), (*product.shape[:-1], self.pattern.length))
        return np.concatenate([product, entries], axis=-1)

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.selected_inverse(self.pattern)


@dataclass(frozen=True)
class QRSolve(Solve):
    """Its argument is the matrix [A | b] of a least-squares problem with this many `rows`."""

    rows: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.rows * (self.pattern.size + 1),)

    def solved(self, *arguments: np.ndarray) -> Solved:
        return SolvedByQR(arguments[0], self.pattern.size)
