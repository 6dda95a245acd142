"""One sweep over some of a model's variables, from any state: the piece that other samplers can call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayes_pp.graph.charts import coordinates_at
from bayes_pp.graph.factors import Graph
from bayes_pp.sampler.planning.plan import plan_sweep

from .chains import Chain
from .sweep import compile_sweep

NEVER = 2**62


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
        self._sweep = compile_sweep(self.plan, names, tune, 1, NEVER, inputs)
        self._latest = {name: np.empty(trace.size, trace.dtype) for name, trace in self._sweep.traces.items()}
        self._seed = seed
        self._chain: Chain | None = None

    def __call__(self, state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From flat values of all variables, new ones for those that it updates."""
        state = {**state, **coordinates_at(self.plan.charts.values(), state)}
        if self._chain is None:
            self._chain = Chain(self._sweep, state, self._seed, self._latest)
        else:
            self._chain.set(state)
        self._chain.advance(self._chain.done + 1)
        self._chain.keep()
        return {name: values.copy() for name, values in self._latest.items()}
