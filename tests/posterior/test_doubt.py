"""Hidden modes, heavy tails and improper posteriors: the answer is right or it is refused."""

import signal
from contextlib import suppress

import numpy as np
import pymc as pm
import pytest
from posterior.integrals import Brute
from scipy import stats

import bayes_pp as bp


@pytest.mark.parametrize(("far", "width"), [(30, 1), (1000, 0.01), (-4e6, 3)])
def test_a_narrow_mode_far_away(far, width):
    with pm.Model() as model:
        pm.NormalMixture("x", [0.7, 0.3], [0, far], [1, width])
    x = bp.exact(model)["x"]
    sd = np.sqrt(0.7 + 0.3 * width**2 + 0.21 * far**2)
    assert [x.mean(), x.std()] == pytest.approx([0.3 * far, sd], abs=1e-4 * sd)
    at = np.array([-1, 0.5, far - width, far + 2 * width])
    expected = 0.7 * stats.norm.cdf(at) + 0.3 * stats.norm.cdf(at, far, width)
    np.testing.assert_allclose(x.cdf(at), expected, atol=2e-5)


def test_a_mode_at_each_outlier():
    y = np.array([-40.0, 3, 55])
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("x", 0, 30), 0.2, observed=y)

    def density(x):
        return stats.norm.logpdf(x, 0, 30) + stats.cauchy.logpdf(y[:, None], x, 0.2).sum(axis=0)

    Brute(density, np.linspace(-200, 200, 40_001)).assert_axis(bp.exact(model)["x"], 0)


def test_prior_and_data_in_conflict():
    with pm.Model() as model:
        pm.StudentT("y", nu=4, mu=pm.StudentT("x", nu=4, mu=0, sigma=1), sigma=0.8, observed=200)
    truth = Brute(
        lambda x: stats.t.logpdf(x, 4) + stats.t.logpdf(200, 4, x, 0.8), np.linspace(-800, 1000, 36_001)
    )
    truth.assert_axis(bp.exact(model)["x"], 0)


def test_both_signs_of_a_product():
    with pm.Model() as model:
        a, b = pm.Logistic("a", 0.3, 1), pm.Logistic("b", 0, 1)
        pm.Normal("y", [a * b, a**2], 0.5, observed=[6.0, 9.0])

    def density(a, b):
        prior = stats.logistic.logpdf(a, 0.3) + stats.logistic.logpdf(b)
        return prior + stats.norm.logpdf(6, a * b, 0.5) + stats.norm.logpdf(9, a**2, 0.5)

    Brute(density, np.linspace(-4, 4, 1601), np.linspace(-4, 4, 401)).assert_axis(bp.exact(model)["a"], 0)


def test_an_unknown_frequency():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 100, 12))
    y = np.sin(7.3 * t) + rng.normal(0, 0.7, 12)
    with pm.Model() as model:
        pm.Normal("y", pm.math.sin(pm.Uniform("x", 0, 10) * t), 0.7, observed=y)
    truth = Brute(
        lambda x: stats.norm.logpdf(y, np.sin(x[:, None] * t), 0.7).sum(axis=1), np.linspace(0, 10, 50_001)
    )
    truth.assert_axis(bp.exact(model)["x"], 0)


@pytest.mark.parametrize(("count", "finite"), [(1, 1), (2, 2)])
def test_moments_under_a_half_cauchy_scale(count, finite):
    with pm.Model() as model:  # the density of the scale falls like its power −(2 + count)
        pm.Logistic("y", 0, pm.HalfCauchy("s", 1), observed=[1.0, -2.0][:count])
    s = bp.exact(model)["s"]
    assert np.isfinite([s.mean(), s.var()]).sum() == finite
    assert s.var() > 0


