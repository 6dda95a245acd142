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
from scipy import optimize, stats

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional, spans_of
from bayes_pp.conjugacy.order import CollapseSequence, greedy_collapses
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import gate, is_op
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Ref, Unknown
from bayes_pp.graph.coordinates.transforms import coordinates_at, in_coordinates
from bayes_pp.graph.factors import Graph, user_name
from bayes_pp.graph.terms import Term, log_density
from bayes_pp.posterior.modes.target import Differentiable

from .coordinates import GroupedCoordinates

SWITCHES = "\0switches"
MOST_CELLS = 2_000_000  # of the table that sums out a discrete variable
FEWEST_COORDINATES = 30
MOST_COORDINATES = 300
WORK = 2e8  # numbers computed for one maximum, or for one matrix of curvatures
FEWEST_STEPS = 30
MOST_STEPS = 300
LEVEL_SLOPE = 1e-7  # per posterior sd; a prior may be a million times narrower than what the data allow
DIFFERENCE = 1e-3  # in posterior sds
MOST_GAIN_LEFT = 1.0  # in log-density, that a Newton step may still promise at a maximum
PROFILE_LEVELS = np.array([0.15, 0.5, 0.85])  # quantiles of the posterior
HOLD = 1e3  # the precision that keeps a point from sliding along a profile
IMPOSSIBLE = 1e100  # stands for an infinite loss, which SciPy's line search cannot take
FEW_ELEMENTS = 6


class Maximum(NamedTuple):
    point: np.ndarray
    log_density: float


class Eigensystem(NamedTuple):
    """A symmetric matrix, as its eigenvalues and the columns of its eigenvectors."""

    values: np.ndarray
    vectors: np.ndarray


