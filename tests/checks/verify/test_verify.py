"""`verify` from end to end, on PyMC's real samplers."""

import copy
import logging
import runpy
from functools import partial
from pathlib import Path

import arviz as az
import matplotlib as mpl
import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.step_methods.compound import BlockedStep
from scipy import stats

import bayes_pp as bp
from bayes_pp.posterior.exact import Posterior

BOOK = sorted((Path(__file__).parents[3] / "models" / "book").glob("*.py"))
verify = partial(bp.verify, random_seed=1, time_limit=None)  # no verdict here may depend on the clock


class Direct(BlockedStep):
    """Independent draws of one untransformed variable. It counts its sweeps, as an adapting step would."""

    def __init__(self, vars, law, fail_at=None, error=None, **kwargs):
        self.vars = [pm.modelcontext(None).rvs_to_values[vars[0]]]
        self.law, self.fail_at, self.error, self.sweeps = law, fail_at, error, 0

    def step(self, point):
        self.sweeps += 1
        if self.sweeps == self.fail_at:
            raise self.error
        return point | {self.vars[0].name: np.asarray(self.rng.normal(*self.law))}, [{}]


@pytest.fixture(scope="module")
def normal():
    return bp.normal_mean([1.0, 3.0], sigma=2**0.5)  # the posterior is N(2, 1)


def global_state(model):
    loggers = {
        name: (logging.getLogger(name).level, logging.getLogger(name).handlers[:]) for name in ("", "pymc")
    }
    generators = [rv.owner.inputs[0].get_value().bit_generator.state for rv in model.free_RVs]
    settings = dict(mpl.rcParams), dict(az.rcParams), pytensor.config.mode, np.geterr()
    named = list(model.named_vars), dict(model.rvs_to_initial_values), copy.deepcopy(model.coords)
    return loggers, generators, settings, named, np.random.get_state()[1].tolist()


def test_the_coin_quietly_and_without_side_effects(capfd, caplog, recwarn):
    model = bp.coin_toss(heads=7, tosses=10)
    before = global_state(model)
    report = verify(model)
    report.plot()
    assert global_state(model) == before
    assert capfd.readouterr() == ("", "") and not caplog.records and not recwarn.list
    assert report.ok and report.verdicts == {"gibbs": "agrees", "nuts": "agrees", "metropolis": "agrees"}
    assert report.notes == [] and report.findings == ()
    assert "nutpie" in report.results["nuts"].description
    for name, draws in report.draws.items():
        assert bp.compare(draws, {"theta": stats.beta(8, 4)}).ok
        row = report.table.loc[name, "theta"]
        assert row["ess_bulk"] == pytest.approx(az.ess(draws)["theta"].item())
        assert row["r_hat"] == pytest.approx(az.rhat(draws)["theta"].item())
    assert report.summary.loc["nuts", "divergences"] == report.draws["nuts"].sample_stats.diverging.sum()


def test_pymcs_biased_categorical_sampler_disagrees():
    with pm.Model():
        x = pm.Categorical("x", [0.6, 0.3, 0.1])
        report = verify(step=pm.CategoricalGibbsMetropolis([x], proposal="proportional"))
    assert report.verdicts == {"gibbs": "agrees", "metropolis": "agrees", "custom": "disagrees"}
    assert not report.ok and report.summary.loc["custom", "r_hat"] < 1.01
    assert (report.draws["custom"].posterior["x"] == 0).mean() == pytest.approx(0.48, abs=0.03)


def test_the_spam_network():
    report = verify(bp.spam_network().to_pymc({"F": 1}))
    assert report.ok and report.verdicts == {"gibbs": "agrees", "metropolis": "agrees"}
    assert report.table.loc[("gibbs", "M"), "reference_mean"] == pytest.approx(0.872372, abs=1e-6)


def test_several_steps_one_of_which_fails(normal):
    with normal:
        steps = {
            "right": Direct([normal["mu"]], (2, 1)),
            "variance for sd": Direct([normal["mu"]], (2, 1.3**2)),
            "broken": Direct([normal["mu"]], (2, 1), 50, ZeroDivisionError("oops")),
        }
    report = verify(normal, samplers=[], step=steps)
    assert list(report.verdicts.values()) == ["agrees", "disagrees", "failed"]
    assert "too wide" in report.results["variance for sd"].reason
    assert steps["right"].sweeps == 0  # each chain had its own copy

    again = verify(normal, samplers=[], step={"right": steps["right"]})
    assert again.draws["right"].posterior.equals(report.draws["right"].posterior)
    assert len(np.unique(again.draws["right"].posterior["mu"][:, 0])) == 4


