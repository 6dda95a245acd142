"""What `verify` checks on every call: that there is a posterior, that we read it rightly, and its modes."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_pp as bp
from bayes_pp.checks.compare.model_reference import ModelReference

verify = partial(bp.verify, random_seed=1, time_limit=None)


@pytest.mark.parametrize("with_fit", [False, True])
def test_an_improper_posterior_is_never_ok(with_fit, tmp_path):
    """Under p(tau) = 1 / tau the likelihood stays positive as tau goes to 0, so the integral diverges."""
    with pm.Model() as model:
        tau = pm.HalfFlat("tau")
        pm.Potential("jeffreys", -pm.math.log(tau))
        pm.Normal("y", pm.Normal("theta", 0, tau, shape=4), 1, observed=[30, -20, 10, 25])
    fit = {"tau": np.ones((1, 10)), "theta": np.zeros((1, 10, 4))} if with_fit else None
    report = verify(model, fit=fit)
    assert report.outcome == "invalid" and not report.ok and set(report.verdicts.values()) == {"inconclusive"}
    assert [(found.code, found.severity) for found in report.findings] == [("improper", "error")]
    report.save(tmp_path / "report.nc")
    assert bp.load_report(tmp_path / "report.nc").findings == report.findings
    assert "tau" in report.to_html()


@pytest.mark.parametrize("with_fit", [False, True])
def test_a_misread_model_is_our_fault_and_no_samplers(with_fit, monkeypatch):
    build = ModelReference.__init__

    def misread(reference, *arguments, **options):
        """Counts the data twice."""
        build(reference, *arguments, **options)
        terms = reference.graph.terms
        reference.graph = replace(reference.graph, terms=(*terms, *[t for t in terms if t.origin == "y"]))

    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("theta", 1, 1), observed=7)
    right = {"fit": {"theta": stats.beta(8, 4).rvs((4, 1000), random_state=1)}}
    monkeypatch.setattr(ModelReference, "__init__", misread)
    report = verify(model, **(right if with_fit else {"samplers": ["metropolis"]}))
    assert report.outcome == "inconclusive" and set(report.verdicts.values()) == {"inconclusive"}
    assert "the fault is ours" in repr(report) and "`y`" in report.misreading


@pytest.mark.parametrize(
    "check",
    [
        verify,
        partial(bp.calibrate, sampler="metropolis"),
        partial(bp.geweke, transition=lambda state, *_: state),
    ],
    ids=["verify", "calibrate", "geweke"],
)
def test_a_model_that_pymc_refuses_gets_an_error_with_both_shapes(check):
    x = np.linspace(0, 1, 40)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * x, 1, observed=2 * x[:, None])
    with pytest.raises(ValueError, match=r"(?s)y.*\(40, 1\).*\(40,\)|y.*\(40,\).*\(40, 1\)"):
        check(model)


@pytest.mark.parametrize("name", [pytest.param("chain", marks=pytest.mark.slow), "draw"])
def test_names_that_xarray_reserves(name, tmp_path):
    with pm.Model(coords={"km/h": [30, 50]}) as model:
        pm.Normal(name, pm.Normal("speed", dims="km/h").sum())
    report = verify(model, samplers=["gibbs", "nuts"])
    assert report.ok
    assert report.table.loc[("nuts", name), "reference_sd"] == pytest.approx(np.sqrt(3))
    report.save(tmp_path / "report.nc")
    loaded = bp.load_report(tmp_path / "report.nc")
    assert repr(loaded) == repr(report) and "speed[30]" in repr(loaded)
    np.testing.assert_array_equal(loaded.draws["nuts"].posterior[name], report.draws["nuts"].posterior[name])
    assert verify(model, fit=loaded.draws["nuts"]).ok and loaded.plot(name).axes


@pytest.mark.slow
def test_many_statements():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        for i, y in enumerate(np.random.default_rng(0).normal(size=500)):
            pm.Normal(f"y{i}", pm.Normal(f"t{i}", mu, 1), 1, observed=y)
    report = bp.verify(model, samplers=["gibbs"], random_seed=1)
    # Each y is N(mu, 2), so mu has precision 1 + 500 / 2.
    assert report.draws["gibbs"].posterior["mu"].std() == pytest.approx(251**-0.5, rel=0.05)


def test_right_draws_of_a_doubtful_model_are_ok_and_the_model_needs_a_look(tmp_path):
    y = np.random.default_rng(0).normal(300, 20, 10)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 1), 20, observed=y)
    precision = 1 + len(y) / 400
    draws = stats.norm(y.sum() / 400 / precision, precision**-0.5).rvs((4, 1000), random_state=1)
    report = verify(model, fit={"a": draws})
    assert report.ok and "the model needs a look" in repr(report).splitlines()[0]
    assert ("prior-conflict", ("a",)) in [(found.code, found.variables) for found in report.findings]
    report.save(tmp_path / "report.nc")
    assert bp.load_report(tmp_path / "report.nc").findings == report.findings


def test_a_bug_in_the_review_is_told_and_keeps_the_verdicts(monkeypatch):
    monkeypatch.setattr("bayes_pp.checks.verify.verification.posterior_findings", lambda *arguments: 1 / 0)
    report = verify(bp.coin_toss(7, 10), fit={"theta": stats.beta(8, 4).rvs((4, 1000), random_state=1)})
    assert report.verdicts == {"fit": "agrees"} and "ZeroDivisionError" in report.notes[0]


def test_an_error_in_the_model_is_not_ok_though_the_sampler_is_right():
    x = np.linspace(0, 1, 10)
    with pm.Model() as model:
        pm.Potential("y", -((2 * x[:, None] - pm.Normal("b") * x) ** 2) / 2)
    report = verify(model, samplers=["gibbs"])
    assert report.verdicts == {"gibbs": "agrees"} and report.outcome == "invalid"
    assert report.findings[0].code == "broadcast"


@pytest.fixture(scope="module")
def two_modes():
    """Five coordinates that are all near 0 with probability 0.7, or else all near 12."""
    with pm.Model() as model:
        parts = [pm.MvNormal.dist(np.full(5, centre), np.eye(5)) for centre in (0, 12)]
        pm.Mixture("x", [0.7, 0.3], parts, initval=np.zeros(5))
    return model


def test_a_fit_that_missed_a_mode_is_told_where_it_is_and_what_it_weighs(two_modes):
    rng = np.random.default_rng(1)
    near_zero = rng.normal(size=(4, 1500, 5))
    both = near_zero + 12 * (rng.random((4, 1500, 1)) < 0.3)
    report = verify(two_modes, fit={"stuck": {"x": near_zero}, "right": {"x": both}})
    assert report.verdicts == {"stuck": "disagrees", "right": "agrees"}
    where, share = re.search(r"near ([\d.]+), which holds (\d+)%", report.results["stuck"].reason).groups()
    assert float(where) == pytest.approx(12, abs=0.5) and int(share) == 30


@pytest.mark.slow
def test_samplers_that_miss_the_same_mode_do_not_outvote_it(two_modes):
    report = verify(two_modes, samplers=["nuts", "metropolis"])
    assert report.verdicts == {"nuts": "disagrees", "metropolis": "disagrees"}
    assert "miss a mode" in repr(report)


def test_a_mixture_agrees_in_whichever_labelling_each_chain_sits():
    y = np.random.default_rng(2).normal(np.repeat([-2, 3], 40))
    with pm.Model() as model:
        pm.NormalMixture("y", w=[0.5, 0.5], mu=pm.Normal("mu", 0, 5, shape=2), sigma=1, observed=y)
    report = verify(model, samplers=["gibbs", "nuts"])
    assert report.ok and "symmetry" in [found.code for found in report.findings]
    assert "the model needs a look" in repr(report)
