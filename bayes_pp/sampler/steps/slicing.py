"""Slice sampling (Neal 2003), along a direction or element by element."""

import math
from typing import Any

import numpy as np

from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws
from bayes_pp.native.jit import primitive
from bayes_pp.native.pointers import call, shifted, unpack
from bayes_pp.native.positional import kernel
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine

MOST_STEPS, MOST_SHRINKS = 32, 2200  # enough halvings to cross all of floating point
RUNAWAY, EARLY_RATE = 1e100, 0.15


@primitive
def slice_move(
    rng: Any, density: Any, j: int, x: Any, origin: Any, direction: Any, d: int, now: float, width: Any,
    rate: float, lower: float, upper: float,
) -> float:  # fmt: skip
    """Move x along a direction and give the new log-density; NaN if it starts nowhere or runs off.

    `width[0]` adapts at the given rate. If lower ≤ upper, x is one integer within them: the point's floor.
    """
    if not (abs(now) < math.inf and width[0] < RUNAWAY):
        return math.nan
    integer, level, step = lower <= upper, now + math.log(draws.uniform(rng)), width[0]
    for k in range(d):
        origin[k] = x[k] + (draws.uniform(rng) if integer else 0.0)
    left = -step * draws.uniform(rng)
    # From a poor start the slice is vast; short steps climb the nearest hill instead of landing anywhere.
    steps = 2 if rate > EARLY_RATE else MOST_STEPS
    right, steps_left = left + step, int(steps * draws.uniform(rng))
    steps_right = steps - 1 - steps_left
    # One loop, so that the density is called from one place: step out to the left, to the right, then shrink.
    for _ in range(MOST_STEPS + MOST_SHRINKS):
        t = left if steps_left else right if steps_right else left + (right - left) * draws.uniform(rng)
        for k in range(d):
            x[k] = origin[k] + t * direction[k]
        if integer:
            x[0] = np.floor(x[0])
        value = call(density, j) if not integer or lower <= x[0] <= upper else -math.inf
        inside = level <= value < math.inf
        if steps_left:
            left, steps_left = (left - step, steps_left - 1) if inside else (left, 0)
        elif steps_right:
            right, steps_right = (right + step, steps_right - 1) if inside else (right, 0)
        elif inside:
            width[0] += rate * (3.5 * abs(t) + integer - step)
            return value
        else:
            left, right = (t, right) if t < 0 else (left, t)
    return math.nan


@primitive
def adaptation_rate(age: int, tuning: bool) -> float:
    return (0.02 + 2 / (4 + age)) if tuning else 0.0


def slice_each(variable: Variable, local: Expr, program: Program, tune: int) -> list[Routine]:
    """`local` gives, for each element, the sum of the terms that it touches."""
    n = variable.size
    prepare, density = program.function(local, [variable.name])
    bounds = (variable.lower, variable.upper) if variable.discrete else (np.ones(1), np.zeros(1))
    state, scratch = program.state[variable.name], (Buffer(n, fill=2.0), Buffer(2, fill=1.0))
    return [
        *prepare,
        _slice_each(program.rng, density, state, *scratch, *[full(b, n) for b in bounds], n, tune),
    ]


@kernel
def _slice_each(args: Any, sweep: int) -> float:
    rng, density, x, widths, work, lower, upper, n, tune = unpack(args, "GRFFFFFnn")
    rate, check = adaptation_rate(sweep, sweep < tune), 0.0
    for j in range(n):
        now, one = call(density, j), shifted(work, 1)
        check += slice_move(
            rng,
            density,
            j,
            shifted(x, j),
            work,
            one,
            np.int64(1),
            now,
            shifted(widths, j),
            rate,
            lower[j],
            upper[j],
        )
    return check
