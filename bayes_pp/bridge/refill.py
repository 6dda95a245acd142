"""Copy a PyMC model with other data, in any number of rows, and find out which statements read which data."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import constant_fold
from pytensor.compile import SharedVariable, ViewOp
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import Cast
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Shape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayes_pp.bridge.reading.read import data_of
from bayes_pp.bridge.reading.translate import leaf_value

from .density import as_plain, like, lowered


@dataclass(frozen=True)
class Contents:
    """What `pm.set_data` can change in a model, and new values for its observed variables.

    Attributes:
        values: of each `pm.Data`, and of those observed variables whose data are replaced.
        coords: the labels of each dimension, or None where it has none.
        lengths: of each dimension.
    """

    values: Mapping[str, np.ndarray]
    coords: Mapping[str, Any]
    lengths: Mapping[str, int]

    @classmethod
    def of(cls, model: pm.Model) -> Contents:
        lengths = {
            dim: np.asarray(leaf_value(x)).item() for dim, x in model.dim_lengths.items() if x.owner is None
        }
        return cls(data_of(model), {dim: model.coords.get(dim) for dim in lengths}, lengths)


def refilled(model: pm.Model, contents: Contents) -> pm.Model:
    """A new model with the same statements. Raises ValueError if the contents do not fit them."""
    new = pm.Model(model=None)
    copies: dict[Any, Any] = {}
    for dim, length in model.dim_lengths.items():
        if dim in contents.lengths:
            new.add_coord(dim, contents.coords[dim], length=contents.lengths[dim])
            if isinstance(length, SharedVariable):
                copies[length] = _like_leaf(length, np.array(contents.lengths[dim]))
        else:
            new.add_coord(dim, model.coords.get(dim), length=length)
    for name, variable in model.named_vars.items():
        try:
            _add(new, model, variable, contents.values.get(name), copies)
        except (ValueError, TypeError, NotImplementedError, AssertionError) as error:
            shapes = ", ".join(f"`{key}` {x.shape}" for key, x in contents.values.items())
            raise ValueError(f"`{name}` does not fit data of these shapes: {shapes}. {error}") from error
    return new


def _add(
    new: pm.Model, model: pm.Model, variable: Any, values: np.ndarray | None, copies: dict[Any, Any]
) -> None:
    """Add a copy of one of the model's named variables, after the copies of all that it reads."""
    name = variable.name
    dims = model.named_vars_to_dims.get(name)
    is_data = variable in model.data_vars
    copy = _like_leaf(variable, values) if is_data and values is not None else _copied(variable, copies)
    if variable in model.observed_RVs:
        data = _copied(model.rvs_to_values[variable], copies) if values is None else pt.constant(values)
        copy = _sized_for(copy, data, resize=values is not None)
        data = data if values is None or copy is as_plain(copy) else like(copy, data)
        new.observed_RVs.append(copy)
        new.create_value_var(copy, transform=None, default_transform=None, value_var=data.astype(copy.dtype))
    elif variable in model.free_RVs:
        copy.name = name
        new.free_RVs.append(copy)
        new.create_value_var(copy, transform=model.rvs_to_transforms[variable], default_transform=None)
        new.set_initval(copy, None)
    elif variable in model.potentials:
        new.potentials.append(copy)
    elif variable in model.deterministics:
        new.deterministics.append(copy)
    elif is_data:
        new.data_vars.append(copy)
    copy.name = name
    new.add_named_variable(copy, dims=dims if dims and len(dims) == copy.ndim else None)
    copies[variable] = copy


def _like_leaf(leaf: Any, values: np.ndarray) -> Any:
    """A shared variable or a constant, like another one but for its values. No value is rounded."""
    exact = np.array_equal(values.astype(leaf.dtype), values)
    kind = leaf.type if exact else leaf.type.clone(dtype="float64")
    values = values.astype(kind.dtype)
    if isinstance(leaf, SharedVariable):
        return type(leaf)(type=kind, value=values, strict=False)
    return type(leaf)(kind, values)


def _copied(variable: Any, copies: dict[Any, Any]) -> Any:
    for node in toposort([variable], blockers=list(copies)):
        if not all(output in copies for output in node.outputs):
            copy = node.clone_with_new_inputs([copies.get(x, x) for x in node.inputs], strict=False)
            copies.update(zip(node.outputs, copy.outputs, strict=True))
    return copies.get(variable, variable)


