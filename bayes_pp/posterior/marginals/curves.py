"""The distribution of a function of the grid's coordinates, found by following the grid's lines."""

from collections.abc import Callable

import numpy as np
from scipy import interpolate, special

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.cost import batches
from bayes_pp.expr.rows import segments
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.quadrature.grid import Grid

from .averages import Average
from .base import Marginal, Pair, Unbounding

PIECES, MOST_PIECES = 16, 12_000_000  # to a step of the grid at first, and in all
FIRST_SCORES, MOST_SCORES = 201, 2_000
TOLERANCE = 5e-5


class Curve:
    """A distribution function through given points: a rising spline of normal scores."""

    def __init__(
        self, x: np.ndarray, below: np.ndarray, above: np.ndarray, lower: float, upper: float
    ) -> None:
        score = np.where(below < above, special.ndtri(below), -special.ndtri(above))
        low, middle, high = np.interp([0.16, 0.5, 0.84], below, x)
        self.line = Unbounding(lower, upper, middle, 2 * (high - low))
        z = self.line(x)
        finite = np.isfinite(z) & np.isfinite(score)
        z, score = z[finite], score[finite]
        rising = np.diff(np.maximum.accumulate(z), prepend=-np.inf) > 1e-14 * np.abs(z)
        self.z, self.score = z[rising], np.maximum.accumulate(score[rising])
        if len(self.z) < 8:
            raise Declined("it varies too little for floating point to resolve")
        secants = np.pad(np.diff(self.score) / np.diff(self.z), 1, mode="edge")
        slopes = interpolate.CubicSpline(self.z, self.score)(self.z, 1).clip(
            0, 3 * np.minimum(secants[1:], secants[:-1])
        )
        self.spline = interpolate.CubicHermiteSpline(self.z, self.score, slopes)

    def score_at(self, x: np.ndarray) -> np.ndarray:
        z = self.line(np.clip(x, self.line.lower, self.line.upper))
        return np.where(z < self.z[0], -np.inf, np.where(z > self.z[-1], np.inf, self.spline(z)))

    def density(self, x: np.ndarray) -> np.ndarray:
        score = self.score_at(x)
        density = (
            np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi) * self.spline(self.line(x), 1) * self.line.slope(x)
        )
        return np.where(np.isfinite(score), density, 0.0)

    def quantile(self, q: np.ndarray) -> np.ndarray:
        score = special.ndtri(q)
        cell = np.searchsorted(self.score, score).clip(1, len(self.z) - 1)
        low, high = self.z[cell - 1], self.z[cell]
        for _ in range(45):
            middle = (low + high) / 2
            under = self.spline(middle) < score
            low, high = np.where(under, middle, low), np.where(under, high, middle)
        return self.line.inverse(np.where(np.isfinite(score), low, score))


def _pieces(mass: np.ndarray, pieces: int) -> np.ndarray:
    """The mass in equal pieces of each step of some lines.

    The fourth root of a density is twice as wide, so it interpolates far better, and cannot turn negative.
    """
    count = mass.shape[-1]
    spline = interpolate.make_interp_spline(np.arange(count), mass**0.25, min(5, count - 1), axis=-1)
    fine = np.square(np.square(spline(np.arange(2 * pieces * (count - 1) + 1) / (2 * pieces))))
    return fine[..., :-1:2] + 4 * fine[..., 1::2] + fine[..., 2::2]


