"""What is known about a posterior's modes and symmetries."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.evaluate import State
from bayes_pp.graph.finding import Finding
from bayes_pp.posterior.modes.symmetries.symmetry import Symmetry, canonical

from .mixture import TMixture
from .newton import possible
from .reduced import Reduced
from .search import dips

LEAST_REPORTED_WEIGHT = 0.01
MOST_DESCRIBED = 5
# A draw is in no known mode if a valley this deep parts it from the nearest, and it lies as far down as
# this many times the depth of a normal's typical draw, d / 2, plus a margin.
DEEP_VALLEY = 5.0
TYPICAL_DEPTHS = 3.0
DEPTH_MARGIN = 20.0


@dataclass(frozen=True)
class Mode:
    """A region of high density, with all its symmetric copies.

    Attributes:
        location: a typical value of each free variable, flattened, in the canonical copy.
        weight: its share of the posterior.
        error: the standard error of the weight.
        description: where it is, by the elements that best tell it from the other modes.
    """

    location: Mapping[str, np.ndarray]
    weight: float
    error: float
    description: str


@dataclass(frozen=True)
class Approximation:
    """A mixture over the coordinates of the reduced density. Component k belongs to mode `labels[k]`.

    The first `found_count` components are those that were found; the others are their symmetric copies.
    It is not `countable` if there are too many copies to list, and some coincide, so that weights are wrong.
    """

    reduced: Reduced
    mixture: TMixture
    labels: np.ndarray
    found_count: int
    efficiency: float
    countable: bool


@dataclass(frozen=True)
class Survey:
    """The modes of a posterior, heaviest first. There are none if no search was needed, or none succeeded.

    Attributes:
        summary: one sentence on what was done.
        symmetries: those whose copies of a mode lie apart.
        doubt: why the modes or their weights may be wrong, if there is a sign that they are.
        complete: False if the doubt is about which modes there are, and not only about their weights.
        starts: where some variables should start, if only they could be searched.
        seconds: how long the survey took.
    """

    summary: str
    modes: tuple[Mode, ...] = ()
    symmetries: tuple[Symmetry, ...] = ()
    doubt: str | None = None
    complete: bool = True
    approximation: Approximation | None = None
    starts: tuple[State, ...] = ()
    seconds: float = 0.0

    def canonical(self, state: State) -> dict[str, np.ndarray]:
        """Each draw with its labels sorted and its signs fixed. Values are shaped (draw, element)."""
        return canonical(self.symmetries, state)

    def nearest(self, state: State) -> np.ndarray:
        """The number of the mode that each draw is nearest to. No density is evaluated."""
        assert self.approximation is not None
        points = self.approximation.reduced.canonical_points(self.symmetries, state)
        with np.errstate(invalid="ignore"):
            return self.approximation.labels[self.approximation.mixture.log_parts(points).argmax(axis=1)]

    def assign(self, state: State) -> np.ndarray:
        """The number of each draw's mode, or −1 for a draw that is far from them all."""
        if self.approximation is None:
            return np.full(len(next(iter(state.values()))), -1)
        reduced, mixture = self.approximation.reduced, self.approximation.mixture
        points = reduced.canonical_points(self.symmetries, state)
        with np.errstate(invalid="ignore"):
            nearest = mixture.log_parts(points).argmax(axis=1)
        log_density = reduced.target.surface
        depths = possible(log_density(mixture.centres))[nearest] - possible(log_density(points))
        low = np.flatnonzero(depths > TYPICAL_DEPTHS * mixture.dimension / 2 + DEPTH_MARGIN)
        labels = self.approximation.labels[nearest]
        valleys = dips(log_density, points[low], mixture.centres[nearest[low]])
        labels[low[(valleys > DEEP_VALLEY) | (depths[low] > DEPTH_MARGIN * (1 + mixture.dimension))]] = -1
        return labels

    def findings(self) -> list[Finding]:
        findings = [_symmetry_finding(symmetry) for symmetry in self.symmetries]
        findings = list(dict.fromkeys(findings))  # the slices of one array each have a flip of their own
        heavy = [mode for mode in self.modes if mode.weight >= LEAST_REPORTED_WEIGHT]
        if len(heavy) > 1:
            places = "; ".join(f"{m.weight:.0%} with {m.description}" for m in heavy[:MOST_DESCRIBED])
            rest = f"; and {len(heavy) - MOST_DESCRIBED} lighter ones" if len(heavy) > MOST_DESCRIBED else ""
            names = tuple(name for name in heavy[0].location if f"`{name}" in places)
            findings.append(
                Finding(
                    "modes",
                    "warning",
                    names,
                    f"The posterior has {len(heavy)} separate modes: {places}{rest}.",
                    "NUTS rarely crosses between modes. Sample with `bp.gibbs`, and summarise each apart.",
                )
            )
        return findings


def _symmetry_finding(symmetry: Symmetry) -> Finding:
    remedy = "put one of them in order" if symmetry.kind == "labels" else "make one of them positive"
    return Finding(
        "symmetry",
        "warning",
        symmetry.variables,
        f"The posterior is unchanged by {symmetry.description}, so chains may sit in different copies of "
        "one mode.",
        f"Summarise only what the change leaves alone, or {remedy} in the model.",
    )
