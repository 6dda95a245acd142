"""Published posteriors, and a check of the evidence on models in many styles that needs no reference."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from posterior.integrals import LEVELS, Brute
from published import EXAMPLES, misses
from scipy import stats
from zoo import ZOO

import bayes_pp as bp
from bayes_pp.bridge.density import LogDensity

BEYOND_THREE_DIMENSIONS = ("surgical_random", "seeds", "eyes", "low_dim_gauss_mix-low_dim_gauss_mix")


@pytest.mark.parametrize("name", EXAMPLES)
def test_published_figures(name, reference_data):
    model = EXAMPLES[name].model(reference_data)
    if name in BEYOND_THREE_DIMENSIONS:
        with pytest.raises(bp.NoExactPosterior, match="remain"):
            bp.exact(model)
        return
    figures, post = EXAMPLES[name].figures(reference_data), bp.exact(model)
    assert not misses(figures, {f.variable: post[f.variable] for f in figures})


def test_the_rat_tumours_have_no_mean_of_alpha(reference_data):
    data = pd.read_csv(reference_data / "tables" / "rat_tumours.csv")
    with pm.Model() as model:
        alpha, beta = pm.HalfFlat("alpha"), pm.HalfFlat("beta")
        pm.Potential("prior", -2.5 * pm.math.log(alpha + beta))
        pm.Deterministic("log_odds", pm.math.log(alpha / beta))
        pm.Binomial(
            "y", data["rats"].values, pm.Beta("theta", alpha, beta, shape=71), observed=data["tumours"]
        )
    post = bp.exact(model)
    assert post["alpha"].mean() == post["beta"].std() == np.inf
    assert [post["theta"].mean()[-1], post["theta"].std()[-1]] == pytest.approx([0.21086, 0.07526], abs=1e-5)
    assert post["log_odds"].mean() == pytest.approx(-1.7843, abs=1e-4)


STYLES = (
    *("beta_with_several_children", "gamma_with_several_children", "regression", "beta_binomial_hierarchy"),
    *("count_hierarchy", "change_in_mean", "probit_and_ordinal", "censored_and_truncated", "spike_and_slab"),
    *("labelled_dimensions", "normal_inverse_gamma", "change_point"),
)


@pytest.mark.parametrize("name", STYLES)
def test_draws_are_stationary_under_pymc_and_follow_the_marginals(name):
    """For exact draws x and a fixed move T, E min(1, p(Tx)/p(x)) is the same for T and for its inverse."""
    model, count = ZOO[name](), 3000
    post = bp.exact(model)
    drawn = {k: v.values[0] for k, v in post.sample(count, random_seed=1)["posterior"].items() if k in post}
    density = LogDensity(model)

    def imbalance(draws, variable):
        step, here = 0.5 * post[variable].std(), density.many(draws)
        forth, back = (
            np.exp(
                np.minimum(
                    np.nan_to_num(density.many(draws | {variable: draws[variable] + s}), nan=-np.inf) - here,
                    0,
                )
            )
            for s in (step, -step)
        )
        return abs((forth - back).mean()) / stats.sem(forth - back)

    continuous = [k for k in post if not post[k].discrete]
    for variable in continuous:
        assert imbalance(drawn, variable) < 4.2
        first = post[variable][(0,) * len(post[variable].shape)]
        assert stats.kstest(drawn[variable].reshape(count, -1)[:400, 0], first.cdf).pvalue > 1e-4
    planted = continuous[-1]
    assert imbalance(drawn | {planted: drawn[planted] + 0.2 * post[planted].std()}, planted) > 4.2


def test_a_random_walk_written_as_a_cumulative_sum():
    rng = np.random.default_rng(0)
    y = 0.3 * rng.normal(size=1000).cumsum() + rng.normal(size=1000)
    with pm.Model() as model:
        steps = pm.Normal("steps", 0, pm.HalfNormal("s"), shape=len(y))
        pm.Normal("y", pm.Deterministic("level", steps.cumsum()), 1, observed=y)

    def kalman_filter(s):
        mean, variance, log_density = 0.0, 0.0, stats.halfnorm.logpdf(s)
        for value in y:
            variance = variance + s**2
            log_density = (
                log_density - (np.log(2 * np.pi * (variance + 1)) + (value - mean) ** 2 / (variance + 1)) / 2
            )
            variance = variance / (variance + 1)
            mean = mean + variance * (value - mean)
        return log_density, mean

    truth, post = Brute(lambda s: kalman_filter(s)[0], np.linspace(0.1, 0.6, 501)), bp.exact(model)
    truth.assert_axis(post["s"], 0)
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=1e-6)
    assert post["level"].mean()[-1] == pytest.approx(truth.expect(lambda s: kalman_filter(s)[1]), abs=1e-5)


def test_hundreds_of_statements():
    y = np.random.default_rng(0).normal(size=500)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        for i, value in enumerate(y):
            pm.Normal(f"y{i}", pm.Normal(f"t{i}", mu, 1), 1, observed=value)
    post, mean = bp.exact(model), y.sum() / 502
    assert [post["mu"].mean(), post["t7"].mean()] == pytest.approx([mean, (mean + y[7]) / 2])
    assert post["t7"].var() == pytest.approx(1 / 2 + 1 / 251 / 4)


PAIRS = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 30)


def log_likelihood_of_pairs(correlation, first=1.0, second=1.0):
    (aa, ab), (_, bb) = PAIRS.T @ PAIRS
    distance = aa / first**2 - 2 * correlation * ab / (first * second) + bb / second**2
    log_volume = np.log(2 * np.pi * first * second * np.sqrt(1 - correlation**2))
    return -distance / (2 - 2 * correlation**2) - len(PAIRS) * log_volume


def test_a_correlation_under_an_lkj_prior():
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), chol=pm.LKJCorr("c", n=2, eta=10), observed=PAIRS)
    truth = Brute(lambda r: 9 * np.log1p(-(r**2)) + log_likelihood_of_pairs(r), np.linspace(-1, 1, 4001))
    c = bp.exact(model)["c"]
    truth.assert_axis(c[1, 0], 0)
    assert c[0, 0].point_mass(1) == 1
    r = np.array([0.001, 0.1, 0.5])
    np.testing.assert_allclose(c[1, 1].sf(np.sqrt(1 - r**2)), c[1, 0].cdf(r) - c[1, 0].cdf(-r), atol=2e-5)


def test_a_covariance_under_an_lkj_prior():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1.0))
        pm.MvNormal("y", np.zeros(2), chol=chol, observed=PAIRS)

    def density(r, u, v):
        prior = np.log1p(-(r**2)) + u - np.exp(u) + v - np.exp(v)
        return prior + log_likelihood_of_pairs(r, np.exp(u), np.exp(v))

    truth = Brute(density, np.linspace(-0.7, 0.99, 170), *[np.linspace(-1, 1.2, 111)] * 2)
    post = bp.exact(model)
    mean, sd = truth.moments(lambda r, u, v: r)
    correlation = post["c_corr"][0, 1]
    assert [correlation.mean(), correlation.std()] == pytest.approx([mean, sd], abs=1e-4 * sd)
    np.testing.assert_allclose(post["c_stds"][1].cdf(np.exp(truth.quantiles(2))), LEVELS, atol=5e-5)
