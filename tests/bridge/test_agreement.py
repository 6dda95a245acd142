from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from judge import possible_states
from zoo import ZOO

from bayes_pp.bridge.agreement import reading_mismatch
from bayes_pp.bridge.reading.read import read_model


def stacked(states):
    return {name: np.stack([state[name] for state in states]) for name in states[0]}


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    "name", ["partly_missing_vectors", "censored_and_truncated", "correlated_effects", "network"]
)
def test_a_right_reading_raises_no_alarm(name):
    model = ZOO[name]()
    graph = read_model(model)
    assert (
        reading_mismatch(model, graph, stacked(possible_states(graph, np.random.default_rng(0), 4))) is None
    )


@pytest.mark.parametrize(
    ("likelihood", "values"),
    [
        (lambda x: pm.StudentT("y", nu=x, observed=np.arange(50.0) / 25), [1e13, 1e15]),
        (lambda x: pm.Bernoulli("y", pm.math.invprobit(x), observed=[0, 1]), [8.1, 8.25, 30]),
        (lambda x: pm.BetaBinomial("y", n=9, alpha=x, beta=x, observed=np.arange(9)), [1e14]),
        (lambda x: pm.Poisson("y", x, observed=10**15), [1e15]),
    ],
)
def test_pymcs_own_rounding_raises_no_alarm(likelihood, values):
    with pm.Model() as model:
        likelihood(pm.HalfFlat("x"))
    assert reading_mismatch(model, read_model(model), {"x": np.array(values)}) is None


def regression(scale=1.0, lowest=-np.inf):
    with pm.Model() as model:
        mean = pm.Normal("mean")
        pm.Normal("y", mean, scale, observed=[1.0, 2.5])
        pm.Potential("above", pm.math.switch(mean > lowest, 0, -np.inf))
    return model


def test_a_wrong_reading_is_named():
    states = {"mean": np.array([0.5, 1.0, 1.5])}
    graph = read_model(regression())
    assert "`y`" in reading_mismatch(regression(scale=1.05), graph, states)
    assert "`above`" in reading_mismatch(regression(lowest=0.7), graph, states)
    assert "impossible" in reading_mismatch(regression(), read_model(regression(lowest=0.7)), states)
    no_prior = replace(graph, terms=tuple(term for term in graph.terms if term.origin != "mean"))
    assert "`mean`" in reading_mismatch(regression(), no_prior, states)
