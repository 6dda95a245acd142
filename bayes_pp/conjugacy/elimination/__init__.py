"""Sum or maximise finite discrete variables out of a product of tables.

A `FactorTable` holds log values (-inf for zero) over any hashable variable ids; a variable's states are the
positions along its axis. Nothing imported here compiles, and nothing underflows::

    tables = [Table(("a",), np.log([0.3, 0.7])), Table(("a", "b"), np.log([[0.8, 0.2], [0.2, 0.8]]))]
    law = eliminate(tables)
    law.log_normaliser                  # log of the product, summed over every variable
    law.marginals()                     # {variable: probabilities}
    law.draw(1000, rng)                 # {variable: states}, independent joint draws
    joint_marginal(tables, ["b", "a"])  # probabilities, one axis for each
    most_probable(tables)               # ({variable: state}, log of the product there)
    sum_out(tables, keep=["b"])         # the tables that remain
    plan(scopes, sizes)                 # the order and its cost, before any table is built

Each raises `TooLarge` before memory is taken. Asking for probabilities when the product is zero everywhere
raises `ZeroProbability`. Both are ValueErrors.
"""

from .order import MAX_ENTRIES, EliminationOrder, TooLarge, plan
from .tables import (
    Elimination,
    FactorTable,
    ZeroProbability,
    eliminate,
    joint_marginal,
    most_probable,
    sum_out,
)

__all__ = [
    "MAX_ENTRIES",
    "Elimination",
    "EliminationOrder",
    "FactorTable",
    "TooLarge",
    "ZeroProbability",
    "eliminate",
    "joint_marginal",
    "most_probable",
    "plan",
    "sum_out",
]
