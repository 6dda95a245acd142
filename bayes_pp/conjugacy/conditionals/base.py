"""What every kind of conditional answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_pp.conjugacy.elements import ElementLaws
from bayes_pp.conjugacy.normal.solvers import Rounding
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.nodes import Apply, Expr
from bayes_pp.expr.rows import substitution
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.graph.terms import Term, rewritten, terms_of

if TYPE_CHECKING:
    from .gaussian import Gaussian

_LINKS = {"softplus": "logistic", "sigmoid": "logistic", "log_ndtr": "probit", "exp": "log"}


class Integral(NamedTuple):
    """The terms that leave a graph when a block is integrated out, and those that take their place."""

    removed: list[Term]
    added: list[Term]


class Conditional(ABC):
    """The joint law of a block of `variables`, given the other variables, which enter through `parents`.

    A state maps each parent to its flattened elements, with any batch of states along a first axis.
    """

    variables: tuple[Variable, ...]

    @property
    @abstractmethod
    def name(self) -> str:
        """What the distribution is called, such as "Beta", "MvNormal" or "Categorical"."""

    @property
    @abstractmethod
    def parents(self) -> frozenset[str]: ...

    @abstractmethod
    def draw(self, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Joint draws shaped (count, size): one at each of `count` states, or all at a single state."""

    @abstractmethod
    def marginal(self, name: str) -> ElementLaws:
        """The law of each element of one variable; raises Declined if it has no known one.

        For a discrete variable, it is the chance of each value of each element, the values running fastest.
        """

    @abstractmethod
    def integral(self, graph: Graph) -> Integral:
        """How `collapse` changes the terms of the graph from which this conditional came."""

    def notation(self, state: State) -> Mapping[str, np.ndarray]:
        """The parameters by name at a single state; there are none if they are too many to write."""
        return {}

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def origin(self) -> str:
        """The factor to which the terms that collapsing adds are credited."""
        return user_name(self.variables[0].name)

    @property
    def size(self) -> int:
        return sum(variable.size for variable in self.variables)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each variable lies when their elements are laid end to end."""
        return spans_of(self.variables)

    @property
    def discrete(self) -> bool:
        return self.variables[0].discrete

    @property
    def cost(self) -> float:
        """About how many numbers a draw computes."""
        return self.size

    @property
    def independent(self) -> bool:
        """Whether the elements are known to be independent, apart from those of one vector or matrix."""
        return False

    @property
    def improper(self) -> bool:
        """Whether the integral is known to be infinite, whatever the parents are."""
        return False

    @property
    def normal(self) -> bool:
        return False

    def as_gaussian(self) -> Gaussian:
        """The same law with a precision matrix; raises Declined unless it is `normal`."""
        raise Declined(f"{self.origin} is not normal")

    def rounding(self, state: State) -> Rounding:
        """The errors that floating point leaves in the law's mean and spread, at each state."""
        return Rounding(np.zeros(1), np.zeros(1))

    def squared_mean_in_sds(self) -> Expr | None:
        """(mean / sd)² of each element of a normal law, if that takes no solve at each state."""
        return None

    def without_prior(self) -> Conditional | None:
        """The law whose parameters are what the other factors add to the prior's, if that has a meaning."""
        return None

    def _integral_at(self, graph: Graph, point: Mapping[str, Expr], log_density: Expr, rows: int) -> Integral:
        """At any one point, marginal = joint / conditional."""
        touching = graph.touching(self.names)
        joint = rewritten(touching, substitution(point))
        return Integral(touching, [*joint, *terms_of(-log_density, rows, self.origin)])


def spans_of(variables: tuple[Variable, ...]) -> dict[str, slice]:
    ends = np.cumsum([v.size for v in variables])
    return {v.name: slice(int(end) - v.size, int(end)) for v, end in zip(variables, ends, strict=True)}


def describe_factor(term: Term, name: str) -> str:
    return "its own prior" if term.origin == user_name(name) else f"the factor of {term.origin}"


def describe_entry(term: Term, name: str) -> str:
    """How a variable enters a term, in a way that no family allows."""
    operations = {node.op for node in term.expr.walk() if isinstance(node, Apply) and name in node.variables}
    link = next((link for operation, link in _LINKS.items() if operation in operations), None)
    way = f"through a {link} link, which" if link else "in a way that"
    return f"it enters {describe_factor(term, name)} {way} no conjugate family allows"


def describe_support(variable: Variable) -> str:
    if variable.space == "real":
        return f"({variable.lower.min():g}, {variable.upper.max():g})"
    spaces = {"simplex": "the simplex", "definite": "positive-definite matrices"}
    return spaces.get(variable.space, "a constrained set")
