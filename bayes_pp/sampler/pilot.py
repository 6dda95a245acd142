"""A short run of a plan, which shows how much work it takes for each effective draw.

Work is counted and not timed, and the seed is fixed, so that a model always gets the same plan.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import arviz as az
import numpy as np

from .chain import Chain
from .sweep import evenly_spaced

PILOT_DRAWS = 800
FEWEST_DRAWS = 50  # to estimate an effective sample size from
SWEEPS_AT_ONCE = 10  # between looks at the work done
NANOSECONDS_PER_SWEEP = 500  # that any plan takes, besides what its steps count
WATCHED_PER_VARIABLE = 12  # elements
# A run worth n draws leaves about 1 / n of the mass beyond its extreme, and seldom this many times more.
MOST_BEYOND_EXTREME = 10.0


@dataclass(frozen=True)
class Pilot:
    """`draws` are shaped (draw, element). `work` is in nanoseconds, and leaves out the tuning."""

    draws: dict[str, np.ndarray]
    work: float
    diverged: bool

    @cached_property
    def _watched(self) -> np.ndarray:
        return np.hstack([evenly_spaced(values.T, WATCHED_PER_VARIABLE).T for values in self.draws.values()])

    @property
    def length(self) -> int:
        return len(self._watched)

    @cached_property
    def ess(self) -> float:
        """Of the element that mixes worst. Too few draws to tell are taken to be independent."""
        if self.length < FEWEST_DRAWS:
            return self.length
        with np.errstate(all="ignore"):
            return float(np.fmin.reduce(az.ess(self._watched[None]), initial=2.0 * self.length))

    @property
    def cost(self) -> float:
        """The work for each effective draw."""
        return self.work / self.ess if self.ess else math.inf

    def covers(self, other: "Pilot") -> bool:
        """Whether it went everywhere that the other run often did."""
        below = (other._watched < self._watched.min(axis=0)).mean(axis=0)
        above = (other._watched > self._watched.max(axis=0)).mean(axis=0)
        return bool(np.max([below, above]) <= MOST_BEYOND_EXTREME / min(self.ess, other.ess))


def run_within(chain: Chain, budget: float) -> float:
    """Tune a chain and make its draws, unless that takes more work than the budget. Gives the draws' work."""
    while chain.tuning and chain.work < budget / 2:
        chain.advance(SWEEPS_AT_ONCE)
    chain.end_tuning()
    tuning_work = chain.work
    while chain.draws < PILOT_DRAWS and (chain.work < budget or not chain.draws):
        chain.advance(SWEEPS_AT_ONCE, PILOT_DRAWS)
    return chain.work - tuning_work + NANOSECONDS_PER_SWEEP * chain.draws
