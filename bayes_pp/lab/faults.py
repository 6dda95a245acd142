"""Ten small samplers: one correct, and nine that go wrong in a well-known way.

Each comes with its model and with the exact posterior, found by algebra. A sampler has the form that
`bp.calibrate` takes, `sampler(observed, rng) -> {name: draws}`.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from numpy.random import Generator
from scipy import special, stats

from bayes_pp.bridge.density import observed_data
from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.bridge.reading.read import read_model

from .samplers import metropolis, metropolis_hastings
from .targets import normal_mixture
from .transitions import gibbs_chain

ByName = dict[str, np.ndarray]
SolvedModel = tuple[pm.Model, dict[str, Any]]  # a model, and the exact posterior of some of its variables
CALIBRATION_DRAWS = 600  # a calibration runs hundreds of chains, so each is short
WARMUP = 200


@dataclass(frozen=True, repr=False)
class Fault:
    """A sampler with a fault. `problem()` gives its model and the exact posterior."""

    name: str
    story: str
    problem: Callable[[], SolvedModel]
    sampler: Any
    replicates: int = 300  # of a calibration; it takes fewer to convict a sampler than to acquit one

    @interruptible()  # PyMC would take Ctrl-C as the end of its run, and return the draws so far
    def run(self, draws: int = 2500, chains: int = 4, random_seed: Any = None) -> xr.DataTree:
        """The faulty sampler's draws on the model's own data."""
        model, _ = self.problem()
        read_model(model)  # refuses what PyMC cannot evaluate, as every other function does
        rng = np.random.default_rng(random_seed)
        if self.sampler == "nuts":
            options = {"cores": 1, "progressbar": False, "compute_convergence_checks": False, "quiet": True}
            return pm.sample(draws, chains=chains, model=model, random_seed=rng, **options)
        runs = [self.sampler(observed_data(model), child, draws=draws) for child in rng.spawn(chains)]
        return az.from_dict({"posterior": {name: np.array([run[name] for run in runs]) for name in runs[0]}})

    def __repr__(self) -> str:
        return f"{self.name}: {self.story}"


def _walk(log_p: Callable[[Any], float], step: float, start: Any, rng: Generator, draws: int) -> np.ndarray:
    """One Metropolis chain, as (draw, coordinate)."""
    return metropolis(log_p, step, start=start, warmup=WARMUP, draws=draws, random_seed=rng).path[0, -draws:]


# The mean of four normal values: mu ~ N(0, 1), y ~ N(mu, 1).


def normal_mean() -> SolvedModel:
    y = np.array([0.6, 1.9, 1.1, 1.4])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=y)
    return model, {"mu": stats.norm(y.sum() / 5, 5**-0.5)}


def random_walk(
    observed: ByName, rng: Generator, draws: int = CALIBRATION_DRAWS, step: float = 1.0
) -> ByName:
    y = observed["y"].tolist()

    def log_p(mu: float) -> float:
        return -(mu**2 + sum((value - mu) ** 2 for value in y)) / 2

    return {"mu": _walk(log_p, step, rng.normal(), rng, draws)[:, 0]}


# Only the size of mu is measured, so its sign is unknown: mu ~ N(0, 3²), y ~ N(|mu|, 0.4²).


def unknown_sign() -> SolvedModel:
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("mu", 0, 3)), 0.4, observed=3.0)
    variance = 1 / (1 / 3**2 + 1 / 0.4**2)
    centre = variance * 3.0 / 0.4**2  # over 7 sd from zero, so the two halves are as good as normal
    return model, {"mu": normal_mixture(1, [-centre, centre], variance**0.5)}


def one_sided_start(observed: ByName, rng: Generator, draws: int = CALIBRATION_DRAWS) -> ByName:
    y = float(observed["y"])

    def log_p(mu: float) -> float:
        return -((mu / 3) ** 2 + ((y - abs(mu)) / 0.4) ** 2) / 2

    return {"mu": _walk(log_p, 0.7, rng.uniform(1, 5), rng, draws)[:, 0]}


# Neal's funnel: the scale of nine values is itself unknown. There are no data, so v stays N(0, 3²).


def funnel() -> SolvedModel:
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9)
    return model, {"v": stats.norm(0, 3)}


# Two clusters that the model cannot tell apart: a, b ~ N(0, 4²), and each y is N(a, 1) or N(b, 1).


def two_clusters() -> SolvedModel:
    y = np.array([-4.6, -3.9, -3.2, 3.4, 4.1, 4.8])
    with pm.Model() as model:
        means = [pm.Normal("a", 0, 4), pm.Normal("b", 0, 4)]
        pm.NormalMixture("y", [0.5, 0.5], pm.math.stack(means), 1, observed=y)
    # Given which values belong to a, it is normal. Sum over all 64 ways, each weighted by its evidence.
    in_a = np.array(list(itertools.product([0, 1], repeat=len(y))))
    members = np.array([in_a, 1 - in_a])
    sums = members @ y
    precisions = 1 / 16 + members.sum(axis=2)
    weights = special.softmax((sums**2 / precisions - np.log(precisions)).sum(axis=0) / 2)
    law = normal_mixture(weights, sums[0] / precisions[0], precisions[0] ** -0.5)
    return model, {"a": law, "b": law}


def either_labelling(observed: ByName, rng: Generator, draws: int = CALIBRATION_DRAWS) -> ByName:
    y = observed["y"]

    def log_p(means: np.ndarray) -> float:
        return np.logaddexp(*(-((y - means[:, None]) ** 2) / 2)).sum() - means @ means / 32

    a, b = _walk(log_p, 1.0, rng.normal(0, 4, size=2), rng, draws).T
    return {"a": a, "b": b}


# Two causes, their logical "or", and a noisy test of that.


def logical_or() -> SolvedModel:
    with pm.Model() as model:
        either = pm.Bernoulli("either", pm.math.maximum(pm.Bernoulli("a", 0.2), pm.Bernoulli("b", 0.2)))
        pm.Bernoulli("test", 0.2 + 0.7 * either, observed=1)
    # Before the test, `either` holds with probability 1 − 0.8² = 0.36.
    evidence = 0.36 * 0.9 + 0.64 * 0.2
    cause = stats.bernoulli(0.2 * 0.9 / evidence)
    return model, {"a": cause, "b": cause, "either": stats.bernoulli(0.36 * 0.9 / evidence)}


def one_node_at_a_time(observed: ByName, rng: Generator, draws: int = CALIBRATION_DRAWS) -> ByName:
    a, b, either = np.indices((2, 2, 2))
    likelihood = stats.bernoulli.pmf(observed["test"], 0.2 + 0.7 * either)
    joint = np.where(a, 0.2, 0.8) * np.where(b, 0.2, 0.8) * (either == (a | b)) * likelihood
    visited = gibbs_chain(joint).simulate(WARMUP + draws, start=(1, 1, 1), random_seed=rng)[WARMUP:]
    return {name: visited.get_level_values(i).to_numpy() for i, name in enumerate(["a", "b", "either"])}


# A rate from two counts: rate ~ Gamma(3, 2), y ~ Poisson(rate), so the posterior is Gamma(3 + Σy, 2 + 2).


def poisson_rate() -> SolvedModel:
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 2), observed=[1, 2])
    return model, {"rate": stats.gamma(6, scale=1 / 4)}


def without_hastings(observed: ByName, rng: Generator, draws: int = CALIBRATION_DRAWS) -> ByName:
    shape = 3 + int(observed["y"].sum())
    run = metropolis_hastings(
        lambda rate: (shape - 1) * math.log(rate) - 4 * rate,
        propose=lambda rate, rng: rate * math.exp(rng.normal()),
        log_proposal=None,  # the fault: this proposal is not symmetric
        start=rng.gamma(3, 1 / 2),
        warmup=WARMUP,
        draws=draws,
        random_seed=rng,
    )
    return {"rate": run.draws["x"][0]}


def rate_as_scale(observed: ByName, rng: Generator, draws: int = CALIBRATION_DRAWS) -> ByName:
    return {"rate": rng.gamma(3 + observed["y"].sum(), 2 + 2, size=draws)}  # the fault: NumPy wants 1 / 4


# A coin: theta ~ Beta(2, 2), y ~ Binomial(4, theta).


def coin() -> SolvedModel:
    with pm.Model() as model:
        pm.Binomial("y", 4, pm.Beta("theta", 2, 2), observed=1)
    return model, {"theta": stats.beta(3, 5)}


def without_jacobian(observed: ByName, rng: Generator, draws: int = CALIBRATION_DRAWS) -> ByName:
    heads = int(observed["y"])

    def log_p(logit: float) -> float:  # the fault: a density of the logit needs the factor θ (1 − θ) too
        return (1 + heads) * special.log_expit(logit) + (5 - heads) * special.log_expit(-logit)

    return {"theta": special.expit(_walk(log_p, 2.0, rng.normal(), rng, draws)[:, 0])}


FAULTS = {
    fault.name: fault
    for fault in [
        Fault("no fault", "Metropolis with a sensible step.", normal_mean, random_walk, replicates=1000),
        Fault(
            "tiny steps",
            "Nearly every step is accepted, and leads nowhere.",
            normal_mean,
            partial(random_walk, step=0.01),
        ),
        Fault("huge steps", "Nearly every step is refused.", normal_mean, partial(random_walk, step=100)),
        Fault(
            "missed mode", "All chains start near one of two peaks, and stay.", unknown_sign, one_sided_start
        ),
        Fault(
            "funnel",
            "The posterior is wide in one place and narrow in another, so no step size suits NUTS.",
            funnel,
            "nuts",
            replicates=800,  # its chains are so slow that each replicate gives only one independent draw
        ),
        Fault(
            "label switching",
            "Each chain settles on one naming of two clusters.",
            two_clusters,
            either_labelling,
        ),
        Fault(
            "frozen node",
            "An 'or' cannot change before its causes, nor they before it.",
            logical_or,
            one_node_at_a_time,
        ),
        Fault(
            "missing Hastings term",
            "A lopsided proposal is treated as symmetric.",
            poisson_rate,
            without_hastings,
        ),
        Fault(
            "missing Jacobian",
            "The walk is on the log-odds of θ, but uses the density of θ itself.",
            coin,
            without_jacobian,
        ),
        Fault(
            "rate for scale", "A gamma's rate is passed where its scale belongs.", poisson_rate, rate_as_scale
        ),
    ]
}
