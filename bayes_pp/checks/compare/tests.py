"""The tests behind `compare`, for all the elements of one variable.

Draws are sorted into bins at the reference's quantiles. A statistic gives each bin a score, so it is bounded
and has a known mean and variance whatever the reference's tails are like, discrete or continuous. Its error
takes the larger of that variance and the draws' own: the first is too small when a rare value happened to
come up, the second when it happened not to.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .series import Chains

LEVELS = np.array([0.005, 0.025, 0.07, 0.16, 0.31, 0.5, 0.69, 0.84, 0.93, 0.975, 0.995])
SHARES = {"lower tail": 1, "lower shoulder": 3, "median": 5, "upper shoulder": 7, "upper tail": 9}
STATISTICS = ("mean", "location", "spread", *SHARES, "extreme value")
MEAN, LOCATION, SPREAD = range(3)
MOST_THREADS = 4
CHUNK = 250_000  # values handled at once, to stay in the processor's cache

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Quantiles:
    """What the tests need of a distribution. The last axis runs over elements."""

    cuts: np.ndarray
    below: np.ndarray  # probability of a value at or below each cut
    mean: np.ndarray
    sd: np.ndarray

    @property
    def bulk(self) -> np.ndarray:
        """The width of the middle 68%."""
        return self.cuts[SHARES["upper shoulder"]] - self.cuts[SHARES["lower shoulder"]]

    def __getitem__(self, elements: slice) -> "Quantiles":
        return Quantiles(*(values[..., elements] for values in (self.cuts, self.below, self.mean, self.sd)))


class Known:
    """A reference with SciPy's methods. Its quantiles can be costly, so one of these serves many runs."""

    def __init__(self, name: str, distribution: Any, shape: tuple[int, ...], error: float = 0.0) -> None:
        if not all(hasattr(distribution, method) for method in ("ppf", "cdf", "mean", "std")):
            raise ValueError(f"the reference for {name!r} must be a frozen univariate SciPy distribution")
        self.distribution, self.shape, self.error = distribution, shape, error
        self.discrete = bool(getattr(distribution, "discrete", hasattr(distribution, "pmf")))
        with np.errstate(all="ignore"):
            mean, sd = np.asarray(distribution.mean()), np.asarray(distribution.std())
        if mean.shape != shape and (mean.ndim or hasattr(distribution, "shape")):
            raise ValueError(
                f"the draws of {name!r} have shape {shape} after (chain, draw), but its reference has shape "
                f"{mean.shape}"
            )
        levels = LEVELS.reshape(-1, *[1] * len(shape))
        cuts = np.broadcast_to(distribution.ppf(levels), (len(LEVELS), *shape)).astype(float)
        if np.isnan(cuts).any():
            raise ValueError(f"the reference for {name!r} has invalid parameters")
        if self.discrete:
            cuts[0] -= 1  # sets rare low outcomes apart, as the last cut does rare high ones
        else:
            cuts[np.abs(cuts) < 1e-300] = 1e-300  # draws below this may have underflowed to zero
        cuts = np.sort(cuts, axis=0)
        below = np.clip(distribution.cdf(cuts), 0, 1)
        self.quantiles = Quantiles(
            cuts.reshape(len(LEVELS), -1),
            np.maximum.accumulate(below.reshape(len(LEVELS), -1)),
            np.broadcast_to(mean, shape).ravel().astype(float),
            np.broadcast_to(sd, shape).ravel().astype(float),
        )

    def outside(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P(X <= low) and P(X >= high), allowing for the rounding of the draws."""
        if self.discrete:
            low, high = low.astype(float), high - 1.0
        else:
            kind = np.finfo(np.result_type(low, np.float32))
            low, high = (np.clip(x, kind.min / 2, kind.max / 2).astype(float) for x in (low, high))
            low, high = low + np.abs(low) * kind.eps + kind.tiny, high - np.abs(high) * kind.eps - kind.tiny
        with np.errstate(all="ignore"):
            below = self.distribution.cdf(np.stack([low, high]).reshape(2, *self.shape)).reshape(2, -1)
        return below[0], 1 - below[1]


class Scores(NamedTuple):
    """The statistics of one set of draws, shaped (statistic, element)."""

    excess: np.ndarray  # the average less the reference's, in the reference's sds of that statistic
    variance: np.ndarray  # of the excess
    df: np.ndarray
    columns: Columns


def against_known(draws: np.ndarray, reference: Known) -> Columns:
    """Test (chain, draw, element) draws against a distribution."""

    def test(elements: slice) -> Columns:
        chains, quantiles = Chains(draws[..., elements]), reference.quantiles[elements]
        scores = _score(chains, chains.counts_below(quantiles.cuts), quantiles)
        excess = np.sign(scores.excess) * np.maximum(np.abs(scores.excess) - reference.error, 0)
        return scores.columns | _t_tests(excess, scores.variance, scores.df)

    result = _by_chunks(test, draws)

    # However the draws are correlated, N of them reach a region with at most N times its probability.
    low, high = reference.outside(draws.min(axis=(0, 1)), draws.max(axis=(0, 1)))
    chance = 2 * draws[..., 0].size * np.maximum(np.minimum(low, high), 1e-16)
    _add_extremes(result, np.where(result["invalid"], 0, chance), np.where(low < high, -1, 1))
    return result | {
        "reference_mean": reference.quantiles.mean,
        "reference_sd": reference.quantiles.sd,
        "elsewhere": np.clip(2 - low - high, 0, 1) if reference.discrete else np.ones(len(low)),
        "reference_ess": np.full(len(low), np.inf),
    }


def against_draws(draws: np.ndarray, others: np.ndarray) -> Columns:
    """Test two sets of draws against each other, binned at the quantiles of both together."""
    itself = draws.shape == others.shape and np.array_equal(draws[:, :20], others[:, :20])
    itself = itself and np.array_equal(draws, others)  # as when `verify` asks whether a run is long enough

    def test(elements: slice) -> Columns:
        sets = [Chains(x[..., elements]) for x in ([draws] if itself else [draws, others])]
        cuts = _pooled_cuts(sets)
        counts = [chains.counts_below(cuts) for chains in sets]
        sizes = [chains.size for chains in sets]
        below = np.sum([count.sum(axis=-1).T for count in counts], axis=0) / sum(sizes)
        mean = np.average([chains.mean for chains in sets], axis=0, weights=sizes)
        sd = np.sqrt(np.average([c.sd**2 + (c.mean - mean) ** 2 for c in sets], axis=0, weights=sizes))
        scores = [_score(*both, Quantiles(cuts, below, mean, sd)) for both in zip(sets, counts, strict=True)]
        mine, theirs = scores[0], scores[-1]
        variance = mine.variance + theirs.variance
        with np.errstate(invalid="ignore"):  # Welch's degrees of freedom
            df = variance**2 / (mine.variance**2 / mine.df + theirs.variance**2 / theirs.df)
        middle = cuts[SHARES["median"]]
        elsewhere = np.ones(len(middle))
        for i in np.flatnonzero((sets[0].constant | sets[-1].constant) & (middle == np.round(middle))):
            elsewhere[i] = np.average([np.mean(c.values[i] != middle[i]) for c in sets], weights=sizes)
        return (
            mine.columns
            | _t_tests(mine.excess - theirs.excess, variance, df)
            | {f"reference_{key}": theirs.columns[key] for key in ("mean", "sd", "ess", "r_hat", "constant")}
            | {
                "sd_error": mine.columns["sd_error"] - theirs.columns["sd_error"],
                "invalid": mine.columns["invalid"] | theirs.columns["invalid"],
                "elsewhere": elsewhere,
            }
        )

    result = _by_chunks(test, max(draws, others, key=np.size))
    _add_extremes(result, np.where(result["invalid"], 0.0, 1.0), 1)
    return result


def _pooled_cuts(sets: list[Chains]) -> np.ndarray:
    """Any cuts make a valid test, so about a thousand draws of each set are enough to place them."""
    values = [chains.values.reshape(len(chains.values), -1) for chains in sets]
    pooled = np.sort(np.concatenate([x[:, :: x.shape[1] // 1000 | 1] for x in values], axis=1))
    cuts = pooled[:, (LEVELS * pooled.shape[1]).astype(int)].T.copy()
    cuts[0] = np.nextafter(cuts[0], -np.inf)  # sets rare low outcomes apart
    return cuts


def _score(chains: Chains, counts: np.ndarray, reference: Quantiles) -> Scores:
    def by_bin(below: np.ndarray) -> np.ndarray:
        return np.diff(below, axis=0, prepend=0, append=1)

    def moments(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = (scores * weights).sum(axis=1)
        return mean, ((scores - mean[:, None]) ** 2 * weights).sum(axis=1)

    expected, seen = by_bin(reference.below), by_bin(counts.sum(axis=-1).T / chains.size)
    normal = np.clip(special.ndtri(np.clip(expected.cumsum(axis=0) - expected / 2, 0, 1)), -3, 3)
    bins = np.indices(normal.shape)[0]
    scores = np.stack([normal, normal**2, *(bins <= cut for cut in SHARES.values())])
    (null_mean, null_variance), (mean, variance) = moments(expected), moments(seen)

    # Up to a constant, a block's average score is linear in its counts below the cuts.
    slopes = (-np.diff(scores, axis=1) / chains.width).transpose(2, 0, 1).astype(np.float32)
    averages = np.concatenate([chains.standardised()[:, None], slopes @ counts.astype(np.float32)], axis=1)
    mixing = chains.mixing(averages.swapaxes(0, 1), np.vstack([chains.sd > 0, variance]))
    tau, df, r_hat = mixing[0], mixing[1], mixing[2]

    # A statistic that never changed, or a tail that was seldom seen, mixes no faster than the bulk.
    bulk = slice(MEAN, SPREAD + 1)
    tau = np.where(np.isnan(tau), np.fmax.reduce(tau[bulk]), tau)
    df = np.where(np.isnan(df), np.fmax.reduce(df[bulk]), df)
    tau[MEAN] = np.maximum(tau[MEAN], tau[LOCATION])
    tau[SPREAD] = np.maximum(tau[SPREAD], _tau_of_far_tails(chains.values, reference))
    tau[SPREAD + 1 :] = np.maximum(tau[SPREAD + 1 :], tau[SPREAD])

    has_sd = np.isfinite(reference.sd) & (reference.sd > 0)
    unit = np.sqrt(np.maximum(null_variance, 1e-12))
    with np.errstate(all="ignore"):
        shift = np.where(has_sd, (chains.mean - reference.mean) / reference.sd, 0)
        widening = np.vstack([np.where(has_sd, chains.sd / reference.sd, 1) ** 2, variance / unit**2])
    columns = {
        "mean": chains.mean,
        "sd": chains.sd,
        # The spread pins down an sd about 1.3 times as well as the location pins down a mean.
        "ess": chains.size / np.maximum(tau[LOCATION], tau[SPREAD] / 1.3**2),
        "r_hat": np.fmax(r_hat[LOCATION], r_hat[SPREAD]),
        "sd_error": _error_of_binned_sd(seen, expected, reference) * has_sd,
        "constant": chains.constant,
        "invalid": chains.invalid,
    }
    excess = np.vstack([shift, (mean - null_mean) / unit])
    return Scores(excess, np.maximum(widening, 1) * tau / chains.size, df, columns)


def _tau_of_far_tails(x: np.ndarray, reference: Quantiles) -> np.ndarray:
    """The autocorrelation time that a heavy tail adds to the spread, even if this run never went there.

    A random walk needs (distance / step)**2 draws to cross from the 2.5% to the 0.5% quantile, and each
    outermost bin holds about an eighth of the variance of the spread.
    """
    cuts, bulk = reference.cuts, reference.bulk
    with np.errstate(all="ignore"):
        distances = np.stack([cuts[1] - cuts[0], cuts[-1] - cuts[-2]])
        heavy = (distances > bulk) & (bulk > 0)
        if not heavy.any() or x.shape[-1] < 2:
            return np.zeros(len(bulk))
        crossings = distances**2 / np.mean(np.diff(x) ** 2, axis=(1, 2))
    return np.where(heavy & np.isfinite(crossings), crossings, 0).sum(axis=0) / 8


def _error_of_binned_sd(seen: np.ndarray, expected: np.ndarray, reference: Quantiles) -> np.ndarray:
    """The relative error of the sd when every draw is moved to the outer edge of its bin.

    A far mode of one per cent can hold most of the variance and still barely move the normal scores.
    """
    cuts, median = reference.cuts, SHARES["median"]
    edges = np.concatenate([cuts[:1], cuts[:median], cuts[median + 1 :], cuts[-1:]])
    with np.errstate(all="ignore"):
        squares = ((edges - cuts[median]) / (cuts[-1] - cuts[0])) ** 2
        error = np.nan_to_num(np.sqrt((seen * squares).sum(axis=0) / (expected * squares).sum(axis=0)) - 1)
    # The sd of a rare event next to its usual value is a matter of a few counts.
    return np.where((reference.bulk == 0) & (cuts[-1] - cuts[0] <= 2), 0, error)


def _t_tests(excess: np.ndarray, variance: np.ndarray, df: np.ndarray) -> Columns:
    """For each element, the statistic with the least two-sided p-value."""
    z = np.nan_to_num(excess / np.sqrt(variance))
    p = 2 * special.stdtr(np.nan_to_num(df, nan=1.0), -np.abs(z))
    # Where the three that are easiest to explain reject beyond doubt, the largest of them takes the blame.
    plain = np.where(p[: SPREAD + 1] < 1e-9, np.abs(z[: SPREAD + 1]), 0)
    worst = np.where(plain.any(axis=0), plain.argmax(axis=0), p.argmin(axis=0))
    return {"statistic": worst, "z": z[worst, np.arange(z.shape[1])], "p_value": p.min(axis=0)}


def _add_extremes(result: Columns, p: np.ndarray, sign: Any) -> None:
    blamed = (p < result["p_value"]) & ((result["p_value"] > 1e-9) | result["invalid"])
    result["statistic"][blamed] = STATISTICS.index("extreme value")
    result["z"] = np.where(blamed, -sign * special.ndtri(np.clip(p, 1e-300, 1) / 2), result["z"])
    result["p_value"] = np.fmin(result["p_value"], p)


def _by_chunks(test: Callable[[slice], Columns], draws: np.ndarray) -> Columns:
    """Test a few elements at a time, on threads that keep the caller's floating-point settings."""
    step = max(CHUNK // draws[..., 0].size, 1)
    chunks = [slice(start, start + step) for start in range(0, draws.shape[-1], step)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        parts = [job.result() for job in [pool.submit(copy_context().run, test, chunk) for chunk in chunks]]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
