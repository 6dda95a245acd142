import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp import lab


def test_two_states_by_algebra():
    a, b = 0.1, 0.3
    chain, second = lab.FiniteChain([[1 - a, a], [b, 1 - b]], states=["dry", "wet"]), 1 - a - b
    assert chain.stationary.to_dict() == pytest.approx({"dry": 0.75, "wet": 0.25})
    assert chain.ergodic and chain.detailed_balance
    assert chain.spectral_gap == pytest.approx(a + b)
    np.testing.assert_allclose(chain.distance(5, start="dry"), 0.25 * second ** np.arange(6))
    np.testing.assert_allclose(chain.distance(5), 0.75 * second ** np.arange(6))
    assert chain.autocorrelation_time(lambda state: state == "wet") == pytest.approx(
        (1 + second) / (1 - second)
    )
    # An estimate of tau from n draws with a window of M lags has a relative sd of sqrt(4 M / n), here 3%.
    times = chain.autocorrelation(draws=20_000, random_seed=1)
    assert times.arviz.item() == pytest.approx(4, rel=0.12)


def test_metropolis_by_hand():
    expected = [[1 / 2, 1 / 2, 0], [1 / 4, 1 / 4, 1 / 2], [0, 1 / 4, 3 / 4]]
    np.testing.assert_allclose(lab.metropolis_chain([1, 2, 4]).matrix, expected)


@pytest.mark.parametrize(("scan", "reversible"), [("fixed", False), ("random", True)])
def test_gibbs_on_the_spam_network(scan, reversible):
    chain = lab.gibbs_chain(bp.spam_network(), evidence={"F": 1}, scan=scan)
    assert chain.stationary.groupby("M").sum()[1] == pytest.approx(0.872372, abs=1e-6)
    assert chain.stationary.groupby("T").sum()[1] == pytest.approx(0.070905, abs=1e-6)
    assert chain.keeps_target and chain.ergodic and chain.detailed_balance == reversible
    assert chain.distance(1, start={"T": 1, "M": 1})[0] == pytest.approx(1 - 0.05 * 0.1 * 0.55 / 0.10225)
    assert chain.plot()._repr_png_()


@pytest.mark.parametrize("seed", range(10))
def test_kernels_keep_any_target_and_tau_is_the_sum_of_autocorrelations(seed):
    rng = np.random.default_rng(seed)
    weights = rng.gamma(2, size=rng.integers(2, 4, size=rng.integers(1, 4)))
    P, proposal = weights.ravel() / weights.sum(), rng.dirichlet(np.ones(weights.size), weights.size)
    for chain in (
        lab.metropolis_chain(weights),
        lab.metropolis_chain(weights, proposal),
        lab.gibbs_chain(weights),
    ):
        np.testing.assert_allclose(chain.stationary, P)
        f = rng.normal(size=len(P))
        g = moved = f - P @ f
        covariances = [(P * g) @ (moved := chain.matrix.to_numpy() @ moved) for _ in range(3000)]
        assert chain.autocorrelation_time(f) == pytest.approx(1 + 2 * sum(covariances) / (P @ g**2))
    assert lab.metropolis_chain(weights, proposal).detailed_balance
    assert not lab.metropolis_chain(weights, proposal, hastings=False).keeps_target


def test_a_cycle_keeps_its_target_without_balance_and_never_converges():
    chain = lab.FiniteChain(np.roll(np.eye(3), 1, axis=1))
    assert (chain.irreducible, chain.period, chain.spectral_gap) == (True, 3, 0)
    assert chain.keeps_target and not chain.detailed_balance and not chain.ergodic
    np.testing.assert_allclose(chain.distance(7), 2 / 3)


def test_a_logical_node_splits_the_chain():
    chain = lab.gibbs_chain([[0.7, 0], [0, 0.3]])
    assert chain.keeps_target and chain.detailed_balance and not chain.irreducible
    assert chain.closed_classes == [[(0, 0)], [(1, 1)]]
    assert chain.autocorrelation_time([0, 1]) == np.inf
    with pytest.raises(ValueError, match="2 closed classes"):
        _ = chain.stationary


def test_modes_joined_by_almost_nothing():
    np.testing.assert_allclose(lab.metropolis_chain([1, 1e-30, 3]).stationary, [0.25, 0.25e-30, 0.75])
    a, b = 1e-20, 3e-20
    chain = lab.FiniteChain([[1 - a, a], [b, 1 - b]])
    assert chain.autocorrelation_time([0, 1]) == pytest.approx(2 / (a + b) - 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lab.FiniteChain([[0.99, 0.01], [0.95, 0.10]]), "Row 1 .* 1.05"),
        (lambda: lab.FiniteChain([[1, 0]]), "square"),
        (lambda: lab.metropolis_chain([1, -1]), "negative"),
        (lambda: lab.gibbs_chain(np.ones((2,) * 11)), "limit"),
        (lambda: lab.gibbs_chain([1, 2]).distance(start=5), "not a state"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
