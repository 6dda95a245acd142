"""Hamiltonian Monte Carlo in whitened coordinates, and its tuning.

The standard normal part of the motion is a rotation, which is done exactly, and only the rest of the force
is applied in kicks (Shahbaba and others 2014; Casas, Sanz-Serna and Shaw 2022). So a nearly normal target
needs one or two gradients for an independent draw, whatever its dimension. The duration is drawn at random.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from bayes_pp.graph.factors import Transform, Variable
from bayes_pp.native import random
from bayes_pp.native.gradient import Differentiated
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel, sequence
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import accumulate, call
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.sampler.steps.memo import Memo
from bayes_pp.sampler.steps.slicing import adaptation_rate
from bayes_pp.sampler.steps.step import TUNING_ENDS, WINDOW_START, Context, Tuner, Window, nan_unless_finite

from .newton import Newton
from .whitening import Whitening

QUARTER_TURN = math.pi / 2  # the duration after which a standard normal point is independent of its start
# A little more than that makes up for the proposals that are refused.
USUAL_DURATION = 1.2 * QUARTER_TURN
LONGEST_DURATION = 24 * QUARTER_TURN
FIRST_STEP_SIZE = 0.25
MOST_STEPS = 512
# One or two long steps are refused for long in a tail that is not normal, so some trajectories take more.
CAREFUL_STEPS = 4
CAREFUL_SHARE = 0.15
MOST_STEPS_AT_FIRST = 8  # and one more in each sweep, as long trajectories are wasted on a poor whitening
TARGET_ACCEPTANCE = 0.8
CAUTIOUS_ACCEPTANCE = 0.92  # once tuning has met a divergence late on
TOLERATED_WALL_HITS = 0.25  # the share of trajectories that may end outside the support
DIVERGENT_ERROR = 1000.0  # in the energy, as for PyMC and Stan
FEWEST_POINTS = 5  # to fit the whitening to
SETTLED_FROM = 80  # sweeps; before that, the path says little about the best duration
# The least mobile coordinate's mean squared move, over that of independent draws.
TOO_LITTLE_MOBILITY = 0.5
WANTED_MOBILITY = 0.9
AMPLE_MOBILITY = 1.1
MOST_LENGTHENING = 3.0
# For each element.
NANOSECONDS_PER_MOMENTUM = 8
NANOSECONDS_PER_KICK = 2

# The entries of `settings`, and of `tally`.
STEP_SIZE, DURATION, SHORTENING, ACCEPTANCE, SUM_OF_LOG_STEPS = SETTINGS = range(5)
TALLY = range(7)
ACCEPTED, TRIED, ACCEPTED_BEFORE, TRIED_BEFORE, DIVERGENCES, DIVERGENCES_BEFORE, GRADIENTS = TALLY


class Trajectories(Tuner):
    """`routine` makes one move, and keeps `current.value` equal to what `density` gives at the state.

    `gradient` fills `whitening.gradient`. Recalling `current` also brings the whitening and z up to date.
    """

    def __init__(
        self,
        context: Context,
        whitening: Whitening,
        density: Routine,
        gradient: Routine,
        current: Memo,
        differentiated: Differentiated,
    ) -> None:
        self._whitening = whitening
        self._current = current
        density_at_z = sequence([whitening.colour, density])
        force_at_z = sequence([whitening.colour, gradient, whitening.pull_back])
        logarithmic = _logarithmic(differentiated.moving, context.transforms.values())
        self._newton = Newton(
            whitening, current, density_at_z, force_at_z, differentiated.scales, logarithmic
        )
        self._settings = Buffer(len(SETTINGS))
        self._tally = Buffer(len(TALLY), dtype=np.int64)
        self._moments = Buffer(3 * whitening.size)  # sums of z, of z² and of squared moves, in this window
        self.helpers = [self._newton.refresh, *whitening.helpers]
        self.counters = {"diverging": self._tally.at(DIVERGENCES), "n_steps": self._tally.at(GRADIENTS)}
        cost = differentiated.tape.nanoseconds + 2 * whitening.nanoseconds
        self.routine = _trajectory(
            rng=context.program.rng,
            density_at_z=context.metered(density_at_z, cost / 2 + NANOSECONDS_PER_MOMENTUM * whitening.size),
            force_at_z=context.metered(force_at_z, cost + NANOSECONDS_PER_KICK * whitening.size),
            colour=whitening.colour,
            record=sequence(whitening.record),
            z=whitening.z,
            force=whitening.force,
            n=whitening.size,
            current=current.value,
            walls=int(differentiated.walls),
            settings=self._settings,
            tally=self._tally,
            moments=self._moments,
            origin=Buffer(whitening.size),
            momentum=Buffer(whitening.size),
            clock=context.clock,
        )

    def start(self, memory: Memory, tuning: bool) -> None:
        settings = memory[self._settings]
        settings[[STEP_SIZE, DURATION, SHORTENING, ACCEPTANCE]] = (
            FIRST_STEP_SIZE,
            USUAL_DURATION,
            1,
            TARGET_ACCEPTANCE,
        )
        self._newton.fit_here(memory)
        if tuning:
            self._newton.approach(memory)

    def tune(self, memory: Memory, window: Window) -> None:
        settings = memory[self._settings]
        tally = memory[self._tally]
        accepted = tally[ACCEPTED] - tally[ACCEPTED_BEFORE]
        settled = window.stop >= SETTLED_FROM
        if settled and tally[DIVERGENCES] > tally[DIVERGENCES_BEFORE] and window.start >= SETTLED_FROM:
            settings[ACCEPTANCE] = CAUTIOUS_ACCEPTANCE
        if window.last:
            settings[STEP_SIZE] = math.exp(settings[SUM_OF_LOG_STEPS] / (tally[TRIED] - tally[TRIED_BEFORE]))
        else:
            if settled and accepted >= 4 * FEWEST_POINTS:
                self._adjust_duration(memory, accepted)
            if accepted >= FEWEST_POINTS:
                self._whitening.fit(memory, tally[ACCEPTED_BEFORE], tally[ACCEPTED])
                self._current.forget(memory)
            else:
                self._newton.fit_here(memory)
            if not settled:
                self._newton.approach(memory)
        tally[[ACCEPTED_BEFORE, TRIED_BEFORE, DIVERGENCES_BEFORE]] = tally[[ACCEPTED, TRIED, DIVERGENCES]]
        settings[SUM_OF_LOG_STEPS] = 0
        memory[self._moments][:] = 0

    def _adjust_duration(self, memory: Memory, count: int) -> None:
        """A coordinate that moves little does so in proportion to the duration."""
        mean, square, squared_move = memory[self._moments].reshape(3, -1) / count
        mobility = np.min(squared_move / (2 * (square - mean**2)))
        if np.isfinite(mobility) and not TOO_LITTLE_MOBILITY <= mobility <= AMPLE_MOBILITY:
            settings = memory[self._settings]
            factor = min(math.sqrt(WANTED_MOBILITY / abs(mobility)), MOST_LENGTHENING)
            settings[DURATION] = np.clip(settings[DURATION] * factor, USUAL_DURATION, LONGEST_DURATION)


def _logarithmic(moving: Sequence[Variable], transforms: Iterable[Transform]) -> np.ndarray:
    """Which elements are free coordinates of a bounded variable."""
    of_bounded = {t.coordinates.name for t in transforms if np.isfinite(t.value.bounds).any()}
    return np.repeat([v.name in of_bounded for v in moving], [v.size for v in moving])


@kernel
def _trajectory(
    sweep: int,
    rng: RandomState,
    density_at_z: Callee,
    force_at_z: Callee,
    colour: Callee,
    record: Callee,
    z: Floats,
    force: Floats,
    n: int,
    current: Floats,
    walls: int,
    settings: Floats,
    tally: Integers,
    moments: Floats,
    origin: Floats,
    momentum: Floats,
    clock: Integers,
) -> float:
    tuning = sweep < clock[TUNING_ENDS]
    kinetic_before = 0.0
    for i in range(n):
        origin[i] = z[i]
        momentum[i] = random.normal(rng)
        kinetic_before += 0.5 * momentum[i] ** 2
    duration = settings[DURATION] * settings[SHORTENING] * (0.5 + random.uniform(rng))
    most_steps = min(MOST_STEPS_AT_FIRST + sweep, MOST_STEPS) if tuning else MOST_STEPS
    duration = min(duration, most_steps * settings[STEP_SIZE])
    steps = int(math.ceil(duration / settings[STEP_SIZE]))
    if not tuning and steps < CAREFUL_STEPS and random.uniform(rng) < CAREFUL_SHARE:
        steps = CAREFUL_STEPS
    step = duration / steps

    # Falling from a poor start would fling the chain far up some gentle slope, so early on it is braked.
    most_kinetic = 1.5 * n + 10

    # Half a rotation, then a kick and a whole rotation in turn, and the last rotation a half again.
    kinetic = 0.0
    exploded = False
    for k in range(steps + 1):
        kick = step if k else 0.0
        if k:
            call(force_at_z, 0)
            tally[GRADIENTS] += 1
        if tuning and k == steps:
            call(record, tally[ACCEPTED])
        angle = step if 0 < k < steps else step / 2
        cosine = math.cos(angle)
        sine = math.sin(angle)
        kinetic = 0.0
        for i in range(n):
            kicked = momentum[i] + (kick * (force[i] + z[i]) if k else 0.0)
            momentum[i] = cosine * kicked - sine * z[i]
            z[i] = cosine * z[i] + sine * kicked
            kinetic = accumulate(kinetic, 0.5 * momentum[i] * momentum[i])
        exploded |= kinetic > kinetic_before + DIVERGENT_ERROR
        if not kinetic < math.inf:
            break
        if tuning and sweep < SETTLED_FROM and kinetic > most_kinetic:
            brake = math.sqrt(most_kinetic / kinetic)
            for i in range(n):
                momentum[i] *= brake
            kinetic = most_kinetic

    proposed = call(density_at_z, 0) if kinetic < math.inf else math.nan
    error = (kinetic - proposed) - (kinetic_before - current[0])
    finite = abs(error) < math.inf
    hit_wall = walls and not finite and not exploded
    tally[DIVERGENCES] += not (hit_wall or error < DIVERGENT_ERROR)
    tally[TRIED] += 1
    if finite and math.log(random.uniform(rng)) < -error:
        current[0] = proposed
        tally[ACCEPTED] += 1
        for i in range(n if tuning else 0):
            moments[i] += z[i]
            moments[n + i] += z[i] ** 2
            moments[2 * n + i] += (z[i] - origin[i]) ** 2
    else:
        for i in range(n):
            z[i] = origin[i]
        call(colour, 0)

    if tuning:  # Robbins and Monro's stochastic approximation, started afresh in each window
        rate = 1.5 * adaptation_rate(sweep - clock[WINDOW_START], tuning)
        acceptance = math.exp(min(-error, 0.0)) if finite else 0.0
        if not hit_wall:
            settings[STEP_SIZE] *= math.exp(rate * (acceptance - settings[ACCEPTANCE]))
            settings[STEP_SIZE] = min(settings[STEP_SIZE], 1.5 * USUAL_DURATION)
        shortening = settings[SHORTENING] * math.exp(rate * (TOLERATED_WALL_HITS - hit_wall))
        settings[SHORTENING] = min(shortening, 1.0)
        settings[SUM_OF_LOG_STEPS] += math.log(settings[STEP_SIZE])
    return nan_unless_finite(current[0])
