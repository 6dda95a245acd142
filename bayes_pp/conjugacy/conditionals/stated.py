"""Missing data and predictions. Nothing depends on them, so their conditional is their stated law."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.conjugacy.elements import ElementLaws
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import substitution
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.laws import LAWS
from bayes_pp.native import random

from .base import Conditional, Integral


def _normal(rng: Any, mu: float, sigma: float) -> float:
    return mu + sigma * random.normal(rng)


def _student(rng: Any, nu: float, mu: float, sigma: float) -> float:
    return mu + sigma * random.normal(rng) / math.sqrt(random.gamma(rng, nu / 2, nu / 2))


def _lognormal(rng: Any, mu: float, sigma: float) -> float:
    return min(max(math.exp(mu + sigma * random.normal(rng)), random.TINY), random.HUGE)


def _laplace(rng: Any, mu: float, scale: float) -> float:
    return mu + scale * math.log(random.uniform(rng) / random.uniform(rng))


def _bernoulli(rng: Any, p: float) -> float:
    return 1.0 if random.uniform(rng) < p else 0.0


def _beta_binomial(rng: Any, n: float, alpha: float, beta: float) -> float:
    return random.binomial(rng, n, random.beta(rng, alpha, beta))


def _negative_binomial(rng: Any, n: float, p: float) -> float:
    return random.poisson(rng, random.gamma(rng, n, 1.0) * (1 - p) / p)


# By the keys and parameters of `LAWS`.
DRAWS: dict[str, Callable[..., float]] = {
    "normal": _normal,
    "t": _student,
    "lognormal": _lognormal,
    "laplace": _laplace,
    "bernoulli": _bernoulli,
    "binomial": random.binomial,
    "beta_binomial": _beta_binomial,
    "poisson": random.poisson,
    "negative_binomial": _negative_binomial,
}


@dataclass(frozen=True, eq=False)
class Stated(Conditional):
    """`law` is a key of `DRAWS`, and each parameter has a row for each element."""

    variables: tuple[Variable]
    law: str
    parameters: tuple[Expr, ...]

    @staticmethod
    def names_in(graph: Graph) -> list[str]:
        """The predictions whose law has a draw here."""
        return [name for name in graph.predictions() if graph.factors[name].law in DRAWS]

    @classmethod
    def of(cls, graph: Graph, name: str) -> Stated:
        variable, factor = graph.variables[name], graph.factors[name]
        stated = [tensor.broadcast_to(variable.shape).expr for tensor in factor.parameters.values()]
        # A factor is as the user wrote it, while the graph may hold its parents in other coordinates.
        parents = {parent for expr in stated for parent in expr.variables}
        write = substitution({parent: graph.outputs[parent].expr for parent in parents})
        return cls((variable,), factor.law, tuple(map(write, stated)))

    @property
    def name(self) -> str:
        return self.law.replace("_", " ")

    @property
    def parents(self) -> frozenset[str]:
        return frozenset().union(*[expr.variables for expr in self.parameters])

    @property
    def independent(self) -> bool:
        return True

    def draw(self, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        frozen = LAWS[self.law].scipy
        assert frozen is not None
        try:
            values = frozen(*map(Evaluator(state), self.parameters)).rvs((count, self.size), random_state=rng)
        except ValueError:  # far out in a prior, a parameter has overflowed
            values = np.full((count, self.size), np.nan)
        return {self.names[0]: values.astype(float)}

    def marginal(self, name: str) -> ElementLaws:
        raise Declined("its predictive law is found from its statement")

    def integral(self, graph: Graph) -> Integral:
        return Integral([term for term in graph.terms if term.origin == self.origin], [])
