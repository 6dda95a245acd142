"""Every test of each element of one variable, against a distribution or against other draws.

The result has a summary of each element, and five arrays shaped (statistic, element): `z` and `p`, and for
statistics that are shares of the draws, the share `found`, the share `expected` and the value it is `at`.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from bayes_pp.checks.compare.series import Chains, shrunk, t_test, welch_df

from .quantiles import (
    MEDIAN,
    Known,
    Quantiles,
    constants_among,
    cuts_at,
    pooled_quantiles,
    precision,
    snapped,
)
from .scores import FIRST_SHARE, SCORED, SHARES, Columns, score
from .states import STATE_STATISTICS, state_tests

STATISTICS = (*SCORED, "extreme value", *STATE_STATISTICS)
MOST_THREADS = 4
CHUNK = 250_000  # values handled at once, to stay in the processor's cache
LEAST_TAIL = 1e-16  # one less a distribution function cannot show a smaller probability

type Kind = Literal[
    "variable", "deterministic", "quantity", "log density", "widest direction", "narrowest direction"
]


@dataclass(frozen=True, eq=False)
class Subject:
    """Some numbers to be tested one by one: a label for each, its (chain, draw, element) draws and reference.

    If they are stored in the draws, `variable` and `positions` say where.
    """

    kind: Kind
    labels: list[str]
    draws: np.ndarray
    reference: Known | np.ndarray
    variable: str | None = None
    positions: np.ndarray | None = None


def element_tests(draws: np.ndarray, reference: Known | np.ndarray, exact: bool) -> Columns:
    """Test (chain, draw, element) draws. Only whole-numbered ones have the last of `STATISTICS`.

    `exact` says that reference draws are independent, so that where they never move they are not stuck.
    """
    if isinstance(reference, Known):
        result = _against_known(draws, reference)
    else:
        result = _against_draws(draws, reference, exact)
    by_state = state_tests(draws, reference, result)
    return result if by_state is None else _with_rows(result, by_state)


def _against_known(draws: np.ndarray, reference: Known) -> Columns:
    kind = precision(draws)
    draws = snapped(draws, reference.constants)
    whole = reference.quantiles(kind)

    def test(elements: slice) -> Columns:
        chains = Chains(draws[..., elements])
        quantiles = whole[elements]
        scores = score(chains, chains.counts_below(quantiles.cuts), quantiles)
        z, p = t_test(shrunk(scores.excess, reference.error), scores.variance, scores.df)
        return scores.summary | {"z": z, "p": p} | _shares(scores.below, quantiles.below, quantiles)

    result = _by_chunks(test, draws)
    lowest = draws.min(axis=(0, 1))
    highest = draws.max(axis=(0, 1))
    below, above = reference.outside(lowest, highest, kind)
    # However the draws are correlated, N of them reach a region with at most N times its probability.
    chance = 2 * draws[..., 0].size * np.maximum(np.minimum(below, above), LEAST_TAIL)
    too_low = below < above
    extremes = _extremes(result, chance, np.where(too_low, -1, 1), np.where(too_low, lowest, highest))
    return _with_rows(result, extremes) | {
        "reference_mean": reference.mean,
        "reference_sd": reference.sd,
        "reference_ess": np.full(len(below), np.inf),
        "reference_r_hat": np.full(len(below), np.nan),
        "reference_constant": np.full(len(below), False),
        "elsewhere": np.clip(2 - below - above, 0, 1),  # the probability beside a constant chain's value
    }


def _against_draws(draws: np.ndarray, others: np.ndarray, exact: bool) -> Columns:
    """Both sets are binned at the quantiles of the two together."""
    kind = precision(draws, others)
    constants = constants_among(others)
    # `verify` holds a run against itself to learn whether it is long enough.
    itself = np.array_equal(draws[:, :1], others[:, :1]) and np.array_equal(draws, others)
    sides = [snapped(side, constants) for side in ([draws] if itself else [draws, others])]

    def test(elements: slice) -> Columns:
        sets = [Chains(side[..., elements]) for side in sides]
        values = pooled_quantiles([chains.values for chains in sets])
        cuts = cuts_at(values, kind)
        counts = [chains.counts_below(cuts) for chains in sets]
        below = np.sum([count.sum(axis=-1).T for count in counts], axis=0) / sum(c.size for c in sets)
        pooled = Quantiles(values, cuts, below, *_pooled_moments(sets))
        scores = [score(chains, count, pooled) for chains, count in zip(sets, counts, strict=True)]
        if exact:
            scores = [
                own.with_error_where(sets[-1].constant, c.size) for own, c in zip(scores, sets, strict=True)
            ]
        mine, theirs = scores[0], scores[-1]
        df = welch_df(mine.variance, mine.df, theirs.variance, theirs.df)
        z, p = t_test(mine.excess - theirs.excess, mine.variance + theirs.variance, df)
        return (
            mine.summary
            | {f"reference_{key}": theirs.summary[key] for key in ("mean", "sd", "ess", "r_hat", "constant")}
            | _shares(mine.below, theirs.below, pooled)
            | {
                "z": z,
                "p": p,
                "sd_error": mine.summary["sd_error"] - theirs.summary["sd_error"],
                "invalid": mine.summary["invalid"] | theirs.summary["invalid"],
                "elsewhere": _share_elsewhere(sets, values[MEDIAN]),
            }
        )

    result = _by_chunks(test, max(draws, others, key=np.size))
    ones = np.ones(draws.shape[-1])
    return _with_rows(result, _extremes(result, chance=ones, sign=ones, value=np.nan * ones))


def _pooled_moments(sets: list[Chains]) -> tuple[np.ndarray, np.ndarray]:
    sizes = [chains.size for chains in sets]
    # Deviations from one of the means keep a constant exactly constant.
    offsets = [chains.mean - sets[0].mean for chains in sets]
    offset = np.average(offsets, axis=0, weights=sizes)
    squares = [chains.sd**2 + (own - offset) ** 2 for chains, own in zip(sets, offsets, strict=True)]
    return sets[0].mean + offset, np.sqrt(np.average(squares, axis=0, weights=sizes))


def _share_elsewhere(sets: list[Chains], usual: np.ndarray) -> np.ndarray:
    """Where one set never moved, the largest share of either that differs from the usual value."""
    elsewhere = np.ones(len(usual))
    for i in np.flatnonzero(sets[0].constant | sets[-1].constant):
        elsewhere[i] = max(np.mean(chains.values[i] != usual[i]) for chains in sets)
    return elsewhere


def _shares(found: np.ndarray, expected: np.ndarray, quantiles: Quantiles) -> Columns:
    blank = np.full((FIRST_SHARE, found.shape[-1]), np.nan)
    by_cut = {"found": found, "expected": expected, "at": quantiles.values}
    return {key: np.vstack([blank, values[list(SHARES.values())]]) for key, values in by_cut.items()}


def _extremes(result: Columns, chance: np.ndarray, sign: np.ndarray, value: np.ndarray) -> Columns:
    """The row for the most extreme draw. One that is not a number is impossible under any reference."""
    p = np.where(result["invalid"], 0.0, np.fmin(chance, 1))
    z = -sign * special.ndtri(np.maximum(p, np.finfo(float).tiny) / 2)
    blank = np.full(len(p), np.nan)
    return {"z": z, "p": p, "found": blank, "expected": blank, "at": value}


def _with_rows(result: Columns, rows: Columns) -> Columns:
    return result | {key: np.vstack([result[key], values]) for key, values in rows.items()}


def _by_chunks(test: Callable[[slice], Columns], draws: np.ndarray) -> Columns:
    """Test a few elements at a time, on threads that keep the caller's floating-point settings."""
    step = max(CHUNK // draws[..., 0].size, 1)
    chunks = [slice(start, start + step) for start in range(0, draws.shape[-1], step)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        jobs = [pool.submit(copy_context().run, test, chunk) for chunk in chunks]
        parts = [job.result() for job in jobs]
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}
