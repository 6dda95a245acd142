"""Turn an inequality between variables, such as a < b, into the bound of a new one, such as b − a > 0.

A grid converges very slowly across a wall that slants through it, and fast towards a bound.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.statistics import decompose
from bayes_pp.expr.algebra import add, apply, is_op, log, summands
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import substitution
from bayes_pp.graph.factors import Graph, Variable, new_variable, user_name
from bayes_pp.graph.terms import Term, terms_of
from bayes_pp.posterior.quadrature.rules import MOST_DIMENSIONS

from .splitting import Substitution, in_single_elements

SUFFIX = "\0wall"
MOST_WALLS = 4  # each one that crosses another leaves a kink


class _Wall(NamedTuple):
    """`variable` lies above (side 1) or below (side −1) a `limit` that other variables set."""

    variable: Variable
    side: int
    limit: Expr

    @property
    def ends(self) -> tuple[float, float]:
        """The variable's own bound on the side of the wall, and its bound on the other side."""
        lower, upper = float(self.variable.lower[0]), float(self.variable.upper[0])
        return (lower, upper) if self.side > 0 else (upper, lower)

    @property
    def crosses_a_bound(self) -> bool:
        low, high = self.limit.bounds
        return low < self.ends[0] if self.side > 0 else high > self.ends[0]


def without_walls(graph: Graph, names: Collection[str]) -> Substitution | None:
    """The same posterior and evidence in variables that no inequality links; None if none did."""
    walls = [term for term in graph.touching(names) if _is_wall(term)]
    linked = frozenset().union(*[term.expr.variables for term in walls])
    movable = [v for v in graph.variables.values() if v.name in linked and v.space == "real"]
    if not movable or any(v.size > MOST_DIMENSIONS for v in movable):
        return None
    graph, values = in_single_elements(graph, [v for v in movable if v.size > 1])
    origins = set(map(user_name, linked))
    moves = 0
    while moves < MOST_WALLS and (found := _next_wall(graph, origins)) is not None:
        graph, value = _from_the_wall(graph, *found)
        write = substitution(value)
        values = {**value, **{name: write(expr) for name, expr in values.items()}}
        moves += 1
    return Substitution(graph, values) if moves else None


def _slack(term: Term) -> Expr | None:
    """What must be positive, if the term requires one quantity to be less than another."""
    if not is_op(term.expr, "require"):
        return None
    [condition] = term.expr.children
    negated = is_op(condition, "not")
    comparison = condition.children[0] if negated else condition
    if not (is_op(comparison, "lt") or is_op(comparison, "le")):
        return None
    small, large = comparison.children
    slack = small - large if negated else large - small
    # Rows that differ only in their data, as in a ≤ y, are all implied by the tightest.
    data, *others = summands(slack)
    return add(data.values.min(), *others) if isinstance(data, Const) and add(*others).size == 1 else slack


def _is_wall(term: Term) -> bool:
    """An ordering of the most elements that a grid can take has one row fewer than that."""
    return (slack := _slack(term)) is not None and slack.size < MOST_DIMENSIONS


def _next_wall(graph: Graph, origins: Collection[str]) -> tuple[Expr, _Wall] | None:
    """The slack of some requirement, and the best way to read it as a limit on one variable."""
    for term in graph.terms:
        ours = all(user_name(name) in origins for name in term.expr.variables)
        if not ours or (slack := _slack(term)) is None or slack.size > 1:
            continue
        read = [v for v in graph.variables.values() if v.name in slack.variables and not v.discrete]
        walls = [wall for v in reversed(read) if (wall := _as_wall(slack, v))] if len(read) > 1 else []
        if walls:
            return slack, min(walls, key=lambda wall: wall.crosses_a_bound)
    return None


def _as_wall(slack: Expr, variable: Variable) -> _Wall | None:
    if variable.size > 1 or variable.space != "real":
        return None
    form = decompose(slack, 1, frozenset([variable.name]))
    if form is None or not form.affine or len(form.parts) != 1:
        return None
    slope = form.parts[0].coefficient
    if not isinstance(slope, Const) or slope.size > 1:
        return None
    return _Wall(variable, int(np.sign(slope.values[0])), -form.rest / slope)


def _from_the_wall(graph: Graph, slack: Expr, wall: _Wall) -> tuple[Graph, dict[str, Expr]]:
    """Measure the variable from its wall: as a distance, or as a share of the way to its other bound."""
    old = wall.variable
    near, far = wall.ends
    start = (
        apply("maximum" if wall.side > 0 else "minimum", wall.limit, near)
        if wall.crosses_a_bound
        else wall.limit
    )
    largest = np.array([1.0 if np.isfinite(far) else np.inf])
    new = new_variable(old.name + SUFFIX, old.shape, np.zeros(1), largest, False)
    terms = [term for term in graph.terms if _slack(term) != slack]
    if np.isfinite(far):
        room = wall.side * (far - start)
        value = start + wall.side * room * new.elements
        terms += terms_of(apply("require", apply("lt", 0.0, room)) + log(room), 1, user_name(old.name))
    else:
        value = start + wall.side * new.elements
    rest = replace(graph, terms=tuple(terms)).substituted({old.name: value})
    return replace(rest, variables={**rest.variables, new.name: new}), {old.name: value}
