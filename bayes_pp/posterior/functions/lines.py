"""The distribution of a function of a grid's coordinates, found by following the grid's lines.

Each line is cut into short pieces. A piece's mass is spread over the values that the function takes on it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.cost import batches
from bayes_pp.expr.rows import segments
from bayes_pp.posterior.quadrature.grid import SPLINE_ORDER, Grid

from .spline import Spline

CDF_TOLERANCE = 5e-5  # in probability
FIRST_PIECES = 16  # to a step of the grid
ENOUGH_PER_LINE = 20_000  # pieces at first, however fine the grid
MOST_PIECES_IN_ALL = 12_000_000
MOST_PIECES_SORTED = 400_000  # to choose the knots
FIRST_KNOTS = 201
MOST_KNOTS = 2_000
FARTHEST_SCORE = 6.0
MONOTONE_WITHIN = 1e-12  # of a value; next to a jump, the steps of a grid can be smaller
LEAST_LINE = 1e-11  # of the peak's mass, on a line that is followed

type ArrayMap = Callable[[np.ndarray], np.ndarray]


class _Errors(NamedTuple):
    """Of a distribution function: from the spacing of the lines along each axis, of pieces and of knots."""

    lines: np.ndarray
    pieces: float
    knots: float


class _Pieces(NamedTuple):
    """A row for each line: the function at the ends of its pieces, their masses, and where it starts."""

    ends: np.ndarray
    masses: np.ndarray
    starts: np.ndarray


def distribution_of(
    function: ArrayMap,
    grid: Grid,
    masses_on: Callable[[Grid], np.ndarray],
    bounds: tuple[float, float],
    tolerance: float = CDF_TOLERANCE,
) -> Spline:
    """Raises Declined if the distribution function does not converge.

    Args:
        function: of points.
        masses_on: the masses at the points `indices` of the grid, or of any refinement of it.
        bounds: of the function's values.
    """
    influence = _influence(function, grid, masses_on(grid))
    axis = int(influence.argmax())
    only_axis = np.count_nonzero(influence) == 1
    cells = np.ptp(grid.indices[:, axis]) + 1
    per_step = 2 * int(np.clip(ENOUGH_PER_LINE / cells / 2, 1, FIRST_PIECES / 2))
    knots = FIRST_KNOTS
    while knots <= MOST_KNOTS:
        masses, starts = _lines(grid, masses_on(grid), axis)
        if only_axis:
            masses, starts = masses.sum(axis=0, keepdims=True), starts[:1]
        if masses.size * per_step > MOST_PIECES_IN_ALL:
            break
        along = np.outer(
            np.arange(per_step * (masses.shape[1] - 1) + 1) / per_step, np.eye(len(influence))[axis]
        )
        ends = [_at(function, grid, starts[part, None] + along) for part in batches(len(starts), len(along))]
        pieces = _Pieces(np.nan_to_num(np.concatenate(ends)), _subdivided(masses, per_step), starts)

        if only_axis and _is_monotone(pieces.ends[0]):
            spline, errors = _along_one_line(pieces, bounds)
        else:
            spline, errors = _across_lines(pieces, knots, bounds)
        line_errors = np.where(only_axis | (np.arange(len(influence)) == axis), 0.0, errors.lines)
        spline.error = max(line_errors.max(), errors.pieces, errors.knots)
        if spline.error <= tolerance:
            return spline
        if (line_errors > tolerance).any():
            grid = grid.refined(np.flatnonzero(line_errors > tolerance))
        elif errors.pieces > tolerance:
            per_step *= 8 if only_axis else 2
        else:
            knots *= 2
    raise Declined("its distribution function did not converge")


def _at(function: ArrayMap, grid: Grid, indices: np.ndarray) -> np.ndarray:
    points = grid.place(grid.t_of(indices))[0]
    return function(points.reshape(-1, points.shape[-1])).reshape(indices.shape[:-1])


def _influence(function: ArrayMap, grid: Grid, masses: np.ndarray) -> np.ndarray:
    """For each axis, its average share of how much the function changes from one point to the next."""
    values = _at(function, grid, grid.indices)
    changes = np.abs([_at(function, grid, grid.indices + step) - values for step in np.eye(len(grid.steps))])
    return np.nan_to_num(changes / changes.sum(axis=0)) @ masses


def _lines(grid: Grid, masses: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The masses along each line that has any, and the indices at which those lines start."""
    first = grid.indices.min(axis=0) - 1
    box = np.zeros(grid.indices.max(axis=0) + 2 - first)
    box[tuple((grid.indices - first).T)] = masses / masses.max()
    box = np.moveaxis(box, axis, -1)
    followed = box.max(axis=-1) > LEAST_LINE
    return box[followed], first + np.insert(np.argwhere(followed), axis, 0, axis=1)


def _subdivided(masses: np.ndarray, per_step: int) -> np.ndarray:
    """The mass of each piece of some lines, by Simpson's rule.

    The fourth root of a density is twice as wide, so it interpolates far better, and cannot turn negative.
    """
    count = masses.shape[-1]
    root = interpolate.make_interp_spline(
        np.arange(count), masses**0.25, min(SPLINE_ORDER, count - 1), axis=-1
    )
    density = np.square(np.square(root(np.arange(2 * per_step * (count - 1) + 1) / (2 * per_step))))
    return density[..., :-1:2] + 4 * density[..., 1::2] + density[..., 2::2]


