"""Empirical Bayes against SciPy's optimiser, published fits and brute-force integrals."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from posterior.integrals import Brute
from scipy import optimize, special, stats

import bayes_pp as bp
from bayes_pp.builders.efron_morris import AT_BATS, HITS


def maximum(log_likelihood, start):
    options = {"xatol": 1e-8, "fatol": 1e-11, "maxfev": 20_000, "maxiter": 20_000}
    best = optimize.minimize(lambda x: -log_likelihood(x), start, method="Nelder-Mead", options=options)
    return best.x, -best.fun


@pytest.fixture(scope="module")
def batters():
    return bp.empirical_bayes(bp.batting(HITS, AT_BATS))


def test_a_nearly_flat_likelihood(batters):
    assert not batters.pooled
    assert [batters.hyperparameters[k] for k in ("alpha", "beta")] == pytest.approx([210.6, 582.7], abs=0.06)
    assert batters.log_likelihood == pytest.approx(-45.3439, abs=5e-5)


def test_the_table(batters):
    a, b = (batters.hyperparameters[k] for k in ("alpha", "beta"))
    row, plug_in = batters.table.loc["Clemente"], stats.beta(a + 18, b + 27)
    expected = [
        0.4,
        a / (a + b),
        (a + b) / (a + b + 45),
        plug_in.mean(),
        plug_in.std(),
        *plug_in.interval(0.95),
    ]
    columns = ["raw", "prior_mean", "weight", "mean", "plug_in_sd", "plug_in_lower", "plug_in_upper"]
    np.testing.assert_allclose(row[columns], expected, rtol=1e-9)
    assert batters.posterior["p"].std()[0] == pytest.approx(plug_in.std())
    assert (round(row["plug_in_sd"], 3), round(row["sd"], 2)) == (0.015, 0.04)
    assert "Clemente" in repr(batters) and "plug_in_sd" in batters._repr_html_()


def test_probabilities_integrate_over_the_hyperprior(batters):
    def density(mean, u):
        return (
            sum(stats.betabinom.logpmf(y, 45, mean * np.exp(u), (1 - mean) * np.exp(u)) for y in HITS)
            + u
            - np.exp(u) / 100
        )

    truth = Brute(density, np.linspace(0.14, 0.42, 41), np.linspace(0.5, 7.7, 49))
    mean, size = truth.mesh[0], np.exp(truth.mesh[1])
    best, worst = (stats.beta(mean * size + y, (1 - mean) * size + 45 - y) for y in (18, 7))
    x = np.linspace(0, 0.8, 201)[:, None, None]
    beats = truth.expect(lambda *_: np.trapezoid(best.pdf(x) * worst.cdf(x), x, axis=0))
    first, last = batters.table.index[[0, -1]]
    assert batters.probability_greater(first, last) == pytest.approx(beats, abs=1e-4)
    assert batters.probability_greater(last, first) == pytest.approx(1 - beats, abs=1e-4)
    assert batters.probability_above(0.3)[first] == pytest.approx(
        truth.expect(lambda *_: best.sf(0.3)), abs=1e-4
    )
    assert batters.probability_above(0.3, plug_in=True)[first] == pytest.approx(
        batters.posterior["p"].sf(0.3)[0]
    )
    with pytest.raises(ValueError, match="'Ruth'"):
        batters.probability_greater("Ruth", first)


def test_new_groups_are_scored_under_the_fitted_prior(batters):
    hits, trials = pd.Series([18, 0, 30], list("xyz")), pd.Series([100, 0, 45], list("zyx"))
    scores = batters.score(hits, trials)
    a, b = (batters.hyperparameters[k] for k in ("alpha", "beta"))
    np.testing.assert_allclose(
        scores["mean"], np.array([a + 18, a, a + 30]) / (a + b + np.array([45, 0, 100]))
    )
    np.testing.assert_allclose(scores.loc["x"], batters.table.loc["Clemente"], atol=1e-5)
    pd.testing.assert_frame_equal(
        scores, batters.score(bp.batting(hits, trials)), check_names=False, atol=1e-5
    )
    with pytest.raises(ValueError, match="at least the successes"):
        batters.score([12], [10])


def test_a_fixed_prior_still_gives_the_table():
    fit = bp.empirical_bayes(bp.batting([8], [20], prior=(2, 5)))
    row = fit.table.iloc[0]
    expected = [0.4, 2 / 7, 7 / 27, 10 / 27, (170 / 20412) ** 0.5]
    np.testing.assert_allclose(row[["raw", "prior_mean", "weight", "mean", "sd"]], expected)
    assert not fit.pooled and "nothing was fitted" in repr(fit)


def test_no_overdispersion_pools_completely():
    fit = bp.empirical_bayes(bp.batting([4, 5, 5, 6], [10] * 4))
    assert fit.pooled and fit.log_likelihood == pytest.approx(-5.972814, abs=5e-7)
    assert fit.hyperparameters == pytest.approx(
        {"mean": 0.5, "concentration": np.inf, "alpha": np.inf, "beta": np.inf}
    )
    np.testing.assert_allclose(fit.table[["mean", "weight", "plug_in_sd"]], [[0.5, 1, 0]] * 4, atol=1e-7)
    np.testing.assert_allclose(
        fit.table["sd"], bp.exact(bp.batting([4, 5, 5, 6], [10] * 4))["p"].std(), rtol=1e-4
    )
    assert (fit.posterior["p"].std() == 0).all()


def test_an_improper_hyperprior_leaves_only_the_plug_in_figures():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", pm.HalfFlat("a"), pm.HalfFlat("b"), shape=4), observed=[1, 5, 9, 6])
    fit = bp.empirical_bayes(model)
    assert fit.table["sd"].isna().all() and fit.table["plug_in_sd"].notna().all() and "improper" in repr(fit)
    with pytest.raises(bp.NoExactPosterior, match="plug_in=True"):
        fit.probability_above(0.5)


def test_groups_without_trials_change_nothing():
    fit, without = (
        bp.empirical_bayes(bp.batting(y, n)) for y, n in [([0, 0, 5, 9], [0, 9, 9, 9]), ([0, 5, 9], [9] * 3)]
    )
    assert fit.hyperparameters == pytest.approx(without.hyperparameters, rel=1e-5)
    empty = fit.table.iloc[0]
    assert (
        np.isnan(empty["raw"])
        and empty["weight"] == 1
        and empty["mean"] == pytest.approx(empty["prior_mean"])
    )


@pytest.mark.parametrize(
    ("hits", "trials", "message"),
    [
        ([0, 0, 0], [5, 6, 7], "raw estimate is 0,"),
        ([5, 6, 7], [5, 6, 7], "raw estimate is 1,"),
        ([0, 1, 1], [1, 1, 1], "0 or 1"),
        ([3], [7], "single group"),
        ([3, 0], [7, 0], "single group"),
        ([0, 0], [0, 0], "without data"),
    ],
)
def test_data_that_cannot_fit_a_prior(hits, trials, message):
    with pytest.raises(ValueError, match=message):
        bp.empirical_bayes(bp.batting(hits, trials))


@pytest.mark.parametrize("seed", range(12))
def test_generated_beta_binomials(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 10 ** rng.integers(1, 4), rng.integers(5, 40))
    y = rng.binomial(n, rng.beta(*10 ** rng.uniform(0, 3) * np.array([1, 3]), len(n)))
    fit, pooled = bp.empirical_bayes(bp.batting(y, n)), stats.binom.logpmf(y, n, y.sum() / n.sum()).sum()

    def log_likelihood(x):
        return stats.betabinom.logpmf(y, n, *np.exp(np.minimum(x, 12))).sum()

    best = max(maximum(log_likelihood, [u, u + 1])[1] for u in (0, 5))
    assert fit.log_likelihood == pytest.approx(max(best, pooled), abs=1e-6)
    assert fit.pooled == (pooled > best - 1e-7)


def test_gamma_poisson_with_exposure():
    rng = np.random.default_rng(0)
    t = rng.uniform(1, 20, 30)
    y = rng.poisson(rng.gamma(3, 0.2, 30) * t)
    with pm.Model() as model:
        rate = pm.Gamma("rate", pm.Exponential("shape", 1), pm.Exponential("inverse", 1), shape=30)
        pm.Poisson("y", rate * t, observed=y)
    x, best = maximum(lambda x: stats.nbinom.logpmf(y, x[0], x[1] / (x[1] + t)).sum(), [2, 4])
    fit = bp.empirical_bayes(model)
    assert [*fit.hyperparameters.values(), fit.log_likelihood] == pytest.approx([*x, best], rel=1e-5)
    np.testing.assert_allclose(fit.table["raw"], y / t)
    np.testing.assert_allclose(fit.score(y[:2], t[:2]), fit.table[:2], atol=1e-4)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e9, 1e3), (0, 1e-6)])
@pytest.mark.parametrize("centred", [True, False])
def test_normal_means(centred, shift, unit):
    y = shift + unit * np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", shift, 50 * unit), pm.HalfNormal("tau", 20 * unit)
        theta = (
            pm.Normal("theta", mu, tau, shape=8)
            if centred
            else pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        )
        pm.Normal("y", theta, 5 * unit, observed=y)
    fit, weight = bp.empirical_bayes(model), (5 * unit) ** 2 / y.var()
    assert fit.hyperparameters["tau"] == pytest.approx(np.sqrt(y.var() - 25 * unit**2), rel=1e-5)
    np.testing.assert_allclose(fit.table["raw"], y)
    np.testing.assert_allclose(
        fit.table["mean"], weight * y.mean() + (1 - weight) * y, rtol=0, atol=1e-4 * unit
    )
    np.testing.assert_allclose(fit.table["sd"], bp.exact(model)["theta"].std(), rtol=1e-4)
    restricted = bp.empirical_bayes(model, "tau").hyperparameters["tau"]  # with mu integrated out
    assert fit.hyperparameters["tau"] < restricted < np.sqrt(y.var(ddof=1) - 25 * unit**2)


def test_two_scales_that_the_data_cannot_tell_apart():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu"), pm.HalfNormal("tau"), shape=4)
        pm.Normal("y", theta, pm.HalfNormal("sigma"), observed=[1.0, -2, 4, 0])
    with pytest.raises(ValueError, match="do not determine"):
        bp.empirical_bayes(model)


def test_dirichlet_multinomial():
    rng = np.random.default_rng(0)
    counts = np.array([rng.multinomial(25, p) for p in rng.dirichlet([2, 3, 4, 5], 15)])
    with pm.Model(coords={"shop": range(15), "item": list("abcd")}) as model:
        w = pm.Dirichlet("w", pm.Gamma("a", 2, 0.3, dims="item"), dims=("shop", "item"))
        pm.Multinomial("y", 25, w, observed=counts)
    x, best = maximum(lambda x: stats.dirichlet_multinomial.logpmf(counts, np.exp(x), 25).sum(), np.ones(4))
    fit = bp.empirical_bayes(model)
    assert [*fit.hyperparameters["a"], fit.log_likelihood] == pytest.approx([*np.exp(x), best], rel=1e-4)
    assert fit.table.loc[(3, "b"), "raw"] == counts[3, 1] / 25 and "importance sampling" in repr(fit)

    a = rng.gamma(2, 1 / 0.3, (60_000, 4))  # the hyperprior itself as a proposal
    weights = special.softmax(stats.dirichlet_multinomial.logpmf(counts, a[:, None], 25).sum(axis=1))
    law = stats.beta(a[:, 0] + counts[0, 0], a[:, 1:].sum(axis=1) + counts[0, 1:].sum())
    sd = np.sqrt(weights @ law.moment(2) - (weights @ law.mean()) ** 2)
    assert fit.table["sd"].iloc[0] == pytest.approx(sd, rel=np.sqrt(weights @ weights))


def test_a_prior_mean_that_depends_on_covariates():
    rng = np.random.default_rng(0)
    x = rng.normal(2000, 10, 60)
    y = rng.binomial(40, rng.beta(*30 * special.expit([0.05 * (x - 2000), -0.05 * (x - 2000)])))

    def build(x, y):
        with pm.Model() as model:
            mean = pm.math.sigmoid(pm.Normal("a", 0, 200) + pm.Normal("b") * x)
            size = pm.Gamma("size", 2, 0.05)
            pm.Binomial("y", 40, pm.Beta("p", mean * size, (1 - mean) * size), observed=y)
        return model

    def log_likelihood(v):
        mean = special.expit(v[0] + v[1] * (x - 2000))
        return stats.betabinom.logpmf(y, 40, mean * v[2], (1 - mean) * v[2]).sum()

    (centre, b, size), best = maximum(log_likelihood, [0.1, 0.05, 30])
    fit = bp.empirical_bayes(build(x, y))
    assert fit.hyperparameters == pytest.approx({"a": centre - 2000 * b, "b": b, "size": size}, rel=1e-4)
    assert fit.log_likelihood == pytest.approx(best, abs=1e-7)
    scored = fit.score(build(np.array([2020.0, 1990]), [10, 10]))
    np.testing.assert_allclose(
        scored["prior_mean"], special.expit(centre + b * np.array([20, -10])), rtol=1e-4
    )
    with pytest.raises(ValueError, match="as a model"):
        fit.score([10], [40])


def test_groups_that_do_not_collapse():
    with pm.Model() as model:
        pm.Binomial("y", 9, logit_p=pm.Normal("eta", 0, pm.HalfNormal("s"), shape=3), observed=[1, 2, 7])
    with pytest.raises(ValueError, match="`eta` cannot be integrated out"):
        bp.empirical_bayes(model)


@pytest.mark.parametrize("hits", [HITS, [22] * 18])
def test_plots(hits):
    fit = bp.empirical_bayes(bp.batting(hits, [45] * 18))
    assert [ax.get_title() for ax in fit.plot().axes[:3]] == [
        "Shrinkage",
        "Prior and data",
        "Marginal likelihood",
    ]
    lines = np.array([line.get_ydata() for line in fit.plot("shrinkage").axes[0].lines[:18]])
    np.testing.assert_allclose(lines, fit.table.sort_values("raw")[["raw", "mean"]])
    with pytest.raises(ValueError, match="kind"):
        fit.plot("trace")


def test_published_fits(reference_data):
    careers = pd.read_csv(reference_data / "tables" / "lahman_career_2014.csv").query("at_bats > 500")
    fit = bp.empirical_bayes(bp.batting(careers["hits"], careers["at_bats"]))
    assert [fit.hyperparameters[k] for k in ("alpha", "beta")] == pytest.approx([101.4, 287.3], rel=0.01)
    rats = pd.read_csv(reference_data / "tables" / "rat_tumours.csv")
    fit = bp.empirical_bayes(bp.batting(rats["tumours"], rats["rats"]))
    assert [fit.hyperparameters[k] for k in ("alpha", "beta")] == pytest.approx([2.3416, 14.1148], abs=1e-4)


def test_the_rest_of_the_season_is_predicted_three_times_better(batters, reference_data):
    rest = pd.read_csv(reference_data / "tables" / "efron_morris.csv")["rest_average"].to_numpy()
    raw, shrunk, integrated = (
        ((batters.table[k] - rest) ** 2).sum() for k in ("raw", "mean", "integrated_mean")
    )
    assert raw > 3 * max(shrunk, integrated)


@pytest.mark.slow
def test_coverage_with_few_groups():
    """Under the model's own hyperprior the integrated intervals cover 95%; plug-in ones fall short."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        mean, size = rng.uniform(), rng.exponential(100)
        p = rng.beta(mean * size, (1 - mean) * size, 10)
        y = rng.binomial(45, p)
        if ((y == 0) | (y == 45)).all():
            continue
        t = bp.empirical_bayes(bp.batting(y, [45] * 10)).table
        covered.append([np.mean((t[f"{k}lower"] <= p) & (p <= t[f"{k}upper"])) for k in ("", "plug_in_")])
    (integrated, plug_in), errors = np.mean(covered, axis=0), stats.sem(covered)
    print(f"{len(covered)} data sets: integrated {integrated:.3f}, plug-in {plug_in:.3f}, errors {errors}")
    assert abs(integrated - 0.95) < 3.3 * errors[0]
    assert plug_in < 0.95 - 3.3 * errors[1]


def test_non_centred_groups_without_a_deterministic_and_with_a_prediction():
    y = np.array([1.0, -3, 5, 2])
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 9), pm.HalfNormal("tau", 5)
        pm.Normal("y", mu + tau * pm.Normal("z", shape=4), 1, observed=y)
        pm.Normal("next", mu, tau)
    fit = bp.empirical_bayes(model)
    np.testing.assert_allclose(fit.table["mean"], (1 - 1 / y.var()) * (y - y.mean()), atol=1e-5)
    assert fit.posterior.sample(3, random_seed=0)["posterior"]["z"].shape == (1, 3, 4)


def test_predictions_for_more_groups_than_were_seen_are_not_taken_for_the_groups():
    with bp.batting([1, 5, 9], 10) as model:
        pm.Binomial("later", 10, pm.Beta("next", model["alpha"], model["beta"], shape=7))
    np.testing.assert_allclose(bp.empirical_bayes(model).table["raw"], [0.1, 0.5, 0.9])


def test_thresholds_and_new_data_are_matched_by_label(batters):
    thresholds = pd.Series(np.linspace(0.2, 0.3, 18), HITS.index)
    expected = batters.probability_above(thresholds.to_numpy())
    for given in (thresholds[::-1], xr.DataArray(thresholds[::-1])):
        pd.testing.assert_series_equal(batters.probability_above(given), expected)
    with pytest.raises(ValueError, match="missing: 'Clemente'"):
        batters.probability_above(thresholds[1:])
    hits, trials = pd.Series({"a": 1, "b": 6}), pd.Series({"b": 30, "a": 10})
    assert batters.score(xr.DataArray(hits), xr.DataArray(trials))["raw"].to_dict() == {"a": 0.1, "b": 0.2}
    assert batters.score(pl.Series([1, 6]), pl.Series([10, 30]))["raw"].tolist() == [0.1, 0.2]


def test_classes_are_matched_by_label():
    def build(counts):
        with pm.Model(coords={"shop": counts.index, "item": counts.columns}) as model:
            shares = pm.Dirichlet("w", pm.Gamma("a", 2, 0.3, dims="item"), dims=("shop", "item"))
            pm.Multinomial("y", 20, shares, observed=counts.to_numpy())
        return model

    counts = pd.DataFrame({"tea": [1, 8, 2, 12], "rice": [19, 12, 18, 8]}, list("abcd"))
    fit = bp.empirical_bayes(build(counts))
    turned = counts[["rice", "tea"]]
    for new in (turned, build(turned)):
        np.testing.assert_allclose(fit.score(new).loc[fit.table.index, "mean"], fit.table["mean"])
    np.testing.assert_allclose(fit.score(pl.DataFrame(turned.to_dict("list")))["mean"], fit.table["mean"])
    thresholds = pd.Series({"rice": 0.5, "tea": 0.1})
    assert fit.probability_above(thresholds)["a", "tea"] == fit.probability_above(0.1)["a", "tea"]
