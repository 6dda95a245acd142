"""The claim and the truth along one element, normalised on a grid, for a picture."""

import numpy as np

from bayes_pp.display.plots.claims import Curves

from .laws import Elementwise, Stated
from .probes import Density, Ratio

GRID = 201
DEPTH = 7.0  # how far below its peak, in the log, a curve is followed


def worst_element(claim: Stated, density: Density, found: Ratio) -> int:
    """The element whose claim lies furthest from our own answer, or else one that a failed probe moved."""
    if isinstance(claim, Elementwise) and isinstance(ours := density.reference, Elementwise):
        points = ours.at([0.1, 0.5, 0.9])
        return int(np.nan_to_num(np.abs(claim.log_each(points) - ours.log_each(points))).sum(axis=0).argmax())
    return 0 if found.constant else int((found.points[found.offending[0]] != found.points[0]).argmax())


@np.errstate(all="ignore")
def curves(claim: Stated, density: Density, found: Ratio, i: int, label: str) -> Curves | None:
    if not isinstance(claim, Elementwise):
        claimed, true = found.claimed[found.bulk], found.true[found.bulk]
        return (
            Curves("joint", label, found.bulk, claimed, true + np.median(claimed - true))
            if true.size
            else None
        )
    own, ours = claim.element(i), density.reference
    anchor = ours.at([0.5]) if isinstance(ours, Elementwise) else found.points[:1]

    def log_true(x: np.ndarray) -> np.ndarray:
        return density.values(
            np.vstack([anchor, np.where(np.arange(claim.size) == i, x[:, None], anchor)])
        ).total[1:]

    def grid(low: float, high: float) -> np.ndarray:
        x = np.linspace(low, high, GRID)
        return np.unique(x.round()) if claim.discrete else (x[1:] + x[:-1]) / 2

    # Find the truth's bulk on a ladder of scales, then close in on it.
    low, middle, high = own.at([0.002, 0.5, 0.998])[:, 0]
    ladder = max(high - low, float(claim.discrete)) * 2.0 ** np.arange(-12, 40, 0.5)
    x = np.concatenate([middle - ladder, middle + ladder, [middle, anchor[0, i]]])
    x = np.unique(x.round() if claim.discrete else x)
    for _ in range(6):
        mass = log_true(x) + (np.log(np.gradient(x)) if len(x) > 1 else 0.0)
        mass[np.isposinf(mass)] = -np.inf  # a pole at an end of the support
        if not np.isfinite(mass.max()):
            return None
        near = np.flatnonzero(mass >= mass.max() - DEPTH)
        x = grid(x[max(near[0] - 1, 0)], x[min(near[-1] + 1, len(x) - 1)])
        if len(near) > GRID / 4:
            break
    y = log_true(x)
    log_total = y.max() + np.log(np.exp(y - y.max()).sum() * (x[1] - x[0] if len(x) > 1 else 1))
    x = np.unique(np.concatenate([x, grid(low, high)]))
    true, claimed = np.exp(log_true(x) - log_total), np.exp(own.log_each(x[:, None])[:, 0])
    shown = (true + claimed > 0) | (not claim.discrete)
    return Curves(
        "probability" if claim.discrete else "density", label, x[shown], claimed[shown], true[shown]
    )
