"""Signs that a run has not given each mode its weight."""

import arviz as az
import numpy as np

from bayes_pp.graph.factors import Graph, user_name
from bayes_pp.posterior.modes.result import Survey
from bayes_pp.sampler.planning.plan import Plan

from .copies import Draws, flat_state
from .excursions import Excursions

FEWEST_DRAWS = 50  # in each chain; fewer may stay in one place, or in one mode, by chance
CHECKED_DRAWS = 8  # of each chain, which are enough to show that it has strayed
LARGEST_SHARE_ERROR = 0.02  # a standard error; 2.5 of them make the 0.05 that we promise
SURPRISING_SDS = 4.0
LEAST_CHECKED_WEIGHT = 0.005  # of the lesser modes together
STRAY_SHARE = 0.05


class ChainCannotMove(ValueError):
    """A chain stayed where it started, so its draws say nothing about the posterior."""


def refuse_frozen_chains(plan: Plan, draws: Draws) -> None:
    """An integer may well keep one value, if all chains agree on it and no constraint could be holding it."""
    for step in plan.sweep:
        kept = [draws[user_name(name)] for name in step.names if user_name(name) in draws]
        if step.exact or len(kept) < len(step.names) or kept[0].shape[1] < FEWEST_DRAWS:
            continue
        frozen = np.all([_unchanged(values) for values in kept], axis=0)
        agree = all((values[:, 0] == values[0, 0]).all() for values in kept)
        if all(variable.discrete for variable in step.variables):
            stuck = frozen.all() and (isinstance(step, Excursions) or not agree)
        else:
            stuck = frozen.any()
        if stuck:
            raise ChainCannotMove(
                f"A chain never moved {step.label} from one value, so its draws mean nothing. "
                "If a constraint ties the elements, write the model in terms of those that are free."
            )


def _unchanged(values: np.ndarray) -> np.ndarray:
    """For each chain, whether it kept its first value. A few draws settle that for nearly every run."""
    values = values.reshape(*values.shape[:2], -1)
    same = (values[:, :: values.shape[1] // CHECKED_DRAWS] == values[:, :1]).all(axis=(1, 2))
    return (values == values[:, :1]).all(axis=(1, 2)) if same.any() else same


def doubt(graph: Graph, survey: Survey, draws: Draws, jumping: bool) -> str | None:
    """Why the draws may not give the modes their true weights, if there is a sign of that."""
    if not survey.complete or survey.approximation is None:
        return survey.doubt
    weights = np.array([mode.weight for mode in survey.modes])
    if not jumping and 1 - weights[0] > LARGEST_SHARE_ERROR:
        return f"The posterior has {len(weights)} modes, and the chains may not pass between them."
    if not survey.approximation.reduced.order.rest.variables.keys() <= draws.keys():
        return survey.doubt
    chains, length = next(iter(draws.values())).shape[:2]
    if length < FEWEST_DRAWS:
        return None
    some = flat_state(graph, {name: x[:, :: length // CHECKED_DRAWS] for name, x in draws.items()})
    if (survey.assign(some) < 0).mean() > STRAY_SHARE:
        return f"Some draws lie far from the main mode, which has {survey.modes[0].description}."
    if not jumping or 1 - weights[0] < LEAST_CHECKED_WEIGHT:
        return None
    return _doubt_about_shares(survey, survey.nearest(flat_state(graph, draws)).reshape(chains, length))


def _doubt_about_shares(survey: Survey, labels: np.ndarray) -> str | None:
    for number, mode in enumerate(survey.modes):
        inside = (labels == number).astype(float)
        share = inside.mean()
        if max(share, mode.weight) < LARGEST_SHARE_ERROR:
            continue
        error = float(az.mcse(inside)) if 0 < share < 1 else 0.0
        if error > LARGEST_SHARE_ERROR:
            return (
                f"The mode with {mode.description} has {share:.0%} of the draws, but that is known only to "
                f"about ±{2 * error:.0%}. Take more draws."
            )
        if abs(share - mode.weight) > max(
            SURPRISING_SDS * np.hypot(error, mode.error), 2 * LARGEST_SHARE_ERROR
        ):
            return (
                f"The mode with {mode.description} has {share:.0%} of the draws, but importance sampling "
                f"gives it {mode.weight:.0%}."
            )
    return None
