"""A first `bp.exact` against nutpie's first compile-and-sample, and how its time grows with the data.

Run it as `python benchmarks/exact.py`. Every compilation cache starts empty.
"""

import os
import tempfile
import time
import tracemalloc

CACHE = tempfile.TemporaryDirectory()
os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={CACHE.name}"
os.environ["NUMBA_CACHE_DIR"] = CACHE.name

import numpy as np  # noqa: E402
import nutpie  # noqa: E402
import pymc as pm  # noqa: E402

from bayes_pp import batting, coin_toss, exact, normal_mean_variance  # noqa: E402

rng = np.random.default_rng(0)


def regression(rows):
    x = rng.normal(size=rows)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x
        pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=1 + 2 * x + rng.normal(size=rows))
    return model


def grouped(groups=85, rows=919):
    group, x = rng.integers(0, groups, rows), rng.integers(0, 2, rows)
    y = rng.normal(1.5, 0.3, groups)[group] - 0.7 * x + rng.normal(0, 0.75, rows)
    with pm.Model() as model:
        a = pm.Normal("a", pm.Normal("mu", 0, 10), pm.HalfNormal("s", 1), shape=groups)
        pm.Normal("y", a[group] + pm.Normal("b", 0, 10) * x, pm.HalfNormal("sigma", 1), observed=y)
    return model


def players(count):
    at_bats = rng.integers(1, 600, count)
    return batting(rng.binomial(at_bats, rng.beta(80, 230, count)), at_bats)


def normal(rows):
    return normal_mean_variance(rng.normal(size=rows), prior=(0, 1, 2, 2))


def seconds(function, model):
    start = time.perf_counter()
    function(model)
    return time.perf_counter() - start


def ours(model):
    return [(marginal.mean(), marginal.std()) for marginal in exact(model).values()]


def theirs(model):
    return nutpie.sample(nutpie.compile_pymc_model(model), chains=4, cores=1, seed=1, progress_bar=False)


def main():
    cases = {
        "coin": (coin_toss(7, 10), 5),
        "normal, 1,000 values": (normal(1000), 5),
        "regression, 1,000 rows": (regression(1000), 25),
        "85 groups, two scales": (grouped(), 25),
        "batting, 1,000 players": (players(1000), 25),
    }
    print("| model | exact (s) | nutpie (s) | share | target |\n|---|---|---|---|---|")
    own = {name: seconds(ours, model) for name, (model, _) in cases.items()}
    for name, (model, target) in cases.items():
        peer = seconds(theirs, model)
        print(f"| {name} | {own[name]:.3f} | {peer:.1f} | {own[name] / peer:.1%} | {target}% |")

    print("\n| model | rows | exact (s) | peak memory (MB) |\n|---|---|---|---|")
    for build in (normal, regression):
        for rows in (10**5, 10**6, 10**7):
            model = build(rows)
            taken = seconds(ours, model)
            model = build(rows)  # a second call on the same model would reuse its reading
            tracemalloc.start()
            ours(model)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"| {build.__name__} | {rows:,} | {taken:.2f} | {peak / 1e6:,.0f} |")


if __name__ == "__main__":
    main()
