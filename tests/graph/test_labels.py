import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.graph.labels import by_label, draws_tree

TEAMS = pd.Index(["a", "b", "c"], name="team")
YEARS = pd.Index([2001, 2002], name="year")
TABLE = pd.DataFrame([[1, 2], [3, 4], [5, 6]], TEAMS, YEARS)


@pytest.mark.parametrize(
    "given",
    [
        TABLE.iloc[::-1, ::-1],
        TABLE.T,
        TABLE.T.rename_axis(index=None, columns=None),
        TABLE.rename(columns=str).iloc[:, ::-1],
        TABLE.stack().iloc[::-1],
        TABLE.reset_index(drop=True),
        xr.DataArray(TABLE).isel(team=[2, 0, 1]).T,
        xr.DataArray(TABLE.to_numpy().T, dims=("year", "team")),
        TABLE.to_numpy().tolist(),
    ],
)
def test_every_form_of_a_table_is_put_in_the_models_order(given):
    np.testing.assert_array_equal(by_label(given, [TEAMS, YEARS], "x"), TABLE)


def test_a_series_lies_along_the_axis_that_has_its_labels():
    series = pd.Series({"c": 3, "a": 1, "b": 2})
    assert by_label(series, [TEAMS, YEARS], "x").tolist() == [[1], [2], [3]]


def test_without_labels_in_the_model_the_order_counts_as_in_pymc():
    shuffled = pd.Series([7, 8, 9], [2, 0, 1])
    assert by_label(shuffled, [pd.RangeIndex(3, name="y_dim_0")], "y").tolist() == [7, 8, 9]
    assert by_label(shuffled, [pd.Index([0, 1, 2], name="row")], "y").tolist() == [8, 9, 7]


@pytest.mark.parametrize(
    ("labels", "fault"),
    [("abd", "missing: 'c'; unknown: 'd'"), ("ab", "missing: 'c'"), ("abca", "repeated: 'a'")],
)
def test_labels_that_do_not_match_are_named(labels, fault):
    with pytest.raises(ValueError, match=f"the data: .*'team'.*{fault}"):
        by_label(pd.Series(1.0, list(labels)), [TEAMS], "the data")


def test_a_tree_holds_the_data_as_pymc_gives_them():
    with pm.Model(coords={"km/h": [30, 50]}) as model:
        rate = pm.Gamma("draw", 1, 1, dims="km/h")
        pm.Poisson("y", rate * pm.Data("hours", [1.0, 2.0]), observed=pm.Data("counts", [2, 3]))
    tree = draws_tree(read_model(model), {"draw": np.ones((2, 5, 2))})
    assert tree["observed_data"]["y"].dtype == model["y"].dtype
    assert {name: x.values.tolist() for name, x in tree["constant_data"].items()} == {"hours": [1, 2]}
    assert tree["posterior"]["draw"].dims == ("chain", "draw", "km_h")
    assert {"created_at", "inference_library", "sample_dims"} <= tree["posterior"].attrs.keys()
