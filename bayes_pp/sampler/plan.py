"""Decide which blocks to collapse, and which update each remaining variable gets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from ..conjugacy import elimination
from ..conjugacy.collapse import Improper, candidates, collapse
from ..conjugacy.conditional import Conditional, Conjugate, Finite, conditional
from ..conjugacy.gaussian import Gaussian
from ..conjugacy.statistics import Declined
from ..display import html, text
from ..graph.algebra import is_op
from ..graph.charts import Chart, in_coordinates, user_name
from ..graph.expr import Const, Expr
from ..graph.factors import Graph, Term, Variable
from ..graph.incidence import TooLarge, links
from .steps.discrete import Linked, link

MOST_NEIGHBOURS = 12  # of a block that is collapsed; they must then move together
LARGEST_JOINT, LARGEST_DENSE_JOINT = 24, 150
SMALL_VARIABLE = 8
MOST_ENUMERATED = 10_000
CELLS_PER_SWEEP, CELLS_IF_NEEDED = 2_000_000, 20_000_000


class Kind(Enum):
    DIRECT = "direct draw"
    LINKED = "joint draw by elimination"
    ENUMERATE = "enumeration, element by element"
    SLICE = "slice sampling, element by element"
    JOINT = "fitted joint proposal, with slice moves"
    PAIRS = "Metropolis moves on pairs"


@dataclass(frozen=True, eq=False)
class Update:
    kind: Kind
    variables: tuple[Variable, ...]
    reason: str
    law: Conditional | Linked | None = None

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def description(self) -> str:
        match self.law:
            case Conjugate():
                return f"{self.law.family.name} draw"
            case Gaussian():
                return "joint normal draw"
            case Finite():
                return "enumeration, all elements in one pass"
        return self.kind.value


@dataclass(frozen=True, eq=False)
class Plan:
    """`sweep` updates the variables of `graph`; `collapsed` redraws the others, in that order, for each kept draw."""

    model: Graph
    graph: Graph
    sweep: list[Update]
    collapsed: list[Update]
    charts: dict[str, Chart]

    @property
    def rows(self) -> list[tuple[str, str, str]]:
        return [
            (", ".join(map(user_name, update.names)), prefix + update.description, update.reason)
            for prefix, updates in (("", self.sweep), ("collapsed, then ", self.collapsed))
            for update in updates
        ]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=["variables", "update", "why"])

    def __repr__(self) -> str:
        return "\n".join(
            f"{text.printable(names)}: {how}\n    {text.printable(why)}" for names, how, why in self.rows
        )

    def _repr_html_(self) -> str:
        return str(html.card("Gibbs sweep", html.table(self.table)))


def plan_sweep(model: Graph, collapsing: bool = True) -> Plan:
    model, charts = in_coordinates(
        model, [name for name, v in model.variables.items() if v.space == "manifold"]
    )
    graph, collapsed = model, list[Update]()
    while True:
        reasons: dict[str, str] = {}
        laws = _conditionals(graph, reasons, collapsing)
        for law in laws if collapsing else ():
            if (why := _why_collapse(graph, law, laws)) is not None:
                with suppress(Declined):
                    graph = collapse(graph, law)
                    collapsed.insert(0, Update(Kind.DIRECT, law.variables, why, law))
                    break
        else:
            return Plan(model, graph, _sweep(graph, laws, reasons, collapsing), collapsed, charts)


def _conditionals(graph: Graph, reasons: dict[str, str], blocking: bool) -> list[Conditional]:
    laws, singly = [], [] if blocking else list(graph.variables)
    for law in candidates(graph, reasons, CELLS_PER_SWEEP) if blocking else ():
        if isinstance(law, Gaussian) and _too_dense(graph, law):
            singly += [variable.name for variable in law.variables]
        else:
            laws.append(law)
    for name in singly:
        try:
            laws.append(conditional(graph, [name], CELLS_PER_SWEEP))
        except Declined as reason:
            reasons[name] = str(reason)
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


def _why_collapse(graph: Graph, law: Conditional, laws: list[Conditional]) -> str | None:
    names = [variable.name for variable in law.variables]
    near = [graph.variables[name] for name in graph.blanket(names)]
    if not near:
        return "nothing else that is left depends on it, so its draws are independent"
    known = {variable.name for other in laws for variable in other.variables}
    discrete = any(variable.discrete for variable in near)
    if sum(variable.size for variable in near) > MOST_NEIGHBOURS or (isinstance(law, Finite) and discrete):
        return None
    own = {user_name(name) for name in names}
    hierarchical = any(t.origin in own and not t.expr.variables <= set(names) for t in graph.touching(names))
    # Otherwise plain conjugate draws mix well, and collapsing would only lose them.
    if (
        discrete
        or not known.issuperset(v.name for v in near)
        or (hierarchical and not isinstance(law, Finite))
    ):
        return f"{', '.join(user_name(v.name) for v in near)} can move more freely without it"
    return None


def _sweep(graph: Graph, laws: list[Conditional], reasons: dict[str, str], blocking: bool) -> list[Update]:
    direct = {law.variables[0].name: law for law in laws}
    drawn = {variable.name for law in laws for variable in law.variables}
    updates = [
        Update(Kind.DIRECT, law.variables, "its conditional is conjugate", law)
        for law in laws
        if not isinstance(law, Finite)
    ]
    generic = [v for v in graph.variables.values() if not v.discrete and v.name not in drawn]
    together = [v for v in generic if v.chart is not None or (blocking and _moves_whole(graph, v))]
    for group in _groups(graph, together, lambda size: blocking and size <= LARGEST_JOINT):
        updates.append(Update(Kind.JOINT, group, _why(group, reasons)))
    updates += [Update(Kind.SLICE, (v,), reasons[v.name]) for v in generic if v not in together]

    integers = [v for v in graph.variables.values() if v.discrete]
    finite = [v for v in integers if v.states <= MOST_ENUMERATED or v.name in direct]
    for group in _groups(graph, finite, lambda _: blocking):
        if len(group) == 1 and group[0].name in direct:
            updates.append(
                Update(
                    Kind.DIRECT, group, "it has few values, and independent elements", direct[group[0].name]
                )
            )
        else:
            updates += _linked(graph, group, direct, blocking)
    updates += [Update(Kind.SLICE, (v,), reasons[v.name]) for v in integers if v not in finite]
    exact = {v for update in updates if update.kind is Kind.LINKED for v in update.variables}
    for group in _groups(graph, integers, lambda _: blocking) if blocking else ():
        if not exact.issuperset(group) and any(
            _ties(term, group) for term in graph.touching(v.name for v in group)
        ):
            updates.append(
                Update(Kind.PAIRS, group, "a constraint could freeze updates of one element at a time")
            )
    return updates


def _why(group: Sequence[Variable], reasons: dict[str, str]) -> str:
    return (
        reasons[group[0].name]
        if len(group) == 1
        else "; ".join(f"{user_name(v.name)}: {reasons[v.name]}" for v in group)
    )


def _moves_whole(graph: Graph, variable: Variable) -> bool:
    """Whether it is small, or so entangled that moving one element costs as much as moving all."""
    if variable.size <= SMALL_VARIABLE or variable.size > LARGEST_DENSE_JOINT:
        return variable.size <= SMALL_VARIABLE
    terms = graph.touching([variable.name])
    return any(
        len(links(t.expr, t.rows, variable.name, variable.size)[0]) > t.rows * variable.size / 2
        for t in terms
    )


def _groups(
    graph: Graph, variables: Iterable[Variable], fits: Callable[[int], bool]
) -> list[tuple[Variable, ...]]:
    """Join variables that share a term, for as long as the group's size fits."""
    group_of = {v.name: (v,) for v in variables}
    for term in graph.terms:
        met = list(dict.fromkeys(group for name, group in group_of.items() if name in term.expr.variables))
        joined = tuple(v for group in met for v in group)
        sizes = sorted(v.size for v in joined)
        if len(met) > 1 and (fits(sum(sizes)) or (sizes[-1] > LARGEST_JOINT / 2 and fits(sum(sizes[:-1])))):
            group_of.update({v.name: joined for v in joined})
    return list(dict.fromkeys(group_of.values()))


