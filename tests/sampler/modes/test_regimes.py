"""Integers that hold each other in one regime, and comparisons between a variable's own elements."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_pp as bp


def test_a_count_visits_each_regime_of_its_rate_and_its_chance():
    rates = np.array([100.0, 600.0])
    chances = np.array([0.9, 0.15])
    y = np.array([95, 85, 84])
    with pm.Model() as model:
        many = pm.Bernoulli("many", 0.4, shape=2).any().astype(int)
        rare = pm.Bernoulli("rare", 0.5)
        n = pm.Poisson("n", pt.as_tensor(rates)[many])
        pm.Binomial("y", n, pt.as_tensor(chances)[rare], observed=y)
    counts = np.arange(95, 1500)
    log_prior = stats.poisson.logpmf(counts, rates[:, None]) + np.log([[0.36], [0.64]])
    log_likelihood = stats.binom.logpmf(y[:, None, None], counts, chances[:, None]).sum(axis=0)
    expected = special.softmax(log_prior[:, None] + log_likelihood)[:, 1].sum()
    assert 0.05 < expected < 0.95
    shares = bp.gibbs(model, random_seed=1).posterior["rare"].mean("draw")
    np.testing.assert_allclose(shares, expected, atol=4 * np.sqrt(expected * (1 - expected) / 1000))


@pytest.mark.parametrize("size", [2, 5, 40])
@pytest.mark.parametrize("prior", ["zero-sum", "dirichlet", "regression"])
def test_exactly_one_element_equals_the_largest(prior, size):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        if prior == "zero-sum":
            x = pm.ZeroSumNormal("x", shape=size)
        elif prior == "dirichlet":
            x = pm.Dirichlet("x", np.ones(size))
        else:
            x = pm.Normal("x", 0, pm.HalfNormal("s"), shape=size)
        mean = rng.normal(size=(50, size)) @ x
        if prior == "regression":
            pm.Normal("y", mean, 1, observed=rng.normal(size=50))
        else:
            pm.StudentT("y", nu=4, mu=mean, observed=rng.normal(size=50))
        pm.Deterministic("best", pt.eq(x, x.max()))
        pm.Deterministic("no_more_than_first", x <= x[0])
    draws = bp.gibbs(model, 200, random_seed=1).posterior
    assert (draws["best"].values.sum(axis=-1) == 1).all()
    assert draws["no_more_than_first"].values[..., 0].all()


def test_the_mode_at_the_top_of_a_jump_is_found():
    y = np.array([1.0, 5.0])
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 5)
        x = pm.Normal("x", 0.7, 0.75)
        pm.Normal("y", x, pt.switch(x < 6.6 + 1.1 * k, 0.05, 1.1), observed=y)
    # Short of the jump the two data cannot both be fitted. Beyond it, x has a truncated normal posterior.
    precision = 1 / 0.75**2 + 2 / 1.1**2
    mean, sd = (0.7 / 0.75**2 + y.sum() / 1.1**2) / precision, precision**-0.5
    expected = stats.truncnorm((6.6 - mean) / sd, np.inf, mean, sd).mean()
    draws = bp.gibbs(model, random_seed=1).posterior["x"].values
    assert abs(draws.mean() - expected) < 4 * az.mcse(draws) < 0.02
