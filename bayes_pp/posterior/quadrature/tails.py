"""Follow the ridge of a surface far out along each axis, to see which integrals converge."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_pp.graph.charts import user_name
from bayes_pp.posterior.errors import ImproperPosterior

from .newton import Summits, climb
from .surface import Surface

FARTHEST_LOG, FARTHEST_SDS = 150.0, 1e11
MOST_RETREATS, BLUR = 3, 0.03
# A tail must fall at least this fast: per unit of a logarithmic axis, and per unit of log distance otherwise.
LEAST_FALL = {True: 2e-4, False: 0.02}
MATTERS, UNFINISHED = 17.0, 10.0  # in log mass below an integrand's peak


@dataclass(frozen=True)
class Ridge:
    """Points ever farther out along an axis, with the log marginal density there by Laplace's method."""

    axis: int
    sign: int
    logarithmic: bool
    walled: bool
    cut_short: bool  # by rounding, which blurs the last heights
    points: np.ndarray
    distances: np.ndarray
    log_density: np.ndarray

    @property
    def log_mass(self) -> np.ndarray:
        """Per unit of log distance."""
        return self.log_density + np.log(self.distances)

    def ending(self, log_factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For density × each column: whether it fails to fall, and the log mass left out if it grows."""
        columns = np.arange(log_factor.shape[1])
        known = np.cumprod(log_factor < np.inf, axis=0).sum(axis=0)
        if self.walled or len(self.distances) < 2:
            return columns < 0, np.full(len(columns), -np.inf)
        last = np.maximum(known - 1, 1)
        y = (self.log_density if self.logarithmic else self.log_mass)[:, None] + log_factor
        x = self.distances if self.logarithmic else np.log(self.distances)
        slope = (y[last, columns] - y[last - 1, columns] + BLUR * self.cut_short) / (x[last] - x[last - 1])
        growing = log_factor[last, columns] > log_factor[last - 1, columns] + 0.1
        beyond = np.where(growing, y[last, columns] - np.log(np.abs(slope)), -np.inf)
        return slope > -LEAST_FALL[self.logarithmic], beyond


def trace_ridges(surface: Surface, mode: Summits) -> list[Ridge]:
    """Two ridges for each axis, all followed in step."""
    d, centre, frame = surface.dimension, mode.points[0], mode.frames[0]
    axes, signs = np.repeat(np.arange(d), 2), np.tile([-1, 1], d)
    sd, logarithmic = np.linalg.norm(frame, axis=1)[axes], surface.logarithmic[axes]
    on_axis = np.eye(d, dtype=bool)[axes]
    across = np.linalg.svd(frame[axes, None])[2][:, 1:].mT
    frames = np.where(on_axis[:, :, None], 0.0, frame @ across)
    slopes = (frame @ frame.T)[axes] * (signs / sd**2)[:, None]
    points, reached = np.tile(centre, (2 * d, 1)), np.zeros(2 * d)
    limit = np.where(logarithmic, FARTHEST_LOG, FARTHEST_SDS * sd)
    target, ceiling = np.where(logarithmic, np.minimum(sd, 1), sd), np.full(2 * d, np.inf)
    retreats, walled = np.zeros(2 * d, dtype=int), np.zeros(2 * d, dtype=bool)
    trails: list[list[tuple[np.ndarray, float, float]]] = [[] for _ in axes]
    while (going := np.flatnonzero((reached < limit) & (retreats <= MOST_RETREATS))).size:
        advance = (target - reached)[going]
        curved = np.where(reached > 0, reached * np.log(target / reached), 0)[going]
        moves = np.stack([advance, curved / 2, curved / 5, 0 * advance], axis=1)
        guesses = points[going, None] + moves[:, :, None] * slopes[going, None]
        guesses = np.where(on_axis[going, None], (centre[axes] + signs * target)[going, None, None], guesses)
        heights = surface(guesses)
        best = np.where(np.isnan(heights), -np.inf, heights).argmax(axis=1)
        starts = guesses[np.arange(len(going)), best]
        found = climb(_unless_hopeless(surface, mode), starts, frames[going], surface.widest, iterations=12)
        found.heights[:] = np.where(
            np.isfinite(found.heights), found.heights, heights[np.arange(len(going)), best]
        )
        for i, point, height, new_frame, width, tried in zip(
            going, *found, found.log_widths, heights, strict=True
        ):
            if not np.isfinite(height):
                retreats[i], ceiling[i], walled[i] = retreats[i] + 1, target[i], (tried == -np.inf).all()
                target[i] = (reached[i] + ceiling[i]) / 2
                continue
            trails[i].append((point, target[i], height + width))
            slopes[i] = (point - points[i]) / (target[i] - reached[i])
            points[i], frames[i], reached[i] = point, new_frame, target[i]
            fine = reached[i] < 20 * sd[i] or (logarithmic[i] and reached[i] > 1)
            target[i] = min(reached[i] * (2 if fine else 8), limit[i] * 1.5)
            if target[i] >= ceiling[i]:
                retreats[i], target[i] = retreats[i] + 1, (reached[i] + ceiling[i]) / 2
    return [
        Ridge(
            int(axes[i]),
            int(signs[i]),
            bool(logarithmic[i]),
            bool(walled[i]),
            bool(retreats[i]),
            *map(np.array, zip(*trail, strict=True)),
        )
        for i, trail in enumerate(trails)
        if trail
    ]


def _unless_hopeless(surface: Surface, mode: Summits) -> Callable[[np.ndarray], np.ndarray]:
    """Spares the climb where the density has fallen so far that its rounding hides the ridge."""

    def height(points: np.ndarray) -> np.ndarray:
        heights = surface(points)
        return np.where(heights < mode.heights[0] - 1e9, -np.inf, heights) if points.ndim == 2 else heights

    return height


def require_proper(surface: Surface, mode: Summits, ridges: list[Ridge]) -> None:
    sds = np.linalg.norm(mode.frames[0], axis=1)
    if (np.linalg.norm(np.linalg.pinv(mode.frames[0], rcond=0), axis=0) * sds).max() > 1e10 or not ridges:
        raise ImproperPosterior(
            f"the posterior looks improper: nothing pins down one combination of {surface.names}"
        )
    rising = [(r.axis, r.sign) for r in ridges if r.ending(np.zeros((len(r.distances), 1)))[0][0]]
    # A search that ran to the end of floating point found no mode, only the last place where it could go up.
    far = np.abs(mode.points[0]) > np.where(surface.logarithmic, FARTHEST_LOG, 1e100)
    for axis, sign in [(k, mode.points[0, k]) for k in np.flatnonzero(far)] + rising:
        variable = surface.owners[axis]
        end = (variable.lower.min(), variable.upper.max())[int(sign > 0)]
        raise ImproperPosterior(
            f"as {user_name(variable.name)} goes to {end:g}, the posterior's mass does not die away "
            "as far as floating point can follow it, so it may be improper"
        )


def judge_moment(ridges: list[Ridge], log_factors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, float]:
    """For each column: whether ∫ density × factor is infinite, and whether its tail is out of reach.

    The third result is how far below its peak, in logs, the density must be followed for the other columns.
    """
    masses = [ridge.log_mass[:, None] + factor for ridge, factor in zip(ridges, log_factors, strict=True)]
    peak = np.max([np.where(mass < np.inf, mass, -np.inf).max(axis=0) for mass in masses], axis=0)
    endings = [ridge.ending(factor) for ridge, factor in zip(ridges, log_factors, strict=True)]
    infinite = np.any([rises for rises, _ in endings], axis=0)
    unfinished = ~infinite & np.any([last > peak - UNFINISHED for _, last in endings], axis=0)
    top, depth = max(ridge.log_mass.max() for ridge in ridges), 0.0
    for ridge, mass in zip(ridges, masses, strict=True):
        matters = (mass > peak - MATTERS) & (mass < np.inf) & ~infinite & ~unfinished
        matters[1:] |= matters[:-1].copy()
        boost = (mass - peak) - (ridge.log_mass - top)[:, None]
        depth = max(depth, MATTERS + boost[matters & np.isfinite(boost)].max(initial=0))
    return infinite, unfinished, depth
