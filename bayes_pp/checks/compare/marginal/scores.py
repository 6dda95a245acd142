"""The statistics of each element's draws, held against a reference's quantiles.

Draws are sorted into bins at those quantiles. A statistic gives each bin a score, so it is bounded and has a
known mean and variance whatever the reference's tails are like, discrete or continuous. Its error takes the
larger of that variance and the draws' own: the first is too small when a rare value happened to come up, the
second when it happened not to.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_pp.checks.compare.series import Chains, Mixing

from .quantiles import LOWER_SHOULDER, LOWER_TAIL, MEDIAN, UPPER_SHOULDER, UPPER_TAIL, Quantiles

# The statistics that are the share of draws below a cut, each with its cut.
SHARES = {
    "lower tail": LOWER_TAIL,
    "lower shoulder": LOWER_SHOULDER,
    "median": MEDIAN,
    "upper shoulder": UPPER_SHOULDER,
    "upper tail": UPPER_TAIL,
}
SCORED = ("mean", "location", "spread", *SHARES)
MEAN, LOCATION, SPREAD, FIRST_SHARE = range(4)

LARGEST_SCORE = 3.0  # keeps a bin of no probability from dominating
LEAST_VARIANCE = 1e-12  # of a score, so that a draw where the reference has none is far out, not infinitely
SPREAD_EFFICIENCY = 1.3  # how much better the spread pins down an sd than the location does a mean
OUTER_BIN_SHARE = 1 / 8  # of the variance of the spread, in each outermost bin
FEW_COUNTS = 2  # a range so short, beside one usual value, is that of a rare event

type Columns = dict[str, np.ndarray]  # the last axis of each runs over elements


class Scores(NamedTuple):
    """The statistics of one set of draws, shaped (statistic, element), and a summary of each element."""

    excess: np.ndarray  # the average less the reference's, in the reference's sds of that statistic
    variance: np.ndarray  # of the excess
    df: np.ndarray
    below: np.ndarray  # the share of draws at or below each cut
    summary: Columns

    def with_error_where(self, truly_constant: np.ndarray, size: int) -> "Scores":
        """An element that should not move, and does not, counts as so many independent draws."""
        unknown = truly_constant & self.summary["constant"]
        return self._replace(
            variance=np.where(unknown, 1 / size, self.variance), df=np.where(unknown, size, self.df)
        )


def score(chains: Chains, counts: np.ndarray, reference: Quantiles) -> Scores:
    """`counts` is `chains.counts_below` the reference's cuts."""
    below = counts.sum(axis=-1).T / chains.size
    seen = _by_bin(below)
    expected = _by_bin(reference.below)
    scores = _bin_scores(expected)
    null_mean, null_variance = _moments(scores, expected)
    mean, variance = _moments(scores, seen)
    mixing = _mixing(chains, counts, scores, variance, reference)

    has_sd = np.isfinite(reference.sd) & (reference.sd > 0)
    unit = np.sqrt(np.maximum(null_variance, LEAST_VARIANCE))
    with np.errstate(all="ignore"):
        shift = np.where(has_sd, (chains.mean - reference.mean) / reference.sd, 0)
        widening = np.vstack([np.where(has_sd, chains.sd / reference.sd, 1) ** 2, variance / unit**2])
    summary = {
        "mean": np.where(chains.finite, chains.mean, np.nan),
        "sd": np.where(chains.finite, chains.sd, np.nan),
        "ess": chains.size / np.maximum(mixing.time[LOCATION], mixing.time[SPREAD] / SPREAD_EFFICIENCY**2),
        "r_hat": np.fmax(mixing.r_hat[LOCATION], mixing.r_hat[SPREAD]),
        "sd_error": np.where(has_sd, _error_of_binned_sd(seen, expected, reference), 0),
        "constant": chains.constant,
        "invalid": chains.invalid,
    }
    excess = np.vstack([shift, (mean - null_mean) / unit])
    return Scores(excess, np.maximum(widening, 1) * mixing.time / chains.size, mixing.df, below, summary)


def _by_bin(below: np.ndarray) -> np.ndarray:
    return np.diff(below, axis=0, prepend=0, append=1)


def _bin_scores(probabilities: np.ndarray) -> np.ndarray:
    """For each statistic from the location on: (statistic, bin, element)."""
    middles = np.clip(probabilities.cumsum(axis=0) - probabilities / 2, 0, 1)
    normal = np.clip(special.ndtri(middles), -LARGEST_SCORE, LARGEST_SCORE)
    bins = np.indices(normal.shape)[0]
    return np.stack([normal, normal**2, *(bins <= cut for cut in SHARES.values())])


def _moments(scores: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = (scores * probabilities).sum(axis=1)
    return mean, ((scores - mean[:, None]) ** 2 * probabilities).sum(axis=1)


def _mixing(
    chains: Chains, counts: np.ndarray, scores: np.ndarray, variance: np.ndarray, reference: Quantiles
) -> Mixing:
    # Up to a constant, a block's average score is linear in its counts below the cuts.
    slopes = (-np.diff(scores, axis=1) / chains.width).transpose(2, 0, 1).astype(np.float32)
    averages = np.concatenate([chains.standardised()[:, None], slopes @ counts.astype(np.float32)], axis=1)
    time, df, r_hat = chains.mixing(averages.swapaxes(0, 1), np.vstack([chains.sd > 0, variance]))

    # A statistic that never changed, or a tail that was seldom seen, mixes no faster than the bulk.
    time = np.where(np.isnan(time), np.fmax.reduce(time[:FIRST_SHARE]), time)
    df = np.where(np.isnan(df), np.fmax.reduce(df[:FIRST_SHARE]), df)
    time[MEAN] = np.maximum(time[MEAN], time[LOCATION])
    time[SPREAD] = np.maximum(time[SPREAD], _time_of_far_tails(chains.values, reference))
    time[FIRST_SHARE:] = np.maximum(time[FIRST_SHARE:], time[SPREAD])
    return Mixing(time, df, r_hat)


@np.errstate(all="ignore")
def _time_of_far_tails(draws: np.ndarray, reference: Quantiles) -> np.ndarray:
    """The autocorrelation time that a heavy tail adds to the spread, even if this run never went there.

    A random walk needs (distance / step)**2 draws to cross from the 2.5% to the 0.5% quantile.
    """
    values = reference.values
    distances = np.stack([values[1] - values[0], values[-1] - values[-2]])
    heavy = (distances > reference.width) & (reference.width > 0)
    if not heavy.any() or draws.shape[-1] < 2:
        return np.zeros(len(draws))
    crossings = distances**2 / np.mean(np.diff(draws) ** 2, axis=(1, 2))
    return OUTER_BIN_SHARE * np.where(heavy & np.isfinite(crossings), crossings, 0).sum(axis=0)


@np.errstate(all="ignore")
def _error_of_binned_sd(seen: np.ndarray, expected: np.ndarray, reference: Quantiles) -> np.ndarray:
    """The relative error of the sd when every draw is moved to the outer edge of its bin.

    A far mode of one per cent can hold most of the variance and still barely move the normal scores.
    """
    values = reference.values
    extent = values[-1] - values[0]
    edges = np.concatenate([values[:1], values[:MEDIAN], values[MEDIAN + 1 :], values[-1:]])
    squares = ((edges - values[MEDIAN]) / extent) ** 2
    error = np.nan_to_num(np.sqrt((seen * squares).sum(axis=0) / (expected * squares).sum(axis=0)) - 1)
    # The sd of a rare event next to its usual value is a matter of a few counts.
    return np.where((reference.width == 0) & (extent <= FEW_COUNTS), 0, error)
