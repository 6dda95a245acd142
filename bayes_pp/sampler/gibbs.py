"""The Gibbs sampler as users call it."""

import logging
import time
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pymc as pm
import xarray as xr

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import draws_tree
from bayes_pp.sampler.planning.plan import Plan

from .convergence import complaints
from .options import InitialValues, Options, Seed
from .sampler import GibbsSampler

REMEMBERED_MODELS = 4

_log = logging.getLogger("bayes_pp")


def gibbs(
    model: pm.Model | None = None,
    draws: int = 1000,
    *,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Seed = None,
    var_names: Sequence[str] | str | None = None,
    progressbar: bool = True,
    thin: int = 1,
    collapse: bool = True,
    initvals: InitialValues | Sequence[InitialValues] | None = None,
    time_limit: float | None = None,
    compute_convergence_checks: bool = True,
) -> xr.DataTree:
    """Sample a PyMC model with a Gibbs sampler derived from its graph; `gibbs_plan` shows the updates.

    Each chain keeps `draws` draws, one from every `thin` sweeps, of the free variables and Deterministics, or
    of `var_names`. Unless `tune` is given, a chain tunes until it has settled: for 300 to 9,600 sweeps,
    and once more if the chains then disagree.
    `collapse=False` gives the plain sweep, one variable at a time. A seed gives the same draws whatever
    `cores` is. Ctrl-C, or `time_limit` seconds of sweeping, returns the draws so far. A run that has not
    converged logs a warning, unless `compute_convergence_checks` is False.
    """
    options = Options(draws, tune, chains, cores, random_seed, thin, initvals, progressbar, time_limit)
    sampler = _sampler_for(model, collapse)
    names = [var_names] if isinstance(var_names, str) else var_names
    sampler.refuse_if_improper()
    survey = sampler.survey
    began = time.perf_counter()
    run = sampler.sample(list(sampler.graph.outputs if names is None else names), options)
    attrs = {
        "tuning_steps": run.tuned,
        "passes_per_sweep": run.passes,
        "sampling_time": time.perf_counter() - began,
        "plan": repr(run.plan),
        "mode_search": survey.summary,
        "mode_search_time": survey.seconds,
    }
    if findings := survey.findings():
        attrs["modes"] = " ".join(finding.message for finding in findings)
    if run.doubt is not None:
        attrs["mode_doubt"] = run.doubt
        _log.warning(run.doubt)
    if compute_convergence_checks and run.plan.sweep:
        found = list(complaints(run.r_hat, run.statistics["diverging"]))
        for complaint in found:
            _log.warning(complaint)
        attrs["convergence_warnings"] = " ".join(found)
    return draws_tree(sampler.graph, run.draws, attrs, run.statistics)


def gibbs_plan(model: pm.Model | None = None, *, collapse: bool = True) -> Plan:
    """Which update `gibbs` gives each variable, and why. Choosing may take a few pilot runs."""
    return _sampler_for(model, collapse).plan


def draw_arrays(
    graph: Graph,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 1,
    random_seed: Seed = None,
    thin: int = 1,
) -> dict[str, np.ndarray]:
    """Draws of a graph's free variables, shaped (chain, draw, ...), for one of many simulated data sets."""
    options = Options(draws, tune, chains, random_seed=random_seed, thin=thin)
    sampler = GibbsSampler(graph, simulated=True)
    return sampler.sample(list(graph.variables), options, log_density=False).draws


def _sampler_for(model: pm.Model | None, collapse: bool) -> GibbsSampler:
    """The one that an earlier call made, if the model and its data are unchanged."""
    return sampler_of(read_model(pm.modelcontext(model) if model is None else model), collapse)


@lru_cache(maxsize=REMEMBERED_MODELS)
def sampler_of(graph: Graph, collapse: bool) -> GibbsSampler:
    """The one for this very graph, with whatever it has planned and compiled already."""
    return GibbsSampler(graph, collapse)
