"""Draws reduced to block averages, and the Monte Carlo error of an average, for many elements at once.

The estimator is the one behind ArviZ's ESS: Geyer's initial monotone sequence over split chains. ArviZ
loops over elements and does not say how uncertain its estimate is, which a test has to know.
"""

import numpy as np
from scipy import fft

BLOCKS = 800  # longer runs are averaged down to about this many values, which keeps their error


class Chains:
    """Some elements' draws, with the element first in every array so that NumPy's inner loops are long."""

    def __init__(self, draws: np.ndarray) -> None:
        chains, length, count = draws.shape
        self.values = x = np.array(draws.transpose(2, 0, 1), dtype=float, order="C")
        self.low, self.high = x.min(axis=(1, 2)), x.max(axis=(1, 2))
        self.invalid = np.isnan(self.low)
        self.constant = self.low == self.high
        if not np.all((self.low > -1e140) & (self.high < 1e140)):
            np.clip(np.nan_to_num(x, copy=False), -1e140, 1e140, out=x)
        self.mean = np.where(self.constant, self.low, x.mean(axis=(1, 2)))
        deviations = x.reshape(count, -1) - self.mean[:, None]
        self.sd = np.sqrt(np.vecdot(deviations, deviations) / (chains * length))

        halves = min(length, 2)
        self.width = max(1, min(chains * length // BLOCKS, length // 32))
        self.blocks = (halves * chains, length // halves // self.width)
        used = halves * self.blocks[1] * self.width
        self.size = chains * used
        self._by_block = np.ascontiguousarray(x[..., -used:].reshape(count, -1, self.width).swapaxes(1, 2))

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

    def mixing(self, averages: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The autocorrelation time of some statistics, the degrees of freedom of that estimate, and R-hat.

        `averages` is (..., block), and `variance` that of a single draw. All three are NaN for a statistic
        that never changed.
        """
        halves, length = self.blocks
        if length < 2:
            return np.full((3, *variance.shape), np.nan)
        centred = averages - averages.mean(axis=-1, keepdims=True)
        blocks = centred.reshape(*variance.shape, halves, length)
        means = blocks.mean(axis=-1, keepdims=True)
        between = means.var(axis=-2, ddof=1)

        size = fft.next_fast_len(2 * length, real=True)
        power = (np.abs(fft.rfft(blocks - means, size)) ** 2).mean(axis=-2)
        autocovariance = fft.irfft(power, size)[..., : length // 2 * 2] / length
        within = autocovariance[..., :1]

        with np.errstate(all="ignore"):
            correlation = 1 - (within * length / (length - 1) - autocovariance) / (within + between)
            correlation[..., 0] = 1
            pairs = np.maximum(correlation[..., 0::2] + correlation[..., 1::2], 0)
            pairs = np.minimum.accumulate(pairs, axis=-1)
            block_tau = np.nan_to_num(2 * pairs.sum(axis=-1) - 1)
            within, between = within[..., 0], between[..., 0]
            tau = np.maximum(block_tau * (within + between) * self.width / variance, 0.5)

            # Tau is known only as well as the run has windows of its length, or visits to a rare outcome.
            windows = halves * length / np.maximum(4 * (pairs > 0).sum(axis=-1) - 1, 1)
            squares = centred**2
            visits = squares.sum(axis=-1) ** 2 / np.vecdot(squares, squares) / np.maximum(block_tau, 1)
            df = np.maximum(np.fmin(windows, visits), 1)
            r_hat = np.sqrt(1 + between / np.maximum(variance - between, 1e-12 * variance))
        return np.where(variance > 1e-10, [tau, df, r_hat], np.nan)
