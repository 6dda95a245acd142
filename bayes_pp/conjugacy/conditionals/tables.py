"""Terms as tables over the states of finite variables, whose entries may still depend on other variables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import apply, gate, ref_like
from bayes_pp.expr.incidence import TooLarge, dependencies
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter
from bayes_pp.expr.rows import full, group_rows, reduce, segments, starts_of, take
from bayes_pp.graph.factors import Variable
from bayes_pp.graph.terms import Term, terms_of

from .base import spans_of

MOST_CELLS = 20_000_000  # 160 MB for each column that a table is computed from


@dataclass(frozen=True, eq=False)
class Tables:
    """Log-tables of one `shape`, one for each row of `scope`, laid end to end in `values`.

    A scope numbers the elements of the tabulated variables end to end. State k of an element is its
    variable's least value plus k. A NaN entry means an impossible state, as −inf does.
    """

    scope: np.ndarray
    shape: tuple[int, ...]
    values: Expr
    origin: str


def bound_terms(variable: Variable) -> list[Term]:
    """Rules out those of a variable's states that some of its elements cannot take."""
    tests = []
    if variable.lower.size > 1:
        tests.append(apply("le", variable.lower, variable.elements))
    if variable.upper.size > 1:
        tests.append(apply("le", variable.elements, variable.upper))
    # Not through `apply`, which could take the test for proved by the variable's own range.
    requirements = [Apply("require", (test,)) for test in tests]
    return [term for expr in requirements for term in terms_of(expr, variable.size, variable.name)]


def state_counts(variables: Sequence[Variable]) -> np.ndarray:
    """How many values each element has, end to end."""
    return np.repeat([int(v.states) for v in variables], [v.size for v in variables])


def scopes(term: Term, variables: Sequence[Variable]) -> tuple[np.ndarray, np.ndarray]:
    """The elements that each row reads, as (starts, elements)."""
    spans = spans_of(tuple(variables))
    rows = []
    elements = []
    for variable in variables:
        row, element = dependencies(term.expr, term.rows, variable.name, variable.size)
        rows.append(row)
        elements.append(spans[variable.name].start + element)
    # A row that reads nothing is constant, and the first element's table can hold it as well as any.
    constant = np.flatnonzero(np.bincount(np.concatenate(rows), minlength=term.rows) == 0)
    row = np.concatenate([*rows, constant])
    element = np.concatenate([*elements, np.zeros_like(constant)])
    return starts_of(np.bincount(row, minlength=term.rows)), element[np.argsort(row, kind="stable")]


def tabulate(term: Term, variables: Sequence[Variable], most_cells: int = MOST_CELLS) -> list[Tables]:
    """Raises Declined or TooLarge if the term cannot be written as tables of modest size."""
    states = state_counts(variables)
    starts, element = scopes(term, variables)
    widths = np.diff(starts)
    result = []
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        scope = element[starts[rows, None] + np.arange(width)]
        if np.prod(states[scope].astype(float), axis=1).sum() > most_cells:
            raise TooLarge(f"the table for {term.origin} would have over {most_cells:,} entries")
        kind, examples = group_rows(list(states[scope].T), len(rows))
        for k, example in enumerate(examples):
            shape = tuple(int(n) for n in states[scope[example]])
            cells = _Cells(variables, scope[kind == k], shape, most_cells)
            row_of_cell = np.repeat(rows[kind == k], cells.per_table)
            values = _at_cells(term.expr, row_of_cell, np.arange(len(row_of_cell)), cells)
            result.append(Tables(cells.scope, shape, term.weight[row_of_cell] * values, term.origin))
    return result


class _Cells:
    """The cells of some tables of one shape, numbered end to end."""

    def __init__(
        self, variables: Sequence[Variable], scope: np.ndarray, shape: tuple[int, ...], most: int
    ) -> None:
        self.scope = scope
        self.per_table = math.prod(shape)
        self.names = frozenset(v.name for v in variables)
        self._most = most
        self._spans = spans_of(tuple(variables))
        self._least = {v.name: v.lower.min() for v in variables}
        self._grid = np.indices(shape).reshape(len(shape), self.per_table)

    def value(self, name: str, element: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """The value that each cell gives to an element of a variable."""
        table, within = np.divmod(cell, self.per_table)
        if len(self._grid) == 1:
            return self._least[name] + self._grid[0, within]
        axis = (self.scope[table] == (self._spans[name].start + element)[:, None]).argmax(axis=1)
        return self._least[name] + self._grid[axis, within]

    def limit(self, count: int) -> None:
        if count > self._most:
            raise TooLarge(f"its table would take over {self._most:,} entries to compute")


def _at_cells(expr: Expr, rows: np.ndarray, cell: np.ndarray, cells: _Cells) -> Expr:
    """The given rows of an expression, each with the tabulated variables in the state of its cell."""
    names = cells.names
    done: dict[Expr, Expr] = {}

    def within(body: Expr, entries: np.ndarray, counts: np.ndarray | int) -> Expr:
        return _at_cells(body, entries, np.repeat(cell, counts), cells)

    def fix(node: Expr) -> Expr:
        if node not in done:
            done[node] = take(node, rows) if names.isdisjoint(node.variables) else fix_anew(node)
        return done[node]

    def fix_anew(node: Expr) -> Expr:
        own = rows if node.size > 1 else np.zeros_like(rows)
        match node:
            case Apply():
                return apply(node.op, *map(fix, node.args))
            case Ref() if node.name not in names:
                return ref_like(node, fix(node.index))
            case At() if names.isdisjoint(node.source.variables):
                return take(node.source, fix(node.index))
            case Ref() | At() if isinstance(index := fix(node.index), Const):
                at = full(index.values, len(rows)).astype(np.int64)
                if isinstance(node, Ref):
                    return Const(cells.value(node.name, at, cell))
                return within(node.source, at, 1)
            case Reduce():
                cells.limit(node.counts[own].sum())
                entries, starts = segments(node.starts, own)
                return reduce(node.op, within(node.body, entries, np.diff(starts)), starts)
            case Scatter():
                cells.limit(len(own) * node.rows)
                entries = np.tile(np.arange(node.rows), len(own))
                lands = apply("eq", within(node.target, entries, node.rows), np.repeat(own, node.rows))
                body = gate(lands, within(node.body, entries, node.rows))
                return reduce("add", body, np.arange(len(own) + 1) * node.rows)
        raise Declined("it enters a matrix operation, or is picked by a variable outside its block")

    return fix(expr)
