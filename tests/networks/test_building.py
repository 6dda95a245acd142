import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from networks.generated import assert_same

import bayes_pp as bp

ROOTS = {"rain": {"no": 0.8, "yes": 0.2}, "hose": pd.Series({"off": 0.6, "on": 0.4})}
PARENTS = {"grass": ["rain", "hose"]}
ROWS = {
    ("yes", "on"): [0.0, 1.0],
    ("no", "off"): [1.0, 0.0],
    ("no", "on"): [0.1, 0.9],
    ("yes", "off"): [0.2, 0.8],
}
FRAME = pd.DataFrame(ROWS.values(), pd.MultiIndex.from_tuples(ROWS, names=["rain", "hose"]), ["dry", "wet"])
ARRAY = np.array([[[1.0, 0.0], [0.1, 0.9]], [[0.2, 0.8], [0.0, 1.0]]])
STATES = {"grass": ["dry", "wet"]}
LABELLED = xr.DataArray(ARRAY, [("rain", ["no", "yes"]), ("hose", ["off", "on"]), ("grass", ["dry", "wet"])])


@pytest.mark.parametrize(
    ("grass", "parents", "states"),
    [
        (ROWS, PARENTS, STATES),
        ({key: {"wet": wet, "dry": dry} for key, (dry, wet) in ROWS.items()}, PARENTS, STATES),
        (FRAME, None, None),
        (FRAME.swaplevel(), PARENTS, None),
        (FRAME.reset_index(), None, None),
        (FRAME[["wet", "dry"]], None, STATES),
        (FRAME.stack().rename_axis(["rain", "hose", "grass"]), None, None),
        (FRAME.stack().rename_axis(["rain", "hose", "grass"]).reset_index(name="p"), None, None),
        (ARRAY.reshape(4, 2), PARENTS, STATES),
        (LABELLED.isel(rain=[1, 0], grass=[1, 0]).T, PARENTS, STATES),
        (xr.DataArray(ARRAY, dims=LABELLED.dims).T, PARENTS, STATES),
        (pl.DataFrame(FRAME.reset_index().to_dict("list")), None, None),
    ],
)
def test_ways_of_writing_a_table_agree(grass, parents, states):
    net = bp.Network({"grass": grass} | ROOTS, parents, states)
    assert_same(net, bp.Network(ROOTS | {"grass": ARRAY}, PARENTS, STATES))
    assert net.query("grass")["wet"] == pytest.approx(0.8 * 0.4 * 0.9 + 0.2 * 0.6 * 0.8 + 0.2 * 0.4)


def test_a_networks_own_tables_rebuild_it(asia):
    assert_same(bp.Network({node: asia.table(node) for node in asia.nodes}), asia)


def test_whole_number_states_are_sorted():
    net = bp.Network({"a": pd.DataFrame({"a": [1, 1, 1, 0]}).value_counts(normalize=True)})
    assert list(net.query("a").items()) == [(0, pytest.approx(0.25)), (1, pytest.approx(0.75))]


def test_a_nearly_right_row_is_rescaled_and_the_input_left_alone():
    row = np.array([0.333, 0.333, 0.333])
    np.testing.assert_allclose(bp.Network({"a": row}).query("a"), 1 / 3)
    assert row.tolist() == [0.333] * 3


@pytest.mark.parametrize(
    ("tables", "parents", "message"),
    [
        ({"a": [0.5, 0.498]}, None, "table of 'a' sums to 0.998"),
        ({"a": [1.5, -0.5]}, None, "'a' holds values that are not probabilities"),
        ({"a": [np.nan, 1]}, None, "'a' holds values that are not probabilities"),
        ({"a": ["x", "y"]}, None, "'a' must hold probabilities"),
        ({"a": None}, None, "'a' has neither a table nor states"),
        ({"a": 0.3}, None, "'a' needs a probability for each state"),
        ({"a": {"x": 0.5, None: 0.5}}, None, "'a' has None or NaN as a state"),
        ([("a", "b")], None, "tables must be a dict"),
        ({}, None, "at least one node"),
        ({"a": np.eye(2), "b": np.eye(2)}, {"a": "b", "b": "a"}, "cycle: a -> b -> a"),
        ({"a": np.eye(2)}, {"a": "z"}, "parents of 'a': there is no node 'z'"),
        ({"a": [1], "b": np.eye(2)}, {"b": "a"}, r"'b' has shape \(2, 2\)"),
        ({"a": [1], "b": [[[1]]]}, {"b": ["a", "a"]}, "parent 'a' twice"),
        (ROOTS | {"grass": ROWS}, None, "name its parents"),
        (ROOTS | {"grass": ARRAY}, {"grass": {"rain", "hose"}}, "a list, not a set"),
        (ROOTS | {"grass": LABELLED.rename(grass="lawn")}, PARENTS, "'grass' has the dimensions"),
        (ROOTS | {"grass": [FRAME.iloc[0], FRAME.iloc[1, ::-1]]}, {"grass": "rain"}, "list of Series"),
        (ROOTS | {"grass": FRAME.iloc[1:]}, None, "'grass' for rain=yes, hose=on is missing"),
        (ROOTS | {"grass": FRAME.iloc[[0, 1, 2, 3, 0]]}, None, "rain=yes, hose=on appears twice"),
        (ROOTS | {"grass": FRAME.rename({"on": "On"})}, None, "'hose' has no state 'On'"),
        (ROOTS | {"grass": FRAME}, {"grass": "rain"}, "'grass' is indexed by"),
    ],
)
def test_bad_tables_are_refused_by_name(tables, parents, message):
    with pytest.raises(ValueError, match=message):
        bp.Network(tables, parents)
