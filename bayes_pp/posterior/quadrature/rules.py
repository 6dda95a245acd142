"""Weighted nodes for the remainder: a list of states, or a grid refined for what is asked of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_pp.expr.cost import batches, cost_of
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.errors import NoExactPosterior, TooMuchWork
from bayes_pp.posterior.surface import Nodes, Surface, listing, log_sum

from .beyond import heaviest_beyond
from .grid import Grid
from .peaks import modes_and_ridges
from .tails import TailProfile, beyond_floating_point
from .window import CountRange, Cut

MOST_DIMENSIONS = 3
MOST_STATES = 2**21
MOST_STATES_ON_GRID = 5_000
# For 0 to 3 dimensions: the evaluations that a typical integral takes, and the limit on their total cost.
TYPICAL_POINTS = (1, 600, 4_000, 30_000)
MOST_WORK = (2e9, 1e10, 1e10, 2.5e9)
MOST_WORK_WITH_STATES = 2e9  # lower, since each marginal goes through the states again
# On the error of the grid of twice the step. Only for a smooth density is the grid's own error far smaller.
SMOOTH_TOLERANCE = 5e-5
ROUGH_TOLERANCE = 3e-5
LEAST_ERROR = 1e-8  # that a quadrature claims
# The share of an average that may lie where floating point gives out; above the second, refining is futile.
MOST_LOST = 1e-4
HOPELESS_LOSS = 0.05
# What a sum may leave out when the answer is otherwise exact, and when there is an integral beside it.
MOST_LEFT_OUT = 1e-12
MOST_LEFT_OUT_ON_GRID = 1e-7

# Given nodes, the values there of some functions, each scaled so that its average should be within tolerance.
type Integrands = Callable[[Nodes], np.ndarray]


@dataclass(frozen=True)
class QuadratureRule:
    """Nodes that stand for the remainder's posterior. Without a grid, they are every state in the window."""

    surface: Surface
    nodes: Nodes
    log_integral: float
    grid: Grid | None = None
    ridges: list[TailProfile] = field(default_factory=list)
    error: float = 0.0
    window: CountRange = field(default_factory=lambda: CountRange.first([]))

    @property
    def approximate(self) -> bool:
        """Whether it could be refined or extended."""
        return self.grid is not None or bool(self.window.cuts)

    @property
    def most_left_out(self) -> float:
        return MOST_LEFT_OUT if self.grid is None else MOST_LEFT_OUT_ON_GRID

    def resolving(self, integrands: Integrands, depth: float = 0.0) -> QuadratureRule:
        """A rule that is fine, deep and wide enough for the averages of some functions."""
        rule = self._refined(integrands, depth)
        while cuts := rule.cuts_that_matter(integrands):
            wider = _within(rule.surface.graph, rule.window.grown(cuts))
            assert wider is not None  # it holds the states that this one holds
            rule = wider._refined(integrands, depth)
        return rule

    def cuts_that_matter(self, integrands: Integrands) -> list[Cut]:
        """The cuts before which the sum of some function has not died away."""
        if not self.window.cuts:
            return []
        last_weights = self.window.near_cuts(self.nodes.state) * self.nodes.weights
        last_terms = (last_weights @ np.abs(integrands(self.nodes))).max(axis=1, initial=0)
        died_away = last_terms < self.most_left_out
        return [cut for cut, fine in zip(self.window.cuts, died_away, strict=True) if not fine]

    def _refined(self, integrands: Integrands, depth: float) -> QuadratureRule:
        if (grid := self.grid) is None:
            return self
        if depth > grid.depth:
            grid = grid.refined(depth=depth)
        tolerance = ROUGH_TOLERANCE if self.surface.rough else SMOOTH_TOLERANCE
        while True:
            values = np.column_stack([np.ones(len(grid.nodes)), integrands(grid.nodes)])
            contrasts, axis_sets = grid.contrasts
            errors = np.abs(contrasts @ values).max(axis=1)
            lost = float((grid.frontier @ np.abs(values)).max())
            if lost > HOPELESS_LOSS or (lost > MOST_LOST and errors.max() <= max(tolerance, lost / 4)):
                raise beyond_floating_point(self.surface)
            if errors.max() <= tolerance:
                error = max(float(errors.max()), lost, self.error, LEAST_ERROR)
                log_integral = grid.log_integral + self.surface.constant
                return replace(self, nodes=grid.nodes, log_integral=log_integral, grid=grid, error=error)
            failing = [axes for axes, error in zip(axis_sets, errors, strict=True) if not error <= tolerance]
            fewest = min(map(len, failing))
            grid = grid.refined({axis for axes in failing if len(axes) == fewest for axis in axes})

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if self.grid is None:
            return dict(self.nodes[rng.choice(len(self.nodes), count, p=self.nodes.weights)].state)
        points = self.grid.draw(count, rng)
        state = self.surface.values(points)
        if self.surface.listed:
            chosen = np.empty(count, dtype=int)
            for rows in batches(count, self.surface.states):
                chosen[rows] = draw_index(self.surface.by_state(points[rows]), rng)
            state |= {name: x[chosen] for name, x in self.surface.listed.items()}
        return state


