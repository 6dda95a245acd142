"""Each model has one planted mistake, or none. Expected numbers come from least squares."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayes_pp.checks.review.review import review

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)
Y = 1 + 2 * X + RNG.normal(size=40)
GROUP = np.arange(48) % 6
GROUPED = np.array([-2.0, -1, 0, 1, 2, 3])[GROUP] + RNG.normal(size=48)
REACTION = 300 + 40 * RNG.normal(size=60)
DAYS = 1167.0 + np.arange(7)
TREND = -300 + 0.28 * DAYS + 0.2 * RNG.normal(size=7)
SCHOOLS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def reviewed(statements, **options):
    with pm.Model() as model:
        statements()
    return review(model, **options)


def alarms(statements):
    return {f.code: f for f in reviewed(statements).findings if f.severity != "note"}


def line(x=X, sd=10):
    return pm.Normal("a", 0, sd) + pm.Normal("b", 0, sd) * x


def noise(y, mean):
    pm.Normal("y", mean, pm.HalfCauchy("s", 5), observed=y)


def hierarchy(y, centred=True, sd=10):
    mu, tau = pm.Normal("mu", 0, sd), pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, shape=6) if centred else mu + tau * pm.Normal("z", shape=6)
    pm.Normal("y", theta[GROUP], 1, observed=y)


def with_spare():
    pm.Normal("spare")
    noise(Y, line())


def schools():
    theta = pm.Normal("theta", pm.Normal("mu", 0, 10), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, ERRORS, observed=SCHOOLS)


def repulsion():
    mu = pm.Normal("mu", [-2, -1, 0, 1, 2, 3], 1)
    pm.Potential("apart", -0.01 * ((mu[:, None] - mu) ** 2).sum())
    pm.Normal("y", mu[GROUP], 1, observed=GROUPED)


def square_table():
    cells = pm.Normal("row", 0, 3, shape=6)[:, None] + pm.Normal("slope") * np.arange(6)
    pm.Normal("y", cells, 1, observed=GROUPED[:36].reshape(6, 6))


MISTAKES = {
    "a column that PyMC refuses": (lambda: noise(Y[:, None], line()), "broadcast", "y"),
    "a column in a Potential": (lambda: pm.Potential("y", -((Y[:, None] - line()) ** 2)), "broadcast", "y"),
    "a normal sd": (lambda: pm.Normal("y", 1, pm.Normal("s", 2, 2), observed=Y), "support", "s"),
    "no link": (lambda: pm.Poisson("y", 5 + pm.Normal("b") * X, observed=np.full(40, 5)), "support", "b"),
    "a negative shape": (lambda: pm.Weibull("y", pm.Normal("k", 2, 2), 3, observed=Y**2), "support", "k"),
    "a root": (lambda: pm.Normal("y", pt.sqrt(pm.Normal("a", 4, 3)) * X, 1, observed=Y), "support", "a"),
    "a weight above one": (
        lambda: pm.ZeroInflatedPoisson("y", pm.HalfNormal("psi"), 3, observed=GROUP),
        "support",
        "psi",
    ),
    "many levels": (
        lambda: noise(np.resize(REACTION, 800), pm.Normal("a", shape=400)[np.arange(800) % 400]),
        "prior-conflict",
        "a",
    ),
    "data cast": (lambda: noise(Y, pm.Normal("b") * pm.Data("x", 9 * X).astype(int)), "support", "y"),
    "flat and collinear": (lambda: noise(Y, pm.Flat("a") + pm.Flat("b")), "improper", "a"),
    "a spare variable": (with_spare, "unused", "spare"),
    "absorbed by noise": (lambda: noise(REACTION, pm.Normal("a")), "prior-conflict", "a"),
    "absorbed by a slope": (lambda: noise(TREND, line(DAYS)), "prior-conflict", "a"),
    "absorbed by a group scale": (lambda: hierarchy(GROUPED + 200), "prior-conflict", "mu"),
    "absorbed by effects": (lambda: hierarchy(GROUPED + 200, centred=False), "prior-conflict", "mu"),
    "a bound": (lambda: noise(REACTION, pm.Uniform("a", 0, 100)), "prior-conflict", "a"),
    "the wrong sign": (lambda: noise(-Y, pm.HalfNormal("b") * X), "prior-conflict", "b"),
    "a count": (lambda: pm.Binomial("y", pm.Poisson("n", 10), 0.5, observed=[40, 45]), "prior-conflict", "n"),
    "every level": (
        lambda: noise(GROUPED, pm.Normal("a", 0, 5) + pm.Normal("level", 0, 5, shape=6)[GROUP]),
        "unidentified",
        "level",
    ),
    "a product": (
        lambda: pm.Poisson("y", pm.Gamma("rate", 2, 0.2) * pm.Beta("p", 2, 2), observed=GROUP),
        "unidentified",
        "p",
    ),
    "a sampled logit": (
        lambda: pm.Bernoulli(
            "y", logit_p=line(np.ones(48), 3) + pm.Normal("c") * GROUP, observed=GROUPED > 0
        ),
        "unidentified",
        "a",
    ),
    "a sign": (lambda: pm.Normal("y", pm.Normal("r") ** 2 * X, 1, observed=Y), "symmetry", "r"),
    "two modes": (lambda: pm.Normal("y", pm.Normal("r", 0.3) ** 2 * X, 1, observed=Y), "modes", "r"),
    "a funnel": (schools, "funnel", "tau"),
}

SOUND = {
    "a line": lambda: noise(Y, line()),
    "vague priors": lambda: pm.Normal("y", line(sd=1e4), pm.Uniform("s", 0, 1e3), observed=Y / 1e3),
    "an uncentred predictor": lambda: noise(TREND, line(DAYS, sd=1e4)),
    "partial pooling": lambda: hierarchy(GROUPED),
    "a prior that tames separation": lambda: pm.Bernoulli("y", logit_p=line(sd=2.5), observed=X > 0),
    "a probability at its bound": lambda: pm.Binomial("y", 500, pm.Uniform("p"), observed=500),
    "a rate at its bound": lambda: pm.Poisson("y", pm.HalfNormal("rate"), observed=np.zeros(99)),
    "pairs on purpose": repulsion,
    "a square table": square_table,
    "rounding on purpose": lambda: noise(Y, pm.Normal("b") * pt.round(pm.Data("x", X)).astype(int)),
    "no data": lambda: pm.Normal("b", pm.Normal("a")),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_its_code_and_no_other(name):
    statements, code, variable = MISTAKES[name]
    found = alarms(statements)
    assert variable in found[code].variables
    assert found[code].severity == ("error" if code in ("broadcast", "improper") else "warning")
    assert found.keys() - {"funnel"} <= {code}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_gets_no_warning(name):
    assert alarms(SOUND[name]) == {}


def test_a_conflict_shows_its_evidence_in_the_users_units():
    message = alarms(MISTAKES["absorbed by noise"][0])["prior-conflict"].message
    assert f"between -1.96 and 1.96, but the data put it near {REACTION.mean():.3g}" in message
    assert "`s` has moved to 3" in message


def test_an_uncentred_predictor_is_named():
    finding = alarms(MISTAKES["absorbed by a slope"][0])["prior-conflict"]
    assert f"near {np.polyfit(DAYS, TREND, 1)[1]:.0f}"[:-1] in finding.message
    assert "centre the predictor" in finding.advice


@pytest.mark.parametrize(
    ("statements", "hint"),
    [
        (
            lambda: pm.Normal("y", pm.Normal("a", 0, 0.001), 4, observed=[12] * 8),
            "0.001 looks like a precision",
        ),
        (lambda: pm.Normal("y", pm.Normal("a", 0, tau=100), 4, observed=[90] * 8), "meant sigma=100"),
        (lambda: pm.Poisson("y", pm.Exponential("a", 20), observed=[20] * 8), "reads 20 as a rate"),
    ],
)
def test_a_misread_number_is_named(statements, hint):
    assert hint in alarms(statements)["prior-conflict"].advice


def test_a_level_without_data_is_a_note():
    result = reviewed(lambda: pm.Normal("y", pm.Normal("level", 0, 5, shape=7)[GROUP], 1, observed=GROUPED))
    (finding,) = result.findings
    assert (finding.code, finding.severity, result.ok) == ("prior-driven", "note", True)
    assert "`level[6]`" in finding.message


def test_a_fit_is_used_and_no_sampler_is_run(monkeypatch):
    monkeypatch.setattr("bayes_pp.checks.review.review._draw", None)
    rng = np.random.default_rng(1)
    fit = {"a": rng.normal(0.2, 1, (2, 200)), "s": rng.normal(303, 28, (2, 200))}
    result = reviewed(MISTAKES["absorbed by noise"][0], fit=fit)
    assert result.findings[0].code == "prior-conflict"
    with pytest.raises(ValueError, match="lacks `s`"):
        reviewed(MISTAKES["absorbed by noise"][0], fit={"a": fit["a"]})


def test_draws_that_have_not_converged_are_not_trusted():
    def statements():
        pm.Normal("y", pm.Normal("a", 0, 10), 2, observed=pm.Data("data", Y))

    draws = np.random.default_rng(1).normal(Y.mean(), 0.3, (2, 200))
    assert reviewed(statements, fit={"a": draws})
    apart = reviewed(statements, fit={"a": draws + [[0], [1]]})
    assert not apart and "disagree about `a`" in apart.unchecked
    with pytest.raises(ValueError, match="not all finite"):
        reviewed(statements, fit={"a": draws * np.nan})
    with pytest.raises(ValueError, match="lacks `a`"):
        reviewed(statements, fit={"b": draws})


def test_a_broken_model_is_reported_and_names_stay_text():
    result = reviewed(lambda: pm.Flat("<b>"))
    assert not result.ok and "Only the model's structure was checked" in str(result)
    assert "<b>" not in result._repr_html_()


def test_shares_of_a_variance_are_not_taken_for_a_conflict():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(150, 30))
    y = X[:, :4] @ [1, -1, 0.5, 0.3] + rng.normal(size=150)
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", 2)
        r2 = pm.Beta("r2", 2, 3)
        shares = pm.Dirichlet("shares", np.full(30, 0.5))
        beta = pm.Normal("z", shape=30) * sigma * pm.math.sqrt(shares * r2 / (1 - r2))
        pm.Normal("y", pm.Normal("a", 0, 5) + X @ beta, sigma, observed=y)
    assert [finding.code for finding in review(model).findings] == ["funnel"]