def test_an_interrupt_returns_the_draws_so_far(normal):
    with normal:
        step = Direct([normal["mu"]], (2, 1), 1501, KeyboardInterrupt())
    report = verify(normal, samplers=[], step=step)
    assert report.interrupted and not report.ok
    assert report.draws["custom"].posterior["mu"].shape == (4, 500)


def test_the_time_limit_ends_a_run_that_would_never_finish(normal):
    with normal:
        step = Direct([normal["mu"]], (2, 1))
    report = verify(normal, samplers=[], step=step, tune=10**12, time_limit=0.2, tolerance=1e-6)
    assert "of 1,000,000,000,000 steps" in report.results["custom"].advice
    assert report.verdicts["custom"] == "inconclusive" and not report.interrupted


def test_without_an_exact_answer():
    with pm.Model() as model:
        x = pm.StudentT("x", nu=8, shape=5)
        pm.Deterministic("total", x.sum())
        pm.Normal("y", pm.math.sin(x).sum() + x.prod(), 5, observed=0.3)
    report = verify(model, samplers=["gibbs", "nuts"])
    assert report.ok and report.method is None
    assert "consistent with each other" in repr(report) and "no exact posterior" in repr(report)
    posterior = report.draws["nuts"].posterior
    np.testing.assert_allclose(posterior["total"], posterior["x"].sum(axis=-1))


def test_labelled_dimensions_leave_out_the_sampler_that_pymc_cannot_build():
    import pymc.dims as pmd

    with pm.Model(coords={"group": ["a", "b"]}) as model:
        pmd.Normal("x", pmd.Normal("centre"), 3, dims="group")
    report = verify(model, samplers=["gibbs", "metropolis"])
    assert "failed" not in report.verdicts.values() and "x[b]" in repr(report)


@pytest.mark.parametrize("nuts_sampler", [None, "pymc"])
def test_nuts_is_what_pm_sample_would_run(normal, nuts_sampler):
    theirs = pm.sample(20, chains=1, model=normal, nuts_sampler=nuts_sampler, quiet=True)
    attrs = theirs["posterior"].attrs | theirs["sample_stats"].attrs
    report = verify(normal, samplers=["nuts"], nuts_sampler=nuts_sampler, target_accept=0.9)
    assert report.ok
    assert report.results["nuts"].description.lower().startswith(attrs["inference_library"])
    assert report.draws["nuts"]["posterior"].attrs["tuning_steps"] == attrs["tuning_steps"]


def test_metropolis_gets_little_work_once_the_outcome_is_settled():
    with pm.Model() as model:
        pm.Normal("x", shape=40)
    report = verify(model)
    assert report.ok and report.verdicts["metropolis"] == "inconclusive"
    assert (
        "metropolis" not in report.draws and 'samplers=["metropolis"]' in report.results["metropolis"].advice
    )


def test_a_bug_in_the_exact_posterior_is_raised(normal, monkeypatch):
    monkeypatch.setattr(Posterior, "__init__", lambda *arguments: [][0])
    with pytest.raises(IndexError):
        verify(normal)


def test_a_probability_row_in_the_users_own_table():
    with pm.Model() as model:
        parent = pm.Bernoulli("parent", 0.5)
        pm.Categorical("child", pytensor.tensor.as_tensor([[0.9, 0.1], [0.95, 0.1]])[parent], observed=1)
    with pytest.raises(ValueError, match=r"child.*1\.05"):
        verify(model)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"samplers": ["hmc"]}, "samplers must be"),
        ({"samplers": []}, "samplers must be"),
        ({"draws": 0}, "draws"),
        ({"chains": 1.5}, "chains"),
        ({"time_limit": -1}, "time_limit"),
        ({"nuts_sampler": "stan"}, "nuts_sampler"),
        ({"step": pm.Slice}, "instance"),
        ({"step": {"nuts": []}}, "cannot name"),
    ],
)
def test_bad_options(normal, options, message):
    with pytest.raises(ValueError, match=message):
        verify(normal, **options)


def test_not_a_model():
    with pytest.raises(ValueError, match="to_pymc"):
        verify(bp.spam_network())


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("path", BOOK, ids=lambda path: path.stem)
def test_every_example_of_the_book_is_ok_with_the_defaults(path, seed):
    report = bp.verify(runpy.run_path(path)["model"], random_seed=seed)
    assert report.ok, report
    if path.stem != "batting":
        assert set(report.verdicts.values()) == {"agrees"}, report
