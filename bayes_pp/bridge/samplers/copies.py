"""Copies of models and of step methods that can be changed without touching the user's."""

import io
import pickle
from typing import Any

import cloudpickle
import pymc as pm
import pytensor
from pytensor.compile import Function
from pytensor.graph import Variable

from bayes_pp.bridge.density import like, observed_data

from .points import Point

SLOT_PREFIX = "bayes_pp_observed_"


def private_copy(model: pm.Model) -> pm.Model:
    """A copy that shares no state with the model. (`Model.copy` refuses a model with initial values.)"""
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    vars(copy).pop("_cache", None)  # a frozen model remembers its graphs
    return copy


class SwappableData:
    """A copy of a model whose observed values can be replaced under a sampler that is already compiled."""

    def __init__(self, model: pm.Model) -> None:
        self.model = private_copy(model)
        self._slots = {}
        data = observed_data(self.model)
        for number, rv in enumerate(self.model.observed_RVs):
            values = data[rv.name].astype(rv.dtype)
            slot = pytensor.shared(values, name=f"{SLOT_PREFIX}{number}", shape=values.shape)
            self._slots[rv.name] = slot
            value = like(rv, slot)
            self.model.values_to_rvs.pop(self.model.rvs_to_values[rv], None)
            self.model.rvs_to_values[rv] = value
            self.model.values_to_rvs[value] = rv

    def observe(self, data: Point) -> None:
        for name, slot in self._slots.items():
            slot.set_value(data[name])


def is_slot(shared: Any) -> bool:
    """Whether this shared variable holds the observed values of a `SwappableData`."""
    return (shared.name or "").startswith(SLOT_PREFIX)


def copy_of_step(step: Any) -> Any:
    """A step with its own tuning and caches, which shares the model and the compiled functions."""
    shared: list[Any] = []

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, Function | Variable | pm.model.core.BaseModel | type):
                return None
            shared.append(part)
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return shared[position]

    buffer = io.BytesIO()
    Writer(buffer).dump(step)
    return Reader(io.BytesIO(buffer.getvalue())).load()
