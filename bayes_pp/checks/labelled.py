"""SciPy distributions whose parameters carry labels."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from scipy import stats

from bayes_pp.graph.labels import by_label


def frozen_by_label(distribution: Any, axes: Sequence[pd.Index], what: str) -> Any:
    """A frozen SciPy distribution with its parameters in the order of `axes`; anything else as it is."""
    family = getattr(distribution, "dist", None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        return distribution
    # Building a distribution is slow, and a claim's is built at every state.
    if not any(hasattr(value, "to_numpy") for value in (*distribution.args, *distribution.kwds.values())):
        return distribution
    args = [by_label(value, axes, what) for value in distribution.args]
    kwds = {name: by_label(value, axes, what) for name, value in distribution.kwds.items()}
    return family(*args, **kwds)