def _linked(
    graph: Graph, group: tuple[Variable, ...], direct: dict[str, Conditional], blocking: bool
) -> list[Update]:
    terms = graph.touching(v.name for v in group)
    why = "it has few values"
    if blocking:
        cheap = CELLS_PER_SWEEP // 100 + 20 * sum(v.states * v.states * v.size for v in group)
        needed = not graph.blanket(v.name for v in group) or any(_ties(term, group) for term in terms)
        try:
            law = link(group, terms, int(CELLS_IF_NEEDED if needed else min(cheap, CELLS_PER_SWEEP)))
            return [Update(Kind.LINKED, group, "its elements are linked, but can be summed out in turn", law)]
        except (Declined, TooLarge, elimination.TooLarge) as error:
            why += f", but no joint draw: {error}"
    return [
        Update(Kind.DIRECT if v.name in direct else Kind.ENUMERATE, (v,), why, direct.get(v.name))
        for v in group
    ]


def _ties(term: Term, group: Sequence[Variable]) -> bool:
    """Whether a term may rule out combinations of several of these integers."""
    inside = [v for v in group if v.name in term.expr.variables]
    if len(inside) == 1 and len(links(term.expr, term.rows, inside[0].name, inside[0].size)[0]) <= term.rows:
        return False
    return any(map(_may_be_zero, term.expr.walk()))


def _may_be_zero(node: Expr) -> bool:
    if is_op(node, "log"):
        return not node.children[0].positive
    if is_op(node, "log1p"):
        return not (1 + node.children[0]).positive
    return is_op(node, "require") or (isinstance(node, Const) and node.bounds[0] == -np.inf)
