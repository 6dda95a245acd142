"""The four conjugate pairs. In each model the data are the observed variable "y"."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from . import inputs


def coin_toss(heads: Any = None, tosses: Any = None, prior: tuple[float, float] = (1, 1)) -> pm.Model:
    """A coin's chance of heads: "theta" ~ Beta(*prior).

    Give counts, `coin_toss(heads=7, tosses=10)`, or lists of counts for several sittings with one coin, or
    the tosses themselves: `coin_toss([1, 0, 1])`, `coin_toss("HTH")`.
    """
    a, b = inputs.prior_parameters(prior, ("alpha", "beta"))
    if heads is None or tosses is None:
        sequence = tosses if heads is None else heads
        y = _outcomes(sequence)
        model, dims = inputs.model_along("toss", y, sequence)
        with model:
            pm.Bernoulli("y", pm.Beta("theta", a, b), observed=y, dims=dims)
        return model

    y, n = inputs.successes_and_trials(("heads", "tosses"), heads, tosses)
    model, dims = inputs.model_along("sitting", heads, tosses)
    with model:
        theta = pm.Beta("theta", a, b)
        pm.Binomial("y", pm.Data("tosses", n, dims=dims), theta, observed=y, dims=dims)
    return model


def _outcomes(sequence: Any) -> np.ndarray:
    if isinstance(sequence, str):
        sequence = list(sequence.replace(" ", ""))
    if np.ndim(sequence) != 1:
        raise ValueError("give both heads and tosses as counts, or one sequence of tosses such as [1, 0, 1]")
    sides = {"H": 1, "T": 0, "h": 1, "t": 0}
    y = inputs.numbers("tosses", pd.Series(sequence, dtype=object).replace(sides))
    inputs.require(np.isin(y, (0, 1)), "tosses", y, "must each be 1 (heads) or 0 (tails)")
    return y.astype(np.int64)


def normal_mean(y: ArrayLike, sigma: ArrayLike, prior: tuple[float, float] | None = None) -> pm.Model:
    """The mean "mu" of normal data whose standard deviation `sigma` (one, or one per value) is known.

    `prior` is the (mean, sd) of a normal prior. Without it the prior is flat.
    """
    values = inputs.numbers("y", y)
    if np.ndim(sigma):
        sigma = inputs.aligned("sigma", sigma, "y", y)
    sd = inputs.positive("sigma", sigma)
    model, dims = inputs.model_along("observation", y)
    with model:
        if prior is None:
            mu = pm.Flat("mu")
        else:
            mu = pm.Normal("mu", *inputs.prior_parameters(prior, ("mean", "sd"), signed="mean"))
        known = pm.Data("sigma", sd, dims=dims if sd.ndim else None)
        pm.Normal("y", mu, known, observed=values, dims=dims)
    return model


def normal_mean_variance(y: ArrayLike, prior: tuple[float, float, float, float]) -> pm.Model:
    """The mean "mu" and variance "sigma2" of normal data, under a normal-inverse-gamma prior.

    With `prior=(mean, weight, shape, scale)`, sigma2 ~ InverseGamma(shape, scale) and mu is normal about
    `mean` with variance sigma2 / weight: the prior mean counts as `weight` observations.
    """
    values = inputs.numbers("y", y)
    mean, weight, shape, scale = inputs.prior_parameters(
        prior, ("mean", "weight", "shape", "scale"), signed="mean"
    )
    model, dims = inputs.model_along("observation", y)
    with model:
        sigma2 = pm.InverseGamma("sigma2", shape, scale)
        mu = pm.Normal("mu", mean, pm.math.sqrt(sigma2 / weight))
        pm.Normal("y", mu, pm.math.sqrt(sigma2), observed=values, dims=dims)
    return model


def poisson_rate(
    y: ArrayLike, exposure: ArrayLike | None = None, prior: tuple[float, float] = (1, 0.001)
) -> pm.Model:
    """The "rate" of events per unit of `exposure`, from counts.

    `prior` is the (shape, rate) of a gamma prior; the default weighs a thousandth of a unit of exposure.
    """
    events = inputs.counts("y", y)
    shape, inverse_scale = inputs.prior_parameters(prior, ("shape", "rate"))
    model, dims = inputs.model_along("observation", y, exposure)
    with model:
        expected = pm.Gamma("rate", shape, inverse_scale)
        if exposure is not None:
            units = inputs.positive("exposure", inputs.aligned("exposure", exposure, "y", y))
            expected = expected * pm.Data("exposure", units, dims=dims)
        pm.Poisson("y", expected, observed=events, dims=dims)
    return model
