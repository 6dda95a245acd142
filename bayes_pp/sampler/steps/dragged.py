"""Hyperparameters that drag a non-conjugate block along, so that they move almost as if it were collapsed.

Given the hyperparameters, three evaluations around a fixed reference point give a normal approximation
N(centre, spread²) to each element. The hyperparameters then move with (x − centre) / spread held fixed.
That is an exact change of variables however poor the approximation; a good one makes the two independent.
"""

import math
from typing import Any

from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws
from bayes_pp.native.jit import inlined
from bayes_pp.native.pointers import accumulate, call, choose, shifted, unpack
from bayes_pp.native.positional import kernel
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.native.special import log, softplus

from .slicing import adaptation_rate

LOGISTIC_SCALE, SWEEPS_PER_SLICE = 0.6, 12
FARTHEST, WIDEST = 4.0, 3.0  # in the element's own posterior sds


class Drag:
    """`local` gives each element's terms; the `d` hyperparameters start at `leader` in the state."""

    def __init__(
        self, variable: Variable, local: Expr, leader: Variable, d: int, program: Program, tune: int
    ) -> None:
        self.program, self.tune, self.n, self.x = program, tune, variable.size, program.state[variable.name]
        n, self.values = self.n, Buffer(self.n)
        [self.evaluate] = program.store([(self.values, local, n)])
        # Mean and sd during tuning; centre and spread; the hyperparameters that those were fitted at.
        self.reference, self.fitted, self.last = Buffer(2 * n, fill=1.0), Buffer(2 * n + 1), Buffer(d)
        self.standard = Buffer(n)
        hyper = program.state[leader.name]
        self.fit = _fit(
            self.evaluate, self.x, self.values, self.reference, self.fitted, n, hyper, self.last, d
        )

    def before(self, slices: list[Routine]) -> list[Routine]:
        """Update the elements themselves, and leave them standardised."""
        args = self.x, self.values, self.reference, self.fitted, self.standard, self.last, Buffer(3 * self.n)
        return [
            _refresh(self.program.rng, slices, len(slices), self.fit, self.evaluate, *args, self.n, self.tune)
        ]

    def density(self, joint: list[Routine]) -> Routine:
        """Put the elements in their place for the present hyperparameters; then run these routines."""
        return _placed(self.fit, joint, len(joint), self.x, self.fitted, self.standard, self.n)


@kernel
def _fit(args: Any, _: int) -> float:
    """Overwrites x. Leaves the centres, the spreads and the sum of their logs in `fitted`."""
    evaluate, x, values, reference, fitted, n, hyper, last, d = unpack(args, "RFFFFnFFn")
    changed = False
    for k in range(d):
        changed |= hyper[k] != last[k]
        last[k] = hyper[k]
    if not changed:
        return 0.0
    step, slope, bend = shifted(reference, n), fitted, shifted(fitted, n)
    for side in range(-1, 2):
        for j in range(n):
            x[j] = reference[j] + side * step[j]
        call(evaluate, 0)
        for j in range(n):
            slope[j] = choose(side < 0, 0.0, slope[j]) + 0.5 * side * values[j]
            bend[j] = choose(side < 0, 0.0, bend[j]) + choose(side == 0, 2.0, -1.0) * values[j]
    total = 0.0
    for j in range(n):
        usable = abs(bend[j]) < math.inf
        curvature = choose(usable, choose(bend[j] > WIDEST**-2, bend[j], WIDEST**-2), 1.0)
        move = choose(usable, slope[j] / curvature, 0.0)
        fitted[j] = reference[j] + step[j] * choose(
            move > FARTHEST, FARTHEST, choose(move < -FARTHEST, -FARTHEST, move)
        )
        fitted[n + j] = step[j] / math.sqrt(curvature)
        total = accumulate(total, log(fitted[n + j]))
    fitted[2 * n] = total
    return 0.0


@kernel
def _placed(args: Any, _: int) -> float:
    fit, joint, count, x, fitted, standard, n = unpack(args, "RInFFFn")
    call(fit, 0)
    for j in range(n):
        x[j] = fitted[j] + fitted[n + j] * standard[j]
    value = 0.0
    for k in range(count):
        value = call(joint[k], 0)
    return value + fitted[2 * n]


@inlined
def _log_proposal(standard: float) -> float:
    return standard / LOGISTIC_SCALE - 2 * softplus(standard / LOGISTIC_SCALE)


@kernel
def _refresh(args: Any, sweep: int) -> float:
    """Propose each element from its approximation, with wider tails; now and then make slice moves too."""
    rng, slices, count, fit, evaluate, x, values, reference, fitted, standard, last, work, n, tune = unpack(
        args, "GInRRFFFFFFFnn"
    )
    check, old, margin, uniform = 0.0, work, shifted(work, n), shifted(work, 2 * n)
    for k in range(count if sweep < min(tune, 100) or sweep % SWEEPS_PER_SLICE == 0 else 0):
        check += call(slices[k], sweep)
    rate = adaptation_rate(sweep, sweep < tune)
    for j in range(n):
        old[j] = x[j]
    for j in range(n if sweep < tune or sweep == 0 else 0):
        gap = x[j] - reference[j] if sweep else 0.0
        reference[j] = reference[j] + rate * gap if sweep else x[j]
        reference[n + j] = math.sqrt((1 - rate) * reference[n + j] ** 2 + rate * gap * gap)
    call(evaluate, 0)
    for j in range(n):
        margin[j] = values[j]
    last[0] = math.nan  # other variables may have moved
    call(fit, 0)
    for j in range(n):
        standard[j], uniform[j] = draws.uniform(rng), draws.uniform(rng)
    for j in range(n):
        standard[j] = LOGISTIC_SCALE * log(standard[j] / (1 - standard[j]))
        x[j] = fitted[j] + fitted[n + j] * standard[j]
    call(evaluate, 0)
    for j in range(n):
        was = (old[j] - fitted[j]) / fitted[n + j]
        odds = values[j] - margin[j] + _log_proposal(was) - _log_proposal(standard[j])
        accepted = (log(uniform[j]) < odds) & (odds < math.inf)
        x[j], standard[j] = choose(accepted, x[j], old[j]), choose(accepted, standard[j], was)
    return 0 * check
