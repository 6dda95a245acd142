"""Which of PyMC's samplers a name or a step stands for, in every check."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt
from pytensor.compile.mode import get_mode
from pytensor.link.jax import JAXLinker
from pytensor.link.numba import NumbaLinker

from bayes_pp.bridge.density import as_plain

from .nutpie import Nutpie
from .sampler import DoesNotApply, Job, Sampler
from .step_methods import Steps

SAMPLER_NAMES = ("gibbs", "nuts", "metropolis")
NUTS_SAMPLERS = ("pymc", "nutpie")
INITIAL_WEIGHT = 10  # of the unit metric, in draws, as in pm.init_nuts


def nuts(job: Job, nuts_sampler: str | None = None, target_accept: float | None = None) -> Sampler:
    """What `pm.sample` would run here with these options, with its tuning, starts and jitter."""
    options = {} if target_accept is None else {"target_accept": target_accept}
    _, chosen = assign_step_methods(job.model)
    if pm.NUTS not in chosen:
        raise DoesNotApply("NUTS does not apply to this model, because no variable has a gradient.")
    only_nuts = len(chosen) == 1
    if nuts_sampler == "nutpie" or (nuts_sampler is None and only_nuts and _pymc_prefers_nutpie()):
        return Nutpie(job, options)
    initial_point = job.starts.initial_point
    if not only_nuts:
        steps = instantiate_steppers(
            job.model, [], chosen, step_kwargs={"nuts": options}, initial_point=initial_point
        )
        return Steps(job, steps, jitter=False)
    # pm.init_nuts would do, but it insists on data that are possible, and a calibration's need not be yet.
    mean = DictToArrayBijection.map(initial_point).data
    metric = QuadPotentialDiagAdapt(mean.size, mean, np.ones_like(mean), INITIAL_WEIGHT)
    step = pm.NUTS(model=job.model, potential=metric, initial_point=initial_point, **options)
    return Steps(job, step, jitter=True)


def metropolis(job: Job) -> Sampler:
    """Random-walk Metropolis, an element at a time, and for categories PyMC's own Metropolis steps."""
    model = job.model
    initial_point = job.starts.initial_point
    methods = [pm.BinaryGibbsMetropolis, pm.CategoricalGibbsMetropolis, pm.Metropolis]
    try:
        steps = []
        if continuous := model.continuous_value_vars:
            # One step for them all makes the same moves, and compiles the density once instead of for each.
            steps.append(pm.Metropolis(continuous, model=model, blocked=True, initial_point=initial_point))
        steps = instantiate_steppers(
            model, *assign_step_methods(model, steps, methods), initial_point=initial_point
        )
    except TypeError as error:
        if any(as_plain(value) is not value for value in model.value_vars):
            raise DoesNotApply("Metropolis does not apply: PyMC cannot build it for pymc.dims.") from error
        raise
    return Steps(job, steps, jitter=True, discrete_from_prior=True)


def given_step(job: Job, step: Any) -> Sampler:
    """The user's step or list of steps, with PyMC's choice for the variables that it leaves out."""
    given, chosen = assign_step_methods(job.model, step)
    steps = instantiate_steppers(job.model, given, chosen, initial_point=job.starts.initial_point)
    return Steps(job, steps, jitter=True, discrete_from_prior=True)


def given_step_class(job: Job, make: Callable[..., Any]) -> Sampler:
    """As `given_step`, for the step that `make` builds on all the variables that its class can sample."""
    kind: Any = step_class(make)
    suited = [rv for rv in job.model.free_RVs if kind._competence([rv], [True])[0] != Competence.INCOMPATIBLE]
    if not suited:
        raise DoesNotApply(f"{kind.__name__} can sample none of this model's variables.")
    with job.model:
        return given_step(job, make(suited))


def step_class(sampler: Any) -> type | None:
    """The PyMC step method that `sampler` is, or that it gives options to through `functools.partial`."""
    candidate = getattr(sampler, "func", sampler)
    return candidate if isinstance(candidate, type) and issubclass(candidate, BlockedStep) else None


def check_step(model: pm.Model, name: str, step: Any) -> None:
    """Raise ValueError unless this is a step, or a list of steps, that was built for the model."""
    for method in step if isinstance(step, list | tuple) else [step]:
        if isinstance(method, type) or not hasattr(method, "vars"):
            raise ValueError(f"step {name!r} must be an instance of a PyMC step method, not {method!r}")
        if not set(method.vars) <= set(model.value_vars):
            raise ValueError(f"step {name!r} was built for another model")


def check_nuts_sampler(model: pm.Model, nuts_sampler: str | None) -> None:
    """Raise ValueError unless that NUTS can be run on the model."""
    if nuts_sampler is not None and nuts_sampler not in NUTS_SAMPLERS:
        raise ValueError(f'nuts_sampler must be "pymc" or "nutpie", not {nuts_sampler!r}')
    if nuts_sampler != "nutpie":
        return
    if not find_spec("nutpie"):
        raise ValueError('nuts_sampler="nutpie" needs nutpie: install bayes-pp[nutpie]')
    if model.discrete_value_vars:
        raise ValueError(f"nutpie cannot sample the discrete variable {model.discrete_value_vars[0].name!r}")


def _pymc_prefers_nutpie() -> bool:
    return find_spec("nutpie") is not None and isinstance(get_mode(None).linker, NumbaLinker | JAXLinker)
