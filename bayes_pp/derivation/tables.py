"""Small tables of numbers for a variable's elements, and how much of anything a derivation shows."""

import numpy as np
import pandas as pd

from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import element_names

TABLE_ROWS = 10
MOST_PIECES = 8  # factors or summands that are written out one by one


def table(graph: Graph, names: list[str], columns: dict[str, np.ndarray]) -> list[pd.DataFrame | str]:
    """A row for each of the first elements. The columns hold the variables' elements end to end."""
    labels: list[str] = []
    chosen: list[int] = []
    size = 0
    for name in names:
        shown = np.arange(min(graph.variables[name].size, TABLE_ROWS))
        labels += element_names(graph, name, shown)
        chosen.extend(size + shown)
        size += graph.variables[name].size
    frame = pd.DataFrame({"": labels})
    for label, values in columns.items():
        frame[label] = np.reshape(values, -1)[chosen].astype(float)
    return [frame, f"and {size - len(chosen):,} more elements"] if size > len(chosen) else [frame]
