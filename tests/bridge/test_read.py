import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data, freeze_model
from scipy import stats

import bayes_pp as bp
from bayes_pp.bridge.reading.read import read_model


def network(row):
    table = np.array([[[0.99, 0.01], [0.09, 0.91]], [row, [0.45, 0.55]]])
    pm.Categorical("F", pt.as_tensor(table)[pm.Bernoulli("T", 0.05), pm.Bernoulli("M", 0.1)], observed=1)


def scan_with_a_draw_inside():
    rho = pm.Normal("rho")
    path = pytensor.scan(lambda last: rho * last, outputs_info=[pt.ones(())], n_steps=3, return_updates=False)
    pm.Normal("y", path, observed=np.ones(3))


def contradiction():
    n = pm.Poisson("n", 3)
    pm.Binomial("y", n, 0.5, observed=4)
    pm.Potential("few", pt.switch(n < 4, 0, -np.inf))


BAD = {
    r"F: .*given T=1, M=0 sum to 1\.05": lambda: network([0.95, 0.1]),
    r"F: .*given T=1, M=0 must be between 0 and 1": lambda: network([1.1, -0.1]),
    r"b: .*given a=1 must be between 0 and 1": lambda: pm.Bernoulli(
        "b", pt.switch(pm.Bernoulli("a", 0.5), 1.2, 0.3)
    ),
    r"y: .*given z=1 sum to 0\.9": lambda: pm.Categorical(
        "y",
        pm.Data("table", [[0.5, 0.5], [0.5, 0.4]])[pm.Bernoulli("z", 0.5, shape=50)],
        observed=np.ones(50),
    ),
    r"y: .*do not always sum to 1": lambda: pm.Categorical("y", pm.Beta("p", 1, 1, shape=3), observed=1),
    r"y: an observation must be at most 10, but is 12": lambda: pm.Binomial(
        "y", 10, pm.Beta("p", 1, 1), observed=12
    ),
    r"y: .*at least 0, but is -1 at position 1": lambda: pm.Poisson(
        "y", pm.Gamma("r", 1, 1), observed=[2, -1]
    ),
    r"y: .*whole number, but is 1\.5": lambda: pm.Poisson(
        "y", pm.Gamma("r", 1, 1), observed=pm.Data("k", [1.5])
    ),
    r"y: .*finite": lambda: pm.Normal("y", pm.Normal("m"), observed=[1, np.inf]),
    r"p: its parameter alpha must be positive": lambda: pm.Beta("p", -1, 1),
    r"x: .*positive definite": lambda: pm.MvNormal("x", [0, 0], [[1, 2], [2, 1]]),
    r"y: .*random draw inside a scan": scan_with_a_draw_inside,
    r"n: no value is allowed": contradiction,
    r"y: the data are impossible": lambda: pm.Poisson(
        "y", pm.Gamma("r", 1, 1) * np.array([0, 1]), observed=[1, 1]
    ),
    r"y: .*must sum to zero": lambda: pm.ZeroSumNormal("y", pm.HalfNormal("s"), observed=[1.0, 2, 4]),
    r"y: an observation must be above 0": lambda: pm.LogNormal("y", pm.Normal("m"), observed=[1.0, 0]),
    r"y: an observation must be below 1": lambda: pm.Beta("y", 2, pm.HalfNormal("b"), observed=[0.5, 1]),
    r"y: an observation must be symmetric": lambda: pm.Wishart(
        "y", 3, pm.HalfNormal("s") * np.eye(2), observed=[[1.0, 2], [2, 1]]
    ),
    r"z: the data are impossible": lambda: pm.Weibull("z", 2, pm.HalfNormal("s"), observed=[1.0, -1]),
    r"y: .*random draw": lambda: pm.Normal("y", pm.Normal("m") + pm.Normal.dist(), observed=0),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_refused_with_its_cause(message):
    with pm.Model() as model:
        BAD[message]()
    with pytest.raises(ValueError, match=message):
        read_model(model)


def test_something_else_than_a_model_is_refused():
    with pytest.raises(ValueError, match="expected a PyMC model, got dict"):
        read_model({})


def test_terms_do_not_grow_with_the_data():
    rng = np.random.default_rng(0)
    group, x = rng.integers(0, 5, 20_000), rng.normal(size=(20_000, 2))
    with pm.Model() as model:
        mean = pm.Normal("a", shape=5)[group] + x @ pm.Normal("b", shape=2)
        pm.Normal("y", mean, pm.HalfNormal("s"), observed=rng.normal(size=20_000))
        pm.Poisson(
            "k", pm.Gamma("rate", 1, 1, shape=5)[group] * np.exp(x[:, 0]), observed=rng.poisson(2, 20_000)
        )
    assert max(term.rows for term in read_model(model).terms) <= 15


def test_squares_stay_accurate_for_data_far_from_zero():
    y = 1e9 + np.random.default_rng(0).normal(size=1000)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    expected = -0.5 * ((y - 1e9) ** 2).sum() - 500 * np.log(2 * np.pi)
    assert read_model(model).log_density({"mu": np.array([1e9])}) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("freeze", [freeze_dims_and_data, freeze_model])
def test_a_frozen_model_is_read_like_any_other(freeze):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 1) * pm.Data("t", [1.0, 2.0]), observed=[2, 3])
    frozen = freeze(model)
    assert bp.exact(frozen)["rate"].mean() == pytest.approx(6 / 4)
    assert "Gamma" in str(bp.derive(frozen))
    assert bp.check(frozen, {"rate": lambda t: stats.gamma(6, scale=1 / (1 + t.sum()))}).ok


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_a_factor_says_who_wrote_it():
    with pm.Model() as model:
        pm.CustomDist("own", logp=lambda x: -abs(x), class_name="Spike")
        pm.Mixture("mixed", [0.5, 0.5], [pm.Normal.dist(), pm.CustomDist.dist(logp=lambda x: -abs(x))])
        pm.Gumbel("child", model["own"], 1)
        pm.Normal("u_unobserved")
        pm.MvNormal("pair", np.zeros(2), np.eye(2), observed=[1.0, np.nan])
        pm.Poisson("count", 2, observed=[1.0, np.nan])
    factors = read_model(model).factors
    assert [name for name, factor in factors.items() if factor.custom] == ["own", "mixed"]
    assert [name for name, factor in factors.items() if factor.imputed] == [
        "pair_unobserved",
        "count_unobserved",
    ]
