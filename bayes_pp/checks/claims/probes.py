"""The points at which a claim is held against the true density: across the claim, and beyond it."""

from typing import NamedTuple

import numpy as np

from bayes_pp.graph.factors import Variable

from .density import TrueDensity
from .distributions import ClaimedLaw, Elementwise, Multivariate

ROUNDING = 32 * np.finfo(float).eps  # relative; what a few operations can lose
LARGEST_LOG = 300  # of a usable point, whose square neither overflows nor underflows
LINE_POINTS = 7  # enough for a few third differences
LINE_STEP = 1e-4  # of the claim's width, over which a smooth density has no third difference

MIDDLE_LEVEL = 0.02  # the probability that each central point stands for, and the least of their levels
MOST_LISTED_STATES = 2000
LIKELY_STATE = 1e-4  # the least probability at which an element is moved to a listed state
DERIVED_TAILS = np.array([1e-9, 1e-3, 0.3])  # where our own answer puts mass that the claim may lack

# Draws from a multivariate claim are moved towards their centre or away by these factors, and each then
# stands for this probability.
STRETCHES = {1.0: 1e-2, 0.5: 1e-2, 2.0: 1e-7}
OFF_SUBSPACE_POINTS = 4
OFF_SUBSPACE_STEP = 0.1  # in the claim's widest sd
OFF_SUBSPACE_LEVEL = 1e-3


class Effort(NamedTuple):
    """How many points to try. Distances beyond the claim are in units of its width, or whole numbers."""

    tails: np.ndarray  # the levels of quantiles, on both sides
    middle_of_one: int  # central points for a single element
    middle_of_many: int
    draws: int  # from a multivariate claim
    distances_of_one: np.ndarray
    distances_of_many: np.ndarray
    whole_distances: np.ndarray
    far_elements: int  # that go to every distance
    cut_off_elements: int  # that go to the nearest distances, if the claim ends before the variable's range


_NEAR = [1e-9, 1e-6, 1e-3]
THOROUGH = Effort(
    tails=np.array([1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12]),
    middle_of_one=64,
    middle_of_many=24,
    draws=96,
    distances_of_one=np.array([*_NEAR, *2.0 ** np.arange(-4, 24)]),
    distances_of_many=np.array([*_NEAR, *2.0 ** np.arange(-4, 4)]),
    whole_distances=2.0 ** np.arange(24),
    far_elements=3,
    cut_off_elements=64,
)
QUICK = Effort(
    tails=np.array([1e-2, 1e-5, 1e-10]),
    middle_of_one=5,
    middle_of_many=5,
    draws=8,
    distances_of_one=np.array([1e-6, 1e-2, 1.0]),
    distances_of_many=np.array([1e-6, 1e-2, 1.0]),
    whole_distances=np.array([1.0, 2.0]),
    far_elements=1,
    cut_off_elements=0,
)


class Points(NamedTuple):
    """Each point stands for the probability exp(its log density + `log_width`)."""

    values: np.ndarray
    log_width: np.ndarray


class Probes(NamedTuple):
    """The first of the points `across` the claim is the anchor, at which the two densities are made to meet.

    `line` is a very short row of points, along which rounding error is measured.
    """

    across: Points
    beyond: list[Points]
    line: np.ndarray


class Unusable(Exception):
    """The distribution, or the model, has no finite density at the distribution's quantiles."""


def probes_for(claim: ClaimedLaw, density: TrueDensity, effort: Effort) -> Probes:
    rng = np.random.default_rng(0)
    if isinstance(claim, Multivariate):
        return _around_draws(claim, density.variable, effort, rng)
    assert isinstance(claim, Elementwise)
    across = _quantiles(claim, effort, rng)
    if claim.discrete:
        line = across.values[:0]
        across = joined([across, _listed_states(claim, density.variable, across.values)])
    else:
        line = _line(across.values, 1 + 2 * len(effort.tails))
    beyond = _beyond(claim, across.values, density.variable, effort, rng)
    if claim.discrete and isinstance(density.derived, Elementwise):
        rows = density.derived.at([*DERIVED_TAILS, *(1 - DERIVED_TAILS)])
        beyond.append(Points(rows, np.log(np.tile(DERIVED_TAILS, 2)) - density.derived.log_density(rows)))
    return Probes(across, beyond, line)


def joined(parts: list[Points]) -> Points:
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


def _quantiles(claim: Elementwise, effort: Effort, rng: np.random.Generator) -> Points:
    """The median, both tails and the middle. Each element takes its sides and levels in its own order."""
    tails = len(effort.tails)
    middle = effort.middle_of_one if claim.size == 1 else effort.middle_of_many
    levels = np.concatenate([[0.5], effort.tails, effort.tails, np.full(middle, MIDDLE_LEVEL)])
    p = np.repeat(levels[:, None], claim.size, axis=1)
    p[-middle:] = rng.permuted(np.linspace(np.full(claim.size, MIDDLE_LEVEL), 0.49, middle), axis=0)
    upper = rng.random(p.shape) < 0.5
    upper[1 + tails : 1 + 2 * tails] = ~upper[1 : 1 + tails]
    points = claim.quantile(p, upper)
    usable = _usable(claim, points)
    if not usable.any(axis=0).all():
        raise Unusable
    most_central = points[np.where(usable, p, 0).argmax(axis=0), np.arange(claim.size)]
    points = np.where(usable, points, most_central)
    return Points(points, np.log(levels) - claim.log_density(points))


