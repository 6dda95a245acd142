"""How long `verify` and `review` take beside `pm.sample`, on the everyday models and with every default.

    python benchmarks/verify.py [NAME or GROUP ...]

Each call is made in a process of its own, with imports left out and the caches as they are. A model is
sampled, that fit is judged, and the model is reviewed, sampled again and then verified. Judging and reviewing
are held against the first `pm.sample`, and verifying against the second, which finds PyTensor's cache as warm
as `verify` does.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import arviz as az
import pymc as pm
from scipy import stats

from bayes_pp import review, verify

sys.path.insert(0, str(Path(__file__).with_name("everyday")))
from run import CASES  # noqa: E402

CONVERGED_R_HAT = 1.01
CONVERGED_ESS = 400


def sample(name, path, clock):
    model = CASES[name].build()
    began = clock()
    fit = pm.sample(model=model, random_seed=1, quiet=True)
    seconds = clock() - began
    fit.to_netcdf(path)
    free = fit["posterior"].to_dataset()[[rv.name for rv in model.free_RVs]]
    r_hat = max(values.max() for values in az.rhat(free).data_vars.values())
    ess = min(values.min() for values in az.ess(free).data_vars.values())
    return seconds, bool(r_hat <= CONVERGED_R_HAT and ess >= CONVERGED_ESS)


def judge(name, path, clock):
    model = CASES[name].build()
    began = clock()
    report = verify(model, fit=path, random_seed=1, progressbar=False)
    return clock() - began, report.outcome


def look_over(name, clock):
    model = CASES[name].build()
    began = clock()
    review(model)
    return clock() - began


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["tuning"], help="models or groups (default: tuning)")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is busy")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter

    print("| model | pm.sample | judging | outcome | review | pm.sample again | verify | outcome |")
    print("|---|--:|--:|---|--:|--:|--:|---|", flush=True)
    ratios = {"Judging a fit": [], "review": [], "verify": []}
    ok_where_converged = []
    for name in [name for name, case in CASES.items() if {name, case.group} & set(options.names)]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "fit.nc")
            first, converged = in_new_process(sample, name, path, clock)
            judging, of_fit = in_new_process(judge, name, path, clock)
            reviewing = in_new_process(look_over, name, clock)
            again, _ = in_new_process(sample, name, path, clock)
        verifying, outcome = in_new_process(judge, name, None, clock)
        ratios["Judging a fit"].append(judging / first)
        ratios["review"].append(reviewing / first)
        ratios["verify"].append(verifying / again)
        if converged:
            ok_where_converged.append(outcome == "ok")
        label = name if converged else f"{name}*"
        print(
            f"| {label} | {first:.1f} | {judging:.1f} | {of_fit} | {reviewing:.1f}",
            f"| {again:.1f} | {verifying:.1f} | {outcome} |",
            flush=True,
        )

    print("\n* pm.sample did not converge.\n")
    for what, each in ratios.items():
        print(f"- {what}: {stats.gmean(each):.2f}× pm.sample in geometric mean, {max(each):.2f}× at most")
    print(f"- verify is ok on {sum(ok_where_converged)} of the {len(ok_where_converged)} that converged")


if __name__ == "__main__":
    main()
