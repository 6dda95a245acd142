"""What the checks need of a sampler."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm

from .points import Conversion, Point, to_constrained
from .starts import Starts

HELD_VALUES = 20_000_000  # in the draws of one sampler: 160 MB
RESTART_TUNING = 0.25  # of the new length, since the first tuning may be why the run fell short
RESTART_MARGIN = 1.25  # on the new length; yet another restart would cost more


@dataclass(frozen=True)
class Job:
    """What the samplers of one check share."""

    model: pm.Model
    shapes: Mapping[str, tuple[int, ...]]  # of the variables to record
    chains: int
    kept: int  # most draws to keep of a chain; a longer run is thinned
    cores: int | None = None
    status: Callable[[str], None] = lambda detail: None

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.model)

    @cached_property
    def recorded(self) -> Conversion:
        """From one of PyMC's points to the values to record."""
        return to_constrained(self.model, list(self.shapes), compiled=True)

    def thinning(self, sweeps: int) -> int:
        return math.ceil(sweeps / self.kept)


@dataclass(frozen=True, eq=False)
class SamplerRun:
    """Draws shaped (chain, draw, ...), with the sweeps that each chain made after and during tuning."""

    draws: Point
    sweeps: int
    tuned: int
    seconds_per_sweep: float
    diverging: np.ndarray | None = None  # of each kept draw, for Hamiltonian samplers
    divergences: int | None = None  # in all the sweeps after tuning
    attrs: Mapping[str, Any] = field(default_factory=dict)


class DoesNotApply(ValueError):
    """The sampler is not meant for this model."""


class OutOfTime(Exception):
    """The deadline came before the first draw."""


class Sampler(ABC):
    """A sampler that is built once for a model, and can then be run many times.

    Attributes:
        description: whose sampler it is, for a report.
        tune: the tuning sweeps that it takes unless told otherwise.
    """

    description: str
    tune = 1000  # as in pm.sample

    def __init__(self, job: Job) -> None:
        self.job = job

    def compile(self) -> None:  # noqa: B027
        """Do now whatever compiling the first run would do, so that it counts against no deadline."""

    @abstractmethod
    def start(
        self, tune: int, sweeps: int, rng: np.random.Generator, deadline: float = math.inf
    ) -> SamplerRun:
        """Run new chains from new starting points, until `time.monotonic()` reaches `deadline` at most."""

    def extend(
        self, run: SamplerRun, sweeps: int, rng: np.random.Generator, deadline: float = math.inf
    ) -> SamplerRun:
        """The latest run made `sweeps` long. A sampler that cannot go on starts again, and tunes longer."""
        tune = max(run.tuned, int(RESTART_TUNING * sweeps))
        return self.start(tune, int(RESTART_MARGIN * sweeps), rng, deadline)

    def draws_so_far(self) -> SamplerRun | None:
        """What is left of a run that was interrupted, if anything."""
        return None


def held_draws(shapes: Mapping[str, tuple[int, ...]], chains: int) -> int:
    """How many draws of each chain fit in HELD_VALUES."""
    size = sum(map(math.prod, shapes.values()))
    return HELD_VALUES // (chains * max(size, 1))


@cache
def made_by(library: str) -> dict[str, str]:
    """The attributes by which ArviZ names the origin of draws."""
    return {"inference_library": library, "inference_library_version": version(library)}


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
