"""Newton's method from many starts at once, with differences taken on the scale of the curvature itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

# From points (..., d) to their log-densities (...): −inf where impossible, NaN where unknown.
type LogDensityOfPoints = Callable[[np.ndarray], np.ndarray]
# From points (n, d) to their log-densities (n,) and gradients (n, d).
type Gradient = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

STEP_MULTIPLES = np.array([1 / 256, 1 / 16, 1 / 3, 1, 2, 6, 40])  # of Newton's step; the best is taken
SAME_MODE = 0.5  # standard deviations between two points that have found the same mode
RELATIVE_NOISE = 1e-9  # a difference of log-densities must be this share of them to stand out from rounding
WALL_CURVATURE = 50.0  # what an impossible neighbour counts as: enough to shrink the differences sevenfold
# Curvatures are in units of the last estimate. These bounds keep one iteration from rescaling too far.
LEAST_CURVATURE = 1e-3
MOST_CURVATURE = 1e4
SETTLED_RESCALING = 0.2  # the log of a change of scale that shows the estimate to be final
MOST_STALLS = 4  # iterations without gain, after which a kink is accepted as the mode
ONE_SD_DROP = 0.5  # in log-density
MOST_DOUBLINGS = 64  # of the width of a mode at a jump
HUGE = 1e100  # squares of this do not overflow


@dataclass(frozen=True)
class Modes:
    """Points with a normal approximation at each: `roots[i] @ roots[i].T` is its covariance."""

    points: np.ndarray
    log_densities: np.ndarray
    roots: np.ndarray

    @classmethod
    def none(cls, dimension: int) -> Modes:
        return cls(np.zeros((0, dimension)), np.zeros(0), np.zeros((0, dimension, dimension)))

    @classmethod
    def joined(cls, parts: Sequence[Modes]) -> Modes:
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.log_densities for part in parts]),
            np.concatenate([part.roots for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, kept: np.ndarray | slice) -> Modes:
        return Modes(self.points[kept], self.log_densities[kept], self.roots[kept])

    @property
    def log_volumes(self) -> np.ndarray:
        """The log of the product of the standard deviations along the principal axes."""
        triangles = np.linalg.qr(self.roots, mode="r")
        return np.log(np.abs(np.diagonal(triangles, axis1=1, axis2=2))).sum(axis=1)

    @property
    def log_masses(self) -> np.ndarray:
        """Laplace's approximation, up to a constant."""
        return self.log_densities + self.log_volumes

    def repeated(self) -> np.ndarray:
        """Which of them lie close to a higher one, in the standard deviations of both."""
        whiteners = np.linalg.pinv(self.roots, rcond=0)
        repeated = np.zeros(len(self), dtype=bool)
        order = np.argsort(-self.log_densities, kind="stable")
        for rank, higher in enumerate(order):
            if repeated[higher]:
                continue
            lower = order[rank + 1 :]
            gaps = self.points[lower] - self.points[higher]
            near = np.linalg.norm(gaps @ whiteners[higher].T, axis=1) < SAME_MODE
            if near.any():
                own_gaps = np.matvec(whiteners[lower[near]], gaps[near])
                repeated[lower[near]] |= np.linalg.norm(own_gaps, axis=1) < SAME_MODE
        return repeated


def maximise(
    log_density: LogDensityOfPoints,
    points: np.ndarray,
    roots: np.ndarray,
    widest: np.ndarray,
    *,
    tolerance: float = 1e-2,
    step: float = 0.2,
    iterations: int = 80,
    merge: bool = False,
    gradient: Gradient | None = None,
) -> Modes:
    """Move each point uphill within the span of its root, and fit the root to the curvature there.

    Args:
        roots: first guesses, shaped (n, d, k).
        widest: the most that a column of a root may reach along each coordinate.
        tolerance: the gain in log-density below which a point has arrived.
        step: of the differences, in standard deviations.
        merge: whether a point rests while it is close to a higher one.
        gradient: with it, an iteration takes about 2k evaluations in place of k².
    """
    found = Modes(points.copy(), possible(log_density(points)), roots.copy())
    arrived = np.isinf(found.log_densities) | (roots.shape[-1] == 0)
    following = np.zeros(len(points), dtype=bool)
    stalls = np.zeros(len(points), dtype=int)
    for _ in range(iterations):
        moving = np.flatnonzero(~arrived & ~following)
        if not moving.size:
            break
        before = found[moving]
        noise = np.maximum(1, RELATIVE_NOISE * np.abs(before.log_densities))
        if gradient is None:
            local = _from_values(log_density, before, step, noise)
        else:
            local = _from_gradients(gradient, before, step, noise)

        curvatures, rotation = np.linalg.eigh(-local.hessian)
        curvatures = np.maximum(np.abs(curvatures), LEAST_CURVATURE)
        axes = before.roots @ rotation
        newton_step = np.matvec(axes, np.vecmat(local.slope, rotation) / curvatures)
        found.points[moving], found.log_densities[moving] = _best_trial(
            log_density, before, newton_step, local
        )

        rescaling = np.minimum(curvatures, MOST_CURVATURE) ** -0.5
        at_limit = (curvatures <= LEAST_CURVATURE) | (curvatures >= MOST_CURVATURE)
        with np.errstate(divide="ignore", over="ignore"):
            room = (widest[:, None] / np.abs(axes)).min(axis=1)
        at_limit &= rescaling <= room
        rescaling = np.minimum(rescaling, room)
        found.roots[moving] = (axes * rescaling[:, None]).clip(-HUGE, HUGE)

        no_gain = found.log_densities[moving] - before.log_densities < tolerance * noise
        stalls[moving] = np.where(no_gain & ~at_limit.any(axis=1), stalls[moving] + 1, 0)
        settled = no_gain & (np.abs(np.log(rescaling)) < SETTLED_RESCALING).all(axis=1)
        arrived[moving] = settled | (stalls[moving] >= MOST_STALLS)
        if merge:
            following = found.repeated()
    return found


