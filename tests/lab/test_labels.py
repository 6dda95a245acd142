"""Labelled input means the same in any order."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_pp as bp
from bayes_pp import lab

WEATHER = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], ["dry", "wet"], ["dry", "wet"])


def flat(point):
    return 0.0


@pytest.mark.parametrize(
    "matrix",
    [
        WEATHER.iloc[::-1],
        WEATHER.iloc[:, ::-1],
        WEATHER.iloc[::-1].rename_axis(index="from", columns="to"),
        WEATHER.set_axis(range(2), axis=1),
        xr.DataArray(WEATHER.iloc[::-1]),
    ],
)
def test_a_transition_matrix(matrix):
    for states in (None, ["dry", "wet"], ["wet", "dry"]):
        assert lab.FiniteChain(matrix, states=states).stationary["dry"] == pytest.approx(0.75)


def test_a_proposal_a_target_and_a_function_of_the_state():
    target = {"dry": 1, "wet": 2}
    chain = lab.metropolis_chain(target, WEATHER.iloc[::-1, ::-1])
    np.testing.assert_allclose(chain.matrix, [[0.9, 0.1], [0.05, 0.95]])
    assert lab.FiniteChain(WEATHER, pd.Series({"wet": 1, "dry": 3})).keeps_target
    with pytest.raises(ValueError, match="missing: 'wet'"):
        lab.FiniteChain(WEATHER, {"dry": 1, "damp": 3})
    assert lab.gibbs_chain(WEATHER).stationary["wet", "dry"] == pytest.approx(0.15)


def test_a_target_whose_variables_come_in_another_order():
    net = bp.spam_network()
    sweep = lab.gibbs_chain(net, evidence={"F": 1, "T": None})
    assert lab.FiniteChain(sweep.matrix, net.query(["M", "T"], {"F": 1})).keeps_target


def test_starts_and_steps():
    options = {"names": ["a", "b"], "draws": 50, "random_seed": 0}
    expected = lab.metropolis(flat, [1, 9], start=[3, 4], **options).path
    for labelled in (dict, pd.Series):
        run = lab.metropolis(flat, labelled({"b": 9, "a": 1}), start=labelled({"b": 4, "a": 3}), **options)
        np.testing.assert_array_equal(run.path, expected)
    run = lab.metropolis(flat, [1, 9], starts=pd.DataFrame({"b": [4], "a": [3]}), **options)
    np.testing.assert_array_equal(run.path, expected)
    with pytest.raises(ValueError, match="one for each coordinate"):
        lab.metropolis(flat, {"a": 1}, **options)


def test_conditionals_by_name():
    run = lab.gibbs(flat, {"y": lambda x, rng: 2, "x": lambda y, rng: 1}, draws=1)
    assert run.path[0, -1].tolist() == [1, 2]


def test_a_start_along_a_models_dimension():
    with pm.Model(coords={"town": ["a", "b"]}) as model:
        pm.Normal("level", dims="town")
    levels = pd.Series({"b": 2.0, "a": 1.0})
    for start in (levels, {"level": levels}, pd.Series({"level[1]": 2, "level[0]": 1})):
        assert lab.metropolis(model, start=start, draws=1).path[0, 0].tolist() == [1, 2]


def test_a_mixtures_components():
    mixture = lab.normal_mixture(pd.Series({"a": 1, "b": 3}), pd.Series({"b": 4, "a": 0}), 1)
    assert mixture.mean() == pytest.approx(3)
