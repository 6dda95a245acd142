"""Cut vectors into pieces that no term links, so that each piece is integrated on its own."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayes_pp.conjugacy.conditionals.tables import scopes
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full
from bayes_pp.expr.tensors import Tensor, assemble
from bayes_pp.graph.factors import Graph, Variable, new_variable

MOST_PIECES, MOST_ROWS = 300, 1_000_000


def independent_pieces(graph: Graph, names: Collection[str]) -> tuple[list[Variable], dict[str, Expr]]:
    """New variables, and the named ones in terms of them; nothing if their elements all hang together."""
    variables, terms = [v for v in graph.variables.values() if v.name in names], graph.touching(names)
    if any(v.chart for v in variables) or any(node.size > MOST_ROWS for t in terms for node in t.expr.walk()):
        return [], {}
    sizes = [v.size for v in variables]
    links = sparse.eye_array(sum(sizes), format="csr")
    for term in terms:
        starts, elements = scopes(term, variables)
        firsts = elements[np.repeat(starts[:-1], np.diff(starts))]
        links += sparse.csr_array((np.ones(len(elements)), (firsts, elements)), links.shape)
    count, piece_of = sparse.csgraph.connected_components(links, directed=False)
    if not 1 < count <= MOST_PIECES:
        return [], {}
    pieces, values = [], {}
    for v, labels in zip(variables, np.split(piece_of, np.cumsum(sizes)[:-1]), strict=True):
        own = [_piece(v, np.flatnonzero(labels == label)) for label in np.unique(labels)]
        layout = np.argsort(np.argsort(labels, kind="stable"))
        tensors = [Tensor(piece.elements, piece.shape) for piece in own]
        values[v.name] = assemble(tensors, lambda _, layout=layout: layout).expr  # type: ignore[misc]
        pieces += own
    return pieces, values


def _piece(variable: Variable, elements: np.ndarray) -> Variable:
    lower, upper = (full(bound, variable.size)[elements] for bound in (variable.lower, variable.upper))
    return new_variable(f"{variable.name}\0{elements[0]}", elements.shape, lower, upper, variable.discrete)


def in_pieces(graph: Graph, pieces: list[Variable], values: dict[str, Expr]) -> Graph:
    cut = graph.substituted(values)
    return replace(cut, variables={**cut.variables, **{piece.name: piece for piece in pieces}})
