"""pymc-marketing's standard media-mix model, on three years of simulated weekly sales."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayes_pp as bp
from bayes_pp.bridge.reading.foreign import Foreign
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.nodes import Whole

WEEKS = 156
LAGS = 8
CHANNELS = ["tv", "search"]
CONTROLS = ["price", "holiday"]
TRUTH = {
    "intercept_contribution": 3.0,
    "adstock_alpha": np.array([0.5, 0.2]),
    "saturation_lam": np.array([4.0, 3.0]),
    "saturation_beta": np.array([3.0, 2.0]),
    "gamma_control": np.array([-0.3, 0.8]),
    "gamma_fourier": np.array([0.4, 0.0, 0.0, 0.2]),
    "y_sigma": 0.25,
}
FREE_OF_UNITS = ("adstock_alpha", "saturation_lam")  # the model divides the others by the largest sales


def channel_effect(spend, alpha, lam, beta):
    weights = alpha ** np.arange(LAGS)
    carried_over = np.convolve(spend / spend.max(), weights / weights.sum())[:WEEKS]
    return beta * np.tanh(lam * carried_over / 2)


def expected_sales(weeks, values):
    media = zip(*(values[x] for x in ("adstock_alpha", "saturation_lam", "saturation_beta")), strict=True)
    effects = [channel_effect(weeks[name], *own) for name, own in zip(CHANNELS, media, strict=True)]
    angles = 2 * np.pi * np.outer(weeks["date"].dt.day_of_year / 365.25, [1, 2])
    seasons = np.hstack([np.sin(angles), np.cos(angles)]) @ values["gamma_fourier"]
    controls = weeks[CONTROLS].to_numpy() @ values["gamma_control"]
    return values["intercept_contribution"] + sum(effects) + controls + seasons


@pytest.fixture(scope="module")
def weeks():
    rng = np.random.default_rng(0)
    weeks = pd.DataFrame(
        {
            "date": pd.date_range("2021-01-04", periods=WEEKS, freq="W-MON"),
            "tv": rng.gamma(2, size=WEEKS) * (rng.random(WEEKS) < 0.7),
            "search": rng.gamma(2, size=WEEKS) * (rng.random(WEEKS) < 0.5),
            "price": rng.normal(size=WEEKS),
            "holiday": (rng.random(WEEKS) < 0.1).astype(float),
        }
    )
    return weeks.assign(y=rng.normal(expected_sales(weeks, TRUTH), TRUTH["y_sigma"]))


@pytest.fixture(scope="module")
def model(weeks):
    from pymc_marketing.mmm import MMM, GeometricAdstock, LogisticSaturation

    mmm = MMM(
        date_column="date",
        channel_columns=CHANNELS,
        control_columns=CONTROLS,
        target_column="y",
        adstock=GeometricAdstock(l_max=LAGS),
        saturation=LogisticSaturation(),
        yearly_seasonality=2,
    )
    mmm.build_model(weeks.drop(columns="y"), weeks["y"])
    return mmm.model


@pytest.fixture(scope="module")
def fit(model):
    return bp.gibbs(model, random_seed=1, progressbar=False)


def test_it_is_read_without_calling_back_into_pytensor(model):
    graph = read_model(model)
    nodes = [node for part in (*graph.terms, *graph.outputs.values()) for node in part.expr.walk()]
    assert not [node for node in nodes if isinstance(node, Whole) and isinstance(node.function, Foreign)]


def test_review_finds_no_mistake(model):
    assert not bp.review(model).findings


def test_gibbs_converges_by_default(fit):
    summary = az.summary(fit, var_names=list(TRUTH), kind="diagnostics", round_to="none")
    assert summary["r_hat"].max() < 1.01
    assert summary[["ess_bulk", "ess_tail"]].min(axis=None) > 400


@pytest.mark.parametrize("name", TRUTH)
def test_gibbs_recovers_the_simulated_values(fit, weeks, name):
    draws = az.extract(fit, var_names=name)
    truth = TRUTH[name] if name in FREE_OF_UNITS else TRUTH[name] / weeks["y"].max()
    assert (abs(draws.mean("sample") - truth) < 4 * draws.std("sample")).all()


def test_expected_sales_follow_the_formula(fit, weeks):
    draw = {name: x.values for name, x in fit.posterior.isel(chain=0, draw=-1).data_vars.items()}
    np.testing.assert_allclose(draw["mu"], expected_sales(weeks, draw))


def test_verify_accepts_a_sound_fit(model):
    """The default 1,000 draws resolve errors of about the tolerance itself, which leaves no margin."""
    longer = bp.gibbs(model, 4000, random_seed=1, progressbar=False)
    report = bp.verify(model, fit=longer, time_limit=None, random_seed=2, progressbar=False)
    assert report.verdicts == {"fit": "agrees"}


def test_verify_rejects_a_fit_that_overstates_the_carry_over(model, fit):
    posterior = fit.posterior.to_dataset()[list(TRUTH)]
    alpha = posterior["adstock_alpha"]
    wrong = fit.copy()
    wrong["posterior"] = posterior.assign(adstock_alpha=alpha + alpha.std(("chain", "draw")))
    report = bp.verify(model, fit=wrong, random_seed=2, progressbar=False)
    assert report.verdicts == {"fit": "disagrees"}
