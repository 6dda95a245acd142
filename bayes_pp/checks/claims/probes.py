"""Hold a distribution against an unnormalised density: it is right if their ratio is the same everywhere.

A difference counts if it exceeds the rounding error of both sides, and would misplace more probability
than `NEGLIGIBLE`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_pp.graph.factors import Variable

from .laws import Elementwise, Joint, Stated

NEGLIGIBLE = 1e-11
ULPS = 32 * np.finfo(float).eps
NOISE_POINTS = 7
MOST_LISTED_STATES = 2000
FAR_ELEMENTS = 3


class Values(NamedTuple):
    """Log-densities less that of the first point, by factor; and the size of what was summed to get them."""

    factors: dict[str, np.ndarray]
    magnitude: np.ndarray

    @property
    def total(self) -> np.ndarray:
        total = sum(self.factors.values(), np.zeros(len(self.magnitude)))
        return np.where(np.isnan(total), -np.inf, total)


@dataclass(frozen=True, eq=False)
class Density:
    """The truth about one variable at one state. `accuracy` is its error in the log, beyond rounding."""

    variable: Variable
    values: Callable[[np.ndarray], Values]
    accuracy: float = 1e-8
    negligible: float = NEGLIGIBLE
    reference: Stated | None = None  # our own algebra's answer: it suggests where to look, and never decides
    confirms: Callable[[Stated], bool] | None = None  # decides, where the density itself is only approximate


class Probes(NamedTuple):
    """A point stands for the probability exp(its log-density + `log_width`). The first is the anchor."""

    points: np.ndarray
    log_width: np.ndarray


@dataclass(frozen=True, eq=False)
class Ratio:
    """Both log-densities at the probes, the truth's scaled to meet the claim's at the anchor."""

    points: np.ndarray
    claimed: np.ndarray
    true: np.ndarray
    factors: dict[str, np.ndarray]
    bulk: np.ndarray  # the probes that are well inside both supports
    offending: np.ndarray  # by falling probability
    noise: float
    thorough: bool

    @property
    def constant(self) -> bool:
        return not self.offending.size


class Unusable(Exception):
    """The distribution, or the model, has no finite density at the distribution's quantiles."""


def ratio(claim: Stated, density: Density, thorough: bool = True) -> Ratio:
    rng = np.random.default_rng(0)
    if isinstance(claim, Elementwise):
        inner, smooth = _quantiles(claim, density.variable, thorough, rng)
        outer = _beyond(claim, inner.points, density, thorough, rng)
    else:
        assert isinstance(claim, Joint)
        inner, smooth, outer = _around_draws(claim, density.variable, thorough, rng)
    points, log_width = (np.concatenate(column) for column in zip(inner, *outer, strict=True))
    count, points = len(points), np.concatenate([points, smooth])
    values, claimed = density.values(points), claim.log_density(points)
    claimed = np.where(np.isnan(claimed), -np.inf, claimed)
    true = values.total + claimed[0]
    if np.isposinf(true[: len(inner.points)]).mean() > 0.25:  # no pole is that wide: PyMC has underflowed
        raise Unusable

    # Third differences along a very short line are all rounding error.
    jitter = np.abs(np.diff((true - claimed)[count:], n=3))
    noise = float(jitter[np.isfinite(jitter)].max(initial=0.0))
    points, claimed, true = points[:count], claimed[:count], true[:count]
    sway = _sway(claim, points)
    spread = np.where(np.isfinite(claimed), np.abs(claimed - claimed[0]), 0.0) / np.sqrt(points.shape[1])
    allowed = (
        density.accuracy * (1 + spread) + 10 * noise + sway + sway[0] + 2 * ULPS * values.magnitude[:count]
    )
    # An infinite density is a truncation's normaliser that underflowed, and says nothing.
    gap = np.where((true == claimed) | np.isposinf(true), 0.0, np.abs(true - claimed))
    mass = np.where(np.isposinf(true), 0.0, np.exp(np.maximum(true, claimed) + log_width))
    offends = (gap > allowed) & (np.minimum(gap, 1) * mass > density.negligible)
    if density.confirms is not None:
        offends = (mass > 1e-4) & (gap > 0) & (not density.confirms(claim))
        allowed[0], thorough = 0.0, False
    offending = np.flatnonzero(offends)[np.argsort(-mass[offends], kind="stable")]
    bulk = np.flatnonzero((np.arange(count) < len(inner.points)) & np.isfinite(gap) & (mass > 1e-5))
    factors = {name: value[:count] for name, value in values.factors.items()}
    result = Ratio(points, claimed, true, factors, bulk, offending, float(allowed[0]), thorough)
    if result.constant and thorough and isinstance(claim, Elementwise) and claim.size == 1:
        return _with_far_mode(result, claim, density)
    return result


