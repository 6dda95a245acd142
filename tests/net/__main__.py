"""Run the net from the folder `tests`: `python -m net 0 5000` for a range of seeds."""

import argparse
import gc
import json
import logging
import sys
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from .cases import IMPORTS, MODELS_PER_STRUCTURE, Case
from .trials import FUNCTIONS, HANG, Result, Trial

OUTCOMES = ["answered", "declined", "wrong", "unjudged", "slow"]
MOST_SLOW = 2  # after so many slow calls on one structure, the others are taken to be slow too
MOST_FAULTS = 2  # further faults of one function on one structure would tell nothing new


def script(case, call):
    """A program that builds the model and makes the call."""
    imports = f"import arviz as az\n{IMPORTS}from scipy import stats\n\nimport bayes_pp as bp\n"
    if "full_conditional" in call:
        imports += "from net.cases import Case\nfrom net.claims import full_conditional\n"
    return f"{imports}\n{case.source()}{call}\n"


def records(seeds, functions, patience, share):
    seen = Counter()
    for seed in seeds:
        trial = Trial(Case.of(seed), patience)
        for function, lot in zip(functions, np.random.default_rng(seed).random(len(functions)), strict=True):
            kind = seed // MODELS_PER_STRUCTURE, function
            if (function in ("update", "check") and lot > share) or seen[kind, "wrong"] >= MOST_FAULTS:
                continue
            began = time.process_time()
            result = trial.run(function) if seen[kind, "slow"] < MOST_SLOW else Result("slow", "not tried")
            if result:
                seen[kind, result.outcome] += 1
                seconds = round(time.process_time() - began, 3)
                yield {"seed": seed, "function": function, **asdict(result), "seconds": seconds}


def summary(rows):
    table = pd.DataFrame(rows)
    counts = pd.crosstab(table["function"], table["outcome"]).reindex(columns=OUTCOMES, fill_value=0)
    structures = (table["seed"] // MODELS_PER_STRUCTURE).nunique()
    return f"{table['seed'].nunique()} models of {structures} structures\n{counts}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+", help="one seed, or the start, stop and step of a range")
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=FUNCTIONS)
    parser.add_argument("--log", type=Path, help="a file to which each result is appended, as a line of JSON")
    parser.add_argument(
        "--scripts", type=Path, help="a folder for the scripts of faults; else they are printed"
    )
    parser.add_argument(
        "--patience", type=float, default=HANG, help="CPU seconds before a call counts as slow"
    )
    parser.add_argument("--share", type=float, default=1, help="the share of models for `update` and `check`")
    options = parser.parse_args()
    seeds = range(*options.seeds) if len(options.seeds) > 1 else options.seeds
    logging.getLogger("bayes_pp").setLevel(logging.ERROR)  # short runs often warn
    gc.set_threshold(100_000)  # PyTensor makes so many objects that collections would fill a call's patience
    rows = []
    for row in records(seeds, options.functions, options.patience, options.share):
        call = row.pop("call")
        rows.append(row)
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(row), file=log)
        if row["outcome"] == "wrong":
            headline = f"# seed {row['seed']}, {row['function']}: {' '.join(row['detail'].split())}"
            program = f"{headline}\n{script(Case.of(row['seed']), call)}"
            if options.scripts:
                options.scripts.mkdir(parents=True, exist_ok=True)
                (options.scripts / f"{row['function']}_{row['seed']}.py").write_text(program)
            print(headline if options.scripts else program, flush=True)
    print(summary(rows))
    return any(row["outcome"] == "wrong" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
