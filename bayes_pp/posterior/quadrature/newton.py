"""Newton's method from many starts at once, by differences taken on the scale of the curvature itself."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

_MULTIPLES = np.array([1 / 256, 1 / 16, 1 / 3, 1, 2, 6, 40])
MOST_STALLS = 4


class Summits(NamedTuple):
    """Points, their heights, and frames whose columns each span about one standard deviation."""

    points: np.ndarray
    heights: np.ndarray
    frames: np.ndarray

    def only(self, kept: np.ndarray | slice) -> "Summits":
        return Summits(self.points[kept], self.heights[kept], self.frames[kept])

    @property
    def log_widths(self) -> np.ndarray:
        return np.log(np.abs(np.diagonal(np.linalg.qr(self.frames, mode="r"), axis1=1, axis2=2))).sum(axis=1)

    def shadowed(self) -> np.ndarray:
        """Which of them lie within half a standard deviation of a higher one, by the measure of both."""
        gaps = self.points[None] - self.points[:, None]
        near = np.linalg.norm(gaps @ np.linalg.pinv(self.frames, rcond=0).mT, axis=-1) < 0.5
        rank = np.argsort(np.argsort(-self.heights, kind="stable"))
        return (near & near.T & (rank[:, None] < rank[None])).any(axis=0)


@cache
def _stencil(k: int) -> np.ndarray:
    i, j = np.triu_indices(k, 1)
    half = np.concatenate([np.eye(k), np.eye(k)[i] + np.eye(k)[j]])
    return np.concatenate([half, -half])


def _derivatives(rise: np.ndarray, k: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    ahead, behind = np.split(rise, 2, axis=1)
    second, (i, j) = (ahead + behind) / step**2, np.triu_indices(k, 1)
    hessian = second[:, :k, None] * np.eye(k)
    hessian[:, i, j] = hessian[:, j, i] = (second[:, k:] - second[:, i] - second[:, j]) / 2
    return (ahead - behind)[:, :k] / (2 * step), hessian


def climb(
    height: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    frames: np.ndarray,
    widest: np.ndarray,
    *,
    tolerance: float = 1e-2,
    step: float = 0.2,
    iterations: int = 80,
    merge: bool = False,
) -> Summits:
    """Move each point uphill within the span of its frame, whose rows stay below `widest`.

    With `merge`, a point stops once it has joined a higher one.
    """
    found = Summits(points.copy(), _finite(height(points), -np.inf), frames.copy())
    k = frames.shape[-1]
    active, stalls = np.isfinite(found.heights) & (k > 0), np.zeros(len(points), dtype=int)
    for _ in range(iterations):
        if not (moving := np.flatnonzero(active)).size:
            break
        x, level, frame = found.only(moving)
        around = x[:, None] + step * _stencil(k) @ frame.mT
        beside = _finite(height(around), -np.inf)
        # Far down a slope, differences have to be larger to stand out from the rounding of the height.
        unit = np.maximum(1, 1e-9 * np.abs(level))[:, None]
        rise = _finite((beside - level[:, None]) / unit, -25 * step**2).clip(-1e100, 1e100)
        gradient, hessian = _derivatives(rise, k, step)
        curvature, turn = np.linalg.eigh(-hessian)
        curvature = np.maximum(np.abs(curvature), 1e-3)
        turned = frame @ turn
        newton = np.matvec(turned, np.vecmat(gradient, turn) / curvature)
        along = x[:, None] + _MULTIPLES[:, None] * newton[:, None]
        trials = np.concatenate([x[:, None], along, around], axis=1)
        heights = np.concatenate([level[:, None], _finite(height(along), -np.inf), beside], axis=1)
        best = heights.argmax(axis=1)
        found.points[moving], found.heights[moving] = trials[np.arange(len(x)), best], heights.max(axis=1)

        stretch = np.minimum(
            np.minimum(curvature, 1e4) ** -0.5, (widest[:, None] / np.abs(turned)).min(axis=1)
        )
        found.frames[moving] = (turned * stretch[:, None]).clip(-1e150, 1e150)
        level_now = found.heights[moving] - level < tolerance * unit[:, 0]
        stalls[moving] = np.where(
            level_now & (stretch < 30).all(axis=1) & (stretch > 0.011).all(axis=1), stalls[moving] + 1, 0
        )
        settled = level_now & (np.abs(np.log(stretch)) < 0.2).all(axis=1)
        active[moving] = ~settled & (stalls[moving] < MOST_STALLS)
        if merge:
            active &= ~found.shadowed()
    return found


def _finite(values: np.ndarray, otherwise: float) -> np.ndarray:
    return np.where(np.isfinite(values), values, otherwise)
