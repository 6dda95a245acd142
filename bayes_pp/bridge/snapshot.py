"""Tell whether a model and its data are as they were, so that what was derived from them still holds."""

import hashlib
import operator
import pickle
from collections.abc import Iterator
from typing import Any

import pymc as pm
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.simulator import SimulatorRV
from pymc.distributions.timeseries import EulerMaruyamaRV
from pymc.ode import DifferentialEquation
from pytensor.compile.ops import FromFunctionOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

# What these compute is in their graphs. A user's own function may read anything, so it is never trusted.
TRUSTED_PACKAGES = ("pymc", "pytensor")
CALLING_A_USERS_FUNCTION = (
    CustomDistRV,
    CustomSymbolicDistRV,
    SimulatorRV,
    EulerMaruyamaRV,
    DifferentialEquation,
    FromFunctionOp,
)


class Snapshot:
    """It does not keep the model alive."""

    def __init__(self, model: pm.Model) -> None:
        self._parts = _parts(model)
        roots = [*model.named_vars.values(), *model.rvs_to_values.values(), *model.dim_lengths.values()]
        variables = _reached(roots)
        transforms = [link for _, link in _transforms(model)]
        self._trusted = all(map(_is_trusted, [*transforms, *[v.owner.op for v in variables if v.owner]]))
        self._data = _leaves(variables)
        self._digest = self._digest_now(model) if self._trusted else b""

    def matches(self, model: pm.Model) -> bool:
        parts = _parts(model)
        same = len(parts) == len(self._parts) and all(map(operator.is_, parts, self._parts))
        return self._trusted and same and self._digest_now(model) == self._digest

    def _digest_now(self, model: pm.Model) -> bytes:
        """Constants count too, since they share their memory with the user's arrays."""
        # The ends of an interval come from a function, so they are asked for again.
        ends = [end for rv, link in _transforms(model) for end in _ends(rv, link)]
        leaves = self._data + _leaves(_reached([end for end in ends if isinstance(end, Variable)]))
        values = [v.data if isinstance(v, Constant) else v.get_value(borrow=True) for v in leaves]
        numbers = [x for x in (*ends, *model.rvs_to_initial_values.values()) if not isinstance(x, Variable)]
        digest = hashlib.sha256()
        content = values, numbers, dict(model.named_vars_to_dims)
        digest.update(pickle.dumps(content, protocol=5, buffer_callback=lambda x: digest.update(x.raw())))
        return digest.digest()


def _parts(model: pm.Model) -> list[Any]:
    """The objects of which the model is made. None of them changes; a changed model has others."""
    mappings = model.named_vars, model.rvs_to_values, model.rvs_to_transforms, model.coords
    roles = model.free_RVs, model.observed_RVs, model.potentials, model.deterministics
    return [value for mapping in mappings for value in mapping.values()] + [
        x for role in roles for x in (*role, None)
    ]


def _transforms(model: pm.Model) -> Iterator[tuple[Any, Any]]:
    """Each variable with its transform, or with each link of a chain of them."""
    for rv, transform in model.rvs_to_transforms.items():
        if transform is not None:
            yield from ((rv, link) for link in getattr(transform, "transform_list", [transform]))


def _ends(rv: Any, transform: Any) -> list[Any]:
    if hasattr(transform, "args_fn"):
        return list(transform.args_fn(*rv.owner.inputs))
    return [getattr(transform, end, None) for end in ("lower", "upper")]


def _reached(roots: list[Any]) -> list[Any]:
    """All the variables that these are computed from, those in the bodies of loops included."""
    variables = list(ancestors(roots))
    nested = dict.fromkeys(v.owner.op for v in variables if v.owner and isinstance(v.owner.op, HasInnerGraph))
    return variables + [variable for op in nested for variable in _reached(op.inner_outputs)]


def _leaves(variables: list[Any]) -> list[Any]:
    return [
        v
        for v in variables
        if isinstance(v, SharedVariable | Constant) and not isinstance(v.type, RandomType)
    ]


def _is_trusted(part: Any) -> bool:
    inner = getattr(part, "scalar_op", None) or getattr(part, "core_op", None)
    is_theirs = type(part).__module__.partition(".")[0] in TRUSTED_PACKAGES
    return (
        is_theirs and not isinstance(part, CALLING_A_USERS_FUNCTION) and (inner is None or _is_trusted(inner))
    )
