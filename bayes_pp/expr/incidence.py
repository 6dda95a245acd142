"""Which elements of a variable each row of an expression can depend on."""

from collections.abc import Set
from functools import cache, reduce

import numpy as np

from .algebra import add, summands
from .nodes import Apply, At, Const, Expr, Reduce, Ref
from .rows import full, segments, starts_of

MOST_LINKS = 200_000_000
MOST_PAIRS = 100_000_000


class TooLarge(ValueError):
    """An intermediate table would pass a stated limit."""


def links(expr: Expr, rows: int, name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct (row, element) pairs, sorted by row, in which the row may depend on that element."""
    none = np.zeros(0, dtype=np.int64)
    known: dict[Expr, tuple[np.ndarray, np.ndarray]] = {}

    def through(row: np.ndarray, source_row: np.ndarray, source: Expr) -> tuple[np.ndarray, np.ndarray]:
        owner, element = own(source)
        starts = starts_of(np.bincount(owner, minlength=source.size))
        _limit(np.diff(starts)[source_row].sum())
        entries, new = segments(starts, source_row)
        return np.repeat(row, np.diff(new)), element[entries]

    def over(node: Expr, count: int) -> tuple[np.ndarray, np.ndarray]:
        if node.size == count or name not in node.variables:
            return own(node)
        return through(np.arange(count), np.zeros(count, dtype=np.int64), node)

    def own(node: Expr) -> tuple[np.ndarray, np.ndarray]:
        if name not in node.variables:
            return none, none
        if node not in known:
            found = [pair for pair in find(node) if len(pair[0])]
            if len(found) == 1 and isinstance(node, Apply | Ref):
                known[node] = found[0]
            else:
                keys = np.unique(np.concatenate([none, *[row * size + element for row, element in found]]))
                known[node] = keys // size, keys % size
        return known[node]

    def find(node: Expr) -> list[tuple[np.ndarray, np.ndarray]]:
        match node:
            case Apply():
                return [over(arg, node.size) for arg in node.args]
            case Ref():
                return [own(node.index), *([_reach(node.index, size)] if node.name == name else [])]
            case At() if name in node.source.variables:
                return [own(node.index), through(*_reach(node.index, node.source.size), node.source)]
            case At():
                return [own(node.index)]
            case Reduce():
                row, element = over(node.body, node.starts[-1])
                return [(node.owners[row], element)]
        touched = np.unique(np.concatenate([own(child)[1] for child in node.children]))
        _limit(node.size * len(touched))
        return [(np.repeat(np.arange(node.size), len(touched)), np.tile(touched, node.size))]

    return over(expr, rows)


def widest_row(expr: Expr, rows: int, name: str, size: int) -> int:
    """The most elements that any one row may depend on."""
    return int(np.bincount(links(expr, rows, name, size)[0]).max(initial=0))


def _reach(index: Expr, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row, with every position that its index may take."""
    if isinstance(index, Const):
        return np.arange(index.size), index.values
    first, *rest = summands(index)
    offset, latent = (first.values, add(*rest)) if isinstance(first, Const) else (np.zeros(1), index)
    low, high = (
        np.clip(full(offset, index.size) + bound, 0, size - 1).astype(np.int64) for bound in latent.bounds
    )
    counts = high - low + 1
    _limit(counts.sum())
    row = np.repeat(np.arange(index.size), counts)
    return row, np.arange(len(row)) - starts_of(counts)[row] + low[row]


def _limit(count: int) -> None:
    if count > MOST_LINKS:
        raise TooLarge(
            f"the model has over {MOST_LINKS:,} links between one variable's elements and its factors"
        )


def may_be_nonzero(expr: Expr) -> np.ndarray:
    """False for each row that its data make zero in every state."""

    @cache
    def rows(node: Expr) -> np.ndarray:
        match node:
            case Const():
                return node.values != 0
            case Apply(op="add"):
                return reduce(np.logical_or, map(rows, node.args))
            case Apply(op="mul" | "gate"):
                return reduce(np.logical_and, map(rows, node.args))
            case Apply(op="where", args=(Const() as mask, first, second)):
                return np.where(mask.values, rows(first), rows(second))
            case At(index=Const() as index):
                return full(rows(node.source), node.source.size)[index.values]
            case Reduce(op="add"):
                return np.bincount(node.owners, full(rows(node.body), node.starts[-1]), node.size) > 0
        return np.ones(1, dtype=bool)

    return rows(expr)


def is_affine(expr: Expr, names: Set[str]) -> bool:
    """Whether it is seen to be a linear function of the named variables, plus something free of them."""

    def reads(node: Expr) -> bool:
        return not names.isdisjoint(node.variables)

    @cache
    def affine(node: Expr) -> bool:
        match node:
            case _ if not reads(node):
                return True
            case Ref() | At() if reads(node.index):
                return False
            case Apply(op="mul" | "gate") if sum(map(reads, node.args)) > 1:
                return False
            case Apply(op="where") if reads(node.args[0]):
                return False
            case Ref() | At() | Reduce(op="add") | Apply(op="add" | "mul" | "gate" | "where"):
                return all(map(affine, node.children))
        return False

    return affine(expr)


def join(left: np.ndarray, right: np.ndarray, keys: int) -> tuple[np.ndarray, np.ndarray]:
    """All pairs of positions at which two columns of keys agree; `right` must be sorted."""
    counts = np.bincount(right, minlength=keys)
    if counts[left].sum() > MOST_PAIRS:
        raise TooLarge(f"it would take over {MOST_PAIRS:,} coefficients")
    entries, starts = segments(starts_of(counts), left)
    return np.repeat(np.arange(len(left)), np.diff(starts)), entries
