"""The posterior in a few coordinates, with a switch on each fixed prior.

Variables with fixed priors move element by element. Effects whose scale is learnt are integrated out where
that is simple. The others keep the pattern of one posterior draw, and can only shift and stretch as a whole.
That is a conditional of the posterior, so a test on it is fair; and it has a mode, which the joint density of
a hierarchy has not.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional, spans_of
from bayes_pp.conjugacy.order import Order, greedy_order
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import gate, is_op
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Unknown
from bayes_pp.expr.rows import elements, take
from bayes_pp.graph.charts import coordinates_at, in_coordinates
from bayes_pp.graph.factors import Graph, Variable, log_density, user_name
from bayes_pp.posterior.modes.target import Differentiable

SWITCHES = "\0switches"
MOST_CELLS = 2_000_000  # of the table that sums out a discrete variable
MOST_COORDINATES = 300
MOST_COLUMNS = 6  # of a matrix of effects, each of which moves by itself
WORK = 2e8  # numbers computed for one maximum, or for one matrix of curvatures
FEWEST_STEPS = 30
MOST_STEPS = 300
LEVEL_SLOPE = 1e-7  # per posterior sd; a prior may be a million times narrower than what the data allow
DIFFERENCE = 1e-3  # in posterior sds
IMPOSSIBLE = 1e100  # stands for an infinite loss, which SciPy's line search cannot take
LEAST_SD = 1e-14  # relative
LEAST_RIDGE = 1e-12
DRAWS_PER_COORDINATE = 3  # with fewer, a sample covariance is close to singular


class Maximum(NamedTuple):
    point: np.ndarray
    log_density: float


class Surface:
    """Points are in units of the posterior: its covariance is the identity, and 0 is one of its draws.

    Attributes:
        separate: the variables with fixed priors whose elements move one by one.
        owners: the variable to which each coordinate belongs.
        root: takes a point to the coordinates, less `start`.
    """

    def __init__(self, graph: Graph, draws: State, fixed: Collection[str]) -> None:
        draw = {name: x[-1] for name, x in draws.items()}
        graph = greedy_order(replace(graph, outputs={}), lambda order: _simple_effects(order, fixed)).rest
        graph = graph.given(
            {name: draw[name] for name, v in graph.variables.items() if v.discrete or not v.size}
        )
        self._held = {name: x for name, x in draw.items() if name not in graph.variables}
        self.graph, self._charts = in_coordinates(graph, graph.variables)
        self.fixed = [name for name in graph.variables if name in fixed]
        self._axes = tuple(self.graph.variables.values())
        self._spans = spans_of(self._axes)
        self._density = self._with_switches() if self._axes else None
        self.separate = self._affordable()
        free = {**draws, **coordinates_at(self._charts.values(), draws)}
        self._set_coordinates(
            np.concatenate([free[v.name] for v in self._axes] or [np.zeros((2, 0))], axis=1)
        )

    def _with_switches(self) -> Differentiable:
        """Switch k multiplies the prior of fixed[k], and the last one all the rest."""
        switches = elements(Unknown(SWITCHES, len(self.fixed) + 1))
        terms = []
        for term in self.graph.terms:
            k = self.fixed.index(term.origin) if term.origin in self.fixed else len(self.fixed)
            terms.append(
                term
                if is_op(term.expr, "require")
                else replace(term, expr=gate(take(switches, k), term.expr))
            )
        return Differentiable(terms, self._axes)

    @property
    def _cost(self) -> float:
        return self._density.cost if self._density else 1.0

    def _affordable(self) -> list[str]:
        room = np.clip(WORK / self._cost, FEWEST_STEPS, MOST_COORDINATES)
        axes = sorted((v for v in self._axes if user_name(v.name) in self.fixed), key=lambda v: v.size)
        fitting = np.cumsum([v.size for v in axes]) <= room
        return [user_name(v.name) for v, fits in zip(axes, fitting, strict=True) if fits]

    def _set_coordinates(self, draws: np.ndarray) -> None:
        """Element i is centre[group[i]] + exp(log_spread[group[i]]) × pattern[i]."""
        groups = [_groups(v, user_name(v.name) in self.separate) for v in self._axes]
        counts = [group.max() + 1 for group in groups]
        self._group = np.concatenate(
            [g + first for g, first in zip(groups, np.cumsum([0, *counts]), strict=False)] or [[]]
        ).astype(int)
        self._members = sparse.csr_array(
            (np.ones(len(self._group)), (np.arange(len(self._group)), self._group)),
            (len(self._group), sum(counts)),
        )
        sizes = np.bincount(self._group)
        centres = draws @ self._members / sizes
        deviations = draws - centres[:, self._group]
        spreads = np.sqrt(deviations**2 @ self._members / sizes)
        self._stretching = np.flatnonzero((spreads > 0).all(axis=0) & (sizes > 1))
        self._freedom = sizes[self._stretching] - 1
        scale = np.ones(len(sizes))
        scale[self._stretching] = spreads[-1, self._stretching]
        self._pattern = deviations[-1] / scale[self._group]
        owners = np.repeat([user_name(v.name) for v in self._axes], counts)
        self.owners = np.concatenate([owners, owners[self._stretching]])
        coordinates = np.hstack([centres, np.log(spreads[:, self._stretching])])
        self.start = coordinates[-1]
        self.root = _covariance_root(coordinates)

    def _elements(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every element in free coordinates, its deviation from its centre, and the log-Jacobian."""
        centres, log_spreads = np.split(self.start + points @ self.root.T, [self._members.shape[1]], axis=1)
        spreads = np.ones(centres.shape)
        spreads[:, self._stretching] = np.exp(log_spreads)
        deviations = spreads[:, self._group] * self._pattern
        return centres[:, self._group] + deviations, deviations, log_spreads @ self._freedom

    def _free_state(self, points: np.ndarray) -> dict[str, np.ndarray]:
        x = self._elements(points)[0]
        return {name: x[:, span] for name, span in self._spans.items()}

    def state(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The model's variables, with a row for each point if they move."""
        free = self._free_state(points)
        value = Evaluator(free)
        return self._held | free | {name: value(chart.value) for name, chart in self._charts.items()}

    def switches(self, off: Collection[str] = (), rest: bool = True) -> np.ndarray:
        return np.array([*[name not in off for name in self.fixed], rest], dtype=float)

    def log_priors(self, point: np.ndarray) -> dict[str, float]:
        state = self._free_state(point[None])
        return {
            name: float(log_density([term for term in self.graph.terms if term.origin == name], state)[0])
            for name in self.separate
        }

    def _evaluate(self, points: np.ndarray, switches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self._density is not None
        x, deviations, log_jacobian = self._elements(points)
        values, slopes = self._density(x, {SWITCHES: np.tile(switches, (len(x), 1))})
        by_spread = (slopes * deviations @ self._members)[:, self._stretching] + switches[-1] * self._freedom
        return values + switches[-1] * log_jacobian, np.hstack(
            [slopes @ self._members, by_spread]
        ) @ self.root

    def maximum(self, switches: np.ndarray, start: np.ndarray | None = None, tether: float = 0.0) -> Maximum:
        """`tether` is the precision of a normal density that keeps the point near 0."""

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            (value,), (slope,) = self._evaluate(point[None], switches)
            if not np.isfinite([value, *slope]).all():
                return IMPOSSIBLE, np.zeros(len(point))
            return tether * point @ point / 2 - value, tether * point - slope

        options = {"gtol": LEVEL_SLOPE, "maxiter": int(np.clip(WORK / self._cost, FEWEST_STEPS, MOST_STEPS))}
        start = np.zeros(len(self.start)) if start is None else start
        found = optimize.minimize(loss, start, jac=True, method="BFGS", options=options)
        return Maximum(found.x, -found.fun)

    def curvature(self, point: np.ndarray, switches: np.ndarray) -> np.ndarray:
        """Minus the Hessian; it holds NaN where that is undefined."""
        steps = DIFFERENCE * np.eye(len(point))
        ahead, behind = np.split(self._evaluate(point + np.vstack([steps, -steps]), switches)[1], 2)
        fall = (behind - ahead) / (2 * DIFFERENCE)
        return (fall + fall.T) / 2


def _simple_effects(order: Order, fixed: Collection[str]) -> Iterator[Conditional]:
    """The discrete variables and the learnt effects whose elements are independent, largest first."""
    for variable in sorted(order.rest.variables.values(), key=lambda v: -v.size):
        if variable.discrete or (variable.name not in fixed and variable.size > 1):
            with suppress(Declined):
                if (law := conditional(order.rest, [variable.name], MOST_CELLS)).independent:
                    yield law


def _groups(variable: Variable, separate: bool) -> np.ndarray:
    """For each element, the number of the group with which it moves."""
    if separate:
        return np.arange(variable.size)
    if len(variable.shape) == 2 and min(variable.shape) <= MOST_COLUMNS:
        return np.indices(variable.shape)[np.argmin(variable.shape)].ravel()
    return np.zeros(variable.size, dtype=int)


def _covariance_root(draws: np.ndarray) -> np.ndarray:
    """It has full rank, even if the draws are few or some coordinate never moved."""
    count, dimension = draws.shape
    deviations = draws - draws.mean(axis=0)
    sds = np.maximum(deviations.std(axis=0), LEAST_SD * (1 + np.abs(draws[-1])))
    correlations = (deviations / sds).T @ (deviations / sds) / count
    ridge = LEAST_RIDGE if count > DRAWS_PER_COORDINATE * dimension else dimension / count
    np.fill_diagonal(correlations, 1 + ridge)
    return sds[:, None] * np.linalg.cholesky(correlations)
