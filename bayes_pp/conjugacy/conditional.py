"""Find a block's law given everything else, or the reason why it has no known one."""

from collections.abc import Sequence
from contextlib import suppress

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.conditionals.finite import Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.conditionals.tables import MOST_CELLS
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.graph.factors import Graph

from .statistics import Declined


def conditional(graph: Graph, block: Sequence[str], most_cells: int = MOST_CELLS) -> Conditional:
    """The joint conditional of the named variables. Raises Declined, naming the factor in the way."""
    variables = [graph.variables[name] for name in block]
    terms = graph.touching(block)
    try:
        if len(block) > 1:
            return Gaussian.of(variables, terms)
        if variables[0].discrete:
            return Finite.of(variables[0], terms, most_cells)
        try:
            return Conjugate.of(variables[0], terms)
        except Declined:
            with suppress(Declined):  # its elements may be normal jointly, though not one by one
                return Gaussian.of(variables, terms)
            raise
    except TooLarge as error:
        raise Declined(str(error)) from error
