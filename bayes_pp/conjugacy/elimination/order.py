"""Choose the order in which variables are eliminated, and count what it will cost."""

import heapq
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from bayes_pp.expr.incidence import TooLarge

MAX_ENTRIES = 2**27  # a gigabyte of float64
MAX_NEIGHBOURS = 36  # a table over more variables is past every limit, so it is not worth scoring
WEIGHTED_FILL, FILL, SIZE = RULES = (0, 1, 2)
CHEAP_PER_VARIABLE = 5000  # entries; below this, looking for a better order costs more than it saves


class EliminationOrder(NamedTuple):
    """An elimination order, and the number of entries in all the tables that it forms."""

    order: list[Any]
    entries: float


def plan(
    scopes: Iterable[Sequence[Hashable]],
    sizes: Mapping[Any, int],
    keep: Collection[Hashable] = (),
    limit: float = MAX_ENTRIES,
) -> EliminationOrder:
    """Order the variables of `sizes` ({variable: number of states}) for elimination, except those in `keep`.

    `scopes` lists the variables of each table. Raises TooLarge if more than `limit` entries would be formed.
    """
    variables = list(sizes)
    number = {variable: i for i, variable in enumerate(variables)}
    numbered = [[number[variable] for variable in scope] for scope in scopes]
    starts = list(accumulate(map(len, numbered), initial=0))
    members = [i for scope in numbered for i in scope]
    counts = [float(sizes[variable]) for variable in variables]
    kept = set(keep)
    removable = [variable not in kept for variable in variables]

    best = EliminationOrder([], math.inf)
    for rule in RULES:
        order, entries = greedy_order(starts, members, counts, removable, rule, min(limit, best.entries))
        if entries < best.entries:
            best = EliminationOrder([variables[i] for i in order], entries)
        if best.entries <= CHEAP_PER_VARIABLE * len(variables):
            return best
    if best.entries == math.inf:
        raise TooLarge(
            f"the {len(variables)} discrete variables are too densely connected to sum out exactly: "
            f"it would take more than the limit of {limit:,.0f} table entries"
        )
    return best


def greedy_order(
    starts: Any, members: Any, sizes: Any, removable: Any, rule: int, limit: float
) -> tuple[list[int], float]:
    """Repeatedly remove the variable that `rule` scores lowest; the cost is inf as soon as it passes `limit`.

    Table t covers members[starts[t]:starts[t + 1]]. A variable of size 1 links nothing.
    This runs as it stands on lists and compiles with Numba on arrays, hence the plain loops.
    """
    n = len(sizes)
    neighbours = [[0][:0] for _ in range(n)]  # typed empty lists; removed variables are dropped lazily
    degree = [0] * n
    version = [0] * n  # of each score, so that the heap's outdated ones are passed over
    removed = [False] * n
    edges = {-1}

    def link(a: int, b: int) -> None:
        edges.add(a * n + b)
        neighbours[a].append(b)
        degree[a] += 1

    for t in range(len(starts) - 1):
        for a in members[starts[t] : starts[t + 1]]:
            for b in members[starts[t] : starts[t + 1]]:
                if a != b and sizes[a] > 1 and sizes[b] > 1 and a * n + b not in edges:
                    link(a, b)

    heap = [(0.0, 0.0, 0, 0)][:0]
    order = [0][:0]
    stale = list(range(n))
    scored_at = [-1] * n
    cost = 0.0
    while True:
        for v in stale:
            if removed[v] or not removable[v] or scored_at[v] == len(order):
                continue
            scored_at[v] = len(order)
            version[v] += 1
            fill = 0.0
            entries = math.inf
            if degree[v] <= MAX_NEIGHBOURS:
                around = [a for a in neighbours[v] if not removed[a]]
                neighbours[v] = around
                entries = sizes[v]
                for a in around:
                    entries *= sizes[a]
                    if rule != SIZE:
                        for b in around:
                            if a < b and a * n + b not in edges:
                                fill += sizes[a] * sizes[b] if rule == WEIGHTED_FILL else 1.0
            heapq.heappush(heap, (fill if entries <= limit else math.inf, entries, v, version[v]))

        v = -1
        while v < 0 and len(heap) > 0:
            _, entries, candidate, stamp = heapq.heappop(heap)
            if stamp == version[candidate]:
                v = candidate
                cost += entries
        if v < 0 or cost > limit:
            return order, cost if cost <= limit else math.inf

        order.append(v)
        removed[v] = True
        stale = neighbours[v].copy()
        for a in neighbours[v]:
            degree[a] -= 1
            for b in neighbours[v]:
                if a < b and a * n + b not in edges:
                    link(a, b)
                    link(b, a)
                    # The new edge lowers the fill of every variable beside both of its ends.
                    few, many = (a, b) if degree[a] < degree[b] else (b, a)
                    for c in neighbours[few]:
                        if c * n + many in edges:
                            stale.append(c)
