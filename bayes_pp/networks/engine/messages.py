"""Compiled message passing over the buckets of one row of evidence.

A bucket's product is formed a block at a time and never stored. The last axes of the bucket's message make
one block, and its first `outer` axes count the blocks. Messages are scaled to a largest entry of 1.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_pp.conjugacy.elimination.order import MAX_NEIGHBOURS

from . import blocks
from .buckets import Buckets
from .compiling import jit

SHORT_BLOCK = 200  # entries: enough to repay a loop's overhead
LONG_BLOCK = 16384  # entries: few enough to stay in the processor's cache
SAFE = 1e-280  # the smallest product trusted outside logs


class Workspace(NamedTuple):
    """Arrays that each bucket uses in turn. Those after `block` have a row for each item f of the bucket."""

    block: np.ndarray
    items: np.ndarray
    base: np.ndarray  # where in memory the item's part of the present block begins
    inner: np.ndarray  # the offset from there of each entry of the block
    strides: np.ndarray  # along the message's axes, and then along the variable that is summed out


@jit
def pass_messages(
    sizes: np.ndarray,
    floors: np.ndarray,
    buckets: Buckets,
    logs: bool,
    memory: np.ndarray,
    wanted: np.ndarray,
    columns: np.ndarray,
    marginals: np.ndarray,
) -> float:
    """The log of the sum over the hidden variables. The wanted ones' marginals are added to `marginals`.

    Returns NaN, before `marginals` is touched, if a product could underflow.
    """
    n = len(sizes)
    longest = 1
    for v in buckets.hidden:
        longest = max(longest, sizes[v], min(LONG_BLOCK, buckets.at[n + v + 1] - buckets.at[n + v]))
    work = Workspace(
        np.empty(longest),
        np.empty(buckets.widest, np.int64),
        np.empty(buckets.widest, np.int64),
        np.empty((buckets.widest, longest), np.uint32),
        np.empty((buckets.widest, MAX_NEIGHBOURS + 2), np.int64),
    )
    peaks = np.empty(n)
    log_total = _collect(sizes, floors, buckets, logs, memory, peaks, work)
    if log_total > -np.inf:
        _distribute(sizes, buckets, logs, memory, peaks, work, wanted, columns, marginals)
    return log_total


@jit
def _collect(
    sizes: np.ndarray,
    floors: np.ndarray,
    buckets: Buckets,
    logs: bool,
    memory: np.ndarray,
    peaks: np.ndarray,
    work: Workspace,
) -> float:
    """Sum the hidden variables out in order. Each leaves a message in `memory` and its scale in `peaks`."""
    hidden, axes, low, high, at, first, following, _, _ = buckets
    block, items, base, inner, strides = work
    n = len(sizes)
    zero = -np.inf if logs else 0.0
    least = np.empty(2 * n)  # each item's smallest positive entry
    log_total: Any = 0.0
    for v in range(n):
        if low[v] < high[v]:
            least[v] = floors[v]
        elif at[v] < at[v + 1]:  # the evidence leaves one number of this table
            log_total += memory[at[v]] if logs else np.log(memory[at[v]])

    for v in hidden:
        if log_total == -np.inf:
            break
        begin = at[n + v]
        end = at[n + v + 1]
        scope = low[n + v]
        depth = high[n + v] - scope
        outer, length = _block_shape(sizes, axes, scope, depth, len(block))
        width = _list_items(first[v], following, items)
        floor = 1.0
        for f in range(width):
            floor *= least[items[f]]
            blocks.align(sizes, axes, scope, depth, outer, high[items[f]] - 1, f, strides, inner)
        if floor < SAFE and not logs:
            return np.nan

        blocks.fill(memory, begin, end, zero)
        for start in range(begin, end, length):
            _seek(sizes, axes, scope, outer, start - begin, length, at, items, width, strides, base)
            for x in range(sizes[v]):
                shared = _advance(memory, x, depth, width, length, strides, inner, base, logs)
                if shared == zero:
                    continue
                blocks.fill(block, 0, length, shared)
                for f in range(width):
                    if inner[f, length - 1] > 0:
                        blocks.multiply(block, length, memory, base[f], inner, f, logs)
                blocks.accumulate(memory, start, block, length, logs)

        if not logs:
            smallest, peaks[v] = blocks.extremes(memory, begin, end)
            least[n + v] = smallest / peaks[v]
            log_total += np.log(peaks[v])
            blocks.scale(memory, begin, end, 1 / peaks[v])
        elif depth == 0:
            log_total += memory[begin]
    return log_total


@jit
def _distribute(
    sizes: np.ndarray,
    buckets: Buckets,
    logs: bool,
    memory: np.ndarray,
    peaks: np.ndarray,
    work: Workspace,
    wanted: np.ndarray,
    columns: np.ndarray,
    marginals: np.ndarray,
) -> None:
    """Visit in reverse the buckets that lead to a wanted variable, forming the posterior of each."""
    hidden, axes, low, high, at, first, following, _, _ = buckets
    block, items, base, inner, strides = work
    n = len(sizes)
    zero = -np.inf if logs else 0.0
    shift = at[n]  # each message returns as the posterior of its variables, at its own place less this
    returned = np.empty(len(memory) - shift)
    leads = wanted.copy()
    for v in hidden:
        if leads[v] and low[n + v] < high[n + v]:
            leads[axes[low[n + v]]] = True

    for step in range(len(hidden) - 1, -1, -1):
        v = hidden[step]
        if not leads[v]:
            continue
        begin = at[n + v]
        end = at[n + v + 1]
        scope = low[n + v]
        depth = high[n + v] - scope
        outer, length = _block_shape(sizes, axes, scope, depth, len(block))
        width = _list_items(first[v], following, items)
        for f in range(width):
            blocks.align(sizes, axes, scope, depth, outer, high[items[f]] - 1, f, strides, inner)
            if items[f] >= n and leads[items[f] - n]:
                blocks.fill(returned, at[items[f]] - shift, at[items[f] + 1] - shift, 0.0)

        if depth == 0:
            returned[begin - shift] = 1.0
        blocks.divide(returned, shift, memory, begin, end, peaks[v], logs)
        for start in range(begin, end, length):
            ratios = start - shift
            if not logs and blocks.extremes(returned, ratios, ratios + length)[1] == 0:
                continue
            _seek(sizes, axes, scope, outer, start - begin, length, at, items, width, strides, base)
            for x in range(sizes[v]):
                shared = _advance(memory, x, depth, width, length, strides, inner, base, logs)
                if shared == zero:
                    continue
                blocks.weigh(block, length, returned, ratios, shared, logs)
                for f in range(width):
                    if inner[f, length - 1] > 0:
                        blocks.multiply(block, length, memory, base[f], inner, f, logs)
                mass = blocks.total(block, length, logs)
                if wanted[v]:
                    marginals[columns[v] + x] += mass
                for f in range(width):
                    if items[f] >= n and leads[items[f] - n]:
                        blocks.scatter(returned, base[f] - shift, inner, f, block, length, mass)


@jit
def _block_shape(
    sizes: np.ndarray, axes: np.ndarray, scope: int, depth: int, longest: int
) -> tuple[int, int]:
    """For the message over axes[scope:scope + depth]: how many axes count blocks, and a block's length."""
    outer = depth
    length = 1
    while outer > 0 and length < SHORT_BLOCK:
        longer = length * sizes[axes[scope + outer - 1]]
        if length > 1 and longer > longest:
            break
        outer -= 1
        length = longer
    return outer, length


