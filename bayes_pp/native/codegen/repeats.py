"""Find the work that an expression repeats from row to row.

Indexing is pushed down to the leaves, so `exp(effect)[group]` is held as `exp(effect[group])`. That is the
form in which structure shows, but it would be slow to compute.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.algebra import split_data
from bayes_pp.expr.nodes import At, Const, Expr, Reduce, Ref
from bayes_pp.expr.rows import columns, group_rows, rowwise, take

FEWEST_GROUPED = 16  # in fewer, a loop costs about the same whatever its length
SAMPLE = 4096  # rows of a column of data that are looked at to see whether it repeats


class Grouping(NamedTuple):
    """The group of each row, and one row from each group."""

    group: np.ndarray
    example: np.ndarray

    def holds(self, expr: Expr) -> bool:
        """Whether the expression is the same in all the rows of a group."""
        keys = columns(expr)
        return keys is not None and all(np.array_equal(key[self.example][self.group], key) for key in keys)


def repeated_arguments(arguments: Sequence[Expr], rows: int) -> tuple[Grouping, list[Expr]] | None:
    """A grouping that at least halves the rows, with as many of the arguments as are constant within it."""
    best: tuple[Grouping, list[Expr]] | None = None
    if rows < FEWEST_GROUPED:
        return None
    for column in _candidates(arguments):
        grouping = Grouping(*group_rows([column.values], rows))
        if 2 * len(grouping.example) > rows:
            continue
        members = [argument for argument in arguments if grouping.holds(argument)]
        varies = any(member.size > 1 and member.variables for member in members)
        if varies and (best is None or len(members) > len(best[1])):
            best = grouping, members
        if best is not None and len(best[1]) == len(arguments):
            break
    return best


def _candidates(arguments: Sequence[Expr]) -> list[Const]:
    """The columns by which latent values are picked, and then the data inside latent arguments."""
    nodes = [node for argument in arguments if argument.variables for node in rowwise(argument)]
    indices = [node.index for node in nodes if isinstance(node, Ref | At) and isinstance(node.index, Const)]
    data = [node for node in nodes if isinstance(node, Const) and node not in indices and _repeats(node)]
    return [column for column in dict.fromkeys(indices + data) if column.size > 1]


def _repeats(column: Const) -> bool:
    sample = column.values[:SAMPLE]
    return 2 * len(np.unique(sample)) <= len(sample)


def as_matrix_product(node: Reduce) -> tuple[np.ndarray, Expr] | None:
    """The sums as a matrix of data and the latent vector that it multiplies, if they are such a product."""
    width = node.width
    if node.op != "add" or node.size == 1 or width < 2:
        return None
    data, latent = split_data(node.body)
    by_column = Grouping(np.tile(np.arange(width), node.size), np.arange(width))
    if data.size == 1 or not by_column.holds(latent):
        return None
    return data.reshape(node.size, width), take(latent, by_column.example)
