"""Choose the updates of the continuous variables that stay in the sweep."""

from collections.abc import Sequence
from contextlib import suppress

from bayes_pp.conjugacy.collapse import collapse
from bayes_pp.conjugacy.conditional import Conditional, Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.incidence import widest_row
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph, Variable

from .updates import Kind, Update, listed

MOST_NEIGHBOURS = 12  # of a block that is collapsed; they must then move together
LARGEST_JOINT, LARGEST_DENSE_JOINT = 24, 150
SMALL_VARIABLE, SMALLEST_DRAGGED = 8, 5


def continuous_updates(
    graph: Graph, laws: Sequence[Conditional], reasons: dict[str, str], blocking: bool
) -> list[Update]:
    waiting = {name: v for name, v in graph.variables.items() if not v.discrete}
    law_of = {v.name: law for law in laws if not isinstance(law, Finite) for v in law.variables}
    updates: list[Update] = []

    def add(kind: Kind, variables: Sequence[Variable], reason: str | None = None, **rest: object) -> None:
        why = reason or "; ".join(
            f"{user_name(v.name)}: " * (len(variables) > 1) + reasons[v.name] for v in variables
        )
        updates.append(Update(kind, tuple(variables), why, **rest))  # type: ignore[arg-type]
        for variable in variables:
            waiting.pop(variable.name, None)  # normal blocks may overlap

    def free(names: Sequence[str], most: int) -> list[Variable]:
        """Those that are small, have no update yet and tear no block apart; none if they are too many."""
        small = {name for name in names if name in waiting and waiting[name].size <= MOST_NEIGHBOURS}
        whole = [
            waiting[n]
            for n in names
            if n in small and (n not in law_of or small >= {v.name for v in law_of[n].variables})
        ]
        return whole if sum(v.size for v in whole) <= most else []

    for variable in (
        sorted(waiting.values(), key=lambda v: (v.name not in law_of or v.size <= MOST_NEIGHBOURS, -v.size))
        if blocking
        else ()
    ):
        if variable.name not in waiting:
            continue
        if (law := law_of.get(variable.name)) is not None:
            parents, near = prior_parents(graph, law.variables), graph.blanket(v.name for v in law.variables)
            hyper = free(
                [n for n in near if n in parents or (isinstance(law, Gaussian) and n not in law_of)],
                MOST_NEIGHBOURS,
            )
            with suppress(Declined):
                if hyper:
                    why = f"it moves more freely with {listed(law.variables)} collapsed for this step"
                    add(Kind.JOINT, hyper, why, graph=collapse(graph, law))
            add(Kind.DIRECT, law.variables, "its conditional is conjugate", law=law)
        elif (
            variable.size >= SMALLEST_DRAGGED and variable.chart is None and _most_links(graph, variable) <= 1
        ):
            near, parents = graph.blanket([variable.name]), prior_parents(graph, [variable])
            if hyper := free(near, LARGEST_JOINT) or free([n for n in near if n in parents], LARGEST_JOINT):
                add(Kind.DRAGGED, [variable])
                add(Kind.JOINT, hyper, f"it moves more freely when it drags {listed([variable])} along")
    for name, law in law_of.items():
        if name in waiting:
            add(Kind.DIRECT, law.variables, "its conditional is conjugate", law=law)
    together = [v for v in waiting.values() if v.chart is not None or (blocking and _moves_whole(graph, v))]
    for group in graph.groups(together, lambda group: blocking and _fit_together(group)):
        add(Kind.JOINT, group)
    for variable in list(waiting.values()):
        add(Kind.SLICE, [variable])
    return updates


def prior_parents(graph: Graph, block: Sequence[Variable]) -> set[str]:
    """The variables outside the block that its own priors depend on."""
    names, own = {v.name for v in block}, {user_name(v.name) for v in block}
    parents = set[str]().union(*[term.expr.variables for term in graph.touching(names) if term.origin in own])
    return parents.intersection(graph.variables) - names


def _most_links(graph: Graph, variable: Variable) -> int:
    return max(
        (widest_row(t.expr, t.rows, variable.name, variable.size) for t in graph.touching([variable.name])),
        default=0,
    )


def _moves_whole(graph: Graph, variable: Variable) -> bool:
    """Whether it is small, or so entangled that moving one element costs as much as moving all."""
    if variable.size <= SMALL_VARIABLE:
        return True
    return variable.size <= LARGEST_DENSE_JOINT and _most_links(graph, variable) > variable.size / 2


def _fit_together(group: Sequence[Variable]) -> bool:
    *others, largest = sorted(variable.size for variable in group)
    return sum(others) + (largest if largest <= SMALL_VARIABLE else 0) <= LARGEST_JOINT
