"""Running replicates, here or on an executor. Each depends on the seed and on its own number alone."""

import math
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm

from bayes_pp.bridge.density import BUILDING
from bayes_pp.bridge.samplers.refit import private_copy
from bayes_pp.bridge.simulate import Point, Simulator

from .quantities import PARAMETER, BadSetup, CustomQuantities, Quantities
from .ranks import MOST_DRAWS, effective_sizes, rank_ladder
from .samplers import build_refit

BATCH = 10  # replicates in one task
LENGTHS = (256, 1024, 4096, 16384)  # a named sampler is rerun at these until each parameter has ENOUGH_ESS
ENOUGH_ESS = 50


@dataclass(frozen=True)
class Ranked:
    """A replicate that ran."""

    number: int
    ladder: np.ndarray
    ess: np.ndarray
    length: int
    evaluated: np.ndarray  # false for the densities, if the sampler left out a variable


@dataclass(frozen=True)
class Failure:
    """A replicate that did not, with the error as text."""

    number: int
    error: str

    @classmethod
    def of(cls, number: int, error: BaseException) -> "Failure":
        first_line = str(error).strip().partition("\n")[0]
        return cls(number, f"{type(error).__name__}: {first_line}")


@dataclass(frozen=True)
class Job:
    """All that a worker needs."""

    model: pm.Model
    sampler: Any
    draws: int | None
    tune: int
    var_names: Sequence[str] | None
    custom: CustomQuantities | None
    entropy: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def generators(self, number: int) -> list[np.random.Generator]:
        """For a replicate's simulation, its sampler and its ranking."""
        return np.random.default_rng([self.entropy, number]).spawn(3)

    def __reduce__(self) -> tuple[Any, ...]:
        # A process pool uses plain pickle, which takes neither models nor functions typed into a notebook.
        return _unpack, (cloudpickle.dumps(vars(self)),)


def _unpack(packed: bytes) -> Job:
    return Job(**cloudpickle.loads(packed))


class Runner:
    """The simulator, sampler and test quantities of a job, built once."""

    def __init__(self, job: Job, model: pm.Model) -> None:
        self.job, self.simulator = job, Simulator(model)
        self.quantities = Quantities(model, job.var_names, job.custom)
        self.refit = build_refit(model, job.sampler, job.tune)
        self._parameters = (self.quantities.index.kind == PARAMETER).to_numpy()
        self._continuous = self.quantities.index.continuous.to_numpy()

    def __call__(self, number: int) -> Ranked | Failure:
        try:
            return self._replicate(number)
        except BadSetup:
            raise
        except Exception as error:
            return Failure.of(number, error)

    def _replicate(self, number: int) -> Ranked:
        simulating, sampling, ranking = self.job.generators(number)
        truth, data = self.simulator.joint(simulating)
        for name, values in {**truth, **data}.items():
            if not np.isfinite(values).all():
                raise FloatingPointError(f"The prior is so wide that the simulated {name!r} is not finite.")

        lengths = LENGTHS[1:] if self.job.sampler == "metropolis" else LENGTHS  # it seldom needs fewer
        for length in [self.job.draws] if self.job.draws else lengths:
            copied = {name: values.copy() for name, values in data.items()}
            if self.refit:
                thin = math.ceil(length / MOST_DRAWS)
                draws = self._read(self.refit(copied, sampling, length // thin, thin))
            else:
                draws = self._read(self.job.sampler(copied, sampling))
            table = self.quantities(
                {name: np.concatenate([[truth[name]], draws[name]]) for name in draws}, data
            )
            at_truth, at_draws = table[0], np.nan_to_num(table[1:], posinf=np.inf, neginf=-np.inf)
            ess = effective_sizes(at_draws)
            # A discrete variable may rightly be constant. A continuous one is stuck, and worth one draw.
            if np.any(np.isnan(ess) & self._continuous & (at_truth != at_draws[0])):
                ess = np.nan_to_num(ess, nan=1)
            if not (self.refit and np.any(ess[self._parameters] < ENOUGH_ESS)):
                break
        return Ranked(
            number, rank_ladder(at_truth, at_draws, ranking), ess, len(at_draws), ~np.isnan(at_truth)
        )

    def _read(self, returned: Any) -> Point:
        """A sampler's draws, checked against the model and thinned to MOST_DRAWS."""
        if not isinstance(returned, Mapping):
            raise BadSetup(f"The sampler must return {{name: draws}}, not {type(returned).__name__}.")
        if missing := [name for name in self.quantities.names if name not in returned]:
            raise BadSetup(
                f"The sampler returned no draws of {missing[0]!r}. Return every free variable, or list those "
                "to be tested in var_names."
            )
        names = [name for name in self.quantities.shapes if name in returned]
        draws = {name: self.quantities.checked(name, returned[name], leading_axes=1) for name in names}
        lengths = {name: len(values) for name, values in draws.items()}
        if len(set(lengths.values())) != 1:
            raise BadSetup(f"The sampler must return equally many draws of each variable; got {lengths}.")
        length = lengths[names[0]]
        if length == 0:
            raise RuntimeError("The sampler returned no draws.")
        kept = np.linspace(0, length - 1, min(length, MOST_DRAWS)).round().astype(int)
        return {name: values[kept] for name, values in draws.items()}


_worker = threading.local()  # PyTensor's functions hold state, so each thread keeps a runner of its own


def _run_batch(job: Job, numbers: range) -> list[Ranked | Failure]:
    runner = getattr(_worker, "runner", None)
    if runner is None or runner.job.token != job.token:
        try:
            with BUILDING:
                runner = _worker.runner = Runner(job, private_copy(job.model))
        except ValueError as error:
            raise BadSetup(str(error)) from error
    return [runner(number) for number in numbers]


def run_replicates(job: Job, replicates: int, executor: Executor | None) -> Iterator[Ranked | Failure]:
    """Every replicate, in order. A task lost with its worker counts as a failure of its replicates."""
    if executor is None:
        yield from map(Runner(job, job.model), range(replicates))
        return
    batches = [range(start, min(start + BATCH, replicates)) for start in range(0, replicates, BATCH)]
    futures = [executor.submit(_run_batch, job, batch) for batch in batches]
    try:
        for batch, future in zip(batches, futures, strict=True):
            try:
                yield from future.result()
            except BadSetup:
                raise
            except Exception as error:
                yield from (Failure.of(number, error) for number in batch)
    finally:
        for future in futures:
            future.cancel()
