"""Terms as tables over the states of finite variables, whose entries may still depend on other variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import apply, gate, ref_like
from bayes_pp.expr.incidence import TooLarge, links
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter
from bayes_pp.expr.rows import full, group_rows, reduce, segments, starts_of, take
from bayes_pp.graph.factors import Term, Variable, terms_of

MOST_CELLS = 20_000_000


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
    x = variable.elements
    tests = [apply("le", variable.lower, x)] * (variable.lower.size > 1) + [
        apply("le", x, variable.upper)
    ] * (variable.upper.size > 1)
    # Not through `apply`, which could take the test for proved by the variable's own range.
    return [
        term for test in tests for term in terms_of(Apply("require", (test,)), variable.size, variable.name)
    ]


def scopes(term: Term, variables: Sequence[Variable]) -> tuple[np.ndarray, np.ndarray]:
    """The elements that each row reads, as (starts, elements)."""
    offsets = starts_of(np.array([v.size for v in variables]))
    pairs = [links(term.expr, term.rows, v.name, v.size) for v in variables]
    row = np.concatenate([row for row, _ in pairs])
    element = np.concatenate([element + offset for (_, element), offset in zip(pairs, offsets, strict=False)])
    idle = np.flatnonzero(np.bincount(row, minlength=term.rows) == 0)  # any table can hold what is constant
    row, element = np.concatenate([row, idle]), np.concatenate([element, np.zeros_like(idle)])
    return starts_of(np.bincount(row, minlength=term.rows)), element[np.argsort(row, kind="stable")]


def tabulate(term: Term, variables: Sequence[Variable], most_cells: int = MOST_CELLS) -> list[Tables]:
    """Raises Declined or TooLarge if the term cannot be written as tables of modest size."""
    sizes = np.array([v.size for v in variables])
    states = np.repeat([int(v.states) for v in variables], sizes)
    first = {v.name: (offset, v.lower.min()) for v, offset in zip(variables, starts_of(sizes), strict=False)}
    starts, element = scopes(term, variables)
    widths, result = np.diff(starts), []
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        scope = element[starts[rows, None] + np.arange(width)]
        if len(rows) * np.prod(states[scope].astype(float), axis=1).mean() > most_cells:
            raise TooLarge(f"the table for {term.origin} would have over {most_cells:,} entries")
        kind, examples = group_rows(list(states[scope].T), len(rows))
        for k, example in enumerate(examples):
            shape = tuple(int(n) for n in states[scope[example]])
            values = _values(term, rows[kind == k], scope[kind == k], shape, first, most_cells)
            result.append(Tables(scope[kind == k], shape, values, term.origin))
    return result


def _values(
    term: Term,
    rows: np.ndarray,
    scope: np.ndarray,
    shape: tuple[int, ...],
    first: dict[str, tuple[int, float]],
    most: int,
) -> Expr:
    cells = int(np.prod(shape))
    grid = np.indices(shape).reshape(len(shape), cells)

    def state(name: str, index: np.ndarray, cell: np.ndarray) -> np.ndarray:
        table, within = np.divmod(cell, cells)
        axis = (scope[table] == (first[name][0] + index)[:, None]).argmax(axis=1) if len(shape) > 1 else 0
        return first[name][1] + grid[axis, within]

    every = np.repeat(rows, cells)
    return term.weight[every] * _fixed(term.expr, every, np.arange(len(every)), frozenset(first), state, most)


def _fixed(
    expr: Expr,
    rows: np.ndarray,
    cell: np.ndarray,
    names: frozenset[str],
    state: Callable[[str, np.ndarray, np.ndarray], np.ndarray],
    most: int,
) -> Expr:
    """The given rows of an expression, each with the tabulated variables in the state of its cell."""
    done: dict[Expr, Expr] = {}

    def within(body: Expr, entries: np.ndarray, counts: np.ndarray | int) -> Expr:
        return _fixed(body, entries, np.repeat(cell, counts), names, state, most)

    def limit(count: int) -> None:
        if count > most:
            raise TooLarge(f"its table would take over {most:,} entries to compute")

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
                return (
                    Const(state(node.name, at, cell)) if isinstance(node, Ref) else within(node.source, at, 1)
                )
            case Reduce():
                limit(node.counts[own].sum())
                entries, starts = segments(node.starts, own)
                return reduce(node.op, within(node.body, entries, np.diff(starts)), starts)
            case Scatter():
                limit(len(own) * node.rows)
                entries = np.tile(np.arange(node.rows), len(own))
                lands = apply("eq", within(node.target, entries, node.rows), np.repeat(own, node.rows))
                body = gate(lands, within(node.body, entries, node.rows))
                return reduce("add", body, np.arange(len(own) + 1) * node.rows)
        raise Declined("it enters a matrix operation, or is picked by a variable outside its block")

    return fix(expr)
