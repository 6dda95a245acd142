"""`verify` takes the draws of other libraries as they come, and tells good approximations from poor."""

import numpy as np
import pymc as pm
import pytest

import bayes_pp as bp

extras = pytest.importorskip("pymc_extras")

FITS = {
    # The default optimiser only estimates the curvature, which makes even a normal posterior come out wrong.
    "laplace": lambda: extras.fit_laplace("trust-ncg", draws=4000, random_seed=1, progressbar=False),
    "pathfinder": lambda: extras.fit_pathfinder(num_draws=4000, random_seed=1, progressbar=False),
    "advi": lambda: pm.fit(20_000, random_seed=1, progressbar=False).sample(4000, random_seed=1),
}


def test_laplace_is_right_where_the_posterior_is_normal():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2, shape=2), 1, observed=[[0.3, 1.0], [1.1, 2.4]])
        fit = FITS["laplace"]()
    assert bp.verify(model, fit=fit, random_seed=1).verdicts == {"fit": "agrees"}


@pytest.mark.parametrize("method", FITS)
def test_a_normal_approximation_to_a_funnel_disagrees(method):
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.LogNormal("scale", 0, 1), shape=4)
        pm.Normal("y", effect, 2, observed=np.array([4.0, -3.0, 0.5, 6.0]))
        fit = FITS[method]()
    assert bp.verify(model, fit=fit, random_seed=1).verdicts == {"fit": "disagrees"}
