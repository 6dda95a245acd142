"""The law of a new value from one of the model's statements: a prediction, or a missing datum."""

import math
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.elements import BETA, EVENT, ParameterArrays
from bayes_pp.conjugacy.statistics import LINEAR, Declined, decompose
from bayes_pp.expr.algebra import is_number
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import full, take
from bayes_pp.graph.factors import Factor
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.marginals.given import Given
from bayes_pp.posterior.marginals.laws import STATED_LAWS
from bayes_pp.posterior.quadrature.rules import draw_index

from .solution import Solution


def can_go_forward(factor: Factor) -> bool:
    return factor.law in STATED_LAWS or factor.law == "categorical"


def forward_marginal(solution: Solution, factor: Factor) -> Marginal:
    """Raises Declined if the factor reads a collapsed variable in a way that has no closed form."""
    shape = _shape(factor)
    size = math.prod(shape)
    parameters = _parameters(factor)
    direct = not solution.collapsed(frozenset().union(*[expr.variables for expr in parameters]))
    if factor.law == "categorical":
        classes = factor.parameters["p"].shape[-1]
        if direct:
            chances = Given.of_exprs(EVENT, size * classes, parameters)
        else:
            chances = _expected(solution, parameters[0], size * classes)
        return solution.table(shape, chances, np.arange(float(classes)))
    if direct:
        given = Given.of_exprs(STATED_LAWS[factor.law], size, parameters)
    elif factor.law == "normal":
        given = solution.linear(parameters[0], size, noise=parameters[1])
    else:
        given = _compound(solution, factor.law, parameters, size)
    return solution.mixture(shape, given)


def draw_forward(factor: Factor, state: State, count: int, rng: np.random.Generator) -> np.ndarray:
    shape = _shape(factor)
    size = math.prod(shape)
    parameters = [np.asarray(x, float) for x in map(Evaluator(state), _parameters(factor))]
    if factor.law == "categorical":
        chances = np.broadcast_to(parameters[0], (count, size * factor.parameters["p"].shape[-1]))
        return draw_index(np.log(chances).reshape(count, *shape, -1), rng)
    frozen = STATED_LAWS[factor.law].frozen(*parameters)
    return frozen.rvs((count, size), random_state=rng).reshape(count, *shape)


def _shape(factor: Factor) -> tuple[int, ...]:
    assert factor.value is not None
    shapes = [t.shape[:-1] if factor.law == "categorical" else t.shape for t in factor.parameters.values()]
    return np.broadcast_shapes(factor.value.shape, *shapes)


def _parameters(factor: Factor) -> list[Expr]:
    """With a row for each element; for a categorical, one for each class of each element."""
    shape = _shape(factor)
    if factor.law == "categorical":
        shape = (*shape, factor.parameters["p"].shape[-1])
    return [t.broadcast_to(shape).expr for t in factor.parameters.values()]


class _Multiple(NamedTuple):
    """Each row is its `coefficient` times one of the `elements` of a collapsed variable."""

    parent: Given
    elements: np.ndarray
    coefficient: Expr

    def parent_parameters(self, state: State, rows: np.ndarray) -> ParameterArrays:
        return self.parent.compute(state, self.elements[rows])

    def coefficients(self, state: State, rows: np.ndarray) -> np.ndarray:
        return Evaluator(state)(take(self.coefficient, rows))


def _as_multiple(solution: Solution, expr: Expr, size: int) -> _Multiple:
    form = decompose(expr, size, frozenset(solution.law_of))
    if form is not None and len(form.parts) == 1 and is_number(form.rest, 0):
        [part] = form.parts
        simple = part.statistic == LINEAR and part.rows is None and not solution.law_of[part.name].discrete
        if simple and isinstance(part.index, Const):
            return _Multiple(solution.given(part.name), full(part.index.values, size), part.coefficient)
    raise Declined("its parameter is not a multiple of one conjugate variable")


def _expected(solution: Solution, chance: Expr, size: int) -> Given:
    """An event whose chance is a multiple of a collapsed variable has that multiple's mean as its chance."""
    multiple = _as_multiple(solution, chance, size)

    def compute(state: State, rows: np.ndarray) -> ParameterArrays:
        mean, _ = multiple.parent.law.moments(*multiple.parent_parameters(state, rows))
        return (mean * multiple.coefficients(state, rows),)

    return Given(size, EVENT, compute, multiple.parent.overhead)


def _compound(solution: Solution, law: str, parameters: list[Expr], size: int) -> Given:
    """Bernoulli over any parent, binomial over a beta, and Poisson over a gamma."""
    if law == "bernoulli":
        chance = _expected(solution, parameters[0], size)
        return Given(size, STATED_LAWS[law], chance.compute, chance.overhead)
    multiple = _as_multiple(solution, parameters[-1], size)
    parent = multiple.parent

    def beta_binomial(state: State, rows: np.ndarray) -> ParameterArrays:
        return Evaluator(state)(take(parameters[0], rows)), *multiple.parent_parameters(state, rows)

    def negative_binomial(state: State, rows: np.ndarray) -> ParameterArrays:
        shape, rate = multiple.parent_parameters(state, rows)
        return shape, rate / (rate + multiple.coefficients(state, rows))

    known_trials = not solution.collapsed(parameters[0].variables)
    if law == "binomial" and parent.law is BETA and is_number(multiple.coefficient, 1) and known_trials:
        return Given(size, STATED_LAWS["beta_binomial"], beta_binomial, parent.overhead)
    if law == "poisson" and parent.law.name == "Gamma":
        return Given(size, STATED_LAWS["negative_binomial"], negative_binomial, parent.overhead)
    raise Declined(f"a {law} over a {parent.law.name} has no closed form here")
