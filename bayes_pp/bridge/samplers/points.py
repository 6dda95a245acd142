"""Convert between PyMC's points, which hold transformed values, and values on the variables' own scale."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from bayes_pp.bridge.density import as_plain, interpreted, like, lowered

type Point = dict[str, np.ndarray]
type Conversion = Callable[[Mapping[str, Any]], Point]


def to_constrained(model: pm.Model, names: Sequence[str] | None = None, *, compiled: bool) -> Conversion:
    """The map from a point to the values of these variables or Deterministics; by default the free variables.

    Compiling takes about a second, and pays where every draw of a long run is converted.
    """
    names = [rv.name for rv in model.free_RVs] if names is None else list(names)
    outputs = model.replace_rvs_by_values([model[name] for name in names])
    if set(outputs) <= set(model.value_vars):
        return lambda point: {name: np.array(point[name]) for name in names}

    inputs = [as_plain(value).type() for value in model.value_vars]
    stand_ins = {value: like(value, tensor) for value, tensor in zip(model.value_vars, inputs, strict=True)}
    outputs = [as_plain(output) for output in clone_replace(outputs, stand_ins)]
    if compiled:
        function = pytensor.function(inputs, outputs, on_unused_input="ignore")
    else:
        function = interpreted(inputs, lowered(outputs))
    keys = [value.name for value in model.value_vars]

    def convert(point: Mapping[str, Any]) -> Point:
        values = function(*[point[key] for key in keys])
        return {name: np.array(value) for name, value in zip(names, values, strict=True)}

    return convert


def to_transformed(model: pm.Model, updated: Sequence[str]) -> Conversion:
    """The map from the values of all free variables to the entries of a point that change with `updated`.

    A transform may read other variables, so one that stays put can get a new transformed value.
    """
    stand_ins = {rv: rv.type() for rv in model.free_RVs}
    images = clone_replace([_forward(model, rv) for rv in model.free_RVs], stand_ins)
    moved = {stand_ins[model[name]] for name in updated}
    outputs = {
        model.rvs_to_values[rv].name: image
        for rv, image in zip(model.free_RVs, images, strict=True)
        if not moved.isdisjoint(ancestors([image]))
    }
    function = pytensor.function(list(stand_ins.values()), list(outputs.values()), on_unused_input="ignore")
    names = [rv.name for rv in model.free_RVs]
    return lambda values: dict(zip(outputs, function(*[values[name] for name in names]), strict=True))


def _forward(model: pm.Model, rv: Any) -> Any:
    transform = model.rvs_to_transforms[rv]
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)
