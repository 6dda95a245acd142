"""A model filled with one set of data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.bridge.refill import Contents, Readers, refilled
from bayes_pp.graph.factors import Graph


@dataclass(frozen=True)
class Batch:
    """The `graph` of a model with some `contents`. Of its observed variables, only `likelihoods` count."""

    contents: Contents
    graph: Graph
    likelihoods: frozenset[str]

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """Of every observed variable and `pm.Data`."""
        return {**observations_in(self.graph), **self.contents.values}

    def refilled(self, model: pm.Model, values: Mapping[str, np.ndarray], labels: Mapping[str, Any]) -> Batch:
        """With some other values, and with the dimensions as long as those need.

        A dimension whose length changes loses its labels, unless `labels` has new ones for it.
        """
        shapes = {name: x.shape for name, x in values.items()}
        shapes |= {
            name: shapes[held] for name, held in Readers.of(model).containers.items() if held in shapes
        }
        lengths = dict(self.contents.lengths)
        coords = dict(self.contents.coords)
        for name, shape in shapes.items():
            for dim, length in zip(model.named_vars_to_dims.get(name, ())[::-1], shape[::-1], strict=False):
                if dim in lengths and length != self.contents.lengths[dim]:
                    lengths[dim] = length
                    coords[dim] = None
        coords |= {dim: tuple(new) for dim, new in labels.items() if len(new) == lengths[dim]}
        contents = Contents({**self.contents.values, **values}, coords, lengths)
        return replace(self, contents=contents, graph=read_model(refilled(model, contents)))


def observations_in(graph: Graph) -> dict[str, np.ndarray]:
    values = {f.name: f.value.constant for f in graph.factors.values() if f.role == "likelihood" and f.value}
    return {name: value for name, value in values.items() if value is not None}
