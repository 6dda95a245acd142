"""Write an expression as Σ coefficient × statistic(x) + rest, by one rule for each operation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_pp.expr import rows as _rows
from bayes_pp.expr.algebra import ONE, ZERO, add, apply, as_index, gate, is_number, log, mul, where
from bayes_pp.expr.incidence import join
from bayes_pp.expr.matrices import Inverse, LogDeterminant
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Whole
from bayes_pp.expr.rows import full, is_identity, reduce, rowwise, take


class Declined(Exception):
    """A block has no known conditional, or cannot be collapsed; the message says why."""


class Statistic(NamedTuple):
    """A function of a variable: a "power" and its exponent, or else a name with {} for the variable."""

    kind: str
    exponent: float = 0.0

    def of(self, x: str) -> str:
        return f"{x}^{self.exponent:g}".removesuffix("^1") if self.kind == "power" else self.kind.format(x)


def power(exponent: float) -> Statistic:
    return Statistic("power", float(exponent))


LINEAR = power(1)
SQUARE = power(2)
LOG = Statistic("log {}")
LOG_COMPLEMENT = Statistic("log(1 − {})")
LOG_DETERMINANT = Statistic("log det {}")
INVERSE = Statistic("the inverse of {}")  # the entries of a matrix's inverse


@dataclass(frozen=True, eq=False)
class FormPart:
    """Entries of the form coefficient × statistic(variable[index]), each added to one row of an expression.

    Entry k belongs to row k, unless `rows` gives the row of each entry. For a 2 × 3 matrix X, the expression
    X @ beta is one part with six entries: its coefficient is X flattened, its index is (0, 1, 2, 0, 1, 2),
    and its rows are (0, 0, 0, 1, 1, 1).
    """

    statistic: Statistic
    name: str
    index: Expr
    coefficient: Expr
    rows: np.ndarray | None = None

    def spread(self, by_row: Expr) -> Expr:
        """A value for each row, repeated for each of the row's entries."""
        return by_row if self.rows is None else take(by_row, self.rows)

    def count(self, row_count: int) -> int:
        """The number of entries."""
        return row_count if self.rows is None else len(self.rows)

    def positions(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The row of each entry and the element that it reads, for an index that is data."""
        assert isinstance(self.index, Const)
        row = np.arange(row_count) if self.rows is None else self.rows
        return row, full(self.index.values, len(row)).astype(np.int64, copy=False)


class Form(NamedTuple):
    """An expression as the sum of its parts and a `rest` that is free of the block."""

    rest: Expr
    parts: list[FormPart]

    @property
    def affine(self) -> bool:
        return all(part.statistic == LINEAR for part in self.parts)

    def times(self, factor: Expr) -> Form:
        parts = [replace(part, coefficient=part.coefficient * part.spread(factor)) for part in self.parts]
        return Form(gate(factor, self.rest), parts)

    def only_if(self, condition: Expr) -> Form:
        parts = [
            replace(part, coefficient=gate(part.spread(condition), part.coefficient)) for part in self.parts
        ]
        return Form(gate(condition, self.rest), parts)


def decompose(expr: Expr, rows: int, block: frozenset[str]) -> Form | None:
    """The form of an expression in the block's variables, or None if it has none."""
    if block.isdisjoint(expr.variables):
        return Form(expr, [])
    form = _by_operation(expr, rows, block)
    return form if form is not None else _by_cases(expr, rows, block)


def _by_operation(expr: Expr, rows: int, block: frozenset[str]) -> Form | None:
    match expr:
        case Ref() if block.isdisjoint(expr.index.variables):
            return Form(ZERO, [FormPart(LINEAR, expr.name, expr.index, ONE)])
        case Apply(op="add"):
            return _sum(decompose(arg, rows, block) for arg in expr.args)
        case Apply(op="mul" | "gate"):
            inside = [arg for arg in expr.args if not block.isdisjoint(arg.variables)]
            form = decompose(inside[0], rows, block) if len(inside) == 1 else None
            others = [arg for arg in expr.args if arg is not inside[0]]
            return None if form is None else form.times(mul(*others))
        case Apply(op="power"):
            return _power(_single(expr.args[0], rows, block), expr.args[1].bounds[0])
        case Apply(op="log" | "log1p"):
            return _logarithm(_single(expr.args[0] + float(expr.op == "log1p"), rows, block))
        case Reduce(op="add") | Whole() if expr.size != rows:
            return _picked(expr, np.zeros(rows, dtype=np.int64), block)
        case Reduce(op="add"):
            if (body := decompose(expr.body, expr.starts[-1], block)) is None:
                return None
            parts = [
                replace(p, rows=expr.owners if p.rows is None else expr.owners[p.rows]) for p in body.parts
            ]
            return Form(reduce("add", body.rest, expr.starts), parts)
        case At() if isinstance(expr.index, Const):
            return _picked(expr.source, full(expr.index.values, rows), block)
        case Whole(function=LogDeterminant()):
            return _of_matrix(LOG_DETERMINANT, expr)
        case Whole(function=Inverse()):
            return _of_matrix(INVERSE, expr)
    return None


def _of_matrix(statistic: Statistic, call: Whole) -> Form | None:
    """A determinant belongs to its matrix's first entry, and each entry of an inverse to the same entry."""
    (matrix,) = call.args
    if not (isinstance(matrix, Ref) and is_identity(matrix.index, matrix.unknown.size)):
        return None
    index = as_index(np.arange(0, matrix.size, matrix.size // call.size))
    return Form(ZERO, [FormPart(statistic, matrix.name, index, ONE)])


def _sum(forms: Iterable[Form | None]) -> Form | None:
    rests = []
    parts: dict[object, FormPart] = {}
    for form in forms:
        if form is None:
            return None
        rests.append(form.rest)
        for part in form.parts:
            key = (part.statistic, part.name, part.index) if part.rows is None else part
            if key in parts:
                part = replace(part, coefficient=parts[key].coefficient + part.coefficient)
            parts[key] = part
    return Form(add(*rests), [part for part in parts.values() if not is_number(part.coefficient, 0)])


def _single(expr: Expr, rows: int, block: frozenset[str]) -> tuple[Expr, FormPart] | None:
    """The expression as rest + one part in each row."""
    form = decompose(expr, rows, block)
    if form is None or len(form.parts) != 1 or form.parts[0].rows is not None:
        return None
    return form.rest, form.parts[0]


def _power(base: tuple[Expr, FormPart] | None, k: float) -> Form | None:
    if base is None or base[1].statistic != LINEAR:
        return None
    offset, x = base
    pure = replace(x, statistic=power(k), coefficient=x.coefficient**k)
    if is_number(offset, 0):
        return Form(ZERO, [pure]) if k.is_integer() or x.coefficient.bounds[0] >= 0 else None
    return Form(offset**2, [pure, replace(x, coefficient=2 * offset * x.coefficient)]) if k == 2 else None


def _logarithm(argument: tuple[Expr, FormPart] | None) -> Form | None:
    if argument is None or argument[1].statistic != LINEAR:
        return None
    offset, x = argument
    if is_number(offset, 0) and x.coefficient.bounds[0] >= 0:
        return Form(log(x.coefficient), [replace(x, statistic=LOG, coefficient=ONE)])
    if is_number(offset + x.coefficient, 0) and offset.bounds[0] >= 0:
        return Form(log(offset), [replace(x, statistic=LOG_COMPLEMENT, coefficient=ONE)])
    return None


def _picked(source: Expr, index: np.ndarray, block: frozenset[str]) -> Form | None:
    if (form := decompose(source, source.size, block)) is None:
        return None
    parts = []
    for part in form.parts:
        if part.rows is None:
            owners = None
            entries = index
        else:
            owners, entries = join(index, part.rows, source.size)
        picked = take(part.coefficient, entries)
        parts.append(FormPart(part.statistic, part.name, take(part.index, entries), picked, owners))
    return Form(take(form.rest, index), parts)


def switch_in(expr: Expr, block: frozenset[str]) -> Expr | None:
    """A true-or-false value, free of the block, that selects how the block enters."""
    for node in rowwise(expr):
        if (
            isinstance(node, Apply)
            and node.op in ("where", "mul", "gate")
            and not block.isdisjoint(node.variables)
        ):
            for arg in node.args:
                if arg.boolean and block.isdisjoint(arg.variables):
                    return arg
    return None


def _by_cases(expr: Expr, rows: int, block: frozenset[str]) -> Form | None:
    if not isinstance(expr, Apply):
        return None
    if expr.op == "where" and block.isdisjoint(expr.args[0].variables):
        condition = expr.args[0]
        switch = condition if condition.boolean else apply("not", apply("eq", condition, 0))
        cases = expr.args[1:]
    elif expr.op in ("log", "log1p") and (found := switch_in(expr, block)) is not None:
        switch = found
        cases = (_rows.replace(expr, switch, ONE), _rows.replace(expr, switch, ZERO))
        if expr in cases:
            return None
    else:
        return None
    on = decompose(cases[0], rows, block)
    off = None if on is None else decompose(cases[1], rows, block)
    if on is None or off is None:
        return None
    both = _sum([on.only_if(switch), off.only_if(apply("not", switch))])
    return None if both is None else Form(where(switch, on.rest, off.rest), both.parts)
