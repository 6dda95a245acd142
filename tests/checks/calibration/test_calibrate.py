"""By algebra, mu ~ N(0, 1) and y ~ N(mu, 1) give N(sum y / (n + 1), 1 / (n + 1))."""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import signal

import bayes_pp as bp

calibrate = functools.partial(bp.calibrate, random_seed=1, progressbar=False)


def normal_model(n=10, name="mu"):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal(name, 0, 1, initval=0.1), 1, observed=np.zeros(n))
    return model


def conjugate(shift=0.0, width=1.0, rho=0.0, use=slice(None), draws=100):
    def sampler(observed, rng):
        y = observed["y"][use]
        noise = rng.normal(size=draws)
        noise[1:] *= np.sqrt(1 - rho**2)
        z = signal.lfilter([1], [1, -rho], noise)
        return {"mu": y.sum() / (len(y) + 1) + (shift + width * z) / np.sqrt(len(y) + 1)}

    return sampler


@pytest.fixture(scope="module")
def model():
    return normal_model()


def test_a_correct_sampler_agrees_on_a_thousand_replicates(model):
    result = calibrate(model, conjugate())
    assert (result.verdict, result.replicates, len(result.failures)) == ("agrees", 1000, 0)
    assert result.ranks.shape == (1000, 13)


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ({"shift": 0.4}, "draws are too high"),
        ({"shift": -0.4}, "draws are too low"),
        ({"width": 0.7}, "draws are too narrow"),
        ({"width": 1.5}, "draws are too wide"),
    ],
)
def test_the_shape_of_the_ranks_names_the_fault(model, fault, finding):
    result = calibrate(model, conjugate(**fault), replicates=300)
    assert result.verdict == "disagrees"
    assert result.table.finding["mu"] == finding


def test_only_the_likelihood_sees_a_sampler_that_returns_the_prior(model):
    result = calibrate(model, conjugate(use=slice(0)), replicates=200)
    assert result.verdict == "disagrees"
    assert result.table.finding["mu"] == "uniform"
    assert result.table.finding["log likelihood of y"] == "draws fit the data too poorly"


def test_a_dropped_observation_is_named(model):
    result = calibrate(model, conjugate(use=slice(-1)))
    assert result.verdict == "disagrees"
    assert result.table.index[0] == "log likelihood of y[9]"


def test_autocorrelation_is_no_fault(model):
    assert calibrate(model, conjugate(rho=0.9, draws=2000), replicates=700).verdict == "agrees"


@pytest.mark.parametrize("rho", [0.99, 1.0])
def test_a_chain_too_slow_to_judge_is_inconclusive(model, rho):
    result = calibrate(model, conjugate(rho=rho), replicates=300)
    assert result.verdict == "inconclusive"
    assert "too few independent draws" in result.reason


def test_a_point_estimate_disagrees(model):
    assert calibrate(model, conjugate(width=0), replicates=300).verdict == "disagrees"


def test_too_few_replicates_never_agree(model):
    result = calibrate(model, conjugate(), replicates=100)
    assert result.verdict == "inconclusive"
    assert "replicates" in result.reason


@pytest.mark.parametrize(("odds", "verdict"), [(1, "agrees"), (4, "disagrees")])
def test_ties_in_a_discrete_posterior(odds, verdict):
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3)
        pm.Bernoulli("y", 0.1 + 0.8 * z, observed=1)

    def sampler(observed, rng):
        posterior_odds = odds * 3 / 7 * (9 if observed["y"] else 1 / 9)
        return {"z": rng.random(100) < posterior_odds / (1 + posterior_odds)}

    assert calibrate(model, sampler, replicates=700).verdict == verdict


