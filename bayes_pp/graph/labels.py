"""Give arrays of draws the model's dimensions and coordinates."""

from collections.abc import Mapping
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
    variables, coords = {}, {}
    for name, array in arrays.items():
        named = graph.dims.get(name) or (None,) * (array.ndim - len(leading))
        dims = (*leading, *[dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)])
        variables[name] = xr.Variable(dims, array, fastpath=True)
        for dim, length in zip(dims, array.shape, strict=True):
            if dim not in coords:
                labels = graph.coords.get(dim)
                fits = labels is not None and len(labels) == length
                coords[dim] = pd.Index(labels, tupleize_cols=False) if fits else np.arange(length)
    return xr.Dataset(variables, coords)
