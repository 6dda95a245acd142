"""The survey of modes, against weights from algebra and from fine grids."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.posterior.modes.ascent import ascend
from bayes_pp.posterior.modes.compiled import Compiled
from bayes_pp.posterior.modes.structure import is_log_concave, is_ordinary_hierarchy
from bayes_pp.posterior.modes.survey import survey_modes
from bayes_pp.posterior.modes.target import Differentiable, SearchTarget

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 5))
GROUP = np.arange(40) % 8
COUNTS = RNG.poisson(3, 40)
TWO_CLUSTERS = np.r_[RNG.normal(-2, 0.5, 30), RNG.normal(3, 0.5, 20)]


def graph_of(build):
    with pm.Model() as model:
        build()
    return read_model(model)


def assert_weights(survey, weights):
    assert survey.doubt is None
    for mode, weight in zip(survey.modes, sorted(weights, reverse=True), strict=True):
        assert abs(mode.weight - weight) < 5 * mode.error


@pytest.mark.parametrize(
    "build, concave",
    [
        (lambda: pm.Bernoulli("y", logit_p=X @ pm.Normal("b", shape=5), observed=COUNTS > 2), True),
        (lambda: pm.Poisson("y", pt.exp(X @ pm.Laplace("b", 0, 1, shape=5)), observed=COUNTS), True),
        (lambda: pm.Potential("wall", pt.log(pm.Normal("a") > 1)), True),
        (lambda: pm.Potential("gap", pt.log(abs(pm.Normal("a")) > 1)), False),
        (lambda: pm.Cauchy("y", pm.Normal("a"), 1, observed=[-9, 9]), False),
        (lambda: pm.Normal("y", pm.Normal("a") ** 2, observed=9), False),
        (lambda: pm.Normal("y", pm.Normal("a") * pm.Normal("b"), observed=9), False),
    ],
)
def test_only_a_log_concave_density_is_proved_to_have_one_mode(build, concave):
    assert is_log_concave(graph_of(build)) == concave


@pytest.mark.parametrize(
    "extra, ordinary",
    [
        (lambda: pm.StudentT("a", nu=3), True),
        (lambda: pt.sin(pm.Uniform("w", 0, 9) * X[:, 0]), False),
        (lambda: pt.exp(-((X[:, 0] - pm.Uniform("place", -3, 3)) ** 2)), False),
    ],
)
def test_a_hierarchy_is_ordinary_unless_it_holds_a_curve(extra, ordinary):
    def build():
        effects = pm.HalfNormal("s") * pm.Normal("z", shape=8)
        pm.Poisson("y", pt.exp(effects[GROUP] + extra()), observed=COUNTS)

    assert is_ordinary_hierarchy(graph_of(build)) == ordinary


@pytest.mark.parametrize("dimension", [1, 3, 12])
def test_peaks_whose_widths_differ_a_hundredfold_get_their_weights(dimension):
    centres = np.random.default_rng(dimension).normal(0, 3, (3, dimension)) + [[-25], [0], [25]]
    sds = np.array([[0.01], [0.1], [1.0]])
    weights = np.array([0.2, 0.3, 0.5])
    log_heights = np.log(weights) - stats.norm.logpdf(centres, 0, np.hypot(30, sds)).sum(1)

    def build():
        parts = pm.logp(pm.Normal.dist(centres, sds), pm.Normal("x", 0, 30, shape=dimension)).sum(1)
        pm.Potential("peaks", pt.logsumexp(log_heights + parts))

    survey = survey_modes(graph_of(build))
    assert_weights(survey, weights)
    assert list(survey.assign({"x": np.vstack([centres, centres[0] + 200])})) == [2, 1, 0, -1]
    assert [finding.code for finding in survey.findings()] == ["modes"]


def test_a_wide_component_is_found_beneath_a_narrow_one():
    def build():
        parts = [pm.MvNormal.dist(np.zeros(5), variance * np.eye(5)) for variance in (1, 1e-4)]
        pm.Mixture("x", [0.4, 0.6], parts)

    assert_weights(survey_modes(graph_of(build)), [0.4, 0.6])


def test_the_ridge_on_which_two_like_predictors_share_the_work_is_found():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(80, 1)) + rng.normal(0, 0.02, (80, 2))
    y = 3 * design[:, 0] + rng.normal(size=80)

    def build():
        pm.Normal("y", design @ pm.NormalMixture("b", [0.7, 0.3], 0, [0.005, 5], shape=2), observed=y)

    sds = np.array([[5, 0.005], [0.005, 5], [5, 5]])
    evidence = [
        stats.multivariate_normal(cov=(design * sd**2) @ design.T + np.eye(80)).logpdf(y) for sd in sds
    ]
    assert_weights(survey_modes(graph_of(build)), special.softmax(evidence + np.log([0.7, 0.7, 0.3])))


def test_a_mode_against_a_threshold_is_found():
    def build():
        v = pm.Normal("v")
        pm.Potential("step", pt.switch(v > 8, 35.0, 0.0))

    far = special.expit(35 + stats.norm.logsf(8))
    assert_weights(survey_modes(graph_of(build)), [far, 1 - far])


def test_a_spike_on_tied_values_is_no_mode():
    def build():
        mu = pm.Normal("mu", 0, 10, shape=2)
        pm.NormalMixture(
            "y", [0.5, 0.5], mu, pm.HalfNormal("s", 3, shape=2), observed=np.round(2 * TWO_CLUSTERS)
        )

    [mode] = survey_modes(graph_of(build)).modes
    assert (mode.location["s"] > 0.5).all()


@pytest.mark.parametrize("law", ["t", "gamma"])
def test_the_neck_of_a_funnel_is_no_mode(law):
    def build():
        s = pm.HalfNormal("s")
        if law == "t":
            rates = pt.exp(pm.StudentT("u", nu=4, sigma=s, shape=4))
        else:
            rates = pt.sqrt(pm.Gamma("u", 1 / s**2, 1 / s**2, shape=4))
        pm.NegativeBinomial("y", mu=3 * rates[GROUP % 4], alpha=20, observed=COUNTS)

    survey = survey_modes(graph_of(build))
    assert not survey.modes and not survey.starts


def labelled():
    z = pm.Categorical("z", pm.Dirichlet("w", np.ones(2)), shape=50)
    pm.Normal("y", pm.Normal("mu", 0, 5, shape=2)[z], 0.5, observed=TWO_CLUSTERS)


def named_apart():
    w = pm.Beta("w", 1, 1)
    parts = [pm.Normal.dist(pm.Normal(name, 0, 5), 0.5) for name in ("m1", "m2")]
    pm.Mixture("y", pt.stack([w, 1 - w]), parts, observed=TWO_CLUSTERS)


def product():
    pm.Normal("y", pm.Normal("a", 0, 2) * pm.Normal("b", 0, 2), 0.5, observed=COUNTS)


@pytest.mark.parametrize(
    "build, kind, names",
    [
        (labelled, "labels", {"z", "w", "mu"}),
        (named_apart, "labels", {"w", "m1", "m2"}),
        (product, "sign", {"a", "b"}),
    ],
)
def test_a_symmetry_is_named_and_its_copies_share_one_canonical_form(build, kind, names):
    graph = graph_of(build)
    survey = survey_modes(graph)
    [symmetry] = survey.symmetries
    assert (symmetry.kind, set(symmetry.variables), len(survey.modes)) == (kind, names, 1)
    state = {
        name: np.tile(x.round() if name == "z" else x, (20, 1))
        for name, x in survey.modes[0].location.items()
    }
    copies = symmetry.shuffled(state, np.random.default_rng(1))
    assert any(np.ptp(x, axis=0).max() > 0.1 for x in copies.values())
    assert np.ptp(graph.log_density(copies)) < 1e-9
    assert all(np.ptp(x, axis=0).max() < 1e-12 for x in survey.canonical(copies).values())


@pytest.mark.parametrize(
    "build",
    [
        lambda: pm.NormalMixture("y", [0.3, 0.7], pm.Normal("mu", 0, 5, shape=2), 0.5, observed=TWO_CLUSTERS),
        lambda: pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", [0, 0.01], 5), 0.5, observed=TWO_CLUSTERS),
        lambda: pm.Cauchy("y", pm.Normal("a"), 1, observed=[0.0]),
        # Far from the data, this density is that of the prior alone, which is even.
        lambda: pm.NormalMixture(
            "y", [0.7, 0.3], pt.stack([pm.Normal("t", 0, 500), 0]), [1, 3000], observed=777 + TWO_CLUSTERS
        ),
    ],
)
def test_no_symmetry_is_reported_that_fails_or_makes_no_second_mode(build):
    assert survey_modes(graph_of(build)).symmetries == ()


@pytest.mark.slow
def test_too_many_modes_are_a_doubt():
    survey = survey_modes(
        graph_of(lambda: pm.Normal("y", pm.Normal("x", 0.1, 2, shape=9) ** 2, 0.2, observed=np.full(9, 9)))
    )
    assert "some may be missing" in survey.doubt


def test_the_compiled_density_and_gradient_are_those_of_numpy():
    surface = SearchTarget(graph_of(named_apart)).smooth
    points = np.random.default_rng(0).normal(size=(100, surface.dimension))
    compiled = Compiled(surface.terms, surface.axes)
    np.testing.assert_allclose(compiled.log_density(points), surface(points))
    np.testing.assert_allclose(
        compiled.gradient(points)[1], Differentiable(surface.terms, surface.axes)(points)[1], atol=1e-8
    )


def test_ascents_reach_the_top_of_rosenbrocks_valley():
    def objective(points, _):
        return -optimize.rosen(points.T), -optimize.rosen_der(points.T).T

    ends = ascend(
        objective, np.random.default_rng(0).normal(size=(20, 2)), np.ones(2), np.full(2, np.inf), 200
    )
    assert np.median(ends.log_densities) > -0.01
