"""Choose what to collapse, and in which order, so that little is left and every marginal can be recovered."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.conditionals.least_squares import by_qr
from bayes_pp.conjugacy.conditionals.linked import Linked
from bayes_pp.conjugacy.linear_forms import LinearForm
from bayes_pp.conjugacy.order import CollapseSequence, orders
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display.names import named
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.graph.points import random_point
from bayes_pp.posterior.quadrature.rules import MOST_DIMENSIONS, dimension_of, work_of

from .errors import NoExactPosterior

# Each graph costs a collapse, and other orders seldom do better than the first.
MOST_GRAPHS = 24
MOST_GRAPHS_ONCE_SOLVABLE = 8
WORK_WORTH_SUMMING = 1e6  # below this, listing the discrete states is as quick as building tables
MOST_LINKED_ELEMENTS = 20_000  # each takes several NumPy calls
MOST_LINKED_ENTRIES = 2**24


@dataclass(frozen=True)
class ExactPlan:
    """`laws` are in the order of collapsing. Each one's parents are in `rest`, or a later scale."""

    laws: tuple[Conditional, ...]
    rest: Graph
    careful: bool = False

    @property
    def parents(self) -> frozenset[str]:
        return frozenset().union(*[law.parents for law in self.laws])


def make_plan(graph: Graph, keep: Collection[str] = (), careful: bool = False) -> ExactPlan:
    """The cheapest plan found that leaves the variables in `keep`; raises NoExactPosterior if none will do.

    A `careful` one solves small Gaussian blocks by QR.
    """
    best = None
    least = (np.inf, np.inf)  # dimensions, and then work
    tried = []

    def backtrack(seen: int) -> bool:
        if best is None:
            return seen < MOST_GRAPHS
        return least[0] > 0 and seen < MOST_GRAPHS_ONCE_SOLVABLE

    for order in orders(graph, lambda order: _choices(order, keep, careful), backtrack):
        tried.append(order)
        dimension = dimension_of(order.rest)
        if dimension > min(MOST_DIMENSIONS, least[0]):
            continue
        for option in _with_discrete_summed(order, keep):
            work = work_of(option.rest)
            if work < np.inf and (dimension, work) < least:
                best = option
                least = dimension, work
    if best is None:
        raise NoExactPosterior(_obstacle(min(tried, key=lambda order: order.size_left)))
    return ExactPlan(best.laws, best.rest, careful)


def collapse_all_but(graph: Graph, keep: Collection[str]) -> ExactPlan:
    """A plan that leaves nothing else, however many dimensions that is."""
    tried = []
    for order in orders(graph, lambda order: _choices(order, keep), lambda seen: seen < MOST_GRAPHS):
        if order.rest.variables.keys() <= set(keep):
            return ExactPlan(order.laws, order.rest)
        tried.append(order)
    closest = min(tried, key=lambda order: order.size_left)
    left = [v for v in closest.rest.variables.values() if v.name not in keep]
    raise NoExactPosterior(_why_left(closest, left))


def _choices(order: CollapseSequence, keep: Collection[str], careful: bool = False) -> Iterator[Conditional]:
    """The continuous blocks that can go, and still leave every marginal within reach."""
    rest = order.rest
    free = {name: v for name, v in rest.variables.items() if not v.discrete and name not in keep}
    for law in candidates(replace(rest, variables=free), order.reasons):
        try:
            _require_recoverable(order, law)
        except Declined as reason:
            order.reasons.update(dict.fromkeys(law.names, str(reason)))
            continue
        yield _with_solver(rest, law, careful) if isinstance(law, Gaussian) else law


def _with_solver(graph: Graph, law: Gaussian, careful: bool) -> Gaussian:
    """Quadrature must know where rounding spoils the density, so the solve gives NaN there."""
    law = replace(law, guarded=True)
    if not careful:
        return law
    rng = np.random.default_rng(0)
    example = {name: random_point(graph.variables[name], rng, spread=0.5) for name in sorted(law.parents)}
    return by_qr(graph, law, example)


def _require_recoverable(order: CollapseSequence, law: Conditional) -> None:
    """A parent of collapsed variables may go too only if it is their scale, which makes them Student's t."""
    for child in order.laws:
        if child.parents.isdisjoint(law.names):
            continue
        if not (child.normal and child.parents <= order.rest.variables.keys()):
            raise Declined(f"{child.origin} depends on it")
        LinearForm.of_block(child).student(law)


def _with_discrete_summed(order: CollapseSequence, keep: Collection[str]) -> Iterator[CollapseSequence]:
    """Listing the states; and summing out, by tables, the variables on which no collapsed law depends."""
    yield order
    needed = set(keep).union(*[law.parents for law in order.laws])
    loose = [v for v in order.rest.variables.values() if v.states < np.inf and v.name not in needed]
    if loose and work_of(order.rest) > WORK_WORTH_SUMMING:
        try:
            yield order.then(_discrete_law(order.rest, loose))
        except Declined as reason:
            order.reasons.update({v.name: str(reason) for v in loose})


def _discrete_law(graph: Graph, variables: Sequence[Variable]) -> Conditional:
    if len(variables) == 1:
        with suppress(Declined):
            return conditional(graph, [variables[0].name])
    if sum(v.size for v in variables) > MOST_LINKED_ELEMENTS:
        raise Declined(f"it links over {MOST_LINKED_ELEMENTS:,} discrete elements")
    return Linked.of(graph, variables, MOST_LINKED_ENTRIES)


def _obstacle(closest: CollapseSequence) -> str:
    """The one reason why the order that leaves least still leaves too much, and what to do."""
    variables = closest.rest.variables.values()
    continuous = [v for v in variables if not v.discrete]
    discrete = [v for v in variables if v.discrete]
    dimension = dimension_of(closest.rest)
    if dimension > MOST_DIMENSIONS:
        names = named(user_name(v.name) for v in continuous)
        problem = (
            f"{_why_left(closest, continuous)}. So {dimension:,} continuous dimensions remain to be "
            f"integrated numerically, in {names}, and the limit is {MOST_DIMENSIONS}"
        )
    elif discrete:
        problem = f"{_why_left(closest, discrete)}. So too many discrete states remain to be listed"
    else:
        names = named(user_name(v.name) for v in continuous)
        problem = f"the integral that remains, over {names}, would take too long on this much data"
    return f"{problem}. Use `bp.gibbs` to draw from this posterior instead."


def _why_left(order: CollapseSequence, variables: Sequence[Variable]) -> str:
    """Why the largest of these variables cannot be collapsed."""
    largest = max(variables, key=lambda v: v.size)
    endless = largest.discrete and largest.states == np.inf
    reason = order.reasons.get(
        largest.name, "its range has no end" if endless else "other variables depend on it"
    )
    verb = "summed" if largest.discrete else "integrated"
    return f"`{user_name(largest.name)}` cannot be {verb} out by formula: {reason}"
