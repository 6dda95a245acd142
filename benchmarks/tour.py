"""Every function that takes a model, on the everyday models: seconds for a first and for a repeated call.

    python benchmarks/tour.py [NAME or GROUP ...] [--functions NAME ...]

Each function gets a process of its own, with imports left out and the caches as they are. The peer is
nutpie's first run of four chains, whose draws `verify` then judges.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pymc as pm
from verify import in_new_process

import bayes_pp as bp

sys.path.insert(0, str(Path(__file__).with_name("everyday")))
from run import CASES  # noqa: E402


def sample(model, path):
    fit = pm.sample(model=model, chains=4, random_seed=1, quiet=True)
    fit.to_netcdf(path)
    return f"{int(fit['sample_stats']['diverging'].sum())} divergences"


def exact(model, path):
    try:
        return bp.exact(model).method
    except bp.NoExactPosterior:
        return "declined"


def derive(model, path):
    return f"{len(str(bp.derive(model)).splitlines())} lines"


def gibbs(model, path):
    attrs = bp.gibbs(model, random_seed=1, progressbar=False)["posterior"].attrs
    return "warned" if attrs.get("convergence_warnings") or "mode_doubt" in attrs else "converged"


def review(model, path):
    return " ".join(finding.code for finding in bp.review(model).findings) or "nothing"


def rewrite(model, path):
    return f"{len(bp.rewrite(model).deterministics) - len(model.deterministics)} changed"


def verify(model, path):
    return bp.verify(model, fit=path, random_seed=1, progressbar=False).outcome


FUNCTIONS = {f.__name__: f for f in (sample, exact, derive, gibbs, review, rewrite, verify)}


def timed(function, name, path, calls):
    warnings.simplefilter("ignore")
    model = CASES[name].build()
    seconds = []
    for _ in range(calls):
        began = time.perf_counter()
        outcome = FUNCTIONS[function](model, path)
        seconds.append(f"{time.perf_counter() - began:.1f}")
    return f"{', '.join(seconds)}: {outcome}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["simulated"], help="models or groups")
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--calls", type=int, default=2, help="of each of our functions")
    parser.add_argument("--fits", type=Path, help="a folder that keeps the peer's fits for later runs")
    options = parser.parse_args()
    for public in bp.__all__:
        getattr(bp, public)

    print(f"| model | {' | '.join(options.functions)} |\n|---{'|---' * len(options.functions)}|", flush=True)
    for name in [name for name, case in CASES.items() if {name, case.group} & set(options.names)]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(options.fits or folder, f"{name}.nc")
            cells = [
                in_new_process(timed, function, name, path, 1 if function == "sample" else options.calls)
                for function in options.functions
            ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
