"""A conjugate conditional twice over: with the data as numbers, and with symbols in their place."""

from dataclasses import dataclass

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.derivation.model import Writer
from bayes_pp.derivation.notation import Rows
from bayes_pp.derivation.symbols import agree
from bayes_pp.graph.factors import Graph


@dataclass(frozen=True)
class Setting:
    """`law` has the numbers. `symbolic` is the same law with symbols for the data, or `law` again."""

    writer: Writer
    graph: Graph
    law: Conjugate
    symbolic: Conjugate

    @classmethod
    def of(cls, writer: Writer, graph: Graph, law: Conjugate) -> "Setting":
        return cls(writer, graph, law, _with_symbols(writer, law) if graph is writer.graph else law)

    @property
    def name(self) -> str:
        return self.law.variable.name

    @property
    def rows(self) -> Rows:
        return self.writer.symbols.each(self.law.size)

    @property
    def origins(self) -> list[str]:
        """The factors that add to the parameters, the prior first."""
        origins = dict.fromkeys(c.origin for c in self.symbolic.contributions)
        return sorted(origins, key=lambda origin: origin != self.name)


def _with_symbols(writer: Writer, law: Conjugate) -> Conjugate:
    try:
        other = conditional(writer.symbolic, law.names)
    except Declined:
        return law
    if not (isinstance(other, Conjugate) and other.family is law.family):
        return law
    same = all(agree(a, b, writer.state) for a, b in zip(law.parameters, other.parameters, strict=True))
    return other if same else law
