"""Mistakes that have been made in public: the right claim is accepted, the wrong one refused and named."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_pp as bp


def outcome(model, **claims):
    return bp.check(model, claims).outcome


def slip(model, **claims):
    result = bp.check(model, claims)
    assert result.outcome == "wrong" and not result.ok and not result
    return " ".join(str(result).split())


def precision_model():
    with pm.Model() as model:
        pm.Normal("y", 0, tau=pm.Gamma("tau", 2, 3), observed=1)
    return model


def normal_inverse_gamma():
    with pm.Model() as model:
        s2 = pm.InverseGamma("s2", 2, 2)
        mu = pm.Normal("mu", 0, s2**0.5)
        pm.Normal("y", mu, s2**0.5, observed=[1, 2, 3])
        pm.Normal("new", mu, s2**0.5)
    return model


def two_coefficients():
    with pm.Model() as model:
        b = pm.Normal("b", 0, 1)
        pm.Normal("first", b, 1, observed=1)
        pm.Normal("second", 2 * b, 1, observed=4)
    return model


def test_rate_read_as_scale():
    model = precision_model()
    assert outcome(model, tau=stats.gamma(2.5, scale=1 / 3.5)) == "right"
    assert outcome(model, tau=pm.Gamma.dist(2.5, 3.5)) == "right"
    said = slip(model, tau=stats.gamma(2.5, scale=3.5))
    assert "rate should be 3.5, you gave 0.285714" in said and "rate where the scale" in said


def test_rate_passed_as_scipys_location():
    said = slip(precision_model(), tau=stats.gamma(2.5, 3.5))
    assert "loc should be 0, you gave 3.5" in said
    assert "second argument of `stats.gamma` as `loc`, a shift" in said and "scale=1 / rate" in said


def test_scipys_other_conventions_where_we_know_no_conjugacy():
    with pm.Model() as model:
        pm.Exponential("wait", 4)
        pm.Weibull("life", 2, 3)
        pm.Uniform("angle", 2, 5)
    assert "first argument of `stats.expon` as `loc`" in slip(model, wait=stats.expon(4))
    assert "second argument of `stats.weibull_min`" in slip(model, life=stats.weibull_min(2, 3))
    assert outcome(model, angle=stats.uniform(2, 3)) == "right"
    assert "width of the interval" in slip(model, angle=stats.uniform(2, 5))


def named_slips(model, **claims):
    [result] = bp.check(model, claims).values()
    assert result.outcome == "wrong"
    return [sentence for sentence in result.slips if not sentence.startswith("Where the")]


def test_a_very_narrow_prior_is_not_blamed_for_any_wrong_claim():
    y = 12 + np.arange(8.0) - 3.5
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 0.001), 4, observed=y)
    assert named_slips(model, mu=stats.norm(50, 0.3)) == []
    assert named_slips(model, mu=stats.norm(12, 1)) == []
    assert "the prior was left out" in slip(model, mu=stats.norm(12, 4 / 8**0.5))


def test_a_slip_has_to_explain_every_wrong_parameter_and_fit_the_family():
    with pm.Model() as model:
        pm.Normal("x", 1, 3)
        pm.Normal("near_one", 0, 1.003)
        pm.Gamma("g", 4, 1 / 3)
    assert named_slips(model, x=stats.norm(7.3, 9)) == []  # a variance, but also another mean
    assert named_slips(model, x=stats.norm(1, 4)) == []  # an sd is no count
    assert named_slips(model, near_one=stats.norm(0, 1.0045)) == []  # near the variance, but as near the sd
    assert named_slips(model, g=stats.gamma(4, scale=9)) == []  # nobody squares a gamma's scale
    assert named_slips(model, g=stats.gamma(5, scale=1.7)) == []  # a Jacobian leaves the rate alone
    assert "Jacobian" in slip(model, g=stats.gamma(5, scale=3))


@pytest.mark.parametrize("seed", range(10))
def test_no_slip_is_named_for_random_numbers(seed):
    rng = np.random.default_rng(seed)
    prior_sd, noise = 10 ** rng.uniform(-4, 4, 2)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, prior_sd), noise, observed=noise * rng.normal(3, 1, 8))
    assert named_slips(model, mu=stats.norm(noise * rng.uniform(5, 50), noise * rng.uniform(0.01, 0.2))) == []


def test_half_a_rate():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.125), observed=[1, 0, 2, 1, 1, 3])
    assert "rate should be 6.125, you gave 3.0625" in slip(model, rate=pm.Gamma.dist(10, 3.0625))


def test_variance_passed_as_sd():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 200**0.5), 200**0.5, observed=6)
    assert outcome(model, mu=stats.norm(3, 10)) == "right"
    said = slip(model, mu=stats.norm(3, 100))
    assert "sd should be 10, you gave 100" in said and "variance" in said
    assert "precision" in slip(model, mu=stats.norm(3, 0.01))


@pytest.mark.parametrize("claim", [stats.beta(6, 6), stats.beta(5, 5)])
def test_prior_ignored_though_the_mean_is_unharmed(claim):
    model = bp.coin_toss(heads=5, tosses=10, prior=(10, 10))
    assert outcome(model, theta=stats.beta(15, 15)) == "right"
    assert "the prior was left out" in slip(model, theta=claim)


def test_normal_inverse_gamma_update():
    model = normal_inverse_gamma()
    scale = (0.45 * 5 / 7) ** 0.5
    assert outcome(model, s2=stats.invgamma(3.5, scale=4.5), mu=stats.t(7, 1.5, scale)) == "right"
    assert "shape should be 3.5, you gave 4" in slip(model, s2=stats.invgamma(4, scale=4.5))
    said = slip(model, mu=stats.norm(1.5, 0.45**0.5))
    assert "heavier tails than your normal" in said and f"stats.t(df=7, loc=1.5, scale={scale:.6g})" in said
    assert "degrees of freedom should be 7, you gave 6" in slip(model, mu=stats.t(6, 1.5, scale))


def test_squared_scale_taken_for_scale():
    model, squared = normal_inverse_gamma(), 2.25 * 5 / 7
    assert outcome(model, new=stats.t(7, 1.5, squared**0.5)) == "right"
    assert "the square of the scale" in slip(model, new=stats.t(7, 1.5, squared))


def test_repeated_observations_not_pooled():
    model = bp.poisson_rate([2, 3, 4], prior=(1, 1))
    assert outcome(model, rate=stats.gamma(10, scale=1 / 4)) == "right"
    assert "rate should be 4, you gave 2" in slip(model, rate=stats.gamma(1 + np.sum([2, 3, 4]), scale=1 / 2))


def test_coefficient_exactly_one():
    model = two_coefficients()
    assert outcome(model, b=stats.norm(1.5, 6**-0.5)) == "right"
    assert "the factor of `first` was left out" in slip(model, b=stats.norm(8 / 5, 5**-0.5))


def test_jacobian_left_in():
    model = bp.coin_toss(heads=8, tosses=12, prior=(1, 1))
    assert outcome(model, theta=stats.beta(9, 5)) == "right"
    assert "Jacobian" in slip(model, theta=stats.beta(10, 6))
    assert "swapped" in slip(model, theta=stats.beta(5, 9))


def test_impossible_counts_are_refused():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=12)
    with pytest.raises(ValueError, match="y"):
        bp.check(model, {"p": stats.beta(13, 1)})


def test_another_family_is_told_the_right_one():
    assert "it should be Gamma(shape=2.5, rate=3.5)" in slip(precision_model(), tau=stats.lognorm(0.6))


@pytest.mark.parametrize("n", [10**4, 10**7])
def test_a_count_off_by_one_is_wrong(n):
    coin = bp.coin_toss(heads=n // 2, tosses=n, prior=(1, 1))
    assert outcome(coin, theta=stats.beta(n // 2 + 1, n // 2 + 1)) == "right"
    assert f"should be {n // 2 + 1}, you gave {n // 2}" in slip(coin, theta=stats.beta(n // 2, n // 2 + 1))
    slip(coin, theta=stats.beta(n // 2 + 0.5, n // 2 + 0.5))
    with pm.Model() as counts:
        pm.Poisson("y", n * pm.Gamma("rate", 2, 1), observed=3 * n)
    assert outcome(counts, rate=stats.gamma(3 * n + 2, scale=1 / (n + 1))) == "right"
    slip(counts, rate=stats.gamma(3 * n + 2, scale=1 / n))  # though 1 / (n + 1) rounds to it


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (stats.norm(1.5, 0.408), "rounded"),
        (stats.norm(1.5, 0.41), "rounded"),
        (stats.norm(1.5, 0.408248), "rounded"),
        (stats.norm(1.5, 0.167**0.5), "rounded"),
        (pm.Normal.dist(1.5, 0.4082), "rounded"),
        (stats.norm(1.5, 0.409), "wrong"),
        (stats.norm(1.51, 0.408), "wrong"),
        (stats.norm(2, 0.408), "wrong"),
        (stats.norm(1.5, 6**-0.5 * 1.00001), "wrong"),
    ],
)
def test_rounding(claim, expected):
    assert outcome(two_coefficients(), b=claim) == expected


def test_rounding_that_moves_a_narrow_posterior_is_wrong():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 0.001, observed=1.54)
    assert "too coarsely" in slip(model, mu=stats.norm(1.5, 0.001))


def test_rounding_inside_a_function():
    with pm.Model() as model:
        tau = pm.Gamma("tau", 2, 2)
        pm.Normal("y", pm.Normal("mu", 0, tau=tau), tau=tau, observed=[1, 4])
    assert outcome(model, mu=lambda tau: stats.norm(1.667, (0.3333 / tau) ** 0.5)) == "rounded"
    slip(model, mu=lambda tau: stats.norm(1.667, (0.3343 / tau) ** 0.5))


def test_a_function_is_only_ever_called_as_it_was_written():
    with pm.Model() as model:
        tau = pm.Gamma("tau", 2, 2)
        pm.Normal("y", pm.Normal("mu", 0, tau=tau), tau=tau, observed=[1, 4])
    means = set()

    def claim(tau):
        means.add(1.667)
        return stats.norm(1.667, (0.3333 / tau) ** 0.5)

    assert outcome(model, mu=claim) == "rounded"
    assert means == {1.667}


def test_the_models_own_decimals_excuse_no_error():
    with pm.Model() as model:
        tau = pm.Gamma("tau", 2, 2)
        pm.Normal("y", pm.Normal("mu", 0, tau=10.3), tau=tau, observed=np.zeros(2000))
    assert outcome(model, mu=lambda tau: stats.norm(0, (10.3 + 2000 * tau) ** -0.5)) == "right"
    slip(model, mu=lambda tau: stats.norm(0, (10.3 + 1999 * tau) ** -0.5))


def test_assertion_names_the_slip():
    model = two_coefficients()
    assert bp.assert_posterior(model, {"b": stats.norm(1.5, 0.408)}).outcome == "rounded"
    with pytest.raises(AssertionError, match="sd should be 0.408248"):
        bp.assert_posterior(model, {"b": stats.norm(1.5, 0.408)}, rounding=False)
    with pytest.raises(AssertionError, match="mean should be 1.5, you gave 1"):
        bp.assert_posterior(model, {"b": stats.norm(1, 6**-0.5)})
