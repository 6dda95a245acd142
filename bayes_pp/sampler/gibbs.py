"""The Gibbs sampler as users call it."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import psutil
import pymc as pm
import xarray as xr

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import draws_tree
from bayes_pp.sampler.planning.plan import plan_sweep
from bayes_pp.sampler.planning.updates import Plan

from .chains import Chain, run_chains
from .start import given_values, labels_should_follow, starting_point
from .sweep import compile_sweep
from .tails import refuse_heavy_tails

type Seed = int | Sequence[int] | np.random.Generator | None
type Start = Mapping[str, Any]
ALWAYS_FITS = 2**27


def gibbs(
    model: pm.Model | None = None,
    draws: int = 1000,
    *,
    tune: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Seed = None,
    var_names: Sequence[str] | str | None = None,
    progressbar: bool = True,
    thin: int = 1,
    collapse: bool = True,
    initvals: Start | Sequence[Start] | None = None,
    time_limit: float | None = None,
) -> xr.DataTree:
    """Sample a PyMC model with a Gibbs sampler derived from its graph; `gibbs_plan` shows the updates.

    Each chain keeps `draws` draws, one from every `thin` sweeps, of the free variables and Deterministics, or
    of `var_names`. `collapse=False` gives the plain sweep, one variable at a time. A seed gives the same
    draws whatever `cores` is. Ctrl-C, or `time_limit` seconds of sweeping, returns the draws so far.
    """
    graph = read_model(pm.modelcontext(model) if model is None else model)
    names = (
        list(graph.outputs)
        if var_names is None
        else [var_names]
        if isinstance(var_names, str)
        else list(var_names)
    )
    plan = plan_sweep(graph, collapse)
    began = time.perf_counter()
    arrays = _sample(
        graph, plan, names, draws, tune, chains, cores, random_seed, thin, initvals, progressbar, time_limit
    )
    attrs = {
        "inference_library": "bayes_pp",
        "tuning_steps": tune,
        "sampling_time": time.perf_counter() - began,
    }
    return draws_tree(graph, arrays, attrs | {"plan": repr(plan)})


def gibbs_plan(model: pm.Model | None = None, *, collapse: bool = True) -> Plan:
    """Which update `gibbs` gives each variable, and why. Nothing is compiled."""
    return plan_sweep(read_model(pm.modelcontext(model) if model is None else model), collapse)


def draw_arrays(
    graph: Graph,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 1,
    random_seed: Seed = None,
    thin: int = 1,
) -> dict[str, np.ndarray]:
    """Draws of a graph's free variables, shaped (chain, draw, ...), for callers who fit many data sets."""
    return _sample(
        graph,
        plan_sweep(graph),
        list(graph.variables),
        draws,
        tune,
        chains,
        1,
        random_seed,
        thin,
        None,
        False,
        None,
    )


def _sample(
    graph: Graph, plan: Plan, names: list[str], draws: int, tune: int, chains: int, cores: int | None,
    seed: Seed, thin: int, initvals: Start | Sequence[Start] | None, progressbar: bool,
    time_limit: float | None,
) -> dict[str, np.ndarray]:  # fmt: skip
    cores = min(chains, os.cpu_count() or 1) if cores is None else cores
    for option, value in {
        "draws": draws,
        "tune": tune,
        "chains": chains,
        "cores": cores,
        "thin": thin,
    }.items():
        if not isinstance(value, int | np.integer) or value < int(option != "tune"):
            raise ValueError(
                f"{option} must be a whole number of at least {int(option != 'tune')}, not {value!r}"
            )
    if not graph.variables:
        raise ValueError("the model has no free variable to sample")
    if strangers := [name for name in names if name not in graph.outputs]:
        raise ValueError(
            f"var_names: {strangers[0]!r} is neither a free variable nor a Deterministic of the model"
        )
    starts = (
        [initvals or {}] * chains if initvals is None or isinstance(initvals, Mapping) else list(initvals)
    )
    if len(starts) != chains:
        raise ValueError(f"initvals has {len(starts)} entries for {chains} chains")
    _refuse_if_too_large({name: 8 * chains * draws * graph.outputs[name].size for name in names})

    seeds = np.random.SeedSequence(np.random.default_rng(seed).integers(2**63, size=2).tolist()).spawn(
        2 * chains
    )
    given = [given_values(plan, start, graph) for start in starts]
    points = [
        starting_point(plan.graph, given[c], np.random.default_rng(seeds[2 * c])) for c in range(chains)
    ]
    sweep = compile_sweep(plan, list(dict.fromkeys(names)), tune, draws, thin)
    traces = {name: np.empty((chains, trace.size), trace.dtype) for name, trace in sweep.traces.items()}
    running = [
        Chain(sweep, points[c], seeds[2 * c + 1], {name: t[c] for name, t in traces.items()})
        for c in range(chains)
    ]
    for chain, values in zip(running, given, strict=True):
        if labels_should_follow(plan.graph, values):
            chain.relabel()
    interrupted = run_chains(running, tune + draws * thin, min(cores, chains), progressbar, time_limit)
    drifting = [name for update in plan.sweep if update.law is None for name in update.names]
    for chain in running:
        refuse_heavy_tails(plan.graph, chain.state(plan.graph.variables), drifting)
    kept = (min(chain.done for chain in running) - tune) // thin
    if kept < 1:
        raise KeyboardInterrupt if interrupted else TimeoutError("the time limit ran out before tuning ended")
    return {
        name: trace.reshape(chains, draws, *graph.outputs[name].shape)[:, :kept]
        for name, trace in traces.items()
    }


def _refuse_if_too_large(sizes: dict[str, int]) -> None:
    needed = sum(sizes.values())
    if needed > ALWAYS_FITS and needed > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"the draws would take {needed / 1e9:.1f} GB, mostly for {max(sizes, key=sizes.__getitem__)}, "
            f"but {free / 1e9:.1f} GB are free: keep fewer with var_names, or take fewer draws and raise thin"
        )
