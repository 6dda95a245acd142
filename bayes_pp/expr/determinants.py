"""Determinants of any square matrices, and of large sparse ones without a dense factorisation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from .algebra import factors, mul, summands
from .functions import Backend, Function
from .matrices import (
    MatrixFunction,
    common_scale,
    diagonals,
    inverse,
    log_determinant,
    lower_factors,
    nonzero_pattern,
    transpose,
)
from .nodes import Const, Expr
from .rows import full, placed, take, whole
from .tensors import Tensor, exp, log, tensor

# A band this narrow costs no more at each state than a sum of logarithms of eigenvalues.
NARROW_BAND = 4
# Beyond this share of the order, LAPACK's dense factorisation is as quick as ours within the band.
WIDEST_SHARE = 0.2


class SignedLogDeterminant(MatrixFunction):
    """For each matrix, the sign of its determinant and then the logarithm of its size."""

    name = "signed_log_determinant"

    @property
    def size(self) -> int:
        return 2 * self.count

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        pairs = np.stack(np.linalg.slogdet(self.unflattened(*arguments)), axis=-1)
        return pairs.reshape(*pairs.shape[:-2], self.size)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        of_logarithm = Tensor(cotangent, (self.count, 1, 2))[..., 1:]
        return ((of_logarithm * transpose(inverse(self.stack(arguments[0])))).expr,)


def determinant(matrix: Tensor) -> Tensor:
    """Its logarithm simplifies, and so does not overflow."""
    order = matrix.shape[-1]
    function = SignedLogDeterminant(matrix.size // order**2, order)
    pairs = Tensor(whole(function, matrix.expr), (*matrix.shape[:-2], 2))
    return pairs[..., 0] * exp(pairs[..., 1])


@dataclass(frozen=True)
class BandFunction(Function):
    """Of a positive-definite matrix Q, given as its band: Q[i + k, i] is at i × `width` + k."""

    order: int
    width: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.order * self.width,)

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.kernel(self, self.name, order=self.order, width=self.width)

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        [bands] = arguments
        result = np.full((*bands.shape[:-1], self.size), np.nan)
        for state in np.ndindex(bands.shape[:-1]):
            factor, failure = scipy.linalg.lapack.dpbtrf(bands[state].reshape(-1, self.width).T, lower=True)
            if not failure:
                result[state] = self.of_factor(factor)
        return result

    def of_factor(self, factor: np.ndarray) -> np.ndarray:
        """The result, from the Cholesky factor in LAPACK's banded form."""
        raise NotImplementedError


class BandInverse(BandFunction):
    """The same band of the inverse."""

    name = "band_inverse"

    @property
    def size(self) -> int:
        return self.sizes[0]

    def of_factor(self, factor: np.ndarray) -> np.ndarray:
        inverse = scipy.linalg.lapack.dpbtrs(factor, np.eye(self.order, order="F"), lower=True)[0]
        column = np.arange(self.order)[:, None]
        return np.pad(inverse, ((0, self.width), (0, 0)))[column + np.arange(self.width), column].ravel()


class BandLogDeterminant(BandFunction):
    name = "band_log_determinant"

    @property
    def size(self) -> int:
        return 1

    def of_factor(self, factor: np.ndarray) -> np.ndarray:
        return 2 * np.log(factor[0]).sum()

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        times_present = np.tile(np.where(np.arange(self.width), 2.0, 1.0), self.order)
        return (times_present * cotangent * whole(BandInverse(self.order, self.width), *arguments),)


def sparse_log_determinant(matrix: Tensor) -> Tensor:
    """Of one symmetric matrix; NaN unless it is positive definite."""
    order = matrix.shape[-1]
    if scaled := common_scale(matrix):
        return order * log(scaled[0]) + sparse_log_determinant(scaled[1])
    if matrix.constant is not None:
        return log_determinant(matrix)
    rows, columns = np.nonzero(np.tril(nonzero_pattern(matrix)))
    links = scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), (order, order))
    rank = np.argsort(reverse_cuthill_mckee(links))
    offsets = np.abs(rank[rows] - rank[columns])
    width = int(offsets.max(initial=0)) + 1
    if width > NARROW_BAND and (by_eigenvalues := _of_two_matrices(matrix)):
        return by_eigenvalues
    if width > WIDEST_SHARE * order:
        return log_determinant(matrix)
    places = np.minimum(rank[rows], rank[columns]) * width + offsets
    band = placed(take(matrix.expr, rows * order + columns), places, order * width)
    return Tensor(whole(BandLogDeterminant(order, width), band), ())


def _of_two_matrices(matrix: Tensor) -> Tensor | None:
    """For a A + b B, with data A and B: log det A + Σ log(a + b λ) over the eigenvalues λ of A⁻¹ B."""
    parts = []
    for summand in summands(matrix.expr):
        data = mul(*[factor for factor in factors(summand) if isinstance(factor, Const)])
        weight = mul(*[factor for factor in factors(summand) if not isinstance(factor, Const)])
        if weight.size > 1 or not isinstance(data, Const):
            return None
        parts.append((Tensor(weight, ()), full(data.values, matrix.size).reshape(matrix.shape[-2:])))
    if len(parts) != 2:
        return None
    for (a, first), (b, second) in (parts, parts[::-1]):
        of_first = 2 * np.log(diagonals(lower_factors(first))).sum()
        if np.isfinite(of_first):
            return of_first + log(a + b * tensor(scipy.linalg.eigvalsh(second, first))).sum()
    return None