def _sway(claim: Stated, points: np.ndarray) -> np.ndarray:
    """How far the claim's log-density moves if its parameters, or the point, are off in their last bits."""
    if claim.discrete:
        return ULPS * 20 * np.abs(points).sum(axis=1)  # large counts cancel in log-factorials
    each = claim.log_each if isinstance(claim, Elementwise) else lambda x: claim.log_density(x)[:, None]
    moved = np.abs(each(points * (1 + ULPS)) - each(points * (1 - ULPS)))
    return np.where(np.isfinite(moved), moved, 0.0).sum(axis=1)


def _usable(claim: Elementwise, x: np.ndarray) -> np.ndarray:
    """Leaves out quantiles that floating point cannot tell from an end of the support."""
    if claim.discrete:
        return np.isfinite(claim.log_each(x))
    near = claim.log_each(np.concatenate([x * (1 - 8 * ULPS), x * (1 + 8 * ULPS)]))
    return np.isfinite(near).reshape(2, *x.shape).all(axis=0) & (np.abs(np.log(np.abs(x) + (x == 0))) < 300)


def _quantiles(
    claim: Elementwise, variable: Variable, thorough: bool, rng: np.random.Generator
) -> tuple[Probes, np.ndarray]:
    """Points across the claim, and a short line of them on which to measure rounding error."""
    size = claim.size
    tails = np.array([1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12] if thorough else [1e-2, 1e-5, 1e-10])
    middle = (64 if size == 1 else 24) if thorough else 5
    levels = np.concatenate([[0.5], tails, tails, np.full(middle, 0.02)])
    p = np.repeat(levels[:, None], size, axis=1)
    p[-middle:] = rng.permuted(np.linspace(np.full(size, 0.02), 0.49, middle), axis=0)
    upper = rng.random(p.shape) < 0.5
    upper[1 + len(tails) : 1 + 2 * len(tails)] = ~upper[1 : 1 + len(tails)]
    points = claim.quantile(p, upper)
    usable = _usable(claim, points)
    if not usable.any(axis=0).all():
        raise Unusable
    anchor = points[np.where(usable, p, 0).argmax(axis=0), np.arange(size)]
    points = np.where(usable, points, anchor)
    probes = Probes(points, np.log(levels) - claim.log_density(points))
    if claim.discrete:
        listed = _listed(claim, variable, points)
        return Probes(*map(np.concatenate, zip(probes, listed, strict=True))), points[:0]
    room = np.minimum(anchor - points.min(axis=0), points.max(axis=0) - anchor)
    step = 1e-4 * np.minimum(room, np.abs(points[-middle:] - anchor).mean(axis=0))
    return probes, anchor + np.arange(NOISE_POINTS)[:, None] * np.maximum(step, ULPS * np.abs(anchor) / 8)


def _listed(claim: Elementwise, variable: Variable, points: np.ndarray) -> Probes:
    """Every state in turn, if there are few. Elements that are unlikely to take it stay at the anchor."""
    ends = (variable.lower.min(), variable.upper.max())
    low, high = ends if variable.states <= MOST_LISTED_STATES else (points.min(), points.max())
    states = np.arange(low, high + 1) if (high - low) * claim.size**0.5 <= MOST_LISTED_STATES else np.zeros(0)
    rows = np.repeat(states[:, None], claim.size, axis=1)
    if claim.size == 1 or not len(rows):
        return Probes(rows, np.zeros(len(rows)))
    rows = np.where(claim.log_each(rows) > np.log(1e-4), rows, points[0])
    return Probes(rows, np.log(1e-4) - claim.log_density(rows))


