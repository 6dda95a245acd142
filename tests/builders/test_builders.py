"""The builders' densities against SciPy's, and their refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import bayes_pp as bp


def log_density(model, **values):
    point = {}
    for rv in model.free_RVs:
        value, transform = np.asarray(values[rv.name], float), model.rvs_to_transforms[rv]
        if transform is not None:
            value = transform.forward(value, *rv.owner.inputs).eval(mode="FAST_COMPILE")
        point[model.rvs_to_values[rv].name] = value
    return model.compile_logp(jacobian=False, mode="FAST_COMPILE")(point)


@pytest.mark.parametrize("tosses", [[1, 0, 1], "HTH", ["H", "t", "h"], np.array([True, False, True])])
def test_a_sequence_of_tosses(tosses):
    expected = stats.beta(2, 3).logpdf(0.3) + np.log(0.3 * 0.7 * 0.3)
    assert log_density(bp.coin_toss(tosses, prior=(2, 3)), theta=0.3) == pytest.approx(expected)


@pytest.mark.parametrize("heads, tosses", [(7, 10), ([3, 4], [5, 6]), (pd.Series([3, 4]), 5), (0, 0)])
def test_counts_of_tosses(heads, tosses):
    expected = stats.binom(tosses, 0.3).logpmf(heads).sum()
    assert log_density(bp.coin_toss(heads, tosses), theta=0.3) == pytest.approx(expected)


def test_normal_mean_takes_standard_deviations():
    likelihood = stats.norm(0.5, [2, 3]).logpdf([1, 4]).sum()
    assert log_density(bp.normal_mean([1, 4], [2, 3]), mu=0.5) == pytest.approx(likelihood)
    with_prior = log_density(bp.normal_mean([1, 4], [2, 3], prior=(-1, 10)), mu=0.5)
    assert with_prior == pytest.approx(likelihood + stats.norm(-1, 10).logpdf(0.5))


def test_normal_mean_variance():
    expected = (
        stats.normal_inverse_gamma(-1, 4, 2, 3).logpdf(0.5, 9) + stats.norm(0.5, 3).logpdf([1, 2]).sum()
    )
    model = bp.normal_mean_variance([1, 2], prior=(-1, 4, 2, 3))
    assert log_density(model, mu=0.5, sigma2=9) == pytest.approx(expected)


def test_poisson_prior_takes_a_rate():
    expected = stats.gamma(2, scale=1 / 3).logpdf(1.5) + stats.poisson([3, 6]).logpmf([2, 7]).sum()
    assert log_density(bp.poisson_rate([2, 7], [2, 4], prior=(2, 3)), rate=1.5) == pytest.approx(expected)


def test_batting_with_and_without_a_fixed_population():
    p = [0.2, 0.4]
    shared = (stats.beta(2, 6).logpdf(p) + stats.binom([20, 9], p).logpmf([8, 1])).sum()
    assert log_density(bp.batting([8, 1], [20, 9], prior=(2, 6)), p=p) == pytest.approx(shared)
    model = bp.batting([8, 1], [20, 9])
    expected = shared + stats.expon(scale=100).logpdf(8)
    assert log_density(model, p=p, mean=0.25, concentration=8) == pytest.approx(expected)
    assert {"alpha", "beta", "y"} <= set(model.named_vars)


def test_series_are_paired_by_label():
    model = bp.batting(pd.Series({"a": 8, "b": 1}), pd.Series({"b": 3, "a": 20}))
    assert model.coords["player"] == ("a", "b")
    assert model["at_bats"].get_value().tolist() == [20, 3]


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: bp.coin_toss(12, 10), "heads cannot exceed tosses.*12 in 10"),
        (lambda: bp.coin_toss(-1, 10), "heads cannot be negative"),
        (lambda: bp.coin_toss(2.5, 10), "heads must be whole"),
        (lambda: bp.coin_toss(7), "both heads and tosses"),
        (lambda: bp.coin_toss(), "both heads and tosses"),
        (lambda: bp.coin_toss([1, 2]), r"tosses\[1\] is 2"),
        (lambda: bp.coin_toss("HXT"), "tosses must be"),
        (lambda: bp.coin_toss(1, 2, prior=(0, 1)), "alpha must be positive"),
        (lambda: bp.coin_toss(1, 2, prior=(1, 1, 1)), r"prior must be \(alpha, beta\)"),
        (lambda: bp.batting([1, None], [3, 3]), r"missing.*hits\[1\]"),
        (lambda: bp.batting(pd.Series([1, pd.NA], dtype="Int64"), 3), "missing"),
        (lambda: bp.batting(np.ma.array([1, 2], mask=[0, 1]), 3), "missing"),
        (lambda: bp.batting([1, 2], [3, 3, 3]), "equally long.*2 and 3"),
        (lambda: bp.batting([1, 4], [3, 3]), "4 in 3 at position 1"),
        (lambda: bp.batting([], []), "hits is empty"),
        (lambda: bp.batting(pd.Series({"a": 1}), pd.Series({"b": 2})), "different labels"),
        (lambda: bp.normal_mean([1, np.inf], 1), "y must be finite"),
        (lambda: bp.normal_mean([1, 2], 0), "sigma must be positive"),
        (lambda: bp.normal_mean([[1, 2]], 1), "one-dimensional"),
        (lambda: bp.normal_mean_variance([1], (0, 1, 2, -1)), "scale must be positive"),
        (lambda: bp.poisson_rate([1.5]), "y must be whole"),
        (lambda: bp.poisson_rate([1], exposure=[-2]), "exposure must be positive"),
    ],
)
def test_bad_input_is_refused_with_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


HITS = pd.Series({"a": 8, "b": 1, "c": 2})
AT_BATS = pd.Series({"c": 9, "a": 20, "b": 3})


@pytest.mark.parametrize(
    ("hits", "at_bats"),
    [
        (xr.DataArray(HITS), xr.DataArray(AT_BATS)),
        (HITS, xr.DataArray(AT_BATS)),
        (HITS.set_axis(range(3)), AT_BATS.set_axis([2, 0, 1])),
        (HITS.set_axis(range(5, 8)), AT_BATS.set_axis([7, 5, 6]).rename_axis("row")),
        (
            HITS.set_axis(pd.MultiIndex.from_tuples([(1, 2), (2, 1), (1, 1)], names=["team", "year"])),
            AT_BATS.set_axis(pd.MultiIndex.from_tuples([(1, 1), (2, 1), (1, 2)], names=["year", "team"])),
        ),
        (pl.Series([8, 1, 2]), pl.Series([20, 3, 9])),
    ],
)
def test_every_kind_of_column_is_paired_rightly(hits, at_bats):
    assert bp.batting(hits, at_bats)["at_bats"].get_value().tolist() == [20, 3, 9]


def test_other_builders_pair_by_label_too():
    assert bp.normal_mean(HITS, AT_BATS)["sigma"].get_value().tolist() == [20, 3, 9]
    assert bp.poisson_rate(HITS, AT_BATS)["exposure"].get_value().tolist() == [20, 3, 9]
    assert bp.coin_toss(HITS, AT_BATS)["tosses"].get_value().tolist() == [20, 3, 9]
    assert bp.batting(8, 20, prior=pd.Series({"beta": 5, "alpha": 2}))["alpha"].get_value() == 2
    with pytest.raises(ValueError, match="different labels"):
        bp.batting(HITS.set_axis(range(5, 8)), AT_BATS.set_axis(range(6, 9)))


def test_polars_columns():
    assert log_density(bp.coin_toss(pl.Series(["H", "T"])), theta=0.3) == pytest.approx(np.log(0.21))
    with pytest.raises(ValueError, match=r"missing.*hits\[1\]"):
        bp.batting(pl.Series([1, None]), 3)
