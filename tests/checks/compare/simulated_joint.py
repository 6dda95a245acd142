"""Chains whose joint law is known, each a function of standard normal chains.

Run this file to measure the rates of the joint tests in docs/comparing.md.
"""

import sys
from functools import cache

import numpy as np
import pymc as pm
from checks.compare.simulated import gaussian
from scipy import special

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.checks.compare.references import DrawsReference

REFERENCE_DRAWS = (
    16_000  # independent ones: the ESS to which our sampler is run for a fit with an ESS of 4,000
)


def pair(noise, correlation):
    """Standard normals of which the first two have this correlation."""
    x = noise.copy()
    x[..., 1] = correlation * noise[..., 0] + np.sqrt(1 - correlation**2) * noise[..., 1]
    return {"x": x}


def funnel(noise, missing=0.0):
    """Neal's funnel, without the lowest share `missing` of its scale."""
    v = 3 * special.ndtri(missing + (1 - missing) * special.ndtr(noise[..., 0]))
    return {"v": v, "x": np.exp(v / 2)[..., None] * noise[..., 1:]}


def skewed(noise, correlation):
    return {"x": np.exp(2 * pair(noise, correlation)["x"])}


def cauchy(noise):
    return {"x": noise[..., 1:] / np.abs(noise[..., :1])}


def labelled(noise):
    """A label of five values, a rare event, and a number that depends on both."""
    label = np.digitize(noise[..., 0], [-1, -0.9, 0.3, 1.5])
    rare = noise[..., 0] + noise[..., 1] > 3.5
    return {"label": label, "rare": rare, "x": label + 3 * rare + noise[..., 2]}


@cache
def funnel_graph():
    with pm.Model() as model:
        x = pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=4)
        pm.Deterministic("total", x.sum())
    return read_model(model)


# Each target has the number of its normals, the function of them, and the graph of its model if it has one.
TARGETS = {
    "2 normals, correlation 0.99": (2, lambda noise: pair(noise, 0.99), lambda: None),
    "20 normals": (20, lambda noise: pair(noise, 0.5), lambda: None),
    "funnel, with its model": (5, funnel, funnel_graph),
    "3 log-normals, sigma 2": (3, lambda noise: skewed(noise, 0.5), lambda: None),
    "bivariate Cauchy": (3, cauchy, lambda: None),
    "label, rare event and normal": (3, labelled, lambda: None),
}
# The autocorrelation and the length of each of four chains.
RUNS = {"independent": (0, 1000), "autocorrelation 0.9": (0.9, 2000), "too short": (0.97, 300)}

# Each planted error has the number of normals, the wrong function of them, and the right one.
ERRORS = {
    "independent where the correlation is 0.3": (2, lambda n: pair(n, 0), lambda n: pair(n, 0.3)),
    "the same for log-normals, sigma 2": (2, lambda n: skewed(n, 0), lambda n: skewed(n, 0.3)),
    "correlation 0.15 for 0": (2, lambda n: pair(n, 0.15), lambda n: pair(n, 0)),
    "correlation 0.75 for 0.9": (2, lambda n: pair(n, 0.75), lambda n: pair(n, 0.9)),
    "correlation 0.35 for 0.5, in one pair of 20 normals": (
        20,
        lambda n: pair(n, 0.35),
        lambda n: pair(n, 0.5),
    ),
    "a funnel without the lowest 5% of its scale": (5, lambda n: funnel(n, 0.05), funnel),
}


def rejections(repeats, size, drawn, true, rho, length, graph=None, seed=0):
    """In how many of so many runs the chains disagree, each time with fresh reference draws."""
    rng = np.random.default_rng(seed)
    count = 0
    for _ in range(repeats):
        reference = DrawsReference(true(rng.standard_normal((1, REFERENCE_DRAWS, size))), graph)
        count += reference.judge(drawn(gaussian(rng, rho, length, (size,)))).verdict == "disagrees"
    return count


def false_alarms(target, run, repeats):
    size, function, graph = TARGETS[target]
    return rejections(repeats, size, function, function, *RUNS[run], graph(), list(TARGETS).index(target))


def detections(error, repeats):
    """At an ESS of 4,000: 12,000 draws with an autocorrelation time of 3."""
    return rejections(repeats, *ERRORS[error], rho=0.5, length=3000)


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print("| target |", " | ".join(RUNS), "|\n" + "|---" * (len(RUNS) + 1) + "|")
    for target in TARGETS:
        rates = [false_alarms(target, run, repeats) / repeats for run in RUNS]
        print(f"| {target} |", " | ".join(f"{rate:.1%}" for rate in rates), "|", flush=True)
    print("\n| error | detected |\n|---|---|")
    for error in ERRORS:
        print(f"| {error} | {detections(error, repeats) / repeats:.1%} |", flush=True)
