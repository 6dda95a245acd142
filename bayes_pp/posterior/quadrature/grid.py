"""The trapezoid rule on a warped lattice, which converges geometrically for a smooth density."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from bayes_pp.posterior.errors import TooMuchWork
from bayes_pp.posterior.modes.newton import Modes
from bayes_pp.posterior.surface import Nodes, Surface, log_sum

from .jumps import jumps_along
from .warp import JUMP_SCALE, Warp

FIRST_STEP = 0.5  # in standard deviations at a mode
# The lattice starts this share of a step off the mode (the golden section), so that a symmetric kink or
# ripple cannot hide between the odd and the even points.
OFF_CENTRE = 0.381966
SHEAR_FROM = 0.75  # the correlation from which the lattice is sheared
JUMP_REACH = 24.0  # in t for each centre, about 4,000 standard deviations
JUMP_PLACES = 200
# From a jump to its seeds, in t. Right beside it, cells are so small that a faint tail seems to end.
SEED_MARGINS = (JUMP_SCALE, 0.1)

# How far below its peak, in logs, the density is followed: at least, and in steps of how much more.
LEAST_DEPTH = 21.0
DEPTH_STEP = 6.0
EXTRA_POINT_DEPTH = 2.0  # points this much deeper are known anyway, and are kept as nodes
EXTRA_STATE_DEPTH = 5.0  # a point's weight may be split among a hundred unlikely states

MOST_CELLS = 16_000_000  # of the box round the points
MOST_GRID_POINTS = 1_500_000
MOST_NODES = 20_000_000
MOST_GRID_WORK = 4e9
LEAST_POINTS_PER_AXIS = 30  # that are allowed however costly each one is
RECALL_FROM_COST = 100  # a cheaper density is evaluated again rather than looked up
LINE_STRIDE = 16  # a single line grows by this many points at a time, to save on calls

SPLINE_ORDER = 5
ENVELOPE_MARGIN = 0.15  # the most by which a resolved log-density rises within a cell above its corners


class Grid:
    """The log mass per unit volume of t at lattice points, followed down to `depth` below its peak.

    The coordinates are origin + shear @ z(t), where z undoes a `Warp` along each axis. A grid is never
    changed; `refined` gives a new one.

    Attributes:
        log_mass: its values in a box of the lattice; −inf at the points that are not `known`.
        corner: the t of the box's first point.
        indices: the places in the box of the points that matter.
    """

    def __init__(self, surface: Surface, modes: Modes, seeds: Sequence[np.ndarray]) -> None:
        """The lattice grows outwards from the modes, and from any of the `seeds` that matter."""
        self.surface = surface
        self.modes = modes
        self.origin = modes.points[0]
        self.shear = _shear(modes.roots[0])

        centres = self._unsheared(modes.points)
        sds = 1 / np.linalg.norm(np.linalg.pinv(modes.roots, rcond=0) @ self.shear, axis=1)
        sds = np.where(surface.logarithmic, np.minimum(sds, 1.0), sds)
        self.warps = [Warp.about(centres[:, k], sds[:, k]) for k in range(surface.dimension)]
        if surface.rough:
            seeds = [*seeds, *self._close_in_on_jumps(centres)]
        narrowest = [warp.narrowest(centres[:, k], sds[:, k]) for k, warp in enumerate(self.warps)]
        self.steps = np.minimum(FIRST_STEP, narrowest)
        self.depth = LEAST_DEPTH

        z = self._unsheared(np.concatenate([modes.points, *seeds]))
        self._seeds = np.stack([warp(z[:, k]) for k, warp in enumerate(self.warps)], axis=1)
        self._seed_masses = self.log_mass_at(self._seeds)
        self._peak = float(np.nanmax(self._seed_masses))

        self.corner = self._seeds[0] - OFF_CENTRE * self.steps
        self.log_mass = np.full((1,) * surface.dimension, -np.inf)
        self.known = np.zeros(self.log_mass.shape, dtype=bool)
        self._refinements: dict[tuple[float, ...], Grid] = {}  # by steps and depth; they all share it
        self._flood()

    def _unsheared(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.shear, (points - self.origin).T).T

    def _close_in_on_jumps(self, centres: np.ndarray) -> list[np.ndarray]:
        """Changes the warps. Gives points on both sides of each jump, from which to grow beyond a gap."""
        seeds = []
        for axis, warp in enumerate(self.warps):
            if np.count_nonzero(self.shear[axis]) > 1:  # the lattice does not run along such a jump
                continue
            t = warp(centres[:, axis])
            reach = JUMP_REACH * len(warp.centres)
            z = warp.inverse(np.linspace(t.min() - reach, t.max() + reach, JUMP_PLACES))
            jumps = jumps_along(self.surface, axis, self.origin[axis] + z)
            sides = np.tile(self.origin, (2, len(jumps), 1))
            sides[..., axis] = np.nextafter(jumps, -np.inf), jumps
            if len(self.warps) == 1:  # the density beside each jump is then known, and may be negligible
                jumps = jumps[(self.surface(sides) > self.modes.log_densities[0] - LEAST_DEPTH).any(axis=0)]
            self.warps[axis] = warp.closing_in_on(jumps - self.origin[axis])
            stretch = np.exp(warp.log_stretch(sides[..., axis] - self.origin[axis]))
            for margin in SEED_MARGINS:
                beside = sides.copy()
                beside[..., axis] += np.array([[-1], [1]]) * margin * stretch
                seeds += list(beside)
        return seeds

    def place(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates at values of t, and the log of the volume that a unit of t takes there."""
        z = np.empty(t.shape)
        log_volume = np.zeros(t.shape[:-1])
        for k, warp in enumerate(self.warps):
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
        return self._peak - self.depth

    def _flood(self) -> None:
        """Evaluate outwards from the seeds until every point above the floor has its neighbours known."""
        dimension = self.surface.dimension
        stride = LINE_STRIDE if dimension == 1 else 1
        neighbours = np.array(list(itertools.product(range(-stride, stride + 1), repeat=dimension)))
        allowed = self._most_points() - np.count_nonzero(self.known)

        live = self.log_mass > self._floor
        unfinished = live & ~ndimage.minimum_filter(self.known, 2 * stride + 1, mode="constant")
        seeds = np.rint((self._seeds[self._seed_masses > self._floor] - self.corner) / self.steps)
        front = np.concatenate([np.argwhere(unfinished), seeds.astype(int)])
        while len(front):
            front += self._make_room(front.min(axis=0) - stride, front.max(axis=0) + stride)
            wanted = self._unknown_among(front, neighbours)
            allowed -= len(wanted)
            if allowed < 0:
                raise self._too_fine()
            values = self._recalled(self.t_of(wanted))
            self.log_mass[tuple(wanted.T)] = values
            self.known[tuple(wanted.T)] = True
            self._peak = float(np.fmax.reduce(values, initial=self._peak))
            front = wanted[values > self._floor]
        self.indices = np.argwhere(self.log_mass > self._floor - EXTRA_POINT_DEPTH)
        if not len(self.indices):
            raise self._too_fine()

    def _most_points(self) -> float:
        surface = self.surface
        affordable = max(
            MOST_GRID_WORK / surface.cost / surface.states, LEAST_POINTS_PER_AXIS**surface.dimension
        )
        return min(MOST_GRID_POINTS, MOST_NODES / surface.states, affordable)

    def _unknown_among(self, cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The distinct cells, at some offsets from these, whose values are not yet known."""
        strides = np.array(self.known.strides) // self.known.itemsize
        flat = (cells @ strides)[:, None] + offsets @ strides
        unknown = np.unique(flat[~self.known.ravel()[flat]])
        return np.stack(np.unravel_index(unknown, self.known.shape), axis=1)

    def _make_room(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Widen the box to hold two opposite corners, and give the shift of its indices."""
        shape = np.array(self.known.shape)
        spare = 2 + shape // 4
        before = np.where(first < 0, spare - first, 0)
        after = np.where(last >= shape, spare + last - shape, 0)
        if before.any() or after.any():
            if np.prod(shape + before + after, dtype=float) > MOST_CELLS:
                raise self._too_fine()
            widths = list(zip(before, after, strict=True))
            self.log_mass = np.pad(self.log_mass, widths, constant_values=-np.inf)
            self.known = np.pad(self.known, widths)
            self.corner = self.corner - before * self.steps
        return before

    def _too_fine(self) -> TooMuchWork:
        rough = self.surface.rough
        cause = "a jump or a kink" if rough else "a thin curved ridge, a funnel or a very long tail"
        return TooMuchWork(
            f"The integral over {self.surface.names} did not converge within the limit on its work; "
            f"the density may have {cause}. Sample the model with `bp.gibbs`."
        )

    def _recalled(self, t: np.ndarray) -> np.ndarray:
        """`log_mass_at`, without evaluating again what another refinement of the same grid knows."""
        if self.surface.cost * self.surface.states <= RECALL_FROM_COST:
            return self.log_mass_at(t)
        result = np.empty(len(t))
        missing = np.arange(len(t))
        for other in reversed(self._refinements.values()):
            place = (t[missing] - other.corner) / other.steps
            index = np.rint(place).astype(int)
            on_lattice = np.isclose(place, index, rtol=0, atol=1e-7)
            found = (on_lattice & (index >= 0) & (index < other.known.shape)).all(axis=1)
            found[found] = other.known[tuple(index[found].T)]
            result[missing[found]] = other.log_mass[tuple(index[found].T)]
            missing = missing[~found]
        result[missing] = self.log_mass_at(t[missing])
        return result

    def refined(self, axes: Iterable[int] = (), depth: float = 0.0) -> Grid:
        """The grid with half the step along some axes, followed at least as deep as `depth`."""
        factors = np.where(np.isin(np.arange(len(self.steps)), list(axes)), 2, 1)
        depth = max(self.depth, LEAST_DEPTH + DEPTH_STEP * np.ceil((depth - LEAST_DEPTH) / DEPTH_STEP))
        key = (*self.steps / factors, depth)
        if key not in self._refinements:
            self._refinements[key] = self._subdivided(factors, depth)
        return self._refinements[key]

    def _subdivided(self, factors: np.ndarray, depth: float) -> Grid:
        shape = (np.array(self.known.shape) - 1) * factors + 1
        if shape.prod(dtype=float) > MOST_CELLS:
            raise self._too_fine()
        new = copy.copy(self)
        for cached in ("nodes", "contrasts", "frontier"):
            vars(new).pop(cached, None)
        new.steps = self.steps / factors
        new.depth = depth
        old_points = tuple(slice(None, None, factor) for factor in factors)
        new.log_mass = np.full(shape, -np.inf)
        new.log_mass[old_points] = self.log_mass
        new.known = np.zeros(shape, dtype=bool)
        new.known[old_points] = self.known
        new._flood()
        return new

    @property
    def log_integral(self) -> float:
        return float(log_sum(self.log_mass[tuple(self.indices.T)]) + np.log(self.steps).sum())

    @cached_property
    def nodes(self) -> Nodes:
        points = self.place(self.t_of(self.indices))[0]
        log_weights = self.log_mass[tuple(self.indices.T)]
        return self.surface.nodes(points, log_weights, self.depth + EXTRA_STATE_DEPTH)

    @cached_property
    def contrasts(self) -> tuple[np.ndarray, list[tuple[int, ...]]]:
        """Weights, a row for each set of axes, that sum to the error of doubling the steps along them."""
        axes = range(len(self.steps))
        index = self.indices[self.nodes.point]
        axis_sets = [chosen for count in axes for chosen in itertools.combinations(axes, count + 1)]
        rows = [1.0 - 2 * (index[:, chosen].sum(axis=1) % 2) for chosen in axis_sets]
        if self.surface.rough:  # by chance, a kink can leave the odd and even points level
            for axis, wave in itertools.product(axes, (np.sin, np.cos)):
                rows.append(wave(np.pi / 2 * index[:, axis]) / 2)
                axis_sets.append((axis,))
        return np.array(rows) * self.nodes.weights, axis_sets

    @cached_property
    def frontier(self) -> np.ndarray:
        """Weights that stand for the mass beyond the points at which floating point gives out."""
        unknown = np.isnan(self.log_mass)
        share = np.zeros(len(self.indices))
        if unknown.any():
            for axis, step in enumerate(self.steps):
                share += ndimage.maximum_filter1d(unknown, 3, axis=axis)[tuple(self.indices.T)] / step
        return share[self.nodes.point] * self.nodes.weights

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent points, by rejection from an envelope that is level within each cell."""
        lattice = np.where(np.isnan(self.log_mass), -np.inf, self.log_mass)
        envelope = ndimage.maximum_filter(lattice, 2, mode="constant", cval=-np.inf) + ENVELOPE_MARGIN
        cells = np.argwhere(envelope > self._floor)
        ceilings = envelope[tuple(cells.T)]
        chances = np.exp(ceilings - log_sum(ceilings))
        acceptance = np.exp(self.log_integral - np.log(self.steps).sum() - log_sum(ceilings))
        log_mass_at = self.log_mass_at if self.surface.rough else self._interpolated(lattice)

        kept = np.zeros((0, len(self.steps)))
        while len(kept) < count:
            proposals = int((count - len(kept)) / acceptance) + 10
            chosen = rng.choice(len(cells), proposals, p=chances / chances.sum())
            t = self.t_of(cells[chosen] - rng.random((proposals, len(self.steps))))
            accepted = log_mass_at(t) - ceilings[chosen] > -rng.exponential(size=proposals)
            kept = np.concatenate([kept, t[accepted]])
        return self.place(kept[:count])[0]

    def _interpolated(self, lattice: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A spline through the fourth root of a smooth density, which is twice as wide as the density."""
        peak = lattice.max()
        spline = ndimage.spline_filter(np.exp((lattice - peak) / 4), SPLINE_ORDER)

        def log_mass_at(t: np.ndarray) -> np.ndarray:
            places = ((t - self.corner) / self.steps).T
            root = ndimage.map_coordinates(spline, places, order=SPLINE_ORDER, prefilter=False)
            return 4 * np.log(root) + peak

        return log_mass_at


def _shear(covariance_root: np.ndarray) -> np.ndarray:
    """A unit lower triangle that makes each axis follow the earlier ones, if they largely determine it."""
    cholesky = np.linalg.qr(covariance_root.T, mode="r").T
    unexplained = np.diag(cholesky) ** 2 / (cholesky**2).sum(axis=1)
    sheared = unexplained < 1 - SHEAR_FROM**2
    return np.where(sheared[:, None], cholesky / np.diag(cholesky), np.eye(len(cholesky)))
