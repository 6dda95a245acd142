"""Decide which blocks to collapse, and which update each remaining variable gets."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bayes_pp.conjugacy.collapse import Improper, candidates, collapse
from bayes_pp.conjugacy.conditional import Conditional, Conjugate, Finite, conditional
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.nodes import Const
from bayes_pp.graph.charts import in_coordinates, user_name
from bayes_pp.graph.factors import Graph, Variable

from .continuous import MOST_NEIGHBOURS, SMALLEST_DRAGGED, continuous_updates, prior_parents
from .discrete import CELLS_PER_SWEEP, discrete_updates
from .updates import Kind, Plan, Update, listed


def plan_sweep(model: Graph, collapsing: bool = True) -> Plan:
    model = replace(model, variables={name: v for name, v in model.variables.items() if v.size})
    model, charts = in_coordinates(
        model, [name for name, v in model.variables.items() if v.space == "manifold"]
    )
    graph, collapsed, lost = model, list[Update](), dict[str, str]()
    while True:
        reasons: dict[str, str] = {}
        laws = _conditionals(graph, reasons, collapsing)
        # The first reason is in the user's terms; later ones would speak of the collapsed factors.
        lost = reasons | lost
        for law in laws if collapsing else ():
            if (why := _why_collapse(graph, law, laws)) is not None:
                with suppress(Declined):
                    near = graph.blanket(v.name for v in law.variables)
                    graph = collapse(graph, law)
                    collapsed.insert(0, Update(Kind.DIRECT, law.variables, why, law))
                    lost = (
                        dict.fromkeys(near, f"it is not conjugate once {listed(law.variables)} is collapsed")
                        | lost
                    )
                    break
        else:
            sweep = continuous_updates(graph, laws, lost, collapsing)
            sweep += discrete_updates(graph, laws, lost, collapsing)
            return Plan(model, graph, sweep, collapsed, charts)


def _conditionals(graph: Graph, reasons: dict[str, str], blocking: bool) -> list[Conditional]:
    laws, blocks = [], [] if blocking else [[name] for name in graph.variables]
    for law in candidates(graph, reasons, CELLS_PER_SWEEP) if blocking else ():
        if isinstance(law, Gaussian) and _too_dense(graph, law):
            # Each large effect keeps the small ones in its block, or an intercept would hardly move.
            small = [v.name for v in law.variables if v.size <= MOST_NEIGHBOURS]
            blocks += [[v.name, *small] for v in law.variables if v.name not in small] or [
                [name] for name in small
            ]
        else:
            laws.append(law)
    for block in blocks:
        try:
            laws.append(conditional(graph, block, CELLS_PER_SWEEP))
        except Declined as reason:
            reasons.update(dict.fromkeys(block, str(reason)))
    for law in laws:
        _refuse_improper(law)
    return laws


def _too_dense(graph: Graph, law: Gaussian) -> bool:
    """Whether factorising costs far more than the passes over the data that separate updates need."""
    rows = sum(term.rows for term in graph.touching(v.name for v in law.variables))
    return len(law.variables) > 1 and len(law.pattern.rest) ** 3 / 6 > max(5e6, 200 * rows)


def _refuse_improper(law: Conditional) -> None:
    if isinstance(law, Conjugate):
        needed = law.family.must_be_positive(law.variable, *law.parameters)
        if any(isinstance(value, Const) and not value.positive for value in needed):
            raise Improper(
                f"the conditional of {user_name(law.variable.name)} is improper: give it a proper prior"
            )


def _why_collapse(graph: Graph, law: Conditional, laws: Sequence[Conditional]) -> str | None:
    near: list[Variable] = [graph.variables[name] for name in graph.blanket(v.name for v in law.variables)]
    if not near:
        return "nothing that is left depends on it, so it needs no chain"
    known = {variable.name for other in laws for variable in other.variables}
    discrete = any(variable.discrete for variable in near)
    if sum(variable.size for variable in near) > MOST_NEIGHBOURS or (isinstance(law, Finite) and discrete):
        return None
    size = max(sum(variable.size for variable in law.variables), SMALLEST_DRAGGED - 1)
    if any(v.size > size and not v.discrete and v.name not in known for v in near):
        return None  # it would entangle a larger block, which can drag it along instead
    hierarchical = not isinstance(law, Finite) and prior_parents(graph, law.variables)
    # Otherwise plain conjugate draws mix well, and collapsing would only lose them.
    if discrete or hierarchical or not known.issuperset(v.name for v in near):
        return f"{listed(near)} can move more freely without it"
    return None
