"""Textbook pairs in less usual spellings, against posteriors worked out by hand."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from judge import assert_matches_pymc
from scipy import stats

import bayes_pp as bp

Y, K, X = np.array([1.2, 0.4, 2.2, 3.1, 0.9]), np.array([0, 2, 5, 1, 3]), np.array([0, 1, 1, 0, 1])


def gamma(shape, rate):
    return stats.gamma(shape, scale=1 / np.asarray(rate))


def censored(dist):
    return pm.Censored("y", dist, lower=None, upper=3.1, observed=Y)


PRIORS = {
    "beta": lambda: pm.Beta("x", 2, 3),
    "gamma": lambda: pm.Gamma("x", 2, 1),
    "gammas": lambda: pm.Gamma("x", 2, 1, shape=2),
    "pareto": lambda: pm.Pareto("x", 2, 1),
}
SPELLINGS = {
    "genotypes": (
        "beta",
        lambda p: pm.Multinomial("y", 20, [p**2, 2 * p * (1 - p), (1 - p) ** 2], observed=[5, 9, 6]),
        stats.beta(21, 24),
    ),
    "log-odds": ("beta", lambda p: pm.Bernoulli("y", logit_p=pm.math.logit(p), observed=X), stats.beta(5, 5)),
    "powers": ("beta", lambda p: pm.Bernoulli("y", p ** K[1:], observed=[1, 1, 1, 1]), stats.beta(13, 3)),
    "binomial potential": (
        "beta",
        lambda p: pm.Potential("y", pm.logp(pm.Binomial.dist(5, p), K)),
        stats.beta(13, 17),
    ),
    "weighted potential": (
        "gamma",
        lambda g: pm.Potential("y", Y * pm.logp(pm.Poisson.dist(g), K)),
        gamma(2 + Y @ K, 1 + Y.sum()),
    ),
    "censored exponential": ("gamma", lambda g: censored(pm.Exponential.dist(g)), gamma(6, 1 + Y.sum())),
    "censored Weibull": ("gamma", lambda g: censored(pm.Weibull.dist(2.0, g**-0.5)), gamma(6, 1 + Y @ Y)),
    "beta's shape": (
        "gamma",
        lambda g: pm.Beta("y", g, 1, observed=Y / 4),
        gamma(7, 1 - np.log(Y / 4).sum()),
    ),
    "dummies": (
        "gammas",
        lambda g: pm.Poisson("y", g[0] * (1 - X) + g[1] * X, observed=K),
        gamma([3, 12], [3, 4]),
    ),
    "one-hot": ("gammas", lambda g: pm.Poisson("y", np.eye(2)[X] @ g, observed=K), gamma([3, 12], [3, 4])),
    "diagonal": (
        "gammas",
        lambda g: pm.MvNormal("y", np.zeros(2), tau=pt.diag(g), observed=[[1.0, 2.0], [3.0, 0.0]]),
        gamma(3, [6, 3]),
    ),
    "symmetric bound": (
        "pareto",
        lambda t: pm.Uniform("y", -t, t, observed=Y - 2),
        stats.pareto(7, scale=1.6),
    ),
    "scaled bound": ("pareto", lambda t: pm.Uniform("y", 0, 2 * t, observed=Y), stats.pareto(7, scale=1.55)),
    "no data": ("gamma", lambda g: pm.Normal("y", 0, g, observed=np.array([])), gamma(2, 1)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_has_its_closed_form(name):
    prior, likelihood, expected = SPELLINGS[name]
    with pm.Model() as model:
        likelihood(PRIORS[prior]())
    posterior = bp.exact(model)
    assert posterior.method == "closed form"
    for level in (0.1, 0.9):
        np.testing.assert_allclose(posterior["x"].ppf(level), expected.ppf(level), rtol=1e-9)
    assert not assert_matches_pymc(model).variables


def test_a_function_that_only_pytensor_has_hides_nothing_beside_it():
    with pm.Model() as model:
        pm.HurdlePoisson("y", pm.Beta("psi", 1, 1), pm.Gamma("mu", 2, 1), observed=K)
    assert list(assert_matches_pymc(model).variables) == ["mu"]


def test_a_conditional_autoregression_is_normal():
    with pm.Model() as model:
        field = pm.CAR("field", np.zeros(5), np.eye(5, k=1) + np.eye(5, k=-1), 0.8, 1.0)
        pm.Normal("y", field, 1, observed=Y)
    assert not assert_matches_pymc(model).variables


def test_a_fixed_whole_number_has_one_state():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x") + pm.DiracDelta("d", 2), 1, observed=3)
    assert bp.exact(model)["x"].mean() == pytest.approx(0.5)
