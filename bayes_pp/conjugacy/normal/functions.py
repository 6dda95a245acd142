"""Solving a normal block, as a function inside an expression."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.functions import Backend, Function
from bayes_pp.expr.matrices import SMALL_ORDER, inverse, transpose
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import group_sum, take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.native.arrays.cholesky import Pattern

from .quadratic import stored_entries
from .solvers import QR, Cholesky, Solved

DENSE_SPEED_UP = 10  # LAPACK's work on an m × m matrix is worth about m³ / 10 row-by-row operations


@dataclass(frozen=True)
class Solve(Function):
    """The mean of a normal block, followed by the log-determinant of its precision.

    If it is `guarded`, the latter is NaN in NumPy wherever rounding spoils the density at the mean.
    """

    pattern: Pattern
    guarded: bool

    name = "solve"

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
        return Cholesky(self.pattern, *arguments)

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.sparse_solve(self.pattern)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        """With cotangents u of the mean m and c of the log-determinant: c Q⁻¹ − Q⁻¹ u mᵀ, and Q⁻¹ u."""
        n = self.pattern.size
        if n > SMALL_ORDER and len(self.pattern.rest) < n / 2:  # Q⁻¹ would cost far more than a sparse solve
            return super().derivative(arguments, result, cotangent)
        row, column = stored_entries(self.pattern)
        cells = np.union1d(row * n + column, column * n + row)
        stored = self.pattern.position(*np.divmod(cells, n))
        precision = group_sum(take(arguments[0], stored), cells, len(cells), n * n)
        covariance = inverse(Tensor(precision, (n, n)), definite=True)
        mean = Tensor(take(result, np.arange(n)), (n, 1))
        of_shift = covariance @ Tensor(take(cotangent, np.arange(n)), (n, 1))
        of_precision = Tensor(take(cotangent, n), ()) * covariance - of_shift * transpose(mean)
        of_entries = group_sum(take(of_precision.expr, cells), stored, len(cells), self.pattern.length)
        return of_entries, of_shift.expr


@dataclass(frozen=True)
class QRSolve(Solve):
    """Its argument is the matrix [A | b] of a least-squares problem with this many `rows`."""

    rows: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.rows * (self.pattern.size + 1),)

    def solved(self, *arguments: np.ndarray) -> Solved:
        return QR(arguments[0], self.pattern.size)
