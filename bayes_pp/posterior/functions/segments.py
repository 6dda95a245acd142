"""Cut the range of an inner quantity into segments, on each of which a function is smooth and monotone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_minimum

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.marginals.roots import changes

from .outer import Outer

# The probability beyond each end of the range, for an inner marginal that is exact and for one that is not.
EXACT_TAIL = 1e-14
TAIL = 1e-9
# Where a range is looked at, as shares of its length. The points beside the ends show the slope there.
SHARES = np.concatenate([[0, 1e-6], np.linspace(0, 1, 129)[1:-1], [1 - 1e-6, 1]])
MOST_TURNS = 16  # within one smooth piece; with more, some may lie between the points looked at
MOST_PER_ELEMENT = 5_000
MOST_IN_ALL = 100_000
LEAST_TURN = 1e-13  # a smaller share of a value is no sign that the function turns


@dataclass(frozen=True)
class Segments:
    """Closed intervals from `low` to `high`, in order within each element, with no float between them.

    Attributes:
        below: the inner quantity's probability below each.
        above: its probability above each.
        first: the function's value at each lower end.
        last: its value at each upper end.
        starts: where each element's segments start, and where the last element's end.
    """

    element: np.ndarray
    low: np.ndarray
    high: np.ndarray
    below: np.ndarray
    above: np.ndarray
    first: np.ndarray
    last: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, inner: Marginal, outer: Outer) -> Segments:
        """Raises Declined if the function is undefined somewhere, or has too many pieces."""
        ranges = _Ranges.whole(inner)
        ranges = ranges.cut_before(*_breaks(outer, ranges))
        ranges = ranges.cut_before(*_turning_points(outer, ranges))
        element, low, high = ranges.element, ranges.low, ranges.high
        starts = np.searchsorted(element, np.arange(inner.size + 1))
        below = inner.flat_below(low, element)
        above = inner.flat_sf(high, element)
        below[starts[:-1]] = above[starts[1:] - 1] = 0.0  # the far tails go with the segments at the ends
        return cls(element, low, high, below, above, outer(low, element), outer(high, element), starts)

    @property
    def masses(self) -> np.ndarray:
        """From whichever tail is the smaller, so that a small probability keeps its digits."""
        is_first = np.diff(self.element, prepend=-1) > 0
        is_last = np.roll(is_first, -1)
        up_to_high = np.where(is_last, 1.0, np.roll(self.below, -1))
        from_low = np.where(is_first, 1.0, np.roll(self.above, 1))
        return np.maximum(
            np.where(self.below < self.above, up_to_high - self.below, from_low - self.above), 0
        )

    @property
    def level(self) -> np.ndarray:
        return self.first == self.last


def tail_of(inner: Marginal) -> float:
    return TAIL if inner.error else EXACT_TAIL


@dataclass(frozen=True)
class _Ranges:
    """Intervals of the inner quantity, with a typical value and a scale for each element."""

    element: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def whole(cls, inner: Marginal) -> _Ranges:
        every = np.arange(inner.size)
        levels = np.array([tail_of(inner), *special.ndtr([-1, 0, 1]), 1 - tail_of(inner)])
        quantiles = inner.flat_ppf(np.repeat(levels, inner.size), np.tile(every, len(levels)))
        low, left, centre, right, high = np.nan_to_num(quantiles).reshape(len(levels), -1)
        scale = np.where(right > left, right - left, np.maximum(high - low, np.finfo(float).tiny))
        return cls(every, low, high, centre, scale)

    def points(self) -> np.ndarray:
        """A row for each interval: evenly spaced near the centre, and by ratios far from it."""
        centre, scale = self.centre[self.element, None], self.scale[self.element, None]
        low, high = self.low[:, None], self.high[:, None]
        first, last = np.arcsinh((low - centre) / scale), np.arcsinh((high - centre) / scale)
        inside = centre + scale * np.sinh(first + (last - first) * SHARES[1:-1])
        return np.hstack([low, inside.clip(low, high), high])

    def cut_before(self, element: np.ndarray, x: np.ndarray) -> _Ranges:
        ends = self.high[np.diff(self.element, append=-1) != 0]
        starts = np.column_stack([np.append(self.element, element), np.append(self.low, x)])
        element, low = np.unique(starts, axis=0).T
        element = element.astype(int)
        is_last = np.diff(element, append=-1) != 0
        high = np.where(is_last, ends[element], np.nextafter(np.roll(low, -1), -np.inf))
        return _Ranges(element, low, high, self.centre, self.scale)


def _breaks(outer: Outer, ranges: _Ranges) -> tuple[np.ndarray, np.ndarray]:
    """The elements and the first floats of new branches, given one range for each element."""
    found = changes(outer.branches, ranges.points(), min(MOST_PER_ELEMENT * len(ranges.element), MOST_IN_ALL))
    if found is None:
        raise Declined("it has too many jumps")
    return found


def _turning_points(outer: Outer, ranges: _Ranges) -> tuple[np.ndarray, np.ndarray]:
    """The elements and places of the function's extremes within some smooth pieces."""
    points = ranges.points()
    values = outer(points, ranges.element[:, None])
    if np.isnan(values[:, 1:-1]).any():
        raise Declined("it is undefined for some values of the variables")
    steps = np.diff(values, axis=1)
    piece, cell = np.nonzero(np.abs(steps) > LEAST_TURN * np.abs(values[:, 1:]))
    slope = np.sign(steps[piece, cell])
    turns = np.flatnonzero((piece[1:] == piece[:-1]) & (slope[1:] != slope[:-1]))
    piece, sign = piece[turns], slope[turns + 1]
    element = ranges.element[piece]
    if not len(turns):
        return element, np.zeros(0)
    if np.bincount(piece).max() > MOST_TURNS:
        raise Declined("it rises and falls too often")
    bracket = points[piece, cell[turns]], points[piece, cell[turns] + 1], points[piece, cell[turns + 1] + 1]
    found = find_minimum(lambda x, rows, sign: sign * outer(x, rows), bracket, args=(element, sign))
    return element, np.where(np.isfinite(found.x), found.x, bracket[1])
