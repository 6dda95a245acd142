"""The plan for a posterior with several modes."""

from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.modes.result import Survey
from bayes_pp.sampler.planning.plan import Plan
from bayes_pp.sampler.steps.direct import DirectDraw
from bayes_pp.sampler.steps.step import Step
from bayes_pp.sampler.steps.target import Target

from .coordinates import CoordinateJumps, peaks_by_coordinate
from .jumps import Jumps

# Jumps replace the usual steps, so they must pay: either the mixture fits well, or the other modes have
# weight and the dimension is low enough for slice moves to make up for a poor fit.
JUMPS_PAY_FROM = 0.3
NOTICEABLE_WEIGHT = 2.5e-4  # one draw of a default run
LEAST_RIVAL_WEIGHT = 0.005
MOST_SLICED = 60
HOPELESS_BELOW = 0.02
MOST_LISTED = 10  # with more modes than this, there may be many light ones that the search passed over


def jumps_pay(survey: Survey) -> bool:
    if len(survey.modes) < 2 or survey.approximation is None or not survey.approximation.countable:
        return False
    efficiency = survey.approximation.efficiency
    workable = efficiency > HOPELESS_BELOW or survey.approximation.mixture.dimension <= MOST_SLICED
    rivals = 1 - survey.modes[0].weight
    return (efficiency > JUMPS_PAY_FROM and rivals > NOTICEABLE_WEIGHT) or (
        workable and rivals > LEAST_RIVAL_WEIGHT
    )


def plan_jumps(model: Graph, survey: Survey) -> Plan:
    """The steps move all that the search could not collapse."""
    approximation = survey.approximation
    assert approximation is not None
    order = approximation.reduced.order
    searched = approximation.reduced.target
    variables = tuple(order.rest.variables.values())
    target = Target(
        variables, tuple(searched.surface.axes), searched.transforms, tuple(searched.surface.terms)
    )
    why = f"the posterior has {len(survey.modes)} separate modes"
    jumps = Jumps(variables, why, target, approximation.mixture, approximation.efficiency)
    sweep: list[Step] = [jumps]
    many = not survey.complete or len(approximation.mixture) > MOST_LISTED
    if many and target.size > 1 and (peaks := peaks_by_coordinate(approximation.mixture)):
        sweep.append(CoordinateJumps(variables, "it may have more modes than were found", target, peaks))
    collapsed = [
        DirectDraw.of(law, "jumps are accepted more often without it") for law in reversed(order.laws)
    ]
    return Plan(model, order.rest, sweep, collapsed, {})
