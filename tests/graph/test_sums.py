"""A change from steps to series keeps the density, and leaves a banded normal block."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from judge import pymc_density

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.graph.coordinates.sums import in_summed_coordinates
from bayes_pp.graph.points import random_point

N = 200
RNG = np.random.default_rng(0)
Y = RNG.normal(size=N).cumsum()
X = RNG.normal(size=(N, 2))


def steps(name="z", shape=N):
    return pm.Normal(name, shape=shape)


def autoregression():
    return pytensor.scan(
        lambda z, last, rho, scale: 0.3 + rho * last + scale * z,
        sequences=[steps()],
        outputs_info=[pt.as_tensor(np.float64(1))],
        non_sequences=[pm.Uniform("rho", -1, 1), pm.HalfNormal("s")],
        return_updates=False,
    )


MEANS = {
    "centred": lambda: pm.Normal("z", 0, pm.HalfNormal("s"), shape=N).cumsum(),
    "with drift": lambda: (pm.HalfNormal("s") * steps() + pm.Normal("drift")).cumsum(),
    "from a start": lambda: pt.concatenate([[pm.Normal("first")], pm.HalfNormal("s") * steps()[1:]]).cumsum(),
    "uneven times": lambda: (steps() * np.linspace(-2, 3, N)).cumsum(),
    "local scales": lambda: (steps() * pm.HalfNormal("s", shape=N)).cumsum(),
    "two series": lambda: (steps(shape=(N, 2)) * pm.HalfNormal("s", shape=2)).cumsum(axis=0).sum(axis=1),
    "local trend": lambda: (steps("slope").cumsum() * pm.HalfNormal("s") + steps()).cumsum(),
    "backwards": lambda: steps()[::-1].cumsum()[::-1],
    "regression": lambda: (X @ steps(shape=2)).cumsum(),
    "autoregression": autoregression,
}


@pytest.fixture(scope="module", params=MEANS)
def changed(request):
    with pm.Model() as model:
        pm.Normal("y", pm.Deterministic("mean", MEANS[request.param]()), observed=Y)
    graph = read_model(model)
    return model, graph, in_summed_coordinates(graph)[0]


def test_the_density_is_pymcs_times_the_jacobian(changed):
    model, graph, summed = changed
    rng = np.random.default_rng(1)
    state = {name: random_point(v, rng, 0.5) for name, v in summed.variables.items()}
    new = [name for name in summed.variables if name not in graph.variables]
    old = [name for name in graph.variables if name not in summed.variables]

    def original(state):
        return {
            name: Evaluator(state).rows(summed.outputs[name].expr, v.size)
            for name, v in graph.variables.items()
        }

    log_jacobian = 0.0
    if new:
        at = original(state)
        moved = [original(state | {name: state[name] + np.eye(state[name].size)}) for name in new]
        slopes = [
            [np.broadcast_to(x[k] - at[k], (state[name].size, at[k].size)) for k in old]
            for name, x in zip(new, moved, strict=True)
        ]
        log_jacobian = np.linalg.slogdet(np.block(slopes))[1]
    expected = pymc_density(model, graph)(original(state)) + log_jacobian
    assert summed.log_density(state) == pytest.approx(expected, rel=1e-9)
    mean = Evaluator(original(state))(graph.outputs["mean"].expr)
    np.testing.assert_allclose(Evaluator(state)(summed.outputs["mean"].expr), mean, atol=1e-9)


def test_the_normal_variables_form_one_sparse_block(changed):
    *_, summed = changed
    block = next(candidates(summed))
    unbounded = {name for name, v in summed.variables.items() if v.ranges_over(-np.inf, np.inf)}
    assert {v.name for v in block.variables} == unbounded
    assert block.pattern.length < N**2 / 10  # a dense block would have N² / 2 entries
