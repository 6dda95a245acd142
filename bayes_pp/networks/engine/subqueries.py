"""Plan a costly row of evidence: an order of its own, and the wanted variables in groups if that pays."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.elimination.order import CHEAP_PER_VARIABLE, MAX_ENTRIES, RULES, TooLarge

from . import UNKNOWN
from .buckets import TableLayout, ancestral, arrange, cheap_entries, compiled_order, relevant

MAX_PRODUCTS = 2**33  # entries formed, a block at a time, for one row
BOTH_PASSES = 2  # the cost of passing messages there and back, against one way
WORTH_DIVIDING = (
    10 * CHEAP_PER_VARIABLE
)  # entries for each variable, since each half needs an order of its own


class Subquery(NamedTuple):
    """Some of the wanted variables, with the order that finds them and its cost."""

    wanted: np.ndarray
    order: np.ndarray
    entries: float


def subqueries(
    layout: TableLayout, standing: np.ndarray, row: np.ndarray, wanted: np.ndarray, optional: np.ndarray
) -> list[Subquery]:
    """Sums that between them give every wanted marginal, or TooLarge. `standing` is the order to beat."""
    ordered = partial(_ordered, layout, standing, row, optional)
    found = _divided(layout, row, ordered(wanted), ordered)
    if _cost(found) > MAX_PRODUCTS:
        raise TooLarge(
            "the nodes that bear on this query are too densely connected to sum out: it would pass "
            f"the limit of {MAX_ENTRIES:,} table entries in memory or {MAX_PRODUCTS:,} in all"
        )
    return found


def _ordered(
    layout: TableLayout, standing: np.ndarray, row: np.ndarray, optional: np.ndarray, wanted: np.ndarray
) -> Subquery:
    """The cheapest of the standing order and those chosen for this row, for as long as choosing may pay."""
    active = relevant(layout, row, wanted, optional)
    buckets = arrange(layout, standing, row, active)
    best = Subquery(wanted, standing, buckets.entries)
    lengths = np.diff(layout.starts)
    starts = np.append(0, lengths[active].cumsum())
    members = layout.members[np.repeat(active, lengths)]
    sizes = np.where(row == UNKNOWN, layout.sizes, 1.0)
    removable = np.zeros(len(row), bool)
    removable[buckets.hidden] = True
    for tried, rule in enumerate(RULES):
        if best.entries <= cheap_entries(buckets) * 2**tried:
            break
        limit = float(min(best.entries, MAX_PRODUCTS))
        listed, entries = compiled_order(starts, members, sizes, removable, rule, limit)
        if entries < best.entries:
            order = np.array(listed, dtype=np.int64)
            subquery = Subquery(wanted, order, arrange(layout, order, row, active).entries)
            best = min(best, subquery, key=lambda subquery: subquery.entries)
    return best


def _divided(
    layout: TableLayout, row: np.ndarray, whole: Subquery, ordered: Callable[[np.ndarray], Subquery]
) -> list[Subquery]:
    """Halve the wanted variables where that is cheaper, since tables that only one half needs stay apart."""
    if whole.entries <= WORTH_DIVIDING * len(row):
        return [whole]
    needed = ancestral(layout, row, np.zeros_like(whole.wanted))
    sinks = []  # the wanted variables that are no ancestor of another, or of the evidence
    for v in np.flatnonzero(whole.wanted)[::-1]:
        if not needed[v]:
            sinks.append(v)
            needed[v] = True
            needed = ancestral(layout, row, needed)
    if len(sinks) < 2:
        return [whole]
    first_sinks = np.isin(np.arange(len(row)), sinks[: len(sinks) // 2])
    half = ancestral(layout, row, first_sinks) & whole.wanted
    found: list[Subquery] = []
    for some in (half, whole.wanted & ~half):
        found += _divided(layout, row, ordered(some), ordered)
        if _cost(found) >= min(whole.entries, MAX_PRODUCTS):
            return [whole]
    return found


def _cost(found: list[Subquery]) -> float:
    return sum(subquery.entries for subquery in found)
