"""What the checks need of a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr


@dataclass(frozen=True)
class Job:
    """What the samplers of one report share."""

    model: pm.Model
    shapes: dict[str, tuple[int, ...]]  # of the variables to record
    chains: int
    cores: int | None
    kept: int  # most draws to hold for a chain; longer runs are thinned
    status: Callable[[str], None]


@dataclass(frozen=True)
class Run:
    """Draws, with how many sweeps each chain made after and during tuning."""

    draws: xr.DataTree
    sweeps: int
    tuned: int
    seconds_per_sweep: float
    divergences: int | None = None
    interrupted: bool = False


class DoesNotApply(Exception):
    """The sampler is not meant for this model. The message goes in the report."""


class Sampler(ABC):
    """Building one compiles it; only what follows counts against the time limit."""

    description: str

    def __init__(self, job: Job, rng: np.random.Generator) -> None:
        self.job, self.rng = job, rng

    @abstractmethod
    def start(self, tune: int, sweeps: int, deadline: float) -> Run:
        """Run new chains from new starting points, until `time.monotonic()` reaches `deadline` at most.

        Raises TimeoutError if that comes before the first draw.
        """

    def extend(self, run: Run, sweeps: int, deadline: float) -> Run:
        """The latest run made `sweeps` long, or else a new one, with a margin to save another."""
        return self.start(max(run.tuned, sweeps // 4), 3 * sweeps // 2, deadline)

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))
