"""Both sweeps against PyMC's own samplers and density, over the zoo."""

import numpy as np
import pymc as pm
import pytest
from zoo import ZOO

import bayes_pp as bp

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")

QUICK = ["correlated_effects", "missing_values", "own_distributions"]
# PyMC's samplers stop with an error on these two: an index proposed out of range, and a bad initial energy.
BEYOND_PYMC = ["nested_indices", "latent_bounds"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in ZOO if n not in BEYOND_PYMC],
)
def test_the_collapsed_and_the_plain_sweep_agree_with_pymc(name):
    model = ZOO[name]()
    names = [rv.name for rv in model.free_RVs]
    options = {"random_seed": 1, "progressbar": False, "var_names": names}
    # NUTS diverges on a centred funnel. The rewrite is held against PyMC's density in its own tests.
    for_nuts = bp.rewrite(model)
    caution = {"target_accept": 0.98} if model.continuous_value_vars else {}
    # PyMC moves integers by Metropolis steps, which need far more draws.
    draws = 100_000 if model.discrete_value_vars else 25_000
    theirs = pm.sample(
        draws, model=for_nuts, chains=2, cores=1, compute_convergence_checks=False, **caution, **options
    )
    for collapse in (True, False):
        ours = bp.gibbs(model, 5000, thin=1 if collapse else 10, collapse=collapse, **options)
        assert bp.compare(ours, theirs).verdict == "agrees"


@pytest.mark.parametrize("name", ["correlated_effects", "time_series", "only_pytensor_can"])
def test_the_recorded_log_density_is_pymcs(name):
    assert_lp_is_pymcs(ZOO[name]())


@pytest.mark.parametrize("size", [1, 8, 50])
def test_the_log_density_that_a_step_had_at_hand_is_pymcs(size):
    with pm.Model() as model:
        rate = pm.LogNormal("rate", 0, pm.Uniform("s", 0.2, 2) if size > 8 else 1, shape=size)
        pm.NegativeBinomial("y", mu=rate, alpha=pm.HalfNormal("alpha"), observed=np.arange(size) % 4)
    assert_lp_is_pymcs(model)


def assert_lp_is_pymcs(model):
    from bayes_pp.bridge.density import LogDensity

    tree = bp.gibbs(model, 5, tune=20, chains=1, random_seed=1)
    values = {rv.name: tree.posterior[rv.name].values[0] for rv in model.free_RVs}
    factors = LogDensity(model).pointwise_many(values).values()
    expected = sum(factor.reshape(5, -1).sum(axis=1) for factor in factors)
    np.testing.assert_allclose(tree.sample_stats["lp"][0], expected, rtol=1e-9)
