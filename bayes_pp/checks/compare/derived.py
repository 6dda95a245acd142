"""Functions of a whole draw: the model's Deterministics and log density, and the user's own quantities."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from bayes_pp.expr.cost import batches, cost_of
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.rows import take
from bayes_pp.graph.coordinates.transforms import coordinates_at, in_coordinates
from bayes_pp.graph.factors import Graph, Variable

from .draws import Arrays, evenly_spaced, flatten

MOST_ELEMENTS = 200  # of a Deterministic; one with a row for each observation repeats a few unknowns
MOST_WORK = 3e7  # numbers computed for one function of one set of draws, beyond which the draws are thinned
FEWEST_FOR_DETERMINISTIC = 4000  # draws, which leave a run able to agree
FEWEST_FOR_LOG_DENSITY = 1000  # draws; it can only reject, so it may have fewer
DRAWS_RECOMPUTED = 8
EDGE_ULPS = 1000  # nearer to a bound than this, programs round differently, and a density may be unbounded

type Quantities = Mapping[str, Callable[[dict[str, np.ndarray]], Any]]


def is_deterministic(graph: Graph | None, name: str) -> bool:
    return graph is not None and name in graph.outputs and name not in graph.variables


def can_compute(graph: Graph | None, name: str, draws: Arrays) -> bool:
    """Whether this is a Deterministic, and the draws hold all that it reads."""
    if graph is None or not draws or not is_deterministic(graph, name):
        return False
    return are_joint(draws, graph.outputs[name].expr.variables)


def are_joint(draws: Arrays, names: Iterable[str]) -> bool:
    """Whether the draws hold all these variables, as finite numbers and from the same run."""
    arrays = [draws.get(name) for name in names]
    usable = [array for array in arrays if array is not None and np.isfinite(array.to_numpy()).all()]
    return len(usable) == len(arrays) and len({array.shape[:2] for array in usable}) <= 1


def deterministic(
    graph: Graph, name: str, positions: np.ndarray, draws: Arrays, fewest: float = FEWEST_FOR_DETERMINISTIC
) -> np.ndarray:
    """Some elements of a Deterministic as (chain, draw, element), at no fewer than `fewest` of the draws."""
    expr = take(graph.outputs[name].expr, positions)

    def rows(state: State) -> np.ndarray:
        return Evaluator(state).rows(expr, len(positions))

    return _at_draws(rows, graph, expr.variables, draws, cost_of([expr]), fewest)


def elements_to_test(graph: Graph, name: str, draws: Arrays) -> np.ndarray:
    """Evenly spaced elements of a Deterministic, and the stored one that is furthest from its definition."""
    size = graph.outputs[name].size
    positions = evenly_spaced(size, MOST_ELEMENTS)
    if len(positions) == size or name not in draws or not can_compute(graph, name, draws):
        return positions
    few = {key: array[:1, :DRAWS_RECOMPUTED] for key, array in draws.items()}
    defined = deterministic(graph, name, np.arange(size), few)
    gap = np.abs(flatten(few[name]) - defined).max(axis=(0, 1))
    scale = flatten(draws[name])[0].std(axis=0) + np.sqrt(np.finfo(float).eps) * np.abs(defined[0, 0])
    return np.union1d(positions, np.where(gap == 0, 0, gap / scale).argmax())


def log_density(graph: Graph, draws: Arrays, kind: np.finfo) -> np.ndarray:
    """The model's log density as (chain, draw, 1), in a form that rounding to `kind` leaves unchanged."""
    # In free coordinates a draw cannot miss its constraint, such as a zero sum, by a rounding error.
    tied = [name for name, variable in graph.variables.items() if variable.space == "manifold"]
    free, transforms = in_coordinates(graph, tied)

    def values(state: State) -> np.ndarray:
        inside = {name: _off_the_edges(graph.variables[name], x, kind) for name, x in state.items()}
        return free.log_density(inside | coordinates_at(transforms.values(), state))[..., None]

    cost = cost_of(term.expr for term in free.terms)
    filled = [name for name, variable in graph.variables.items() if variable.size]
    return _at_draws(values, graph, filled, draws, cost, FEWEST_FOR_LOG_DENSITY)


