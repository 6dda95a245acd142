"""Funnels: effects that are far narrower at some values of their scale than at others."""

from collections.abc import Mapping

import numpy as np
import pymc as pm

from bayes_pp.bridge.coordinates.effects import Effect
from bayes_pp.bridge.coordinates.spelling import MOST_NUMBERS, partly_centred
from bayes_pp.bridge.coordinates.surgery import ModelCopy
from bayes_pp.graph.finding import Finding

from .fitting import FittedCoordinates, fit_effect

NECK = 0.01  # the share of the posterior that counts as the narrow end
NARROW_SIDE = 0.25  # a wider share, so that the printed weights suit the way into the neck too
MOST_NARROWING = 2.5  # a leapfrog step that is tuned to the usual width is unstable at less than about half


def narrowing(fit: FittedCoordinates) -> float:
    """How many times narrower than usual an element becomes, at worst, in the model's own coordinates."""
    neck, usual = np.quantile(fit.stretch, [NECK, 0.5], axis=0)
    return float((usual / neck).max())


def is_funnel(fit: FittedCoordinates) -> bool:
    return narrowing(fit) > MOST_NARROWING


def funnels(model: pm.Model, draws: Mapping[str, np.ndarray]) -> list[Finding]:
    """A finding for each effect on which NUTS would diverge.

    `draws` holds posterior draws of every free variable along a first axis, with the chains end to end.
    """
    copy = ModelCopy(model, draws)
    findings = []
    for effect, earlier in copy.effects_in_order():
        fit = fit_effect(copy.draws_of(effect.name), earlier) if effect.scale_names else None
        if fit is not None and is_funnel(fit):
            findings.append(_finding(copy, effect, fit))
    return findings


def _centring(fit: FittedCoordinates) -> np.ndarray:
    """A weight for each element, or one for all, that is short enough to type.

    The width of a coordinate varies as the scale to the power of the prior's share of its precision. The
    weight cancels that power where it does harm, on the narrow side.
    """
    narrow = fit.stretch <= np.quantile(fit.stretch, NARROW_SIDE, axis=0)
    weights = fit.data_share.mean(axis=0, where=narrow).reshape(fit.effect.shape)
    return np.round(weights if weights.size <= MOST_NUMBERS else np.asarray(weights.mean()), 1)


def _finding(copy: ModelCopy, effect: Effect, fit: FittedCoordinates) -> Finding:
    scales = " and ".join(f"`{name}`" for name in effect.scale_names)
    if effect.multipliers:
        cause = f"the data fix its product with {scales}, so that it must shrink as that scale grows"
    else:
        cause = f"its prior squeezes it wherever the scale that comes from {scales} is small"
    message = (
        f"`{effect.name}` forms a funnel, because {cause}. In the narrowest {NECK:.0%} of the posterior "
        f"it has {narrowing(fit):,.1f} times less room than usual. NUTS takes steps of one size, so it is "
        "likely to diverge there."
    )
    code = partly_centred(effect, copy.unused_name(effect.name), copy.shape_of(effect.name), _centring(fit))
    advice = (
        f"Sample `bp.rewrite(model)`, or replace the line that defines `{effect.name}` with these:\n{code}"
    )
    return Finding("funnel", "warning", (*effect.scale_names, effect.name), message, advice)
