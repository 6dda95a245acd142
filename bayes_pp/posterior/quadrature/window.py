"""The states of integer variables that a sum runs over. An unbounded count is cut off at a window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.evaluate import State
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Variable
from bayes_pp.posterior.surface import split

FIRST_WIDTH = 32  # values of a count, on each open side of where it starts
EDGE_SHARE = 0.1  # of a window's width: the values in which a sum must have died away
POISSON_SDS = 11  # within which a Poisson count has died away
FEW_STATES = 300  # a window with no more than these is cheap, and grows in larger strides


class Cut(NamedTuple):
    """A place where a sum stops short: above (side 1) or below (side −1) the window of one element."""

    element: int
    side: int


@dataclass(frozen=True)
class CountRange:
    """Each element is summed from `low` to `high`, within its bounds `lower` and `upper`.

    The variables' elements lie end to end. One with finitely many values is always summed over them all.
    """

    variables: Sequence[Variable]
    lower: np.ndarray
    upper: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def first(cls, variables: Sequence[Variable]) -> CountRange:
        """Each count starts from its finite end, or from zero."""
        lower = np.concatenate([np.zeros(0), *[full(v.lower, v.size) for v in variables]])
        upper = np.concatenate([np.zeros(0), *[full(v.upper, v.size) for v in variables]])
        start = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
        whole = cls(variables, lower, upper, lower, upper)
        return whole._with_ends(start - FIRST_WIDTH + 1, start + FIRST_WIDTH - 1)

    def _with_ends(self, low: np.ndarray, high: np.ndarray) -> CountRange:
        low = np.where(self.unbounded, np.maximum(low, self.lower), self.lower)
        high = np.where(self.unbounded, np.minimum(high, self.upper), self.upper)
        return replace(self, low=low, high=high)

    @property
    def unbounded(self) -> np.ndarray:
        return np.isinf(self.upper - self.lower)

    @property
    def widths(self) -> np.ndarray:
        return self.high - self.low + 1

    @property
    def count(self) -> float:
        """The number of joint states."""
        return float(np.prod(self.widths))

    @property
    def cuts(self) -> list[Cut]:
        below = [Cut(int(element), -1) for element in np.flatnonzero(self.low > self.lower)]
        return below + [Cut(int(element), 1) for element in np.flatnonzero(self.high < self.upper)]

    def end(self, cut: Cut) -> float:
        """The last value that is summed before a cut."""
        return float((self.high if cut.side > 0 else self.low)[cut.element])

    def table(self) -> np.ndarray:
        """A row for every joint state."""
        widths = self.widths.astype(np.int64)
        strides = np.cumprod(widths[::-1])[::-1] // widths
        return self.low + np.arange(widths.prod())[:, None] // strides % widths

    def states(self) -> dict[str, np.ndarray]:
        return split(self.table(), self.variables)

    def columns(self, state: State) -> np.ndarray:
        """The elements of a batch of states, end to end."""
        return np.concatenate([state[v.name] for v in self.variables], axis=-1)

    def near_cuts(self, state: State) -> np.ndarray:
        """For each cut, which of some states are among the last before it."""
        columns = self.columns(state)
        distances = [np.abs(self.end(cut) - columns[:, cut.element]) for cut in self.cuts]
        return np.array(distances) < EDGE_SHARE * self.widths[[cut.element for cut in self.cuts], None]

    def grown(self, cuts: Sequence[Cut]) -> CountRange:
        """The window with some cuts moved outwards."""
        if np.count_nonzero(self.unbounded) > 1:
            strides = np.ceil(self.widths / 2)
        else:
            strides = self.widths * (3 if self.count <= FEW_STATES else 1)
        ends = {-1: self.low.copy(), 1: self.high.copy()}
        for element, side in cuts:
            ends[side][element] += side * strides[element]
        return self._with_ends(ends[-1], ends[1])

    def around(self, state: np.ndarray) -> CountRange:
        """A window about one state, wide enough for a count that is no more spread than a Poisson's."""
        margin = np.ceil(np.maximum(FIRST_WIDTH / 2, POISSON_SDS * np.sqrt(np.abs(state))))
        return self._with_ends(state - margin, state + margin)

    def including(self, state: np.ndarray) -> CountRange:
        other = self.around(state)
        outside = (state < self.low) | (state > self.high)
        return self._with_ends(
            np.where(outside, np.minimum(self.low, other.low), self.low),
            np.where(outside, np.maximum(self.high, other.high), self.high),
        )