def _off_the_edges(variable: Variable, values: np.ndarray, kind: np.finfo) -> np.ndarray:
    if variable.discrete:
        return values
    # The last element of a simplex is found by subtraction from one, so it is no more exact than one is.
    least = float(kind.eps if variable.space == "simplex" else kind.tiny)
    lower, upper = (
        EDGE_ULPS * np.maximum(float(kind.eps) * np.abs(np.where(np.isfinite(end), end, 0)), least)
        for end in (variable.lower, variable.upper)
    )
    return np.clip(values, variable.lower + lower, variable.upper - upper)


def _at_draws(
    function: Callable[[State], np.ndarray],
    graph: Graph,
    reads: Iterable[str],
    draws: Arrays,
    cost: float,
    fewest: float,
) -> np.ndarray:
    """A function of the model's state as (chain, draw, row), at as many draws as can be afforded."""
    arrays = {name: flatten(draws[name]) for name in reads}
    chains, length = draws[next(iter(arrays or draws))].shape[:2]
    step = max(int(chains * length / max(MOST_WORK / cost, fewest)), 1)
    count = chains * len(range(0, length, step))
    state = {name: values[:, ::step].reshape(count, -1) for name, values in arrays.items()}
    parts = []
    for batch in batches(count, cost):
        rows = function({name: model_values(graph.variables[name], x[batch]) for name, x in state.items()})
        parts.append(np.broadcast_to(rows, (batch.stop - batch.start, rows.shape[-1])))
    return np.concatenate(parts).reshape(chains, count // chains, -1)


def model_values(variable: Variable, values: np.ndarray) -> np.ndarray:
    """As floats. A label outside its range would index past an array, and is rejected by its own tests."""
    values = values.astype(float)
    return np.clip(values, variable.lower, variable.upper) if variable.discrete else values


def quantities_at(quantities: Quantities, draws: Arrays, graph: Graph | None) -> np.ndarray:
    """The user's functions at every draw: (chain, draw, quantity)."""
    chains, length = next(iter(draws.values())).shape[:2]
    stored = {
        name: array.to_numpy().reshape(chains * length, *array.shape[2:]) for name, array in draws.items()
    }
    data = dict(graph.observed_data) if graph else {}

    @cache
    def computed(name: str) -> np.ndarray:
        if graph is None or not can_compute(graph, name, draws):
            raise KeyError(name)
        output = graph.outputs[name]
        values = deterministic(graph, name, np.arange(output.size), draws, fewest=np.inf)
        return values.reshape(-1, *output.shape).astype(int if name in graph.integer_outputs else float)

    points = [
        _Point(data | {name: values[i] for name, values in stored.items()}, computed, i)
        for i in range(chains * length)
    ]
    columns = [_quantity(name, function, points) for name, function in quantities.items()]
    return np.column_stack(columns).reshape(chains, length, -1)


class _Point(dict[str, np.ndarray]):
    """One draw, in which a Deterministic is computed only if a quantity asks for it."""

    def __init__(
        self, values: Mapping[str, np.ndarray], computed: Callable[[str], np.ndarray], index: int
    ) -> None:
        super().__init__(values)
        self._computed = computed
        self._index = index

    def __missing__(self, name: str) -> np.ndarray:
        return self._computed(name)[self._index]


def _quantity(name: str, function: Callable[[_Point], Any], points: list[_Point]) -> np.ndarray:
    try:
        column = np.array([function(point) for point in points], dtype=float)
    except KeyError as error:
        raise ValueError(
            f"the quantity {name!r} asks for {error}, but there are {list(points[0])}"
        ) from error
    if column.ndim > 1:
        raise ValueError(f"the quantity {name!r} must return one number, not shape {column.shape[1:]}")
    return column
