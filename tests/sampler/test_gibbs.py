import os
import signal
import threading

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayes_pp as bp
from bayes_pp.native import compiler
from bayes_pp.sampler import race
from bayes_pp.sampler.planning import gradients, situation
from bayes_pp.sampler.steps.hamiltonian.approximation import NormalApproximation

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def hierarchy(seed=0, rows=40):
    rng = np.random.default_rng(seed)
    with pm.Model(coords={"site": ["北", "<b>", "c", "d"]}) as model:
        a = pm.Normal("a'); import os #", pm.Normal("mu"), pm.HalfNormal("s"), dims="site")
        pm.Deterministic("above", a > 0, dims="site")
        site = pm.Data("index", rng.permutation(np.arange(rows) % 4))
        pm.Normal("y", a[site], pm.HalfNormal("noise"), observed=pm.Data("data", rng.normal(size=rows)))
    return model


def assert_mean(draws, expected):
    """Within 4.5 Monte Carlo errors, which are small enough to tell a tenth of an sd."""
    x = np.asarray(draws, dtype=float)
    assert (az.ess(x) > 2000).all()
    assert (np.abs(x.mean(axis=(0, 1)) - expected) < 4.5 * az.mcse(x)).all()


def test_the_result_is_labelled_for_arviz():
    tree = bp.gibbs(hierarchy(), 200, random_seed=1)
    assert tree.posterior["above"].dims == ("chain", "draw", "site")
    assert list(tree.posterior["site"].values) == ["北", "<b>", "c", "d"]
    assert (tree.posterior["above"] == (tree.posterior["a'); import os #"] > 0)).all()
    assert len(az.summary(tree)) == 11
    assert tree.observed_data["y"].size == 40
    assert "joint normal draw" in tree.posterior.attrs["plan"]
    assert "<script" not in bp.gibbs_plan(hierarchy())._repr_html_()


def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    one, two, other = (
        bp.gibbs(hierarchy(), 3000, cores=cores, random_seed=seed) for cores, seed in [(1, 1), (2, 1), (2, 2)]
    )
    assert one.posterior.equals(two.posterior)
    assert not np.isin(one.posterior["mu"], other.posterior["mu"]).any()
    assert not np.isin(one.posterior["mu"][0], one.posterior["mu"][1]).any()


def test_new_data_give_the_draws_of_a_fresh_model_without_compiling():
    model, fresh = hierarchy(0), hierarchy(1, rows=60)
    bp.gibbs(model, 10)
    compiled = set(compiler._addresses)
    pm.set_data({name: fresh[name].get_value() for name in ("index", "data")}, model=model)
    assert bp.gibbs(model, random_seed=1).posterior.equals(bp.gibbs(fresh, random_seed=1).posterior)
    assert set(compiler._addresses) == compiled
    assert not any("import os" in source for source in compiled)


def test_var_names_and_thinning_keep_less_of_the_same_chain():
    every, thinned = (
        bp.gibbs(hierarchy(), 300 // k, thin=k, var_names="s", random_seed=1).posterior for k in (1, 3)
    )
    assert list(thinned.data_vars) == ["s"]
    assert thinned["s"].shape == (4, 100)
    np.testing.assert_array_equal(thinned["s"], every["s"][:, 2::3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must be"),
        ({"thin": 1.5}, "thin must be"),
        ({"var_names": ["y"]}, "'y' is neither"),
        ({"initvals": {"s": -1}}, "s is outside its support"),
        ({"initvals": {"t": 1}}, "t is not a free variable"),
        ({"initvals": {"s": [1, 2]}}, "does not have its shape"),
        ({"draws": 10**12}, "GB are free"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bp.gibbs(hierarchy(), **options)


IMPROPER = {
    "unused": lambda: (pm.Flat("x"), pm.Normal("z")),
    "only a sum is known": lambda: pm.Normal(
        "y", pm.Flat("x") + pm.Flat("z"), pm.HalfNormal("s"), observed=[0, 1]
    ),
    "one value for a scale": lambda: pm.Normal("y", 0, pm.HalfFlat("x"), observed=[1.0]),
    "separated": lambda: pm.Bernoulli("y", logit_p=pm.Flat("x") * np.array([-1, 1]), observed=[0, 1]),
    "growing": lambda: pm.Potential("up", pt.log1p(pm.HalfFlat("x"))),
    "empty component": lambda: pm.Normal(
        "y", pm.Flat("x", shape=2)[pm.Bernoulli("z", 0.5, shape=4)], observed=np.zeros(4)
    ),
    "impossible": lambda: pm.Potential(
        "never", pt.switch(pm.Normal("x") ** 2 + pm.Normal("z") ** 4 < -1e-9 * pm.Beta("p", 1, 1), 0, -np.inf)
    ),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_an_improper_or_impossible_model_gives_an_error_naming_the_variable(name):
    with pm.Model() as model:
        IMPROPER[name]()
    with pytest.raises(ValueError, match=r"\bx\b|never"):
        bp.gibbs(model, random_seed=1)


def test_ctrl_c_and_a_time_limit_return_the_draws_so_far():
    model, options = (
        hierarchy(),
        {"draws": 10**6, "thin": 2000, "var_names": "s", "random_seed": 1, "progressbar": False},
    )
    limited = bp.gibbs(model, **options, time_limit=0.3).posterior["s"]
    threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT)).start()
    stopped = bp.gibbs(model, **options).posterior["s"]
    both = min(limited.shape[1], stopped.shape[1])
    assert 0 < both < 10**6
    np.testing.assert_array_equal(limited[:, :both], stopped[:, :both])


def test_a_deterministic_node_does_not_freeze_the_chain():
    """The chest clinic of Lauritzen and Spiegelhalter (1988), where `either` is a logical or."""
    with pm.Model() as model:
        smoke = pm.Bernoulli("smoke", 0.5)
        tub = pm.Bernoulli("tub", pt.switch(pm.Bernoulli("asia", 0.01), 0.05, 0.01))
        lung, bronc = (
            pm.Bernoulli("lung", pt.switch(smoke, 0.1, 0.01)),
            pm.Bernoulli("bronc", pt.switch(smoke, 0.6, 0.3)),
        )
        either = pm.Bernoulli("either", tub | lung)
        pm.Bernoulli("xray", pt.switch(either, 0.98, 0.05), observed=1)
        pm.Bernoulli("dysp", pt.as_tensor([[0.1, 0.8], [0.7, 0.9]])[either, bronc], observed=1)
    assert_mean(bp.gibbs(model, 5000, random_seed=1).posterior["either"], 0.728725)


def test_a_fixed_total_does_not_freeze_the_chain():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=30)
        pm.Potential("three", pt.switch(pt.eq(z.sum(), 12), 0, -np.inf))
    assert_mean(bp.gibbs(model, 4000, random_seed=1).posterior["z"], 0.4)


@pytest.mark.parametrize("centres", [[535.0, 555.0], [0.0, 0.0]])
def test_every_chain_finds_both_components_and_keeps_the_labelling_of_the_priors(centres):
    y = np.random.default_rng(0).normal(np.repeat([535, 555], 60), 3)
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(2)), shape=120)
        mu = pm.Normal("mu", centres, 10 if centres[0] else 1000)
        pm.Normal("y", mu[z], tau=pm.Gamma("tau", 1, 1), observed=y)
    found = bp.gibbs(model, 100, chains=20, random_seed=1).posterior["mu"].values
    assert (np.abs((found if centres[0] else np.sort(found)).mean(axis=1) - [535, 555]) < 2).all()


