"""A fit held against its model."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_pp as bp
from bayes_pp.checks.compare import model_reference
from bayes_pp.checks.compare.model_reference import ModelReference

TEAMS = ["red", "green", "blue"]
SCORES = np.array([1.0, 4.0, -2.0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def teams():
    """Each mean has the posterior N(score / 2, 1 / 2)."""
    with pm.Model(coords={"team": TEAMS}) as model:
        noise = pm.Data("noise", np.ones(3), dims="team")
        pm.Normal("y", pm.Normal("mu", dims="team"), noise, observed=SCORES, dims="team")
    return model


def teams_fit(rng, order=(0, 1, 2), chains=4, labels=TEAMS, **groups):
    order = list(order)
    groups = {
        "posterior": {"mu": rng.normal(SCORES[order] / 2, 0.5**0.5, (chains, 4000 // chains, len(order)))},
        "observed_data": {"y": SCORES[order]},
        "constant_data": {"noise": np.ones(len(order))},
    } | groups
    dims = {name: ["team"] for name in ("mu", "y", "noise")}
    return az.from_dict(groups, dims=dims, coords={"team": [labels[i] for i in order]})


@pytest.fixture(scope="module")
def chain_of_ts():
    """Beyond `exact`, and yet easy to draw from: each step is a Student t about the one before."""
    with pm.Model() as model:
        x = 0.0
        for i in range(5):
            x = pm.StudentT(f"x{i}", nu=8, mu=x / 2)
    with pytest.raises(bp.NoExactPosterior):
        bp.exact(model)
    return model


def forwards(rng, shape=(4, 1000), slope=0.5):
    draws, x = {}, 0.0
    for i in range(5):
        x = draws[f"x{i}"] = slope * x + rng.standard_t(8, shape)
    return draws


@pytest.mark.parametrize("chains", [1, 4])
def test_a_fit_in_any_order_of_labels_and_from_a_file(teams, chains, rng, tmp_path):
    fit = teams_fit(rng, order=(2, 0, 1), chains=chains)
    fit.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    for given, reference in ((fit, bp.exact(teams)), (fit, teams), (tmp_path / "fit.nc", teams)):
        result = bp.compare(given, reference)
        assert result.verdict == "agrees"
        assert result.table.loc["mu[green]", "reference_mean"] == pytest.approx(2)
    assert bp.compare({"mu": fit["posterior"]["mu"].to_numpy()}, teams).verdict == "disagrees"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"posterior": {"nu": np.zeros((4, 9))}}, "lacks `mu`"),
        ({"order": (0, 1)}, "missing: 'blue'"),
        ({"labels": ["red", "green", "grey"]}, "unknown: 'grey'"),
        ({"observed_data": {"y": SCORES + [0, 0, 0.01]}}, "values of `y`"),
        ({"observed_data": {"z": SCORES + 1}}, "observes `y`"),
        ({"constant_data": {"noise": np.full(3, 2.0)}}, "values of `noise`"),
    ],
)
def test_draws_of_another_model_or_other_data_get_no_verdict(teams, change, message, rng):
    with pytest.raises(ValueError, match=f"another model.*{message}"):
        bp.compare(teams_fit(rng, **change), teams)


def test_draws_of_another_shape_get_no_verdict(teams):
    with pytest.raises(ValueError, match=r"another model.*\(4,\).*\(3,\)"):
        bp.compare({"mu": np.zeros((2, 9, 4))}, teams)


def test_extra_variables_and_renamed_data_are_fine(teams, rng):
    fit = teams_fit(rng, observed_data={"scores": SCORES})
    fit["posterior"]["offset"] = fit["posterior"]["mu"] * 2
    result = bp.compare(fit, teams)
    assert result.verdict == "agrees" and result.left_out == {"offset": "not in the reference"}


def test_resampled_draws_are_worth_only_the_distinct_ones(teams, rng):
    distinct = rng.normal(SCORES / 2, 0.5**0.5, (100, 3))
    result = bp.compare({"mu": rng.choice(distinct, (1, 8000))}, teams)
    assert result.verdict == "inconclusive" and result.detectable_bias > 0.4


def test_draws_that_round_to_a_bound_are_no_copies(rng):
    with pm.Model() as model:
        pm.Beta("p", 0.02, 0.02)
    assert bp.compare({"p": rng.beta(0.02, 0.02, (4, 1000))}, model).verdict == "agrees"


def test_our_sampler_as_the_reference(chain_of_ts, rng):
    reference = ModelReference(chain_of_ts, random_seed=1)
    assert reference.judge(forwards(rng)).verdict == "agrees"
    assert az.ess(reference.draws)["x2"] > 3 * 4000

    short = reference.judge(forwards(rng, (4, 60)))
    assert (short.verdict, short.cause) == ("inconclusive", "short")
    assert reference.judge(forwards(rng, (4, int(short.draws_needed / 4)))).verdict == "agrees"

    shuffled = {name: rng.permuted(x, axis=1) for name, x in forwards(rng).items()}  # as mean-field ADVI's
    wrong = reference.judge(shuffled)
    assert wrong.verdict == "disagrees" and "correlation" in wrong.reason and "confirmed" in wrong.reason


def with_faulty_runs(monkeypatch, fault, runs):
    """Apply `fault` to the draws of `x0` in the given calls of our sampler."""
    real, calls = model_reference.gibbs, []

    def gibbs(*args, **options):
        tree = real(*args, **options)
        if len(calls) in runs:
            tree["posterior"]["x0"] = fault(tree["posterior"]["x0"])
        calls.append(tree)
        return tree

    monkeypatch.setattr(model_reference, "gibbs", gibbs)


def test_a_reference_that_has_not_converged_blames_nobody(chain_of_ts, monkeypatch, rng):
    with_faulty_runs(monkeypatch, lambda x: x + 3 * x["chain"], range(99))
    result = bp.compare(forwards(rng), chain_of_ts, random_seed=1, time_limit=0.2)
    assert (result.verdict, result.cause) == ("inconclusive", "reference")
    assert "has not converged" in result.reason


def test_a_disagreement_needs_an_independent_reference_run(chain_of_ts, monkeypatch, rng):
    reference = ModelReference(chain_of_ts, random_seed=1)
    assert reference.judge(forwards(rng)).verdict == "agrees"
    moved = forwards(rng)
    moved["x0"] = moved["x0"] + 1
    with_faulty_runs(monkeypatch, lambda x: x + 1, [0])  # so that the second run sides with the fit
    result = reference.judge(moved)
    assert result.verdict == "inconclusive" and "Two runs of our own sampler" in result.reason


def test_a_mixture_fit_agrees_in_whichever_labelling_each_chain_sits(rng):
    # So far apart, each value surely belongs to one component, and each mean has a normal posterior.
    y = np.concatenate([rng.normal(-6, 1, 20), rng.normal(6, 1, 30)])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10, shape=2)
        pm.Deterministic("gap", mu[1] - mu[0])
        pm.NormalMixture("y", [0.5, 0.5], mu, 1, observed=y)
    precisions = np.array([20, 30]) + 1 / 10**2
    means = rng.normal([y[:20].sum(), y[20:].sum()] / precisions, precisions**-0.5, (4, 1000, 2))
    reference = ModelReference(model, random_seed=1)
    for swapped in (slice(0), slice(1), slice(4)):
        x = means.copy()
        x[swapped] = x[swapped, :, ::-1]
        result = reference.judge({"mu": x, "gap": x[..., 1] - x[..., 0]})
        assert result.verdict == "agrees" and "swapping the labels of `mu`" in " ".join(result.notes)
    assert reference.judge({"mu": means + [0, 0.1]}).verdict == "disagrees"


def test_a_sign_that_the_data_cannot_tell(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.math.abs(pm.Normal("x", 0, 10)), 1, observed=8)
    x = rng.normal(8 / 1.01, 1.01**-0.5, (4, 1000))
    assert bp.compare({"x": x * [[1], [1], [1], [-1]]}, model).verdict == "agrees"
    assert bp.compare({"x": -x - 0.3}, model).verdict == "disagrees"


def test_no_fit_agrees_with_an_improper_posterior(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b"), 1, observed=1)
    a, noise = rng.standard_normal((2, 4, 1000))
    result = bp.compare({"a": a, "b": 1 - a + noise}, model)
    assert (result.verdict, result.cause) == ("inconclusive", "reference") and "improper" in result.reason


def test_a_variable_named_like_a_dimension_of_the_draws(rng):
    with pm.Model() as model:
        pm.Beta("draw", 2, 3)
    x = stats.beta(2, 3).rvs((4, 1000), random_state=rng)
    assert bp.compare({"draw": x}, model).verdict == "agrees"
    assert bp.compare({"draw": 1 - x}, model).verdict == "disagrees"
