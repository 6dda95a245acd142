"""New groups under the prior of those that were fitted, from their data or from a model of them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_pp.bridge.reading.validate import refuse_unless
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate, Contribution, totals
from bayes_pp.expr.algebra import lift
from bayes_pp.expr.rows import take
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.frames import as_pandas
from bayes_pp.graph.labels import axes_of, by_label
from bayes_pp.graph.rows_by_label import matched

from .families import NewData
from .groups import Groups, Quantity
from .hierarchy import Hierarchy
from .roles import with_effects

NEW_DATA = "\0new"  # the origin of their contributions, which no variable can be called


def groups_of_model(hierarchy: Hierarchy, graph: Graph) -> Groups:
    """The groups of another graph, which has the same hyperparameters."""
    graph = with_effects(graph)
    for hyperparameter in hierarchy.surface.graph.variables.values():
        graph = _in_fitted_order(graph, hyperparameter, hierarchy.graph)
    fitted = hierarchy.groups
    if fitted.law.variable.name not in graph.variables or fitted.name not in graph.outputs:
        raise ValueError(f"the new model must have the groups' variable `{fitted.name}`")
    return Groups.of(graph, fitted.law.variable.name, fitted.name)


def groups_of_data(fitted: Groups, values: Any, sizes: Any) -> Groups:
    """Groups with these values and sizes. The fitted ones must all have the same prior."""
    if fitted.family.totals is None:
        raise ValueError("give the new groups as a model")
    variable, family = fitted.law.variable, fitted.law.family
    old_axes = fitted.axes()
    classes = old_axes[len(old_axes) - family.event_ndim :]
    labels, y = _labelled_values(values, classes)

    # Each new group takes the prior of the first fitted one.
    first = np.arange(y.size) % math.prod(y.shape[1:])
    quantity = Quantity(
        fitted.name, take(fitted.quantity.offset, first), take(fitted.quantity.multiple, first)
    )
    n = _sizes(sizes, labels, fitted.family.sizes)
    added = fitted.family.totals(NewData(y, n, quantity.offset, quantity.multiple))
    contributions = (
        *[replace(c, total=take(c.total, first)) for c in fitted.prior.contributions],
        *[Contribution(NEW_DATA, statistic, lift(total)) for statistic, total in added.items()],
    )
    variable = replace(variable, unknown=replace(variable.unknown, size=y.size), shape=y.shape)
    parameters = family.parameters(variable, *totals(family, contributions))
    return Groups(
        quantity, Conjugate(variable, family, parameters, contributions, ()), lambda: [labels, *classes]
    )


def _in_fitted_order(graph: Graph, fitted: Variable, fitted_graph: Graph) -> Graph:
    """The graph, reading each element of a hyperparameter from the fitted one that has its label."""
    name, shape = fitted.name, fitted.shape
    if name not in graph.variables or graph.variables[name].shape != shape:
        raise ValueError(f"the new model must have the hyperparameter `{name}`, in the shape {shape}")
    if not shape:
        return graph
    positions = xr.DataArray(np.arange(fitted.size).reshape(shape), axes_of(fitted_graph, name, shape))
    order = by_label(positions, axes_of(graph, name, shape), f"the new model's `{name}`").ravel()
    reordered = graph.substituted({name: take(graph.variables[name].elements, order)})
    return replace(reordered, variables=graph.variables)


def _labelled_values(values: Any, classes: list[pd.Index]) -> tuple[pd.Index, np.ndarray]:
    """The new groups' labels, and their values with any classes in the fitted order."""
    values = values.to_pandas() if isinstance(values, xr.DataArray) and values.ndim else as_pandas(values)
    if classes and isinstance(values, pd.Series):  # the counts of one group
        values = values.to_frame().T
    y = np.array(values, dtype=float, ndmin=1 + len(classes))
    event = tuple(map(len, classes))
    if y.shape[1:] != event or not y.size:
        wanted = ", ".join(map(str, ("groups", *event)))
        raise ValueError(f"the new values must have shape ({wanted}), not {y.shape}")
    if isinstance(values, pd.DataFrame):
        y = y[:, by_label(pd.Series(range(y.shape[1]), values.columns), classes, "the new counts")]
    refuse_unless(np.isfinite(y), y, "a new value", "finite")
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else pd.RangeIndex(len(y)), y


def _sizes(sizes: Any, labels: pd.Index, meaning: str | None) -> np.ndarray:
    if meaning is None:
        return np.ones(len(labels))
    if sizes is None or np.shape(sizes) not in ((), labels.shape):
        raise ValueError(f"give the new groups' {meaning} too, one for all or one for each")
    return np.broadcast_to(matched(sizes, labels, f"the new {meaning}").astype(float), labels.shape)
