"""Starting points that are possible under the model and far apart."""

from collections.abc import Mapping

import numpy as np

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.incidence import links
from bayes_pp.graph.charts import coordinates_at, user_name
from bayes_pp.graph.factors import Graph, Term, Variable
from bayes_pp.graph.points import random_point
from bayes_pp.sampler.planning.plan import Plan

MOST_REPAIRS = 600
SPREADS = (2.0, 2.0, 1.0, 4.0, 0.25, 8.0, 2.0, 16.0)


def given_values(plan: Plan, initvals: Mapping[str, np.ndarray], model: Graph) -> dict[str, np.ndarray]:
    """The user's starting values, flat and checked, for the variables of the plan."""
    if strangers := set(initvals) - set(model.variables):
        raise ValueError(f"initvals: {', '.join(sorted(strangers))} is not a free variable of the model")
    values: dict[str, np.ndarray] = {}
    for name, variable in model.variables.items():
        try:
            value = (
                np.broadcast_to(initvals[name], variable.shape).astype(float).ravel()
                if name in initvals
                else variable.initial
            )
        except ValueError as error:
            raise ValueError(
                f"initvals: the value for {name} does not have its shape, {variable.shape}"
            ) from error
        if value is None:
            continue
        if not _inside(variable, value).all():
            raise ValueError(f"the starting value of {name} is outside its support")
        values |= coordinates_at([plan.charts[name]], {name: value}) if name in plan.charts else {name: value}
    return values


def _inside(variable: Variable, value: np.ndarray) -> np.ndarray:
    if variable.discrete:
        return (variable.lower <= value) & (value <= variable.upper) & (value == np.floor(value))
    return (variable.lower < value) & (value < variable.upper)


def starting_point(
    graph: Graph, given: Mapping[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Start at random; then keep redrawing some of the elements that enter an impossible row."""
    state = {
        name: given[name].copy() if name in given else random_point(v, rng, centre=_centre(graph, name))
        for name, v in graph.variables.items()
    }
    for attempt in range(MOST_REPAIRS):
        value = Evaluator(state)
        broken = [
            (term, bad)
            for term in graph.terms
            if (bad := ~np.isfinite(value.rows(term.expr, term.rows))).any()
        ]
        if not broken:
            return state
        suspects = [
            v for name, v in graph.variables.items() if any(name in term.expr.variables for term, _ in broken)
        ]
        free = [v for v in suspects if v.name not in given]
        if not free:
            break
        for variable in free:
            fresh = random_point(
                variable, rng, SPREADS[attempt % len(SPREADS)], _centre(graph, variable.name)
            )
            if attempt % 3 == 2 and variable.space == "real" and variable.shape:  # for an order constraint
                fresh = np.sort(fresh.reshape(variable.shape))[..., :: rng.choice([1, -1])].ravel()
                redraw = np.full(variable.size, _inside(variable, fresh).all())
            elif variable.chart is not None:
                redraw = np.full(variable.size, rng.random() < 0.5)
            else:
                redraw = _involved(variable, broken) & (rng.random(variable.size) < 0.5)
            state[variable.name] = np.where(redraw, fresh, state[variable.name])
    names = ", ".join(user_name(v.name) for v in suspects)
    origins = ", ".join(dict.fromkeys(term.origin for term, _ in broken))
    cause = (
        "the data may be impossible under the model; if not, pass initvals"
        if free
        else "change the starting values"
    )
    raise ValueError(f"found no start for {names} at which {origins} has a positive density: {cause}")


def labels_should_follow(graph: Graph, given: Mapping[str, np.ndarray]) -> bool:
    """Whether to fit the discrete variables to the continuous start, before the first sweep does the reverse.

    It pays if the user or the priors tell a mixture's components apart. Otherwise random labels are safer:
    they put every component among the data, where a random start might leave one empty.
    """
    discrete = {name for name, variable in graph.variables.items() if variable.discrete}
    located = (
        name in given or np.ptp(_centre(graph, name)) > 0 for name in graph.variables.keys() - discrete
    )
    return bool(discrete) and discrete.isdisjoint(given) and any(located)


def _involved(variable: Variable, broken: list[tuple[Term, np.ndarray]]) -> np.ndarray:
    involved = np.zeros(variable.size, dtype=bool)
    for term, bad in broken:
        row, element = links(term.expr, term.rows, variable.name, variable.size)
        involved[element[bad[row]]] = True
    return involved


def _centre(graph: Graph, name: str) -> np.ndarray | float:
    """The prior's location, if that is data."""
    location = graph.factors[name].parameters.get("mu") if name in graph.factors else None
    if location is None or location.constant is None:
        return 0.0
    return np.broadcast_to(location.constant, graph.variables[name].shape).ravel()
