"""Read a fit that the user already has, and refuse one that belongs to another model or to other data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayes_pp.checks.compare.marginal.quantiles import precision
from bayes_pp.display.names import named
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.labels import axes_of, by_label, draws_tree

from .draws import Arrays, as_arrays, evenly_spaced, flatten, in_order

SINGLE_PRECISION = 1e-6  # relative: a sampler may have stored the data as float32
MARKS = 5  # elements of each variable, which are enough to tell draws apart
UNDERFLOW = 1e-30


def opened(fit: Any) -> Any:
    """The contents of a NetCDF file, if `fit` is a path; otherwise `fit` itself."""
    if not isinstance(fit, str | os.PathLike):
        return fit
    try:
        return xr.load_datatree(fit, engine="h5netcdf")
    except (FileNotFoundError, PermissionError):
        raise
    except OSError as error:
        raise ValueError(f"{fit} is not a NetCDF file, or is damaged") from error


def read_fit(fit: Any, graph: Graph, var_names: Sequence[str] | str | None = None) -> xr.DataTree:
    """The fit as a DataTree whose elements are in the model's order.

    Without `var_names`, the fit has to hold every free variable.
    """
    draws = as_arrays(fit)
    groups = (
        {name: node.to_dataset() for name, node in fit.children.items()} if hasattr(fit, "children") else {}
    )
    if not var_names:
        _require_free_variables(draws, graph)
    try:
        for name in draws.keys() & graph.outputs.keys():
            axes = axes_of(graph, name, graph.outputs[name].shape)
            draws[name] = in_order(draws[name], axes, f"the draws of {name!r}")
        _require_same_observations(groups.get("observed_data", {}), graph)
        _require_same_values(groups.get("constant_data", {}), graph.constant_data, graph)
    except ValueError as error:
        raise ValueError(f"This fit belongs to another model or to other data: {error}") from error
    if len({array.shape[:2] for array in draws.values()}) > 1:
        raise ValueError("every variable of a fit must have the same chains and the same number of draws")
    arrays = {name: array.to_numpy() for name, array in _with_repeats_together(draws, graph).items()}
    posterior = draws_tree(graph, arrays)["posterior"].to_dataset()
    attrs = groups["posterior"].attrs if "posterior" in groups else {}
    return xr.DataTree.from_dict(groups | {"posterior": posterior.assign_attrs(attrs)})


def _require_free_variables(draws: Arrays, graph: Graph) -> None:
    if missing := [name for name, variable in graph.variables.items() if variable.size and name not in draws]:
        raise ValueError(
            f"This fit belongs to another model: it lacks {named(missing)}, and holds "
            f"{named(draws)}. If it is of the same model written another way, record what it lacks as "
            "a pm.Deterministic, or give compare the var_names to judge."
        )


def _require_same_observations(stored: Mapping[Any, xr.DataArray], graph: Graph) -> None:
    observed = graph.observed_data
    _require_same_values(stored, observed, graph)
    for name in observed.keys() - stored.keys() if stored else ():
        if not any(_same(array.to_numpy(), observed[name]) for array in stored.values()):
            raise ValueError(
                f"the model observes `{name}`, but the fit's observed_data, {named(stored)}, hold no "
                "such values. If they are the same data in another form, pass fit.posterior alone."
            )


def _require_same_values(
    stored: Mapping[Any, xr.DataArray], data: Mapping[str, np.ndarray], graph: Graph
) -> None:
    for name, values in data.items():
        if name not in stored:
            continue
        found = stored[name].to_numpy()
        if found.ndim == values.ndim:
            found = by_label(stored[name], axes_of(graph, name, values.shape), f"the fit's `{name}`")
        if found.size != values.size:
            raise ValueError(f"`{name}` has shape {found.shape} in the fit, but {values.shape} in the model")
        if not _same(found, values):
            raise ValueError(f"the values of `{name}` in the fit differ from those in the model")


def _same(found: np.ndarray, values: np.ndarray) -> bool:
    if found.size != values.size or found.dtype.kind not in "biuf":
        return False
    return bool(np.allclose(found.ravel(), values.ravel(), rtol=SINGLE_PRECISION, atol=0, equal_nan=True))


def _with_repeats_together(draws: Arrays, graph: Graph) -> Arrays:
    """Move each repeat of a draw next to its first copy, where the tests take it for no new information.

    Resampling, as in Pathfinder and SMC, scatters copies among draws that look independent. A Markov chain is
    left as it is, since continuous variables that have moved never return.
    """
    continuous = [v for name, v in graph.variables.items() if name in draws and v.size and not v.discrete]
    if not continuous:
        return draws
    marks = np.concatenate(
        [_marks(variable, flatten(draws[variable.name])) for variable in continuous], axis=-1
    )
    first_copies = np.stack([_first_copies(chain) for chain in marks])
    if (np.diff(first_copies) >= 0).all():
        return draws
    order = np.argsort(first_copies, kind="stable")
    chains = np.arange(len(order))[:, None]
    return {name: array.copy(data=array.to_numpy()[chains, order]) for name, array in draws.items()}


def _marks(variable: Variable, draws: np.ndarray) -> np.ndarray:
    """A few elements by which to know a draw again; NaN at a bound, where different draws can coincide."""
    chosen = evenly_spaced(variable.size, MARKS)
    lower, upper = (full(end, variable.size)[chosen] for end in (variable.lower, variable.upper))
    values = draws[..., chosen].astype(float)
    margin = np.sqrt(precision(draws).eps)
    at_bound = np.isclose(values, lower, margin, UNDERFLOW) | np.isclose(values, upper, margin, UNDERFLOW)
    return np.where(at_bound, np.nan, values)


def _first_copies(marks: np.ndarray) -> np.ndarray:
    """For each draw of a chain, the position of the first one with the same marks, if it has any."""
    first: dict[bytes, int] = {}
    known = ~np.isnan(marks).all(axis=1)
    return np.array([first.setdefault(row.tobytes(), i) if known[i] else i for i, row in enumerate(marks)])
