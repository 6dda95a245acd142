"""The structure of an expression: which elements each row reads, which rows are zero, what is linear."""

from collections.abc import Set
from functools import cache, reduce

import numpy as np

from .algebra import add, summands
from .nodes import Apply, At, Const, Expr, Reduce, Ref
from .rows import full, segments, starts_of

# Each link or pair takes several integers, so more than these would need gigabytes.
MOST_LINKS = 200_000_000
MOST_PAIRS = 100_000_000

# Rows, and for each the element or position that it reads.
type Pairs = tuple[np.ndarray, np.ndarray]


class TooLarge(ValueError):
    """An intermediate table would pass a stated limit."""


def dependencies(expr: Expr, rows: int, name: str, size: int) -> Pairs:
    """The distinct (row, element) pairs, sorted by row, in which the row may depend on that element."""
    return _Links(name, size).over(expr, rows)


class _Links:
    """The links between nodes and one variable, each node's found once."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.size = size
        self._known: dict[Expr, Pairs] = {}

    def over(self, node: Expr, rows: int) -> Pairs:
        """Of a node that has this many rows, or stands for them with one."""
        if node.size == rows or self.name not in node.variables:
            return self._of(node)
        return self._through(np.arange(rows), np.zeros(rows, dtype=np.int64), node)

    def _of(self, node: Expr) -> Pairs:
        none = np.zeros(0, dtype=np.int64)
        if self.name not in node.variables:
            return none, none
        if node not in self._known:
            found = [pairs for pairs in self._by_child(node) if len(pairs[0])]
            if len(found) == 1 and isinstance(node, Apply | Ref):  # already distinct and sorted
                self._known[node] = found[0]
            else:
                keys = np.concatenate([none, *[row * self.size + element for row, element in found]])
                self._known[node] = np.divmod(np.unique(keys), self.size)
        return self._known[node]

    def _by_child(self, node: Expr) -> list[Pairs]:
        match node:
            case Apply():
                return [self.over(arg, node.size) for arg in node.args]
            case Ref() if node.name == self.name:
                return [self._of(node.index), _reach(node.index, self.size)]
            case At() if self.name in node.source.variables:
                return [
                    self._of(node.index),
                    self._through(*_reach(node.index, node.source.size), node.source),
                ]
            case Ref() | At():
                return [self._of(node.index)]
            case Reduce():
                row, element = self.over(node.body, node.starts[-1])
                return [(node.owners[row], element)]
        # Any row of a scattered sum or of a function may read all that its children read.
        read = np.unique(np.concatenate([self._of(child)[1] for child in node.children]))
        _limit(node.size * len(read))
        return [(np.repeat(np.arange(node.size), len(read)), np.tile(read, node.size))]

    def _through(self, row: np.ndarray, source_row: np.ndarray, source: Expr) -> Pairs:
        """The links of rows that each read one row of the source."""
        owner, element = self._of(source)
        starts = starts_of(np.bincount(owner, minlength=source.size))
        _limit(np.diff(starts)[source_row].sum())
        entries, new_starts = segments(starts, source_row)
        return np.repeat(row, np.diff(new_starts)), element[entries]


def widest_row(expr: Expr, rows: int, name: str, size: int) -> int:
    """The most elements that any one row may depend on."""
    return int(np.bincount(dependencies(expr, rows, name, size)[0]).max(initial=0))


def _reach(index: Expr, size: int) -> Pairs:
    """Each row, with every position that its index may take."""
    if isinstance(index, Const):
        return np.arange(index.size), index.values
    data = [part.values for part in summands(index) if isinstance(part, Const)]
    offset = data[0] if data else np.zeros(1)
    latent = add(*[part for part in summands(index) if not isinstance(part, Const)])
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
