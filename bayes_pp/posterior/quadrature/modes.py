"""Search the whole range of the prior, and far beyond it, for the modes of a surface."""

import itertools
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from bayes_pp.expr.nodes import Const
from bayes_pp.graph.charts import user_name
from bayes_pp.posterior.errors import ImproperPosterior, NoExactPosterior

from .newton import Summits, climb
from .surface import Surface

NEGLIGIBLE = 40.0  # a mode this far below the highest, in log mass, changes nothing
RUGGED_FROM = 12  # peaks along one line
MOST_MODES, MOST_LINE_POINTS, MOST_LANDMARKS = 100, 300_000, 200
SCAN_WORK, NOISY_BELOW = 1e7, 1e12


def find_modes(surface: Surface) -> Summits:
    """The modes that matter, the one with most mass first."""
    search = _Search(surface)
    modes = search.ascend(search.scattered())
    if not len(modes.points):
        return modes
    for _ in range(4):
        starts = np.concatenate([search.along_lines(modes.points[0]), search.mirrored(modes.points[0])])
        before, modes = modes, with_more(surface, modes, starts)
        if len(modes.points) <= len(before.points) and modes.heights.max() < before.heights.max() + 1:
            return modes
    raise ImproperPosterior(
        f"the search for the modes of {surface.names} kept finding more: the posterior is rugged or improper"
    )


def scattered_starts(surface: Surface) -> np.ndarray:
    return _Search(surface).scattered()


def with_more(surface: Surface, modes: Summits, starts: np.ndarray) -> Summits:
    """The known modes, and those reached from some more starts."""
    if not len(starts):
        return modes
    frames = np.broadcast_to(modes.frames[0], (len(starts), *modes.frames.shape[1:]))
    points, frames = np.concatenate([modes.points, starts]), np.concatenate([modes.frames, frames])
    found = _distinct(surface, climb(surface, points, frames, surface.widest, merge=True))
    return found if len(found.points) else modes


def _distinct(surface: Surface, found: Summits) -> Summits:
    found = found.only(np.isfinite(found.heights))
    if not len(found.points):
        return found
    found = found.only(~found.shadowed())
    mass = found.heights + found.log_widths
    mass[found.heights < found.heights.max() - 3 * NEGLIGIBLE] = -np.inf
    order = np.argsort(-mass)
    found = found.only(order[mass[order] > mass.max() - NEGLIGIBLE])
    if len(found.points) > MOST_MODES:
        raise NoExactPosterior(f"the posterior of {surface.names} has over {MOST_MODES} modes")
    return found


