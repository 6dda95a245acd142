"""Move rows about: pick them, sum them by group, and put one expression in place of another."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from .algebra import ZERO, add, apply, as_index, factors, is_op, mul, ref_like, split_scalars, summands, where
from .evaluate import evaluate
from .functions import Function
from .nodes import Apply, At, Const, Expr, Operand, Reduce, Ref, Scatter, Unknown, Whole
from .operations import LONG_COLUMN

# Whole numbers are counted in a table, not hashed, if it is at most this many times their column's length.
COUNTED_RANGE = 4
# Left to itself, pandas would make a hash table as large as the column, where few values are usual.
EXPECTED_VALUES = 1024


def elements(unknown: Unknown) -> Ref:
    """All of a variable's elements, in order."""
    return Ref(unknown, Const(np.arange(unknown.size)))


def full(values: np.ndarray, rows: int) -> np.ndarray:
    """A column with one value for each row."""
    return values if values.size == rows else np.full(rows, values[0])


def is_identity(index: Expr, size: int) -> bool:
    """Whether the index is 0, 1, ..., size − 1."""
    if not isinstance(index, Const) or index.size != size:
        return False
    return size == 0 or bool(index.values[-1] == size - 1 and (index.values == np.arange(size)).all())


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each segment of these lengths starts, and last where they all end."""
    starts = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def segments(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of the chosen segments, end to end, and where each segment now starts."""
    counts = starts[rows + 1] - starts[rows]
    new = starts_of(counts)
    return np.arange(new[-1]) + np.repeat(starts[rows] - new[:-1], counts), new


def take(expr: Expr, rows: Operand) -> Expr:
    """The given rows of an expression; they may be latent."""
    if expr.size == 1:
        return expr
    index = as_index(rows)
    return expr if is_identity(index, expr.size) else _pick(expr, index, {})


def _pick(node: Expr, index: Expr, done: dict[int, Expr]) -> Expr:
    if node.size == 1:
        return node
    if id(node) not in done:
        done[id(node)] = _pick_anew(node, index, done)
    return done[id(node)]


def _pick_anew(node: Expr, index: Expr, done: dict[int, Expr]) -> Expr:
    match node:
        case Const() if isinstance(index, Const):
            return Const(node.values[index.values])
        case Const() if is_identity(node, node.size):
            return index
        case Ref():
            return ref_like(node, _pick(node.index, index, done))
        case Apply():
            return apply(node.op, *[_pick(arg, index, done) for arg in node.args])
        case At():
            return take(node.source, _pick(node.index, index, done))
        case Reduce() if isinstance(index, Const) and index.size <= node.size:
            entries, starts = segments(node.starts, index.values)
            return reduce(node.op, take(node.body, entries) if len(entries) else ZERO, starts)
    return At(node, index)


def placed(expr: Expr, rows: np.ndarray, size: int) -> Expr:
    """A column of `size` rows that holds the expression in the given distinct rows, and elsewhere zero."""
    if not len(rows):
        return ZERO
    source = np.zeros(size, dtype=np.int64)
    source[rows] = np.arange(len(rows))
    return where(np.bincount(rows, minlength=size), take(expr, source), ZERO)


def rowwise(expr: Expr) -> Iterator[Expr]:
    """The subexpressions whose rows are this one's rows."""
    seen = set()
    pending = [expr]
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            if isinstance(node, Apply):
                pending.extend(node.args)
            elif isinstance(node, Ref | At):
                pending.append(node.index)


def columns(expr: Expr) -> list[np.ndarray] | None:
    """The data that tell the rows apart, or None if it takes more than data to do so."""
    varying = [node for node in rowwise(expr) if node.size != 1]
    if any(isinstance(node, Reduce | Scatter | Whole) for node in varying):
        return None
    return [node.values for node in varying if isinstance(node, Const)]


def _codes(key: np.ndarray) -> tuple[np.ndarray, int]:
    """Number a column's distinct values, and count them. Long columns of counts need no hashing."""
    if len(key) > LONG_COLUMN and 0 <= key.min() <= key.max() < COUNTED_RANGE * len(key):
        counts = key.astype(np.int64, copy=False)
        if (counts == key).all():
            present = np.bincount(counts) > 0
            return (counts if present.all() else (present.cumsum() - 1)[counts]), int(present.sum())
    codes, distinct = pd.factorize(
        key, sort=key.dtype.kind == "i", use_na_sentinel=False, size_hint=EXPECTED_VALUES
    )
    return codes, len(distinct)


