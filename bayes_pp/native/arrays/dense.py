"""The Cholesky factor and the inverse of a dense matrix for compiled code, on flat storage by rows."""

import math
from typing import Any

from bayes_pp.expr.matrices import LEAST_PIVOT
from bayes_pp.native.jit import primitive, vectorised

from .blas import UPPER, dpotrf, dpotri

# From this order on, LAPACK's blocks outweigh the cost of calling it.
LAPACK_FROM = 48
LAPACK_INVERTS_FROM = 12


@vectorised
def factorise(a: Any, order: int) -> float:
    """Overwrite the lower triangle by its Cholesky factor. Gives the log-determinant, or else NaN."""
    return _by_columns(a, order) if order < LAPACK_FROM else _by_lapack(a, order)


@vectorised
def _by_columns(a: Any, order: int) -> float:
    """The entries of a column do not wait for each other."""
    log_determinant = 0.0
    for j in range(order):
        row = j * order
        pivot = a[row + j]
        for k in range(j):
            pivot -= a[row + k] * a[row + k]
        if not pivot > LEAST_PIVOT * abs(a[row + j]):
            return math.nan
        log_determinant += math.log(pivot)
        a[row + j] = root = math.sqrt(pivot)
        for i in range(j + 1, order, 2):  # two rows share each pass; an odd last one is done twice
            upper = i * order
            lower = min(i + 1, order - 1) * order
            first = a[upper + j]
            second = a[lower + j]
            for k in range(j):
                first -= a[upper + k] * a[row + k]
                second -= a[lower + k] * a[row + k]
            a[upper + j] = first / root
            a[lower + j] = second / root
    return log_determinant


@vectorised
def _by_lapack(a: Any, order: int) -> float:
    if dpotrf(UPPER, order, a, order, 0):
        return math.nan
    log_determinant = 0.0
    for j in range(order):
        row = j * order
        entry = 0.0  # the diagonal entry that was overwritten
        for k in range(j + 1):
            entry += a[row + k] * a[row + k]
        pivot = a[row + j] * a[row + j]
        if not pivot > LEAST_PIVOT * entry:
            return math.nan
        log_determinant += math.log(pivot)
    return log_determinant


@primitive
def invert_from_factor(a: Any, n: int) -> None:
    """Overwrite the lower triangle L by that of (L Lᵀ)⁻¹."""
    if n >= LAPACK_INVERTS_FROM:
        dpotri(UPPER, n, a, n, 0)
        return
    for i in range(n):  # L becomes M = L⁻¹
        a[i * n + i] = 1 / a[i * n + i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += a[i * n + k] * a[k * n + j]
            a[i * n + j] = -total * a[i * n + i]
    for i in range(n):  # M becomes Mᵀ M
        for j in range(i + 1):
            total = 0.0
            for k in range(i, n):
                total += a[k * n + i] * a[k * n + j]
            a[i * n + j] = total
