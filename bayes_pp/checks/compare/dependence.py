"""How the elements vary together: their correlations, and the widest and narrowest directions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayes_pp.checks.compare.marginal.elements import Kind, Subject
from bayes_pp.checks.compare.marginal.quantiles import LEVELS, constants_among, pooled_quantiles, precision
from bayes_pp.display.text import number
from bayes_pp.graph.labels import labels_along

from .draws import Arrays, element_axes, evenly_spaced, flatten
from .series import Average, difference_test

MOST_ELEMENTS = 200  # the work grows with their square
MOST_DRAWS = 40_000  # for correlations; more would show only differences that matter to nobody
PAIRS_TESTED = 10  # of those that differ most, and as many of the strongest
NEGLIGIBLE_CORRELATION = 2e-3  # of the size that rounding and interpolation can leave between exact ties
PILOT_SHARE = 0.2  # of the reference's draws, which choose the directions and are then set aside
MOST_PILOT_DRAWS = 4000
LEAST_EIGENVALUE = 1e-10  # a narrower direction is a constraint, such as a fixed sum
RESOLVED_ULPS = 100  # a direction's sd must be this far above the rounding of the draws
TERMS_SHOWN = 4


@dataclass(frozen=True, eq=False)
class Elements:
    """The same elements of both sides, each (chain, draw, element)."""

    labels: np.ndarray
    draws: np.ndarray
    reference: np.ndarray
    eps: float  # the rounding of the coarser side

    @classmethod
    def of(cls, draws: Arrays, reference: Arrays, names: list[str]) -> "Elements | None":
        """Those that vary in the reference, if any do; of too many, an equal number from each variable."""
        sizes = {name: flatten(draws[name]).shape[-1] for name in names}
        chosen = {}
        room = MOST_ELEMENTS
        for rank, name in enumerate(sorted(names, key=sizes.__getitem__)):
            positions = evenly_spaced(sizes[name], -(-room // (len(names) - rank)))
            chosen[name] = positions[np.isnan(constants_among(flatten(reference[name])[..., positions]))]
            room -= len(chosen[name])
        names = [name for name in names if chosen[name].size]
        if not names:
            return None
        labels = [
            label for name in names for label in labels_along(name, element_axes(draws[name]), chosen[name])
        ]
        mine, theirs = (
            np.concatenate([flatten(side[name])[..., chosen[name]] for name in names], axis=-1, dtype=float)
            for side in (draws, reference)
        )
        kind = precision(*[side[name].to_numpy() for side in (draws, reference) for name in names])
        return cls(np.array(labels), mine, theirs, float(kind.eps))


def directions(elements: Elements) -> list[Subject]:
    """The first and last principal components of the reference's continuous elements.

    Draws seem wider than they are along their own widest direction, so those that choose it are not tested.
    """
    chains, length, _ = elements.reference.shape
    pilot_length = int(min(PILOT_SHARE * length, MOST_PILOT_DRAWS / chains))
    pilot = elements.reference[:, :pilot_length].reshape(chains * pilot_length, len(elements.labels))
    if len(pilot) < 2:
        return []
    sd = pilot.std(axis=0)
    used = (pilot % 1 != 0).any(axis=0) & (sd > 0) & np.isfinite(sd)
    if used.sum() < 2:
        return []
    variances, axes = np.linalg.eigh(np.corrcoef(pilot[:, used] / sd[used], rowvar=False))
    rounding = elements.eps * np.abs(pilot[:, used]).max(axis=0) / sd[used]
    resolved = variances > np.maximum(LEAST_EIGENVALUE, (RESOLVED_ULPS * rounding @ np.abs(axes)) ** 2)
    if resolved.sum() < 2:
        return []

    def along(kind: Kind, axis: np.ndarray) -> Subject:
        order = np.argsort(-np.abs(axis))
        weights = axis / sd[used]
        weights /= weights[order[0]]  # so that the combination has the units of its leading element
        label = _combination(weights[order], elements.labels[used][order])
        tested = elements.reference[:, pilot_length:, used]
        return Subject(kind, [label], elements.draws[..., used] @ weights[:, None], tested @ weights[:, None])

    axes = axes[:, resolved]
    return [along("widest direction", axes[:, -1]), along("narrowest direction", axes[:, 0])]


def _combination(weights: np.ndarray, labels: np.ndarray) -> str:
    """Such as "a - 0.5*b"."""
    text = str(labels[0])
    for weight, label in zip(weights[1:TERMS_SHOWN], labels[1:TERMS_SHOWN], strict=True):
        text += f" {'-' if weight < 0 else '+'} {number(abs(weight), 3)}*{label}"
    return text + (" + ..." if len(labels) > TERMS_SHOWN else "")


def correlations(elements: Elements) -> pd.DataFrame:
    """A row for the strongest pairs and for those that differ most, with p corrected for all pairs.

    Each element enters by its normal score, and again by the size of that score, through which a scale and
    what it scales depend on each other. Each side is standardised by itself, so that an error in one element
    alone is no error in a correlation.
    """
    count = len(elements.labels)
    sides = [_thinned(side) for side in (elements.draws, elements.reference)]
    knots = pooled_quantiles([side.transpose(2, 0, 1) for side in sides])
    mine, theirs = (_features(side, knots) for side in sides)
    first, second = np.triu_indices(2 * count, 1)
    found, expected = (_correlation_matrix(features)[first, second] for features in (mine, theirs))
    candidates = np.flatnonzero((first % count != second % count) & np.isfinite(found + expected))
    if not candidates.size:
        return pd.DataFrame()

    chosen = candidates[_worth_testing(found[candidates], expected[candidates])]
    pairs = (first[chosen], second[chosen])
    z, p = difference_test(
        _average_product(mine, *pairs, found[chosen]),
        _average_product(theirs, *pairs, expected[chosen]),
        NEGLIGIBLE_CORRELATION,
    )
    short = np.array([*elements.labels, *(f"size of {label}" for label in elements.labels)])
    spelled = [f"`{label}`" for label in elements.labels]
    spelled += [f"the distance of {name} from its median" for name in spelled]
    columns = {
        "element": [f"{short[i]} with {short[j]}" for i, j in zip(*pairs, strict=True)],
        "between": [f"{spelled[i]} and {spelled[j]}" for i, j in zip(*pairs, strict=True)],
        "of_sizes": pairs[1] >= count,
        "mean": found[chosen],
        "reference_mean": expected[chosen],
        "z": z,
        "p_value": np.minimum(p * len(candidates), 1),
    }
    return pd.DataFrame(columns).assign(kind="correlation", statistic="correlation", invalid=False)


def _thinned(draws: np.ndarray) -> np.ndarray:
    return draws[:, :: max(draws[..., 0].size // MOST_DRAWS, 1)]


def _features(draws: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each element's normal score and then each one's size, standardised; NaN where that is constant."""
    at_knots = special.ndtri(LEVELS)
    scores = np.stack([np.interp(draws[..., i], knots[:, i], at_knots) for i in range(draws.shape[-1])])
    features = np.concatenate([scores, np.abs(scores)], dtype=np.float32)
    varies = np.ptp(features, axis=(1, 2), keepdims=True) > 0
    features -= features.mean(axis=(1, 2), keepdims=True)
    return features / np.where(varies, features.std(axis=(1, 2), keepdims=True), np.nan)


def _correlation_matrix(features: np.ndarray) -> np.ndarray:
    rows = features.reshape(len(features), -1)
    return rows @ rows.T / rows.shape[1]


def _worth_testing(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    # The error of a correlation r is proportional to 1 - r**2.
    error = 1 - np.minimum(found**2, expected**2) + NEGLIGIBLE_CORRELATION
    by_difference = np.argsort(-np.abs(found - expected) / error)
    by_strength = np.argsort(-np.abs(expected))
    return np.union1d(by_difference[:PAIRS_TESTED], by_strength[:PAIRS_TESTED])


def _average_product(features: np.ndarray, first: np.ndarray, second: np.ndarray, r: np.ndarray) -> Average:
    """Correlations `r` as averages of each draw's influence on them, so that their errors can be found."""
    u, v = (features[which].transpose(1, 2, 0) for which in (first, second))
    return Average.of(r + u * v - r * (u**2 + v**2) / 2)
