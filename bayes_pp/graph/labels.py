"""Put the model's dimensions and coordinates on elements and draws, and match labelled input to them."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import make_attrs

from .factors import Graph

MOST_LABELS_SHOWN = 5
SAMPLE_DIMS = ("chain", "draw")


class Labelled(Protocol):
    """Anything that names the axes of variables, and labels named axes. A Graph does."""

    @property
    def dims(self) -> Mapping[str, Sequence[str | None]]: ...

    @property
    def coords(self) -> Mapping[str, Any]: ...


def draws_tree(
    graph: Graph,
    draws: Mapping[str, np.ndarray],
    attrs: Mapping[str, Any] | None = None,
    statistics: Mapping[str, np.ndarray] | None = None,
) -> xr.DataTree:
    """Arrays shaped (chain, draw, ...), with the model's data, in the groups that `pm.sample` gives."""
    usual = _library_attrs() | {"created_at": datetime.now(UTC).isoformat()}

    def group(
        arrays: Mapping[str, np.ndarray], leading: tuple[str, ...], own: Mapping[str, Any]
    ) -> xr.DataTree:
        return xr.DataTree(_dataset(graph, arrays, leading, {**usual, "sample_dims": list(leading), **own}))

    groups = {"posterior": group(draws, SAMPLE_DIMS, attrs or {})}
    if statistics:
        groups["sample_stats"] = group(statistics, SAMPLE_DIMS, {})
    for name, data in (("observed_data", graph.observed_data), ("constant_data", graph.constant_data)):
        if data:
            groups[name] = group({key: np.array(values) for key, values in data.items()}, (), {})
    tree = xr.DataTree()
    tree.children = groups  # the constructor would copy each group
    return tree


@cache
def _library_attrs() -> dict[str, Any]:
    """Looking up the versions takes longer than a small run."""
    return dict(make_attrs(inference_library=import_module("bayes_pp")))


def _dataset(
    graph: Graph, arrays: Mapping[str, np.ndarray], leading: tuple[str, ...], attrs: Mapping[str, Any]
) -> xr.Dataset:
    variables = {}
    coords: dict[Hashable, pd.Index] = {}
    for name, array in arrays.items():
        axes = [pd.RangeIndex(length, name=dim) for dim, length in zip(leading, array.shape, strict=False)]
        axes += axes_of(graph, name, array.shape[len(leading) :])
        variables[name] = xr.Variable([axis.name for axis in axes], array, fastpath=True)
        # A variable that has the name of an axis takes the place of its labels, as it does in PyMC.
        coords |= {axis.name: axis for axis in axes if axis.name not in arrays}
    return xr.Dataset(variables, coords, attrs)


def axes_of(model: Labelled, name: str, shape: tuple[int, ...]) -> list[pd.Index]:
    """The labels along each axis of a variable, or positions where the model has none that fit."""
    dims = model.dims.get(name, ())
    if len(dims) != len(shape):
        dims = (None,) * len(shape)
    axes = []
    for k, (dim, length) in enumerate(zip(dims, shape, strict=True)):
        labels = model.coords.get(dim) if dim else None
        if labels is None or len(labels) != length:
            labels = range(length)
        axis_name = (dim or f"{name}_dim_{k}").replace("/", "_")  # a DataTree takes a slash for a path
        axes.append(pd.Index(labels, name=axis_name, tupleize_cols=False))
    return axes


def labels_along(name: str, axes: Sequence[pd.Index], positions: np.ndarray) -> list[str]:
    """The names of the elements at some flat positions, as ArviZ writes them: "p[Clemente]"."""
    if not axes:
        return [name]
    places = np.unravel_index(positions, [len(axis) for axis in axes])
    labels = [axis[at] for axis, at in zip(axes, places, strict=True)]
    return [f"{name}[{', '.join(map(str, element))}]" for element in zip(*labels, strict=True)]


def element_names(graph: Graph, name: str, positions: np.ndarray) -> list[str]:
    """`labels_along` for one of a graph's outputs."""
    return labels_along(name, axes_of(graph, name, graph.outputs[name].shape), positions)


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
