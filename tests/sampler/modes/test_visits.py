"""`gibbs` gives each mode its weight. Every tolerance is five Monte Carlo standard errors."""

import itertools
import json
import os
import runpy
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_pp as bp
from bayes_pp.posterior.modes.mixture import TMixture
from bayes_pp.sampler.modes.doubts import ChainCannotMove
from bayes_pp.sampler.modes.planning import plan_jumps

LARGEST_ERROR = 0.03  # of a share; with a larger one, five of them would prove little


def sample(model, **options):
    return bp.gibbs(model, random_seed=1, progressbar=False, **options).posterior


def assert_mean(values, truth, largest_error=LARGEST_ERROR):
    values = np.asarray(values, float)
    values = values.reshape(*values.shape[:2], -1).mean(axis=-1)
    error = az.mcse(values)
    assert 0 < error < largest_error
    assert abs(values.mean() - truth) < 5 * error


def test_a_far_mode_with_all_the_mass_is_found():
    y = np.r_[np.random.default_rng(0).normal(0, 1, 10), np.random.default_rng(1).normal(25, 1, 20)]
    with pm.Model() as model:
        parts = [pm.Normal.dist(pm.Normal("t", 0, 50), 1), pm.Normal.dist(0, 30)]
        pm.Mixture("y", [0.7, 0.3], parts, observed=y)
    grid = np.linspace(-100, 100, 20_001)
    rows = np.log(0.7 * stats.norm.pdf(y, grid[:, None]) + 0.3 * stats.norm.pdf(y, 0, 30))
    posterior = sample(model)
    assert_mean(posterior["t"], special.softmax(rows.sum(1) + stats.norm.logpdf(grid, 0, 50)) @ grid)
    assert "mode_doubt" not in posterior.attrs
    assert "far from the main mode" in sample(model, initvals={"t": 0.0}, collapse=False).attrs["mode_doubt"]


def gap():
    with pm.Model() as model:
        pm.Potential("gap", pt.log(abs(pm.Normal("a", 0.3, 1)) > 1.5))
    law = stats.norm(0.3, 1)
    return model, law.sf(1.5) / (law.sf(1.5) + law.cdf(-1.5))


def test_chains_cross_a_gap_in_the_support():
    model, positive = gap()
    posterior = sample(model)
    assert_mean(posterior["a"] > 0, positive)
    assert "2 separate modes" in posterior.attrs["modes"]


def test_jumps_correct_a_mixture_with_the_wrong_weights_and_widths(monkeypatch):
    def distorted(model, survey):
        plan = plan_jumps(model, survey)
        mixture = plan.sweep[0].mixture
        wrong = TMixture(mixture.centres, mixture.roots * [[[2.0]], [[0.7]]], np.log([0.2, 0.8]))
        object.__setattr__(plan.sweep[0], "mixture", wrong)
        return plan

    monkeypatch.setattr("bayes_pp.sampler.sampler.plan_jumps", distorted)
    model, positive = gap()
    assert_mean(sample(model, draws=10_000)["a"] > 0, positive, largest_error=0.01)


@pytest.mark.slow
def test_elements_with_two_peaks_each_get_their_weights():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.3, 0.7], [-3, 3], [0.1, 0.3], shape=8)
    assert_mean(sample(model)["x"] > 0, 0.7)


def test_each_labelling_is_drawn_equally_unless_starting_values_choose_one():
    y = np.random.default_rng(0).normal(np.repeat([-2, 3], 20), 0.5)
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5, shape=2)
        z = pm.Categorical("z", [0.5, 0.5], shape=40)
        pm.Deterministic("gap", mu[1] - mu[0])
        pm.Normal("y", mu[z], 0.5, observed=y)
    posterior = sample(model)
    assert_mean(posterior["gap"] > 0, 0.5)
    np.testing.assert_allclose(posterior["gap"], np.diff(posterior["mu"])[..., 0])
    assert (np.take_along_axis(posterior["mu"].values, posterior["z"].values, -1)[..., :20] < 0).all()
    assert list(sample(model, var_names="gap")) == ["gap"]
    assert (sample(model, initvals={"mu": [3, -2]})["gap"] < 0).all()


@pytest.mark.parametrize("soft", [False, True])
def test_a_table_with_fixed_margins_moves(soft):
    with pm.Model() as model:
        k = pm.Poisson("k", np.array([[1, 8.0], [8, 1]]), initval=[[5, 5], [5, 5]])
        margins = pt.concatenate([k.sum(0), k.sum(1)])
        if soft:
            pm.Normal("margins", margins, 0.01, observed=np.full(4, 10))
        else:
            pm.Potential("margins", pt.log(pt.eq(margins, 10).all()))
    corner = np.arange(11)
    chances = (stats.poisson.pmf(corner, 1) * stats.poisson.pmf(10 - corner, 8)) ** 2
    assert_mean(sample(model)["k"][..., 0, 0], chances @ corner / chances.sum())


