"""Tests of a whole-numbered element that do not rely on the order of its values.

Bins pool neighbouring values, which hides any error that alternates between them, as it may among labels.
Two more shares are therefore tested: that of the single value which is furthest off, and that of all the
values which the first half of the run draws too often, in the second half.
"""

import numpy as np

from bayes_pp.checks.compare.series import Average, difference_test

from .quantiles import Known, pooled_quantiles
from .scores import Columns

STATE_STATISTICS = ("single value", "set of values")
FEWEST_STATES = 3  # the bins keep two values apart
MOST_CELLS = 2_000_000  # elements times states; beyond it the values are counts, for which order is natural


def state_tests(draws: np.ndarray, reference: Known | np.ndarray, summary: Columns) -> Columns | None:
    """Rows for `STATE_STATISTICS`, or None unless the reference takes a listable range of whole numbers."""
    if isinstance(reference, Known):
        quantiles = reference.values
    else:
        quantiles = pooled_quantiles([reference.transpose(2, 0, 1)])
    if not np.isfinite(quantiles).all() or (quantiles != np.round(quantiles)).any() or draws.shape[1] < 2:
        return None
    first = quantiles[0]
    states = int((quantiles[-1] - first).max()) + 1
    if not FEWEST_STATES <= states <= MOST_CELLS / len(first):
        return None

    mine = _Drawn(_codes(draws, first, states), states, summary["ess"])
    theirs: _Drawn | _Listed
    if isinstance(reference, Known):
        theirs = _Listed(np.diff(reference.cdf(first + np.arange(states + 1)[:, None] - 0.5), axis=0).T)
        negligible = reference.error
    else:
        theirs = _Drawn(_codes(reference, first, states), states, summary["reference_ess"])
        negligible = 0.0

    worst = _furthest_off(mine.shares(), theirs.shares())
    single = np.arange(states) == worst[:, None]
    too_frequent = mine.half(0).shares() > theirs.half(0).shares()
    found = [mine.share_of(single), mine.half(1).share_of(too_frequent)]
    expected = [theirs.share_of(single), theirs.half(1).share_of(too_frequent)]
    z, p = np.stack([difference_test(*both, negligible) for both in zip(found, expected, strict=True)], 1)
    p[0] *= states  # the worst was picked from so many
    return {
        "z": z,
        "p": p,
        "found": np.stack([average.mean for average in found]),
        "expected": np.stack([average.mean for average in expected]),
        "at": np.stack([first + worst, too_frequent.sum(axis=1)]),
    }


def _codes(draws: np.ndarray, first: np.ndarray, states: int) -> np.ndarray:
    """Each draw's place among the listed states, or `states` for any other value."""
    place = np.round(draws - first)
    return np.where((place >= 0) & (place < states), place, states).astype(np.int32)


@np.errstate(invalid="ignore")
def _furthest_off(shares: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.nan_to_num((shares - others) ** 2 / np.maximum(shares, others)).argmax(axis=1)


class _Drawn:
    """The states of (chain, draw, element) draws. Shares and choices of states are (element, state)."""

    def __init__(self, codes: np.ndarray, states: int, ess: np.ndarray) -> None:
        self.codes = codes
        self.states = states
        self.ess = ess
        self.count = codes[..., 0].size

    def half(self, which: int) -> "_Drawn":
        return _Drawn(np.array_split(self.codes, 2, axis=1)[which], self.states, self.ess / 2)

    def shares(self) -> np.ndarray:
        elements = self.codes.shape[-1]
        cells = self.codes + (self.states + 1) * np.arange(elements)
        counts = np.bincount(cells.ravel(), minlength=elements * (self.states + 1))
        return counts.reshape(elements, -1)[:, :-1] / max(self.count, 1)

    def share_of(self, chosen: np.ndarray) -> Average:
        inside = np.pad(chosen, ((0, 0), (0, 1)))[np.arange(len(chosen)), self.codes]
        # A slow chain can stay among the chosen states throughout, so they mix no faster than it does.
        return Average.of(inside, least_time=self.count / np.nan_to_num(self.ess, nan=1.0))


class _Listed:
    """The same for known probabilities."""

    def __init__(self, probabilities: np.ndarray) -> None:
        self.probabilities = probabilities

    def half(self, which: int) -> "_Listed":
        return self

    def shares(self) -> np.ndarray:
        return self.probabilities

    def share_of(self, chosen: np.ndarray) -> Average:
        return Average.exact_share(np.clip((self.probabilities * chosen).sum(axis=1), 0, 1))
