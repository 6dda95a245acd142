"""Write an expression as matrices of data times latent coefficients."""

from typing import NamedTuple

import numpy as np

from bayes_pp.expr.algebra import ONE, is_op, split_data, split_scalars, summands
from bayes_pp.expr.evaluate import scatter_add
from bayes_pp.expr.nodes import Const, Expr, Reduce, Ref, Unknown
from bayes_pp.expr.rows import elements, full
from bayes_pp.expr.tensors import Tensor, tensor


class Block(NamedTuple):
    """`scale` × `matrix` @ the elements of `unknown`. Without an unknown, the matrix has one column."""

    matrix: np.ndarray
    scale: Expr
    unknown: Unknown | None

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def times(self, matrix: Tensor | np.ndarray) -> Expr:
        """The block's value with another matrix of as many columns in place of its own."""
        coefficients = ONE if self.unknown is None else elements(self.unknown)
        return self.scale * (tensor(matrix) * Tensor(coefficients, (self.width,))).sum().expr


def design_of(expr: Expr, rows: int, most_columns: int) -> list[Block] | None:
    """Blocks that add up to the expression, or None if there are none with so few columns in all."""
    blocks: list[Block] = []
    for summand in summands(expr):
        data, rest = split_data(summand)
        scale, varying = split_scalars(rest)
        room = most_columns - sum(block.width for block in blocks)
        inner = design_of(varying, rows, room) if is_op(varying, "add") else _single(varying, rows, room)
        if inner is None:
            return None
        blocks += [Block(data[:, None] * x.matrix, scale * x.scale, x.unknown) for x in inner]
    return blocks


def _single(expr: Expr, rows: int, most_columns: int) -> list[Block] | None:
    """For the number 1, for elements of a variable, or for sums of data times such elements."""
    if expr == ONE:
        return [Block(np.ones((rows, 1)), ONE, None)] if most_columns > 0 else None
    if isinstance(expr, Reduce) and expr.op == "add":
        owners = expr.owners
        data, ref = split_data(expr.body)
    else:
        owners = np.arange(rows)
        data, ref = split_data(expr)
    if not (isinstance(ref, Ref) and isinstance(ref.index, Const) and ref.unknown.size <= most_columns):
        return None
    width = ref.unknown.size
    matrix = scatter_add(full(data, len(owners)), owners * width + ref.index.values, rows * width)
    return [Block(matrix.reshape(rows, width), ONE, ref.unknown)]
