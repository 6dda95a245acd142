"""Draws reduced to block averages, and the Monte Carlo error of an average, for many elements at once.

The estimator is the one behind ArviZ's ESS: Geyer's initial monotone sequence over split chains. ArviZ
loops over elements and does not say how uncertain its estimate is, which a test has to know.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

BLOCKS = 800  # longer runs are averaged down to about this many values, which keeps their error
FEWEST_BLOCKS_A_CHAIN = 32  # enough to show the autocorrelation within each half
LARGEST_VALUE = 1e140  # sums of squares of such values do not overflow
LEAST_TIME = 0.5  # antithetic chains get credit for at most twice their length
ENDLESS = 1e30  # the number of draws that a known probability is worth
NO_VARIANCE = 1e-10  # of a statistic that is of order one if it changes at all


class Mixing(NamedTuple):
    """How well some statistics mix. All three are NaN for one that never changed."""

    time: np.ndarray  # the autocorrelation time: how many draws are worth one independent draw
    df: np.ndarray  # the degrees of freedom of that estimate
    r_hat: np.ndarray


class Chains:
    """Some elements' draws, with the element first in every array so that NumPy's inner loops are long."""

    def __init__(self, draws: np.ndarray) -> None:
        chains, length, elements = draws.shape
        values = np.array(draws.transpose(2, 0, 1), dtype=float, order="C")
        lowest = values.min(axis=(1, 2))
        highest = values.max(axis=(1, 2))
        self.invalid = np.isnan(lowest)
        self.constant = lowest == highest
        self.finite = (lowest > -LARGEST_VALUE) & (highest < LARGEST_VALUE)
        if not self.finite.all():
            np.clip(np.nan_to_num(values, copy=False), -LARGEST_VALUE, LARGEST_VALUE, out=values)
        self.values = values
        self.mean = np.where(self.constant, values[:, 0, 0], values.mean(axis=(1, 2)))
        deviations = values.reshape(elements, -1) - self.mean[:, None]
        self.sd = np.sqrt(np.vecdot(deviations, deviations) / (chains * length))

        halves = min(length, 2)
        self.width = max(1, min(chains * length // BLOCKS, length // FEWEST_BLOCKS_A_CHAIN))
        self._half_chains = halves * chains
        self._blocks_a_half = length // halves // self.width
        used = halves * self._blocks_a_half * self.width
        self.size = chains * used
        blocks = values[..., -used:].reshape(elements, -1, self.width)
        self._by_block = np.ascontiguousarray(blocks.swapaxes(1, 2))

    def standardised(self) -> np.ndarray:
        """The average of each block, in sds from the mean: (element, block)."""
        centred = self._by_block.mean(axis=1) - self.mean[:, None]
        return (centred / np.where(self.sd > 0, self.sd, np.inf)[:, None]).astype(np.float32)

    def counts_below(self, cuts: np.ndarray) -> np.ndarray:
        """How many draws of each block are at or below each of (cut, element): (element, cut, block)."""
        kind = np.min_scalar_type(self.width)
        counts = [
            (self._by_block <= cut[:, None, None]).view(np.uint8).sum(axis=1, dtype=kind) for cut in cuts
        ]
        return np.stack(counts, axis=1)

    def mixing_of_mean(self) -> Mixing:
        return self.mixing(self.standardised(), (self.sd > 0).astype(float))

    @np.errstate(all="ignore")
    def mixing(self, averages: np.ndarray, variance: np.ndarray) -> Mixing:
        """`averages` is (..., block), and `variance` that of each statistic in a single draw."""
        length = self._blocks_a_half
        if length < 2:
            return Mixing(*np.full((3, *variance.shape), np.nan))
        centred = averages - averages.mean(axis=-1, keepdims=True)
        halves = centred.reshape(*variance.shape, self._half_chains, length)
        between = halves.mean(axis=-1).var(axis=-1, ddof=1)
        autocovariance = _autocovariance(halves)
        total = autocovariance[..., 0] + between

        unbiased_within = autocovariance[..., :1] * length / (length - 1)
        pairs = _initial_monotone_sequence(1 - (unbiased_within - autocovariance) / total[..., None])
        time_in_blocks = np.nan_to_num(2 * pairs.sum(axis=-1) - 1)
        time = np.maximum(time_in_blocks * total * self.width / variance, LEAST_TIME)

        # The time is known only as well as the run has windows of its length, or visits to a rare outcome.
        window = np.maximum(4 * (pairs > 0).sum(axis=-1) - 1, 1)
        windows = self._half_chains * length / window
        squares = centred**2
        visits = squares.sum(axis=-1) ** 2 / np.vecdot(squares, squares) / np.maximum(time_in_blocks, 1)
        df = np.maximum(np.fmin(windows, visits), 1)

        r_hat = np.sqrt(1 + between / np.maximum(variance - between, NO_VARIANCE * variance))
        return Mixing(*np.where(variance > NO_VARIANCE, [time, df, r_hat], np.nan))


def _autocovariance(halves: np.ndarray) -> np.ndarray:
    """At an even number of lags, averaged over (..., half chain, block)."""
    length = halves.shape[-1]
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(halves - halves.mean(axis=-1, keepdims=True), padded)
    power = (np.abs(spectrum) ** 2).mean(axis=-2)
    return fft.irfft(power, padded)[..., : length // 2 * 2] / length


def _initial_monotone_sequence(correlation: np.ndarray) -> np.ndarray:
    """Geyer's sums of neighbouring autocorrelations, made positive and falling."""
    correlation[..., 0] = 1
    pairs = np.maximum(correlation[..., 0::2] + correlation[..., 1::2], 0)
    return np.minimum.accumulate(pairs, axis=-1)


