"""Choose the updates of the integer variables that stay in the sweep."""

from collections.abc import Sequence

import numpy as np

from bayes_pp.conjugacy.conditional import Conditional, Finite
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.incidence import TooLarge, widest_row
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.graph.factors import Graph, Term, Variable
from bayes_pp.sampler.steps.discrete import link

from .updates import Kind, Update

MOST_ENUMERATED = 10_000
CELLS_PER_SWEEP, CELLS_IF_NEEDED = 2_000_000, 20_000_000


def discrete_updates(
    graph: Graph, laws: Sequence[Conditional], reasons: dict[str, str], blocking: bool
) -> list[Update]:
    direct = {law.variable.name: law for law in laws if isinstance(law, Finite)}
    integers = [v for v in graph.variables.values() if v.discrete]
    finite = [v for v in integers if v.states <= MOST_ENUMERATED or v.name in direct]
    updates = []
    for group in graph.groups(finite, lambda _: blocking):
        why = "it has few values"
        if blocking and not (len(group) == 1 and group[0].name in direct):
            try:
                updates.append(_linked(graph, group))
                continue
            except (Declined, TooLarge) as error:
                why += f", but no joint draw: {error}"
        updates += [
            Update(Kind.DIRECT if v.name in direct else Kind.ENUMERATE, (v,), why, direct.get(v.name))
            for v in group
        ]
    updates += [Update(Kind.SLICE, (v,), reasons[v.name]) for v in integers if v not in finite]
    exact = {v for update in updates if update.kind is Kind.LINKED for v in update.variables}
    for group in graph.groups(integers) if blocking else ():
        if not exact.issuperset(group) and any(
            _ties(term, group) for term in graph.touching(v.name for v in group)
        ):
            # In the order of their other updates, as all of those need their variables side by side.
            ordered = dict.fromkeys(v for update in updates for v in update.variables if v in group)
            updates.append(Update(Kind.PAIRS, tuple(ordered), "a constraint could freeze single updates"))
    return updates


def _linked(graph: Graph, group: tuple[Variable, ...]) -> Update:
    """A large elimination is worth it only if it is done once, or if single updates could freeze."""
    terms = graph.touching(v.name for v in group)
    cheap = CELLS_PER_SWEEP // 100 + 20 * sum(v.states * v.states * v.size for v in group)
    needed = not graph.blanket(v.name for v in group) or any(_ties(term, group) for term in terms)
    law = link(group, terms, int(CELLS_IF_NEEDED if needed else min(cheap, CELLS_PER_SWEEP)))
    return Update(Kind.LINKED, group, "its elements are linked, but can be summed out in turn", law)


def _ties(term: Term, group: Sequence[Variable]) -> bool:
    """Whether a term may rule out combinations of several of these integers."""
    inside = [v for v in group if v.name in term.expr.variables]
    several = len(inside) > 1 or widest_row(term.expr, term.rows, inside[0].name, inside[0].size) > 1
    return several and any(map(_may_be_zero, term.expr.walk()))


def _may_be_zero(node: Expr) -> bool:
    if is_op(node, "log") or is_op(node, "log1p"):
        return not (node.children[0] + float(is_op(node, "log1p"))).positive
    return is_op(node, "require") or (isinstance(node, Const) and node.bounds[0] == -np.inf)
