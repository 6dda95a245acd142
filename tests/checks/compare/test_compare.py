import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from checks.compare.simulated import (
    TARGETS,
    correlated,
    detection_cases,
    false_alarm_cases,
    gaussian,
    random_walk_alarms,
    share,
)
from scipy import stats

import bayes_pp as bp
from bayes_pp.checks.compare.series import effective_size

NORMAL = stats.norm()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def against(x, reference=NORMAL):
    return bp.compare({"x": x}, {"x": reference})


@pytest.mark.parametrize("name", TARGETS)
def test_right_draws_agree(name, rng):
    result = against(correlated(rng, TARGETS[name], 0.5, 3000), TARGETS[name])
    assert result.verdict == "agrees"
    assert result.detectable_bias < 0.1


def autocorrelation_time(x):
    return x[..., 0].size / effective_size(np.moveaxis(x, -1, 0))


@pytest.mark.parametrize("rho", [-0.3, 0, 0.5, 0.95])
def test_autocorrelation_time_is_that_of_the_process_and_of_arviz(rho, rng):
    x = gaussian(rng, rho, 5000, (100,))
    tau = autocorrelation_time(x)
    # One estimate errs by at most about 15% and Geyer's truncation adds a few per cent upwards.
    assert tau.mean() == pytest.approx((1 + rho) / (1 - rho), rel=0.1)
    short = x[:, :250, :5]
    theirs = [1000 / az.ess(short[..., i], method="mean") for i in range(5)]
    assert autocorrelation_time(short) == pytest.approx(np.maximum(theirs, 0.5), rel=0.1)  # 0.5 is our floor


