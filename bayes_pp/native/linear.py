"""Kernels for matrices: the sparse factorisation of a Gaussian block, and small dense operations."""

import math
from typing import Any

import numpy as np

from .cholesky import Pattern
from .dense import LEAST_PIVOT, factorise
from .jit import primitive, vectorised
from .pointers import shifted, unpack
from .positional import kernel
from .routine import Argument, Buffer, Routine


class Solver:
    """The buffers of one Gaussian block. Fill `given` with precision and shift, and run `solve`."""

    def __init__(self, pattern: Pattern) -> None:
        n, none = pattern.size, np.zeros(0, dtype=np.int64)
        self.given, self.solution = Buffer(pattern.length + n), Buffer(n + 1)
        self.factors, self.work = Buffer(pattern.length + n), Buffer(len(pattern.rest))
        self.layout: tuple[Argument, ...] = (
            n, len(pattern.pivots), len(pattern.rest),
            pattern.pivots, pattern.starts, pattern.other, pattern.rest,
        )  # fmt: skip
        targets = np.concatenate([none, *[step.target for step in pattern.rounds]])
        last = Buffer(pattern.length + n, fill=np.nan)
        self.solve: Routine = _solve(
            self.given, last, self.factors, self.solution, self.work, targets, *self.layout
        )


@vectorised
def back_substitute(
    factors: Any,
    x: Any,
    work: Any,
    n: int,
    count: int,
    m: int,
    pivots: Any,
    starts: Any,
    other: Any,
    rest: Any,
) -> None:
    """Solve Lᵀ x = b in place, where the dense part of b comes in `work` and the rest in x."""
    dense = shifted(factors, n + starts[count])
    for i in range(m - 1, -1, -1):
        x[rest[i]] = value = work[i] / dense[i * m + i]
        for k in range(i):
            work[k] -= dense[i * m + k] * value
    for p in range(count - 1, -1, -1):
        value = x[pivots[p]]
        a = starts[p]
        while a < starts[p + 1]:  # a `while`, as these few entries are not worth vectorising
            value -= factors[n + a] * x[other[a]]
            a += 1
        x[pivots[p]] = value


@kernel
def _solve(args: Any, _: int) -> float:
    """Leaves 1 / pivot and the columns of L in `factors`, and the mean and log-determinant in `x`."""
    given, last, factors, x, work, targets, n, count, m, pivots, starts, other, rest = unpack(
        args, "FFFFFInnnIIII"
    )
    length = n + starts[count] + m * m
    changed = False
    for i in range(length + n):
        changed |= given[i] != last[i]
    if not changed:
        return 0.0
    for i in range(length + n):
        last[i] = factors[i] = given[i]
    shift, dense = shifted(factors, length), shifted(factors, n + starts[count])
    log_determinant, product, update, good = 0.0, 1.0, 0, True
    for p in range(count):
        k, first = pivots[p], n + starts[p]
        pivot = factors[k]
        good &= pivot > LEAST_PIVOT * abs(given[k])
        factors[k] = inverse = 1 / pivot
        x[k] = solved = shift[k] * inverse
        a = first
        while a < n + starts[p + 1]:
            entry = factors[a]
            factors[a] = entry * inverse
            shift[other[a - n]] -= entry * solved
            b = first
            while b <= a:
                factors[targets[update]] -= entry * factors[b]
                update, b = update + 1, b + 1
            a += 1
        product *= pivot
        if not 1e-100 < product < 1e100:  # one logarithm for many pivots
            log_determinant, product = log_determinant + math.log(product), 1.0
    log_determinant += math.log(product) + factorise(dense, m)
    for i in range(m):
        good &= dense[i * m + i] ** 2 > LEAST_PIVOT * abs(given[n + starts[count] + i * m + i])
        work[i] = (shift[rest[i]] - _dot(shifted(dense, i * m), work, i)) / dense[i * m + i]
    back_substitute(factors, x, work, n, count, m, pivots, starts, other, rest)
    x[n] = log_determinant if good else math.nan
    return 0.0


@vectorised
def _dot(a: Any, b: Any, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@primitive
def _invert(a: Any, inverse: Any, n: int) -> None:
    """Gauss-Jordan with partial pivoting; `a` is destroyed."""
    for i in range(n * n):
        inverse[i] = 1.0 if i % (n + 1) == 0 else 0.0
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            best = i if abs(a[i * n + j]) > abs(a[best * n + j]) else best
        scale = 1 / a[best * n + j]
        for k in range(n):
            a[best * n + k], a[j * n + k] = a[j * n + k], a[best * n + k] * scale
            inverse[best * n + k], inverse[j * n + k] = inverse[j * n + k], inverse[best * n + k] * scale
        for i in range(n):
            times = a[i * n + j] if i != j else 0.0
            for k in range(n):
                a[i * n + k] -= times * a[j * n + k]
                inverse[i * n + k] -= times * inverse[j * n + k]


@kernel
def _inverse(args: Any, _: int) -> float:
    matrices, result, count, n = unpack(args, "FFnn")
    for c in range(count):
        _invert(shifted(matrices, c * n * n), shifted(result, c * n * n), n)
    return 0.0


@kernel
def _cholesky(args: Any, _: int) -> float:
    matrices, result, count, n = unpack(args, "FFnn")
    for c in range(count):
        poison = 0 * factorise(shifted(matrices, c * n * n), n)
        for i in range(n * n):
            result[c * n * n + i] = poison + (matrices[c * n * n + i] if i % n <= i // n else 0.0)
    return 0.0


@kernel
def _log_determinant(args: Any, _: int) -> float:
    matrices, result, count, n = unpack(args, "FFnn")
    for c in range(count):
        result[c] = factorise(shifted(matrices, c * n * n), n)
    return 0.0


MATRIX_KERNELS = {"inverse": _inverse, "cholesky": _cholesky, "log_determinant": _log_determinant}
