"""Put the model's dimensions and coordinates on elements and draws, and match labelled input to them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .factors import Graph

MOST_LABELS_SHOWN = 5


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


def by_label(values: Any, axes: Sequence[pd.Index], what: str) -> np.ndarray:
    """Input as an array whose axes and elements are in the order of `axes`.

    A Series, DataFrame or DataArray is matched by its labels; anything else is returned as it is. An axis of
    the input goes with the one that has its name, or else its labels, or else its place from the right. Axes
    that the input lacks get length 1, so that the result broadcasts. Where either side has no labels, only
    the positions 0, 1, 2, ..., elements are taken in order, and the caller checks their number.

    Args:
        values: what the user gave.
        axes: the labels wanted along each axis, as from `axes_of`. A RangeIndex stands for no labels.
        what: how an error calls the input, such as "the new data for `y`".

    Raises:
        ValueError: if a label is missing, unknown or repeated.
    """
    if not isinstance(values, pd.Series | pd.DataFrame | xr.DataArray):
        return np.asarray(values)
    if isinstance(values, pd.Series) and values.index.nlevels == len(axes) > 1:
        values = _unstacked(values, what)
    given = (
        [values.get_index(dim) for dim in values.dims] if isinstance(values, xr.DataArray) else values.axes
    )
    array = values.to_numpy()
    if len(given) > len(axes):
        raise ValueError(f"{what}: expected at most {len(axes)} dimensions, but got {len(given)}")
    places = _places(given, axes)
    for axis, (labels, place) in enumerate(zip(given, places, strict=True)):
        if (order := _order(labels, axes[place], what)) is not None:
            array = array.take(order, axis)
    lacking = tuple(place for place in range(len(axes)) if place not in places)
    return np.expand_dims(array.transpose(np.argsort(places)), lacking)


def _unstacked(series: pd.Series, what: str) -> xr.DataArray:
    """A Series with one level of its index for each axis."""
    array = xr.DataArray.from_series(series) if series.index.is_unique else None
    if array is None or array.size != series.size:
        raise ValueError(f"{what}: the index must hold each combination of labels exactly once")
    return array


def _places(given: Sequence[pd.Index], axes: Sequence[pd.Index]) -> list[int]:
    """The wanted axis that each given one stands for."""

    def same_name(labels: pd.Index, axis: pd.Index) -> bool:
        return labels.name is not None and labels.name == axis.name

    def same_labels(labels: pd.Index, axis: pd.Index) -> bool:
        return not _counts_from_zero(labels) and len(labels) == len(axis) and bool(labels.isin(axis).all())

    places: dict[int, int] = {}
    for goes_with in (same_name, same_labels, lambda *_: True):
        for k in reversed(range(len(given))):
            free = [place for place in range(len(axes)) if place not in places.values()]
            fitting = [place for place in free if goes_with(given[k], axes[place])]
            if fitting and k not in places:
                places[k] = fitting[-1]
    return [places[k] for k in range(len(given))]


def _counts_from_zero(labels: pd.Index) -> bool:
    """Whether these are the labels that pandas and ArviZ make up where there are none."""
    return labels.equals(pd.RangeIndex(len(labels)))


def _order(labels: pd.Index, wanted: pd.Index, what: str) -> np.ndarray | None:
    """Where each wanted label lies among the given ones; None if they are to be taken in order."""
    if labels.equals(wanted):
        return None
    for mine, theirs in ((labels, wanted), (labels.map(str), wanted.map(str))):  # files hold labels as text
        if mine.is_unique and theirs.is_unique and len(mine) == len(theirs) and mine.isin(theirs).all():
            unrelated = isinstance(wanted, pd.RangeIndex) and labels.name != wanted.name
            return None if unrelated else mine.get_indexer(theirs)
    if isinstance(wanted, pd.RangeIndex) or _counts_from_zero(labels):
        return None
    faults = {
        "missing": wanted[~wanted.isin(labels)],
        "unknown": labels[~labels.isin(wanted)],
        "repeated": labels[labels.duplicated()].append(wanted[wanted.duplicated()]).unique(),
    }
    found = "; ".join(f"{kind}: {_some(wrong)}" for kind, wrong in faults.items() if len(wrong))
    raise ValueError(
        f"{what}: the labels do not match those of the dimension {wanted.name!r} ({found}). "
        "Give each label once, or pass a plain array in the model's order."
    )


def _some(labels: pd.Index) -> str:
    shown = ", ".join(map(repr, labels[:MOST_LABELS_SHOWN].tolist()))
    more = len(labels) - MOST_LABELS_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown
