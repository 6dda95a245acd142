"""A few of a grid's nodes, reweighted so that they give the same mixtures more quickly."""

import numpy as np
from scipy import optimize

from bayes_pp.expr.cost import batches
from bayes_pp.posterior.quadrature.surface import Nodes

from .averages import telling_elements, typical_values
from .given import Given

MOST_CANDIDATES, MOST_KEPT, MOST_ELEMENTS = 2_000, 160, 32
FITTED_TO, CHECKED_TO = 1e-6, 1e-5


def thinned(given: Given, nodes: Nodes) -> Nodes | None:
    """Greedy non-negative least squares on some elements, checked on others; None if that check fails."""
    if len(nodes) < 24:
        return None
    keys = nodes.log_weights / 3 + np.random.default_rng(0).gumbel(size=len(nodes))
    pool = np.argsort(-keys)[:MOST_CANDIDATES]
    fitted, wanted = _snapshots(given, nodes, pool, seed=0)
    unseen, expected = _snapshots(given, nodes, pool, seed=1)
    norms, kept = np.linalg.norm(fitted, axis=0), np.zeros(0, dtype=int)
    residual, weights = wanted, np.zeros(0)
    for _ in range(2 * MOST_KEPT):
        basis = np.linalg.qr(fitted[:, kept])[0]
        novelty = np.sqrt(np.maximum(norms**2 - ((basis.T @ fitted) ** 2).sum(axis=0), 1e-14 * norms**2))
        kept = np.union1d(kept, np.argsort(-(residual @ fitted) / novelty)[: 1 + len(kept) // 8])
        weights = optimize.nnls(fitted[:, kept], wanted, maxiter=100 * len(kept))[0]
        kept, weights = kept[weights > 0], weights[weights > 0]
        residual = wanted - fitted[:, kept] @ weights
        if np.abs(residual).max() < FITTED_TO or len(kept) > min(MOST_KEPT, len(nodes) / 2):
            break
    weights /= weights.sum()
    if not max(np.abs(unseen[:, kept] @ weights - expected).max(), np.abs(residual).max()) < CHECKED_TO:
        return None
    return Nodes(nodes[pool[kept]].state, np.log(weights), np.arange(len(kept)))


def _snapshots(given: Given, nodes: Nodes, pool: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Functions that the kept nodes must average rightly: their values in the pool, and their averages."""
    elements, weights = telling_elements(given, nodes, MOST_ELEMENTS // (1 + seed), seed), nodes.weights
    parameters = given.parameters(nodes.state, elements)
    count = max(9, 120 // len(elements))
    values = typical_values(given, nodes, parameters, np.linspace(-4, 4, count) * (1 - seed / count))
    rows = [np.ones((1, len(nodes)))]
    for part in batches(len(values), len(nodes) * len(elements)):
        below = (
            given.kernel.frozen(*parameters)
            .cdf(values[part, None])
            .transpose(0, 2, 1)
            .reshape(-1, len(nodes))
        )
        level = (below @ weights)[:, None]
        rows.append((below - level) / np.sqrt(level * (1 - level) + 1e-4))
    mean, variance = given.kernel.moments(*parameters)
    gap = mean - weights @ mean
    total = weights @ (gap**2 + variance)
    moments = np.concatenate([gap / np.sqrt(total), (gap**2 + variance) / total - 1], axis=1).T
    table = np.concatenate([*rows, moments[np.isfinite(moments).all(axis=1)]])
    return table[:, pool], table @ weights
