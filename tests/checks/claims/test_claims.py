"""Every way of stating a claim, each with a right one and a near miss."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayes_pp as bp
from bayes_pp.conjugacy.families.beta import Beta
from bayes_pp.display.plots.figures import png

MODELS = Path(__file__).parents[3] / "models"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def judge(model, name, right, *wrong):
    result = bp.check(model, {name: right})
    assert result.outcome == "right", result
    for claim in wrong:
        result = bp.check(model, {name: claim})
        assert result.outcome == "wrong", result
        result[name].curves and result[name].curves()
    return " ".join(str(result).split())


@pytest.mark.parametrize("path", sorted((MODELS / "classics").glob("*.py")), ids=lambda path: path.stem)
def test_classics(path):
    defined = runpy.run_path(str(path))
    assert bp.derive(defined["model"]).families.keys() == {rv.name for rv in defined["model"].free_RVs}
    if "claims" in defined:
        assert bp.check(defined["model"], defined["claims"]).outcome == "right"


def test_our_formulas_do_not_decide(monkeypatch):
    monkeypatch.setattr(Beta, "parameters", lambda self, variable, a, b: (a + 1, b))
    said = judge(bp.coin_toss(heads=7, tosses=10), "theta", stats.beta(8, 4), stats.beta(9, 4))
    assert "alpha should be 8, you gave 9" in said


@pytest.mark.parametrize("seed", range(12))
def test_generated_normal_gamma_models_at_any_location_and_scale(seed):
    rng = np.random.default_rng(seed)
    scale, n = 10 ** rng.uniform(-6, 6), int(rng.choice([1, 5, 300]))
    centre = scale * rng.choice([0, 1e3, 1e7])
    y, a, b, t0 = centre + scale * rng.normal(size=n), rng.uniform(0.5, 4), scale**2, 0.1 / scale**2
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", centre, tau=t0), pm.Gamma("tau", a, b)
        pm.Normal("y", mu, tau=tau, observed=y)

    def mean(n):
        return lambda tau: stats.norm(
            centre + tau * (y - centre).sum() / (t0 + n * tau), (t0 + n * tau) ** -0.5
        )

    def precision(b):
        return lambda mu: stats.gamma(a + n / 2, scale=1 / (b + ((y - mu) ** 2).sum() / 2))

    judge(model, "mu", mean(n), mean(n + 1))
    judge(model, "tau", precision(b), precision(1.1 * b))


@pytest.mark.parametrize(("a", "b"), [(0.001, 0.001), (0.5, 0.5), (0.01, 300), (1e6, 0.3)])
def test_extreme_shapes(a, b):
    with pm.Model() as model:
        pm.Beta("p", a, b)
        pm.Gamma("g", a, b)
        pm.InverseGamma("v", a, b)
    judge(model, "p", stats.beta(a, b), stats.beta(a * 1.0137, b))
    judge(model, "g", stats.gamma(a, scale=1 / b), stats.gamma(a * 1.0137, scale=1 / b))
    judge(model, "v", stats.invgamma(a, scale=b), stats.invgamma(a * 1.0137, scale=b))


def test_support_where_we_know_no_conjugacy():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("mu", 1), 1, observed=6)
    sd = 0.5**0.5  # the bound is over four sds away
    said = judge(model, "mu", stats.truncnorm(-3 / sd, np.inf, 3, sd), stats.norm(3, sd))
    assert "where the model has none" in said
    said = judge(model, "mu", pm.TruncatedNormal.dist(3, sd, lower=0), stats.truncnorm(-3 / sd, 4, 3, sd))
    assert "rules out" in said


def test_bound_from_the_data():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 3, 1), observed=[0.5, 1.7])
    said = judge(model, "top", stats.pareto(5, scale=1.7), stats.pareto(5, scale=1.8), stats.pareto(5))
    assert "minimum should be 1.7, you gave 1" in said


def test_a_second_mode_far_away():
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.5, 0.5], mu=[-170, 50], sigma=1)
    both = pm.NormalMixture.dist(w=[0.5, 0.5], mu=[-170, 50], sigma=1)
    judge(model, "x", both, stats.norm(50, 1), stats.norm(-170, 1))


def test_potentials_and_transforms_count():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("tilt", 2 * x)
        pm.Normal("half", default_transform=pm.distributions.transforms.log, initval=1)
    assert "`tilt` was left out" in judge(model, "x", stats.norm(2), stats.norm())
    judge(model, "half", stats.halfnorm(), stats.norm())


def test_unbounded_counts():
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("n", 20), 0.25, observed=7)
    said = judge(
        model, "n", stats.poisson(15, loc=7), stats.poisson(22), stats.norm(22, 4), stats.poisson(16, loc=7)
    )
    assert "mu should be 15, you gave 16" in said


def test_one_element_among_thousands():
    y = np.random.default_rng(0).binomial(20, 0.3, 3000)
    with pm.Model(coords={"player": [f"no{k}" for k in range(3000)]}) as model:
        pm.Binomial("y", 20, pm.Beta("p", 2, 5, dims="player"), observed=y)
    off = np.arange(3000) == 1234
    assert "p[no1234]" in judge(model, "p", stats.beta(2 + y, 25 - y), stats.beta(2 + y + off, 25 - y))


def test_one_state_among_many():
    defined = runpy.run_path(str(MODELS / "classics" / "coal.py"))
    years, disasters, rate = defined["years"], defined["disasters"], defined["rate"]
    claim = {"early": lambda change: rate(disasters[years <= change + (change == 1900)])}
    assert "at `change` = 1900" in str(bp.check(defined["model"], claim))


def test_mixture_labels_and_weights():
    y = np.random.default_rng(0).normal(size=40) * 3
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=40)
        pm.Normal("y", pm.Normal("mu", [-2, 0, 2], 3)[z], 1, observed=y)

    def labels(w, mu):
        return pm.Categorical.dist(special.softmax(np.log(w) - (y[:, None] - mu) ** 2 / 2, axis=1))

    judge(model, "z", labels, lambda w, mu: labels(np.ones(3), mu))
    said = judge(
        model,
        "w",
        lambda z: stats.dirichlet(1 + np.bincount(z, minlength=3)),
        lambda z: pm.Dirichlet.dist(2 + np.bincount(z, minlength=3)),
    )
    assert "one too large" in said


def test_labels_that_the_data_force():
    y = np.tile([0, 0, 3, 1], 100)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.6, shape=400, initval=np.ones(400, int))
        pm.Poisson("y", z * pm.Gamma("rate", 2, 1), observed=y)

    def labels(certain):
        return lambda rate: stats.bernoulli(np.where(certain, 1, 1 / (1 + 0.4 / 0.6 * np.exp(rate))))

    judge(model, "z", labels(y > 0), labels((y > 0) | (np.arange(400) == 201)), labels(y > 1))


def test_network_marginals():
    with pm.Model() as model:
        cloudy = pm.Bernoulli("cloudy", 0.5)
        sprinkler = pm.Bernoulli("sprinkler", pm.math.switch(cloudy, 0.1, 0.5))
        rain = pm.Bernoulli("rain", pm.math.switch(cloudy, 0.8, 0.2))
        pm.Bernoulli("wet", 1 - np.float64(0.1) ** (sprinkler + rain), observed=1)
    assert bp.check(model, {"rain": stats.bernoulli(0.707928)}).outcome == "rounded"
    assert bp.check(model, {"rain": stats.rv_discrete(values=([0, 1], [0.292, 0.708]))}).outcome == "rounded"
    assert "should be 0.707928" in str(bp.check(model, {"rain": stats.bernoulli(0.7)}))


def regression(noise):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(30), rng.normal(2, 1, 30)])
    y = X @ [1, 2] + rng.normal(size=30)
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("beta", 0, 3, shape=2), noise(), observed=y)

    def posterior(sigma):
        covariance = np.linalg.inv(np.eye(2) / 9 + X.T @ X / sigma**2)
        return covariance @ X.T @ y / sigma**2, covariance

    return model, posterior


def test_joint_and_marginal_claims_on_dependent_elements():
    model, posterior = regression(lambda: 1.0)
    mean, cov = posterior(1.0)
    sd = np.sqrt(np.diag(cov))
    said = judge(
        model,
        "beta",
        pm.MvNormal.dist(mean, cov),
        stats.multivariate_normal(mean, np.diag(sd**2)),
        stats.multivariate_normal(mean, np.linalg.inv(cov)),
    )
    assert "inverse of the covariance" in said
    judge(model, "beta", stats.norm(mean, sd), stats.norm(mean, np.diag(np.linalg.inv(cov)) ** -0.5))
    assert "not independent" in judge(
        model, "beta", [stats.norm(m, s) for m, s in zip(mean, sd, strict=True)]
    )
    rounded = stats.multivariate_normal(mean.round(3), cov.round(4))
    assert bp.check(model, {"beta": rounded}).outcome == "rounded"


def test_a_full_conditional_must_keep_the_dependence():
    model, posterior = regression(lambda: pm.HalfNormal("sigma"))

    def one_at_a_time(beta, sigma):
        mean, cov = posterior(sigma)
        Q = np.linalg.inv(cov)
        return stats.norm(beta - Q @ (beta - mean) / np.diag(Q), np.diag(Q) ** -0.5)

    judge(
        model,
        "beta",
        one_at_a_time,
        lambda sigma: stats.norm(posterior(sigma)[0], np.sqrt(np.diag(posterior(sigma)[1]))),
        lambda beta, sigma: one_at_a_time(beta * [1, 0], sigma),
    )


def test_wishart_and_rows_of_dirichlets():
    y, counts = np.random.default_rng(0).normal(size=(6, 2)), np.array([[1, 5, 0], [2, 2, 2]])
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", shape=2), tau=pm.Wishart("P", 4, np.eye(2)), observed=y)
        pm.Multinomial("counts", 6, pm.Dirichlet("w", np.ones((2, 3))), observed=counts)

    def scatter(mu):
        return np.eye(2) + (y - mu).T @ (y - mu)

    said = judge(
        model,
        "P",
        lambda mu: stats.wishart(10, np.linalg.inv(scatter(mu))),
        lambda mu: stats.wishart(10, scatter(mu)),
    )
    assert "inverse" in said

    def mean(P, k=6):
        cov = np.linalg.inv(np.eye(2) + k * P)
        return stats.multivariate_normal(cov @ P @ y.sum(axis=0), cov)

    judge(model, "mu", mean, lambda P: mean(np.diag(np.diag(P))))
    judge(model, "w", [stats.dirichlet(1 + row) for row in counts], stats.dirichlet(1 + counts[0]))
    judge(model, "w", pm.Dirichlet.dist(1 + counts), pm.Dirichlet.dist(1 + counts[::-1]))
    judge(model, "w", stats.beta(1 + counts, 8 - counts), stats.beta(1 + counts, 7 - counts))


def test_variables_left_unnamed_are_integrated_out():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        theta = pm.Normal("theta", mu, 1)
        pm.Normal("y", theta, 1, observed=3)
        pm.StudentT("future", nu=3, mu=theta)
    judge(model, "mu", stats.norm(1, (2 / 3) ** 0.5), stats.norm(1, 0.5**0.5))
    judge(
        model,
        "theta",
        lambda mu, y: stats.norm((mu + y) / 2, 0.5**0.5),
        lambda mu: stats.norm(2, (2 / 3) ** 0.5),
    )


def test_marginal_by_quadrature():
    with pm.Model() as model:  # x is independent of s only once s is integrated out numerically
        x = pm.Normal("x", 0.25, 1)
        pm.Logistic("s", x, 1)
    assert "quadrature" in judge(model, "x", stats.norm(0.25, 1))
    assert "mean should be 0.25" in judge(model, "x", stats.Normal(mu=0.25, sigma=1), stats.norm(0.26, 1))


def test_a_marginal_out_of_reach_is_undecided_unless_its_support_is_impossible():
    with pm.Model() as model:
        effects = pm.StudentT("effects", nu=3, sigma=pm.HalfNormal("s"), shape=9)
        pm.Bernoulli("y", logit_p=effects, observed=np.arange(9) % 2)
    result = bp.check(model, {"s": stats.halfnorm()})
    assert (
        result.outcome == "undecided"
        and not result.ok
        and "a function of `effects`" in " ".join(str(result).split())
    )
    assert bp.check(model, {"s": stats.norm(1, 1)}).outcome == "wrong"


def test_deterministics_data_and_awkward_names_as_arguments():
    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", pm.Gamma("精度", 2, 2) ** -0.5)
        pm.Normal("y", pm.Flat("a b") * pm.Data("x", [1.0, 2]), sigma, observed=[1, 3])
    judge(
        model,
        "a b",
        lambda sigma, x, y: stats.norm(x @ y / (x @ x), sigma / 5**0.5),
        lambda sigma: stats.norm(1.4, sigma),
    )
    judge(
        model,
        "精度",
        lambda **v: stats.gamma(3, scale=1 / (2 + ((1 - v["a b"]) ** 2 + (3 - 2 * v["a b"]) ** 2) / 2)),
    )
    with model:
        pm.set_data({"x": [2.0, 1]})
    judge(
        model,
        "a b",
        lambda sigma: stats.norm(1, sigma / 5**0.5),
        lambda sigma: stats.norm(1.4, sigma / 5**0.5),
    )


def test_invalid_parameters_and_improper_posteriors_are_wrong():
    assert "not valid" in str(bp.check(bp.coin_toss(7, 10), {"theta": stats.beta(8, -1)}))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b"), 1, observed=1)
    assert bp.check(model, {"a": stats.norm(0, 1000)}).outcome == "wrong"


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ({}, "at least one"),
        ({"bta": stats.norm()}, "did you mean 'beta'"),
        ({"y": stats.norm()}, "observed"),
        ({"beta": 3.0}, "claim for beta: expected a distribution"),
        ({"beta": stats.norm}, "needs its parameters"),
        ({"beta": stats.norm(np.zeros(3))}, r"shape \(3,\), the variable \(2,\)"),
        ({"beta": lambda sgma: stats.norm()}, "did you mean 'sigma'"),
        ({"beta": lambda sigma: {}[sigma]}, r"at `sigma` = .*KeyError"),
        ({"sigma": lambda sigma: stats.norm()}, "itself"),
    ],
)
def test_bad_claims_are_refused_by_name(claims, message):
    with pytest.raises(ValueError, match=message):
        bp.check(regression(lambda: pm.HalfNormal("sigma"))[0], claims)


def test_plot_shows_the_true_density_and_names_stay_text():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("<b>$p$", 1, 1), observed=7)
    before = np.random.get_state()[1].copy()
    result = bp.check(model, {"<b>$p$": stats.beta(3, 30)})
    x, y = result.plot().axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, stats.beta(8, 4).pdf(x), atol=0.01)
    assert png(result.plot()) and "<b>" not in result._repr_html_()
    assert (np.random.get_state()[1] == before).all()


def test_a_marginal_from_exact_is_a_claim_too():
    model = runpy.run_path(str(MODELS / "classics" / "eight_schools.py"))["model"]
    post = bp.exact(model)
    judge(model, "tau", post["tau"], post["mu"])
    assert "95% points of `theta[" in judge(model, "theta", post["theta"], stats.norm(5, 5))


def test_what_cannot_be_integrated_may_not_matter():
    y, day = np.array([4, 5, 3, 1, 0, 1]), np.arange(6)
    with pm.Model() as model:
        change, late = pm.DiscreteUniform("change", 0, 5), pm.LogNormal("late", shape=6)
        pm.Poisson("y", pm.math.switch(day < change, pm.Exponential("early", 1), late), observed=y)
    result = bp.check(
        model, {"early": lambda change: stats.gamma(1 + y[:change].sum(), scale=1 / (1 + change))}
    )
    assert result.outcome == "right" and "does not depend on `late`" in str(result)
    assert not bp.check(model, {"early": lambda change: stats.gamma(1 + y.sum(), scale=1 / (1 + change))}).ok


@pytest.mark.parametrize(("centre", "kappa"), [(0, 3), (3, 3), (-2, 0.2), (3.1, 400)])
def test_a_periodic_density(centre, kappa):
    with pm.Model() as model:
        pm.VonMises("angle", centre, kappa)
        turn = pm.Uniform("turn", 0, 2 * np.pi)
        pm.Potential("pull", kappa * pm.math.cos(turn - centre))
        pm.Normal("line")
    right = stats.vonmises(kappa, loc=centre)
    for name in ("angle", "turn"):
        judge(model, name, stats.vonmises(kappa, loc=centre + 2 * np.pi), stats.vonmises(kappa, centre + 0.3))
        said = judge(model, name, right, stats.vonmises(1.5 * kappa, loc=centre))
        assert f"kappa should be {kappa}," in said
    judge(model, "line", stats.norm(), right)


def test_a_rare_state_beside_an_unbounded_count():
    with pm.Model() as model:
        outbreak = pm.Bernoulli("outbreak", 0.5)
        pm.Binomial("y", pm.Poisson("n", pm.math.switch(outbreak, 200, 3)), 0.01, observed=1)
    with_it, without = stats.poisson.pmf(1, [2.0, 0.03])  # a thinned Poisson count is Poisson
    judge(model, "outbreak", stats.bernoulli(with_it / (with_it + without)), stats.bernoulli(0.0))

    def given_the_count(n):
        return stats.bernoulli(special.expit(n * np.log(200 / 3) - 197))

    judge(model, "outbreak", given_the_count, lambda n: stats.bernoulli(0.0))


def test_labelled_claims_are_matched_by_label():
    hits = pd.Series([9, 2, 5], index=["Ann", "Bo", "Cy"])
    with pm.Model(coords={"player": hits.index}) as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1, dims="player"), observed=hits, dims="player")
    ranked = hits.sort_values()
    by_place = stats.beta(1 + ranked.to_numpy(), 11 - ranked.to_numpy())
    judge(model, "p", stats.beta(1 + ranked, b=11 - hits), by_place)
    judge(model, "p", lambda: stats.beta((1 + ranked).to_xarray(), 11 - ranked))
    each = {name: stats.beta(1 + count, 11 - count) for name, count in ranked.items()}
    judge(model, "p", each, list(each.values()))
    judge(model, "p", pd.Series(each))
    with pytest.raises(ValueError, match="missing: 'Bo'"):
        bp.check(model, {"p": stats.beta(1 + hits.rename({"Bo": "Bob"}), 5)})


def test_a_model_that_pymc_refuses_is_refused_with_both_shapes():
    x = np.linspace(0, 1, 40)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * x, 1, observed=2 * x[:, None])
    with pytest.raises(ValueError, match=r"y.*\(40, 1\)") as refusal:
        bp.check(model, {"b": stats.norm()})
    assert "(40,)" in str(refusal.value)


def test_a_long_random_walk_is_integrated_out():
    y = np.random.default_rng(0).normal(size=60).cumsum()
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("start") + pm.Normal("steps", shape=60).cumsum(), 1, observed=y)
    times = np.arange(1, 61)
    weights = np.linalg.solve(np.minimum.outer(times, times) + np.eye(60), np.ones(60))
    precision = 1 + weights.sum()
    mean, sd = weights @ y / precision, precision**-0.5
    judge(model, "start", stats.norm(mean, sd), stats.norm(mean, 1.01 * sd))
