"""Run compiled chains on threads, in short turns so that they can be watched and stopped."""

import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from rich.progress import Progress

from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.graph.charts import coordinates_at
from bayes_pp.graph.factors import Variable
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.random import new_state

from .sweep import FAILED, Sweep

SECONDS_PER_TURN, QUIET_SECONDS = 0.03, 1.0


class Chain:
    """Its draws depend on its seed and its start alone, not on how its sweeps are split into turns."""

    def __init__(
        self,
        sweep: Sweep,
        start: Mapping[str, np.ndarray],
        seed: np.random.SeedSequence,
        traces: Mapping[str, np.ndarray],
    ) -> None:
        self.sweep, self.done, self._turn = sweep, 0, 4
        self.memory = Memory(
            Layout([sweep.run, sweep.keep, sweep.relabel], sweep.traces.values()),
            {sweep.traces[name]: trace for name, trace in traces.items()},
        )
        self.memory[sweep.program.rng][:] = new_state(seed)
        self.set(start)

    def set(self, state: Mapping[str, np.ndarray]) -> None:
        places, free = self.sweep.program.state, coordinates_at(self.sweep.charts.values(), state)
        for name, values in {**state, **free}.items():
            if name in places:
                self.memory[places[name]][: values.size] = values

    def advance(self, stop: int) -> None:
        """Run up to that sweep."""
        self._check(self.memory.run(self.sweep.run, stop))
        self.done = stop

    def keep(self) -> None:
        """Write the present state, with the collapsed blocks redrawn, as the first draw of the traces."""
        self._check(self.memory.run(self.sweep.keep))

    def relabel(self) -> None:
        self._check(self.memory.run(self.sweep.relabel))

    def _check(self, result: float) -> None:
        if self.memory.error is not None:
            raise self.memory.error
        if np.isnan(result):
            owner = self.sweep.owners[self.memory[self.sweep.progress][FAILED]]
            raise Improper(
                f"the conditional of {owner} is improper, or undefined at a state that the chain reached"
            )

    def take_turn(self, total: int) -> None:
        began = time.perf_counter()
        self.advance(min(self.done + self._turn, total))
        self._turn = max(
            1, int(self._turn * min(8.0, SECONDS_PER_TURN / (time.perf_counter() - began + 1e-9)))
        )

    def state(self, variables: Mapping[str, Variable]) -> dict[str, np.ndarray]:
        return {name: self.memory[self.sweep.program.state[name]][: v.size] for name, v in variables.items()}


def run_chains(
    chains: Sequence[Chain], sweeps: int, cores: int, progressbar: bool, time_limit: float | None
) -> bool:
    """Run them all to the end, or until the time is up or Ctrl-C is pressed; says whether it was."""
    stop, began = threading.Event(), time.perf_counter()

    def work(own: Sequence[Chain]) -> None:
        try:
            while not stop.is_set() and (behind := min(own, key=lambda chain: chain.done)).done < sweeps:
                behind.take_turn(sweeps)
                if time_limit is not None and time.perf_counter() - began > time_limit:
                    stop.set()
        except BaseException:
            stop.set()
            raise

    interrupted = False
    with ThreadPoolExecutor(cores) as pool:
        futures = []
        try:
            futures += [pool.submit(work, chains[k::cores]) for k in range(cores)]
            if wait(futures, QUIET_SECONDS).not_done:
                with Progress(transient=True, disable=not progressbar) as progress:
                    task = progress.add_task("Gibbs", total=sweeps * len(chains))
                    while wait(futures, 0.1).not_done:
                        progress.update(task, completed=sum(chain.done for chain in chains))
        except KeyboardInterrupt:
            interrupted = True
        finally:
            stop.set()
    for future in futures:
        future.result()
    return interrupted
