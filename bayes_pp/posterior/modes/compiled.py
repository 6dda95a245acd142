"""A density and its gradient in machine code, for those that NumPy would evaluate slowly."""

from functools import cached_property

import numpy as np

from bayes_pp.native.kernel import Callee, Floats, kernel, sequence
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Buffer

from .newton import possible
from .target import Differentiable

POINTS_AT_ONCE = 64  # Ctrl-C is heard between batches


class Compiled:
    """Each form is compiled when it is first used. The derivatives must be known."""

    def __init__(self, density: Differentiable) -> None:
        self._density = density
        self._dimension = sum(axis.size for axis in density.axes)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return possible(self._value(points.reshape(-1, self._dimension)).reshape(points.shape[:-1]))

    def gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        results = self._value_and_slopes(points)
        return results[:, 0], results[:, 1:]

    @cached_property
    def _value(self) -> "_Batched":
        return _Batched(self._density, slopes=False)

    @cached_property
    def _value_and_slopes(self) -> "_Batched":
        return _Batched(self._density, slopes=True)


class _Batched:
    """From points to a row for each: the log-density, and then the gradient if it is wanted."""

    def __init__(self, density: Differentiable, slopes: bool) -> None:
        program = Program(density.axes)
        dimension = program.values.size
        self._width = 1 + dimension if slopes else 1
        row = Buffer(self._width)
        stores = [Store(row.at(0), density.total, 1)]
        if slopes:
            for axis, slope in zip(density.axes, density.slopes, strict=True):
                stores.append(Store(row.at(1 + program.state[axis.name].offset), slope, axis.size))
        self._points = Buffer(POINTS_AT_ONCE * dimension)
        self._rows = Buffer(POINTS_AT_ONCE * self._width)
        self._routine = _at_each_point(
            compute=sequence(program.store(stores)),
            points=self._points,
            values=program.values,
            dimension=dimension,
            row=row,
            rows=self._rows,
            width=self._width,
        )
        self._memory = Memory(Layout([self._routine]))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        results = np.empty((len(points), self._width))
        for start in range(0, len(points), POINTS_AT_ONCE):
            batch = points[start : start + POINTS_AT_ONCE]
            self._memory[self._points][: batch.size] = batch.ravel()
            self._memory.run(self._routine, len(batch))
            results[start : start + len(batch)] = self._memory[self._rows].reshape(-1, self._width)[
                : len(batch)
            ]
        return results


@kernel
def _at_each_point(
    count: int,
    compute: Callee,
    points: Floats,
    values: Floats,
    dimension: int,
    row: Floats,
    rows: Floats,
    width: int,
) -> float:
    for point in range(count):
        for i in range(dimension):
            values[i] = points[point * dimension + i]
        call(compute, 0)
        for i in range(width):
            rows[point * width + i] = row[i]
    return 0.0
