"""The net itself is right and finds planted faults, and the library passes it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_pp as bp
from net.__main__ import records, script
from net.brute_force import Unreliable, brute_force
from net.cases import Case, build
from net.density import Density, Simulator
from net.judging import draw_faults, posterior_faults
from net.trials import FIRST_RUN, FUNCTIONS, HANG, confirm_density


def model_of(*statements):
    return build("with pm.Model() as model:\n" + "".join(f"    {line}\n" for line in statements))


def truth_of(model, **supports):
    rng = np.random.default_rng(0)
    density = Density(model)
    return brute_force(density, density.data, supports, Simulator(model).free({}, rng, 16), rng)


def assert_within_its_error(estimate, expected, most_error):
    value, error = estimate
    assert error < most_error
    assert value == pytest.approx(expected, abs=6 * error + 1e-11 * abs(expected))


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_brute_force_finds_a_narrow_posterior_far_from_the_prior_centre(unit):
    model = model_of(
        f"mu = pm.Normal('mu', 0, {100 * unit})", f"pm.Normal('y', mu, {unit / 100}, observed={300 * unit})"
    )
    truth = truth_of(model)
    variance = 100**2 + 100**-2
    assert_within_its_error(
        truth.log_evidence(), stats.norm.logpdf(300 * unit, 0, variance**0.5 * unit), 1e-8
    )
    assert_within_its_error(truth.mean(truth.element("mu", 0) / unit), 300 * 100**2 / variance, 1e-8)


@pytest.mark.parametrize("high", [200, 200_000])
def test_brute_force_follows_a_count_into_each_regime(high):
    model = model_of(
        "z = pm.Bernoulli('z', 0.01)",
        f"n = pm.Poisson('n', pt.switch(z, {high}.0, np.float64(3)))",
        f"pm.Binomial('y', n, {2 / high}, observed=1)",
    )
    truth = truth_of(model, z=range(2), n=None)
    joint = [0.99, 0.01] * stats.poisson.pmf(1, [6 / high, 2])  # a thinned Poisson count is Poisson
    assert_within_its_error(truth.mean(truth.element("z", 0)), joint[1] / joint.sum(), 1e-3)


def test_brute_force_measures_its_error_at_a_jump():
    truth = truth_of(
        model_of("v = pm.Normal('v', shape=2)", "pm.Potential('p', pt.switch(v[0] < v[1], 0, -np.inf))")
    )
    assert_within_its_error(truth.log_evidence(), np.log(0.5), 0.01)
    assert_within_its_error(truth.mean(truth.element("v", 1)), np.pi**-0.5, 0.01)


@pytest.mark.parametrize("potential", ["v**2 / 2", "pt.log(v)", "pt.switch(v * v < 0, 0, -np.inf)"])
def test_brute_force_gives_no_answer_where_there_is_no_posterior(potential):
    with pytest.raises(Unreliable):
        truth_of(model_of("v = pm.Normal('v')", f"pm.Potential('p', {potential})"))


def test_a_small_error_in_a_posterior_is_found():
    def rate(shape):
        return model_of(f"r = pm.Gamma('r', {shape}, 1)", "pm.Poisson('y', r, observed=[2, 3, 4])")

    truth = truth_of(rate(1))
    right = bp.exact(rate(1))
    wrong = bp.exact(rate(1.01))
    assert list(posterior_faults(right, right, truth, "")) == []
    faults = " ".join(posterior_faults(wrong, wrong, truth, ""))
    assert "evidence" in faults and "mean" in faults


def test_an_atom_on_the_wrong_side_and_a_bias_in_draws_are_found():
    truth = truth_of(model_of("v = pm.Normal('v')", "pm.Deterministic('d', pt.maximum(v, 0))"))
    v = np.random.default_rng(0).normal(size=(2, 500))
    _, standard_errors = FIRST_RUN
    assert not list(draw_faults({"v": v, "d": np.maximum(v, 0)}, truth, standard_errors))
    assert list(draw_faults({"d": np.maximum(v, 1e-9)}, truth, standard_errors))
    assert list(draw_faults({"v": v + 0.3}, truth, standard_errors))


def test_a_script_builds_the_model_whose_compiled_density_the_brute_force_has():
    case = Case.of(401)
    namespace = {}
    exec(script(case, ""), namespace)
    confirm_density(namespace["model"], case.family.density, case.data, case.prior_draws)


@pytest.mark.parametrize(
    "seeds", [range(40_000, 40_200, 20), pytest.param(range(300), marks=pytest.mark.slow)]
)
def test_every_answer_is_right_and_few_are_declined(seeds):
    results = pd.DataFrame(records(list(seeds), FUNCTIONS, patience=1, share=1))
    assert results[results["outcome"] == "wrong"][["seed", "function", "detail"]].to_dict("records") == []
    judged = results[results["outcome"].isin(["answered", "declined"])]
    answered = (judged["outcome"] == "answered").groupby(judged["function"]).mean()
    assert set(answered.index) == set(FUNCTIONS)
    assert answered.min() > 0.5


@pytest.mark.parametrize(
    "seed",
    [65540, 61770, 10],
    ids=["a narrow state that makes no peak", "a nearly constant maximum", "a faint tail beyond a jump"],
)
def test_exact_is_right_on_a_rare_hard_case(seed):
    assert [row["outcome"] for row in records([seed], ["exact"], HANG, 1)] == ["answered"]
