"""One sampler on trial: run it, lengthen an inconclusive run, and repeat one that was rejected."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import xarray as xr

from bayes_pp.bridge.samplers.sampler import DoesNotApply, Run, Sampler
from bayes_pp.checks.compare.compare import TOLERANCE
from bayes_pp.checks.compare.result import DISAGREES, INCONCLUSIVE, Comparison

Judge = Callable[[xr.DataTree], Comparison]

UNSETTLED_R_HAT = 1.2
CONCLUSIVE_ESS = 1000
PATIENCE = 16  # a chain that has not moved in this many times the first run will not


@dataclass
class Trial:
    """The state of one sampler's trial. A failure or an interrupt is recorded here, and never raised."""

    name: str
    custom: bool
    tune: int
    draws: int
    time_limit: float
    sampler: Sampler | None = None
    run: Run | None = None
    comparison: Comparison | None = None
    error: str = ""
    excuse: str = ""  # why the sampler does not apply
    interrupted: bool = False
    seconds: float = 0.0  # compiling and sampling
    seconds_needed: float = math.nan  # for a verdict, where the time limit was too short
    remarks: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return self.comparison.verdict if self.comparison and not self.error else INCONCLUSIVE

    @property
    def unsettled(self) -> bool:
        """Whether the chains may still be on their way to the posterior, which is no fault of the sampler."""
        if not self.run or not self.comparison or self.run.tuned < self.tune:
            return True
        # The user's own step has no such credit: drifting off is a common way for a wrong one to fail.
        return not self.custom and self.comparison.table["r_hat"].max() > UNSETTLED_R_HAT

    def build(self, make: Callable[[], Sampler]) -> None:
        with self._guarded(), self._timed():
            self.sampler = make()

    def settle(self, judge: Judge) -> None:
        """Sample until `judge` is conclusive, or cannot become so within the time limit."""
        self._pursue(judge, self.tune, self.draws)

    def repeat(self, judge: Judge) -> None:
        """Settle again on new chains with a new time limit; a longer run makes a real fault plainer."""
        assert self.run
        tune, sweeps = max(2 * self.tune, self.run.sweeps // 2), 2 * self.run.sweeps
        self.comparison = self.comparison and doubted(self.comparison, "no fresh run has confirmed it")
        self._pursue(judge, tune, sweeps)

    def _pursue(self, judge: Judge, tune: int, sweeps: int) -> None:
        if not self.sampler:
            return
        deadline = time.monotonic() + self.time_limit
        with self._guarded():
            with self._timed():
                run = self.sampler.start(tune, sweeps, deadline)
            while True:
                self._assess(run, judge)
                if self.verdict != INCONCLUSIVE or self.interrupted:
                    return
                sweeps = self._next_length(run, deadline - time.monotonic())
                if not sweeps:
                    return
                with self._timed():
                    longer = self.sampler.extend(run, sweeps, deadline)
                if longer.sweeps <= run.sweeps:
                    self.interrupted = longer.interrupted
                    return
                run = longer

    def _assess(self, run: Run, judge: Judge) -> None:
        self.run, self.interrupted, self.seconds_needed = run, run.interrupted, math.nan
        self.comparison = judge(run.draws)
        if self.comparison.verdict == DISAGREES and self.unsettled:
            self.comparison = doubted(self.comparison, "the chains have not finished warming up")

    def _next_length(self, run: Run, seconds_left: float) -> int:
        """Sweeps for the next look at an inconclusive run, or 0 to give up."""
        assert self.comparison
        if self.comparison.cause == "unconfirmed" and run.tuned < self.tune:
            return 0  # the draws of an unfinished warm-up stay in the run, however long
        if self.comparison.cause == "stuck":
            return 4 * run.sweeps if run.sweeps < PATIENCE * self.draws and seconds_left > 0 else 0
        # The detectable bias overstates the need at a very low ESS, where the error is itself uncertain.
        by_ess = CONCLUSIVE_ESS / self.comparison.table["ess_bulk"].min()
        by_bias = (self.comparison.detectable_bias / TOLERANCE) ** 2
        growth = min(by_bias, by_ess if by_ess > 0 else 1e3) if by_bias > 25 else by_bias
        pace = run.seconds_per_sweep
        self.seconds_needed = pace * (self.tune + max(growth, 2) * run.sweeps)
        if seconds_left <= 0 or pace * (growth - 1) * run.sweeps > 1.5 * seconds_left:
            return 0
        if run.sweeps > 1000 * self.draws:  # only without a time limit, or for a very quick sampler
            return 0
        return math.ceil(min(max(1.15 * growth, 1.4), 4) * run.sweeps)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:  # before the first draw
            pass
        except DoesNotApply as reason:
            self.excuse = str(reason)
        except KeyboardInterrupt:
            self.interrupted = True
        except Exception as error:  # whatever one sampler does, the others' results are kept
            self.error = one_line(error)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds += time.monotonic() - began


def doubted(comparison: Comparison, why: str) -> Comparison:
    """A rejection that cannot be held against the sampler."""
    if comparison.verdict != DISAGREES:
        return comparison
    reason = f"{comparison.reason} But {why}."
    return replace(comparison, verdict=INCONCLUSIVE, cause="unconfirmed", reason=reason)


def one_line(error: BaseException) -> str:
    first = str(error).strip().splitlines()[:1]
    return ": ".join([type(error).__name__, *first]).rstrip(".:") + "."
