"""Revise a network's tables from observations, with a Dirichlet prior on each row."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .evidence import Codebook, distinct
from .inference import UNKNOWN, Engine
from .node import Node
from .uncertainty import Cells

BATCHES, FIRST_BATCH, LONGEST_BATCH = 10, 10, 1280  # sweeps; a batch doubles until the estimate settles
MIN_VISITS, MAX_VISITS = 1e6, 1e9  # rows x nodes x sweeps
SETTLED = 0.1  # the Monte Carlo error allowed in a table's means: root mean square, in posterior sds


def fitted_nodes(
    nodes: Sequence[Node],
    engine: Engine,
    codebook: Codebook,
    frame: pd.DataFrame,
    prior_strength: Any,
    rng: np.random.Generator,
) -> list[Node]:
    """The nodes, in the same order, with their posterior tables."""
    rows, cells = codebook.rows(frame), Cells(nodes)
    if isinstance(prior_strength, Mapping):
        strengths = {codebook.number(name): strength for name, strength in prior_strength.items()}
    else:
        strengths = dict.fromkeys(range(len(nodes)), prior_strength)
    prior = cells.joined(_prior(node, strengths.get(v)) for v, node in enumerate(nodes))

    # A gap with nothing observed below it sums out of the likelihood, so counting what is there is exact.
    tangled = np.zeros(len(rows), bool)
    for v, parents in enumerate(engine.parents):
        tangled |= (rows[:, v] != UNKNOWN) & (rows[:, parents] == UNKNOWN).any(axis=1)
    posterior = prior + _counts(rows[~tangled], engine)
    if tangled.any():
        rows = rows[tangled]
        start = cells.normalised(posterior + _counts(rows, engine))
        log_evidence, _ = engine.compiled.with_values(start).marginals(rows, np.zeros(len(nodes), bool))
        if np.isneginf(log_evidence).any():
            starting = Engine(engine.parents, cells.split(start))
            codebook.require_possible(starting, rows, log_evidence, frame.index[tangled])
        posterior = _matched(_sweeps(posterior, rows, start, engine, cells, rng), rows.size, cells)

    means, concentrations = cells.split(cells.normalised(posterior)), cells.split(posterior)
    return [
        dataclasses.replace(node, table=mean, concentration=concentration)
        for node, mean, concentration in zip(nodes, means, concentrations, strict=True)
    ]


def _prior(node: Node, strength: Any) -> np.ndarray:
    if strength is None:
        return node.table * node.table.shape[-1] if node.concentration is None else node.concentration
    if not (isinstance(strength, Real) and 0 < float(strength) < np.inf):
        raise ValueError(
            f"prior_strength of {node.variable.name!r} must be a positive number, not {strength!r}"
        )
    return node.table * float(strength)


def _counts(rows: np.ndarray, engine: Engine) -> np.ndarray:
    """For each cell of each table, the number of rows that show that state of the node and its parents."""
    columns = np.ascontiguousarray(rows.T)
    known = columns != UNKNOWN
    counts = []
    for v, (parents, table) in enumerate(zip(engine.parents, engine.tables, strict=True)):
        cell = np.ravel_multi_index(tuple(columns[u] for u in (*parents, v)), table.shape, mode="clip")
        counts.append(np.bincount(cell[known[[*parents, v]].all(axis=0)], minlength=table.size))
    return np.concatenate(counts)


def _sweeps(
    base: np.ndarray,
    rows: np.ndarray,
    tables: np.ndarray,
    engine: Engine,
    cells: Cells,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Gibbs sampling: fill the gaps given the tables, yield the Dirichlet parameters, draw the tables."""
    unique, which = distinct(rows)
    copies = np.bincount(which)
    while True:
        concentration = base + _counts(
            engine.compiled.with_values(tables).complete(unique, copies, rng), engine
        )
        yield concentration
        tables = cells.draw(concentration, rng)


def _matched(sweeps: Iterator[np.ndarray], visits: int, cells: Cells) -> np.ndarray:
    """The Dirichlet rows that have the mean and total variance of the posterior, a mixture of Dirichlets."""
    for _ in range(5 * FIRST_BATCH):
        latest = next(sweeps)
    length = int(np.clip(MIN_VISITS / (BATCHES * visits), FIRST_BATCH, LONGEST_BATCH / 8))
    while True:
        centre = cells.normalised(latest)  # moments are taken about this, to keep their digits
        shifts, square = np.zeros((BATCHES, len(centre))), np.zeros(len(centre))
        for batch in shifts:
            for _ in range(length):
                latest = next(sweeps)
                mean = cells.normalised(latest)
                batch += (mean - centre) / length
                square += (mean - centre) ** 2 + mean * (1 - mean) / (cells.totals(latest) + 1)
        mean = centre + shifts.mean(axis=0)
        variance = square / (BATCHES * length) - shifts.mean(axis=0) ** 2
        squared_errors = shifts.var(axis=0, ddof=1) / BATCHES / np.maximum(variance, 1e-20)
        errors = [
            np.sqrt(table.sum() / max(np.count_nonzero(table), 1)) for table in cells.split(squared_errors)
        ]
        if max(errors) <= SETTLED:
            break
        length *= 2
        if length > LONGEST_BATCH or (length > 4 * FIRST_BATCH and visits * length * BATCHES > MAX_VISITS):
            worst = cells.nodes[errors.index(max(errors))].variable.name
            raise ValueError(
                f"the gaps leave the table of {worst!r} too loosely known "
                "for its estimate to settle; observe it and its parents more often, or raise prior_strength"
            )
    spread = cells.totals(variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = np.where(spread > 0, cells.totals(mean * (1 - mean)) / spread - 1, cells.totals(latest))
    return np.maximum(mean, 0) * strength
