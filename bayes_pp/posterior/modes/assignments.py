"""Starts from the structure of mixtures: go uphill with each row assigned to one of its components.

A narrow component can be invisible from nearly all of the prior, since a wide one explains everything there.
With the rows assigned to it, it pulls from anywhere.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr, Reduce, Unknown, Whole
from bayes_pp.expr.rows import elements, reduce, rewrite
from bayes_pp.graph.terms import log_density

from .ascent import ascend
from .newton import Modes, maximise, possible
from .search import Problem, longest_steps
from .target import Differentiable

WORK = 3e7  # numbers computed
FEWEST_STARTS = 4
MOST_STARTS = 128
STARTS_PER_ASSIGNMENT = 8  # where there are few assignments, random ones then cover them all
ITERATIONS = 30
# Soft assignments lead from a fit to all rows towards one that ignores outliers (Ueda and Nakano 1998).
TEMPERATURES = (100.0, 10.0)
CONCENTRATION = 0.3  # of a start's shares of rows; below 1, one component often takes nearly all or few
PENALTY = 1e12  # on the log-density of the components that a row is not assigned to
MOST_PRIOR_ROWS = 20  # with more rows, as in a likelihood, a single assignment has no mass to speak of
VARIED_MODES = 2
COMPONENT_WORK = 1e8
NEWTON_GRADIENTS = 10  # for each dimension, in the fit of one peak
TEMPERATURE = Unknown("\0temperature", 1, low=0.0)


class Assignments:
    """The density with a penalty on each component of each row, and a temperature, as further inputs."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._mixtures: dict[Unknown, Reduce] = {}
        surface = problem.space.surface
        names = frozenset(axis.name for axis in surface.axes)
        done: dict[Expr, Expr] = {}
        self._terms = [replace(t, expr=rewrite(t.expr, names, self._guided, done)) for t in surface.terms]

    def starts(self) -> np.ndarray:
        space = self._problem.space
        if not self._mixtures:
            return np.zeros((0, space.dimension))
        points = self._assigned[0]
        softened = points[: len(points) // 4 + 1]
        unassigned = {unknown.name: np.zeros((len(softened), unknown.size)) for unknown in self._mixtures}
        for temperature in TEMPERATURES:
            softened = self._uphill(softened, unassigned, temperature)
        starts = np.concatenate([points, softened])
        return starts[np.isfinite(self._problem.log_density(starts))]

    def components(self, modes: Modes) -> Modes:
        """The peaks under single assignments: all rows alike, and those one change away from a heavy mode's.

        A wide one may have no peak in the whole density, or a tiny basin, if a narrow one towers over it.
        """
        space = self._problem.space
        if not 0 < sum(node.size for node in self._mixtures.values()) <= MOST_PRIOR_ROWS:
            return Modes.none(space.dimension)
        points, random = self._assigned
        trials = [
            (points[k], {name: x[k] for name, x in random.items()}) for k in range(self._most_components)
        ]
        trials += [
            (point, changed) for point in modes.points[:VARIED_MODES] for changed in self._changes(point)
        ]
        trials = list({np.concatenate([*trial[1].values()]).tobytes(): trial for trial in trials}.values())
        affordable = COMPONENT_WORK / (NEWTON_GRADIENTS * space.dimension * self._density.cost)
        trials = trials[: max(int(affordable), self._most_components)]
        penalties = {name: np.array([trial[1][name] for trial in trials]) for name in random}
        return self._peaks(np.array([trial[0] for trial in trials]), penalties)

    def _changes(self, point: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
        """The penalties of the likeliest assignment at a point, with one row moved to another component."""
        value = Evaluator(self._problem.space.state(point))
        likeliest = {}
        for unknown, node in self._mixtures.items():
            if not node.variables <= value.state.keys():  # it holds another mixture
                return
            body = possible(value.rows(node.body, unknown.size))
            best = np.maximum.reduceat(body, node.starts[:-1])[node.owners]
            likeliest[unknown.name] = np.where(body == best, 0.0, PENALTY)
        for unknown, node in self._mixtures.items():
            for entry in np.flatnonzero(likeliest[unknown.name]):
                changed = np.where(node.owners == node.owners[entry], PENALTY, likeliest[unknown.name])
                changed[entry] = 0.0
                yield likeliest | {unknown.name: changed}

    def _peaks(self, starts: np.ndarray, penalties: State) -> Modes:
        """Newton's method under each assignment, whose number is a last coordinate that never moves."""
        space = self._problem.space

        def inputs(numbered: np.ndarray) -> State:
            chosen = {name: values[numbered[..., -1].astype(int)] for name, values in penalties.items()}
            return chosen | {TEMPERATURE.name: np.ones((*numbered.shape[:-1], 1))}

        def density(numbered: np.ndarray) -> np.ndarray:
            return log_density(self._terms, {**space.state(numbered), **inputs(numbered)})

        def gradient(numbered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = self._density(numbered[:, :-1], inputs(numbered))
            return values, np.pad(gradients, ((0, 0), (0, 1)))

        found = maximise(
            density,
            np.column_stack([starts, np.arange(len(starts))]),
            np.tile(np.pad(np.diag(space.scale), ((0, 1), (0, 0))), (len(starts), 1, 1)),
            np.append(space.widest, np.inf),
            iterations=ITERATIONS,
            gradient=gradient,
        )
        return Modes(found.points[:, :-1], found.log_densities, found.roots[:, :-1])

    def _guided(self, node: Expr) -> Expr:
        if not (isinstance(node, Reduce) and node.op == "logsumexp"):
            return node
        if any(isinstance(part, Whole) for part in node.body.walk()):
            return node  # as at the end of a hidden Markov model, where it costs much and tells little
        if any(_has_point_mass(part) for part in node.body.walk()):
            return node  # as in zero inflation, where the data say which rows belong to it
        penalty = Unknown(f"\0penalty {len(self._mixtures)}", int(node.starts[-1]))
        self._mixtures[penalty] = node
        body = (node.body - elements(penalty)) / elements(TEMPERATURE)
        return elements(TEMPERATURE) * reduce("logsumexp", body, node.starts)

    @cached_property
    def _density(self) -> Differentiable:
        return Differentiable(self._terms, self._problem.space.surface.axes)

    @property
    def _most_components(self) -> int:
        return max(int(node.counts.max()) for node in self._mixtures.values())

    @cached_property
    def _assigned(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Where random assignments lead, and their penalties. The first put all rows in one component."""
        rng = np.random.default_rng(0)
        log_assignments = sum(np.log(node.counts).sum() for node in self._mixtures.values())
        useful = STARTS_PER_ASSIGNMENT * np.exp(min(log_assignments, np.log(MOST_STARTS)))
        affordable = WORK / (ITERATIONS * self._density.cost)
        count = int(max(min(useful, affordable, MOST_STARTS), FEWEST_STARTS, self._most_components))
        penalties = {unknown.name: _penalties(node, count, rng) for unknown, node in self._mixtures.items()}
        return self._uphill(self._problem.space.draws(count, rng), penalties, 1.0), penalties

    def _uphill(self, points: np.ndarray, penalties: State, temperature: float) -> np.ndarray:
        space = self._problem.space
        inputs = {**penalties, TEMPERATURE.name: np.full((len(points), 1), temperature)}

        def objective(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._density(x, {name: values[rows] for name, values in inputs.items()})

        return ascend(objective, points, space.scale, longest_steps(space), ITERATIONS).points


def _has_point_mass(node: Expr) -> bool:
    """Whether a component of each row is free of parameters and rules some of the data out."""
    return isinstance(node, Const) and node.size > 1 and node.bounds[0] == -np.inf


def _penalties(mixture: Reduce, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each start, zero for the component drawn for each row, and PENALTY for the others."""
    most = int(mixture.counts.max())
    shares = rng.dirichlet(np.full(most, CONCENTRATION), count)
    shares[:most] = np.eye(most)[:count]
    chosen = (rng.random((count, mixture.size, 1)) > shares.cumsum(axis=1)[:, None]).sum(axis=-1)
    component = np.arange(mixture.starts[-1]) - mixture.starts[mixture.owners]
    return np.where((chosen % np.maximum(mixture.counts, 1))[:, mixture.owners] == component, 0.0, PENALTY)