def _lines(grid: Grid, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The mass along each line that has any, and the indices at which those lines start."""
    first, last = np.maximum(grid.indices.min(axis=0) - 1, 0), grid.indices.max(axis=0) + 2
    box = grid.log_mass[tuple(map(slice, first, last))]
    mass = np.moveaxis(np.nan_to_num(np.exp(box - np.nanmax(box))), axis, -1)
    live = mass.max(axis=-1) > 1e-11
    return mass[live], first + np.insert(np.argwhere(live), axis, 0, axis=1)


def _shares_below(ends: np.ndarray, mass: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each line, the mass between successive levels, taking each piece as level between its ends."""
    low, high = np.minimum(ends[:, :-1], ends[:, 1:]).ravel(), np.maximum(ends[:, :-1], ends[:, 1:]).ravel()
    line, width = np.repeat(np.arange(len(mass)), mass.shape[1]), len(levels) + 1
    first, last, size = np.searchsorted(levels, low), np.searchsorted(levels, high), len(mass) * width
    # A piece's density is taken to change along it as it does from the piece before to the piece after.
    tilt = np.gradient(mass, axis=1).clip(-2 * mass, 2 * mass) * np.sign(np.diff(ends, axis=1))
    bend = np.nan_to_num(np.gradient(np.log(np.abs(np.diff(ends, axis=1))), axis=1)).clip(-1, 1)
    tilt = (tilt - mass * bend * np.sign(np.diff(ends, axis=1))).clip(-2 * mass, 2 * mass).ravel()
    cut = np.flatnonzero(last > first)
    within, starts = segments(np.stack([first[cut], last[cut]], axis=1).ravel(), 2 * np.arange(len(cut)))
    piece = np.repeat(cut, np.diff(starts))
    share = (levels[within] - low[piece]) / (high - low)[piece]
    part, slot = share * (mass.ravel()[piece] + tilt[piece] * (share - 1) / 2), line[piece] * width + within
    between = np.bincount(line * width + last, mass.ravel(), size) + np.bincount(slot, part, size)
    return (between - np.bincount(slot + 1, part, size)).reshape(len(mass), width)


def curve_of(
    grid: Grid, function: Callable[[np.ndarray], np.ndarray], lower: float, upper: float
) -> tuple[Curve, float]:
    """The distribution of a function of the coordinates, and the error of its distribution function."""

    def at(indices: np.ndarray) -> np.ndarray:
        return function(grid.place(grid.t_of(indices))[0].reshape(-1, d)).reshape(indices.shape[:-1])

    d, pieces, scores = len(grid.steps), PIECES, FIRST_SCORES
    values, weights = at(grid.indices), np.bincount(grid.nodes.point, grid.nodes.weights, len(grid.indices))
    moves = np.array([np.abs(at(grid.indices + step) - values) for step in np.eye(d)])
    influence = np.nan_to_num(moves / moves.sum(axis=0)) @ weights
    axis, alone = int(influence.argmax()), np.count_nonzero(influence) == 1
    while scores <= MOST_SCORES:
        mass, starts = _lines(grid, axis)
        if alone:
            mass, starts = mass.sum(axis=0, keepdims=True), starts[:1]
        if mass.size * pieces > MOST_PIECES:
            break
        along = (np.arange(pieces * (mass.shape[1] - 1) + 1) / pieces)[:, None] * np.eye(d)[axis]
        ends = np.concatenate([at(starts[part, None] + along) for part in batches(len(mass), len(along))])
        ends, mass = np.nan_to_num(ends), _pieces(mass, pieces)
        direction = 1 if ends[0, -1] > ends[0, 0] else -1
        if alone and (np.diff(ends[0, ::direction]) >= 0).all():
            curve, within = _checked_curve(
                ends[0, ::direction], np.pad(mass[0, ::direction], 1), lower, upper
            )
            across, of_spline = np.zeros(d), 0.0
        else:
            curve, across, within, of_spline = _crossed(ends, mass, starts, scores, lower, upper)
            across *= (np.arange(d) != axis) & (not alone)
        if (error := max(across.max(), within, of_spline)) <= TOLERANCE:
            return curve, error
        if (across > TOLERANCE).any():
            grid = grid.refined(np.flatnonzero(across > TOLERANCE))
        elif within > TOLERANCE:
            pieces *= 8 if alone else 2
        else:
            scores *= 2
    raise Declined("its distribution function did not converge")


def _crossed(
    ends: np.ndarray, mass: np.ndarray, starts: np.ndarray, scores: int, lower: float, upper: float
) -> tuple[Curve, np.ndarray, float, float]:
    """The curve, and its errors from the spacing of lines on each axis, of pieces and of knots."""
    stride = 1 + 2 * (mass.size // 400_000)
    middles, weights = (x.ravel()[::stride] for x in ((ends[:, 1:] + ends[:, :-1]) / 2, mass))
    order = np.argsort(middles)
    shares = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    levels = np.unique(np.interp(special.ndtr(np.linspace(-6, 6, scores)), shares, middles[order]))

    def between(ends: np.ndarray, mass: np.ndarray) -> np.ndarray:
        parts = [_shares_below(ends[part], mass[part], levels) for part in batches(len(mass), mass.shape[1])]
        return np.concatenate(parts) / mass.sum()

    by_line, coarser = between(ends, mass), between(ends[:, ::2], mass[:, ::2] + mass[:, 1::2]).sum(axis=0)
    below, total = by_line.cumsum(axis=1), by_line.sum(axis=0)
    across = np.abs((1 - 2 * (starts.T % 2)) @ (below - below[:, -1:] * total.cumsum())).max(axis=1)
    curve, missed = _checked_curve(levels, total, lower, upper)
    within = max(np.abs((total - coarser).cumsum()).max(), total[0], total[-1])
    return curve, across, float(within), missed


def _checked_curve(x: np.ndarray, between: np.ndarray, lower: float, upper: float) -> tuple[Curve, float]:
    """From the mass before, between and after some values; the error is that of using every other one."""
    between = np.maximum(between, 0) / between.sum()
    below, above = between.cumsum()[:-1], between[::-1].cumsum()[-2::-1]
    sparser = Curve(x[::2], below[::2], above[::2], lower, upper)
    return Curve(x, below, above, lower, upper), float(
        np.abs(special.ndtr(sparser.score_at(x)) - below).max()
    )


class Curves(Marginal):
    """A smooth function of the continuous remainder, element by element."""

    def __init__(
        self, shape: tuple[int, ...], average: Average, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        self.shape, self.average, self.error = shape, average, average.rule.error
        self.lower, self.upper = lower, upper
        self._curves: dict[int, Curve] = {}
        for element in range(self.size if self.size <= 9 else 1):
            self.curve(element)

    def curve(self, element: int) -> Curve:
        if element not in self._curves:
            rule = self.average.rule
            assert rule.grid is not None

            def function(points: np.ndarray) -> np.ndarray:
                return self.average.given.parameters(rule.surface.values(points), np.array([element]))[0][
                    :, 0
                ]

            self._curves[element], error = curve_of(
                rule.grid, function, self.lower[element], self.upper[element]
            )
            self.error = max(self.error, error)
        return self._curves[element]

    def _by_element(
        self, method: Callable[[Curve, np.ndarray], np.ndarray], x: np.ndarray, elements: np.ndarray
    ) -> np.ndarray:
        result = np.empty(len(x))
        for element in np.unique(elements):
            try:
                result[elements == element] = method(self.curve(int(element)), x[elements == element])
            except Declined as reason:
                raise NoExactPosterior(f"element {element} has no exact distribution: {reason}") from None
        return result

    def flat_moments(self) -> Pair:
        return self.average.moments()

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return special.ndtr(self._by_element(Curve.score_at, x, elements))

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return special.ndtr(-self._by_element(Curve.score_at, x, elements))

    def flat_density(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._by_element(Curve.density, x, elements)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._by_element(Curve.quantile, q, elements)
