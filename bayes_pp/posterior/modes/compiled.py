"""A density and its gradient in machine code, for those that NumPy would evaluate slowly."""

from collections.abc import Sequence

import numpy as np

from bayes_pp.graph.factors import Variable
from bayes_pp.graph.terms import Term
from bayes_pp.native.gradient import Differentiated
from bayes_pp.native.kernel import Callee, Floats, kernel
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine

from .newton import possible

POINTS_AT_ONCE = 64  # Ctrl-C is heard between batches


class Compiled:
    """Raises NoDerivative if the gradient cannot be written down."""

    def __init__(self, terms: Sequence[Term], axes: Sequence[Variable]) -> None:
        program = Program(axes)
        self._dimension = program.values.size
        gradient = Buffer(self._dimension)
        compiled = Differentiated(terms, axes).compile(program, gradient)
        self._points = Buffer(POINTS_AT_ONCE * self._dimension)
        self._rows = Buffer(POINTS_AT_ONCE * (1 + self._dimension))
        self._value, self._both = (
            _at_each_point(
                density=compiled.density,
                differentiate=compiled.gradient,
                with_gradient=with_gradient,
                points=self._points,
                values=program.values,
                dimension=self._dimension,
                gradient=gradient,
                rows=self._rows,
            )
            for with_gradient in (0, 1)
        )
        self._memory = Memory(Layout([*compiled.prepare, self._value, self._both]))
        for routine in compiled.prepare:
            self._memory.run(routine)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        values = self._run(self._value, points.reshape(-1, self._dimension))[:, 0]
        return possible(values.reshape(points.shape[:-1]))

    def gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        results = self._run(self._both, points)
        return results[:, 0], results[:, 1:]

    def _run(self, routine: Routine, points: np.ndarray) -> np.ndarray:
        rows = self._memory[self._rows].reshape(POINTS_AT_ONCE, -1)
        results = np.empty((len(points), rows.shape[1]))
        for start in range(0, len(points), POINTS_AT_ONCE):
            batch = points[start : start + POINTS_AT_ONCE]
            self._memory[self._points][: batch.size] = batch.ravel()
            self._memory.run(routine, len(batch))
            results[start : start + len(batch)] = rows[: len(batch)]
        return results


@kernel
def _at_each_point(
    count: int,
    density: Callee,
    differentiate: Callee,
    with_gradient: int,
    points: Floats,
    values: Floats,
    dimension: int,
    gradient: Floats,
    rows: Floats,
) -> float:
    """Each point gets a row: the log-density, and then the gradient."""
    for point in range(count):
        for i in range(dimension):
            values[i] = points[point * dimension + i]
        row = point * (1 + dimension)
        rows[row] = call(density, 0)
        if with_gradient:
            call(differentiate, 0)
            for i in range(dimension):
                rows[row + 1 + i] = gradient[i]
    return 0.0
