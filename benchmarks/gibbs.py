"""Bulk ESS per second of the worst element: our Gibbs against JAGS and nutpie, on one core.

python benchmarks/gibbs.py [CASE ...]

Two chains of 10,000 draws after each sampler's own tuning, compilation left out. Our time is a whole repeated
`bp.gibbs` call, and the peers' is their sampling calls. JAGS gets the better of its two module sets, and
nutpie the better of its two adaptations.
"""

import sys
import time

import arviz as az
import numpy as np
import nutpie
import pyjags
from gibbs_cases import CASES
from scipy import stats
from threadpoolctl import threadpool_limits

import bayes_pp as bp

DRAWS = 10_000
CHAINS = 2
JAGS_TUNING = 1_000
MOST_SECONDS = 60  # for a run of nutpie, which is left out if it takes longer
LARGEST_LOW_RANK = 200  # above this many dimensions, that adaptation takes minutes


def flat(arrays):
    return np.concatenate([np.asarray(x, float).reshape(CHAINS, DRAWS, -1) for x in arrays], axis=-1)


def summary(x, seconds):
    """The rate; and each element's mean with its Monte Carlo error."""
    return {
        "rate": az.ess(x).min() / seconds,
        "mean": x.mean((0, 1)),
        "error": az.mcse(x),
        "seconds": seconds,
    }


def ours(case):
    times = []
    for _ in range(4):  # the first call compiles
        began = time.perf_counter()
        result = bp.gibbs(
            case.model, DRAWS, chains=CHAINS, cores=1, random_seed=1, var_names=case.monitor,
            initvals=case.start, progressbar=False,
        )  # fmt: skip
        times.append(time.perf_counter() - began)
    return summary(flat(result.posterior[name] for name in case.monitor), np.median(times[1:]))


def jags(case, glm):
    pyjags.load_module("glm")
    if not glm:
        pyjags.unload_module("glm")
    start = {name: value + 1 for name, value in (case.start or {}).items()}
    seeds = [start | {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": c + 1} for c in range(CHAINS)]
    model = pyjags.Model(
        f"model {{ {case.jags} }}", data=case.data, init=seeds, chains=CHAINS, adapt=0, progress_bar=False
    )
    began = time.perf_counter()
    model.update(JAGS_TUNING) if not model.console.isAdapting() else model.adapt(JAGS_TUNING)
    model.console.adaptOff()
    result = model.sample(DRAWS, vars=case.monitor)
    seconds = time.perf_counter() - began
    return summary(flat(result[name].T for name in case.monitor), seconds)


def nuts(case):
    """The better of nutpie's adaptations, on the form of the model that suits it."""
    if case.model.discrete_value_vars:
        return None
    model = case.for_nuts or case.model
    compiled = nutpie.compile_pymc_model(model)
    dimension = sum(value.size for value in model.initial_point().values())
    runs = []
    for adaptation in ["diag", "low_rank"] if dimension <= LARGEST_LOW_RANK else ["diag"]:
        options = {"chains": CHAINS, "cores": 1, "seed": 1, "progress_bar": False, "save_warmup": False}
        began = time.perf_counter()
        sampler = nutpie.sample(compiled, draws=DRAWS, adaptation=adaptation, blocking=False, **options)
        try:
            result = sampler.wait(timeout=MOST_SECONDS)
        except TimeoutError:
            sampler.abort()
            continue
        seconds = time.perf_counter() - began
        runs.append(summary(flat(result.posterior[name] for name in case.monitor), seconds))
    return max(runs, key=lambda run: run["rate"], default=None)


def peers(case):
    found = {
        "JAGS": max(jags(case, False), jags(case, True), key=lambda run: run["rate"]),
        "nutpie": nuts(case),
    }
    return {name: run for name, run in found.items() if run}


def agree(a, b):
    z = np.abs(a["mean"] - b["mean"]) / np.hypot(a["error"], b["error"])
    return z.max() < stats.norm.isf(0.001 / 2 / z.size)


def main(names):
    print("| model | ours | JAGS | nutpie | ratio | means agree |\n|---|--:|--:|--:|--:|---|")
    ratios = []
    for name in names:
        case = CASES[name]()
        own, others = ours(case), peers(case)
        best = max(others.values(), key=lambda run: run["rate"])
        ratio = own["rate"] / best["rate"]
        if case.conjugate:
            ratios.append(ratio)
        rates = [
            f"{run['rate']:,.0f}" if run else "n/a" for run in (own, others["JAGS"], others.get("nutpie"))
        ]
        print(
            f"| {name} | {' | '.join(rates)} | {ratio:.1f}× | {agree(own, best)} |",
            flush=True,
        )
    if ratios:
        print(f"\n{len(ratios)} models: geometric mean {stats.gmean(ratios):.1f}×, least {min(ratios):.1f}×")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:] or list(CASES))
