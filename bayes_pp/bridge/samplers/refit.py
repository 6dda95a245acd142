"""PyMC's samplers, compiled once and run on one data set after another."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep

from bayes_pp.bridge.density import LogDensity, like, observed_data, python_mode
from bayes_pp.bridge.simulate import Point, untransformer

START_ATTEMPTS = 10  # as in pm.sample


def private_copy(model: pm.Model) -> pm.Model:
    """A copy that shares no state with the model. (`Model.copy` refuses a model with initial values.)"""
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    vars(copy).pop("_cache", None)  # a frozen model remembers its graphs
    return copy


def _with_swappable_data(model: pm.Model) -> tuple[pm.Model, dict[str, Any]]:
    """A copy whose observed values are shared variables, and those by the observed variable's name."""
    model, slots = private_copy(model), {}
    data = observed_data(model)
    for i, rv in enumerate(model.observed_RVs):
        values = data[rv.name].astype(rv.dtype)
        slots[rv.name] = pytensor.shared(values, name=f"bayes_pp_observed_{i}", shape=values.shape)
        value = like(rv, slots[rv.name])
        model.values_to_rvs.pop(model.rvs_to_values[rv], None)
        model.rvs_to_values[rv], model.values_to_rvs[value] = value, rv
    return model, slots


def step_class(sampler: Any) -> type | None:
    """The PyMC step method that `sampler` is, or that it gives options to through `functools.partial`."""
    candidate = getattr(sampler, "func", sampler)
    return candidate if isinstance(candidate, type) and issubclass(candidate, BlockedStep) else None


def nutpie_applies(model: pm.Model) -> bool:
    """Whether `pm.sample` would hand this model to nutpie."""
    return find_spec("nutpie") is not None and set(assign_step_methods(model)[1]) == {pm.NUTS}


class NutpieRefit:
    """One chain of nutpie's NUTS for each data set."""

    def __init__(self, model: pm.Model, tune: int) -> None:
        import nutpie

        self._names, self._tune = [rv.name for rv in model.free_RVs], tune
        model, self._slots = _with_swappable_data(model)
        self._compiled = nutpie.compile_pymc_model(model, var_names=self._names)

    def __call__(self, observed: Point, rng: np.random.Generator, draws: int, thin: int) -> Point:
        import nutpie

        used = self._compiled.shared_var_keys
        data = {slot.name: observed[name] for name, slot in self._slots.items() if slot in used}
        trace = nutpie.sample(
            self._compiled.with_data(**data),
            draws=draws * thin,
            tune=self._tune,
            chains=1,
            seed=int(rng.integers(2**31)),
            save_warmup=False,
            progress_bar=False,
        )
        return {name: trace.posterior[name].to_numpy()[0, thin - 1 :: thin] for name in self._names}


class StepRefit:
    """One chain of a PyMC step method for each data set; PyMC assigns the variables it cannot handle."""

    def __init__(self, model: pm.Model, tune: int, method: Callable[..., Any], discrete: bool = True) -> None:
        self._density, self._tune = LogDensity(model), tune
        model, self._slots = _with_swappable_data(model)
        continuous = {rv for rv in model.free_RVs if rv.dtype.startswith("float")}
        with python_mode():
            self._start = make_initial_point_fn(model=model, jitter_rvs=continuous)
        self._untransform = untransformer(model)

        kind: Any = step_class(method)
        suited = [
            rv
            for rv in model.free_RVs
            if kind._competence([rv], [True])[0] != Competence.INCOMPATIBLE and (discrete or rv in continuous)
        ]
        if not suited and discrete:
            raise ValueError(f"{kind.__name__} can sample none of this model's variables.")
        with model:
            chosen, others = assign_step_methods(model, method(suited) if suited else None)
            steps = instantiate_steppers(model, chosen, others)
        self._step = CompoundStep(steps if isinstance(steps, list) else [steps])
        self._untuned = self._step.sampling_state

    def __call__(self, observed: Point, rng: np.random.Generator, draws: int, thin: int) -> Point:
        for name, slot in self._slots.items():
            slot.set_value(observed[name])
        point, step = self._possible_start(observed, rng), self._step
        step.sampling_state = self._untuned  # so that a replicate does not depend on the one before it
        step.setup_chain(rng, self._tune, draws * thin)
        step.reset_tuning()
        kept = []
        with np.errstate(all="ignore"):
            for _ in range(self._tune):
                point, _ = step.step(point)
            step.stop_tuning()
            for _ in range(draws):
                for _ in range(thin):
                    point, _ = step.step(point)
                kept.append(self._untransform(point))
        return {name: np.stack([values[name] for values in kept]) for name in kept[0]}

    def _possible_start(self, observed: Point, rng: np.random.Generator) -> Point:
        for _ in range(START_ATTEMPTS):
            point = self._start(int(rng.integers(2**31)))
            if np.isfinite(self._density({**self._untransform(point), **observed})):
                return point
        raise pm.exceptions.SamplingError("PyMC's starting points are impossible given the simulated data.")
