"""The batting hierarchy: binomial hits, with the players' rates drawn from one Beta distribution."""

import pymc as pm
from numpy.typing import ArrayLike

from . import inputs


def batting(hits: ArrayLike, at_bats: ArrayLike, prior: tuple[float, float] | None = None) -> pm.Model:
    """y ~ Binomial(at_bats, p) and "p" ~ Beta("alpha", "beta"), along the dimension "player".

    `prior=(alpha, beta)` fixes the population. Otherwise it is learned: its "mean" alpha / (alpha + beta)
    is Beta(1, 1), and its "concentration" alpha + beta is Gamma(1, rate 0.01), which expects the population
    to weigh about as much as 100 at-bats. The index of a pandas Series names the players.
    """
    y, n = inputs.successes_and_trials(("hits", "at_bats"), hits, at_bats)
    model, dims = inputs.model_along("player", hits, at_bats)
    with model:
        if prior is None:
            mean = pm.Beta("mean", 1, 1)
            concentration = pm.Gamma("concentration", 1, 0.01)
            alpha = pm.Deterministic("alpha", mean * concentration)
            beta = pm.Deterministic("beta", (1 - mean) * concentration)
        else:
            a, b = inputs.prior_parameters(prior, ("alpha", "beta"))
            alpha, beta = pm.Data("alpha", a), pm.Data("beta", b)
        p = pm.Beta("p", alpha, beta, dims=dims)
        pm.Binomial("y", pm.Data("at_bats", n, dims=dims), p, observed=y, dims=dims)
    return model
