"""One sweep over some of a model's variables, from any state: the piece that other samplers can call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayes_pp.graph.coordinates.transforms import coordinates_at
from bayes_pp.graph.factors import Graph
from bayes_pp.sampler.planning.planner import plan_sweep

from .chain import Chain
from .sweep import CompiledSweep

NO_DRAW = 2**40  # as a thinning, it leaves the keeping of draws to us


class Transition:
    """After its first `tune` calls, it leaves the conditional of `names` given the others invariant."""

    def __init__(
        self,
        graph: Graph,
        names: Sequence[str],
        tune: int,
        seed: np.random.SeedSequence,
        collapse: bool = True,
    ) -> None:
        inputs = [v for name, v in graph.variables.items() if name not in names]
        own = {name: v for name, v in graph.variables.items() if name in names}
        self.plan = plan_sweep(replace(graph, variables=own, terms=tuple(graph.touching(names))), collapse)
        self._sweep = CompiledSweep(self.plan, names, inputs)
        self._tune = tune
        self._seed = seed
        self._chain: Chain | None = None

    def __call__(self, state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From flat values of all variables, new ones for those that it updates."""
        state = {**state, **coordinates_at(self.plan.transforms.values(), state)}
        if self._chain is None:
            arrays = {trace: np.zeros(trace.size, trace.dtype) for trace in self._sweep.layout.external}
            self._chain = Chain(self._sweep, state, self._seed, arrays, self._tune, NO_DRAW, repeats=False)
        else:
            self._chain.set(state)
        self._chain.advance(1)
        self._chain.keep()
        return {name: self._chain.memory[trace].copy() for name, trace in self._sweep.traces.items()}
