"""One variable whose elements are independent and have few enough values to list."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayes_pp.conjugacy.elements import EVENT, ElementLaws, ParameterArrays
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import add
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import group_sum, reduce
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.terms import Term, terms_of

from .base import Conditional, Integral, describe_factor
from .tables import bound_terms, scopes, tabulate


@dataclass(frozen=True, eq=False)
class Finite(Conditional):
    """`logits` has a row of unnormalised log-probabilities over `support` for each element."""

    variable: Variable
    logits: Expr

    @classmethod
    def of(cls, variable: Variable, terms: list[Term], most_cells: int) -> Finite:
        if variable.states == np.inf:
            raise Declined("its values cannot be listed one by one")
        states = int(variable.states)
        if states * variable.size > most_cells:
            raise TooLarge(f"its table would have over {most_cells:,} entries")
        for term in terms:
            if variable.size > 1 and (np.diff(scopes(term, [variable])[0]) != 1).any():
                raise Declined(f"{describe_factor(term, variable.name)} links its elements with each other")
        parts = []
        for term in terms + bound_terms(variable):
            for tables in tabulate(term, [variable], most_cells):
                cells = (tables.scope * states + np.arange(states)).ravel()
                parts.append(group_sum(tables.values, cells, len(cells), variable.size * states))
        return cls(variable, add(*parts))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:  # type: ignore[override]
        return (self.variable,)

    @property
    def name(self) -> str:
        return "Categorical"

    @property
    def parents(self) -> frozenset[str]:
        return self.logits.variables

    @property
    def support(self) -> np.ndarray:
        return self.variable.lower.min() + np.arange(self.variable.states)

    @property
    def cost(self) -> int:
        return self.size * len(self.support)

    @property
    def independent(self) -> bool:
        return True

    def _logits_at(self, state: State) -> np.ndarray:
        logits = Evaluator(state).rows(self.logits, self.cost)
        logits = np.where(np.isnan(logits), -np.inf, logits)  # an undefined density is an impossible state
        return logits.reshape(*logits.shape[:-1], self.size, len(self.support))

    def probabilities(self, state: State) -> np.ndarray:
        """Shaped (*batch, elements, values)."""
        return scipy.special.softmax(self._logits_at(state), axis=-1)

    def notation(self, state: State) -> dict[str, np.ndarray]:
        return {"p": self.probabilities(state).reshape(*self.variable.shape, -1)}

    def draw(self, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        noise = rng.gumbel(size=(count, self.size, len(self.support)))
        return {self.variable.name: self.support[(self._logits_at(state) + noise).argmax(axis=-1)]}

    def marginal(self, name: str) -> ElementLaws:
        def compute(state: State, cells: np.ndarray) -> ParameterArrays:
            return (self.probabilities(state).reshape(-1, self.cost)[:, cells],)

        return ElementLaws(self.cost, EVENT, compute, self.cost)

    def integral(self, graph: Graph) -> Integral:
        starts = np.arange(self.size + 1) * len(self.support)
        log_sums = reduce("logsumexp", self.logits, starts)
        return Integral(graph.touching(self.names), terms_of(log_sums, self.size, self.origin))
