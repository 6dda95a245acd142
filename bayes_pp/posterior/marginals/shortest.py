"""The shortest interval that holds a given probability. It is fixed by the probability left below it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize.elementwise import find_root

if TYPE_CHECKING:
    from .base import Marginal

# The probability below the interval is scanned first, since with several modes the length has several minima.
SCAN_POINTS = 101
FEWEST_SCAN_POINTS = 9
SCAN_WORK = 2_000  # scan points × elements
NEAR_END = 1e-6  # of the scan; the density is often zero or infinite at the end itself
ZOOMS = 3  # each narrows the scan about fiftyfold
SLACK = 1e-12  # so that rounding does not push an interval's end on to the next atom


def shortest_interval(marginal: Marginal, prob: float) -> np.ndarray:
    """The lower ends of all elements, above their upper ends."""
    return _with_atoms(marginal, prob) if marginal.has_atoms else _by_equal_density(marginal, prob)


def _quantiles(marginal: Marginal, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
    q, elements = np.broadcast_arrays(q.clip(0, 1), elements)
    return marginal.flat_ppf(q.ravel(), elements.ravel()).reshape(q.shape)


def _by_equal_density(marginal: Marginal, prob: float) -> np.ndarray:
    """Unless it starts at an end of the support, the shortest interval has the same density at both ends."""

    def ends(below: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return _quantiles(marginal, np.stack([below, below + prob]), elements)

    def imbalance(below: np.ndarray, elements: np.ndarray) -> np.ndarray:
        low, high = marginal.flat_pdf(ends(below, elements).ravel(), np.tile(elements, 2)).reshape(2, -1)
        return np.nan_to_num((high - low) / (high + low))

    every = np.arange(marginal.size)
    count = int(np.clip(SCAN_WORK // marginal.size, FEWEST_SCAN_POINTS, SCAN_POINTS))
    inner = (1 - np.cos(np.linspace(0, np.pi, count))).clip(2 * NEAR_END, 2 - 2 * NEAR_END) / 2
    scan = (1 - prob) * np.concatenate([[0], inner, [1]])
    scanned = ends(scan[:, None], every)
    best = (scanned[1] - scanned[0]).argmin(axis=0)
    scanned = scanned[:, best, every]

    bracket = scan[np.clip(best - 1, 1, count - 1)], scan[np.clip(best + 1, 2, count)]
    root = find_root(imbalance, bracket, args=(every,), tolerances={"xatol": SLACK})
    polished = ends(np.where(root.success, root.x, scan[best]), every)
    return np.where(np.diff(polished, axis=0) <= np.diff(scanned, axis=0), polished, scanned)


def _with_atoms(marginal: Marginal, prob: float) -> np.ndarray:
    """Scan ever finer round the best lower end. Among equally short intervals, the fullest is taken."""
    every = np.arange(marginal.size)
    elements = np.tile(every, SCAN_POINTS)
    centre = np.full(marginal.size, (1 - prob) / 2)
    radius = (1 - prob) / 2
    for _ in range(ZOOMS):
        scan = (centre + radius * np.linspace(-1, 1, SCAN_POINTS)[:, None]).clip(SLACK, 1 - prob + SLACK)
        low = marginal.flat_ppf(scan.ravel(), elements)
        below = marginal.flat_below(low, elements)  # an atom at the lower end counts in full
        high = _quantiles(marginal, below + prob - SLACK, elements)
        held = marginal.flat_cdf(high, elements) - below
        low, high, held = (x.reshape(scan.shape) for x in (low, high, held))
        best = np.lexsort((-held, high - low), axis=0)[0]
        centre = scan[best, every]
        radius *= 2 / (SCAN_POINTS - 1)
    return np.stack([low[best, every], high[best, every]])
