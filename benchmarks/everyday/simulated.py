"""Further everyday models, on simulated data so that each also comes at ten times the size."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from cases import CASES, Case
from scipy import special


def simulated(build, **for_peer):
    """Register a model that takes a generator and a multiple of its usual size."""
    for group, suffix, times in (("simulated", "", 1), ("simulated-large", "_large", 10)):
        seeded = partial(_seeded, build, times)
        CASES[build.__name__ + suffix] = Case(group, seeded, partial(seeded, **for_peer))
    return build


def _seeded(build, times, **options):
    with pm.Model() as model:
        build(np.random.default_rng(list(build.__name__.encode())), times, **options)
    return model


@simulated
def paired_comparisons(rng, times):
    teams = 20 * times
    home = rng.integers(teams, size=15 * teams)
    away = (home + rng.integers(1, teams, size=len(home))) % teams
    truth = rng.normal(0, 0.8, teams)
    won = rng.binomial(1, special.expit(0.3 + truth[home] - truth[away]))
    skill = pm.Deterministic("skill", pm.HalfNormal("spread", 1) * pm.Normal("z", shape=teams))
    pm.Bernoulli(
        "won", pm.math.sigmoid(pm.Normal("advantage", 0, 1) + skill[home] - skill[away]), observed=won
    )


@simulated
def softmax_regression(rng, times):
    X = rng.normal(size=(400 * times, 4))
    choice = (X @ rng.normal(0, 0.7, (4, 4)) + rng.gumbel(size=(len(X), 4))).argmax(axis=1)
    eta = pm.Normal("alpha", 0, 2, shape=3) + pm.Data("X", X) @ pm.Normal("beta", 0, 1, shape=(4, 3))
    p = pm.math.softmax(pt.concatenate([pt.zeros((len(X), 1)), eta], axis=1), axis=1)
    pm.Categorical("choice", p, observed=choice)


@simulated
def beta_regression(rng, times):
    region = rng.integers(12 * times, size=300 * times)
    x = rng.normal(size=len(region))
    mean = special.expit(-0.5 + 0.6 * x + rng.normal(0, 0.4, 12 * times)[region])
    level = pm.Normal("level", pm.Normal("typical", 0, 1.5), pm.Exponential("sd", 1), shape=12 * times)
    mu = pm.math.invlogit(level[region] + pm.Normal("slope", 0, 1) * x)
    kappa = pm.Gamma("kappa", 2, 0.1)
    pm.Beta("share", mu * kappa, (1 - mu) * kappa, observed=rng.beta(20 * mean, 20 * (1 - mean)))


@simulated
def gamma_claims(rng, times):
    X = rng.normal(size=(500 * times, 6))
    cost = rng.gamma(2.5, np.exp(7 + X @ rng.normal(0, 0.3, 6)) / 2.5)
    mu = pm.math.exp(pm.Normal("intercept", 7, 2) + pm.math.dot(X, pm.Normal("beta", 0, 1, shape=6)))
    shape = pm.HalfNormal("shape", 5)
    pm.Gamma("cost", alpha=shape, beta=shape / mu, observed=cost)


@simulated
def varying_noise(rng, times):
    person = np.repeat(np.arange(30 * times), 12)
    x = rng.normal(size=len(person))
    noise = np.exp(rng.normal(-0.5, 0.4, 30 * times)[person] + 0.3 * x)
    y = rng.normal(rng.normal(2, 1, 30 * times)[person] + x, noise)
    level = pm.Normal("level", pm.Normal("mean", 0, 5), pm.HalfNormal("sd", 2), shape=30 * times)
    own = pm.HalfNormal("sd_noise", 1) * pm.Normal("z", shape=30 * times)
    sigma = pm.math.exp(pm.Normal("log_sigma", 0, 1) + own[person] + pm.Normal("gamma", 0, 1) * x)
    pm.Normal("y", level[person] + pm.Normal("slope", 0, 2) * x, sigma, observed=y)


@simulated
def errors_in_variables(rng, times):
    truth = rng.normal(1, 1.5, 100 * times)
    error = rng.uniform(0.3, 0.9, len(truth))
    x = pm.Normal("x", pm.Normal("mean_x", 0, 5), pm.HalfNormal("sd_x", 3), shape=len(truth))
    pm.Normal("measured", x, error, observed=rng.normal(truth, error))
    mu = pm.Normal("intercept", 0, 5) + pm.Normal("slope", 0, 2) * x
    pm.Normal("y", mu, pm.Exponential("sigma", 1), observed=rng.normal(2 + 0.8 * truth, 0.8))


@simulated
def missing_covariate(rng, times):
    age, dose = rng.normal(size=(2, 250 * times))
    dose += 0.5 * age
    ill = rng.binomial(1, special.expit(-0.5 + 0.7 * dose + 0.4 * age))
    recorded = np.where(rng.random(len(dose)) < 0.2, np.nan, dose)
    a = pm.Normal("a", 0, 2, shape=2)
    filled = pm.Normal("dose", a[0] + a[1] * age, pm.HalfNormal("sd_dose", 2), observed=recorded)
    b = pm.Normal("b", 0, 2, shape=3)
    pm.Bernoulli("ill", logit_p=b[0] + b[1] * filled + b[2] * age, observed=ill)


@simulated
def species_counts(rng, times):
    counts = rng.multinomial(60, rng.dirichlet(12 * rng.dirichlet(np.full(8, 3.0)), 30 * times))
    a = pm.Dirichlet("fraction", np.ones(8)) * pm.LogNormal("concentration", 2, 1)
    pm.DirichletMultinomial("counts", n=60, a=a, observed=counts)


@simulated
def trend_times_season(rng, times):
    t = np.linspace(0, 1, 150 * times)
    hinges = np.maximum(t[:, None] - np.linspace(0.05, 0.8, 12), 0)
    angles = 2 * np.pi * 12.5 * t[:, None] * np.arange(1, 4)
    waves = np.column_stack([np.sin(angles), np.cos(angles)])
    y = (1 + t + hinges[:, 6]) * (1 + waves @ rng.normal(0, 0.08, 6)) + rng.normal(0, 0.1, len(t))
    bends = pm.Laplace("bends", 0, pm.HalfNormal("tau", 0.5), shape=12)
    trend = pm.Normal("level", 0, 3) + pm.Normal("growth", 0, 3) * t + hinges @ bends
    season = waves @ pm.Normal("season", 0, 0.3, shape=6)
    pm.Normal("y", trend * (1 + season), pm.HalfNormal("sigma", 0.5), observed=y)


@simulated
def noisy_autoregression(rng, times):
    path = np.zeros(200 * times)
    for t in range(2, len(path)):
        path[t] = 1.1 * path[t - 1] - 0.4 * path[t - 2] + rng.normal()
    rho = pm.Normal("rho", 0, 1, shape=2)
    first = pm.Normal.dist(0, 3, shape=2)
    state = pm.AR("state", rho, pm.HalfNormal("shock", 2), init_dist=first, shape=len(path))
    pm.Normal("y", state, pm.HalfNormal("sigma", 2), observed=rng.normal(path, 1))


@simulated
def occupancy(rng, times):
    cover, effort = rng.normal(size=(2, 200 * times))
    occupied = rng.binomial(1, special.expit(0.4 + cover))
    seen = rng.binomial(5, occupied * special.expit(-0.3 + 0.5 * effort))
    a = pm.Normal("a", 0, 1.5, shape=2)
    b = pm.Normal("b", 0, 1.5, shape=2)
    psi = pm.math.invlogit(a[0] + a[1] * cover)
    pm.ZeroInflatedBinomial("seen", psi=psi, n=5, p=pm.math.invlogit(b[0] + b[1] * effort), observed=seen)


@simulated
def one_factor(rng, times):
    scores = rng.normal(rng.normal(size=(150 * times, 1)) * rng.uniform(0.6, 1.2, 6) + 3, 0.7)
    factor = pm.Normal("factor", shape=len(scores))
    mu = pm.Normal("mean", 0, 5, shape=6) + factor[:, None] * pm.HalfNormal("loading", 1, shape=6)
    pm.Normal("scores", mu, pm.Exponential("sigma", 1, shape=6), observed=scores)


@simulated
def piecewise_hazard(rng, times):
    treated = rng.binomial(1, 0.5, 120 * times)
    death = rng.exponential(6 * np.exp(0.6 * treated))
    end = np.minimum(death, rng.uniform(4, 12, len(death)))
    exposure = np.clip(end[:, None] - np.arange(12), 0, 1)
    died = (np.floor(end)[:, None] == np.arange(12)) & (death == end)[:, None]
    hazard = pt.outer(pm.math.exp(pm.Normal("beta", 0, 2) * treated), pm.Gamma("baseline", 1, 2, shape=12))
    pm.Poisson("died", exposure * hazard, observed=died.astype(int))


@simulated
def hurdle_spending(rng, times):
    X = rng.normal(size=(600 * times, 3))
    spent = rng.binomial(1, special.expit(X @ [0.8, 0, -0.4])) * rng.lognormal(3 + X @ [0.2, 0.5, 0], 0.7)
    psi = pm.math.invlogit(pm.Normal("a0", 0, 2) + X @ pm.Normal("a", 0, 1, shape=3))
    mu = pm.Normal("b0", 3, 2) + X @ pm.Normal("b", 0, 1, shape=3)
    pm.HurdleLogNormal("spent", psi=psi, mu=mu, sigma=pm.HalfNormal("sigma", 1), observed=spent)


@simulated
def growth_curves(rng, times):
    plant = np.repeat(np.arange(15 * times), 10)
    day = np.tile(np.arange(10.0), 15 * times)
    height = rng.lognormal(3, 0.2, 15 * times)[plant] * special.expit((day - 4) / 1.3)
    top = pm.LogNormal("top", pm.Normal("typical", 3, 1), pm.HalfNormal("spread", 0.5), shape=15 * times)
    mu = top[plant] / (1 + pm.math.exp((pm.Normal("midpoint", 5, 3) - day) / pm.HalfNormal("width", 3)))
    pm.Normal("height", mu, pm.HalfNormal("sigma", 2), observed=rng.normal(height, 1))


@simulated
def correlated_outcomes(rng, times):
    X = rng.normal(size=(200 * times, 3))
    Y = X @ rng.normal(size=(3, 4)) + rng.multivariate_normal(np.ones(4), 0.5 + 0.5 * np.eye(4), len(X))
    chol, _, _ = pm.LKJCholeskyCov("chol", n=4, eta=2, sd_dist=pm.Exponential.dist(1))
    mu = pm.Normal("intercept", 0, 5, shape=4) + X @ pm.Normal("beta", 0, 2, shape=(3, 4))
    pm.MvNormal("Y", mu, chol=chol, observed=Y)


@simulated
def quantile_regression(rng, times):
    X = rng.normal(size=(300 * times, 3))
    y = 5 + X @ [1, -0.5, 0] + rng.gamma(3, 1, len(X))
    mu = pm.Normal("intercept", 0, 10) + X @ pm.Normal("beta", 0, 3, shape=3)
    pm.AsymmetricLaplace("y", mu=mu, b=pm.HalfNormal("b", 3), q=0.8, observed=y)


@simulated
def monotonic_effect(rng, times):
    schooling = rng.integers(7, size=400 * times)
    age = rng.normal(size=len(schooling))
    y = rng.normal(1 + np.sqrt(schooling) + 0.3 * age)
    steps = pt.concatenate([pt.zeros(1), pm.Dirichlet("steps", np.full(6, 2.0))]).cumsum()
    mu = pm.Normal("intercept", 0, 3) + pm.Normal("total", 0, 3) * steps[schooling]
    pm.Normal("y", mu + pm.Normal("slope", 0, 1) * age, pm.Exponential("sigma", 1), observed=y)


@partial(simulated, impute=False)
def missing_counts(rng, times, impute=True):
    """nutpie cannot draw the missing counts, so it gets the complete rows alone."""
    site = rng.integers(30 * times, size=600 * times)
    X = rng.normal(size=(len(site), 4))
    counts = rng.poisson(np.exp(1 + X @ [0.3, -0.2, 0, 0.1] + rng.normal(0, 0.5, 30 * times)[site]))
    missing = rng.random(len(site)) < 0.25
    rows = slice(None) if impute else ~missing
    level = pm.Normal("level", pm.Normal("typical", 0, 2), pm.HalfNormal("sd", 1), shape=30 * times)
    rate = pt.exp(level[site[rows]] + X[rows] @ pm.Normal("beta", 0, 1, shape=4))
    pm.Poisson("counts", rate, observed=np.where(missing, np.nan, counts)[rows])


@simulated
def hierarchy_of_scales(rng, times):
    groups = 40 * times
    group = rng.integers(groups, size=20 * groups)
    y = rng.normal(rng.normal(size=groups)[group], rng.gamma(8, 1 / 8, groups)[group])
    sigma = pm.Gamma("sigma", mu=pm.HalfNormal("usual", 2), sigma=pm.HalfNormal("spread", 1), shape=groups)
    level = pm.Normal("level", pm.Normal("typical", 0, 1), pm.HalfNormal("sd", 1), shape=groups)
    pm.Normal("y", level[group], sigma[group], observed=y)
