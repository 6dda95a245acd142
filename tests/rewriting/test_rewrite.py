"""A rewrite has the model's own density, in coordinates that are nearly independent normals."""

import cloudpickle
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from net.density import Density, uncompiled
from scipy import linalg, stats

import bayes_pp as bp
from bayes_pp.bridge.coordinates.surgery import Coordinates, ModelCopy
from bayes_pp.rewriting.fitting import fit_effect
from bayes_pp.rewriting.funnels import funnels

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])  # eight schools (Rubin 1981)
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def walk(mu, tau):
    return pm.GaussianRandomWalk("theta", 0.5, tau, init_dist=pm.Normal.dist(mu, 2), shape=8)


def correlated(mu, tau):
    root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist(3, shape=2))
    return pm.MvNormal("theta", pm.math.stack([mu, tau]), chol=root, shape=(4, 2)).ravel()


SPELLINGS = {
    "centred": lambda mu, tau: pm.Normal("theta", mu, tau, dims="school", initval=EFFECTS),
    "non-centred": lambda mu, tau: mu + pm.Normal("theta", shape=8) * tau,
    "indexed": lambda mu, tau: mu + tau * pm.Normal("theta", shape=4)[np.arange(8) // 2],
    "horseshoe": lambda mu, tau: mu + pm.Normal("theta", shape=8) * tau * pm.HalfCauchy("local", 1, shape=8),
    "precision": lambda mu, tau: pm.Normal("theta", mu, tau=tau**-2, shape=(2, 4)).ravel(),
    "student": lambda mu, tau: pm.StudentT("theta", nu=4, mu=mu, sigma=tau, shape=8),
    "laplace": lambda mu, tau: pm.Laplace("theta", mu, tau, shape=8),
    "cauchy": lambda mu, tau: pm.Cauchy("theta", mu, tau, shape=8),
    "logistic": lambda mu, tau: pm.Logistic("theta", mu, tau, shape=8),
    "flat": lambda mu, tau: mu + tau + pm.Flat("theta", shape=8),
    "log-normal": lambda mu, tau: pm.LogNormal("theta", mu / 5, tau / 5, shape=8),
    "zero-sum": lambda mu, tau: mu + pm.ZeroSumNormal("theta", tau, dims="school"),
    "correlated": correlated,
    "walk": walk,
}


def schools(spelling="centred", errors=ERRORS):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfNormal("tau", 5, initval=2.0)
        theta = pm.Deterministic("mean", SPELLINGS[spelling](mu, tau))
        pm.Normal("y", theta, pm.Data("errors", errors), observed=EFFECTS, dims="school")
    return model


def flat_draws(model, draws=1000):
    posterior = bp.gibbs(model, draws, random_seed=1, progressbar=False).posterior
    return {rv.name: np.concatenate(posterior[rv.name].values) for rv in model.free_RVs}


def on_vectors(model):
    """PyMC's density and outputs as a function of all value variables end to end, and their number."""
    density = Density(model)
    with uncompiled():
        start = model.initial_point()
    shapes = {rv.name: start[model.rvs_to_values[rv].name].shape for rv in model.free_RVs}
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])

    def evaluate(points):
        parts = np.split(points, ends[:-1], axis=1)
        return density(
            {n: p.reshape(-1, *shapes[n]) for n, p in zip(shapes, parts, strict=True)}, density.data
        )

    return evaluate, ends[-1]


def coordinates_of(model, values):
    columns = []
    for rv in model.free_RVs:
        transform = model.rvs_to_transforms[rv]
        value = pm.math.constant(values[rv.name])
        with uncompiled():
            columns.append(
                (value if transform is None else transform.forward(value, *rv.owner.inputs)).eval()
            )
    return np.hstack([column.reshape(len(column), -1) for column in columns])


def log_density_ratios(model, new):
    """At random points, less the log Jacobian by central differences: zero if the posteriors are the same."""
    old_density, size = on_vectors(model)
    new_density, _ = on_vectors(new)
    step = 1e-5
    ratios = []
    for point in np.random.default_rng(0).normal(0, 0.5, (3, size)):
        new_logp, values = new_density(
            point + step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        )
        images = coordinates_of(model, values)
        jacobian = (images[1 : size + 1] - images[size + 1 :]) / (2 * step)
        old_logp, _ = old_density(images[:1])
        ratios.append(new_logp[0] - old_logp[0] - np.linalg.slogdet(jacobian).logabsdet)
    return np.array(ratios)


