"""Write expressions as formulas, with subscripts for rows and Σ for sums over them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.expr.algebra import add, factors, is_number, is_op, mul, split_data, split_power, summands
from bayes_pp.expr.evaluate import evaluate
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter, Whole
from bayes_pp.expr.rows import is_identity, take
from bayes_pp.graph.coordinates.transforms import SUFFIX
from bayes_pp.graph.factors import Graph

from .data_symbols import DATA, Legend

SPELLED_OUT = 4  # a sum of up to this many numbers is written term by term
LONGEST = 400  # characters
LARGEST_ARRAY = 16  # entries that are written out
DEEPEST_SUM = 3  # there are letters for no more
LARGEST_DIVISOR = 1e6

_FUNCTIONS = {
    "lgamma": "log Γ",
    "ndtr": "Φ",
    "log_ndtr": "log Φ",
    "maximum": "max",
    "minimum": "min",
    "sigmoid": "logistic",
}
_RELATIONS = {
    "lt": ("<", "<"),
    "le": ("≤", r"\le"),
    "eq": ("=", "="),
    "and": ("and", r"\land"),
    "or": ("or", r"\lor"),
}
_OPPOSITES = {"lt": ("≥", r"\ge"), "le": (">", ">"), "eq": ("≠", r"\ne")}


class Unwieldy(Exception):
    """The expression cannot be written briefly in the way that was asked for."""


@dataclass(frozen=True)
class Rows:
    """How to refer to a row: by `letters`, or within a sum by some of them, if an index follows a pattern."""

    letters: tuple[Formula, ...] = ()
    size: int = 1
    patterns: tuple[tuple[np.ndarray, tuple[Formula, ...]], ...] = ()
    depth: int = 0
    shape: tuple[int, ...] | None = None  # given for a whole vector or matrix, written without subscripts


@dataclass(frozen=True)
class Notation:
    """With `numbers`, whatever the data alone decide is worked out, and no new symbol is brought in."""

    graph: Graph
    legend: Legend
    numbers: bool = False
    letters: tuple[Formula, ...] = field(default=())

    @classmethod
    def of(cls, graph: Graph, legend: Legend) -> Notation:
        letters = tuple(f.symbol(legend.free_letter(choices)) for choices in ("ir", "ks", "lu", "jv"))
        return cls(graph, legend, letters=letters)

    def each(self, size: int, observation: bool = False) -> Rows:
        """The rows of a variable, j, or of observations, i."""
        letter = self.letters[0] if observation else self.letters[-1]
        return Rows((letter,) if size > 1 else (), size, depth=int(observation))

    def name(self, name: str, subscripts: tuple[Formula, ...] = ()) -> Formula:
        return f.symbol(name.replace(SUFFIX, " (free)"), subscripts)

    def __call__(self, expr: Expr, rows: Rows = Rows()) -> Formula:  # noqa: B008
        if len((result := self._write(expr, rows)).text) > LONGEST:
            raise Unwieldy
        return result

    def _write(self, expr: Expr, rows: Rows) -> Formula:
        only_data = expr.variables and all(name.startswith(DATA) for name in expr.variables)
        if self.numbers and expr.size == 1 and only_data:
            return f.number(evaluate(expr, self.legend.state)[0])
        match expr:
            case Const():
                return self._data(expr.values, rows)
            case Ref():
                return self._reference(expr, rows)
            case Apply():
                return self._operation(expr, rows)
            case Reduce() | Scatter() if len(_hoisted(expr)) > 1:
                return self._product(expr, rows)
            case Reduce():
                return self._reduction(expr, rows)
            case Scatter():
                return self._scatter(expr, rows)
            case At():
                return self(
                    expr.source, Rows(self._index(expr.index, rows), expr.source.size, depth=rows.depth)
                )
        assert isinstance(expr, Whole)
        return self._function(expr, rows)

    def _function(self, expr: Whole, rows: Rows) -> Formula:
        shaped = zip(expr.args, expr.function.shapes, strict=True)
        result = expr.function.notation(
            [self(arg, Rows(size=arg.size, shape=shape)) for arg, shape in shaped]
        )
        if expr.size == 1 or not rows.letters:
            return result
        return f.fill("{}[{}]", "{{}}_{{}}", result.at_least(f.ATOM), f.joined(rows.letters))

    def _data(self, values: np.ndarray, rows: Rows, letters: str = "cdw") -> Formula:
        if (
            rows.shape is not None
            and values.size in (1, size := math.prod(rows.shape))
            and size <= LARGEST_ARRAY
        ):
            return f.array(np.resize(values, rows.shape))
        if values.size and (values == values[0]).all():
            return f.number(values[0])
        if self.numbers:
            raise Unwieldy
        return self._reference(self.legend.column(values, letters).ref, rows)

    def _reference(self, ref: Ref, rows: Rows) -> Formula:
        column = self.legend.columns.get(ref.name)
        if column is not None and column.name is None:
            return f.number(column.values[0])
        if column is not None and column.meaning and isinstance(ref.index, Const) and ref.index.size == 1:
            return f.number(column.values[int(ref.index.values[0])])
        if column is not None:
            self.legend.used[ref.name] = column
        name = column.name or "" if column else ref.name
        whole = (
            rows.shape is not None
            and isinstance(ref.index, Const)
            and is_identity(ref.index, ref.unknown.size)
        )
        if ref.unknown.size == 1 or whole:
            return self.name(name)
        if ref.index.size == 1 and not ref.index.variables and ref.name in self.graph.outputs:
            place = np.unravel_index(int(ref.index.bounds[0]), self.graph.outputs[ref.name].shape)
            return self.name(name, tuple(map(f.number, place)))
        return self.name(name, self._index(ref.index, rows))

    def _index(self, index: Expr, rows: Rows) -> tuple[Formula, ...]:
        if not isinstance(index, Const) or index.size == 1:
            return (self(index, rows),)
        if is_identity(index, index.size):
            return rows.letters
        for pattern, letters in rows.patterns:
            if np.array_equal(pattern, index.values):
                return letters
        if len(rows.letters) == 1 and (np.diff(index.values) == 1).all():
            return (f.total([rows.letters[0], f.number(index.values[0])]),)
        return (self._data(index.values, rows, "ghm"),)

    def _operation(self, expr: Apply, rows: Rows) -> Formula:
        op = expr.op
        args = expr.args
        if op == "add":
            rows = rows if expr.size > 1 else replace(rows, shape=None)
            ordered = sorted(args, key=lambda part: not part.variables) if rows.depth else args
            parts = [self(part, rows) for part in ordered]
            return f.total(sorted(parts, key=lambda part: part.negative))
        if op == "rounded":
            return self(args[0], rows)
        if op == "divide":
            return f.product([self(args[0], rows)], [self(args[1], rows)])
        if op in ("mul", "gate", "power"):
            return self._product(expr, rows)
        if op in _RELATIONS or op == "not":
            return f.fill("[{}]", r"\left[{}\right]", self._condition(expr, rows))
        if op == "where":
            cases = self(args[1], rows), self._condition(args[0], rows), self(args[2], rows)
            return f.fill("({} if {}, else {})", r"\left({} \text{ if } {}\text{, else } {}\right)", *cases)
        if op in ("log1p", "log_rising"):
            inner = self(1 + args[0] if op == "log1p" else args[0] + args[1], rows)
            if op == "log1p":
                return f.call("log", inner)
            return f.total([f.call("log Γ", inner), -f.call("log Γ", self(args[0], rows))])
        if op == "softplus":
            return f.call("log", f.total([f.ONE, f.call("exp", self(args[0], rows))]))
        parts = [self(arg, rows) for arg in args]
        if op == "pow":
            return f.raised(*parts)
        if op == "abs":
            return f.fill("|{}|", r"\left|{}\right|", *parts)
        return f.call("log" if op == "require" else _FUNCTIONS.get(op, op), *parts)

    def _condition(self, expr: Expr, rows: Rows) -> Formula:
        inner = expr.children[0] if is_op(expr, "not") else expr
        signs = (_RELATIONS if inner is expr else _OPPOSITES).get(getattr(inner, "op", ""))
        if signs is None:
            return self(expr, rows) if inner is expr else f.fill("not {}", r"\lnot {}", self(inner, rows))
        return f.joined([self(arg, rows) for arg in inner.children], f" {signs[0]} ", f" {signs[1]} ")

    def _product(self, expr: Expr, rows: Rows) -> Formula:
        parts = [x for side in expr.children for x in factors(side)] if is_op(expr, "gate") else factors(expr)
        parts = [piece for part in parts for piece in _hoisted(part)]
        coefficient = math.prod(part.bounds[0] for part in parts if _is_scalar(part))
        above: list[Formula] = []
        below: list[Formula] = []
        for part in parts:
            if _is_scalar(part):
                continue
            base, k = split_power(part)
            if k == 2 and self.numbers and _free_of_data(base) and _is_mixed(base):
                raise Unwieldy  # rows that compression has rotated mean nothing to a reader
            if k == 2 and self.numbers and (monic := _monic(base)):
                slope, base = monic
                coefficient *= slope**2
            if coefficient < 0 and k == 1 and (turned := _turned(base)):
                coefficient = -coefficient
                base = turned
            written = self(base, rows)
            if k % 2 == 0 and written.negative:
                written = -written
            root = f.fill("sqrt({})", r"\sqrt{{}}", written)
            (above if k > 0 else below).append(root if abs(k) == 0.5 else f.raised(written, f.number(abs(k))))
        if _is_reciprocal(coefficient):
            return f.product(above, [f.number(round(1 / coefficient)), *below])
        return f.product([f.number(coefficient), *above], below)

    def _inner_letter(self, rows: Rows) -> Formula:
        if rows.depth >= DEEPEST_SUM:
            raise Unwieldy
        return self.letters[rows.depth]

    def _reduction(self, node: Reduce, rows: Rows) -> Formula:
        count = int(node.starts[-1])
        width = int(node.counts[0])
        short_sum = node.size == 1 and node.op == "add" and count <= SPELLED_OUT
        if self.numbers and short_sum and _free_of_data(node):
            parts = [take(node.body, k) for k in range(count)]
            ways = f.total([self(part) for part in parts]), self(add(*map(_multiplied_out, parts)))
            return min(ways, key=lambda way: len(way.text))
        over = letter = self._inner_letter(rows)
        inside = Rows((letter,), count, depth=rows.depth + 1)
        if node.size > 1 and (node.counts == width).all():
            patterns = ((np.tile(np.arange(width), node.size), (letter,)), (node.owners, rows.letters))
            inside = replace(inside, letters=(*rows.letters, letter), patterns=patterns)
        elif node.size > 1:
            inside = replace(inside, patterns=((node.owners, rows.letters),))
            over = _such_that(letter, self._data(node.owners, inside, "ghm"), rows)
        body = self(node.body, inside)
        if node.op == "max":
            return f.fill("max_{} {}", r"\max_{{}} {}", over, body.at_least(f.LARGE), level=f.LARGE)
        return (
            f.summed(over, body) if node.op == "add" else f.call("log", f.summed(over, f.call("exp", body)))
        )

    def _scatter(self, node: Scatter, rows: Rows) -> Formula:
        letter = self._inner_letter(rows)
        inside = Rows((letter,), node.rows, depth=rows.depth + 1)
        target = self(node.target, inside)
        body = self(node.body, inside)
        if node.target.size == 1:
            chosen = f.fill("[{}]", r"\left[{}\right]", f.chain(f.joined(rows.letters), target))
            total = f.summed(letter, body) if node.body.size > 1 else f.product([f.number(node.rows), body])
            return f.product([chosen, total])
        over = _such_that(letter, target, rows)
        return f.fill("#{{}}", r"\#\{{}\}", over) if body == f.ONE else f.summed(over, body)


def _such_that(letter: Formula, target: Formula, rows: Rows) -> Formula:
    return f.fill("{}: {} = {}", r"{}:\, {} = {}", letter, target, f.joined(rows.letters), level=f.CLAUSE)


def _is_scalar(expr: Expr) -> bool:
    return isinstance(expr, Const) and expr.size == 1


def _is_reciprocal(number: float) -> bool:
    """Whether it reads better as one over a whole number."""
    if not 1 / LARGEST_DIVISOR < abs(number) < 1:
        return False
    return math.isclose(1 / number, round(1 / number), rel_tol=1e-12)


def _free_of_data(expr: Expr) -> bool:
    return not any(name.startswith(DATA) for name in expr.variables)


def _is_mixed(expr: Expr) -> bool:
    return sum(isinstance(node, Ref | Reduce) for node in expr.walk()) > 1


def _hoisted(expr: Expr) -> list[Expr]:
    """A sum as factors: those that all its terms share, and the sum of the rest."""
    if not (isinstance(expr, Scatter) or (isinstance(expr, Reduce) and expr.op == "add")):
        return [expr]
    parts = [
        Const(p.bounds[0]) if isinstance(p, Const) and np.ptp(p.bounds) == 0 else p
        for p in factors(expr.body)
    ]
    shared = [part for part in parts if part.size == 1 and not is_number(part, 1)]
    body = mul(*[part for part in parts if part.size != 1])
    return [*shared, _with_body(expr, body)] if shared else [expr]


def _with_body(node: Reduce | Scatter, body: Expr) -> Expr:
    if isinstance(node, Reduce):
        return Reduce("add", body, node.starts)
    return Scatter(body, node.target, node.rows, node.size)


def _multiplied_out(expr: Expr) -> Expr:
    """c (a + b) as c a + c b, so that the numbers of several such terms can be added up."""
    coefficient, rest = split_data(expr)
    return add(*[coefficient * part for part in summands(rest)])


def _monic(base: Expr) -> tuple[float, Expr] | None:
    """a + b x as −b and (−a / b − x), so that a square of merged rows shows their mean."""
    parts = summands(base)
    if base.size != 1 or len(parts) != 2 or not isinstance(parts[0], Const):
        return None
    slope, x = split_data(parts[1])
    return -float(slope[0]), parts[0] / -slope - x


def _turned(expr: Expr) -> Expr | None:
    """Minus the expression, if that is a difference the other way round."""
    if is_op(expr, "add"):
        return -expr if any(split_data(part)[0].max() < 0 for part in expr.children) else None
    if isinstance(expr, Scatter) or (isinstance(expr, Reduce) and expr.op == "add"):
        parts = factors(expr.body)
        for k, part in enumerate(parts):
            if (turned := _turned(part)) is not None:
                body = Apply("mul", (*parts[:k], turned, *parts[k + 1 :])) if len(parts) > 1 else turned
                return _with_body(expr, body)
    return None