def test_an_empty_group_has_empty_draws():
    with pm.Model() as model:
        pm.Normal("none", pm.Normal("mu", 3), shape=0)
    posterior = bp.gibbs(model, random_seed=1).posterior
    assert posterior["none"].shape == (4, 1000, 0)
    assert_mean(posterior["mu"], 3)


def test_crossed_effects_too_dense_for_one_block_still_mix(monkeypatch):
    rng = np.random.default_rng(0)
    g, h = rng.integers(0, 15, (2, 600))
    y = rng.normal(3 + rng.normal(size=15)[g] + rng.normal(size=15)[h])
    with pm.Model() as model:
        mean = pm.Normal("mu") + pm.Normal("a", shape=15)[g] + pm.Normal("b", shape=15)[h]
        pm.Normal("y", mean, observed=y)
    monkeypatch.setattr(situation, "too_dense", lambda _, law: law.normal)
    monkeypatch.setattr(gradients, "LARGEST_LEARNT", 10)
    monkeypatch.setattr(race, "MOST_ELEMENTS", 0)
    monkeypatch.setattr(
        NormalApproximation, "nanoseconds_to_transform", property(lambda a: 1e9 * (a.size > 16))
    )
    posterior = bp.gibbs(model, random_seed=1).posterior
    assert posterior.attrs["plan"].count("normal approximation") == 2
    design = np.column_stack([np.ones(600), np.eye(15)[g], np.eye(15)[h]])
    expected = np.linalg.solve(design.T @ design + np.eye(31), design.T @ y)
    assert_mean(
        np.concatenate([posterior["mu"].values[..., None], posterior["a"], posterior["b"]], -1), expected
    )


def test_the_neck_of_a_non_conjugate_funnel_gets_its_share():
    rng = np.random.default_rng(0)
    successes = rng.binomial(4, 0.5, 10)
    with pm.Model() as model:
        pm.Binomial("y", 4, logit_p=pm.Normal("effect", 0, pm.HalfNormal("s"), shape=10), observed=successes)
    s, (z, weights) = np.arange(0.0005, 6, 0.001), np.polynomial.hermite_e.hermegauss(60)
    groups = stats.binom.pmf(successes[:, None, None], 4, 1 / (1 + np.exp(-s[:, None] * z))) @ weights
    posterior = stats.norm.pdf(s) * groups.prod(axis=0)
    draws = bp.gibbs(model, 5000, random_seed=1).posterior["s"]
    assert_mean(draws, np.average(s, weights=posterior))
    assert_mean(draws < 0.05, np.average(s < 0.05, weights=posterior))


def test_the_plain_sweep_collapses_and_blocks_nothing():
    plan = bp.gibbs_plan(hierarchy(), collapse=False)
    assert not plan.collapsed
    assert sorted(plan.table["update"]) == ["Normal draw"] * 2 + ["slice sampling, element by element"] * 2


@pytest.mark.parametrize("options", [{"cores": 1}, {"cores": 2, "mp_ctx": "spawn"}])
def test_the_step_method_works_beside_nuts(options):
    with pm.Model():
        rate, x = pm.Gamma("rate", 2, 1), pm.Normal("x")
        pm.Poisson("y", rate * pt.exp(x), observed=[3, 5])
        step = bp.GibbsStep([rate]) if options["cores"] == 1 else bp.GibbsStep()
        assert step.names == ["rate"]
        tree = pm.sample(3000, tune=300, step=step, chains=2, random_seed=1, progressbar=False, **options)
    grid = np.linspace(-8, 8, 4001)
    weight = stats.norm.pdf(grid) * np.exp(8 * grid) / (1 + 2 * np.exp(grid)) ** 10
    expected = {"x": grid, "rate": 10 / (1 + 2 * np.exp(grid))}
    for name, values in expected.items():
        draws = tree.posterior[name].values
        assert abs(draws.mean() - np.average(values, weights=weight)) < 4.5 * az.mcse(draws)
