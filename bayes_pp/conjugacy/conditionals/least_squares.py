"""A small normal block solved by QR, for when its precision matrix loses too many digits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayes_pp.conjugacy.normal.functions import QRSolve, Solve
from bayes_pp.conjugacy.normal.quadratic import AffineProduct, products
from bayes_pp.expr.algebra import add
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import group_sum
from bayes_pp.graph.factors import Graph

from .gaussian import Gaussian

MOST_OPERATIONS = 2e7  # of one factorisation, which quadrature repeats at thousands of states
LARGEST_QR = int(MOST_OPERATIONS ** (1 / 3))  # elements, since there is at least a row for each


@dataclass(frozen=True, eq=False)
class LeastSquares(Gaussian):
    """The density exp(−½ ‖A x − b‖²).

    Attributes:
        augmented: the matrix [A | b], row by row.
        example: any state of the parents.
    """

    augmented: Expr
    example: State

    @property
    def cost(self) -> float:
        return self.augmented.size

    def covering(self, i: np.ndarray, j: np.ndarray) -> Gaussian:
        return self

    def _function(self) -> Solve:
        rows = self.augmented.size // (self.size + 1)
        return QRSolve(self.pattern, self.guarded and bool(self.parents), rows)

    def _arguments(self) -> tuple[Expr, ...]:
        return (self.augmented,)

    def _without_scale(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.scale is not None
        solved = self.solve(self.example)
        return solved.mean, solved.log_determinant - self.size * np.log(Evaluator(self.example)(self.scale))


def by_qr(graph: Graph, law: Gaussian, example: State) -> Gaussian:
    """The same law, solved by QR if it is a small sum of squares."""
    block = frozenset(law.names)
    found = [product for term in graph.touching(block) for product in products(term, block) or ()]
    columns = law.size + 1
    rows = max(sum(product.rows for product in found), columns)
    sum_of_squares = all(product.square and product.weight.bounds[1] <= 0 for product in found)
    if not sum_of_squares or rows * columns**2 > MOST_OPERATIONS:
        return law
    augmented = _augmented(found, law, rows)
    return LeastSquares(
        law.variables, law.pattern, law.precision, law.shift, augmented, example, guarded=law.guarded
    )


def _augmented(squares: list[AffineProduct], law: Gaussian, rows: int) -> Expr:
    """Each square w (aᵀx + c)² gives the row √(−2w) [a | −c]."""
    columns = law.size + 1

    def placed(values: Expr, row: np.ndarray, column: np.ndarray | int) -> Expr:
        return group_sum(values, row * columns + column, len(row), rows * columns)

    pieces = []
    first_row = 0
    for square in squares:
        root = (-2 * square.weight) ** 0.5
        pieces.append(placed(-root * square.left.rest, first_row + np.arange(square.rows), law.size))
        for part in square.left.parts:
            row, element = part.positions(square.rows)
            column = law.spans[part.name].start + element
            pieces.append(placed(part.spread(root) * part.coefficient, first_row + row, column))
        first_row += square.rows
    return add(*pieces)
