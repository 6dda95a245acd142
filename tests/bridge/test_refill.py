"""A model copied with its own contents is the same model."""

import numpy as np
import pytest
from zoo import ZOO

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.bridge.refill import Contents, refilled
from bayes_pp.graph.points import random_point


@pytest.mark.parametrize("name", ZOO)
def test_a_copy_has_the_same_density_and_outputs(name):
    model = ZOO[name]()
    original, copy = read_model(model), read_model(refilled(model, Contents.of(model)))
    rng = np.random.default_rng(0)
    state = {key: random_point(variable, rng, spread=0.5) for key, variable in original.variables.items()}
    assert copy.log_density(state) == pytest.approx(original.log_density(state))
    assert {key: t.shape for key, t in copy.outputs.items()} == {
        key: t.shape for key, t in original.outputs.items()
    }
