"""A density and its gradient in machine code, for those that NumPy would evaluate slowly."""

from collections.abc import Sequence

import numpy as np

from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable
from bayes_pp.native.codegen.tape import Tape
from bayes_pp.native.kernel import Callee, Floats, kernel, sequence
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Buffer, Routine

from .newton import possible

POINTS_AT_ONCE = 64  # Ctrl-C is heard between batches


class Compiled:
    """Raises NoDerivative if the gradient cannot be written down."""

    def __init__(self, log_density: Expr, axes: Sequence[Variable]) -> None:
        tape = Tape(axis.name for axis in axes)
        value = tape.record(log_density)
        slopes = tape.gradient(log_density, [axis.unknown for axis in axes])
        program = Program(axes)
        self._dimension = program.values.size
        prepare, (for_value, for_slopes) = program.loops(tape, [[value], slopes])

        row = Buffer(1 + self._dimension)  # the log-density, and then the gradient
        places = [row.at(1 + program.state[axis.name].offset) for axis in axes]
        stores = [
            Store(place, slope, axis.size) for place, slope, axis in zip(places, slopes, axes, strict=True)
        ]
        value_alone = [*for_value, *program.copying([Store(row.at(0), value, 1)])]
        self._points = Buffer(POINTS_AT_ONCE * self._dimension)
        self._rows = Buffer(POINTS_AT_ONCE * row.size)
        self._value, self._both = (
            _at_each_point(
                compute=sequence(routines),
                points=self._points,
                values=program.values,
                dimension=self._dimension,
                row=row,
                rows=self._rows,
            )
            for routines in (value_alone, [*value_alone, *for_slopes, *program.copying(stores)])
        )
        self._memory = Memory(Layout([*prepare, self._value, self._both]))
        for routine in prepare:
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
    count: int, compute: Callee, points: Floats, values: Floats, dimension: int, row: Floats, rows: Floats
) -> float:
    for point in range(count):
        for i in range(dimension):
            values[i] = points[point * dimension + i]
        call(compute, 0)
        for i in range(1 + dimension):
            rows[point * (1 + dimension) + i] = row[i]
    return 0.0