def widened_at_jumps(log_density: LogDensityOfPoints, modes: Modes, widest: np.ndarray) -> Modes:
    """At a jump, Newton's method makes a mode ever narrower. Its true width shows on its higher side."""
    factors = 2.0 ** np.arange(1, MOST_DOUBLINGS)
    moves = factors[:, None, None, None] * modes.roots.mT
    sides = [possible(log_density(modes.points[:, None] + sign * moves)) for sign in (-1, 1)]
    level = np.abs(np.maximum(*sides) - modes.log_densities[:, None]) < ONE_SD_DROP
    doublings = np.cumprod(level & (np.abs(moves) < widest).all(axis=-1), axis=0).sum(axis=0)
    return Modes(modes.points, modes.log_densities, modes.roots * 2.0 ** doublings[:, None])


def possible(log_densities: np.ndarray) -> np.ndarray:
    """The same, with a point of unknown density counted as impossible."""
    return np.where(np.isfinite(log_densities), log_densities, -np.inf)


@dataclass(frozen=True)
class _Derivatives:
    """Derivatives along the columns of the roots, and the neighbouring points that gave them."""

    slope: np.ndarray
    hessian: np.ndarray
    neighbours: np.ndarray
    log_densities: np.ndarray


@cache
def _stencil(k: int) -> np.ndarray:
    """Each axis and the sum of each two, and then all of those reversed."""
    i, j = np.triu_indices(k, 1)
    half = np.concatenate([np.eye(k), np.eye(k)[i] + np.eye(k)[j]])
    return np.concatenate([half, -half])


def _from_values(log_density: LogDensityOfPoints, at: Modes, step: float, noise: np.ndarray) -> _Derivatives:
    k = at.roots.shape[-1]
    neighbours = at.points[:, None] + step * _stencil(k) @ at.roots.mT
    values = possible(log_density(neighbours))
    rises = ((values - at.log_densities[:, None]) / noise[:, None]).clip(-HUGE, HUGE)
    rises[np.isinf(values)] = -WALL_CURVATURE * step**2 / 2
    ahead, behind = np.split(rises, 2, axis=1)
    second = (ahead + behind) / step**2
    i, j = np.triu_indices(k, 1)
    hessian = second[:, :k, None] * np.eye(k)
    hessian[:, i, j] = hessian[:, j, i] = (second[:, k:] - second[:, i] - second[:, j]) / 2
    return _Derivatives((ahead - behind)[:, :k] / (2 * step), hessian, neighbours, values)


def _from_gradients(gradient: Gradient, at: Modes, step: float, noise: np.ndarray) -> _Derivatives:
    n, d, k = at.roots.shape
    offsets = step * np.concatenate([np.zeros((1, k)), np.eye(k), -np.eye(k)])
    neighbours = at.points[:, None] + offsets @ at.roots.mT
    values, gradients = gradient(neighbours.reshape(-1, d))
    values = possible(values).reshape(n, -1)
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = (gradients.reshape(n, -1, d) @ at.roots / noise[:, None, None]).clip(-HUGE, HUGE)
    unknown = np.isinf(values) | np.isnan(slopes).any(axis=-1)
    slopes = np.where(unknown[..., None], -WALL_CURVATURE * offsets, slopes)
    hessian = (slopes[:, 1 : k + 1] - slopes[:, k + 1 :]) / (2 * step)
    return _Derivatives(slopes[:, 0], (hessian + hessian.mT) / 2, neighbours, values)


def _best_trial(
    log_density: LogDensityOfPoints, at: Modes, newton_step: np.ndarray, local: _Derivatives
) -> tuple[np.ndarray, np.ndarray]:
    """The highest of the point itself, the multiples of Newton's step, and the neighbours."""
    along = at.points[:, None] + STEP_MULTIPLES[:, None] * newton_step[:, None]
    trials = np.concatenate([at.points[:, None], along, local.neighbours], axis=1)
    values = np.column_stack([at.log_densities, possible(log_density(along)), local.log_densities])
    return trials[np.arange(len(at)), values.argmax(axis=1)], values.max(axis=1)
