"""Closed forms and enumeration, against algebra, SciPy and PyMC's density."""

import itertools
from fractions import Fraction

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from zoo import ZOO

import bayes_pp as bp
from bayes_pp.bridge.density import LogDensity

LEVELS = np.array([1e-6, 0.025, 0.5, 0.9, 0.999])


def assert_is(marginal, frozen, rtol=1e-9):
    levels = LEVELS.reshape(-1, *[1] * len(marginal.shape))
    x, density = frozen.ppf(levels), "pmf" if marginal.discrete else "pdf"
    pairs = [(marginal.mean(), frozen.mean()), (marginal.var(), frozen.var()), (marginal.ppf(levels), x)]
    pairs += [(getattr(marginal, name)(x), getattr(frozen, name)(x)) for name in ("cdf", "sf", density)]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-12)


def test_player_a():
    post = bp.exact(bp.batting([8], [20], prior=(2, 5)))
    assert (post.method, post.error, list(post)) == ("closed form", 0, ["p"])
    assert_is(post["p"][0], stats.beta(10, 17))
    assert post["p"][0].interval(0.95) == pytest.approx((0.20226, 0.55667), abs=5e-6)
    assert post.log_evidence == pytest.approx(stats.betabinom.logpmf(8, 20, 2, 5), rel=1e-12)


def test_the_prior_counts_where_it_leaves_the_mean_alone():
    assert bp.exact(bp.coin_toss(5, 10, prior=(10, 10)))["theta"].std() == pytest.approx(0.08980, abs=5e-6)


def test_repeated_counts_are_pooled_and_predicted():
    post = bp.exact(bp.poisson_rate([2, 3, 4], prior=(1, 1)))
    assert_is(post["rate"], stats.gamma(10, scale=1 / 4))
    assert_is(post.predictive("y")[0], stats.nbinom(10, 4 / 5))


def test_a_rate_is_not_a_scale():
    with pm.Model() as model:
        tau = pm.Gamma("tau", 2, 3)
        pm.Deterministic("variance", 1 / tau)
        pm.Deterministic("sd", tau**-0.5)
        pm.Deterministic("rest", 4 - 2 * tau)
        pm.Normal("y", 0, tau=tau, observed=1.0)
    post, truth = bp.exact(model), stats.gamma(2.5, scale=1 / 3.5)
    assert_is(post["tau"], truth)
    assert_is(post["variance"], stats.invgamma(2.5, scale=3.5))
    assert_is(post["sd"], stats.gengamma(2.5, -2, scale=3.5**0.5))
    np.testing.assert_allclose(post["rest"].ppf(LEVELS), 4 - 2 * truth.isf(LEVELS), rtol=1e-9)
    np.testing.assert_allclose(post["rest"].cdf(3), truth.sf(0.5), rtol=1e-9)


def test_a_coefficient_of_exactly_one():
    with pm.Model() as model:
        b = pm.Normal("b")
        pm.Deterministic("growth", pt.exp(b))
        pm.Normal("y", b * np.array([1, 2]), 1, observed=[1, 4])
    post = bp.exact(model)
    assert_is(post["b"], stats.norm(1.5, 6**-0.5))
    assert_is(post["growth"], stats.lognorm(6**-0.5, scale=np.exp(1.5)))


def test_normal_inverse_gamma_and_its_predictive():
    post = bp.exact(bp.normal_mean_variance([1, 2, 3], prior=(0, 1, 2, 2)))
    assert post.method == "closed form"
    assert_is(post["sigma2"], stats.invgamma(3.5, scale=4.5))
    assert_is(post["mu"], stats.t(7, 1.5, np.sqrt(0.45 * 5 / 7)))
    assert_is(post.predictive("y")[0], stats.t(7, 1.5, np.sqrt(2.25 * 5 / 7)))
    assert post.log_evidence == pytest.approx(
        stats.multivariate_t(shape=np.eye(3) + 1, df=4).logpdf([1, 2, 3])
    )
    replicates = post.sample(4000, random_seed=1, predictive=True)["posterior_predictive"]["y"].values[0]
    assert stats.kstest(replicates[:, 0], post.predictive("y")[0].cdf).pvalue > 1e-3


def test_vectors_of_normal_inverse_gammas():
    y = np.random.default_rng(0).normal(size=(8, 3))
    n, mean = len(y), y.mean(axis=0)
    shape, scale = 2 + n / 2, 2 + n * y.var(axis=0) / 2 + n / (n + 1) * mean**2 / 2
    post = bp.exact(ZOO["normal_inverse_gamma"]())
    assert_is(post["s2"], stats.invgamma(shape, scale=scale))
    assert_is(post["mu"], stats.t(2 * shape, n * mean / (n + 1), np.sqrt(scale / shape / (n + 1))))


