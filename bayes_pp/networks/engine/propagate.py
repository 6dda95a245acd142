"""Compiled message passing over the buckets of one row of evidence.

A bucket's product is formed a block at a time and never stored. Messages are scaled to a largest entry of 1,
and a row whose products could still underflow is done again in logs.
"""

import math
from typing import Any

import numpy as np

from bayes_pp.conjugacy.elimination.order import MAX_NEIGHBOURS

from . import blocks
from .blocks import unsigned
from .buckets import Buckets, Structure, Values, arrange, cheap_entries, relevant
from .compiling import jit

BLOCK, LONG_BLOCK = 200, 16384  # entries: enough to repay a loop's overhead, and few enough to stay in cache
SAFE = 1e-280  # the smallest product trusted outside logs


@jit
def solve_rows(
    structure: Structure,
    values: Values,
    order: np.ndarray,
    rows: np.ndarray,
    wanted: np.ndarray,
    optional: np.ndarray,
    columns: np.ndarray,
    cheap_only: bool,
    marginals: np.ndarray,
    spare: np.ndarray,
) -> np.ndarray:
    """The log probability of each row; NaN, if `cheap_only`, for a row that deserves an order of its own.

    The marginal of each wanted, unknown v is added to `marginals` from columns[v] on. For `optional`, see
    `relevant`. `spare` is working memory, used where it is large enough.
    """
    log_evidence = np.empty(len(rows))
    for r in range(len(rows)):
        buckets = arrange(structure, order, rows[r], relevant(structure, rows[r], wanted, optional))
        log_evidence[r] = np.nan
        if not (cheap_only and buckets.entries > cheap_entries(buckets)):
            answer = propagate(structure, values, rows[r], buckets, wanted, columns, marginals[r], spare)
            log_evidence[r] = answer[0]
    return log_evidence


@jit
def propagate(
    structure: Structure,
    values: Values,
    row: np.ndarray,
    buckets: Buckets,
    wanted: np.ndarray,
    columns: np.ndarray,
    marginals: np.ndarray,
    spare: np.ndarray,
) -> tuple[float, np.ndarray, bool]:
    """The row's log probability, the memory that holds its items, and whether they are logs."""
    memory = spare[: buckets.at[-1]] if buckets.at[-1] <= len(spare) else np.empty(buckets.at[-1])
    for logs in (False, True):
        _slice_tables(structure, values.cells, row, buckets, logs, memory)
        log_evidence = _pass_messages(
            structure.sizes, values.floors, buckets, logs, memory, wanted, columns, marginals
        )
        if not math.isnan(log_evidence):
            break
    return log_evidence, memory, logs


