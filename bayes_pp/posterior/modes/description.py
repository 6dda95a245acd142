"""From a fitted mixture to modes: which components belong together, where they lie and what they weigh."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import element_names
from bayes_pp.posterior.modes.symmetries.symmetry import Symmetry

from .mixture import MixtureFit, TMixture
from .reduced import Reduced
from .result import Mode
from .search import dips

DESCRIBING_DRAWS = 100
# Components are parts of one mode unless a valley this deep parts them, or one has e² times the volume.
SEPARATING_DIP = 1.0
SEPARATING_LOG_VOLUME = 2.0
MOST_NEIGHBOURS = 3  # to which a component may be joined


def mode_labels(reduced: Reduced, mixture: TMixture, symmetries: Sequence[Symmetry]) -> np.ndarray:
    """The number of each component's mode, by falling weight."""
    log_volumes = np.linalg.slogdet(mixture.roots)[1]
    copies = reduced.copies(symmetries)(mixture.centres)
    joined = np.eye(len(mixture), dtype=bool)
    for k in range(1, len(mixture)):
        distances = np.linalg.norm((copies[:, :k] - mixture.centres[k]) @ mixture.whiteners[k].T, axis=-1)
        distances[:, np.abs(log_volumes[:k] - log_volumes[k]) > SEPARATING_LOG_VOLUME] = np.inf
        copy, heavier = np.unravel_index(np.argsort(distances, axis=None)[:MOST_NEIGHBOURS], distances.shape)
        shallow = dips(reduced.target.surface, copies[copy, heavier], mixture.centres[k]) < SEPARATING_DIP
        joined[k, heavier[shallow & np.isfinite(distances[copy, heavier])]] = True
    labels = connected_components(joined, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels, mixture.weights), kind="stable"))[labels]


def component_draws(reduced: Reduced, component: TMixture, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Approximate draws of every variable from one component."""
    points = component.centres + component.standard_draws(DESCRIBING_DRAWS, rng) @ component.roots[0].T
    allowed = np.isfinite(reduced.target.surface(points))
    return reduced.completed(np.where(allowed[:, None], points, points[allowed.argmax()]), rng)


def described(graph: Graph, draws: Sequence[State], fit: MixtureFit, labels: np.ndarray) -> tuple[Mode, ...]:
    weights = np.bincount(labels, fit.mixture.weights)
    variances = np.bincount(labels, (fit.mixture.weights * fit.relative_errors) ** 2)
    errors = np.sqrt((1 - weights) ** 2 * variances + weights**2 * (variances.sum() - variances))
    locations = [{name: np.median(state[name], axis=0) for name in graph.variables} for state in draws]
    elements = _telling_elements(graph, draws, locations)
    return tuple(
        Mode(
            location,
            float(weight),
            float(error),
            " and ".join(f"`{label}` near {location[name][k]:.3g}" for label, name, k in elements),
        )
        for location, weight, error in zip(locations, weights, errors, strict=True)
    )


def _telling_elements(
    graph: Graph, draws: Sequence[State], locations: Sequence[State]
) -> list[tuple[str, str, int]]:
    """The label, variable and position of the elements that differ most between modes, in their own sds."""
    scored = []
    for name, variable in graph.variables.items():
        within = np.mean([state[name].std(axis=0) for state in draws], axis=0) + variable.discrete
        places = np.array([location[name] for location in locations])
        # A single mode is told from the origin.
        between = np.ptp(places, axis=0) if len(locations) > 1 else np.abs(places[0])
        scores = np.nan_to_num(between / within)
        scored += [(scores[k], name, int(k)) for k in np.argsort(-scores)[:2]]
    chosen = sorted(scored, key=lambda item: -item[0])[: 1 if len(locations) <= 2 else 2]
    return [(element_names(graph, name, np.array([k]))[0], name, k) for _, name, k in chosen]
