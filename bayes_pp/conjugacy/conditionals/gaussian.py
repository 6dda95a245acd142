"""Any linear-Gaussian structure as one block: the density exp(−½ xᵀ Q x + shiftᵀ x)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.elements import NORMAL, ElementLaws, ParameterArrays
from bayes_pp.conjugacy.normal.functions import CholeskySolve, Solve
from bayes_pp.conjugacy.normal.quadratic import Quadratic, products, quadratic, stored_entries
from bayes_pp.conjugacy.normal.scaling import common_factor, scaling
from bayes_pp.conjugacy.normal.solvers import Rounding, Solved
from bayes_pp.conjugacy.statistics import INVERSE, Declined
from bayes_pp.expr.algebra import log, split_data
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.matrices import log_determinant
from bayes_pp.expr.nodes import Const, Expr, Whole
from bayes_pp.expr.operations import LOG_ROOT_TWO_PI
from bayes_pp.expr.rows import group_sum, take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.graph.terms import Term
from bayes_pp.native.arrays.cholesky import Pattern

from .base import Conditional, Integral, describe_factor, describe_support, spans_of

LARGEST_WRITTEN = 300  # elements; beyond this, nobody wants the covariance matrix in full
PASSES_PER_SOLVE = 3  # over the stored entries: to fill, to factorise and to invert


@dataclass(frozen=True, eq=False)
class Gaussian(Conditional):
    """The vector x lays the variables end to end, and `precision` holds Q as `pattern` says.

    Rounding lowers the collapsed density where a scale is tiny, and would make an improper tail seem to die
    away. If the law is `guarded`, that density is NaN wherever rounding spoils it.
    """

    variables: tuple[Variable, ...]
    pattern: Pattern
    precision: Expr
    shift: Expr
    guarded: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, variables: Sequence[Variable], terms: Sequence[Term]) -> Gaussian:
        for variable in variables:
            if not variable.ranges_over(-np.inf, np.inf):
                name = user_name(variable.name)
                raise Declined(f"{name} is not normal: it lies in {describe_support(variable)}")
        spans = spans_of(tuple(variables))
        found = []
        for term in terms:
            own = products(term, frozenset(spans))
            if own is None:
                raise Declined(f"{describe_factor(term, variables[0].name)} is not normal and linear in it")
            found += own
        return cls(tuple(variables), *quadratic(found, spans))

    @classmethod
    def diagonal(cls, variable: Variable, mean: Expr, precision: Expr) -> Gaussian:
        every = np.arange(variable.size)
        pattern = Pattern(variable.size, every, every)
        entries = group_sum(precision, pattern.position(every, every), variable.size, pattern.length)
        return cls((variable,), pattern, entries, mean * precision)

    @property
    def name(self) -> str:
        return "MvNormal"

    @property
    def parents(self) -> frozenset[str]:
        return self.precision.variables | self.shift.variables

    @property
    def cost(self) -> float:
        return PASSES_PER_SOLVE * self.pattern.length

    @property
    def normal(self) -> bool:
        return True

    @property
    def quadratic(self) -> Quadratic:
        return Quadratic(self.pattern, self.precision, self.shift)

    @cached_property
    def scale(self) -> Expr | None:
        """The one latent number in precision and shift, if it multiplies both. Then the mean is constant."""
        return common_factor(self.quadratic)

    def as_gaussian(self) -> Gaussian:
        return self

    def covering(self, i: np.ndarray, j: np.ndarray) -> Gaussian:
        """The same law, solved in a way that gives the covariances of the elements i with the elements j."""
        if (i == j).all() or not len(self.pattern.pivots):
            return self
        row, column = stored_entries(self.pattern)
        wider = Pattern(self.size, np.concatenate([row, i]), np.concatenate([column, j]))
        entries = take(self.precision, self.pattern.position(row, column))
        precision = group_sum(entries, wider.position(row, column), len(row), wider.length)
        return replace(self, pattern=wider, precision=precision)

    def solve(self, state: State) -> Solved:
        value = Evaluator(state)
        function = self._function()
        with np.errstate(all="ignore"):
            return function.solved(*map(value.rows, self._arguments(), function.sizes))

    @cached_property
    def solution(self) -> Whole:
        """The mean, followed by the log-determinant of the precision."""
        return Whole(self._function(), self._arguments())

    def _function(self) -> Solve:
        return CholeskySolve(self.pattern, self.guarded and bool(self.parents))

    def _arguments(self) -> tuple[Expr, ...]:
        return self.precision, self.shift

    def rounding(self, state: State) -> Rounding:
        return self.solve(state).rounding()

    def squared_mean_in_sds(self) -> Expr | None:
        if self.scale is None:
            return None
        every = np.arange(self.size)
        return self.centre()[0] ** 2 * take(self.precision, self.pattern.position(every, every))

    def notation(self, state: State) -> Mapping[str, np.ndarray]:
        if self.size > LARGEST_WRITTEN:
            return {}
        solved = self.solve(state)
        return {"mean": solved.mean, "cov": solved.covariance()}

    def draw(self, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        x = self.solve(state).draw(rng.standard_normal((count, self.size)))
        return {name: x[:, span] for name, span in self.spans.items()}

    def marginal(self, name: str) -> ElementLaws:
        span = self.spans[name]

        def compute(state: State, elements: np.ndarray) -> ParameterArrays:
            solved = self.solve(state)
            chosen = span.start + elements
            return solved.mean[..., chosen], np.sqrt(solved.variances()[..., chosen])

        return ElementLaws(span.stop - span.start, NORMAL, compute, self.cost)

    def integral(self, graph: Graph) -> Integral:
        mean, log_det = self._with_matrix_outside(graph) or self.centre()
        point = {name: take(mean, np.arange(span.start, span.stop)) for name, span in self.spans.items()}
        return self._integral_at(graph, point, log_det / 2 - self.size * LOG_ROOT_TWO_PI, 1)

    def centre(self) -> tuple[Expr, Expr]:
        """The mean, and the log-determinant of the precision."""
        if self.scale is None:
            return take(self.solution, np.arange(self.size)), take(self.solution, self.size)
        # With the scale outside, a conjugate prior on it stays conjugate.
        mean, log_det = self._without_scale()
        return Const(mean), log_det + self.size * log(self.scale)

    def _without_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the log-determinant where the `scale` is 1."""
        precision, shift = (Const(split_data(expr)[0]) for expr in (self.precision, self.shift))
        solved = Gaussian(self.variables, self.pattern, precision, shift).solve({})
        return solved.mean, np.atleast_1d(solved.log_determinant)

    def _with_matrix_outside(self, graph: Graph) -> tuple[Expr, Expr] | None:
        """`centre` where the precision is K ⊗ Λ, and so has the determinant |K|ᵈ |Λ|ⁿ for n vectors."""
        matrix = graph.variables.get(min(self.parents)) if len(self.parents) == 1 else None
        if matrix is None or matrix.space != "definite":
            return None
        scaled = scaling(self.quadratic, matrix)
        if scaled is None:
            return None
        order = matrix.shape[-1]
        at_identity = self.solve({matrix.name: np.eye(order).ravel()})
        exponent = self.size / order * (-1 if scaled.statistic == INVERSE else 1)
        outside = exponent * log_determinant(Tensor(matrix.elements, matrix.shape)).expr
        return Const(at_identity.mean), np.atleast_1d(at_identity.log_determinant) + outside
