"""Running replicates, here or on an executor. Each depends on the seed and on its own number alone."""

import threading
import uuid
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm

from bayes_pp.bridge.density import BUILDING
from bayes_pp.bridge.interrupts import stop_if_interrupted
from bayes_pp.bridge.samplers.copies import private_copy
from bayes_pp.bridge.samplers.points import Point
from bayes_pp.bridge.simulate import Simulator
from bayes_pp.checks.compare.derived import Quantities
from bayes_pp.checks.compare.draws import evenly_spaced
from bayes_pp.checks.errors import one_line

from .quantities import PARAMETER, BadSetup, QuantityTable
from .ranks import MOST_DRAWS, effective_sizes, rank_ladder
from .samplers import build_refit

BATCH = 10  # replicates in one task
ENOUGH_ESS = 50  # of each parameter; enough to rank the truth among 15 independent draws


@dataclass(frozen=True)
class Ranked:
    """A replicate that ran."""

    number: int
    ladder: np.ndarray
    ess: np.ndarray
    length: int
    evaluated: np.ndarray  # false for the densities, if the sampler left out a variable
    custom_read_data: bool


@dataclass(frozen=True)
class Failure:
    """A replicate that did not, with the error as text."""

    number: int
    error: str


def attempt[T](number: int, replicate: Callable[[], T]) -> T | Failure:
    """Run one replicate. An error counts against that replicate alone, unless all would repeat it."""
    try:
        return replicate()
    except BadSetup:
        raise
    except Exception as error:
        stop_if_interrupted()
        return Failure(number, one_line(error))


@dataclass(frozen=True)
class Experiment:
    """All that a worker needs."""

    model: pm.Model
    sampler: Any
    draws: int | None
    tune: int
    var_names: Sequence[str] | None
    custom: Quantities | None
    entropy: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def generators(self, number: int) -> list[np.random.Generator]:
        """For a replicate's simulation, its sampler and its ranking."""
        return np.random.default_rng([self.entropy, number]).spawn(3)

    def __reduce__(self) -> tuple[Any, ...]:
        # A process pool uses plain pickle, which takes neither models nor functions typed into a notebook.
        return _unpack, (cloudpickle.dumps(vars(self)),)


def _unpack(packed: bytes) -> Experiment:
    return Experiment(**cloudpickle.loads(packed))


class Replicator:
    """The simulator, sampler and test quantities of an experiment, built once."""

    def __init__(self, experiment: Experiment, model: pm.Model) -> None:
        self.experiment = experiment
        self.simulator = Simulator(model)
        self.quantities = QuantityTable(model, experiment.var_names, experiment.custom)
        self.refit = build_refit(
            model, self.quantities.shapes, experiment.sampler, experiment.draws, experiment.tune
        )
        self._parameters = (self.quantities.index.kind == PARAMETER).to_numpy()
        self._continuous = self.quantities.index.continuous.to_numpy()

    def __call__(self, number: int) -> Ranked | Failure:
        return attempt(number, partial(self._replicate, number))

    def _replicate(self, number: int) -> Ranked:
        simulating, sampling, ranking = self.experiment.generators(number)
        truth, data = self.simulator.joint(simulating)
        for name, values in (truth | data).items():
            if not np.isfinite(values).all():
                raise FloatingPointError(f"The prior is so wide that the simulated {name!r} is not finite.")

        for returned in self.refit(deepcopy(data), sampling):
            at_truth, at_draws = self._evaluate(truth, self._read(returned), data)
            ess = self._effective_sizes(at_truth, at_draws)
            if not np.any(ess[self._parameters] < ENOUGH_ESS):
                break
        ladder = rank_ladder(at_truth, at_draws, ranking)
        return Ranked(
            number,
            ladder,
            ess,
            length=len(at_draws),
            evaluated=~np.isnan(at_truth),
            custom_read_data=self.quantities.custom_read_data,
        )

    def _evaluate(self, truth: Point, draws: Point, data: Point) -> tuple[np.ndarray, np.ndarray]:
        """The test quantities at the truth, and at each draw."""
        points = {name: np.concatenate([[truth[name]], draws[name]]) for name in draws}
        table = self.quantities(points, data)
        return table[0], np.nan_to_num(table[1:], posinf=np.inf, neginf=-np.inf)

    def _effective_sizes(self, at_truth: np.ndarray, at_draws: np.ndarray) -> np.ndarray:
        ess = effective_sizes(at_draws)
        # A discrete variable may rightly be constant. A continuous one is stuck, and worth one draw.
        stuck = np.isnan(ess) & self._continuous & (at_truth != at_draws[0])
        return np.nan_to_num(ess, nan=1) if stuck.any() else ess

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
        kept = evenly_spaced(length, MOST_DRAWS)
        return {name: values[kept] for name, values in draws.items()}


_worker = threading.local()  # PyTensor's functions hold state, so each thread keeps a runner of its own


def _run_batch(experiment: Experiment, numbers: range) -> list[Ranked | Failure]:
    runner = getattr(_worker, "runner", None)
    if runner is None or runner.experiment.token != experiment.token:
        try:
            with BUILDING:
                runner = Replicator(experiment, private_copy(experiment.model))
        except ValueError as error:
            raise BadSetup(str(error)) from error
        _worker.runner = runner
    return [runner(number) for number in numbers]


def run_replicates(
    experiment: Experiment, replicates: int, executor: Executor | None
) -> Generator[Ranked | Failure]:
    """Every replicate, in order. A task lost with its worker counts as a failure of its replicates."""
    if executor is None:
        yield from map(Replicator(experiment, experiment.model), range(replicates))
        return
    batches = [range(start, min(start + BATCH, replicates)) for start in range(0, replicates, BATCH)]
    futures = []
    try:
        for batch in batches:
            futures.append(executor.submit(_run_batch, experiment, batch))
        for batch, future in zip(batches, futures, strict=True):
            outcomes = attempt(batch.start, future.result)
            if isinstance(outcomes, Failure):
                outcomes = [replace(outcomes, number=number) for number in batch]
            yield from outcomes
    finally:
        for future in futures:
            future.cancel()
