"""Draws in any accepted form, as labelled arrays, and ArviZ's diagnostics of single elements."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

DIAGNOSTICS = ("r_hat", "ess_bulk", "ess_tail", "mcse_mean")
MIN_DRAWS = 8  # per chain: ArviZ needs four in each half


def as_arrays(draws: Any, role: str = "draws") -> dict[str, xr.DataArray]:
    """Each variable with the dimensions (chain, draw, ...)."""
    if isinstance(draws, xr.DataTree):
        if "posterior" not in draws.children and not draws.data_vars:
            raise ValueError(f"the {role} have no posterior group")
        draws = draws.children.get("posterior", draws).to_dataset()
    if not isinstance(draws, Mapping):
        raise ValueError(
            f"the {role} must be a DataTree or a dict from names to arrays, not {type(draws).__name__}"
        )
    return {str(name): _as_array(f"the {role} of {name!r}", values) for name, values in draws.items()}


def _as_array(subject: str, values: Any) -> xr.DataArray:
    if isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims):
        array = values.transpose("chain", "draw", ...)
    else:
        values = np.asarray(values)
        if values.ndim == 0:
            raise ValueError(f"{subject} must be an array of shape (chain, draw, ...)")
        values = np.atleast_2d(values)
        array = xr.DataArray(values, dims=("chain", "draw", *(f"dim_{i}" for i in range(values.ndim - 2))))
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{subject} must be real numbers")
    if 0 in array.shape[:2]:
        raise ValueError(f"{subject} are empty")
    return array


def in_order_of(array: xr.DataArray, other: xr.DataArray) -> xr.DataArray:
    """`array` with its elements in the order of `other`, where both carry the same labels."""
    if set(array.dims) == set(other.dims):
        array = array.transpose(*other.dims)
    for dim in set(array.indexes) & set(other.indexes) - {"chain", "draw"}:
        mine, theirs = array.indexes[dim], other.indexes[dim]
        if not mine.equals(theirs) and mine.is_unique and set(mine) == set(theirs):
            array = array.sel({dim: theirs})
    return array


def element_labels(name: str, array: xr.DataArray) -> list[str]:
    """Names such as p[Clemente], in the order of `flatten`."""
    if array.ndim == 2:
        return [name]
    axes = [map(str, array.get_index(dim)) for dim in array.dims[2:]]
    return [f"{name}[{', '.join(labels)}]" for labels in itertools.product(*axes)]


def flatten(array: xr.DataArray) -> np.ndarray:
    """The values as (chain, draw, element)."""
    return array.to_numpy().reshape(*array.shape[:2], -1)


def element_draws(array: xr.DataArray, position: int) -> np.ndarray:
    """The (chain, draw) values of one element."""
    index: Any = (..., *np.unravel_index(position, array.shape[2:]))
    return array.to_numpy()[index]


def diagnose(elements: Sequence[np.ndarray]) -> pd.DataFrame:
    """ArviZ's diagnostics, a row for each (chain, draw) array."""
    return pd.DataFrame([_diagnose(chains.astype(float)) for chains in elements], columns=DIAGNOSTICS)


def _range(chains: np.ndarray) -> float:
    """What to divide by, as ArviZ takes a range below 1e-15 for constant; 0 if there is no telling."""
    # ArviZ credits a constant chain with full ESS and no error.
    usable = chains.shape[1] >= MIN_DRAWS and np.isfinite(chains).all()
    return float(np.ptp(chains.astype(float))) if usable else 0.0


def r_hat(chains: np.ndarray) -> float:
    """ArviZ's R-hat; of its two halves, for a single chain."""
    if not (scale := _range(chains)):
        return np.nan
    several = chains if len(chains) > 1 else chains[:, : chains.shape[1] // 2 * 2].reshape(2, -1)
    with np.errstate(all="ignore"):
        return float(array_stats.rhat(several / scale))


def _diagnose(chains: np.ndarray) -> tuple[float, ...]:
    if not (scale := _range(chains)):
        return (np.nan,) * len(DIAGNOSTICS)
    chains = chains / scale
    with np.errstate(all="ignore"):
        return (
            r_hat(chains),
            float(array_stats.ess(chains, method="bulk")),
            float(array_stats.ess(chains, method="tail", prob=(0.05, 0.95))),
            float(array_stats.mcse(chains, method="mean")) * scale,
        )
