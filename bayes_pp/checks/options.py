"""Options that several checks take."""

from numbers import Integral
from typing import Any

import numpy as np


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def entropy_of(random_seed: Any) -> int:
    """One number from which every stream of a check is derived."""
    return int(np.random.default_rng(random_seed).integers(2**63))
