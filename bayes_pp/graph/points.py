"""Random points within a variable's support."""

from collections.abc import Callable, Iterable

import numpy as np

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.rows import full

from .factors import Variable

type Probe = Callable[[Iterable[str]], dict[str, np.ndarray]]


def random_point(
    variable: Variable, rng: np.random.Generator, spread: float = 2.0, centre: np.ndarray | float = 0.0
) -> np.ndarray:
    """Flat values within `spread` of the centre in free coordinates, or anywhere among finitely many."""
    size = variable.size
    if variable.space == "simplex":
        weights = np.exp(rng.uniform(-spread, spread, variable.shape).clip(-30, 30))
        return (weights / weights.sum(axis=-1, keepdims=True)).reshape(-1)
    if variable.space == "definite":
        diagonal = np.exp(rng.uniform(-spread, spread, variable.shape[:-1]))
        return (diagonal[..., None] * np.eye(variable.shape[-1])).reshape(-1)
    if variable.chart is not None:
        chart = variable.chart()
        free = {chart.coordinates.name: random_point(chart.coordinates, rng, spread / 4)}
        return (
            Evaluator(free).rows(chart.value, size) if chart.value.variables <= set(free) else np.ones(size)
        )
    lower, upper = full(variable.lower, size), full(variable.upper, size)
    below, above = np.isfinite(lower), np.isfinite(upper)
    u = rng.uniform(-spread, spread, size)
    share = rng.random(size) if variable.discrete else 1 / (1 + np.exp(-u))
    with np.errstate(invalid="ignore"):
        between = lower + (upper - lower + variable.discrete) * share
        point = np.where(
            below, np.where(above, between, lower + np.exp(u)), np.where(above, upper - np.exp(u), centre + u)
        )
    return np.floor(point) if variable.discrete else point
