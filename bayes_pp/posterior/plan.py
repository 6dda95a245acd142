"""Choose what to collapse, and in which order, so that little is left and every marginal can be recovered."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp.conjugacy.collapse import candidates, collapse
from bayes_pp.conjugacy.conditional import Conditional, Conjugate, Finite, conditional
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.points import random_point
from bayes_pp.posterior.marginals.given import is_normal, of_linear, over_scale
from bayes_pp.posterior.quadrature.rules import MOST_DIMENSIONS, dimension_of, work_of

from .errors import NoExactPosterior
from .linked import Linked
from .squares import Guarded, as_squares

MOST_ORDERS = 24  # graphs looked at
type Law = Conditional | Linked


@dataclass(frozen=True)
class Plan:
    """`laws` are in the order of collapsing. Each one's parents are in `rest`, or a later scale."""

    laws: tuple[Law, ...]
    rest: Graph
    careful: bool = False

    @property
    def parents(self) -> frozenset[str]:
        return frozenset().union(*[law.parents for law in self.laws])


def example_state(graph: Graph, names: Collection[str]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {name: random_point(v, rng, spread=0.5) for name, v in graph.variables.items() if name in names}


def make_plan(graph: Graph, keep: Collection[str] = (), careful: bool = False) -> Plan:
    """The cheapest plan found that leaves the variables in `keep`; raises NoExactPosterior if none will do.

    A `careful` one solves small Gaussian blocks by QR.
    """
    return _Search(keep, careful).best_plan(graph)


def collapse_all_but(graph: Graph, keep: Collection[str]) -> Plan:
    """A plan that leaves nothing else, however many dimensions that is."""
    return _Search(keep, careful=False, nothing_else=True).best_plan(graph)


class _Search:
    """Depth first, largest block first; other orders are tried only while something is left to gain."""

    def __init__(self, keep: Collection[str], careful: bool, nothing_else: bool = False) -> None:
        self.keep, self.careful, self.nothing_else = frozenset(keep), careful, nothing_else
        self.best: Plan | None = None
        self.score = (np.inf, np.inf)
        self.seen: set[frozenset[str]] = set()
        self.closest: tuple[float, Graph, dict[str, str]] | None = None

    def best_plan(self, graph: Graph) -> Plan:
        self.visit(Plan((), graph))
        if self.best is None:
            raise NoExactPosterior(self.obstacle())
        return replace(self.best, careful=self.careful)

    @property
    def finished(self) -> bool:
        if self.best is None:
            return len(self.seen) >= MOST_ORDERS
        return self.score[0] == 0 or len(self.seen) >= MOST_ORDERS // 3

    def visit(self, plan: Plan) -> None:
        self.seen.add(frozenset(plan.rest.variables))
        reasons: dict[str, str] = {}
        for law in self._choices(plan, reasons):
            names = [v.name for v in law.variables]
            if frozenset(plan.rest.variables).difference(names) in self.seen:
                continue
            if isinstance(law, Gaussian):
                law = Guarded(law.variables, law.pattern, law.precision, law.shift)
                if self.careful:
                    law = as_squares(plan.rest, law, example_state(plan.rest, law.parents))
            try:
                _require_recoverable(plan, law)
                smaller = collapse(plan.rest, law)
            except Declined as reason:
                reasons.update(dict.fromkeys(names, str(reason)))
                continue
            self.visit(Plan((*plan.laws, law), smaller))
            if self.finished:
                break
        dimension = dimension_of(plan.rest)
        if self.nothing_else:
            if plan.rest.variables.keys() <= self.keep:
                self.best, self.score = plan, (0, 0)
        elif dimension <= min(MOST_DIMENSIONS, self.score[0]):
            for whole in self._with_discrete_summed(plan, reasons):
                if (score := (dimension, work_of(whole.rest))) < self.score and score[1] < np.inf:
                    self.best, self.score = whole, score
        left = sum(v.size for v in plan.rest.variables.values())
        if self.closest is None or left < self.closest[0]:
            self.closest = left, plan.rest, reasons

    def _choices(self, plan: Plan, reasons: dict[str, str]) -> Iterator[Conditional]:
        free = {
            name: v for name, v in plan.rest.variables.items() if not v.discrete and name not in self.keep
        }
        return candidates(replace(plan.rest, variables=free), reasons)

    def _with_discrete_summed(self, plan: Plan, reasons: dict[str, str]) -> Iterator[Plan]:
        """Listing the states; and summing out, by tables, the variables on which no collapsed law depends."""
        yield plan
        needed = self.keep | plan.parents
        loose = [v for v in plan.rest.variables.values() if v.states < np.inf and v.name not in needed]
        if loose and work_of(plan.rest) > 1e6:
            try:
                yield _summed(plan, loose)
            except Declined as reason:
                reasons.update({v.name: str(reason) for v in loose})

    def obstacle(self) -> str:
        assert self.closest is not None
        _, graph, reasons = self.closest
        variables = sorted(graph.variables.values(), key=lambda v: -v.size)
        dimension = dimension_of(graph)
        if self.nothing_else:
            variables, limit = [v for v in variables if v.name not in self.keep], ""
        elif dimension > MOST_DIMENSIONS:
            variables = [v for v in variables if not v.discrete]
            limit = (
                f"{dimension:,} continuous dimensions remain, and at most {MOST_DIMENSIONS} can be integrated"
            )
        elif any(v.discrete for v in variables):
            variables = [v for v in variables if v.discrete]
            limit = "too many discrete states remain to be listed"
        else:
            limit = "the integral over what remains would take too long on this much data"
        why = [
            f"{user_name(v.name)} cannot be {'summed out' if v.discrete else 'collapsed'}: "
            + reasons.get(
                v.name,
                "its range has no end"
                if v.states == np.inf and v.discrete
                else "other variables depend on it",
            )
            for v in variables[:3]
        ]
        return "; ".join(filter(None, [*why, limit]))


def _summed(plan: Plan, variables: Sequence[Variable]) -> Plan:
    if len(variables) == 1:
        try:
            law = conditional(plan.rest, [variables[0].name])
            return Plan((*plan.laws, law), collapse(plan.rest, law))
        except Declined:
            pass
    linked = Linked(plan.rest, variables)
    return Plan((*plan.laws, linked), linked.summed_out(plan.rest))


def _require_recoverable(plan: Plan, law: Conditional) -> None:
    """A parent of collapsed variables may go too only if it is their scale, which makes them Student's t."""
    names = {v.name for v in law.variables}
    for child in plan.laws:
        if names.isdisjoint(child.parents):
            continue
        if not (
            isinstance(law, Conjugate) and is_normal(child) and child.parents <= plan.rest.variables.keys()
        ):
            raise Declined(f"{user_name(child.variables[0].name)} depends on it")
        assert isinstance(child, Conjugate | Gaussian) and not isinstance(law, Finite)
        for v in child.variables:
            over_scale(of_linear(v.elements, v.size, [child]), law, example_state(plan.rest, child.parents))


def components(graph: Graph) -> list[frozenset[str]]:
    """The sets of variables that no term links with each other."""
    group = {name: frozenset([name]) for name in graph.variables}
    for names in {term.expr.variables for term in graph.terms}:
        merged = frozenset().union(*[group[name] for name in names])
        group.update(dict.fromkeys(merged, merged))
    return list(dict.fromkeys(group.values()))


def without(graph: Graph, names: Collection[str]) -> Graph:
    """The graph less some variables that have no children, and less their priors."""
    variables = {name: v for name, v in graph.variables.items() if name not in names}
    return replace(graph, variables=variables, terms=tuple(t for t in graph.terms if t.origin not in names))


def restricted(graph: Graph, names: Collection[str]) -> Graph:
    """The graph of some whole components, with the constant terms of their own priors."""
    return replace(
        graph,
        variables={name: v for name, v in graph.variables.items() if name in names},
        terms=tuple(
            term
            for term in graph.terms
            if (not term.expr.variables.isdisjoint(names) if term.expr.variables else term.origin in names)
        ),
        outputs={},
    )
