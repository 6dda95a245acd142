"""The rules for integer variables."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayes_pp.conjugacy.conditionals.linked import Linked
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.incidence import widest_row
from bayes_pp.expr.nodes import Const, Expr, Whole
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.terms import Term
from bayes_pp.posterior.modes.structure import has_atom_at_zero
from bayes_pp.sampler.modes.atoms import ZeroJumps
from bayes_pp.sampler.modes.excursions import Excursions
from bayes_pp.sampler.modes.lattice import LatticeMoves, conserving_moves
from bayes_pp.sampler.modes.selection import Selection
from bayes_pp.sampler.modes.switches import Switches, switched_by
from bayes_pp.sampler.steps.counts import CountProposals
from bayes_pp.sampler.steps.direct import DirectDraw
from bayes_pp.sampler.steps.enumeration import Enumeration
from bayes_pp.sampler.steps.slicing import Slices
from bayes_pp.sampler.steps.step import Step, listed
from bayes_pp.sampler.steps.target import Target

from .continuous import most_links
from .situation import CELLS_PER_SWEEP, Situation, size_of

MOST_ENUMERATED = 10_000  # values of one element
# The table entries of an elimination: those that are cheap in any case, how many times the tables of a chain
# it may take besides, and the most if it is done only once or if single updates could freeze.
CHEAP_CELLS = 20_000
CHAINS_WORTH = 20
CELLS_IF_NEEDED = 20_000_000
FEWEST_INDICATORS = 4  # the states of fewer are quickly listed
MOST_WITH_A_COUNT = 6  # elements in one proposal, the count's included
FEW_VALUES = "it has few values"


def counts_with_their_rates(situation: Situation) -> Iterator[Step]:
    """An unbounded count moves with its few continuous neighbours, since the data may fix only a product."""
    graph = situation.graph
    for count in situation.integers():
        one_sided = (
            count.space == "integer" and np.isfinite(count.lower).all() and np.isinf(count.upper).all()
        )
        near = [graph.variables[name] for name in graph.blanket([count.name])]
        if not one_sided or has_atom_at_zero(graph, count) or any(variable.discrete for variable in near):
            continue
        rates = [variable for variable in near if variable.name in situation.waiting]
        if rates and size_of([count, *rates]) <= MOST_WITH_A_COUNT:
            yield CountProposals.of(graph, [count, *rates], "the count could be tied to its neighbours")


def joint_draws(situation: Situation) -> Iterator[Step]:
    """Linked integers are drawn together, by elimination, where that is cheap or is needed."""
    graph = situation.graph
    for group in graph.groups(_finite(situation)):
        if len(group) == 1 and group[0].name in situation.law_of:
            continue
        if any(_indicates(graph, variable) and _enters_a_solve(graph, variable) for variable in group):
            continue  # each cell of their table would take a solve
        try:
            law = Linked.of(graph, group, _affordable_cells(graph, group))
        except Declined as reason:
            situation.reasons |= {variable.name: f"there is no joint draw: {reason}" for variable in group}
        else:
            yield DirectDraw.of(law, "its elements are linked, but can be summed out in turn")


def selections(situation: Situation) -> Iterator[Step]:
    """Indicators trade places, and take their coefficients with them if those are not collapsed."""
    graph = situation.graph
    for variable in situation.integers():
        coefficients = _coefficients_of(graph, variable)
        if not (coefficients or _indicates(graph, variable)):
            continue
        if variable.name in situation.law_of:
            yield DirectDraw.of(situation.law_of[variable.name], FEW_VALUES)
        target = Target.of(graph, [variable, *coefficients])
        yield Selection((variable,), "its elements can stand in for each other", target)


def enumerations(situation: Situation) -> Iterator[Step]:
    for variable in _finite(situation):
        if variable.name in situation.law_of:
            yield DirectDraw.of(situation.law_of[variable.name], FEW_VALUES)
        else:
            why = f"{FEW_VALUES}, but {situation.why_no_law([variable])}"
            yield Enumeration.of(situation.graph, [variable], why)


def slices(situation: Situation) -> Iterator[Step]:
    for variable in situation.integers():
        yield Slices.of(situation.graph, [variable], situation.why_no_law([variable]))


def zero_jumps(situation: Situation) -> Iterator[Step]:
    """A slice cannot pass between a count's atom at zero and its other likely values."""
    for step in list(situation.steps):
        if isinstance(step, Slices) and has_atom_at_zero(situation.graph, step.variables[0]):
            yield ZeroJumps(
                step.variables, "zero may be likely while the values near it are not", step.target
            )


