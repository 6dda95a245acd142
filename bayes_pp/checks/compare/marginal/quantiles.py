"""What the tests need of a reference: its quantiles, from SciPy's methods or from draws, up to rounding."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

LEVELS = np.array([0.005, 0.025, 0.07, 0.16, 0.31, 0.5, 0.69, 0.84, 0.93, 0.975, 0.995])
LOWER_TAIL, LOWER_SHOULDER, MEDIAN, UPPER_SHOULDER, UPPER_TAIL = range(1, len(LEVELS), 2)

DRAWS_FOR_CUTS = 1000  # any cuts make a valid test, so these are enough to place them
ROUNDING_ULPS = 8  # by which two programs may differ in computing one number
CONSTANT_ULPS = 64  # a wider range is taken for real uncertainty
CANCELLATION_ULPS = 1e5  # what is left when many terms, or large ones, cancel to zero
UNDERFLOW_MARGIN = 1e8  # draws this near the smallest float may have become zero in another program


def precision(*arrays: np.ndarray) -> np.finfo:
    """The coarsest floating-point type among the arrays. Whole numbers are exact."""
    kinds = [np.finfo(array.dtype) for array in arrays if array.dtype.kind == "f"]
    return max(kinds, key=lambda kind: kind.eps, default=np.finfo(float))


@dataclass(frozen=True)
class Quantiles:
    """A distribution at `LEVELS`. The last axis runs over elements."""

    values: np.ndarray
    cuts: np.ndarray  # the edges of the bins, which rounding cannot carry a draw across
    below: np.ndarray  # the probability of a value at or below each cut
    mean: np.ndarray
    sd: np.ndarray

    @property
    def width(self) -> np.ndarray:
        """Of the middle 68%."""
        return self.values[UPPER_SHOULDER] - self.values[LOWER_SHOULDER]

    def __getitem__(self, elements: slice) -> "Quantiles":
        return Quantiles(*(getattr(self, field.name)[..., elements] for field in fields(self)))


def cuts_at(values: np.ndarray, kind: np.finfo) -> np.ndarray:
    """Just above each quantile, so that a value with a probability of its own falls on one side of it.

    The first is just below, which sets rare low outcomes apart as the last does rare high ones.
    """
    underflow = float(kind.tiny) * UNDERFLOW_MARGIN
    margin = ROUNDING_ULPS * float(kind.eps) * np.abs(np.nan_to_num(values)) + underflow
    margin[0] *= -1
    return np.maximum.accumulate(values + margin, axis=0)


def pooled_quantiles(sets: Sequence[np.ndarray]) -> np.ndarray:
    """The quantiles of some sets of (element, ...) draws taken together: (level, element)."""
    rows = [draws.reshape(len(draws), -1) for draws in sets]
    # An odd step cannot fall in with a chain that alternates.
    thinned = [row[:, :: row.shape[1] // DRAWS_FOR_CUTS | 1] for row in rows]
    pooled = np.sort(np.concatenate(thinned, axis=1, dtype=float))
    return pooled[:, (LEVELS * pooled.shape[1]).astype(int)].T.copy()


def constants_among(draws: np.ndarray) -> np.ndarray:
    """The value of each element of (chain, draw, element) that varies only by rounding; NaN for the rest."""
    eps = precision(draws).eps
    lowest = draws.min(axis=(0, 1)).astype(float)
    highest = draws.max(axis=(0, 1)).astype(float)
    constants = _constant_between(lowest, highest, eps)
    for i in np.flatnonzero(np.maximum(-lowest, highest) < CANCELLATION_ULPS * eps):
        # Terms that cancel leave the same few values again and again, as a small variable does not.
        moves = np.count_nonzero(np.diff(draws[..., i]))
        if len(np.unique(draws[..., i])) < moves / 2:
            constants[i] = 0.0
    return constants


@np.errstate(invalid="ignore")
def _constant_between(lowest: np.ndarray, highest: np.ndarray, eps: Any) -> np.ndarray:
    size = np.maximum(np.abs(lowest), np.abs(highest))
    narrow = (highest - lowest <= CONSTANT_ULPS * eps * size) & np.isfinite(size)
    return np.where(narrow, (lowest + highest) / 2, np.nan)


def snapped(draws: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """The draws, with those that match their element's constant in half their digits set equal to it."""
    if draws.dtype.kind != "f" or np.isnan(constants).all():
        return draws
    allowed = np.sqrt(precision(draws).eps) * np.where(constants == 0, 1, np.abs(constants))
    return np.where(np.abs(draws - constants) <= allowed, constants, draws)


