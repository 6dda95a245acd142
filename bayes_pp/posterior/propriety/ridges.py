"""Combinations of flat coefficients along which the density never falls: collinear or separating ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.conditionals.base import spans_of
from bayes_pp.expr.algebra import ZERO, lift
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import substitution
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.priors import LOCATIONS
from bayes_pp.posterior.modes.target import Differentiable

from .paths import Path, diverges

MOST_COEFFICIENTS = 1_000  # their curvature is a dense matrix
FIRST_WIDTH = 1e-4
WIDTH_ROUNDS = 8
MOST_RESCALING = 1e4  # of a width in one round, as where the gradient overflows
DIFFERENCE = 1e-4  # in widths, for the curvature in a Newton step
NEWTON_STEPS = 60
STEP_MULTIPLES = np.array([0, 1e-6, 1e-4, 1e-2, 0.1, 0.5, 1, 2, 4, 16])  # the long ones hasten a separation
# Curvatures are in units of each coefficient's own. Rounding leaves about 1e-13 where there is none.
LEAST_CURVATURE = 1e-13
NO_CURVATURE = 1e-8
# In those units too. A direction is known to about 1e-13, so a ridge cannot be followed much farther.
DISTANCES = np.array([1e4, 1e6, 1e8, 1e10])
LEVEL = 1.0  # a change of log-density that is none, over such a distance
PART_OF_DIRECTION = 1e-4  # the least share of a direction at which a variable is named


class Ridge(NamedTuple):
    """`both_ways` if the density is level in the opposite direction too."""

    names: list[str]
    both_ways: bool


class _Slice:
    """The log-density in some variables, laid end to end, as the others are held or shifted with them."""

    def __init__(self, graph: Graph, state: State, variables: Sequence[Variable]) -> None:
        self.spans = spans_of(tuple(variables))
        self.start = np.concatenate([state[v.name] for v in variables])
        self.graph = graph.substituted(_others(graph, state, set(self.spans)))
        self._density = Differentiable(self.graph.touching(self.spans), variables)

    def state(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return {name: points[..., span] for name, span in self.spans.items()}

    def curvature(self, x: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and in row i its fall over one width of element i; both in units of the widths.

        However long the widths are, each row is orthogonal to every direction that changes nothing.
        """
        slopes = self._density(np.vstack([x, x + np.diag(widths)]))[1] * widths
        return slopes[0], slopes[0] - slopes[1:]

    def diverges(self, x: np.ndarray, direction: np.ndarray) -> bool:
        """A density that still rises at the end may be on its way to a distant mode, so it must be level."""
        points = self.state(x + DISTANCES[:, None] * direction)
        last_rise = np.diff(self.graph.log_density(points))[-1]
        return bool(last_rise < LEVEL) and diverges(self.graph, {}, Path(points, np.log(DISTANCES)))


def find_ridge(graph: Graph, state: State, variables: Sequence[Variable], maximise: bool) -> Ridge | None:
    """Look for a direction without curvature: at the state, or else where Newton's method leads from it."""
    if not 1 < sum(v.size for v in variables) <= MOST_COEFFICIENTS:
        return None
    surface = _Slice(graph, state, variables)
    widths = _widths(surface)
    ridge = _ridge_at(surface, surface.start, widths)
    if ridge is None and maximise:
        return _ridge_at(surface, _maximum(surface, widths), widths)
    return ridge


def _ridge_at(surface: _Slice, x: np.ndarray, widths: np.ndarray) -> Ridge | None:
    for direction in _level_directions(surface, x, widths):
        if surface.diverges(x, widths * direction):
            names = [
                k for k, part in surface.state(direction).items() if np.abs(part).max() > PART_OF_DIRECTION
            ]
            return Ridge(names, surface.diverges(x, -widths * direction))
    return None


def _level_directions(surface: _Slice, x: np.ndarray, widths: np.ndarray) -> Iterator[np.ndarray]:
    """Unit vectors without curvature. If data are separated, the way that led to x is among them."""
    curvature = surface.curvature(x, widths)[1]
    if not np.isfinite(curvature).all():
        return
    _, values, vectors = np.linalg.svd(curvature)
    level = vectors[values < NO_CURVATURE * max(values[0], 1)]
    if not len(level):
        return
    yield level[-1]
    yield -level[-1]
    for way in (x - surface.start, x):
        projected = level.T @ (level @ (way / widths))
        if projected.any():
            yield projected / np.linalg.norm(projected)


def _widths(surface: _Slice) -> np.ndarray:
    """About one standard deviation of each element, with the others held."""
    widths = np.full(len(surface.start), FIRST_WIDTH)
    for _ in range(WIDTH_ROUNDS):
        own = np.abs(np.diag(surface.curvature(surface.start, widths)[1]))
        change = np.nan_to_num(own**-0.5, nan=1 / MOST_RESCALING).clip(1 / MOST_RESCALING, MOST_RESCALING)
        widths = widths * change
        if (np.abs(np.log10(change)) < 1).all():
            break
    return widths


def _maximum(surface: _Slice, widths: np.ndarray) -> np.ndarray:
    """Newton's method, until the density rises no more."""
    x = surface.start
    short = DIFFERENCE * widths
    for _ in range(NEWTON_STEPS):
        slope, curvature = surface.curvature(x, short)
        if not np.isfinite(curvature).all():
            break
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        values = np.maximum(np.abs(values), LEAST_CURVATURE * DIFFERENCE**2)
        trials = x + STEP_MULTIPLES[:, None] * short * (vectors @ (slope @ vectors / values))
        best = surface.graph.log_density(surface.state(trials)).argmax()
        if best == 0:
            break
        x = trials[best]
    return x


def _others(graph: Graph, state: State, moving: set[str]) -> dict[str, Expr]:
    """Each other variable as a constant, plus any change in the location of its prior."""
    value = Evaluator(state)
    others: dict[str, Expr] = {}
    for name, variable in graph.variables.items():
        if name in moving:
            continue
        parameters = graph.factors[name].parameters
        location = next((parameters[key] for key in LOCATIONS if key in parameters), None)
        shift: Expr = ZERO
        if location is not None and variable.ranges_over(-np.inf, np.inf):
            expr = location.broadcast_to(variable.shape).expr
            shift = substitution(others)(expr) - value(expr)
        others[name] = lift(state[name]) + shift
    return others