@pytest.mark.parametrize("repeats", [8, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", TARGETS)
def test_false_alarms_are_rare(name, repeats):
    cases = false_alarm_cases(TARGETS[name]).values()
    alarms = np.array(
        [share("disagrees", repeats, make, list(TARGETS).index(name)) * repeats for make in cases]
    )
    assert alarms.max() <= stats.binom(repeats, 0.01).ppf(0.999)
    assert alarms.sum() <= stats.binom(repeats * len(cases), 0.01).ppf(0.999)


@pytest.mark.parametrize("repeats", [20, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["normal", "exponential"])
def test_small_errors_are_detected_at_an_ess_of_4000(name, repeats):
    assert min(share("disagrees", repeats, make) for make in detection_cases(TARGETS[name]).values()) >= 0.95


def test_a_random_walk_that_has_yet_to_visit_a_heavy_tail_is_not_blamed():
    assert random_walk_alarms(TARGETS["Cauchy"], 120) <= stats.binom(120, 0.01).ppf(0.99)


def test_the_stated_detectable_bias_is_detected(rng):
    bias = against(gaussian(rng, 0.7, 1000)).detectable_bias
    rate = share("disagrees", 100, lambda rng: (gaussian(rng, 0.7, 1000) + bias, NORMAL))
    assert 0.95 - 3 * np.sqrt(0.95 * 0.05 / 100) <= rate
    assert share("disagrees", 40, lambda rng: (gaussian(rng, 0.7, 1000) + bias / 3, NORMAL)) < 0.5


def test_only_a_comparison_that_agrees_is_true(rng):
    draws = rng.normal(size=(4, 1000))
    assert against(draws, stats.norm())
    assert not against(draws + 1, stats.norm())
    assert not against(draws[:, :20], stats.norm())


def test_one_bad_element_in_a_thousand_is_named(rng):
    x = gaussian(rng, 0.2, 1000, (1000,))
    coords = {"player": [f"n{i}" for i in range(1000)]}
    draws = {"p": xr.DataArray(x, dims=("chain", "draw", "player"), coords=coords)}
    assert bp.compare(draws, {"p": NORMAL}).verdict == "agrees"
    x[..., 617] *= 1.2
    result = bp.compare(draws, {"p": NORMAL})
    assert (result.verdict, result.element, result.statistic) == ("disagrees", "p[n617]", "spread")
    assert "too widely" in result.reason and len(repr(result).splitlines()) < 20


def test_right_moments_with_the_wrong_shape(rng):
    assert against(rng.laplace(0, 0.5**0.5, (4, 1000))).verdict == "disagrees"
    assert against(rng.uniform(-(3**0.5), 3**0.5, (4, 1000))).verdict == "disagrees"


@pytest.mark.parametrize("wild", [40.0, -np.inf, np.nan])
def test_one_impossible_draw(wild, rng):
    x = rng.standard_normal((4, 1000))
    x[2, 5] = wild
    assert (against(x).verdict, against(x).statistic) == ("disagrees", "extreme value")


def test_stuck_and_short_chains_never_agree(rng):
    one_stuck = rng.standard_normal((4, 1000))
    one_stuck[0] = 0.1
    for x in (np.zeros((4, 1000)), one_stuck, np.repeat(rng.standard_normal((4, 1)), 1000, axis=1)):
        assert against(x).verdict != "agrees"
        assert against(x, x.copy()).verdict != "agrees"
        assert against(rng.standard_normal((4, 1000)), x).verdict != "agrees"
    for draws in (1, 3, 5, 20, 80):
        assert against(rng.standard_normal((4, draws))).verdict == "inconclusive"
    assert against(gaussian(rng, 0.999, 1000)).verdict == "inconclusive"


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("rare, agrees", [(0, True), (1e-4, True), (0.008, False), (0.3, False)])
def test_a_constant_chain_agrees_only_with_a_near_constant(value, rare, agrees):
    assert against(np.full((4, 1000), value), stats.bernoulli(abs(value - rare))).ok == agrees


@pytest.mark.parametrize("far", [-20, 30])
def test_a_missed_mode_of_one_per_cent_that_holds_most_of_the_variance(far, rng):
    near = stats.binom(10, 0.5)
    weights = [*0.99 * near.pmf(range(11)), 0.01]
    reference = stats.rv_discrete(values=([*range(11), far], weights))
    assert against(correlated(rng, near, 0.8, 10_000), reference).verdict != "agrees"
    assert against(reference.rvs(size=(4, 5000), random_state=rng), reference).verdict == "agrees"


def test_an_outcome_that_is_never_drawn(rng):
    reference = stats.rv_discrete(values=([0, 1, 2], [0.6, 0.37, 0.03]))
    assert against(rng.choice(2, (4, 1000), p=[0.62, 0.38]), reference).verdict == "disagrees"


@pytest.mark.parametrize(
    "target",
    [
        stats.norm(1e9, 1e-2),
        stats.norm(0, 1e-20),
        stats.norm(0, 1e30),
        stats.gamma(0.001),
        stats.beta(0.02, 0.02),
    ],
)
def test_extreme_scales(target, rng):
    assert against(target.rvs((4, 1000), random_state=rng), target).verdict == "agrees"


def test_draws_against_draws(rng):
    x, y = gaussian(rng, 0.5, 3000, (2,)) + [0, 5], gaussian(rng, 0, 5000, (2,), chains=1) + [0, 5]
    assert against(x, y).verdict == "agrees"
    assert against(x + [0, 0.2], y).element == "x[1]"
    assert against(x + [0, 0.2], y).verdict == "disagrees"
    assert against(x, y[:, :100]).verdict == "inconclusive"

    def tree(values, labels):
        return az.from_dict({"posterior": {"x": values}}, dims={"x": ["k"]}, coords={"k": labels})

    assert bp.compare(tree(x, ["a", "b"]), tree(y[..., ::-1], ["b", "a"])).verdict == "agrees"


def test_diagnostics_are_those_of_arviz(rng):
    x = gaussian(rng, 0.6, 1000)
    row = against(x).table.iloc[0]
    expected = az.rhat(x), az.ess(x), az.ess(x, method="tail", prob=(0.05, 0.95)), az.mcse(x)
    assert list(row[["r_hat", "ess_bulk", "ess_tail", "mcse_mean"]]) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("change", "reference", "statistics", "words"),
    [
        (lambda x: x + 5, NORMAL, {"mean", "location"}, "too high"),
        (lambda x: x - 500, NORMAL, {"mean", "location"}, "too low"),
        (lambda x: 3 + x / 10, NORMAL, {"mean", "location"}, "too high"),
        (lambda x: 30 * x, NORMAL, {"spread"}, "too widely"),
        (lambda x: x / 10, NORMAL, {"spread"}, "too narrowly"),
        (lambda x: x + 30, stats.cauchy(), {"location"}, "too high: its median"),
        (lambda x: 3 * x, stats.cauchy(), {"spread"}, "too widely: the middle 68%"),
        (lambda x: x + 12, stats.poisson(2), {"mean", "location"}, "too high"),
        (lambda x: np.where(x < -1.8, x[::-1].clip(-1.8), x), NORMAL, {"lower tail"}, "too seldom"),
    ],
)
def test_the_fault_that_is_named_explains_the_numbers(change, reference, statistics, words, rng):
    x, other = reference.rvs((2, 4, 3000), random_state=rng)
    for result in (against(change(x), reference), against(change(x), other)):
        assert result.verdict == "disagrees" and result.statistic in statistics and words in result.reason


@pytest.mark.parametrize("states", [4, 200, 2000])
def test_unordered_states_are_not_pooled(states, rng):
    jagged = np.where(np.arange(states) % 2, 1.9, 0.1) / states
    even = np.full(states, 1 / states)

    def drawn(p):
        return rng.choice(states, (4, 1000), p=p)

    for true, false in ((jagged, even), (even, jagged)):
        for reference in (stats.rv_discrete(values=(range(states), true)), drawn(true)):
            assert against(drawn(true), reference).verdict == "agrees"
            assert against(drawn(false), reference).verdict == "disagrees"


def test_one_state_among_many_that_is_never_drawn(rng):
    p = np.where(np.arange(100) == 41, 0.02, 0.98 / 99)
    others = np.delete(np.arange(100), 41)
    result = against(rng.choice(others, (4, 1000)), stats.rv_discrete(values=(range(100), p)))
    assert result.verdict == "disagrees" and "is 41 too seldom" in result.reason


class SpikeAndSlab:
    """Zero with probability 0.7, and otherwise standard normal."""

    def cdf(self, x):
        return 0.3 * NORMAL.cdf(x) + 0.7 * (x >= 0)

    def ppf(self, q):
        return NORMAL.ppf(np.where(q < 0.15, q / 0.3, np.maximum((q - 0.7) / 0.3, 0.5)))

    def mean(self):
        return 0.0

    def std(self):
        return 0.3**0.5


def test_an_atom_in_a_continuous_distribution(rng):
    def drawn(slab):
        return rng.standard_normal((4, 2000)) * (rng.random((4, 2000)) < slab)

    for reference in (SpikeAndSlab(), drawn(0.3)):
        assert against(drawn(0.3), reference).verdict == "agrees"
        assert against(drawn(0.4), reference).verdict == "disagrees"
        assert against(drawn(0.3) + 1e-3, reference).verdict == "disagrees"


def test_rounding_is_no_difference(rng):
    def drawn(dtype):
        weights = rng.dirichlet(np.ones(5), (4, 1500)).astype(dtype)
        centred = weights - weights.mean(axis=-1, keepdims=True)
        tenths = rng.binomial(10, 0.3, (4, 1500))
        return {
            "first": weights[..., 0],
            "one": weights.sum(axis=-1),
            "zero": centred.sum(axis=-1) * (3 if dtype == "f8" else 1),
            "tenths": (tenths / 10 if dtype == "f8" else tenths * 0.1).astype(dtype),
        }

    single, double = drawn("f4"), drawn("f8")
    assert bp.compare(single, double).verdict == "agrees"
    assert bp.compare(single | {"tenths": single["tenths"] + 0.05}, double).verdict == "disagrees"
    piled_up = stats.beta(0.05, 0.05)
    assert against(piled_up.rvs((4, 2000), random_state=rng).astype("f4"), piled_up).verdict == "agrees"


def test_labelled_parameters_and_draws_are_matched_by_label(rng):
    means = pd.Series([0.0, 5, 9], index=["a", "b", "c"])
    x = rng.normal(means.to_numpy(), 1, (4, 1000, 3))
    draws = xr.DataArray(x, dims=("chain", "draw", "k"), coords={"k": means.index})
    assert against(draws, stats.norm(means[::-1])).verdict == "agrees"
    assert against(draws.stack(sample=("chain", "draw")), stats.norm(means[::-1])).verdict == "agrees"
    assert against(draws, stats.norm(means[::-1].to_numpy())).verdict == "disagrees"
    with pytest.raises(ValueError, match="labels do not match"):
        against(draws, draws.assign_coords(k=["a", "b", "z"]))


@pytest.mark.parametrize("repeats", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_the_draws_that_a_short_run_is_told_to_add_settle_it(repeats, rng):
    settled = 0
    for _ in range(repeats):
        short = against(gaussian(rng, 0.7, 250, (3,)))
        if short.verdict == "inconclusive":
            assert "rules out only errors above" in short.reason
            assert short.draws_needed < 4 * 900 * (1.7 / 0.3)  # four times what an ESS of 900 takes
            settled += against(gaussian(rng, 0.7, int(short.draws_needed / 4), (3,))).ok
    assert settled >= stats.binom(repeats, 0.9).ppf(0.01)


def test_tolerance_sets_what_a_run_must_detect_but_excuses_no_error(rng):
    x = rng.standard_normal((4, 10_000))
    assert bp.compare({"x": x[:, :100]}, {"x": NORMAL}, tolerance=0.5).verdict == "agrees"
    assert bp.compare({"x": x[:, :1000]}, {"x": NORMAL}, tolerance=0.05).verdict == "inconclusive"
    small = against(x - x.mean() + 0.05)
    assert small.verdict == "disagrees" and "0.05 posterior standard deviations" in small.reason


def test_names_stay_text(rng):
    result = bp.compare({"<b>\x1b[2J": rng.standard_normal((4, 9))}, {"<b>\x1b[2J": NORMAL})
    assert "<b>" not in result._repr_html_() and "\x1b" not in repr(result)


@pytest.mark.parametrize(
    "draws, reference, message",
    [
        ({"x": np.zeros((2, 9))}, {"x": NORMAL, "typo": NORMAL}, "typo"),
        ({"x": np.zeros((2, 9))}, {"y": np.zeros((2, 9))}, "cannot compare"),
        ({"x": np.zeros((2, 9, 3))}, {"x": stats.norm([0, 1])}, "shape"),
        ({"x": np.zeros((2, 9, 3))}, {"x": np.zeros((2, 9))}, "shape"),
        ({"x": np.zeros((2, 9))}, {"x": stats.norm(0, -1)}, "invalid parameters"),
        ({"x": np.zeros((2, 9, 2))}, {"x": stats.dirichlet([1, 1])}, "univariate"),
        ({"x": np.zeros((2, 0))}, {"x": NORMAL}, "empty"),
        (np.zeros((2, 9)), {"x": NORMAL}, "DataTree"),
        ({"x": np.zeros((2, 9))}, NORMAL, "reference must be"),
    ],
)
def test_bad_input(draws, reference, message):
    with pytest.raises(ValueError, match=message):
        bp.compare(draws, reference)
