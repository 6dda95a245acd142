"""Metropolis moves on two integers at once, which cross constraints that freeze each one alone."""

import math
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.rows import full
from bayes_pp.native import random
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel, sequence
from bayes_pp.native.pointers import call

from .step import CompiledStep, Context
from .target import TargetStep

MOVES_PER_SWEEP = 20
SWAP, PASS_ONE, RAISE_BOTH, LOWER_BOTH = range(4)  # together, a symmetric proposal


@dataclass(frozen=True, eq=False)
class PairMoves(TargetStep):
    description = "Metropolis moves on pairs"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        prepare, density = program.function(self.target.log_density, self.names)
        move = _move_pairs(
            rng=program.rng,
            density=density,
            values=program.values,
            positions=program.positions(self.names),
            lower=np.concatenate([full(v.lower, v.size) for v in self.variables]),
            upper=np.concatenate([full(v.upper, v.size) for v in self.variables]),
            n=self.target.size,
        )
        return CompiledStep(sequence([*prepare, move]))


@kernel
def _move_pairs(
    _: int,
    rng: RandomState,
    density: Callee,
    values: Floats,
    positions: Integers,
    lower: Floats,
    upper: Floats,
    n: int,
) -> float:
    current = call(density, 0)
    for _ in range(MOVES_PER_SWEEP):
        i = int(n * random.uniform(rng))
        k = (i + 1 + int((n - 1) * random.uniform(rng))) % n
        a = values[positions[i]]
        b = values[positions[k]]
        kind = int(4 * random.uniform(rng))
        first = b if kind == SWAP else a - 1 if kind == LOWER_BOTH else a + 1
        second = a if kind == SWAP else b + 1 if kind == RAISE_BOTH else b - 1
        if not (lower[i] <= first <= upper[i] and lower[k] <= second <= upper[k]):
            continue
        values[positions[i]] = first
        values[positions[k]] = second
        proposed = call(density, 0)
        if math.log(random.uniform(rng)) < proposed - current < math.inf:
            current = proposed
        else:
            values[positions[i]] = a
            values[positions[k]] = b
    return 0.0
