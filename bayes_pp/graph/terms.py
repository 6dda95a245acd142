"""The terms of a log-density: splitting a sum into them, and adding them up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.algebra import add, apply, is_number, is_op, split_data
from bayes_pp.expr.dummies import without_dummies
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr, Reduce
from bayes_pp.expr.rows import full, group_sum, partition, take


@dataclass(frozen=True, eq=False)
class Term:
    """Adds Σ weight × expr to the log-density. `origin` names the factor that it came from."""

    weight: np.ndarray
    expr: Expr
    origin: str

    @property
    def rows(self) -> int:
        return self.expr.size

    @property
    def weighted(self) -> Expr:
        return self.weight * self.expr


def rewritten(terms: Iterable[Term], write: Callable[[Expr], Expr]) -> tuple[Term, ...]:
    """The terms with a function applied to each expression, split again where that has changed it."""
    result: list[Term] = []
    for term in terms:
        new = write(term.expr)
        result += [term] if new is term.expr else terms_of(new, term.weight, term.origin)
    return tuple(result)


def total(terms: Iterable[Term]) -> Expr:
    """The sum of the terms as one expression."""
    return add(*[group_sum(term.weighted, 0, term.rows, 1) for term in terms])


def log_density(terms: Iterable[Term], state: State, unknown: float = -np.inf) -> np.ndarray:
    """The sum of the terms at a batch of states.

    It is −inf where a requirement fails, whatever the other terms are. Where the sum is otherwise not finite,
    floating point cannot tell its value, and it is `unknown`: by default such a state counts as impossible,
    as it does for a sampler. Pass NaN to tell the two apart.
    """
    value = Evaluator(state)
    total = np.zeros(np.broadcast_shapes(*[np.shape(x)[:-1] for x in state.values()]))
    ruled_out = np.zeros(total.shape, dtype=bool)
    with np.errstate(invalid="ignore", over="ignore"):
        for term in terms:
            part = value.rows(term.expr, len(term.weight)) @ term.weight
            if is_op(term.expr, "require"):
                ruled_out |= part < 0
            else:
                total += part
    return np.where(ruled_out, -np.inf, np.where(np.isfinite(total), total, unknown))


def pointwise_log_density(terms: Iterable[Term], state: State) -> dict[str, np.ndarray]:
    """The weighted rows of each factor's terms, end to end along the last axis. NaN is left as it is."""
    value = Evaluator(state)
    batch = np.broadcast_shapes(*[np.shape(x)[:-1] for x in state.values()])
    by_origin: dict[str, list[np.ndarray]] = {}
    with np.errstate(invalid="ignore", over="ignore"):
        for term in terms:
            rows = np.broadcast_to(value(term.expr) * term.weight, (*batch, len(term.weight)))
            by_origin.setdefault(term.origin, []).append(rows)
    return {origin: np.concatenate(parts, axis=-1) for origin, parts in by_origin.items()}


def terms_of(expr: Expr, weight: np.ndarray | int, origin: str) -> list[Term]:
    """Split a sum over rows into its smallest terms. `weight` is one for each row, or their number."""
    weights = np.broadcast_to(1.0, weight) if isinstance(weight, int) else weight
    return list(_terms(expr, weights, origin))


def _terms(expr: Expr, weight: np.ndarray, origin: str) -> Iterator[Term]:
    if not weight.any():
        return
    if expr.size == 1:
        weight = weight.sum(keepdims=True)
    if isinstance(expr, Const):
        # A row without weight adds nothing, even if it is infinite.
        values = expr.values if weight.all() else np.where(weight, expr.values, 0.0)
        with np.errstate(invalid="ignore"):
            total = _times(weight, values).sum(keepdims=True)
        if total[0] != 0:
            yield Term(np.ones(1), Const(total), origin)
    elif not weight.all():
        kept = np.flatnonzero(weight)
        yield from _terms(take(expr, kept), weight[kept], origin)
    elif pieces := _pieces(expr, weight):
        for part, part_weight in pieces:
            yield from _terms(part, part_weight, origin)
    else:
        yield Term(weight, expr, origin)


def _times(weight: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Weights start as one repeated 1, and long data need no copy to be multiplied by that."""
    if weight.strides != (0,) or not weight.size:
        return weight * data
    scaled = data.astype(float, copy=False) if weight[0] == 1 else weight[0] * data
    return np.broadcast_to(scaled, weight.shape)


def _pieces(expr: Expr, weight: np.ndarray) -> list[tuple[Expr, np.ndarray]]:
    """Smaller weighted expressions that add up to this one; none if it cannot be split."""
    args = expr.children
    if is_op(expr, "add"):
        return [(part, weight) for part in args]
    if is_op(expr, "mul") and isinstance(args[0], Const):
        data, rest = split_data(expr)
        return [(rest, _times(weight, data))]
    if is_op(expr, "gate") and isinstance(args[0], Const):
        return [(args[1], _times(weight, args[0].values))]
    if isinstance(expr, Reduce) and expr.op == "add":
        return [(expr.body, full(weight, expr.size)[expr.owners])]
    if is_op(expr, "require") and is_op(args[0], "and"):
        return [(apply("require", condition), weight) for condition in args[0].children]
    if is_op(expr, "require") and (failures := _counted(args[0])) is not None:
        return [(apply("require", apply("not", failures.body)), full(weight, failures.size)[failures.owners])]
    if is_op(expr, "where") and is_number(args[2], -np.inf):
        return [(apply("require", args[0]), weight), (args[1], weight)]
    if is_op(expr, "where") and is_number(args[1], -np.inf):
        return [(apply("require", apply("not", args[0])), weight), (args[2], weight)]
    parts = partition(expr, expr.size)
    if len(parts) <= 1:
        parts = without_dummies(expr)
    return [(part, weight[kept]) for kept, part in parts]


def _counted(condition: Expr) -> Reduce | None:
    """The count of failures, if the condition is that there are none: how `all` is written."""
    if not (is_op(condition, "not") and is_op(some := condition.children[0], "lt")):
        return None
    zero, count = some.children
    if not (is_number(zero, 0) and isinstance(count, Reduce)):
        return None
    return count if count.op == "add" and count.body.boolean else None
