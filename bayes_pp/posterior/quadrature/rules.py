"""Weighted nodes for the remainder: a list of states, or a grid refined for what is asked of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.errors import NoExactPosterior

from .grid import Grid
from .modes import find_modes, prominent_peaks, with_more
from .surface import Nodes, Surface, anchor_of, cost_of, count_states, list_states
from .tails import Ridge, require_proper, trace_ridges

MOST_DIMENSIONS = 3
MOST_STATES, MOST_STATES_ON_GRID, FIRST_REACH = 2**21, 5_000, 32
# Evaluations that a typical integral takes in 0 to 3 dimensions, and the limit on evaluations × their cost.
TYPICAL_POINTS, MOST_WORK = (1, 600, 4_000, 30_000), (2e9, 4e10, 1e10, 2.5e9)
# On the error of the grid of twice the step. Only for a smooth density is the grid's own error far smaller.
TOLERANCE = {False: 5e-5, True: 3e-5}

# Given nodes, the values there of some functions, each scaled so that its average should be within tolerance.
type Probe = Callable[[Nodes], np.ndarray]


@dataclass(frozen=True)
class Rule:
    """Without a grid the nodes are every state, and sums over them are exact."""

    surface: Surface
    nodes: Nodes
    log_integral: float
    grid: Grid | None = None
    ridges: list[Ridge] = field(default_factory=list)
    error: float = 0.0

    def on(self, grid: Grid, error: float) -> Rule:
        total = grid.log_integral + self.surface.constant
        return replace(self, nodes=grid.nodes, log_integral=total, grid=grid, error=error)

    def resolving(self, probe: Probe, depth: float = 0.0) -> Rule:
        """A rule that is fine and deep enough for the averages of the probe's functions."""
        if (grid := self.grid) is None:
            return self
        grid = grid.refined(depth=depth) if depth > grid.depth else grid
        tolerance = TOLERANCE[self.surface.rough]
        while True:
            values = np.column_stack([np.ones(len(grid.nodes)), probe(grid.nodes)])
            contrasts, sets = grid.contrasts
            errors = np.abs(contrasts @ values).max(axis=1)
            lost = float((grid.frontier @ np.abs(values)).max())
            if lost > 0.05 or (errors.max() <= max(tolerance, lost / 4) and lost > 1e-4):
                raise NoExactPosterior(
                    f"part of the posterior of {self.surface.names} lies beyond floating point; "
                    "it may be improper, or a scale may be far smaller than the others"
                )
            if errors.max() <= tolerance:
                return self.on(grid, max(float(errors.max()), lost, self.error, 1e-8))
            failing = [axes for axes, error in zip(sets, errors, strict=True) if not error <= tolerance]
            fewest = min(map(len, failing))
            grid = grid.refined({axis for axes in failing if len(axes) == fewest for axis in axes})

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if self.grid is None:
            return dict(self.nodes[rng.choice(len(self.nodes), count, p=self.nodes.weights)].state)
        points = self.grid.draw(count, rng)
        state = self.surface.values(points)
        if self.surface.listed:
            chosen = draw_index(self.surface.by_state(points), rng)
            state |= {name: x[chosen] for name, x in self.surface.listed.items()}
        return state


def draw_index(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position along the last axis, in proportion to exp(logits); NaN counts as impossible."""
    return np.where(np.isnan(logits), -np.inf, logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)


def dimension_of(graph: Graph) -> int:
    continuous = [v for v in graph.variables.values() if not v.discrete]
    return sum(v.chart().coordinates.size if v.chart else v.size for v in continuous)


def work_of(graph: Graph, reach: float = FIRST_REACH) -> float:
    """The work of summing and integrating over all of a graph's variables; infinite if it is past a limit."""
    dimension = dimension_of(graph)
    states = count_states([v for v in graph.variables.values() if v.discrete], reach)
    if dimension > MOST_DIMENSIONS or not states <= (MOST_STATES_ON_GRID if dimension else MOST_STATES):
        return np.inf
    work = TYPICAL_POINTS[dimension] * states * cost_of(term.expr for term in graph.terms)
    return work if work <= (MOST_WORK[dimension] if states == 1 else MOST_WORK[0]) else np.inf


def integrate(graph: Graph) -> Rule:
    """Raises NoExactPosterior if the modes, the tails or the convergence stay in doubt."""
    discrete = [v for v in graph.variables.values() if v.discrete]
    endless = [v for v in discrete if v.states == np.inf]
    reach = FIRST_REACH
    while work_of(graph, reach) < np.inf:
        surface = Surface(graph, list_states(discrete, reach))
        rule = _quadrature(surface) if surface.dimension else _enumeration(surface, bool(endless))
        if rule and all(_dies_away(rule, v.name, reach) for v in endless):
            return rule
        reach *= 2 if sum(v.size for v in endless) > 1 else 4
    names = ", ".join(user_name(v.name) for v in endless)
    raise NoExactPosterior(f"the sum over {names} does not die away within the limit on its number of terms")


def _enumeration(surface: Surface, partial: bool) -> Rule | None:
    nowhere = np.zeros((1, 0))
    joint = surface.by_state(nowhere)[0]
    possible = np.flatnonzero(joint > -np.inf)
    if not len(possible):
        if partial:
            return None
        raise ValueError(f"{surface.names}: the data are impossible under the model in every state")
    nodes = Nodes({k: x[possible] for k, x in surface.listed.items()}, joint[possible], 0 * possible)
    return Rule(surface, nodes, float(np.logaddexp.reduce(joint[possible])) + surface.constant)


def _dies_away(rule: Rule, name: str, reach: int) -> bool:
    """Whether an endless sum's last terms, and some far later ones, are too small to move its variance."""
    nodes, graph = rule.nodes, rule.surface.graph
    variable, likely = graph.variables[name], nodes[nodes.spread(15)].state
    anchor, level = anchor_of(variable), graph.log_density(likely).max()
    steps, beyond = nodes.state[name] - anchor, np.floor(reach * 1.05 ** np.arange(400.0))[:, None, None]
    for sign, end in ((1, variable.upper), (-1, variable.lower)):
        late = (sign * steps >= 0.9 * reach) & np.isinf(end)
        if (nodes.weights @ (late * steps**2) > 1e-13 * (nodes.weights @ steps**2)).any():
            return False
        choices = np.unique(
            [*np.eye(variable.size, dtype=bool), np.ones(variable.size, bool)], axis=0
        ) & np.isinf(end)
        for moved in choices[choices.any(axis=1)]:
            far = graph.log_density({**likely, name: np.where(moved, anchor + sign * beyond, likely[name])})
            if (far + 3 * np.log(beyond[:, 0]) > level - 20).any():
                return False
    return True


def _quadrature(surface: Surface) -> Rule:
    modes = find_modes(surface)
    for _ in range(3):
        ridges = trace_ridges(surface, modes)
        require_proper(surface, modes, ridges)
        bumps = [ridge.points[prominent_peaks(ridge.log_density)] for ridge in ridges]
        before, modes = modes, with_more(surface, modes, np.concatenate([modes.points[:0], *bumps]))
        if modes.heights.max() < before.heights.max() + 1:
            break
    else:
        raise NoExactPosterior(f"the density of {surface.names} keeps rising: the posterior may be improper")
    grid = Grid(surface, modes, np.concatenate([modes.points[:0], *[ridge.points for ridge in ridges]]))
    rule = Rule(surface, grid.nodes, np.nan, grid, ridges)
    return rule.resolving(lambda nodes: np.zeros((len(nodes), 0)))
