"""Published posteriors, and a check of the evidence on models in many styles that needs no reference."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from published import EXAMPLES, misses
from scipy import stats
from zoo import ZOO

import bayes_pp as bp
from bayes_pp.bridge.density import LogDensity

BEYOND_THREE_DIMENSIONS = ("surgical_random", "seeds", "eyes", "low_dim_gauss_mix-low_dim_gauss_mix")


@pytest.mark.parametrize("name", EXAMPLES)
def test_published_figures(name, reference_data):
    model = EXAMPLES[name].model(reference_data)
    if name in BEYOND_THREE_DIMENSIONS:
        with pytest.raises(bp.NoExactPosterior, match="remain"):
            bp.exact(model)
        return
    figures, post = EXAMPLES[name].figures(reference_data), bp.exact(model)
    assert not misses(figures, {f.variable: post[f.variable] for f in figures})


def test_the_rat_tumours_have_no_mean_of_alpha(reference_data):
    data = pd.read_csv(reference_data / "tables" / "rat_tumours.csv")
    with pm.Model() as model:
        alpha, beta = pm.HalfFlat("alpha"), pm.HalfFlat("beta")
        pm.Potential("prior", -2.5 * pm.math.log(alpha + beta))
        pm.Deterministic("log_odds", pm.math.log(alpha / beta))
        pm.Binomial(
            "y", data["rats"].values, pm.Beta("theta", alpha, beta, shape=71), observed=data["tumours"]
        )
    post = bp.exact(model)
    assert post["alpha"].mean() == post["beta"].std() == np.inf
    assert [post["theta"].mean()[-1], post["theta"].std()[-1]] == pytest.approx([0.21086, 0.07526], abs=1e-5)
    assert post["log_odds"].mean() == pytest.approx(-1.7843, abs=1e-4)


STYLES = (
    *("beta_with_several_children", "gamma_with_several_children", "regression", "beta_binomial_hierarchy"),
    *("count_hierarchy", "change_in_mean", "probit_and_ordinal", "censored_and_truncated", "spike_and_slab"),
    *("labelled_dimensions", "normal_inverse_gamma", "change_point"),
)


@pytest.mark.parametrize("name", STYLES)
def test_draws_are_stationary_under_pymc_and_follow_the_marginals(name):
    """For exact draws x and a fixed move T, E min(1, p(Tx)/p(x)) is the same for T and for its inverse."""
    model, count = ZOO[name](), 3000
    post = bp.exact(model)
    drawn = {k: v.values[0] for k, v in post.sample(count, random_seed=1)["posterior"].items() if k in post}
    density = LogDensity(model)

    def imbalance(draws, variable):
        step, here = 0.5 * post[variable].std(), density.many(draws)
        forth, back = (
            np.exp(
                np.minimum(
                    np.nan_to_num(density.many(draws | {variable: draws[variable] + s}), nan=-np.inf) - here,
                    0,
                )
            )
            for s in (step, -step)
        )
        return abs((forth - back).mean()) / stats.sem(forth - back)

    continuous = [k for k in post if not post[k].discrete]
    for variable in continuous:
        assert imbalance(drawn, variable) < 4.2
        first = post[variable][(0,) * len(post[variable].shape)]
        assert stats.kstest(drawn[variable].reshape(count, -1)[:400, 0], first.cdf).pvalue > 1e-4
    planted = continuous[-1]
    assert imbalance(drawn | {planted: drawn[planted] + 0.2 * post[planted].std()}, planted) > 4.2
