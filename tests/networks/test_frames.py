"""Observations that have been through a CSV file, or that come from polars."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from networks.generated import assert_same

import bayes_pp as bp

LOST_BY_PANDAS = ["None", "NA", "nan", "N/A", "null", "NULL", "#N/A", "<NA>", ""]


def sensor(*states):
    """A coin, seen through a sensor with these states."""
    rows = np.random.default_rng(0).dirichlet(np.full(len(states), 5), 2)
    return bp.Network(
        {"coin": {"heads": 0.4, "tails": 0.6}, "seen": rows}, {"seen": "coin"}, {"seen": states}
    )


def through_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)), **options)


@pytest.mark.parametrize("state", LOST_BY_PANDAS)
def test_a_state_that_pandas_reads_as_a_gap_is_never_taken_for_one(state):
    net = sensor(state, "other")
    frame = net.simulate(100, random_seed=0)
    lossy = through_csv(frame)
    row = lossy[lossy["seen"].isna()].iloc[0]
    for call, given in [
        (net.fit, lossy),
        (net.predict, lossy),
        (net.probability, lossy),
        (net.marginals, row),
    ]:
        with pytest.raises(ValueError, match="'seen'.*keep_default_na=False"):
            call(given)
    assert_same(net.fit(through_csv(frame, keep_default_na=False)), net.fit(frame))


def test_the_child_network_survives_a_csv_file(example_path):
    net = bp.read_bif(example_path("child"))
    frame = net.simulate(2000, random_seed=0)
    with pytest.raises(ValueError, match="never shows the state 'None'"):
        net.fit(through_csv(frame))
    for read in through_csv(frame, keep_default_na=False), pl.read_csv(frame.to_csv(index=False).encode()):
        assert net.fit(read).query("DuctFlow")["None"] == pytest.approx(0.372, abs=4 * 0.011)  # binomial sds


def test_true_gaps_beside_such_a_state_are_gaps():
    net = sensor("None", "other")
    frames = [
        pd.DataFrame({"seen": ["other", None, "None"]}),
        pd.DataFrame({"seen": ["other", ""]}),
        pd.DataFrame({"seen": pd.Categorical(["other", None], ["None", "other"])}),
        pl.DataFrame({"seen": ["other", None]}),
    ]
    for frame in frames:
        assert net.predict(frame, "coin")["heads"][1] == pytest.approx(0.4)


@pytest.mark.parametrize(
    "states",
    [
        ("TRUE", "FALSE"),
        ("true", "False"),
        (True, False),
        ("01", "02", "10"),
        ("2", "1", "0"),
        (2, 1, 0),
        ("1.50", "1e3", "inf"),
        ("01", "x"),
        tuple(pd.interval_range(0, 2)),
    ],
    ids=str,
)
@pytest.mark.parametrize("options", [{}, {"keep_default_na": False}, {"dtype": str}], ids=str)
def test_states_that_a_reader_converts_are_found_again(states, options):
    net = sensor(*states)
    frame = net.simulate(50, random_seed=0)
    for given in frame, frame.astype(object).mask((frame.index < 5)[:, None] & (frame.columns == "seen")):
        assert_same(net.fit(through_csv(given, **options)), net.fit(given))


@pytest.mark.parametrize("states", [("1", "01"), ("1", "1.0"), ("TRUE", "true")])
def test_states_that_a_reader_merges_are_refused(states):
    net = sensor(*states)
    with pytest.raises(ValueError, match="could be any of the states .*dtype=str"):
        net.fit(through_csv(net.simulate(20, random_seed=0)))


def test_a_saved_index_and_a_table_that_lost_a_state_are_explained():
    net = sensor("None", "other")
    with pytest.raises(ValueError, match="index_col=0"):
        net.fit(pd.read_csv(io.StringIO(net.simulate(3, {"seen": "other"}).to_csv())))
    table = through_csv(pd.DataFrame({"a": ["None", "x"], "yes": [0.1, 0.2], "no": [0.9, 0.8]}))
    with pytest.raises(ValueError, match="keep_default_na=False"):
        bp.Network({"a": {"None": 0.5, "x": 0.5}, "b": table})


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["no", "yes"])])
def test_polars_frames_give_what_pandas_frames_do(asia, dtype):
    columns = {"smoke": ["yes", None, "no"], "xray": ["no", "yes", None]}
    theirs, ours = pl.DataFrame(columns).cast(dtype), pd.DataFrame(columns)
    pd.testing.assert_frame_equal(asia.predict(theirs), asia.predict(ours))
    pd.testing.assert_series_equal(asia.probability(theirs), asia.probability(ours))


def test_a_node_cannot_be_observed_twice(asia):
    with pytest.raises(ValueError, match="'xray' twice"):
        asia.marginals(pd.Series(["yes", "no"], ["xray", "xray"]))
