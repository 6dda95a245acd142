"""Expressions as a list of assignments, each of one operation on the results of earlier ones.

A tape computes everything once, its gradient shares what the value needs, and its loops are so small that
most models find them compiled already.
"""

from collections.abc import Iterable
from itertools import count

import numpy as np

from bayes_pp.expr.algebra import ONE, add, apply, as_index, factors
from bayes_pp.expr.derivatives import Cotangent, leaf_cotangents
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter, Unknown, Whole
from bayes_pp.expr.rows import elements, group_sum, take
from bayes_pp.native.arrays.products import MatrixProduct

from .optimise import FEWEST_ROWS, nanoseconds, unrolled
from .repeats import as_matrix_product, repeated_arguments
from .source import SIMPLE_EXPONENTS

# A matrix with fewer entries than this that are not zero is quicker to multiply entry by entry.
DENSE_PRODUCT_FROM_SHARE = 0.06
# Sums of fewer rows than this, on average, are quicker to add up in place than in a loop each.
LONG_SUM = 12
MOST_ROWS_IN_CACHE = 100_000  # beyond this, reading them out of order is slow
JUST_ABOVE_ZERO = 1e-300

_numbers = count()


class Tape:
    """`entries` defines each intermediate result. `moving` names all that depends on the moving variables."""

    def __init__(self, moving: Iterable[str]) -> None:
        self.entries: dict[Unknown, Expr] = {}
        self.moving = set(moving)
        self._recorded: dict[Expr, Expr] = {}
        self._results: dict[Expr, Ref] = {}

    def record(self, expr: Expr) -> Expr:
        """Add what the expression needs. Gives data, or a reference to a variable or to a result."""
        if isinstance(expr, Const):
            return expr
        if expr not in self._recorded:
            self._recorded[expr] = self._record_anew(expr)
        return self._recorded[expr]

    @property
    def nanoseconds(self) -> float:
        """About how long it takes to compute all that moves."""
        return sum(nanoseconds(expr) for unknown, expr in self.entries.items() if unknown.name in self.moving)

    def gradient(self, total: Expr, unknowns: Iterable[Unknown]) -> list[Expr]:
        """Record the gradient of one number in each of some moving unknowns. Raises NoDerivative."""
        arrived: dict[str, list[Cotangent]] = {}

        def pass_down(seed: Cotangent) -> None:
            for leaf in leaf_cotangents(seed, self.moving):
                assert isinstance(leaf.node, Ref)
                arrived.setdefault(leaf.node.name, []).append(leaf)

        def summed(unknown: Unknown) -> Expr:
            return add(*[self._by_element(leaf) for leaf in arrived.get(unknown.name, [])])

        pass_down(Cotangent(self.record(total), ONE, 1))
        for unknown, expr in reversed(list(self.entries.items())):
            if unknown.name in arrived:
                masked = any(leaf.masked for leaf in arrived[unknown.name])
                pass_down(Cotangent(expr, self.record(summed(unknown)), unknown.size, masked))
        return [self.record(summed(unknown)) for unknown in unknowns]

    def _by_element(self, leaf: Cotangent) -> Expr:
        assert isinstance(leaf.node, Ref)
        index = leaf.node.index
        size = leaf.node.unknown.size
        if not any(factor.variables and factor.size > 1 for factor in factors(leaf.value)):
            return self.record(group_sum(leaf.value, index, leaf.rows, size))  # only data are summed
        long_sums = LONG_SUM * size <= leaf.rows <= MOST_ROWS_IN_CACHE
        if not isinstance(index, Const) or long_sums or (np.diff(index.values) >= 0).all():
            return self.record(group_sum(self.record(leaf.value), index, leaf.rows, size))
        return self.record(Scatter(leaf.value, index, leaf.rows, size))

    def _record_anew(self, node: Expr) -> Expr:
        match node:
            case Ref():
                return Ref(node.unknown, self.record(node.index))
            case At():
                return self._picked(self.record(node.source), self.record(node.index))
            case Apply():
                return self._operation(node)
            case Reduce():
                return self._reduction(node)
            case Scatter():
                return self._assign(
                    Scatter(self.record(node.body), self.record(node.target), node.rows, node.size)
                )
        assert isinstance(node, Whole)
        return self._assign(Whole(node.function, tuple(map(self.record, node.args))))

    def _picked(self, source: Expr, index: Expr) -> Expr:
        picked = take(source, index)
        if isinstance(picked, At):  # data, at a latent index
            return self._assign(picked)
        return self.record(picked)

    def _operation(self, node: Apply) -> Expr:
        associative = node.op in ("add", "mul")
        arguments = [_single_if_constant(argument) for argument in node.args]
        if repeated := repeated_arguments(arguments, max(argument.size for argument in arguments)):
            grouping, members = repeated
            if len(members) == len(arguments) or (associative and len(members) > 1):
                distinct = apply(node.op, *[take(member, grouping.example) for member in members])
                part = self._picked(self.record(distinct), as_index(grouping.group))
                others = [argument for argument in arguments if argument not in members]
                return self.record(Apply(node.op, (*others, part))) if others else part
        if _is_real_power(node):  # two vectorised loops beat the C library's power
            return self.record(Apply("exp", (node.args[1] * Apply("log", node.args[:1]),)))
        arguments = [self.record(argument) for argument in arguments]
        if not associative:
            return self._assign(Apply(node.op, tuple(arguments)), like=node)
        # Two at a time, single numbers first and moving ones last, so that the most is done the least often.
        arguments.sort(key=lambda argument: (argument.size > 1, self._moves(argument)))
        result = arguments[0]
        for argument in arguments[1:-1]:
            result = self._assign(Apply(node.op, (result, argument)))
        return self._assign(Apply(node.op, (result, arguments[-1])), like=node)

    def _reduction(self, node: Reduce) -> Expr:
        if product := as_matrix_product(node):
            return self._product(*product)
        if node.size >= FEWEST_ROWS and (formula := unrolled(node)):
            return self.record(formula)
        body = self.record(node.body)
        rows = int(node.starts[-1])
        if node.op == "add" and node.size > 1 and rows < LONG_SUM * node.size:
            return self._assign(Scatter(body, Const(node.owners), rows, node.size))
        return self._assign(Reduce(node.op, body, node.starts))

    def _product(self, matrix: np.ndarray, vector: Expr) -> Expr:
        vector = self.record(vector)
        if np.count_nonzero(matrix) >= DENSE_PRODUCT_FROM_SHARE * matrix.size:
            return self._assign(Whole(MatrixProduct.of(matrix), (vector,)))
        row, column = np.nonzero(matrix)
        body = self.record(matrix[row, column] * take(vector, column))
        return self._assign(Scatter(body, Const(row), len(row), len(matrix)))

    def _assign(self, expr: Expr, like: Expr | None = None) -> Ref:
        """A new result, unless there is an equal one. It keeps the range of `like`, which it stands for."""
        if expr not in self._results:
            known = like or expr
            low, high = known.bounds
            if low == 0 and not known.boolean:  # a continuous unknown is taken never to be at its bound
                low = JUST_ABOVE_ZERO if known.positive else -JUST_ABOVE_ZERO
            unknown = Unknown(f"\0result {next(_numbers)}", expr.size, low, high, known.boolean)
            self.entries[unknown] = expr
            if self._moves(expr):
                self.moving.add(unknown.name)
            self._results[expr] = self._recorded[expr] = elements(unknown)
        return self._results[expr]

    def _moves(self, expr: Expr) -> bool:
        return not self.moving.isdisjoint(expr.variables)


def _is_real_power(node: Apply) -> bool:
    if node.op not in ("pow", "power") or node.size < FEWEST_ROWS or not node.args[0].positive:
        return False
    return node.op == "pow" or abs(node.args[1].bounds[0]) not in SIMPLE_EXPONENTS


def _single_if_constant(expr: Expr) -> Expr:
    return Const(expr.values[0]) if isinstance(expr, Const) and expr.equals(expr.values[0]) else expr