@pytest.mark.parametrize(("groups", "finite"), [(3, 0), (4, 1), (5, 2)])
def test_moments_of_a_flat_scale_and_of_the_mean_that_it_spreads(groups, finite):
    with (
        pm.Model() as model
    ):  # the density of tau falls like its power 1 − groups, and mu's sd grows like tau
        theta = pm.Normal("theta", pm.Flat("mu"), pm.HalfFlat("tau"), shape=groups)
        pm.Normal("y", theta, 1, observed=[3.0, -2, 6, 1, 9][:groups])
    post = bp.exact(model)
    for name in ("tau", "mu"):
        assert np.isfinite([post[name].mean(), post[name].var()]).sum() == finite
    assert np.isfinite(post["theta"].var()).all()
    if not finite:
        assert post["tau"].mean() == np.inf and np.isnan(post["mu"].mean())

    def density(u):
        y, variance = np.array([3.0, -2, 6, 1, 9][:groups]), 1 + np.exp(2 * u)
        return u - (groups - 1) / 2 * np.log(variance) - groups * y.var() / 2 / variance

    truth = Brute(density, np.linspace(-25, 40, 6501))
    np.testing.assert_allclose(post["tau"].ppf(0.5), np.exp(truth.quantiles(0)[3]), rtol=1e-5)
    if finite == 2:
        truth.assert_axis(post["tau"], 0, np.exp)


def test_a_heavy_tail_behind_a_deep_valley():
    y = np.random.default_rng(0).negative_binomial(2, 0.2, 200)
    with pm.Model() as model:  # the likelihood levels off at the Poisson's, so the prior's tail survives
        pm.NegativeBinomial("y", mu=8, alpha=pm.HalfCauchy("alpha", 1), observed=y)
    assert bp.exact(model)["alpha"].mean() == np.inf


def test_a_collapsed_variable_without_a_variance():
    with pm.Model() as model:
        s2 = pm.InverseGamma("s2", pm.Uniform("shape", 1, 4), 2)
        pm.Normal("y", 0, s2**0.5, observed=1.0)
    s2 = bp.exact(model)["s2"]
    assert np.isfinite(s2.mean()) and s2.var() == np.inf


def flat_log_scale():
    tau = pm.HalfFlat("tau")
    pm.Potential("jeffreys", -pm.math.log(tau))
    pm.Normal("y", pm.Normal("theta", pm.Flat("mu"), tau, shape=4), 1, observed=[3.0, -2, 6, 1])


def flat_on_the_real_line():
    pm.Normal("y", pm.Normal("theta", 0, pm.math.exp(pm.Flat("u")), shape=4), 1, observed=[3.0, -2, 6, 1])


def two_groups():
    pm.Normal("y", pm.Normal("theta", pm.Flat("mu"), pm.HalfFlat("tau"), shape=2), 1, observed=[3.0, -2])


def flat_beta_parameters():
    p = pm.Beta("p", pm.HalfFlat("a"), pm.HalfFlat("b"), shape=5)
    pm.Binomial("y", 50, p, observed=[1, 40, 22, 9, 47])


def separated():
    pm.Bernoulli("y", logit_p=pm.Flat("a") + pm.Flat("b") * np.array([-2.0, -1, 1, 2]), observed=[0, 0, 1, 1])


def unidentified():
    pm.StudentT("y", nu=4, mu=pm.Flat("a") + pm.Flat("b"), sigma=1, observed=[0.0, 1, 2])


def collinear():
    x = np.array([0.1, 0.7, 1.3, 2.9])
    pm.Normal("y", pm.Flat("a") * x + pm.Flat("b") * (x / 3), 1, observed=[0.0, 1, 2, 2])


def perfect_fit():
    x = np.array([0.1, 0.7, 1.3, 2.9, 3.3])
    pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, pm.HalfCauchy("s", 1), observed=0.3 + x / 7)


def perfect_fit_in_closed_form():
    x = np.array([0.1, 0.7, 1.3, 2.9, 3.3, 4.1, 5.7])
    pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, pm.HalfFlat("s"), observed=0.3 + x / 7)


def equal_data():
    pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("s"), observed=[0.7] * 5)


def no_data():
    pm.Flat("x")


def level_likelihood():
    pm.StudentT("y", nu=pm.HalfFlat("nu"), observed=np.random.default_rng(0).standard_t(2, 300))


