"""The samplers that `calibrate` can test, each built once for all replicates."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.bridge.samplers import choice
from bayes_pp.bridge.samplers.copies import SwappableData
from bayes_pp.bridge.samplers.points import Point
from bayes_pp.bridge.samplers.sampler import Job

from .ranks import MOST_DRAWS

LENGTHS = (256, 1024, 4096, 16384)  # of the chain on one data set, each tried if the last was too short

# Given data, ever longer chains, each as {name: array (draw, ...)}. The caller stops at one that suffices.
type Refit = Callable[[Point, np.random.Generator], Iterator[Any]]


def sampler_name(sampler: Any) -> str:
    """What to call the sampler in a report; raises ValueError if it is none."""
    if isinstance(sampler, str) and sampler in choice.SAMPLER_NAMES:
        return sampler
    if not callable(sampler):
        named = ", ".join(map(repr, choice.SAMPLER_NAMES))
        raise ValueError(
            f"sampler must be one of {named}, a PyMC step class (not an instance) or a function of "
            f"(observed, rng); got {sampler!r}."
        )
    name = getattr(getattr(sampler, "func", sampler), "__name__", type(sampler).__name__)
    return "your sampler" if name == "<lambda>" else name


def build_refit(
    model: pm.Model, shapes: Mapping[str, tuple[int, ...]], sampler: Any, draws: int | None, tune: int
) -> Refit:
    """The sampler as a function of data. The length of a user's function is its own affair."""
    lengths = LENGTHS if draws is None else (draws,)
    if sampler == "gibbs":
        return _gibbs(model, lengths, tune)
    if isinstance(sampler, str) or choice.step_class(sampler):
        return _pymc(model, shapes, sampler, lengths, tune)
    return lambda data, rng: iter([sampler(data, rng)])


def _gibbs(model: pm.Model, lengths: tuple[int, ...], tune: int) -> Refit:
    from bayes_pp.sampler.gibbs import draw_arrays  # loads compiled kernels, which the others do not need

    def refit(data: Point, rng: np.random.Generator) -> Iterator[Point]:
        graph = read_model(model, observed=data)
        for length in lengths:
            thin = math.ceil(length / MOST_DRAWS)
            draws = draw_arrays(graph, draws=length // thin, tune=tune * thin, thin=thin, random_seed=rng)
            yield _only_chain(draws)

    return refit


def _pymc(
    model: pm.Model, shapes: Mapping[str, tuple[int, ...]], wanted: Any, lengths: tuple[int, ...], tune: int
) -> Refit:
    swappable = SwappableData(model)
    job = Job(swappable.model, shapes, chains=1, kept=MOST_DRAWS)
    if wanted == "nuts":
        sampler = choice.nuts(job)
    elif wanted == "metropolis":
        sampler = choice.metropolis(job)
    else:
        sampler = choice.given_step_class(job, wanted)

    def refit(data: Point, rng: np.random.Generator) -> Iterator[Point]:
        swappable.observe(data)
        run = None
        for length in lengths:
            with np.errstate(all="ignore"):
                run = sampler.extend(run, length, rng) if run else sampler.start(tune, length, rng)
            yield _only_chain(run.draws)

    return refit


def _only_chain(draws: Mapping[str, np.ndarray]) -> Point:
    return {name: values[0] for name, values in draws.items()}
