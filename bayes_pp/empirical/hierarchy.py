"""A hierarchy with its groups integrated out, as a function of its hyperparameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.plan import collapse_all_but
from bayes_pp.posterior.quadrature.rules import QuadratureRule, dimension_of
from bayes_pp.posterior.solution import Solution
from bayes_pp.posterior.surface import Nodes, Surface

from .groups import Groups, Shrinkage
from .roles import (
    find_hyperparameters,
    named_hyperparameters,
    with_effects,
    without_hyperprior,
    without_predictions,
)

MOST_HYPERPARAMETERS = 40  # Newton's method by differences takes the square of this many evaluations a step


class Hierarchy:
    """A point holds the hyperparameters in the free coordinates of `surface`.

    Attributes:
        graph: the model, with its hyperprior.
        likelihood: the same without the hyperprior.
        surface: the log of the marginal likelihood.
    """

    def __init__(self, graph: Graph, hyperparameters: Sequence[str] | None, var_name: str | None) -> None:
        self.graph = without_predictions(with_effects(graph))
        if not self.graph.variables:
            raise ValueError("the model has no free variable")
        if hyperparameters is None:
            self.hyperparameters = find_hyperparameters(self.graph)
        else:
            self.hyperparameters = named_hyperparameters(self.graph, hyperparameters)
        self.likelihood = without_hyperprior(self.graph, self.hyperparameters)
        try:
            self._plan = collapse_all_but(self.likelihood, self.hyperparameters)
        except NoExactPosterior as reason:
            raise NoExactPosterior(f"empirical Bayes needs conjugate groups, but {reason}") from None
        _require_few_and_continuous(self._plan.rest)
        self.surface = Surface(self._plan.rest, {}, jacobian=False)
        self.groups = self._groups(var_name)
        self._shares: dict[bytes, float] = {}

    def plugged_in(self, point: np.ndarray) -> Solution:
        """The posterior with the hyperparameters fixed."""
        only_node = Nodes(self.surface.values(point[None]), np.zeros(1))
        return Solution(self._plan, QuadratureRule(self.surface, only_node, np.nan))

    def state_at(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The hyperparameters, and the posterior means of any other effects that the groups depend on."""
        state = self.surface.values(point)
        read = self.groups.law.parents | self.groups.tensor.expr.variables
        solution = self.plugged_in(point)
        for name in read - {self.groups.law.variable.name, *state}:
            state[name] = np.ravel(solution.marginal(self.graph.outputs[name]).mean())
        return state

    def shrinkage_at(self, point: np.ndarray) -> Shrinkage:
        return self.groups.shrinkage(self.state_at(point))

    def own_share(self, point: np.ndarray) -> float:
        """The largest share that any group's own data have in its estimate."""
        key = point.tobytes()
        if key not in self._shares:
            self._shares[key] = float(self.shrinkage_at(point).own_share.max())
        return self._shares[key]

    def outputs_at(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The hyperparameters, and every Deterministic of them."""
        state = self.surface.values(point)
        value = Evaluator(state)
        return {
            name: value.rows(tensor.expr, tensor.size).reshape(tensor.shape)
            for name, tensor in self.graph.outputs.items()
            if tensor.expr.variables and tensor.expr.variables <= state.keys()
        }

    def _groups(self, name: str | None) -> Groups:
        """The largest collapsed variable, among those that the output `name` reads."""
        graph = self.likelihood
        if name is not None and name not in graph.outputs:
            raise ValueError(
                f"{name!r} is not a free variable or Deterministic; there are {list(graph.outputs)}"
            )
        law_of = {variable: law for law in self._plan.laws for variable in law.names}
        read = graph.variables if name is None else graph.outputs[name].expr.variables
        candidates = [v for v in graph.variables.values() if v.name in law_of and v.name in read]
        if not candidates:
            raise ValueError(f"`{name}` is a hyperparameter, not the groups' variable")
        variable = max(candidates, key=lambda v: v.size).name
        # With others collapsed before it, its law in the plan would not be given all the rest.
        return Groups.of(graph, variable, name, law_of[variable] if len(law_of) == 1 else None)


def for_groups(solution: Solution, groups: Groups) -> Solution:
    """The same hyperparameters over other groups."""
    return Solution(replace(solution.plan, laws=(groups.law,)), solution.rule)


def _require_few_and_continuous(hyperparameters: Graph) -> None:
    for name, variable in hyperparameters.variables.items():
        if variable.discrete:
            raise ValueError(f"`{name}`: a hyperparameter must be continuous")
    count = dimension_of(hyperparameters)
    if count > MOST_HYPERPARAMETERS:
        raise ValueError(
            f"the model has {count:,} hyperparameters, and at most {MOST_HYPERPARAMETERS} can be fitted"
        )
