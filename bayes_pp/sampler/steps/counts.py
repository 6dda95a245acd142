"""Move an unbounded count together with its continuous neighbours, on the log scale.

Where only a product such as count × rate is known, the posterior is a ridge that is straight on that scale.
The count is the whole part of a continuous number, whose fractional part is uniform and is drawn afresh.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from bayes_pp.expr.algebra import apply, exp, log
from bayes_pp.expr.rows import full
from bayes_pp.graph.coordinates.transforms import free_coordinates
from bayes_pp.graph.factors import Graph, Transform, Variable
from bayes_pp.graph.terms import terms_of
from bayes_pp.native import random
from bayes_pp.native.kernel import Floats, RandomState, kernel, sequence

from .joint import JointProposals
from .step import CompiledStep, Context
from .target import Target


@dataclass(frozen=True, eq=False)
class CountProposals(JointProposals):
    """The first of the variables is the count."""

    description = "fitted joint proposal on the log scale, with slice moves"

    @classmethod
    def of(cls, graph: Graph, variables: Sequence[Variable], reason: str) -> Self:
        count = replace(variables[0], transform=lambda: _on_log_scale(variables[0]))
        graph = replace(graph, variables={**graph.variables, count.name: count})
        return cls(tuple(variables), reason, Target.of(graph, variables))

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        count = self.variables[0]
        step = super().compile(context)
        fractions = _draw_fractions(
            rng=program.rng,
            counts=program.state[count.name],
            lower=full(count.lower, count.size),
            coordinates=program.state[self.target.names[0]],
            n=count.size,
        )
        return replace(step, routine=sequence([fractions, step.routine]))


def _on_log_scale(count: Variable) -> Transform:
    """count = lower + ⌊eᵘ⌋."""
    free = free_coordinates(count.name, count.shape)
    u = free.elements
    value = count.lower + apply("floor", exp(u))
    log_jacobian = u + apply("require", apply("lt", u, math.log(random.LARGEST_COUNT)))
    inverse = log(count.elements - count.lower + 0.5)
    return Transform(free, value, tuple(terms_of(log_jacobian, count.size, count.name)), inverse)


@kernel
def _draw_fractions(
    _: int, rng: RandomState, counts: Floats, lower: Floats, coordinates: Floats, n: int
) -> float:
    for i in range(n):
        coordinates[i] = math.log(counts[i] - lower[i] + random.uniform(rng))
    return 0.0
