"""Our Gibbs on large models: memory, the gain from a second core, and the distance to the cost of the draws.

The floor is the time that our own routines take to make only the kept draws, and to store them.
"""

import time
import tracemalloc

import numpy as np
import pymc as pm
from gibbs_cases import CASES, careers

import bayes_pp as bp


def seconds(model, *args, **options):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        bp.gibbs(model, *args, random_seed=1, progressbar=False, **options)
        times.append(time.perf_counter() - began)
    return min(times)


def grouped(rows, groups):
    rng = np.random.default_rng(1)
    g, x = rng.integers(0, groups, rows), rng.normal(size=rows)
    with pm.Model() as model:
        a = pm.Normal("a", pm.Normal("mu"), pm.HalfNormal("s"), shape=groups)
        y = rng.normal(size=groups)[g] + rng.normal(x)
        pm.Normal("y", a[g] + pm.Normal("b") * x, pm.HalfNormal("sigma"), observed=y)
    return model


def only_draws(model):
    """A model with as many independent elements of the same families, and no data."""
    plan = bp.gibbs_plan(model)
    laws = {
        "Beta": lambda n, k: pm.Beta(n, 50, 150, shape=k),
        "Gamma": lambda n, k: pm.Gamma(n, 5, 1, shape=k),
    }
    with pm.Model() as floor:
        for number, update in enumerate(plan.sweep + plan.collapsed):
            law = laws.get(update.description.split()[0], lambda n, k: pm.Normal(n, shape=k))
            law(f"x{number}", sum(variable.size for variable in update.variables))
    return floor


players = careers()
LARGE = {
    f"{len(players):,} careers": bp.batting(players.H, players.AB),
    "a million rows in 10,000 groups": grouped(10**6, 10**4),
    "ten million rows in 10,000 groups": grouped(10**7, 10**4),
}
print("| model, 4 × 1,000 draws | one core (s) | two cores (s) | gain | kept draws (MB) | peak (MB) |")
print("|---|--:|--:|--:|--:|--:|")
for name, model in LARGE.items():
    one, two = seconds(model, cores=1), seconds(model, cores=2)
    tracemalloc.start()
    kept = bp.gibbs(model, progressbar=False).posterior.nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"| {name} | {one:.2f} | {two:.2f} | {one / two:.2f}× | {kept / 1e6:.0f} | {peak / 1e6:.0f} |",
        flush=True,
    )

print("\n| model | fixed (ms) | sweep (µs) | floor (µs) | ratio | two cores |\n|---|--:|--:|--:|--:|--:|")
for name in [
    "normal",
    "pumps",
    "schools",
    "radon",
    "batting",
    "random_slopes",
    "crossed_effects",
    "count_hierarchy",
]:
    model = CASES[name]().model
    draws = 2 * 10**7 // (20 + sum(v.size for v in bp.gibbs_plan(model).model.variables.values())) // 2
    fixed, sweeps = [], []
    for each in (model, only_draws(model)):
        fixed.append(seconds(each, 1, tune=0, chains=2, cores=1))
        sweeps.append(seconds(each, draws, chains=2, cores=1))
    own, floor = ((total - start) / (2 * draws) * 1e6 for total, start in zip(sweeps, fixed, strict=True))
    gain = sweeps[0] / seconds(model, draws, chains=2, cores=2)
    print(
        f"| {name} | {fixed[0] * 1e3:.1f} | {own:.2f} | {floor:.2f} | {own / floor:.1f} | {gain:.2f}× |",
        flush=True,
    )
