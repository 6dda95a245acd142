"""Marginals of Deterministics: atoms, comparisons, and functions with kinks, jumps and turning points."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayes_pp as bp

Y = np.array([0.3, 1.2, -0.4, 0.1, -0.2])
LEVELS = np.array([0.001, 0.025, 0.3, 0.5, 0.8, 0.999])


def marginal_of(function):
    with pm.Model() as model:
        pm.Deterministic("f", function())
    return bp.exact(model)["f"]


@pytest.fixture(scope="module")
def spike_and_slab():
    with pm.Model() as model:
        effect = pm.Deterministic("effect", pm.Bernoulli("g", 0.5) * pm.Normal("b"))
        comparisons = [effect > 0, effect >= 0, effect < 0, effect <= 0, pt.eq(effect, 0), pt.neq(effect, 0)]
        pm.Deterministic("comparisons", pt.stack(comparisons))
        pm.Deterministic("ratio", pt.exp(effect))
        pm.Deterministic("size", pt.abs(effect))
        pm.Normal("y", effect, 1, observed=Y)
    odds = stats.multivariate_normal(cov=np.eye(5) + 1).pdf(Y) / stats.norm.pdf(Y).prod()
    return bp.exact(model), 1 / (1 + odds), stats.norm(Y.sum() / 6, 6**-0.5)


def test_a_spike_is_an_atom(spike_and_slab):
    post, spike, slab = spike_and_slab
    effect, below = post["effect"], (1 - spike) * slab.cdf(0)
    assert effect.has_atoms and not effect.discrete and not post["b"].has_atoms
    assert [effect.cdf(0), effect.sf(0)] == pytest.approx([below + spike, 1 - below - spike])
    assert effect.point_mass([0, 0.1]) == pytest.approx([spike, 0])
    assert effect.pdf([0, 0.4]) == pytest.approx((1 - spike) * slab.pdf([0, 0.4]))
    assert effect.ppf([below + 1e-9, 0.5, below + spike - 1e-9]).tolist() == [0, 0, 0]
    assert effect.interval(0.9) == pytest.approx((slab.ppf(0.05 / (1 - spike)), slab.isf(0.05 / (1 - spike))))
    assert post["ratio"].point_mass(1) == post["size"].point_mass(0) == pytest.approx(spike)
    assert post["size"].mean() == pytest.approx((1 - spike) * slab.expect(abs), rel=1e-6)


def test_the_shortest_interval_takes_in_an_atom(spike_and_slab):
    post, spike, slab = spike_and_slab
    assert post["effect"].hdi(spike - 0.01) == (0, 0)
    reach = slab.ppf(slab.cdf(0) + 0.05 / (1 - spike))
    assert post["effect"].hdi(spike + 0.05) == pytest.approx((0, reach), abs=1e-6)


def test_strict_and_weak_comparisons_differ_by_the_atom(spike_and_slab):
    post, spike, slab = spike_and_slab
    above, below = (1 - spike) * slab.sf(0), (1 - spike) * slab.cdf(0)
    expected = [above, above + spike, below, below + spike, spike, 1 - spike]
    np.testing.assert_allclose(post["comparisons"].mean(), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "variable",
    [lambda: pm.Normal("t", shape=3), lambda: pm.Logistic("t", shape=2), lambda: pm.Beta("t", 2, 3, shape=2)],
)
def test_an_element_compared_with_itself(variable):
    with pm.Model() as model:
        t = variable()
        pm.Deterministic("better", t > t[0])
        pm.Deterministic("no_worse", t >= t[0])
    post = bp.exact(model)
    assert [*post["better"].mean()[:2], *post["no_worse"].mean()[:2]] == pytest.approx(
        [0, 0.5, 1, 0.5], abs=5e-5
    )


def test_a_spike_beside_a_slab_that_needs_quadrature():
    effect = marginal_of(lambda: pm.Bernoulli("g", 0.3) * pm.Logistic("b", 1, 2))
    slab = stats.logistic(1, 2)
    assert effect.point_mass(0) == pytest.approx(0.7, abs=1e-6)
    np.testing.assert_allclose(effect.cdf([-1, 0, 3]), 0.3 * slab.cdf([-1, 0, 3]) + [0, 0.7, 0.7], atol=5e-5)
    np.testing.assert_allclose(effect.ppf([0.03, 0.5, 0.97]), [slab.ppf(0.1), 0, slab.ppf(0.9)], atol=2e-4)


def test_a_spike_beside_a_student_slab():
    def effect():
        return pm.Bernoulli("g", 0.3) * pm.Normal("b", 0, pm.InverseGamma("v", 2, 2) ** 0.5)

    np.testing.assert_allclose(marginal_of(effect).cdf([-1, 0]), [0.3 * stats.t.cdf(-1, 4), 0.85], atol=1e-9)


# Each function is written once for NumPy and PyTensor, with the places where it has a kink, jump or turn.
FUNCTIONS = {
    "positive part": (lambda m, x: m.maximum(x, 0), [0]),
    "clip": (lambda m, x: m.clip(x, -0.5, 1), [-0.5, 1]),
    "abs": (lambda m, x: m.abs(x - 1), [1]),
    "threshold": (lambda m, x: m.where(m.abs(x) > 1, x, 0), [-1, 1]),
    "floor": (lambda m, x: m.floor(x), range(-9, 10)),
    "sign": (lambda m, x: m.sign(x), [0]),
    "narrow band": (lambda m, x: (x > 0.2) & (x < 0.201), [0.2, 0.201]),
    "sawtooth": (lambda m, x: x % 2, range(-8, 10, 2)),
    "hinge with a turn": (lambda m, x: m.maximum(x, 0) * (x - 1), [0, 0.5]),
    "falling": (lambda m, x: m.exp(-m.minimum(x, 0.5)), [0.5]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_a_linear_form_in_many_variables(name):
    function, breaks = FUNCTIONS[name]
    marginal = marginal_of(lambda: function(pt, pm.Normal("x", 0.04, 0.1**0.5, shape=10).sum()))
    inner, count = stats.norm(0.4), 400_000

    def moment(k):
        return integrate.quad(lambda x: inner.pdf(x) * float(function(np, x)) ** k, -10, 10, points=breaks)[0]

    assert [marginal.mean(), marginal.var()] == pytest.approx(
        [moment(1), moment(2) - moment(1) ** 2], abs=1e-7
    )
    values = np.sort(function(np, inner.ppf((np.arange(count) + 0.5) / count)).astype(float))
    x = np.quantile(values, LEVELS, method="inverted_cdf")
    up_to, below = (np.searchsorted(values, x, side) / count for side in ("right", "left"))
    tolerance = len(breaks) * 4 / count
    np.testing.assert_allclose([marginal.cdf(x), 1 - marginal.sf(x)], [up_to, up_to], atol=tolerance)
    np.testing.assert_allclose(marginal.point_mass(x), up_to - below, atol=tolerance)
    least, most = np.quantile(values, [LEVELS - tolerance, LEVELS + tolerance])
    assert ((least <= marginal.ppf(LEVELS)) & (marginal.ppf(LEVELS) <= most)).all()


def test_the_density_of_a_folded_normal():
    size = marginal_of(lambda: pt.abs(pm.Normal("x", 0.7, shape=5).mean()))
    truth, x = stats.foldnorm(0.7 * 5**0.5, scale=5**-0.5), np.array([1e-3, 0.5, 2])
    assert not size.has_atoms
    np.testing.assert_allclose(size.pdf(x), truth.pdf(x), rtol=1e-7)


def test_a_probability_from_a_large_normal_block():
    p = marginal_of(lambda: pm.math.invlogit(pm.Normal("x", np.arange(6.0) - 3, 1.5)))
    np.testing.assert_allclose(p.ppf(0.9), special.expit(stats.norm.ppf(0.9, np.arange(6.0) - 3, 1.5)))
    assert p.mean()[0] == pytest.approx(stats.norm(-3, 1.5).expect(special.expit), rel=1e-6)


def test_a_moment_that_does_not_exist_is_not_made_up():
    assert not np.isfinite(marginal_of(lambda: 1 / pm.Normal("x", 0.2, shape=5).sum()).mean())


def test_a_u_shaped_posterior():
    with pm.Model() as model:
        p = pm.Beta("p", 0.02, 0.03)
        pm.Potential("tilt", pt.log(2 - p))
    p = bp.exact(model)["p"]
    x = np.array([1e-40, 1e-5, 0.5, 1 - 1e-9])
    expected = (2 * stats.beta.cdf(x, 0.02, 0.03) - 0.4 * stats.beta.cdf(x, 1.02, 0.03)) / 1.6
    np.testing.assert_allclose(p.cdf(x), expected, atol=5e-5)


def test_intervals_of_one_element_are_plain_floats():
    theta = bp.exact(bp.coin_toss(7, 10))["theta"]
    assert {type(end) for end in (*theta.interval(), *theta.hdi())} == {float}


def test_the_difference_between_two_of_many_groups():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=10)
        pm.Deterministic("beats_first", p[:4] > p[0])
        pm.Binomial("y", 100, p, observed=np.arange(30, 40))
    expected = stats.beta(31, 71).expect(stats.beta(34, 68).sf)
    assert bp.exact(model)["beats_first"].mean()[[0, 3]] == pytest.approx([0, expected], abs=5e-5)


def test_a_choice_among_several_variables_is_declined():
    with pytest.raises(bp.NoExactPosterior, match="`f` has no exact marginal.*`sample`"):
        marginal_of(lambda: pt.argmax(pm.Beta("p", 30, 70, shape=3)))


def test_a_kinked_function_has_its_moments_beside_a_faint_and_wide_component():
    chances, scales = np.array([1 - 1e-7, 1e-7]), np.array([1e-3, 30.0])
    with pm.Model() as model:
        wide = pm.Bernoulli("wide", chances[1])
        x = pm.Logistic("x", 1, pt.as_tensor(scales)[wide])
        pm.Deterministic("size", pt.abs(x))
    size = bp.exact(model)["size"]
    mean = chances @ (2 * scales * np.logaddexp(0, 1 / scales) - 1)
    variance = chances @ (1 + np.pi**2 / 3 * scales**2) - mean**2
    assert size.mean() == pytest.approx(mean, abs=1e-4 * variance**0.5)
    assert size.var() == pytest.approx(variance, rel=1e-3)
