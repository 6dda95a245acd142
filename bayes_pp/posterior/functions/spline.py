"""A continuous distribution known through its distribution function at some points."""

from functools import cached_property

import numpy as np
from scipy import interpolate, special
from scipy.optimize.elementwise import find_root

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.marginals.roots import Unbounding

FEWEST_KNOTS = 8
LEAST_RELATIVE_STEP = 1e-14  # between knots that floating point can tell apart
STEEPEST = 3.0  # a cubic rises throughout a cell if its slopes are at most this many times the secant's
SEED_QUANTILES = [0.16, 0.5, 0.84]


class Spline(Marginal):
    """One element, whose normal score is a rising cubic spline on an unbounded scale.

    It has no moments of its own, since they need the far tails, which the grid follows.
    """

    shape = ()

    def __init__(self, x: np.ndarray, masses: np.ndarray, lower: float, upper: float) -> None:
        """`masses` lie before, between and after the sorted values `x`."""
        masses = np.maximum(masses, 0) / masses.sum()
        below = masses.cumsum()[:-1]
        above = masses[::-1].cumsum()[-2::-1]
        scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
        low, middle, high = np.interp(SEED_QUANTILES, below, x)
        self._line = Unbounding(lower, upper, middle, 2 * (high - low))
        z = self._line(x)
        finite = np.isfinite(z) & np.isfinite(scores)
        z, scores = z[finite], scores[finite]
        rising = np.diff(np.maximum.accumulate(z), prepend=-np.inf) > LEAST_RELATIVE_STEP * np.abs(z)
        self._z = z[rising]
        self._scores = np.maximum.accumulate(scores[rising])
        if len(self._z) < FEWEST_KNOTS:
            raise Declined("it varies too little for floating point to resolve")

    @cached_property
    def _spline(self) -> interpolate.CubicHermiteSpline:
        secants = np.pad(np.diff(self._scores) / np.diff(self._z), 1, mode="edge")
        slopes = interpolate.CubicSpline(self._z, self._scores)(self._z, 1)
        slopes = slopes.clip(0, STEEPEST * np.minimum(secants[1:], secants[:-1]))
        return interpolate.CubicHermiteSpline(self._z, self._scores, slopes)

    def _score_at(self, x: np.ndarray) -> np.ndarray:
        z = self._line(x)
        return np.select([z < self._z[0], z > self._z[-1]], [-np.inf, np.inf], self._spline(z))

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return special.ndtr(self._score_at(x))

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return special.ndtr(-self._score_at(x))

    def flat_pdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        score = self._score_at(x)
        slope = self._spline(self._line(x), 1) * self._line.slope(x)
        return np.where(np.isfinite(score), slope * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi), 0.0)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        scores = special.ndtri(q)
        known = scores.clip(self._scores[0], self._scores[-1])
        cell = np.searchsorted(self._scores, known).clip(1, len(self._z) - 1)
        bracket = self._z[cell - 1], self._z[cell]
        root = find_root(lambda z, score: self._spline(z) - score, bracket, args=(known,))
        z = np.where(root.success, root.x, bracket[1])  # rounding can put the root just past a knot
        return self._line.inverse(np.where(np.isfinite(scores), z, scores))


class Bounded(Marginal):
    """One bounded element, from the marginal of its logarithm or log-odds.

    That keeps apart the values next to a bound, which floating point would round on to it.
    """

    shape = ()

    def __init__(self, free: Marginal, line: Unbounding) -> None:
        self._free = free
        self._line = line
        self.error = free.error

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._free.flat_cdf(self._line(x), elements)

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._free.flat_sf(self._line(x), elements)

    def flat_pdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        density = self._free.flat_pdf(self._line(x), elements)
        return np.where(density > 0, density * self._line.slope(x), 0.0)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._line.inverse(self._free.flat_ppf(q, elements))
