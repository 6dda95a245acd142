"""Draw linked integers all at once, from a list of their likely states.

Steps that take them in turn can stay in one regime, as a count and the switch of its rate do.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp.native.kernel import Floats, Integers, RandomState, kernel
from bayes_pp.posterior.errors import NoExactPosterior, answering
from bayes_pp.posterior.quadrature.rules import MOST_LEFT_OUT, integrate, work_of
from bayes_pp.sampler.planning.plan import Plan
from bayes_pp.sampler.steps.enumeration import pick
from bayes_pp.sampler.steps.step import CompiledStep, Context, Step

MOST_WORK = 1e8  # numbers computed to list the states, which is a few tenths of a second
MOST_LISTED = 200_000  # states; a draw goes through them, likeliest first


@dataclass(frozen=True, eq=False)
class ListedStates(Step):
    """`states` has a row for each state, with the variables end to end."""

    states: np.ndarray
    weights: np.ndarray

    description = "joint draw from a list of their states"

    @property
    def exact(self) -> bool:
        return True

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        draw = _draw(
            rng=program.rng,
            values=program.values,
            positions=program.positions(self.names),
            states=self.states.ravel(),
            cumulative=np.cumsum(self.weights),
            count=len(self.states),
            width=self.states.shape[1],
        )
        return CompiledStep(draw)


def with_states_listed(plan: Plan) -> Plan:
    """The plan with one such draw in place of several steps, if these move only integers with few states."""
    graph = plan.graph
    variables = tuple(graph.variables.values())
    if len(plan.sweep) < 2 or not all(v.discrete for v in variables) or work_of(graph) > MOST_WORK:
        return plan
    with suppress(NoExactPosterior), answering():
        nodes = integrate(graph).nodes
        likely = np.argsort(-nodes.weights)[: np.count_nonzero(nodes.weights > MOST_LEFT_OUT / len(nodes))]
        if len(likely) <= MOST_LISTED:
            states = np.hstack([nodes.state[v.name][likely] for v in variables], dtype=float)
            why = "they could hold each other in one regime, and have few likely states"
            return replace(plan, sweep=[ListedStates(variables, why, states, nodes.weights[likely])])
    return plan


@kernel
def _draw(
    _: int,
    rng: RandomState,
    values: Floats,
    positions: Integers,
    states: Floats,
    cumulative: Floats,
    count: int,
    width: int,
) -> float:
    first = int(pick(rng, cumulative, count)) * width
    for i in range(width):
        values[positions[i]] = states[first + i]
    return 0.0
