"""The register of benchmark cases, and the small tools that their models share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm


@dataclass(frozen=True)
class Case:
    group: str
    build: Callable[[], pm.Model]
    # nutpie cannot sample discrete variables, so it gets the same posterior with those summed out.
    build_for_peer: Callable[[], pm.Model]
    reference: Path | None = None


CASES: dict[str, Case] = {}


def case(group, peer=None):
    """Register a model. The sampler is tuned on the group "tuning", and never on "held-out"."""

    def register(build):
        CASES[build.__name__] = Case(group, build, peer or build)
        return build

    return register


def codes(column):
    """Each row's level as a number, and the number of levels."""
    index, levels = pd.factorize(column, sort=True)
    return index, len(levels)


def standardised(values):
    values = np.asarray(values, float)
    return (values - values.mean(0)) / values.std(0)


def design(frame):
    """Standardised predictors, with an indicator for every level of a factor but the first."""
    return standardised(pd.get_dummies(frame, drop_first=True))