@pytest.mark.parametrize("origin", [0, 2_000, 10**6])
def test_regression_on_a_covariate_far_from_zero(origin):
    rng = np.random.default_rng(origin)
    x, y = origin + rng.integers(0, 20, 30), rng.integers(-50, 50, 30)
    with pm.Model() as model:
        line = pm.Deterministic("line", pm.Flat("a") + pm.Flat("b") * x)
        pm.Normal("y", line, pm.HalfFlat("sigma"), observed=y)
    post = bp.exact(model)
    dx, dy = (np.array([Fraction(int(k)) - Fraction(int(v.sum()), 30) for k in v]) for v in (x, y))
    slope = (dx @ dy) / (dx @ dx)
    s, sxx, b = np.sqrt(float(((dy - slope * dx) ** 2).sum()) / 27), float(dx @ dx), float(slope)
    assert post.method == "closed form" and np.isnan(post.log_evidence)
    expected = {
        "b": (b, sxx**-0.5),
        "a": (y.mean() - b * x.mean(), np.sqrt(1 / 30 + x.mean() ** 2 / sxx)),
        "line": (y.mean() + b * dx.astype(float), np.sqrt(1 / 30 + dx.astype(float) ** 2 / sxx)),
    }
    for name, (mean, spread) in expected.items():
        assert (np.abs(post[name].mean() - mean) < 1e-9 * (np.abs(mean) + s * spread)).all()
        np.testing.assert_allclose(post[name].std(), s * spread * np.sqrt(27 / 25), rtol=1e-9)


def test_a_covariate_beyond_floating_point_is_declined():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * (1e12 + np.arange(9.0)), 1, observed=np.arange(9) % 4)
    with pytest.raises(bp.NoExactPosterior, match="centring"):
        bp.exact(model)


def test_normal_wishart():
    y, v = np.random.default_rng(0).normal(size=(6, 2)), np.array([[1.0, 0.3], [0.3, 0.5]])
    inverse_scale = np.linalg.inv(v) + 6 * np.cov(y.T, ddof=0) + 1.5 * np.outer(y.mean(0), y.mean(0))
    truth, post = stats.wishart(11, np.linalg.inv(inverse_scale)), bp.exact(ZOO["normal_wishart"]())
    assert post.method == "closed form"
    assert_is(post["mu"], stats.t(10, 0.75 * y.mean(0), np.sqrt(np.diag(inverse_scale) / 80)))
    np.testing.assert_allclose(
        [post["precision"].mean(), post["precision"].var()], [truth.mean(), truth.var()]
    )
    assert_is(post["precision"][1, 1], stats.chi2(11, scale=truth.scale[1, 1]), rtol=1e-8)
    theirs = truth.rvs(2000, random_state=1)[:, 0, 1]
    ours = post.sample(2000, random_seed=1)["posterior"]["precision"].values[0, :, 0, 1]
    assert stats.kstest(theirs, post["precision"][0, 1].cdf).pvalue > 1e-3
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-3


def test_dirichlet_and_pareto():
    with pm.Model() as model:
        pm.Categorical("c", pm.Dirichlet("w", [1.0, 2, 0.5]), observed=[0, 0, 2])
        pm.Uniform("y", 0, pm.Pareto("top", 0.5, 1), observed=[1.7])
    post = bp.exact(model)
    assert_is(post["w"], stats.beta([3, 2, 1.5], [3.5, 4.5, 5]))
    np.testing.assert_allclose(post.predictive("c")[0].pmf([0, 1, 2]), np.array([3, 2, 1.5]) / 6.5)
    assert (post["top"].mean(), post["top"].var()) == (pytest.approx(1.5 * 1.7 / 0.5), np.inf)


def test_missing_data_are_recovered_forwards():
    counts = np.ma.masked_equal([2, -1, 4] + [-1] * 30, -1)
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Poisson("k", pm.Gamma("rate", 2, 1), observed=counts)
    post = bp.exact(model)
    assert_is(post["rate"], stats.gamma(8, scale=1 / 3))
    assert_is(post["k_unobserved"][5], stats.nbinom(8, 3 / 4))
    np.testing.assert_allclose(post["k"].mean()[:3], [2, 8 / 3, 4])
    assert post.sample(5, random_seed=0)["posterior"]["k"].dtype == np.int64


def test_a_difference_between_independent_parts():
    with pm.Model() as model:
        a, b = pm.Beta("a", 1, 1), pm.Beta("b", 1, 1)
        pm.Deterministic("lift", b - a)
        pm.Deterministic("better", b > a)
        pm.Binomial("ya", 40, a, observed=11)
        pm.Binomial("yb", 30, b, observed=13)
    post, first, second = bp.exact(model), stats.beta(12, 30), stats.beta(14, 18)
    assert post["lift"].var() == pytest.approx(first.var() + second.var(), rel=1e-5)
    assert post["lift"].cdf(0.3) == pytest.approx(first.expect(lambda x: second.cdf(x + 0.3)), abs=2e-5)
    assert post["better"].mean() == pytest.approx(first.expect(second.sf), abs=2e-5)


