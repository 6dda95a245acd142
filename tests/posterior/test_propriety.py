"""Each expected verdict follows from counting powers, as in Gelman (2006) and Albert and Anderson (1984)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.posterior.propriety.findings import improper_findings

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = X @ [1.0, -2, 0.5] + RNG.normal(size=40)
BINARY = RNG.random(40) < 1 / (1 + np.exp(-X[:, 0]))
GROUP = np.arange(40) % 4
SCHOOLS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
YEARS = np.arange(1990.0, 2030)


def scale(name, power):
    """A prior in proportion to x ** power."""
    x = pm.HalfFlat(name)
    if power:
        pm.Potential(f"{name}_prior", power * pt.log(x))
    return x


def hierarchy(power, groups=8, centred=True, binomial=False, error=5.0):
    tau, mu = scale("tau", power), pm.Flat("mu")
    theta = pm.Normal("theta", mu, tau, shape=groups) if centred else mu + tau * pm.Normal("z", shape=groups)
    if binomial:
        pm.Binomial("y", 40, logit_p=theta, observed=SCHOOLS[:groups] + 4)
    else:
        pm.Normal("y", theta, error, observed=SCHOOLS[:groups])


def effects(prior):
    pm.Poisson("y", pt.exp(pm.Normal("a") + prior(scale("tau", -1))), observed=SCHOOLS + 4)


def log_scale():
    theta = pm.Normal("theta", 0, pt.exp(pm.Flat("tau")), shape=8)
    pm.Normal("y", theta, 5, observed=SCHOOLS)


def precision(power):
    pm.Normal("y", pm.Normal("theta", 0, tau=scale("tau", power), shape=8), 5, observed=SCHOOLS)


def beta_hierarchy(power):
    kappa, mean = scale("kappa", power), pm.Beta("mean", 1, 1)
    pm.Binomial("y", 40, pm.Beta("p", mean * kappa, (1 - mean) * kappa, shape=8), observed=SCHOOLS + 4)


def linear(design, y=Y, power=-1):
    pm.Normal("y", pt.dot(design, pm.Flat("b", shape=design.shape[1])), scale("s", power), observed=y)


def logistic(design, y, by_hand=False):
    eta = pm.Flat("a") + pt.dot(design, pm.Flat("b", shape=design.shape[1]))
    if by_hand:
        pm.Potential("y", y * eta - pt.softplus(eta))
    else:
        pm.Bernoulli("y", logit_p=eta, observed=y)


def poisson(y):
    pm.Poisson("y", pt.exp(pm.Flat("a") + pt.dot(np.eye(4)[GROUP][:, 1:], pm.Flat("b", shape=3))), observed=y)


def softmax(reference):
    b = pm.Flat("b", shape=3 - reference)
    eta = X[:, :1] * (pt.concatenate([[0], b]) if reference else b)
    pm.Categorical("y", p=pt.special.softmax(eta, axis=1), observed=np.arange(40) % 3)


def two_intercepts():
    theta = pm.Normal("theta", pm.Flat("mu"), pm.HalfNormal("tau"), shape=4)
    pm.Bernoulli("y", logit_p=pm.Flat("a") + theta[GROUP], observed=BINARY)


def haldane(successes):
    p = pm.Uniform("p")
    pm.Potential("prior", -pt.log(p) - pt.log1p(-p))
    pm.Binomial("y", 10, p, observed=successes)


def by_potential(law):
    pm.Potential("prior", pm.logp(law, tau := pm.HalfFlat("tau")))
    pm.Normal("y", pm.Normal("theta", 0, tau, shape=8), 5, observed=SCHOOLS)


def mixture(y, sd, labels=False):
    mu = pm.Normal("mu", [-1, 1], 5, transform=pm.distributions.transforms.ordered, initval=[-1.0, 1])
    if labels:
        z = pm.Categorical("z", [0.5, 0.5], shape=len(y))
        pm.Normal("y", mu[z], sd[z], observed=y)
    else:
        pm.NormalMixture("y", [0.5, 0.5], mu, sd, observed=y)


def by_group(y, sd):
    pm.Normal("y", pm.Normal("mu", 0, 5, shape=4)[GROUP], sd[GROUP], observed=y)


def line(y):
    pm.Normal("y", pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * X[:, 0], pm.HalfNormal("s"), observed=y)


def rat_tumours(power):
    alpha, beta = pm.HalfFlat("alpha"), pm.HalfFlat("beta")
    pm.Potential("prior", power * pt.log(alpha + beta))
    pm.Binomial("y", 40, pm.Beta("p", alpha, beta, shape=8), observed=SCHOOLS + 4)


def smooth_trend():
    """The quadratic form cancels within itself as the whole trend moves."""
    differences = np.diff(np.eye(40), 2, axis=0)
    trend = pm.Flat("trend", shape=40)
    pm.Potential("smoothness", -trend @ (differences.T @ differences @ trend))
    pm.Poisson("y", pt.exp(trend), observed=GROUP)


SEPARATED = X[:, 0] + X[:, 1] > 0.3
ONE_LEVEL_ALL_ONES = np.where(GROUP == 0, True, BINARY)

IMPROPER = {
    "1/tau": (lambda: hierarchy(-1), "tau"),
    "1/tau far below the mode": (lambda: hierarchy(-1, error=1e-9), "tau"),
    "1/tau non-centred": (lambda: hierarchy(-1, centred=False), "tau"),
    "1/tau binomial": (lambda: hierarchy(-1, binomial=True), "tau"),
    "1/tau non-centred binomial": (lambda: hierarchy(-1, centred=False, binomial=True), "tau"),
    "1/tau Student": (lambda: effects(lambda tau: pm.StudentT("u", 3, sigma=tau, shape=8)), "tau"),
    "1/tau zero-sum": (lambda: effects(lambda tau: pm.ZeroSumNormal("u", tau, shape=8)), "tau"),
    "1/tau random walk": (
        lambda: effects(lambda tau: pm.GaussianRandomWalk("u", 0, tau, init_dist=pm.Normal.dist(), shape=8)),
        "tau",
    ),
    "flat log scale": (log_scale, "tau"),
    "flat precision": (lambda: precision(0), "tau"),
    "two groups": (lambda: hierarchy(0, groups=2), "tau"),
    "two groups non-centred": (lambda: hierarchy(0, groups=2, centred=False), "tau"),
    "two groups binomial": (lambda: hierarchy(0, groups=2, binomial=True), "tau"),
    "two groups non-centred binomial": (lambda: hierarchy(0, 2, centred=False, binomial=True), "tau"),
    "flat concentration": (lambda: beta_hierarchy(0), "kappa"),
    "rat tumours under 1/(alpha + beta)": (lambda: rat_tumours(-1), "alpha beta"),
    "a lost minus sign": (lambda: pm.Potential("y", pm.Normal("a") ** 2), "a"),
    "collinear": (lambda: linear(np.column_stack([X, 1e3 * X[:, 0] - X[:, 1] / 7])), "b"),
    "dummy trap": (lambda: logistic(np.eye(4)[GROUP], BINARY), "a b"),
    "too few rows": (lambda: linear(X[:4], Y[:4], power=0), "s"),
    "separated": (lambda: logistic(X, SEPARATED), "a b"),
    "separated in other units": (lambda: logistic(X * [1e4, 1e-3, 1] + [3e4, 0, 0], SEPARATED), "a b"),
    "separated by hand": (lambda: logistic(X, SEPARATED, by_hand=True), "a b"),
    "partly separated": (lambda: logistic(np.c_[X, np.eye(4)[GROUP][:, 1:]], ONE_LEVEL_ALL_ONES), "a b"),
    "a level without counts": (lambda: poisson(GROUP * 2), "a b"),
    "softmax without a reference": (lambda: softmax(reference=False), "b"),
    "two intercepts": (two_intercepts, "mu a"),
    "a product": (lambda: pm.Normal("y", pm.Flat("a") * pm.Flat("b") * X[:, 0], 1, observed=Y), "a b"),
    "flat degrees of freedom": (lambda: pm.StudentT("y", pm.HalfFlat("nu"), observed=Y), "nu"),
    "flat dispersion": (lambda: pm.NegativeBinomial("y", 9, pm.HalfFlat("k"), observed=SCHOOLS + 4), "k"),
    "Haldane without successes": (lambda: haldane(0), "p"),
    "Haldane without failures": (lambda: haldane(10), "p"),
    "a custom prior": (
        lambda: pm.CustomDist("a", logp=lambda x: -pt.log1p(pt.abs(x)), class_name="Own"),
        "a",
    ),
}

PROPER = {
    "flat tau": lambda: hierarchy(0),
    "three groups": lambda: hierarchy(0, groups=3),
    "three groups non-centred binomial": lambda: hierarchy(0, 3, centred=False, binomial=True),
    "1/sqrt(tau)": lambda: hierarchy(-0.5, binomial=True),
    "flat standard deviation, as a precision": lambda: precision(-1.5),
    "1/sigma": lambda: linear(X),
    "just enough rows": lambda: linear(X[:5], Y[:5], power=0),
    "huge data": lambda: linear(X, Y * 1e12),
    "tiny data": lambda: linear(X * 1e9, Y * 1e-12),
    "a cubic in years": lambda: linear(YEARS[:, None] ** np.arange(4)),
    "logistic": lambda: logistic(X, BINARY),
    "logistic by hand": lambda: logistic(X, BINARY, by_hand=True),
    "logistic in other units": lambda: logistic(np.c_[YEARS, X * [1e-9, 1e6, 1]], BINARY),
    "all but separated": lambda: logistic(
        X[:, :2], SEPARATED ^ (np.arange(40) == np.abs(X[:, :2]).sum(1).argmax())
    ),
    "counts": lambda: poisson(GROUP * 1000 + 1),
    "softmax": lambda: softmax(reference=True),
    "rat tumours": lambda: rat_tumours(-2.5),
    "a smooth trend": smooth_trend,
    "Haldane": lambda: haldane(1),
    "a vague prior as a Potential": lambda: by_potential(pm.Gamma.dist(0.001, 0.001)),
    "a heavy tail as a Potential": lambda: by_potential(pm.HalfCauchy.dist(1e6)),
    "a flat gamma shape": lambda: pm.Gamma("y", pm.HalfFlat("a"), pm.HalfFlat("b"), observed=SCHOOLS + 4),
    "a flat Weibull": lambda: pm.Weibull("y", pm.HalfFlat("a"), pm.HalfFlat("b"), observed=SCHOOLS + 4),
    "a mixture without ties": lambda: mixture(Y, pm.HalfNormal("s", shape=2)),
    "ties under one scale": lambda: mixture(Y.round(), pm.HalfNormal("s")),
    "ties under a prior that avoids 0": lambda: mixture(Y.round(), pm.InverseGamma("s", 2, 1, shape=2)),
    "ties in groups that vary": lambda: by_group(Y.round(), pm.HalfNormal("s", shape=4)),
    "little noise": lambda: line(1 + 2 * X[:, 0] + 1e-7 * Y),
}

SPIKES = {
    "rounded mixture": lambda: mixture(Y.round(), pm.HalfNormal("s", shape=2)),
    "rounded mixture with labels": lambda: mixture(Y.round(), pm.Exponential("s", 1, shape=2), labels=True),
    "a constant group": lambda: by_group(np.where(GROUP == 2, 1.5, Y), pm.HalfNormal("s", shape=4)),
    "ties under a precision": lambda: pm.NormalMixture(
        "y", [0.5, 0.5], pm.Normal("mu", [-1, 1], 5), tau=pm.HalfCauchy("s", 1, shape=2), observed=Y.round()
    ),
    "an exact line": lambda: line(1 + 2 * X[:, 0]),
}


def findings_of(build):
    with pm.Model() as model:
        build()
    return improper_findings(read_model(model))


@pytest.mark.parametrize("name", IMPROPER)
def test_an_improper_posterior_is_an_error(name):
    build, variables = IMPROPER[name]
    (finding,) = findings_of(build)
    assert (finding.code, finding.severity) == ("improper", "error")
    assert set(finding.variables) == set(variables.split())


@pytest.mark.parametrize("name", PROPER)
def test_a_proper_posterior_raises_no_alarm(name):
    assert findings_of(PROPER[name]) == []


@pytest.mark.parametrize("name", SPIKES)
def test_a_spike_is_a_warning(name):
    (finding,) = findings_of(SPIKES[name])
    assert (finding.severity, finding.variables) == ("warning", ("s", "y"))


def test_a_spike_names_its_rows():
    (finding,) = findings_of(SPIKES["a constant group"])
    assert "1.5 in 10 rows (2, 6, 10," in finding.message and "`s[2]`" in finding.message
