"""The marginal of a function of the remainder, where that has a continuous part."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayes_pp.conjugacy.elements import Moments
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.cost import cost_of
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr, Ref
from bayes_pp.expr.rows import full, take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.posterior.marginals.averages import AveragedLaws
from bayes_pp.posterior.marginals.base import Composed, Marginal
from bayes_pp.posterior.marginals.composed import Blend
from bayes_pp.posterior.marginals.given import Given
from bayes_pp.posterior.marginals.roots import Unbounding
from bayes_pp.posterior.marginals.tabulated import Tabulated
from bayes_pp.posterior.quadrature.grid import Grid
from bayes_pp.posterior.quadrature.rules import QuadratureRule
from bayes_pp.posterior.surface import Nodes, is_rough

from .lines import CDF_TOLERANCE, distribution_of
from .spline import Bounded

MOST_EAGER = 9  # elements that are solved at once; of a larger variable, the first stands for the rest
MOST_CASES = 300  # states of the discrete variables that a function reads
LEAST_CASE = 1e-9  # the probability of a state that is worth a distribution of its own
MOST_CASE_TOLERANCE = 1e-2
CONSTANT_WITHIN = 1e-14  # a function that varies by no more than this share of its size is constant
MOST_ELEMENT_WORK = 1e8  # nodes × the cost of one element; its lines take dozens of times as much
MOST_NUMBERS_TESTED = 2_000_000  # nodes × elements
NUDGE = 0.01  # of a step of the grid, over which a function is tested for being level
MOST_LEVEL_MASS = 1e-6  # that may lie where a function with kinks is level


class Gridded(Composed):
    """Moments come from the grid's nodes. Each element's distribution is found when it is first needed."""

    def __init__(self, rule: QuadratureRule, tensor: Tensor) -> None:
        self.shape = tensor.shape
        self._expr = tensor.expr
        if len(rule.nodes) * cost_of([take(tensor.expr, np.zeros(1))]) > MOST_ELEMENT_WORK:
            raise Declined("it takes too long to compute")
        if is_rough(tensor.expr, [v.name for v in rule.surface.continuous]):
            _require_no_level_part(rule, tensor)
        given = Given.of_function(tensor.expr, tensor.size)
        if np.isnan(given.parameters(_some_nodes(rule, tensor).state)).any():
            raise Declined("it is undefined for some values of the variables")
        self._average = AveragedLaws(rule, given, with_cdf=False)
        self.error = self._average.rule.error
        self._elements: dict[int, Marginal] = {}
        for element in range(self.size if self.size <= MOST_EAGER else 1):
            self._element(element)

    @property
    def has_atoms(self) -> bool:
        if self._expr.variables.isdisjoint(self._average.rule.surface.listed):
            return bool((np.ravel(self.std()) <= CONSTANT_WITHIN * np.abs(np.ravel(self.mean()))).any())
        return any(self._element(element).has_atoms for element in range(self.size))

    def flat_moments(self) -> Moments:
        return self._average.moments()

    def ask(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        for element in np.unique(elements):
            own = elements == element
            result[own] = getattr(self._element(int(element)), method)(x[own], np.zeros(own.sum(), dtype=int))
        return result

    def _element(self, element: int) -> Marginal:
        if element not in self._elements:
            self._elements[element] = _by_cases(self._average.rule, take(self._expr, np.array([element])))
            self.error = max(self.error, self._elements[element].error)
        return self._elements[element]


def _by_cases(rule: QuadratureRule, expr: Expr) -> Marginal:
    """One element's distribution, mixed over the states of the discrete variables that it reads."""
    names = sorted(expr.variables & rule.surface.listed.keys())
    if not names:
        return _in_state(rule, expr, {}, CDF_TOLERANCE)
    states = np.concatenate([rule.nodes.state[name] for name in names], axis=1)
    _, examples, case = np.unique(states, axis=0, return_index=True, return_inverse=True)
    chances = np.bincount(case, rule.nodes.weights)
    likely = np.flatnonzero(chances > LEAST_CASE)
    if len(likely) > MOST_CASES:
        raise Declined(f"it mixes continuous variables with over {MOST_CASES} discrete states")
    parts = []
    for k in likely:
        state = {name: rule.nodes.state[name][examples[k]] for name in names}
        tolerance = np.clip(CDF_TOLERANCE / (len(likely) * chances[k]), CDF_TOLERANCE, MOST_CASE_TOLERANCE)
        parts.append(_in_state(rule, expr, state, tolerance))
    return Blend(chances[likely], parts)


