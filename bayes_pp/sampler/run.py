"""What a run of the chains gives, and when it calls for a second."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp.posterior.modes.symmetries.symmetry import Symmetry
from bayes_pp.sampler.planning.plan import Plan

from .convergence import HIGHEST_R_HAT, RHat, worst_r_hat
from .options import Options
from .tuning import LONGEST_TUNING

FEWEST_TO_REPEAT = 1000  # draws in all; with fewer, R-hat is often high by chance
MOST_BYTES_TO_REPEAT = 2**29  # since both runs are held for a moment
THINNING = 3  # of the second run, against the first
# What the second run may take, in times the first: its thinning, its longer tuning, and some to spare.
SLOWER = 2 * THINNING


@dataclass(frozen=True)
class GibbsRun:
    """Arrays are shaped (chain, draw, ...). `tuned` and `passes` are the most that any chain made.

    Attributes:
        ends: the last state of each chain.
        symmetries: those over whose copies the draws may be spread.
        comparable: the draws in which chains should agree: those in one labelling, if there are several.
        doubt: why the modes may not have their true weights, if there is a sign of that.
    """

    plan: Plan
    draws: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]
    tuned: int
    passes: int
    ends: list[dict[str, np.ndarray]]
    symmetries: list[Symmetry]
    comparable: dict[str, np.ndarray]
    doubt: str | None

    @property
    def length(self) -> int:
        """The number of draws in each chain."""
        return self.statistics["diverging"].shape[1]

    @cached_property
    def r_hat(self) -> RHat:
        """Blocks that are drawn afresh cannot converge more slowly than what they are drawn from."""
        if not self.plan.sweep:
            return worst_r_hat({})
        fresh = {name for step in self.plan.collapsed for name in step.names}
        moved = {name: values for name, values in self.comparable.items() if name not in fresh}
        return worst_r_hat(moved or self.comparable)

    def followed_by(self, second: "GibbsRun") -> "GibbsRun":
        """The second run, with this one as a part of its tuning; or this one, if that was cut short."""
        if second.length < self.length:
            return self
        return replace(second, tuned=self.tuned + self.length + second.tuned, passes=THINNING * self.passes)


def second_run(first: GibbsRun, options: Options, seconds: float) -> Options | None:
    """The options for going on, if the user left the tuning to us and the chains have not converged."""
    if options.tune is not None or first.length < options.draws:
        return None
    if options.chains * options.draws < FEWEST_TO_REPEAT or not first.r_hat.value > HIGHEST_R_HAT:
        return None
    if sum(values.nbytes for values in first.draws.values()) > MOST_BYTES_TO_REPEAT:
        return None
    seconds_left = None if options.time_limit is None else options.time_limit - seconds
    if seconds_left is not None and seconds_left < SLOWER * seconds:
        return None
    tune = min(THINNING * first.passes * first.tuned, LONGEST_TUNING)
    return replace(options, tune=tune, thin=THINNING * first.passes * options.thin, time_limit=seconds_left)
