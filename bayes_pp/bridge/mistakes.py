"""Mistakes that only the PyTensor graph shows: the shapes and types that our reading flattens away."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor import scalar as ps
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.reshape import JoinDims
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor

from bayes_pp.bridge.reading.rounding import ROUNDING, is_scalar_op

from .density import interpreted

FEWEST_PAIRED = 4  # a smaller square is more likely a table than rows of data
ADDITIVE = 1e-9  # relative to its range: how closely a square must equal a column plus a row
_REARRANGING = (DimShuffle, Alloc, CheckAndRaise, Reshape, JoinDims, SpecifyShape, ViewOp)


class Pairing(NamedTuple):
    """The density of `statement` adds up `rows` × `rows` terms, one for each pair of a column and a row."""

    statement: str
    rows: int


class Truncation(NamedTuple):
    """A statement casts to integers either some free `variables`, or else data such as `example`."""

    statement: str
    variables: tuple[str, ...]
    example: float | None


class PlainGraphs:
    """The model's statements with constants in place of its variables, so that parts can be evaluated."""

    def __init__(self, model: pm.Model, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.model = model
        self._stand_ins = {
            rv: pt.constant(np.zeros(shapes[rv.name], rv.dtype), name=rv.name)
            for rv in model.basic_RVs
            if isinstance(rv.type, pt.TensorType) and rv.name in shapes
        }

    def _evaluate(self, outputs: Sequence[Any]) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return interpreted([], clone_replace(list(outputs), self._stand_ins, rebuild_strict=False))()

    def _own_ancestors(self, statement: Any) -> list[Any]:
        inputs = statement.owner.inputs if statement in self.model.basic_RVs else [statement]
        return list(ancestors(inputs, blockers=self.model.basic_RVs))

    def pairings(self) -> Iterator[Pairing]:
        """Likelihoods and Potentials that broadcast a column against a row of the same length."""
        for statement in (*self.model.observed_RVs, *self.model.potentials):
            value = self.model.rvs_to_values.get(statement)
            parts = self._own_ancestors(statement) + ([] if value is None else [value])
            if not any(_is_column(x) or _is_outer_sum(x) for x in parts):
                continue
            if value is not None and not isinstance(statement.type, pt.TensorType):
                continue
            density = statement if value is None else pm.logp(statement, value, warn_rvs=False)
            if rows := self._paired_rows(density):
                yield Pairing(statement.name, rows)

    def _paired_rows(self, density: Any) -> int:
        """Follow each square from where it is formed, for as long as only elementwise operations act on it.

        A sum along one axis, or an array that is really two-dimensional, shows that the square was meant.
        """
        blockers = self.model.basic_RVs
        squares = {x: x for x in ancestors([density], blockers=blockers) if _is_outer_sum(x)}
        for node in toposort([density], blockers=blockers):
            formed = [squares[x] for x in node.inputs if x in squares]
            if isinstance(node.op, Elemwise):
                if any(_is_matrix(x) and x not in squares and not _is_fill(x) for x in node.inputs):
                    continue
                if not formed and self._pairs_strangers(node.inputs):
                    formed = node.outputs
            elif not (isinstance(node.op, _REARRANGING) or _is_total(node)):
                continue
            if formed:
                squares.update(dict.fromkeys(node.outputs, formed[0]))
        if density not in squares:
            return 0
        *_, rows, columns = self._evaluate([squares[density].shape])[0]
        return int(rows) if rows == columns >= FEWEST_PAIRED else 0

    def _pairs_strangers(self, inputs: Sequence[Any]) -> bool:
        """A column and a row of the same quantity, as in x[:, None] − x, are paired on purpose."""
        columns = [self._sources(x) for x in inputs if _is_column(x)]
        rows = [self._sources(x) for x in inputs if _last_axes(x) == (True, False)]
        return any(column != row for column in columns for row in rows)

    def _sources(self, x: Any) -> set[Any]:
        """The variables and the arrays of data that something is computed from."""
        blockers = self.model.basic_RVs
        sources = set()
        for leaf in ancestors([x], blockers=blockers):
            if leaf in blockers:
                sources.add(leaf.name)
            elif (data := _data(leaf)) is not None and data.size >= FEWEST_PAIRED:
                sources.add(data.tobytes())
        return sources

    def truncations(self) -> Iterator[Truncation]:
        """Casts to integers that lose something, and that no rounding before them announces."""
        free = set(self.model.free_RVs)
        for statement in (*self.model.basic_RVs, *self.model.potentials):
            for result in self._own_ancestors(statement):
                source = _cast_source(result)
                if source is None:
                    continue
                latent = [x for x in ancestors([source], blockers=self.model.basic_RVs) if x in free]
                if not latent:
                    (values,) = self._evaluate([source])
                    with np.errstate(invalid="ignore"):
                        lost = np.ravel(values)[np.ravel(values.astype(result.dtype) != values)]
                    if lost.size:
                        yield Truncation(statement.name, (), float(lost[0]))
                elif names := _continuous_sources(source, free):
                    yield Truncation(statement.name, names, None)


def in_likelihood(model: pm.Model) -> set[str]:
    """The free variables that the formula of some likelihood or Potential mentions, however indirectly."""
    reached = set(ancestors([*model.observed_RVs, *model.potentials]))
    return {rv.name for rv in model.free_RVs if rv in reached}


def _data(x: Any) -> np.ndarray | None:
    if not isinstance(x.type, pt.TensorType):
        return None
    if isinstance(x, SharedVariable):
        return np.asarray(x.get_value(borrow=True))
    return np.asarray(x.data) if isinstance(x, Constant) else None


def _last_axes(x: Any) -> tuple[bool, ...]:
    """Whether each of the last two axes is known to have length 1."""
    return tuple(x.type.broadcastable[-2:]) if isinstance(x.type, pt.TensorType) else ()


def _is_column(x: Any) -> bool:
    return _last_axes(x) == (False, True)


def _is_matrix(x: Any) -> bool:
    return _last_axes(x) == (False, False)


def _is_fill(x: Any) -> bool:
    return x.owner is not None and isinstance(x.owner.op, Alloc) and not _is_matrix(x.owner.inputs[0])


def _is_total(node: Any) -> bool:
    return isinstance(node.op, CAReduce) and node.outputs[0].ndim == 0


def _is_outer_sum(x: Any) -> bool:
    """Whether it is a square of data that NumPy made by adding a column to a different row."""
    data = _data(x)
    if data is None or data.ndim != 2 or not len(data) == data.shape[1] >= FEWEST_PAIRED:
        return False
    data = data.astype(float)
    column = data[:, :1] - data[0, 0]
    row = data[:1] - data[0, 0]
    additive = np.abs(data - data[0, 0] - column - row).max() <= ADDITIVE * np.ptp(data)
    return bool(additive and column.any() and row.any() and not np.allclose(np.abs(column.T), np.abs(row)))


def _kind(x: Any) -> str:
    return np.dtype(x.type.dtype).kind if hasattr(x.type, "dtype") else ""


def _cast_source(result: Any) -> Any:
    """The numbers of another type that were put into this array of integers, if any were."""
    if result.owner is None or _kind(result) not in ("i", "u"):
        return None
    if is_scalar_op(result.owner, ps.Cast):
        source = result.owner.inputs[0]
    elif isinstance(result.owner.op, IncSubtensor | AdvancedIncSubtensor):
        source = result.owner.inputs[1]
    else:
        return None
    return None if np.can_cast(source.dtype, result.dtype) else source


def _continuous_sources(source: Any, free: set[Any]) -> tuple[str, ...]:
    """The continuous variables that reach a value without being rounded or compared on the way."""
    whole = [
        x for x in ancestors([source], blockers=free) if _kind(x) != "f" or is_scalar_op(x.owner, ROUNDING)
    ]
    reached = ancestors([source], blockers={*free, *whole})
    return tuple(x.name for x in reached if x in free and _kind(x) == "f")
