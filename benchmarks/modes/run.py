"""How often each sampler gives every mode its weight, on models whose weights are known.

    python benchmarks/modes/run.py [KIND or NAME ...] [--samplers gibbs nutpie smc] [--seeds 1 2 3 4 5]

A run is right if every region with at least 2% of the mass gets its weight to within 0.05. It is silently
wrong if it is not right and says nothing: for `gibbs` no doubt, error or warning, and for the peers an R-hat
below 1.01. Every sampler has its default settings, with four chains on one core. Times are medians, in
CPU seconds.
"""

import argparse
import json
import logging
import time
import warnings
from pathlib import Path

import arviz as az
import family
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import unseen  # noqa: F401

import bayes_pp as bp
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.posterior.modes.survey import survey_modes

LEAST_WEIGHT = 0.02
TOLERANCE = 0.05
LARGEST_RHAT = 1.01


def gibbs(case, seed):
    graph = read_model(case.model)
    began = time.process_time()
    survey_modes(graph)  # only the first call on a model pays for it
    search = time.process_time() - began
    posterior = bp.gibbs(case.model, cores=1, random_seed=seed, progressbar=False).posterior
    doubt = posterior.attrs.get("mode_doubt") or posterior.attrs.get("convergence_warnings")
    return posterior, doubt, search


def nuts(case, seed):
    compiled = nutpie.compile_pymc_model(case.model)
    posterior = nutpie.sample(compiled, chains=4, cores=1, seed=seed, progress_bar=False).posterior
    return posterior, high_rhat(case, posterior), 0.0


def smc(case, seed):
    posterior = pm.sample_smc(
        model=case.model, chains=4, cores=1, random_seed=seed, progressbar=False
    ).posterior
    return posterior, high_rhat(case, posterior), 0.0


def high_rhat(case, posterior):
    rhat = max(float(az.rhat(posterior[name]).max()) for name in case.variables)
    return None if rhat < LARGEST_RHAT else f"R-hat {rhat:.2f}"


SAMPLERS = {"gibbs": gibbs, "nutpie": nuts, "smc": smc}


def largest_error(case, posterior):
    draws = [posterior[name].values for name in case.variables]
    regions = case.region(*[x.reshape(-1, *x.shape[2:]) for x in draws])
    shares = np.bincount(regions, minlength=len(case.weights))[: len(case.weights)] / len(regions)
    return float(np.abs(shares - case.weights)[case.weights >= LEAST_WEIGHT].max())


def measure(case, sampler, seed):
    """A sampler that raises an error is wrong, but not silently."""
    began = time.process_time()
    try:
        posterior, doubt, search = SAMPLERS[sampler](case, seed)
    except Exception as error:
        return {
            "error": 1.0,
            "doubt": repr(error)[:200],
            "seconds": time.process_time() - began,
            "search": 0.0,
        }
    seconds = time.process_time() - began
    return {"error": largest_error(case, posterior), "doubt": doubt, "seconds": seconds, "search": search}


def print_table(runs):
    runs = pd.DataFrame(runs)
    runs["right"] = runs["error"] <= TOLERANCE
    runs["silent"] = ~runs["right"] & ~runs["doubt"].astype(bool)
    runs["first"] = runs["seed"] == runs["seed"].iloc[0]
    print("\n| kind | sampler | runs | right | silently wrong | first call | its search | later calls |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with_total = pd.concat([runs, runs.assign(kind="all")])
    for (kind, sampler), group in with_total.groupby(["kind", "sampler"], sort=False):
        first, later = group[group["first"]], group[~group["first"]]
        print(
            f"| {kind} | {sampler} | {len(group)} | {group['right'].mean():.1%}",
            f"| {group['silent'].mean():.1%}",
            *[f"| {x.median():.2f}" for x in (first["seconds"], first["search"], later["seconds"])],
            "|",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="kinds, or models such as frequency-3 (default: all)")
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=["gibbs"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument(
        "--numbers", type=int, nargs="+", default=range(family.PER_KIND), help="within each kind"
    )
    parser.add_argument("--output", type=Path, default=Path("modes.jsonl"), help="results are appended")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    runs = []
    for given in options.names or family.KINDS:
        for name in [given] if "-" in given else [f"{given}-{number}" for number in options.numbers]:
            case = family.case(name)
            for sampler in options.samplers:
                for seed in options.seeds:
                    run = {"name": name, "kind": name.split("-")[0], "sampler": sampler, "seed": seed}
                    run |= measure(case, sampler, seed)
                    runs.append(run | {"doubt": run["doubt"] or ""})
                    with options.output.open("a") as file:
                        print(json.dumps(run), file=file)
                    if run["error"] > TOLERANCE or run["doubt"]:
                        print(
                            f"{name}, {sampler}, seed {seed}: off by {run['error']:.3f}. {run['doubt'] or ''}"
                        )
    print_table(runs)


if __name__ == "__main__":
    main()
