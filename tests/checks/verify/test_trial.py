"""The rules of a trial, on samplers whose draws are simulated and whose faults are planted."""

import math
import re
from types import SimpleNamespace

import pymc as pm
import pytest
from checks.compare.simulated import gaussian

import bayes_pp as bp
from bayes_pp.bridge.samplers.sampler import OutOfTime, Sampler, SamplerRun
from bayes_pp.checks.compare.model_reference import ModelReference
from bayes_pp.checks.verify import trial
from bayes_pp.checks.verify.sampling import SamplingVerification

with pm.Model() as MODEL:
    pm.Normal("x")


class Simulated(Sampler):
    """AR(1) chains for MODEL. Each sweep takes `pace` seconds on a clock that the test keeps."""

    description = "simulated"
    now = 0.0

    def __init__(self, rho=0.0, shifts=(0,), pace=1e-6, tuned=None, error=None):
        self.rho, self.shifts, self.pace, self.tuned, self.error = rho, list(shifts), pace, tuned, error
        self.lengths = []

    def start(self, tune, sweeps, rng, deadline=math.inf):
        if self.error:
            raise self.error
        tuned = self.tuned or tune
        sweeps = int(min(sweeps, (deadline - Simulated.now) / self.pace - tuned))
        Simulated.now += self.pace * (tuned + sweeps)
        if sweeps < 1:
            raise OutOfTime
        shift = self.shifts[min(len(self.lengths), len(self.shifts) - 1)]
        self.lengths.append(sweeps)
        return SamplerRun({"x": gaussian(rng, self.rho, sweeps) + shift}, sweeps, tuned, self.pace)


def report_on(exact=True, time_limit=3000, seed=0, **samplers):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "time", SimpleNamespace(monotonic=lambda: Simulated.now))
        patch.setattr(SamplingVerification, "_sampler", lambda self, name, job: samplers[name])
        if not exact:
            patch.setattr(ModelReference, "exact", None)
        names = [name for name in samplers if name != "custom"]
        step = [] if "custom" in samplers else None
        return bp.verify(MODEL, samplers=names, step=step, time_limit=time_limit, random_seed=seed)


def test_a_slow_chain_is_lengthened_until_it_agrees():
    slow = Simulated(rho=0.95)
    assert report_on(nuts=slow).ok
    assert len(slow.lengths) > 1 and slow.lengths == sorted(slow.lengths)


def test_a_hopeless_run_is_given_up_with_the_time_it_would_need():
    slow = Simulated(rho=0.98, pace=1.0)
    report = report_on(nuts=slow)
    assert report.outcome == "inconclusive" and slow.lengths == [1000]
    assert "time_limit=" in report.results["nuts"].advice


@pytest.mark.parametrize("rho", [0.8, 0.95])
def test_a_suggested_time_limit_is_enough_and_not_absurd(rho):
    # A verdict takes an ESS near 1,000, and AR(1) chains need (1 + rho) / (1 - rho) draws for each.
    ideal = 1000 + 1000 * (1 + rho) / (1 - rho) / 4
    enough = []
    for seed in range(10):
        first = report_on(time_limit=1500, seed=seed, nuts=Simulated(rho, pace=1.0))
        limit = float(re.search(r"time_limit=(\d+)", first.results["nuts"].advice)[1])
        assert limit < 15 * ideal
        enough.append(report_on(time_limit=limit, seed=100 + seed, nuts=Simulated(rho, pace=1.0)).ok)
    assert sum(enough) >= 9


def test_no_time_limit_is_made_up_from_a_run_that_cannot_tell():
    advice = report_on(time_limit=1010, nuts=Simulated(0.9, pace=1.0)).results["nuts"].advice
    assert not re.search(r"time_limit=\d", advice)


def test_a_disagreement_needs_a_fresh_run():
    assert report_on(nuts=Simulated(shifts=[0.3])).verdicts == {"nuts": "disagrees"}
    fluke = report_on(nuts=Simulated(shifts=[0.3, 0]))
    assert fluke.ok and "was rejected" in fluke.results["nuts"].reason


def test_chains_that_had_no_time_to_warm_up_are_not_blamed():
    assert report_on(nuts=Simulated(shifts=[1], tuned=20, pace=1.0)).verdicts == {"nuts": "inconclusive"}


def test_gibbs_alone_is_never_ok():
    report = report_on(gibbs=Simulated(), nuts=Simulated(rho=0.999, pace=1.0))
    assert report.verdicts == {"gibbs": "agrees", "nuts": "inconclusive"}
    assert not report.ok and not report and "only gibbs agrees" in repr(report)


def test_a_step_of_ones_own_has_to_agree():
    assert report_on(nuts=Simulated(), custom=Simulated(rho=0.999, pace=1.0)).outcome == "inconclusive"


def test_one_failure_keeps_the_other_results():
    report = report_on(gibbs=Simulated(error=RuntimeError("boom\nmore")), nuts=Simulated())
    assert report.verdicts == {"gibbs": "failed", "nuts": "agrees"}
    assert not report.ok and "RuntimeError: boom" in repr(report) and list(report.draws) == ["nuts"]


@pytest.mark.parametrize("exact", [True, False])
def test_an_interrupt_keeps_what_is_done_and_is_not_ok(exact):
    last = Simulated()
    report = report_on(exact, nuts=Simulated(), gibbs=Simulated(error=KeyboardInterrupt()), metropolis=last)
    assert report.interrupted and not report.ok and list(report.draws) == ["nuts"] and not last.lengths
    assert "interrupted" in repr(report)


def test_samplers_that_agree_against_the_exact_posterior_put_it_in_doubt():
    assert (
        "closed form in doubt" in report_on(gibbs=Simulated(shifts=[1]), nuts=Simulated(shifts=[1])).notes[0]
    )
    assert not report_on(gibbs=Simulated(shifts=[1]), nuts=Simulated(shifts=[-1])).notes


@pytest.mark.parametrize(
    "shifts, verdicts",
    [
        ((0, 0, 0), ["agrees", "agrees", "agrees"]),
        ((0, 0.4, 0), ["agrees", "disagrees", "agrees"]),
        ((0, 0.4), ["disagrees", "disagrees"]),
        ((0,), ["inconclusive"]),
    ],
)
def test_without_an_exact_answer_the_odd_one_out_is_blamed(shifts, verdicts):
    names = ["nuts", "gibbs", "metropolis"]
    report = report_on(False, **{name: Simulated(shifts=[s]) for name, s in zip(names, shifts, strict=False)})
    assert list(report.verdicts.values()) == verdicts
    assert ("consistent with each other" in repr(report)) == report.ok == (set(verdicts) == {"agrees"})
