"""Integrate or sum a block out of the graph. Its conditional recovers it afterwards."""

from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from bayes_pp.conjugacy.conditionals.base import Conditional, Integral
from bayes_pp.conjugacy.conditionals.tables import MOST_CELLS
from bayes_pp.conjugacy.normal.quadratic import quadratic_blocks
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.nodes import Const
from bayes_pp.graph.compress import compress
from bayes_pp.graph.factors import Graph, user_name

from .conditional import conditional
from .statistics import Declined


class Improper(ValueError):
    """The posterior has no finite integral."""


def collapse(graph: Graph, law: Conditional) -> Graph:
    """The graph without the block whose conditional is `law`.

    Raises Improper if the integral is infinite, and Declined if it cannot be shown to be finite.
    """
    if law.improper:
        raise _improper(law)
    try:
        removed, added = law.integral(graph)
    except TooLarge as error:
        raise Declined(str(error)) from error
    if any(isinstance(term.expr, Const) and not np.isfinite(term.expr.values).all() for term in added):
        if law.discrete:
            raise ValueError(
                f"{law.origin}: the data are impossible under the model in every one of its states"
            )
        raise _improper(law)
    return integrated(graph, law.names, Integral(removed, list(compress(added))))


def integrated(graph: Graph, names: Collection[str], integral: Integral) -> Graph:
    """The graph with an integral in place of the named variables."""
    removed = set(integral.removed)
    changed = {term.origin for term in removed}
    return replace(
        graph,
        variables={name: v for name, v in graph.variables.items() if name not in names},
        terms=(*[term for term in graph.terms if term not in removed], *integral.added),
        factors={
            name: replace(f, normalised=False) if name in changed else f for name, f in graph.factors.items()
        },
    )


def _improper(law: Conditional) -> Improper:
    names = ", ".join(map(user_name, law.names))
    return Improper(f"the posterior is improper: neither prior nor data pin down {names}")


def candidates(
    graph: Graph, reasons: dict[str, str] | None = None, most_cells: int = MOST_CELLS
) -> Iterator[Conditional]:
    """Every block with a known conditional, largest first. `reasons` collects why the others have none.

    If a block of several variables has none, they are tried one by one after all the other blocks.
    """
    blocks = quadratic_blocks(graph)
    joined = {name for block in blocks for name in block}
    blocks += [(name,) for name in graph.variables if name not in joined]
    # Children before parents among equals: summing out a leaf links nothing new.
    depth = {name: i for i, name in enumerate(graph.variables)}
    blocks.sort(key=lambda block: (-sum(graph.variables[name].size for name in block), -depth[block[-1]]))
    waiting = deque(blocks)
    while waiting:
        block = waiting.popleft()
        try:
            yield conditional(graph, block, most_cells)
        except Declined as reason:
            if reasons is not None:
                reasons.update(dict.fromkeys(block, str(reason)))
            if len(block) > 1:
                waiting.extend((name,) for name in block)
