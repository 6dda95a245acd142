"""The marginal of a function of one quantity whose own marginal is known."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import special

from bayes_pp.conjugacy.elements import Moments
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.rows import segments as entries_of
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.marginals.composed import quantiles_between
from bayes_pp.posterior.marginals.roots import least_float
from bayes_pp.posterior.marginals.tabulated import Tabulated
from bayes_pp.posterior.quadrature.rules import LEAST_ERROR

from .outer import Outer
from .segments import Segments, tail_of

LEAST_ATOM = 1e-12  # a segment that is a single float has a smaller probability, unless it is an atom
DIFFERENCE_STEP = 1e-6  # of the distance over which the function is smooth
GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(12)
MOST_HALVINGS = 30
MOST_CELLS_PER_SEGMENT = 64
# On a mean, in standard deviations, and on a variance, relative to itself: for each cell, and in all.
CELL_TOLERANCE = 1e-7
MOMENT_TOLERANCE = 1e-4


def transformed(inner: Marginal, outer: Outer, on_grid: Callable[[], Moments]) -> Marginal:
    """Raises Declined if the function cannot be followed. `on_grid` gives its moments another way."""
    if isinstance(inner, Tabulated):
        values = outer(inner.values, np.arange(inner.size)[:, None])
        return Tabulated.of_atoms(inner.shape, values, inner.chances, inner.error)
    segments = Segments.of(inner, outer)
    if not segments.level.all():
        if inner.discrete:
            raise Declined("it takes too many values")
        return Transformed(inner, outer, segments, on_grid)
    place = segments.element, np.arange(len(segments.element)) - segments.starts[segments.element]
    values = np.repeat(segments.first[segments.starts[:-1], None], place[1].max() + 1, axis=1)
    values[place] = segments.first
    chances = np.zeros(values.shape)
    chances[place] = segments.masses
    return Tabulated.of_atoms(inner.shape, values, chances, inner.error)


class Transformed(Marginal):
    """Each probability is a sum of the inner marginal's, over the function's monotone segments."""

    def __init__(
        self, inner: Marginal, outer: Outer, segments: Segments, on_grid: Callable[[], Moments]
    ) -> None:
        self._on_grid = on_grid
        self.shape = inner.shape
        self.error = max(inner.error, LEAST_ERROR)
        self._inner = inner
        self._outer = outer
        self._segments = segments
        self._masses = segments.masses
        self._least = np.fmin(segments.first, segments.last)
        self._most = np.fmax(segments.first, segments.last)

    @property
    def has_atoms(self) -> bool:
        return self._inner.has_atoms or bool((self._masses[self._segments.level] > LEAST_ATOM).any())

    def _pairs(self, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The number of each question with that of each segment of its element."""
        segment, starts = entries_of(self._segments.starts, elements)
        return np.repeat(np.arange(len(elements)), np.diff(starts)), segment

    def _crossing(self, y: np.ndarray, segment: np.ndarray) -> np.ndarray:
        """In each segment, the first float at which (function ≤ y) is no longer as at the lower end."""
        element = self._segments.element[segment]
        rising = (self._segments.last > self._segments.first)[segment]

        def changed(x: np.ndarray, k: np.ndarray) -> np.ndarray:
            return (self._outer(x, element[k]) > y[k]) == rising[k]

        return least_float(changed, self._segments.low[segment], self._segments.high[segment])

    def _tail(self, y: np.ndarray, elements: np.ndarray, upper: bool) -> np.ndarray:
        segments = self._segments
        question, segment = self._pairs(elements)
        y = y[question]
        masses = np.where(
            y < self._least[segment] if upper else y >= self._most[segment], self._masses[segment], 0
        )
        crossed = np.flatnonzero((y >= self._least[segment]) & (y < self._most[segment]))
        if crossed.size:
            segment = segment[crossed]
            x = self._crossing(y[crossed], segment)
            before = self._inner.flat_below(x, segments.element[segment]) - segments.below[segment]
            after = self._inner.flat_at_least(x, segments.element[segment]) - segments.above[segment]
            rising = (segments.last > segments.first)[segment]
            masses[crossed] = np.where(rising == upper, after, before).clip(0, self._masses[segment])
        return np.bincount(question, masses, len(elements))

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail(x, elements, upper=False)

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail(x, elements, upper=True)

    def flat_point_mass(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        if not self.has_atoms:
            return np.zeros(len(x))
        step = self.flat_cdf(x, elements) - self.flat_below(x, elements)
        return np.where(step > LEAST_ATOM, step, 0.0)

    def flat_pdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        question, segment = self._pairs(elements)
        crossed = (x[question] > self._least[segment]) & (x[question] < self._most[segment])
        question, segment = question[crossed], segment[crossed]
        if not len(question):
            return np.zeros(len(x))
        element = self._segments.element[segment]
        root = self._crossing(x[question], segment)
        room = np.minimum(root - self._segments.low[segment], self._segments.high[segment] - root)
        density = self._inner.flat_pdf(root, element)
        step = DIFFERENCE_STEP * np.minimum(room, 1 / density)
        ends = root + np.array([[-1], [1]]) * np.maximum(step, np.spacing(np.abs(root)) / DIFFERENCE_STEP)
        slope = np.diff(self._outer(ends, element), axis=0)[0] / np.diff(ends, axis=0)[0]
        return np.bincount(question, density / np.abs(slope), len(x))

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        segments = self._segments
        values = np.column_stack([segments.first, segments.last]).ravel()
        steps = np.diff(values, append=values[-1])
        steps[2 * segments.starts[1:] - 1] = 0
        rising = np.minimum.reduceat(steps, 2 * segments.starts[:-1]) >= 0
        falling = (np.maximum.reduceat(steps, 2 * segments.starts[:-1]) <= 0) & (not self._inner.has_atoms)
        monotone = (rising | falling)[elements]
        result = np.empty(len(q))
        if monotone.any():
            own = elements[monotone]
            x = self._inner.flat_ppf(np.where(rising[own], q[monotone], 1 - q[monotone]), own)
            result[monotone] = self._outer(x, own)
        searched = ~monotone | np.isnan(result)
        if searched.any():
            own = elements[searched]
            least = np.fmin.reduceat(self._least, segments.starts[:-1])[own]
            most = np.fmax.reduceat(self._most, segments.starts[:-1])[own]
            result[searched] = quantiles_between(self, q[searched], own, least, most)
        return result

    def flat_moments(self) -> Moments:
        """A grid follows the far tails, so it is asked for the moments that depend on them."""
        mean, variance = self._moments_of_segments()
        if np.isnan(variance).any():
            with suppress(Declined, NoExactPosterior, TooLarge):
                return self._on_grid()
        return mean, variance

    def _moments_of_segments(self) -> Moments:
        segments = self._segments
        every = np.arange(self.size)
        centre = np.nan_to_num(self._outer(self._inner.flat_ppf(np.full(self.size, 0.5), every), every))
        sums, errors = self._sums_about(centre)
        variance = np.maximum(sums[1] - sums[0] ** 2, 0)
        # The far tails are left out, so what the function does at their start must not matter.
        ends = np.stack([segments.first[segments.starts[:-1]], segments.last[segments.starts[1:] - 1]])
        errors += tail_of(self._inner) * _powers(np.abs(ends - centre).max(axis=0))
        has_mean = errors[0] <= MOMENT_TOLERANCE * np.maximum(np.sqrt(variance), np.spacing(np.abs(centre)))
        has_mean &= (errors[1] <= MOMENT_TOLERANCE * variance) | (
            errors[0] <= MOMENT_TOLERANCE * np.abs(sums[0])
        )
        has_variance = has_mean & (errors[1] <= MOMENT_TOLERANCE * variance)
        # A bounded function has both moments, even if it is so nearly constant that they are mostly error.
        low, high = self._outer.expr.bounds
        if np.isfinite(high - low):
            settled = (errors <= CELL_TOLERANCE * _powers(np.array([high - low]))).all(axis=0)
            has_mean |= settled
            has_variance |= settled
        return np.where(has_mean, centre + sums[0], np.nan), np.where(has_variance, variance, np.nan)

    def _sums_about(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first two moments about a centre, and their errors, by adaptive quadrature in the score."""
        segments = self._segments
        level = segments.level
        deviations = segments.first[level] - centre[segments.element[level]]
        sums = self._by_element(segments.element[level], self._masses[level] * _powers(deviations))

        segment = np.flatnonzero(~level)
        most_cells = MOST_CELLS_PER_SEGMENT * len(segment)
        low = special.ndtri(np.maximum(segments.below[segment], tail_of(self._inner)))
        high = -special.ndtri(np.maximum(segments.above[segment], tail_of(self._inner)))
        cells = np.stack([low, np.maximum(high, low)])
        coarse = self._integrals(segment, cells, centre)
        errors = np.zeros(sums.shape)
        for halvings in range(MOST_HALVINGS + 1):
            middle = cells.mean(axis=0)
            halves = np.hstack([np.stack([cells[0], middle]), np.stack([middle, cells[1]])])
            parts = self._integrals(np.tile(segment, 2), halves, centre)
            fine = parts.reshape(2, 2, -1).sum(axis=1)
            element = segments.element[segment]
            scale = np.sqrt((sums + self._by_element(element, fine))[1])
            done = (np.abs(fine - coarse) <= CELL_TOLERANCE * _powers(scale[element])).all(axis=0)
            done |= halvings == MOST_HALVINGS or len(segment) > most_cells
            sums += self._by_element(element[done], fine[:, done])
            errors += self._by_element(element[done], np.abs(fine - coarse)[:, done])
            if done.all():
                break
            going = np.tile(~done, 2)
            segment, cells, coarse = np.tile(segment, 2)[going], halves[:, going], parts[:, going]
        return sums, errors

    def _integrals(self, segment: np.ndarray, cells: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Gauss-Legendre sums of the deviation and its square, over some intervals of the inner score."""
        half_widths = (cells[1] - cells[0])[:, None] / 2
        scores = cells.mean(axis=0)[:, None] + half_widths * GAUSS_NODES
        element = self._segments.element[segment, None]
        x = self._inner.flat_ppf(special.ndtr(scores).ravel(), np.repeat(element, len(GAUSS_NODES)))
        x = x.reshape(scores.shape).clip(
            self._segments.low[segment, None], self._segments.high[segment, None]
        )
        weights = half_widths * GAUSS_WEIGHTS * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        terms = weights * _powers(self._outer(x, element) - centre[element])
        return np.where(weights > 0, terms, 0.0).sum(axis=-1)

    def _by_element(self, element: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(element, row, self.size) for row in rows], dtype=float)


def _powers(x: np.ndarray) -> np.ndarray:
    return np.stack([x, x**2])
