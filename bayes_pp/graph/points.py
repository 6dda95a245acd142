"""Random points within a variable's support."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import expit

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.rows import full

from .factors import Variable

# Gives a random state of the named variables.
type Probe = Callable[[Iterable[str]], dict[str, np.ndarray]]

# The weights of a simplex stay within exp(±this), so that none overflows or rounds to zero.
LARGEST_LOG_WEIGHT = 30
# Coordinates on a manifold are spread this much less: far out they give nearly singular matrices.
MANIFOLD_SHRINKAGE = 4


def random_point(
    variable: Variable, rng: np.random.Generator, spread: float = 2.0, centre: np.ndarray | float = 0.0
) -> np.ndarray:
    """Flat values within `spread` of the centre in free coordinates, or anywhere among finitely many."""
    if variable.space == "simplex":
        log_weights = rng.uniform(-spread, spread, variable.shape)
        weights = np.exp(log_weights.clip(-LARGEST_LOG_WEIGHT, LARGEST_LOG_WEIGHT))
        return (weights / weights.sum(axis=-1, keepdims=True)).reshape(-1)
    if variable.space == "definite":
        diagonal = np.exp(rng.uniform(-spread, spread, variable.shape[:-1]))
        return (diagonal[..., None] * np.eye(variable.shape[-1])).reshape(-1)
    if variable.transform is not None:
        transform = variable.transform()
        free = {
            transform.coordinates.name: random_point(transform.coordinates, rng, spread / MANIFOLD_SHRINKAGE)
        }
        if (
            not transform.value.variables <= free.keys()
        ):  # it depends on other variables, as counts on a total
            return np.ones(variable.size)
        return Evaluator(free).rows(transform.value, variable.size)
    return _within_bounds(variable, rng, spread, centre)


def _within_bounds(
    variable: Variable, rng: np.random.Generator, spread: float, centre: np.ndarray | float
) -> np.ndarray:
    lower = full(variable.lower, variable.size)
    upper = full(variable.upper, variable.size)
    has_lower = np.isfinite(lower)
    has_upper = np.isfinite(upper)
    u = rng.uniform(-spread, spread, variable.size)
    with np.errstate(invalid="ignore"):
        if variable.discrete:
            between = lower + (upper + 1 - lower) * rng.random(variable.size)
        else:
            between = lower + (upper - lower) * expit(u)
        cases = [has_lower & has_upper, has_lower, has_upper]
        point = np.select(cases, [between, lower + np.exp(u), upper - np.exp(u)], centre + u)
    return np.floor(point) if variable.discrete else point
