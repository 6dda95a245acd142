"""The product of a dense matrix of data with a latent vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.expr.functions import Function
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import whole
from bayes_pp.native.jit import vectorised
from bayes_pp.native.kernel import Floats, kernel
from bayes_pp.native.pointers import shifted
from bayes_pp.native.routine import Buffer

from .backend import Wired

COST_PER_ENTRY = 0.7  # in row-by-row operations


@dataclass(frozen=True, eq=False)
class MatrixProduct(Function):
    """`stored` times a vector, or its transpose. Both read the same memory, whose rows are the long side."""

    stored: np.ndarray
    transposed: bool

    @classmethod
    def of(cls, matrix: np.ndarray) -> "MatrixProduct":
        tall = matrix.shape[0] > matrix.shape[1]
        return cls(np.ascontiguousarray(matrix.T if tall else matrix, dtype=float), tall)

    @property
    def matrix(self) -> np.ndarray:
        return self.stored.T if self.transposed else self.stored

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.matrix.shape[1],)

    @property
    def size(self) -> int:
        return self.matrix.shape[0]

    @property
    def cost(self) -> float:
        return COST_PER_ENTRY * self.stored.size

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        return arguments[0] @ self.matrix.T

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr]:
        return (whole(MatrixProduct(self.stored, not self.transposed), cotangent),)

    def native(self, backend: Any) -> Any:
        vector = Buffer(self.sizes[0])
        result = Buffer(self.size)
        count, length = self.stored.shape
        routine = _multiply(
            matrix=self.stored,
            count=count,
            length=length,
            transposed=int(self.transposed),
            vector=vector,
            result=result,
        )
        return Wired(routine, [vector], result)


@kernel
def _multiply(
    _: int, matrix: Floats, count: int, length: int, transposed: int, vector: Floats, result: Floats
) -> float:
    if transposed:
        for i in range(length):
            result[i] = 0.0
        add_rows(matrix, count, length, vector, result)
    else:
        dot_rows(matrix, count, length, vector, result)
    return 0.0


# Both loops take four rows in each pass, so that the long vector is read a quarter as often.


@vectorised
def dot_rows(matrix: Any, count: int, length: int, vector: Any, result: Any) -> None:
    """result = matrix @ vector."""
    for k in range(0, count, 4):
        a = shifted(matrix, k * length)
        b = shifted(matrix, min(k + 1, count - 1) * length)
        c = shifted(matrix, min(k + 2, count - 1) * length)
        d = shifted(matrix, min(k + 3, count - 1) * length)
        first = second = third = fourth = 0.0
        for i in range(length):
            first += a[i] * vector[i]
            second += b[i] * vector[i]
            third += c[i] * vector[i]
            fourth += d[i] * vector[i]
        result[k] = first
        result[min(k + 1, count - 1)] = second
        result[min(k + 2, count - 1)] = third
        result[min(k + 3, count - 1)] = fourth


@vectorised
def add_rows(matrix: Any, count: int, length: int, weights: Any, result: Any) -> None:
    """result += weights @ matrix."""
    odd = count % 4
    for k in range(odd):
        row = shifted(matrix, k * length)
        weight = weights[k]
        for i in range(length):
            result[i] += weight * row[i]
    for k in range(odd, count, 4):
        a = shifted(matrix, k * length)
        b = shifted(a, length)
        c = shifted(b, length)
        d = shifted(c, length)
        first, second, third, fourth = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(length):
            result[i] += first * a[i] + second * b[i] + third * c[i] + fourth * d[i]
