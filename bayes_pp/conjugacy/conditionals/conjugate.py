"""One variable whose elements, vectors or matrices come independently from a conjugate family."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.elements import ElementLaws, ParameterArrays
from bayes_pp.conjugacy.family import Exprs, Family, all_families
from bayes_pp.conjugacy.normal.solvers import ROUNDINGS_PER_SOLVE, Rounding, sds_off
from bayes_pp.conjugacy.statistics import Declined, Form, Statistic, decompose
from bayes_pp.expr.algebra import add, is_op
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import group_sum
from bayes_pp.expr.tensors import tensor
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.graph.terms import Term, terms_of
from bayes_pp.native.random import BELOW_ONE, HUGE, TINY

from .base import Conditional, Integral, describe_entry, describe_factor, describe_support
from .gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Contribution:
    """What one term of the factor `origin` adds to the total of a statistic, for each element."""

    origin: str
    statistic: Statistic
    total: Expr


def totals(family: Family, contributions: Sequence[Contribution], with_base: bool = True) -> Exprs:
    """Each statistic's total: counted from the base measure, or as a plain increment."""
    return tuple(
        add(-base if with_base else 0, *[c.total for c in contributions if c.statistic == statistic])
        for statistic, base in family.statistics.items()
    )


@dataclass(frozen=True, eq=False)
class Conjugate(Conditional):
    """`rests` pairs each term with what it holds besides the family's statistics."""

    variable: Variable
    family: Family
    parameters: Exprs
    contributions: tuple[Contribution, ...]
    rests: tuple[tuple[Term, Expr], ...]

    @classmethod
    def of(cls, variable: Variable, terms: list[Term]) -> Conjugate:
        family, forms = _recognise(variable, terms)
        contributions = []
        for term, form in forms:
            for part in form.parts:
                weighted = part.spread(tensor(term.weight).expr) * part.coefficient
                total = group_sum(weighted, part.index, part.count(term.rows), variable.size)
                contributions.append(Contribution(term.origin, part.statistic, total))
        parameters = family.parameters(variable, *totals(family, contributions))
        rests = tuple((term, form.rest) for term, form in forms)
        return cls(variable, family, parameters, tuple(contributions), rests)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:  # type: ignore[override]
        return (self.variable,)

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def parents(self) -> frozenset[str]:
        return frozenset().union(*[parameter.variables for parameter in self.parameters])

    @property
    def independent(self) -> bool:
        return True

    @property
    def improper(self) -> bool:
        needed = self.family.must_be_positive(self.variable, *self.parameters)
        return any(isinstance(value, Const) and not value.positive for value in needed)

    @property
    def normal(self) -> bool:
        return self.family.normal

    def values(self, state: State) -> list[np.ndarray]:
        """The parameters, each shaped (*batch, *its own shape)."""
        value = Evaluator(state)
        values = []
        for parameter, shape in zip(
            self.parameters, self.family.parameter_shapes(self.variable), strict=True
        ):
            flat = value.rows(parameter, math.prod(shape))
            values.append(flat.reshape(flat.shape[:-1] + shape))
        return values

    def notation(self, state: State) -> dict[str, np.ndarray]:
        return dict(zip(self.family.parameter_names, self.values(state), strict=True))

    def draw(self, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        x = self.family.sample(rng, (count, *self.variable.shape), *self.values(state))
        # As in compiled code: a draw that was rounded onto a bound would have no logarithm or logit.
        lower, upper = self.variable.elements.bounds
        x = np.clip(x, TINY if lower == 0 else -HUGE, BELOW_ONE if upper == 1 else HUGE)
        return {self.variable.name: x.reshape(count, self.size)}

    def marginal(self, name: str) -> ElementLaws:
        element_law = self.family.element_law
        if element_law is None:
            raise Declined(f"the entries of a {self.name} have no known law")
        if not self.family.event_ndim:
            return ElementLaws.of_exprs(element_law, self.size, self.parameters)

        def compute(state: State, elements: np.ndarray) -> ParameterArrays:
            parameters = np.broadcast_arrays(*self.family.element_parameters(*self.values(state)))
            return tuple(x.reshape(-1, self.size)[:, elements] for x in parameters)

        return ElementLaws(self.size, element_law, compute, self.size)

    def as_gaussian(self) -> Gaussian:
        if not self.normal:
            return super().as_gaussian()
        return Gaussian.diagonal(self.variable, *self.parameters)

    def rounding(self, state: State) -> Rounding:
        if not self.normal:
            return super().rounding(state)
        # One division rounds less than a solve does.
        return Rounding(np.zeros(1), sds_off(*map(Evaluator(state), self.parameters)) / ROUNDINGS_PER_SOLVE)

    def squared_mean_in_sds(self) -> Expr | None:
        if not self.normal:
            return None
        mean, precision = self.parameters
        return mean**2 * precision

    def prior(self) -> Conjugate:
        """The law that the variable's own prior gives it."""
        own = [c for c in self.contributions if c.origin == self.origin]
        return self._made_of(own, with_base=True)

    def without_prior(self) -> Conjugate:
        others = [c for c in self.contributions if c.origin != self.origin]
        return self._made_of(others, with_base=False)

    def _made_of(self, contributions: list[Contribution], with_base: bool) -> Conjugate:
        parameters = self.family.parameters(self.variable, *totals(self.family, contributions, with_base))
        return replace(self, parameters=parameters, contributions=tuple(contributions))

    def integral(self, graph: Graph) -> Integral:
        factor = graph.factors.get(self.variable.name)
        normalised = factor is not None and factor.normalised
        self._require_finite(normalised)
        if centre := self.family.centre(*self.parameters):
            point, log_density = centre
            return self._integral_at(graph, {self.variable.name: point}, log_density, self._events)
        return self._evidence(graph) if normalised else self.normaliser(graph)

    def normaliser(self, graph: Graph) -> Integral:
        """The integral as the family's normalising constant, taking for granted that it is finite."""
        log_normaliser = self.family.log_normaliser(self.variable, *self.parameters)
        added = _terms_of_rests(self.rests) + terms_of(log_normaliser, self._events, self.origin)
        return Integral(graph.touching(self.names), added)

    def _evidence(self, graph: Graph) -> Integral:
        """The integral as the ratio of the posterior's normaliser to the prior's, which keeps more digits."""
        touching = graph.touching(self.names)
        prior_normaliser = [
            term
            for term in graph.terms
            if term.origin == self.origin and term not in touching and not is_op(term.expr, "require")
        ]
        increments = totals(self.family, self.without_prior().contributions, with_base=False)
        evidence = self.family.log_evidence(
            self.variable, self.prior().parameters, self.parameters, increments
        )
        rests = _terms_of_rests([(term, rest) for term, rest in self.rests if term.origin != self.origin])
        return Integral(touching + prior_normaliser, rests + terms_of(evidence, self._events, self.origin))

    def _require_finite(self, normalised: bool) -> None:
        """What must be positive is so by its form, or else a proper prior has had nothing taken from it."""
        needed = self.family.must_be_positive(self.variable, *self.parameters)
        added = self.family.must_be_positive(self.variable, *self.without_prior().parameters)
        for total, increment in zip(needed, added, strict=True):
            if not (total.positive or (normalised and increment.bounds[0] >= 0)):
                raise Declined("its conditional may be improper for some values of the other variables")

    @property
    def _events(self) -> int:
        return self.family.events(self.variable)


def _terms_of_rests(rests: Sequence[tuple[Term, Expr]]) -> list[Term]:
    return [part for term, rest in rests for part in terms_of(rest, term.weight, term.origin)]


def _recognise(variable: Variable, terms: list[Term]) -> tuple[Family, list[tuple[Term, Form]]]:
    """The first family that has the variable's support and every statistic in its terms."""
    name = variable.name
    families = [family for family in all_families() if family.supports(variable)]
    if not families:
        raise Declined(f"no conjugate family has its support, {describe_support(variable)}")
    forms = []
    statistics: dict[Statistic, None] = {}
    for term in terms:
        form = decompose(term.expr, term.rows, frozenset([name]))
        if form is None:
            raise Declined(describe_entry(term, name))
        forms.append((term, form))
        for part in form.parts:
            statistics[part.statistic] = None
            families = [family for family in families if part.statistic in family.statistics]
            if not families:
                held = " and ".join(statistic.of(user_name(name)) for statistic in statistics)
                raise Declined(
                    f"with {describe_factor(term, name)} its log-density holds {held}, "
                    f"which no conjugate family on {describe_support(variable)} has"
                )
    return families[0], forms
