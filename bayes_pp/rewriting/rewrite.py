"""A model with the same posterior, in coordinates that NUTS samples well."""

import numpy as np
import pymc as pm

from bayes_pp.bridge.bambi import as_pymc
from bayes_pp.bridge.coordinates.effects import Effect
from bayes_pp.bridge.coordinates.surgery import ModelCopy
from bayes_pp.sampler.gibbs import Seed, gibbs

from .fitting import LEAST_GAIN, FittedCoordinates, along_principal_axes, fit_effect
from .funnels import is_funnel

# Samplers start within about one unit of the prior's centre, and take their first steps in such units.
WELL_SCALED = (1e-3, 1e3)


def rewrite(model: pm.Model | None = None, *, random_seed: Seed = 0) -> pm.Model:
    """A new PyMC model with the same posterior under the same names, which NUTS samples well.

    Group effects become centred, non-centred or in between, as their data call for. Collinear coefficients
    are decorrelated, and badly scaled ones rescaled. A variable `x` that changes becomes a Deterministic of a
    new free variable, `x_raw`. The coordinates are fitted to a run of `gibbs`, whose seed is `random_seed`;
    the posterior is exactly the same however good that run was. `model` itself is left as it is.
    """
    model = as_pymc(model)
    names = [rv.name for rv in model.free_RVs]
    posterior = gibbs(
        model, random_seed=random_seed, var_names=names, progressbar=False, compute_convergence_checks=False
    ).posterior
    copy = ModelCopy(model, {name: np.concatenate(posterior[name].values) for name in names})
    changes = {}
    for effect, earlier in copy.effects_in_order():
        fit = fit_effect(copy.draws_of(effect.name), earlier)
        if fit is None:
            continue
        fit = _rotated_if_better(effect, fit)
        if _is_worth_it(fit):
            changes[effect.name] = fit.coordinates()
    return copy.rewritten(changes)


def _rotated_if_better(effect: Effect, fit: FittedCoordinates) -> FittedCoordinates:
    """Elements that share an unknown scale may do better as principal components."""
    if effect.alike_from is None or not effect.scale_names or not fit.can_fit_a_matrix:
        return fit
    rotated = along_principal_axes(fit, effect.alike_from)
    advantage = rotated.gain - fit.gain
    if fit.decorrelates:
        # A fixed matrix removes the correlations only at the scale's usual value, so it loses a tie.
        return rotated if advantage > -LEAST_GAIN else fit
    return rotated if advantage > LEAST_GAIN else fit


def _is_worth_it(fit: FittedCoordinates) -> bool:
    sds = fit.effect.current.std(axis=0)
    badly_scaled = sds.min() < WELL_SCALED[0] or sds.max() > WELL_SCALED[1]
    if badly_scaled or is_funnel(fit):
        return fit.gain > -LEAST_GAIN  # worth it unless it is clearly worse
    return fit.gain > LEAST_GAIN
