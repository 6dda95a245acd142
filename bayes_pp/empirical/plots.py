"""Gather the numbers for a fit's plots."""

from typing import Any

import numpy as np

from bayes_pp.display.plots import shrinkage as shrinkage_plots
from bayes_pp.display.plots.figures import new_figure
from bayes_pp.posterior.marginals.base import Marginal

from .groups import Shrinkage
from .hierarchy import RETREAT, Hierarchy, for_groups

KINDS = ("shrinkage", "prior", "surface")
MOST_LINES, MOST_PRIORS, SURFACE_POINTS = 300, 100, 51


def plot_fit(hierarchy: Hierarchy, shrinkage: Shrinkage, plug_in: Marginal, kind: str | None) -> Any:
    available = KINDS if hierarchy.surface.dimension else KINDS[:2]
    if kind is not None and kind not in available:
        raise ValueError(f"kind must be one of {available}, but is {kind!r}")
    kinds = available if kind is None else (kind,)
    figure = new_figure(4.3 * len(kinds) + 0.8, 4.2)
    axes = dict(zip(kinds, figure.subplots(1, len(kinds), squeeze=False)[0], strict=True))
    groups, seen = hierarchy.groups, np.flatnonzero(~np.isnan(shrinkage.raw))
    if "shrinkage" in axes:
        shown = _evenly(seen[np.argsort(shrinkage.raw[seen])], MOST_LINES)
        columns = (x[shown] for x in (shrinkage.raw, np.ravel(plug_in.mean()), shrinkage.prior_mean))
        shrinkage_plots.shrinkage(axes["shrinkage"], groups.name, groups.index[shown], *columns)
    if "prior" in axes:
        shrinkage_plots.prior(
            axes["prior"], groups.name, shrinkage.raw[seen], *_prior_curve(hierarchy, shrinkage, seen)
        )
    if "surface" in axes:
        shrinkage_plots.surface(axes["surface"], *_surface(hierarchy))
    return figure


def _evenly(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).astype(int))]


def _prior_curve(
    hierarchy: Hierarchy, shrinkage: Shrinkage, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The prior's density, averaged over the groups; or the places where a pooled prior has all its mass."""
    chosen = _evenly(np.argsort(shrinkage.prior_mean), MOST_PRIORS)
    if hierarchy.pooled:
        return np.unique(shrinkage.prior_mean[chosen]), None
    groups = hierarchy.groups.prior_alone(hierarchy.state_at(hierarchy.point))
    marginal = for_groups(hierarchy.plugged_in(hierarchy.point), groups).marginal(groups.tensor)
    marginal = (
        marginal[np.unravel_index(chosen, marginal.shape or (1,))] if marginal.shape else marginal[None]
    )
    ends = [
        *np.ravel(marginal.interval(0.998)),
        *(np.quantile(shrinkage.raw[seen], [0.005, 0.995]) if len(seen) else []),
    ]
    x = np.linspace(min(ends), max(ends), 402)[1:-1]
    return x, marginal.pdf(x[:, None]).mean(axis=1)


def _surface(hierarchy: Hierarchy) -> tuple[list[shrinkage_plots.Axis], np.ndarray, bool]:
    """The log-likelihood, less its maximum, along the axis that pools and one other."""
    surface, centre, d = hierarchy.surface, hierarchy.point, hierarchy.surface.dimension
    pooling = hierarchy.pooling_axis[0]
    axes = [k for k in range(d) if k != pooling][:1] + [pooling]
    half = 4 * np.linalg.norm(hierarchy.best.frames[0], axis=1)
    if hierarchy.pooled:  # back from infinity, to where the groups' own data begin to count
        half = np.where(np.abs(hierarchy.less_pooled - centre) > 1, RETREAT, half)
        centre = hierarchy.retreat_to(0.05)
    half = np.where(surface.logarithmic | (np.arange(d) == pooling), np.minimum(half, RETREAT), half)
    lines = [centre + np.linspace(-1, 1, SURFACE_POINTS)[:, None] * (half * np.eye(d)[k]) for k in axes]
    points = lines[0] if d == 1 else lines[0] + lines[1][:, None] - centre
    shown = []
    for k, line in zip(axes, lines, strict=True):
        variable = surface.owners[k]
        element = k - surface.owners.index(variable)
        values = surface.values(np.concatenate([line, hierarchy.point[None]]))[variable.name][:, element]
        name = variable.name + f"[{element}]" * (variable.size > 1)
        shown.append(shrinkage_plots.Axis(name, values[:-1], None if hierarchy.pooled else values[-1]))
    return shown, surface(points) - hierarchy.best.heights[0], d > 2
