"""The rank of the truth among a sampler's draws, and tests that those ranks are uniform."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats

ALPHA = 0.01
MOST_DRAWS = 256  # a longer chain is thinned to this before anything is evaluated

# Ranks are uniform only among independent draws. Each replicate is ranked among KEPT[k] evenly spaced draws,
# for every k, and the largest k that its ESS supports is chosen afterwards. Draws are then two
# autocorrelation times apart. A small ESS is too uncertain to trust; one draw needs no independence at all.
KEPT = np.array([1, 3, 7, 15, 31, 63])
ESS_NEEDED = np.array([0, 12, 18, 32, 62, 126])

GRID = np.concatenate([[0.01, 0.025], np.linspace(0.05, 0.95, 19), [0.975, 0.99]])
TESTS = 3  # of the ECDF, of the mean and of the spread, which share a quantity's false-alarm rate


def effective_sizes(draws: np.ndarray) -> np.ndarray:
    """The lesser of the bulk and folded ESS of each column of (draw, quantity); NaN where it is constant.

    This is Geyer's estimator on ArviZ's autocovariance. `az.ess` loops over columns, and would cost more than
    most samplers do.
    """
    n = len(draws)
    ranks = stats.rankdata(draws.T, axis=-1)
    covariance = array_stats.autocov(np.stack([ranks, np.abs(ranks - (n + 1) / 2)]), axis=-1)
    varies = covariance[..., 0] > 1e-9
    rho = covariance / np.where(varies, covariance[..., 0], 1)[..., None]
    pairs = rho[..., : n // 2 * 2].reshape(*rho.shape[:2], -1, 2).sum(axis=-1)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=-1).sum(axis=-1) - 1
    return np.where(varies[0], n / np.maximum(time.max(axis=0), 1), np.nan)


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
    k = np.searchsorted(ESS_NEEDED, np.where(ess < typical / 2.5, ess, typical), side="right") - 1
    ranks = np.take_along_axis(ladders, k[:, None, :], axis=1)[:, 0]
    return (ranks + rng.random(ranks.shape)) / (KEPT[k] + 1), KEPT[k]


def ecdf_counts(ranks: np.ndarray) -> np.ndarray:
    """How many fractional ranks lie below each point of GRID, as (point, quantity)."""
    return np.array([(ranks < point).sum(axis=0) for point in GRID])


def ecdf_band(replicates: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on the ECDF at GRID; uniform ranks cross one with probability under alpha / TESTS."""
    counts, tail = stats.binom(replicates, GRID), alpha / (TESTS * 2 * len(GRID))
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
    """The ECDF sees any departure. The two score tests see a bias or a wrong width in half the replicates."""
    n = len(ranks)
    counts, law = ecdf_counts(ranks), stats.binom(n, GRID[:, None])
    p_ecdf = 2 * len(GRID) * np.minimum(law.cdf(counts), law.sf(counts - 1)).min(axis=0)

    scores = stats.norm.ppf(ranks)
    shift, variance = scores.mean(axis=0), scores.var(axis=0, ddof=1)
    p_shift = 2 * stats.norm.sf(np.abs(shift) * np.sqrt(n))
    squares, chi2 = (n - 1) * variance, stats.chi2(n - 1)
    p_spread = 2 * np.minimum(chi2.cdf(squares), chi2.sf(squares))

    p_value = TESTS * np.minimum.reduce([p_ecdf, p_shift, p_spread])
    return Uniformity(
        p_value, shift, np.sqrt(variance), shift * np.sqrt(n), np.log(variance) * np.sqrt(n / 2)
    )


def replicates_needed(
    kept: np.ndarray, alpha: np.ndarray, bias: float = 0.2, power: float = 0.8
) -> np.ndarray:
    """How many replicates would show a bias of so many posterior sds, for each quantity."""
    # A rank among L draws holds the share L / (L + 2) of the information in the exact quantile.
    signal = bias * (kept / (kept + 2)).mean(axis=0)
    return np.ceil(((stats.norm.isf(alpha / (2 * TESTS)) + stats.norm.ppf(power)) / signal) ** 2)
