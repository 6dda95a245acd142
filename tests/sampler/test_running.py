"""Tuning, time limits, warnings, scales at the edge of floating point, and steps that others add."""

import math
from dataclasses import dataclass

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import signal, special, stats

import bayes_pp as bp
from bayes_pp.native import random
from bayes_pp.native.kernel import Callee, Floats, RandomState, kernel
from bayes_pp.native.pointers import call
from bayes_pp.sampler import race
from bayes_pp.sampler.planning import gradients, planner
from bayes_pp.sampler.steps.step import CompiledStep
from bayes_pp.sampler.steps.target import TargetStep
from bayes_pp.sampler.tuning import Schedule, half_life


def assert_mean(draws, expected):
    x = np.asarray(draws, dtype=float)
    assert az.ess(x) > 1000
    assert abs(x.mean() - expected) < 4.5 * az.mcse(x)


@pytest.mark.parametrize("log_scale", [-15, -40])
def test_a_scale_far_below_the_others_is_not_cut_off(log_scale):
    y = np.random.default_rng(0).normal(size=8) * 0.5
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 10), pm.LogNormal("s", log_scale, 5), shape=8)
        pm.Normal("y", theta, 1, observed=y)
    grid = log_scale + np.linspace(-30, 20, 501)
    evidence = [stats.multivariate_normal(cov=100 + np.eye(8) * (1 + np.exp(2 * g))).logpdf(y) for g in grid]
    weights = special.softmax(evidence + stats.norm.logpdf(grid, log_scale, 5))
    assert_mean(np.log(bp.gibbs(model, random_seed=1).posterior["s"]), weights @ grid)


def test_a_cut_that_cannot_be_avoided_is_an_error():
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk(
            "walk", 0, pm.LogNormal("s", -15, 5), init_dist=pm.Normal.dist(), shape=9
        )
        pm.Normal("y", walk, 1, observed=np.zeros(9))
    with pytest.raises(ValueError, match="walk cannot be computed in floating point"):
        bp.gibbs(model, random_seed=1)


def logistic():
    x = np.random.default_rng(0).normal(size=(40, 2))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", shape=2), observed=x[:, 0] > x[:, 1] ** 2)
    return model


def test_a_time_limit_that_ends_in_tuning_still_gives_draws():
    posterior = bp.gibbs(logistic(), tune=10**9, time_limit=0.2, random_seed=1).posterior
    assert posterior.sizes["draw"] >= 1
    assert 0 < posterior.attrs["tuning_steps"] < 10**9


def windows(length, half_life):
    schedule = Schedule(length)
    found = [schedule.window]
    while not found[-1].last:
        schedule.advance(lambda: half_life)
        found.append(schedule.window)
    assert [w.start for w in found[1:]] == [w.stop for w in found[:-1]]
    return found


@pytest.mark.parametrize(
    ("length", "half_life", "expected"),
    [(None, 1, 300), (None, 16, 1200), (None, 10**6, 9600), (77, 10**6, 77)],
)
def test_tuning_goes_on_until_the_chain_has_settled_unless_its_length_is_given(length, half_life, expected):
    assert windows(length, half_life)[-1].stop == expected


@pytest.mark.parametrize(("correlation", "expected"), [(0.0, 1), (0.8, 4), (0.97, 32)])
def test_the_half_life_is_that_of_the_slowest_column(correlation, expected):
    noise = np.random.default_rng(1).normal(size=(100_000, 2))
    path = np.column_stack([signal.lfilter([1], [1, -correlation], noise[:, 0]), noise[:, 1]])
    assert half_life(path) == expected


def test_a_run_that_has_not_converged_says_so_and_one_that_has_does_not(caplog):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 100) + pm.Normal("b", 0, 100), 0.1, observed=0)
    assert not bp.gibbs(logistic(), random_seed=1).posterior.attrs["convergence_warnings"]
    assert not caplog.records
    bp.gibbs(model, collapse=False, random_seed=1)
    assert "have not converged" in caplog.text


