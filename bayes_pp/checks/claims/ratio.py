"""Hold a distribution against an unnormalised density: it is right if their ratio is the same everywhere.

A difference counts if it exceeds the rounding error of both sides, and would misplace more than a negligible
probability.
"""

from dataclasses import dataclass, replace

import numpy as np

from .density import TrueDensity
from .distributions import ClaimedLaw, Elementwise
from .probes import QUICK, ROUNDING, THOROUGH, Effort, Unusable, joined, probes_for

WIDEST_POLE = 0.25  # of the points across a claim; more infinite densities mean that PyMC has underflowed
NOISE_MARGIN = 10  # on the rounding error that a short line shows
FACTORIAL_CANCELLATION = 20  # about log n: the log-factorials of a count n are so much larger than it
BULK_MASS = 1e-5  # the least probability of a point at which parameters are fitted
APPROXIMATE_MASS = 1e-4  # the least at which a density from quadrature is shown to differ

ZOOMS = 12
ZOOM_POINTS = 17
FAR_MODE_MARGIN = 100  # on the negligible probability, since a zoom finds the peak, not the average


@dataclass(frozen=True, eq=False)
class Ratio:
    """Both log densities at some points, the truth's scaled to meet the claim's at the first.

    Attributes:
        factors: each factor's part of `true`.
        bulk: the points that are well inside both supports.
        offending: those at which the densities differ, by falling probability.
        noise: the difference that rounding may cause at the first point.
    """

    points: np.ndarray
    claimed: np.ndarray
    true: np.ndarray
    factors: dict[str, np.ndarray]
    bulk: np.ndarray
    offending: np.ndarray
    noise: float
    effort: Effort

    @property
    def constant(self) -> bool:
        return not self.offending.size


def ratio(claim: ClaimedLaw, density: TrueDensity, effort: Effort) -> Ratio:
    """Raises Unusable if floating point cannot hold the densities where the claim lies."""
    if density.confirms is not None:
        effort = QUICK
    probes = probes_for(claim, density, effort)
    points, log_width = joined([probes.across, *probes.beyond])
    count = len(points)
    is_across = np.arange(count) < len(probes.across.values)

    with_line = np.concatenate([points, probes.line])
    log_ratios = density.log_ratios(with_line)
    claimed = claim.log_density(with_line)
    claimed = np.where(np.isnan(claimed), -np.inf, claimed)
    true = log_ratios.total + claimed[0]
    noise = _rounding_error((true - claimed)[count:])
    claimed, true = claimed[:count], true[:count]
    # An infinite density is a truncation's normaliser that underflowed, and says nothing.
    infinite = np.isposinf(true)
    if infinite[is_across].mean() > WIDEST_POLE:
        raise Unusable

    gap = np.where((true == claimed) | infinite, 0.0, np.abs(true - claimed))
    mass = np.where(infinite, 0.0, np.exp(np.maximum(true, claimed) + log_width))
    if density.confirms is None:
        allowed = _allowed_gap(claim, points, claimed, density.accuracy)
        allowed += NOISE_MARGIN * noise + 2 * ROUNDING * log_ratios.magnitude[:count]
        offends = (gap > allowed) & (np.minimum(gap, 1) * mass > density.negligible)
    else:
        allowed = np.zeros(count)
        offends = (mass > APPROXIMATE_MASS) & (gap > 0) & (not density.confirms(claim))
    found = Ratio(
        points=points,
        claimed=claimed,
        true=true,
        factors={name: values[:count] for name, values in log_ratios.factors.items()},
        bulk=np.flatnonzero(is_across & np.isfinite(gap) & (mass > BULK_MASS)),
        offending=np.flatnonzero(offends)[np.argsort(-mass[offends], kind="stable")],
        noise=float(allowed[0]),
        effort=effort,
    )
    if found.constant and effort is THOROUGH and isinstance(claim, Elementwise) and claim.size == 1:
        return _with_far_mode(found, claim, density)
    return found


def _rounding_error(along_line: np.ndarray) -> float:
    """Third differences along a very short line are all rounding error."""
    differences = np.abs(np.diff(along_line, n=3))
    return float(differences[np.isfinite(differences)].max(initial=0.0))


def _allowed_gap(claim: ClaimedLaw, points: np.ndarray, claimed: np.ndarray, accuracy: float) -> np.ndarray:
    """What the true density's own error, and rounding in the claim, can make of the ratio at each point."""
    change = np.where(np.isfinite(claimed), np.abs(claimed - claimed[0]), 0.0) / np.sqrt(points.shape[1])
    sensitivity = _sensitivity(claim, points)
    return accuracy * (1 + change) + sensitivity + sensitivity[0]


def _sensitivity(claim: ClaimedLaw, points: np.ndarray) -> np.ndarray:
    """How far the claim's log density moves if its parameters, or the point, are off in their last bits."""
    if claim.discrete:
        return ROUNDING * FACTORIAL_CANCELLATION * np.abs(points).sum(axis=1)
    log_density = claim.log_each if isinstance(claim, Elementwise) else claim.log_density
    moved = np.abs(log_density(points * (1 + ROUNDING)) - log_density(points * (1 - ROUNDING)))
    return np.where(np.isfinite(moved), moved, 0.0).reshape(len(points), -1).sum(axis=1)


def _with_far_mode(found: Ratio, claim: Elementwise, density: TrueDensity) -> Ratio:
    """Zoom in on a far point where the model exceeds the claim, in case it is the foot of another mode."""
    order = np.argsort(found.points[:, 0])
    x = found.points[order, 0]
    excess = _where_far_above(found.true, found.claimed)[order]
    for _ in range(ZOOMS):
        best = int(excess.argmax())
        if not np.isfinite(excess[best]):
            break
        x, width = np.linspace(x[max(best - 1, 0)], x[min(best + 1, len(x) - 1)], ZOOM_POINTS, retstep=True)
        if claim.discrete:
            x = np.unique(x.round())
            width = np.float64(1)
        with_anchor = np.concatenate([found.points[:1], x[:, None]])
        true = density.log_ratios(with_anchor).total[1:] + found.claimed[0]
        claimed = claim.log_density(x[:, None])
        excess = _where_far_above(true, claimed)
        if np.exp(excess.max()) * width > FAR_MODE_MARGIN * density.negligible:
            peak = excess.argmax()
            return replace(
                found,
                points=np.append(found.points, [[x[peak]]], axis=0),
                claimed=np.append(found.claimed, claimed[peak]),
                true=np.append(found.true, true[peak]),
                offending=np.array([len(found.points)]),
            )
    return found


def _where_far_above(true: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    """The true log density where it is finite and exceeds the claim's by more than one; elsewhere -inf."""
    return np.where((true > claimed + 1) & (true < np.inf), true, -np.inf)