def _shape_of(variable: Any) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return tuple(variable.type.shape)
    return tuple(map(int, constant_fold(tuple(lowered([variable])[0].shape))))


def _sized_for(rv: Any, data: Any, resize: bool) -> Any:
    """An observed variable for some data. Raises ValueError if its density would count a datum repeatedly."""
    if rv is not as_plain(rv) or isinstance(rv.owner.op, PartialObservedRV):
        return rv
    shape = _shape_of(data)
    batch_shape = shape[: len(shape) - rv.owner.op.ndim_supp]
    if resize:
        rv = change_dist_size(rv, batch_shape)
    if 1 in shape:  # other lengths cannot broadcast, so reading the model finds any mismatch
        counted = _shape_of(pm.logp(rv, data.astype(rv.dtype), warn_rvs=False))
        if counted != batch_shape:
            raise ValueError(f"its data would have shape {shape}, but its parameters have shape {counted}")
    return rv


@dataclass(frozen=True)
class Readers:
    """Which `pm.Data` and observed variables each of a model's named variables reads directly.

    Attributes:
        reads: by the name of a variable, Deterministic or Potential.
        observed_from: for each observed variable, the `pm.Data` from which its own values are computed.
        containers: for each observed variable whose values are simply one `pm.Data`, the name of that.
    """

    reads: Mapping[str, frozenset[str]]
    observed_from: Mapping[str, frozenset[str]]
    containers: Mapping[str, str]
    deterministics: frozenset[str]

    @classmethod
    def of(cls, model: pm.Model) -> Readers:
        sources = {*model.data_vars, *model.observed_RVs}

        def read_by(variables: list[Any]) -> frozenset[str]:
            return frozenset(x.name for x in ancestors(variables, blockers=model.basic_RVs) if x in sources)

        statements = (*model.basic_RVs, *model.potentials, *model.deterministics)
        values = {rv.name: _without_cast(model.rvs_to_values[rv]) for rv in model.observed_RVs}
        return cls(
            {x.name: read_by(x.owner.inputs if x.owner else []) for x in statements},
            {name: read_by([value]) for name, value in values.items()},
            {name: value.name for name, value in values.items() if value in model.data_vars},
            frozenset(x.name for x in model.deterministics),
        )


def _without_cast(variable: Any) -> Any:
    is_cast = variable.owner and isinstance(getattr(variable.owner.op, "scalar_op", None), Cast)
    return variable.owner.inputs[0] if is_cast else variable


def has_missing_values(model: pm.Model, name: str) -> bool:
    """Whether this is the observed part of a variable that PyMC has split, to impute the other part."""
    return name.endswith("_observed") and f"{name.removesuffix('_observed')}_unobserved" in model.named_vars


def links_its_rows(model: pm.Model, name: str, containers: Collection[str]) -> bool:
    """Whether one row of an observed variable may depend on other rows of it, or of some `pm.Data`."""
    rv = model[name]
    op = rv.owner.op
    one_event = as_plain(rv) is rv and rv.ndim == op.ndim_supp > 0
    if one_event and type(op).__module__ == pm.distributions.timeseries.__name__:
        return True
    by_row = {model[container] for container in containers if model[container].ndim}
    blockers = [x for x in model.basic_RVs if x is not rv]
    for node in toposort([rv, model.rvs_to_values[rv]], blockers=blockers):
        reading = [x in by_row for x in node.inputs]
        if not any(reading) or isinstance(node.op, Shape):
            continue
        if one_event if node is rv.owner else not _acts_row_by_row(node, reading):
            return True
        by_row.update(node.outputs)
    return False


def _acts_row_by_row(node: Any, reading: list[bool]) -> bool:
    if isinstance(node.op, AdvancedSubtensor):
        return not reading[0]
    if isinstance(getattr(node.op, "core_op", node.op), pt.math.Dot):
        return not reading[1] and node.inputs[0].type.shape[-2:-1] != (1,)
    return isinstance(node.op, Elemwise | DimShuffle | SpecifyShape | ViewOp)
