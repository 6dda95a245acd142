"""Gather the numbers for a fit's plots."""

import numpy as np
from matplotlib.figure import Figure

from bayes_pp.display.plots import shrinkage as shrinkage_plots
from bayes_pp.display.plots.figures import new_figure
from bayes_pp.posterior.marginals.base import Marginal, SomeElements

from .estimate import RETREAT, RUNS_AWAY, Estimate
from .groups import Shrinkage
from .hierarchy import for_groups

KINDS = ("shrinkage", "prior", "surface")
MOST_LINES = 300
MOST_PRIORS = 100  # that are averaged, where each group has its own
CURVE_POINTS = 400
SURFACE_POINTS = 51  # along each side
SURFACE_SDS = 4  # to each side of the maximum
CENTRAL_SHARE = 0.05  # a pooled fit's surface is centred where the groups' own data have this share


def plot_fit(estimate: Estimate, shrinkage: Shrinkage, plug_in: Marginal, kind: str | None) -> Figure:
    available = KINDS if estimate.fitted else KINDS[:2]
    if kind is not None and kind not in available:
        raise ValueError(f"kind must be one of {available}, but is {kind!r}")
    kinds = available if kind is None else (kind,)
    figure = new_figure(4.3 * len(kinds) + 0.8, 4.2)
    axes = dict(zip(kinds, figure.subplots(1, len(kinds), squeeze=False)[0], strict=True))
    groups = estimate.hierarchy.groups
    with_data = np.flatnonzero(~np.isnan(shrinkage.raw))
    raw = shrinkage.raw[with_data]
    if "shrinkage" in axes:
        shown = _evenly(with_data[np.argsort(raw)], MOST_LINES)
        columns = (x[shown] for x in (shrinkage.raw, np.ravel(plug_in.mean()), shrinkage.prior_mean))
        shrinkage_plots.shrinkage(axes["shrinkage"], groups.name, groups.index[shown], *columns)
    if "prior" in axes:
        shrinkage_plots.prior(
            axes["prior"], groups.name, raw, *_prior_curve(estimate, shrinkage.prior_mean, raw)
        )
    if "surface" in axes:
        shrinkage_plots.surface(axes["surface"], *_surface(estimate), sliced=len(estimate.point) > 2)
    return figure


def _evenly(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).astype(int))]


def _prior_curve(
    estimate: Estimate, prior_means: np.ndarray, raw: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The prior's density, averaged over the groups; or the places where a pooled prior has all its mass."""
    chosen = _evenly(np.argsort(prior_means), MOST_PRIORS)
    if estimate.pooled:
        return np.unique(prior_means[chosen]), None
    hierarchy = estimate.hierarchy
    groups = hierarchy.groups.prior_alone(hierarchy.state_at(estimate.point))
    priors = SomeElements(
        for_groups(hierarchy.plugged_in(estimate.point), groups).marginal(groups.tensor), chosen
    )
    ends = list(np.ravel(priors.interval(0.998)))
    if len(raw):
        ends.extend(np.quantile(raw, [0.005, 0.995]))
    x = np.linspace(min(ends), max(ends), CURVE_POINTS + 2)[1:-1]  # the density may be infinite at an end
    return x, priors.pdf(x[:, None]).mean(axis=1)


def _surface(estimate: Estimate) -> tuple[list[shrinkage_plots.Axis], np.ndarray]:
    """The log-likelihood, less its maximum, along the axis that pools and one other."""
    dimension = len(estimate.point)
    pooling, _ = estimate.pooling_axis
    axes = [*[k for k in range(dimension) if k != pooling][:1], pooling]
    centre, reach = _window(estimate)
    steps = np.linspace(-1, 1, SURFACE_POINTS)[:, None]
    lines = [centre + steps * reach * np.eye(dimension)[k] for k in axes]
    points = lines[0] if dimension == 1 else lines[0] + lines[1][:, None] - centre
    drop = estimate.hierarchy.surface(points) - estimate.best.log_densities[0]
    return [_axis(estimate, k, line) for k, line in zip(axes, lines, strict=True)], drop


def _window(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """The centre of the surface's plot, and how far it reaches along each coordinate."""
    centre = estimate.point
    reach = SURFACE_SDS * np.linalg.norm(estimate.best.roots[0], axis=1)
    if estimate.pooled:  # back from infinity, to where the groups' own data begin to count
        reach = np.where(np.abs(estimate.less_pooled - centre) > RUNS_AWAY, RETREAT, reach)
        centre = estimate.retreat_to(CENTRAL_SHARE)
    is_scale = estimate.hierarchy.surface.logarithmic | (np.arange(len(centre)) == estimate.pooling_axis[0])
    return centre, np.where(is_scale, np.minimum(reach, RETREAT), reach)


def _axis(estimate: Estimate, k: int, line: np.ndarray) -> shrinkage_plots.Axis:
    """Coordinate k along a line of points, on the scale of the model's own variable."""
    surface = estimate.hierarchy.surface
    variable = surface.owners[k]
    element = k - surface.owners.index(variable)
    name = f"{variable.name}[{element}]" if variable.size > 1 else variable.name
    best = None if estimate.pooled else surface.values(estimate.point)[variable.name][element]
    return shrinkage_plots.Axis(name, surface.values(line)[variable.name][:, element], best)
