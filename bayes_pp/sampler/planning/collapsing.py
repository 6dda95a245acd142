"""Choose the blocks that are integrated out of the chain, and redrawn only for each kept draw."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.stated import DRAWS, Stated
from bayes_pp.conjugacy.order import CollapseSequence, greedy_collapses
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.modes.reduced import selects_among
from bayes_pp.sampler.steps.direct import DirectDraw
from bayes_pp.sampler.steps.step import listed

from .situation import CELLS_PER_SWEEP, MOST_NEIGHBOURS, Situation, size_of, too_dense

MOST_SELECTED = 120  # coefficients that are integrated out anew for each move of their indicators
SMALLEST_EFFECT = 5  # elements; a smaller variable is a parameter, not a set of group effects


# Says why a block should be collapsed, if it should.
type Policy = Callable[[Situation, Conditional], str | None]


def collapse_greedily(model: Graph, policy: Policy) -> tuple[Situation, list[DirectDraw]]:
    """What is left to plan, and the collapsed blocks in the order in which they must be redrawn."""
    # They tell nothing about their parents, but in a chain would hold them back.
    predictions = list(_laws_of_predictions(model))
    model = model.without([name for law in predictions for name in law.names])
    situations = []
    why = dict.fromkeys(predictions, "nothing depends on it, so it needs no chain")

    def choices(order: CollapseSequence) -> Iterator[Conditional]:
        situations.append(situation := Situation.blocked(order.rest))
        for law in situation.laws:
            if reason := policy(situation, law):
                why[law] = reason
                yield law

    order = greedy_collapses(model, choices)
    # The first reason is in the user's terms; later ones would speak of the collapsed factors.
    reasons = dict(situations[0].reasons)
    for (law, graph), after in zip(order.steps, situations[1:], strict=True):
        lost = f"it is not conjugate once {listed(law.variables)} is collapsed"
        reasons = after.reasons | dict.fromkeys(graph.blanket(law.names), lost) | reasons
    situations[-1].reasons = reasons
    return situations[-1], [DirectDraw.of(law, why[law]) for law in [*reversed(order.laws), *predictions]]


def _laws_of_predictions(graph: Graph) -> Iterator[Conditional]:
    for name in graph.predictions():
        with suppress(Declined):
            has_draw = graph.factors[name].law in DRAWS
            law = Stated.of(graph, name) if has_draw else conditional(graph, [name], CELLS_PER_SWEEP)
            if not too_dense(graph, law):
                yield law


def sparingly(situation: Situation, law: Conditional) -> str | None:
    """Only integers, and the variables on which nothing depends."""
    childless = set(law.names) <= set(situation.graph.childless())
    return where_it_pays(situation, law) if law.discrete or childless else None


def normal_blocks(situation: Situation, law: Conditional) -> str | None:
    """These too, however many neighbours they have."""
    if law.normal and law.size >= SMALLEST_EFFECT:
        return "its scales can move more freely without it"
    return sparingly(situation, law)


def where_it_pays(situation: Situation, law: Conditional) -> str | None:
    graph = situation.graph
    near = [graph.variables[name] for name in graph.blanket(law.names)]
    if not near:
        return "nothing that is left depends on it, so it needs no chain"
    if law.size <= MOST_SELECTED and any(selects_among(other, law) for other in situation.laws):
        return f"{listed(near)} can move more freely without it"
    if any(selects_among(law, other) for other in situation.laws):
        return None
    beside_integers = any(variable.discrete for variable in near)
    if size_of(near) > MOST_NEIGHBOURS or (law.discrete and beside_integers):
        return None
    without_law = [variable for variable in near if variable.name not in situation.law_of]
    if any(v.size > law.size and v.size >= SMALLEST_EFFECT and not v.discrete for v in without_law):
        return None  # it would entangle a larger block, which an approximate collapse can take along with it
    hierarchical = not law.discrete and bool(graph.parents(*law.names))
    if beside_integers or hierarchical or without_law:
        return f"{listed(near)} can move more freely without it"
    return None  # plain conjugate draws mix well, and collapsing would only lose them