@jit
def _slice_tables(
    structure: Structure,
    values: np.ndarray,
    row: np.ndarray,
    buckets: Buckets,
    logs: bool,
    memory: np.ndarray,
) -> None:
    """Copy each table that matters into `memory`, sliced at the evidence and with its axes in order."""
    sizes, starts, members, strides, offsets = structure
    axes, low, high, at = buckets.axes, buckets.low, buckets.high, buckets.at
    stride_of, state = np.empty(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    for v in range(len(sizes)):
        if at[v] == at[v + 1]:
            continue
        source = offsets[v]
        for j in range(starts[v], starts[v + 1]):
            stride_of[members[j]] = strides[j]
            source += max(row[members[j]], 0) * strides[j]
        if low[v] == high[v]:
            memory[at[v]] = values[source]
        else:
            length, stride = sizes[axes[high[v] - 1]], stride_of[axes[high[v] - 1]]
            for start in range(at[v], at[v + 1], length):
                for i in range(length):
                    memory[unsigned(start + i)] = values[unsigned(source + i * stride)]
                for j in range(high[v] - 2, low[v] - 1, -1):  # count through the other axes
                    u = axes[j]
                    state[u] += 1
                    source += stride_of[u]
                    if state[u] < sizes[u]:
                        break
                    state[u] = 0
                    source -= sizes[u] * stride_of[u]
    if logs:
        for i in range(at[len(sizes)]):
            memory[i] = np.log(memory[i])


@jit
def _pass_messages(
    sizes: np.ndarray,
    floors: np.ndarray,
    buckets: Buckets,
    logs: bool,
    memory: np.ndarray,
    wanted: np.ndarray,
    columns: np.ndarray,
    marginals: np.ndarray,
) -> float:
    """Sum the hidden variables out in order, then visit in reverse the buckets that lead to a wanted one.

    Returns the log of the total, or NaN, before `marginals` is touched, if a product could underflow.
    """
    hidden, axes, low, high, at, first, following, widest, _ = buckets
    n, count = len(sizes), len(hidden)
    zero, one = (-np.inf, 0.0) if logs else (0.0, 1.0)
    longest = 1
    for v in hidden:
        longest = max(longest, sizes[v], min(LONG_BLOCK, at[n + v + 1] - at[n + v]))
    shift = at[n]  # each message returns as the posterior of its variables, at its own place less this
    returned = np.empty(len(memory) - shift)
    least, peak = np.empty(2 * n), np.empty(n)  # each item's smallest positive entry; each message's scale
    leads = wanted.copy()
    block, inner = np.empty(longest), np.empty((widest, longest), np.uint32)
    items, base = np.empty(widest, np.int64), np.empty(widest, np.int64)
    strides = np.empty((widest, MAX_NEIGHBOURS + 2), np.int64)

    log_total: Any = 0.0
    for v in range(n):
        if low[v] < high[v]:
            least[v] = floors[v]
        elif at[v] < at[v + 1]:
            log_total += memory[at[v]] if logs else np.log(memory[at[v]])

    for step in range(2 * count):
        forward = step < count
        v = hidden[step if forward else 2 * count - 1 - step]
        if log_total == -np.inf or not (forward or leads[v]):
            continue
        begin, end, scope, depth = at[n + v], at[n + v + 1], low[n + v], high[n + v] - low[n + v]

        # The message's last axes make one block, and its first `outer` axes count the blocks.
        outer, length = depth, 1
        while (
            outer and length < BLOCK and (length == 1 or length * sizes[axes[scope + outer - 1]] <= longest)
        ):
            outer -= 1
            length *= sizes[axes[scope + outer]]
        width, item, floor = 0, first[v], 1.0
        while item >= 0:
            items[width], floor = item, floor * least[item]
            blocks.align(sizes, axes, scope, depth, outer, high[item] - 1, width, strides, inner)
            if not forward and item >= n and leads[item - n]:
                blocks.fill(returned, at[item] - shift, at[item + 1] - shift, 0.0)
            item, width = following[item], width + 1

        if forward:
            if floor < SAFE and not logs:
                return np.nan
            blocks.fill(memory, begin, end, zero)
        else:
            if depth == 0:
                returned[begin - shift] = 1.0
            blocks.divide(returned, shift, memory, begin, end, peak[v], logs)

        for start in range(begin, end, length):
            ratios = start - shift
            if not forward and not logs and blocks.extremes(returned, ratios, ratios + length)[1] == 0:
                continue
            for f in range(width):
                base[f] = at[items[f]]
            rest = (start - begin) // length if outer else 0
            for a in range(outer - 1, -1, -1):
                rest, state = divmod(rest, sizes[axes[scope + a]])
                for f in range(width):
                    base[f] += state * strides[f, a]
            for x in range(sizes[v]):
                shared = one  # from the items that are constant over the block
                for f in range(width):
                    if x:
                        base[f] += strides[f, depth]
                    if inner[f, length - 1] == 0:
                        shared = shared + memory[base[f]] if logs else shared * memory[base[f]]
                if shared == zero:
                    continue
                if forward:
                    blocks.fill(block, 0, length, shared)
                else:
                    blocks.weigh(block, length, returned, ratios, shared, logs)
                for f in range(width):
                    if inner[f, length - 1] > 0:
                        blocks.multiply(block, length, memory, base[f], inner, f, logs)
                if forward:
                    blocks.accumulate(memory, start, block, length, logs)
                    continue
                mass = blocks.total(block, length, logs)
                if wanted[v]:
                    marginals[columns[v] + x] += mass
                for f in range(width):
                    if items[f] >= n and leads[items[f] - n]:
                        blocks.scatter(returned, base[f] - shift, inner, f, block, length, mass)

        if forward:
            if depth and leads[v]:
                leads[axes[scope]] = True
            if logs:
                log_total += 0.0 if depth else memory[begin]
            else:
                smallest, peak[v] = blocks.extremes(memory, begin, end)
                least[n + v] = smallest / peak[v]
                log_total += np.log(peak[v])
                blocks.scale(memory, begin, end, 1 / peak[v])
    return log_total
