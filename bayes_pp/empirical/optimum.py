"""Maximise a marginal likelihood whose supremum may lie at infinity."""

from collections.abc import Callable

import numpy as np

from bayes_pp.posterior.modes.newton import Modes, maximise
from bayes_pp.posterior.modes.search import Problem, first_starts
from bayes_pp.posterior.modes.space import SearchSpace
from bayes_pp.posterior.surface import Surface

# Sizes of a coordinate that is a logarithm or log-odds.
OVERFLOWS_BEYOND = 100.0  # beyond this, products of hyperparameters overflow
FAR_OUT = 8.0  # within 0.03% of the end of its range
WIDEST_LOG_SD = 3.0

# A rough search from many starts is followed by a fine one from the best.
ROUGH_GAIN = 1e-4
ROUGH_ITERATIONS = 200
FINE_TOLERANCE = 1e-11
FINEST_STEP = 2e-3  # of the differences, in standard deviations
RELATIVE_ROUNDING = 1e-14  # of a log-likelihood, relative to its size
NO_CHANGE = 1e-8  # a change in the log-likelihood that counts as none

# A scan moves one coordinate by each offset and maximises over the others.
_ONE_WAY = np.concatenate([np.arange(1, 12, 1.5), np.arange(13, 50, 3.0)])
SCAN_OFFSETS = np.concatenate([_ONE_WAY, -_ONE_WAY])
SCAN_STEP = 0.02
SCAN_ITERATIONS = 30
SCAN_GAIN = 1e-9  # less than this is no better maximum
MOST_SCANNED_AXES = 4
MAY_BE_PLATEAU = 6.0  # a plain coordinate this large may be the logarithm of a scale that has run away
CHEAP = 7.5e4  # dimension³ × numbers in one evaluation, below which scans and many starts cost little


class Optimiser:
    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._widest = np.where(surface.logarithmic, WIDEST_LOG_SD, np.inf)

    def maximum(self, is_pooled: Callable[[np.ndarray], bool]) -> Modes:
        """Complete pooling is a plateau that can trap Newton's method, so each axis is also scanned."""
        cheap = self.surface.dimension**3 * self.surface.cost < CHEAP
        starts = np.zeros((1, self.surface.dimension))
        if cheap or not np.isfinite(self._log_likelihood(starts)[0]):
            starts = np.concatenate([starts, first_starts(Problem(self.surface, SearchSpace(self.surface)))])
        found = maximise(
            self._log_likelihood,
            starts,
            spherical_roots(starts, 0.5),
            self._widest,
            tolerance=ROUGH_GAIN,
            iterations=ROUGH_ITERATIONS,
            merge=True,
        )
        if not np.isfinite(found.log_densities).any():
            raise ValueError(
                f"the marginal likelihood is zero or undefined wherever {self.surface.names} were tried"
            )
        best = self._refined(found)
        if cheap or is_pooled(best.points[0]):
            for axis in self._axes_to_scan(best.points[0]):
                scan = self.profile(best, axis, SCAN_OFFSETS)
                if scan.log_densities.max() > best.log_densities[0] + SCAN_GAIN:
                    best = self._refined(
                        Modes(scan.points, scan.log_densities, spherical_roots(scan.points, 0.1))
                    )
        return best

    def profile(self, best: Modes, axis: int, offsets: np.ndarray, tolerance: float = 1e-6) -> Modes:
        """The best points with one coordinate moved by each offset."""
        points = best.points + offsets[:, None] * np.eye(self.surface.dimension)[axis]
        others = np.delete(np.diag(_conditional_sds(best)), axis, axis=1)
        roots = np.broadcast_to(others, (len(points), *others.shape))
        return maximise(
            self._log_likelihood,
            points,
            roots,
            self._widest,
            tolerance=tolerance,
            step=SCAN_STEP,
            iterations=SCAN_ITERATIONS,
        )

    def level_axes(self, best: Modes) -> set[int]:
        """The axes along which the likelihood does not fall from its maximum, two standard deviations out."""
        moves = 2 * np.concatenate([best.roots[0].T, -best.roots[0].T])
        peak = best.log_densities[0]
        # A level ridge may bend, so each move is followed by a return to it along the other directions.
        across = np.array([np.delete(best.roots[0], k, axis=1) for k in range(len(moves) // 2)] * 2)
        found = maximise(
            self._log_likelihood,
            best.points + moves,
            across,
            self._widest,
            tolerance=FINE_TOLERANCE,
            step=SCAN_STEP,
        )
        level = found.log_densities > peak - NO_CHANGE - 10 * RELATIVE_ROUNDING * abs(peak)
        units = np.where(self.surface.logarithmic, WIDEST_LOG_SD, _conditional_sds(best))
        return set(np.abs(moves[level] / units).argmax(axis=1).tolist())

    def _log_likelihood(self, points: np.ndarray) -> np.ndarray:
        near = (np.abs(points[..., self.surface.logarithmic]) < OVERFLOWS_BEYOND).all(axis=-1)
        return np.where(near, self.surface(points), np.nan)

    def _refined(self, found: Modes) -> Modes:
        best = found[found.log_densities.argmax()[None]]
        noise = RELATIVE_ROUNDING * max(1.0, abs(best.log_densities[0]), abs(self.surface.constant))
        step = max(FINEST_STEP, 3 * noise ** (1 / 3))  # balances rounding against the third derivative
        return maximise(
            self._log_likelihood,
            best.points,
            best.roots,
            self._widest,
            tolerance=FINE_TOLERANCE + noise,
            step=step,
        )

    def _axes_to_scan(self, point: np.ndarray) -> np.ndarray:
        if len(point) <= MOST_SCANNED_AXES:
            return np.arange(len(point))
        return np.flatnonzero(self.surface.logarithmic | (np.abs(point) > MAY_BE_PLATEAU))[:MOST_SCANNED_AXES]


def spherical_roots(points: np.ndarray, sd: float) -> np.ndarray:
    """For each point, the square root of a covariance with this sd in every direction."""
    count, dimension = points.shape
    return np.broadcast_to(sd * np.eye(dimension), (count, dimension, dimension))


def _conditional_sds(mode: Modes) -> np.ndarray:
    return 1 / np.linalg.norm(np.linalg.pinv(mode.roots[0], rcond=0), axis=0)