def assert_same_posterior(model, new):
    ratios = log_density_ratios(model, new)
    flat = any(isinstance(rv.owner.op, pm.Flat) for rv in model.free_RVs)
    np.testing.assert_allclose(ratios, ratios[0] if flat else 0, atol=1e-5)


QUICK = ("centred", "indexed", "flat", "zero-sum", "walk")


@pytest.mark.parametrize(
    "spelling", [s if s in QUICK else pytest.param(s, marks=pytest.mark.slow) for s in SPELLINGS]
)
def test_any_coordinates_keep_the_density(spelling):
    model = schools(spelling)
    rng = np.random.default_rng(0)
    evaluate, size = on_vectors(model)
    copy = ModelCopy(model, evaluate(rng.normal(size=(5, size)))[1])
    changes = {}
    for effect, earlier in copy.effects_in_order():
        shape = copy.draws_of(effect.name).shape
        count = np.prod(shape, dtype=int)
        root = np.eye(count) + np.tril(rng.random((count, count))) if count > 1 else None
        slopes = {name: rng.normal(size=(count, draws.shape[1])) / 5 for name, draws in earlier.items()}
        rotation = None
        if effect.alike_from is not None and count > 1 and spelling != "centred":
            axes = stats.ortho_group.rvs(count - effect.alike_from, random_state=0)
            rotation = linalg.block_diag(np.eye(effect.alike_from), axes)
        changes[effect.name] = Coordinates(
            shape, rng.random(count), rng.normal(size=count), slopes, root, rotation
        )
    assert set(changes) == {"mu", "theta"}
    assert ("tau" in copy.effects["theta"].scale_names) == (spelling not in ("flat", "correlated"))
    assert_same_posterior(model, copy.rewritten(changes))


@pytest.mark.slow
def test_named_axes_are_lined_up():
    with pm.Model(coords={"row": range(2), "column": range(4)}) as model:
        scale = pmd.HalfNormal("tau", 5, dims="row")
        theta = pmd.Normal("theta", pmd.Normal("mu", 0, 5, dims="column"), scale, dims=("column", "row"))
        pm.Normal("y", theta.transpose("row", "column").values.ravel(), ERRORS, observed=EFFECTS)
    new = bp.rewrite(model)
    assert "theta_raw" in new.named_vars
    with uncompiled():
        mu, tau, theta = pm.draw(
            [new["mu"], new["tau"], new["theta"]], 300, random_seed=1, mode="FAST_COMPILE"
        )
    assert stats.kstest(((theta - mu[:, :, None]) / tau[:, None]).ravel(), "norm").pvalue > 0.001
    [finding] = funnels(model, flat_draws(model))
    assert "pmd.Deterministic('theta', mu + tau * theta_raw" in finding.advice


def test_a_variable_with_no_elements_is_copied():
    with schools() as model:
        pm.Normal("nothing", model["mu"], shape=0)
    assert {rv.name for rv in bp.rewrite(model).free_RVs} == {"mu", "tau", "theta_raw", "nothing"}


def test_the_comparison_sees_another_posterior():
    assert abs(log_density_ratios(schools(), schools(errors=ERRORS * 1.01))).min() > 1e-3


def test_names_dims_and_data_are_kept_and_the_model_is_untouched():
    model = schools()
    before = model.str_repr(), dict(model.rvs_to_initial_values)
    new = cloudpickle.loads(cloudpickle.dumps(bp.rewrite(model)))
    assert [rv.name for rv in model.free_RVs] == ["mu", "tau", "theta"]
    assert (model.str_repr(), model.rvs_to_initial_values) == before
    assert set(new.named_vars) == {*model.named_vars, "theta_raw"}
    assert new.named_vars_to_dims["theta"] == ("school",)
    assert new.rvs_to_initial_values[new["tau"]] == 2.0
    assert_same_posterior(model, new)
    pm.set_data({"errors": ERRORS * 2}, model=new)
    np.testing.assert_array_equal(model["errors"].get_value(), ERRORS)
    assert_same_posterior(schools(errors=ERRORS * 2), new)


