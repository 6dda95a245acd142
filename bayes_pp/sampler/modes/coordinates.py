"""Jumps of one coordinate at a time, for a posterior with too many modes to list.

Twenty elements that each have two peaks make a million modes. The known ones show where each element's peaks
lie, and each element can then be proposed there whatever the others are.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.native import random
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel
from bayes_pp.native.pointers import call
from bayes_pp.posterior.modes.mixture import TMixture
from bayes_pp.sampler.steps.step import CompiledStep, Context, nan_unless_finite
from bayes_pp.sampler.steps.target import TargetStep

FREEDOM = 4.0  # of the Student t that is proposed at each peak
# Two peaks of a coordinate are one if they lie within this many standard deviations and widths alike.
SAME_PLACE = 2.0
SAME_WIDTH = 3.0
MOST_PEAKS = 12


def peaks_by_coordinate(mixture: TMixture) -> dict[int, np.ndarray]:
    """For each coordinate that has several: the centre and conditional standard deviation of each peak."""
    widths = 1 / np.linalg.norm(mixture.whiteners, axis=1)
    found = {}
    for axis in range(mixture.dimension):
        peaks: list[tuple[float, float]] = []
        for centre, width in zip(mixture.centres[:, axis], widths[:, axis], strict=True):
            known = (
                abs(centre - other) < SAME_PLACE * width and 1 / SAME_WIDTH < width / other_width < SAME_WIDTH
                for other, other_width in peaks
            )
            if len(peaks) < MOST_PEAKS and not any(known):
                peaks.append((centre, width))
        if len(peaks) > 1:
            found[axis] = np.array(peaks)
    return found


@dataclass(frozen=True, eq=False)
class CoordinateJumps(TargetStep):
    peaks: dict[int, np.ndarray]

    description = "jumps between peaks, element by element"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        prepare, density = program.function(self.target.log_density, self.target.names)
        centres, widths = np.concatenate(list(self.peaks.values())).T
        move = _move(
            rng=program.rng,
            density=density,
            values=program.values,
            positions=program.positions(self.target.names)[list(self.peaks)],
            n=len(self.peaks),
            starts=np.cumsum([0, *map(len, self.peaks.values())]),
            centres=centres.copy(),
            widths=widths.copy(),
        )
        return CompiledStep(self.target.around(program, prepare, move))


@primitive
def _log_proposal(x: float, centres: Any, widths: Any, first: int, stop: int) -> float:
    total = 0.0
    for k in range(first, stop):
        total += (1 + ((x - centres[k]) / widths[k]) ** 2 / FREEDOM) ** (-(FREEDOM + 1) / 2) / widths[k]
    return math.log(total)


@kernel
def _move(
    _: int,
    rng: RandomState,
    density: Callee,
    values: Floats,
    positions: Integers,
    n: int,
    starts: Integers,
    centres: Floats,
    widths: Floats,
) -> float:
    current = call(density, 0)
    for i in range(n):
        first = starts[i]
        stop = starts[i + 1]
        k = first + int((stop - first) * random.uniform(rng))
        old = values[positions[i]]
        new = centres[k] + widths[k] * random.normal(rng) / math.sqrt(
            random.gamma(rng, FREEDOM / 2, FREEDOM / 2)
        )
        values[positions[i]] = new
        proposed = call(density, 0)
        correction = _log_proposal(old, centres, widths, first, stop)
        correction -= _log_proposal(new, centres, widths, first, stop)
        if math.log(random.uniform(rng)) < proposed - current + correction < math.inf:
            current = proposed
        else:
            values[positions[i]] = old
    return nan_unless_finite(current)
