"""Time one sampler on one case, and summarise its draws."""

import json
import resource
import time

import arviz as az
import numpy as np
import nutpie

import bayes_pp as bp

CHAINS = 2
FEWEST_DRAWS = 100  # an ESS from fewer draws than this is too noisy to extrapolate


def compared_names(case):
    """The free variables of the peer's model, and whatever else the reference lists."""
    free = [variable.name for variable in case.build_for_peer().free_RVs]
    listed = [element.partition("[")[0] for element in reference_of(case)]
    return free, list(dict.fromkeys(free + listed))


def reference_of(case):
    return json.loads(case.reference.read_text())["parameters"] if case.reference else {}


def summarise(posterior, free, names):
    """The worst ESS and R-hat among the free elements, and the moments of every element."""
    ess, rhat, moments = [], [], {}
    for name in names:
        values = np.asarray(posterior[name], float)
        draws = values.reshape(*values.shape[:2], -1)
        if name in free:
            ess.append(az.ess(draws).min())
            rhat.append(az.rhat(draws).max())
        columns = draws.mean((0, 1)), draws.std((0, 1)), az.mcse(draws), az.mcse(draws, method="sd")
        for index, row in zip(np.ndindex(values.shape[2:]), np.transpose(columns), strict=True):
            element = f"{name}[{','.join(str(i + 1) for i in index)}]" if index else name
            moments[element] = dict(zip(("mean", "sd", "mcse_mean", "mcse_sd"), row, strict=True))
    return {"ess": float(np.min(ess)), "rhat": float(np.max(rhat)), "moments": moments}


def run_ours(case, draws, seeds, cap):
    """One result for each seed, after a short first call that compiles and searches for modes."""
    model = case.build()
    free, names = compared_names(case)
    options = {"chains": CHAINS, "cores": 1, "var_names": names, "progressbar": False, "time_limit": cap}
    began = time.process_time()
    bp.gibbs(model, 1, tune=0, random_seed=0, **options)
    compilation = time.process_time() - began
    for seed in seeds:
        began = time.process_time()
        posterior = bp.gibbs(model, draws, random_seed=seed, **options).posterior
        seconds = time.process_time() - began
        yield {
            "seed": seed,
            "seconds": seconds,
            "compilation": compilation,
            "capped": posterior.sizes["draw"] < draws,
            "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            **summarise(posterior, free, names),
        }


def run_nutpie(adaptation, case, draws, seeds, cap, **settings):
    model = case.build_for_peer()
    free, names = compared_names(case)
    began = time.process_time()
    compiled = nutpie.compile_pymc_model(model)
    compilation = time.process_time() - began
    for seed in seeds:
        progress = []
        began = time.process_time()
        sampler = nutpie.sample(
            compiled,
            draws=draws,
            chains=CHAINS,
            cores=1,
            seed=seed,
            adaptation=adaptation,
            save_warmup=False,
            progress_bar=False,
            progress_callback=progress.append,
            blocking=False,
            **settings,
        )
        try:
            posterior = sampler.wait(timeout=cap).posterior
        except TimeoutError:
            seconds = time.process_time() - began
            result = _extrapolated(sampler.abort().posterior, progress[-1], seconds, free, draws)
        else:
            seconds = time.process_time() - began
            result = {"seconds": seconds, "capped": False, **summarise(posterior, free, names)}
        yield {"seed": seed, "compilation": compilation, **result}


def _extrapolated(posterior, progress, seconds, free, draws):
    """What a full run would have given. With too few draws to tell, each is taken to be independent."""
    share_done = max(sum(c.finished_draws for c in progress), 1) / sum(c.total_draws for c in progress)
    kept = progress[0].finished_draws - (progress[0].total_draws - draws)
    ess_per_draw = 1.0
    if kept >= FEWEST_DRAWS:
        first_chain = [np.asarray(posterior[name])[:1, :kept].reshape(1, kept, -1) for name in free]
        ess_per_draw = float(az.ess(np.concatenate(first_chain, axis=-1)).min()) / kept
    return {"seconds": seconds / share_done, "capped": True, "ess": ess_per_draw * CHAINS * draws}
