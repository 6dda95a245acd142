"""Run PyMC's step methods, all chains in turn a sweep at a time.

`pm.sample` can neither stop at a deadline with chains of equal length nor go on where it stopped, and it
compiles on every call. So the steps are driven here, through the protocol that `pm.sample` uses.
"""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import flatten_steps

from bayes_pp.bridge.interrupts import stop_if_interrupted

from .copies import copy_of_step
from .points import Point
from .sampler import Job, OutOfTime, Sampler, SamplerRun, made_by, seed_from

TUNING_SHARE = 0.5  # of the time allowed
# The sweeps, over all chains, that a random walk needs to be worth 1,000 independent draws.
FEWEST_RANDOM_WALK_SWEEPS = 5 * 1000  # at its best, on one normal variable
USUAL_RANDOM_WALK_SWEEPS = 15 * 1000  # on a small model with some correlation
# A random walk that is too slow for that gets only this share of the time for tuning, and again for drawing.
SHORT_RUN_SHARE = 0.03


@dataclass
class _Trace:
    """The draws of all chains so far, thinned further whenever there are more than `most`."""

    most: int
    thin: int
    sweeps: int = 0
    seconds: float = 0.0
    divergences: int = 0
    rows: list[tuple[list[Point], list[bool]]] = field(default_factory=list)

    @property
    def keeps_next(self) -> bool:
        return self.sweeps % self.thin == 0

    def keep(self, values: list[Point], diverging: list[bool]) -> None:
        self.rows.append((values, diverging))
        if len(self.rows) > self.most:
            self.rows = self.rows[::2]
            self.thin *= 2

    def draws(self, name: str) -> np.ndarray:
        return np.array([[chain[name] for chain in values] for values, _ in self.rows]).swapaxes(0, 1)

    def diverging(self) -> np.ndarray:
        return np.array([diverging for _, diverging in self.rows]).T


class Steps(Sampler):
    """A step method or a list of them. The options say where its chains start: see `Starts.draw`."""

    def __init__(self, job: Job, step: Any, *, jitter: bool, discrete_from_prior: bool = False) -> None:
        super().__init__(job)
        self._step = pm.CompoundStep(step) if isinstance(step, list) else step
        self._jitter = jitter
        self._discrete_from_prior = discrete_from_prior
        self._trace = _Trace(job.kept, thin=1)
        self._points: list[Point] = []
        self._steps: list[Any] = []
        self._tuned = 0

        methods = flatten_steps(self._step)
        kinds = list(dict.fromkeys(map(type, methods)))
        names = " + ".join(kind.__name__ for kind in kinds)
        all_pymcs = all(kind.__module__.startswith("pymc.") for kind in kinds)
        self.description = f"PyMC {pm.__version__}'s {names}" if all_pymcs else names
        wishes = [getattr(method, "default_tune_steps", None) for method in methods]
        self.tune = max(Sampler.tune if wish is None else wish for wish in wishes)
        self._random_walk = kinds == [pm.Metropolis]
        self._hamiltonian = any(
            "diverging" in getattr(method, "stats_dtypes_shapes", ()) for method in methods
        )

    def compile(self) -> None:
        self._begin(tune=1, sweeps=1, rng=np.random.default_rng(0))
        self._advance()
        self.job.recorded(self._points[0])

    def start(
        self, tune: int, sweeps: int, rng: np.random.Generator, deadline: float = math.inf
    ) -> SamplerRun:
        self._begin(tune, sweeps, rng)
        began = time.monotonic()
        allowed = deadline - began
        while self._tuned < tune and time.monotonic() - began < TUNING_SHARE * allowed:
            self._advance()
            self._tuned += 1
            self.job.status(f"tuning {self._tuned:,} of {tune:,}")
            if self._is_too_slow(time.monotonic() - began, allowed):
                deadline = min(deadline, time.monotonic() + SHORT_RUN_SHARE * allowed)
                break
        for step in self._steps:
            step.stop_tuning()
        return self._sample(sweeps, deadline)

    def extend(
        self, run: SamplerRun, sweeps: int, rng: np.random.Generator, deadline: float = math.inf
    ) -> SamplerRun:
        return self._sample(sweeps, deadline)

    def draws_so_far(self) -> SamplerRun | None:
        trace = self._trace
        if not trace.rows:
            return None
        return SamplerRun(
            draws={name: trace.draws(name) for name in self.job.shapes},
            sweeps=trace.sweeps,
            tuned=self._tuned,
            seconds_per_sweep=trace.seconds / max(trace.sweeps, 1),
            diverging=trace.diverging() if self._hamiltonian else None,
            divergences=trace.divergences if self._hamiltonian else None,
            attrs=made_by("pymc"),
        )

    def _is_too_slow(self, spent: float, allowed: float) -> bool:
        """Whether this is a random walk that cannot make a useful run in the time allowed."""
        if not self._random_walk or spent < SHORT_RUN_SHARE * allowed:
            return False
        return self._tuned * self.job.chains * allowed / spent < USUAL_RANDOM_WALK_SWEEPS

    def _begin(self, tune: int, sweeps: int, rng: np.random.Generator) -> None:
        job = self.job
        self._trace = _Trace(job.kept, job.thinning(sweeps))
        self._tuned = 0
        self._points = [
            job.starts.draw(rng, jitter=self._jitter, discrete_from_prior=self._discrete_from_prior)
            for _ in range(job.chains)
        ]
        self._steps = [copy_of_step(self._step) for _ in self._points]
        for chain, step in enumerate(self._steps):
            step.setup_chain(np.random.default_rng(seed_from(rng)), tune, sweeps)
            step.tune = tune > 0
            if hasattr(step, "reset_tuning"):
                step.reset_tuning()
            for method in flatten_steps(step):
                if hasattr(method, "link_population"):
                    method.link_population(self._points, chain)

    def _advance(self) -> list[bool]:
        """One sweep of each chain. Returns, for each, whether a Hamiltonian step diverged."""
        stop_if_interrupted()  # a step may have swallowed it
        diverging = []
        for chain, step in enumerate(self._steps):
            self._points[chain], statistics = step.step(self._points[chain])
            diverging.append(any(entry.get("diverging", False) for entry in statistics))
        return diverging

    def _sample(self, sweeps: int, deadline: float) -> SamplerRun:
        trace = self._trace
        began = time.monotonic()
        while trace.sweeps < sweeps and time.monotonic() < deadline:
            diverging = self._advance()
            if trace.keeps_next:
                trace.keep([self.job.recorded(point) for point in self._points], diverging)
            trace.sweeps += 1
            trace.divergences += sum(diverging)
            self.job.status(f"drawing {trace.sweeps:,} of {sweeps:,}")
        trace.seconds += time.monotonic() - began
        run = self.draws_so_far()
        if run is None:
            raise OutOfTime
        return run
