import arviz as az
import numpy as np
import pytest
from scipy import signal, stats

from bayes_pp.checks.calibration import ranks


def chains(rng, rho, draws, count):
    noise = rng.normal(size=(draws, count))
    noise[1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=0)


def p_values(rng, rho, draws, replicates, experiments, shift=0.0):
    """Each column is a whole calibration of one quantity, whose posterior is N(0, 1)."""
    ladders, sizes = [], []
    for _ in range(replicates):
        sample = shift + chains(rng, rng.choice(np.ravel(rho)), draws, experiments)
        ladders.append(ranks.rank_ladder(rng.normal(size=experiments), sample, rng))
        sizes.append(ranks.effective_sizes(sample))
    fractions, kept = ranks.fractional_ranks(
        np.array(ladders), np.array(sizes), np.full(replicates, draws), rng
    )
    return ranks.uniformity(fractions).p_value, kept


def assert_rate_at_most(events, rate):
    assert stats.binom(events.size, rate).sf(events.sum() - 1) > 0.001


def test_false_alarms_on_uniform_ranks_and_the_band_is_the_test():
    uniform = np.random.default_rng(1).random((200, 20_000))
    alarms = ranks.uniformity(uniform).p_value < 0.01
    assert_rate_at_most(alarms, 0.01)
    assert alarms.mean() > 0.004
    lower, upper = ranks.ecdf_band(200, 0.01)
    ecdf = ranks.ecdf_counts(uniform).T / 200
    outside = ((ecdf < lower) | (ecdf > upper)).any(axis=1)
    assert outside.any() and alarms[outside].all()


def test_ess_follows_arviz():
    sample = chains(np.random.default_rng(2), 0.7, 2000, 30)
    theirs = [az.ess(column[None]) for column in sample.T]
    assert ranks.effective_sizes(sample).mean() == pytest.approx(np.mean(theirs), rel=0.05)


def test_without_thinning_autocorrelation_would_raise_false_alarms(monkeypatch):
    assert_rate_at_most(p_values(np.random.default_rng(3), 0.95, 100, 200, 50)[0] < 0.01, 0.01)
    monkeypatch.setattr(ranks, "ESS_NEEDED", np.zeros(6))
    assert (p_values(np.random.default_rng(3), 0.95, 100, 200, 50)[0] < 0.01).mean() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("rho", [-0.5, 0, 0.5, 0.8, 0.9, 0.99, [0, 0, 0.3, 0.5, 0.7, 0.9, 0.99]])
def test_false_alarms_on_autocorrelated_chains(rho):
    assert_rate_at_most(p_values(np.random.default_rng(4), rho, 256, 1000, 400)[0] < 0.01, 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0, 0.8])
def test_the_replicates_said_to_be_needed_do_see_the_bias(rho):
    rng = np.random.default_rng(5)
    needed = ranks.replicates_needed(p_values(rng, rho, 256, 100, 20)[1], np.array(0.01)).mean()
    assert_rate_at_most(p_values(rng, rho, 256, int(needed), 300, shift=0.2)[0] >= 0.01, 0.2)
