"""Plan a sweep: collapse what gains by it, then let each rule in turn take the variables that suit it."""

from dataclasses import replace

from bayes_pp.graph.coordinates.transforms import in_coordinates
from bayes_pp.graph.factors import Graph, Transform
from bayes_pp.sampler.steps.step import Step

from . import continuous, discrete, gradients
from .collapsing import Policy, collapse_greedily, where_it_pays
from .plan import Plan
from .situation import Rule, Situation

RULES: list[Rule] = [
    gradients.hamiltonian_steps,
    continuous.scales_with_their_block_collapsed,
    discrete.counts_with_their_rates,
    continuous.conjugate_draws,
    continuous.joint_proposals,
    continuous.slices,
    discrete.joint_draws,
    discrete.selections,
    discrete.enumerations,
    discrete.slices,
    discrete.zero_jumps,
    discrete.tied_integers,
    discrete.switches,
]
# One variable at a time, as a textbook has it.
TEXTBOOK_RULES: list[Rule] = [
    continuous.conjugate_draws,
    continuous.constrained_variables,
    continuous.slices,
    discrete.enumerations,
    discrete.slices,
]


def plan_sweep(model: Graph, collapse: bool = True) -> Plan:
    model, transforms = _off_manifolds(model)
    situation, collapsed = (
        collapse_greedily(model, where_it_pays) if collapse else (Situation.textbook(model), [])
    )
    return Plan(
        model,
        situation.graph,
        _steps(situation, RULES if collapse else TEXTBOOK_RULES),
        collapsed,
        transforms,
    )


def plan_gradients(model: Graph, policy: Policy) -> Plan | None:
    """Plain Hamiltonian steps for all that is not collapsed; None if some variable cannot have them."""
    model, transforms = _off_manifolds(model)
    situation, collapsed = collapse_greedily(model, policy)
    steps = _steps(situation, [gradients.plain_hamiltonian_steps])
    return None if situation.waiting else Plan(model, situation.graph, steps, collapsed, transforms)


def _off_manifolds(model: Graph) -> tuple[Graph, dict[str, Transform]]:
    model = replace(model, variables={name: v for name, v in model.variables.items() if v.size})
    return in_coordinates(model, [name for name, v in model.variables.items() if v.space == "manifold"])


def _steps(situation: Situation, rules: list[Rule]) -> list[Step]:
    for rule in rules:
        for step in rule(situation):
            situation.take(step)
    return situation.steps
