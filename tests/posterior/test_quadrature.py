"""Quadrature against brute-force integrals of densities written out with SciPy."""

import numpy as np
import pymc as pm
import pytest
from posterior.integrals import LEVELS, Brute
from scipy import special, stats

import bayes_pp as bp
from bayes_pp.builders.efron_morris import AT_BATS, HITS

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def schools(centred=True, shift=0.0, unit=1.0):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", shift, 5 * unit), pm.HalfCauchy("tau", 5 * unit)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, ERRORS * unit, observed=shift + EFFECTS * unit)
    return model


@pytest.fixture(scope="module")
def schools_truth():
    def density(mu, log_tau):
        tau = np.exp(log_tau)
        data = sum(stats.norm.logpdf(y, mu, np.hypot(tau, s)) for y, s in zip(EFFECTS, ERRORS, strict=True))
        return data + stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5) + log_tau

    return Brute(density, np.linspace(-28, 32, 601), np.linspace(-20, 9, 581))


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(schools_truth, centred):
    def first(mu, log_tau):
        precision = np.exp(-2 * log_tau) + ERRORS[0] ** -2
        mean = (mu * np.exp(-2 * log_tau) + EFFECTS[0] / ERRORS[0] ** 2) / precision
        return mean, 1 / precision

    post = bp.exact(schools(centred))
    assert post.method == "quadrature" and 0 < post.error <= 1e-4
    assert post.log_evidence == pytest.approx(schools_truth.log_evidence, abs=1e-6)
    schools_truth.assert_axis(post["mu"], 0)
    schools_truth.assert_axis(post["tau"], 1, np.exp)
    mean, sd = schools_truth.moments(lambda *x: first(*x)[0], lambda *x: first(*x)[1])
    assert [post["theta"].mean()[0], post["theta"].std()[0]] == pytest.approx([mean, sd], abs=1e-4 * sd)


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (1e6, 1), (0, 1e-9), (0, 1e12), (-3e7, 1e3)])
@pytest.mark.parametrize("centred", [True, False])
def test_data_far_from_zero_or_on_any_scale(schools_truth, centred, shift, unit):
    post = bp.exact(schools(centred, shift, unit))
    schools_truth.assert_axis(post["tau"], 1, lambda u: unit * np.exp(u))
    mean, sd = schools_truth.moments(lambda mu, _: mu)
    assert (post["mu"].mean() - shift) / unit == pytest.approx(mean, abs=1e-4 * sd)
    assert post["mu"].std() / unit == pytest.approx(sd, rel=1e-4)


def test_batting_with_its_deterministics():
    def density(mean, log_size):
        size = np.exp(log_size)
        data = sum(stats.betabinom.logpmf(y, 45, mean * size, (1 - mean) * size) for y in HITS)
        return data + stats.expon.logpdf(size, scale=100) + log_size

    truth = Brute(density, np.linspace(0.1, 0.5, 301), np.linspace(0, 8.2, 301))
    post = bp.exact(bp.batting(HITS, AT_BATS))
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=1e-6)
    truth.assert_axis(post["mean"], 0)
    truth.assert_axis(post["concentration"], 1, np.exp)
    truth.assert_mixture(post["p"][0], lambda m, u: stats.beta(m * np.exp(u) + 18, (1 - m) * np.exp(u) + 27))
    # log alpha = log mean + log size, with unit Jacobian in log size
    by_alpha = Brute(lambda m, v: density(m, v - np.log(m)), truth.axes[0], np.linspace(-1.5, 7, 301))
    by_alpha.assert_axis(post["alpha"], 1, np.exp)


def test_many_elements_keep_their_accuracy():
    rng = np.random.default_rng(1)
    n = rng.integers(0, 400, 1200)
    y = rng.binomial(n, rng.beta(20, 60, len(n)))
    post = bp.exact(bp.batting(y, n))

    def density(mean, size):
        a, b = (mean * size)[..., None], ((1 - mean) * size)[..., None]
        return (special.betaln(a + y, b + n - y) - special.betaln(a, b)).sum(axis=-1) - size / 100

    truth = Brute(density, np.linspace(0.236, 0.264, 57), np.linspace(45, 130, 69))
    quantiles, sd = post["p"].ppf(LEVELS[:, None]), post["p"].std()
    for i in (n.argmin(), n.argmax(), np.argmax(y / (n + 1)), 7):
        law = stats.beta(
            truth.mesh[0] * truth.mesh[1] + y[i], (1 - truth.mesh[0]) * truth.mesh[1] + n[i] - y[i]
        )
        for level, x in zip(LEVELS, quantiles[:, i], strict=True):
            below, density_there = (truth.expect(lambda *_, f=f, x=x: f(x)) for f in (law.cdf, law.pdf))
            assert abs(below - level) / density_there < 1e-4 * sd[i]


