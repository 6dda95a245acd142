"""New data as the user gives them: checked, matched by label, and named as the model stores them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_pp.bridge.refill import Readers, has_missing_values
from bayes_pp.display.names import named
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import axes_of, by_label


@dataclass(frozen=True)
class Arrival:
    """One batch of new data.

    Attributes:
        values: by the name of a `pm.Data`, or of an observed variable that has none.
        likelihoods: the observed variables that get new values.
        new_labels: for each dimension whose rows came with labels that the model does not have, those.
    """

    values: Mapping[str, np.ndarray]
    likelihoods: frozenset[str]
    new_labels: Mapping[str, pd.Index]

    @classmethod
    def of(
        cls, data: Any, model: pm.Model, readers: Readers, graph: Graph, present: Mapping[str, np.ndarray]
    ) -> Arrival:
        """`present` holds the model's own value of every `pm.Data` and observed variable."""
        if not isinstance(data, Mapping):
            raise _no_observations(readers)
        likelihoods = frozenset(
            name for name, sources in readers.observed_from.items() if name in data or sources & data.keys()
        )
        if not likelihoods:
            raise _no_observations(readers)
        for name in likelihoods:
            if has_missing_values(model, name):
                raise ValueError(
                    f"`{name}` has missing values, so it cannot be updated. Fit all the data at once."
                )
        if unknown := [name for name in data if name not in present]:
            raise ValueError(f"{named(map(str, unknown))}: not an observed variable or Data of the model")

        labels = _RowLabels()
        values: dict[str, np.ndarray] = {}
        for name, given in data.items():
            array = _numbers(name, labels.matched(name, given, axes_of(graph, name, present[name].shape)))
            stored = _stored_as(name, readers)
            if stored in values and not np.array_equal(values[stored], array):
                raise ValueError(
                    f"`{stored}` holds the data of an observed variable, but they are given differently."
                )
            values[stored] = array.reshape((1,) * (present[name].ndim - array.ndim) + array.shape)
        return cls(values, likelihoods, labels.new)


def _no_observations(readers: Readers) -> ValueError:
    return ValueError(
        f"update takes a dict with new values for an observed variable: {named(readers.observed_from)}"
    )


def _stored_as(name: str, readers: Readers) -> str:
    if name in readers.containers:
        return readers.containers[name]
    if sources := readers.observed_from.get(name):
        raise ValueError(
            f"The data of `{name}` are computed from {named(sorted(sources))}. Give those instead."
        )
    return name


def _numbers(name: str, array: np.ndarray) -> np.ndarray:
    try:
        numbers = array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"The new data for `{name}` must be numbers.") from None
    if np.isnan(numbers).any():
        raise ValueError(f"The new data for `{name}` have missing values. Leave those rows out.")
    return numbers


class _RowLabels:
    """Matches labelled input to the model's labels. Rows that are new to it are matched with each other."""

    def __init__(self) -> None:
        self.new: dict[str, pd.Index] = {}
        self._seen: list[pd.Index] = []

    def matched(self, name: str, given: Any, axes: list[pd.Index]) -> np.ndarray:
        if np.ma.is_masked(given):
            return np.ma.filled(given.astype(float), np.nan)
        if isinstance(given, pd.Series | pd.DataFrame | xr.DataArray) and given.ndim:
            rows = axes[0] if axes else pd.RangeIndex(1)
            axes = [self._rows(_row_labels(given, rows.name), rows), *axes[1:]]
        return by_label(given, axes, f"the new data for `{name}`")

    def _rows(self, given: pd.Index, own: pd.Index) -> pd.Index:
        unlabelled = isinstance(own, pd.RangeIndex)
        if given.nlevels > 1 or (not unlabelled and given.map(str).isin(own.map(str)).any()):
            return own
        for earlier in self._seen:
            if len(earlier) == len(given) and earlier.isin(given).all():
                return pd.Index(list(earlier), name=own.name)
        self._seen.append(given)
        if not unlabelled and not given.equals(pd.RangeIndex(len(given))):
            self.new[str(own.name)] = given
        return given.rename(own.name)


def _row_labels(given: pd.Series | pd.DataFrame | xr.DataArray, dim: Any) -> pd.Index:
    if isinstance(given, xr.DataArray):
        return given.get_index(dim if dim in given.dims else given.dims[0])
    return (
        given.columns
        if isinstance(given, pd.DataFrame) and dim and given.columns.name == dim
        else given.index
    )
