"""The plans that win a pilot, the changes of coordinates behind them, and the second run."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayes_pp as bp
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.graph.coordinates.noncentring import locally_centred, non_centred
from bayes_pp.graph.coordinates.transforms import coordinates_at, in_coordinates
from bayes_pp.sampler import race
from bayes_pp.sampler.pilot import Pilot
from bayes_pp.sampler.sampler import GibbsSampler

GROUPS = 10


def counts_by_group(spread, exposure):
    counts = np.random.default_rng(0).poisson(exposure * np.exp(spread * np.linspace(-1.5, 1.5, GROUPS)))
    group = np.arange(30 * GROUPS) % GROUPS
    # Rows that differ only in a negligible offset make the likelihood costly, and leave it known.
    offset = np.linspace(0, 1e-9, len(group))
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("s"), shape=GROUPS)
        eta = effect[group] + offset
        pm.Potential("y", (counts[group] * eta - exposure * pm.math.exp(eta)).sum() / 30)
    return model, counts


def expected_log_scale(counts, exposure):
    log_scales = np.linspace(-12, 2, 300)
    z = np.linspace(-6, 6, 2001)
    rates = exposure * np.exp(np.exp(log_scales)[:, None] * z)
    likelihoods = integrate.trapezoid(stats.poisson.pmf(counts[:, None, None], rates) * stats.norm.pdf(z), z)
    prior = stats.halfnorm.logpdf(np.exp(log_scales)) + log_scales
    return special.softmax(np.log(likelihoods + 1e-300).sum(axis=0) + prior) @ log_scales


@pytest.mark.parametrize(("spread", "exposure", "is_funnel"), [(1.0, 200, False), (0.1, 10, True)])
def test_a_winning_plan_is_non_centred_in_a_funnel_and_has_the_right_posterior(
    spread, exposure, is_funnel, monkeypatch
):
    monkeypatch.setattr(race, "WINNING_GAIN", 0)
    monkeypatch.setattr(race, "DENSITIES_PER_DRAW", 0)
    monkeypatch.setattr(race, "_is_sound", lambda *_: True)
    model, counts = counts_by_group(spread, exposure)
    plan = bp.gibbs_plan(model)
    assert "In a pilot run" in repr(plan)
    assert ("effect" in plan.transforms) == is_funnel
    log_scale = np.log(bp.gibbs(model, 4000, random_seed=1).posterior["s"].values)
    error = 4 * az.mcse(log_scale)
    assert abs(log_scale.mean() - expected_log_scale(counts, exposure)) < error < 0.15


def test_the_pilot_runs_are_the_same_every_time(monkeypatch):
    monkeypatch.setattr(race, "WINNING_GAIN", 0)
    monkeypatch.setattr(race, "DENSITIES_PER_DRAW", 0)
    model, _ = counts_by_group(1.0, 200)
    first, second = (GibbsSampler(read_model(model)).plan for _ in range(2))
    assert first.pilot_gain == second.pilot_gain > 0


def test_a_pilot_that_misses_a_tail_does_not_cover_one_that_has_it():
    first, second = np.random.default_rng(0).normal(size=(2, 800, 3))
    whole = Pilot({"x": first}, 1.0, diverged=False)
    assert Pilot({"x": second}, 1.0, diverged=False).covers(whole)
    assert not Pilot({"x": np.maximum(second, -1.8)}, 1.0, diverged=False).covers(whole)


def horseshoe(rng, width=12):
    X = rng.normal(size=(60, width)) + rng.normal(size=(60, 1))
    with pm.Model() as model:
        beta = pm.Normal("z", shape=width) * pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=width)
        pm.Normal("y", X @ beta, 1, observed=rng.normal(3 * X[:, 0]))
    return model


@pytest.mark.parametrize("width", [6, 12, 30])
def test_a_non_centred_horseshoe_converges_with_its_coefficients_drawn_directly(width):
    draws = bp.gibbs(horseshoe(np.random.default_rng(0), width), random_seed=1)
    assert "joint normal draw" in draws.posterior.attrs["plan"]
    assert az.rhat(draws.posterior["tau"].values) < 1.02
    assert draws.sample_stats["diverging"].mean() < 0.005


def scaled_priors():
    with pm.Model() as model:
        location = pm.Normal("location")
        scale = pm.HalfNormal("scale")
        pm.Normal("a", location, scale, shape=3)
        pm.LogNormal("b", location, scale, shape=3)
        pm.StudentT("c", nu=4, mu=location, sigma=scale, shape=3)
        pm.Cauchy("d", location, scale, shape=3)
        pm.Laplace("e", location, scale, shape=3)
    return model


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("names", ["abcde", "z"])
def test_a_change_of_coordinates_has_the_right_inverse_and_jacobian(names, seed):
    rng = np.random.default_rng(seed)
    graph = read_model(horseshoe(rng) if names == "z" else scaled_priors())
    changed = locally_centred(graph) if names == "z" else non_centred(graph, set(names))
    free, transforms = in_coordinates(changed, names)
    assert set(transforms) == set(names)
    state = {name: rng.uniform(0.3, 2, variable.size) for name, variable in graph.variables.items()}
    point = state | coordinates_at(transforms.values(), state)

    log_jacobian = 0.0
    for name, transform in transforms.items():
        key = transform.coordinates.name
        here, up, down = (Evaluator(point | {key: point[key] + h})(transform.value) for h in (0, 1e-6, -1e-6))
        np.testing.assert_allclose(here, state[name])
        log_jacobian += np.log((up - down) / 2e-6).sum()
    assert free.log_density(point) == pytest.approx(graph.log_density(state) + log_jacobian, abs=1e-6)


def test_the_far_end_of_a_ridge_between_a_count_and_its_rate_is_visited():
    with pm.Model() as model:
        rate = pm.Beta("rate", 0.5, 3)
        pm.Poisson("y", pm.Geometric("n", rate) * rate, observed=[4, 4, 4, 2])
    # Given the rate, the evidence is a sum over n; at tiny rates it is that of an exponential product.
    rates = stats.beta(0.5, 3).ppf((np.arange(400) + 0.5) / 400)
    n = stats.geom.ppf((np.arange(4000) + 0.5)[:, None] / 4000, rates)
    evidence = ((n * rates) ** 14 * np.exp(-4 * n * rates)).mean(axis=0)
    low = (bp.gibbs(model, 2000, random_seed=1).posterior["rate"].values < rates[15:17].mean()).astype(float)
    error = 4 * az.mcse(low)
    assert abs(low.mean() - evidence[:16].sum() / evidence.sum()) < error < 0.015


def test_a_run_that_has_not_converged_is_repeated_only_if_it_tuned_itself(monkeypatch):
    model, _ = counts_by_group(1.0, 200)
    assert bp.gibbs(model, random_seed=1).posterior.attrs["tuning_steps"] == 300
    monkeypatch.setattr("bayes_pp.sampler.run.HIGHEST_R_HAT", 0)
    repeated = bp.gibbs(model, random_seed=1).posterior
    assert repeated.attrs["tuning_steps"] == 300 + 1000 + 900
    assert (repeated.attrs["passes_per_sweep"], repeated.sizes["draw"]) == (3, 1000)
    assert bp.gibbs(model, tune=300, random_seed=1).posterior.attrs["tuning_steps"] == 300
