"""The Monte Carlo error of an average over correlated draws, for thousands of series at once.

The estimator is the one behind ArviZ's ESS: Geyer's initial monotone sequence over split chains. ArviZ
loops over elements and does not say how uncertain its estimate is, which a test has to know.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

BLOCKS = 1024  # longer runs are averaged down to about this many values, which keeps their error


class Average(NamedTuple):
    """One entry for each series. A series that never changes has tau, df and r_hat of NaN."""

    value: np.ndarray
    variance: np.ndarray  # of a single draw
    tau: np.ndarray  # autocorrelation time: draws for each independent draw
    df: np.ndarray  # degrees of freedom of the estimate of tau
    r_hat: np.ndarray


def average(series: np.ndarray) -> Average:
    """Summarise an array of shape (chain, draw, series)."""
    chains, draws, count = series.shape
    value = series.mean(axis=(0, 1))
    centred = series - value
    variance = np.einsum("cds,cds->s", centred, centred) / (chains * draws)
    moves = series.max(axis=(0, 1)) > series.min(axis=(0, 1))
    half = draws // 2
    if half < 2:
        return Average(value, variance, *np.full((3, count), np.nan))

    width = max(1, min(chains * draws // BLOCKS, half // 16))
    length = half // width
    blocks = centred[:, : 2 * length * width].reshape(2 * chains, length, width, count).mean(axis=2)
    means = blocks.mean(axis=1)
    between = means.var(axis=0, ddof=1)

    size = fft.next_fast_len(2 * length)
    spectrum = fft.rfft(blocks - means[:, None], size, axis=1)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
    autocovariance = fft.irfft(power, size, axis=0)[: length // 2 * 2] / length
    total = autocovariance[0] + between

    with np.errstate(all="ignore"):
        correlation = 1 - (autocovariance[0] * length / (length - 1) - autocovariance) / total
        correlation[0] = 1
        pairs = np.minimum.accumulate(np.maximum(correlation[0::2] + correlation[1::2], 0))
        block_tau = np.nan_to_num(2 * pairs.sum(axis=0) - 1)
        tau = np.maximum(block_tau * total * width / variance, 0.5)

        # Tau is known only as well as the run has windows of its length, or visits to a rare outcome.
        windows = 2 * chains * length / np.maximum(4 * (pairs > 0).sum(axis=0) - 1, 1)
        squares = blocks**2
        visits = squares.sum(axis=(0, 1)) ** 2 / (squares**2).sum(axis=(0, 1)) / np.maximum(block_tau, 1)
        df = np.maximum(np.fmin(windows, visits), 1)
        r_hat = np.sqrt(1 + between / np.maximum(variance - between, 1e-12 * variance))
    return Average(value, variance, *np.where(moves, [tau, df, r_hat], np.nan))
