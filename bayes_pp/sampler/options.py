"""The settings of a run, checked."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

type Seed = int | Sequence[int] | np.random.Generator | None
type InitialValues = Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """They mean what they do in `gibbs`."""

    draws: int
    tune: int | None
    chains: int
    cores: int | None = 1
    random_seed: Seed = None
    thin: int = 1
    initvals: InitialValues | Sequence[InitialValues] | None = None
    progressbar: bool = False
    time_limit: float | None = None

    def __post_init__(self) -> None:
        for name, least in {"draws": 1, "tune": 0, "chains": 1, "cores": 1, "thin": 1}.items():
            value = getattr(self, name)
            automatic = value is None and name in ("tune", "cores")
            if not (automatic or (isinstance(value, int | np.integer) and value >= least)):
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
        if len(self.starts) != self.chains:
            raise ValueError(f"initvals has {len(self.starts)} entries for {self.chains} chains")

    @property
    def threads(self) -> int:
        return min(self.chains, self.cores or os.cpu_count() or 1)

    @property
    def starts(self) -> list[InitialValues]:
        if self.initvals is None or isinstance(self.initvals, Mapping):
            return [self.initvals or {}] * self.chains
        return list(self.initvals)
