"""The trapezoid rule on a warped lattice, which converges geometrically for a smooth density."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from bayes_pp.posterior.errors import NoExactPosterior

from .newton import Summits
from .surface import Nodes, Surface, log_sum

FIRST_STEP, STRAIGHT_SDS, LEAST_DEPTH, DEPTH_STEP = 0.5, 3.0, 21.0, 6.0
SHEAR_FROM = 0.75  # correlation
MOST_CELLS, MOST_POINTS, MOST_NODES, MOST_WORK = 16_000_000, 1_500_000, 20_000_000, 4e9


@dataclass(frozen=True)
class Warp:
    """t(z) = Σ asinh((z − centre) / scale): steps in t are short near each mode and long in the tails."""

    centres: np.ndarray
    scales: np.ndarray

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return STRAIGHT_SDS * np.arcsinh((z[..., None] - self.centres) / self.scales).sum(axis=-1)

    def log_stretch(self, z: np.ndarray) -> np.ndarray:
        """log dz/dt."""
        return -np.log(STRAIGHT_SDS * (1 / np.hypot(z[..., None] - self.centres, self.scales)).sum(axis=-1))

    def inverse(self, t: np.ndarray) -> np.ndarray:
        ends = self.centres + self.scales * np.sinh(t[..., None] / STRAIGHT_SDS / len(self.centres))
        low, high = ends.min(axis=-1), ends.max(axis=-1)
        for _ in range(70 if len(self.centres) > 1 else 0):
            middle = (low + high) / 2
            above = self(middle) > t
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return low


def _warp(centres: np.ndarray, sds: np.ndarray) -> Warp:
    kept: list[int] = []
    for i in np.argsort(sds):
        if all(
            np.hypot(centres[i] - centres[j], STRAIGHT_SDS * sds[j]) > 2 * STRAIGHT_SDS * sds[i] for j in kept
        ):
            kept.append(i)
    # A broad mode close to a narrow one is covered by the narrow one's own lengthening steps.
    return Warp(centres[kept], STRAIGHT_SDS * sds[kept])


class Grid:
    """The log mass per unit volume of t at lattice points, followed down to `depth` below its peak.

    The coordinates are origin + shear @ z(t). A grid is never changed; `refined` gives a new one.
    """

    def __init__(self, surface: Surface, modes: Summits, seeds: np.ndarray) -> None:
        self.surface, self.origin, d = surface, modes.points[0], surface.dimension
        root = np.linalg.qr(modes.frames[0].T, mode="r").T
        unexplained = np.abs(np.diag(root)) / np.linalg.norm(root, axis=1)
        self.shear = np.where((unexplained**2 < 1 - SHEAR_FROM**2)[:, None], root / np.diag(root), np.eye(d))
        centres = self._straightened(modes.points)
        sds = 1 / np.linalg.norm(np.linalg.pinv(modes.frames, rcond=0) @ self.shear, axis=1)
        sds = np.where(surface.logarithmic, np.minimum(sds, 1.0), sds)
        self.warps = [_warp(centres[:, k], sds[:, k]) for k in range(d)]
        z = self._straightened(np.concatenate([modes.points, seeds]))
        self.seeds = np.stack([warp(z[:, k]) for k, warp in enumerate(self.warps)], axis=1)
        self.seed_masses = self.log_mass_at(self.seeds)
        self.steps, self.depth = np.full(d, FIRST_STEP), LEAST_DEPTH
        # Off the mode, so that a symmetric kink or ripple cannot hide between the odd and even points.
        self.corner = self.seeds[0] - 0.381966 * self.steps
        self.log_mass, self.known = np.full((1,) * d, -np.inf), np.zeros((1,) * d, dtype=bool)
        self.relatives: dict[
            tuple[float, ...], Grid
        ] = {}  # its refinements, by steps and depth; they share it
        self._flood()

    def _straightened(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.shear, (points - self.origin).T).T

    def place(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates at values of t, and the log of the volume that a unit of t takes there."""
        z, log_volume = np.empty(t.shape), np.zeros(t.shape[:-1])
        for k, warp in enumerate(self.warps):
            if len(warp.centres) > 1:
                distinct, which = np.unique(t[..., k], return_inverse=True)
                z[..., k] = warp.inverse(distinct)[which]
            else:
                z[..., k] = warp.inverse(t[..., k])
            log_volume += warp.log_stretch(z[..., k])
        return self.origin + z @ self.shear.T, log_volume

    def t_of(self, indices: np.ndarray) -> np.ndarray:
        return self.corner + indices * self.steps

    def log_mass_at(self, t: np.ndarray) -> np.ndarray:
        points, log_volume = self.place(t)
        return self.surface(points) + log_volume

    @property
    def _floor(self) -> float:
        return float(max(np.nanmax(self.log_mass, initial=-np.inf), np.nanmax(self.seed_masses))) - self.depth

    def _widen(self, before: np.ndarray, after: np.ndarray) -> None:
        if np.prod(self.log_mass.shape + before + after, dtype=float) > MOST_CELLS:
            raise self._too_fine()
        widths = list(zip(before, after, strict=True))
        self.log_mass = np.pad(self.log_mass, widths, constant_values=-np.inf)
        self.known, self.corner = np.pad(self.known, widths), self.corner - before * self.steps

    def _too_fine(self) -> NoExactPosterior:
        cause = (
            "a jump or kink" if self.surface.rough else "a thin curved ridge, a funnel or a very long tail"
        )
        return NoExactPosterior(
            f"the integral over {self.surface.names} did not converge within the limit on its work; "
            f"the density may have {cause}"
        )

    def _flood(self) -> None:
        """Evaluate outwards from the seeds until every point above the floor has its neighbours known."""
        d, surface = self.surface.dimension, self.surface
        seeds = self.seeds[self.seed_masses > self._floor]
        cells = np.rint((seeds - self.corner) / self.steps).astype(int)
        self._widen(np.maximum(2 - cells.min(0), 0), np.maximum(cells.max(0) + 3 - self.log_mass.shape, 0))
        live = self.log_mass > self._floor
        live[tuple(np.rint((seeds - self.corner) / self.steps).astype(int).T)] = True
        most = min(
            MOST_POINTS, MOST_NODES / surface.states, max(MOST_WORK / surface.cost / surface.states, 30**d)
        )
        while (
            wanted := ndimage.maximum_filter(live, 9 if d == 1 else 3, mode="constant") & ~self.known
        ).any():
            if np.count_nonzero(self.known) + np.count_nonzero(wanted) > most:
                raise self._too_fine()
            self.log_mass[wanted] = self._recalled(self.t_of(np.argwhere(wanted)))
            self.known |= wanted
            live = self.log_mass > self._floor
            before, after = (
                np.array([live.take(end, k).any() * (4 + live.shape[k] // 4) for k in range(d)])
                for end in (0, -1)
            )
            if before.any() or after.any():
                self._widen(before, after)
                live = self.log_mass > self._floor
        if not live.any():
            raise self._too_fine()
        self.indices = np.argwhere(self.log_mass > self._floor - 2)

    def refined(self, axes: Iterable[int] = (), depth: float = 0.0) -> Grid:
        """The grid with half the step along some axes, followed at least as deep as `depth`."""
        factors = np.where(np.isin(np.arange(len(self.steps)), list(axes)), 2, 1)
        depth = max(self.depth, LEAST_DEPTH + DEPTH_STEP * np.ceil((depth - LEAST_DEPTH) / DEPTH_STEP))
        if (key := (*self.steps / factors, depth)) not in self.relatives:
            self.relatives[key] = self._refined(factors, depth)
        return self.relatives[key]

    def _recalled(self, t: np.ndarray) -> np.ndarray:
        """`log_mass_at`, without evaluating again what another refinement of the same grid knows."""
        result, missing = np.empty(len(t)), np.arange(len(t))
        worthwhile = self.surface.cost * self.surface.states > 100
        for other in reversed(self.relatives.values()) if worthwhile else ():
            place = (t[missing] - other.corner) / other.steps
            index = np.rint(place).astype(int)
            found = ((np.abs(place - index) < 1e-7) & (index >= 0) & (index < other.known.shape)).all(axis=1)
            found[found] = other.known[tuple(index[found].T)]
            result[missing[found]], missing = other.log_mass[tuple(index[found].T)], missing[~found]
        result[missing] = self.log_mass_at(t[missing])
        return result

    def _refined(self, factors: np.ndarray, depth: float) -> Grid:
        new = copy.copy(self)
        for cached in ("nodes", "contrasts", "frontier"):
            vars(new).pop(cached, None)
        new.steps, new.depth = self.steps / factors, depth
        shape, old = (
            (self.log_mass.shape - np.ones_like(factors)) * factors + 1,
            tuple(slice(None, None, f) for f in factors),
        )
        if shape.prod(dtype=float) > MOST_CELLS:
            raise self._too_fine()
        new.log_mass, new.known = np.full(shape, -np.inf), np.zeros(shape, dtype=bool)
        new.log_mass[old], new.known[old] = self.log_mass, self.known
        new._flood()
        return new

    @property
    def log_integral(self) -> float:
        return float(log_sum(self.log_mass[tuple(self.indices.T)]) + np.log(self.steps).sum())

    @cached_property
    def nodes(self) -> Nodes:
        points = self.place(self.t_of(self.indices))[0]
        return self.surface.nodes(points, self.log_mass[tuple(self.indices.T)], self.depth + 5)

    @cached_property
    def contrasts(self) -> tuple[np.ndarray, list[tuple[int, ...]]]:
        """Weights, a row for each set of axes, that sum to the error of doubling those steps."""
        d, index = len(self.steps), self.indices[self.nodes.point]
        sets = [axes for count in range(d) for axes in itertools.combinations(range(d), count + 1)]
        rows = [1.0 - 2 * (index[:, axes].sum(axis=1) % 2) for axes in sets]
        if self.surface.rough:  # by chance, a kink can leave the odd and even points level
            rows += [wave(np.pi / 2 * index[:, k]) / 2 for k in range(d) for wave in (np.sin, np.cos)]
            sets += [(k,) for k in range(d) for _ in range(2)]
        return np.array(rows) * self.nodes.weights, sets

    @cached_property
    def frontier(self) -> np.ndarray:
        """Weights that stand for the mass beyond the points at which floating point gives out."""
        unknown, share = np.isnan(self.log_mass), np.zeros(len(self.indices))
        for k, step in enumerate(self.steps if unknown.any() else ()):
            share += ndimage.maximum_filter1d(unknown, 3, axis=k)[tuple(self.indices.T)] / step
        return share[self.nodes.point] * self.nodes.weights

    def _interpolated(self, known: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A spline through the fourth root of a smooth density, which is twice as wide as the density."""
        if self.surface.rough:
            return self.log_mass_at
        spline = ndimage.spline_filter(np.exp((known - known.max()) / 4), 5)

        def log_mass(t: np.ndarray) -> np.ndarray:
            root = ndimage.map_coordinates(
                spline, ((t - self.corner) / self.steps).T, order=5, prefilter=False
            )
            return 4 * np.log(root) + known.max()

        return log_mass

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent points, by rejection from an envelope that is level within each cell."""
        known = np.where(np.isnan(self.log_mass), -np.inf, self.log_mass)
        ceiling = ndimage.maximum_filter(known, 2, mode="constant", cval=-np.inf) + 0.15
        cells = np.argwhere(ceiling > self._floor)
        heights = ceiling[tuple(cells.T)]
        chances = np.exp(heights - log_sum(heights))
        rate = np.exp(self.log_integral - np.log(self.steps).sum() - log_sum(heights))
        kept, log_mass = np.zeros((0, len(self.steps))), self._interpolated(known)
        while len(kept) < count:
            chosen = rng.choice(len(cells), int((count - len(kept)) / rate) + 10, p=chances / chances.sum())
            t = self.t_of(cells[chosen] - rng.random((len(chosen), len(self.steps))))
            kept = np.concatenate([kept, t[log_mass(t) - heights[chosen] > -rng.exponential(size=len(t))]])
        return self.place(kept[:count])[0]