def _beyond(
    claim: Elementwise, inner: np.ndarray, density: Density, thorough: bool, rng: np.random.Generator
) -> list[Probes]:
    """Points outside the claim's range, where the model must have no mass either; one element at a time."""
    anchor, low, high = inner[0], inner.min(axis=0), inner.max(axis=0)
    variable, each, result = density.variable, claim.log_each(inner[:1])[0], []
    if claim.discrete:
        distances = 2.0 ** np.arange(0, 24 if thorough else 2)[:, None] * np.ones(claim.size)
    else:
        far = 2.0 ** np.arange(-4, 24 if claim.size == 1 else 4)
        steps = np.concatenate([[1e-9, 1e-6, 1e-3], far]) if thorough else np.array([1e-6, 1e-2, 1.0])
        distances = np.maximum(
            steps[:, None] * np.abs(inner - anchor).mean(axis=0), 16 * ULPS * np.abs(anchor)
        )
    for edge, side, bound in ((low, -1, variable.lower), (high, 1, variable.upper)):
        # First the elements that the claim cuts off where the variable could go on.
        first = edge + side * distances[0 if claim.discrete else 1]
        cut = np.isneginf(claim.log_each(first[None])[0]) & (side * (bound - first) >= 0)
        count = FAR_ELEMENTS if thorough else 1
        chosen = np.lexsort([rng.random(claim.size), ~cut])[
            : max(count, min(cut.sum(), 64 if thorough else 0))
        ]
        for rank, i in enumerate(chosen):
            own = distances[: None if rank < count else 3, i]
            rows = np.tile(anchor, (len(own), 1))
            rows[:, i] = edge[i] + side * own
            result.append(
                Probes(rows, each[i] - each.sum() + np.log(np.ones_like(own) if claim.discrete else own))
            )
    if claim.discrete and isinstance(density.reference, Elementwise):
        levels = np.array([1e-9, 1e-3, 0.3])
        rows = density.reference.at([*levels, *(1 - levels)])
        result.append(Probes(rows, np.log([*levels, *levels]) - density.reference.log_density(rows)))
    return result


def _around_draws(
    claim: Joint, variable: Variable, thorough: bool, rng: np.random.Generator
) -> tuple[Probes, np.ndarray, list[Probes]]:
    draws = claim.draws(96 if thorough else 8, rng).astype(float)
    centre = draws[0] if claim.discrete else draws.mean(axis=0)
    stretches = [1.0] if claim.discrete else [1.0, 0.5, 2.0]
    points = np.concatenate([centre[None], *[centre + k * (draws - centre) for k in stretches]])
    levels = np.concatenate([[0.5], *[np.full(len(draws), 1e-7 if k > 1 else 1e-2) for k in stretches]])
    claimed = claim.log_density(points)
    tiny = (points != 0) & (np.abs(points) < 1e-130)
    if not (usable := np.isfinite(claimed) & ~tiny.any(axis=1)).any():
        raise Unusable
    inner = Probes(points[usable], (np.log(levels) - claimed)[usable])
    anchor, outer = inner.points[0], []
    if variable.space in ("real", "integer"):  # a claim on a subspace says nothing of the space around it
        nudges = rng.normal(size=(4, len(anchor))) / np.sqrt(len(anchor))
        moves = np.eye(4, len(anchor)) if claim.discrete else nudges * 0.1 * draws.std(axis=0).max()
        outer.append(Probes(anchor + moves, np.full(4, np.log(1e-3) - claimed[usable][0])))
    line = anchor + 1e-4 * np.arange(0 if claim.discrete else NOISE_POINTS)[:, None] * (draws[0] - anchor)
    return inner, line, outer


def _with_far_mode(found: Ratio, claim: Elementwise, density: Density) -> Ratio:
    """Climb from a far probe where the model exceeds the claim, in case it is the foot of another mode."""
    anchor = found.points[:1]
    x, true, claimed = found.points[:, 0], found.true, found.claimed
    for _ in range(12):
        order = np.argsort(x)
        x, excess = x[order], np.where((true > claimed + 1) & (true < np.inf), true, -np.inf)[order]
        if not np.isfinite(excess[best := int(excess.argmax())]):
            break
        x = np.linspace(x[max(best - 1, 0)], x[min(best + 1, len(x) - 1)], 17)
        x, width = (np.unique(x.round()), 1.0) if claim.discrete else (x, x[1] - x[0])
        true = density.values(np.concatenate([anchor, x[:, None]])).total[1:] + found.claimed[0]
        claimed = claim.log_density(x[:, None])
        missed = np.where((true > claimed + 1) & (true < np.inf), true, -np.inf)
        if np.exp(missed.max()) * width > 100 * density.negligible:
            k = missed.argmax()
            return replace(
                found,
                points=np.append(found.points, [[x[k]]], axis=0),
                claimed=np.append(found.claimed, claimed[k]),
                true=np.append(found.true, true[k]),
                offending=np.array([len(found.points)]),
            )
    return found