@pytest.mark.parametrize(
    "build",
    [
        *(flat_log_scale, flat_on_the_real_line, two_groups, flat_beta_parameters, separated, unidentified),
        *(collinear, perfect_fit, perfect_fit_in_closed_form, equal_data, no_data, level_likelihood),
    ],
)
def test_an_improper_posterior_is_refused(build):
    with pm.Model() as model:
        build()
    with pytest.raises(bp.NoExactPosterior, match="improper"):
        bp.exact(model)


def test_the_refusal_names_the_variable_and_the_factor():
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("s"), shape=6)
        pm.Binomial("wins", 9, logit_p=effect, observed=[1, 2, 3, 4, 5, 6])
    with pytest.raises(
        bp.NoExactPosterior,
        match="`effect` cannot be integrated out.*wins.*logistic link.*7 continuous dimensions",
    ):
        bp.exact(model)


def test_an_endless_sum_that_does_not_die_away():
    with pm.Model() as model:
        pm.Binomial("y", pm.Geometric("n", 1e-12), pm.Beta("p", 1, 1), observed=3)
    with pytest.raises(bp.NoExactPosterior, match="sum over `n`"):
        bp.exact(model)


def test_a_narrow_island_of_support():
    with pm.Model() as model:
        x = pm.Normal("x")
        island = pm.math.abs(x**3 - 2.2) < 1e-4
        pm.Potential("support", pm.math.switch(x < 0, 0, pm.math.switch(island, 10, -np.inf)))
    mass = np.exp(10) * np.diff(stats.norm.cdf(np.cbrt(2.2 + np.array([-1e-4, 1e-4]))))[0]
    assert bp.exact(model)["x"].sf(0.5) == pytest.approx(mass / (mass + 0.5), abs=1e-4)


def test_a_dense_block_that_would_take_minutes_is_declined():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        slopes = pm.Normal("slopes", 0, pm.HalfNormal("s"), shape=700)
        pm.Normal("y", rng.normal(size=(700, 700)) @ slopes, 1, observed=rng.normal(size=700))
    with pytest.raises(bp.NoExactPosterior, match="`s`, would take too long.*bp.gibbs"):
        bp.exact(model)


def test_ctrl_c_is_not_taken_for_a_refusal(monkeypatch):
    def interrupted(*_):
        with suppress(KeyboardInterrupt):  # as compiled code does
            signal.raise_signal(signal.SIGINT)
        raise bp.NoExactPosterior("no answer")

    monkeypatch.setattr("bayes_pp.posterior.solution.integrate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bp.exact(bp.coin_toss(7, 10))


def test_a_mode_against_a_jump_on_a_wide_scale():
    with pm.Model() as model:
        x = pm.Normal("x", -3e6, 1e6)
        pm.Potential("drop", pm.math.switch(x < 0.3, -60, 0))
    assert bp.exact(model)["x"].mean() == pytest.approx(stats.truncnorm.mean(3, np.inf, -3e6, 1e6), abs=30)


def test_a_funnel_under_proper_priors_is_not_called_improper():
    with pm.Model() as model:
        x = pm.Normal("x", 0.40315363, pm.Gamma("s", 0.9585652, 1 / 1.8663465))
        pm.Geometric("y", pm.math.invprobit(x), observed=[1, 1, 1, 1])
    with pytest.raises(bp.NoExactPosterior, match="floating point cannot compute"):
        bp.exact(model)


def test_a_high_power_of_small_data_does_not_underflow():
    exposure = np.array([8.0, 0.02, 0.1])
    scales = np.array([1.15e-4, 1.16e-4])
    y = stats.weibull_min(70, scale=scales[0] * exposure).rvs(random_state=0)
    with pm.Model() as model:
        scale = pm.math.switch(pm.Bernoulli("k", 0.5), scales[1], scales[0])
        pm.Weibull("y", 70, scale * exposure, observed=y)
    likelihoods = stats.weibull_min(70, scale=scales[:, None] * exposure).pdf(y).prod(axis=1)
    assert bp.exact(model).log_evidence == pytest.approx(np.log(likelihoods.mean()), rel=1e-9)
