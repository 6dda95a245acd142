"""Plan a costly row of evidence: an order of its own, and the wanted variables in groups if that pays."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.elimination.order import CHEAP_PER_VARIABLE, MAX_ENTRIES, RULES, TooLarge

from .buckets import UNKNOWN, Structure, ancestral, arrange, cheap_entries, compiled_order, relevant

MAX_PRODUCTS = 2**33  # entries formed, a block at a time, for one row
BOTH_PASSES = 2  # the cost of passing messages there and back, against one way
WORTH_DIVIDING = (
    10 * CHEAP_PER_VARIABLE
)  # entries for each variable, since each half needs an order of its own


class Piece(NamedTuple):
    """Some of the wanted variables, with the order that finds them and its cost."""

    wanted: np.ndarray
    order: np.ndarray
    entries: float


def pieces(
    structure: Structure, standing: np.ndarray, row: np.ndarray, wanted: np.ndarray, optional: np.ndarray
) -> list[Piece]:
    """Sums that between them give every wanted marginal, or TooLarge. `standing` is the order to beat."""
    ordered = partial(_ordered, structure, standing, row, optional)
    found = _divided(structure, row, ordered(wanted), ordered)
    if _cost(found) > MAX_PRODUCTS:
        raise TooLarge(
            "the nodes that bear on this query are too densely connected to sum out: it would pass "
            f"the limit of {MAX_ENTRIES:,} table entries in memory or {MAX_PRODUCTS:,} in all"
        )
    return found


def _ordered(
    structure: Structure, standing: np.ndarray, row: np.ndarray, optional: np.ndarray, wanted: np.ndarray
) -> Piece:
    """The cheapest of the standing order and those chosen for this row, for as long as choosing may pay."""
    active = relevant(structure, row, wanted, optional)
    buckets = arrange(structure, standing, row, active)
    best = Piece(wanted, standing, buckets.entries)
    lengths = np.diff(structure.starts)
    starts = np.append(0, lengths[active].cumsum())
    members = structure.members[np.repeat(active, lengths)]
    sizes = np.where(row == UNKNOWN, structure.sizes, 1.0)
    removable = np.zeros(len(row), bool)
    removable[buckets.hidden] = True
    for tried, rule in enumerate(RULES):
        if best.entries <= cheap_entries(buckets) * 2**tried:
            break
        limit = float(min(best.entries, MAX_PRODUCTS))
        listed, entries = compiled_order(starts, members, sizes, removable, rule, limit)
        if entries < best.entries:
            order = np.array(listed, dtype=np.int64)
            piece = Piece(wanted, order, arrange(structure, order, row, active).entries)
            best = min(best, piece, key=lambda piece: piece.entries)
    return best


def _divided(
    structure: Structure, row: np.ndarray, whole: Piece, ordered: Callable[[np.ndarray], Piece]
) -> list[Piece]:
    """Halve the wanted variables where that is cheaper, since tables that only one half needs stay apart."""
    if whole.entries <= WORTH_DIVIDING * len(row):
        return [whole]
    needed = ancestral(structure, row, np.zeros_like(whole.wanted))
    sinks = []  # the wanted variables that are no ancestor of another, or of the evidence
    for v in np.flatnonzero(whole.wanted)[::-1]:
        if not needed[v]:
            sinks.append(v)
            needed[v] = True
            needed = ancestral(structure, row, needed)
    if len(sinks) < 2:
        return [whole]
    first_sinks = np.isin(np.arange(len(row)), sinks[: len(sinks) // 2])
    half = ancestral(structure, row, first_sinks) & whole.wanted
    found: list[Piece] = []
    for some in (half, whole.wanted & ~half):
        found += _divided(structure, row, ordered(some), ordered)
        if _cost(found) >= min(whole.entries, MAX_PRODUCTS):
            return [whole]
    return found


def _cost(found: list[Piece]) -> float:
    return sum(piece.entries for piece in found)
