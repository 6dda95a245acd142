"""The search for an order in which to collapse blocks. The caller says what to try and when to stop."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.graph.factors import Graph

from .collapse import collapse
from .statistics import Declined


class Collapsed(NamedTuple):
    """A block's conditional, and the graph from which it was then integrated out."""

    law: Conditional
    graph: Graph


@dataclass(frozen=True)
class CollapseSequence:
    """Some collapses and what they leave. `reasons` collects why variables of `rest` could not go next."""

    steps: tuple[Collapsed, ...]
    rest: Graph
    reasons: dict[str, str] = field(default_factory=dict)

    @property
    def laws(self) -> tuple[Conditional, ...]:
        return tuple(step.law for step in self.steps)

    @property
    def size_left(self) -> int:
        return sum(variable.size for variable in self.rest.variables.values())

    def then(self, law: Conditional) -> "CollapseSequence":
        return CollapseSequence((*self.steps, Collapsed(law, self.rest)), collapse(self.rest, law))


type Choices = Callable[[CollapseSequence], Iterable[Conditional]]


def orders(graph: Graph, choices: Choices, backtrack: Callable[[int], bool]) -> Iterator[CollapseSequence]:
    """Search depth first, and give each order after all those that extend it.

    Args:
        choices: the blocks that may go next, best first.
        backtrack: from the number of graphs seen so far, whether to try another choice where one was tried.
    """
    start = CollapseSequence((), graph)
    seen = {frozenset(graph.variables)}
    path = [(start, iter(choices(start)))]
    descending = True
    while path:
        order, untried = path[-1]
        longer = _extended(order, untried, seen) if descending or backtrack(len(seen)) else None
        if longer is None:
            path.pop()
            yield order
        else:
            seen.add(frozenset(longer.rest.variables))
            path.append((longer, iter(choices(longer))))
        descending = longer is not None


def greedy_collapses(graph: Graph, choices: Choices) -> CollapseSequence:
    """Collapse the first choice that can be collapsed, until there is none."""
    return next(orders(graph, choices, backtrack=lambda seen: False))


def _extended(
    order: CollapseSequence, untried: Iterator[Conditional], seen: set[frozenset[str]]
) -> CollapseSequence | None:
    for law in untried:
        if frozenset(order.rest.variables).difference(law.names) in seen:
            continue
        try:
            return order.then(law)
        except Declined as reason:
            order.reasons.update(dict.fromkeys(law.names, str(reason)))
    return None
