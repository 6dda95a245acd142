"""A Gaussian block in compiled code: its sparse factorisation, and the change of variables that it gives.

The precision is Q = R Rᵀ, where R is lower triangular in the order of elimination. With the mean m,
x = m + R⁻ᵀ z turns standard normal z into the block's x. The `factors` hold R in three parts: for each
eliminated pivot √d on the diagonal, as 1 / √d; its column, divided by √d; and the dense rest.
"""

import math
from typing import Any

import numpy as np

from bayes_pp.expr.matrices import LEAST_PIVOT
from bayes_pp.native.jit import vectorised
from bayes_pp.native.kernel import Floats, Integers, kernel
from bayes_pp.native.pointers import shifted
from bayes_pp.native.routine import Buffer, Place, Routine

from .cholesky import Pattern
from .dense import factorise, invert_from_factor

# A pivot this far below its diagonal entry keeps only four digits, and is close to being refused.
SMALL_PIVOT = 1e-12
# What a solver counts, in its `tally`.
SOLVES, NEARLY_SINGULAR, SINGULAR = range(3)
# A product of pivots within these bounds needs no logarithm yet.
SMALLEST_PRODUCT = 1e-100
LARGEST_PRODUCT = 1e100


class Solver:
    """Fill `given` with the precision and then the shift, and run `solve`.

    `solution` then holds the mean and, last, the log-determinant, which is NaN if the matrix is singular.
    """

    def __init__(self, pattern: Pattern) -> None:
        self.given = Buffer(pattern.length + pattern.size)
        self.solution = Buffer(pattern.size + 1)
        self.tally = Buffer(3, dtype=np.int64)
        self._factors: dict[str, Any] = {
            "factors": Buffer(pattern.length + pattern.size),
            "work": Buffer(pattern.size + len(pattern.rest)),
            "n": pattern.size,
            "count": len(pattern.pivots),
            "m": len(pattern.rest),
            "pivots": pattern.pivots,
            "starts": pattern.starts,
            "other": pattern.other,
            "rest": pattern.rest,
        }
        self._targets = np.concatenate(
            [np.zeros(0, dtype=np.int64), *[step.target for step in pattern.rounds]]
        )
        self.solve = _solve(
            given=self.given,
            last=Buffer(self.given.size, fill=np.nan),
            solution=self.solution,
            targets=self._targets,
            tally=self.tally,
            **self._factors,
        )

    def colouring(self, z: Place, values: Place, positions: np.ndarray) -> Routine:
        """Set x = m + R⁻ᵀ z, at these positions of `values`. It gives NaN if the matrix was singular."""
        return _colour(z=z, values=values, positions=positions, mean=self.solution, **self._factors)

    def whitening(self, z: Place, values: Place, positions: np.ndarray) -> Routine:
        """Set z = Rᵀ (x − m)."""
        return _whiten(z=z, values=values, positions=positions, mean=self.solution, **self._factors)

    def pulling_back(self, gradient: Place, force: Place) -> Routine:
        """Turn a gradient in x into one in z: force = R⁻¹ gradient."""
        return _pull_back(gradient=gradient, force=force, **self._factors)

    def inverting(self, result: Place) -> Routine:
        """Write the mean, and then the entries of Q⁻¹ that lie in the pattern, stored alike."""
        return _invert(
            result=result,
            mean=self.solution,
            targets=self._targets,
            updates=len(self._targets),
            **self._factors,
        )


