import io

import arviz as az
import numpy as np
import pymc as pm
import pytest
from PIL import Image
from scipy import stats

from bayes_pp import lab


def z_score(draws, mean):
    return abs(draws.mean() - mean) / az.mcse(draws.astype(float))


def correlated(point):
    x, y = point
    return -(x**2 - 1.6 * x * y + y**2) / (2 * 0.36)


@pytest.mark.parametrize("step", [0.5, 2.4, 10])
def test_acceptance_on_a_normal_is_the_known_arctangent(step):
    run = lab.metropolis(lambda x: -(x**2) / 2, step, draws=20_000, random_seed=1)
    assert z_score(run.accepted, 2 / np.pi * np.arctan(2 / step)) < 4
    assert z_score(run.draws["x"] ** 2, 1) < 4


def test_the_path_is_the_accepted_proposals():
    run = lab.metropolis(correlated, [1, 2], starts=[[3, -3], [0, 1]], draws=50, warmup=10, random_seed=1)
    np.testing.assert_array_equal(run.path[:, 0], [[3, -3], [0, 1]])
    expected = np.where(run.accepted[..., None], run.proposals, run.path[:, :-1])
    np.testing.assert_array_equal(run.path[:, 1:], expected)
    np.testing.assert_array_equal(run.draws["y"], run.path[:, 11:, 1])
    assert 0 < run.acceptance < 1
    assert run.to_datatree().posterior["x"].shape == (2, 50)


def test_without_hastings_term_a_gamma_loses_one_from_its_shape():
    def log_q(to, given):
        return -(np.log(to / given) ** 2) / 2 - np.log(to)

    options = {
        "propose": lambda x, rng: x * np.exp(rng.normal()),
        "start": 1,
        "draws": 20_000,
        "random_seed": 1,
    }
    for term, shape in [(log_q, 4), (None, 3)]:
        draws = lab.metropolis_hastings(lambda x: 3 * np.log(x) - x, log_proposal=term, **options).draws["x"]
        assert z_score(draws, shape) < 4 < z_score(draws, 7 - shape)


def test_a_proposal_made_in_place_can_still_be_rejected():
    def propose(x, rng):
        x += 100
        return x

    assert not lab.metropolis_hastings(correlated, propose, None, start=[0, 0], draws=5).path.any()


@pytest.mark.parametrize("conditionals", [None, [lambda other, rng: rng.normal(0.8 * other, 0.6)] * 2])
def test_gibbs_finds_the_correlation_and_moves_along_the_axes(conditionals):
    run = lab.gibbs(correlated, conditionals, draws=5000, random_seed=1)
    assert z_score(run.draws["x"] * run.draws["y"], 0.8) < 4
    assert z_score(run.draws["x"] ** 2, 1) < 4
    assert ((np.diff(run.path[0], axis=0) != 0).sum(axis=1) == 1).all()


def test_a_model_is_sampled_on_its_own_scale():
    with pm.Model() as model:
        pm.Binomial("y", 4, pm.Beta("theta", 1, 1), observed=4)
    draws = lab.metropolis(model, 0.3, draws=4000, random_seed=1).draws["theta"]
    assert z_score(draws, 5 / 6) < 4 < z_score(draws, 6 / 8)  # the latter would be a stray Jacobian


def test_a_label_and_a_continuous_variable_together():
    with pm.Model() as model:
        pm.Normal("x", pm.math.constant([-1.0, 0, 1])[pm.Categorical("z", [0.6, 0.3, 0.1])], 1)
    draws = lab.gibbs(model, width=10, draws=1000, random_seed=1).draws
    assert set(draws["z"].flat) == {0, 1, 2}
    assert z_score(draws["z"], 0.5) < 4 and z_score(draws["x"], -0.5) < 4


def test_a_chain_that_never_moves_has_no_effective_sample():
    assert lab.metropolis(stats.norm(), 1e9, draws=50, random_seed=1).summary().ess["x"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lab.metropolis(stats.expon(), start=-1), "start"),
        (lambda: lab.metropolis(stats.norm(), 0), "step"),
        (lambda: lab.metropolis(stats.norm(), [1, 2]), "step has 2"),
        (lambda: lab.metropolis(stats.norm(), draws=0), "draws"),
        (lambda: lab.metropolis(lambda x: -(x**2), start=[0, 0]), "one number"),
        (lambda: lab.metropolis("normal"), "target"),
        (lambda: lab.gibbs(stats.norm()), "two coordinates"),
        (lambda: lab.step_sweep(lambda x: -(x**2)), "exact"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_simplex_is_refused():
    with pm.Model() as model:
        pm.Dirichlet("w", np.ones(3))
    with pytest.raises(ValueError, match="'w'"):
        lab.metropolis(model)


def test_pictures_show_every_rejection_and_every_move(tmp_path):
    run = lab.metropolis(correlated, start={r"$\bad$": 0, "<b>": 0}, draws=30, random_seed=1)
    figure = run.plot()
    [crosses] = [line for line in figure.axes[0].lines if line.get_label() == "rejected"]
    np.testing.assert_array_equal(crosses.get_xydata(), run.proposals[~run.accepted])
    assert figure._repr_png_() and "<b>" not in run._repr_html_()
    saved = run.animate(4).save(tmp_path / "walk.gif")
    assert Image.open(io.BytesIO(saved.read_bytes())).n_frames == 4


def test_the_sweep_shows_a_chain_caught_in_one_mode():
    sweep = lab.step_sweep(lab.two_modes(), [1, 10], start=5, draws=3000, random_seed=1)
    caught, free = sweep.table.loc[1], sweep.table.loc[10]
    assert caught.r_hat < 1.01 and caught.ess > 400 and caught.verdict == "disagrees"
    assert caught.error == pytest.approx(0.3, abs=0.02)
    assert free.verdict == "agrees" and free.error < 2 / np.sqrt(free.ess)
    assert len(sweep.plot().axes) == 3
    assert sweep.runs[1].plot().axes[0].get_ylim()[0] < -5  # the missed mode is in the picture


def test_the_mixture_equals_scipys():
    ours = lab.normal_mixture([1, 3], [-2, 1], [0.5, 2])
    theirs = stats.Mixture(
        [stats.Normal(mu=-2, sigma=0.5), stats.Normal(mu=1, sigma=2)], weights=[0.25, 0.75]
    )
    x = np.linspace(-4, 4, 9)
    np.testing.assert_allclose([ours.logpdf(x), ours.cdf(x)], [theirs.logpdf(x), theirs.cdf(x)])
    assert (ours.mean(), ours.var(), ours.ppf(0.3)) == pytest.approx(
        (theirs.mean(), theirs.variance(), theirs.icdf(0.3))
    )
