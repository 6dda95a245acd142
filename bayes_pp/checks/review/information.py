"""What the data do not tell: variables that keep their prior, and directions that only a prior pins down."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pymc as pm

from bayes_pp.display.names import named
from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.finding import Finding
from bayes_pp.graph.labels import element_names

from .priors import FEW_ELEMENTS, prior_quantiles
from .result import figure
from .surface import Eigensystem, ProfileDensity

# A posterior is its prior if its central 80% has the same width within this ratio, and the same median
# within this share of that width. Both are about three Monte Carlo errors of 500 independent draws.
SAME_WIDTH = 1.18
SAME_MEDIAN = 0.1
TETHER = 0.02  # of the posterior's precision; it keeps the maximum from running off along a ridge
MOST_DATA_SHARE = 0.05  # of the posterior's precision, in a direction that only the prior pins down
# Along such a direction, the posterior variance over what it would be if each element were known on its own.
# A fixed prior on many elements describes their population, and pins their mean on purpose unless vague.
LEAST_INFLATION = 2.0
LEAST_INFLATION_OF_MANY = 30.0
MANY_ELEMENTS = 30
MOST_PROFILE_CHANGE = 0.3  # of the log-likelihood, over the middle of the posterior along a ridge
LEAST_PART = 0.03  # of a direction, for a variable to be named


def prior_driven_findings(
    model: pm.Model, graph: Graph, draws: State, names: Collection[str]
) -> Iterator[Finding]:
    for name in names:
        variable = graph.variables[name]
        if variable.discrete or variable.space == "manifold" or graph.parents(name):
            continue
        if (prior := prior_quantiles(model, graph, name, {})) is None:
            continue
        low, median, high = np.quantile(draws[name], [0.1, 0.5, 0.9], axis=0)
        width = prior.last_decile - prior.first_decile
        same_width = np.abs(np.log((high - low) / width)) < np.log(SAME_WIDTH)
        unchanged = np.flatnonzero(same_width & (np.abs(median - prior.median) < SAME_MEDIAN * width))
        if unchanged.size:
            k = unchanged[0]
            labels = element_names(graph, name, unchanged)
            subject = named([name] if unchanged.size == variable.size else labels)
            yield Finding(
                "prior-driven",
                "note",
                (name,),
                f"The fit learns almost nothing about {subject}. The middle 80% of the posterior of "
                f"`{labels[0]}` runs from {figure(low[k])} to {figure(high[k])}, and that of its prior from "
                f"{figure(prior.first_decile[k])} to {figure(prior.last_decile[k])}.",
                "Whatever you conclude about it comes from the prior, so choose that with care.",
            )


def unidentified_findings(graph: Graph, draws: State, surface: ProfileDensity) -> Iterator[Finding]:
    """Directions in which the likelihood has no curvature, though it has in each of their elements.

    The curvature is taken at a maximum of the likelihood, where a ridge shows even if it is curved.
    """
    if surface.coordinates.dimension < 2:
        return
    likelihood = surface.switches(off=surface.fixed)
    point = surface.maximum(likelihood, tether=TETHER * np.eye(surface.coordinates.dimension)).point
    curvature = surface.curvature(point, likelihood, TETHER)
    if curvature is None:
        return
    reported: list[tuple[str, ...]] = []
    for ridge in _ridges(graph, surface, curvature):
        if any(set(ridge.names) <= set(names) for names in reported):
            continue
        # A scale that may be zero has no curvature there, but the likelihood falls as it grows.
        if np.ptp(surface.profile(likelihood, ridge.direction, TETHER)) < MOST_PROFILE_CHANGE:
            reported.append(ridge.names)
            yield _unidentified(graph, draws, ridge.names)


class _Ridge(NamedTuple):
    names: tuple[str, ...]
    direction: np.ndarray


def _ridges(graph: Graph, surface: ProfileDensity, curvature: Eigensystem) -> Iterator[_Ridge]:
    """The directions without curvature that inflate the variances of their elements, worst first."""
    observations = sum(f.value.size for f in graph.factors.values() if f.role == "likelihood" and f.value)
    many_elements = min(MANY_ELEMENTS, max(observations, FEW_ELEMENTS))
    shares, vectors = curvature
    level = vectors[:, np.abs(shares) < MOST_DATA_SHARE]
    own_curvature = np.linalg.solve(surface.coordinates.root.T, vectors) ** 2 @ np.maximum(shares, 0)
    in_own_sds = np.sqrt(own_curvature)[:, None] * (surface.coordinates.root @ level)
    patterns, root_inflations, combinations = np.linalg.svd(in_own_sds, full_matrices=False)
    for pattern, inflation, combination in zip(patterns.T, root_inflations**2, combinations, strict=True):
        names = tuple(
            name
            for name in graph.variables
            if (pattern[surface.coordinates.owners == name] ** 2).sum() > LEAST_PART
        )
        many = any(graph.variables[name].size >= many_elements for name in names if name in surface.fixed)
        if names and inflation > (LEAST_INFLATION_OF_MANY if many else LEAST_INFLATION):
            yield _Ridge(names, level @ combination)


def _unidentified(graph: Graph, draws: State, names: tuple[str, ...]) -> Finding:
    subject = f"{named(names)} can trade" if len(names) > 1 else f"The elements of {named(names)} can trade"
    shown = min(names, key=lambda name: graph.variables[name].size)
    intervals = np.quantile(draws[shown], [0.025, 0.975], axis=0)
    k = np.ptp(intervals, axis=0).argmax()
    (label,) = element_names(graph, shown, np.array([k]))
    return Finding(
        "unidentified",
        "warning",
        names,
        f"{subject} off against each other without changing the fit. The data tell only a combination of "
        f"them, such as a sum or a product. That `{label}` lies between {figure(intervals[0, k])} and "
        f"{figure(intervals[1, k])} (95%) comes from the priors alone.",
        "Drop or fix one of them, make effects sum to zero with `pm.ZeroSumNormal`, or report only the "
        "combination.",
    )
