"""Compiled answers for rows of evidence: slice the tables at each row, then pass messages between them."""

import math

import numpy as np

from .blocks import unsigned
from .buckets import Buckets, TableLayout, TableValues, arrange, cheap_entries, relevant
from .compiling import jit
from .messages import pass_messages


@jit
def solve_rows(
    layout: TableLayout,
    values: TableValues,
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
        buckets = arrange(layout, order, rows[r], relevant(layout, rows[r], wanted, optional))
        log_evidence[r] = np.nan
        if not (cheap_only and buckets.entries > cheap_entries(buckets)):
            answer = propagate(layout, values, rows[r], buckets, wanted, columns, marginals[r], spare)
            log_evidence[r] = answer[0]
    return log_evidence


@jit
def propagate(
    layout: TableLayout,
    values: TableValues,
    row: np.ndarray,
    buckets: Buckets,
    wanted: np.ndarray,
    columns: np.ndarray,
    marginals: np.ndarray,
    spare: np.ndarray,
) -> tuple[float, np.ndarray, bool]:
    """The row's log probability, the memory that holds its items, and whether they are logs.

    A row whose products could underflow is done again in logs.
    """
    memory = spare[: buckets.at[-1]] if buckets.at[-1] <= len(spare) else np.empty(buckets.at[-1])
    for logs in (False, True):
        _slice_tables(layout, values.cells, row, buckets, logs, memory)
        log_evidence = pass_messages(
            layout.sizes, values.floors, buckets, logs, memory, wanted, columns, marginals
        )
        if not math.isnan(log_evidence):
            break
    return log_evidence, memory, logs


@jit
def _slice_tables(
    layout: TableLayout,
    values: np.ndarray,
    row: np.ndarray,
    buckets: Buckets,
    logs: bool,
    memory: np.ndarray,
) -> None:
    """Copy each table that matters into `memory`, sliced at the evidence and with its axes in order."""
    sizes, starts, members, strides, offsets = layout
    _, axes, low, high, at, _, _, _, _ = buckets
    stride_of = np.empty(len(sizes), np.int64)
    state = np.zeros(len(sizes), np.int64)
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
            last = axes[high[v] - 1]
            length = sizes[last]
            stride = stride_of[last]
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
