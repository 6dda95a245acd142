"""Finite variables whose elements are linked, as in a chain or a network, and are summed out in turn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.elements import EVENT, ElementLaws, ParameterArrays
from bayes_pp.conjugacy.elimination import Elimination, FactorTable, eliminate, plan
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.cost import batches
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.functions import Function
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.rows import whole
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.terms import terms_of

from .base import Conditional, Integral
from .tables import MOST_CELLS, Tables, bound_terms, state_counts, tabulate

ENTRIES_PER_NUMBER = 8  # tables come one at a time, so a batch may hold more entries than other arrays


@dataclass(frozen=True, eq=False)
class Linked(Conditional):
    """Tables over the elements, numbered end to end. Summing them out in `order` forms `entries` numbers."""

    variables: tuple[Variable, ...]
    tables: list[Tables]
    order: list[int]
    entries: float

    @classmethod
    def of(cls, graph: Graph, variables: Sequence[Variable], most_cells: int = MOST_CELLS) -> Linked:
        """Raises Declined if summing the variables out would take more than `most_cells` table entries."""
        terms = graph.touching(v.name for v in variables) + [t for v in variables for t in bound_terms(v)]
        try:
            tables = [group for term in terms for group in tabulate(term, variables, most_cells)]
            scopes = [scope for group in tables for scope in group.scope.tolist()]
            order, entries = plan(scopes, dict(enumerate(state_counts(variables).tolist())), limit=most_cells)
        except TooLarge as error:
            raise Declined(str(error)) from error
        return cls(tuple(variables), tables, order, entries)

    @property
    def name(self) -> str:
        return "Categorical"

    @property
    def parents(self) -> frozenset[str]:
        return frozenset().union(*[group.values.variables for group in self.tables])

    @property
    def cost(self) -> float:
        return self.entries

    @cached_property
    def states(self) -> np.ndarray:
        """How many values each element has."""
        return state_counts(self.variables)

    def draw(self, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        drawn = self._eliminate_at(state).draw(count, rng)
        indices = np.stack([drawn[element] for element in range(self.size)], axis=-1)
        return {v.name: v.lower.min() + indices[:, self.spans[v.name]] for v in self.variables}

    def marginal(self, name: str) -> ElementLaws:
        span = self.spans[name]

        def compute(state: State, cells: np.ndarray) -> ParameterArrays:
            chances = self._eliminate_at(state).marginals()
            return (
                np.concatenate([chances[element] for element in range(span.start, span.stop)]).T[:, cells],
            )

        return ElementLaws(int(self.states[span].sum()), EVENT, compute, self.cost)

    def integral(self, graph: Graph) -> Integral:
        log_sum = whole(SumOut(self), *[group.values for group in self.tables])
        return Integral(graph.touching(self.names), terms_of(log_sum, 1, self.origin))

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(len(group.scope) * math.prod(group.shape) for group in self.tables)

    @cached_property
    def _unread(self) -> list[FactorTable]:
        """Even tables for the elements that no term reads."""
        read = {element for group in self.tables for element in group.scope.ravel().tolist()}
        return [FactorTable((k,), np.zeros((n, 1))) for k, n in enumerate(self.states) if k not in read]

    def _eliminate_at(self, state: State) -> Elimination:
        value = Evaluator(state)
        columns = [value.rows(group.values, n) for group, n in zip(self.tables, self.lengths, strict=True)]
        return self.eliminate([np.atleast_2d(column) for column in columns])

    def eliminate(self, columns: list[np.ndarray]) -> Elimination:
        """`columns` holds the values of each group of tables, with a row for each state of the parents."""
        tables = list(self._unread)
        for group, column in zip(self.tables, columns, strict=True):
            defined = np.where(column < np.inf, column, -np.inf)
            values = defined.T.reshape(-1, *group.shape, len(column))
            tables += map(FactorTable, map(tuple, group.scope.tolist()), values)
        return eliminate(tables, order=self.order)


@dataclass(frozen=True)
class SumOut(Function):
    """The log of the product of a law's tables, summed over every state."""

    law: Linked

    name = "sum_out"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.law.lengths

    @property
    def size(self) -> int:
        return 1

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        batch = np.broadcast_shapes(*[column.shape[:-1] for column in arguments])
        flat = [np.broadcast_to(c, (*batch, c.shape[-1])).reshape(-1, c.shape[-1]) for c in arguments]
        sums = [
            self.law.eliminate([column[rows] for column in flat]).log_normaliser
            for rows in batches(math.prod(batch), self.law.cost / ENTRIES_PER_NUMBER)
        ]
        return np.concatenate(sums).reshape(*batch, 1)
