"""Maximise a marginal likelihood whose supremum may lie at infinity."""

from collections.abc import Callable

import numpy as np

from bayes_pp.posterior.quadrature.modes import scattered_starts
from bayes_pp.posterior.quadrature.newton import Summits, climb
from bayes_pp.posterior.quadrature.surface import Surface

FARTHEST_LOG = 100.0
PROFILE_OFFSETS = np.concatenate([np.arange(1, 12, 1.5), np.arange(13, 50, 3.0)])
PROFILE_WORK = 3e7


class Optimiser:
    def __init__(self, surface: Surface) -> None:
        self.surface, self.widest = surface, np.where(surface.logarithmic, 3.0, np.inf)

    def height(self, points: np.ndarray) -> np.ndarray:
        near = (np.abs(points[..., self.surface.logarithmic]) < FARTHEST_LOG).all(axis=-1)
        return np.where(near, self.surface(points), np.nan)

    def _polished(self, found: Summits) -> Summits:
        best = found.only(found.heights.argmax()[None])
        noise = 1e-14 * max(1.0, abs(best.heights[0]), abs(self.surface.constant))
        step = max(2e-3, 3 * noise ** (1 / 3))
        return climb(self.height, best.points, best.frames, self.widest, tolerance=1e-11 + noise, step=step)

    def maximum(self, is_pooled: Callable[[np.ndarray], bool]) -> Summits:
        """Complete pooling is a plateau that can trap a climb, so each axis is also scanned."""
        surface, d = self.surface, self.surface.dimension
        work = 100 * len(PROFILE_OFFSETS) * d**3 * surface.cost / 5
        starts = np.zeros((1, d))
        if work < PROFILE_WORK or not np.isfinite(self.height(starts)[0]):
            starts = np.concatenate([starts, scattered_starts(surface)])
        frames = np.broadcast_to(0.5 * np.eye(d), (len(starts), d, d))
        found = climb(self.height, starts, frames, self.widest, tolerance=1e-4, iterations=200, merge=True)
        if not np.isfinite(found.heights).any():
            raise ValueError(
                f"the marginal likelihood is zero or undefined wherever {surface.names} were tried"
            )
        best = self._polished(found)
        if work < PROFILE_WORK or is_pooled(best.points[0]):
            offsets = np.concatenate([PROFILE_OFFSETS, -PROFILE_OFFSETS])
            for axis in (
                range(d) if d <= 4 else np.flatnonzero(surface.logarithmic | (np.abs(best.points[0]) > 6))[:4]
            ):
                profile = self.profile(best, axis, offsets)
                if profile.heights.max() > best.heights[0] + 1e-9:
                    best = self._polished(
                        Summits(
                            profile.points,
                            profile.heights,
                            np.broadcast_to(0.1 * np.eye(d), (len(offsets), d, d)),
                        )
                    )
        return best

    def profile(self, best: Summits, axis: int, offsets: np.ndarray, tolerance: float = 1e-6) -> Summits:
        """The best points with one coordinate moved by each offset."""
        d = self.surface.dimension
        points = best.points + offsets[:, None] * np.eye(d)[axis]
        widths = 1 / np.linalg.norm(np.linalg.pinv(best.frames[0], rcond=0), axis=0)
        frames = np.broadcast_to(np.delete(np.diag(widths), axis, axis=1), (len(points), d, d - 1))
        return climb(self.height, points, frames, self.widest, tolerance=tolerance, step=0.02, iterations=30)

    def level_axes(self, best: Summits) -> list[tuple[int, int]]:
        """The axes, with a direction, along which the likelihood does not fall from its maximum."""
        frame = best.frames[0]
        moves = 2 * np.concatenate([frame.T, -frame.T])
        level = self.height(best.points + moves) > best.heights[0] - 1e-8 - 1e-13 * abs(best.heights[0])
        conditional_sds = 1 / np.linalg.norm(np.linalg.pinv(frame, rcond=0), axis=0)
        axes = np.abs(moves / np.where(self.surface.logarithmic, 3, conditional_sds)).argmax(axis=1)
        return [(int(k), int(np.sign(move[k]))) for k, move in zip(axes[level], moves[level], strict=True)]
