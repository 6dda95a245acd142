"""Cut vectors into pieces that no term links, so that each piece is integrated on its own."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_pp.conjugacy.conditionals.tables import scopes
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full
from bayes_pp.expr.tensors import Tensor, assemble
from bayes_pp.graph.factors import Graph, Variable, new_variable
from bayes_pp.graph.terms import Term

MOST_INDEPENDENT_PIECES = 300  # each takes a search and a grid of its own
MOST_ROWS_TRACED = 1_000_000  # in which the links between elements are traced


class Substitution(NamedTuple):
    """A graph with new variables in the place of some old ones, whose `values` are written in the new."""

    graph: Graph
    values: dict[str, Expr]

    @property
    def new_names(self) -> frozenset[str]:
        return frozenset().union(*[value.variables for value in self.values.values()])


def split_up(graph: Graph, names: Collection[str]) -> Substitution | None:
    """Cut up one connected set of variables; None if its elements all hang together."""
    variables = [v for v in graph.variables.values() if v.name in names]
    terms = graph.touching(names)
    if any(v.transform for v in variables) or any(
        node.size > MOST_ROWS_TRACED for t in terms for node in t.expr.walk()
    ):
        return None
    count, labels = _linked_elements(variables, terms)
    if not 1 < count <= MOST_INDEPENDENT_PIECES:
        return None
    ends = np.cumsum([v.size for v in variables])
    return _in_pieces(graph, variables, np.split(labels, ends[:-1]))


def in_single_elements(graph: Graph, variables: Sequence[Variable]) -> Substitution:
    return _in_pieces(graph, variables, [np.arange(v.size) for v in variables])


def _in_pieces(graph: Graph, variables: Sequence[Variable], labels: Sequence[np.ndarray]) -> Substitution:
    pieces: dict[str, Variable] = {}
    values = {}
    for variable, own_labels in zip(variables, labels, strict=True):
        own, values[variable.name] = _cut(variable, own_labels)
        pieces |= {piece.name: piece for piece in own}
    rest = graph.substituted(values)
    return Substitution(replace(rest, variables={**rest.variables, **pieces}), values)


def _linked_elements(variables: Sequence[Variable], terms: Sequence[Term]) -> tuple[int, np.ndarray]:
    """The number of connected sets of elements, and the set that each element belongs to."""
    links = sparse.eye_array(sum(v.size for v in variables), format="csr")
    for term in terms:
        starts, elements = scopes(term, variables)
        firsts = elements[np.repeat(starts[:-1], np.diff(starts))]
        links += sparse.csr_array((np.ones(len(elements)), (firsts, elements)), links.shape)
    return sparse.csgraph.connected_components(links, directed=False)


def _cut(variable: Variable, labels: np.ndarray) -> tuple[list[Variable], Expr]:
    """A piece for each label, and the variable in terms of them."""
    pieces = [_piece(variable, np.flatnonzero(labels == label)) for label in np.unique(labels)]
    layout = np.argsort(np.argsort(labels, kind="stable"))
    return pieces, assemble([Tensor(piece.elements, piece.shape) for piece in pieces], lambda _: layout).expr


def _piece(variable: Variable, elements: np.ndarray) -> Variable:
    lower, upper = (full(bound, variable.size)[elements] for bound in (variable.lower, variable.upper))
    return new_variable(f"{variable.name}\0{elements[0]}", elements.shape, lower, upper, variable.discrete)
