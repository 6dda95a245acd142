"""A block's law given everything else, or the reason why it has no known one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayes_pp.conjugacy.conditionals.gaussian import Gaussian, gaussian_from, products
from bayes_pp.conjugacy.conditionals.tables import MOST_CELLS, bound_terms, scopes, tabulate
from bayes_pp.expr.algebra import add
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import group_sum
from bayes_pp.expr.tensors import tensor
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph, Term, Variable

from .family import Exprs, Family, all_families
from .statistics import Declined, Statistic, decompose


@dataclass(frozen=True, eq=False)
class Contribution:
    """What one term of the factor `origin` adds to the total of a statistic, for each element."""

    origin: str
    statistic: Statistic
    total: Expr


@dataclass(frozen=True, eq=False)
class Conjugate:
    """Independent elements (or events) from one family. `rests` is what the terms hold besides."""

    variable: Variable
    family: Family
    parameters: Exprs
    contributions: tuple[Contribution, ...]
    rests: tuple[tuple[Term, Expr], ...]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)

    @property
    def parents(self) -> frozenset[str]:
        return frozenset().union(*[parameter.variables for parameter in self.parameters])

    def values(self, state: State) -> list[np.ndarray]:
        """The parameters, each shaped (*batch, *its own shape)."""
        value, shapes = Evaluator(state), self.family.parameter_shapes(self.variable)
        flat = [value.rows(p, int(np.prod(shape))) for p, shape in zip(self.parameters, shapes, strict=True)]
        return [x.reshape(x.shape[:-1] + shape) for x, shape in zip(flat, shapes, strict=True)]


@dataclass(frozen=True, eq=False)
class Finite:
    """Independent elements, each with a row of unnormalised log-probabilities over `support`."""

    variable: Variable
    logits: Expr

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)

    @property
    def parents(self) -> frozenset[str]:
        return self.logits.variables

    @property
    def support(self) -> np.ndarray:
        return self.variable.lower.min() + np.arange(self.variable.states)


type Conditional = Conjugate | Finite | Gaussian


def conditional(graph: Graph, block: Sequence[str], most_cells: int = MOST_CELLS) -> Conditional:
    """The joint conditional of the named variables. Raises Declined, naming the factor in the way."""
    variables = [graph.variables[name] for name in block]
    terms = graph.touching(block)
    try:
        if len(block) > 1:
            return _gaussian(variables, terms)
        if variables[0].discrete:
            return _finite(variables[0], terms, most_cells)
        try:
            return _conjugate(variables[0], terms)
        except Declined:
            with suppress(Declined):  # its elements may be normal jointly, though not one by one
                return _gaussian(variables, terms)
            raise
    except TooLarge as error:
        raise Declined(str(error)) from error


def totals(family: Family, contributions: Sequence[Contribution], with_base: bool = True) -> Exprs:
    """Each statistic's total: counted from the base measure, or as a plain increment."""
    return tuple(
        add(-base * with_base, *[c.total for c in contributions if c.statistic == statistic])
        for statistic, base in family.statistics.items()
    )


def _conjugate(variable: Variable, terms: list[Term]) -> Conjugate:
    name, families = variable.name, [family for family in all_families() if family.supports(variable)]
    if not families:
        raise Declined(f"no conjugate family has its support, {_support(variable)}")
    forms, seen = [], list[str]()
    for term in terms:
        if (form := decompose(term.expr, term.rows, frozenset([name]))) is None:
            raise Declined(f"it enters {_factor(term, name)} in a way that no conjugate family allows")
        forms.append((term, form))
        for part in form.parts:
            seen += [text] if (text := part.statistic.of(user_name(name))) not in seen else []
            if not (families := [family for family in families if part.statistic in family.statistics]):
                raise Declined(
                    f"with {_factor(term, name)} its log-density holds {' and '.join(seen)}, "
                    f"which no conjugate family on {_support(variable)} has"
                )
    contributions = tuple(
        Contribution(
            term.origin,
            part.statistic,
            group_sum(
                part.spread(tensor(term.weight).expr) * part.coefficient,
                part.index,
                part.count(term.rows),
                variable.size,
            ),
        )
        for term, form in forms
        for part in form.parts
    )
    family = families[0]
    parameters = family.parameters(variable, *totals(family, contributions))
    return Conjugate(
        variable, family, parameters, contributions, tuple((term, form.rest) for term, form in forms)
    )


def _factor(term: Term, name: str) -> str:
    return "its own prior" if term.origin == user_name(name) else f"the factor of {term.origin}"


def _support(variable: Variable) -> str:
    if variable.space != "real":
        return {"simplex": "the simplex", "definite": "positive-definite matrices"}.get(
            variable.space, "a constrained set"
        )
    return f"({variable.lower.min():g}, {variable.upper.max():g})"


def _gaussian(variables: list[Variable], terms: list[Term]) -> Gaussian:
    for variable in variables:
        if not variable.ranges_over(-np.inf, np.inf):
            raise Declined(f"{user_name(variable.name)} is not normal: it lies in {_support(variable)}")
    block, found = frozenset(v.name for v in variables), []
    for term in terms:
        if (own := products(term, block)) is None:
            raise Declined(f"{_factor(term, variables[0].name)} is not normal and linear in it")
        found += own
    return gaussian_from(variables, found)


def _finite(variable: Variable, terms: list[Term], most_cells: int) -> Finite:
    if variable.states == np.inf:
        raise Declined("its values cannot be listed one by one")
    states, parts = int(variable.states), []
    if states * variable.size > most_cells:
        raise TooLarge(f"its table would have over {most_cells:,} entries")
    for term in terms if variable.size > 1 else ():
        if (np.diff(scopes(term, [variable])[0]) != 1).any():
            raise Declined(f"{_factor(term, variable.name)} links its elements with each other")
    for term in terms + bound_terms(variable):
        for tables in tabulate(term, [variable], most_cells):
            cells = (tables.scope * states + np.arange(states)).ravel()
            parts.append(group_sum(tables.values, cells, len(cells), variable.size * states))
    return Finite(variable, add(*parts))
