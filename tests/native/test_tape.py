"""The compiled gradient equals PyMC's, through every way in which the tape rearranges the work."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import collapse
from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.native.gradient import Differentiated
from bayes_pp.native.kernel import sequence
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer


def effects(rng, n):
    """Repeated work, short and long sums, and dense, wide and sparse products."""
    few = rng.integers(0, 5, n)
    many = rng.integers(0, n // 2, n)
    scale = pt.exp(pm.Normal("log_scale", shape=5))
    eta = (scale * pm.Normal("z", shape=5))[few] + pm.Normal("u", shape=n // 2)[many]
    eta += rng.normal(size=(n, 7)) @ pt.tanh(pm.Normal("dense", shape=7))
    eta += (rng.random((n, 40)) < 0.02) @ pm.Normal("sparse", shape=40)
    pm.Binomial("y", 3, logit_p=eta / 3, observed=rng.integers(0, 4, n))


def masked_branches(rng, n):
    """The branch that is not taken has no derivative."""
    x = pm.Normal("x", shape=n)
    pm.Potential("root", pt.switch(x > 0, -(pt.maximum(x, 1e-300) ** 1.5), -(x**2)))


def mixtures_and_slices(rng, n):
    x = pm.Normal("x", shape=n)
    pm.Potential("steps", -pt.abs(x[1:] - x[:-1]).sum() - pt.logsumexp(x) - x.max())
    pm.NormalMixture(
        "y", [0.2, 0.3, 0.5], pm.Normal("mu", shape=3), 1 + x[:3] ** 2, observed=rng.normal(size=n)
    )


@pytest.mark.parametrize("n", [12, 400])
@pytest.mark.parametrize("statements", [effects, masked_branches, mixtures_and_slices])
def test_value_and_gradient_equal_pymcs(statements, n):
    rng = np.random.default_rng(n)
    with pm.Model() as model:
        statements(rng, n)
    graph = read_model(model)
    point = {variable.name: rng.normal(size=variable.shape) for variable in graph.variables.values()}
    value, gradient = compiled_at(graph, point)

    np.testing.assert_allclose(value, model.compile_logp(mode="FAST_COMPILE")(point), rtol=1e-11)
    np.testing.assert_allclose(
        gradient, model.compile_dlogp(mode="FAST_COMPILE")(point), rtol=1e-9, atol=1e-11
    )


@pytest.mark.parametrize("levels", [(2, 3), (40, 4), (60, 25), (200, 200)])
def test_the_gradient_of_a_collapsed_density_is_that_of_the_marginal_likelihood(levels):
    rng = np.random.default_rng(0)
    y = rng.normal(size=250)
    indicators = [np.eye(count)[rng.integers(0, count, len(y))] for count in levels]
    with pm.Model() as model:
        scales = pt.exp(pm.Flat("log_scales", shape=3))
        a = pm.Normal("a", 0, scales[0], shape=levels[0])
        b = scales[1] * pm.Normal("b", shape=levels[1])
        pm.Normal("y", a[indicators[0].argmax(1)] + b[indicators[1].argmax(1)], scales[2], observed=y)
    graph = read_model(model)
    point = rng.normal(size=3) / 2
    value, gradient = compiled_at(collapse(graph, conditional(graph, ["a", "b"])), {"log_scales": point})

    parts = np.exp(2 * point)[:, None, None] * [*[z @ z.T for z in indicators], np.eye(len(y))]
    precision = np.linalg.inv(parts.sum(axis=0))
    expected = [y @ precision @ part @ precision @ y - np.trace(precision @ part) for part in parts]
    assert value == pytest.approx(stats.multivariate_normal(cov=parts.sum(axis=0)).logpdf(y), rel=1e-10)
    np.testing.assert_allclose(gradient, expected, rtol=1e-8)


def compiled_at(graph, point):
    variables = list(graph.variables.values())
    program = Program(variables)
    result = Buffer(program.values.size)
    prepare, density, gradient = Differentiated(graph.terms, variables).compile(program, result)
    both = sequence([*prepare, gradient, density])
    memory = Memory(Layout([both]))
    memory[program.values][:] = np.concatenate([values.ravel() for values in point.values()])
    return memory.run(both), memory[result].copy()
