"""Rounding in normal blocks: how large it is, where it makes a density unknown, and how QR halves it.

Rounding lowers the density where a scale is tiny, and would make an improper tail seem to die away.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.conditional import Conjugate
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian, products
from bayes_pp.expr.algebra import ZERO, add, log
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.matrices import each_matrix
from bayes_pp.expr.nodes import Apply, Const, Expr, Function, Whole
from bayes_pp.expr.rows import full, group_sum, take
from bayes_pp.graph.factors import Graph, Term
from bayes_pp.graph.laws import LOG_ROOT_TWO_PI
from bayes_pp.native.cholesky import Factorisation

MOST_OPERATIONS, LARGEST_QR = 2e7, 270  # of one factorisation
LEAST_PIVOT, EPSILON = 1e-13, np.finfo(float).eps
MOST_SDS_OFF, MOST_RELATIVE = (
    0.05,
    1e-3,
)  # the errors of a mean and a determinant past which a density is unknown


class Guarded(Gaussian):
    """Its solution is NaN where rounding would spoil the collapsed density."""

    @cached_property
    def diagonal(self) -> np.ndarray:
        every = np.arange(self.pattern.size)
        return self.pattern.position(every, every)

    @cached_property
    def solution(self) -> Whole:
        def numpy(precision: np.ndarray, shift: np.ndarray) -> np.ndarray:
            factors, diagonal = Factorisation(self.pattern, precision), precision[..., self.diagonal]
            mean, inflation = factors.solve(shift), (diagonal / factors.pivots).max(axis=-1)
            sound = (EPSILON * inflation < MOST_RELATIVE) & (
                _sds_off(mean, diagonal * inflation[..., None]) < MOST_SDS_OFF
            )
            log_determinant = np.where(
                sound | (self.scale is not None) | (not self.parents), factors.log_determinant, np.nan
            )
            return np.concatenate(
                [mean, np.broadcast_to(log_determinant, mean.shape[:-1])[..., None]], axis=-1
            )

        plain = super().solution
        return Whole(replace(plain.function, numpy=numpy), plain.args)


def _sds_off(mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return EPSILON * (np.abs(mean) * np.sqrt(precision)).max(axis=-1)


def guarded(rest: Graph, laws: Iterable[object]) -> Graph:
    """The remainder, with NaN wherever a collapsed normal's sd is lost in the rounding of its mean."""
    terms = []
    for law in laws:
        if (
            isinstance(law, Conjugate)
            and law.family.name == "Normal"
            and law.parents <= rest.variables.keys()
        ):
            mean, precision = law.parameters
        elif isinstance(law, Gaussian) and law.scale is not None and law.parents <= rest.variables.keys():
            every = np.arange(law.pattern.size)
            mean, precision = law.centre()[0], take(law.precision, law.pattern.position(every, every))
        else:
            continue
        if (room := (MOST_SDS_OFF / EPSILON) ** 2 - mean**2 * precision).variables:
            unknown = Apply(
                "mul", (ZERO, Apply("log", (room,)))
            )  # not through the algebra, which would drop it
            terms.append(Term(np.ones(unknown.size), unknown, ""))
    return replace(rest, terms=(*rest.terms, *terms))


class Triangle:
    """R in the QR of [A | b] at a batch of states, for the density exp(−½ ‖A x − b‖²)."""

    def __init__(self, stacked: np.ndarray, size: int) -> None:
        stacked = stacked.reshape(*stacked.shape[:-1], -1, size + 1)
        r = np.linalg.qr(stacked, mode="r")[..., :size, :]
        pivots = np.abs(np.diagonal(r, axis1=-2, axis2=-1))
        self.norms = np.linalg.norm(stacked[..., :size], axis=-2)
        r[~(pivots > LEAST_PIVOT * self.norms).all(axis=-1)] = np.nan
        self.root = each_matrix(np.linalg.inv, r[..., :size])  # of the covariance
        self.mean = each_matrix(lambda m: np.linalg.solve(m[..., :size], m[..., size:]) + 0 * m, r)[..., 0]
        self.log_determinant = 2 * np.log(pivots).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Squares(Gaussian):
    """`stacked` holds [A | b] row by row; `example` is any state of the parents."""

    stacked: Expr
    example: State

    def triangle(self, state: State) -> Triangle:
        return Triangle(Evaluator(state)(self.stacked), self.pattern.size)

    @cached_property
    def solution(self) -> Whole:
        size = self.pattern.size

        def numpy(stacked: np.ndarray) -> np.ndarray:
            triangle = Triangle(stacked, size)
            sound = (_sds_off(triangle.mean, triangle.norms**2) < MOST_SDS_OFF) | (self.scale is not None)
            return np.concatenate(
                [triangle.mean, np.where(sound, triangle.log_determinant, np.nan)[..., None]], axis=-1
            )

        return Whole(Function("least_squares", (self.stacked.size,), size + 1, numpy), (self.stacked,))

    def centre(self) -> tuple[Expr, Expr]:
        if self.scale is None:
            return super().centre()
        size, value = self.pattern.size, Evaluator(self.example)
        at_example, ratio = value(self.solution), log(self.scale) - np.log(value(self.scale))
        return Const(at_example[:size]), (at_example[size:] + size * ratio) / 2 - size * LOG_ROOT_TWO_PI


def as_squares(graph: Graph, law: Gaussian, example: State) -> Gaussian:
    """The same law, solved by QR if it is a small sum of squares."""
    block, width = frozenset(law.spans), law.pattern.size + 1
    found = [product for term in graph.touching(block) for product in products(term, block) or ()]
    rows = max(sum(product.rows for product in found), width)
    if rows * width**2 > MOST_OPERATIONS or any(
        p.left is not p.right or p.weight.bounds[1] > 0 for p in found
    ):
        return law
    entries, first = [], 0
    for product in found:
        root, own = (-2 * product.weight) ** 0.5, np.arange(product.rows)
        entries.append((-root * product.left.rest, (first + own + 1) * width - 1))
        for part in product.left.parts:
            assert isinstance(part.index, Const)
            row = own if part.rows is None else part.rows
            column = law.spans[part.name].start + full(part.index.values, len(row))
            entries.append((part.spread(root) * part.coefficient, (first + row) * width + column))
        first += product.rows
    stacked = add(*[group_sum(values, cells, len(cells), rows * width) for values, cells in entries])
    return Squares(law.variables, law.pattern, law.precision, law.shift, stacked, example)


def rounding(law: Conjugate | Gaussian, state: State) -> tuple[np.ndarray, np.ndarray]:
    """At each state, about the relative error of a solve, and the error of the mean in sds."""
    if isinstance(law, Conjugate):
        return np.zeros(1), _sds_off(*map(Evaluator(state), law.parameters)) / 4
    if isinstance(law, Squares):
        triangle = law.triangle(state)
        inflation = (triangle.norms * np.linalg.norm(triangle.root, axis=-1)).max(axis=-1)
        return EPSILON * inflation, _sds_off(triangle.mean, triangle.norms**2)
    assert isinstance(law, Guarded)
    factors, shift = law.factorised(state)
    diagonal = Evaluator(state).rows(law.precision, law.pattern.length)[..., law.diagonal]
    inflation = (diagonal * factors.variances()).max(axis=-1)
    return 4 * EPSILON * inflation, _sds_off(factors.solve(shift), diagonal * inflation[..., None])
