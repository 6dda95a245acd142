"""Metropolis moves on indicators: flip one, or trade some that are on for some that are off.

Of two correlated predictors, either may explain the data while neither and both are unlikely. Single flips
must pass through those states; a trade does not.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.native import random
from bayes_pp.native.codegen.optimise import nanoseconds
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel, sequence
from bayes_pp.native.pointers import call
from bayes_pp.native.routine import Buffer
from bayes_pp.sampler.steps.step import CompiledStep, Context, nan_unless_finite
from bayes_pp.sampler.steps.target import TargetStep

NANOSECONDS_PER_SWEEP = 400_000  # beyond this, a sweep visits only some of the indicators
FEWEST_ROUNDS = 8
MOST_TRADED = 2  # on each side
PLAIN_SWAPS = 0.7  # the share of trades that are one for one


@dataclass(frozen=True, eq=False)
class Selection(TargetStep):
    """The target has the indicators and then any coefficients, which change places in a trade of two."""

    description = "flips and trades of indicators"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        target = self.target
        prepare, density = program.function(target.log_density, target.names)
        [indicators] = self.variables
        n = indicators.size
        affordable = int(NANOSECONDS_PER_SWEEP / (2 * nanoseconds(target.log_density)))
        move = _move(
            rng=program.rng,
            density=density,
            values=program.values,
            positions=program.positions(target.names),
            fixed=np.broadcast_to(indicators.lower == indicators.upper, n).astype(np.int64),
            n=n,
            variables=len(target.variables),
            rounds=min(max(affordable, FEWEST_ROUNDS), n),
            changed=Buffer(2 * MOST_TRADED, dtype=np.int64),
        )
        return CompiledStep(sequence([*prepare, move]))


@primitive
def _log_choose(n: int, k: int) -> float:
    """For k of 1 or 2."""
    return math.log(n if k == 1 else n * (n - 1) / 2)


@primitive
def _choose_with(rng: Any, values: Any, positions: Any, n: int, value: float, other_than: int) -> int:
    """A random indicator that has this value. There must be one."""
    while True:
        i = int(n * random.uniform(rng))
        if values[positions[i]] == value and i != other_than:
            return i


@primitive
def _change(values: Any, positions: Any, n: int, variables: int, changed: Any, count: int) -> None:
    """Flip the indicators, and swap the coefficients if there are two. Doing it twice changes nothing."""
    for k in range(count):
        values[positions[changed[k]]] = 1 - values[positions[changed[k]]]
    if count == 2:
        for variable in range(1, variables):
            a = positions[variable * n + changed[0]]
            b = positions[variable * n + changed[1]]
            values[a], values[b] = values[b], values[a]


@kernel
def _move(
    _: int,
    rng: RandomState,
    density: Callee,
    values: Floats,
    positions: Integers,
    fixed: Integers,
    n: int,
    variables: int,
    rounds: int,
    changed: Integers,
) -> float:
    current = call(density, 0)
    first = int(n * random.uniform(rng))
    for move in range(2 * rounds):
        count = 1
        log_correction = 0.0
        if move % 2 == 0:
            changed[0] = (first + move // 2) % n
        else:
            on = 0
            for i in range(n):
                on += int(values[positions[i]])
            removed = 1
            added = 1
            if random.uniform(rng) > PLAIN_SWAPS:
                removed += int(random.uniform(rng) < 0.5)
                added = 3 - removed
            if removed > on or added > n - on:
                continue
            count = removed + added
            for k in range(count):
                previous = changed[k - 1] if k else -1
                changed[k] = _choose_with(rng, values, positions, n, 1.0 if k < removed else 0.0, previous)
            on_after = on - removed + added
            log_correction = _log_choose(on, removed) + _log_choose(n - on, added)
            log_correction -= _log_choose(on_after, added) + _log_choose(n - on_after, removed)
        forbidden = 0
        for k in range(count):
            forbidden += fixed[changed[k]]
        if forbidden:
            continue
        _change(values, positions, n, variables, changed, count)
        proposed = call(density, 0)
        log_ratio = proposed - current + log_correction
        # Flips follow Barker's rule, as in Gibbs sampling; Metropolis' would always flip a free indicator.
        u = random.uniform(rng)
        if math.log(u if move % 2 else u / (1 - u)) < log_ratio < math.inf:
            current = proposed
        else:
            _change(values, positions, n, variables, changed, count)
    return nan_unless_finite(current)
