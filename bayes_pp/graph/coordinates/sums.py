"""Change variables from the steps of a running sum, or of any linear recurrence, to the series itself.

Each value of a running sum reads all earlier steps, so a normal model has a dense precision in them. Each
step is a difference of neighbouring values, so in those the precision is banded, and the work is linear.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bayes_pp.expr.algebra import add, apply, factors, is_op, log, mul, split_data, split_scalars, where
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Const, Expr, Ref, Unknown, Whole
from bayes_pp.expr.rows import (
    columns,
    elements,
    full,
    group_sum,
    partition,
    placed,
    rewrite,
    substitution,
    take,
)
from bayes_pp.expr.series.recurrences import Links, Recurrence, recurrence
from bayes_pp.graph.designs import design_of
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.graph.terms import terms_of

type Rewrite = Callable[[Expr], Expr]

SUFFIX = "\0summed"
# The series of a linear function of at most this many coefficients is worked out for each of them.
MOST_COEFFICIENTS = 200


@dataclass(frozen=True)
class _Piece:
    """A product that is added to some rows of a recurrence's input."""

    rows: np.ndarray
    expr: Expr


@dataclass(frozen=True)
class _Steps:
    """A piece that is `outside` × `inside` × distinct elements of a variable that nothing else there reads.

    `outside` is the same along each chain of links, so it multiplies the whole series.
    """

    piece: _Piece
    variable: Variable
    index: np.ndarray
    outside: Expr
    inside: Expr


def in_summed_coordinates(graph: Graph, keep: Collection[str] = ()) -> tuple[Graph, Rewrite]:
    """The same posterior and evidence, with series as variables in place of their steps where that can be.

    The graph's outputs are rewritten with it. The function does the same to any other expression, such as
    a factor's parameter. A new variable has the old one's name and `SUFFIX`, and no factor of its own.
    The variables named in `keep` stay as they are.
    """
    rewrites: list[Rewrite] = []
    while change := _next_change(graph, keep):
        graph, write = change
        rewrites.append(write)
    return graph, lambda expr: reduce(lambda result, write: write(result), rewrites, expr)


def _next_change(graph: Graph, keep: Collection[str]) -> tuple[Graph, Rewrite] | None:
    in_density = _recurrences(term.expr for term in graph.terms)
    anywhere = _recurrences([*in_density, *[output.expr for output in graph.outputs.values()]])
    for node in anywhere:
        # The density comes first: a Deterministic must not undo what was gained there.
        others = [other for other in (in_density if node in in_density else anywhere) if other != node]
        pieces = list(_pieces(node.args[0], np.arange(node.size)))
        for piece in pieces:
            steps = _as_steps(graph, node, piece, pieces)
            if steps is None or steps.variable.name in keep:
                continue
            if not any(_reads_apart(other, steps.variable.name, node) for other in others):
                return _with_series(graph, node, steps, [other for other in pieces if other is not piece])
    for node in anywhere:
        if (written_out := _written_out(node)) is not None:
            write = _replacing(node, written_out)
            return graph.rewritten(write), write
    return None


def _recurrences(exprs: Iterable[Expr]) -> list[Whole]:
    """Those inside others come first."""
    nodes = [node for expr in exprs for node in expr.walk() if isinstance(node, Whole)]
    found = dict.fromkeys(node for node in nodes if isinstance(node.function, Recurrence))
    return sorted(found, key=lambda node: len(list(node.walk())))


def _links(node: Whole) -> list[Links]:
    assert isinstance(node.function, Recurrence)
    return node.function.links(node.args[1:])


def _pieces(expr: Expr, rows: np.ndarray) -> Iterator[_Piece]:
    """An expression over these rows as a sum of products, each over the rows where it is not zero."""
    data, rest = split_data(expr)
    varying = [factor for factor in factors(rest) if factor.size > 1]
    if not data.all():
        kept = np.flatnonzero(full(data, len(rows)))
        if len(kept):
            yield from _pieces(take(expr, kept), rows[kept])
    elif len(parts := partition(expr, len(rows))) > 1:
        for kept, part in parts:
            yield from _pieces(part, rows[kept])
    elif is_op(expr, "add"):
        for part in expr.children:
            yield from _pieces(part, rows)
    elif len(varying) == 1 and is_op(varying[0], "add"):
        scale = mul(*[factor for factor in factors(expr) if factor is not varying[0]])
        for part in varying[0].children:
            yield from _pieces(scale * part, rows)
    else:
        yield _Piece(rows, expr)