def test_the_spam_network():
    post = bp.exact(bp.spam_network().to_pymc({"F": 1}))
    assert post.method == "enumeration"
    assert [post["M"].pmf(1), post["T"].mean()] == pytest.approx([0.872372, 0.070905], abs=5e-7)
    assert post.log_evidence == pytest.approx(np.log(0.10225))


def test_an_endless_count():
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("n", 300), 0.4, observed=100)
    post = bp.exact(model)
    assert_is(post["n"], stats.poisson(180, loc=100))
    assert post.log_evidence == pytest.approx(stats.poisson.logpmf(100, 120))


def test_a_change_point():
    y = np.array([4, 5, 3, 6, 1, 0, 2, 1])
    with pm.Model() as model:
        when, rate = pm.DiscreteUniform("when", 0, 8), pm.Exponential("rate", 1, shape=2)
        pm.Poisson("y", pt.switch(np.arange(8) < when, rate[0], rate[1]), observed=y)
    k, early = np.arange(9), np.cumsum([0, *y])
    late = y.sum() - early
    logs = (
        special.gammaln([1 + early, 1 + late]).sum(0)
        - (1 + early) * np.log(1 + k)
        - (1 + late) * np.log(9 - k)
    )
    post, chances = bp.exact(model), special.softmax(logs)
    np.testing.assert_allclose(post["when"].pmf(k), chances, rtol=1e-9)
    below = [chances @ stats.gamma.cdf(x, 1 + early, scale=1 / (1 + k)) for x in post["rate"][0].ppf(LEVELS)]
    np.testing.assert_allclose(below, LEVELS, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_generated_networks_against_pymc(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    with pm.Model() as model:
        nodes = [pm.Bernoulli("x0", 0.4), pm.Bernoulli("x1", 0.7)]
        for i in range(2, 7):
            a, b = (nodes[k] for k in rng.integers(0, i, 2))
            nodes.append(
                pm.Bernoulli(f"x{i}", pt.as_tensor(rng.random((2, 2)))[a, b], observed=1 if i > 4 else None)
            )
    states, density = np.array(list(itertools.product((0, 1), repeat=5))), LogDensity(model)
    logs = np.array([density({f"x{i}": x for i, x in enumerate(state)}) for state in states])
    if seed % 2:  # the route that large networks take
        monkeypatch.setattr("bayes_pp.posterior.quadrature.rules.MOST_STATES", 1)
    post = bp.exact(model)
    np.testing.assert_allclose(
        [post[f"x{i}"].mean() for i in range(5)], special.softmax(logs) @ states, rtol=1e-9
    )
    assert post.log_evidence == pytest.approx(special.logsumexp(logs), rel=1e-9)


def test_highest_density_intervals():
    p = bp.exact(bp.batting([2, 0, 9], [10, 10, 9], prior=(1, 1)))["p"]
    low, high = p.hdi(0.9)
    np.testing.assert_allclose(p.cdf(high) - p.cdf(low), 0.9)
    assert p.pdf(low)[0] == pytest.approx(p.pdf(high)[0], rel=1e-8)
    assert (low[1], high[2]) == (0, 1)
    assert bp.exact(bp.poisson_rate([0, 1], prior=(1, 1))).predictive("y")[0].hdi(0.8) == (0, 1)
    with pytest.raises(ValueError, match="between 0 and 1"):
        p.interval(95)


def test_results_keep_labels_and_show_themselves():
    with pm.Model(coords={"who": ["<b>A</b>", "B"]}) as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1, dims="who"), observed=[3, 4], dims="who")
    post = bp.exact(model)
    assert list(post.summary().index) == ["p[<b>A</b>]", "p[B]"]
    assert "closed form" in repr(post) and "<b>" not in post._repr_html_()
    drawn = post.sample(7, random_seed=3)["posterior"]
    assert drawn["p"].sel(who="B").shape == (1, 7)
    assert drawn["p"].equals(post.sample(7, random_seed=3)["posterior"]["p"])
    with pytest.raises(KeyError, match="'q'"):
        post["q"]


def test_a_count_whose_support_is_known_only_from_its_density():
    with pm.Model() as model:
        pm.Normal("y", pm.ZeroInflatedPoisson("x", 0.5, 3), 1, observed=1.3)
    k = np.arange(40)
    joint = (stats.poisson.pmf(k, 3) + (k == 0)) * stats.norm.pdf(1.3, k)
    np.testing.assert_allclose(bp.exact(model)["x"].pmf(k[:9]), joint[:9] / joint.sum(), rtol=1e-9)
