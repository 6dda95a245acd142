"""A few of a sampler's draws, in the form that the graph's own functions take."""

import numpy as np
import xarray as xr

from bayes_pp.checks.compare.draws import as_arrays, evenly_spaced
from bayes_pp.graph.factors import Graph


def some_states(draws: xr.DataTree, graph: Graph, most: int) -> dict[str, np.ndarray]:
    """Evenly spaced draws as (state, element), without any in which a faulty sampler put what is no value."""
    arrays = as_arrays(draws)
    chains, length = next(iter(arrays.values())).shape[:2]
    places = np.unravel_index(evenly_spaced(chains * length, most), (chains, length))
    count = len(places[0])
    states = {}
    usable = np.ones(count, bool)
    for name, variable in graph.variables.items():
        values = arrays[name].to_numpy()[places] if variable.size else np.empty(0)
        states[name] = values = values.reshape(count, variable.size).astype(float)
        usable &= np.isfinite(values).all(axis=1)
        if variable.discrete:
            usable &= (values % 1 == 0).all(axis=1)
    return {name: values[usable] for name, values in states.items()}
