"""Write terms that are quadratic in a block as −½ xᵀ Q x + shiftᵀ x, with a sparse precision matrix Q."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.statistics import Form, decompose
from bayes_pp.expr.algebra import ONE, add, apply, factors, gate, is_number, mul
from bayes_pp.expr.nodes import Apply, Const, Expr, Reduce
from bayes_pp.expr.rows import group_sum, take
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.terms import Term
from bayes_pp.native.arrays.cholesky import Pattern

from .design import Design, cross, designs


@dataclass(frozen=True, eq=False)
class AffineProduct:
    """weight × left × right in each of `rows` rows, where left and right are affine in the block."""

    rows: int
    weight: Expr
    left: Form
    right: Form

    @property
    def square(self) -> bool:
        return self.left is self.right


class Quadratic(NamedTuple):
    """`precision` holds the entries of Q, stored as `pattern` says."""

    pattern: Pattern
    precision: Expr
    shift: Expr


def products(term: Term, block: frozenset[str]) -> list[AffineProduct] | None:
    """The term as products of affine forms, or None if it is not quadratic in the block."""
    found = list(_products(term.expr, term.rows, Const(term.weight), block))
    return None if None in found else [product for product in found if product is not None]


def _products(expr: Expr, rows: int, weight: Expr, block: frozenset[str]) -> Iterator[AffineProduct | None]:
    inside = [f for f in factors(expr) if not block.isdisjoint(f.variables)]
    if not inside:
        return
    weight = mul(weight, *[f for f in factors(expr) if block.isdisjoint(f.variables)])
    if len(inside) > 1:
        yield _product_of(inside, rows, weight, block)
        return
    match inside[0]:
        case Apply(op="add", args=parts):
            for part in parts:
                yield from _products(part, rows, weight, block)
        case Reduce(op="add") as total if total.size == rows:
            yield from _products(total.body, total.starts[-1], take(weight, total.owners), block)
        case Apply(op="gate", args=(switch, value)) if block.isdisjoint(switch.variables):
            yield from _products(value, rows, weight * switch, block)
        case Apply(op="where", args=(test, on, off)) if test.boolean and block.isdisjoint(test.variables):
            yield from _products(on, rows, gate(test, weight), block)
            yield from _products(off, rows, gate(apply("not", test), weight), block)
        case Apply(op="power", args=(base, exponent)) if is_number(exponent, 2):
            side = affine_form(base, rows, block)
            yield None if side is None else AffineProduct(rows, weight, side, side)
        case factor:
            yield _product_of([factor, ONE], rows, weight, block)


def _product_of(sides: list[Expr], rows: int, weight: Expr, block: frozenset[str]) -> AffineProduct | None:
    if len(sides) != 2:
        return None
    left, right = (affine_form(side, rows, block) for side in sides)
    return AffineProduct(rows, weight, left, right) if left and right else None


def affine_form(expr: Expr, rows: int, block: frozenset[str]) -> Form | None:
    """The form of an expression that is affine in elements of the block which the data alone pick."""
    form = decompose(expr, rows, block)
    return (
        form if form and form.affine and all(isinstance(part.index, Const) for part in form.parts) else None
    )


def quadratic(found: list[AffineProduct], spans: Mapping[str, slice]) -> Quadratic:
    """The sum of the products, for the vector in which the variables lie at `spans`."""
    entries, shift = entries_and_shift(found, spans)
    none = np.zeros(0, dtype=np.int64)
    row = np.concatenate([none, *[i for i, _, _ in entries]])
    column = np.concatenate([none, *[j for _, j, _ in entries]])
    pattern = Pattern(max(span.stop for span in spans.values()), row, column)
    precision = [group_sum(value, pattern.position(i, j), len(i), pattern.length) for i, j, value in entries]
    return Quadratic(pattern, add(*precision), shift)


def entries_and_shift(
    found: list[AffineProduct], spans: Mapping[str, slice]
) -> tuple[list[tuple[np.ndarray, np.ndarray, Expr]], Expr]:
    """What the products add to Q, as (i, j, value) with repeats, and to the shift."""
    size = max(span.stop for span in spans.values())
    entries = []
    shifts = []
    for product in found:
        rows = product.rows
        left = designs(product.left, rows, spans)
        right = left if product.square else designs(product.right, rows, spans)
        entries += [cross(a, product.weight, b, rows) for a in left for b in right]
        if product.square:
            shifts += _transposed_times(left, 2 * product.weight * product.left.rest, size)
        else:
            shifts += _transposed_times(left, product.weight * product.right.rest, size)
            shifts += _transposed_times(right, product.weight * product.left.rest, size)
    # Entries (i, j) and (j, i) share one place, so only the diagonal needs the factor of two.
    return [(i, j, np.where(i == j, -2.0, -1.0) * value) for i, j, value in entries if len(i)], add(*shifts)


def _transposed_times(matrices: list[Design], vector: Expr, size: int) -> list[Expr]:
    """Aᵀ vector, for each matrix A."""
    if is_number(vector, 0):
        return []
    return [
        group_sum(mul(a.data, a.latent, take(vector, a.row)), a.column, len(a.row), size) for a in matrices
    ]


def stored_entries(pattern: Pattern) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each entry that a pattern stores, with each symmetric pair once."""
    diagonal = np.arange(pattern.size)
    below, above = np.tril_indices(len(pattern.rest), -1)
    row = np.concatenate([diagonal, pattern.pivot_of, pattern.rest[below]])
    column = np.concatenate([diagonal, pattern.other, pattern.rest[above]])
    return row, column


def quadratic_blocks(graph: Graph) -> list[tuple[str, ...]]:
    """The largest linked sets of variables in which the log-density is jointly quadratic."""
    unbounded = [v for v in graph.variables.values() if v.ranges_over(-np.inf, np.inf) and v.size]

    def is_quadratic(names: list[str], block: list[str]) -> bool:
        return all(products(term, frozenset(block)) is not None for term in graph.touching(names))

    block = [v.name for v in unbounded]
    if not is_quadratic(block, block):
        block = []
        for v in sorted(unbounded, key=lambda v: -v.size):
            if is_quadratic([v.name], [*block, v.name]):
                block.append(v.name)
    groups = graph.groups(graph.variables[name] for name in block)
    return sorted(
        tuple(name for name, v in graph.variables.items() if v in group) for group in map(set, groups)
    )
