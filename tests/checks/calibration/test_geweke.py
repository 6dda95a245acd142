import functools

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_pp as bp

geweke = functools.partial(bp.geweke, replicates=250, steps=15, random_seed=1, progressbar=False)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), tau=pm.Gamma("tau", 3, 2), observed=np.zeros(4))
    return model


def sweep(sd=np.sqrt, scale=np.reciprocal, half=0.5):
    def transition(state, observed, rng):
        y = observed["y"]
        variance = 1 / (1 + len(y) * state["tau"])
        mu = rng.normal(variance * state["tau"] * y.sum(), sd(variance))
        return {"mu": mu, "tau": rng.gamma(3 + half * len(y), scale(2 + ((y - mu) ** 2).sum() / 2))}

    return transition


def test_a_correct_sweep_agrees(model):
    result = geweke(model, sweep(), replicates=400)
    assert result.verdict == "agrees"
    assert len(result.plot().axes) == 6


@pytest.mark.parametrize(
    "transition",
    [
        sweep(sd=lambda variance: variance),
        sweep(scale=lambda rate: rate),
        sweep(half=0.6),
        lambda state, observed, rng: {"mu": rng.normal(), "tau": rng.gamma(3, 1 / 2)},
    ],
    ids=["variance for sd", "rate for scale", "wrong shape", "prior"],
)
def test_planted_errors(model, transition):
    assert geweke(model, transition).verdict == "disagrees"


def test_one_update_alone_says_what_it_left_untested(model):
    def update_mu(state, observed, rng):
        return {"mu": sweep()(state, observed, rng)["mu"]}

    result = geweke(model, update_mu, replicates=400)
    assert result.verdict == "agrees" and "not tested: tau" in result.reason


@pytest.mark.parametrize("step", [0, 1e-6])
def test_standing_still_is_invariant_but_not_agreement(model, step):
    result = geweke(model, lambda state, observed, rng: {"mu": state["mu"] + step * rng.normal()})
    assert result.verdict == "inconclusive"


def test_chains_that_fail_are_counted_and_do_not_convict_the_rest(model):
    def fragile(state, observed, rng):
        if state["mu"] > 1:
            raise OverflowError("too large")
        return sweep()(state, observed, rng)

    result = geweke(model, fragile)
    assert result.verdict == "inconclusive"
    assert len(result.failures) == 250 - result.replicates > 0


def test_an_unknown_name_is_refused(model):
    with pytest.raises(ValueError, match="'sigma'"):
        geweke(model, lambda state, observed, rng: {"sigma": 1.0})


@pytest.mark.slow
def test_false_alarms(model):
    alarms = sum(geweke(model, sweep(), random_seed=seed).verdict == "disagrees" for seed in range(100))
    assert stats.binom(100, 0.01).sf(alarms - 1) > 0.001
