"""Finite variables whose elements are linked, as in a chain or a network, summed out in batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayes_pp.conjugacy.conditionals.tables import bound_terms, tabulate
from bayes_pp.conjugacy.elimination import Table, TooLarge, plan
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Function, Whole
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph, Variable, terms_of
from bayes_pp.posterior.quadrature.rules import draw_index
from bayes_pp.posterior.quadrature.surface import batches, log_sum

MOST_ELEMENTS, MOST_ENTRIES = 20_000, 2**24


class Linked:
    """The joint conditional of some finite variables. Elements are numbered end to end."""

    def __init__(self, graph: Graph, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)
        if sum(v.size for v in variables) > MOST_ELEMENTS:
            raise Declined(f"it links over {MOST_ELEMENTS:,} discrete elements")
        self.terms = graph.touching(v.name for v in variables)
        self.sizes = np.repeat([int(v.states) for v in variables], [v.size for v in variables])
        terms = self.terms + [term for v in variables for term in bound_terms(v)]
        try:
            self.tables = [tables for term in terms for tables in tabulate(term, variables)]
            scopes = [scope.tolist() for tables in self.tables for scope in tables.scope]
            self.order, self.cost = plan(scopes, dict(enumerate(self.sizes)), limit=MOST_ENTRIES)
        except TooLarge as error:
            raise Declined(str(error)) from error
        self.order += sorted(set(range(len(self.sizes))) - set(self.order))
        self.lengths = tuple(len(tables.scope) * math.prod(tables.shape) for tables in self.tables)
        self.parents: frozenset[str] = frozenset().union(*[tables.values.variables for tables in self.tables])

    def summed_out(self, graph: Graph) -> Graph:
        def numpy(*columns: np.ndarray) -> np.ndarray:
            batch = np.broadcast_shapes(*[column.shape[:-1] for column in columns])
            flat = [np.broadcast_to(c, (*batch, c.shape[-1])).reshape(-1, c.shape[-1]) for c in columns]
            count = math.prod(batch)
            totals = [self._sweep([c[rows] for c in flat])[0] for rows in batches(count, self.cost / 8)]
            return np.concatenate(totals).reshape(*batch, 1)

        total = Whole(Function("sum_out", self.lengths, 1, numpy), tuple(t.values for t in self.tables))
        origin = user_name(self.variables[0].name)
        value = total if self.parents else Const(Evaluator({})(total))
        if isinstance(value, Const) and not np.isfinite(value.values[0]):
            raise ValueError(f"{origin}: the data are impossible under the model in every one of its states")
        gone = set(self.terms)
        return replace(
            graph,
            variables={name: v for name, v in graph.variables.items() if v not in self.variables},
            terms=(*[term for term in graph.terms if term not in gone], *terms_of(value, 1, origin)),
        )

    def _columns(self, state: State) -> list[np.ndarray]:
        value = Evaluator(state)
        return [
            np.atleast_2d(value.rows(t.values, n)) for t, n in zip(self.tables, self.lengths, strict=True)
        ]

    def _sweep(self, columns: list[np.ndarray]) -> tuple[np.ndarray, list[Table]]:
        """The log total, and each element's log conditional given later ones. The last axis is the batch."""
        rank, count = np.argsort(self.order), max([len(column) for column in columns], default=1)
        buckets: list[list[Table]] = [[] for _ in range(len(rank) + 1)]
        for tables, column in zip(self.tables, columns, strict=True):
            values = np.where(np.isnan(column), -np.inf, column).T.reshape(-1, *tables.shape, len(column))
            for scope, table in zip(rank[tables.scope], values, strict=True):
                ordered = tuple(sorted(scope.tolist()))
                buckets[min(ordered, default=-1)].append(
                    Table(ordered, table.transpose(*scope.argsort(), -1))
                )
        sizes, conditionals = self.sizes[self.order], []
        for i in range(len(rank)):
            scope = tuple(sorted({i}.union(*[table.variables for table in buckets[i]])))
            product = np.zeros((*sizes[list(scope)], count))
            for names, table in buckets[i]:
                product += table.reshape(*[sizes[j] if j in names else 1 for j in scope], -1)
            message = log_sum(product, axis=0)
            conditionals.append(Table(scope, product - np.maximum(message, np.finfo(float).min)))
            buckets[min(scope[1:], default=-1)].append(Table(scope[1:], message))
        return sum((table for _, table in buckets[-1]), np.zeros(count)), conditionals

    def _spans(self) -> Iterator[tuple[Variable, np.ndarray]]:
        """Each variable with the ranks of its elements in the order of elimination."""
        ranks = np.split(np.argsort(self.order), np.cumsum([v.size for v in self.variables])[:-1])
        return zip(self.variables, ranks, strict=True)

    def chances(self, state: State, name: str) -> np.ndarray:
        """A row for each state: the probabilities of each element's values, end to end."""
        conditionals = self._sweep(self._columns(state))[1]
        joints: dict[int, tuple[tuple[int, ...], np.ndarray]] = {}
        for scope, conditional in reversed(conditionals):
            joint = np.exp(conditional)
            if len(scope) > 1:
                wider, table = joints[scope[1]]
                joint = joint * table.sum(axis=tuple(k for k, j in enumerate(wider) if j not in scope))
            joints[scope[0]] = scope, joint
        ranks = next(ranks for v, ranks in self._spans() if v.name == name)
        return np.concatenate(
            [joints[i][1].sum(axis=tuple(range(1, joints[i][1].ndim - 1))) for i in ranks]
        ).T

    def draw(self, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        conditionals = self._sweep(self._columns(state))[1]
        drawn = np.zeros((len(conditionals), count), dtype=np.int64)
        for scope, table in reversed(conditionals):
            batch = np.arange(count) % table.shape[-1]
            drawn[scope[0]] = draw_index(table[(slice(None), *drawn[list(scope[1:])], batch)].T, rng)
        return {v.name: v.lower.min() + drawn[ranks].T for v, ranks in self._spans()}
