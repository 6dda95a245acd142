"""Look for an improper posterior that a finite run would hide by drifting slowly."""

from collections.abc import Mapping

import numpy as np

from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.graph.factors import Graph, log_density

FAR, FARTHER = 1e8, 1e12  # times the present size of a value
MOST_RAYS = 16
OVERFLOWING = 1e130


def refuse_heavy_tails(graph: Graph, state: Mapping[str, np.ndarray], drifting: list[str]) -> None:
    """Follow rays from a state: a density that falls no faster than 1 / x has no finite integral."""
    unbounded = [graph.variables[name] for name in drifting if graph.variables[name].space == "real"]
    for variable in unbounded:
        if (np.abs(state[variable.name]) > OVERFLOWING).any():
            raise Improper(_message(variable.name))
    flat = [
        v for v in unbounded if v.name in graph.factors and graph.factors[v.name].law in ("flat", "half_flat")
    ]
    rays = [{v.name: state[v.name] for v in flat}] if flat else []
    for variable in flat:
        steps = np.eye(min(variable.size, MOST_RAYS), variable.size) * (1 + np.abs(state[variable.name]))
        rays += [{variable.name: sign * step} for step in steps for sign in (1, -1)]
    for ray in rays:
        points = {name: state[name] + np.outer([FAR, FARTHER], step) for name, step in ray.items()}
        if all(
            ((graph.variables[n].lower < x) & (x < graph.variables[n].upper)).all() for n, x in points.items()
        ):
            far, farther = log_density(graph.touching(ray), {**state, **points})
            if np.isfinite([far, farther]).all() and farther - far > -np.log(FARTHER / FAR) - 1e-3:
                raise Improper(_message(", ".join(ray)))


def _message(names: str) -> str:
    return f"the posterior is improper: its density does not die away as {names} grows; use a proper prior"
