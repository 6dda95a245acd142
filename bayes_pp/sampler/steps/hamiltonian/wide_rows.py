"""Squares of sums over much of a block, such as a soft sum-to-zero constraint, kept out of its sparse matrix.

If w is standard normal without the square, then with −½ (r + v·w)² it has the mean −r v / (1 + v·v), and is
shrunk along v by 1 / √(1 + v·v). That gives a map from standard normal z to w. Several are applied in turn.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from bayes_pp.conjugacy.normal.design import designs
from bayes_pp.conjugacy.normal.quadratic import AffineProduct
from bayes_pp.expr.algebra import add
from bayes_pp.expr.rows import group_sum
from bayes_pp.native.arrays.solver import Solver
from bayes_pp.native.jit import vectorised
from bayes_pp.native.kernel import Floats, kernel, sequence
from bayes_pp.native.pointers import shifted
from bayes_pp.native.program import Store
from bayes_pp.native.routine import Buffer, Routine

WIDE_FROM = 32  # elements

# The kernel's tasks.
FIT, COLOUR, WHITEN, PULL_BACK = range(4)


def is_wide(product: AffineProduct) -> bool:
    width = sum(part.count(product.rows) for part in product.left.parts)
    return product.square and product.rows == 1 and width >= WIDE_FROM and product.weight.bounds[1] <= 0


class WideRows:
    """Once the `stores` are made and the solver has run, `fit` gives the log of the map's determinant."""

    def __init__(self, squares: Sequence[AffineProduct], spans: Mapping[str, slice], solver: Solver) -> None:
        n = solver.solution.size - 1
        self._count = len(squares)
        self._n = n
        self._solver = solver
        self._rows = Buffer(self._count * n)
        self._offsets = Buffer(self._count)
        self._work = Buffer(self._count * (n + 2))
        self.stores = []
        for k, square in enumerate(squares):
            root = (-2 * square.weight) ** 0.5
            entries = [
                group_sum(d.data * d.latent, d.column, len(d.row), n) for d in designs(square.left, 1, spans)
            ]
            self.stores.append(Store(self._rows.at(k * n), root * add(*entries), n))
            self.stores.append(Store(self._offsets.at(k), root * square.left.rest, 1))
        pulls = [solver.pulling_back(self._rows.at(k * n), self._work.at(k * n)) for k in range(self._count)]
        self.fit = sequence([*pulls, self.routine(FIT, self._work, self._work)])

    def routine(self, task: int, source: Buffer, result: Buffer) -> Routine:
        return _shrink(
            task=task,
            source=source,
            result=result,
            rows=self._rows,
            offsets=self._offsets,
            mean=self._solver.solution,
            directions=self._work,
            count=self._count,
            n=self._n,
        )


@kernel
def _shrink(
    _: int,
    task: int,
    source: Floats,
    result: Floats,
    rows: Floats,
    offsets: Floats,
    mean: Floats,
    directions: Floats,
    count: int,
    n: int,
) -> float:
    residuals = shifted(directions, count * n)
    squares = shifted(residuals, count)
    if task == FIT:
        log_determinant = 0.0
        for k in range(count):
            residuals[k] = offsets[k] + _dot(shifted(rows, k * n), mean, n)
        for k in range(count):
            v = shifted(directions, k * n)
            squares[k] = _dot(v, v, n)
            log_determinant -= 0.5 * math.log1p(squares[k])
            for later in range(k + 1, count):
                other = shifted(directions, later * n)
                overlap = _dot(other, v, n)
                residuals[later] -= overlap * residuals[k] / (1 + squares[k])
                _add(other, -_shrinkage(squares[k]) * overlap, v, n)
        return log_determinant

    for i in range(n):
        result[i] = source[i]
    for turn in range(count):
        k = count - 1 - turn if task == COLOUR else turn
        v = shifted(directions, k * n)
        centre = -residuals[k] / (1 + squares[k])
        along = _dot(result, v, n)
        if task == WHITEN:
            amount = (along - centre * squares[k]) / (1 + math.sqrt(1 + squares[k])) - centre
        else:
            amount = (centre if task == COLOUR else 0.0) - _shrinkage(squares[k]) * along
        _add(result, amount, v, n)
    return 0.0


@vectorised
def _shrinkage(square: float) -> float:
    """(1 − 1 / √(1 + s)) / s, in a form that holds at s = 0."""
    root = math.sqrt(1 + square)
    return 1 / (root * (1 + root))


@vectorised
def _dot(a: Any, b: Any, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@vectorised
def _add(target: Any, amount: float, v: Any, n: int) -> None:
    for i in range(n):
        target[i] += amount * v[i]
