"""Chains whose marginal law and autocorrelation time are known.

Run this file to measure the rates in docs/comparing.md.
"""

import sys

import numpy as np
from scipy import signal, special, stats

import bayes_pp as bp

TARGETS = {
    "normal": stats.norm(3, 2),
    "exponential": stats.expon(),
    "log-normal, sigma 2": stats.lognorm(2),
    "Student t, 3 df": stats.t(3),
    "Cauchy": stats.cauchy(),
    "Poisson(2)": stats.poisson(2),
    "Bernoulli(0.3)": stats.bernoulli(0.3),
    "Bernoulli(0.005)": stats.bernoulli(0.005),
}


def gaussian(rng, rho, draws, shape=(), chains=4):
    """Stationary AR(1) chains, with autocorrelation time (1 + rho) / (1 - rho)."""
    noise = rng.standard_normal((chains, draws, *shape))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def correlated(rng, target, rho, draws, shape=(), chains=4):
    u = special.ndtr(gaussian(rng, rho, draws, shape, chains))
    if hasattr(target, "pmf"):  # SciPy's discrete ppf is slow
        return np.searchsorted(target.cdf(np.arange(60)), u)
    return target.ppf(u)


def sticky(rng, target, stay, draws, chains=4):
    """Chains that repeat their value with probability `stay`, as Metropolis does."""
    fresh = target.rvs((chains, draws), random_state=rng)
    latest = np.maximum.accumulate(np.arange(draws) * (rng.random((chains, draws)) > stay), axis=1)
    return np.take_along_axis(fresh, latest, axis=1)


def random_walk(rng, target, step, draws, runs):
    """Metropolis chains started from the target, shaped (run, chain, draw)."""
    x = target.rvs((runs, 4), random_state=rng)
    log_density, chains = target.logpdf(x), np.empty((runs, 4, draws))
    for draw in range(draws):
        proposal = x + step * rng.standard_normal(x.shape)
        proposed = target.logpdf(proposal)
        accept = np.log(rng.random(x.shape)) < proposed - log_density
        x, log_density = np.where(accept, proposal, x), np.where(accept, proposed, log_density)
        chains[..., draw] = x
    return chains


def random_walk_alarms(target, runs, draws=5000):
    step = 2 * (target.ppf(0.75) - target.ppf(0.25))
    chains = random_walk(np.random.default_rng(0), target, step, draws, runs)
    return sum(bp.compare({"x": x}, {"x": target}).verdict == "disagrees" for x in chains)


def share(verdict, repeats, make, seed=0):
    """How often `make(rng)`, a pair of draws and reference, gets this verdict."""
    rng = np.random.default_rng(seed)
    pairs = (make(rng) for _ in range(repeats))
    return np.mean([bp.compare({"x": x}, {"x": reference}).verdict == verdict for x, reference in pairs])


def false_alarm_cases(t):
    return {
        "independent": lambda rng: (correlated(rng, t, 0, 1000), t),
        "autocorrelation 0.9": lambda rng: (correlated(rng, t, 0.9, 2000), t),
        "too short": lambda rng: (sticky(rng, t, 0.97, 300), t),
        "20 elements": lambda rng: (correlated(rng, t, 0.5, 500, (20,)), t),
        "against draws": lambda rng: (correlated(rng, t, 0.8, 1000), correlated(rng, t, 0, 250)),
    }


def detection_cases(t):
    """Errors planted at an ESS of 4,000: 12,000 draws with an autocorrelation time of 3."""
    return {
        "shift 0.1 sd": lambda rng: (correlated(rng, t, 0.5, 3000) + 0.1 * t.std(), t),
        "sd 10% high": lambda rng: (t.mean() + 1.1 * (correlated(rng, t, 0.5, 3000) - t.mean()), t),
        "sd 10% low": lambda rng: (t.mean() + 0.9 * (correlated(rng, t, 0.5, 3000) - t.mean()), t),
    }


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    with_sd = ("normal", "exponential", "log-normal, sigma 2", "Student t, 3 df")
    for cases, names in ((false_alarm_cases, TARGETS), (detection_cases, with_sd)):
        print("\n| target |", " | ".join(cases(None)), "|\n" + "|---" * (len(cases(None)) + 1) + "|")
        for seed, name in enumerate(names):
            rates = (share("disagrees", repeats, make, seed) for make in cases(TARGETS[name]).values())
            print(f"| {name} |", " | ".join(f"{rate:.1%}" for rate in rates), "|", flush=True)
    print("\n| target | random-walk Metropolis |\n|---|---|")
    for name in (*with_sd, "Cauchy"):
        print(f"| {name} | {random_walk_alarms(TARGETS[name], repeats) / repeats:.1%} |", flush=True)
    t, runs = TARGETS["normal"], repeats // 2
    rate = share("disagrees", runs, lambda rng: (correlated(rng, t, 0.5, 500, (1000,)), t))
    print(f"\n1,000 normal elements, {runs} runs: {rate:.1%}")
