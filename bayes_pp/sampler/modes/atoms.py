"""Jumps of a count to and from zero, which may have a mass of its own, far from that of the other values."""

import math
from dataclasses import dataclass

from bayes_pp.expr.rows import full
from bayes_pp.native import random
from bayes_pp.native.kernel import Callee, Floats, RandomState, kernel, sequence
from bayes_pp.native.pointers import call
from bayes_pp.sampler.steps.step import CompiledStep, Context
from bayes_pp.sampler.steps.target import TargetStep

LARGEST = 2.0**20  # proposals from zero are spread evenly over the orders of magnitude up to here
# Only about one in a hundred lands among the likely values, so there are many.
PROPOSALS_PER_SWEEP = 200
FEWEST_PER_ELEMENT = 20


@dataclass(frozen=True, eq=False)
class ZeroJumps(TargetStep):
    description = "jumps to and from zero, element by element"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        [variable] = self.variables
        prepare, density = program.function(self.target.by_element(), self.names)
        move = _move(
            rng=program.rng,
            density=density,
            x=program.state[variable.name],
            upper=full(variable.upper, variable.size),
            n=variable.size,
            proposals=max(PROPOSALS_PER_SWEEP // variable.size, FEWEST_PER_ELEMENT),
        )
        return CompiledStep(sequence([*prepare, move]))


@kernel
def _move(
    _: int, rng: RandomState, density: Callee, x: Floats, upper: Floats, n: int, proposals: int
) -> float:
    for j in range(n):
        end = min(upper[j] + 1, LARGEST)
        current = call(density, j)
        if end < 2 or not 0 <= x[j] < end:
            continue
        for _ in range(proposals):
            old = x[j]
            x[j] = 0.0 if old else math.floor(end ** random.uniform(rng))
            log_chance = math.log(math.log1p(1 / max(old, x[j])) / math.log(end))
            proposed = call(density, j)
            if (
                math.log(random.uniform(rng))
                < proposed - current + (log_chance if old else -log_chance)
                < math.inf
            ):
                current = proposed
            else:
                x[j] = old
    return 0.0
