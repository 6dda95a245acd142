"""Slice sampling (Neal 2003), along a direction or element by element."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_pp.expr.rows import full
from bayes_pp.native import random
from bayes_pp.native.codegen.optimise import nanoseconds
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel
from bayes_pp.native.pointers import call, shifted
from bayes_pp.native.routine import Buffer

from .step import TUNING_ENDS, CompiledStep, Context
from .target import TargetStep

MOST_STEPS = 32
MOST_SHRINKS = 2200  # enough halvings to cross all of floating point
FIRST_WIDTH = 2.0
RUNAWAY_WIDTH = 1e100  # only an improper density has so wide a slice
WIDTH_PER_MOVE = 3.5  # for a normal density, the best width is about this many times the mean move
EARLY_RATE = 0.15  # the adaptation rate is above this in the first dozen sweeps
NANOSECONDS_PER_POINT = 15  # that is tried, besides its density
SLOWER_WITHOUT_VECTORS = 5  # one row at a time, against a vectorised loop


class Line(NamedTuple):
    """The points origin + t × direction, for the `d` elements at `positions` of `values`."""

    values: Any
    positions: Any
    origin: Any
    direction: Any
    d: Any


class Limits(NamedTuple):
    """A single `integer` is the floor of the point, and must lie between the limits."""

    integer: Any
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Slices(TargetStep):
    """One element after another. Each evaluation takes only the rows that the element touches."""

    description = "slice sampling, element by element"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        [variable] = self.target.moving
        by_element = self.target.by_element()
        prepare, density = program.function(by_element, self.target.names)
        cost = NANOSECONDS_PER_POINT + SLOWER_WITHOUT_VECTORS * nanoseconds(by_element) / variable.size
        move = _slice_each(
            rng=program.rng,
            density=context.metered(density, cost),
            values=program.values,
            positions=program.positions(self.target.names),
            widths=Buffer(variable.size, fill=FIRST_WIDTH),
            origin=Buffer(1),
            direction=np.ones(1),
            integer=int(variable.discrete),
            lower=full(variable.lower, variable.size),
            upper=full(variable.upper, variable.size),
            n=variable.size,
            clock=context.clock,
        )
        return CompiledStep(self.target.around(program, prepare, move))


@kernel
def _slice_each(
    sweep: int,
    rng: RandomState,
    density: Callee,
    values: Floats,
    positions: Integers,
    widths: Floats,
    origin: Floats,
    direction: Floats,
    integer: int,
    lower: Floats,
    upper: Floats,
    n: int,
    clock: Integers,
) -> float:
    rate = adaptation_rate(sweep, sweep < clock[TUNING_ENDS])
    check = 0.0
    for j in range(n):
        line = Line(values, shifted(positions, j), origin, direction, np.int64(1))
        limits = Limits(integer, lower[j], upper[j])
        check += slice_move(rng, density, j, line, limits, call(density, j), shifted(widths, j), rate)
    return check


@primitive
def slice_move(
    rng: Any, density: Any, j: int, line: Line, limits: Limits, current: float, width: Any, rate: float
) -> float:
    """Move along a line and give the new log-density; NaN if the move starts nowhere or runs off.

    `width[0]` adapts at the given rate.
    """
    values, positions, origin, direction, d = line
    integer, lower, upper = limits
    if not (abs(current) < math.inf and width[0] < RUNAWAY_WIDTH):
        return math.nan
    level = current + math.log(random.uniform(rng))
    step = width[0]
    for k in range(d):
        origin[k] = values[positions[k]] + (random.uniform(rng) if integer else 0.0)
    left = -step * random.uniform(rng)
    right = left + step
    # From a poor start the slice is vast; short steps go up the nearest hill instead of landing anywhere.
    steps = 2 if rate > EARLY_RATE else MOST_STEPS
    steps_left = int(steps * random.uniform(rng))
    steps_right = steps - 1 - steps_left
    # One loop, so that the density is called from one place: step out to the left, to the right, then shrink.
    for _ in range(MOST_STEPS + MOST_SHRINKS):
        if steps_left:
            t = left
        elif steps_right:
            t = right
        else:
            t = left + (right - left) * random.uniform(rng)
        for k in range(d):
            values[positions[k]] = origin[k] + t * direction[k]
        if integer:
            values[positions[0]] = np.floor(values[positions[0]])
        possible = not integer or lower <= values[positions[0]] <= upper
        proposed = call(density, j) if possible else -math.inf
        inside = level <= proposed < math.inf
        if steps_left:
            left -= step * inside
            steps_left = steps_left - 1 if inside else 0
        elif steps_right:
            right += step * inside
            steps_right = steps_right - 1 if inside else 0
        elif inside:
            width[0] += rate * (WIDTH_PER_MOVE * abs(t) + integer - step)
            return proposed
        elif t < 0:
            left = t
        else:
            right = t
    return math.nan


@primitive
def adaptation_rate(age: int, tuning: bool) -> float:
    """The weight of the latest move in a running average, which falls as the average gets older."""
    return (0.02 + 2 / (4 + age)) if tuning else 0.0
