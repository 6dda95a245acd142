"""Rotated coefficients keep the density, and leave a precision that is diagonal but for a few rows."""

import numpy as np
import pymc as pm
import pytest
from judge import pymc_density

import bayes_pp as bp
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.graph.coordinates.rotation import in_rotated_coordinates
from bayes_pp.graph.points import random_point

P = 150
COEFFICIENTS = {
    "centred": lambda: pm.Normal("b", 0, pm.HalfNormal("tau"), shape=P),
    "non-centred": lambda: pm.Normal("b", shape=P) * pm.HalfNormal("tau"),
    "about a mean": lambda: pm.Normal("b", pm.Normal("m"), pm.HalfNormal("tau"), shape=P),
}


def regression(coefficients, rows):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        mean = pm.Normal("a", shape=3)[np.arange(rows) % 3] + rng.normal(size=(rows, P)) @ coefficients()
        noise = pm.HalfNormal("s") * rng.uniform(1, 2, rows)
        pm.Normal("y", mean + pm.Normal("intercept"), noise, observed=rng.normal(size=rows))
    return model


@pytest.mark.parametrize("rows", [40, 200, 900])
@pytest.mark.parametrize("prior", COEFFICIENTS)
def test_the_density_is_pymcs_and_the_block_is_sparse(prior, rows):
    model = regression(COEFFICIENTS[prior], rows)
    graph = read_model(model)
    rotated = in_rotated_coordinates(graph)
    rng = np.random.default_rng(1)
    state = {name: random_point(v, rng, 0.5) for name, v in rotated.variables.items()}
    original = {name: Evaluator(state)(rotated.outputs[name].expr) for name in graph.variables}
    assert rotated.log_density(state) == pytest.approx(pymc_density(model, graph)(original), rel=1e-10)
    assert next(candidates(rotated)).pattern.length < P**2 / 4  # a dense block would have P² / 2 entries


@pytest.mark.parametrize(
    "coefficients",
    [
        lambda: pm.Normal("b", 0, np.linspace(1, 2, P)),
        lambda: pm.Normal("b", 0, pm.HalfNormal("tau", shape=P)),
        lambda: pm.Laplace("b", 0, 1, shape=P),
    ],
)
def test_a_prior_that_a_rotation_would_change_is_left(coefficients):
    graph = read_model(regression(coefficients, 40))
    assert in_rotated_coordinates(graph) is graph


def test_draws_come_back_in_the_models_own_coordinates():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 40))
    y = rng.normal(size=30)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("b", 0.5, 2, shape=40), observed=y)
    draws = bp.gibbs(model, 2000, chains=1, random_seed=0, progressbar=False)["posterior"]["b"].values[0]
    precision = x.T @ x + np.eye(40) / 4
    whitened = (draws - np.linalg.solve(precision, x.T @ y + 0.5 / 4)) @ np.linalg.cholesky(precision)
    standard_error = 1 / np.sqrt(len(draws))
    assert np.abs(whitened.mean(axis=0)).max() < 4.5 * standard_error
    assert np.abs(whitened.var(axis=0) - 1).max() < 4.5 * np.sqrt(2) * standard_error