def test_strongly_correlated_coefficients():
    rng = np.random.default_rng(2)
    x = rng.normal(50, 1, 40)
    y = rng.random(40) < special.expit(x - 50)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("a") + pm.Flat("b") * x, observed=y)
    post = bp.exact(model)

    def density(centre, b):
        return sum(
            special.log_expit((2 * yi - 1) * (centre + b * (xi - 50))) for xi, yi in zip(x, y, strict=True)
        )

    centres = np.linspace(-6, 6, 201)
    Brute(density, centres, np.linspace(-2, 10, 601)).assert_axis(post["b"], 1)
    Brute(lambda c, a: density(c, (c - a) / 50), centres, np.linspace(-500, 100, 601)).assert_axis(
        post["a"], 1
    )
    assert np.isnan(post.log_evidence)


def test_three_dimensions():
    y = np.array([-1.2, 0.3, 0.8, 1.1, 1.9, 2.4, 7.5, 0.5, 1.3, 1.0])
    with pm.Model() as model:
        nu, mu, sigma = pm.Gamma("nu", 4, 0.5), pm.Normal("mu", 0, 2), pm.LogNormal("sigma", 0, 0.5)
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=y)

    def density(u, mu, v):
        prior = stats.gamma.logpdf(np.exp(u), 4, scale=2) + u + stats.norm.logpdf(mu, 0, 2)
        return (
            prior + stats.norm.logpdf(v, 0, 0.5) + sum(stats.t.logpdf(x, np.exp(u), mu, np.exp(v)) for x in y)
        )

    truth = Brute(density, np.linspace(-2.5, 4.2, 135), np.linspace(-4, 6, 201), np.linspace(-2.4, 2.4, 121))
    post = bp.exact(model)
    for axis, (name, transform) in enumerate([("nu", np.exp), ("mu", lambda x: x), ("sigma", np.exp)]):
        truth.assert_axis(post[name], axis, transform)
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=1e-5)


def test_kinks():
    y = np.array([0.3, 1.1, 1.4, 2.9])
    with pm.Model() as model:
        pm.Laplace("y", pm.Laplace("mu", 0, 1), 0.7, observed=y)

    def density(mu):
        return stats.laplace.logpdf(mu) + sum(stats.laplace.logpdf(x, mu, 0.7) for x in y)

    Brute(density, np.linspace(-6, 8, 14_001)).assert_axis(bp.exact(model)["mu"], 0)


def test_a_simplex_beyond_conjugacy():
    with pm.Model() as model:
        pm.Normal("y", pm.Dirichlet("w", [2.0, 3, 4]) @ np.array([0.0, 1, 3]), 0.4, observed=1.0)

    def density(a, share):  # w = (a, (1 − a) share, the rest)
        stick = stats.beta.logpdf(a, 2, 7) + stats.beta.logpdf(share, 3, 4)
        return stick + stats.norm.logpdf(1.0, (1 - a) * (3 - 2 * share), 0.4)

    truth, post = Brute(density, np.linspace(0, 1, 801), np.linspace(0, 1, 401)), bp.exact(model)
    truth.assert_axis(post["w"][0], 0)
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=1e-6)


def test_discrete_states_beside_an_integral():
    y = np.array([0.1, -0.4, 0.3, 1.2, 0.9, 1.6, 0.8])
    with pm.Model() as model:
        when, mu = pm.DiscreteUniform("when", 1, 6), pm.Normal("mu", 0, 2, shape=2)
        pm.Normal("y", mu[(np.arange(7) >= when).astype(int)], pm.HalfNormal("s"), observed=y)

    def given(k):
        same = np.equal.outer(np.arange(7) >= k, np.arange(7) >= k)
        laws = [stats.multivariate_normal(cov=4 * same + np.exp(2 * u) * np.eye(7)) for u in grid]
        return np.array([law.logpdf(y) for law in laws]) + stats.halfnorm.logpdf(np.exp(grid)) + grid

    grid = np.linspace(-3.5, 2, 221)
    joint, post = np.array([given(k) for k in range(1, 7)]), bp.exact(model)
    Brute(lambda _: special.logsumexp(joint, axis=0), grid).assert_axis(post["s"], 0, np.exp)
    chances = special.softmax(special.logsumexp(joint, axis=1))
    np.testing.assert_allclose(post["when"].pmf(np.arange(1, 7)), chances, atol=1e-6)