def tied_integers(situation: Situation) -> Iterator[Step]:
    """Integers that sums or constraints tie also move several at a time, unless one draw takes them all."""
    graph = situation.graph
    for group in graph.groups(v for v in graph.variables.values() if v.discrete):
        if any(step.exact and set(group) <= set(step.variables) for step in situation.steps):
            continue
        if len(moves := conserving_moves(graph, group)):
            yield LatticeMoves(group, "its sums could freeze single updates", Target.of(graph, group), moves)
        if _tied(graph, group):
            yield Excursions.of(graph, group, "a constraint could freeze single updates")


def switches(situation: Situation) -> Iterator[Step]:
    """A finite parent also moves together with its latent children, unless one draw takes them all."""
    graph = situation.graph
    for parent in graph.variables.values():
        if parent.states > MOST_ENUMERATED:
            continue
        drawn_with = {
            name for step in situation.steps if step.exact and parent in step.variables for name in step.names
        }
        children = [child for child in switched_by(parent, graph) if child.variable.name not in drawn_with]
        if children:
            names = [child.variable.name for child in children]
            why = f"{listed(child.variable for child in children)} could hold it at one value"
            yield Switches((parent,), why, tuple(children), tuple(graph.touching([parent.name, *names])))


def _indicates(graph: Graph, variable: Variable) -> bool:
    """Whether these are several indicators, most of which meet in one row."""
    several = variable.elements.boolean and variable.size >= FEWEST_INDICATORS
    return several and most_links(graph, variable) > variable.size / 2


def _coefficients_of(graph: Graph, indicators: Variable) -> list[Variable]:
    """The unbounded variables that have an element for each indicator, most of which meet in one row."""
    if not indicators.elements.boolean or indicators.size < 2:
        return []
    near = [graph.variables[name] for name in graph.blanket([indicators.name])]
    alike = [v for v in near if v.shape == indicators.shape and v.ranges_over(-np.inf, np.inf)]
    return [variable for variable in alike if most_links(graph, variable) > variable.size / 2]


def _enters_a_solve(graph: Graph, variable: Variable) -> bool:
    nodes = (node for term in graph.touching([variable.name]) for node in term.expr.walk())
    return any(isinstance(node, Whole) and variable.name in node.variables for node in nodes)


def _finite(situation: Situation) -> list[Variable]:
    return [v for v in situation.integers() if v.states <= MOST_ENUMERATED or v.name in situation.law_of]


def _affordable_cells(graph: Graph, group: Sequence[Variable]) -> int:
    if not graph.blanket(variable.name for variable in group) or _tied(graph, group):
        return CELLS_IF_NEEDED
    as_a_chain = sum(variable.states**2 * variable.size for variable in group)
    return int(min(CHEAP_CELLS + CHAINS_WORTH * as_a_chain, CELLS_PER_SWEEP))


def _tied(graph: Graph, group: Sequence[Variable]) -> bool:
    return any(_ties(term, group) for term in graph.touching(variable.name for variable in group))


def _ties(term: Term, group: Sequence[Variable]) -> bool:
    """Whether a term may rule out combinations of several of these integers."""
    inside = [v for v in group if v.name in term.expr.variables]
    several = len(inside) > 1 or widest_row(term.expr, term.rows, inside[0].name, inside[0].size) > 1
    return several and any(map(_may_be_zero, term.expr.walk()))


def _may_be_zero(node: Expr) -> bool:
    if is_op(node, "log"):
        return not node.children[0].positive
    if is_op(node, "log1p"):
        return not (node.children[0] + 1).positive
    return is_op(node, "require") or (isinstance(node, Const) and node.bounds[0] == -np.inf)
