"""Censoring and truncation far in a tail, where 1 − cdf underflows, and the point masses that they leave."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_pp as bp
from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.reading.read import read_model

EXCESS = np.array([1.2, 0.4, 2.2, 3.1, 0.9])


@pytest.mark.parametrize(
    ("dist", "upper"),
    [(pm.Exponential.dist, None), (pm.Exponential.dist, 1e5), (lambda rate: pm.Gamma.dist(1, rate), None)],
)
def test_an_exponential_truncated_far_out_forgets_its_past(dist, upper):
    with pm.Model() as model:
        pm.Truncated("y", dist(pm.Gamma("rate", 2, 1)), lower=2000, upper=upper, observed=2000 + EXCESS)
    expected = stats.gamma(7, scale=1 / (1 + EXCESS.sum()))
    assert bp.exact(model)["rate"].mean() == pytest.approx(expected.mean(), rel=1e-5)
    assert bp.check(model, {"rate": expected}).outcome == "right"
    assert bp.check(model, {"rate": stats.gamma(8, scale=1 / (1 + EXCESS.sum()))}).outcome == "wrong"


@pytest.mark.parametrize("x", [1.0, 50.0, 700.0, 5000.0])
def test_a_gamma_survives_far_out(x):
    with pm.Model() as model:
        rate = pm.HalfFlat("rate")
        pm.Censored("y", pm.Gamma.dist(3, rate), lower=None, upper=1.0, observed=1.0)
    expected = np.log(1 + x + x**2 / 2) - x  # Erlang's sum
    assert read_model(model).log_density({"rate": np.array([x])}) == pytest.approx(expected, rel=1e-12)
    assert LogDensity(model)({"rate": x}) == pytest.approx(expected, rel=1e-12)


def log_between(law, lower, upper):
    """From the nearer tail, where SciPy keeps its digits."""
    near, far = law.logsf([lower, upper]) if lower > law.median() else law.logcdf([upper, lower])
    return near + np.log1p(-np.exp(far - near))


@pytest.mark.parametrize(
    ("dist", "law", "lower", "upper"),
    [
        (lambda s: pm.LogNormal.dist(0, s), stats.lognorm(1), 1e30, 1e31),
        (lambda s: pm.HalfNormal.dist(s), stats.halfnorm(), 30.0, 31.0),
        (lambda s: pm.Logistic.dist(0, s), stats.logistic(), 900.0, 901.0),
        (lambda s: pm.Logistic.dist(0, s), stats.logistic(), -901.0, -900.0),
        (lambda s: pm.Laplace.dist(0, s), stats.laplace(), 700.0, 701.0),
        (lambda s: pm.StudentT.dist(30, sigma=s), stats.t(30), 40.0, 41.0),
    ],
)
def test_a_truncation_to_a_far_interval(dist, law, lower, upper):
    with pm.Model() as model:
        pm.Truncated("y", dist(pm.HalfFlat("s")), lower=lower, upper=upper, observed=lower)
    expected = law.logpdf(lower) - log_between(law, lower, upper)
    assert read_model(model).log_density({"s": np.ones(1)}) == pytest.approx(expected, rel=1e-6)
    # PyMC 6.3 keeps √2 in single precision, and two log-densities of this size cancel.
    rounding = np.finfo(np.float32).eps * abs(law.logpdf(lower))
    assert LogDensity(model)({"s": 1.0}) == pytest.approx(expected, abs=rounding)


@pytest.mark.parametrize("count", [1, 30, 300])
def test_a_count_truncated_far_above_its_mean(count):
    with pm.Model() as model:
        pm.Truncated("y", pm.Poisson.dist(pm.HalfFlat("rate")), lower=count, observed=count)
    log_chances = stats.poisson(1).logpmf(count + np.arange(50))
    expected = log_chances[0] - special.logsumexp(log_chances)
    assert read_model(model).log_density({"rate": np.ones(1)}) == pytest.approx(expected, rel=1e-8)


def test_a_logistic_function_and_a_mixture_written_by_hand_keep_their_digits():
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Bernoulli("a", 1 / (1 + pm.math.exp(-x)), observed=0)
        pm.Bernoulli("b", pm.math.exp(x) / (1 + pm.math.exp(x)), observed=0)
        pm.Potential("c", pm.math.log(pm.math.exp(-x * np.array([1, 2])).sum()))
        pm.Potential("d", pm.math.log(0.5 * pm.math.exp(-x) + 0.5 * pm.math.exp(-2 * x)))
    assert read_model(model).log_density({"x": np.array([800.0])}) == pytest.approx(-3200 + np.log(0.5))


@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize(
    "build",
    [
        lambda: pm.Censored("x", pm.Normal.dist(), lower=0, upper=None),
        lambda: pm.HurdleGamma("x", 0.5, 2, 1),
        lambda: pm.DiracDelta("x", 2.5),
        lambda: pm.CustomDist("x", dist=lambda size: pm.Normal.dist(size=size).clip(0, np.inf)),
        lambda: pm.CustomDist("x", dist=lambda size: pm.Normal.dist(size=size).round()),
    ],
)
def test_an_unobserved_point_mass_is_refused(build):
    with pm.Model() as model:
        pm.Normal("y", build(), observed=0.3)
    with pytest.raises(ValueError, match=r"x: .* point mass"):
        read_model(model)


def test_a_child_of_censored_data_is_not_taken_for_a_point_mass():
    with pm.Model() as model:
        seen = pm.Censored("seen", pm.Normal.dist(), lower=0, upper=None, observed=0.0)
        pm.Gumbel("x", seen, 1)
    assert list(read_model(model).variables) == ["x"]
