"""Missing data and predictions are drawn after the chain, from the law that the model states."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_pp as bp

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")

FALSE_ALARM_RATE = 1e-4
# Each is given x near 1. The counts cover the few events that are drawn one by one, and very many.
LAWS = {
    "normal": (lambda x: pm.Normal("new", x, 2 * x), lambda x: stats.norm(x, 2 * x)),
    "t": (lambda x: pm.StudentT("new", nu=3 * x, mu=x, sigma=2), lambda x: stats.t(3 * x, x, 2)),
    "lognormal": (lambda x: pm.LogNormal("new", x, 0.5), lambda x: stats.lognorm(0.5, scale=np.exp(x))),
    "laplace": (lambda x: pm.Laplace("new", x, 2 * x), lambda x: stats.laplace(x, 2 * x)),
    "bernoulli": (lambda x: pm.Bernoulli("new", logit_p=x), lambda x: stats.bernoulli(special.expit(x))),
    "few trials": (lambda x: pm.Binomial("new", 9, logit_p=x), lambda x: stats.binom(9, special.expit(x))),
    "many trials": (
        lambda x: pm.Binomial("new", 10**6, logit_p=x),
        lambda x: stats.binom(10**6, special.expit(x)),
    ),
    "beta-binomial": (
        lambda x: pm.BetaBinomial("new", n=60, alpha=2, beta=x),
        lambda x: stats.betabinom(60, 2, x),
    ),
    "few events": (lambda x: pm.Poisson("new", 3 * x), lambda x: stats.poisson(3 * x)),
    "some events": (lambda x: pm.Poisson("new", 30 * x), lambda x: stats.poisson(30 * x)),
    "many events": (lambda x: pm.Poisson("new", 1e7 * x), lambda x: stats.poisson(1e7 * x)),
    "negative binomial": (
        lambda x: pm.NegativeBinomial("new", mu=20 * x, alpha=2),
        lambda x: stats.nbinom(2, 2 / (2 + 20 * x)),
    ),
    "gamma": (lambda x: pm.Gamma("new", 2 * x, 3), lambda x: stats.gamma(2 * x, scale=1 / 3)),
}


def uniformity(law, values):
    """The p-value of the probability integral transform, spread evenly over each atom."""
    share = np.random.default_rng(0).random(values.shape)
    atoms = law.pmf(values) if hasattr(law, "pmf") else 0
    return stats.kstest((law.cdf(values) - share * atoms).ravel(), "uniform").pvalue


@pytest.mark.parametrize("name", LAWS)
def test_a_prediction_has_its_stated_law_given_each_draw_of_its_parent(name):
    statement, law = LAWS[name]
    with pm.Model() as model:
        x = pm.LogNormal("x", 0, 0.3)
        pm.StudentT("y", nu=4, mu=x, observed=[0.5, 1.5])
        statement(x)
    assert "new" not in bp.gibbs_plan(model).graph.variables
    posterior = bp.gibbs(model, 5000, random_seed=1).posterior
    x, new = posterior["x"].values, posterior["new"].values
    assert uniformity(law(x), new) > FALSE_ALARM_RATE
    assert uniformity(law(1.2 * x), new) < FALSE_ALARM_RATE


def test_missing_counts_leave_the_posterior_of_the_others_and_enter_the_log_density():
    counts = np.array([3, np.nan, 5, 4, np.nan, np.nan])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate, observed=counts)
    draws = bp.gibbs(model, random_seed=1)
    rate, missing = draws.posterior["rate"].values, draws.posterior["y_unobserved"].values
    assert abs(rate.mean() - 14 / 4) < 4 * az.mcse(rate) < 0.07
    every = draws.posterior["y"].values
    assert np.array_equal(every[..., np.isnan(counts)], missing)
    expected = stats.gamma.logpdf(rate, 2) + stats.poisson.logpmf(every, rate[..., None]).sum(axis=-1)
    np.testing.assert_allclose(draws.sample_stats["lp"], expected)


def test_a_prediction_follows_parents_that_the_plan_holds_in_other_coordinates():
    with pm.Model() as model:
        effect = pm.ZeroSumNormal("effect", shape=3)
        pm.Poisson("y", 5 * pm.math.exp(effect), observed=[2, 5, 11])
        pm.Poisson("new", 5 * pm.math.exp(effect))
    posterior = bp.gibbs(model, random_seed=1).posterior
    effect, new = posterior["effect"].values, posterior["new"].values
    assert uniformity(stats.poisson(5 * np.exp(effect)), new) > FALSE_ALARM_RATE
    assert uniformity(stats.poisson(5 * np.exp(effect[::-1])), new) < FALSE_ALARM_RATE


def test_a_missing_count_does_not_hold_its_number_of_trials_in_one_regime():
    rates, chances = np.array([280, 95]), np.array([0.12, 0.38])
    with pm.Model() as model:
        regime = pm.Bernoulli("regime", 0.25)
        n = pm.Poisson("n", pm.math.constant(rates)[regime])
        pm.Binomial("y", n, pm.math.constant(chances)[regime], observed=np.array([np.nan, 38, 33]))
    n = np.arange(38, 600)[:, None]
    joint = stats.poisson.pmf(n, rates) * stats.binom.pmf(38, n, chances) * stats.binom.pmf(33, n, chances)
    masses = joint.sum(axis=0) * [0.75, 0.25]
    draws = bp.gibbs(model, random_seed=1).posterior["regime"].values.astype(float)
    assert abs(draws.mean() - masses[1] / masses.sum()) < 4 * az.mcse(draws) < 0.04
