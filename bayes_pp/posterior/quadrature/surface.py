"""What collapsing leaves, as a log-density over free coordinates and a list of discrete states."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Apply, Const, Expr, Whole
from bayes_pp.expr.rows import full
from bayes_pp.graph.charts import in_coordinates, user_name
from bayes_pp.graph.factors import Graph, Variable

ROWS_AT_ONCE = 1_000_000
WIDEST_LOG_STEP = 10.0
_ROUGH = {"abs", "lt", "le", "eq", "sign", "floor", "trunc", "rint", "mod", "maximum", "minimum"}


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

    def spread(self, count: int) -> np.ndarray:
        """Nodes picked evenly by weight."""
        return np.searchsorted(self.weights.cumsum(), (np.arange(count) + 0.5) / count)


def batches(count: int, cost: float) -> Iterator[slice]:
    """Slices of `count` items, few enough at a time to bound the memory."""
    step = max(1, int(ROWS_AT_ONCE / max(cost, 1)))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def cost_of(exprs: Iterable[Expr]) -> float:
    """About how many numbers one evaluation computes."""
    total = 1.0
    for node in {node for expr in exprs for node in expr.walk() if node.variables}:
        total += node.size
        if isinstance(node, Whole):
            total += 100_000 if node.function.name == "pytensor" else 5 * sum(node.function.sizes)
    return total


def is_rough(expr: Expr, names: Iterable[str]) -> bool:
    """Whether it may have a kink or a jump in the named variables."""
    wanted = frozenset(names)
    return any(
        (isinstance(node, Apply) and node.op in _ROUGH)
        or (isinstance(node, Whole) and node.function.name == "pytensor")
        or getattr(node, "op", None) == "max"
        for node in expr.walk()
        if not wanted.isdisjoint(node.variables)
    )


def log_sum(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """log Σ exp, for values that are finite or −inf."""
    peak = np.maximum(values.max(axis=axis, keepdims=True), np.finfo(float).min)
    return np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


class Surface:
    """The log-density of the continuous variables' coordinates, summed over the `listed` discrete states.

    It is −inf where the model rules a point out, and NaN where floating point cannot tell its value.
    """

    def __init__(self, graph: Graph, listed: Mapping[str, np.ndarray], jacobian: bool = True) -> None:
        self.graph, self.listed = graph, listed
        self.continuous = [v for v in graph.variables.values() if v.name not in listed]
        bare = replace(graph, outputs={})
        free, self.charts = in_coordinates(bare, [v.name for v in self.continuous])
        if not jacobian:
            free = bare.substituted({name: chart.value for name, chart in self.charts.items()})
        self.axes = [self.charts[v.name].coordinates if v.name in self.charts else v for v in self.continuous]
        self.owners: list[Variable] = [
            v for v, axis in zip(self.continuous, self.axes, strict=True) for _ in range(axis.size)
        ]
        self.dimension = len(self.owners)
        self.logarithmic = np.array([v.name in self.charts for v in self.owners], dtype=bool)
        self.widest = np.where(self.logarithmic, WIDEST_LOG_STEP, np.inf)
        self.states = len(next(iter(listed.values()))) if listed else 1
        self.constant = sum(float(t.weighted.bounds[0]) for t in free.terms if isinstance(t.expr, Const))
        self.terms = [term for term in free.terms if not isinstance(term.expr, Const)]
        self.cost = cost_of(term.expr for term in self.terms)
        self.rough = any(is_rough(term.expr, [v.name for v in self.axes]) for term in self.terms)

    @property
    def names(self) -> str:
        return ", ".join(user_name(name) for name in self.graph.variables)

    def _split(self, points: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum([v.size for v in self.axes])
        return {v.name: points[..., end - v.size : end] for v, end in zip(self.axes, ends, strict=True)}

    def values(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The continuous variables at some points."""
        state = self._split(points)
        for name, chart in self.charts.items():
            state[name] = Evaluator(state).rows(chart.value, self.graph.variables[name].size)
        return {v.name: state[v.name] for v in self.continuous}

    def coordinate(self, axis: int, values: np.ndarray) -> np.ndarray:
        """Where along an axis its variable takes these values; NaN for those it cannot take."""
        v = self.owners[axis]
        if v.name not in self.charts:
            return values
        if v.space != "real":
            return np.zeros(0)
        state = {v.name: np.repeat(values[:, None], v.size, axis=1)}
        return Evaluator(state).rows(self.charts[v.name].inverse, v.size)[:, axis - self.owners.index(v)]

    def by_state(self, points: np.ndarray) -> np.ndarray:
        """The log-density, less `constant`, with a row for each point and a column for each listed state."""
        result = np.empty((len(points), self.states))
        for rows in batches(len(points), self.cost * self.states / 4):
            for columns in batches(self.states, self.cost / 4):
                state = self._split(points[rows, None]) | {k: x[columns] for k, x in self.listed.items()}
                value, total, barred = Evaluator(state), np.zeros(()), np.zeros((), dtype=bool)
                for term in self.terms:
                    part = value(term.expr) @ term.weight
                    if is_op(term.expr, "require"):
                        barred = barred | (part < 0)
                    else:
                        total = total + part
                result[rows, columns] = np.where(barred, -np.inf, np.where(np.isfinite(total), total, np.nan))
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
        """Weighted points, each shared out among the states that are within `depth` of its likeliest."""
        if not self.listed:
            return Nodes(self.values(points), log_weights, np.arange(len(points)))
        joint = self.by_state(points)
        joint[np.isnan(joint)] = -np.inf
        shares = joint - log_sum(joint)[:, None]
        point, state = np.nonzero(shares > -depth)
        values = self.values(points[point]) | {name: x[state] for name, x in self.listed.items()}
        return Nodes(values, log_weights[point] + shares[point, state], point)


def anchor_of(variable: Variable) -> np.ndarray:
    """Where the listing of an integer variable starts from: its finite end, or zero."""
    lower, upper = full(variable.lower, variable.size), full(variable.upper, variable.size)
    return np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))


def _ranges(variables: Sequence[Variable], reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Each element's least value and number of values; it goes `reach` steps towards an open end."""
    least = [np.where(v.lower == -np.inf, anchor_of(v) - reach + 1, v.lower) for v in variables]
    most = [np.where(v.upper == np.inf, anchor_of(v) + reach - 1, v.upper) for v in variables]
    lower, upper = (np.concatenate([np.zeros(0), *ends]) for ends in (least, most))
    return lower, upper - lower + 1


def count_states(variables: Sequence[Variable], reach: float) -> float:
    return float(np.prod(_ranges(variables, reach)[1]))


def list_states(variables: Sequence[Variable], reach: float) -> dict[str, np.ndarray]:
    """Every joint state of some integer variables."""
    lower, counts = _ranges(variables, reach)
    counts = counts.astype(np.int64)
    strides = np.cumprod(counts[::-1])[::-1] // counts
    table = lower + np.arange(counts.prod())[:, None] // strides % counts
    ends = np.cumsum([v.size for v in variables])
    return {v.name: table[:, end - v.size : end] for v, end in zip(variables, ends, strict=True)}
