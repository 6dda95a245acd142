"""Real networks, against pgmpy's reader and its variable elimination."""

import gzip
import warnings

import numpy as np
import pytest
from networks.generated import assert_same

import bayes_pp as bp

QUICK = ["asia", "child", "alarm"]
OTHERS = "cancer earthquake survey sachs insurance hailfinder hepar2 win95pts andes pigs water".split()  # noqa: SIM905


def pgmpy_model(path):
    from pgmpy.readwrite import BIFReader

    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        return BIFReader(string=file.read()).get_model()


def assert_marginals_equal_pgmpys(path):
    from pgmpy.inference import VariableElimination

    net, peer = bp.read_bif(path), VariableElimination(pgmpy_model(path))
    for evidence in ({}, net.simulate(1, random_seed=0).iloc[0, -3:].to_dict()):
        for node, marginal in net.marginals(evidence).items():
            if node not in evidence:
                expected = peer.query([node], evidence, show_progress=False)
                assert marginal.index.tolist() == expected.state_names[node]
                np.testing.assert_allclose(marginal, expected.values, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)])
def test_marginals_equal_pgmpys(example_path, name):
    assert_marginals_equal_pgmpys(example_path(name))


@pytest.mark.slow
def test_marginals_of_every_reference_file_equal_pgmpys(reference_data):
    paths = sorted((reference_data / "networks").iterdir())
    assert paths
    for path in paths:
        assert_marginals_equal_pgmpys(path)


@pytest.mark.filterwarnings("ignore:The file is saved")
def test_every_reference_file_loads_and_is_saved_unchanged(reference_data, tmp_path):
    for path in (reference_data / "networks").iterdir():
        net = bp.read_bif(path)
        net.to_bif(tmp_path / path.name)
        assert_same(bp.read_bif(tmp_path / path.name), net)


def test_files_pass_through_pgmpy_and_back(asia, tmp_path):
    from pgmpy.readwrite import BIFWriter

    asia.to_bif(tmp_path / "ours.bif")
    (tmp_path / "theirs.bif").write_text(str(BIFWriter(pgmpy_model(tmp_path / "ours.bif"))))
    assert_same(bp.read_bif(tmp_path / "theirs.bif"), asia)


def test_files_pass_through_pyagrum_and_back(asia, tmp_path):
    gum = pytest.importorskip("pyagrum")
    asia.to_bif(tmp_path / "ours.bif")
    gum.saveBN(gum.loadBN(str(tmp_path / "ours.bif")), str(tmp_path / "theirs.bif"))
    for node, marginal in bp.read_bif(tmp_path / "theirs.bif").marginals({"dysp": "yes"}).items():
        np.testing.assert_allclose(marginal, asia.query(node, {"dysp": "yes"}), atol=1e-6)


def test_names_that_pass_without_a_warning_survive_in_both_peers(tmp_path):
    gum = pytest.importorskip("pyagrum")
    states = ["None", "TRUE", "0", "12", "_x", "a_1", "e5", "Table", "tables"]
    net = bp.Network({"a": dict.fromkeys(states, 1 / 9), "b": np.eye(9)}, {"b": "a"}, {"b": states})
    with warnings.catch_warnings(action="error"):
        net.to_bif(tmp_path / "net.bif")
    assert pgmpy_model(tmp_path / "net.bif").states["b"] == states
    assert list(gum.loadBN(str(tmp_path / "net.bif")).variable("b").labels()) == states


@pytest.mark.parametrize("state", ["very low", "<5", "01", "1.5", "é", "table", "a,b"])
def test_a_state_that_other_tools_may_not_keep_is_named(tmp_path, state):
    with pytest.warns(match=f"the state '{state}' of 'a'"):
        bp.Network({"a": {state: 0.5, "other": 0.5}}).to_bif(tmp_path / "net.bif")
