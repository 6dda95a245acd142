"""The statistics of Geweke's test: does a quantity's level or spread change when the transition is made?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from .quantities import PARAMETER, shares_of_alpha
from .ranks import ALPHA, POWER

NO_SPREAD = 1e-12  # stands in for a standard deviation of zero, so that a constant quantity gets z = 0
BASELINES = 3
FINDINGS = np.array([["drifts down", "drifts up"], ["narrows", "widens"]])  # by (measure, sign of z)


@dataclass(frozen=True)
class QuantityPath:
    """The test quantities along one chain, each as (step, quantity)."""

    before: np.ndarray  # at the old parameters and that step's data
    after: np.ndarray  # at the new parameters and the same data
    fresh: np.ndarray  # at as many independent draws from the model
    updated: set[str]


@dataclass(frozen=True, eq=False)
class Drift:
    """A test of each quantity, the worst first, and the change in its mean quantile since the start."""

    table: pd.DataFrame
    by_step: pd.DataFrame
    error_by_step: pd.DataFrame


def measure_drift(chains: list[QuantityPath], index: pd.DataFrame) -> Drift:
    """Test each quantity's level and spread after a step, against three samples of the same law.

    The state just before is the sharpest baseline for the likelihood, the chain's start for a slow parameter,
    and fresh draws for a quick one.
    """
    before, after, fresh = _centred_quantiles(chains)
    start = before[:, :1]
    baselines = (before, start, fresh)
    # Each is (baseline, chain, quantity): independent from chain to chain, and of mean zero if all is well.
    in_level = np.array([(after - baseline).mean(axis=1) for baseline in baselines])
    in_spread = np.array([(np.abs(after) - np.abs(baseline)).mean(axis=1) for baseline in baselines])
    changes = np.concatenate([in_level, in_spread])
    error = np.sqrt((changes**2).sum(axis=1)) / len(chains)
    z = changes.mean(axis=1) / np.maximum(error, NO_SPREAD)

    worst_test = np.abs(z).argmax(axis=0)
    worst_z = np.take_along_axis(z, worst_test[None], axis=0)[0]
    share = shares_of_alpha(index.kind) / (2 * len(z))  # of each side of each test
    p_value = stats.norm.sf(np.abs(worst_z)) / share

    # A drift builds up over the steps, so only the start and the fresh draws see the whole of it.
    level_error = error[1:BASELINES].min(axis=0)
    z_needed = stats.norm.isf(ALPHA * share) + stats.norm.ppf(POWER)
    finding = FINDINGS[worst_test // BASELINES, (worst_z > 0).astype(int)]
    table = index.set_index("quantity")[["kind"]].assign(
        p_value=np.minimum(p_value, 1),
        z=worst_z,
        detectable=z_needed * level_error / np.maximum(fresh.std(axis=(0, 1)), NO_SPREAD),
        memory=np.where(index.kind == PARAMETER, _correlation(start[:, 0], after[:, -1]), np.nan),
        finding=np.where(p_value < ALPHA, finding, "steady"),
    )
    steps = pd.RangeIndex(1, after.shape[1] + 1, name="step")
    return Drift(
        table=table.iloc[np.lexsort([-np.abs(worst_z), table.p_value])],
        by_step=pd.DataFrame((after - start).mean(axis=0), steps, table.index),
        error_by_step=pd.DataFrame(stats.sem(after - start, axis=0), steps, table.index),
    )


def _centred_quantiles(chains: list[QuantityPath]) -> np.ndarray:
    """Each value's quantile among all of its quantity, less a half: (before/after/fresh, chain, step, ...).

    Quantiles are bounded, so heavy tails cannot upset the tests.
    """
    values = np.array([[chain.before, chain.after, chain.fresh] for chain in chains]).swapaxes(0, 1)
    pooled = values.reshape(-1, values.shape[-1])
    return (stats.rankdata(pooled, axis=0) / (len(pooled) + 1) - 0.5).reshape(values.shape)


def _correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of each column of x with the same column of y; zero where one is constant."""
    covariance = ((x - x.mean(axis=0)) * (y - y.mean(axis=0))).mean(axis=0)
    return covariance / np.maximum(x.std(axis=0) * y.std(axis=0), NO_SPREAD)
