"""Draws from a prior that only PyMC knows."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from .simulate import seeded


def prior_draws(rv: Any, count: int) -> np.ndarray | None:
    """Seeded draws of a variable without parents, flattened; None if PyMC cannot draw it."""
    if not isinstance(rv.type, pt.TensorType):
        return None
    try:
        (draws,) = seeded([], [change_dist_size(rv, (count,), expand=True)])(np.random.default_rng(0))
    except NotImplementedError:
        return None
    return np.reshape(draws, (count, -1))
