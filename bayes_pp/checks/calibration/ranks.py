"""The rank of the truth among a sampler's draws, and tests that those ranks are uniform."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from bayes_pp.checks.compare.series import effective_size

ALPHA = 0.01  # the chance of a false "disagrees", over all test quantities together
TOLERANCE = 0.2  # the bias, in standard deviations, that a run must be able to detect before it agrees
POWER = 0.8  # the chance with which it must detect that
MOST_DRAWS = 256  # a longer chain is thinned to this before anything is evaluated

# Ranks are uniform only among independent draws. Each replicate is ranked among KEPT[k] evenly spaced draws,
# for every k, and the largest k that its ESS supports is chosen afterwards. Draws are then two
# autocorrelation times apart. A small ESS is too uncertain to trust; one draw needs no independence at all.
KEPT = np.array([1, 3, 7, 15, 31, 63])
ESS_NEEDED = np.array([0, 12, 18, 32, 62, 126])
CLEARLY_SLOWER = 2.5  # an ESS this many times below the typical one is not just a noisy estimate

GRID = np.concatenate([[0.01, 0.025], np.linspace(0.05, 0.95, 19), [0.975, 0.99]])
TESTS = 3  # of the ECDF, of the mean and of the spread, which share a quantity's false-alarm rate


def effective_sizes(draws: np.ndarray) -> np.ndarray:
    """The lesser of the bulk and folded ESS of each column of (draw, quantity); NaN where it is constant."""
    ranks = stats.rankdata(draws.T, axis=-1)
    folded = np.abs(ranks - (len(draws) + 1) / 2)
    bulk_ess, folded_ess = effective_size(np.stack([ranks, folded])[..., None, :])
    return np.minimum(np.fmin(bulk_ess, folded_ess), len(draws))


def rank_ladder(truth: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rank of the truth among each number of draws in KEPT, as (k, quantity). Ties fall at random."""
    ranks = np.zeros((len(KEPT), len(truth)), dtype=np.uint8)
    for k, kept in enumerate(KEPT[len(draws) >= KEPT]):
        chosen = draws[((np.arange(kept) + rng.random()) * len(draws) / kept).astype(int)]
        ranks[k] = (chosen < truth).sum(axis=0) + rng.integers((chosen == truth).sum(axis=0) + 1)
    return ranks


def fractional_ranks(
    ladders: np.ndarray, ess: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Ranks spread evenly over (0, 1), and the number of draws behind each: both (replicate, quantity)."""
    # Going by each replicate's own ESS would favour chains that happened to wander little, and make
    # correct draws look narrow. So all go by the lower quartile, except those clearly slower still.
    per_draw = pd.DataFrame(ess / lengths[:, None])
    typical = per_draw.quantile(0.25).fillna(1).to_numpy() * lengths[:, None]
    trusted = np.where(ess < typical / CLEARLY_SLOWER, ess, typical)
    k = np.searchsorted(ESS_NEEDED, trusted, side="right") - 1
    ranks = np.take_along_axis(ladders, k[:, None, :], axis=1)[:, 0]
    return (ranks + rng.random(ranks.shape)) / (KEPT[k] + 1), KEPT[k]


def ecdf_counts(ranks: np.ndarray) -> np.ndarray:
    """How many fractional ranks lie below each point of GRID, as (point, quantity)."""
    return np.array([(ranks < point).sum(axis=0) for point in GRID])


def ecdf_band(replicates: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on the ECDF at GRID; uniform ranks cross one with probability under alpha / TESTS."""
    counts = stats.binom(replicates, GRID)
    tail = alpha / (TESTS * 2 * len(GRID))
    return counts.ppf(tail) / replicates, counts.isf(tail) / replicates


@dataclass(frozen=True)
class Uniformity:
    """For each quantity: a p-value, and how the normal scores of its ranks depart from N(0, 1)."""

    p_value: np.ndarray
    shift: np.ndarray  # their mean: the truth lies this many posterior sds above the draws
    spread: np.ndarray  # their sd
    shift_z: np.ndarray
    spread_z: np.ndarray


def uniformity(ranks: np.ndarray) -> Uniformity:
    """The ECDF sees any departure. The score tests see a bias or a wrong width with half as many ranks."""
    n = len(ranks)
    counts = ecdf_counts(ranks)
    law = stats.binom(n, GRID[:, None])
    p_ecdf = 2 * len(GRID) * np.minimum(law.cdf(counts), law.sf(counts - 1)).min(axis=0)

    scores = stats.norm.ppf(ranks)
    shift = scores.mean(axis=0)
    variance = scores.var(axis=0, ddof=1)
    p_shift = 2 * stats.norm.sf(np.abs(shift) * np.sqrt(n))
    squares = (n - 1) * variance
    chi2 = stats.chi2(n - 1)
    p_spread = 2 * np.minimum(chi2.cdf(squares), chi2.sf(squares))

    return Uniformity(
        p_value=TESTS * np.minimum.reduce([p_ecdf, p_shift, p_spread]),
        shift=shift,
        spread=np.sqrt(variance),
        shift_z=shift * np.sqrt(n),
        spread_z=np.log(variance) * np.sqrt(n / 2),
    )


def replicates_needed(kept: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """How many replicates would show a bias of TOLERANCE, for each quantity."""
    # A rank among L draws holds the share L / (L + 2) of the information in the exact quantile.
    signal = TOLERANCE * (kept / (kept + 2)).mean(axis=0)
    return np.ceil(((stats.norm.isf(alpha / (2 * TESTS)) + stats.norm.ppf(POWER)) / signal) ** 2)
