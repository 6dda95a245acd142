"""The rules for continuous variables that need no gradient."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from bayes_pp.conjugacy.collapse import collapse
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.incidence import widest_row
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.sampler.steps.direct import DirectDraw
from bayes_pp.sampler.steps.joint import JointProposals
from bayes_pp.sampler.steps.slicing import Slices
from bayes_pp.sampler.steps.step import Step, listed

from .situation import MOST_NEIGHBOURS, Situation, size_of

CONJUGATE = "its conditional is conjugate"
# Elements in one joint proposal. A single variable may have more if moving one costs as much as moving all.
LARGEST_JOINT = 24
LARGEST_ENTANGLED = 150
SMALL_VARIABLE = 8


def scales_with_their_block_collapsed(situation: Situation) -> Iterator[Step]:
    """A large conjugate block is integrated out while its own parameters move, and is then redrawn."""
    for law in sorted(situation.laws, key=lambda law: -law.size):
        if law.discrete or law.size <= MOST_NEIGHBOURS or situation.waiting.keys().isdisjoint(law.names):
            continue
        scales = _free_scales(situation, law)
        with suppress(Declined):
            if scales:
                why = f"it moves more freely with {listed(law.variables)} collapsed for this step"
                yield JointProposals.of(collapse(situation.graph, law), scales, why)
        yield DirectDraw.of(law, CONJUGATE)


def _free_scales(situation: Situation, law: Conditional) -> list[Variable]:
    """The block's small parameters that have no step yet and tear no other block apart, if they are few."""
    graph = situation.graph
    parents = graph.parents(*law.names)
    small = {
        name: situation.waiting[name]
        for name in graph.blanket(law.names)
        if name in parents or (law.normal and not law.independent and name not in situation.law_of)
        if name in situation.waiting and not situation.waiting[name].discrete
        if situation.waiting[name].size <= MOST_NEIGHBOURS
    }
    scales = [
        variable
        for name, variable in small.items()
        if name not in situation.law_of or small.keys() >= set(situation.law_of[name].names)
    ]
    return scales if size_of(scales) <= LARGEST_JOINT else []


def conjugate_draws(situation: Situation) -> Iterator[Step]:
    for law in situation.laws:
        if not law.discrete and not situation.waiting.keys().isdisjoint(law.names):
            yield DirectDraw.of(law, CONJUGATE)


def joint_proposals(situation: Situation) -> Iterator[Step]:
    """Small linked variables move together, and so do the elements of a constrained or entangled one."""
    graph = situation.graph
    whole = [v for v in situation.continuous() if v.transform is not None or _moves_whole(graph, v)]
    for group in graph.groups(whole, _fit_together):
        yield JointProposals.of(graph, group, situation.why_no_law(group))


def constrained_variables(situation: Situation) -> Iterator[Step]:
    """The elements of a simplex or of a covariance matrix cannot move one at a time."""
    for variable in situation.continuous():
        if variable.transform is not None:
            yield JointProposals.of(situation.graph, [variable], situation.why_no_law([variable]))


def slices(situation: Situation) -> Iterator[Step]:
    for variable in situation.continuous():
        yield Slices.of(situation.graph, [variable], situation.why_no_law([variable]))


def most_links(graph: Graph, variable: Variable) -> int:
    """The most of its elements that any one row reads."""
    terms = graph.touching([variable.name])
    return max((widest_row(t.expr, t.rows, variable.name, variable.size) for t in terms), default=0)


def _moves_whole(graph: Graph, variable: Variable) -> bool:
    if variable.size <= SMALL_VARIABLE:
        return True
    return variable.size <= LARGEST_ENTANGLED and most_links(graph, variable) > variable.size / 2


def _fit_together(group: Sequence[Variable]) -> bool:
    *others, largest = sorted(variable.size for variable in group)
    return sum(others) + (largest if largest <= SMALL_VARIABLE else 0) <= LARGEST_JOINT
