"""Sums in which dummy variables pick one summand for each row, such as a·x + b·(1 − x) or one-hot X @ a.

A logarithm or a reciprocal has no sufficient statistics in such a sum, but it has in the summand.
"""

import numpy as np

from .algebra import is_op, split_data
from .nodes import Expr, Reduce
from .rows import full, replace, rowwise, take


def without_dummies(expr: Expr) -> list[tuple[np.ndarray, Expr]]:
    """The rows, in parts in which one such sum is shorter; no parts if there is no such sum."""
    arguments = [node.children[0] for node in rowwise(expr) if node.size > 1 and _hides_summands(node)]
    for node in (node for argument in arguments for node in rowwise(argument) if node.size > 1):
        if isinstance(node, Reduce) and node.op == "add":
            chosen = np.flatnonzero(full(split_data(node.body)[0], node.starts[-1]))
            one_each = np.array_equal(node.owners[chosen], np.arange(node.size))
            if one_each and (shorter := replace(expr, node, take(node.body, chosen))) != expr:
                return [(np.arange(expr.size), shorter)]
        elif is_op(node, "add"):
            used = [full(split_data(part)[0] != 0, node.size) for part in node.children if part.variables]
            if len(used) > 1 and np.sum(used, axis=0).max() <= 1:
                sides = np.flatnonzero(used[0]), np.flatnonzero(~used[0])
                if all(side.size for side in sides):
                    return [(side, take(expr, side)) for side in sides]
    return []


def _hides_summands(node: Expr) -> bool:
    reciprocal = is_op(node, "power") and node.children[1].bounds[0] < 0
    return reciprocal or is_op(node, "log") or is_op(node, "log1p")
