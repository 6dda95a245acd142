"""Put the model's labels on the elements of a variable."""

import numpy as np
import pandas as pd

from ..graph.factors import Graph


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