def _in_state(rule: QuadratureRule, expr: Expr, state: State, tolerance: float) -> Marginal:
    """One element's distribution, given the values of the discrete variables that it reads."""
    grid, surface = rule.grid, rule.surface
    assert grid is not None
    masses_on = partial(_masses_in_state, state)
    if (free := _as_free_coordinate(rule, expr)) is not None:
        coordinate, line = free
        return Bounded(distribution_of(coordinate, grid, masses_on, (-np.inf, np.inf)), line)

    def function(points: np.ndarray) -> np.ndarray:
        values = Evaluator({**surface.values(points), **state})(expr)
        return np.broadcast_to(values, (len(points), 1))[:, 0]

    masses = masses_on(grid)
    values = function(grid.place(grid.t_of(grid.indices[masses > 0]))[0])
    if np.ptp(values) <= CONSTANT_WITHIN * np.abs(values).min():
        return Tabulated.known(np.array(values[masses[masses > 0].argmax()]))
    return distribution_of(function, grid, masses_on, expr.bounds, tolerance)


def _masses_in_state(state: State, grid: Grid) -> np.ndarray:
    nodes = grid.nodes
    chosen = np.ones(len(nodes), dtype=bool)
    for name, value in state.items():
        chosen &= (nodes.state[name] == value).all(axis=1)
    return np.bincount(nodes.point[chosen], nodes.weights[chosen], len(grid.indices))


def _some_nodes(rule: QuadratureRule, tensor: Tensor) -> Nodes:
    return rule.nodes[:: 1 + len(rule.nodes) * tensor.size // MOST_NUMBERS_TESTED]


def _require_no_level_part(rule: QuadratureRule, tensor: Tensor) -> None:
    """A line cannot resolve a stretch on which the function is level, so some axis must have none."""
    grid, surface = rule.grid, rule.surface
    assert grid is not None
    nodes = _some_nodes(rule, tensor)

    def values(nudge: np.ndarray) -> np.ndarray:
        points = grid.place(grid.t_of(grid.indices[nodes.point] + nudge))[0]
        return Evaluator({**nodes.state, **surface.values(points)})(tensor.expr)

    here = values(np.zeros(surface.dimension))
    level = np.array([nodes.weights @ (values(NUDGE * axis) == here) for axis in np.eye(surface.dimension)])
    varies = np.ptp(here, axis=0) > 0
    if (varies & (level.min(axis=0) > MOST_LEVEL_MASS)).any():
        raise Declined("it switches between the values of several continuous variables")


def _as_free_coordinate(
    rule: QuadratureRule, expr: Expr
) -> tuple[Callable[[np.ndarray], np.ndarray], Unbounding] | None:
    """For an element of a bounded variable: a coordinate that rises with it, and the map between them."""
    surface = rule.surface
    if not (isinstance(expr, Ref) and isinstance(expr.index, Const) and expr.name in surface.transforms):
        return None
    variable = surface.graph.variables[expr.name]
    element = int(expr.index.values[0])
    lower, upper = (full(bound, variable.size)[element] for bound in (variable.lower, variable.upper))
    if variable.space != "real" or np.isinf([lower, upper]).all():
        return None
    axis = surface.owners.index(variable) + element
    sign = 1 if np.isfinite(lower) else -1
    return (lambda points: sign * points[:, axis]), Unbounding(lower, upper)