def _even_points(count: int, dimension: int) -> np.ndarray:
    """A Kronecker sequence in the unit cube."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return (0.5 + np.arange(count)[:, None] * ratio ** -np.arange(1.0, dimension + 1)) % 1


class _Search:
    def __init__(self, surface: Surface) -> None:
        self.surface, d = surface, surface.dimension
        self.count = int(np.clip(SCAN_WORK / (surface.cost * surface.states), 32 * d, 1024))
        graph, own = surface.graph, {v.name for v in surface.continuous}
        terms = tuple(t for t in graph.terms if t.origin in map(user_name, own) and t.expr.variables <= own)
        prior = Surface(replace(graph, variables={v.name: v for v in surface.continuous}, terms=terms), {})
        top = climb(prior, np.zeros((1, d)), np.eye(d)[None], surface.widest, iterations=25)
        self.centre, self.scale = top.points[0], np.linalg.norm(top.frames[0], axis=1)
        vague = ~(np.maximum(np.abs(self.centre), self.scale) < np.where(surface.logarithmic, 200, 1e30))
        self.centre[vague], self.scale[vague] = 0.0, 3.0

    def over_prior(self, shares: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * special.logit(shares)

    def over_all_scales(self, shares: np.ndarray) -> np.ndarray:
        z = 2 * shares - 1
        return np.where(self.surface.logarithmic, 4 * np.sinh(3 * z), 1e-2 * np.sinh(24 * z))

    def ascend(self, starts: np.ndarray) -> Summits:
        widths = np.where(self.surface.logarithmic, 0.5, np.minimum(self.scale, 0.1 + 0.1 * np.abs(starts)))
        frames = widths[:, :, None] * np.eye(self.surface.dimension)
        return _distinct(self.surface, climb(self.surface, starts, frames, self.surface.widest, merge=True))

    def scattered(self) -> np.ndarray:
        """The best of the scattered points that stand above their neighbours."""
        d = self.surface.dimension
        shares = _even_points(self.count, d)
        neighbours = KDTree(shares).query(shares, min(2 * d + 1, 9))[1]
        starts = []
        for points in (self.over_prior(shares), self.over_all_scales(shares)):
            heights = np.nan_to_num(self.surface(points), nan=-np.inf, neginf=-np.inf)
            peaks = np.flatnonzero(np.isfinite(heights) & (heights >= heights[neighbours].max(axis=1)))
            starts.append(points[peaks[np.argsort(-heights[peaks])[: 2 * min(d, 3) + self.count // 256]]])
        return np.concatenate(starts)

    def mirrored(self, mode: np.ndarray) -> np.ndarray:
        """Where symmetries would put other modes: at flipped signs and swapped labels."""
        d = len(mode)
        signs = np.array(list(itertools.product((1, -1), repeat=d)))
        images = np.unique(
            (mode[list(itertools.permutations(range(d)))][:, None] * signs).reshape(-1, d), axis=0
        )
        close = self.surface(images) > self.surface(mode) - 10 * NEGLIGIBLE
        return images[close & (images != mode).any(axis=1)]

    def landmarks(self) -> np.ndarray:
        """The model's own numbers, since a narrow peak usually sits at a datum or at a prior's location."""
        columns = [
            node.values[:: 1 + node.size // MOST_LANDMARKS]
            for term in self.surface.graph.terms
            for node in term.expr.walk()
            if isinstance(node, Const) and node.values.dtype.kind == "f"
        ]
        values = np.unique(np.abs(np.concatenate([np.zeros(1), *columns])))
        values = values[:: 1 + len(values) // self.count]
        return np.concatenate([values, -values])

    def along_lines(self, mode: np.ndarray) -> np.ndarray:
        """The other peaks on the lines through a mode, scanned ever finer while more of them appear."""
        starts, landmarks = [], self.landmarks()
        for axis in range(len(mode)):
            count, seen = self.count // 2, RUGGED_FROM // 2
            while len(peaks := self._peaks(mode, axis, count, landmarks)) > 1.05 * seen:
                count, seen = count * 4, len(peaks)
                if seen > 30 * MOST_MODES or count > min(
                    MOST_LINE_POINTS, 100 * SCAN_WORK / self.surface.cost / self.surface.states
                ):
                    raise self._rugged(axis)
            if len(peaks) > RUGGED_FROM and len(mode) > 1:
                raise self._rugged(axis)
            starts.append(peaks[: 2 * MOST_MODES])
        return np.concatenate(starts)

    def _rugged(self, axis: int) -> NoExactPosterior:
        name = user_name(self.surface.owners[axis].name)
        return NoExactPosterior(
            f"the density of {name} has too many peaks to be sure of them all: it is rugged, or improper"
        )

    def _peaks(self, mode: np.ndarray, axis: int, count: int, landmarks: np.ndarray) -> np.ndarray:
        shares = (np.arange(count)[:, None] + 0.5) / count
        line = [
            self.over_prior(shares)[:, axis],
            self.over_all_scales(shares)[:, axis],
            mode[axis : axis + 1],
        ]
        line += [mode[axis] + 1e-2 * self.over_all_scales(shares)[:, axis]]
        places = np.unique(np.concatenate([*line, self.surface.coordinate(axis, landmarks)]))
        places = places[np.isfinite(places)]
        points = np.where(np.arange(len(mode)) == axis, places[:, None], mode)
        heights = np.nan_to_num(self.surface(points), nan=-1e300, neginf=-1e300)
        peaks = prominent_peaks(heights)
        peaks = peaks[np.argsort(-heights[peaks])]
        # So far down, rounding makes peaks of its own; a few are enough to lead to any true one.
        noisy = heights[peaks] < heights.max() - NOISY_BELOW
        peaks = np.concatenate([peaks[~noisy], peaks[noisy][:3]])
        return points[peaks[places[peaks] != mode[axis]]]


def prominent_peaks(heights: np.ndarray) -> np.ndarray:
    """The places that stand clear, by more than rounding, of a dip on either side."""
    slope = np.sign(np.diff(heights))
    turns = np.flatnonzero(slope[1:] != slope[:-1]) + 1
    peaks, rising, extreme = [], False, 0
    for i in (*turns, len(heights) - 1):
        gap = heights[i] - heights[extreme]
        if gap > 0 if rising else gap < 0:
            extreme = i
        elif abs(gap) > 0.3 + 1e-3 * (heights.max() - max(heights[i], heights[extreme])):
            peaks += [extreme] * rising
            rising, extreme = not rising, i
    return np.array(peaks, dtype=int)
