"""Compiled bookkeeping for one row of evidence: which tables matter, and which bucket each joins.

With n variables, item v is the table of v sliced at the evidence, and item n + v is the message left by
summing v out. An item's axes follow the elimination order, so it joins the bucket of its first axis.
"""

from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.elimination.order import CHEAP_PER_VARIABLE, MAX_ENTRIES, MAX_NEIGHBOURS, greedy_order

from . import UNKNOWN
from .compiling import jit

ORDERING_OVERHEAD = 40  # finding an order has a fixed cost, as if there were this many more variables

compiled_order = jit(greedy_order)


class TableLayout(NamedTuple):
    """The table of v covers members[starts[v]:starts[v + 1]], itself last, and begins at offsets[v]."""

    sizes: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    strides: np.ndarray
    offsets: np.ndarray


class TableValues(NamedTuple):
    """All the tables, flattened and joined, and the smallest positive entry of each."""

    cells: np.ndarray
    floors: np.ndarray


class Buckets(NamedTuple):
    """Item i has the variables axes[low[i]:high[i]] and fills memory[at[i]:at[i + 1]]."""

    hidden: np.ndarray  # the variables to sum out, in order
    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray
    at: np.ndarray
    first: np.ndarray  # each bucket is a linked list of items, ended by -1
    following: np.ndarray
    widest: int  # the most items in one bucket
    entries: float  # in all the buckets' products; inf if the items would not fit in memory


@jit
def ancestral(layout: TableLayout, row: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The known and wanted variables with their ancestors. All other tables sum to 1."""
    _, starts, members, _, _ = layout
    active = wanted.copy()
    for v in range(len(row) - 1, -1, -1):
        if active[v] or row[v] != UNKNOWN:
            for j in range(starts[v], starts[v + 1]):
                active[members[j]] = True
    return active


@jit
def relevant(layout: TableLayout, row: np.ndarray, wanted: np.ndarray, optional: np.ndarray) -> np.ndarray:
    """The ancestral tables, less the `optional` ones that no unknown variables link to a wanted one.

    Leaving those out changes the total, but no wanted marginal.
    """
    _, starts, members, _, _ = layout
    n = len(row)
    active = ancestral(layout, row, wanted)
    # Union-find over the unknown variables; group n gathers those linked to a wanted one.
    group = np.empty(n + 1, np.int64)
    anchor = np.empty(n, np.int64)  # a member of the group that each table's unknown variables are in
    group[n] = n
    for v in range(n):
        group[v] = n if wanted[v] else v
        anchor[v] = -1
        if active[v]:
            for j in range(starts[v], starts[v + 1]):
                if row[members[j]] == UNKNOWN:
                    root = _root(group, members[j])
                    if anchor[v] >= 0:
                        group[min(root, anchor[v])] = max(root, anchor[v])
                    anchor[v] = max(root, anchor[v])
    for v in range(n):
        if optional[v] and (anchor[v] < 0 or _root(group, anchor[v]) < n):
            active[v] = False
    return active


@jit
def _root(group: np.ndarray, v: int) -> int:
    while group[v] != v:
        group[v] = group[group[v]]
        v = group[v]
    return v


@jit
def arrange(layout: TableLayout, order: np.ndarray, row: np.ndarray, active: np.ndarray) -> Buckets:
    """Eliminate on paper the unknown variables of the `active` tables: find each item's axes and bucket."""
    sizes, starts, members, _, _ = layout
    n = len(sizes)
    hidden = _hidden(layout, order, row, active)
    rank = np.empty(n, np.int64)
    first = np.empty(n, np.int64)
    for step, v in enumerate(hidden):
        rank[v] = step
        first[v] = -1
    following = np.empty(2 * n, np.int64)
    low = np.zeros(2 * n, np.int64)
    high = np.zeros(2 * n, np.int64)
    at = np.zeros(2 * n + 1, np.int64)
    axes = np.empty(len(members) + n * (MAX_NEIGHBOURS + 1), np.int64)

    end = widest = 0
    entries = stored = 0.0
    for step in range(n + len(hidden)):
        is_table = step < n
        item = step if is_table else n + hidden[step - n]
        if is_table and not active[item]:
            continue
        begin = end
        if is_table:  # its axes are its unknown variables
            for j in range(starts[item], starts[item + 1]):
                if row[members[j]] == UNKNOWN:
                    end = _insert(axes, begin, end, members[j], rank)
        else:  # a message has the axes of its bucket's items, less the first, which is summed out
            source = first[item - n]
            width = 0
            while source >= 0:
                for j in range(low[source] + 1, high[source]):
                    if end - begin <= MAX_NEIGHBOURS:
                        end = _insert(axes, begin, end, axes[j], rank)
                source = following[source]
                width += 1
            widest = max(widest, width)
        size = 1.0
        for j in range(begin, end):
            size *= sizes[axes[j]]
        stored += 2 * size  # messages are passed in both directions
        if stored > MAX_ENTRIES:
            entries = np.inf
            break
        if not is_table:
            entries += size * sizes[item - n]
        low[item] = begin
        high[item] = end
        at[item + 1] = int(size)
        if end > begin:
            following[item] = first[axes[begin]]
            first[axes[begin]] = item
    for item in range(2 * n):
        at[item + 1] += at[item]
    return Buckets(hidden, axes, low, high, at, first, following, widest, entries)


@jit
def _hidden(layout: TableLayout, order: np.ndarray, row: np.ndarray, active: np.ndarray) -> np.ndarray:
    """The unknown variables of the `active` tables, in `order`."""
    _, starts, members, _, _ = layout
    covered = np.zeros(len(row), np.bool_)
    for v in range(len(row)):
        if active[v]:
            for j in range(starts[v], starts[v + 1]):
                covered[members[j]] = True
    hidden = np.empty(len(row), np.int64)
    count = 0
    for v in order:
        if covered[v] and row[v] == UNKNOWN:
            hidden[count] = v
            count += 1
    return hidden[:count]


@jit
def cheap_entries(buckets: Buckets) -> int:
    """The entries that take as long as finding a new order."""
    return CHEAP_PER_VARIABLE * (len(buckets.hidden) + ORDERING_OVERHEAD)


@jit
def _insert(axes: np.ndarray, begin: int, end: int, v: int, rank: np.ndarray) -> int:
    """Add v to the set axes[begin:end], which is sorted by rank, and return its new end."""
    place = end
    while place > begin and rank[axes[place - 1]] > rank[v]:
        place -= 1
    if place > begin and axes[place - 1] == v:
        return end
    for j in range(end, place, -1):
        axes[j] = axes[j - 1]
    axes[place] = v
    return end + 1
