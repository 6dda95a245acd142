"""Run PyMC's step methods, all chains in turn a sweep at a time.

`pm.sample` can neither stop at a deadline with chains of equal length nor go on where it stopped, and it
compiles on every call. So the steps are driven here, through the protocol that `pm.sample` uses.
"""

import io
import pickle
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_base import from_dict
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import flatten_steps
from pytensor.compile import Function
from pytensor.graph import Variable

from .sampler import DoesNotApply, Job, Run, Sampler

Point = dict[str, np.ndarray]
START_ATTEMPTS = 200


class Points:
    """Where PyMC's chains start, and what their points mean. Compiled once for all the step methods."""

    def __init__(self, job: Job, scatter: bool) -> None:
        self.job, self.model, self.scatter = job, job.model, scatter

    @cached_property
    def values(self) -> Callable[[Point], list[np.ndarray]]:
        """From a point of transformed values to the recorded variables."""
        model = self.model
        by_name = {variable.name: variable for variable in model.unobserved_value_vars}
        outputs = [by_name[name] for name in self.job.shapes]
        if set(outputs) <= set(model.value_vars):
            return lambda point: [point[name] for name in self.job.shapes]
        function = model.compile_fn(
            outputs, inputs=model.value_vars, point_fn=False, on_unused_input="ignore"
        )
        names = [variable.name for variable in model.value_vars]
        return lambda point: function(*[point[name] for name in names])

    def start(self, rng: np.random.Generator) -> Point:
        """A point of positive density, with the continuous values jittered as for NUTS.

        Discrete values start where PyMC starts them. They come from the prior if that point is impossible,
        or if chains have to be scattered because only their differences can reveal a fault.
        """
        for attempt in range(START_ATTEMPTS):
            draw = self._scattered if self.scatter or attempt >= 10 else self._jittered
            point = draw(int(rng.integers(2**30)))
            if np.isfinite(self._log_density(point)):
                return point
        point = self.model.initial_point(int(rng.integers(2**30)))
        self.model.check_start_vals(point)
        return point

    @cached_property
    def _jittered(self) -> Callable[[int], Point]:
        return make_initial_point_fn(model=self.model, jitter_rvs=self._continuous)

    @cached_property
    def _scattered(self) -> Callable[[int], Point]:
        unset = {rv for rv, value in self.model.rvs_to_initial_values.items() if value is None}
        overrides = dict.fromkeys(unset - self._continuous, "prior")
        return make_initial_point_fn(model=self.model, overrides=overrides, jitter_rvs=self._continuous)

    @cached_property
    def _continuous(self) -> set[Variable]:
        return {self.model.values_to_rvs[value] for value in self.model.continuous_value_vars}

    @cached_property
    def _log_density(self) -> Callable[[Point], float]:
        return self.model.compile_logp(mode="FAST_COMPILE")


def nuts_step(model: pm.Model, points: Points, rng: np.random.Generator, options: dict[str, Any]) -> Any:
    """What `pm.sample` would use: NUTS, with PyMC's choice for what has no gradient."""
    _, chosen = assign_step_methods(model)
    if pm.NUTS not in chosen:
        raise DoesNotApply("NUTS does not apply: no variable has a gradient.")
    if len(chosen) == 1:
        return pm.init_nuts(model=model, random_seed=int(rng.integers(2**30)), quiet=True, **options)[1]
    return instantiate_steppers(
        model, [], chosen, step_kwargs={"nuts": options}, initial_point=points.start(rng)
    )


def metropolis_step(model: pm.Model, points: Points, rng: np.random.Generator) -> Any:
    """Random-walk Metropolis, and for categories the Metropolis steps that PyMC keeps for them."""
    methods = [pm.BinaryGibbsMetropolis, pm.CategoricalGibbsMetropolis, pm.Metropolis]
    _, chosen = assign_step_methods(model, methods=methods)
    try:
        return instantiate_steppers(model, [], chosen, initial_point=points.start(rng))
    except TypeError as error:
        if any(hasattr(value, "dims") for value in model.value_vars):
            raise DoesNotApply("Metropolis does not apply: PyMC cannot build it for pymc.dims.") from error
        raise


def custom_step(model: pm.Model, step: Any) -> Any:
    """The user's step, with PyMC's choice for the variables that it leaves out."""
    return instantiate_steppers(model, *assign_step_methods(model, step))


