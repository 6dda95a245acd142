"""A few of a grid's nodes, reweighted so that they give the same mixtures more quickly."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from bayes_pp.expr.cost import batches
from bayes_pp.posterior.surface import Nodes

from .averages import spanning_elements, typical_values
from .given import Given

FEWEST_NODES = 24  # that are worth thinning
MOST_CANDIDATES = 2_000
MOST_KEPT = 160
MOST_ELEMENTS = 32  # that the weights are fitted on; half as many others check them
# Values at which distribution functions are compared: in all, at least for each element, and how far out.
VALUES = 120
FEWEST_VALUES = 9
FARTHEST_SCORE = 4.0
LEAST_VARIANCE = 1e-4  # errors in a tail count relative to its probability, down to this
FITTED_TO = 1e-6
CHECKED_TO = 1e-5
LEAST_NOVELTY = 1e-7  # the share of a column that rounding leaves outside a span which holds it


class _Equations(NamedTuple):
    """Functions that the kept nodes must average rightly: their values at the candidates, and averages."""

    values: np.ndarray
    averages: np.ndarray


def thinned(given: Given, nodes: Nodes) -> Nodes | None:
    """Fit the weights on some elements and check them on others; None if that check fails."""
    if len(nodes) < FEWEST_NODES:
        return None
    # Drawn by the cube root of their weight, since the tails need nodes too.
    keys = nodes.log_weights / 3 + np.random.default_rng(0).gumbel(size=len(nodes))
    candidates = np.argsort(-keys)[:MOST_CANDIDATES]
    fitted = _equations(given, nodes, candidates, seed=0)
    unseen = _equations(given, nodes, candidates, seed=1)
    kept, weights = _greedy_fit(fitted, most=min(MOST_KEPT, len(nodes) // 2))
    for values, averages in (fitted, unseen):
        if not np.abs(values[:, kept] @ weights - averages).max() < CHECKED_TO:
            return None
    return Nodes(nodes[candidates[kept]].state, np.log(weights), np.arange(len(kept)))


def _greedy_fit(equations: _Equations, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative least squares on a growing set of columns: those columns, and their weights."""
    values, averages = equations
    squared_norms = (values**2).sum(axis=0)
    kept = np.zeros(0, dtype=int)
    residual = averages
    for _ in range(2 * MOST_KEPT):
        basis = np.linalg.qr(values[:, kept])[0]
        outside_span = squared_norms - ((basis.T @ values) ** 2).sum(axis=0)
        novelty = np.sqrt(np.maximum(outside_span, LEAST_NOVELTY**2 * squared_norms))
        kept = np.union1d(kept, np.argsort(-(residual @ values) / novelty)[: 1 + len(kept) // 8])
        weights = optimize.nnls(values[:, kept], averages, maxiter=100 * len(kept))[0]
        kept, weights = kept[weights > 0], weights[weights > 0]
        residual = averages - values[:, kept] @ weights
        if np.abs(residual).max() < FITTED_TO or len(kept) > most:
            break
    return kept, weights / weights.sum()


def _equations(given: Given, nodes: Nodes, candidates: np.ndarray, seed: int) -> _Equations:
    weights = nodes.weights
    elements = spanning_elements(given, nodes, MOST_ELEMENTS // (1 + seed), seed)
    parameters = given.parameters(nodes.state, elements)
    frozen = given.law.frozen(*parameters)
    count = max(FEWEST_VALUES, VALUES // len(elements))
    scores = np.linspace(-FARTHEST_SCORE, FARTHEST_SCORE, count) * (1 - seed / count)
    x = typical_values(given, nodes, parameters, scores)

    rows = [np.ones((1, len(nodes)))]
    for part in batches(len(x), len(nodes) * len(elements)):
        below = frozen.cdf(x[part, None]).transpose(0, 2, 1).reshape(-1, len(nodes))
        level = (below @ weights)[:, None]
        rows.append((below - level) / np.sqrt(level * (1 - level) + LEAST_VARIANCE))

    mean, variance = given.law.moments(*parameters)
    deviation = mean - weights @ mean
    square = deviation**2 + variance
    total = weights @ square
    moments = np.concatenate([deviation / np.sqrt(total), square / total - 1], axis=1).T
    table = np.concatenate([*rows, moments[np.isfinite(moments).all(axis=1)]])
    return _Equations(table[:, candidates], table @ weights)
