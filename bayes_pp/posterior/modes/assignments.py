"""Starts from the structure of mixtures: go uphill with each row assigned to one of its components.

A narrow component can be invisible from nearly all of the prior, since a wide one explains everything there.
With the rows assigned to it, it pulls from anywhere.
"""

from dataclasses import replace

import numpy as np

from bayes_pp.expr.nodes import Expr, Reduce, Unknown
from bayes_pp.expr.rows import elements, reduce, rewrite

from .ascent import ascend
from .search import Problem, longest_steps
from .target import Differentiable

MOST_STARTS = 128
ITERATIONS = 30
# Soft assignments lead from a fit to all rows towards one that ignores outliers (Ueda and Nakano 1998).
TEMPERATURES = (100.0, 10.0)
CONCENTRATION = 0.3  # of a start's shares of rows; below 1, one component often takes nearly all or few
PENALTY = 1e12  # on the log-density of the components that a row is not assigned to


def assigned_starts(problem: Problem) -> np.ndarray:
    space = problem.space
    surface = space.surface
    temperature = Unknown("\0temperature", 1, low=0.0)
    mixtures: dict[Unknown, Reduce] = {}

    def guide(node: Expr) -> Expr:
        if not (isinstance(node, Reduce) and node.op == "logsumexp"):
            return node
        penalty = Unknown(f"\0penalty {len(mixtures)}", int(node.starts[-1]))
        mixtures[penalty] = node
        body = (node.body - elements(penalty)) / elements(temperature)
        return elements(temperature) * reduce("logsumexp", body, node.starts)

    done: dict[Expr, Expr] = {}
    names = frozenset(axis.name for axis in surface.axes)
    terms = [replace(term, expr=rewrite(term.expr, names, guide, done)) for term in surface.terms]
    if not mixtures:
        return np.zeros((0, space.dimension))
    guided = Differentiable(terms, surface.axes)

    def climb(points: np.ndarray, penalties: dict[str, np.ndarray], heat: float) -> np.ndarray:
        inputs = penalties | {temperature.name: np.full((len(points), 1), heat)}

        def objective(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return guided(x, {name: values[rows] for name, values in inputs.items()})

        return ascend(objective, points, space.scale, longest_steps(space), ITERATIONS).points

    rng = np.random.default_rng(0)
    ways = np.sum([np.log(node.counts).sum() for node in mixtures.values()])
    count = int(min(MOST_STARTS, problem.ascents, 8 * np.exp(min(ways, 10))))
    penalties = {unknown.name: _penalties(node, count, rng) for unknown, node in mixtures.items()}
    assigned = climb(space.draws(count, rng), penalties, 1.0)
    softened = assigned[: count // 4 + 1]
    for heat in TEMPERATURES:
        softened = climb(softened, {name: 0 * values for name, values in penalties.items()}, heat)
    starts = np.concatenate([assigned, softened])
    return starts[np.isfinite(problem.log_density(starts))]


def _penalties(mixture: Reduce, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each start, zero for the component drawn for each row, and PENALTY for the others."""
    most = int(mixture.counts.max())
    shares = rng.dirichlet(np.full(most, CONCENTRATION), count)
    shares[:most] = np.eye(most)[:count]
    chosen = (rng.random((count, mixture.size, 1)) > shares.cumsum(axis=1)[:, None]).sum(axis=-1)
    component = np.arange(mixture.starts[-1]) - mixture.starts[mixture.owners]
    return np.where((chosen % np.maximum(mixture.counts, 1))[:, mixture.owners] == component, 0.0, PENALTY)
