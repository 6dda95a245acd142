"""Worst bulk ESS per CPU second: a repeated `bp.gibbs` call against the better of nutpie's adaptations.

    python benchmarks/everyday/run.py [NAME or GROUP ...]

The groups are tuning, held-out, posteriordb, simulated, simulated-large and scale. Each sampler runs two
chains on one core with its default tuning, which is timed; compilation is reported apart. A figure is the
median over the seeds. A run of ours that fails, has not converged or disagrees with the reference is listed,
and stays in the mean.
"""

import argparse
import json
import multiprocessing
from functools import partial
from pathlib import Path

import large  # noqa: F401
import mixed  # noqa: F401
import nonlinear  # noqa: F401
import numpy as np
import posteriordb  # noqa: F401
import regressions  # noqa: F401
import series  # noqa: F401
import simulated  # noqa: F401
import smooth  # noqa: F401
from cases import CASES
from measure import reference_of, run_nutpie, run_ours
from scipy import stats
from threadpoolctl import threadpool_limits

SAMPLERS = {
    "ours": run_ours,
    "diag": partial(run_nutpie, "diag"),
    "low_rank": partial(run_nutpie, "low_rank"),
}
# A quick run of nutpie may miss a tail, so a disagreement with one is tried again on a cautious, longer run.
CAUTIOUS = partial(run_nutpie, "diag", target_accept=0.99)
CAUTIOUS_DRAWS = 10_000
CAUTIOUS_SECONDS = 60
LARGEST_RHAT = 1.02
FALSE_ALARM_RATE = 0.001  # for each run, over all of its means and sds
LARGEST_LOW_RANK = 200  # above this many dimensions nutpie's low-rank adaptation takes minutes
COMPILATION_SECONDS = 300  # allowed beyond the cap before a silent sampler is stopped
FAILED_RATIO = 0.01  # what a model without any draws of ours counts for in the mean


def _work(sampler, name, options, results):
    try:
        with threadpool_limits(1):
            for result in SAMPLERS.get(sampler, CAUTIOUS)(
                CASES[name], options.draws, options.seeds, options.cap
            ):
                results.send(result)
    except Exception as error:
        results.send({"error": f"{type(error).__name__}: {error}"[:200]})


