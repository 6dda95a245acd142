"""Sums over unbounded counts, and integrals beside discrete states, leave out nothing that matters."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_pp as bp


@pytest.mark.parametrize("rate", [200, 3_000, 150_000])
def test_a_state_in_which_the_count_lies_far_out(rate):
    with pm.Model() as model:
        outbreak = pm.Bernoulli("outbreak", 0.5)
        pm.Binomial("y", pm.Poisson("n", pm.math.switch(outbreak, rate, 3)), 2 / rate, observed=1)
    thinned = stats.poisson.pmf(1, [6 / rate, 2])
    post = bp.exact(model)
    assert post["outbreak"].mean() == pytest.approx(thinned[1] / thinned.sum(), rel=1e-8)
    assert post.log_evidence == pytest.approx(np.log(thinned.mean()), abs=1e-8)


def test_a_continuous_mode_in_which_the_count_lies_far_out():
    with pm.Model() as model:
        log_rate = pm.NormalMixture("log_rate", [0.5, 0.5], [1, 6.0], [0.1, 0.1])
        pm.Binomial("y", pm.Poisson("n", pm.math.exp(log_rate)), 0.005, observed=1)
    x = np.linspace(0, 7, 7001)
    prior = stats.norm.pdf(x, 1, 0.1) + stats.norm.pdf(x, 6, 0.1)
    expected = np.average(x, weights=prior * stats.poisson.pmf(1, 0.005 * np.exp(x)))
    assert bp.exact(model)["log_rate"].mean() == pytest.approx(expected, abs=1e-5)


def test_a_far_component_of_the_prior_of_a_count():
    with pm.Model() as model:
        pm.Mixture("n", [0.999, 0.001], [pm.NegativeBinomial.dist(mu=3, alpha=1), pm.Poisson.dist(77_777)])
    assert bp.exact(model)["n"].mean() == pytest.approx(0.999 * 3 + 77.777, rel=1e-8)


def test_two_tied_counts_far_out():
    with pm.Model() as model:
        busy = pm.Bernoulli("busy", 0.3)
        pm.Binomial("y", pm.Binomial("m", pm.Poisson("n", 2 + 398 * busy), 0.99), 0.005, observed=1)
    joint = np.array([0.7, 0.3]) * stats.poisson.pmf(1, np.array([2, 400]) * 0.99 * 0.005)
    assert bp.exact(model)["busy"].mean() == pytest.approx(joint[1] / joint.sum(), rel=1e-8)


def test_a_count_in_the_tens_of_millions():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 3e7), 1e-6, observed=25)
    n = bp.exact(model)["n"]
    assert [n.mean(), n.var()] == pytest.approx([25 + 3e7 - 30, 3e7 - 30], rel=1e-6)


def test_a_narrow_mode_beneath_the_tail_of_another_state():
    with pm.Model() as model:
        far = pm.Bernoulli("far", 0.25)
        centre = far * (np.array([7.3, -11.9]) + far * 31.7)
        pm.Logistic("x", centre, pm.math.switch(far, 0.001, 1), shape=2)
    assert bp.exact(model)["far"].mean() == pytest.approx(0.25, abs=1e-5)


def test_a_function_that_grows_faster_than_the_terms_fall():
    with pm.Model() as model:
        pm.Deterministic("growth", pm.math.exp(pm.Poisson("n", 10)))
    growth = bp.exact(model)["growth"]
    mean, square = np.exp(10 * special.expm1([1, 2]))
    assert [growth.mean(), growth.var()] == pytest.approx([mean, square - mean**2], rel=1e-9)


def test_a_faint_mode_so_far_away_that_it_counts_in_the_variance():
    with pm.Model() as model:
        pm.NormalMixture("x", [1 - 1e-12, 1e-12], [0, 1e6], [1, 1])
    assert bp.exact(model)["x"].var() == pytest.approx(2, rel=1e-4)
