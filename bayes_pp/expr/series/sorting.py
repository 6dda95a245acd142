"""The order that sorts a series. Sorted values are looked up by it, which also gives their derivative."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_pp.expr.functions import Backend, Function
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.operations import Interval


@dataclass(frozen=True)
class SortingOrder(Function):
    """For each of `count` series, its positions from that of the least value on. Ties keep their order."""

    count: int
    length: int
    name = "argsort"
    smooth = False

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def size(self) -> int:
        return self.count * self.length

    @property
    def bounds(self) -> Interval:
        return 0, self.length - 1

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        [flat] = arguments
        series = flat.reshape(*flat.shape[:-1], self.count, self.length)
        return np.argsort(series, kind="stable").reshape(flat.shape).astype(float)

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.kernel(self, self.name, count=self.count, length=self.length)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        return (None,)

    def repeated(self, times: int) -> Self:
        return replace(self, count=self.count * times)
