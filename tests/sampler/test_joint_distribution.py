"""Geweke's test: with (θ, y) drawn by PyMC, a sweep over θ must leave their joint law as it is."""

from dataclasses import replace
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.sampler.transition import Transition

REPLICATES, TUNE, FALSE_ALARM = 1500, 150, 1e-4
X = np.random.default_rng(0).normal(size=(12, 3))
GROUP = np.arange(24) % 12
CASES = {}


def case(*updates, collapse=True):
    """`updates` are words that the plan must hold, so that each case tests the kind that it is meant to."""

    def register(build):
        CASES[build.__name__] = build, updates, collapse

    return register


@case("Beta", "Gamma", "InverseGamma", "RootGamma", "Dirichlet")
def families():
    p, rate, variance = pm.Beta("p", 2, 1), pm.Gamma("rate", 2, 3), pm.InverseGamma("variance", 3, 2)
    pm.Binomial("y1", 5, p)
    pm.Poisson("y2", 4 * rate)
    pm.Normal("y3", 0, pt.sqrt(variance), shape=2)
    pm.Normal("y4", 0, 1 / pm.HalfNormal("root", 2))
    pm.Categorical("y5", pm.Dirichlet("w", [0.5, 1, 2]), shape=3)


@case("normal draw", "Wishart", collapse=False)
def normal_and_wishart():
    precision = pm.Wishart("precision", 5, np.array([[1.0, 0.4], [0.4, 0.5]]))
    pm.MvNormal("y", pm.Normal("mu", 1, 2) * np.ones(2), tau=precision, shape=(3, 2))


@case("joint normal", "Gamma")
def regression():
    pm.Normal("y", pm.Normal("a") + X @ pm.Normal("b", shape=3), tau=pm.Gamma("tau", 3, 2))