class ProfileDensity:
    """The graph must have a continuous variable among those that are `fixed`.

    Attributes:
        fixed: the continuous variables with fixed priors.
        separate: those of them whose elements move one by one.
    """

    def __init__(self, graph: Graph, draws: State, fixed: Collection[str]) -> None:
        reference = _central_draw(draws)
        draw = {name: x[reference] for name, x in draws.items()}
        graph = greedy_collapses(replace(graph, outputs={}), lambda order: _simple_effects(order, fixed)).rest
        graph = graph.given({k: draw[k] for k, v in graph.variables.items() if v.discrete or not v.size})
        self.fixed = [name for name in graph.variables if name in fixed]
        self._held = {name: x for name, x in draw.items() if name not in graph.variables}
        self._graph, self._transforms = in_coordinates(graph, graph.variables)
        self._axes = tuple(self._graph.variables.values())
        self._density = Differentiable(list(map(self._with_switch, self._graph.terms)), self._axes)
        self.separate = self._affordable()
        free = {**draws, **coordinates_at(self._transforms.values(), draws)}
        elements = np.hstack([free[axis.name] for axis in self._axes])
        self.coordinates = GroupedCoordinates(self._axes, elements, reference, self.separate)

    def _with_switch(self, term: Term) -> Term:
        """Switch k multiplies the prior of fixed[k], and the last one all the rest."""
        if is_op(term.expr, "require"):
            return term
        k = self.fixed.index(term.origin) if term.origin in self.fixed else len(self.fixed)
        switch = Ref(Unknown(SWITCHES, len(self.fixed) + 1), Const(k))
        return replace(term, expr=gate(switch, term.expr))

    def _affordable(self) -> list[str]:
        room = np.clip(WORK / self._density.cost, FEWEST_COORDINATES, MOST_COORDINATES)
        axes = sorted((v for v in self._axes if user_name(v.name) in self.fixed), key=lambda v: v.size)
        fitting = np.cumsum([v.size for v in axes]) <= room
        return [user_name(v.name) for v, fits in zip(axes, fitting, strict=True) if fits]

    def _free_state(self, points: np.ndarray) -> dict[str, np.ndarray]:
        elements = self.coordinates.elements(points)
        return {name: elements[:, span] for name, span in spans_of(self._axes).items()}

    def state(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The model's variables, with a row for each point if they move."""
        free = self._free_state(points)
        value = Evaluator(free)
        return (
            self._held | free | {name: value(transform.value) for name, transform in self._transforms.items()}
        )

    def switches(self, off: Collection[str] = (), rest: bool = True) -> np.ndarray:
        return np.array([*[name not in off for name in self.fixed], rest], dtype=float)

    def log_priors(self, point: np.ndarray) -> dict[str, float]:
        state = self._free_state(point[None])
        return {
            name: float(log_density([term for term in self._graph.terms if term.origin == name], state)[0])
            for name in self.separate
        }

    def _evaluate(self, points: np.ndarray, switches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-densities and their gradients."""
        inputs = {SWITCHES: np.tile(switches, (len(points), 1))}
        values, slopes = self._density(self.coordinates.elements(points), inputs)
        jacobian = switches[-1] * self.coordinates.jacobian_slope
        return values + points @ jacobian, self.coordinates.pulled_back(points, slopes) + jacobian

    def maximum(
        self, switches: np.ndarray, start: np.ndarray | None = None, tether: np.ndarray | None = None
    ) -> Maximum:
        """`tether` is the precision matrix of a normal density that keeps the point near its start."""
        origin = np.zeros(self.coordinates.dimension) if start is None else start

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            (value,), (slope,) = self._evaluate(point[None], switches)
            if not np.isfinite([value, *slope]).all():
                return IMPOSSIBLE, np.zeros(len(point))
            pull = np.zeros(len(point)) if tether is None else tether @ (point - origin)
            return pull @ (point - origin) / 2 - value, pull - slope

        options = {
            "gtol": LEVEL_SLOPE,
            "maxiter": int(np.clip(WORK / self._density.cost, FEWEST_STEPS, MOST_STEPS)),
        }
        found = optimize.minimize(loss, origin, jac=True, method="BFGS", options=options)
        return Maximum(found.x, -found.fun)

    def profile(self, switches: np.ndarray, direction: np.ndarray, tether: float) -> np.ndarray:
        """The highest log-density across a unit vector, at the draws at `PROFILE_LEVELS` along it."""
        held = tether * np.eye(len(direction)) + HOLD * np.outer(direction, direction)
        draws = self.coordinates.draws
        in_order = draws[np.argsort(draws @ direction)]
        starts = in_order[(PROFILE_LEVELS * len(in_order)).astype(int)]
        points = np.array([self.maximum(switches, start, held).point for start in starts])
        return self._evaluate(points, switches)[0]

    def curvature(self, point: np.ndarray, switches: np.ndarray, tether: float = 0.0) -> Eigensystem | None:
        """Minus the Hessian at a maximum that was tethered to 0; None if the search for it fell short."""
        steps = DIFFERENCE * np.eye(len(point))
        slopes = self._evaluate(np.vstack([point, point + steps, point - steps]), switches)[1]
        if not np.isfinite(slopes).all():
            return None
        ahead, behind = np.split(slopes[1:], 2)
        fall = (behind - ahead) / (2 * DIFFERENCE)
        values, vectors = np.linalg.eigh((fall + fall.T) / 2)
        slope = (slopes[0] - tether * point) @ vectors
        gain_left = (slope**2 / np.maximum(values + tether, LEVEL_SLOPE)).sum() / 2
        return Eigensystem(values, vectors) if gain_left < MOST_GAIN_LEFT else None


def _central_draw(draws: State) -> int:
    """The draw whose small variables, which include the scales, are nearest to their medians in rank."""
    count = len(next(iter(draws.values())))
    small = np.hstack([np.zeros((count, 1)), *[x for x in draws.values() if x.shape[1] <= FEW_ELEMENTS]])
    return int(((stats.rankdata(small, axis=0) - count / 2) ** 2).sum(axis=1).argmin())


def _simple_effects(order: CollapseSequence, fixed: Collection[str]) -> Iterator[Conditional]:
    """The discrete variables and the learnt effects whose elements are independent, largest first."""
    for variable in sorted(order.rest.variables.values(), key=lambda v: -v.size):
        if variable.discrete or (variable.name not in fixed and variable.size > 1):
            with suppress(Declined):
                if (law := conditional(order.rest, [variable.name], MOST_CELLS)).independent:
                    yield law
