"""Move requirements that compare a variable with data into that variable's bounds."""

from dataclasses import replace

import numpy as np

from bayes_pp.expr.algebra import add, is_op, split_data, summands
from bayes_pp.expr.nodes import Const, Expr, Ref
from bayes_pp.expr.rows import full

from .factors import Graph, Variable, new_variable
from .finding import InvalidModel, OutOfSupport


def with_bounds_absorbed(graph: Graph) -> Graph:
    """Data on (0, θ) thus give θ a minimum, and a count of successes gives one to the number of trials."""
    variables, kept = dict(graph.variables), []
    for term in graph.terms:
        required = is_op(term.expr, "require") and (term.weight > 0).all()
        if required and (narrowed := _narrowed(term.expr.children[0], variables)) is not None:
            variables[narrowed.name] = narrowed
        else:
            kept.append(term)
    changed = {name: v.elements for name, v in variables.items() if v is not graph.variables[name]}
    graph = replace(graph, terms=tuple(kept))
    if not changed:
        return graph
    factors = {
        name: replace(f, normalised=False) if name in changed else f for name, f in graph.factors.items()
    }
    # The substitution tells every expression the new range, from which more can be proved.
    return replace(graph.substituted(changed), variables=variables, factors=factors)


def _line(expr: Expr) -> tuple[np.ndarray, np.ndarray, Ref, np.ndarray] | None:
    """The expression as offset + slope × variable[index], where all but the variable are data."""
    *offset, last = summands(expr)
    slope, ref = split_data(last)
    if not (
        isinstance(shift := add(*offset), Const) and isinstance(ref, Ref) and isinstance(ref.index, Const)
    ):
        return None
    usable = slope.all() and np.isfinite(slope).all() and np.isfinite(shift.values).all()
    return (shift.values, slope, ref, ref.index.values) if usable else None


def _narrowed(condition: Expr, variables: dict[str, Variable]) -> Variable | None:
    holds = not is_op(condition, "not")
    condition = condition if holds else condition.children[0]
    exact = holds and is_op(condition, "eq")
    if not (is_op(condition, "le") or is_op(condition, "lt") or exact):
        return None
    small, large = condition.children if holds else condition.children[::-1]
    from_below = isinstance(small, Const)
    bound, side = (small, large) if from_below else (large, small)
    if not isinstance(bound, Const) or (line := _line(side)) is None:
        return None
    offset, slope, ref, index = line
    old = variables[ref.name]
    # Dividing can move a whole number across its bound, and a continuous variable is never equal to data.
    if old.space not in ("real", "integer") or (side is not ref if old.discrete else exact):
        return None
    limit, index = full((bound.values - offset) / slope, condition.size), full(index, condition.size)
    if old.discrete and is_op(condition, "lt") == holds:
        limit = np.floor(limit) + 1 if from_below else np.ceil(limit) - 1
    lower, upper = full(old.lower, old.size).copy(), full(old.upper, old.size).copy()
    below = full((slope > 0) == from_below, condition.size)
    np.maximum.at(lower, index[below | exact], limit[below | exact])
    np.minimum.at(upper, index[~below | exact], limit[~below | exact])
    if (lower == old.lower).all() and (upper == old.upper).all():
        return old
    new = new_variable(old.name, old.shape, lower, upper, old.discrete, initial=old.initial)
    if not (new.lower <= new.upper if old.discrete else new.lower < new.upper).all():
        raise InvalidModel(
            [OutOfSupport("no value is allowed by both its prior and the data").finding(old.name)]
        )
    return new
