"""Time to a first result in a new process, after `import pymc`: our Gibbs against nutpie, with defaults.

python benchmarks/startup.py [CASE ...]

"Cold" has every compile cache empty; "later" is a second process, with the caches that the first one left.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("everyday")))
from run import CASES  # noqa: E402

NAMES = ["robust", "hsgp", "nested_poisson", "lkj_poisson_slopes", "hidden_markov", "horseshoe"]


def first_result(sampler, name):
    model = CASES[name].build()
    began = time.perf_counter()
    if sampler == "gibbs":
        import bayes_pp as bp

        bp.gibbs(model, random_seed=1, progressbar=False)
    else:
        import nutpie

        nutpie.sample(nutpie.compile_pymc_model(model), chains=4, seed=1, progress_bar=False)
    return time.perf_counter() - began


def in_new_process(sampler, name, caches):
    folders = {
        "BAYES_PP_CACHE": caches,
        "NUMBA_CACHE_DIR": caches,
        "PYTENSOR_FLAGS": f"base_compiledir={caches}",
    }
    return float(
        subprocess.check_output([sys.executable, __file__, "--one", sampler, name], env=os.environ | folders)
    )


if sys.argv[1:2] == ["--one"]:
    print(first_result(*sys.argv[2:]))
else:
    print("| model | nutpie (s) | cold (s) | ratio | later (s) | ratio |\n|---|--:|--:|--:|--:|--:|")
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
            peer = in_new_process("nutpie", name, theirs)
            cold, later = (in_new_process("gibbs", name, ours) for _ in range(2))
        print(
            f"| {name} | {peer:.1f} | {cold:.1f} | {cold / peer:.2f} | {later:.2f} | {later / peer:.2f} |",
            flush=True,
        )
