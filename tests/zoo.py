"""Small models in many styles, shared by the tests that hold our algebra against PyMC's density."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt

ZOO = {}


def model(build):
    def built(seed=0):
        with pm.Model(coords={"group": list("abc"), "row": range(12)}) as m:
            build(np.random.default_rng(seed))
        return m

    ZOO[build.__name__] = built


@model
def beta_with_several_children(rng):
    p = pm.Beta("p", mu=0.3, nu=6)
    pm.Binomial("a", 10, p, observed=[3, 0, 10])
    pm.Bernoulli("b", 1 - p, observed=rng.integers(0, 2, 9))
    pm.Geometric("c", p, observed=[1, 4])
    pm.NegativeBinomial("d", n=3, p=p, observed=5)


@model
def gamma_with_several_children(rng):
    rate = pm.Gamma("rate", 2, 3)
    pm.Poisson("a", rate * pm.Data("t", [0.5, 2, 0]), observed=[1, 3, 0])
    pm.Exponential("b", 2 * rate, observed=rng.random(7))
    pm.Gamma("c", 3, rate, observed=2.5)
    pm.Laplace("d", 1, 1 / rate, observed=[0.2, 3])
    pm.InverseGamma("e", 2, rate, observed=0.7)
    pm.LogNormal("f", 0, tau=rate, observed=[0.5, 2])


@model
def normal_inverse_gamma(rng):
    s2 = pm.InverseGamma("s2", 2, 2, dims="group")
    mu = pm.Normal("mu", 0, pt.sqrt(s2), dims="group")
    pm.Normal("y", mu, s2**0.5, observed=rng.normal(size=(8, 3)))


@model
def regression(rng):
    x = rng.normal(size=(40, 3))
    mean = pm.Flat("a") + pm.Data("x", x) @ pm.Normal("b", 0, 5, shape=3)
    pm.Normal("y", pm.Deterministic("mean", mean), pm.HalfFlat("sigma"), observed=rng.normal(size=40))


@model
def random_slopes(rng):
    g, x = rng.integers(0, 14, 150), rng.normal(size=150)
    a = pm.Normal("a", pm.Normal("mu", 0, 3), pm.HalfNormal("sa", 1), shape=15)
    b = pm.HalfCauchy("sb", 1) * pm.Normal("z", shape=15)
    pm.Normal("y", a[g] + b[g] * x, pm.Exponential("s", 1), observed=rng.normal(size=150) + np.sin(g))


@model
def beta_binomial_hierarchy(rng):
    mean, size = pm.Uniform("mean"), pm.Gamma("size", 2, 0.1)
    p = pm.Beta("p", mean * size, (1 - mean) * size, shape=9)
    pm.Binomial("y", 12, p, observed=rng.integers(0, 13, 9))


@model
def count_hierarchy(rng):
    theta = pm.Gamma("theta", pm.Exponential("alpha", 1), pm.Gamma("beta", 2, 1), shape=6)
    g = rng.integers(0, 5, 20)
    pm.Poisson("y", theta[g] * rng.uniform(1, 3, 20), observed=rng.poisson(3, 20))


@model
def dirichlet_hierarchy(rng):
    w = pm.Dirichlet("w", pm.Gamma("c", 3, 1) * np.array([1.0, 2, 1]), shape=(2, 3))
    pm.Multinomial("counts", 6, w, observed=[[1, 5, 0], [2, 2, 2]])
    pm.Categorical("picks", w[1], observed=[0, 2, 2])


@model
def labelled_mixture(rng):
    z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=10)
    mu, tau = pm.Normal("mu", [-2, 0, 2], 1), pm.Gamma("tau", 3, 2, shape=3)
    pm.Normal("y", mu[z], tau=tau[z], observed=2 * rng.normal(size=10))


@model
def ordered_mixture(rng):
    mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    w = pm.Beta("w", 3, 3)
    pm.NormalMixture("y", pt.stack([w, 1 - w]), mu, sigma=1, observed=2 * rng.normal(size=15))


@model
def change_point(rng):
    when, early, late = (
        pm.DiscreteUniform("when", 0, 11),
        pm.Exponential("early", 1),
        pm.Exponential("late", 1),
    )
    pm.Poisson(
        "y", pm.math.switch(np.arange(12) < when, early, late), observed=rng.poisson([4] * 6 + [1] * 6)
    )


@model
def change_in_mean(rng):
    when, mu = pm.DiscreteUniform("when", 1, 9), pm.Normal("mu", 0, 3, shape=2)
    pm.Normal("y", mu[(np.arange(10) >= when).astype(int)], pm.HalfNormal("s"), observed=rng.normal(size=10))


@model
def network(rng):
    a, b = pm.Bernoulli("a", 0.3), pm.Categorical("b", [0.2, 0.5, 0.3])
    c = pm.Categorical("c", pt.as_tensor(rng.dirichlet(np.ones(2), (2, 3)))[a, b])
    pm.Bernoulli("d", pt.switch(c, 0.9, 0.2), observed=1)


@model
def hidden_chain(rng):
    move = pm.Dirichlet("move", np.ones((2, 2)))
    state = pm.Bernoulli("state", 0.5, shape=8)
    pm.Potential("steps", pt.log(move[state[:-1], state[1:]]))
    pm.Normal("y", 2.0 * state, 1, observed=rng.normal(1, 1.5, 8))


@model
def spike_and_slab(rng):
    keep, b = pm.Bernoulli("keep", 0.5, shape=3), pm.Normal("b", shape=3)
    pm.Normal("y", rng.normal(size=(9, 3)) @ (keep * b), 1, observed=rng.normal(size=9))


@model
def logistic(rng):
    g = rng.integers(0, 12, 40)
    effect = pm.Normal("effect", 0, pm.HalfNormal("s"), shape=12)
    eta = pt.dot(rng.normal(size=(40, 2)), pm.Normal("b", shape=2)) + effect[g]
    pm.Bernoulli("y", logit_p=eta, observed=rng.integers(0, 2, 40))


@model
def probit_and_ordinal(rng):
    x, b = rng.normal(size=14), pm.Normal("b")
    pm.Bernoulli("y", pm.math.invprobit(b * x), observed=rng.integers(0, 2, 14))
    pm.OrderedLogistic("o", b * x, np.array([-1.0, 1.0]), observed=rng.integers(0, 3, 14), compute_p=False)
    pm.Categorical("c", logit_p=pt.stack([0, b, -b]), observed=[0, 1, 1])


@model
def missing_values(rng):
    mu, rate = pm.Normal("mu"), pm.Gamma("rate", 2, 1)
    pm.Normal("y", mu * np.arange(4), 1, observed=[0.3, np.nan, 1.0, np.nan])
    pm.Poisson("k", rate, observed=np.ma.masked_equal([2, -1, 4], -1))


@model
def censored_and_truncated(rng):
    mu, s = pm.Normal("mu"), pm.HalfStudentT("s", nu=4, sigma=1)
    pm.Censored("c", pm.Normal.dist(mu, s), lower=0, upper=None, observed=[0, 0.4, 1.2, 0])
    pm.TruncatedNormal("t", mu, s, lower=-1, upper=3, observed=[0.1, 2.0])
    pm.ZeroInflatedPoisson("z", pm.Beta("psi", 2, 2), pt.exp(mu), observed=[0, 0, 3])
    pm.Weibull("w", 1.5, s, observed=[0.5, 1.1])
    pm.StudentT("st", nu=3, mu=mu, sigma=s, observed=[0.1, -2])


@model
def latent_bounds(rng):
    top = pm.Pareto("top", 3, 1)
    pm.Uniform("y", 0, top, observed=[0.5, 1.7])
    n = pm.Poisson("n", 6)
    pm.Binomial("seen", n, pm.Beta("p", 4, 4), observed=[3, 5])
    pm.Uniform("inner", 0, pm.Uniform("outer", 1, 3))


@model
def normal_wishart(rng):
    precision = pm.Wishart("precision", 5, np.array([[1.0, 0.3], [0.3, 0.5]]))
    mu = pm.MvNormal("mu", np.zeros(2), tau=2 * precision)
    pm.MvNormal("y", mu, tau=precision, observed=rng.normal(size=(6, 2)))


@model
def correlated_effects(rng):
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    effects = pm.MvNormal("effects", pm.MvNormal("mu", [0, 1], [[2, 0.5], [0.5, 1]]), chol=chol, shape=(4, 2))
    pm.Normal("y", effects, 0.5, observed=rng.normal(size=(4, 2)))


@model
def time_series(rng):
    s = pm.HalfNormal("s")
    walk = pm.GaussianRandomWalk("walk", sigma=s, init_dist=pm.Normal.dist(0, 2), steps=15)
    season = pm.ZeroSumNormal("season", 1, shape=4)
    pm.Normal(
        "y",
        walk + season[np.arange(16) % 4] + pm.Normal("drift", shape=16).cumsum() / 9,
        1,
        observed=rng.normal(size=16),
    )


@model
def labelled_dimensions(rng):
    s = pmd.HalfNormal("s", 1)
    mu = pmd.Normal("mu", 0, s, dims="group")
    data = pmd.as_xtensor(rng.normal(size=(12, 3)), dims=("row", "group"))
    pmd.Normal("y", pmd.Deterministic("twice", 2 * mu), 1, observed=data, dims=("row", "group"))


@model
def only_pytensor_can(rng):
    rho = pm.Uniform("rho", -1, 1)
    path = pytensor.scan(
        lambda x, r: r * x,
        outputs_info=pt.ones((), "float64"),
        non_sequences=rho,
        n_steps=4,
        return_updates=False,
    )
    pm.Normal("y", path, tau=pm.Gamma("tau", 3, 1), observed=rng.normal(size=4))


@model
def latent_counts(rng):
    counts = pm.Multinomial("counts", 5, [0.2, 0.3, 0.5])
    pm.Normal("y", counts, 1, observed=[2, 0, 3])


@model
def partly_missing_vectors(rng):
    mu = pm.Normal("mu", shape=2)
    pm.MvNormal("y", mu, [[1, 0.6], [0.6, 2]], observed=[[0.5, np.nan], [1.0, 2.0], [np.nan, -1.0]])


@model
def constrained_by_a_potential(rng):
    rate = pm.Normal("rate", 1, 1, shape=10)
    pm.Potential("positive", pt.switch(pt.all(rate > 0.1), 0, -np.inf))
    pm.Weibull("y", 2, rate, observed=rng.uniform(0.5, 2, 10))


@model
def own_distributions(rng):
    mu, s = pm.Normal("mu"), pm.Gamma("s", 4, 4)
    pm.CustomDist("a", mu, logp=lambda value, m: -(pt.abs(value - m) ** 1.5), observed=[0.3, 1.1])
    pm.CustomDist(
        "b", mu, s, dist=lambda m, s, size: pt.exp(pm.Logistic.dist(m, s, size=size)), observed=[0.4, 2]
    )
    pm.Truncated("c", pm.Gamma.dist(2, s), lower=0.5, observed=[0.7, 1.5])
    pm.VonMises("angle", mu, 2)


@model
def urn(rng):
    balls = pm.DiscreteUniform("balls", 1, 6)
    red = pm.DiscreteUniform("red", 0, balls)
    pm.Binomial("y", 5, red / balls, observed=2)  # above 1 only in states that the prior rules out


@model
def nested_indices(rng):
    k = pm.Poisson("k", 1)
    inner = pt.as_tensor([2, 0, 1])[pt.minimum(k, 2)]
    signs = pt.switch(np.array([-1, 1, 0]), pm.Normal("a"), pm.Normal("b"))
    pm.Normal("y", signs[inner], 1, observed=0.5)