def test_integers_tied_by_a_product_move():
    with pm.Model() as model:
        k = pm.Poisson("k", [2.0, 4.0], initval=[2, 3])
        pm.Potential("product", pt.log(pt.eq(k[0] * k[1], 6)))
    divisors = np.array([1, 2, 3, 6])
    chances = stats.poisson.pmf(divisors, 2) * stats.poisson.pmf(6 // divisors, 4)
    assert_mean(sample(model)["k"][..., 0], chances @ divisors / chances.sum(), largest_error=0.05)


def test_a_chain_that_cannot_move_is_an_error(monkeypatch):
    monkeypatch.setattr("bayes_pp.sampler.modes.listing.MOST_WORK", 0)  # as if the states were too many
    with pm.Model() as model:
        k = pm.Poisson("k", [500.0, 600.0], initval=[401, 701])
        pm.Potential("product", pt.log(pt.eq(k[0] * k[1] + k[0], 401 * 702)))
    with pytest.raises(ChainCannotMove, match="never moved k"):
        sample(model, draws=100, tune=50)


@pytest.mark.parametrize("size", [(), (12,)])
def test_a_switch_takes_its_count_along(size):
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=size)
        pm.Binomial("y", pm.Poisson("n", pt.switch(z, 200, 3)), 0.01, observed=np.ones(size))
    high, low = stats.poisson.pmf(1, [2.0, 0.03])
    assert_mean(sample(model)["z"], high / (high + low))


@pytest.mark.parametrize("size", [(), (8,)])
def test_a_count_passes_between_its_atom_at_zero_and_its_other_values(size):
    with pm.Model() as model:
        pm.Binomial("y", pm.ZeroInflatedPoisson("n", 0.7, 600, shape=size), 0.002, observed=np.zeros(size))
    assert_mean(sample(model)["n"] == 0, 0.3 / (0.3 + 0.7 * np.exp(-600 * 0.002)))


def test_correlated_predictors_trade_places():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 6))
    X[:, 1] = X[:, 0] + rng.normal(0, 0.03, 60)
    X[:, 3] = X[:, 0] - X[:, 2] + rng.normal(0, 0.03, 60)
    y = 3 * X[:, 0] + rng.normal(size=60)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.4, shape=6)
        pm.Normal("y", X @ (z * pm.Normal("b", 0, 3, shape=6)), 1, observed=y)
    subsets = np.array(list(itertools.product((0, 1), repeat=6)))
    evidence = [stats.multivariate_normal(cov=9 * (X * s) @ X.T + np.eye(60)).logpdf(y) for s in subsets]
    inclusion = special.softmax(evidence + stats.bernoulli(0.4).logpmf(subsets).sum(1)) @ subsets
    draws = sample(model, draws=4000)["z"].values
    for column, truth in enumerate(inclusion):
        assert_mean(draws[..., column], truth)


def test_an_indicator_that_a_constraint_fixes_stays_fixed():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=6)
        pm.Potential("kept", pt.log(pt.eq(z[0], 1)))
        pm.Normal(
            "y", rng.normal(size=(60, 6)) @ (z * pm.Normal("b", 0, 3, shape=6)), observed=rng.normal(size=60)
        )
    assert (sample(model)["z"][..., 0] == 1).all()


@pytest.mark.slow
@pytest.mark.skipif("BAYES_PP_REFERENCE_DATA" not in os.environ, reason="needs the reference data")
@pytest.mark.parametrize("name", ["GLMM_Poisson_data-GLMM_Poisson_model", "hudson_lynx_hare-lotka_volterra"])
def test_posteriors_with_false_modes_reach_their_references(name):
    folder = Path(os.environ["BAYES_PP_REFERENCE_DATA"]) / "posteriordb"
    reference = json.loads((folder / "reference" / f"{name}.json").read_text())["parameters"]
    posterior = sample(runpy.run_path(str(folder / "models.py"))["SUITE"][name]())
    expected = reference.get("sigma") or reference["sigma[1]"]
    draws = posterior["sigma"].values.reshape(4, 1000, -1)[..., 0]
    assert abs(draws.mean() - expected["mean"]) < 5 * np.hypot(az.mcse(draws), expected["mcse_mean"])
