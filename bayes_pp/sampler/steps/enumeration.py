"""Draws of integers by listing their values: all elements in one pass if independent, else one by one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.conjugacy.conditionals.finite import Finite
from bayes_pp.expr.rows import full, take
from bayes_pp.native import random
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import Callee, Floats, RandomState, kernel, sequence
from bayes_pp.native.pointers import call, choose
from bayes_pp.native.program import Store
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.native.special import exp

from .step import CompiledStep, Context
from .target import TargetStep

FEW_STATES = 8  # up to here, a vectorised loop for each state beats a search for each element


@dataclass(frozen=True, eq=False)
class Enumeration(TargetStep):
    """One element after another, each from its conditional given the others."""

    description = "enumeration, element by element"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        [variable] = self.variables
        prepare, density = program.function(self.target.by_element(), self.names)
        draw = _enumerate_each(
            rng=program.rng,
            density=density,
            x=program.state[variable.name],
            weights=Buffer(int(variable.states)),
            lower=full(variable.lower, variable.size),
            upper=full(variable.upper, variable.size),
            n=variable.size,
        )
        return CompiledStep(sequence([*prepare, draw]))


@kernel
def _enumerate_each(
    _: int,
    rng: RandomState,
    density: Callee,
    x: Floats,
    weights: Floats,
    lower: Floats,
    upper: Floats,
    n: int,
) -> float:
    for j in range(n):
        count = int(upper[j] - lower[j]) + 1
        for k in range(count):
            x[j] = lower[j] + k
            weights[k] = call(density, j)
        cumulate(weights, count)
        chosen = pick(rng, weights, count)
        if math.isnan(chosen):
            return chosen
        x[j] = lower[j] + chosen
    return 0.0


@primitive
def cumulate(weights: Any, count: int) -> float:
    """Turn log-weights into running sums of weights; gives the log of their true total."""
    top = -math.inf
    for k in range(count):
        top = choose(weights[k] > top, weights[k], top)
    total = 0.0
    for k in range(count):
        total += math.exp(weights[k] - top) if weights[k] > -math.inf else 0.0
        weights[k] = total
    return top + math.log(total)


@primitive
def pick(rng: Any, cumulative: Any, count: int) -> float:
    """A state's number, or NaN if no state is possible."""
    level = random.uniform(rng) * cumulative[count - 1]
    k = 0
    while k < count - 1 and cumulative[k] < level:
        k += 1
    return k if level > 0 else math.nan


def draw_independently(law: Finite, context: Context) -> tuple[list[Routine], Routine]:
    """State k of element i is kept at k × n + i, so that the loops over elements are vectorised."""
    program = context.program
    n = law.size
    states = len(law.support)
    logits = Buffer(n * states)
    cumulative = Buffer(n * states)
    by_state = np.arange(n * states).reshape(n, states).T
    if states <= FEW_STATES < n and law.parents:  # a loop for each state, with its parameters held
        stores = [Store(logits.at(k * n), take(law.logits, rows), n) for k, rows in enumerate(by_state)]
    else:
        stores = [Store(logits, take(law.logits, by_state), n * states)]
    weigh = _cumulate_all(logits=logits, cumulative=cumulative, top=Buffer(n), n=n, states=states)
    draw = _pick_all(
        rng=program.rng,
        x=program.state[law.variable.name],
        cumulative=cumulative,
        level=Buffer(n),
        n=n,
        states=states,
        lowest=int(law.support[0]),
    )
    return [*program.store(stores), weigh], draw


@kernel
def _cumulate_all(_: int, logits: Floats, cumulative: Floats, top: Floats, n: int, states: int) -> float:
    for i in range(n):
        top[i] = -math.inf
    for k in range(states):
        for i in range(n):
            top[i] = choose(logits[k * n + i] > top[i], logits[k * n + i], top[i])
    for k in range(states):
        for i in range(n):
            logits[k * n + i] -= top[i]
    for i in range(n * states):
        cumulative[i] = choose(logits[i] <= 0, exp(logits[i]), 0.0)
    for i in range(n, n * states):
        cumulative[i] += cumulative[i - n]
    return 0.0


@kernel
def _pick_all(
    _: int, rng: RandomState, x: Floats, cumulative: Floats, level: Floats, n: int, states: int, lowest: int
) -> float:
    possible = True
    for i in range(n):
        level[i] = random.uniform(rng) * cumulative[(states - 1) * n + i]
        possible &= level[i] > 0
        x[i] = lowest
    if states <= FEW_STATES:
        for k in range(states - 1):
            for i in range(n):
                x[i] += choose(cumulative[k * n + i] < level[i], 1.0, 0.0)
    else:
        for i in range(n):
            low = 0
            high = states - 1
            while low < high:
                middle = (low + high) >> 1
                below = cumulative[middle * n + i] < level[i]
                low = middle + 1 if below else low
                high = high if below else middle
            x[i] += low
    return 0.0 if possible else math.nan
