"""Evaluate the laws of elements, given the remainder, at any number of its states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_pp.conjugacy.elements import ElementLaws, ParameterArrays, ScalarLaw
from bayes_pp.expr.cost import batches
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.nodes import Expr

from .laws import POINT

MOST_STORED = 8_000_000  # states × elements whose parameters are kept
FEWEST_STATES_STORED = 300  # fewer are cheap, and would only push a grid out of the store
BATCHES_STORED = 3


@dataclass(frozen=True)
class Given(ElementLaws):
    """Element laws that may be a part of a larger block, whose work they then share."""

    block: Given | None = None
    start: int = 0  # of these elements within the block
    _store: list[tuple[State, ParameterArrays]] = field(default_factory=list, init=False, compare=False)

    @classmethod
    def of(cls, laws: ElementLaws) -> Given:
        return cls(laws.size, laws.law, laws.compute, laws.overhead)

    @classmethod
    def of_exprs(cls, law: ScalarLaw, size: int, parameters: Sequence[Expr]) -> Given:
        return cls.of(ElementLaws.of_exprs(law, size, parameters))

    @classmethod
    def of_function(cls, expr: Expr, size: int) -> Given:
        """A function of the remainder, whose one parameter is its value."""
        return cls.of_exprs(replace(POINT, lower=expr.bounds[0], upper=expr.bounds[1]), size, [expr])

    def part(self, span: slice) -> Given:
        def compute(state: State, elements: np.ndarray) -> ParameterArrays:
            return self.compute(state, span.start + elements)

        return Given(span.stop - span.start, self.law, compute, self.overhead, self, span.start)

    def parameters(self, state: State, elements: np.ndarray | None = None) -> ParameterArrays:
        """Each with a row for every state, and a column for each of the elements (by default, all)."""
        if elements is None:
            elements = np.arange(self.size)
        count = max([len(x) for x in state.values()], default=1)
        if self.block and FEWEST_STATES_STORED < count <= MOST_STORED / self.block.size:
            return tuple(x[:, self.start + elements] for x in self.block._stored(state))
        parts = []
        for rows in batches(count, self.overhead + len(elements)):
            computed = self.compute({name: x[rows] for name, x in state.items()}, elements)
            parts.append([np.broadcast_to(x, (rows.stop - rows.start, len(elements))) for x in computed])
        return tuple(parts[0]) if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _stored(self, state: State) -> ParameterArrays:
        for known, parameters in self._store:
            if known is state:
                return parameters
        parameters = self.parameters(state)
        self._store.append((state, parameters))
        del self._store[:-BATCHES_STORED]
        return parameters