def measure(sampler, name, options):
    """A result for each seed, from a process of its own, so that a crash or a hang is one more result."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_work, args=(sampler, name, options, sender))
    worker.start()
    sender.close()
    runs = []
    while len(runs) < len(options.seeds) and not (runs and "error" in runs[-1]):
        try:
            answered = receiver.poll(options.cap + COMPILATION_SECONDS)
            runs.append(receiver.recv() if answered else {"error": "did not finish"})
        except EOFError:
            runs.append({"error": "crashed"})
    worker.kill()
    worker.join()
    return runs


def worst_disagreement(moments, reference):
    """The mean or sd that is furthest from the reference, if Monte Carlo error cannot explain it."""
    scores = {}
    for element in moments.keys() & reference.keys():
        own, other = moments[element], reference[element]
        # A published reference gives no error for its sd, so that is scaled from the error of its mean.
        errors = {"mcse_sd": own["mcse_sd"] * other["mcse_mean"] / own["mcse_mean"]} | other
        for moment in ("mean", "sd"):
            error = np.hypot(own[f"mcse_{moment}"], errors[f"mcse_{moment}"])
            scores[moment, element] = abs(own[moment] - other[moment]) / error
    (moment, element), score = max(scores.items(), key=lambda item: item[1])
    if score < stats.norm.isf(FALSE_ALARM_RATE / 2 / len(scores)):
        return None
    ours, theirs = moments[element][moment], reference[element][moment]
    return f"{moment} of {element} is {ours:.3g}, not {theirs:.3g} (z = {score:.1f})"


def fault_of(run, reference):
    if "error" in run:
        return run["error"]
    if not run["rhat"] <= LARGEST_RHAT:
        return f"R-hat {run['rhat']:.2f}"
    return worst_disagreement(run["moments"], reference) if reference else None


def rate(runs):
    return float(
        np.median([np.nan_to_num(run["ess"] / run["seconds"]) if "ess" in run else 0 for run in runs])
    )


def benchmark(name, options):
    case = CASES[name]
    runs = {"ours": measure("ours", name, options)}
    for peer in options.peers:
        dimension = max(len(run.get("moments", ())) for done in runs.values() for run in done)
        if peer == "diag" or 0 < dimension <= LARGEST_LOW_RANK:
            runs[peer] = measure(peer, name, options)
    converged = [
        run for peer in runs.keys() - {"ours"} for run in runs[peer] if run.get("rhat", 2) <= LARGEST_RHAT
    ]
    reference = reference_of(case) or max(converged, key=lambda run: run["ess"], default={}).get("moments")
    faults = [fault for run in runs["ours"] if (fault := fault_of(run, reference))]
    if faults and reference and not case.reference:
        longer = argparse.Namespace(draws=CAUTIOUS_DRAWS, seeds=[0], cap=CAUTIOUS_SECONDS)
        [cautious] = measure("cautious", name, longer)
        if cautious.get("rhat", 2) <= LARGEST_RHAT:
            faults = [fault for run in runs["ours"] if (fault := fault_of(run, cautious["moments"]))]
    for done in runs.values():
        for run in done:
            run.pop("moments", None)
    return {"name": name, "group": case.group, "faults": faults, "checked": bool(reference), "runs": runs}


def ratio_of(result):
    """None if no peer gave a figure."""
    rates = {sampler: rate(runs) for sampler, runs in result["runs"].items()}
    ours = rates.pop("ours")
    best = max(rates.values(), default=0)
    if not best:
        return None
    return ours / best if ours else FAILED_RATIO


def table_row(result):
    runs = result["runs"]
    cells = [result["name"]]
    for sampler in SAMPLERS:
        capped = any(run.get("capped") for run in runs.get(sampler, ()))
        cells.append(f"{rate(runs[sampler]):,.1f}{'*' if capped else ''}" if sampler in runs else "")
    ratio = ratio_of(result)
    cells.append(f"{ratio:.2f}×" if ratio else "")
    cells.append(" / ".join(f"{done[0].get('compilation', np.nan):.1f}" for done in runs.values()))
    cells.append(f"{max(run.get('rhat', np.nan) for run in runs['ours']):.3f}")
    cells.append("; ".join(result["faults"]) or ("agrees" if result["checked"] else "no reference"))
    return f"| {' | '.join(cells)} |".replace("\n", " ")


def print_summary(results):
    print("\n* Stopped at the time cap. A peer's figure is then extrapolated from what it had finished.\n")
    for group in dict.fromkeys(result["group"] for result in results):
        members = [result for result in results if result["group"] == group]
        failed = [result["name"] for result in members if result["faults"]]
        ratios = [ratio for result in members if (ratio := ratio_of(result))]
        speed = f"geometric mean {stats.gmean(ratios):.2f}×, least {min(ratios):.2f}×; " if ratios else ""
        print(f"- {group}, {len(members)} models: {speed}failed: {', '.join(failed) or 'none'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["tuning"], help="models or groups (default: tuning)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--cap", type=float, default=60, help="seconds for each run")
    parser.add_argument("--peers", nargs="*", choices=["diag", "low_rank"], default=["diag", "low_rank"])
    parser.add_argument("--output", type=Path, default=Path("everyday.jsonl"), help="results are appended")
    options = parser.parse_args()
    if unknown := set(options.names) - CASES.keys() - {case.group for case in CASES.values()}:
        parser.error(f"no model or group is called {', '.join(unknown)}; the models are {', '.join(CASES)}")

    print("| model | ours | nutpie, diag | nutpie, low rank | ratio | compilation, s | R-hat | result |")
    print("|---|--:|--:|--:|--:|--:|--:|---|", flush=True)
    results = []
    for name, case in CASES.items():
        if name in options.names or case.group in options.names:
            results.append(benchmark(name, options))
            with options.output.open("a") as file:
                print(json.dumps(results[-1]), file=file)
            print(table_row(results[-1]), flush=True)
    print_summary(results)


if __name__ == "__main__":
    main()
