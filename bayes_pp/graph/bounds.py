"""Move requirements that compare a variable with data into that variable's bounds."""

from dataclasses import replace

import numpy as np

from .algebra import is_op
from .expr import Const, Expr, Ref
from .factors import Graph, Variable
from .rows import full
from .supports import new_variable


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


def _narrowed(condition: Expr, variables: dict[str, Variable]) -> Variable | None:
    holds = not is_op(condition, "not")
    condition = condition if holds else condition.children[0]
    if not (is_op(condition, "le") or is_op(condition, "lt")):
        return None
    small, large = condition.children if holds else condition.children[::-1]
    from_below = isinstance(small, Const)
    bound, ref = (small, large) if from_below else (large, small)
    if not (isinstance(bound, Const) and isinstance(ref, Ref) and isinstance(ref.index, Const)):
        return None
    old = variables[ref.name]
    if old.space not in ("real", "integer"):
        return None
    limit, index = full(bound.values, condition.size), full(ref.index.values, condition.size)
    if old.discrete and is_op(condition, "lt") == holds:
        limit = np.floor(limit) + 1 if from_below else np.ceil(limit) - 1
    lower, upper = full(old.lower, old.size).copy(), full(old.upper, old.size).copy()
    if from_below:
        np.maximum.at(lower, index, limit)
    else:
        np.minimum.at(upper, index, limit)
    if (lower == old.lower).all() and (upper == old.upper).all():
        return old
    new = new_variable(old.name, old.shape, lower, upper, old.discrete, initial=old.initial)
    if not (new.lower <= new.upper if old.discrete else new.lower < new.upper).all():
        raise ValueError(f"{old.name}: no value is allowed by both its prior and the data")
    return new
