"""Our updates as a step method of `pm.sample`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.bridge.samplers.points import to_plain, to_transformed
from bayes_pp.conjugacy.collapse import candidates

from .transition import Transition


class GibbsStep(BlockedStep):
    """Gibbs updates inside `pm.sample`, which gives the remaining variables to NUTS.

        with model:
            pm.sample(step=bp.GibbsStep())

    Without `vars` it takes every variable whose conditional is conjugate or finite.
    """

    name = "gibbs"
    stats_dtypes_shapes: dict[str, Any] = {}

    def __new__(cls, *args: Any, **kwargs: Any) -> "GibbsStep":
        return object.__new__(cls)  # PyMC's own would insist on choosing the variables

    def __init__(self, vars: Sequence[Any] | None = None, model: pm.Model | None = None) -> None:
        self.model = pm.modelcontext(model)
        if vars is None:
            self.names = [v.name for law in candidates(read_model(self.model)) for v in law.variables]
        else:
            listed = vars if isinstance(vars, Sequence) else [vars]
            self.names = [self.model.values_to_rvs.get(x, x).name for x in listed]
        if strangers := set(self.names) - {rv.name for rv in self.model.free_RVs}:
            raise ValueError(f"{', '.join(sorted(strangers))} is not a free variable of the model")
        if not self.names:
            raise ValueError(
                "no variable has a conjugate or finite conditional; name the ones to update in vars"
            )
        self.vars = [self.model.rvs_to_values[self.model[name]] for name in self.names]
        self.stats_dtypes: list[dict[str, Any]] = [{}]
        self._to_plain = to_plain(self.model, compiled=True)
        self._to_transformed = to_transformed(self.model, self.names)
        self.setup_chain(np.random.default_rng(), 0, 0)

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_transition": None}  # machine addresses mean nothing in another process

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        self.rng, self._tune = rng, tune
        self._transition: Transition | None = None

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        if self._transition is None:
            seed = np.random.SeedSequence(self.rng.integers(2**63, size=2).tolist())
            self._transition = Transition(read_model(self.model), self.names, self._tune, seed)
        values = self._to_plain(point)
        new = self._transition({name: value.reshape(-1) for name, value in values.items()})
        values |= {name: x.reshape(values[name].shape).astype(values[name].dtype) for name, x in new.items()}
        return point | self._to_transformed(values), [{}]
