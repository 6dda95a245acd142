"""The main job: the exact answer, our Gibbs sampler and PyMC's samplers, side by side."""

import importlib.util
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.samplers.sampler import Job, Sampler
from bayes_pp.bridge.samplers.step_methods import Points, Steps, custom_step, metropolis_step, nuts_step
from bayes_pp.checks.compare.compare import compare
from bayes_pp.checks.compare.result import AGREES, DISAGREES
from bayes_pp.checks.compare.tests import Known
from bayes_pp.checks.verify.report.report import Report
from bayes_pp.display.progress import StatusLine
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.exact import exact

from .advice import conclude
from .pairs import compare_pairs, judge_alone, judge_each_other
from .samplers import Gibbs, Nutpie
from .trial import Judge, Trial, one_line

SAMPLERS = ("gibbs", "nuts", "metropolis")
LEVEL = 0.01
MANY_ELEMENTS = 200
HELD_VALUES = 20_000_000  # for one sampler; a longer run is thinned


def verify(
    model: pm.Model | None = None,
    *,
    samplers: Sequence[str] = SAMPLERS,
    step: Any = None,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    time_limit: float | None = 60,
    nuts_sampler: str = "pymc",
    target_accept: float | None = None,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = True,
) -> Report:
    """Say of each sampler whether its draws agree with the exact posterior, or else with the other samplers.

    Ctrl-C returns the report so far.

    Args:
        model: by default the one in context.
        samplers: which of "gibbs", "nuts" and "metropolis" to run.
        step: a PyMC step method or list of them, as for `pm.sample`, judged as the sampler "custom"; or
            {name: step} for several.
        draws, tune, chains: of each sampler's first run. An inconclusive run is made longer.
        cores: threads for Gibbs and nutpie. PyMC's step methods run in this process.
        time_limit: seconds of sampling for each sampler, and as many again to confirm a disagreement.
        nuts_sampler: "pymc" or "nutpie".
        target_accept: for NUTS.
    """
    if model is not None and not isinstance(model, pm.model.core.BaseModel):
        hint = ": call its to_pymc(evidence)" if hasattr(model, "to_pymc") else ""
        raise ValueError(f"verify needs a PyMC model, not a {type(model).__name__}{hint}")
    model = pm.modelcontext(model)
    steps = dict(step) if isinstance(step, Mapping) else {} if step is None else {"custom": step}
    names = [*dict.fromkeys([samplers] if isinstance(samplers, str) else samplers)]
    _check_samplers(model, names, steps, nuts_sampler)
    _check_numbers(draws, tune, chains, time_limit, target_accept)

    limit = math.inf if time_limit is None else time_limit
    trials = [Trial(name, name in steps, tune, draws, limit) for name in (*names, *steps)]
    # A stream for each name, so that leaving one sampler out does not change another's draws.
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    options = {} if target_accept is None else {"target_accept": target_accept}

    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        StatusLine(progressbar) as status,
    ):
        status.stage("exact posterior")
        posterior, notes = _exact_or_reason(model)
        shapes = _recorded_shapes(model)
        free = [rv.name for rv in model.free_RVs if all(shapes[rv.name])]  # empty groups are left out
        size = sum(map(math.prod, shapes.values()))
        kept = max(draws, min(HELD_VALUES // (chains * max(size, 1)), 50_000))
        job = Job(model, shapes, chains, cores, kept, status.detail)
        for trial in trials:
            if trial.name == "gibbs" and posterior is None and size >= MANY_ELEMENTS:
                trial.draws *= 2  # even independent draws would be too few, and Gibbs cannot be continued
        points = Points(job, scatter=posterior is None)

        def make(name: str) -> Sampler:
            rng = np.random.default_rng([seed, *name.encode()])
            if name == "gibbs":
                return Gibbs(job, rng)
            if name == "nuts" and nuts_sampler == "nutpie":
                return Nutpie(job, rng, options)
            if name == "nuts":
                method = nuts_step(model, points, rng, options)
            elif name == "metropolis":
                method = metropolis_step(model, points, rng)
            else:
                method = custom_step(model, steps[name])
            return Steps(job, rng, points, method)

        pair_level = LEVEL / max(math.comb(len(trials), 2), 1)
        judge: Judge = partial(judge_alone, names=free, level=pair_level)
        if posterior is not None:
            known = {name: Known(name, posterior[name], shapes[name], posterior.error) for name in free}
            judge = partial(compare, reference=known, level=LEVEL / len(trials))

        _run(trials, make, judge, status)
        notes += [trial.excuse for trial in trials if trial.excuse]
        trials = [trial for trial in trials if not trial.excuse]
        if posterior is None:
            status.stage("comparing the samplers")
            judge_each_other(trials, free, pair_level, status.stage)
        else:
            notes += _doubts_about_exact(trials, free, pair_level, posterior.method)

    interrupted = any(trial.interrupted for trial in trials)
    return Report(
        results={trial.name: conclude(trial, interrupted) for trial in trials},
        method=None if posterior is None else posterior.method,
        notes=notes,
        interrupted=interrupted,
        exact=posterior,
    )


def _run(trials: list[Trial], make: Callable[[str], Sampler], judge: Judge, status: StatusLine) -> None:
    for trial in trials:
        status.stage(trial.name, "compiling")
        trial.build(partial(make, trial.name))
        trial.settle(judge)
        if trial.verdict == DISAGREES:
            status.stage(f"{trial.name}, a fresh run to confirm")
            trial.repeat(judge)
            if trial.verdict == DISAGREES:
                trial.remarks.append("Two independent runs were both rejected.")
            elif trial.verdict == AGREES:
                trial.remarks.append("A first, shorter run was rejected; this fresh one was not.")
        if trial.interrupted:
            break


def _exact_or_reason(model: pm.model.core.BaseModel) -> tuple[Any, list[str]]:
    try:
        return exact(model), []
    except NoExactPosterior as refusal:
        return None, [f"No exact posterior: {str(refusal).rstrip('.')}."]
    except ValueError:  # the model or its data are at fault, and no sampler should be trusted with them
        raise
    except Exception as error:
        return None, [f"No exact posterior: computing it failed with {one_line(error)}"]


def _doubts_about_exact(trials: list[Trial], names: list[str], level: float, method: str) -> list[str]:
    if any(trial.verdict == AGREES and trial.name != "gibbs" for trial in trials):
        return []
    rejected = [trial for trial in trials if trial.verdict == DISAGREES]
    return [
        f"{a} and {b} are consistent with each other but not with the {method}, which puts the {method} in "
        "doubt. The samplers may also have missed the same mode."
        for (a, b), result in compare_pairs(rejected, names, level).items()
        if result.verdict == AGREES
    ][:1]


def _recorded_shapes(model: pm.model.core.BaseModel) -> dict[str, tuple[int, ...]]:
    """The free variables, and the Deterministics but for those that would swamp them in memory."""
    variables = [*model.free_RVs, *model.deterministics]
    evaluate = model.compile_fn(
        model.replace_rvs_by_values(variables),
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode="FAST_COMPILE",
    )
    values = evaluate(model.initial_point(0))
    shapes = {variable.name: np.shape(value) for variable, value in zip(variables, values, strict=True)}
    largest = max(1000, sum(math.prod(shapes[rv.name]) for rv in model.free_RVs))
    return {name: shape for name, shape in shapes.items() if math.prod(shape) <= largest}


def _check_samplers(model: pm.Model, names: list[str], steps: dict[str, Any], nuts_sampler: str) -> None:
    if not model.free_RVs:
        raise ValueError("the model has no free variables to sample")
    if set(names) - set(SAMPLERS) or not (names or steps):
        raise ValueError(f"samplers must be some of {SAMPLERS}, not {names}; pass a step method as step=")
    for name, step in steps.items():
        if not isinstance(name, str) or name in (*SAMPLERS, "exact"):
            raise ValueError(f"{name!r} cannot name a step: choose a text other than {(*SAMPLERS, 'exact')}")
        for method in step if isinstance(step, list | tuple) else [step]:
            if isinstance(method, type) or not hasattr(method, "vars"):
                raise ValueError(f"step {name!r} must be an instance of a PyMC step method, not {method!r}")
            if not set(method.vars) <= set(model.value_vars):
                raise ValueError(f"step {name!r} was built for another model")
    if nuts_sampler not in ("pymc", "nutpie"):
        raise ValueError(f'nuts_sampler must be "pymc" or "nutpie", not {nuts_sampler!r}')
    if nuts_sampler == "nutpie" and "nuts" in names:
        if not importlib.util.find_spec("nutpie"):
            raise ValueError('nuts_sampler="nutpie" needs nutpie: install bayes-pp[nutpie]')
        if model.discrete_value_vars:
            raise ValueError(
                f"nutpie cannot sample the discrete variable {model.discrete_value_vars[0].name!r}"
            )


def _check_numbers(
    draws: int, tune: int, chains: int, time_limit: float | None, accept: float | None
) -> None:
    for name, value, least in (("draws", draws, 1), ("tune", tune, 0), ("chains", chains, 1)):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit must be a positive number of seconds or None, not {time_limit!r}")
    if accept is not None and not 0 < accept < 1:
        raise ValueError(f"target_accept must be between 0 and 1, not {accept!r}")
