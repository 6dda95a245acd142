"""A few continuous dimensions at once: independent proposals fitted during tuning, backed by slice moves.

The proposal is a multivariate t, stretched differently to each side of each axis so that it follows skewed
targets. The less often it is accepted, the more slice moves are made, along axes that undo the correlations.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayes_pp.native import random
from bayes_pp.native.codegen.optimise import nanoseconds
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import call, choose, shifted
from bayes_pp.native.routine import Buffer, Routine

from .history import History
from .memo import Memo
from .proposal import curvature_axes, fitted_axes, two_piece_normal
from .slicing import FIRST_WIDTH, Limits, Line, adaptation_rate, slice_move
from .step import TUNING_ENDS, WINDOW_START, CompiledStep, Context, Tuner, Window, nan_unless_finite
from .target import TargetStep

LONGEST_HISTORY = 2048  # sweeps
FEWEST_DRAWS = 8  # beyond one for each dimension, before a proposal is fitted
FITTED_WIDTH = 3.0  # of a slice, along an axis that is one standard deviation long
# Slice moves for each sweep. Tuning needs many, or the proposal would be fitted to its own draws.
FEWEST_SLICES = 1 / 32
FEWEST_SLICES_IN_TUNING = 1 / 4
MOST_PROPOSALS = 6  # for each sweep
EFFECTIVE_ACCEPTANCE = 0.9  # of the average, as the tails accept less often
LEAST_ACCEPTANCE = 0.1
# Rough nanoseconds: what a proposal takes besides the density, and what any sweep can spare.
PROPOSAL_OVERHEAD = 80
SPARE_NANOSECONDS = 150
SPARE_SHARE = 1 / 12  # of the rest of the sweep
EVALUATIONS_PER_SLICE = 6
OLD_WINDOWS_WEIGHT = 1 / 8  # in the acceptance rate, so that the latest proposal counts for the most

# The entries of `tally`. There are no proposals until the first has been fitted.
PROPOSALS, ACCEPTED, TRIED, SLICES_PER_SWEEP, SLICES_OWED, NEXT_AXIS = TALLY_ENTRIES = range(6)


@dataclass(frozen=True, eq=False)
class JointProposals(TargetStep):
    description = "fitted joint proposal, with slice moves"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        target = self.target
        prepare, density = program.function(target.log_density, target.names)
        current = Memo(program, density, [*target.names, *target.given])
        cost = nanoseconds(target.log_density)
        mover = JointMover(context, target.names, density, current.value, cost, context.other_nanoseconds)
        routine = target.around(program, prepare, current.across(mover.routine))
        value = program.temporary(1, current.value)
        return CompiledStep(routine, tuners=[mover], log_density=lambda: target.of_graph(value))


class JointMover(Tuner):
    """Moves the named variables, keeping `current` equal to what `density` gives at the state.

    The cheaper the density is beside the rest of the sweep, the more moves pay.
    """

    def __init__(
        self,
        context: Context,
        names: list[str],
        density: Routine,
        current: Buffer,
        own_nanoseconds: float,
        other_nanoseconds: float,
    ) -> None:
        program = context.program
        self._values = program.values
        self._positions = program.positions(names)
        self._density = density
        d = len(self._positions)
        self._history = History(program.values, self._positions, LONGEST_HISTORY)
        self.recorders = [self._history.record]
        self._axes = Buffer(d * d)  # one in each row; axis k has no component before the k-th
        self._shape = Buffer(3 * d)  # the mode, then the scales below and above it along each axis
        self._widths = Buffer(d, fill=FIRST_WIDTH)
        self._tally = Buffer(len(TALLY_ENTRIES))
        each = own_nanoseconds + PROPOSAL_OVERHEAD
        self._rest_in_proposals = other_nanoseconds / each
        affordable = (SPARE_NANOSECONDS + SPARE_SHARE * other_nanoseconds) / (EVALUATIONS_PER_SLICE * each)
        self.routine = _move(
            rng=program.rng,
            density=context.metered(density, each),
            values=program.values,
            positions=self._positions,
            d=d,
            current=current,
            fewest_slices=float(np.clip(affordable, FEWEST_SLICES, 1)),
            axes=self._axes,
            shape=self._shape,
            widths=self._widths,
            tally=self._tally,
            work=Buffer(2 * d),
            clock=context.clock,
        )

    def start(self, memory: Memory, tuning: bool) -> None:
        d = len(self._positions)
        memory[self._axes][:: d + 1] = 1
        memory[self._tally][SLICES_PER_SWEEP] = d

    def tune(self, memory: Memory, window: Window) -> None:
        d = len(self._positions)
        draws = self._history.between(memory, window.stop // (4 if window.last else 2), window.stop)
        axes = memory[self._axes].reshape(d, d)
        tally = memory[self._tally]
        if len(draws) < FEWEST_DRAWS + d or (fitted := fitted_axes(draws, axes)) is None:
            return
        centre = draws.mean(axis=0)
        if len(draws) < d**3 // 2:  # too few to tell the correlations, which the density itself can
            fitted = curvature_axes(lambda x: self._log_density(memory, x), centre, fitted)
        mode, below, above = two_piece_normal(np.linalg.solve(fitted.T, (draws - centre).T))
        axes[:] = fitted
        memory[self._shape][:] = np.concatenate([centre + mode @ fitted, below, above])
        memory[self._widths][:] = FITTED_WIDTH

        acceptance = tally[ACCEPTED] / (tally[TRIED] + 2)
        tally[SLICES_PER_SWEEP] = _slices_needed(acceptance, d)
        tally[[ACCEPTED, TRIED]] *= OLD_WINDOWS_WEIGHT
        # Each further proposal lowers the chance of staying put, and with it the autocorrelation time.
        counts = np.arange(1, MOST_PROPOSALS + 1)
        stays = (1 - EFFECTIVE_ACCEPTANCE * max(acceptance, LEAST_ACCEPTANCE)) ** counts
        tally[PROPOSALS] = counts[np.argmin((self._rest_in_proposals + counts) * (1 + stays) / (1 - stays))]

    def _log_density(self, memory: Memory, points: np.ndarray) -> np.ndarray:
        values = memory[self._values]
        state = values[self._positions]
        results = []
        for point in [*points, state]:  # the last one puts back all that depends on the state
            values[self._positions] = point
            results.append(memory.run(self._density))
        return np.array(results[:-1])


def _slices_needed(acceptance: float, d: int) -> float:
    """None if proposals are accepted as often as on a normal target; one for each axis at under half that."""
    on_a_normal_target = 0.85 / (1 + d / 12)  # a rough fit to what the t proposal reaches there
    shortfall = max(1 - acceptance / on_a_normal_target, 0.0)
    return d * min(3 * shortfall**2, 1.0)


@kernel
def _move(
    sweep: int,
    rng: RandomState,
    density: Callee,
    values: Floats,
    positions: Integers,
    d: int,
    current: Floats,
    fewest_slices: float,
    axes: Floats,
    shape: Floats,
    widths: Floats,
    tally: Floats,
    work: Floats,
    clock: Integers,
) -> float:
    tuning = sweep < clock[TUNING_ENDS]
    log_density = current[0]
    if tally[PROPOSALS]:
        freedom = 2.0 + 2 * d
        below = shifted(shape, d)
        above = shifted(shape, 2 * d)
        before = work
        along = shifted(work, d)
        distance = 0.0
        for i in range(d):  # solve x = mode + Σ along[k] axes[k]
            rest = values[positions[i]] - shape[i]
            for k in range(i):
                rest -= along[k] * axes[k * d + i]
            along[i] = rest / axes[i * d + i]
            distance += (along[i] / choose(along[i] > 0, above[i], below[i])) ** 2
        log_weight = log_density + 0.5 * (freedom + d) * math.log(1 + distance / freedom)

        for _ in range(1 if tuning else int(tally[PROPOSALS])):
            for k in range(d):
                before[k] = values[positions[k]]
                values[positions[k]] = shape[k]
            stretch = 1 / math.sqrt(random.gamma(rng, freedom / 2, freedom / 2))
            distance = 0.0
            for k in range(d):
                size = abs(random.normal(rng)) * stretch
                upwards = random.uniform(rng) * (below[k] + above[k]) < above[k]
                distance += size * size
                for i in range(k, d):
                    values[positions[i]] += size * choose(upwards, above[k], -below[k]) * axes[k * d + i]
            proposed = call(density, 0)
            proposed_weight = proposed + 0.5 * (freedom + d) * math.log(1 + distance / freedom)
            tally[TRIED] += 1
            if math.log(random.uniform(rng)) < proposed_weight - log_weight < math.inf:
                log_density = proposed
                log_weight = proposed_weight
                tally[ACCEPTED] += 1
            else:
                for k in range(d):
                    values[positions[k]] = before[k]

    rate = adaptation_rate(sweep - clock[WINDOW_START], tuning)
    tally[SLICES_OWED] += max(tally[SLICES_PER_SWEEP], fewest_slices, FEWEST_SLICES_IN_TUNING * tuning)
    while tally[SLICES_OWED] >= 1:
        tally[SLICES_OWED] -= 1
        k = int(tally[NEXT_AXIS])
        tally[NEXT_AXIS] = (k + 1) % d
        line = Line(values, positions, work, shifted(axes, k * d), d)
        limits = Limits(np.int64(False), -math.inf, math.inf)
        log_density = slice_move(rng, density, k, line, limits, log_density, shifted(widths, k), rate)
    current[0] = log_density
    return nan_unless_finite(log_density)
