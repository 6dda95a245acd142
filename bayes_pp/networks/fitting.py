"""Revise a network's tables from observations, with a Dirichlet prior on each row."""

from collections.abc import Iterator, Mapping
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .engine import UNKNOWN
from .evidence import Codebook, Observations, distinct
from .inference import Engine
from .uncertainty import Cells, TablePosterior

# Gibbs sampling runs in batches, whose length doubles until their means agree. All are counted in sweeps.
WARMUP_SWEEPS = 50
BATCHES = 10
SHORTEST_BATCH = 10
LONGEST_FIRST_BATCH = 160
ALWAYS_TRIED = 40  # a batch this long is tried however large the data are
LONGEST_BATCH = 1280
# Work is counted in visits: observations × nodes × sweeps.
LEAST_VISITS = 1e6  # so little work that a longer run is free
MOST_VISITS = 1e9
SETTLED = 0.1  # the Monte Carlo error allowed in a table's means: root mean square, in posterior sds
MOST_KEPT_SWEEPS = 400  # sweeps kept for intervals: four times the effective number that SETTLED asks for
MOST_KEPT_NUMBERS = 2**25  # numbers in those sweeps, which is 256 MiB


class _Batches(NamedTuple):
    """Each cell's posterior mean and variance, the squared error of that mean, and some of the sweeps."""

    mean: np.ndarray
    variance: np.ndarray
    squared_error: np.ndarray
    sweeps: np.ndarray


def fit_tables(
    engine: Engine,
    codebook: Codebook,
    earlier: TablePosterior | None,
    observations: Observations,
    prior_strength: Any,
    rng: np.random.Generator,
) -> TablePosterior:
    """The posterior of the engine's tables. `earlier` is the posterior that they came from, if any."""
    cells = Cells([table.shape for table in engine.tables])
    rows = observations.rows
    if earlier is not None and prior_strength is None:  # go on as if all the data had come at once
        prior = earlier.counted
        earlier_incomplete = earlier.incomplete
    else:
        prior = _prior(engine, codebook, earlier, prior_strength)
        earlier_incomplete = rows[:0]

    # A gap with nothing observed below it sums out of the likelihood, so counting what is there is exact.
    lacks_parent = np.zeros(len(rows), bool)
    for v, parents in enumerate(engine.parents):
        lacks_parent |= (rows[:, v] != UNKNOWN) & (rows[:, parents] == UNKNOWN).any(axis=1)
    counted = prior + _counts(rows[~lacks_parent], engine)
    incomplete = np.concatenate([earlier_incomplete, rows[lacks_parent]])
    if not len(incomplete):
        return TablePosterior(cells, counted, incomplete, counted[None], counted)

    start = cells.normalised(counted + _counts(incomplete, engine))
    new = rows[lacks_parent]
    log_evidence, _ = engine.compiled.with_values(start).marginals(new, np.zeros(rows.shape[1], bool))
    starting = Engine(engine.parents, cells.split(start))
    codebook.require_possible(starting, new, log_evidence, observations.labels[lacks_parent])
    sweeps = _sweeps(counted, incomplete, start, engine, cells, rng)
    run = _settled(sweeps, incomplete.size, cells, codebook)
    return TablePosterior(cells, counted, incomplete, run.sweeps, _nearest_dirichlet(run, cells))


def _prior(engine: Engine, codebook: Codebook, earlier: TablePosterior | None, strength: Any) -> np.ndarray:
    """Dirichlet parameters that are centred on the present tables."""
    if earlier is None:
        priors = [table * table.shape[-1] for table in engine.tables]
    else:
        priors = earlier.cells.split(earlier.concentration)
    if not isinstance(strength, Mapping | pd.Series):
        strength = {domain.name: strength for domain in codebook.domains}
    for name, weight in strength.items():
        v = codebook.number(name)
        if weight is None:
            continue
        if not (isinstance(weight, Real) and 0 < float(weight) < np.inf):
            raise ValueError(f"prior_strength of {name!r} must be a positive number, not {weight!r}")
        priors[v] = engine.tables[v] * float(weight)
    return Cells.joined(priors)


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
    counted: np.ndarray,
    incomplete: np.ndarray,
    tables: np.ndarray,
    engine: Engine,
    cells: Cells,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Gibbs sampling: fill the gaps given the tables, yield the Dirichlet parameters, draw the tables."""
    unique, which = distinct(incomplete)
    copies = np.bincount(which)
    while True:
        filled = engine.compiled.with_values(tables).complete(unique, copies, rng)
        concentration = counted + _counts(filled, engine)
        yield concentration
        tables = cells.draw(concentration, rng)


def _settled(sweeps: Iterator[np.ndarray], visits: int, cells: Cells, codebook: Codebook) -> _Batches:
    """The first of ever longer runs whose Monte Carlo error is small in every table."""
    latest = next(islice(sweeps, WARMUP_SWEEPS - 1, None))
    length = int(np.clip(LEAST_VISITS / (BATCHES * visits), SHORTEST_BATCH, LONGEST_FIRST_BATCH))
    while True:
        run = _batches(sweeps, length, cells.normalised(latest), cells)
        relative = np.divide(
            run.squared_error, run.variance, out=np.zeros_like(run.mean), where=run.variance > 0
        )
        errors = [np.sqrt(table.sum() / max(np.count_nonzero(table), 1)) for table in cells.split(relative)]
        if max(errors) <= SETTLED:
            return run
        latest = run.sweeps[-1]
        length *= 2
        if length > LONGEST_BATCH or (length > ALWAYS_TRIED and visits * length * BATCHES > MOST_VISITS):
            worst = codebook.domains[int(np.argmax(errors))].name
            raise ValueError(
                f"the gaps leave the table of {worst!r} too loosely known "
                "for its estimate to settle; observe it and its parents more often, or raise prior_strength"
            )


def _batches(sweeps: Iterator[np.ndarray], length: int, centre: np.ndarray, cells: Cells) -> _Batches:
    """Batches of this length. Moments are taken about `centre`, to keep their digits."""
    count = BATCHES * length
    components = np.clip(MOST_KEPT_NUMBERS // len(centre), BATCHES, MOST_KEPT_SWEEPS)
    stride = -(-count // components)
    batch_shifts = np.zeros((BATCHES, len(centre)))
    square = np.zeros(len(centre))
    kept = []
    for t, concentration in enumerate(islice(sweeps, count)):
        mean = cells.normalised(concentration)
        batch_shifts[t // length] += (mean - centre) / length
        square += (mean - centre) ** 2 + mean * (1 - mean) / (cells.totals(concentration) + 1)
        if t % stride == 0:
            kept.append(concentration)
    shift = batch_shifts.mean(axis=0)
    squared_error = batch_shifts.var(axis=0, ddof=1) / BATCHES
    return _Batches(np.maximum(centre + shift, 0), square / count - shift**2, squared_error, np.array(kept))


def _nearest_dirichlet(run: _Batches, cells: Cells) -> np.ndarray:
    """The Dirichlet rows that have the mean and the total variance of the posterior's."""
    spread = cells.totals(run.variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = cells.totals(run.mean * (1 - run.mean)) / spread - 1
    return run.mean * np.where(spread > 0, strength, cells.totals(run.sweeps[-1]))
