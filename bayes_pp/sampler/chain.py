"""One chain: its memory, its tuning and its draws."""

import time
from collections.abc import Mapping

import numpy as np

from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.graph.coordinates.transforms import coordinates_at
from bayes_pp.graph.factors import Variable
from bayes_pp.native.memory import Memory
from bayes_pp.native.random import new_state
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.sampler.steps.step import FAILED, PASSES, THIN, TUNING_ENDS, WINDOW_START, Window

from .sweep import CompiledSweep
from .tuning import Schedule, half_life, passes_for

NEVER = 2**62  # sweeps
SECONDS_PER_TURN = 0.03  # between chances to stop
FIRST_TURN = 4  # sweeps
MOST_GROWTH_PER_TURN = 8.0
FEWEST_TO_JUDGE = 100  # sweeps of tuning, to tell how fast the chain moves


class Chain:
    """Its draws depend on its seed and its start alone, not on how its sweeps are split into turns.

    `traces` are the arrays for the sweep's traces and statistics. If `repeats`, a chain that moves slowly
    makes several passes in each sweep.
    """

    def __init__(
        self,
        sweep: CompiledSweep,
        start: Mapping[str, np.ndarray],
        seed: np.random.SeedSequence,
        traces: Mapping[Buffer, np.ndarray],
        tune: int | None,
        thin: int,
        repeats: bool,
    ) -> None:
        self.sweep = sweep
        self.memory = Memory(sweep.layout, traces)
        self.memory[sweep.program.rng][:] = new_state(seed)
        self.done = 0
        self.tuned = NEVER
        self._repeats = repeats
        self._schedule = Schedule(tune)
        self._started = False
        self._turn = FIRST_TURN
        self._clock = self.memory[sweep.clock]
        self._clock[[TUNING_ENDS, PASSES, THIN]] = NEVER, 1, thin
        self.set(start)

    @property
    def tuning(self) -> bool:
        return self.tuned == NEVER

    @property
    def draws(self) -> int:
        return max(self.done - self.tuned, 0) // int(self._clock[THIN])

    @property
    def passes(self) -> int:
        return int(self._clock[PASSES])

    @property
    def work(self) -> float:
        """The nanoseconds that it has taken, by estimate and not by the clock."""
        return float(self.memory[self.sweep.work][0])

    def set(self, state: Mapping[str, np.ndarray]) -> None:
        places = self.sweep.program.state
        for name, values in {**state, **coordinates_at(self.sweep.transforms.values(), state)}.items():
            if name in places:
                self.memory[places[name]][: values.size] = values

    def state(self, variables: Mapping[str, Variable]) -> dict[str, np.ndarray]:
        return {name: self.memory[self.sweep.program.state[name]][: v.size] for name, v in variables.items()}

    def take_turn(self, draws: int) -> None:
        """Run for a moment, towards that many draws."""
        began = time.perf_counter()
        made = self.advance(self._turn, draws)
        growth = SECONDS_PER_TURN / (time.perf_counter() - began + 1e-9)
        self._turn = max(1, int(min(self._turn * MOST_GROWTH_PER_TURN, made * growth)))

    def advance(self, sweeps: int, draws: int = 1) -> int:
        """Make at most so many sweeps, up to the end of a window of tuning; gives how many were made."""
        self._start()
        end = self._schedule.window.stop if self.tuning else self.tuned + draws * int(self._clock[THIN])
        made = min(sweeps, end - self.done)
        self._run(self.sweep.run, self.done + made)
        self.done += made
        if self.tuning and self.done == end:
            self._close(self._schedule.window)
        return made

    def end_tuning(self) -> None:
        """Make do with the tuning so far."""
        self._start()
        if self.tuning:
            self._repeats = False
            self._close(Window(self._schedule.window.start, self.done, last=True))

    def keep(self) -> None:
        """Write the present state, with the collapsed blocks redrawn, as the first draw of the traces."""
        self._run(self.sweep.keep)

    def update_integers(self) -> None:
        self.memory.run(self.sweep.update_integers)  # if one fails, the first sweep will say so

    def _start(self) -> None:
        if not self._started:
            self._started = True
            tuning = self._schedule.window.stop > 0
            with np.errstate(all="ignore"):
                for tuner in self.sweep.tuners:
                    tuner.start(self.memory, tuning)
            if not tuning:
                self._close(self._schedule.window)

    def _close(self, window: Window) -> None:
        with np.errstate(all="ignore"):
            if window.stop > window.start:
                for tuner in self.sweep.tuners:
                    tuner.tune(self.memory, window)
            if not window.last:
                self._schedule.advance(self._half_life)
            elif self._repeats and self.done >= FEWEST_TO_JUDGE:
                self._clock[PASSES] = passes_for(self._half_life())
        self._clock[WINDOW_START] = self.done
        if window.last:
            self.tuned = self._clock[TUNING_ENDS] = self.done
            counters = [counter for step in self.sweep.steps for counter in step.counters.values()]
            for counter in counters:
                self.memory[counter][0] = 0
            for solver in self.sweep.program.solvers.values():
                self.memory[solver.tally][:] = 0

    def _half_life(self) -> int:
        if not self.sweep.steps:
            return 1
        return half_life(self.sweep.watched.between(self.memory, self.done // 2, self.done))

    def _run(self, routine: Routine, j: int = 0) -> None:
        if np.isnan(self.memory.run(routine, j)):
            raise Improper(
                f"the conditional of {self.sweep.owners[self._clock[FAILED]]} is improper, "
                "or undefined at a state that the chain reached"
            )
