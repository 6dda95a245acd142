"""The claim and the truth along one element, normalised on a grid, for a picture."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_pp.display.plots.claims import Curves

from .distributions import Elementwise
from .judgement import Judgement

GRID = 201
DEPTH = 7.0  # how far below its peak, in the log, a curve is followed
CLAIM_LEVELS = [0.002, 0.5, 0.998]  # the ends and the middle of the claim's curve
LADDER = 2.0 ** np.arange(-12, 40, 0.5)  # distances from the claim, in its widths, at which the truth may lie
MOST_ZOOMS = 6


@np.errstate(all="ignore")
def curves(judgement: Judgement) -> Curves | None:
    """None if the true density is nowhere to be found."""
    claim, density, found = judgement.stated, judgement.density, judgement.found
    if not isinstance(claim, Elementwise):
        if not found.bulk.size:
            return None
        claimed, true = found.claimed[found.bulk], found.true[found.bulk]
        return Curves("joint", density.variable.name, found.bulk, claimed, true + np.median(claimed - true))

    i = judgement.worst_element
    own = claim.element(i)
    anchor = density.derived.at([0.5]) if isinstance(density.derived, Elementwise) else found.points[:1]

    def log_true(x: np.ndarray) -> np.ndarray:
        points = np.where(np.arange(claim.size) == i, x[:, None], anchor)
        return density.log_ratios(np.vstack([anchor, points])).total[1:]

    low, middle, high = own.at(CLAIM_LEVELS)[:, 0]
    distances = LADDER * max(high - low, 1.0 if claim.discrete else 0.0)
    start = np.concatenate([middle - distances, middle + distances, [middle, anchor[0, i]]])
    x = _grid_over_bulk(log_true, np.unique(start.round() if claim.discrete else start), claim.discrete)
    if x is None:
        return None
    log_total = special.logsumexp(log_true(x)) + (np.log(x[1] - x[0]) if len(x) > 1 else 0.0)

    x = np.union1d(x, _grid(low, high, claim.discrete))
    true = np.exp(log_true(x) - log_total)
    claimed = np.exp(own.log_each(x[:, None])[:, 0])
    if not claim.discrete:
        return Curves("density", judgement.name_of(i), x, claimed, true)
    possible = true + claimed > 0
    return Curves("probability", judgement.name_of(i), x[possible], claimed[possible], true[possible])


def _grid(low: float, high: float, discrete: bool) -> np.ndarray:
    x = np.linspace(low, high, GRID)
    return np.unique(x.round()) if discrete else (x[1:] + x[:-1]) / 2


def _grid_over_bulk(
    log_density: Callable[[np.ndarray], np.ndarray], x: np.ndarray, discrete: bool
) -> np.ndarray | None:
    """Close in from the points `x` on where the density has its mass."""
    for _ in range(MOST_ZOOMS):
        mass = log_density(x) + (np.log(np.gradient(x)) if len(x) > 1 else 0.0)
        mass[np.isposinf(mass)] = -np.inf  # a pole at an end of the support
        if not np.isfinite(mass.max()):
            return None
        near = np.flatnonzero(mass >= mass.max() - DEPTH)
        x = _grid(x[max(near[0] - 1, 0)], x[min(near[-1] + 1, len(x) - 1)], discrete)
        if len(near) > GRID / 4:
            break
    return x
