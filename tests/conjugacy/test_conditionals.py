"""What every kind of conditional answers, held against brute force and against its own other answers."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from judge import possible_states
from scipy import special, stats
from zoo import ZOO

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import candidates, collapse
from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.linked import Linked
from bayes_pp.conjugacy.normal.scaling import scaling

DRAWS = 4000
MODELS = ["beta_with_several_children", "normal_wishart", "dirichlet_hierarchy", "network", "time_series"]


@pytest.mark.parametrize("name", MODELS)
def test_draws_have_the_marginal_means(name):
    graph = read_model(ZOO[name]())
    rng = np.random.default_rng(0)
    state = {k: x[None] for k, x in possible_states(graph, rng, 1)[0].items()}
    laws = list(candidates(graph))
    assert laws
    for law in laws:
        drawn = law.draw(state, DRAWS, rng)
        for variable in law.variables:
            x = drawn[variable.name]
            if law.discrete:
                x = (x[..., None] == variable.lower.min() + np.arange(variable.states)).reshape(DRAWS, -1)
            marginal = law.marginal(variable.name)
            mean, variance = marginal.law.moments(*marginal.compute(state, np.arange(marginal.size)))
            assert (np.abs(x.mean(axis=0) - mean) <= 4.5 * np.sqrt(variance / DRAWS) + 1e-12).all()


@pytest.fixture(scope="module")
def ring():
    """Five spins in a ring, whose coupling is unknown; a sixth is read by nothing."""
    with pm.Model() as model:
        coupling = pm.Normal("coupling")
        spin = pm.DiscreteUniform("spin", -1, 1, shape=6)[:5]
        pm.Potential("bonds", coupling * spin * pt.roll(spin, 1) + np.linspace(-1, 1, 5) * spin)
    graph = read_model(model)
    spins = np.array(list(itertools.product([-1.0, 0, 1], repeat=6)))
    couplings = np.array([[-2.0], [0.3], [40.0]])
    log_joint = graph.log_density({"coupling": couplings[:, None], "spin": spins})
    return graph, Linked.of(graph, [graph.variables["spin"]]), spins, couplings, log_joint


def test_linked_variables_collapse_at_a_batch_of_states(ring):
    graph, law, _, couplings, log_joint = ring
    summed = collapse(graph, law).log_density({"coupling": couplings})
    assert summed == pytest.approx(special.logsumexp(log_joint, axis=1))


def test_linked_marginals_and_draws_match_enumeration(ring):
    _, law, spins, couplings, log_joint = ring
    chances = special.softmax(log_joint, axis=1)
    expected = chances @ (spins[..., None] == [-1, 0, 1]).reshape(len(spins), -1)
    assert law.marginal("spin").compute({"coupling": couplings}, np.arange(18))[0] == pytest.approx(expected)
    drawn = law.draw({"coupling": np.tile(couplings, (DRAWS, 1))}, 3 * DRAWS, np.random.default_rng(0))[
        "spin"
    ]
    products = (drawn[:, 0] * drawn[:, 1]).reshape(DRAWS, 3).mean(axis=0)
    assert products == pytest.approx(chances @ (spins[:, 0] * spins[:, 1]), abs=4 / np.sqrt(DRAWS))


def by_groups(prior_sd):
    with pm.Model() as model:
        sd = pt.sqrt(pm.InverseGamma("scale", 2, 2, shape=2))
        pm.Normal("y", pm.Normal("x", 1, prior_sd(sd), shape=2)[[0, 1, 1]], sd[[0, 1, 1]], observed=[1, 2, 4])
    return model


def by_matrix(prior_precision):
    with pm.Model() as model:
        scale = pm.Wishart("scale", 5, np.eye(2))
        x = pm.MvNormal("x", [1.0, 2], tau=prior_precision(scale), shape=(3, 2))
        pm.MvNormal(
            "y", x[[0, 1, 1, 2]] - x[0], tau=scale, observed=stats.norm.rvs(size=(4, 2), random_state=0)
        )
    return model


@pytest.mark.parametrize(
    ("model", "owners"),
    [
        (lambda: by_groups(lambda sd: 3 * sd), [0, 1]),
        (lambda: by_groups(lambda sd: sd[::-1]), None),
        (lambda: by_groups(lambda sd: 3.0), None),
        (lambda: by_groups(lambda sd: sd**2), None),
        (lambda: by_matrix(lambda scale: 2 * scale), [0, 3] * 3),
        (lambda: by_matrix(lambda scale: np.eye(2)), None),
        (lambda: by_matrix(lambda scale: scale * [[1, 0.5], [0.5, 1]]), None),
    ],
)
def test_a_scale_factors_out_only_if_it_leaves_the_mean_alone(model, owners):
    graph = read_model(model())
    law = conditional(graph, ["x"]).as_gaussian()
    found = scaling(law.quadratic, graph.variables["scale"])
    assert (found and found.owner.tolist()) == owners
    first, second = (law.solve(state).mean for state in possible_states(graph, np.random.default_rng(0), 2))
    assert np.allclose(first, second) == (owners is not None)


def test_a_draw_stays_inside_its_bounds():
    with pm.Model() as model:
        pm.Beta("p", 0.01, 0.01)
    p = conditional(read_model(model), ["p"]).draw({}, 1000, np.random.default_rng(0))["p"]
    assert np.isfinite(special.logit(p)).all()
