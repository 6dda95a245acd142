"""Draws in any accepted form, as labelled arrays, and ArviZ's diagnostics of single elements."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy import special

from bayes_pp.graph.labels import by_label

DIAGNOSTICS = ("r_hat", "ess_bulk", "ess_tail", "mcse_mean")
MIN_DRAWS = 8  # per chain: ArviZ needs four in each half

type Arrays = dict[str, xr.DataArray]  # each with the dimensions (chain, draw, ...)


def as_arrays(draws: Any, role: str = "draws") -> Arrays:
    """Each variable with the dimensions (chain, draw, ...)."""
    if isinstance(draws, xr.DataTree):
        if "posterior" not in draws.children and not draws.data_vars:
            raise ValueError(f"the {role} have no posterior group")
        draws = draws.children.get("posterior", draws).to_dataset()
    if not isinstance(draws, Mapping):
        raise ValueError(
            f"the {role} must be a DataTree or a dict from names to arrays, not {type(draws).__name__}"
        )
    if isinstance(draws, xr.Dataset):  # where a variable named `chain` or `draw` is kept as a coordinate
        drawn = [name for name, values in draws.coords.items() if {"chain", "draw"} <= set(values.dims)]
        draws = {name: draws[name].drop_vars(drawn) for name in [*draws.data_vars, *drawn]}
    return {str(name): _as_array(f"the {role} of {name!r}", values) for name, values in draws.items()}


def _as_array(subject: str, values: Any) -> xr.DataArray:
    if isinstance(values, xr.DataArray) and "sample" in values.dims:  # as from `az.extract`
        stacked = isinstance(values.indexes.get("sample"), pd.MultiIndex)
        values = values.unstack("sample") if stacked else values.rename(sample="draw")
    if isinstance(values, xr.DataArray) and "draw" in values.dims:
        array = values if "chain" in values.dims else values.expand_dims("chain")
        array = array.transpose("chain", "draw", ...)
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


def element_axes(array: xr.DataArray) -> list[pd.Index]:
    """The labels along each dimension after (chain, draw)."""
    return [array.get_index(dim) for dim in array.dims[2:]]


def in_order(array: xr.DataArray, axes: Sequence[pd.Index], subject: str) -> xr.DataArray:
    """The draws with their elements matched by label to `axes`. `subject` is what an error calls them."""
    shape = tuple(map(len, axes))
    values = array.to_numpy()
    if array.ndim - 2 == len(axes):
        values = by_label(array, [array.get_index("chain"), array.get_index("draw"), *axes], subject)
    if values.shape[2:] != shape:
        raise ValueError(f"{subject} have shape {array.shape[2:]} after (chain, draw), instead of {shape}")
    dims = ("chain", "draw", *(axis.name for axis in axes))
    return xr.DataArray(values, dims=dims, coords={axis.name: axis for axis in axes})


def evenly_spaced(size: int, most: int) -> np.ndarray:
    """At most so many of the positions below `size`, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def flatten(array: xr.DataArray) -> np.ndarray:
    """The values as (chain, draw, element)."""
    return array.to_numpy().reshape(*array.shape[:2], -1)


def element_draws(array: xr.DataArray, position: int) -> np.ndarray:
    """The (chain, draw) values of one element."""
    index: Any = (..., *np.unravel_index(position, array.shape[2:]))
    return array.to_numpy()[index]


def r_hat_limit(elements: int) -> float:
    """1.01 for one element, widened so that the worst of many passes as often as one does.

    R-hat less 1 is about proportional to a chi-squared variable, with 7 degrees of freedom for four split
    chains. One element at an ESS of 1,000 exceeds 1.01 with probability 0.015.
    """
    df, chance = 7, 0.015
    return 1 + 0.01 * special.chdtri(df, chance / elements) / special.chdtri(df, chance)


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
