"""Promising places from which to go uphill."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import signal
from scipy.spatial import KDTree
from scipy.stats import qmc

from .newton import LogDensityOfPoints, possible
from .space import SearchSpace

MOST_NEIGHBOURS = 8  # that a scattered point must stand above
LEAST_PROMINENCE = 0.3  # of a peak over the dips beside it, in log-density
PROMINENCE_PER_DEPTH = 1e-3  # and this much more for each unit below the top, where rounding is coarser
NOISY_DEPTH = 1e12  # so far down, rounding makes peaks of its own
NOISY_PEAKS_KEPT = 3  # enough to lead to any true one
FEW_PEAKS = 6  # with no more than this, a line needs no finer scan
RESOLVED_GROWTH = 1.05  # a scan is fine enough once a finer one finds hardly more peaks
REFINEMENT = 4
POINTS_PER_COUNT = 5  # a line has three grids, and landmarks of either sign
LOWEST = -1e300  # stands for −inf where differences are taken


def scattered_peaks(log_density: LogDensityOfPoints, space: SearchSpace, count: int, most: int) -> np.ndarray:
    """The highest of the evenly scattered points that stand above their neighbours. For few dimensions."""
    shares = qmc.Halton(space.dimension, rng=0).random(count)
    shares[0] = 0.5
    nearest = min(2 * space.dimension, MOST_NEIGHBOURS)
    neighbours = KDTree(shares).query(shares, 1 + nearest)[1]
    starts = []
    for points in (space.over_prior(shares), space.over_all_scales(shares)):
        values = possible(log_density(points))
        peaks = np.flatnonzero(np.isfinite(values) & (values >= values[neighbours].max(axis=1)))
        starts.append(points[peaks[np.argsort(-values[peaks])[:most]]])
    return np.concatenate(starts)


def mirror_images(point: np.ndarray) -> np.ndarray:
    """The point with signs flipped and coordinates swapped in every way. For few dimensions."""
    dimension = len(point)
    signs = np.array(list(itertools.product((1, -1), repeat=dimension)))
    swapped = point[list(itertools.permutations(range(dimension)))]
    images = np.unique((swapped[:, None] * signs).reshape(-1, dimension), axis=0)
    return images[(images != point).any(axis=1)]


class LineScan(NamedTuple):
    """The peaks on a line, highest first, and whether the scan was fine enough to show them all."""

    peaks: np.ndarray
    log_densities: np.ndarray
    resolved: bool


def scan_line(
    log_density: LogDensityOfPoints, space: SearchSpace, point: np.ndarray, axis: int, count: int, most: float
) -> LineScan:
    """The other peaks along an axis through a point, scanned ever finer while more of them appear."""
    seen = FEW_PEAKS
    while True:
        landmarks = np.concatenate([space.landmarks(axis, count), [point[axis], -point[axis]]])
        places = _places(space, point[axis], axis, count, landmarks)
        points = np.where(np.arange(len(point)) == axis, places[:, None], point)
        values = np.maximum(possible(log_density(points)), LOWEST)
        peaks = prominent_peaks(values)
        peaks = peaks[np.argsort(-values[peaks])]
        clear = np.count_nonzero(values[peaks] > values.max() - NOISY_DEPTH)
        peaks = peaks[: clear + NOISY_PEAKS_KEPT]
        peaks = peaks[places[peaks] != point[axis]]
        resolved = len(peaks) <= RESOLVED_GROWTH * seen
        count *= REFINEMENT
        if resolved or count > most:
            return LineScan(points[peaks], values[peaks], resolved)
        seen = len(peaks)


def _places(space: SearchSpace, here: float, axis: int, count: int, landmarks: np.ndarray) -> np.ndarray:
    shares = (np.arange(count)[:, None] + 0.5) / count
    all_scales = space.over_all_scales(shares)[:, axis]
    nearby = here + all_scales / 100
    return np.unique(np.concatenate([space.over_prior(shares)[:, axis], all_scales, nearby, landmarks]))


def prominent_peaks(values: np.ndarray) -> np.ndarray:
    """The places that stand clear, by more than rounding, of a dip on either side."""
    values = np.maximum(values, LOWEST)
    needed = LEAST_PROMINENCE + PROMINENCE_PER_DEPTH * (values.max() - values)
    return signal.find_peaks(values, prominence=needed)[0]