def _as_steps(graph: Graph, node: Whole, piece: _Piece, pieces: list[_Piece]) -> _Steps | None:
    # The series of the piece alone must be zero in the other rows, or they would need a recurrence too.
    if any((np.isin(x.sources, piece.rows) & ~np.isin(x.targets, piece.rows)).any() for x in _links(node)):
        return None
    for factor in factors(piece.expr):
        if not (isinstance(factor, Ref) and isinstance(factor.index, Const)):
            continue
        variable = graph.variables.get(factor.name)
        index = factor.index.values
        if variable is None or not variable.ranges_over(-np.inf, np.inf):
            continue
        coefficients = [other for other in factors(piece.expr) if other is not factor]
        elsewhere = [*coefficients, *node.args[1:], *[x.expr for x in pieces if x is not piece]]
        one_each = len(np.unique(index)) == len(piece.rows) > 1
        if not one_each or any(variable.name in x.variables for x in elsewhere):
            continue
        outside = [x for x in coefficients if _is_constant_along_links(x, piece.rows, node)]
        inside = [x for x in coefficients if x not in outside]
        if all(x.positive or isinstance(x, Const) for x in inside):
            return _Steps(piece, variable, index, mul(*outside), mul(*inside))
    return None


def _is_constant_along_links(expr: Expr, rows: np.ndarray, node: Whole) -> bool:
    if (keys := columns(expr)) is None:
        return False
    within = _within(_links(node), rows)
    return all((key[x.targets] == key[x.sources]).all() for key in keys for x in within)


def _within(links: list[Links], rows: np.ndarray) -> list[Links]:
    """The links that start in these sorted rows, with both ends numbered by their place among them."""
    found = []
    for targets, sources, coefficients in links:
        if len(kept := np.flatnonzero(np.isin(sources, rows))):
            ends = np.searchsorted(rows, targets[kept]), np.searchsorted(rows, sources[kept])
            found.append(Links(*ends, take(coefficients, kept)))
    return found


def _reads_apart(other: Whole, name: str, node: Whole) -> bool:
    """Whether the other recurrence reads the variable, and not only through this one."""
    stand_in = elements(Unknown(SUFFIX, node.size))
    return name in _replacing(node, stand_in)(other).variables


def _with_series(graph: Graph, node: Whole, steps: _Steps, others: list[_Piece]) -> tuple[Graph, Rewrite]:
    old = steps.variable
    rows = steps.piece.rows
    new = replace(old, unknown=replace(old.unknown, name=old.name + SUFFIX), initial=None)
    series = take(new.elements, steps.index)
    carried = [
        group_sum(x.coefficients * take(series, x.sources), x.targets, len(x.targets), len(rows))
        for x in _within(_links(node), rows)
    ]
    differences = (series - add(*carried)) / steps.inside
    is_step = np.bincount(steps.index, minlength=old.size)
    old_value = where(is_step, placed(differences, steps.index, old.size), new.elements)
    node_value = placed(steps.outside * series, rows, node.size) + _series_of(others, node)

    without_node = _replacing(node, node_value)
    without_steps = substitution({old.name: old_value})

    def write(expr: Expr) -> Expr:
        return without_steps(without_node(expr))

    jacobian = terms_of(-log(apply("abs", steps.inside)), len(rows), user_name(old.name))
    variables = [new if v is old else v for v in graph.variables.values()]
    graph = graph.rewritten(write)
    return replace(graph, variables={v.name: v for v in variables}, terms=(*graph.terms, *jacobian)), write


def _series_of(pieces: list[_Piece], node: Whole) -> Expr:
    """The recurrence of each piece by itself, with its latent numbers outside, where they are linear."""
    parts = []
    for piece in pieces:
        scale, column = split_scalars(piece.expr)
        parts.append(mul(scale, recurrence(placed(column, piece.rows, node.size), node.size, _links(node))))
    return add(*parts)


def _written_out(node: Whole) -> Expr | None:
    """For links that are data and an input such as X β: the series of each column of X, times β."""
    inputs, *coefficients = node.args
    blocks = design_of(inputs, node.size, MOST_COEFFICIENTS)
    if blocks is None or any(x.variables for x in coefficients):
        return None
    if any(block.unknown and block.unknown.integer for block in blocks):  # which gain nothing by being linear
        return None
    data = list(map(Evaluator({}).rows, coefficients, node.function.sizes[1:]))
    return add(*[block.times(node.function.numpy(block.matrix.T, *data).T) for block in blocks])


def _replacing(old: Expr, new: Expr) -> Rewrite:
    done = {old: new}
    return lambda expr: rewrite(expr, old.variables, lambda node: node, done)