def test_hidden_markov_chain_with_a_continuous_parameter():
    rng = np.random.default_rng(3)
    y = rng.normal(2.0 * (np.arange(60) // 15 % 2), 1)
    move = np.array([[0.9, 0.1], [0.2, 0.8]])
    with pm.Model() as model:
        state = pm.Bernoulli("state", 0.5, shape=60)
        pm.Potential("steps", pm.math.log(pm.math.constant(2 * move)[state[:-1], state[1:]]))
        pm.Normal("y", pm.Normal("gap", 1, 1) * state, 1, observed=y)

    def forward(gap, last=(0, 1)):
        belief = np.full((len(gap), 2), 0.5)
        for t, value in enumerate(y):
            belief = (belief @ move if t else belief) * stats.norm.pdf(value, gap[:, None] * [0, 1])
        return np.log(belief[:, last].sum(axis=1)) + stats.norm.logpdf(gap, 1, 1)

    truth, post = Brute(forward, np.linspace(-4, 5, 901)), bp.exact(model)
    truth.assert_axis(post["gap"], 0)
    chance = truth.expect(lambda gap: np.exp(forward(gap, (1,)) - forward(gap)))
    assert post["state"].mean()[-1] == pytest.approx(chance, abs=1e-6)
    drawn = post.sample(4000, random_seed=1)["posterior"]["state"].values[0].mean(axis=0)
    assert (np.abs(drawn - post["state"].mean()) < 4.5 * post["state"].std() / 4000**0.5 + 1e-3).all()


def test_independent_elements_are_integrated_one_by_one():
    y = np.array([0, 3, 9, 5, 10, 1])
    with pm.Model() as model:
        pm.Binomial("y", 10, logit_p=pm.Normal("eta", 0, 1.5, shape=6), observed=y)
    post, evidence = bp.exact(model), 0
    for i, count in enumerate(y):
        truth = Brute(
            lambda x, k=count: stats.norm.logpdf(x, 0, 1.5) + stats.binom.logpmf(k, 10, special.expit(x)),
            np.linspace(-12, 12, 1201),
        )
        truth.assert_axis(post["eta"][i], 0)
        evidence += truth.log_evidence
    assert post.log_evidence == pytest.approx(evidence, abs=1e-5)
    drawn = post.sample(2000, random_seed=1)["posterior"]["eta"].values[0]
    assert (np.abs(drawn.mean(axis=0) - post["eta"].mean()) < 4.5 * post["eta"].std() / 2000**0.5).all()


PRIORS = [
    (lambda s: pm.HalfNormal("x", s), lambda s: stats.halfnorm(0, s)),
    (lambda s: pm.HalfCauchy("x", s), lambda s: stats.halfcauchy(0, s)),
    (lambda s: pm.LogNormal("x", np.log(s), 1.5), lambda s: stats.lognorm(1.5, 0, s)),
    (lambda s: pm.Weibull("x", 1.7, s), lambda s: stats.weibull_min(1.7, 0, s)),
    (lambda s: pm.Wald("x", s, s), lambda s: stats.invgauss(1, 0, s)),
]
LIKELIHOODS = [
    (lambda x, y: pm.Normal("y", 0, x, observed=y), lambda x: stats.norm(0, x)),
    (lambda x, y: pm.Logistic("y", 0, x, observed=y), lambda x: stats.logistic(0, x)),
    (lambda x, y: pm.Cauchy("y", 0, x, observed=y), lambda x: stats.cauchy(0, x)),
    (lambda x, y: pm.Gamma("y", 2, 1 / x, observed=y), lambda x: stats.gamma(2, 0, x)),
]


@pytest.mark.parametrize("seed", range(20))
def test_generated_scale_models(seed):
    rng = np.random.default_rng(seed)
    (prior, prior_law), (likelihood, law) = PRIORS[seed % 5], LIKELIHOODS[seed % 4]
    unit = 10 ** rng.uniform(-8, 8)
    y = law(unit * np.exp(rng.normal())).rvs(rng.integers(5, 60), random_state=rng)
    with pm.Model() as model:
        likelihood(prior(unit), y)

    def density(u):
        return prior_law(unit).logpdf(np.exp(u)) + u + law(np.exp(u)).logpdf(y[:, None]).sum(axis=0)

    truth, post = Brute(density, np.log(unit) + np.linspace(-9, 12, 4201)), bp.exact(model)
    truth.assert_axis(post["x"], 0, np.exp)
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=1e-5)


def test_joint_draws_follow_the_marginals_and_their_dependence(schools_truth):
    post = bp.exact(schools())
    drawn = post.sample(20_000, random_seed=1)["posterior"]
    for name in post:
        shares = post[name].cdf(drawn[name].values[0]).reshape(20_000, -1)
        assert all(stats.kstest(column, "uniform").pvalue > 1e-4 for column in shares.T)
    assert stats.kstest(post["tau"].cdf(1.1 * drawn["tau"].values[0]), "uniform").pvalue < 1e-4  # planted
    product = (drawn["mu"] * np.log(drawn["tau"])).values
    assert abs(product.mean() - schools_truth.expect(lambda mu, u: mu * u)) < 4 * product.std() / 20_000**0.5


@pytest.mark.parametrize(
    ("function", "truth"),
    [
        (lambda z, p: z**2, stats.chi2(1)),
        (lambda z, p: p / (1 - p), stats.betaprime(3, 2)),
        (lambda z, p: z**3, None),
    ],
)
def test_functions_of_a_variable(function, truth):
    with pm.Model() as model:
        pm.Deterministic("x", function(pm.Normal("z"), pm.Beta("p", 3, 2)))
    x = bp.exact(model)["x"]
    quantiles, variance = (truth.ppf(LEVELS), truth.var()) if truth else (stats.norm.ppf(LEVELS) ** 3, 15)
    np.testing.assert_allclose(x.cdf(quantiles), LEVELS, rtol=0, atol=1e-4)
    assert x.var() == pytest.approx(variance, rel=1e-4)


@pytest.mark.parametrize("centre", [0, 5000])
def test_an_ordered_pair(centre):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        pm.Normal("x", centre, 1, shape=2, transform=ordered, initval=[centre - 1, centre + 1])
    post, z = bp.exact(model), np.array([-1.5, 0, 0.8, 2.5])
    np.testing.assert_allclose(post["x"].mean() - centre, np.array([-1, 1]) / np.sqrt(np.pi), atol=1e-5)
    np.testing.assert_allclose(post["x"][1].cdf(centre + z), stats.norm.cdf(z) ** 2, atol=5e-5)
    assert post.log_evidence == pytest.approx(np.log(1 / 2), abs=1e-6)
    assert (np.diff(post.sample(500, random_seed=0)["posterior"]["x"].values) > 0).all()


def test_two_probabilities_in_order():
    with pm.Model() as model:
        low, high = pm.Beta("low", 2, 3), pm.Beta("high", 4, 5)
        pm.Potential("order", pm.math.switch(low < high, 0, -np.inf))
    post, x = bp.exact(model), np.linspace(0, 1, 2001)
    truth = Brute(lambda x: stats.beta.logpdf(x, 4, 5) + stats.beta.logcdf(x, 2, 3), x)
    truth.assert_axis(post["high"], 0)
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=1e-6)


