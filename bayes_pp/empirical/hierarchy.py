"""A hierarchy with its hyperparameters fitted, to be plugged in or integrated over."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.errors import ImproperPosterior, NoExactPosterior
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.plan import collapse_all_but
from bayes_pp.posterior.quadrature.newton import Summits
from bayes_pp.posterior.quadrature.rules import Rule, dimension_of
from bayes_pp.posterior.quadrature.surface import Nodes, Surface
from bayes_pp.posterior.solution import Solution

from .groups import Groups, Shrinkage
from .importance import importance_rule
from .optimum import Optimiser
from .roles import (
    find_hyperparameters,
    named_hyperparameters,
    with_effects,
    without_hyperprior,
    without_predictions,
)

MOST_HYPERPARAMETERS = 40
POOLED_BELOW = 1e-4  # the largest share that any group's own data have in its estimate
RETREAT = 4.0
INSTEAD = "fix the prior, or use exact(), which lets the hyperprior decide"


class Hierarchy:
    def __init__(self, graph: Graph, hyperparameters: Sequence[str] | None, var_name: str | None) -> None:
        self.graph = graph = without_predictions(with_effects(graph))
        if not graph.variables:
            raise ValueError("the model has no free variable")
        self.upper = (
            find_hyperparameters(graph)
            if hyperparameters is None
            else named_hyperparameters(graph, hyperparameters)
        )
        self.likelihood = without_hyperprior(graph, self.upper)
        try:
            self.plan = collapse_all_but(self.likelihood, self.upper)
        except NoExactPosterior as reason:
            raise NoExactPosterior(f"empirical Bayes needs groups that collapse, but {reason}") from None
        if discrete := [name for name, v in self.plan.rest.variables.items() if v.discrete]:
            raise ValueError(f"{discrete[0]}: a hyperparameter must be continuous")
        if (count := dimension_of(self.plan.rest)) > MOST_HYPERPARAMETERS:
            raise ValueError(
                f"the model has {count:,} hyperparameters, and at most {MOST_HYPERPARAMETERS} can be fitted"
            )
        self.surface = Surface(self.plan.rest, {}, jacobian=False)
        self.groups = self._groups(var_name)
        self.notes: list[str] = []
        self._shares: dict[bytes, float] = {}
        self.optimiser, self.best = (
            Optimiser(self.surface),
            Summits(np.zeros((1, 0)), np.zeros(1), np.zeros((1, 0, 0))),
        )
        if count:
            self._require_informative(self.shrinkage_at(np.zeros(count)))
            self.best = self.optimiser.maximum(lambda point: self._own_share(point) < POOLED_BELOW)
        self.point = self.best.points[0]
        self.log_likelihood = float(self.best.heights[0] + self.surface.constant)
        self.pooled = bool(count) and self._own_share(self.point) < POOLED_BELOW
        self.values = self._outputs(self.point)
        if count:
            self._take_limits()

    def _groups(self, name: str | None) -> Groups:
        graph, law_of = self.likelihood, {v.name: law for law in self.plan.laws for v in law.variables}
        if name is not None and name not in graph.outputs:
            raise ValueError(
                f"{name!r} is not a free variable or Deterministic; there are {list(graph.outputs)}"
            )
        read = [
            k
            for k in graph.variables
            if k in law_of and (name is None or k in graph.outputs[name].expr.variables)
        ]
        if not read:
            raise ValueError(f"{name} is a hyperparameter, not the groups' variable")
        variable = max(read, key=lambda k: graph.variables[k].size)
        return Groups.of(graph, variable, name, law_of[variable] if len(law_of) == 1 else None)

    def state_at(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The hyperparameters, and the posterior means of any other effects that the groups depend on."""
        state = self.surface.values(point)
        others = (self.groups.law.parents | self.groups.tensor.expr.variables) - {
            self.groups.law.variable.name,
            *state,
        }
        solution = self.plugged_in(point)
        return state | {name: np.ravel(solution.marginal(self.graph.outputs[name]).mean()) for name in others}

    def shrinkage_at(self, point: np.ndarray) -> Shrinkage:
        return self.groups.shrinkage(self.state_at(point))

    def _own_share(self, point: np.ndarray) -> float:
        if (key := point.tobytes()) not in self._shares:
            self._shares[key] = float(self.shrinkage_at(point).own_share.max())
        return self._shares[key]

    def _require_informative(self, shrinkage: Shrinkage) -> None:
        name, law = self.groups.name, self.groups.law
        raw = shrinkage.raw[~np.isnan(shrinkage.raw)]
        groups = len(raw) * law.family.events(law.variable) // law.variable.size
        if groups < 2:
            what = "a single group" if groups else "groups without data"
            raise ValueError(f"{name}: a prior cannot be fitted to {what}; {INSTEAD}")
        if law.family.name != "Normal" and ((raw == 0) | (raw == law.variable.upper[0])).all():
            which = "0 or 1" if raw.min() < raw.max() else f"{raw[0]:g}"
            raise ValueError(
                f"{name}: every group's raw estimate is {which}, so no proper prior fits best; {INSTEAD}"
            )

    def _outputs(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The hyperparameters, and every Deterministic of them."""
        state = self.surface.values(point)
        value = Evaluator(state)
        return {
            name: value.rows(t.expr, t.size).reshape(t.shape)
            for name, t in self.graph.outputs.items()
            if t.expr.variables <= state.keys() and t.expr.variables
        }

    @cached_property
    def pooling_axis(self) -> tuple[int, int]:
        """The coordinate that does most to the shrinkage, and the direction in which it pools less."""
        steps = 0.5 * np.eye(len(self.point))
        changes = np.nan_to_num(
            np.log([self._own_share(self.point + step) for step in steps])
            - np.log(self._own_share(self.point))
        )
        return int(np.abs(changes).argmax()), 1 if changes[np.abs(changes).argmax()] > 0 else -1

    @cached_property
    def less_pooled(self) -> np.ndarray:
        axis, sign = self.pooling_axis
        return self.optimiser.profile(self.best, axis, np.array([sign * RETREAT]), 1e-10).points[0]

    def retreat_to(self, share: float) -> np.ndarray:
        """From complete pooling, about the point at which a group's own data have this share."""
        near, far = self._own_share(self.less_pooled), self._own_share(self.point)
        return self.point + (self.less_pooled - self.point) * np.nan_to_num(
            np.log(share / far) / np.log(near / far)
        )

    def _require_pooling_is_best(self) -> None:
        axis = self.pooling_axis[0]
        other = self.optimiser.profile(self.best, axis, (self.retreat_to(0.3) - self.point)[[axis]], 1e-10)
        if other.heights[0] > self.best.heights[0] - 1e-7 and self._own_share(other.points[0]) > 0.01:
            raise self._undetermined(axis)

    def _undetermined(self, axis: int) -> ValueError:
        return ValueError(
            f"the data do not determine {self.surface.owners[axis].name}: the marginal likelihood "
            f"is level along it, or rises without end; {INSTEAD}"
        )

    def _take_limits(self) -> None:
        """Report inf or 0 for what runs away under complete pooling; refuse any other flat direction."""
        running = np.zeros(len(self.point), dtype=bool)
        if self.pooled:
            running = np.abs(self.less_pooled - self.point) > np.where(self.surface.logarithmic, 1, np.inf)
            running[self.pooling_axis[0]] = True
            self._require_pooling_is_best()
            for name, earlier in self._outputs(self.less_pooled).items():
                now, positive = self.values[name], self.graph.outputs[name].expr.bounds[0] >= 0
                change = (
                    np.log(now / earlier)
                    if positive
                    else (now - earlier) * (np.abs(now - earlier) < 3 * RETREAT)
                )
                self.values[name] = np.where(
                    change > 1, np.inf, np.where(change < -1, 0 if positive else -np.inf, now)
                )
        level = self.optimiser.level_axes(self.best)
        for axis in sorted({axis for axis, _ in level if not running[axis]}):
            variable, place = self.surface.owners[axis], self.point[axis]
            if not (self.surface.logarithmic[axis] and abs(place) > 8) or (
                place > 0 and variable.upper.max() == np.inf
            ):
                raise self._undetermined(axis)
            self.notes.append(
                f"{variable.name} is at the {'upper' if place > 0 else 'lower'} end of its range."
            )

    def plugged_in(self, point: np.ndarray) -> Solution:
        return Solution(
            self.plan, Rule(self.surface, Nodes(self.surface.values(point[None]), np.zeros(1)), np.nan)
        )

    def integrated(self, groups: Groups) -> tuple[Solution, Marginal]:
        """Under the hyperprior, by quadrature where that works. New groups do not update it."""
        new = groups is not self.groups
        for solve in (lambda: Solution.of(self.graph, self.upper if new else ()), lambda: self._sampled):
            try:
                solution = solve()
                solution = for_groups(solution, groups) if new else solution
                return solution, solution.marginal(groups.tensor)
            except ImproperPosterior:
                raise
            except (NoExactPosterior, Declined) as error:
                reason = error
        raise NoExactPosterior(str(reason))

    @cached_property
    def _sampled(self) -> Solution:
        plan = collapse_all_but(self.graph, self.upper)
        surface = Surface(plan.rest, {})
        start = (
            np.zeros(surface.dimension) if self.pooled or surface.dimension != len(self.point) else self.point
        )
        proper = all(f.role != "potential" and "flat" not in f.law for f in self.graph.factors.values())
        return Solution(plan, importance_rule(surface, start, proper))

    def same_prior_for_all(self, state: State) -> bool:
        law, value = self.groups.prior, Evaluator(state)
        rows = [
            value.rows(x, law.variable.size)
            for x in (*law.parameters, self.groups.offset, self.groups.multiple)
        ]
        tables = [x.reshape(law.family.events(law.variable), -1) for x in rows]
        return all((table == table[0]).all() for table in tables)


def for_groups(solution: Solution, groups: Groups) -> Solution:
    """The same hyperparameters over other groups."""
    return Solution(replace(solution.plan, laws=(groups.law,)), solution.rule)
