"""A first `check` and a first `derive` against nutpie's first compile-and-sample on the same model.

Each model gets a new process with empty caches. Imports are not timed. The target for `check` is 5%.
"""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODELS = Path(__file__).parents[1] / "models"
CASES = ("book/coin_toss", "book/normal_mean_variance", "classics/pumps", "classics/regression")


def timed(function):
    began = time.perf_counter()
    return function(), time.perf_counter() - began


def measure(case):
    import nutpie

    from bayes_pp import check, derive

    defined = runpy.run_path(str(MODELS / f"{case}.py"))
    model = defined["model"]
    result, checking = timed(lambda: check(model, defined["claims"]))
    _, deriving = timed(lambda: str(derive(model)))
    _, peer = timed(lambda: nutpie.sample(nutpie.compile_pymc_model(model), seed=1, progress_bar=False))
    print(
        f"| {case} | {len(result)} | {result.outcome} | {checking:.3f} | {deriving:.3f} | {peer:.1f} "
        f"| {checking / peer:.1%} |"
    )


if len(sys.argv) > 1:
    measure(sys.argv[1])
else:
    print("| model | claims | outcome | check (s) | derive (s) | nutpie (s) | check / nutpie |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for case in CASES:
        with tempfile.TemporaryDirectory() as cache:
            empty = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, __file__, case], env=os.environ | empty, check=True)
