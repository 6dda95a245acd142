"""Generated PyTensor graphs mean the same as expressions, through all our simplifications."""

import numpy as np
import pytensor
import pytest
from random_graphs import generated

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.graph.points import random_point


@pytest.mark.parametrize("seed", range(60))
def test_a_generated_graph_has_the_values_that_pytensor_gives_it(seed):
    rng = np.random.default_rng(seed)
    model = generated(rng)
    graph = read_model(model)
    mode = pytensor.compile.mode.Mode(linker="py", optimizer=None)
    theirs = pytensor.function(model.free_RVs, model["result"], mode=mode, on_unused_input="ignore")
    for _ in range(3):
        state = {name: random_point(v, rng, 1.0) for name, v in graph.variables.items()}
        expected = theirs(
            *[
                state[rv.name].reshape(graph.variables[rv.name].shape).astype(rv.dtype)
                for rv in model.free_RVs
            ]
        )
        ours = Evaluator(state).rows(graph.outputs["result"].expr, 9)
        np.testing.assert_allclose(ours, expected.ravel(), rtol=1e-6, atol=1e-8)
