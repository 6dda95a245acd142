"""Move requirements that compare a variable with data into that variable's bounds."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_pp.expr.algebra import add, is_op, split_data, summands
from bayes_pp.expr.nodes import Apply, Const, Expr, Ref
from bayes_pp.expr.rows import full

from .factors import Graph, Variable, new_variable
from .finding import InvalidModel, OutOfSupport


@dataclass(frozen=True)
class _Limits:
    """For each row of a requirement: the element that it bounds, and its bounds, which may be infinite."""

    name: str
    index: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def with_bounds_absorbed(graph: Graph) -> Graph:
    """Data on (0, θ) thus give θ a minimum, and a count of successes gives one to the number of trials."""
    variables = dict(graph.variables)
    kept = []
    for term in graph.terms:
        required = is_op(term.expr, "require") and (term.weight > 0).all()
        if required and (limits := _limits(term.expr.children[0], variables)):
            variables[limits.name] = _narrowed(variables[limits.name], limits)
        else:
            kept.append(term)
    changed = {name: v.elements for name, v in variables.items() if v is not graph.variables[name]}
    factors = {
        name: replace(f, normalised=False) if name in changed else f for name, f in graph.factors.items()
    }
    # The substitution tells every expression the new range, from which more can be proved.
    return replace(
        replace(graph, terms=tuple(kept)).substituted(changed), variables=variables, factors=factors
    )


def _line(expr: Expr) -> tuple[np.ndarray, np.ndarray, Ref] | None:
    """The expression as offset + slope × variable[index], where all but the variable are data."""
    *others, last = summands(expr)
    offset = add(*others)
    slope, ref = split_data(last)
    if not (isinstance(offset, Const) and isinstance(ref, Ref)):
        return None
    usable = slope.all() and np.isfinite(slope).all() and np.isfinite(offset.values).all()
    return (offset.values, slope, ref) if usable else None


def _comparison(condition: Expr) -> tuple[str, Expr, Expr] | None:
    """The condition as "lt", "le" or "eq", with its left and its right side."""
    negated = is_op(condition, "not")
    inner = condition.children[0] if negated else condition
    if not isinstance(inner, Apply) or inner.op not in ("lt", "le", "eq"):
        return None
    left, right = inner.args
    if not negated:
        return inner.op, left, right
    return None if inner.op == "eq" else ("le" if inner.op == "lt" else "lt", right, left)


def _limits(condition: Expr, variables: dict[str, Variable]) -> _Limits | None:
    """The bounds that a condition amounts to, if it compares one variable with data."""
    if (comparison := _comparison(condition)) is None:
        return None
    relation, left, right = comparison
    data_on_left = isinstance(left, Const)
    bound, side = (left, right) if data_on_left else (right, left)
    if not isinstance(bound, Const) or (line := _line(side)) is None:
        return None
    offset, slope, ref = line
    variable = variables[ref.name]
    if variable.space not in ("real", "integer") or not isinstance(ref.index, Const):
        return None
    if variable.discrete and side is not ref:  # dividing can move a whole number across its bound
        return None
    if not variable.discrete and relation == "eq":  # which has no probability, and makes no range
        return None
    limit = full((bound.values - offset) / slope, condition.size)
    index = full(ref.index.values, condition.size)
    if relation == "eq":
        return _Limits(ref.name, index, limit, limit)
    if variable.discrete and relation == "lt":
        limit = np.floor(limit) + 1 if data_on_left else np.ceil(limit) - 1
    is_lower = (slope > 0) == data_on_left
    return _Limits(ref.name, index, np.where(is_lower, limit, -np.inf), np.where(is_lower, np.inf, limit))


def _narrowed(old: Variable, limits: _Limits) -> Variable:
    lower = full(old.lower, old.size).copy()
    upper = full(old.upper, old.size).copy()
    np.maximum.at(lower, limits.index, limits.lower)
    np.minimum.at(upper, limits.index, limits.upper)
    if (lower == old.lower).all() and (upper == old.upper).all():
        return old
    new = new_variable(old.name, old.shape, lower, upper, old.discrete, initial=old.initial)
    has_room = new.lower <= new.upper if old.discrete else new.lower < new.upper
    if not has_room.all():
        raise InvalidModel(
            [OutOfSupport("no value is allowed by both its prior and the data").finding(old.name)]
        )
    return new
