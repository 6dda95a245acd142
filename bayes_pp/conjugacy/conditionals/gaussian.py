"""Any linear-Gaussian structure as one block: the density exp(−½ xᵀ Q x + shiftᵀ x)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayes_pp.conjugacy.statistics import Form, decompose
from bayes_pp.expr.algebra import (
    ONE,
    add,
    apply,
    factors,
    gate,
    is_number,
    is_op,
    log,
    mul,
    split_data,
    split_power,
)
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import join
from bayes_pp.expr.nodes import Const, Expr, Function, Reduce, Whole
from bayes_pp.expr.rows import full, group_sum, take
from bayes_pp.graph.factors import Graph, Term, Variable
from bayes_pp.graph.laws import LOG_ROOT_TWO_PI
from bayes_pp.native.cholesky import Factorisation, Pattern

MATRIX_PRODUCT_FROM = 50_000


@dataclass(frozen=True, eq=False)
class Product:
    """weight × left × right in each of `rows` rows, where left and right are affine in the block."""

    rows: int
    weight: Expr
    left: Form
    right: Form


def products(term: Term, block: frozenset[str]) -> list[Product] | None:
    """The term as products of affine forms, or None if it is not quadratic in the block."""
    found = list(_products(term.expr, term.rows, Const(term.weight), block))
    return None if None in found else [product for product in found if product is not None]


def _products(expr: Expr, rows: int, weight: Expr, block: frozenset[str]) -> Iterator[Product | None]:
    inside = [f for f in factors(expr) if not block.isdisjoint(f.variables)]
    if not inside:
        return
    weight = mul(weight, *[f for f in factors(expr) if block.isdisjoint(f.variables)])
    first, switch = inside[0], inside[0].children[0]
    if len(inside) == 1 and is_op(first, "add"):
        for part in first.children:
            yield from _products(part, rows, weight, block)
    elif len(inside) == 1 and isinstance(first, Reduce) and first.op == "add" and first.size == rows:
        yield from _products(first.body, first.starts[-1], take(weight, first.owners), block)
    elif len(inside) == 1 and is_op(first, "gate") and block.isdisjoint(switch.variables):
        yield from _products(first.children[1], rows, weight * switch, block)
    elif len(inside) == 1 and is_op(first, "where") and switch.boolean and block.isdisjoint(switch.variables):
        yield from _products(first.children[1], rows, gate(switch, weight), block)
        yield from _products(first.children[2], rows, gate(apply("not", switch), weight), block)
    else:
        squared = len(inside) == 1 and split_power(first)[1] == 2
        sides = [split_power(first)[0]] if squared else inside
        forms = [decompose(side, rows, block) for side in sides[:2]]
        good = [f for f in forms if f and f.affine and all(isinstance(part.index, Const) for part in f.parts)]
        if len(good) != len(sides):
            yield None
        else:
            yield Product(rows, weight, good[0], good[-1] if squared or len(good) == 2 else Form(ONE, []))


@dataclass(frozen=True, eq=False)
class _Design:
    """A sparse matrix, sorted by row, whose entries are data × latent."""

    row: np.ndarray
    column: np.ndarray
    data: np.ndarray
    latent: Expr


def _designs(form: Form, rows: int, offsets: dict[str, int]) -> list[_Design]:
    """One matrix for all the parts that share a latent coefficient; most have none."""
    shared: dict[Expr, list[tuple[np.ndarray, ...]]] = {}
    designs = []
    for part in form.parts:
        assert isinstance(part.index, Const)
        count, (data, latent) = part.count(rows), split_data(part.coefficient)
        row = np.arange(rows) if part.rows is None else part.rows
        entries = row, offsets[part.name] + full(part.index.values, count), full(data, count)
        if latent.size == 1:
            shared.setdefault(latent, []).append(entries)
        else:
            designs.append(_Design(*entries, latent))
    for latent, pieces in shared.items():
        row, column, data = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(row, kind="stable")
        order = order[data[order] != 0]
        designs.append(_Design(row[order], column[order], data[order], latent))
    return designs


def _cross(a: _Design, weight: Expr, b: _Design, rows: int, size: int) -> tuple[np.ndarray, np.ndarray, Expr]:
    """The entries (i, j, value) of Aᵀ diag(weight) B; positions may repeat."""
    data, latent = split_data(weight)
    pairs = np.bincount(b.row, minlength=rows)[a.row].sum()
    if pairs > MATRIX_PRODUCT_FROM and latent.size == a.latent.size == b.latent.size == 1:
        left = scipy.sparse.csr_array((a.data * full(data, rows)[a.row], (a.column, a.row)), (size, rows))
        product = (left @ scipy.sparse.csr_array((b.data, (b.row, b.column)), (rows, size))).tocoo()
        return (
            product.row.astype(np.int64),
            product.col.astype(np.int64),
            mul(product.data, latent, a.latent, b.latent),
        )
    p, q = join(a.row, b.row, rows)
    value = mul(a.data[p] * b.data[q], take(weight, a.row[p]), take(a.latent, p), take(b.latent, q))
    return a.column[p], b.column[q], value


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A joint normal conditional. Its vector lays the variables end to end; `precision` follows `pattern`."""

    variables: tuple[Variable, ...]
    pattern: Pattern
    precision: Expr
    shift: Expr

    @property
    def parents(self) -> frozenset[str]:
        return self.precision.variables | self.shift.variables

    @cached_property
    def spans(self) -> dict[str, slice]:
        return _spans(self.variables)

    def factorised(self, state: State) -> tuple[Factorisation, np.ndarray]:
        """The precision's factors, and the shift."""
        value = Evaluator(state)
        with np.errstate(all="ignore"):
            factorisation = Factorisation(self.pattern, value.rows(self.precision, self.pattern.length))
        return factorisation, value.rows(self.shift, self.pattern.size)

    @cached_property
    def solution(self) -> Whole:
        """The mean, followed by the log-determinant of the precision."""
        pattern = self.pattern

        def numpy(precision: np.ndarray, shift: np.ndarray) -> np.ndarray:
            factorisation = Factorisation(pattern, precision)
            mean = factorisation.solve(shift)
            last = np.broadcast_to(factorisation.log_determinant[..., None], (*mean.shape[:-1], 1))
            return np.concatenate([mean, last], axis=-1)

        function = Function("solve", (pattern.length, pattern.size), pattern.size + 1, numpy, pattern)
        return Whole(function, (self.precision, self.shift))

    @cached_property
    def scale(self) -> Expr | None:
        """One latent number that multiplies both precision and shift, and is all that is latent in them."""
        scale = split_data(self.precision)[1]
        return (
            scale
            if scale.size == 1 and (is_number(self.shift, 0) or split_data(self.shift)[1] == scale)
            else None
        )

    def centre(self) -> tuple[Expr, Expr]:
        """The mean, and the log-density there."""
        n, solution = self.pattern.size, self.solution
        if self.scale is None:
            return take(solution, np.arange(n)), take(solution, n) / 2 - n * LOG_ROOT_TWO_PI
        # With the scale outside, a conjugate prior on it stays conjugate.
        unscaled = Whole(solution.function, tuple(Const(split_data(arg)[0]) for arg in solution.args))
        values = Evaluator({})(unscaled)
        return Const(values[:n]), (values[n:] + n * log(self.scale)) / 2 - n * LOG_ROOT_TWO_PI


