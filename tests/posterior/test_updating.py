"""`update` equals one fit on all the data, predictions included, or refuses."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayes_pp as bp

X1, X2 = np.array([1.0, 2, 3, 4]), np.array([11.0, 12, 13, 14])
Y1, Y2 = np.array([2.1, 3.8, 6.3, 8]), np.array([22.2, 24, 25.9, 28.1])


def fit(statements, data):
    with pm.Model() as model:
        statements(**data)
    return bp.exact(model)


def assert_same(ours, theirs, tolerance=1e-7):
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=1e-6)
    for name in [*theirs, *theirs.deterministics]:
        expected = [theirs[name].mean(), theirs[name].std()]
        np.testing.assert_allclose([ours[name].mean(), ours[name].std()], expected, rtol=tolerance, atol=1e-9)


def censored(t, c):
    rate = pm.Gamma("rate", 1, 1)
    pm.Exponential("t", rate, observed=t)
    pm.Potential("censored", -rate * pm.Data("c", c).sum() - rate)


def two_arms(a, b_data):
    mu = pm.Normal("mu", 0, 10)
    pm.Normal("a", mu, 1, observed=pm.Data("a_data", a))
    pm.Normal("b", mu, 1, observed=pm.Data("b_data", b_data))


def latent_for_each_row(x, y):
    x = pm.Data("x", x)
    pm.Normal("y", pm.Normal("true", pm.Normal("b", 0, 10) * x, 1, shape=x.shape), 0.5, observed=y)


def weibull(y):
    pm.modelcontext(None).add_coord("row", range(len(y)))
    pm.Weibull("y", 2, pm.Gamma("b", 2, 1, initval=1.5), observed=y, dims="row")


def centred(x, y):
    x = pm.Data("x", x)
    line = pm.Deterministic("line", pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * (x - x.mean()))
    pm.Normal("y", line, 1, observed=y)


def proportional(x, y):
    pm.Normal("y", pm.Deterministic("mu", pm.Normal("b", 0, 10) * pm.Data("x", x)), 1, observed=y)


def fixed_design(y):
    pm.Normal("y", pm.Normal("b", 0, 10) * np.resize(X1, len(y)), 1, observed=y)


def grouped(group, y):
    pm.Normal("y", pm.Normal("level", 0, 10, shape=3)[pm.Data("group", group)], 1, observed=y)


def logged(raw):
    pm.Normal("y", pm.Normal("mu"), 1, observed=pm.math.log(pm.Data("raw", raw)))


def uniform(y):
    pm.Uniform("y", 0, pm.Pareto("top", 3, 1), observed=y)


CASES = {
    "a Potential": (censored, {"t": [1.0, 2], "c": [5.0]}, {"t": [1.5, 0.5], "c": [20.0, 30, 4]}),
    "the Data of a second likelihood": (two_arms, {"a": X1, "b_data": X1}, {"a": X2, "b_data": Y2[:3]}),
    "a latent for each row": (latent_for_each_row, {"x": X1, "y": Y1}, {"x": X2, "y": Y2}),
    "one new row along a dimension": (weibull, {"y": X1}, {"y": [3.0]}),
    "centred in the model": (centred, {"x": X1, "y": Y1}, {"x": X2, "y": Y2}),
    "fractions after whole numbers": (proportional, {"x": [1, 2, 3, 4], "y": Y1}, {"x": [0.5], "y": [1.2]}),
    "a design that is no Data": (fixed_design, {"y": Y1}, {"y": Y1 + 1}),
    "an index": (grouped, {"group": [0, 1, 1, 0], "y": Y1}, {"group": [2, 0], "y": [5.0, 6]}),
    "observations computed from Data": (logged, {"raw": X1}, {"raw": X2}),
    "a bound that the data set": (uniform, {"y": X1}, {"y": X2}),
}


@pytest.mark.parametrize("case", CASES)
def test_update_equals_one_fit(case):
    statements, old, new = CASES[case]
    updated = fit(statements, old).update(new)
    once = fit(statements, {name: np.concatenate([old[name], new[name]]) for name in old})
    assert_same(updated, once, tolerance=1e-5)
    ours, theirs = (post.sample(3, random_seed=1, predictive=True) for post in (updated, once))
    for name, data in theirs["observed_data"].items():
        np.testing.assert_allclose(ours["observed_data"][name], data)
        assert ours["posterior_predictive"][name].shape == (1, 3, *data.shape)


def test_predictions_cover_the_old_rows_and_the_new():
    post = fit(proportional, {"x": X1, "y": Y1}).update({"x": X2, "y": Y2})
    expected = post["b"].mean() * np.append(X1, X2)
    np.testing.assert_allclose([post["mu"].mean(), post.predictive("y").mean()], [expected, expected])


@pytest.mark.parametrize("shape", [20, np.full(4, 20)], ids=["appended", "repeated"])
def test_simulated_replicates_use_the_new_data(shape):
    with pm.Model() as model:
        pm.Weibull("y", shape, pm.Gamma("b", 2, 1) * pm.Data("x", X1), observed=Y1)
    post = bp.exact(model).update({"x": X2, "y": Y2})
    replicates = post.sample(30, random_seed=1, predictive=True)["posterior_predictive"]["y"]
    np.testing.assert_allclose(replicates.mean(("chain", "draw")), np.append(Y1, Y2), rtol=0.1)


def test_data_left_out_are_repeated():
    updated = fit(proportional, {"x": X1, "y": Y1}).update({"y": Y1 + 1})
    assert_same(updated, fit(proportional, {"x": np.tile(X1, 2), "y": np.append(Y1, Y1 + 1)}))


def test_set_data_counts_for_the_new_rows_only():
    with pm.Model() as model:
        proportional(X1, Y1)
        post = bp.exact(model)
        pm.set_data({"x": X2})
    assert_same(post.update({"y": Y2}), fit(proportional, {"x": np.append(X1, X2), "y": np.append(Y1, Y2)}))


def test_toss_by_toss_equals_all_at_once():
    post = bp.exact(bp.coin_toss([1], prior=(2, 3)))
    for toss in [0, 1, 1, [1, 0, 1]]:
        post = post.update({"y": toss})
    assert post["theta"].cdf(0.4) == pytest.approx(stats.beta.cdf(0.4, 7, 5))
    assert post.log_evidence == pytest.approx(special.betaln(7, 5) - special.betaln(2, 3))


def test_single_numbers_become_rows():
    model = bp.coin_toss(7, 10)
    post = bp.exact(model).update({"y": 3, "tosses": 5}).update({"y": 0, "tosses": 2})
    assert post["theta"].mean() == pytest.approx(11 / 19)
    np.testing.assert_allclose(post.predictive("y").mean(), 11 / 19 * np.array([10, 5, 2]))
    assert bp.exact(model)["theta"].mean() == pytest.approx(8 / 12)  # the model is as it was


def test_a_mean_and_variance():
    prior = (0.5, 2, 3, 1.5)
    steps = bp.exact(bp.normal_mean_variance([1.0, 2], prior)).update({"y": [3.0, -1, 0.5, 4, 2, 2]})
    assert_same(steps, bp.exact(bp.normal_mean_variance([1.0, 2, 3, -1, 0.5, 4, 2, 2], prior)), 1e-11)


def players():
    with pm.Model(coords={"player": ["A", "B", "C"]}) as model:
        at_bats = pm.Data("at_bats", [10, 10, 10], dims="player")
        pm.Binomial("y", at_bats, pm.Beta("p", 1, 1, dims="player"), observed=[1, 5, 9], dims="player")
    return bp.exact(model)


def test_the_same_units_are_matched_by_label():
    hits, at_bats = pd.Series({"C": 0, "A": 4, "B": 2}), pd.Series({"B": 8, "C": 3, "A": 5})
    np.testing.assert_allclose(
        players().update({"y": hits, "at_bats": at_bats})["p"].mean(), [6 / 17, 0.4, 2 / 3]
    )


def test_new_labels_are_new_units():
    hits, at_bats = pd.Series({"D": 0, "E": 4, "F": 1}), pd.Series({"F": 2, "E": 6, "D": 3})
    means = players().update({"y": hits, "at_bats": at_bats}).summary()["mean"]
    assert means[["p[A]", "p[D]", "p[E]", "p[F]"]].tolist() == pytest.approx([2 / 12, 1 / 5, 5 / 8, 2 / 4])


def test_new_rows_are_matched_with_each_other():
    x, y = pd.Series(X2, index=list("pqrs")), pd.Series(Y2, index=list("pqrs"))
    post = fit(proportional, {"x": X1, "y": Y1})
    assert_same(post.update({"x": x, "y": y[::-1]}), post.update({"x": X2, "y": Y2}))


def prior_in_data(y):
    pm.Normal("y", pm.Normal("mu", pm.Data("centre", 0.0)), 1, observed=y)


def prediction_in_data(y):
    mu = pm.Normal("mu")
    pm.Deterministic("later", mu * pm.Data("times", X1))
    pm.Normal("y", mu, 1, observed=y)


def centred_beside_a_constant(y):
    x = pm.Data("x", X1)
    pm.Normal("y", pm.Normal("a") * X2 + pm.Normal("b") * (x - x.mean()), 1, observed=y)


def fixed_noise_for_each_row(y):
    pm.Normal("y", pm.Normal("b") * pm.Data("x", X1) + pm.Normal("noise", shape=4), 1, observed=y)


def walk(y):
    pm.GaussianRandomWalk("y", sigma=pm.HalfNormal("s"), init_dist=pm.Normal.dist(), observed=y)


@pytest.mark.parametrize(
    ("statements", "new", "reason"),
    [
        (prior_in_data, {"y": Y2, "centre": 5.0}, "prior `mu` reads `centre`"),
        (prior_in_data, {"y": np.ma.masked_equal([3.0, -999], -999)}, "missing values"),
        (prior_in_data, {"y": [3.0, np.nan]}, "missing values"),
        (prior_in_data, {"heads": 1}, "observed variable"),
        (prior_in_data, {"y": Y2, "heads": 1}, "`heads`: not an observed variable"),
        (prediction_in_data, {"y": Y2, "times": X2}, "`times` would not change"),
        (centred_beside_a_constant, {"y": Y2, "x": X2}, "row of `y` depends on other rows"),
        (fixed_noise_for_each_row, {"y": Y2, "x": X2}, "`noise` has one element for each earlier row"),
        (fixed_design, {"y": [3.0]}, r"`y` \(1,\).*\(4,\)"),
        (walk, {"y": Y2}, "row of `y` depends on other rows"),
        (lambda y: latent_for_each_row(X1, y), {"y": Y2}, "pass `x` too"),
        (lambda y: pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=3), {"y": 12}, "at most 10"),
        (lambda y: pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=[3]), {"y": [2.5]}, "whole number"),
    ],
)
def test_what_is_unclear_or_impossible_is_refused(statements, new, reason):
    post = fit(statements, {"y": Y1})
    with pytest.raises(ValueError, match=reason):
        post.update(new)
