"""What the priors say: which are fixed and which are learnt, and where a fixed one puts its variable."""

from typing import NamedTuple

import numpy as np
import pymc as pm

from bayes_pp.bridge.priors import prior_draws
from bayes_pp.expr.algebra import factors, is_number, is_op
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.priors import LOCATIONS, frozen_prior

LEVELS = np.array([0.0005, 0.025, 0.1, 0.5, 0.9, 0.975, 0.9995])
PRIOR_DRAWS = 10_000  # five fall beyond the outer levels
MOST_DRAWN_ELEMENTS = 100
FEW_ELEMENTS = 4  # more than this, times another unknown, are effects even without a prior mean of zero
# A value is out of a prior's reach if it lies this much farther from the median than the outer level does.
# For a normal, that is 4.3 standard deviations.
REACH = 1.3
AVOIDS_BOUND = 0.025  # the least ratio of the outer level's distance from a bound to the median's


class PriorQuantiles(NamedTuple):
    """A prior's quantiles at `LEVELS`, for each element."""

    least: np.ndarray
    low: np.ndarray
    first_decile: np.ndarray
    median: np.ndarray
    last_decile: np.ndarray
    high: np.ndarray
    greatest: np.ndarray

    def reach(self, lower: float, upper: float) -> tuple[np.ndarray, np.ndarray]:
        """The range outside which the prior rules a value out.

        A prior that comes close to a bound is vague there, and rules nothing out on that side. One that
        keeps away from it is extended in the logarithm of the distance.
        """
        return self._beyond(self.least, lower), self._beyond(self.greatest, upper)

    def _beyond(self, outer: np.ndarray, bound: float) -> np.ndarray:
        if np.isinf(bound):
            return self.median + REACH * (outer - self.median)
        ratio = (outer - bound) / (self.median - bound)
        return np.where(ratio > AVOIDS_BOUND, bound + (self.median - bound) * ratio**REACH, bound)


def prior_quantiles(model: pm.Model, graph: Graph, name: str, state: State) -> PriorQuantiles | None:
    """At one state of the parents. None for a prior that cannot be drawn from, such as a flat one."""
    size = graph.variables[name].size
    if (frozen := frozen_prior(graph.factors[name], state)) is not None:
        return PriorQuantiles(*np.broadcast_to(frozen.ppf(LEVELS[:, None]), (len(LEVELS), size)))
    if graph.parents(name) or size > MOST_DRAWN_ELEMENTS or not graph.factors[name].proper:
        return None
    draws = prior_draws(model[name], PRIOR_DRAWS)
    return None if draws is None else PriorQuantiles(*np.quantile(draws, LEVELS, axis=0))


def has_fixed_prior(graph: Graph, name: str) -> bool:
    """Whether the user's own numbers say how widely the variable ranges. Otherwise the data set its scale."""
    factor = graph.factors[name]
    if factor.imputed or _is_standardised_effect(graph, graph.variables[name]):
        return False
    if not factor.parameters:
        return not graph.parents(name)
    return not any(tensor.expr.variables for key, tensor in factor.parameters.items() if key not in LOCATIONS)


def _is_standardised_effect(graph: Graph, variable: Variable) -> bool:
    """Whether it is a vector that another unknown multiplies, as z is in mu + tau * z."""
    parameters = graph.factors[variable.name].parameters
    at_zero = (
        "mu" in parameters and is_number(parameters["mu"].expr, 0) and variable.ranges_over(-np.inf, np.inf)
    )
    if variable.size <= (1 if at_zero else FEW_ELEMENTS) or variable.space == "definite":
        return False
    if variable.space == "simplex" and not _shares_out_variance(graph, variable):
        return False
    exprs = [t.expr for f in graph.factors.values() for t in f.parameters.values()]
    exprs += [t.expr for t in graph.touching([variable.name]) if not graph.factors[t.origin].parameters]
    return any(_multiplies(node, variable) for expr in exprs for node in expr.walk())


def _shares_out_variance(graph: Graph, simplex: Variable) -> bool:
    """Whether there is a coefficient with prior mean zero for each share, as in the R2-D2 prior."""
    near = [graph.variables[name] for name in graph.blanket([simplex.name])]
    means = [graph.factors[v.name].parameters.get("mu") for v in near if v.shape == simplex.shape]
    return any(mean is not None and is_number(mean.expr, 0) for mean in means)


def _multiplies(node: Expr, variable: Variable) -> bool:
    """Whether it is the product of other unknowns and something that vanishes with the variable."""
    name = variable.name
    if not is_op(node, "mul") or name not in node.variables:
        return False
    parts = [part for part in factors(node) if part.variables]
    if all(name in part.variables for part in parts):
        return False
    at_zero = Evaluator({name: np.zeros(variable.size)})
    return any(part.variables == {name} and not at_zero(part).any() for part in parts)
