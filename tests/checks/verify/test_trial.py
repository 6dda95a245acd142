"""The rules of a trial, on samplers whose draws are simulated and whose faults are planted."""

from functools import partial

import arviz as az
import numpy as np
import pytest
from checks.compare.simulated import gaussian
from scipy import stats

import bayes_pp as bp
from bayes_pp.bridge.samplers.sampler import Run, Sampler
from bayes_pp.checks.verify.advice import conclude
from bayes_pp.checks.verify.pairs import judge_alone, judge_each_other
from bayes_pp.checks.verify.report.report import Report
from bayes_pp.checks.verify.trial import Trial
from bayes_pp.checks.verify.verify import _doubts_about_exact, _run
from bayes_pp.display.progress import StatusLine

EXACT = partial(bp.compare, reference={"x": stats.norm()})


class Simulated(Sampler):
    description = "simulated"

    def __init__(self, rho=0.0, shifts=(0,), pace=1e-6, tuned=None, error=None):
        self.rho, self.shifts, self.pace, self.tuned, self.error = rho, list(shifts), pace, tuned, error
        self.lengths = []

    def start(self, tune, sweeps, deadline):
        if self.error:
            raise self.error
        shift = self.shifts[min(len(self.lengths), len(self.shifts) - 1)]
        self.lengths.append(sweeps)
        tree = az.from_dict({"posterior": {"x": gaussian(self.rng, self.rho, sweeps) + shift}})
        return Run(tree, sweeps, self.tuned or tune, self.pace)


def report_on(exact=True, **samplers):
    for seed, sampler in enumerate(samplers.values()):
        sampler.rng = np.random.default_rng(seed)
    trials = [Trial(name, name == "custom", 1000, 1000, 600) for name in samplers]
    judge = EXACT if exact else partial(judge_alone, names=["x"], level=0.003)
    _run(trials, samplers.get, judge, StatusLine(False))
    notes = _doubts_about_exact(trials, ["x"], 0.003, "quadrature") if exact else []
    if not exact:
        judge_each_other(trials, ["x"], 0.003, lambda name: None)
    interrupted = any(trial.interrupted for trial in trials)
    results = {trial.name: conclude(trial, interrupted) for trial in trials}
    return Report(results, "quadrature" if exact else None, notes, interrupted)


def test_a_slow_chain_is_lengthened_until_it_agrees():
    slow = Simulated(rho=0.95)
    assert report_on(nuts=slow).ok
    assert len(slow.lengths) > 1 and slow.lengths == sorted(slow.lengths)


def test_a_hopeless_run_is_given_up_with_the_time_it_would_need():
    slow = Simulated(rho=0.98, pace=1.0)
    report = report_on(nuts=slow)
    assert report.outcome == "inconclusive" and slow.lengths == [1000]
    assert "time_limit=" in report.results["nuts"].advice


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


def test_samplers_that_agree_against_a_quadrature_put_it_in_doubt():
    assert (
        "quadrature in doubt" in report_on(gibbs=Simulated(shifts=[1]), nuts=Simulated(shifts=[1])).notes[0]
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
