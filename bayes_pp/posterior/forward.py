"""The law of a new value from one of the model's statements: a prediction, or a missing datum."""

import math

import numpy as np

from bayes_pp.conjugacy.elements import EVENT, Arrays
from bayes_pp.conjugacy.statistics import LINEAR, Declined, decompose
from bayes_pp.expr.algebra import is_number
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import full, take
from bayes_pp.graph.factors import Factor
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.marginals.given import Given, of_exprs
from bayes_pp.posterior.marginals.kernels import LAW_KERNELS
from bayes_pp.posterior.quadrature.rules import draw_index

from .solution import Solution


def can_go_forward(factor: Factor) -> bool:
    return factor.law in LAW_KERNELS or factor.law == "categorical"


def _shape(factor: Factor) -> tuple[int, ...]:
    assert factor.value is not None
    events = [t.shape[:-1] if factor.law == "categorical" else t.shape for t in factor.parameters.values()]
    return np.broadcast_shapes(factor.value.shape, *events)


def _exprs(factor: Factor) -> list[Expr]:
    """The parameters, with a row for each element; for a categorical, one for each class of each element."""
    shape = _shape(factor)
    if factor.law == "categorical":
        shape = (*shape, factor.parameters["p"].shape[-1])
    return [t.broadcast_to(shape).expr for t in factor.parameters.values()]


def forward_marginal(solution: Solution, factor: Factor) -> Marginal:
    shape, exprs = _shape(factor), _exprs(factor)
    size = math.prod(shape)
    direct = not solution.collapsed(frozenset().union(*[expr.variables for expr in exprs]))
    if factor.law == "categorical":
        classes = factor.parameters["p"].shape[-1]
        chances = (
            of_exprs(EVENT, size * classes, exprs)
            if direct
            else _expected(solution, exprs[0], size * classes)
        )
        return solution.table(shape, chances, np.arange(float(classes)))
    if direct:
        return solution.mixture(shape, of_exprs(LAW_KERNELS[factor.law], size, exprs))
    if factor.law == "normal":
        return solution.mixture(shape, solution.linear(exprs[0], size, noise=exprs[1]))
    return solution.mixture(shape, _compound(solution, factor.law, exprs, size))


def _multiple(solution: Solution, expr: Expr, size: int) -> tuple[Given, np.ndarray, Expr]:
    """Each row as a multiple of an element of a collapsed variable: its law, the element, the multiple."""
    form = decompose(expr, size, frozenset(solution.law_of))
    if form is not None and len(form.parts) == 1 and is_number(form.rest, 0):
        (part,) = form.parts
        simple = part.statistic == LINEAR and part.rows is None and not solution.law_of[part.name].discrete
        if simple and isinstance(part.index, Const):
            return solution.given(part.name), full(part.index.values, size), part.coefficient
    raise Declined("its parameter is not a multiple of one conjugate variable")


def _expected(solution: Solution, chance: Expr, size: int) -> Given:
    parent, index, multiple = _multiple(solution, chance, size)

    def compute(state: State, elements: np.ndarray) -> Arrays:
        mean = parent.kernel.moments(*parent.compute(state, index[elements]))[0]
        return (mean * Evaluator(state)(take(multiple, elements)),)

    return Given(size, EVENT, compute, parent.overhead)


def _compound(solution: Solution, law: str, exprs: list[Expr], size: int) -> Given:
    """Bernoulli over any parent, binomial over a beta, and Poisson over a gamma."""
    if law == "bernoulli":
        chance = _expected(solution, exprs[0], size)
        return Given(size, LAW_KERNELS[law], chance.compute, chance.overhead)
    parent, index, multiple = _multiple(solution, exprs[-1], size)

    def beta_binomial(state: State, elements: np.ndarray) -> Arrays:
        return Evaluator(state)(take(exprs[0], elements)), *parent.compute(state, index[elements])

    def negative_binomial(state: State, elements: np.ndarray) -> Arrays:
        shape, rate = parent.compute(state, index[elements])
        return shape, rate / (rate + Evaluator(state)(take(multiple, elements)))

    pair = law, parent.kernel.name
    if pair == ("binomial", "Beta") and is_number(multiple, 1) and not solution.collapsed(exprs[0].variables):
        return Given(size, LAW_KERNELS["beta_binomial"], beta_binomial, parent.overhead)
    if pair == ("poisson", "Gamma"):
        return Given(size, LAW_KERNELS["negative_binomial"], negative_binomial, parent.overhead)
    raise Declined(f"a {law} over a {parent.kernel.name} has no closed form here")


def draw_forward(factor: Factor, state: State, count: int, rng: np.random.Generator) -> np.ndarray:
    shape, value = _shape(factor), Evaluator(state)
    size = math.prod(shape)
    if factor.law == "categorical":
        chances = np.broadcast_to(value(_exprs(factor)[0]), (count, size * factor.parameters["p"].shape[-1]))
        return draw_index(np.log(chances).reshape(count, *shape, -1), rng)
    frozen = LAW_KERNELS[factor.law].frozen(*[np.asarray(value(expr), float) for expr in _exprs(factor)])
    return frozen.rvs((count, size), random_state=rng).reshape(count, *shape)