def effective_size(draws: np.ndarray) -> np.ndarray:
    """The effective sample size for the mean of each series in (..., chain, draw); NaN for a constant one."""
    *leading, chains, length = draws.shape
    series = Chains(draws.reshape(-1, chains, length).transpose(1, 2, 0))
    return (chains * length / series.mixing_of_mean().time).reshape(leading)


class Average(NamedTuple):
    """The average of a statistic over `size` draws, each of which has this `variance`."""

    mean: np.ndarray
    variance: np.ndarray
    size: float
    time: np.ndarray | float
    df: np.ndarray | float

    @classmethod
    def of(cls, draws: np.ndarray, least_time: np.ndarray | float = LEAST_TIME) -> "Average":
        """Of each statistic in (chain, draw, statistic). `least_time` also serves one that never changed."""
        chains = Chains(draws)
        mixing = chains.mixing_of_mean()
        time = np.fmax(mixing.time, least_time)
        df = np.fmin(mixing.df, degrees_of_freedom(chains.size / time))
        return cls(chains.mean, chains.sd**2, chains.size, time, df)

    @classmethod
    def exact_share(cls, probability: np.ndarray) -> "Average":
        """Of an event whose probability is known."""
        return cls(probability, probability * (1 - probability), size=ENDLESS, time=1.0, df=ENDLESS)


def degrees_of_freedom(ess: np.ndarray) -> np.ndarray:
    """About those of an autocorrelation time, whose estimate sums lags over a window of four times it."""
    return np.maximum(ess / 4, 1)


@np.errstate(all="ignore")
def difference_test(mine: Average, theirs: Average, negligible: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The z and two-sided p-value of the difference between two averages, less what is `negligible`."""
    pooled = np.average([mine.variance, theirs.variance], axis=0, weights=[mine.size, theirs.size])
    errors = [np.maximum(side.variance, pooled) * side.time / side.size for side in (mine, theirs)]
    df = welch_df(errors[0], mine.df, errors[1], theirs.df)
    return t_test(shrunk(mine.mean - theirs.mean, negligible), errors[0] + errors[1], df)


def shrunk(difference: np.ndarray, negligible: float) -> np.ndarray:
    return np.sign(difference) * np.maximum(np.abs(difference) - negligible, 0)


@np.errstate(invalid="ignore")
def welch_df(
    variance: np.ndarray, df: np.ndarray | float, other_variance: np.ndarray, other_df: np.ndarray | float
) -> np.ndarray:
    """The degrees of freedom of a sum of two estimated variances."""
    return (variance + other_variance) ** 2 / (variance**2 / df + other_variance**2 / other_df)


def t_test(difference: np.ndarray, variance: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The z and two-sided p-value. A difference whose error is unknown counts as none."""
    z = np.nan_to_num(difference / np.sqrt(variance))
    return z, 2 * special.stdtr(np.nan_to_num(df, nan=1.0), -np.abs(z))
