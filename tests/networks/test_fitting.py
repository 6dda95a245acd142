import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_pp as bp

PAIR = bp.Network({"a": None, "b": None}, {"b": "a"}, {"a": [0, 1], "b": [0, 1]})


def observations(counts):
    return pd.DataFrame([row for row, count in counts.items() for _ in range(count)], columns=["a", "b"])


def test_complete_rows_give_the_beta_posterior():
    net = bp.Network({"a": [5 / 7, 2 / 7]}).fit(pd.DataFrame({"a": [1] * 8 + [0] * 12}), prior_strength=7)
    law, cell = stats.beta(10, 17), net.uncertainty("a").loc[1]
    assert cell.tolist() == pytest.approx([law.mean(), law.std(), *law.interval(0.95), 10])
    assert net.query("a")[1] == pytest.approx(10 / 27)


def test_each_posterior_is_the_next_prior_and_the_first_network_is_unchanged(asia):
    frame, before = asia.simulate(500, random_seed=0), asia.table("dysp")
    whole, in_turn = asia.fit(frame), asia.fit(frame[:200]).fit(frame[200:])
    for node in asia.nodes:
        pd.testing.assert_frame_equal(whole.uncertainty(node), in_turn.uncertainty(node))
    counts = frame.groupby(["bronc", "either", "dysp"], observed=False).size().to_numpy()
    np.testing.assert_allclose(
        whole.uncertainty("dysp").concentration, counts + 2 * before.to_numpy().ravel()
    )
    assert asia.table("dysp").equals(before)
    assert (whole.uncertainty("either").sd == 0).all()


def test_a_gap_with_nothing_observed_below_is_exact():
    net = PAIR.fit(observations({(0, 0): 3, (1, None): 5, (1, 1): 2, (None, None): 4}))
    assert net.uncertainty("a").concentration.tolist() == [4, 8]
    assert net.uncertainty("b").concentration.tolist() == [4, 1, 1, 3]


def test_gaps_in_a_parent_give_the_mean_and_sd_of_quadrature_where_dropping_them_does_not():
    counts = {(0, 0): 20, (0, 1): 3, (1, 0): 4, (1, 1): 9, (None, 1): 30}
    a, b0, b1 = grid = np.meshgrid(*[(np.arange(80) + 0.5) / 80] * 3, indexing="ij")
    cells = (1 - a) * (1 - b0), (1 - a) * b0, a * (1 - b1), a * b1, (1 - a) * b0 + a * b1
    weights = np.prod([p**count for p, count in zip(cells, counts.values(), strict=True)], axis=0)
    mean = np.array([np.average(p, weights=weights) for p in grid])
    sd = np.sqrt([np.average(p**2, weights=weights) for p in grid] - mean**2)

    def summary(frame):
        net = PAIR.fit(frame, random_seed=0)
        return pd.concat([net.uncertainty("a").loc[[1]], net.uncertainty("b").xs(1, level="b")])

    # 1,600 sweeps with an autocorrelation time under 4 leave errors under 0.05 sd in a mean and 5% in an sd.
    found = summary(observations(counts))
    assert np.all(abs(found["mean"] - mean) < 3 * 0.05 * sd)
    np.testing.assert_allclose(found.sd, sd, rtol=3 * 0.05)
    assert np.any(abs(summary(observations(counts).dropna())["mean"] - mean) > sd)


@pytest.fixture(scope="module")
def mostly_missing():
    """Twenty complete rows, and 400 that show only b. They pin down P(b) by tying the tables together."""
    return observations({(0, 0): 8, (0, 1): 2, (1, 0): 3, (1, 1): 7, (None, 0): 200, (None, 1): 200})


def test_intervals_keep_what_gaps_say_about_several_tables_together(mostly_missing):
    a, b0, b1 = stats.beta([11, 3, 8], [11, 9, 4]).rvs((400_000, 3), random_state=0).T
    b = (1 - a) * b0 + a * b1
    weights = stats.binom.pmf(200, 400, b)  # importance sampling from the posterior of the complete rows
    fitted = PAIR.fit(mostly_missing, random_seed=0)
    found = [fitted.query_interval("b", random_seed=0).loc[1], fitted.uncertainty("b").loc[0, 1]]
    for summary, values in zip(found, (b, b0), strict=True):
        sd = np.sqrt(np.cov(values, aweights=weights))
        ends = np.quantile(values, [0.025, 0.975], weights=weights, method="inverted_cdf")
        # A fit settles at 100 effective draws: errors of 7% in an sd and 0.27 sd in these quantiles.
        assert summary.sd == pytest.approx(sd, rel=3 * 0.07)
        np.testing.assert_allclose([summary.lower, summary.upper], ends, atol=3 * 0.27 * sd)
    independent = fitted.fit(mostly_missing[:0], prior_strength={}).query_interval("b", random_seed=0)
    assert independent.sd[1] > 2 * found[0].sd


def test_fitting_in_turn_equals_one_fit_also_with_gaps(mostly_missing):
    frame = mostly_missing[:60]
    whole = PAIR.fit(frame, random_seed=0)
    in_turn = PAIR.fit(frame[10:40], random_seed=1).fit(pd.concat([frame[:10], frame[40:]]), random_seed=0)
    pd.testing.assert_frame_equal(whole.uncertainty("b"), in_turn.uncertainty("b"))


def test_a_fit_that_cannot_settle_says_so(monkeypatch):
    monkeypatch.setattr("bayes_pp.networks.fitting.LONGEST_BATCH", 80)  # gives up sooner
    with pytest.raises(ValueError, match="too loosely known"):
        PAIR.fit(observations({(None, 0): 1000, (None, 1): 2000}), random_seed=0)


def test_a_querys_interval_is_that_of_its_beta_law():
    """With one count for each joint cell, P(a | b) is Beta, though no table holds it."""
    counts = {(0, 0): 20, (0, 1): 3, (1, 0): 4, (1, 1): 9}
    net, law, draws = PAIR.fit(observations(counts), {"a": 4, "b": 2}), stats.beta(10, 4), 4000
    found = net.query_interval("a", {"b": 1}, draws=draws, random_seed=0).loc[1]
    assert found.probability == pytest.approx(law.mean())
    tails, error = law.cdf([found.lower, found.upper]), np.sqrt(0.025 * 0.975 / draws)
    np.testing.assert_allclose(tails, [0.025, 0.975], atol=4 * error)
    assert abs(stats.beta(9, 5).cdf(found.lower) - 0.025) > 4 * error


def test_bad_requests_name_their_cause(asia):
    with pytest.raises(ValueError, match="'a' is fixed"):
        PAIR.uncertainty("a")
    with pytest.raises(ValueError, match="prior_strength of 'b'"):
        PAIR.fit(observations({(0, 0): 1}), {"b": 0})
    with pytest.raises(ValueError, match="in row 0 is impossible: lung=yes, either=no"):
        asia.fit(pd.DataFrame({"lung": ["yes"], "either": ["no"]}))