def test_rounding_in_the_simulator_is_not_blamed_on_the_sampler():
    with pm.Model() as model:
        pm.Multinomial("y", 5, pm.Dirichlet("w", np.full(3, 0.05)), observed=[1, 2, 2])

    def sampler(observed, rng):
        gammas = rng.gamma(0.05 + observed["y"], size=(100, 3))
        return {"w": gammas / gammas.sum(axis=1, keepdims=True)}

    assert calibrate(model, sampler).verdict == "agrees"


def test_failures_are_counted_reported_and_reproducible(model):
    def fragile(observed, rng):
        if observed["y"][0] > 2:
            raise ZeroDivisionError("<b>large</b>")
        return {"mu": np.full(10, np.nan)} if observed["y"][0] < -2.5 else conjugate()(observed, rng)

    result = calibrate(model, fragile, replicates=700)
    expected = [i for i in range(60) if not -2.5 <= result.simulation(i)[1]["y"][0] <= 2]
    assert [i for i in result.failures.index if i < 60] == expected != []
    assert result.replicates + len(result.failures) == 700
    assert result.verdict == "inconclusive"
    assert "ZeroDivisionError" in repr(result) and "NaN" in repr(result)
    assert "&lt;b&gt;large" in result._repr_html_()


def test_every_replicate_failing_is_reported(model):
    result = calibrate(model, lambda observed, rng: 1 / 0, replicates=5)
    assert result.verdict == "inconclusive"
    assert "5 failed with ZeroDivisionError" in repr(result)


def test_an_interrupt_keeps_the_replicates_so_far(model):
    calls = iter(range(100))

    def interrupted(observed, rng):
        if next(calls) == 30:
            raise KeyboardInterrupt
        return conjugate()(observed, rng)

    result = calibrate(model, interrupted)
    assert result.replicates == 30 and result.interrupted and "interrupted" in repr(result)


@pytest.mark.parametrize(
    ("sampler", "options", "message"),
    [
        (lambda observed, rng: {"m": np.zeros(5)}, {}, "no draws of 'mu'"),
        (lambda observed, rng: {"mu": np.zeros((4, 5))}, {}, r"'mu' was returned in shape \(4, 5\)"),
        (lambda observed, rng: np.zeros(5), {}, "must return"),
        ("hmc", {}, "sampler must be"),
        (conjugate(), {"replicates": 0}, "replicates"),
        (conjugate(), {"var_names": ["y"]}, "'y' is not a free variable"),
        (conjugate(), {"quantities": {"q": lambda values: values["y"]}}, "'q' must return one number"),
    ],
)
def test_bad_calls(model, sampler, options, message):
    with pytest.raises(ValueError, match=message):
        calibrate(model, sampler, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.Potential("tilt", pm.Normal("x")), "Potential 'tilt'"),
        (lambda: pm.Normal("y", pm.Flat("x"), observed=1), "'x' cannot be simulated"),
        (lambda: pm.Normal("x", shape=2, transform=pm.distributions.transforms.ordered), "transform of 'x'"),
        (lambda: pm.Normal("x", transform=pm.distributions.transforms.log), "transform of 'x'"),
        (
            lambda: pm.CustomDist("y", pm.Normal("x"), logp=lambda y, x: -abs(y - x), observed=1.0),
            "'y' cannot",
        ),
        (lambda: pm.Normal("y", pm.Normal("x"), observed=[1, 2], total_size=9), "total_size"),
    ],
)
def test_models_that_pymc_does_not_simulate_are_refused(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=message):
        calibrate(model, conjugate())


def test_a_sampler_of_some_variables_needs_a_quantity_that_involves_the_data():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1) + pm.Normal("noise", 0, 0.6), 0.8, observed=[0.0])
    options = {"var_names": ["mu"], "replicates": 600}
    assert "ignores the data" in calibrate(model, conjugate(use=slice(0)), **options).reason
    options["quantities"] = {"square": lambda values: values["mu"] ** 2}
    blind = calibrate(model, conjugate(use=slice(0)), **options)
    assert not blind and "ignores the data" in blind.reason
    options["quantities"] = {"distance": lambda values: abs(values["mu"] - values["y"][0])}
    assert calibrate(model, conjugate(use=slice(0)), **options).verdict == "disagrees"
    assert calibrate(model, conjugate(), **options).verdict == "agrees"