@vectorised
def _forward(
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
    """Replace x by R⁻¹ x."""
    for p in range(count):
        value = x[pivots[p]]
        x[pivots[p]] = value * factors[pivots[p]]
        a = starts[p]
        while a < starts[p + 1]:  # a `while`, as these few entries are not worth vectorising
            x[other[a]] -= factors[n + a] * value
            a += 1
    dense = shifted(factors, n + starts[count])
    for i in range(m):
        value = x[rest[i]]
        for k in range(i):
            value -= dense[i * m + k] * work[k]
        x[rest[i]] = work[i] = value / dense[i * m + i]


@vectorised
def _backward(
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
    """Replace x by R⁻ᵀ x."""
    dense = shifted(factors, n + starts[count])
    for i in range(m):
        work[i] = x[rest[i]]
    for i in range(m - 1, -1, -1):
        x[rest[i]] = value = work[i] / dense[i * m + i]
        for k in range(i):
            work[k] -= dense[i * m + k] * value
    for p in range(count - 1, -1, -1):
        value = x[pivots[p]] * factors[pivots[p]]
        a = starts[p]
        while a < starts[p + 1]:
            value -= factors[n + a] * x[other[a]]
            a += 1
        x[pivots[p]] = value


@kernel
def _solve(
    _: int,
    given: Floats,
    last: Floats,
    solution: Floats,
    targets: Integers,
    tally: Integers,
    factors: Floats,
    work: Floats,
    n: int,
    count: int,
    m: int,
    pivots: Integers,
    starts: Integers,
    other: Integers,
    rest: Integers,
) -> float:
    dense_start = n + starts[count]
    length = dense_start + m * m
    changed = False
    for i in range(length + n):
        changed |= given[i] != last[i]
    if not changed:
        return 0.0
    for i in range(length + n):
        last[i] = factors[i] = given[i]

    log_determinant = 0.0
    product = 1.0
    smallest = 1.0  # of the pivots, each as a share of its diagonal entry
    update = 0
    for p in range(count):
        pivot = factors[pivots[p]]
        if not pivot >= smallest * given[pivots[p]]:
            smallest = pivot / given[pivots[p]]
        inverse = 1 / pivot
        factors[pivots[p]] = math.sqrt(inverse)
        first = a = n + starts[p]
        while a < n + starts[p + 1]:
            entry = factors[a]
            factors[a] = entry * inverse
            b = first
            while b <= a:
                factors[targets[update]] -= entry * factors[b]
                update += 1
                b += 1
            a += 1
        product *= pivot
        if not SMALLEST_PRODUCT < product < LARGEST_PRODUCT:
            log_determinant += math.log(product)
            product = 1.0
    dense = shifted(factors, dense_start)
    log_determinant += math.log(product) + factorise(dense, m)
    for i in range(m):
        smallest = min(smallest, dense[i * m + i] ** 2 / given[dense_start + i * m + i])

    for i in range(n):
        solution[i] = given[length + i]
    _forward(factors, solution, work, n, count, m, pivots, starts, other, rest)
    _backward(factors, solution, work, n, count, m, pivots, starts, other, rest)
    regular = smallest > LEAST_PIVOT and abs(log_determinant) < math.inf
    solution[n] = log_determinant if regular else math.nan
    tally[SOLVES] += 1
    tally[NEARLY_SINGULAR] += regular and smallest < SMALL_PIVOT
    tally[SINGULAR] += not regular
    return 0.0


@kernel
def _colour(
    _: int,
    z: Floats,
    values: Floats,
    positions: Integers,
    mean: Floats,
    factors: Floats,
    work: Floats,
    n: int,
    count: int,
    m: int,
    pivots: Integers,
    starts: Integers,
    other: Integers,
    rest: Integers,
) -> float:
    x = shifted(work, m)
    for i in range(n):
        x[i] = z[i]
    _backward(factors, x, work, n, count, m, pivots, starts, other, rest)
    for i in range(n):
        values[positions[i]] = mean[i] + x[i]
    return math.nan if math.isnan(mean[n]) else 0.0


@kernel
def _pull_back(
    _: int,
    gradient: Floats,
    force: Floats,
    factors: Floats,
    work: Floats,
    n: int,
    count: int,
    m: int,
    pivots: Integers,
    starts: Integers,
    other: Integers,
    rest: Integers,
) -> float:
    for i in range(n):
        force[i] = gradient[i]
    _forward(factors, force, work, n, count, m, pivots, starts, other, rest)
    return 0.0


@kernel
def _whiten(
    _: int,
    z: Floats,
    values: Floats,
    positions: Integers,
    mean: Floats,
    factors: Floats,
    work: Floats,
    n: int,
    count: int,
    m: int,
    pivots: Integers,
    starts: Integers,
    other: Integers,
    rest: Integers,
) -> float:
    for i in range(n):
        z[i] = values[positions[i]] - mean[i]
    for p in range(count):
        value = z[pivots[p]]
        a = starts[p]
        while a < starts[p + 1]:
            value += factors[n + a] * z[other[a]]
            a += 1
        z[pivots[p]] = value / factors[pivots[p]]
    dense = shifted(factors, n + starts[count])
    for i in range(m):
        value = z[rest[i]]
        work[i] = 0.0
        for k in range(i + 1):
            work[k] += dense[i * m + k] * value
    for i in range(m):
        z[rest[i]] = work[i]
    return 0.0


@kernel
def _invert(
    _: int,
    result: Floats,
    mean: Floats,
    targets: Integers,
    updates: int,
    factors: Floats,
    work: Floats,
    n: int,
    count: int,
    m: int,
    pivots: Integers,
    starts: Integers,
    other: Integers,
    rest: Integers,
) -> float:
    """Takahashi's recursion, from the dense rest back to the first pivot."""
    for i in range(n):
        result[i] = mean[i] + 0 * mean[n]  # NaN if the matrix is singular
    inverse = shifted(result, n)
    dense_start = n + starts[count]
    for i in range(dense_start + m * m):
        inverse[i] = factors[i] if i >= dense_start else 0.0
    invert_from_factor(shifted(inverse, dense_start), m)
    update = updates
    for p in range(count - 1, -1, -1):
        first = n + starts[p]
        last = n + starts[p + 1] - 1
        for a in range(last, first - 1, -1):
            for b in range(a, first - 1, -1):
                update -= 1
                inverse[a] -= inverse[targets[update]] * factors[b]
                if b < a:
                    inverse[b] -= inverse[targets[update]] * factors[a]
        variance = factors[pivots[p]] ** 2
        for a in range(first, last + 1):
            variance -= factors[a] * inverse[a]
        inverse[pivots[p]] = variance
    return 0.0
