"""`verify` without `fit`: run our Gibbs sampler and PyMC's samplers, and judge each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pymc as pm
import xarray as xr

from bayes_pp.bridge.samplers import choice
from bayes_pp.bridge.samplers.sampler import Job, Sampler, SamplerRun, held_draws
from bayes_pp.bridge.samplers.step_methods import FEWEST_RANDOM_WALK_SWEEPS, USUAL_RANDOM_WALK_SWEEPS
from bayes_pp.checks.compare.model_reference import ModelReference
from bayes_pp.checks.options import entropy_of, require_count
from bayes_pp.checks.verdict import Verdict
from bayes_pp.checks.verify.report.result import SamplerResult
from bayes_pp.display.progress import StatusLine
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import draws_tree

from .advice import advice_on_trial
from .strategies import AgainstEachOther, AgainstExact, Strategy
from .trial import Trial
from .verification import Settings, Verification

MOST_KEPT = 50_000  # draws of each chain; a longer run is thinned
LARGEST_DETERMINISTIC = 1000  # elements; a larger one is recorded only if the free variables are as large

# Once the outcome is settled, Metropolis gets a few seconds' worth of work. That is counted and not timed, so
# that a seed gives the same report on any machine. The unit is one evaluation of a small model's density.
BRIEF_WORK = 250_000
WORK_OF_A_SWEEP = 6  # in Python, apart from the evaluations
ROWS_PER_UNIT = 1000
SETTLED = "because the other samplers had settled the outcome"
NOT_WORTH_RUNNING = f"It was not run, {SETTLED} and it would take long on this model."
TOO_BRIEF = f"It got only a brief run, {SETTLED}, and that was too short for a verdict."


@dataclass(frozen=True)
class Sampling:
    """Which samplers to run, and how. `chosen` says that the user has named them."""

    names: list[str]
    chosen: bool
    steps: dict[str, Any]
    draws: int
    tune: int | None
    chains: int
    nuts_sampler: str | None
    target_accept: float | None

    @classmethod
    def of(
        cls,
        samplers: Sequence[str] | None,
        step: Any,
        draws: int,
        tune: int | None,
        chains: int,
        nuts_sampler: str | None,
        target_accept: float | None,
    ) -> Self:
        """From the arguments of `verify`."""
        if isinstance(samplers, str):
            samplers = [samplers]
        names = list(dict.fromkeys(choice.SAMPLER_NAMES if samplers is None else samplers))
        if not isinstance(step, Mapping):
            step = {} if step is None else {"custom": step}
        return cls(names, samplers is not None, dict(step), draws, tune, chains, nuts_sampler, target_accept)

    def check(self, model: pm.Model) -> None:
        known = choice.SAMPLER_NAMES
        if set(self.names) - set(known) or not (self.names or self.steps):
            raise ValueError(
                f"samplers must be some of {known}, not {self.names}; pass a step method as step="
            )
        for name, step in self.steps.items():
            if not isinstance(name, str) or name in (*known, "exact", ""):
                raise ValueError(f"{name!r} cannot name a step: choose a text other than {(*known, 'exact')}")
            choice.check_step(model, name, step)
        if "nuts" in self.names:
            choice.check_nuts_sampler(model, self.nuts_sampler)
        require_count("draws", self.draws, least=1)
        require_count("chains", self.chains, least=1)
        if self.tune is not None:
            require_count("tune", self.tune, least=0)
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must be between 0 and 1, not {self.target_accept!r}")


class SamplingVerification(Verification):
    def __init__(self, model: Any, settings: Settings, sampling: Sampling) -> None:
        super().__init__(model, settings)
        sampling.check(self.model)
        self._sampling = sampling
        self._strategy: Strategy | None = None
        self._trials = [self._new_trial(name) for name in (*sampling.names, *sampling.steps)]

    def _new_trial(self, name: str) -> Trial:
        return Trial(
            name,
            custom=name in self._sampling.steps,
            # A stream for each name, so that leaving one sampler out does not change another's draws.
            rng=np.random.default_rng([entropy_of(self.settings.seed), *name.encode()]),
            label=self._label,
            first_sweeps=self._sampling.draws,
            wanted_tune=self._sampling.tune,
            time_limit=self.settings.time_limit,
        )

    def _judge(self, reference: ModelReference, status: StatusLine) -> None:
        graph = reference.graph
        job = self._job(graph, status)
        if self.exact is None:
            strategy: Strategy = AgainstEachOther(self._trials, graph, self.settings, status)
        else:
            strategy = AgainstExact(self._trials, graph, self.settings, status, self.exact)
        self._strategy = strategy

        for trial in self._trials:
            if trial.name == "gibbs" and self.exact is None:
                trial.first_sweeps *= 2  # the others are held against it, and it cannot be continued
            if trial.name == "metropolis" and not self._sampling.chosen and strategy.settled():
                self._cut_short(trial, graph)
            if not trial.most_sweeps:
                continue
            status.stage(trial.name, "compiling")
            trial.build(partial(self._sampler, trial.name, job))
            strategy.run(trial)
            if trial.inapplicable:
                self.notes.append(trial.inapplicable)
        self.notes += strategy.conclude()

    def _cut_short(self, trial: Trial, graph: Graph) -> None:
        """Limit Metropolis to BRIEF_WORK, or to nothing if that could not give it a verdict."""
        chains = self._sampling.chains
        affordable = _brief_sweeps(graph) - chains * trial.tune
        if affordable < (USUAL_RANDOM_WALK_SWEEPS if self.exact is None else FEWEST_RANDOM_WALK_SWEEPS):
            trial.most_sweeps = 0
        else:
            trial.most_sweeps = affordable / chains
            trial.first_sweeps = min(trial.first_sweeps, math.ceil(trial.most_sweeps))

    def _job(self, graph: Graph, status: StatusLine) -> Job:
        largest = max(LARGEST_DETERMINISTIC, sum(variable.size for variable in graph.variables.values()))
        shapes = {name: output.shape for name, output in graph.outputs.items() if output.size <= largest}
        chains = self._sampling.chains
        kept = max(self._sampling.draws, min(held_draws(shapes, chains), MOST_KEPT))
        return Job(self.model, shapes, chains, kept, self.settings.cores, status.detail)

    def _sampler(self, name: str, job: Job) -> Sampler:
        sampling = self._sampling
        if name == "gibbs":
            from .gibbs import Gibbs  # loads compiled kernels, which the other samplers do not need

            return Gibbs(job, tunes_until_settled=sampling.tune is None)
        if name == "nuts":
            return choice.nuts(job, sampling.nuts_sampler, sampling.target_accept)
        if name == "metropolis":
            return choice.metropolis(job)
        return choice.given_step(job, sampling.steps[name])

    def _label(self, run: SamplerRun) -> xr.DataTree:
        assert self.graph
        tree = draws_tree(self.graph, run.draws, {**run.attrs, "tuning_steps": run.tuned})
        if run.diverging is not None:
            posterior = tree["posterior"].to_dataset()
            coords = {dim: posterior.get_index(dim) for dim in ("chain", "draw")}
            tree["sample_stats"] = xr.Dataset({"diverging": (tuple(coords), run.diverging)}, coords)
        return tree

    def _all_draws(self) -> list[xr.DataTree]:
        return [trial.draws for trial in self._trials if trial.draws is not None]

    def _best_draws(self) -> xr.DataTree | None:
        usable = [trial for trial in self._trials if trial.credible and not trial.chains_differ]
        for verdict in (Verdict.AGREES, Verdict.INCONCLUSIVE):
            for trial in usable:
                if trial.verdict == verdict:
                    return trial.draws
        return None

    def _results(self, interrupted: bool) -> dict[str, SamplerResult]:
        if interrupted and self._strategy:
            self._strategy.break_off()
        return {
            trial.name: self._result(trial, interrupted) for trial in self._trials if not trial.inapplicable
        }

    def _result(self, trial: Trial, interrupted: bool) -> SamplerResult:
        unfinished = (interrupted or self.improper) and trial.verdict == Verdict.INCONCLUSIVE
        advice = ""
        if self.graph and not unfinished:
            advice = advice_on_trial(trial, self.graph, self._sampling.target_accept)
        return SamplerResult(
            description=trial.sampler.description if trial.sampler else "",
            custom=trial.custom,
            verdict=trial.verdict,
            reason=self._reason(trial, unfinished),
            advice=advice,
            divergences=trial.run.divergences if trial.run else None,
            seconds=trial.seconds,
            comparison=None if trial.error else trial.comparison,
            draws=trial.draws,
        )

    def _reason(self, trial: Trial, unfinished: bool) -> str:
        if trial.error:
            return trial.error
        if unfinished and trial.comparison is None:
            return self._why_unjudged()
        if trial.is_brief and trial.verdict == Verdict.INCONCLUSIVE and not (unfinished or trial.missed_mode):
            return TOO_BRIEF if trial.most_sweeps else NOT_WORTH_RUNNING
        if trial.comparison is not None:
            return " ".join([trial.comparison.reason, *trial.remarks])
        return "The time ran out before the first draw."


def _brief_sweeps(graph: Graph) -> float:
    """How many sweeps of Metropolis BRIEF_WORK pays for. Each evaluates the density once for each element."""
    elements = sum(variable.size for variable in graph.variables.values())
    rows = sum(math.prod(factor.value.shape) for factor in graph.factors.values() if factor.value)
    return BRIEF_WORK / (WORK_OF_A_SWEEP + elements * (1 + rows / ROWS_PER_UNIT))
