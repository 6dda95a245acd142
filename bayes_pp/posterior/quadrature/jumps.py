"""Find where a density jumps along one axis, whatever the other coordinates are."""

import numpy as np

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Apply, Expr
from bayes_pp.posterior.marginals.roots import changes

from .surface import Surface

# Along one axis. Each jump costs about as many points as the rest of the axis.
MOST_JUMPS = 8
MOST_JUMPS_ON_A_LINE = 300
MOST_ROWS = 10_000  # of a step function that is searched
STEP_FUNCTIONS = ("lt", "le", "sign", "floor", "trunc", "rint")


def jumps_along(surface: Surface, axis: int, places: np.ndarray) -> np.ndarray:
    """Where step functions of this coordinate alone change between sorted places, if they seldom do."""
    coordinates = surface.axes[surface.continuous.index(surface.owners[axis])]
    if coordinates.size > 1:
        return np.zeros(0)
    name = coordinates.name
    nodes = {node for term in surface.terms for node in term.expr.walk()}
    steps = [node for node in nodes if _is_step(node) and node.variables == {name} and node.size <= MOST_ROWS]

    if not steps:
        return np.zeros(0)

    def branches(x: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.concatenate(list(map(Evaluator({name: x[:, None]}), steps)), axis=1))

    found = changes(branches, places[None], MOST_JUMPS_ON_A_LINE if surface.dimension == 1 else MOST_JUMPS)
    return np.zeros(0) if found is None else np.sort(found[1])


def _is_step(node: Expr) -> bool:
    return isinstance(node, Apply) and node.op in STEP_FUNCTIONS
