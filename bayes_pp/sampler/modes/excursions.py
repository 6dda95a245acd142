"""Moves for integers that constraints tie together, such as a table with fixed margins.

The chain may break the constraints at a penalty, and wanders until they hold again. Watched only while they
hold, it keeps the true posterior, since a path and its reverse have the same length and are equally allowed.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.algebra import add, apply, is_op, where
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full, group_sum
from bayes_pp.graph.terms import total
from bayes_pp.native import random
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel, sequence
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.routine import Buffer
from bayes_pp.sampler.steps.step import TUNING_ENDS, CompiledStep, Context, Tuner, Window, nan_unless_finite
from bayes_pp.sampler.steps.target import TargetStep

# For each element, up to a limit: the excursions that a sweep tries, and the moves that one may take.
ATTEMPTS_PER_ELEMENT = 10
MOST_ATTEMPTS = 300
MOVES_PER_ELEMENT = 20
LONGEST = 2000
FIRST_PENALTY = 2.0  # for each unit by which a constraint fails
# Tuning lowers the penalty until excursions that never return take this share of the refused first moves.
WASTE = 0.25
PENALTY_RATE = 0.05
# Besides a swap, the moves on a pair, in strides. The reverse of each is as likely as itself.
FIRST_CHANGES = (1, 1, -1, 1, -1)
SECOND_CHANGES = (-1, 1, -1, 0, 0)
PENALTY, DOUBLINGS = range(2)  # the entries of `settings`


@dataclass(frozen=True, eq=False)
class Excursions(TargetStep):
    description = "Metropolis moves on pairs, by way of states that break the constraints"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        n = self.target.size
        constraints = [term for term in self.target.terms if is_op(term.expr, "require")]
        relaxed = total(term for term in self.target.terms if term not in constraints)
        failures = add(*[group_sum(_violation(t.expr.children[0]), 0, t.rows, 1) for t in constraints])
        prepare_density, density = program.function(relaxed, self.names)
        prepare_violation, violation = program.function(failures, self.names)
        positions = program.positions(self.names)
        settings = Buffer(2)
        move = _move(
            rng=program.rng,
            density=density,
            violation=violation,
            values=program.values,
            positions=positions,
            lower=np.concatenate([full(v.lower, v.size) for v in self.variables]),
            upper=np.concatenate([full(v.upper, v.size) for v in self.variables]),
            n=n,
            attempts=min(ATTEMPTS_PER_ELEMENT * n, MOST_ATTEMPTS),
            longest=min(MOVES_PER_ELEMENT * n, LONGEST),
            settings=settings,
            origin=Buffer(n),
            clock=context.clock,
        )
        routine = sequence([*prepare_density, *prepare_violation, move])
        return CompiledStep(routine, tuners=[_Strides(program.values, positions, settings)])


@dataclass
class _Strides(Tuner):
    values: Buffer
    positions: np.ndarray
    settings: Buffer

    def start(self, memory: Memory, tuning: bool) -> None:
        memory[self.settings][PENALTY] = FIRST_PENALTY

    def tune(self, memory: Memory, window: Window) -> None:
        """Large counts need strides of up to about their square root."""
        typical = np.abs(memory[self.values][self.positions]).mean()
        memory[self.settings][DOUBLINGS] = np.floor(np.log2(1 + typical) / 2)


def _violation(condition: Expr) -> Expr:
    """Zero where the condition holds. Elsewhere it is at least 1, and grows with the distance if it can."""
    if is_op(condition, "and"):
        return add(*map(_violation, condition.children))
    if any(is_op(condition, op) for op in ("eq", "lt", "le")):
        left, right = condition.children
        return where(condition, 0.0, apply("maximum", apply("abs", left - right), 1.0))
    return where(condition, 0.0, 1.0)


@kernel
def _move(
    sweep: int,
    rng: RandomState,
    density: Callee,
    violation: Callee,
    values: Floats,
    positions: Integers,
    lower: Floats,
    upper: Floats,
    n: int,
    attempts: int,
    longest: int,
    settings: Floats,
    origin: Floats,
    clock: Integers,
) -> float:
    current = call(density, 0)
    for _ in range(attempts):
        stride = 2.0 ** int((settings[DOUBLINGS] + 1) * random.uniform(rng))
        penalty = settings[PENALTY] / stride
        at_origin = current
        for i in range(n):
            origin[i] = values[positions[i]]
        broken = 0.0
        moves = 0
        while moves < longest and (moves == 0 or broken > 0):
            moves += 1
            i = int(n * random.uniform(rng))
            k = (i + 1 + int((n - 1) * random.uniform(rng))) % n
            a = values[positions[i]]
            b = values[positions[k]]
            kind = int((len(FIRST_CHANGES) + 1) * random.uniform(rng))
            if kind == len(FIRST_CHANGES):
                first = b
                second = a
            else:
                first = a + FIRST_CHANGES[kind] * stride
                second = b + SECOND_CHANGES[kind] * stride
            if not (lower[i] <= first <= upper[i] and lower[k] <= second <= upper[k]):
                continue
            values[positions[i]] = first
            values[positions[k]] = second
            proposed = call(density, 0)
            proposed_broken = call(violation, 0)
            if (
                math.log(random.uniform(rng))
                < proposed - current - penalty * (proposed_broken - broken)
                < math.inf
            ):
                current = proposed
                broken = proposed_broken
            else:
                values[positions[i]] = a
                values[positions[k]] = b
        if broken > 0:
            current = at_origin
            for i in range(n):
                values[positions[i]] = origin[i]
        if sweep < clock[TUNING_ENDS] and (broken > 0 or moves == 1):
            change = 1.0 if broken > 0 else -WASTE / longest
            settings[PENALTY] *= math.exp(PENALTY_RATE * change)
    return nan_unless_finite(current)