@jit
def _list_items(item: int, following: np.ndarray, items: np.ndarray) -> int:
    """Copy the linked list that starts at `item` into `items`, and return its length."""
    width = 0
    while item >= 0:
        items[width] = item
        item = following[item]
        width += 1
    return width


@jit
def _seek(
    sizes: np.ndarray,
    axes: np.ndarray,
    scope: int,
    outer: int,
    offset: int,
    length: int,
    at: np.ndarray,
    items: np.ndarray,
    width: int,
    strides: np.ndarray,
    base: np.ndarray,
) -> None:
    """Point `base` at the block that lies `offset` entries into the message."""
    for f in range(width):
        base[f] = at[items[f]]
    rest = offset // length if outer else 0
    for a in range(outer - 1, -1, -1):
        rest, state = divmod(rest, sizes[axes[scope + a]])
        for f in range(width):
            base[f] += state * strides[f, a]


@jit
def _advance(
    memory: np.ndarray,
    x: int,
    depth: int,
    width: int,
    length: int,
    strides: np.ndarray,
    inner: np.ndarray,
    base: np.ndarray,
    logs: bool,
) -> float:
    """Move `base` on to state x of the summed variable. Returns the product of the items that are constant
    over the block."""
    shared = 0.0 if logs else 1.0
    for f in range(width):
        if x > 0:
            base[f] += strides[f, depth]
        if inner[f, length - 1] == 0:
            shared = shared + memory[base[f]] if logs else shared * memory[base[f]]
    return shared