def _spans(variables: Sequence[Variable]) -> dict[str, slice]:
    ends = np.cumsum([v.size for v in variables])
    return {v.name: slice(int(end) - v.size, int(end)) for v, end in zip(variables, ends, strict=True)}


def gaussian_from(variables: Sequence[Variable], found: list[Product]) -> Gaussian:
    offsets = {name: span.start for name, span in _spans(variables).items()}
    size = sum(v.size for v in variables)
    entries, shifts = [], []
    for product in found:
        rows, weight, square = product.rows, product.weight, product.left is product.right
        left = _designs(product.left, rows, offsets)
        right = left if square else _designs(product.right, rows, offsets)
        entries += [_cross(a, weight, b, rows, size) for a in left for b in right]
        sides = (
            [(left, 2 * product.left.rest)]
            if square
            else [(left, product.right.rest), (right, product.left.rest)]
        )
        for designs, offset in sides:
            for a in designs if not is_number(offset, 0) else ():
                shifts.append(
                    group_sum(mul(a.data, a.latent, take(weight * offset, a.row)), a.column, len(a.row), size)
                )
    none = np.zeros(0, dtype=np.int64)
    pattern = Pattern(size, *(np.concatenate([none, *[entry[k] for entry in entries]]) for k in (0, 1)))
    precision = [
        group_sum(np.where(i == j, -2.0, -1.0) * value, pattern.position(i, j), len(i), pattern.length)
        for i, j, value in entries
        if len(i)
    ]
    return Gaussian(tuple(variables), pattern, add(*precision), add(*shifts))


def quadratic_blocks(graph: Graph) -> list[tuple[str, ...]]:
    """The largest linked sets of variables in which the log-density is jointly quadratic."""
    unbounded = [v for v in graph.variables.values() if v.ranges_over(-np.inf, np.inf) and v.size]

    def quadratic(names: list[str], block: list[str]) -> bool:
        return all(products(term, frozenset(block)) is not None for term in graph.touching(names))

    block = [v.name for v in unbounded]
    if not quadratic(block, block):
        block = []
        for v in sorted(unbounded, key=lambda v: -v.size):
            if quadratic([v.name], [*block, v.name]):
                block.append(v.name)
    groups = graph.groups(graph.variables[name] for name in block)
    return sorted(
        tuple(name for name, v in graph.variables.items() if v in group) for group in map(set, groups)
    )
