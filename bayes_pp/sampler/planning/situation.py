"""What a planning rule knows: the graph, the known conditionals, and which variables still need a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from bayes_pp.conjugacy.collapse import Improper, candidates
from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.sampler.steps.step import Step

CELLS_PER_SWEEP = 2_000_000  # in the tables of an enumeration
# A collapsed block may have this many neighbouring elements, which must then move together.
MOST_NEIGHBOURS = 12
# A joint normal draw may take this many multiplications in any case, or this many for each row of data.
CHEAP_FACTORISATION = 2e7
MULTIPLICATIONS_PER_ROW = 200

# A rule yields steps one at a time, and sees each one taken before it goes on.
type Rule = Callable[[Situation], Iterable[Step]]


@dataclass
class Situation:
    """`reasons` says why each variable that is in none of the `laws` has no known conditional."""

    graph: Graph
    laws: list[Conditional]
    reasons: dict[str, str]
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.waiting = dict(self.graph.variables)
        self.law_of = {name: law for law in self.laws for name in law.names}
        for law in self.laws:
            if law.improper:
                raise Improper(f"the conditional of {law.origin} is improper: give it a proper prior")

    @classmethod
    def textbook(cls, graph: Graph) -> Situation:
        """With the conditional of each variable alone."""
        reasons: dict[str, str] = {}
        return cls(graph, list(_conditionals(graph, [[name] for name in graph.variables], reasons)), reasons)

    @classmethod
    def blocked(cls, graph: Graph) -> Situation:
        """With the largest blocks that can be drawn at a fair cost."""
        reasons: dict[str, str] = {}
        laws = []
        for law in candidates(graph, reasons, CELLS_PER_SWEEP):
            if too_dense(graph, law):
                reasons |= dict.fromkeys(
                    law.names, "its joint normal draw would take too large a factorisation"
                )
            else:
                laws.append(law)
        return cls(graph, laws, reasons)

    def take(self, step: Step) -> None:
        self.steps.append(step)
        for name in step.names:
            self.waiting.pop(name, None)  # blocks may overlap

    def continuous(self) -> list[Variable]:
        return [variable for variable in self.waiting.values() if not variable.discrete]

    def integers(self) -> list[Variable]:
        return [variable for variable in self.waiting.values() if variable.discrete]

    def why_no_law(self, variables: Sequence[Variable]) -> str:
        if len(variables) == 1:
            return self.reasons[variables[0].name]
        by_reason: dict[str, list[str]] = {}
        for variable in variables:
            if variable.name not in self.law_of:
                by_reason.setdefault(self.reasons[variable.name], []).append(user_name(variable.name))
        return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in by_reason.items())


def size_of(variables: Iterable[Variable]) -> int:
    return sum(variable.size for variable in variables)


def too_dense(graph: Graph, law: Conditional) -> bool:
    """Whether a joint normal draw costs far more than the passes over the data that gradients need."""
    if not law.normal or law.independent:
        return False
    gaussian = law.as_gaussian()
    if gaussian.scale is not None or not gaussian.precision.variables:  # it is factorised only once
        return False
    rows = sum(term.rows for term in graph.touching(law.names))
    multiplications = len(gaussian.pattern.rest) ** 3 / 6
    return multiplications > max(CHEAP_FACTORISATION, MULTIPLICATIONS_PER_ROW * rows)


def _conditionals(graph: Graph, blocks: list[list[str]], reasons: dict[str, str]) -> Iterator[Conditional]:
    for block in blocks:
        try:
            yield conditional(graph, block, CELLS_PER_SWEEP)
        except Declined as reason:
            reasons.update(dict.fromkeys(block, str(reason)))