def test_a_bound_that_is_itself_unknown():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("x", 0, pm.Gamma("top", 2, 1)), 1, observed=2.0)
    truth = Brute(lambda x: stats.expon.logpdf(x) + stats.norm.logpdf(2, x), np.linspace(0, 10, 2001))
    truth.assert_axis(bp.exact(model)["x"], 0)


def test_gaps_in_the_support():
    with pm.Model() as model:
        parts = [pm.Uniform.dist(0, 1), pm.Uniform.dist(5, 5.1), pm.Uniform.dist(100, 130)]
        pm.Mixture("x", [0.2, 0.5, 0.3], parts, default_transform=None, initval=0.5)
    x = bp.exact(model)["x"]
    np.testing.assert_allclose(x.cdf([0.5, 3, 5.05, 115]), [0.1, 0.2, 0.45, 0.85], atol=1e-4)
    assert x.mean() == pytest.approx(0.1 + 2.525 + 34.5, abs=1e-4 * x.std())


def test_effects_that_sum_to_zero_on_a_large_scale():
    with pm.Model() as model:
        pm.Logistic("y", pm.ZeroSumNormal("x", 1000, shape=2), 30, observed=[800.0, -700])

    def density(x):
        return stats.norm.logpdf(x, 0, 1000 / 2**0.5) + stats.logistic.logpdf([[800], [700]], x, 30).sum(
            axis=0
        )

    Brute(density, np.linspace(0, 1500, 3001)).assert_axis(bp.exact(model)["x"][0], 0)


def test_a_change_point_in_continuous_time():
    rng, years = np.random.default_rng(0), np.arange(40)
    y = np.append(rng.poisson(3, 20), rng.poisson(1.5, 20))
    with pm.Model() as model:
        when, rate = pm.Uniform("when", 0, 39), pm.Exponential("rate", 1, shape=2)
        pm.Poisson("y", pm.math.switch(when > years, rate[0], rate[1]), observed=y)
    k, early = years[1:], y.cumsum()[:-1]
    late = y.sum() - early
    logs = special.gammaln([1 + early, 1 + late]).sum(axis=0)
    chances = special.softmax(logs - (1 + early) * np.log(1 + k) - (1 + late) * np.log(41 - k))
    np.testing.assert_allclose(
        bp.exact(model)["when"].cdf(k - 0.5), chances.cumsum() - chances / 2, atol=5e-5
    )
