"""Evaluate expressions with NumPy, at many states at once and with nothing compiled."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from .nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter, Whole
from .operations import OPERATIONS

# Each variable's flattened elements lie along the last axis; the axes before it broadcast.
type State = Mapping[str, np.ndarray]
# Segments up to this long are combined column by column, since `reduceat` pays for each segment.
SHORT_SEGMENT = 8


def evaluate(expr: Expr, state: State) -> np.ndarray:
    """The rows of an expression along the last axis, which has length 1 if they are all equal."""
    return Evaluator(state)(expr)


class Evaluator:
    """Evaluates several expressions at one state, and what they share only once."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._known: dict[Expr, np.ndarray] = {}

    def __call__(self, expr: Expr) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._value(expr)

    def rows(self, expr: Expr, rows: int) -> np.ndarray:
        return spread(self(expr), rows)

    def _value(self, node: Expr) -> np.ndarray:
        if isinstance(node, Const):
            return node.values
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: Expr) -> np.ndarray:
        match node:
            case Ref():
                return _gather(np.asarray(self.state[node.name], dtype=float), self._value(node.index))
            case At():
                return _gather(spread(self._value(node.source), node.source.size), self._value(node.index))
            case Apply():
                return OPERATIONS[node.op].numpy(*[np.asarray(self._value(arg), float) for arg in node.args])
            case Reduce():
                return _reduce(node, spread(self._value(node.body), node.starts[-1]))
            case Scatter():
                body, target = (spread(self._value(child), node.rows) for child in node.children)
                return scatter_add(body, target.astype(np.int64), node.size)
        assert isinstance(node, Whole)
        return node.function.numpy(*map(spread, map(self._value, node.args), node.function.sizes))


def spread(values: np.ndarray, rows: int) -> np.ndarray:
    """The values with one for each row, where a single one stood for them all."""
    return values if values.shape[-1] == rows else np.broadcast_to(values, (*values.shape[:-1], rows))


def scatter_add(values: np.ndarray, target: np.ndarray, size: int) -> np.ndarray:
    """Sum along the last axis into `size` bins."""
    values, target = np.broadcast_arrays(values, target)
    batch = values.shape[:-1]
    count = int(np.prod(batch))
    bins = target + size * np.arange(count).reshape(*batch, 1)
    sums = np.bincount(bins.ravel(), values.ravel(), count * size)
    return sums.reshape(*batch, size).astype(float, copy=False)


def _gather(source: np.ndarray, index: np.ndarray) -> np.ndarray:
    index = index.astype(np.int64, copy=False)
    if index.ndim == 1 or source.ndim == 1:
        return source[..., index]
    batch = np.broadcast_shapes(source.shape[:-1], index.shape[:-1])
    source, index = (np.broadcast_to(x, (*batch, x.shape[-1])) for x in (source, index))
    return np.take_along_axis(source, index, axis=-1)


def _reduce(node: Reduce, body: np.ndarray) -> np.ndarray:
    if node.op == "add":
        return _by_segment(node, np.add, body, 0.0)
    if node.op == "max":
        return _by_segment(node, np.maximum, body, -np.inf)
    body = np.where(np.isnan(body), -np.inf, body)  # an undefined density is an impossible state
    largest = _by_segment(node, np.maximum, body, -np.inf)
    shift = np.where(np.isfinite(largest), largest, 0.0)
    return shift + np.log(_by_segment(node, np.add, np.exp(body - shift[..., node.owners]), 0.0))


def _by_segment(node: Reduce, ufunc: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
    if 0 < node.width <= SHORT_SEGMENT and node.size > node.width:
        return reduce(ufunc, [values[..., k :: node.width] for k in range(node.width)]).astype(
            float, copy=False
        )
    filled = node.counts > 0
    result = np.full((*values.shape[:-1], node.size), empty)
    if filled.any():
        result[..., filled] = ufunc.reduceat(values, node.starts[:-1][filled], axis=-1)
    return result
