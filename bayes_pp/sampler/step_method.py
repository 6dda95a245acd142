"""Our updates as a step method of `pm.sample`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.bridge.samplers.outside_step import OutsideStep, names_of
from bayes_pp.conjugacy.collapse import candidates

from .transition import Transition


class GibbsStep(OutsideStep):
    """Gibbs updates inside `pm.sample`, which gives the remaining variables to NUTS.

        with model:
            pm.sample(step=bp.GibbsStep())

    Without `vars` it takes every variable whose conditional is conjugate or finite.
    """

    name = "gibbs"

    def __init__(self, vars: Sequence[Any] | None = None, model: pm.Model | None = None) -> None:
        model = pm.modelcontext(model)
        if vars is None:
            names = [name for law in candidates(read_model(model)) for name in law.names]
        else:
            names = names_of(model, vars)
        if not names:
            raise ValueError(
                "no variable has a conjugate or finite conditional; name the ones to update in vars"
            )
        super().__init__(model, names)

    def new_update(self, rng: np.random.Generator, tune: int) -> Transition:
        seed = np.random.SeedSequence(rng.integers(2**63, size=2).tolist())
        return Transition(read_model(self.model), self.names, tune, seed)
