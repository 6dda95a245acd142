"""Rewrite an expression for speed, before it is written as a single routine."""

from collections.abc import Callable
from functools import reduce as fold

import numpy as np

from bayes_pp.expr.algebra import add, apply, exp, log, where
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter, Whole
from bayes_pp.expr.operations import OPERATIONS
from bayes_pp.expr.rows import is_identity, rebuild, rowwise, take

from .repeats import repeated_arguments

type Visit = Callable[[Expr], Expr]

WIDEST_UNROLLED = 16  # summands
FEWEST_ROWS = 32  # in fewer, vectorising a loop gains nothing
VECTORISED = ("exp", "log", "log1p", "sigmoid", "softplus", "lgamma", "log_rising", "digamma", "log_ndtr")
FINITE_FLOOR = -1e300  # stands for a largest summand of −∞, which cannot be subtracted

# Rough nanoseconds for one row of a vectorised loop.
CHEAP_OPERATION = 0.15
COSTLY_OPERATION = 0.75
GAMMA_FUNCTION = 3.0
LIBRARY_CALL = 10.0  # which cannot be vectorised
ITERATED_FUNCTION = 150.0
SUMMED_ROW = 0.5
SHORTEST_LOOP = 8  # rows; a shorter one costs no less


def _rewritten(expr: Expr, rule: Callable[[Expr, Visit], Expr]) -> Expr:
    """Apply a rule once to each distinct latent part. It is given a function that rewrites other parts."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node.variables and node not in done:
            done[node] = rule(node, visit)
        return done.get(node, node)

    return visit(expr)


def for_speed(expr: Expr) -> Expr:
    """The same values, in a form whose loops are vectorised and repeat no costly function."""

    def faster(node: Expr, visit: Visit) -> Expr:
        if isinstance(node, Reduce) and node.size >= FEWEST_ROWS and (formula := unrolled(node)):
            return visit(formula)
        if isinstance(node, Apply) and (gathered := _once_for_each_group(node)):
            return gathered
        return _in_own_loop(with_children(node, [visit(child) for child in node.children]))

    return _rewritten(expr, faster)


def with_children(node: Expr, children: list[Expr]) -> Expr:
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
        case Scatter():
            return Scatter(children[0], children[1], node.rows, node.size)
    return rebuild(node, children)


def unrolled(node: Reduce) -> Expr | None:
    """Short reductions of equal length as one formula, row by row."""
    if not 0 < node.width <= WIDEST_UNROLLED:
        return None
    parts = [take(node.body, node.starts[:-1] + k) for k in range(node.width)]
    if node.op == "add":
        return add(*parts)
    if node.op == "logsumexp":  # there, an undefined density is an impossible state
        parts = [where(Apply("eq", (part, part)), part, -np.inf) for part in parts]
    top = fold(lambda a, b: apply("maximum", a, b), parts)
    if node.op == "max":
        return top
    top = apply("maximum", top, FINITE_FLOOR)
    return top + log(add(*[exp(part - top) for part in parts]))


def _in_own_loop(node: Expr) -> Expr:
    """A costly function of scattered elements gets its own loop over an array, which is vectorised."""
    if not (isinstance(node, Apply) and node.op in VECTORISED):
        return node
    if node.size < FEWEST_ROWS or not _scattered(node):
        return node
    return _stored(Apply(node.op, tuple(_stored(arg) if _scattered(arg) else arg for arg in node.args)))


def _stored(expr: Expr) -> Expr:
    return At(expr, Const(np.arange(expr.size)))


def _scattered(expr: Expr) -> bool:
    references = [node for node in rowwise(expr) if isinstance(node, Ref) and node.size > 1]
    return not all(is_identity(reference.index, reference.unknown.size) for reference in references)


def _once_for_each_group(node: Apply) -> Expr | None:
    """log(w[g]) becomes log(w)[g]."""
    repeated = repeated_arguments(node.args, node.size) if OPERATIONS[node.op].costly else None
    if repeated is None:
        return None
    grouping, members = repeated
    if len(members) < len(node.args):
        return None
    distinct = take(node, grouping.example)
    return At(distinct, Const(grouping.group)) if distinct.size > 1 else None


def hoisted(expr: Expr, moving: frozenset[str], park: Callable[[Expr], Expr]) -> Expr:
    """Replace each part that is free of the moving variables by what `park` returns for it."""

    def parked(node: Expr, visit: Visit) -> Expr:
        if moving.isdisjoint(node.variables):
            return node if isinstance(node, Ref) else park(node)
        if isinstance(node, Apply) and node.op in ("add", "mul"):
            still = [child for child in node.args if moving.isdisjoint(child.variables)]
            if len(still) > 1 and any(child.variables for child in still):
                others = [visit(child) for child in node.args if child not in still]
                return Apply(node.op, (park(Apply(node.op, tuple(still))), *others))
        return with_children(node, [visit(child) for child in node.children])

    return _rewritten(expr, parked)


def nanoseconds(expr: Expr) -> float:
    """About how long the compiled expression takes. It steers the plan, so it must not come from a clock."""
    return sum(map(_own_nanoseconds, expr.walk()))


def _own_nanoseconds(node: Expr) -> float:
    match node:
        case Apply(op="log_rising" | "lgamma" | "digamma"):
            return GAMMA_FUNCTION * max(node.size, SHORTEST_LOOP)
        case Apply(op="gammainc" | "gammaincc" | "betainc" | "ive"):
            return ITERATED_FUNCTION * node.size
        case Apply(op="pow" | "sin" | "cos" | "sinh" | "cosh" | "arctan" | "arcsinh" | "erf"):
            return LIBRARY_CALL * node.size
        case Apply():
            each = COSTLY_OPERATION if OPERATIONS[node.op].costly else CHEAP_OPERATION
            return each * max(node.size, SHORTEST_LOOP)
        case Whole():
            return node.function.nanoseconds_per_operation * node.function.cost
        case Const() | Ref():
            return 0.0
    return SUMMED_ROW * max(child.size for child in node.children)