@pytest.mark.parametrize("spelling", ["centred", "non-centred"])
def test_each_group_is_centred_as_far_as_its_data_call_for(spelling):
    errors = np.array([0.1, 0.1, 0.1, 0.1, 9, 11, 100, 100])
    model = schools(spelling, errors)
    copy = ModelCopy(model, draws := flat_draws(model))
    fit = fit_effect(copy.draws_of("theta"), {"mu": draws["mu"][:, None]})
    widths = fit.stretch * fit.effect.multiplier
    # The information is fitted on a grid with steps of 10^0.25, so a width may be off by 15%.
    np.testing.assert_allclose(widths, (draws["tau"][:, None] ** -2 + errors**-2) ** -0.5, rtol=0.2)


def test_collinear_and_badly_scaled_coefficients_become_independent():
    rng = np.random.default_rng(0)
    year = np.arange(1990.0, 2020)
    X = np.column_stack([year, 1e6 * (year + rng.normal(size=30))])
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 1e4) + X @ pm.Normal("b", 0, 10, shape=2)
        pm.Normal("y", mean, 1, observed=0.3 * year + rng.normal(size=30))
    evaluate, size = on_vectors(bp.rewrite(model))
    # The density is quadratic, so second differences give its precision matrix.
    unit = np.eye(size)
    pairs = evaluate((unit[:, None] + unit).reshape(-1, size))[0].reshape(size, size)
    singles, origin = evaluate(unit)[0], evaluate(np.zeros((1, size)))[0]
    precision = singles[:, None] + singles - pairs - origin
    widths = np.diag(precision) ** -0.5
    np.testing.assert_allclose(widths[:, None] * precision * widths, unit, atol=0.15)
    assert 1e-3 < widths.min() <= widths.max() < 1e3


def test_a_sound_model_is_copied_as_it_is():
    model = schools("non-centred")
    assert set(bp.rewrite(model).named_vars) == set(model.named_vars)
    assert funnels(model, flat_draws(model)) == []


def test_constraints_and_discrete_parents_are_left_alone():
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        pm.Normal("sorted", 0, tau, shape=2, transform=pm.distributions.transforms.ordered)
        pm.Normal("switched", pm.Bernoulli("k", 0.5), tau)
    draws = {"tau": np.ones(3), "sorted": np.ones((3, 2)), "k": np.ones(3), "switched": np.ones(3)}
    assert ModelCopy(model, draws).effects == {}


def prior_draws(spelling, count=1000):
    """Where the data say nothing the posterior is the prior, which is a funnel."""
    model = schools(spelling, ERRORS * 1e6)
    with uncompiled():
        draws = pm.draw(model.free_RVs, count, random_seed=1, mode="FAST_COMPILE")
    return model, {rv.name: draw for rv, draw in zip(model.free_RVs, draws, strict=True)}


def with_advice(finding, spelling, errors):
    """The model with the printed lines in the place of its own."""
    _, _, code = finding.advice.partition("\n")
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        names = {"pm": pm, "np": np, "mu": pm.Normal("mu", 0, 5), "tau": pm.HalfNormal("tau", 5)}
        exec(code, names)
        mean = names["theta"]
        mean = {"zero-sum": names["mu"] + mean, "non-centred": names["mu"] + names["tau"] * mean}.get(
            spelling, mean
        )
        pm.Normal("y", mean, errors, observed=EFFECTS)
    return model


@pytest.mark.parametrize("spelling", ["centred", "student", "log-normal", "zero-sum", "walk"])
def test_a_funnel_names_its_scale_and_prints_code_for_the_same_model(spelling):
    model, draws = prior_draws(spelling)
    [finding] = funnels(model, draws)
    assert (finding.code, finding.variables) == ("funnel", ("tau", "theta"))
    assert_same_posterior(model, with_advice(finding, spelling, ERRORS * 1e6))


def test_a_non_centred_effect_with_strong_data_is_a_funnel_too():
    errors = np.full(8, 0.01)
    model = schools("non-centred", errors)
    tau = stats.lognorm(0.8, scale=8).rvs(1000, random_state=1)
    mu = stats.norm(8, 3).rvs(1000, random_state=2)
    means = stats.norm(EFFECTS, errors).rvs((1000, 8), random_state=3)
    [finding] = funnels(model, {"mu": mu, "tau": tau, "theta": (means - mu[:, None]) / tau[:, None]})
    assert "theta_raw / tau" in finding.advice
    assert_same_posterior(model, with_advice(finding, "non-centred", errors))