def test_a_repeated_call_reuses_the_plan_but_never_a_stale_one():
    y = np.zeros(4)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", pm.Data("centre", 0.0)), observed=y)
    assert bp.gibbs_plan(model) is bp.gibbs_plan(model)
    pm.set_data({"centre": 50.0}, model=model)
    assert_mean(bp.gibbs(model, random_seed=1).posterior["mu"], 50 / 5)
    with model:
        pm.Normal("more", model["mu"], observed=-20)
    assert_mean(bp.gibbs(model, random_seed=1).posterior["mu"], 30 / 6)


@kernel
def _walk(_: int, rng: RandomState, density: Callee, x: Floats) -> float:
    before = x[0]
    level = call(density, 0) + math.log(random.uniform(rng))
    x[0] += random.normal(rng)
    if not call(density, 0) > level:
        x[0] = before
    return 0.0


@dataclass(frozen=True, eq=False)
class RandomWalk(TargetStep):
    description = "random-walk Metropolis"

    def compile(self, context):
        program = context.program
        prepare, density = program.function(self.target.log_density, self.target.names)
        move = _walk(rng=program.rng, density=density, x=program.state[self.target.names[0]])
        return CompiledStep(self.target.around(program, prepare, move))


def random_walks(situation):
    for variable in situation.continuous():
        if variable.size == 1:
            yield RandomWalk.of(situation.graph, [variable], "it is a single number")


def test_a_new_step_is_one_class_and_one_rule(monkeypatch):
    monkeypatch.setattr(planner, "RULES", [random_walks, *planner.RULES])
    with pm.Model() as model:
        pm.Gumbel("x", 2, 3)
    posterior = bp.gibbs(model, 4000, random_seed=1).posterior
    assert "random-walk Metropolis" in posterior.attrs["plan"]
    assert_mean(posterior["x"], stats.gumbel_r(2, 3).mean())


@pytest.mark.parametrize("guided", [True, False])
def test_no_chain_starts_by_falling_into_the_neck_of_a_funnel(guided, monkeypatch):
    monkeypatch.setattr(race, "MOST_ELEMENTS", 0)
    if not guided:
        monkeypatch.setattr(gradients, "_structured_steps", lambda *_: None)
    y = np.linspace(-3, 3, 20)
    with pm.Model() as model:
        effect = pm.StudentT("effect", nu=4, sigma=pm.HalfNormal("s", 2), shape=20)
        pm.Normal("y", effect, 0.5, observed=y)
    s = np.linspace(0.3, 5, 300)[:, None, None]
    noise, weights = np.polynomial.hermite_e.hermegauss(60)
    evidence = (stats.t.pdf(y[:, None] + 0.5 * noise, 4, scale=s) @ weights).prod(axis=1)
    posterior = bp.gibbs(model, random_seed=1).posterior
    assert ("normal approximation" in posterior.attrs["plan"]) == guided
    assert_mean(posterior["s"], np.average(s.ravel(), weights=evidence * stats.norm.pdf(s.ravel(), 0, 2)))


@pytest.mark.parametrize("upper", [None, np.inf, np.where(np.arange(60) % 2, np.inf, 9.0)])
def test_a_hierarchy_under_a_truncated_likelihood_with_infinite_bounds(upper):
    rng = np.random.default_rng(0)
    group = np.arange(60) % 10
    with pm.Model() as model:
        mean = pm.Normal("effect", pm.Normal("m", 0, 3), pm.HalfNormal("s"), shape=10)[group]
        y = np.abs(rng.normal(1 + group / 3))
        pm.TruncatedNormal("y", mean, pm.HalfNormal("sigma", 2), lower=0, upper=upper, observed=y)
    # The textbook sweep needs no gradient.
    plain = bp.gibbs(model, 4000, collapse=False, random_seed=1)
    assert bp.compare(bp.gibbs(model, 2000, random_seed=1), plain).verdict == "agrees"
