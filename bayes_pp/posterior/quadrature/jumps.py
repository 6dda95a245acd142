"""Find where a density jumps along one axis, whatever the other coordinates are."""

import numpy as np

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Apply, Expr

from .surface import Surface

MOST_JUMPS = 8  # along one axis; each costs about as many points as the rest of the axis
MOST_ROWS = 10_000  # of a step function that is searched
HALVINGS = 40
STEP_FUNCTIONS = ("lt", "le", "sign", "floor", "trunc", "rint")


def jumps_along(surface: Surface, axis: int, places: np.ndarray) -> np.ndarray:
    """Where step functions of this coordinate alone change between sorted places, if they seldom do."""
    coordinates = surface.axes[surface.continuous.index(surface.owners[axis])]
    if coordinates.size > 1:
        return np.zeros(0)
    name = coordinates.name
    nodes = {node for term in surface.terms for node in term.expr.walk()}
    steps = [node for node in nodes if _is_step(node) and node.variables == {name} and node.size <= MOST_ROWS]

    def branches(x: np.ndarray) -> np.ndarray:
        value = Evaluator({name: x[:, None]})
        return np.concatenate([np.zeros((len(x), 0)), *map(value, steps)], axis=1)

    at_places = branches(places)
    cells = np.flatnonzero((at_places[1:] != at_places[:-1]).any(axis=1))
    if not 0 < len(cells) <= MOST_JUMPS:
        return np.zeros(0)
    # Each cell is searched from both ends, since a narrow gap puts two jumps in one.
    start = places[np.concatenate([cells, cells + 1])]
    other = places[np.concatenate([cells + 1, cells])]
    at_start = branches(start)
    for _ in range(HALVINGS):
        middle = (start + other) / 2
        same = (branches(middle) == at_start).all(axis=1)
        start = np.where(same, middle, start)
        other = np.where(same, other, middle)
    return np.unique(np.minimum(start, other))


def _is_step(node: Expr) -> bool:
    return isinstance(node, Apply) and node.op in STEP_FUNCTIONS
