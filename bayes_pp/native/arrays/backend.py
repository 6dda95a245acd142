"""How compiled code computes a function of whole arrays: the `Backend` that `Function.native` is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_pp.expr.functions import Function
from bayes_pp.expr.rows import substitution, take
from bayes_pp.expr.series.loops import Loop
from bayes_pp.native.kernel import Callee, Floats, kernel, sequence
from bayes_pp.native.pointers import call
from bayes_pp.native.routine import Argument, Buffer, Callback, View

from . import matrices
from .cholesky import Pattern
from .solver import Solver

if TYPE_CHECKING:
    from bayes_pp.native.program import Program


class Wired(NamedTuple):
    """Fill the `inputs`, which the routine may overwrite, and run it; then `result` holds the value."""

    routine: Argument
    inputs: list[Buffer | View]
    result: Buffer | View


@dataclass(frozen=True)
class Backend:
    program: Program

    def kernel(self, function: Function, name: str, spare: int = 0, **constants: int | np.ndarray) -> Wired:
        *starts, end = accumulate(function.sizes, initial=0)
        given = Buffer(end + spare)
        result = Buffer(function.size)
        routine = getattr(matrices, name)(given=given, result=result, **constants)
        return Wired(routine, [given.at(start) for start in starts], result)

    def sparse_solve(self, pattern: Pattern) -> Wired:
        solver = self.program.solver(pattern)
        return Wired(solver.solve, [solver.given, solver.given.at(pattern.length)], solver.solution)

    def selected_inverse(self, pattern: Pattern) -> Wired:
        solver = Solver(pattern)  # of its own, so that the block's mean stays for its draw
        result = Buffer(pattern.size + pattern.length)
        routine = sequence([solver.solve, solver.inverting(result)])
        return Wired(routine, [solver.given, solver.given.at(pattern.length)], result)

    def loop(self, function: Loop) -> Wired:
        """The step is compiled like any expression, reading the whole arrays at the place of a counter."""
        from bayes_pp.native.program import Store  # the program in its turn asks this backend for code

        program = self.program
        step = function.step
        counter = program.temporary(1)
        series = program.temporary(function.size)
        inputs = [program.temporary(size) for size in function.sizes[1:]]
        windows = function.windows(series, inputs)
        at_counter = {}
        for unknown in (step.past, *function.inputs):
            source, stride = windows[unknown.name]
            at_counter[unknown.name] = take(source, stride * counter + np.arange(unknown.size))
        latest = Buffer(step.width)
        body = substitution(at_counter)(step.body)
        routine = _run_loop(
            step=sequence(program.copying([Store(latest, body, step.width)])),
            counter=program.state[counter.name],
            latest=latest,
            series=program.state[series.name],
            start=step.past.size,
            width=step.width,
            count=step.count,
        )
        return Wired(routine, [program.state[x.name] for x in (series, *inputs)], program.state[series.name])

    def callback(self, function: Function, compute: Callable[..., np.ndarray]) -> Wired:
        inputs = [Buffer(size) for size in function.sizes]
        result = Buffer(function.size)

        def run(*arrays: np.ndarray) -> None:
            *arguments, target = arrays
            with np.errstate(all="ignore"):
                target[:] = compute(*arguments)

        return Wired(Callback(run, (*inputs, result)), [*inputs], result)


@kernel
def _run_loop(
    j: int, step: Callee, counter: Floats, latest: Floats, series: Floats, start: int, width: int, count: int
) -> float:
    for t in range(count):
        counter[0] = t
        call(step, 0)
        for i in range(width):
            series[start + t * width + i] = latest[i]
    return 0.0
