"""Invert rising functions, many at once: smooth ones, those of whole numbers, and those with jumps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

# Of some values and, for each, the number of the problem that it belongs to.
type Indexed = Callable[[np.ndarray, np.ndarray], np.ndarray]

LOG_RANGE = (-745.0, 709.0)  # in which exp is a finite number above zero
SLOPE_RANGE = (1e-13, 50.0)
LONGEST_SCORE_STEP = 8.0
SECANT_ITERATIONS = 8  # after these, every other step bisects
MOST_ITERATIONS = 200
FARTHEST_STRIDE = 1e60
# A call costs about as much as a thousand values, so few problems try several values at a time.
VALUES_PER_CALL = 1_000
MOST_SECTIONS = 16


@dataclass(frozen=True)
class Unbounding:
    """A rising map from an interval onto the whole line, on which quantiles are nearly evenly spaced."""

    lower: Any
    upper: Any
    centre: Any = 0.0
    scale: Any = 1.0

    def _by_case(self, both: Any, only_lower: Any, only_upper: Any, neither: Any) -> np.ndarray:
        has_upper = np.isfinite(self.upper)
        return np.where(
            np.isfinite(self.lower),
            np.where(has_upper, both, only_lower),
            np.where(has_upper, only_upper, neither),
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = np.clip(x, self.lower, self.upper)
        from_lower = np.log(x - self.lower)
        to_upper = np.log(self.upper - x)
        unbounded = np.arcsinh((x - self.centre) / self.scale)
        return self._by_case(from_lower - to_upper, from_lower, -to_upper, unbounded)

    def slope(self, x: np.ndarray) -> np.ndarray:
        from_lower = 1 / (x - self.lower)
        to_upper = 1 / (self.upper - x)
        unbounded = 1 / np.hypot(x - self.centre, self.scale)
        return self._by_case(from_lower + to_upper, from_lower, to_upper, unbounded)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        between = self.lower + (self.upper - self.lower) * special.expit(z)
        unbounded = self.centre + self.scale * np.sinh(z)
        return self._by_case(between, self.lower + np.exp(z), self.upper - np.exp(-z), unbounded)


def smooth_quantiles(
    cdf: Indexed, q: np.ndarray, centre: np.ndarray, slope: np.ndarray, tolerance: float
) -> np.ndarray:
    """The secant method on the normal score of a cdf, which is nearly a line on an unbounded scale.

    It needs about four evaluations, where SciPy's `find_root` needs a bracket and then about ten.

    Args:
        centre: a guess at each median.
        slope: a guess at the change in the argument for one unit of score.
        tolerance: the miss in score from which the last step is taken; about its square remains.
    """
    target = special.ndtri(q)
    slope = slope.clip(*SLOPE_RANGE)
    z = (centre + slope * target).clip(*LOG_RANGE)
    floor = np.full(len(q), LOG_RANGE[0] - 1)
    ceiling = np.full(len(q), LOG_RANGE[1] + 1)
    last_z = last_miss = np.full(len(q), np.nan)
    result = np.empty(len(q))
    unsolved = np.arange(len(q))
    for iteration in range(MOST_ITERATIONS):
        miss = special.ndtri(cdf(z, unsolved).clip(0, 1)) - target[unsolved]
        floor = np.where(miss < 0, z, floor)
        ceiling = np.where(miss < 0, ceiling, z)
        secant = (z - last_z) / (miss - last_miss)
        on_plateau = 3 * slope if iteration else slope
        slope = np.where((secant > 0) & (secant < np.inf), secant, on_plateau)
        guess = z - slope * miss.clip(-LONGEST_SCORE_STEP, LONGEST_SCORE_STEP)
        trusted = (
            (floor <= guess) & (guess <= ceiling) & (iteration < SECANT_ITERATIONS or iteration % 2 == 0)
        )
        result[unsolved] = np.where(trusted, guess, z)
        guess = np.where(trusted | (miss == 0), guess, (floor + ceiling) / 2)

        far = (np.abs(miss) > tolerance) | (iteration == 0)
        going = far & (ceiling - floor > 2 * np.spacing(np.abs(z)))
        if not going.any():
            break
        last_z, last_miss = z[going], miss[going]
        unsolved, z, slope, floor, ceiling = (x[going] for x in (unsolved, guess, slope, floor, ceiling))
    return result


def least_whole_number(holds: Indexed, guess: np.ndarray) -> np.ndarray:
    """The least whole number from which a condition holds: gallop until that is bracketed, then bisect."""
    x = guess
    below = np.full(len(x), -np.inf)
    above = np.full(len(x), np.inf)
    stride = 1.0
    while stride < FARTHEST_STRIDE:
        unsolved = np.flatnonzero(above - below > np.maximum(1, 4 * np.spacing(np.abs(x))))
        if not unsolved.size:
            break
        reached = holds(x[unsolved], unsolved)
        above[unsolved[reached]] = x[unsolved[reached]]
        below[unsolved[~reached]] = x[unsolved[~reached]]
        x = np.select(
            [above == np.inf, below == -np.inf], [below + stride, above - stride], (below + above) // 2
        )
        stride *= 2
    return above


def least_float(holds: Indexed, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The least float in [low, high] from which a condition holds; the next after `high` if there is none.

    It bisects the floats in their order, and so lands on a jump exactly.
    """
    below = _ranks_of(low) - 1
    above = _ranks_of(high) + 1
    sections = int(np.clip(VALUES_PER_CALL // max(len(low), 1), 2, MOST_SECTIONS))
    while (unsolved := np.flatnonzero(above > below + 1)).size:
        first, last = below[unsolved, None], above[unsolved, None]
        # Their difference can overflow 64 bits. The sum wraps round to the right value.
        step = np.maximum(last // sections - first // sections, 1)
        inner = np.minimum(first + step * np.arange(1, sections), last - 1)
        reached = holds(_floats_at(inner).ravel(), np.repeat(unsolved, sections - 1)).reshape(inner.shape)
        count = np.where(reached.any(axis=1), reached.argmax(axis=1), sections - 1)
        ends = np.hstack([first, inner, last])
        below[unsolved] = ends[np.arange(len(ends)), count]
        above[unsolved] = ends[np.arange(len(ends)), count + 1]
    return _floats_at(above)


def changes(branches: Indexed, points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Every float at which a step function changes between some points, with the row of those points.

    The function has its values along a last axis. A cell whose ends differ is halved down to the last bit.
    The result is None if there are over `most` changes.
    """
    ranks = _ranks_of(points)
    row = np.repeat(np.arange(len(points)), points.shape[1] - 1)
    low, high = ranks[:, :-1].ravel(), ranks[:, 1:].ravel()
    while len(row):
        differ = (branches(_floats_at(low), row) != branches(_floats_at(high), row)).any(axis=-1)
        row, low, high = row[differ], low[differ], high[differ]
        if len(row) > most:
            return None
        wide = high > low + 1
        if not wide.any():
            break
        middle = low[wide] // 2 + high[wide] // 2 + (low[wide] % 2) * (high[wide] % 2)  # the sum may overflow
        row = np.concatenate([row[~wide], row[wide], row[wide]])
        low = np.concatenate([low[~wide], low[wide], middle])
        high = np.concatenate([high[~wide], middle, high[wide]])
    return row, _floats_at(high)


def _ranks_of(x: np.ndarray) -> np.ndarray:
    """Whole numbers that count the floats in their order."""
    magnitude = np.abs(np.asarray(x, dtype=float)).view(np.int64)
    return np.where(x < 0, -magnitude, magnitude)


def _floats_at(ranks: np.ndarray) -> np.ndarray:
    magnitude = np.abs(ranks).view(float)
    return np.where(ranks < 0, -magnitude, magnitude)