class Known:
    """A reference with SciPy's methods. Its quantiles can be costly, so one of these serves many runs.

    `error` is how far it may be off, in its own standard deviations.
    """

    @np.errstate(all="ignore")
    def __init__(self, name: str, distribution: Any, shape: tuple[int, ...], error: float = 0.0) -> None:
        if not all(hasattr(distribution, method) for method in ("ppf", "cdf", "mean", "std")):
            raise ValueError(f"the reference for {name!r} must be a frozen univariate SciPy distribution")
        mean = np.asarray(distribution.mean())
        is_shared_by_all = mean.ndim == 0 and not hasattr(distribution, "shape")
        if mean.shape != shape and not is_shared_by_all:
            raise ValueError(
                f"the draws of {name!r} have shape {shape} after (chain, draw), but its reference has shape "
                f"{mean.shape}"
            )
        self.distribution = distribution
        self.shape = shape
        self.error = error
        self.discrete = bool(getattr(distribution, "discrete", hasattr(distribution, "pmf")))

        levels = LEVELS.reshape(-1, *[1] * len(shape))
        values = np.broadcast_to(distribution.ppf(levels), (len(LEVELS), *shape))
        values = values.reshape(len(LEVELS), -1).astype(float)
        if np.isnan(values).any():
            raise ValueError(f"the reference for {name!r} has invalid parameters")
        self.mean = np.broadcast_to(mean, shape).ravel().astype(float)
        sd = np.broadcast_to(distribution.std(), shape).ravel().astype(float)
        self.constants = _constant_between(self.mean - sd, self.mean + sd, np.finfo(float).eps)
        varies = np.isnan(self.constants)
        self.sd = np.where(varies, sd, 0.0)
        self.values = np.where(varies, values, self.constants)  # at `LEVELS`
        self._quantiles: dict[np.dtype, Quantiles] = {}

    def quantiles(self, kind: np.finfo) -> Quantiles:
        """With cuts for draws of this floating-point type."""
        if kind.dtype not in self._quantiles:
            cuts = cuts_at(self.values, kind)
            below = np.maximum.accumulate(self.cdf(cuts))
            self._quantiles[kind.dtype] = Quantiles(self.values, cuts, below, self.mean, self.sd)
        return self._quantiles[kind.dtype]

    @np.errstate(all="ignore")
    def cdf(self, points: np.ndarray) -> np.ndarray:
        """At (point, element)."""
        below = self.distribution.cdf(points.reshape(-1, *self.shape)).reshape(points.shape)
        return np.where(np.isnan(self.constants), np.clip(below, 0, 1), points >= self.constants)

    def outside(self, lowest: np.ndarray, highest: np.ndarray, kind: np.finfo) -> np.ndarray:
        """P(X <= lowest) and P(X >= highest), allowing for rounding and for the reference's own error."""
        ends = np.clip(np.stack([lowest, highest]).astype(float), kind.min / 2, kind.max / 2)
        own_error = 0.0 if self.discrete else self.error * self.quantiles(kind).width
        margin = ROUNDING_ULPS * float(kind.eps) * np.abs(ends) + float(kind.tiny) + own_error
        below = self.cdf(ends + margin * [[1], [-1]])
        return np.stack([below[0], 1 - below[1]])
