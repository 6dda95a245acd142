"""Reverse-mode differentiation, as a rewrite from expressions to expressions."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .algebra import add, apply, exp, gate
from .nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter, Unknown, Whole
from .rows import group_sum, reduce, take

# These ignore an argument in some rows, where that argument and its derivative may be undefined.
SELECTING = ("where", "gate", "maximum", "minimum")


class Cotangent(NamedTuple):
    """The derivative of the total in each of the `rows` rows of a node.

    A node of one row may stand for many; its cotangent then has a row for each. `masked` says that the
    cotangent is zero in rows where the node may be undefined, so that it must win over NaN.
    """

    node: Expr
    value: Expr
    rows: int
    masked: bool = False


def gradient(expr: Expr, cotangent: Expr, rows: int, unknowns: Iterable[Unknown]) -> dict[str, Expr]:
    """The gradient of Σ cotangent × expr, over that many rows, in each unknown. Raises NoDerivative."""
    parts: dict[Unknown, list[Expr]] = {unknown: [] for unknown in unknowns}
    by_name = {unknown.name: unknown for unknown in parts}
    for leaf, value, leaf_rows, _ in leaf_cotangents(Cotangent(expr, cotangent, rows), by_name):
        assert isinstance(leaf, Ref)
        parts[by_name[leaf.name]].append(group_sum(value, leaf.index, leaf_rows, leaf.unknown.size))
    return {unknown.name: add(*found) for unknown, found in parts.items()}


def leaf_cotangents(seed: Cotangent, names: Collection[str]) -> Iterator[Cotangent]:
    """Carry a cotangent down to every reference to the named variables."""
    arrived: dict[Expr, list[Cotangent]] = {seed.node: [seed]}
    for node in _parents_first(seed.node, names):
        if node not in arrived:
            continue
        value = add(*[_own_rows(part) for part in arrived[node]])
        total = Cotangent(node, value, node.size, any(part.masked for part in arrived[node]))
        if not isinstance(node, Ref):
            for part in _to_children(total, names):
                arrived.setdefault(part.node, []).append(part)
        elif node.name in names:
            yield total


def _parents_first(root: Expr, names: Collection[str]) -> list[Expr]:
    finished: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in finished and _reads(node, names):
            for child in node.children:
                visit(child)
            finished[node] = None

    visit(root)
    return list(reversed(finished))


def _reads(node: Expr, names: Collection[str]) -> bool:
    return any(name in names for name in node.variables)


def _own_rows(part: Cotangent) -> Expr:
    return part.value if part.rows == part.node.size else group_sum(part.value, 0, part.rows, 1)


def _to_children(parent: Cotangent, names: Collection[str]) -> Iterator[Cotangent]:
    node, value, rows, masked = parent
    match node:
        case Apply():
            masks = masked or node.op in SELECTING
            for argument, partial in zip(node.args, node.partials, strict=True):
                if partial is not None and _reads(argument, names):
                    yield Cotangent(
                        argument, gate(value, partial) if masked else value * partial, rows, masks
                    )
        case At():
            size = node.source.size
            yield Cotangent(node.source, group_sum(value, node.index, rows, size), size, masked=True)
        case Reduce():
            yield _to_body(node, value, masked)
        case Scatter():
            yield Cotangent(node.body, take(value, node.target), node.rows, masked)
        case Whole():
            derivatives = node.function.derivative(node.args, node, value)
            for argument, derivative, size in zip(node.args, derivatives, node.function.sizes, strict=True):
                if derivative is not None:
                    yield Cotangent(argument, derivative, size, masked)


def _to_body(node: Reduce, value: Expr, masked: bool) -> Cotangent:
    rows = int(node.starts[-1])
    spread = take(value, node.owners)
    if node.op == "add":
        return Cotangent(node.body, spread, rows, masked)
    result = take(node, node.owners) if node.size == 1 else At(node, Const(node.owners))
    if node.op == "max":
        tied = apply("eq", node.body, result)
        shared = take(value / reduce("add", tied, node.starts), node.owners)
        return Cotangent(node.body, shared * tied, rows, masked=True)
    share = gate(apply("lt", -np.inf, node.body), exp(node.body - result))
    return Cotangent(node.body, gate(spread, share), rows, masked=True)
