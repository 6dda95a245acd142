"""The samplers that `calibrate` knows by name, each built once for all replicates."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.samplers.refit import NutpieRefit, StepRefit, nutpie_applies, step_class
from bayes_pp.bridge.simulate import Point

NAMED = ("gibbs", "nuts", "metropolis")
Refit = Callable[[Point, np.random.Generator, int, int], Point]  # (data, rng, draws, thin) -> draws


def sampler_name(sampler: Any) -> str:
    """What to call the sampler in a report; raises ValueError if it is none."""
    if isinstance(sampler, str) and sampler in NAMED:
        return sampler
    if not callable(sampler):
        raise ValueError(
            f"sampler must be one of {', '.join(map(repr, NAMED))}, a PyMC step class (not an instance) or a "
            f"function of (observed, rng); got {sampler!r}."
        )
    name = getattr(getattr(sampler, "func", sampler), "__name__", type(sampler).__name__)
    return "your sampler" if name == "<lambda>" else name


def build_refit(model: pm.Model, sampler: Any, tune: int) -> Refit | None:
    """The sampler as a function of data; None for a user's function, whose length is its own affair."""
    if sampler == "gibbs":
        return _gibbs(model, tune)
    if sampler == "nuts":
        if nutpie_applies(model):
            return NutpieRefit(model, tune)
        return StepRefit(model, tune, pm.NUTS)
    if sampler == "metropolis":
        return StepRefit(model, tune, pm.Metropolis, discrete=False)
    return StepRefit(model, tune, sampler) if step_class(sampler) else None


def _gibbs(model: pm.Model, tune: int) -> Refit:
    from bayes_pp.bridge.reading.read import read_model
    from bayes_pp.sampler.gibbs import draw_arrays

    read_model(model)  # a model that cannot be read is refused here, once

    def refit(observed: Point, rng: np.random.Generator, draws: int, thin: int) -> Point:
        graph, seed = read_model(model, observed=observed), int(rng.integers(2**63))
        chains = draw_arrays(graph, draws=draws, tune=tune * thin, chains=1, random_seed=seed, thin=thin)
        return {name: values[0] for name, values in chains.items()}

    return refit
