"""Tell whether a model and its data are as they were, so that what was derived from them still holds."""

import hashlib
import operator
import pickle
from typing import Any

import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

# What these compute is in their graphs. A user's own function may read anything, so it is never trusted.
_TRUSTED_PACKAGES = ("pymc", "pytensor")
_USERS_FUNCTIONS = ("CustomDistRV", "CustomSymbolicDistRV", "FromFunctionOp", "SimulatorRV")


class Snapshot:
    def __init__(self, model: pm.Model) -> None:
        self._model = model
        self._statements = _statements(model)
        roots = [*model.named_vars.values(), *model.value_vars, *model.rvs_to_values.values()]
        variables = _reached([*roots, *model.dim_lengths.values()])
        transforms = [transform for transform in model.rvs_to_transforms.values() if transform is not None]
        self._trusted = all(map(_trusted, [*transforms, *[v.owner.op for v in variables if v.owner]]))
        self._data = [
            variable
            for variable in variables
            if isinstance(variable, SharedVariable | Constant) and not isinstance(variable.type, RandomType)
        ]
        self._digest = self._digest_now() if self._trusted else b""

    def matches(self, model: pm.Model) -> bool:
        if not (self._trusted and model is self._model):
            return False
        statements = _statements(model)
        same = len(statements) == len(self._statements) and all(
            map(operator.is_, statements, self._statements)
        )
        return same and self._digest_now() == self._digest

    def _digest_now(self) -> bytes:
        """Constants count too, since they share their memory with the user's arrays."""
        model = self._model
        values = [v.data if isinstance(v, Constant) else v.get_value(borrow=True) for v in self._data]
        starts = list(model.rvs_to_initial_values.values())
        content = values, starts, dict(model.coords), dict(model.named_vars_to_dims)
        return hashlib.sha256(pickle.dumps(content, protocol=5)).digest()


def _statements(model: pm.Model) -> list[Any]:
    mappings = model.named_vars, model.rvs_to_values, model.rvs_to_transforms
    return [value for mapping in mappings for value in mapping.values()]


def _reached(roots: list[Any]) -> list[Any]:
    """All the variables that these are computed from, those in the bodies of loops included."""
    variables = list(ancestors(roots))
    nested = {v.owner.op for v in variables if v.owner and isinstance(v.owner.op, HasInnerGraph)}
    return variables + [variable for op in nested for variable in _reached(op.inner_outputs)]


def _trusted(part: Any) -> bool:
    classes = type(part).__mro__
    users_own = any(kind.__name__ in _USERS_FUNCTIONS for kind in classes)
    return not users_own and classes[0].__module__.partition(".")[0] in _TRUSTED_PACKAGES
