"""Rewrite expressions for speed, just before their source is written."""

from collections.abc import Callable
from functools import reduce as fold

import numpy as np

from bayes_pp.expr.algebra import add, apply, exp, log, where
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref
from bayes_pp.expr.operations import OPERATIONS
from bayes_pp.expr.rows import elements, is_identity, rebuild, rowwise, take

WIDEST_UNROLLED, FEWEST_ROWS = 16, 32
VECTORISED = ("exp", "log", "log1p", "sigmoid", "softplus", "lgamma", "log_rising")


def for_speed(expr: Expr) -> Expr:
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if not node.variables or node in done:
            return done.get(node, node)
        flat = _unrolled(node) if isinstance(node, Reduce) else None
        if flat is not None:
            done[node] = visit(flat)
        elif isinstance(node, Apply) and (lifted := _per_element(node)) is not None:
            done[node] = lifted
        else:
            done[node] = _staged(_with(node, [visit(child) for child in node.children]))
        return done[node]

    return visit(expr)


def _with(node: Expr, children: list[Expr]) -> Expr:
    """Like `rebuild`, but leaving the node as it is shaped: simplifying again would undo the rewrites."""
    if all(new is old for new, old in zip(children, node.children, strict=True)):
        return node
    match node:
        case Apply():
            return Apply(node.op, tuple(children))
        case At() if children[0].size > 1:
            return At(*children)
        case Reduce():
            return Reduce(node.op, children[0], node.starts)
    return rebuild(node, children)


def _unrolled(node: Reduce) -> Expr | None:
    """Many short sums of equal length become one formula, which is vectorised across the sums."""
    width = node.counts[0]
    if node.size < FEWEST_ROWS or not 0 < width <= WIDEST_UNROLLED or (node.counts != width).any():
        return None
    parts = [take(node.body, node.starts[:-1] + k) for k in range(width)]
    if node.op == "add":
        return add(*parts)
    parts = [where(Apply("eq", (part, part)), part, -np.inf) for part in parts]
    top = fold(lambda a, b: apply("maximum", a, b), parts)
    if node.op == "max":
        return top
    top = apply("maximum", top, -1e300)
    return top + log(add(*[exp(part - top) for part in parts]))


def _staged(node: Expr) -> Expr:
    """A costly function of scattered elements gets its own loop over an array, which is vectorised."""

    def stored(part: Expr) -> Expr:
        return At(part, Const(np.arange(part.size)))

    def scattered(part: Expr) -> bool:
        return any(
            isinstance(x, Ref) and x.size > 1 and not is_identity(x.index, x.unknown.size)
            for x in rowwise(part)
        )

    if not (
        isinstance(node, Apply) and node.op in VECTORISED and node.size >= FEWEST_ROWS and scattered(node)
    ):
        return node
    return stored(Apply(node.op, tuple(stored(arg) if scattered(arg) else arg for arg in node.args)))


def _per_element(node: Apply) -> Expr | None:
    """log(w[z]) becomes log(w)[z]: a costly function is computed for each element, not for each row."""
    if not OPERATIONS[node.op].costly or node.size < FEWEST_ROWS:
        return None
    leaves: set[Expr] = set()

    def collect(part: Expr) -> None:
        if isinstance(part, Apply) and part.size > 1:
            for arg in part.args:
                collect(arg)
        elif part.size > 1:
            leaves.add(part)

    collect(node)
    first = next(iter(leaves))
    if not isinstance(first, Ref) or 4 * first.unknown.size > node.size:
        return None
    if not all(
        isinstance(x, Ref) and (x.index, x.unknown.size) == (first.index, first.unknown.size) for x in leaves
    ):
        return None

    def whole(part: Expr) -> Expr:
        if part.size == 1:
            return part
        return (
            elements(part.unknown)
            if isinstance(part, Ref)
            else _with(part, [whole(arg) for arg in part.children])
        )

    return At(whole(node), first.index)


def hoisted(expr: Expr, moving: frozenset[str], park: Callable[[Expr], Expr]) -> Expr:
    """Replace each costly part that is free of the moving variables by what `park` returns for it."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if not node.variables:
            return node
        if node not in done:
            done[node] = visit_anew(node)
        return done[node]

    def visit_anew(node: Expr) -> Expr:
        if moving.isdisjoint(node.variables):
            return node if isinstance(node, Ref) else park(node)
        children = list(node.children)
        if isinstance(node, Apply) and node.op in ("add", "mul"):
            still = [child for child in children if moving.isdisjoint(child.variables)]
            if len(still) > 1 and any(child.variables for child in still):
                moves = [visit(child) for child in children if child not in still]
                return Apply(node.op, (park(Apply(node.op, tuple(still))), *moves))
        return _with(node, [visit(child) for child in children])

    return visit(expr)


def cost(expr: Expr) -> float:
    """A rough count of nanoseconds. It steers the plan, so it must not come from a clock."""
    total = 0.0
    for node in expr.walk():
        if isinstance(node, Apply):
            heavy = 1 if not OPERATIONS[node.op].costly else 20 if node.op in ("log_rising", "lgamma") else 5
            total += 0.15 * heavy * max(node.size, 8)
        elif not isinstance(node, Const | Ref):
            total += max(child.size for child in node.children)
    return total
