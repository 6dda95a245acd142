"""Generated PyTensor graphs mean the same as expressions, through all our simplifications."""

import numpy as np
import pytensor
import pytest
from random_graphs import generated

from bayes_pp.bridge.reading.foreign import Foreign
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.derivatives import gradient
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Const
from bayes_pp.graph.points import random_point

SEEDS = [*range(40), *[pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 400)]]
STEP = 1e-6


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_graph_has_the_values_and_slopes_that_pytensor_gives_it(seed):
    rng = np.random.default_rng(seed)
    model = generated(rng)
    graph = read_model(model)
    mode = pytensor.compile.mode.Mode(linker="py", optimizer=None)
    function = pytensor.function(model.free_RVs, model["result"], mode=mode, on_unused_input="ignore")

    def arrays(state):
        return [
            state[rv.name].reshape(graph.variables[rv.name].shape).astype(rv.dtype) for rv in model.free_RVs
        ]

    def theirs(state):
        return function(*arrays(state)).ravel()

    def their_slope(state, direction):
        total = model["result"].ravel() @ weights
        gradients = pytensor.grad(total, [model[name] for name in direction], disconnected_inputs="ignore")
        at = pytensor.function(model.free_RVs, gradients, mode=mode, on_unused_input="ignore")
        return sum(g.ravel() @ d for g, d in zip(at(*arrays(state)), direction.values(), strict=True))

    result = graph.outputs["result"].expr
    weights = rng.normal(size=9)
    slopes = gradient(result, Const(weights), 9, [graph.variables[name].unknown for name in "xgp"])
    for _ in range(3):
        state = {name: random_point(v, rng, 1.0) for name, v in graph.variables.items()}
        value = Evaluator(state)
        np.testing.assert_allclose(value.rows(result, 9), theirs(state), rtol=1e-6, atol=1e-8)
        direction = {name: rng.normal(size=state[name].size) for name in slopes}
        up, down = (
            theirs(state | {name: state[name] + h * direction[name] for name in slopes})
            for h in (STEP, -STEP)
        )
        ours = sum(value.rows(slopes[name], d.size) @ d for name, d in direction.items())
        expected = weights @ (up - down) / (2 * STEP)
        if ours != pytest.approx(expected, rel=1e-4, abs=1e-5):
            # PyTensor counts every element of a tied maximum, and so does a part that is left to it.
            assert any(isinstance(getattr(node, "function", None), Foreign) for node in result.walk())
            assert ours == pytest.approx(their_slope(state, direction))
