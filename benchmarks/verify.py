"""The whole of `verify` against the PyMC runs inside it (their compiling and sampling).

Each model is verified once in this process, so the first rows include loading our own compiled code.
"""

import time

import numpy as np
import pymc as pm

import bayes_pp as bp
from bayes_pp.builders.efron_morris import AT_BATS, HITS

rng = np.random.default_rng(0)
at_bats = rng.integers(20, 600, 3000)
hits = rng.binomial(at_bats, rng.beta(80, 230, at_bats.size))
with pm.Model() as robust:
    effect = pm.StudentT("effect", nu=30, mu=pm.Normal("centre"), shape=2000)
    pm.Normal("y", effect, 0.5, observed=rng.normal(size=2000))
CASES = {
    "coin": (bp.coin_toss(7, 10), 10),
    "18 batters": (bp.batting(HITS, AT_BATS), 5),
    "3,000 batters, fixed prior": (bp.batting(hits, at_bats, prior=(80, 230)), 10),
    "2,000 elements, no exact answer": (robust, 10),
    "1,000 batters": (bp.batting(hits[:1000], at_bats[:1000]), 10),
}

verify = bp.verify  # imports are not timed
print("| model | time limit (s) | verify (s) | PyMC runs (s) | ratio | outcome |\n|---|---|---|---|---|---|")
for name, (model, limit) in CASES.items():
    began = time.monotonic()
    report = verify(model, random_seed=1, time_limit=limit, progressbar=False)
    repr(report)
    whole = time.monotonic() - began
    pymc = report.summary["seconds"].drop("gibbs").sum()
    print(
        f"| {name} | {limit} | {whole:.1f} | {pymc:.1f} | {whole / pymc:.2f} | {report.outcome} |", flush=True
    )
