"""Compiled draws of what a row of evidence leaves unknown."""

import numpy as np

from .buckets import Buckets, TableLayout, TableValues, ancestral, arrange, cheap_entries
from .compiling import jit
from .propagate import propagate


@jit
def complete_rows(
    layout: TableLayout,
    values: TableValues,
    order: np.ndarray,
    rows: np.ndarray,
    runs: np.ndarray,
    cheap_only: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw the unknown ancestors of the evidence into `rows`, where rows[runs[r]:runs[r + 1]] are equal.

    Returns, if `cheap_only`, a mask of the runs left undone because they deserve an order of their own.
    """
    nothing = np.zeros(rows.shape[1], np.bool_)
    undone = np.zeros(len(runs) - 1, np.bool_)
    empty = np.empty(0)
    for r in range(len(undone)):
        row = rows[runs[r]]
        buckets = arrange(layout, order, row, ancestral(layout, row, nothing))
        undone[r] = cheap_only and buckets.entries > cheap_entries(buckets)
        if not undone[r]:
            _, memory, logs = propagate(layout, values, row, buckets, nothing, runs, empty, empty)
            for copy in range(runs[r], runs[r + 1]):
                _draw(layout.sizes, buckets, logs, memory, rng, rows[copy])
    return undone


@jit
def _draw(
    sizes: np.ndarray,
    buckets: Buckets,
    logs: bool,
    memory: np.ndarray,
    rng: np.random.Generator,
    row: np.ndarray,
) -> None:
    """Draw each hidden variable into `row`, given those eliminated after it."""
    hidden, axes, low, high, at, first, following, _, _ = buckets
    for step in range(len(hidden) - 1, -1, -1):
        v = hidden[step]
        log_weights = np.zeros(sizes[v])
        item = first[v]
        while item >= 0:
            place = at[item]
            stride = 1
            for j in range(high[item] - 1, low[item], -1):
                place += row[axes[j]] * stride
                stride *= sizes[axes[j]]
            for x in range(sizes[v]):
                log_weights[x] += memory[place + x * stride] if logs else np.log(memory[place + x * stride])
            item = following[item]
        row[v] = _choose(log_weights, rng.random())


@jit
def _choose(log_weights: np.ndarray, uniform: float) -> int:
    """The state at which the cumulative probability passes `uniform`; never one of weight zero."""
    top = -np.inf
    for log_weight in log_weights:
        top = max(top, log_weight)
    total = 0.0
    for log_weight in log_weights:
        total += np.exp(log_weight - top)
    left = uniform * total
    chosen = 0
    for x in range(len(log_weights)):
        if left >= 0 and log_weights[x] > -np.inf:
            chosen = x
            left -= np.exp(log_weights[x] - top)
    return chosen
