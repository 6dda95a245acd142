"""Newton's method from many starts at once, by differences taken on the scale of the curvature itself."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

type LogDensity = Callable[[np.ndarray], np.ndarray]

STEP_MULTIPLES = np.array([1 / 256, 1 / 16, 1 / 3, 1, 2, 6, 40])  # of Newton's step; all are tried at once
SAME_WITHIN = 0.5  # standard deviations between two points that count as one mode
# In one iteration a standard deviation may grow about thirtyfold, or shrink a hundredfold.
LEAST_CURVATURE = 1e-3
MOST_CURVATURE = 1e4
SETTLED_CHANGE = 0.2  # in the log of a standard deviation
MOST_STALLS = 4  # iterations without gain in which the standard deviations do not settle, as at a kink
RELATIVE_NOISE = 1e-9  # far down a slope, differences must be this large to stand out from rounding
WALL_DROP = 25.0  # an impossible neighbour counts as this far down per squared step
LARGEST = 1e100  # so that products of differences or of lengths stay finite


class Modes(NamedTuple):
    """Points, the log-density at each, and a square root of the covariance of its normal approximation."""

    points: np.ndarray
    log_densities: np.ndarray
    roots: np.ndarray

    def only(self, kept: np.ndarray | slice) -> Modes:
        return Modes(self.points[kept], self.log_densities[kept], self.roots[kept])

    @property
    def log_widths(self) -> np.ndarray:
        """Half the log-determinant of each covariance."""
        triangles = np.linalg.qr(self.roots, mode="r")
        return np.log(np.abs(np.diagonal(triangles, axis1=1, axis2=2))).sum(axis=1)

    @property
    def log_masses(self) -> np.ndarray:
        """By Laplace's method."""
        return self.log_densities + self.log_widths + self.roots.shape[-1] * np.log(2 * np.pi) / 2

    def distances_to(self, points: np.ndarray) -> np.ndarray:
        """From each mode (a row) to each point (a column), in that mode's standard deviations."""
        gaps = points[None] - self.points[:, None]
        return np.linalg.norm(gaps @ np.linalg.pinv(self.roots, rcond=0).mT, axis=-1)

    def shadowed(self) -> np.ndarray:
        """Which of them coincide with a higher one, by the measure of both."""
        near = self.distances_to(self.points) < SAME_WITHIN
        rank = np.argsort(np.argsort(-self.log_densities, kind="stable"))
        return (near & near.T & (rank[:, None] < rank[None])).any(axis=0)

    @property
    def heights(self) -> np.ndarray:
        return self.log_densities

    @property
    def frames(self) -> np.ndarray:
        return self.roots


def maximise(
    log_density: LogDensity,
    points: np.ndarray,
    roots: np.ndarray,
    widest: np.ndarray,
    *,
    tolerance: float = 1e-2,
    step: float = 0.2,
    iterations: int = 80,
    merge: bool = False,
) -> Modes:
    """Move each point uphill, within the span of the columns of its root.

    Args:
        log_density: of points along the last axis.
        points: the starts, one to a row.
        roots: for each start, a first guess at a square root of the covariance.
        widest: the largest standard deviation allowed along each axis.
        tolerance: the gain in log-density below which a point may stop.
        step: of the differences, in standard deviations.
        iterations: the most that are made.
        merge: whether a point stops once it has joined a higher one.
    """

    def finite_or_impossible(x: np.ndarray) -> np.ndarray:
        values = log_density(x)
        return np.where(np.isfinite(values), values, -np.inf)

    found = Modes(points.copy(), finite_or_impossible(points), roots.copy())
    active = np.isfinite(found.log_densities) & (roots.shape[-1] > 0)
    stalls = np.zeros(len(points), dtype=int)
    for _ in range(iterations):
        moving = np.flatnonzero(active)
        if not moving.size:
            break
        before = found.only(moving)
        after, rescaling = _iteration(finite_or_impossible, before, widest, step)
        for whole, part in zip(found, after, strict=True):
            whole[moving] = part

        level = after.log_densities - before.log_densities < tolerance * _noise_unit(before.log_densities)
        at_limit = (rescaling >= 0.95 * LEAST_CURVATURE**-0.5) | (rescaling <= 1.1 * MOST_CURVATURE**-0.5)
        stalls[moving] = np.where(level & ~at_limit.any(axis=1), stalls[moving] + 1, 0)
        settled = level & (np.abs(np.log(rescaling)) < SETTLED_CHANGE).all(axis=1)
        active[moving] = ~settled & (stalls[moving] < MOST_STALLS)
        if merge:
            active &= ~found.shadowed()
    return found


def _iteration(
    log_density: LogDensity, start: Modes, widest: np.ndarray, step: float
) -> tuple[Modes, np.ndarray]:
    """The best points tried with their new roots, and the factor by which each column of a root changed."""
    points, levels, roots = start
    around = points[:, None] + step * _stencil(roots.shape[-1]) @ roots.mT
    levels_around = log_density(around)
    rises = (levels_around - levels[:, None]) / _noise_unit(levels)[:, None]
    rises = np.where(np.isfinite(rises), rises, -WALL_DROP * step**2).clip(-LARGEST, LARGEST)
    gradient, hessian = _derivatives(rises, roots.shape[-1], step)

    curvatures, rotation = np.linalg.eigh(-hessian)
    curvatures = np.maximum(np.abs(curvatures), LEAST_CURVATURE)
    principal = roots @ rotation
    newton_step = np.matvec(principal, np.vecmat(gradient, rotation) / curvatures)
    along = points[:, None] + STEP_MULTIPLES[:, None] * newton_step[:, None]

    tried = np.concatenate([points[:, None], along, around], axis=1)
    levels_tried = np.concatenate([levels[:, None], log_density(along), levels_around], axis=1)
    best = tried[np.arange(len(points)), levels_tried.argmax(axis=1)]

    room = (widest[:, None] / np.abs(principal)).min(axis=1)
    rescaling = np.minimum(np.minimum(curvatures, MOST_CURVATURE) ** -0.5, room)
    new_roots = (principal * rescaling[:, None]).clip(-(LARGEST**1.5), LARGEST**1.5)
    return Modes(best, levels_tried.max(axis=1), new_roots), rescaling


def _noise_unit(levels: np.ndarray) -> np.ndarray:
    return np.maximum(1, RELATIVE_NOISE * np.abs(levels))


@cache
def _stencil(dimension: int) -> np.ndarray:
    """A step along each axis and along each pair of axes, followed by the opposite steps."""
    axes = np.eye(dimension)
    i, j = np.triu_indices(dimension, 1)
    ahead = np.concatenate([axes, axes[i] + axes[j]])
    return np.concatenate([ahead, -ahead])


def _derivatives(rises: np.ndarray, dimension: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the Hessian, from the rises at the points of the stencil."""
    ahead, behind = np.split(rises, 2, axis=1)
    second = (ahead + behind) / step**2
    i, j = np.triu_indices(dimension, 1)
    hessian = second[:, :dimension, None] * np.eye(dimension)
    hessian[:, i, j] = hessian[:, j, i] = (second[:, dimension:] - second[:, i] - second[:, j]) / 2
    return (ahead - behind)[:, :dimension] / (2 * step), hessian


Summits = Modes
climb = maximise
