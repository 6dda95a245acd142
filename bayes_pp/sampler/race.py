"""Let other plans challenge the one that the rules made.

The rules see a model's structure, but not the shape of its posterior. Collapsing pays where a scale is poorly
known, and where the data settle every scale it may only add work. A short run of each tells which it is.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayes_pp.graph.coordinates.noncentring import locally_centred, non_centred, standardising
from bayes_pp.graph.factors import Graph, normalising_terms, user_name
from bayes_pp.graph.terms import log_density, total
from bayes_pp.native.codegen.tape import Tape
from bayes_pp.sampler.planning.plan import Plan
from bayes_pp.sampler.planning.planner import plan_gradients, plan_sweep
from bayes_pp.sampler.planning.situation import size_of
from bayes_pp.sampler.steps.hamiltonian.plain import Hamiltonian

from .pilot import Pilot
from .planning import collapsing

# Makes a pilot of a plan, within a budget of work.
type Runner = Callable[[Plan, float], Pilot]

FEWEST_ELEMENTS = 4  # in the chain; fitted proposals draw fewer almost independently
MOST_ELEMENTS = 5000  # in the model, as a pilot keeps every draw
MOST_WORK = 2e9  # nanoseconds for one pilot
# Evaluations of the density that a pilot may take, the least that it needs, and the least for each effective
# draw of Hamiltonian steps.
MOST_DENSITIES = 400_000
FEWEST_DENSITIES = 10_000
DENSITIES_PER_DRAW = 3
TRUSTED_ESS = 30  # of a pilot, for its draws to show the posterior's shape
WINNING_GAIN = 1.2  # about the error of the estimates
# A scale that falls to e⁻¹ of its median has a funnel's neck within reach, which gradients alone would miss.
DEEPEST_LOG_SCALE = 1.0


def faster_plan(graph: Graph, usual: Plan, run: Runner) -> Plan:
    """The usual plan, unless another does clearly better in a pilot."""
    if not _worth_a_pilot(graph, usual):
        return usual
    density = _density_nanoseconds(graph)
    if FEWEST_DENSITIES * density > MOST_WORK:
        return usual
    budget = min(MOST_DENSITIES * density, MOST_WORK)
    first = run(usual, budget)
    if first.cost < DENSITIES_PER_DRAW * density:
        return usual
    best = usual
    best_gain = WINNING_GAIN
    for rival in _rivals(graph, usual, first):
        second = run(rival, budget)
        gain = first.cost / second.cost
        if gain > best_gain and _is_sound(second, first):
            best = replace(rival, pilot_gain=gain)
            best_gain = gain
    return best


def _is_sound(pilot: Pilot, first: Pilot) -> bool:
    if pilot.diverged or pilot.ess < TRUSTED_ESS:
        return False
    return first.ess < TRUSTED_ESS or pilot.covers(first)


def _worth_a_pilot(graph: Graph, usual: Plan) -> bool:
    moved = usual.graph.variables.values()
    if any(variable.discrete for variable in moved):
        return False
    return size_of(moved) >= FEWEST_ELEMENTS and size_of(graph.variables.values()) <= MOST_ELEMENTS


def _density_nanoseconds(graph: Graph) -> float:
    tape = Tape(graph.variables)
    tape.record(total(graph.terms))
    return tape.nanoseconds


def _rivals(graph: Graph, usual: Plan, pilot: Pilot) -> Iterator[Plan]:
    funnels = [name for name in pilot.draws if _may_form_a_funnel(graph, name, pilot)]
    if plan := _with_nothing_collapsed(graph, usual, funnels):
        yield plan
    centred = locally_centred(graph)
    if plan := _with_normals_collapsed(centred or graph, usual, funnels):
        yield plan
    if centred:
        yield plan_sweep(centred)


def _with_nothing_collapsed(graph: Graph, usual: Plan, funnels: list[str]) -> Plan | None:
    """Plain Hamiltonian steps with every funnel non-centred; None if that is impossible or nothing new."""
    nothing_collapsed = _collapsed(usual).issubset(graph.predictions())
    if not funnels and nothing_collapsed and all(isinstance(step, Hamiltonian) for step in usual.sweep):
        return None
    if not all(standardising(graph, graph.variables[name]) for name in funnels):
        return None
    return plan_gradients(non_centred(graph, funnels), collapsing.sparingly)


def _with_normals_collapsed(graph: Graph, usual: Plan, funnels: list[str]) -> Plan | None:
    """Hamiltonian steps for the scales of normal blocks; None if that is nothing new, or leaves a funnel."""
    plan = plan_gradients(graph, collapsing.normal_blocks)
    if plan is None or not _collapsed(plan) > _collapsed(usual):
        return None
    return plan if _collapsed(plan).issuperset(funnels) else None


def _collapsed(plan: Plan) -> set[str]:
    return {user_name(name) for step in plan.collapsed for name in step.names}


def _may_form_a_funnel(graph: Graph, name: str, pilot: Pilot) -> bool:
    """Whether the variable's prior is at times much narrower than usual, and so much higher."""
    variable = graph.variables[name]
    normaliser = [term for term in normalising_terms(graph.terms, [name]) if term.expr.variables]
    if variable.discrete or not normaliser:
        return False
    if pilot.ess < TRUSTED_ESS:
        return True
    heights = log_density(normaliser, pilot.draws) / variable.size
    return bool(not heights.max() - np.median(heights) < DEEPEST_LOG_SCALE)
