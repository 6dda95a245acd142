"""The fit to a million groups, model building included, against SciPy's L-BFGS-B on the distinct rows."""

import resource
import sys
import time

import numpy as np
from scipy import optimize, stats

from bayes_pp import batting, empirical_bayes

GROUPS = 1_000_000


def main():
    rng = np.random.default_rng(0)
    at_bats = np.minimum(rng.lognormal(5, 1.7, GROUPS), 14_000).astype(int) + 1  # spread like real careers
    hits = rng.binomial(at_bats, rng.beta(80, 230, GROUPS))

    start = time.perf_counter()
    fit = empirical_bayes(batting(hits, at_bats))
    ours = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

    start = time.perf_counter()
    pairs, repeats = np.unique(at_bats * 2**20 + hits, return_counts=True)
    trials, successes = np.divmod(pairs, 2**20)
    peer = optimize.minimize(
        lambda x: -repeats @ stats.betabinom.logpmf(successes, trials, *np.exp(x)),
        [0.0, 2.0],
        method="L-BFGS-B",
    )
    theirs = time.perf_counter() - start

    print("| fit | seconds | alpha | beta | log-likelihood |\n|---|---|---|---|---|")
    for name, taken, (alpha, beta), value in [
        ("bayes_pp", ours, (fit.hyperparameters["alpha"], fit.hyperparameters["beta"]), fit.log_likelihood),
        ("SciPy", theirs, np.exp(peer.x), -peer.fun),
    ]:
        print(f"| {name} | {taken:.2f} | {alpha:.3f} | {beta:.3f} | {value:.3f} |")
    print(f"\n{theirs / ours:.1f} times as fast; the process peaked at {peak:.0f} MB.")


if __name__ == "__main__":
    main()
