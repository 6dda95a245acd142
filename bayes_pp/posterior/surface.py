"""What collapsing leaves, as a log-density over free coordinates and a list of discrete states."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayes_pp.display.names import named
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.cost import batches, cost_of
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Apply, Const, Expr, Reduce, Whole
from bayes_pp.expr.rows import full
from bayes_pp.graph.coordinates.transforms import in_coordinates
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.graph.terms import Term, log_density

WIDEST_LOG_STEP = 10.0  # a plateau in a logarithm would otherwise send Newton's method beyond floating point
MOST_NUMBERS_PER_COLUMN = 200
# A transform is tried this far out along each coordinate, and twice as far. An exponential settles by then.
FAR_COORDINATE = 30.0
SETTLED = 1e-9
MOST_COORDINATES_TRIED = 100
ROUGH_OPERATIONS = {"abs", "lt", "le", "eq", "sign", "floor", "trunc", "rint", "mod"}
ROUGH_OPERATIONS |= {"maximum", "minimum", "max"}


@dataclass(frozen=True)
class Nodes:
    """Weighted states, which stand for the posterior of the remainder. `point` numbers their coordinates."""

    state: State
    log_weights: np.ndarray
    point: np.ndarray = field(default_factory=lambda: np.zeros(1, dtype=int))

    def __len__(self) -> int:
        return len(self.log_weights)

    def __getitem__(self, kept: np.ndarray | slice) -> "Nodes":
        return Nodes({k: x[kept] for k, x in self.state.items()}, self.log_weights[kept], self.point[kept])

    @cached_property
    def weights(self) -> np.ndarray:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    @property
    def heaviest(self) -> "Nodes":
        return self[self.log_weights.argmax()[None]]

    def spread(self, count: int) -> np.ndarray:
        """Nodes picked evenly by weight."""
        return np.searchsorted(self.weights.cumsum(), (np.arange(count) + 0.5) / count)


def is_rough(expr: Expr, names: Iterable[str]) -> bool:
    """Whether it may have a kink or a jump in the named variables."""
    wanted = frozenset(names)
    return any(
        not node.function.smooth if isinstance(node, Whole) else node.op in ROUGH_OPERATIONS
        for node in expr.walk()
        if isinstance(node, Apply | Reduce | Whole) and not wanted.isdisjoint(node.variables)
    )


def log_sum(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """log Σ exp, for values that are finite or −inf."""
    peak = np.maximum(values.max(axis=axis, keepdims=True), np.finfo(float).min)
    return np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


class Surface:
    """The log-density of the continuous variables' coordinates, summed over the `listed` discrete states.

    It is −inf where the model rules a point out, and NaN where floating point cannot tell its value.

    Attributes:
        axes: the variables whose elements, end to end, are the coordinates.
        owners: for each coordinate, the model's variable that it stands for.
        logarithmic: which coordinates are logarithms or log-odds of a bounded variable.
        constant: the part of the log-density that is the same everywhere, and is left out of its values.
        cost: about how many numbers are computed for one point in one state.
        rough: whether the density may have a kink or a jump.
    """

    def __init__(self, graph: Graph, listed: Mapping[str, np.ndarray], jacobian: bool = True) -> None:
        self.graph = graph
        self.listed = listed
        self.states = len(next(iter(listed.values()))) if listed else 1
        self.continuous = [v for v in graph.variables.values() if v.name not in listed]

        bare = replace(graph, outputs={})
        free, self.transforms = in_coordinates(bare, [v.name for v in self.continuous])
        if not jacobian:
            free = bare.substituted({name: transform.value for name, transform in self.transforms.items()})
        self.axes = [
            self.transforms[v.name].coordinates if v.name in self.transforms else v for v in self.continuous
        ]
        self.owners: list[Variable] = [
            v for v, axis in zip(self.continuous, self.axes, strict=True) for _ in range(axis.size)
        ]
        self.dimension = len(self.owners)
        self.logarithmic = np.concatenate(
            [np.zeros(0, bool), *map(self._logarithmic, self.continuous, self.axes)]
        )
        self.widest = np.where(self.logarithmic, WIDEST_LOG_STEP, np.inf)

        self.constant = sum(float(t.weighted.bounds[0]) for t in free.terms if isinstance(t.expr, Const))
        self.terms = [term for term in free.terms if not isinstance(term.expr, Const)]
        self.terms += [_unless_minus_infinity(term) for term in self.terms if _may_rule_out(term.expr)]
        self.cost = cost_of(term.expr for term in self.terms)
        self.rough = any(is_rough(term.expr, [v.name for v in self.axes]) for term in self.terms)

    def _logarithmic(self, variable: Variable, coordinates: Variable) -> np.ndarray:
        """Along which of its coordinates a variable closes in on a bound exponentially fast."""
        if variable.space == "real":
            return full(np.isfinite(variable.lower) | np.isfinite(variable.upper), variable.size)
        if variable.space != "manifold" or coordinates.size > MOST_COORDINATES_TRIED:
            return np.ones(coordinates.size, dtype=bool)
        value = self.transforms[variable.name].value
        if value.variables != {coordinates.name}:
            return np.ones(coordinates.size, dtype=bool)
        points = FAR_COORDINATE * np.array([-2, -1, 0, 1, 2])[:, None, None] * np.eye(coordinates.size)
        changes = np.abs(np.diff(Evaluator({coordinates.name: points})(value), axis=0)).max(axis=-1)
        return (changes[0] < SETTLED * changes[1]) | (changes[3] < SETTLED * changes[2])

    @property
    def names(self) -> str:
        return listing(self.graph.variables)

    def values(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The continuous variables at some points."""
        state = split(points, self.axes)
        for name, transform in self.transforms.items():
            state[name] = Evaluator(state).rows(transform.value, self.graph.variables[name].size)
        return {v.name: state[v.name] for v in self.continuous}

    def coordinate(self, axis: int, values: np.ndarray) -> np.ndarray:
        """Where along an axis its variable takes these values; NaN for those it cannot take."""
        v = self.owners[axis]
        if v.name not in self.transforms:
            return values
        if v.space != "real":
            return np.zeros(0)
        state = {v.name: np.repeat(values[:, None], v.size, axis=1)}
        return Evaluator(state).rows(self.transforms[v.name].inverse, v.size)[:, axis - self.owners.index(v)]

    def numbers(self) -> np.ndarray:
        """The sizes of the model's own numbers: a narrow peak usually sits at a datum or a prior's centre."""
        columns = [
            node.values[:: 1 + node.size // MOST_NUMBERS_PER_COLUMN]
            for term in self.graph.terms
            for node in term.expr.walk()
            if isinstance(node, Const) and node.values.dtype.kind == "f"
        ]
        sizes = np.unique(np.abs(np.concatenate([np.zeros(1), *columns])))
        return sizes[np.isfinite(sizes)]

    def in_state(self, points: np.ndarray, state: State) -> np.ndarray:
        """The log-density at points, each with the discrete variables in a state; the two broadcast."""
        return log_density(self.terms, {**split(points, self.axes), **state}, unknown=np.nan)

    def by_state(self, points: np.ndarray) -> np.ndarray:
        """The log-density with a row for each point and a column for each listed state."""
        result = np.empty((len(points), self.states))
        for rows in batches(len(points), self.cost * self.states / 4):
            for columns in batches(self.states, self.cost / 4):
                state = {name: x[columns] for name, x in self.listed.items()}
                result[rows, columns] = self.in_state(points[rows, None], state)
        return result

    def __call__(self, points: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, self.dimension)
        result = np.empty(len(flat))
        for rows in batches(len(flat), self.states):
            joint = self.by_state(flat[rows])
            unknown = np.isnan(joint)
            total = log_sum(np.where(unknown, -np.inf, joint)) if self.listed else joint[:, 0]
            result[rows] = np.where(unknown.any(axis=1) & ~np.isfinite(total), np.nan, total)
        return result.reshape(points.shape[:-1])

    def nodes(self, points: np.ndarray, log_weights: np.ndarray, depth: float = np.inf) -> Nodes:
        """Weighted points, each shared out among the states that have over exp(−depth) of its weight."""
        if not self.listed:
            return Nodes(self.values(points), log_weights, np.arange(len(points)))
        joint = self.by_state(points)
        joint[np.isnan(joint)] = -np.inf
        shares = joint - log_sum(joint)[:, None]
        point, state = np.nonzero(shares > -depth)
        values = self.values(points[point]) | {name: x[state] for name, x in self.listed.items()}
        return Nodes(values, log_weights[point] + shares[point, state], point)


def _may_rule_out(expr: Expr) -> bool:
    """Whether it holds a requirement of its own, as a mixture of uniforms does; −inf is then no underflow."""
    inner = [] if is_op(expr, "require") else expr.walk()
    return any(
        is_op(node, "require") or (isinstance(node, Const) and node.bounds[0] == -np.inf) for node in inner
    )


def _unless_minus_infinity(term: Term) -> Term:
    # Not through the algebra, which may take the test for proved.
    possible = Apply("not", (Apply("eq", (term.expr, Const(-np.inf))),))
    return Term(np.ones(len(term.weight)), Apply("require", (possible,)), term.origin)


def split(columns: np.ndarray, variables: Sequence[Variable]) -> dict[str, np.ndarray]:
    """A state, from the variables' elements laid end to end along the last axis."""
    ends = np.cumsum([v.size for v in variables])
    return {v.name: columns[..., end - v.size : end] for v, end in zip(variables, ends, strict=True)}


def listing(names: Iterable[str]) -> str:
    """Variables as a message names them."""
    return named(map(user_name, names))
