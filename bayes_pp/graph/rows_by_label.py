"""Pair two columns of a user's own data by their labels."""

from typing import Any

import numpy as np
import pandas as pd

from .labels import by_label


def matched(values: Any, labels: pd.Index, what: str, allow_others: bool = False) -> np.ndarray:
    """`by_label` along one axis whose labels are a user's, so that a range of numbers counts as labels too.

    With `allow_others`, a Series may hold further labels, which are passed over.
    """
    if isinstance(labels, pd.RangeIndex):
        labels = pd.Index(labels.to_numpy(), name=labels.name)
    if isinstance(values, pd.Series):
        levels = values.index.names
        if len(set(levels)) == len(levels) > 1 and set(levels) == set(labels.names):
            values = values.reorder_levels(labels.names)
        if allow_others and len(values) > len(labels):
            values = values[values.index.isin(labels)]
    return by_label(values, [labels], what)
