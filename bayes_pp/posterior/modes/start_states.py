"""A random state to which a graph gives a positive density."""

import numpy as np

from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import dependencies
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.points import random_point
from bayes_pp.graph.terms import Term
from bayes_pp.posterior.surface import listing

MOST_REPAIRS = 600
REPAIR_SPREADS = (2.0, 2.0, 1.0, 4.0, 0.25, 8.0, 2.0, 16.0)  # in free coordinates, tried in turn


class NoStart(ValueError):
    """No state with a positive density was found."""


def prior_location(graph: Graph, name: str) -> np.ndarray | float:
    """The mean of the variable's prior if that is data, and otherwise zero."""
    location = graph.factors[name].parameters.get("mu") if name in graph.factors else None
    if location is None or location.constant is None:
        return 0.0
    return np.broadcast_to(location.constant, graph.variables[name].shape).ravel()


def random_state(graph: Graph, rng: np.random.Generator, spread: float) -> dict[str, np.ndarray]:
    return {
        name: random_point(v, rng, spread, prior_location(graph, name)) for name, v in graph.variables.items()
    }


def within_support(variable: Variable, value: np.ndarray) -> bool:
    if variable.discrete:
        return bool(
            ((variable.lower <= value) & (value <= variable.upper) & (value == np.floor(value))).all()
        )
    return bool(((variable.lower < value) & (value < variable.upper)).all())


def repaired(graph: Graph, state: State, fixed: State, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Put in the fixed values; then keep redrawing some other elements that enter an impossible row."""
    state = {name: np.array(fixed.get(name, state[name]), float) for name in graph.variables}
    for attempt in range(MOST_REPAIRS):
        broken = _impossible_rows(graph, state)
        if not broken:
            return state
        suspects = [name for name in graph.variables if any(name in term.expr.variables for term in broken)]
        movable = [graph.variables[name] for name in suspects if name not in fixed]
        if not movable:
            break
        for variable in movable:
            spread = REPAIR_SPREADS[attempt % len(REPAIR_SPREADS)]
            fresh = random_point(variable, rng, spread, prior_location(graph, variable.name))
            if attempt % 3 == 2 and variable.space == "real" and variable.shape:  # for an order constraint
                fresh = np.sort(fresh.reshape(variable.shape))[..., :: rng.choice([1, -1])].ravel()
                redraw = np.full(variable.size, within_support(variable, fresh))
            elif variable.transform is not None:
                redraw = np.full(variable.size, rng.random() < 0.5)
            else:
                redraw = _involved(variable, broken) & (rng.random(variable.size) < 0.5)
            state[variable.name] = np.where(redraw, fresh, state[variable.name])
    advice = "The data may be impossible under the model; if not, pass initvals." if movable else ""
    raise NoStart(
        f"We found no start for {listing(suspects)} at which {listing(term.origin for term in broken)} has a "
        f"positive density. {advice or 'Change the starting values.'}"
    )


def _impossible_rows(graph: Graph, state: State) -> dict[Term, np.ndarray]:
    value = Evaluator(state)
    impossible = {term: ~np.isfinite(value.rows(term.expr, term.rows)) for term in graph.terms}
    return {term: rows for term, rows in impossible.items() if rows.any()}


def _involved(variable: Variable, broken: dict[Term, np.ndarray]) -> np.ndarray:
    involved = np.zeros(variable.size, dtype=bool)
    for term, impossible in broken.items():
        row, element = dependencies(term.expr, term.rows, variable.name, variable.size)
        involved[element[impossible[row]]] = True
    return involved
