"""A normal block solved at a batch of states: by Cholesky, or by QR, which loses half as many digits."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.evaluate import scatter_add
from bayes_pp.expr.incidence import join
from bayes_pp.expr.matrices import each_matrix
from bayes_pp.native.arrays.cholesky import Factorisation, Pattern

EPSILON = float(np.finfo(float).eps)
LEAST_QR_PIVOT = 1e-13  # relative to its column; a smaller one is the rounding error of zero
# Past these errors, of the mean in standard deviations and of the determinant, the density is unknown.
MOST_SDS_OFF = 0.05
MOST_RELATIVE_ERROR = 1e-3
ROUNDINGS_PER_SOLVE = 4  # forming Q, factorising it, and the two substitutions


class Rounding(NamedTuple):
    """At each state, about the relative error of a solve, and the error of its mean in sds."""

    relative: np.ndarray
    in_sds: np.ndarray


class SparseRows:
    """Where a matrix of `size` rows has entries; they are sorted by row."""

    def __init__(self, size: int, row: np.ndarray, column: np.ndarray) -> None:
        self.size = size
        self.row = row
        self.column = column
        self.left, self.right = join(row, row, size)  # every pair of entries in one row

    def times(self, entries: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return scatter_add(entries * vector[..., self.column], self.row, self.size)


class Solved(ABC):
    """A multivariate normal at each state; NaN where its precision matrix is not positive definite."""

    mean: np.ndarray
    log_determinant: np.ndarray
    """Of the precision matrix."""

    @abstractmethod
    def draw(self, noise: np.ndarray) -> np.ndarray:
        """A draw for each vector of standard normal noise."""

    @abstractmethod
    def variances(self) -> np.ndarray: ...

    @abstractmethod
    def variances_of(self, rows: SparseRows, entries: np.ndarray) -> np.ndarray:
        """The variance of each element of A x, for the matrix A with these entries."""

    @abstractmethod
    def rounding(self) -> Rounding: ...

    @abstractmethod
    def accurate(self) -> np.ndarray:
        """Whether the density at the mean is known despite rounding, by a test cheaper than `rounding`."""

    def covariance(self) -> np.ndarray:
        """The dense matrix, at a single state."""
        root = self.draw(np.eye(self.mean.shape[-1])) - self.mean
        return root.T @ root


def sds_off(mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The largest rounding error of a mean, in standard deviations."""
    return EPSILON * (np.abs(mean) * np.sqrt(precision)).max(axis=-1)


class SolvedByCholesky(Solved):
    def __init__(self, pattern: Pattern, precision: np.ndarray, shift: np.ndarray) -> None:
        self._pattern = pattern
        self._precision = precision
        self._shift = shift
        self._factors = Factorisation(pattern, precision)
        self.mean = self._factors.solve(shift)
        self.log_determinant = self._factors.log_determinant

    @cached_property
    def _diagonal(self) -> np.ndarray:
        every = np.arange(self._pattern.size)
        return self._precision[..., self._pattern.position(every, every)]

    def draw(self, noise: np.ndarray) -> np.ndarray:
        return self._factors.solve(self._shift, noise)

    def variances(self) -> np.ndarray:
        return self._factors.variances()

    def covariance(self) -> np.ndarray:
        return self._factors.solve(np.eye(self._pattern.size))

    def variances_of(self, rows: SparseRows, entries: np.ndarray) -> np.ndarray:
        """Covariances are found only within the pattern, which must hold every pair in one row."""
        pairs = self._pattern.position(rows.column[rows.left], rows.column[rows.right])
        products = (
            entries[..., rows.left] * entries[..., rows.right] * self._factors.covariances()[..., pairs]
        )
        return scatter_add(products, rows.row[rows.left], rows.size)

    def rounding(self) -> Rounding:
        relative, in_sds = self._rounding(self.variances())
        return Rounding(ROUNDINGS_PER_SOLVE * relative, in_sds)

    def accurate(self) -> np.ndarray:
        relative, in_sds = self._rounding(1 / self._factors.pivots)
        return (relative < MOST_RELATIVE_ERROR) & (in_sds < MOST_SDS_OFF)

    def _rounding(self, variances: np.ndarray) -> Rounding:
        """Errors grow with the variance inflation factor, which measures collinearity."""
        inflation = (self._diagonal * variances).max(axis=-1)
        return Rounding(EPSILON * inflation, sds_off(self.mean, self._diagonal * inflation[..., None]))


class SolvedByQR(Solved):
    """For the density exp(−½ ‖A x − b‖²), from the matrix [A | b] laid out row by row."""

    def __init__(self, augmented: np.ndarray, size: int) -> None:
        augmented = augmented.reshape(*augmented.shape[:-1], -1, size + 1)
        triangle = np.linalg.qr(augmented, mode="r")[..., :size, :]
        pivots = np.abs(np.diagonal(triangle, axis1=-2, axis2=-1))
        self._norms = np.linalg.norm(augmented[..., :size], axis=-2)
        singular = ~(pivots > LEAST_QR_PIVOT * self._norms).all(axis=-1)
        triangle[singular] = np.eye(size, size + 1)  # so that the others can be solved in one call
        self._root = each_matrix(np.linalg.inv, triangle[..., :size])  # of the covariance matrix
        self.mean = np.linalg.solve(triangle[..., :size], triangle[..., size:])[..., 0]
        self._root[singular] = np.nan
        self.mean[singular] = np.nan
        self.log_determinant = np.where(singular, np.nan, 2 * np.log(pivots).sum(axis=-1))

    def draw(self, noise: np.ndarray) -> np.ndarray:
        return self.mean + np.matvec(self._root, noise)

    def variances(self) -> np.ndarray:
        return (self._root**2).sum(axis=-1)

    def variances_of(self, rows: SparseRows, entries: np.ndarray) -> np.ndarray:
        return (rows.times(entries[..., None, :], self._root.mT) ** 2).sum(axis=-2)

    def rounding(self) -> Rounding:
        root_inflation = (self._norms * np.sqrt(self.variances())).max(axis=-1)
        return Rounding(EPSILON * root_inflation, sds_off(self.mean, self._norms**2))

    def accurate(self) -> np.ndarray:
        return sds_off(self.mean, self._norms**2) < MOST_SDS_OFF
