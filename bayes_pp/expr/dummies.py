"""Sums in which dummy variables pick one summand for each row, such as a·x + b·(1 − x) or one-hot X @ a.

A logarithm or a reciprocal has no sufficient statistics in such a sum, but it has in the summand.
"""

import numpy as np

from .algebra import is_op, split_data
from .nodes import Expr, Reduce
from .rows import full, replace, rowwise, take

type RowGroups = list[tuple[np.ndarray, Expr]]


def without_dummies(expr: Expr) -> RowGroups:
    """The rows, in parts in which one such sum is shorter; no parts if there is no such sum."""
    arguments = [node.children[0] for node in rowwise(expr) if node.size > 1 and _hides_summands(node)]
    for node in [node for argument in arguments for node in rowwise(argument) if node.size > 1]:
        if isinstance(node, Reduce) and node.op == "add" and (parts := _without_one_hot(expr, node)):
            return parts
        if is_op(node, "add") and (parts := _split_by_summand(expr, node)):
            return parts
    return []


def _without_one_hot(expr: Expr, total: Reduce) -> RowGroups:
    """If each segment of the sum has one entry that is not zero, that entry takes its place."""
    chosen = np.flatnonzero(full(split_data(total.body)[0], total.starts[-1]))
    if not np.array_equal(total.owners[chosen], np.arange(total.size)):
        return []
    shorter = replace(expr, total, take(total.body, chosen))
    return [] if shorter == expr else [(np.arange(expr.size), shorter)]


def _split_by_summand(expr: Expr, total: Expr) -> RowGroups:
    """If no row uses two latent summands: the rows that use the first, and the others."""
    used = [full(split_data(part)[0] != 0, total.size) for part in total.children if part.variables]
    if len(used) < 2 or np.sum(used, axis=0).max() > 1 or used[0].all() or not used[0].any():
        return []
    return [(side, take(expr, side)) for side in (np.flatnonzero(used[0]), np.flatnonzero(~used[0]))]


def _hides_summands(node: Expr) -> bool:
    reciprocal = is_op(node, "power") and node.children[1].bounds[0] < 0
    return reciprocal or is_op(node, "log") or is_op(node, "log1p")
