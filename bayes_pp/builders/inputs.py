"""Check what a builder is given, so that bad data never reach PyMC, which would round or accept them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bayes_pp.graph.rows_by_label import matched

LARGEST_COUNT = 2**53  # beyond this, a float cannot hold every whole number


def require(holds: np.ndarray, name: str, values: np.ndarray, rule: str) -> None:
    """Raise a ValueError that quotes the first of `values` for which `holds` is false."""
    if not np.all(holds):
        first = int(np.argmin(holds))
        where = f"{name}[{first}]" if values.ndim else name
        raise ValueError(f"{name} {rule}, but {where} is {values.flat[first]:.15g}")


def numbers(name: str, values: ArrayLike) -> np.ndarray:
    """One finite number, or a one-dimensional array of them."""
    try:
        array = np.where(pd.isna(values) | np.ma.getmask(values), np.nan, values).astype(float, copy=False)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number or a sequence of numbers") from None
    if array.ndim > 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    require(~np.isnan(array), name, array, "must have no missing values")
    require(np.isfinite(array), name, array, "must be finite")
    return array


def positive(name: str, values: ArrayLike) -> np.ndarray:
    """Numbers above zero."""
    array = numbers(name, values)
    require(array > 0, name, array, "must be positive")
    return array


def counts(name: str, values: ArrayLike) -> np.ndarray:
    """Whole numbers from zero up."""
    array = numbers(name, values)
    require(array >= 0, name, array, "cannot be negative")
    require(array == np.floor(array), name, array, "must be whole numbers")
    require(array <= LARGEST_COUNT, name, array, "must be at most 2**53")
    return array.astype(np.int64)


def prior_parameters(prior: Any, names: Sequence[str], signed: str = "") -> list[float]:
    """The parameters of a prior, all positive except the one called `signed`."""
    if isinstance(prior, Mapping):
        prior = pd.Series(prior)
    if _labels(prior) is not None and np.shape(prior) == (len(names),):
        prior = _by_name(prior, names)
    values = numbers("prior", prior)
    if values.shape != (len(names),):
        raise ValueError(f"prior must be ({', '.join(names)}), but is {prior!r}")
    for name, value in zip(names, values, strict=True):
        if name != signed and value <= 0:
            raise ValueError(f"the prior's {name} must be positive, but is {value:g}")
    return values.tolist()


def _by_name(prior: Any, names: Sequence[str]) -> Any:
    """Matched by label if any label is a parameter's name. Other labels only tell an order."""
    return matched(prior, pd.Index(names), "prior") if _labels(prior).isin(names).any() else prior


def aligned(name: str, values: Any, leader_name: str, leader: Any) -> Any:
    """`values` row for row with `leader`: labels are paired, and one number serves every row."""
    if np.ndim(values) == 0:
        return np.full(np.shape(leader), values)
    if np.shape(values) != np.shape(leader):
        raise ValueError(
            f"{leader_name} and {name} must be equally long, but have {np.size(leader)} and "
            f"{np.size(values)} values"
        )
    labels = _labels(leader)
    if labels is None or _labels(values) is None:
        return values
    return matched(values, labels, f"{leader_name} and {name} have different labels")


def successes_and_trials(names: tuple[str, str], successes: Any, trials: Any) -> tuple[np.ndarray, ...]:
    """Binomial counts, with no more successes than trials in any row."""
    y = counts(names[0], successes)
    n = counts(names[1], aligned(names[1], trials, names[0], successes))
    if np.any(y > n):
        first = int(np.argmax(y > n))
        where = f" at position {first}" if y.ndim else ""
        raise ValueError(
            f"{names[0]} cannot exceed {names[1]}, but there are {y.flat[first]} in {n.flat[first]}{where}"
        )
    return y, n


def model_along(dim: str, *columns: Any) -> tuple[pm.Model, tuple[str, ...]]:
    """An empty model and its dims for the rows, which the first of `columns` that has labels names."""
    model = pm.Model()
    if np.ndim(columns[0]) == 0:
        return model, ()
    index = next((labels for labels in map(_labels, columns) if labels is not None), None)
    if index is None:
        model.add_coord(dim, length=len(columns[0]))
    else:
        model.add_coord(dim, [" ".join(map(str, row)) for row in index] if index.nlevels > 1 else list(index))
    return model, (dim,)


def _labels(column: Any) -> Any:
    """The index of a Series, the coordinates of a DataArray, or None."""
    if isinstance(column, xr.DataArray) and column.ndim == 1:
        return column.indexes.get(column.dims[0])
    return column.index if isinstance(column, pd.Series) else None
