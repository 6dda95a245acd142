"""L-BFGS from many starts at once: the cheap way up in many dimensions (Nocedal 1980)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .newton import possible

# From points (n, d) and the numbers of their starts (n,), to log-densities and gradients.
type Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

MEMORY = 8  # steps from which the curvature is estimated
FIRST_STEP = 1e-3  # in units of `scale`: short, so that a start stays in its own basin
SUFFICIENT_GAIN = 1e-4  # the share of the gain that the slope promises which a step must deliver (Armijo)
STILL_STEEP = 0.45  # the share of the slope left after a step that was too short; an exponential leaves 0.5
TOLERANCE = 1e-3  # of the log-density
SHORTEST_STEP = 1e-9  # as a share of the full one: the point is then against a wall or a kink


class Ascents(NamedTuple):
    points: np.ndarray
    log_densities: np.ndarray
    arrived: np.ndarray
    widths: np.ndarray  # a rough standard deviation at each point, in units of `scale`


class _Curvature:
    """For each start: its last steps, and by how much the gradient fell along them."""

    def __init__(self, count: int, dimension: int) -> None:
        self.steps = np.zeros((MEMORY, count, dimension))
        self.falls = np.zeros((MEMORY, count, dimension))
        self.inverse_products = np.zeros((MEMORY, count))
        self.variances = np.ones(count)

    def learn(self, rows: np.ndarray, steps: np.ndarray, falls: np.ndarray) -> None:
        products = np.vecdot(steps, falls)
        variances = products / np.vecdot(falls, falls)
        concave = np.isfinite(variances) & (variances > 0)
        rows = rows[concave]
        for history, newest in (
            (self.steps, steps),
            (self.falls, falls),
            (self.inverse_products, 1 / products),
        ):
            history[1:, rows] = history[:-1, rows]
            history[0, rows] = newest[concave]
        self.variances[rows] = variances[concave]

    def direction(self, rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """The estimated covariance times the gradient, by the two-loop recursion."""
        history = list(
            zip(self.steps[:, rows], self.falls[:, rows], self.inverse_products[:, rows], strict=True)
        )
        result = gradients.copy()
        shares = []
        for step, fall, inverse_product in history:
            shares.append(inverse_product * np.vecdot(step, result))
            result -= shares[-1][:, None] * fall
        result *= self.variances[rows, None]
        for (step, fall, inverse_product), share in zip(history[::-1], shares[::-1], strict=True):
            result += (share - inverse_product * np.vecdot(fall, result))[:, None] * step
        return result


@np.errstate(all="ignore")
def ascend(
    objective: Objective, starts: np.ndarray, scale: np.ndarray, longest: np.ndarray, iterations: int
) -> Ascents:
    """Each iteration evaluates one trial point for each start that is still moving.

    Args:
        scale: the typical range of each coordinate.
        longest: the longest step along each coordinate.
    """

    def scaled(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = objective(points * scale, rows)
        return np.where(np.isfinite(gradients).all(axis=1), possible(values), -np.inf), gradients * scale

    points = starts / scale
    values, gradients = scaled(points, np.arange(len(starts)))
    curvature = _Curvature(*starts.shape)
    curvature.variances[:] = np.minimum(FIRST_STEP / np.abs(gradients).max(axis=1), 1)
    directions = curvature.variances[:, None] * gradients
    lengths = np.ones(len(starts))
    arrived = np.zeros(len(starts), dtype=bool)
    for _ in range(iterations):
        rows = np.flatnonzero(np.isfinite(values) & ~arrived & (lengths > SHORTEST_STEP))
        if not rows.size:
            break
        lengths[rows] = np.minimum(lengths[rows], (longest / scale / np.abs(directions[rows])).min(axis=1))
        steps = lengths[rows, None] * directions[rows]
        promised = np.vecdot(steps, gradients[rows])
        new_values, new_gradients = scaled(points[rows] + steps, rows)
        gains = new_values - values[rows]
        accepted = gains >= SUFFICIENT_GAIN * promised

        # A failed step is cut to the top of the parabola through what is known.
        parabola = np.nan_to_num(promised / (2 * (promised - gains)))
        lengths[rows[~accepted]] *= parabola[~accepted].clip(0.1, 0.5)

        moved = rows[accepted]
        steep = (np.vecdot(steps, new_gradients) > STILL_STEEP * promised)[accepted]
        falls = gradients[moved] - new_gradients[accepted]
        convex = np.vecdot(steps[accepted], falls) <= 0
        curvature.learn(moved, steps[accepted], falls)
        points[moved] += steps[accepted]
        values[moved] = new_values[accepted]
        gradients[moved] = new_gradients[accepted]
        directions[moved] = curvature.direction(moved, gradients[moved])
        lengths[moved] = np.select(
            [convex, steep], [4 * lengths[moved], np.maximum(1, 1.5 * lengths[moved])], 1
        )
        remaining = np.vecdot(directions[moved], gradients[moved])
        arrived[moved] = ~steep & (np.maximum(gains[accepted], remaining) < TOLERANCE)
    return Ascents(points * scale, values, arrived, np.sqrt(curvature.variances))
