"""A model with the same posterior, in coordinates that NUTS samples well."""

import numpy as np
import pymc as pm

from bayes_pp.bridge.coordinates.surgery import ModelCopy
from bayes_pp.sampler.gibbs import Seed, gibbs

from .fitting import LEAST_GAIN, Fit, along_principal_axes, fit_effect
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
    model = pm.modelcontext(model)
    names = [rv.name for rv in model.free_RVs]
    posterior = gibbs(model, random_seed=random_seed, var_names=names, progressbar=False).posterior
    copy = ModelCopy(model, {name: np.concatenate(posterior[name].values) for name in names})
    changes = {}
    earlier: dict[str, np.ndarray] = {}
    for name, predictor in copy.predictor_draws().items():
        fit = _best_fit(copy, name, earlier) if name in copy.effects else None
        if fit is not None and _is_worth_it(fit):
            changes[name] = fit.coordinates()
        earlier[name] = predictor
    return copy.rewritten(changes)


def _best_fit(copy: ModelCopy, name: str, earlier: dict[str, np.ndarray]) -> Fit | None:
    effect = copy.effects[name]
    fit = fit_effect(copy.draws_of(name), earlier)
    if fit is None or effect.alike_from is None or not (effect.scale_names and fit.can_fit_a_matrix):
        return fit
    turned = along_principal_axes(fit, effect.alike_from)
    # Under a scale that varies, a fixed matrix removes the correlations only at its usual value.
    return turned if turned.gain > fit.gain + (-LEAST_GAIN if fit.decorrelates else LEAST_GAIN) else fit


def _is_worth_it(fit: Fit) -> bool:
    sds = fit.effect.current.std(axis=0)
    badly_scaled = sds.min() < WELL_SCALED[0] or sds.max() > WELL_SCALED[1]
    return fit.gain > (-LEAST_GAIN if badly_scaled or is_funnel(fit) else LEAST_GAIN)
