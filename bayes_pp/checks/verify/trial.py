"""One sampler on trial: run it, lengthen an inconclusive run, and repeat one that was rejected."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from bayes_pp.bridge.interrupts import stop_if_interrupted
from bayes_pp.bridge.samplers.sampler import DoesNotApply, OutOfTime, Sampler, SamplerRun
from bayes_pp.checks.compare.result import Comparison
from bayes_pp.checks.errors import one_line
from bayes_pp.checks.verdict import Verdict

from .modes import MISSED_MODE

type Judge = Callable[[xr.DataTree], Comparison]

UNSETTLED_R_HAT = 1.2  # above this, chains are plainly still on their way
STUCK_PATIENCE = 16  # a chain that has not moved in this many times the first run will not
LONGEST_RUN = 1000  # times the first; reached only without a time limit, or by a very quick sampler
LEAST_GROWTH = 1.4  # a smaller step would mean many looks, and each is a chance of a false alarm
MOST_GROWTH = 4  # a longer step would rest on an estimate from too short a run
OVERRUN = 1.5  # a run that seems to need up to this many times the time left is still tried
UNCONFIRMED = "no fresh run has confirmed it"


@dataclass(eq=False)
class Trial:
    """The state of one sampler's trial. An error of the sampler is recorded here, and not raised.

    Attributes:
        label: turns a run into a DataTree.
        most_sweeps: how long a chain may be made, whatever time is left.
        confirmed: whether a fresh run has borne out a rejection.
        missed_mode: whether the latest run never reached a heavy mode.
        inapplicable: why the sampler does not apply to the model.
        seconds: spent on compiling and sampling.
        remarks: sentences for the report, about how the verdict came about.
    """

    name: str
    custom: bool
    rng: np.random.Generator
    label: Callable[[SamplerRun], xr.DataTree]
    first_sweeps: int
    wanted_tune: int | None = None
    time_limit: float = math.inf
    most_sweeps: float = math.inf
    sampler: Sampler | None = None
    run: SamplerRun | None = None
    draws: xr.DataTree | None = None
    comparison: Comparison | None = None
    confirmed: bool = False
    missed_mode: bool = False
    error: str = ""
    inapplicable: str = ""
    seconds: float = 0.0
    remarks: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if self.error:
            return Verdict.FAILED
        return self.comparison.verdict if self.comparison is not None else Verdict.INCONCLUSIVE

    @property
    def tune(self) -> int:
        if self.wanted_tune is not None:
            return self.wanted_tune
        return (self.sampler or Sampler).tune

    @property
    def is_brief(self) -> bool:
        """Whether it was given little work, because the outcome does not hang on it."""
        return math.isfinite(self.most_sweeps)

    @property
    def unsettled(self) -> bool:
        """Whether the chains may still be on their way to the posterior, which is no fault of the sampler."""
        if not self.run or self.comparison is None or self.run.tuned < self.tune:
            return True
        if self.custom:
            return False  # drifting off is a common way for a wrong step to fail
        if self.missed_mode and self.name != "metropolis":
            return False  # only a random walk is slow enough to be still on its way to a mode
        return self.chains_differ

    @property
    def credible(self) -> bool:
        """Whether its draws can bear on another sampler's verdict."""
        return not (self.error or self.unsettled or self.missed_mode)

    @property
    def chains_differ(self) -> bool:
        return self.comparison is not None and self.comparison.table["r_hat"].max() > UNSETTLED_R_HAT

    @property
    def sweeps_needed(self) -> float:
        """How long each chain would have to be for a verdict, as far as the present run can tell."""
        assert self.run and self.draws and self.comparison is not None
        sizes = self.draws["posterior"].sizes
        growth = self.comparison.draws_needed / (sizes["chain"] * sizes["draw"])
        return self.run.sweeps * (growth if np.isfinite(growth) else MOST_GROWTH)

    def build(self, make: Callable[[], Sampler]) -> None:
        self.sampler = self._attempt(make)
        if self.sampler:
            self._attempt(self.sampler.compile)

    def settle(self, judge: Judge) -> None:
        """Sample until `judge` is conclusive, or cannot become so within the limits."""
        self._sample_and_judge(judge, self.tune, self.first_sweeps)

    def repeat(self, judge: Judge) -> None:
        """Settle again on new chains with a new time limit; a longer run makes a real fault plainer."""
        assert self.run and self.comparison is not None
        self.comparison = doubted(self.comparison, UNCONFIRMED)
        self._sample_and_judge(
            judge, tune=max(2 * self.tune, self.run.sweeps // 2), sweeps=2 * self.run.sweeps
        )

    def keep_unjudged_draws(self) -> None:
        """After an interrupt, keep what the sampler had drawn, unless an earlier run was already judged."""
        if self.sampler and self.comparison is None and (run := self.sampler.draws_so_far()):
            self.run = run
            self.draws = self.label(run)

    def _sample_and_judge(self, judge: Judge, tune: int, sweeps: int) -> None:
        sampler = self.sampler
        if not sampler or self.error:
            return
        deadline = time.monotonic() + self.time_limit
        run = self._attempt(sampler.start, tune, sweeps, self.rng, deadline)
        while run:
            self._assess(run, judge)
            if self.verdict != Verdict.INCONCLUSIVE or not (sweeps := self._next_length(deadline)):
                return
            longer = self._attempt(sampler.extend, run, sweeps, self.rng, deadline)
            run = longer if longer and longer.sweeps > run.sweeps else None

    def _assess(self, run: SamplerRun, judge: Judge) -> None:
        draws = self.label(run)
        self.comparison = judge(draws)
        self.run = run
        self.draws = draws
        self.missed_mode = self.comparison.cause == MISSED_MODE
        if self.unsettled:
            self.comparison = doubted(self.comparison, "the chains have not finished warming up")

    def _next_length(self, deadline: float) -> int:
        """Sweeps for the next look at an inconclusive run, or 0 to give up."""
        assert self.run and self.comparison is not None
        run = self.run
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0 or run.sweeps > LONGEST_RUN * self.first_sweeps:
            return 0
        if self.comparison.cause == "unconfirmed" and run.tuned < self.tune:
            return 0  # the draws of an unfinished warm-up stay in the run, however long
        if self.comparison.cause == "stuck" and run.sweeps >= STUCK_PATIENCE * self.first_sweeps:
            return 0
        needed = self.sweeps_needed
        if (
            needed > self.most_sweeps
            or (needed - run.sweeps) * run.seconds_per_sweep > OVERRUN * seconds_left
        ):
            return 0
        return math.ceil(np.clip(needed, LEAST_GROWTH * run.sweeps, MOST_GROWTH * run.sweeps))

    def _attempt[T](self, call: Callable[..., T], *arguments: object) -> T | None:
        """Time a call of the sampler. Whatever one sampler does, the others' results are kept."""
        stop_if_interrupted()  # compiling may have dropped a press
        began = time.monotonic()
        try:
            return call(*arguments)
        except OutOfTime:
            pass
        except DoesNotApply as reason:
            self.inapplicable = str(reason)
        except Exception as error:
            stop_if_interrupted()
            self.error = f"{one_line(error)}."
        finally:
            self.seconds += time.monotonic() - began
        return None


def doubted(comparison: Comparison, why: str) -> Comparison:
    """The comparison, with any rejection turned into one that cannot be held against the sampler."""
    if comparison.verdict != Verdict.DISAGREES:
        return comparison
    reason = f"{comparison.reason} But {why}."
    return replace(comparison, verdict=Verdict.INCONCLUSIVE, cause="unconfirmed", reason=reason)