def _is_monotone(values: np.ndarray) -> bool:
    steps = np.diff(values)
    noise = MONOTONE_WITHIN * (np.abs(values[1:]) + np.median(np.abs(values)))
    return bool((steps >= -noise).all() or (steps <= noise).all())


def _along_one_line(pieces: _Pieces, bounds: tuple[float, float]) -> tuple[Spline, _Errors]:
    """The ends of the pieces are themselves the knots."""
    rising = slice(None, None, 1 if pieces.ends[0, -1] > pieces.ends[0, 0] else -1)
    spline, error = _checked_spline(pieces.ends[0, rising], np.pad(pieces.masses[0, rising], 1), bounds)
    return spline, _Errors(np.zeros(1), error, 0.0)


def _across_lines(pieces: _Pieces, knots: int, bounds: tuple[float, float]) -> tuple[Spline, _Errors]:
    ends, masses, starts = pieces
    levels = _rough_quantiles(pieces, special.ndtr(np.linspace(-FARTHEST_SCORE, FARTHEST_SCORE, knots)))

    def between_levels(ends: np.ndarray, masses: np.ndarray) -> np.ndarray:
        parts = batches(len(masses), masses.shape[1])
        return np.concatenate([_spread(ends[part], masses[part], levels) for part in parts]) / masses.sum()

    by_line = between_levels(ends, masses)
    total = by_line.sum(axis=0)
    spline, knot_error = _checked_spline(levels, total, bounds)

    with_double_pieces = between_levels(ends[:, ::2], masses[:, ::2] + masses[:, 1::2]).sum(axis=0)
    piece_error = max(np.abs((total - with_double_pieces).cumsum()).max(), total[0], total[-1])
    below = by_line.cumsum(axis=1)
    odd_or_even = 1 - 2 * (starts.T % 2)
    line_errors = np.abs(odd_or_even @ (below - below[:, -1:] * total.cumsum())).max(axis=1)
    return spline, _Errors(line_errors, float(piece_error), knot_error)


def _rough_quantiles(pieces: _Pieces, q: np.ndarray) -> np.ndarray:
    stride = 1 + 2 * (pieces.masses.size // MOST_PIECES_SORTED)
    middles = ((pieces.ends[:, 1:] + pieces.ends[:, :-1]) / 2).ravel()[::stride]
    order = np.argsort(middles)
    masses = pieces.masses.ravel()[::stride][order]
    return np.unique(np.interp(q, (masses.cumsum() - masses / 2) / masses.sum(), middles[order]))


def _spread(ends: np.ndarray, masses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each line, the mass before, between and after some sorted levels of the function."""
    low = np.minimum(ends[:, :-1], ends[:, 1:]).ravel()
    high = np.maximum(ends[:, :-1], ends[:, 1:]).ravel()
    tilts = _tilts(ends, masses).ravel()
    width = len(levels) + 1
    offsets = np.repeat(np.arange(len(masses)) * width, masses.shape[1])
    first, last = np.searchsorted(levels, low), np.searchsorted(levels, high)

    # Each piece goes whole to its last cell. Its mass below each level that it crosses moves down a cell.
    crossing = np.flatnonzero(last > first)
    ranges = np.stack([first[crossing], last[crossing]], axis=1).ravel()
    crossed, starts = segments(ranges, 2 * np.arange(len(crossing)))
    piece = np.repeat(crossing, np.diff(starts))
    share = (levels[crossed] - low[piece]) / (high - low)[piece]
    moved = share * (masses.ravel()[piece] + tilts[piece] * (share - 1) / 2)
    cells = offsets[piece] + crossed
    size = len(masses) * width
    result = np.bincount(offsets + last, masses.ravel(), size)
    result += np.bincount(cells, moved, size) - np.bincount(cells + 1, moved, size)
    return result.reshape(len(masses), width)


def _tilts(ends: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """How much each piece's density rises from its lowest value to its highest, as its neighbours show."""
    steps = np.diff(ends, axis=1)
    growth = np.gradient(masses, axis=1).clip(-2 * masses, 2 * masses)
    stretching = np.nan_to_num(np.gradient(np.log(np.abs(steps)), axis=1)).clip(-1, 1)
    return ((growth - masses * stretching) * np.sign(steps)).clip(-2 * masses, 2 * masses)


def _checked_spline(x: np.ndarray, masses: np.ndarray, bounds: tuple[float, float]) -> tuple[Spline, float]:
    """The spline, and the error of one through every other knot."""
    below = masses.cumsum()[:-1] / masses.sum()
    sparser = Spline(x[::2], np.add.reduceat(masses, [0, *range(1, len(x) + 1, 2)]), *bounds)
    error = np.abs(sparser.flat_cdf(x, np.zeros(len(x), dtype=int)) - below).max()
    return Spline(x, masses, *bounds), float(error)
