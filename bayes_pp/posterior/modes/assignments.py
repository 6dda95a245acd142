"""Starts from the structure of mixtures: go uphill with each row assigned to one of its components.

A narrow component can be invisible from nearly all of the prior, since a wide one explains everything there.
With the rows assigned to it, it pulls from anywhere.
"""

from dataclasses import replace

import numpy as np

from bayes_pp.expr.nodes import Expr, Reduce, Unknown, Whole
from bayes_pp.expr.rows import elements, reduce, rewrite

from .ascent import ascend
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


def assigned_starts(problem: Problem) -> np.ndarray:
    space = problem.space
    surface = space.surface
    temperature = Unknown("\0temperature", 1, low=0.0)
    mixtures: dict[Unknown, Reduce] = {}

    def guide(node: Expr) -> Expr:
        if not (isinstance(node, Reduce) and node.op == "logsumexp"):
            return node
        if any(isinstance(part, Whole) for part in node.body.walk()):
            return node  # as at the end of a hidden Markov model, where it costs much and tells little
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

    def uphill(points: np.ndarray, penalties: dict[str, np.ndarray], heat: float) -> np.ndarray:
        inputs = penalties | {temperature.name: np.full((len(points), 1), heat)}

        def objective(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return guided(x, {name: values[rows] for name, values in inputs.items()})

        return ascend(objective, points, space.scale, longest_steps(space), ITERATIONS).points

    rng = np.random.default_rng(0)
    # The log of the number of assignments.
    ways = np.sum([np.log(node.counts).sum() for node in mixtures.values()])
    fewest = max(FEWEST_STARTS, *[node.counts.max() for node in mixtures.values()])
    count = int(max(min(WORK / (ITERATIONS * guided.cost), MOST_STARTS), fewest))
    if ways < np.log(count / STARTS_PER_ASSIGNMENT):
        count = round(STARTS_PER_ASSIGNMENT * np.exp(ways))
    penalties = {unknown.name: _penalties(node, count, rng) for unknown, node in mixtures.items()}
    assigned = uphill(space.draws(count, rng), penalties, 1.0)
    softened = assigned[: count // 4 + 1]
    for heat in TEMPERATURES:
        softened = uphill(softened, {name: 0 * values for name, values in penalties.items()}, heat)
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
