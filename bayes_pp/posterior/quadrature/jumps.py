"""Find where a density jumps along one axis, whatever the other coordinates are."""

from collections.abc import Sequence

import numpy as np

from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Apply, Expr
from bayes_pp.posterior.marginals.roots import changes
from bayes_pp.posterior.surface import Surface

# Along one axis. Each jump costs about as many points as the rest of the axis.
MOST_JUMPS = 8
MOST_JUMPS_ON_A_LINE = 300
MOST_STEP_ROWS = 10_000  # of all the step functions that are searched, in all their states
ALL_DISTANCES = np.geomspace(1e-12, 1e12, 200)
STEP_FUNCTIONS = ("lt", "le", "sign", "floor", "trunc", "rint")


def jumps_along(surface: Surface, axis: int, places: np.ndarray) -> np.ndarray:
    """Where step functions of this coordinate change: anywhere, or else between some sorted places."""
    coordinates = surface.axes[surface.continuous.index(surface.owners[axis])]
    if coordinates.size > 1:
        return np.zeros(0)
    name = coordinates.name
    nodes = {node for term in surface.terms for node in term.expr.walk()}
    steps = [node for node in nodes if _is_step(node) and node.variables - surface.listed.keys() == {name}]
    steps += [
        Apply("sign", node.children[:1]) for step in steps for node in step.walk() if _folds(node, name)
    ]
    states = _distinct_states(surface, steps)
    count = max(map(len, states.values()), default=1)
    if not 0 < count * sum(step.size for step in steps) <= MOST_STEP_ROWS:
        return np.zeros(0)

    def branches(x: np.ndarray, _: np.ndarray) -> np.ndarray:
        value = Evaluator({name: x[:, None, None], **states})
        return np.nan_to_num(np.hstack([value(step).reshape(len(x), -1) for step in steps]))

    # A mode against a wall says little about the scale, so the search first goes over all scales.
    everywhere = np.union1d(places, np.median(places) + np.outer([-1, 1], ALL_DISTANCES))
    most = MOST_JUMPS_ON_A_LINE if surface.dimension == 1 else MOST_JUMPS
    found = changes(branches, everywhere[None], most) or changes(branches, places[None], most)
    return np.zeros(0) if found is None else np.sort(found[1])


def _distinct_states(surface: Surface, steps: Sequence[Expr]) -> dict[str, np.ndarray]:
    """The states of the discrete variables that some step functions read."""
    read = {name: x for name, x in surface.listed.items() if any(name in step.variables for step in steps)}
    if not read:
        return {}
    _, rows = np.unique(np.hstack(list(read.values())), axis=0, return_index=True)
    return {name: x[rows] for name, x in read.items()}


def _folds(node: Expr, name: str) -> bool:
    """In |x − c| < ε, both jumps may lie between two places. The sign of x − c leads the search to them."""
    return (is_op(node, "abs") or is_op(node, "power")) and name in node.variables


def _is_step(node: Expr) -> bool:
    return isinstance(node, Apply) and node.op in STEP_FUNCTIONS