class Steps(Sampler):
    def __init__(self, job: Job, rng: np.random.Generator, points: Points, step: Any) -> None:
        super().__init__(job, rng)
        self._points = points
        self._step = pm.CompoundStep(step) if isinstance(step, list) else step
        kinds = dict.fromkeys(type(method) for method in flatten_steps(self._step))
        names = " + ".join(kind.__name__ for kind in kinds)
        self._random_walk = list(kinds) == [pm.Metropolis]
        theirs = all(kind.__module__.startswith("pymc.") for kind in kinds)
        self.description = f"PyMC {pm.__version__}'s {names}" if theirs else names
        # PyTensor compiles on the first call, which should not count against the time limit.
        self._begin(1, 1)
        self._advance()

    def start(self, tune: int, sweeps: int, deadline: float) -> Run:
        self._begin(tune, sweeps)
        began, self._tuned = time.monotonic(), 0
        allowed = deadline - began
        while self._tuned < tune and time.monotonic() < began + allowed / 2:
            self._advance()
            self._tuned += 1
            self.job.status(f"tuning {self._tuned:,} of {tune:,}")
            # At under 500 sweeps in the whole limit a random walk can reach no verdict, so a glimpse will do.
            if self._random_walk and self._tuned < 50 and time.monotonic() > began + allowed / 10:
                deadline = min(deadline, time.monotonic() + allowed / 10)
                break
        for step in self._steps:
            step.stop_tuning()
        return self._sample(sweeps, deadline)

    def extend(self, run: Run, sweeps: int, deadline: float) -> Run:
        return self._sample(sweeps, deadline)

    def _begin(self, tune: int, sweeps: int) -> None:
        self._chains = [self._points.start(self.rng) for _ in range(self.job.chains)]
        self._steps = [_own_copy(self._step) for _ in self._chains]
        for chain, step in enumerate(self._steps):
            step.setup_chain(np.random.default_rng(self._seed()), tune, sweeps)
            step.tune = bool(tune)
            if hasattr(step, "reset_tuning"):
                step.reset_tuning()
            for method in flatten_steps(step):
                if hasattr(method, "link_population"):
                    method.link_population(self._chains, chain)
        self._rows: list[list[np.ndarray]] = []
        self._sweeps, self._thin, self._seconds = 0, 1, 0.0
        self._divergences: int | None = None

    def _advance(self) -> list[list[bool]]:
        """One sweep of each chain. Returns, for each, whether its Hamiltonian steps diverged."""
        diverged = []
        for chain, step in enumerate(self._steps):
            self._chains[chain], stats = step.step(self._chains[chain])
            diverged.append([bool(entry["diverging"]) for entry in stats if "diverging" in entry])
        return diverged

    def _sample(self, sweeps: int, deadline: float) -> Run:
        began, interrupted = time.monotonic(), False
        try:
            while self._sweeps < sweeps and time.monotonic() < deadline:
                self._record(self._advance())
                self.job.status(f"drawing {self._sweeps:,} of {sweeps:,}")
        except KeyboardInterrupt:
            if not self._rows:
                raise
            interrupted = True
        if not self._rows:
            raise TimeoutError
        self._seconds += time.monotonic() - began
        pace = self._seconds / self._sweeps
        return Run(self._tree(), self._sweeps, self._tuned, pace, self._divergences, interrupted)

    def _record(self, diverged: list[list[bool]]) -> None:
        flags = [any(chain) for chain in diverged]
        if diverged[0]:
            self._divergences = (self._divergences or 0) + sum(flags)
        self._sweeps += 1
        if (self._sweeps - 1) % self._thin:
            return
        values = zip(*map(self._points.values, self._chains), strict=True)
        self._rows.append([*map(np.array, values), np.array(flags)])
        if len(self._rows) > self.job.kept:
            self._rows, self._thin = self._rows[::2], self._thin * 2

    def _tree(self) -> xr.DataTree:
        *values, diverging = (np.stack(column, axis=1) for column in zip(*self._rows, strict=True))
        groups = {"posterior": dict(zip(self.job.shapes, values, strict=True))}
        if self._divergences is not None:
            groups["sample_stats"] = {"diverging": diverging}
        model = self.job.model
        dims = {name: list(named) for name, named in model.named_vars_to_dims.items()}
        coords = {
            dim: pd.Index(labels, tupleize_cols=False)
            for dim, labels in model.coords.items()
            if labels is not None
        }
        return from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])


def _own_copy(step: Any) -> Any:
    """A step with its own tuning and caches, which shares the model and the compiled functions."""
    shared: list[Any] = []

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, Function | Variable | pm.model.core.BaseModel | type):
                return None
            shared.append(part)
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return shared[position]

    buffer = io.BytesIO()
    Writer(buffer).dump(step)
    return Reader(io.BytesIO(buffer.getvalue())).load()