def test_named_dimensions():
    with pm.Model(coords={"row": list("abc")}) as model:
        pmd.Normal("y", pmd.Normal("mu"), 1, observed=pmd.as_xtensor(np.zeros(3), dims=("row",)), dims="row")
    table = calibrate(model, conjugate(), replicates=100).table
    assert table.p_value.min() > 0.01 and "log likelihood of y[b]" in table.index
    assert calibrate(model, conjugate(shift=1), replicates=100).table.finding["mu"] == "draws are too high"


def test_the_plot_shows_the_departure_and_keeps_names_as_text():
    name = r"$\bad <i>$"
    result = calibrate(
        normal_model(2, name), lambda y, rng: {name: conjugate(shift=1)(y, rng)["mu"]}, replicates=100
    )
    figure = result.plot(name)
    [ax] = figure.axes
    assert ax.lines[-1].get_ydata().max() > ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert "<i>" not in result._repr_html_()


@pytest.fixture(params=["threads", "dask", pytest.param("processes", marks=pytest.mark.slow)])
def executor(request):
    if request.param == "dask":
        distributed = pytest.importorskip("distributed")
        options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
        with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
            yield client.get_executor()
    elif request.param == "threads":
        with ThreadPoolExecutor(3) as pool:
            yield pool
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield pool


def test_every_executor_gives_the_same_ranks(model, executor):
    here = calibrate(model, conjugate(), replicates=45)
    there = calibrate(model, conjugate(), replicates=45, executor=executor)
    pd.testing.assert_frame_equal(here.ranks, there.ranks, check_exact=True)
    assert not here.ranks.equals(calibrate(model, conjugate(), replicates=45, random_seed=2).ranks)


@pytest.mark.slow
def test_a_worker_that_dies_is_a_counted_failure(model):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = calibrate(model, lambda observed, rng: os._exit(1), replicates=20, executor=pool)
    assert len(result.failures) == 20 and "BrokenProcessPool" in repr(result)


@pytest.mark.parametrize("sampler", ["gibbs", "metropolis", pytest.param("nuts", marks=pytest.mark.slow)])
def test_named_samplers_see_each_data_set_and_leave_the_model_alone(sampler):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1, initval=2.0), observed=pm.Data("counts", np.ones(20, int)))
    result = calibrate(model, sampler, replicates=20, tune=200, draws=512)
    # Had the data stayed at ones, the likelihood's ranks would all be extreme.
    assert len(result.failures) == 0 and result.table.p_value.min() > 0.01
    assert result.table.draws["rate"] >= 7
    np.testing.assert_array_equal(model.rvs_to_values[model["y"]].eval(mode="FAST_COMPILE"), 1)
    with ThreadPoolExecutor(2) as pool:
        threaded = calibrate(model, sampler, replicates=20, tune=200, draws=512, executor=pool)
    pd.testing.assert_frame_equal(result.ranks, threaded.ranks, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["gibbs", "nuts", "metropolis"])
def test_named_samplers_agree_on_a_normal_with_unknown_variance(sampler):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), tau=pm.Gamma("tau", 3, 2), observed=np.zeros(6))
    assert calibrate(model, sampler).verdict == "agrees"


@pytest.mark.slow
@pytest.mark.parametrize(("proposal", "verdict"), [("uniform", "agrees"), ("proportional", "disagrees")])
def test_pymcs_proportional_categorical_proposal_is_biased(proposal, verdict):
    with pm.Model() as model:
        pm.Categorical("z", [0.6, 0.3, 0.1])
    step = functools.partial(pm.CategoricalGibbsMetropolis, proposal=proposal)
    assert calibrate(model, step, replicates=3000, tune=20).verdict == verdict