def group_rows(keys: list[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of some columns; also give one row from each group."""
    group = np.zeros(rows, dtype=np.int64)
    count = min(rows, 1)
    for key in keys:
        if count == rows:
            break
        codes, distinct = _codes(key)
        if count > 1:
            group, combinations = pd.factorize(group * distinct + codes)
            count = len(combinations)
        else:
            group = codes
            count = distinct
    example = np.empty(count, dtype=np.int64)
    example[group] = np.arange(rows)
    return group, example


def partition(expr: Expr, rows: int) -> list[tuple[np.ndarray, Expr]]:
    """Split the rows wherever data choose between branches, so that each part has one formula.

    There are no parts if they choose nowhere.
    """
    if not any(is_op(node, "where") for node in rowwise(expr)):
        return []
    parts = []
    pending = [(np.arange(rows), expr)]
    while pending:
        kept, part = pending.pop()
        masks = (n.children[0] for n in rowwise(part) if is_op(n, "where"))
        mask = next((m.values != 0 for m in masks if isinstance(m, Const) and m.size > 1), None)
        if mask is None:
            parts.append((kept, part))
        else:
            pending += [
                (kept[side], take(part, np.flatnonzero(side))) for side in (~mask, mask) if side.any()
            ]
    return parts


def reduce(op: str, body: Expr, starts: np.ndarray) -> Expr:
    """Combine consecutive rows of the body; see `Reduce`."""
    counts = starts[1:] - starts[:-1]
    if (counts == 1).all():
        return body
    if op != "add" or isinstance(body, Const):
        return _folded(Reduce(op, body, starts))
    if starts[-1] == 0:
        return ZERO
    parts = partition(body, starts[-1])
    if len(parts) > 1:
        return add(*[reduce(op, part, np.searchsorted(kept, starts)) for kept, part in parts])
    return add(*[_sum_of_product(part, starts, counts) for part in summands(body)])


def _sum_of_product(product: Expr, starts: np.ndarray, counts: np.ndarray) -> Expr:
    """Take out of the sum whatever stays the same within each segment: this hoists sufficient statistics."""
    inside = []
    outside = []
    firsts = starts[:-1]
    for factor in factors(product):
        if factor.size == 1:
            outside.append(factor)
        elif not isinstance(factor, Const) and _is_same_within_segments(factor, firsts, counts):
            outside.append(take(factor, firsts))
        else:
            inside.append(factor)
    if not inside:
        return mul(counts, *outside)
    return mul(_folded(Reduce("add", mul(*inside), starts)), *outside)


def _is_same_within_segments(expr: Expr, firsts: np.ndarray, counts: np.ndarray) -> bool:
    keys = columns(expr) if counts.all() else None
    return keys is not None and all((np.repeat(key[firsts], counts) == key).all() for key in keys)


def _folded(node: Expr) -> Expr:
    """The node, or its values if it reads no variable."""
    return node if node.variables else Const(evaluate(node, {}))


def whole(function: Function, *arguments: Expr) -> Expr:
    """A function of whole columns, worked out at once if they are data."""
    return _folded(Whole(function, arguments))


def group_sum(body: Expr, target: Operand, rows: int, size: int) -> Expr:
    """Row j of the result sums those of the body's `rows` rows whose target is j."""
    target = as_index(target)
    if size == 1:
        return reduce("add", body, np.array([0, rows]))
    if is_identity(target, size):
        return body
    scale, varying = split_scalars(body)
    if not isinstance(target, Const):
        return scale * Scatter(varying, target, rows, size)
    groups = full(target.values, rows)
    if isinstance(varying, Const):  # needs no sorting
        return mul(np.bincount(groups, varying.values if varying.size != 1 else None, size), scale)
    order = np.argsort(groups, kind="stable")
    return reduce("add", take(body, order), starts_of(np.bincount(groups, minlength=size)))


def rebuild(node: Expr, children: list[Expr]) -> Expr:
    """The same kind of node on other children."""
    if all(new is old for new, old in zip(children, node.children, strict=True)):
        return node
    match node:
        case Ref():
            return ref_like(node, children[0])
        case Apply():
            return apply(node.op, *children)
        case At():
            return take(*children)
        case Reduce():
            return reduce(node.op, children[0], node.starts)
        case Scatter():
            return group_sum(children[0], children[1], node.rows, node.size)
    assert isinstance(node, Whole)
    return whole(node.function, *children)


def rewrite(expr: Expr, names: frozenset[str], rule: Callable[[Expr], Expr], done: dict[Expr, Expr]) -> Expr:
    """Apply a rule, from the leaves up, to every node that depends on one of the named variables."""
    if names.isdisjoint(expr.variables):
        return expr
    if expr not in done:
        done[expr] = rule(rebuild(expr, [rewrite(child, names, rule, done) for child in expr.children]))
    return done[expr]


def substitution(values: Mapping[str, Expr]) -> Callable[[Expr], Expr]:
    """A function that writes expressions in place of variables."""
    names = frozenset(values)
    done: dict[Expr, Expr] = {}

    def rule(node: Expr) -> Expr:
        return take(values[node.name], node.index) if isinstance(node, Ref) and node.name in names else node

    return lambda expr: rewrite(expr, names, rule, done)


def replace(expr: Expr, old: Expr, new: Expr) -> Expr:
    """Write `new` for `old` in the part of an expression that shares its rows."""
    if expr == old:
        return new
    if isinstance(expr, Apply) and old.variables <= expr.variables:
        return rebuild(expr, [replace(arg, old, new) for arg in expr.args])
    return expr