def _usable(claim: Elementwise, x: np.ndarray) -> np.ndarray:
    """Leaves out quantiles that floating point cannot tell from an end of the support."""
    if claim.discrete:
        return np.isfinite(claim.log_each(x))
    neighbours = claim.log_each(np.concatenate([x * (1 - 8 * ROUNDING), x * (1 + 8 * ROUNDING)]))
    return np.isfinite(neighbours).reshape(2, *x.shape).all(axis=0) & _moderate(x)


def _moderate(x: np.ndarray) -> np.ndarray:
    return (x == 0) | (np.abs(np.log(np.abs(x))) < LARGEST_LOG)


def _line(points: np.ndarray, first_central: int) -> np.ndarray:
    anchor = points[0]
    room = np.minimum(anchor - points.min(axis=0), points.max(axis=0) - anchor)
    width = np.abs(points[first_central:] - anchor).mean(axis=0)
    step = np.maximum(LINE_STEP * np.minimum(room, width), ROUNDING * np.abs(anchor) / 8)
    return anchor + np.arange(LINE_POINTS)[:, None] * step


def _listed_states(claim: Elementwise, variable: Variable, quantiles: np.ndarray) -> Points:
    """Every state in turn, if there are few. Elements that are unlikely to take it stay at the anchor."""
    if variable.states <= MOST_LISTED_STATES:
        low, high = variable.lower.min(), variable.upper.max()
    else:
        low, high = quantiles.min(), quantiles.max()
    if (high - low) * claim.size**0.5 > MOST_LISTED_STATES:
        return Points(quantiles[:0], np.zeros(0))
    rows = np.repeat(np.arange(low, high + 1)[:, None], claim.size, axis=1)
    if claim.size == 1:
        return Points(rows, np.zeros(len(rows)))
    rows = np.where(claim.log_each(rows) > np.log(LIKELY_STATE), rows, quantiles[0])
    return Points(rows, np.log(LIKELY_STATE) - claim.log_density(rows))


def _beyond(
    claim: Elementwise, across: np.ndarray, variable: Variable, effort: Effort, rng: np.random.Generator
) -> list[Points]:
    """Points outside the claim's range, where the model must have no mass either; one element at a time."""
    anchor = across[0]
    at_anchor = claim.log_each(across[:1])[0]
    distances = _distances(claim, across, effort)
    result = []
    for side, edge, bound in (
        (-1, across.min(axis=0), variable.lower),
        (1, across.max(axis=0), variable.upper),
    ):
        just_past = edge + side * distances[0 if claim.discrete else 1]
        cut_off = np.isneginf(claim.log_each(just_past[None])[0]) & (side * (bound - just_past) >= 0)
        cut_off_first = np.lexsort([rng.random(claim.size), ~cut_off])
        count = max(effort.far_elements, min(cut_off.sum(), effort.cut_off_elements))
        for rank, i in enumerate(cut_off_first[:count]):
            own = distances[:, i] if rank < effort.far_elements else distances[: len(_NEAR), i]
            rows = np.tile(anchor, (len(own), 1))
            rows[:, i] = edge[i] + side * own
            widths = np.ones_like(own) if claim.discrete else own
            result.append(Points(rows, at_anchor[i] - at_anchor.sum() + np.log(widths)))
    return result


def _distances(claim: Elementwise, across: np.ndarray, effort: Effort) -> np.ndarray:
    """Shaped (distance, element)."""
    if claim.discrete:
        return effort.whole_distances[:, None] * np.ones(claim.size)
    steps = effort.distances_of_one if claim.size == 1 else effort.distances_of_many
    width = np.abs(across - across[0]).mean(axis=0)
    return np.maximum(steps[:, None] * width, 16 * ROUNDING * np.abs(across[0]))


def _around_draws(
    claim: Multivariate, variable: Variable, effort: Effort, rng: np.random.Generator
) -> Probes:
    draws = claim.draws(effort.draws, rng).astype(float)
    centre = draws[0] if claim.discrete else draws.mean(axis=0)
    stretches = [1.0] if claim.discrete else list(STRETCHES)
    points = np.concatenate([centre[None], *[centre + k * (draws - centre) for k in stretches]])
    levels = np.concatenate([[0.5], *[np.full(len(draws), STRETCHES[k]) for k in stretches]])
    claimed = claim.log_density(points)
    usable = np.isfinite(claimed) & _moderate(points).all(axis=1)
    if not usable.any():
        raise Unusable
    across = Points(points[usable], (np.log(levels) - claimed)[usable])
    anchor = across.values[0]

    beyond = []
    if variable.space in ("real", "integer"):  # a claim on a subspace says nothing of the space around it
        shape = (OFF_SUBSPACE_POINTS, len(anchor))
        step = OFF_SUBSPACE_STEP * draws.std(axis=0).max() / np.sqrt(len(anchor))
        moves = np.eye(*shape) if claim.discrete else step * rng.normal(size=shape)
        log_width = np.log(OFF_SUBSPACE_LEVEL) - claimed[usable][0]
        beyond.append(Points(anchor + moves, np.full(len(moves), log_width)))
    steps = np.arange(0 if claim.discrete else LINE_POINTS)[:, None]
    return Probes(across, beyond, anchor + LINE_STEP * steps * (draws[0] - anchor))
