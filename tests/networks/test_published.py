"""Figures from the book, and mistakes that other tools have made in public."""

import itertools

import numpy as np
import pytest

import bayes_pp as bp


@pytest.mark.parametrize(
    ("node", "evidence", "expected"),
    [
        ("F", {"T": 1}, 0.145),
        ("F", None, 0.10225),
        ("M", {"F": 1}, 0.872372),
        ("T", {"F": 1}, 0.070905),
        ("T", {"F": 1, "M": 1}, 0.030830),
        ("T", None, 0.05),
        ("M", None, 0.10),
    ],
)
def test_spam_network(node, evidence, expected):
    assert bp.spam_network().query(node, evidence)[1] == pytest.approx(expected, abs=5e-7)


def test_the_misprinted_row_is_refused_by_name():
    with pytest.raises(ValueError, match=r"row of 'F' for T=1, M=0 sums to 1\.05"):
        bp.spam_network(as_printed=True)


def test_a_deterministic_node_freezes_nothing(asia):
    assert asia.query("either")["yes"] == pytest.approx(0.064828, abs=5e-7)
    assert asia.query("either", {"xray": "yes", "dysp": "yes"})["yes"] == pytest.approx(0.728725, abs=5e-7)


def test_dependent_parents_are_not_taken_as_independent():
    wet = [[[1, 0], [0.1, 0.9]], [[0.1, 0.9], [0.01, 0.99]]]
    net = bp.Network(
        {
            "cloudy": [0.5, 0.5],
            "sprinkler": [[0.5, 0.5], [0.9, 0.1]],
            "rain": [[0.8, 0.2], [0.2, 0.8]],
            "wet": wet,
        },
        parents={"sprinkler": "cloudy", "rain": "cloudy", "wet": ["sprinkler", "rain"]},
    )
    assert net.probability({"wet": 1}) == pytest.approx(0.6471)
    assert net.query("rain", {"wet": 1})[1] == pytest.approx(0.707928, abs=5e-7)


def test_evidence_on_a_child_reaches_its_parent():
    child = {True: {True: 0.8, False: 0.2}, False: {True: 0.2, False: 0.8}}
    net = bp.Network({"parent": {True: 0.7, False: 0.3}, "child": child}, parents={"child": "parent"})
    assert net.query("parent", {"child": True})[True] == pytest.approx(28 / 31)


def test_the_pymc_model_has_the_networks_density():
    model = bp.spam_network().to_pymc({"F": 1})
    assert [rv.name for rv in model.observed_RVs] == ["F"]
    logp = model.compile_logp(mode="FAST_COMPILE")
    found = [np.exp(logp({"T": t, "M": m})) for t, m in itertools.product([0, 1], repeat=2)]
    np.testing.assert_allclose(
        found, [0.95 * 0.9 * 0.01, 0.95 * 0.1 * 0.91, 0.05 * 0.9 * 0.1, 0.05 * 0.1 * 0.55]
    )