@case("fitted joint", "collapsed, then joint normal")
def collapsed_sparse_hierarchy():
    a = pm.Normal("a", pm.Normal("mu"), pm.HalfNormal("s"), shape=12)
    pm.Normal("y", a[GROUP] + pm.HalfNormal("t") * pm.Normal("z", shape=12)[GROUP // 2], 1)


@case("fitted joint", "collapsed, then Gamma")
def collapsed_counts():
    pm.Poisson("y", 3 * pm.Gamma("rate", pm.Gamma("shape", 6, 2), pm.Gamma("b", 6, 4), shape=5))


@case("slice", "Beta", collapse=False)
def plain_sweep():
    pm.Binomial("y", 6, pm.Beta("p", pm.Gamma("a", 6, 2), pm.Uniform("b", 1, 4), shape=3))


@case("one pass", "Normal draw", "Dirichlet")
def mixture():
    z = pm.Categorical("z", pm.Dirichlet("w", 2 * np.ones(3)), shape=40)
    pm.Normal("y", pm.Normal("mu", [-2, 0, 2], 1)[z], 1)


@case("enumeration", "collapsed, then Gamma")
def change_point():
    rates = pm.Gamma("rates", 2, 1, shape=2)
    pm.Poisson("y", pt.switch(np.arange(10) < pm.DiscreteUniform("when", 0, 10), rates[0], rates[1]))


@case("elimination")
def network():
    a, b = pm.Bernoulli("a", 0.3, shape=2), pm.Categorical("b", [0.2, 0.5, 0.3])
    either = pm.Bernoulli("either", pt.maximum(a[0], a[1]))
    pm.Normal("y", pt.stack([either + b, a[0] - b]), 0.7)


@case("enumeration, element by element")
def variable_selection():
    pm.Normal("y", X @ (pm.Bernoulli("keep", 0.5, shape=3) * pm.Normal("b", shape=3)), 1)


@case("normal approximation", "for the scales")
def logistic_groups():
    effect = pm.Normal("effect", pm.Normal("mu"), pm.HalfNormal("s"), shape=12)
    pm.Binomial("y", 4, logit_p=effect[GROUP] + pm.Normal("b") * np.tile(X[:, 0], 2))


@case("collapsed for this step", "Gamma draw", "joint normal")
def collapsed_within_the_sweep():
    mu = pm.Normal("mu", pm.Normal("m"), pm.HalfNormal("s"), shape=14)
    pm.Normal("y", mu, tau=pm.Gamma("tau", pm.Gamma("a", 8, 2), pm.Gamma("b", 8, 2), shape=14), shape=(2, 14))


@case("normal approximation", "for the scales")
def log_normal_scales():
    pm.StudentT(
        "y", nu=4, sigma=pm.LogNormal("scale", pm.Normal("m"), pm.Gamma("s", 6, 8), shape=6), shape=(2, 6)
    )


@case("normal approximation", "for the scales")
def non_centred_counts_with_a_dispersion():
    effect = pm.HalfNormal("s", 0.5) * pm.Normal("z", shape=12)
    mean = pt.exp(pm.Normal("a", 1, 0.5) + effect[GROUP])
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Gamma("alpha", 6, 2))


@case("normal approximation", "for the scales")
def effects_with_two_soft_constraints():
    effect = pm.Normal("effect", 0, pm.Gamma("s", 8, 12), shape=36)
    pm.Normal("y_total", effect.sum(), 0.5)
    pm.Normal("y_trend", effect @ np.linspace(0, 1, 36), 0.5)
    pm.Poisson("y", pt.exp(effect))


@case("Hamiltonian Monte Carlo")
def nonlinear_regression():
    curve = pt.tanh(X @ pm.Normal("b", shape=3)) * pm.LogNormal("height", 0, 0.3, shape=(4, 1))
    pm.StudentT("y", nu=5, mu=curve, sigma=0.7)


@case("Hamiltonian Monte Carlo")
def bounded_by_a_latent_wall():
    x = pm.Uniform("x", -2, pm.Gamma("upper", 8, 8), shape=4)
    pm.StudentT("y", nu=5, mu=x + pm.Logistic("shift", 0, 0.5, shape=4))


@case("slice")
def unbounded_count():
    pm.Binomial("y", pm.Poisson("n", 8, shape=2), 0.6, shape=(2, 2))


@case("on the log scale")
def count_with_its_rate():
    rate = pm.Beta("rate", 2, 6)
    pm.Poisson("y", pm.Geometric("n", rate) * rate + 0.2, shape=4)


@case("Hamiltonian Monte Carlo", "collapsed, then joint normal")
def gradients_through_a_sparse_collapse():
    mu = pm.Normal("mean", shape=4) + pm.Normal("factor", shape=(20, 1)) * pm.Gamma("loading", 8, 8, shape=4)
    pm.Normal("y", mu, pm.Gamma("sigma", 8, 8, shape=4))


@case("pairs")
def counts_with_a_total():
    pm.Normal("y", pm.Multinomial("counts", 300, np.ones(6) / 6), 5)


@case("fitted joint")
def simplex_without_conjugacy():
    pm.StudentT("y", nu=5, mu=pm.Dirichlet("w", [2.0, 1, 3]), sigma=0.2)


@cache
def simulated(name):
    with pm.Model() as model:
        CASES[name][0]()
    values = pm.draw(model.free_RVs, REPLICATES, random_seed=1, mode="FAST_COMPILE")
    return model, {rv.name: x for rv, x in zip(model.free_RVs, values, strict=True)}


def largest_z(name, likelihood_power=1.0):
    """The paired z-score that is furthest from zero, over its limit."""
    model, before = simulated(name)
    graph = read_model(model)
    terms = [replace(t, weight=t.weight * likelihood_power) if t.origin[0] == "y" else t for t in graph.terms]
    names = [name for name in graph.variables if name[0] != "y"]
    sweep = Transition(
        replace(graph, terms=tuple(terms)), names, TUNE, np.random.SeedSequence(2), CASES[name][2]
    )
    assert all(update in repr(sweep.plan) for update in CASES[name][1]), sweep.plan

    states = [{name: x[i].reshape(-1).astype(float) for name, x in before.items()} for i in range(REPLICATES)]
    for state in states[-TUNE:]:
        sweep(state)
    moved = [sweep(state | sweep(state)) for state in states]
    after = before | {name: np.reshape([m[name] for m in moved], before[name].shape) for name in names}
    assert all((after[name] != before[name]).mean() > 0.1 for name in names)

    density = LogDensity(model)

    def features(values):
        factors = [
            x.reshape(REPLICATES, -1).sum(axis=1, keepdims=True)
            for x in density.pointwise_many(values).values()
        ]
        return np.hstack([*factors, *[values[name].reshape(REPLICATES, -1) for name in names]])

    ranks = stats.rankdata(np.vstack([features(before), features(after)]), axis=0) / REPLICATES - 1
    change = np.diff(np.hstack([ranks, ranks**2]).reshape(2, REPLICATES, -1), axis=0)[0]
    change = change[:, change.std(axis=0) > 0]
    z = change.mean(axis=0) / change.std(axis=0) * np.sqrt(REPLICATES)
    return np.abs(z).max() / stats.norm.isf(FALSE_ALARM / 2 / z.size)


@pytest.mark.parametrize("name", CASES)
def test_a_sweep_keeps_the_joint_distribution_and_a_wrong_one_does_not(name):
    assert largest_z(name) < 1
    assert largest_z(name, likelihood_power=2) > 1
