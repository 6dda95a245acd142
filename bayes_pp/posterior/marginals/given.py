"""Each element's law given the remainder, for collapsed variables and for linear forms in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.elements import Arrays, ElementLaws, ScalarLaw
from bayes_pp.expr.cost import batches
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.nodes import Expr

from .kernels import POINT

MOST_REMEMBERED = 8_000_000


@dataclass(frozen=True)
class Given:
    """`compute(state, elements)` gives the kernel's parameters; they broadcast to (states, elements).

    `overhead` is the work for each state that does not shrink with the number of elements asked for.
    """

    size: int
    kernel: ScalarLaw
    compute: Callable[[State, np.ndarray], Arrays]
    overhead: float = 0.0
    within: "tuple[Given, int] | None" = None  # a larger one, and the place where this one starts in it
    _kept: list[tuple[State, Arrays]] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, laws: ElementLaws) -> "Given":
        return cls(laws.size, laws.law, laws.compute, laws.overhead)

    def part(self, span: slice) -> "Given":
        """Some of the elements. The parts of a block share its work at the latest large states."""

        def compute(state: State, elements: np.ndarray) -> Arrays:
            return self.compute(state, span.start + elements)

        return Given(span.stop - span.start, self.kernel, compute, self.overhead, (self, span.start))

    def _remembered(self, state: State) -> Arrays:
        for known, parameters in self._kept:
            if known is state:
                return parameters
        self._kept[:] = [*self._kept[-2:], (state, self.parameters(state))]
        return self._kept[-1][1]

    def parameters(self, state: State, elements: np.ndarray | None = None) -> Arrays:
        elements = np.arange(self.size) if elements is None else elements
        count = max([len(x) for x in state.values()], default=1)
        if self.within and count > 300 and count * self.within[0].size <= MOST_REMEMBERED:
            return tuple(x[:, self.within[1] + elements] for x in self.within[0]._remembered(state))
        parts = []
        for rows in batches(count, self.overhead + len(elements)):
            computed = self.compute({name: x[rows] for name, x in state.items()}, elements)
            parts.append([np.broadcast_to(x, (rows.stop - rows.start, len(elements))) for x in computed])
        return tuple(parts[0]) if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


def of_exprs(kernel: ScalarLaw, size: int, exprs: Sequence[Expr]) -> Given:
    return Given.of(ElementLaws.of_exprs(kernel, size, exprs))


def of_function(expr: Expr, size: int) -> Given:
    return of_exprs(replace(POINT, lower=expr.bounds[0], upper=expr.bounds[1]), size, [expr])


def is_normal(law: Conditional) -> bool:
    return law.normal
