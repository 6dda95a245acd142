"""How compiled code computes a function of whole arrays: the `Backend` that `Function.native` is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.functions import Function

from .cholesky import Pattern
from .linear import MATRIX_KERNELS
from .routine import Argument, Buffer, Callback, View
from .solver import Solver


class Wired(NamedTuple):
    """Fill the `inputs`, which the routine may overwrite, and run it; then `result` holds the value."""

    routine: Argument
    inputs: list[Buffer | View]
    result: Buffer


@dataclass(frozen=True)
class Backend:
    """`solver` gives the one Solver that a program keeps for a pattern."""

    solver: Callable[[Pattern], Solver]

    def kernel(self, function: Function, name: str, *constants: int | np.ndarray) -> Wired:
        inputs = [Buffer(size) for size in function.sizes]
        result = Buffer(function.size)
        return Wired(MATRIX_KERNELS[name](*inputs, result, *constants), [*inputs], result)

    def sparse_solve(self, pattern: Pattern) -> Wired:
        solver = self.solver(pattern)
        return Wired(solver.solve, [solver.given, solver.given.at(pattern.length)], solver.solution)

    def callback(self, function: Function, compute: Callable[..., np.ndarray]) -> Wired:
        inputs = [Buffer(size) for size in function.sizes]
        result = Buffer(function.size)

        def run(*arrays: np.ndarray) -> None:
            *arguments, target = arrays
            with np.errstate(all="ignore"):
                target[:] = compute(*arguments)

        return Wired(Callback(run, (*inputs, result)), [*inputs], result)
