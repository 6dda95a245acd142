"""Put the model's dimensions and coordinates on elements and on draws."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .factors import Graph


def draws_tree(
    graph: Graph, draws: Mapping[str, np.ndarray], attrs: Mapping[str, Any] | None = None
) -> xr.DataTree:
    """Arrays shaped (chain, draw, ...), with the observed data, as ArviZ expects them."""
    observed = {
        name: f.value.constant for name, f in graph.factors.items() if f.role == "likelihood" and f.value
    }
    groups = {
        "posterior": _dataset(graph, draws, ("chain", "draw")).assign_attrs(attrs or {}),
        "observed_data": _dataset(graph, {name: np.array(data) for name, data in observed.items()}, ()),
    }
    return xr.DataTree(children={name: xr.DataTree(group) for name, group in groups.items() if group})


def _dataset(graph: Graph, arrays: Mapping[str, np.ndarray], leading: tuple[str, ...]) -> xr.Dataset:
    variables, coords = {}, dict[Hashable, pd.Index]()
    for name, array in arrays.items():
        axes = [pd.RangeIndex(length, name=dim) for dim, length in zip(leading, array.shape, strict=False)]
        axes += axes_of(graph, name, array.shape[len(leading) :])
        variables[name] = xr.Variable([axis.name for axis in axes], array, fastpath=True)
        coords |= {axis.name: axis for axis in axes}
    return xr.Dataset(variables, coords)


def axes_of(graph: Graph, name: str, shape: tuple[int, ...]) -> list[pd.Index]:
    """The labels along each axis, or positions where the model has none that fit."""
    dims = graph.dims.get(name, ())
    dims = dims if len(dims) == len(shape) else (None,) * len(shape)
    axes = []
    for k, (dim, length) in enumerate(zip(dims, shape, strict=True)):
        labels = graph.coords.get(dim) if dim else None
        fits = labels is not None and len(labels) == length
        axes.append(
            pd.Index(labels if fits else range(length), name=dim or f"{name}_dim_{k}", tupleize_cols=False)
        )
    return axes


def element_names(graph: Graph, name: str, positions: np.ndarray) -> list[str]:
    """As ArviZ writes them: "p[Clemente]"."""
    shape = graph.outputs[name].shape
    if not shape:
        return [name]
    labels = [
        axis[at]
        for axis, at in zip(axes_of(graph, name, shape), np.unravel_index(positions, shape), strict=True)
    ]
    return [f"{name}[{', '.join(map(str, place))}]" for place in zip(*labels, strict=True)]
