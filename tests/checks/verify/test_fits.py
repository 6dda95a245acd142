"""`verify` on draws that the user already has. Right draws come from the algebra of a normal regression."""

from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_pp as bp
from bayes_pp.bridge.samplers import choice

verify = partial(bp.verify, random_seed=1, time_limit=None)

X = np.column_stack([np.ones(20), np.linspace(0, 2, 20)])
Y = X @ [1.0, 2.0] + np.random.default_rng(0).normal(size=20)
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(2) / 100)
MEAN = COVARIANCE @ X.T @ Y


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        b = pm.Normal("b", 0, 10, dims="term")
        pm.Deterministic("at_one", b.sum())
        pm.Normal("y", X @ b, 1, observed=Y)
    return model


def draws(covariance=COVARIANCE, size=(4, 1000)):
    return {"b": np.random.default_rng(2).multivariate_normal(MEAN, covariance, size)}


def tree(posterior, **groups):
    labels = {"coords": {"term": ["level", "slope"]}, "dims": {"b": ["term"]}}
    return az.from_dict({"posterior": posterior, **groups}, **labels)


@pytest.mark.parametrize("form", ["dict", "tree", "path", "one chain"])
def test_a_right_fit_in_every_form_is_ok_and_runs_no_sampler(model, form, tmp_path, monkeypatch):
    monkeypatch.delattr(choice, "nuts")
    monkeypatch.delattr(choice, "metropolis")
    tree(draws()).to_netcdf(tmp_path / "fit.nc")
    fits = {"dict": draws(), "tree": tree(draws()), "path": tmp_path / "fit.nc"}
    report = verify(model, fit=fits.get(form, draws(size=(1, 4000))))
    assert report.ok and report.verdicts == {"fit": "agrees"} and "made by" not in repr(report)
    assert report.table.loc[("fit", "b[slope]"), "reference_mean"] == pytest.approx(MEAN[1])


def test_lost_correlation_is_told_in_the_units_of_the_users_quantity(model, tmp_path):
    mean_field = tree(draws(np.diag(np.diag(COVARIANCE))))
    fits = {"right": tree(draws()), "mean/field": mean_field}
    report = verify(model, fit=fits, quantities={"at two": lambda values: values["b"] @ [1, 2]})
    assert report.verdicts == {"right": "agrees", "mean/field": "disagrees"} and not report.ok
    right_sd = np.sqrt([1, 2] @ COVARIANCE @ [1, 2])
    row = report.results["mean/field"].comparison.joint.loc["at two"]
    assert row["reference_sd"] == pytest.approx(right_sd, rel=0.03)
    assert row["sd"] == pytest.approx(np.sqrt(np.diag(COVARIANCE) @ [1, 4]), rel=0.04)  # 3.5 standard errors
    assert "at two" in repr(report) and "at_one" in repr(report)

    report.save(tmp_path / "report.nc")
    assert repr(bp.load_report(tmp_path / "report.nc")) == repr(report)


def test_a_short_fit_is_told_what_it_rules_out_and_what_would_settle_it(model):
    short = verify(model, fit=draws(size=(2, 100)))
    assert short.outcome == "inconclusive" and "more draws" in repr(short)
    needed = int(short.results["fit"].comparison.draws_needed)
    assert verify(model, fit=draws(size=(2, needed // 2))).ok
    assert verify(model, fit=draws(size=(2, 100)), tolerance=1).ok


def test_a_name_that_the_model_lacks_is_shown_as_left_out(model):
    report = verify(model, fit=draws() | {"extra": np.zeros((4, 1000))})
    assert report.ok and "`extra`" in repr(report)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"fit": {"beta": draws()["b"]}}, "another model"),
        ({"fit": tree(draws(), observed_data={"y": Y + 1})}, "other data"),
        ({"fit": {"good": tree(draws()), "bad": {"b": np.zeros((4, 10, 3))}}}, "fit 'bad'"),
        ({"fit": draws(), "samplers": ["nuts"]}, "cannot be combined"),
        ({"fit": draws(), "tolerance": 0}, "tolerance"),
        ({"fit": 3}, "DataTree"),
    ],
)
def test_what_is_no_fit_of_this_model_gets_an_error(model, options, message):
    with pytest.raises(ValueError, match=message):
        verify(model, **options)


@pytest.mark.parametrize("hierarchical", [False, True])
def test_non_centring_is_suggested_only_for_a_hierarchy(hierarchical):
    rng = np.random.default_rng(3)
    with pm.Model() as model:
        scale = pm.LogNormal("scale", 0, 0.3)
        pm.Normal("effect", 0, scale if hierarchical else 1, shape=2)
    scales = rng.lognormal(0, 0.3, (4, 1000))
    effects = rng.normal(size=(4, 1000, 2)) * (scales[..., None] if hierarchical else 1)
    fit = tree({"scale": scales, "effect": effects}, sample_stats={"diverging": scales < 0.4})
    result = verify(model, fit=fit).results["fit"]
    assert result.verdict == "agrees" and result.divergences == (scales < 0.4).sum() > 0
    assert ("non-centred" in result.advice) == hierarchical


def test_without_an_exact_posterior_our_sampler_is_the_reference(tmp_path):
    design = np.random.default_rng(4).normal(size=(40, 5))
    with pm.Model() as model:
        pm.Bernoulli(
            "y", logit_p=design @ pm.Normal("w", shape=5), observed=design[:, 0] > design[:, 1] + 0.5
        )
    fit = pm.sample(model=model, chains=4, random_seed=1, quiet=True)
    report = verify(model, fit={"nuts": fit, "shifted": {"w": fit.posterior["w"].to_numpy() + 0.1}})
    assert report.method is None and report.verdicts == {"nuts": "agrees", "shifted": "disagrees"}
    report.save(tmp_path / "report.nc")
    loaded = bp.load_report(tmp_path / "report.nc")
    assert repr(loaded) == repr(report) and list(loaded.panels()[0].draws) == ["nuts", "shifted", "reference"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(
        {"x": rng.normal(5, 1, 120), "kind": list("abc") * 40, "site": list("pqrstuvw") * 15}
    )
    effects = dict(zip("pqrstuvw", rng.normal(size=8), strict=True))
    frame["y"] = 2 * frame["x"] + (frame["kind"] == "b") + frame["site"].map(effects) + rng.normal(size=120)
    frame["choice"] = rng.choice(list("ijk"), 120)
    return frame


@pytest.mark.parametrize(
    "formula, family",
    [
        ("y ~ x + kind + (1|site)", "gaussian"),
        pytest.param("choice ~ x + kind", "categorical", marks=pytest.mark.slow),
        pytest.param("y ~ x + (kind|site)", "t", marks=pytest.mark.slow),
    ],
)
def test_a_bambi_model_with_its_fit(frame, formula, family):
    bambi = pytest.importorskip("bambi")
    model = bambi.Model(formula, frame, family=family)
    fit = model.fit(2500, chains=4, inference_method="nutpie", random_seed=1, quiet=True, target_accept=0.95)
    arrays = {name: values.to_numpy() for name, values in fit.posterior.data_vars.items()}
    shifted = arrays | {"Intercept": arrays["Intercept"] + 1}
    report = verify(model, fit={"tree": fit, "arrays": arrays, "shifted": shifted})
    assert report.verdicts == {"tree": "agrees", "arrays": "agrees", "shifted": "disagrees"}
    with pytest.raises(ValueError, match="Bambi model itself"):
        verify(model.backend.model, fit=fit)
