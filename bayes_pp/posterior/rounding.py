"""How far rounding spoils the normal blocks of a plan."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.least_squares import LARGEST_QR, LeastSquares
from bayes_pp.conjugacy.normal.solvers import EPSILON, MOST_SDS_OFF
from bayes_pp.expr.algebra import ZERO
from bayes_pp.expr.nodes import Apply
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.terms import Term


def guarded(rest: Graph, laws: Iterable[Conditional]) -> Graph:
    """The remainder, with NaN wherever a collapsed normal's sd is lost in the rounding of its mean.

    A block that is solved anew at each state makes that test itself.
    """
    terms = []
    for law in laws:
        if not law.parents <= rest.variables.keys() or (mean_in_sds := law.squared_mean_in_sds()) is None:
            continue
        room = (MOST_SDS_OFF / EPSILON) ** 2 - mean_in_sds
        if room.variables:
            unknown = Apply("mul", (ZERO, Apply("log", (room,))))  # the algebra would drop 0 × log(room)
            terms.append(Term(np.ones(unknown.size), unknown, ""))
    return replace(rest, terms=(*rest.terms, *terms))


def qr_may_help(law: Conditional) -> bool:
    """Whether the law is solved through a precision matrix, and is small enough for QR instead."""
    return law.normal and not law.independent and law.size < LARGEST_QR and not isinstance(law, LeastSquares)
