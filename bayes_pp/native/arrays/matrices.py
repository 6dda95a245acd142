"""The kernels of functions of matrices and series; see `Backend.kernel`.

Each has the name of its function. `given` holds the arguments end to end, and may be overwritten.
"""

import math
from typing import Any

import numpy as np

from bayes_pp.expr.matrices import WORK_PER_ROW
from bayes_pp.native.jit import primitive, vectorised
from bayes_pp.native.kernel import Floats, Integers, kernel
from bayes_pp.native.pointers import shifted

from .blas import LEFT, PLAIN, RIGHT, TRANSPOSED, UPPER, dgemm, dgeqrf, dgesv, dtrsm
from .dense import LAPACK_INVERTS_FROM, factorise, invert_from_factor


@primitive
def _fill(x: Any, size: int, value: float) -> None:
    for i in range(size):
        x[i] = value


@primitive
def _copy(source: Any, target: Any, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@primitive
def _set_to_identity(a: Any, n: int) -> None:
    _fill(a, n * n, 0.0)
    for i in range(n):
        a[i * n + i] = 1.0


@primitive
def _gauss_jordan(a: Any, right: Any, n: int) -> None:
    """Overwrite `right` by A⁻¹ times it, with partial pivoting. A is destroyed."""
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            best = i if abs(a[i * n + j]) > abs(a[best * n + j]) else best
        scale = 1 / a[best * n + j]
        for k in range(n):
            a[best * n + k], a[j * n + k] = a[j * n + k], a[best * n + k] * scale
            right[best * n + k], right[j * n + k] = right[j * n + k], right[best * n + k] * scale
        for i in range(n):
            times = a[i * n + j] if i != j else 0.0
            for k in range(n):
                a[i * n + k] -= times * a[j * n + k]
                right[i * n + k] -= times * right[j * n + k]


@kernel
def inverse(j: int, given: Floats, result: Floats, count: int, order: int) -> float:
    size = order * order
    pivots = shifted(given, count * size)
    for c in range(count):
        matrix = shifted(given, c * size)
        inverted = shifted(result, c * size)
        _set_to_identity(inverted, order)
        if order < LAPACK_INVERTS_FROM:
            _gauss_jordan(matrix, inverted, order)
        elif dgesv(order, order, matrix, order, pivots, inverted, order, 0):
            _fill(inverted, size, math.nan)
    return 0.0


@kernel
def definite_inverse(j: int, given: Floats, result: Floats, count: int, order: int) -> float:
    size = order * order
    for c in range(count):
        factor = shifted(given, c * size)
        inverted = shifted(result, c * size)
        if math.isnan(factorise(factor, order)):
            _fill(inverted, size, math.nan)
            continue
        invert_from_factor(factor, order)
        for row in range(order):
            for column in range(row + 1):
                inverted[row * order + column] = inverted[column * order + row] = factor[row * order + column]
    return 0.0


@kernel
def cholesky(j: int, given: Floats, result: Floats, count: int, order: int) -> float:
    size = order * order
    for c in range(count):
        matrix = shifted(given, c * size)
        factor = shifted(result, c * size)
        if math.isnan(factorise(matrix, order)):
            _fill(factor, size, math.nan)
            continue
        for row in range(order):
            for column in range(order):
                factor[row * order + column] = matrix[row * order + column] if column <= row else 0.0
    return 0.0


@kernel
def log_determinant(j: int, given: Floats, result: Floats, count: int, order: int) -> float:
    for c in range(count):
        result[c] = factorise(shifted(given, c * order * order), order)
    return 0.0


@kernel
def signed_log_determinant(j: int, given: Floats, result: Floats, count: int, order: int) -> float:
    """From A = Q R, where Q is a product of reflections, each of which turns the sign unless it is absent."""
    size = order * order
    reflections = shifted(given, count * size)
    for c in range(count):
        r = shifted(given, c * size)
        dgeqrf(order, order, r, order, reflections, shifted(reflections, order), WORK_PER_ROW * order, 0)
        sign = 1.0
        logarithm = 0.0
        for i in range(order):
            sign *= np.sign(r[i * order + i]) * (-1.0 if reflections[i] else 1.0)
            logarithm += math.log(abs(r[i * order + i]))
        result[2 * c] = sign
        result[2 * c + 1] = logarithm
    return 0.0


@kernel
def triangular_solve(
    j: int, given: Floats, result: Floats, count: int, order: int, columns: int, transposed: int
) -> float:
    _copy(shifted(given, count * order * order), result, count * order * columns)
    form = TRANSPOSED if transposed else PLAIN
    for c in range(count):
        lower = shifted(given, c * order * order)
        right = shifted(result, c * order * columns)
        dtrsm(RIGHT, UPPER, form, PLAIN, columns, order, 1.0, lower, order, right, columns)
    return 0.0


@kernel
def product(j: int, given: Floats, result: Floats, count: int, order: int, inner: int, columns: int) -> float:
    for c in range(count):
        left = shifted(given, c * order * inner)
        right = shifted(given, (count * order + c * columns) * inner)
        target = shifted(result, c * order * columns)
        dgemm(PLAIN, PLAIN, columns, order, inner, 1.0, right, columns, left, inner, 0.0, target, columns)
    return 0.0


@kernel
def mahalanobis(j: int, given: Floats, result: Floats, count: int, order: int) -> float:
    log_det = factorise(given, order)
    if math.isnan(log_det):
        _fill(result, count + 1, math.nan)
        return 0.0
    whitened = shifted(given, order * order)
    dtrsm(LEFT, UPPER, TRANSPOSED, PLAIN, order, count, 1.0, given, order, whitened, order)
    for c in range(count):
        total = 0.0
        for i in range(c * order, (c + 1) * order):
            total += whitened[i] * whitened[i]
        result[c] = total
    result[count] = log_det
    return 0.0


@vectorised
def _factorise_band(band: Any, order: int, width: int) -> float:
    """Overwrite Q by D on the diagonal and L below it, where Q = L D Lᵀ. Gives log det Q, or else NaN."""
    log_det = 0.0
    for i in range(order):
        column = shifted(band, i * width)
        if not column[0] > 0:
            return math.nan
        log_det += math.log(column[0])
        reach = min(width, order - i)
        for k in range(1, reach):
            multiplier = column[k] / column[0]
            later = shifted(column, k * width)
            for m in range(k, reach):
                later[m - k] -= multiplier * column[m]
            column[k] = multiplier
    return log_det


@kernel
def band_log_determinant(j: int, given: Floats, result: Floats, order: int, width: int) -> float:
    result[0] = _factorise_band(given, order, width)
    return 0.0


@kernel
def band_inverse(j: int, given: Floats, result: Floats, order: int, width: int) -> float:
    """Takahashi's equations, Z = D⁻¹ L⁻¹ + (I − Lᵀ) Z, give the inverse Z from the last row up."""
    if math.isnan(_factorise_band(given, order, width)):
        _fill(result, order * width, math.nan)
        return 0.0
    _fill(result, order * width, 0.0)
    for i in range(order - 1, -1, -1):
        reach = min(width, order - i)
        result[i * width] = 1 / given[i * width]
        for k in range(1, reach):
            total = 0.0
            for m in range(1, reach):
                total += given[i * width + m] * result[(i + min(k, m)) * width + abs(k - m)]
            result[i * width + k] = -total
            result[i * width] += given[i * width + k] * total
    return 0.0


@kernel
def recurrence(
    j: int,
    given: Floats,
    result: Floats,
    length: int,
    count: int,
    links: Integers,
    targets: Integers,
    sources: Integers,
) -> float:
    """The links come in an order in which each source is complete before it is read."""
    _copy(given, result, length)
    for k in range(count):
        result[targets[k]] += given[length + links[k]] * result[sources[k]]
    return 0.0


@kernel
def argsort(j: int, given: Floats, result: Floats, count: int, length: int) -> float:
    """Shell's sort, which needs no room of its own. Equal values are ordered by their positions."""
    for c in range(count):
        values = shifted(given, c * length)
        order = shifted(result, c * length)
        for i in range(length):
            order[i] = i
        gap = length
        while gap > 1:
            gap = (gap + 1) // 3
            for i in range(gap, length):
                value = values[i]
                position = order[i]
                k = i
                while k >= gap and (values[k - gap], order[k - gap]) > (value, position):
                    values[k] = values[k - gap]
                    order[k] = order[k - gap]
                    k -= gap
                values[k] = value
                order[k] = position
    return 0.0