def draw_index(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position along the last axis, in proportion to exp(logits); NaN counts as impossible."""
    return np.where(np.isnan(logits), -np.inf, logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)


def dimension_of(graph: Graph) -> int:
    continuous = [v for v in graph.variables.values() if not v.discrete]
    return sum(v.transform().coordinates.size if v.transform else v.size for v in continuous)


def _first_window(graph: Graph) -> CountRange:
    return CountRange.first([v for v in graph.variables.values() if v.discrete])


def work_of(graph: Graph, window: CountRange | None = None) -> float:
    """The work of summing and integrating over all of a graph's variables; infinite if it is past a limit."""
    dimension = dimension_of(graph)
    states = (window or _first_window(graph)).count
    if dimension > MOST_DIMENSIONS or not states <= (MOST_STATES_ON_GRID if dimension else MOST_STATES):
        return np.inf
    work = TYPICAL_POINTS[dimension] * states * cost_of(term.expr for term in graph.terms)
    limit = MOST_WORK[dimension] if states == 1 else MOST_WORK_WITH_STATES
    return work if work <= limit else np.inf


def integrate(graph: Graph) -> QuadratureRule:
    """Raises NoExactPosterior if the modes, the tails or the convergence stay in doubt."""
    window = _first_window(graph)
    rule = _within(graph, window)
    if window.cuts and (rule is None or _piles_up_at_a_cut(rule)):
        log_mass, state = _beyond(graph, window, rule)
        if log_mass > -np.inf:
            rule = _within(graph, window.around(state))
    if rule is None:
        raise _impossible(graph)
    return _with_all_that_matters(rule) if window.cuts else rule


def _with_all_that_matters(rule: QuadratureRule) -> QuadratureRule:
    """Widen the window until what lies beyond it is negligible."""
    graph = rule.surface.graph
    window = rule.window

    def squared_deviations(nodes: Nodes) -> np.ndarray:
        counts = window.columns(nodes.state)
        squares = (counts - nodes.weights @ counts) ** 2
        return squares / np.maximum(nodes.weights @ squares, 1)

    while True:
        rule = rule.resolving(squared_deviations)
        log_mass, state = _beyond(graph, rule.window, rule)
        if log_mass < rule.log_integral + np.log(rule.most_left_out):
            return rule
        rule = _within(graph, rule.window.including(state)) or rule


def _piles_up_at_a_cut(rule: QuadratureRule) -> bool:
    return bool(rule.window.near_cuts(rule.nodes.heaviest.state).any())


def _beyond(graph: Graph, window: CountRange, rule: QuadratureRule | None) -> tuple[float, np.ndarray]:
    surface = rule.surface if rule else Surface(graph, window.states())
    known = rule.grid.modes.points if rule and rule.grid else np.zeros((0, surface.dimension))
    return heaviest_beyond(surface, window, known)


def _within(graph: Graph, window: CountRange) -> QuadratureRule | None:
    """The rule for the states in a window; None if the density is zero in all of them."""
    if window.cuts and work_of(graph, window) == np.inf:
        counts = listing(v.name for v in window.variables if v.states == np.inf)
        raise TooMuchWork(
            f"The sum over {counts} does not die away within the limit on its number of terms. "
            "Give it an upper bound, or sample the model with `bp.gibbs`."
        )
    surface = Surface(graph, window.states())
    return _quadrature(surface, window) if surface.dimension else _enumeration(surface, window)


def _enumeration(surface: Surface, window: CountRange) -> QuadratureRule | None:
    joint = surface.by_state(np.zeros((1, 0)))[0]
    # Far out in a wide window a function may overflow, though its weight there is exactly zero.
    floor = np.fmax.reduce(joint) + np.log(np.finfo(float).smallest_subnormal) if window.cuts else -np.inf
    possible = np.flatnonzero(joint > floor)
    if not len(possible):
        return None
    state = {name: x[possible] for name, x in surface.listed.items()}
    nodes = Nodes(state, joint[possible], np.zeros_like(possible))
    return QuadratureRule(surface, nodes, float(log_sum(joint[possible])) + surface.constant, window=window)


def _quadrature(surface: Surface, window: CountRange) -> QuadratureRule | None:
    modes, ridges = modes_and_ridges(surface)
    if not len(modes.points):
        return None
    grid = Grid(surface, modes, [ridge.points for ridge in ridges])
    rule = QuadratureRule(surface, grid.nodes, np.nan, grid, ridges, window=window)
    return rule.resolving(lambda nodes: np.zeros((len(nodes), 0)))


def _impossible(graph: Graph) -> ValueError:
    names = listing(graph.variables)
    if dimension_of(graph):
        return NoExactPosterior(
            f"The density of {names} is zero or undefined wherever it was tried. "
            "The data may be impossible under the model, or the posterior improper."
        )
    return ValueError(f"{names}: the data are impossible under the model in every state")
