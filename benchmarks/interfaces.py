"""Every public function on a hierarchy of three sizes: first call, repeated call and peak memory.

python benchmarks/interfaces.py [FUNCTION ...]

There is no peer here; the table is for finding what grows faster than its input.
"""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
from scipy import stats

import bayes_pp as bp

SIZES = [20, 2_000, 20_000]


def jobs(groups):
    rng = np.random.default_rng(groups)
    at_bats = rng.integers(5, 600, groups)
    hits = rng.binomial(at_bats, rng.beta(30, 80, groups))
    model, fixed = bp.batting(hits, at_bats), bp.batting(hits, at_bats, prior=(30, 80))
    truth = stats.beta(30 + hits, 80 + at_bats - hits)
    draws = {"p": truth.rvs((4, 250, groups), random_state=rng)}
    evidence = pd.DataFrame({"F": rng.integers(0, 2, 50 * groups)})
    return {
        "batting": lambda: bp.batting(hits, at_bats),
        "exact": lambda: bp.exact(model),
        "exact, means and intervals": lambda: (p := bp.exact(model)["p"]).mean() + p.interval(0.95)[0],
        "exact, 1,000 draws": lambda: bp.exact(model).sample(1000, random_seed=1),
        "derive": lambda: str(bp.derive(model)),
        "check": lambda: str(bp.check(fixed, {"p": truth})),
        "gibbs": lambda: bp.gibbs(model, 250, random_seed=1, progressbar=False),
        "compare": lambda: str(bp.compare(draws, {"p": truth})),
        "empirical_bayes": lambda: bp.empirical_bayes(model).hyperparameters,
        "empirical_bayes, table": lambda: bp.empirical_bayes(model).table,
        "predict, 50 rows a group": lambda: bp.spam_network().predict(evidence),
    }


def measure(job):
    seconds = []
    for traced in (False, False, True):
        if traced:
            tracemalloc.start()
        began = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - began)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds[0]:.2f}, {seconds[1]:.2f} s; {peak / 1e6:.0f} MB"


by_size = [jobs(groups) for groups in SIZES]
print("| call |", " | ".join(f"{groups:,} groups" for groups in SIZES), "|\n|---|--:|--:|--:|")
for name in by_size[0]:
    if name.split(",")[0] in sys.argv[1:] or not sys.argv[1:]:
        print(f"| {name} |", " | ".join(measure(each[name]) for each in by_size), "|", flush=True)
