"""A step method for `pm.sample` whose update is made outside PyMC, on plain values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from .points import to_constrained, to_transformed

# From the flat values of all free variables to new ones for some of them.
type Update = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]


def names_of(model: pm.Model, variables: Sequence[Any] | Any) -> list[str]:
    """The names of one or more free variables, each given as itself or as its value variable."""
    listed = variables if isinstance(variables, Sequence) else [variables]
    names = [model.values_to_rvs.get(variable, variable).name for variable in listed]
    if strangers := set(names) - {rv.name for rv in model.free_RVs}:
        raise ValueError(f"{', '.join(sorted(strangers))} is not a free variable of the model")
    return names


class OutsideStep(BlockedStep):
    """A subclass supplies `new_update`, which is called in each chain's own process."""

    stats_dtypes_shapes: dict[str, Any] = {}

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        return object.__new__(cls)  # PyMC's own would insist on choosing the variables

    def __init__(self, model: pm.Model, names: list[str]) -> None:
        self.model = model
        self.names = names
        self.vars = [model.rvs_to_values[model[name]] for name in names]
        self.stats_dtypes: list[dict[str, Any]] = [{}]
        self._to_plain = to_constrained(model, compiled=True)
        self._to_transformed = to_transformed(model, names)
        self.setup_chain(np.random.default_rng(), 0, 0)

    def new_update(self, rng: np.random.Generator, tune: int) -> Update:
        raise NotImplementedError

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_update": None}  # machine addresses mean nothing in another process

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        self.rng = rng
        self._tune = tune
        self._update: Update | None = None

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        if self._update is None:
            self._update = self.new_update(self.rng, self._tune)
        values = self._to_plain(point)
        new = self._update({name: value.reshape(-1) for name, value in values.items()})
        values |= {name: x.reshape(values[name].shape).astype(values[name].dtype) for name, x in new.items()}
        return point | self._to_transformed(values), [{}]
