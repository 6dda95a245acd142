import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import special, stats

from bayes_pp.bridge.density import LogDensity


@pytest.fixture(scope="module")
def ordered():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        sd = pm.Gamma("sd", 2, 3)
        pm.Normal("y", mu, sd, observed=pm.Data("data", [0.5, 2.0]))
        pm.Potential("penalty", -(sd**2))
    return LogDensity(model)


def test_factors_have_no_jacobian(ordered):
    point = {"mu": [0.0, 1.0], "sd": 0.7}
    expected = {
        "mu": stats.norm(0, 2).logpdf([0, 1]).sum(),
        "sd": stats.gamma(2, scale=1 / 3).logpdf(0.7),
        "y": stats.norm([0, 1], 0.7).logpdf([0.5, 2]).sum(),
        "penalty": -0.49,
    }
    assert ordered.factors(point) == pytest.approx(expected)
    assert ordered(point) == pytest.approx(sum(expected.values()))
    assert ordered.factors({**point, "y": [0, 1]})["y"] == pytest.approx(2 * stats.norm(0, 0.7).logpdf(0))


def test_many_points_equal_one_at_a_time_and_impossible_ones_stay_apart(ordered):
    rng = np.random.default_rng(1)
    mu, sd = rng.normal(size=(50, 2)), rng.normal(1, 1, size=50)
    many = ordered.many({"mu": mu, "sd": sd})
    np.testing.assert_array_equal(np.isneginf(many), (mu[:, 0] > mu[:, 1]) | (sd < 0))
    np.testing.assert_allclose(many, [ordered({"mu": m, "sd": s}) for m, s in zip(mu, sd, strict=True)])


def test_a_missing_value_is_named(ordered):
    with pytest.raises(ValueError, match="'sd'"):
        ordered({"mu": [0, 1]})


def test_an_interval_narrower_than_the_support():
    with pm.Model() as model:
        pm.Uniform("u", 0, 10, default_transform=pm.distributions.transforms.Interval(0, 1))
        pm.Uniform("wide", -1e12, 1e12)
    density = LogDensity(model)
    assert density({"u": 0.5, "wide": 1e-3}) == pytest.approx(-np.log(10 * 2e12))
    assert density({"u": 2.0, "wide": 1e-3}) == -np.inf


def test_named_dimensions():
    with pm.Model(coords={"group": range(3)}) as model:
        sd = pmd.HalfNormal("sd", 1)
        pmd.Normal("y", 0, sd, observed=pmd.as_xtensor(np.arange(3.0), dims=("group",)), dims="group")
    expected = stats.halfnorm.logpdf(2) + stats.norm(0, 2).logpdf([0, 1, 2]).sum()
    assert LogDensity(model)({"sd": 2}) == pytest.approx(expected)


def test_large_logits_stay_finite():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("x"), observed=0)
    assert LogDensity(model)({"x": 60}) == pytest.approx(special.log_expit(-60))
