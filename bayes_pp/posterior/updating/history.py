"""The data that a posterior has seen, and the graph of one fit on them all.

New rows are appended to the old ones, and the model is read again. Some models have no room for more rows:
their data are single numbers, or their shapes are fixed. For those, new data repeat the same experiment on
the same variables, and their likelihood multiplies the graph.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.refill import Contents, Readers, refilled
from bayes_pp.bridge.simulate import Simulator
from bayes_pp.display.names import named
from bayes_pp.graph.factors import Graph

from .appending import Appender
from .arrival import Arrival
from .batch import Batch, observations_in
from .repeating import combined, require_repetition


@dataclass(frozen=True)
class BatchHistory:
    """`graph` is the product of the `batches`. Only the first has priors, and only it can grow by rows.

    Attributes:
        original: the model as it was first solved.
    """

    model: pm.Model
    original: Batch
    batches: tuple[Batch, ...]
    graph: Graph

    @classmethod
    def of(cls, model: pm.Model, graph: Graph) -> BatchHistory:
        observed = frozenset(rv.name for rv in model.observed_RVs)
        original = Batch(Contents.of(model), graph, observed)
        return cls(model, original, (original,), graph)

    @property
    def observed(self) -> list[str]:
        return [rv.name for rv in self.model.observed_RVs]

    def extended(self, data: Any) -> BatchHistory:
        """Raises ValueError unless it is clear what one fit on all the data is."""
        now = replace(self.original, contents=Contents.of(self.model))
        readers = Readers.of(self.model)
        arrival = Arrival.of(data, self.model, readers, self.original.graph, now.values)
        _require_use(arrival, readers)

        has_every_variable = len(self.graph.variables) == len(self.model.free_RVs)  # none is held fixed
        if len(self.batches) == 1 and has_every_variable:
            given = {**self._set_since(now, readers, arrival), **arrival.values}
            appender = Appender(self.model, readers, self.batches[0], arrival)
            if (longer := appender.appended(given, now.contents.values)) is not None:
                return replace(self, batches=(longer,), graph=longer.graph)

        batch = now.refilled(self.model, arrival.values, arrival.new_labels)
        batch = replace(batch, likelihoods=arrival.likelihoods)
        require_repetition(self.model, readers, self.batches[0], batch, arrival)
        batches = (*self.batches, batch)
        return replace(self, batches=batches, graph=combined(self.graph, batches))

    def _set_since(self, now: Batch, readers: Readers, arrival: Arrival) -> dict[str, np.ndarray]:
        """The covariates of the new observations that `pm.set_data` has changed. They count as given."""
        read = set().union(*[readers.reads[name] for name in arrival.likelihoods])
        values = {name: now.values[name] for name in read & now.contents.values.keys()}
        return {name: x for name, x in values.items() if not np.array_equal(x, self.original.values[name])}

    def simulate(
        self, parameters: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """A replicate of all the data for each draw of the free variables, by PyMC's own simulator."""
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.observed}
        for batch in self.batches:
            simulator = Simulator(refilled(self.model, batch.contents))
            rows = [simulator.data({name: x[i] for name, x in parameters.items()}, rng) for i in range(count)]
            for name in batch.likelihoods:
                parts[name].append(np.stack([row[name] for row in rows]))
        observations = observations_in(self.graph)
        return {
            name: np.concatenate([x.reshape(count, -1) for x in own], axis=1).reshape(
                count, *(observations[name].shape if name in observations else own[0].shape[1:])
            )
            for name, own in parts.items()
        }


def _require_use(arrival: Arrival, readers: Readers) -> None:
    """Data must reach the density through something that gets new rows."""
    unchanged = readers.observed_from.keys() - arrival.likelihoods
    used = set(arrival.likelihoods).union(
        *[readers.observed_from[name] for name in arrival.likelihoods],
        *[reads for name, reads in readers.reads.items() if name not in unchanged | readers.deterministics],
    )
    if unused := sorted(arrival.values.keys() - used):
        raise ValueError(
            f"The new data for {named(unused)} would not change the posterior, because no observed variable "
            "that gets new values reads them. Give the observations that go with them, or leave them out."
        )
