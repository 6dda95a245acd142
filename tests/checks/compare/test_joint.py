import numpy as np
import pymc as pm
import pytest
from checks.compare.simulated_joint import ERRORS, RUNS, TARGETS, detections, false_alarms, funnel
from scipy import stats

import bayes_pp as bp

SHAPE = (4, 2000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def sum_of_two():
    with pm.Model() as model:
        pm.Deterministic("d", pm.Normal("a") + pm.Normal("b"))
    return bp.exact(model)


@pytest.mark.parametrize("repeats", [2, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("target", TARGETS)
def test_false_alarms_are_rare(target, repeats):
    alarms = sum(false_alarms(target, run, repeats) for run in RUNS)
    assert alarms <= stats.binom(repeats * len(RUNS), 0.01).ppf(0.995)


@pytest.mark.parametrize("repeats", [3, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("error", ERRORS)
def test_errors_in_the_joint_law_are_detected_at_an_ess_of_4000(error, repeats):
    assert detections(error, repeats) >= 0.95 * repeats


def test_a_wrong_correlation_is_named_with_what_it_does_to_a_quantity(sum_of_two, rng):
    a, noise = rng.standard_normal((2, *SHAPE))
    draws = {"a": a, "b": 0.6 * a + 0.8 * noise}
    result = bp.compare(draws, sum_of_two, quantities={"gap": lambda v: v["a"] - v["b"]})
    assert (result.verdict, result.element) == ("disagrees", "a with b")
    assert result.joint.loc["a with b", "mean"] == pytest.approx(0.6, abs=0.03)  # four standard errors
    gap = result.joint.loc["gap"]
    assert [gap["sd"], gap["reference_sd"]] == pytest.approx([0.8**0.5, 2**0.5], rel=0.035)
    assert "`gap` is spread too narrowly" in result.reason
    assert (result.table["p_value"] > 0.01).all()


def test_a_scale_that_is_independent_of_what_it_should_scale(rng):
    right, other = (funnel(rng.standard_normal((*SHAPE, 2))) for _ in range(2))
    result = bp.compare({"v": right["v"][::-1], "x": right["x"]}, other)
    assert result.verdict == "disagrees" and "`v` and the distance of `x[0]` from its median" in result.reason


def test_a_dependence_that_only_the_log_density_shows(rng):
    with pm.Model() as model:
        dice = pm.DiscreteUniform("dice", 0, [1, 3, 5])
        pm.Potential("parity", 0.5 * (dice.sum() % 2))  # each pair of dice stays independent
    result = bp.compare({"dice": rng.integers(0, [2, 4, 6], (*SHAPE, 3))}, model)
    assert (result.verdict, result.element) == ("disagrees", "log density")


def test_a_ridge_that_is_twice_too_wide(rng):
    def ridge(width):
        a, noise = rng.standard_normal((2, *SHAPE))
        return {"a": a, "b": 100 * (a + width * noise)}

    assert bp.compare(ridge(0.001), ridge(0.001)).verdict == "agrees"
    result = bp.compare(ridge(0.002), ridge(0.001))
    assert result.verdict == "disagrees" and "narrowest direction" in result.reason


def test_a_slow_common_drift_is_not_hidden_by_elements_that_mix_well(rng):
    def drawn(repeats):
        common = np.repeat(rng.standard_normal((4, 2000 // repeats, 1)), repeats, axis=1)
        return {"x": rng.standard_normal((*SHAPE, 100)) + 0.2 * common}

    result = bp.compare(drawn(40), drawn(1))
    assert result.table["detectable_bias"].max() < 0.2
    assert result.verdict == "inconclusive" and result.joint.loc[result.element, "kind"] == "widest direction"


def test_deterministics_are_tested(sum_of_two, rng):
    a, b = rng.standard_normal((2, *SHAPE))
    assert bp.compare({"a": a, "b": b, "d": a + b}, sum_of_two).verdict == "agrees"
    assert bp.compare({"d": a + b}, sum_of_two, var_names="d").verdict == "agrees"
    result = bp.compare({"a": a, "b": b, "d": a + b + 100}, sum_of_two)
    assert (result.verdict, result.element) == ("disagrees", "d")
    assert bp.compare({"a": a, "b": b}, sum_of_two).joint.loc["d", "kind"] == "deterministic"


def test_one_wrong_element_of_a_long_deterministic(rng):
    x = np.linspace(1, 2, 500)
    with pm.Model() as model:
        pm.Deterministic("line", pm.Normal("a") * x)
    a = rng.standard_normal((4, 500))
    line = a[..., None] * x
    assert bp.compare({"a": a, "line": line}, model).verdict == "agrees"
    line[..., 301] += 1
    result = bp.compare({"a": a, "line": line}, model)
    assert (result.verdict, result.element) == ("disagrees", "line[301]")


def test_every_name_that_is_left_out_is_reported(sum_of_two, rng):
    a, b = rng.standard_normal((2, *SHAPE))
    misnamed = bp.compare({"a": a, "B": b + 9}, sum_of_two)
    assert misnamed.left_out == {
        "b": "not in the draws",
        "d": "not in the draws",
        "B": "not in the reference",
    }
    assert (misnamed.verdict, misnamed.cause) == ("inconclusive", "missing")
    part = bp.compare({"a": a}, sum_of_two)
    assert part.verdict == "agrees" and "not in the draws: `b` and `d`" in part.reason


def test_constraints_constants_and_unbounded_densities_raise_no_alarm(rng):
    y = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 30)
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), chol=pm.LKJCorr("C", n=2, eta=10), observed=y)
        effects = pm.ZeroSumNormal("effects", shape=3)
        pm.Deterministic("zero", effects.mean())
        pm.Deterministic("undefined", pm.math.log(effects[0]))
        pm.Deterministic("one", pm.Dirichlet("w", [0.05, 1, 2]).sum())
    posterior = bp.exact(model)
    draws = posterior.sample(4000, random_seed=1)["posterior"].to_dataset()
    assert bp.compare(draws, posterior).verdict == "agrees"
    assert bp.compare(draws.astype("f4"), posterior).verdict == "agrees"
    for name, wrong in (
        ("one", draws["one"].round() + 0.01),
        ("zero", draws["effects"][..., 0].drop_vars("effects_dim_0")),
    ):
        result = bp.compare(draws.assign({name: wrong}), posterior)
        assert (result.verdict, result.element) == ("disagrees", name)


@pytest.mark.parametrize(
    ("quantities", "message"),
    [
        ({"q": lambda v: v["c"]}, "asks for 'c'"),
        ({"q": lambda v: [v["a"], v["d"]]}, "one number"),
        ([len], "map names to functions"),
    ],
)
def test_bad_quantities(quantities, message, sum_of_two, rng):
    a, b = rng.standard_normal((2, 2, 20))
    with pytest.raises(ValueError, match=message):
        bp.compare({"a": a, "b": b}, sum_of_two, quantities=quantities)


def test_quantities_need_a_joint_reference(rng):
    with pytest.raises(ValueError, match="go together"):
        bp.compare({"a": rng.random((2, 20))}, {"a": stats.uniform()}, quantities={"q": lambda v: v["a"]})
