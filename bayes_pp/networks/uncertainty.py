"""The posterior of fitted tables: its intervals, its draws, and what it leaves open in a query."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .engine import UNKNOWN
from .inference import Engine
from .node import Node

# A draw can round to zero in a cell whose prior is tiny; this keeps the evidence possible all the same.
LEAST_PROBABILITY = 1e-300


class Cells:
    """Row by row arithmetic on all the tables of a network, flattened and joined."""

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        self._shapes = shapes
        self._ends = np.cumsum([np.prod(shape) for shape in shapes])
        self._lengths = self.joined(np.full(shape[:-1], shape[-1]) for shape in shapes)
        self._starts = self._lengths.cumsum() - self._lengths

    @staticmethod
    def joined(tables: Iterable[np.ndarray]) -> np.ndarray:
        """The tables as one array."""
        return np.concatenate([table.ravel() for table in tables])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """The last axis of an array, as tables."""
        parts = np.split(values, self._ends[:-1], axis=-1)
        return [
            part.reshape(*values.shape[:-1], *shape) for part, shape in zip(parts, self._shapes, strict=True)
        ]

    def totals(self, values: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
        """For each cell, the sum of its row."""
        return operation.reduceat(values, self._starts).repeat(self._lengths)

    def normalised(self, values: np.ndarray) -> np.ndarray:
        """Each row divided by its sum."""
        return values / self.totals(values)

    def draw(self, concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A Dirichlet draw of each row. Gamma(a) = Gamma(a + 1) U^(1/a) is taken in logs, for a tiny a."""
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.log(rng.gamma(concentration + 1))
            logs -= rng.exponential(size=len(concentration)) / concentration
        return self.normalised(np.exp(logs - self.totals(logs, np.maximum)))


@dataclass(frozen=True, eq=False)
class TablePosterior:
    """An equal mixture of Dirichlet distributions over all the rows, one for each way of filling the gaps.

    Attributes:
        counted: the prior's parameters, plus the counts from every observation that could be counted.
        incomplete: the other observations, in which a parent of an observed node is missing.
        mixture: (component, cell). Without incomplete observations its one component is `counted`.
        concentration: the one Dirichlet whose rows have the same means and total variances as the mixture.
    """

    cells: Cells
    counted: np.ndarray
    incomplete: np.ndarray
    mixture: np.ndarray
    concentration: np.ndarray

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Draws of all the tables together, spread evenly over the mixture."""
        for component in np.arange(count) * len(self.mixture) // count:
            parameters = self.mixture[component]
            yield np.maximum(self.cells.draw(parameters, rng), LEAST_PROBABILITY * (parameters > 0))


def cell_summary(posterior: TablePosterior, node: Node, v: int, prob: float) -> pd.DataFrame:
    """For node number v. In a Dirichlet row, each cell is Beta(its own parameter, the sum of the others)."""
    parameters = posterior.cells.split(posterior.mixture)[v]
    own = parameters.reshape(len(parameters), -1)
    rest = (parameters.sum(axis=-1, keepdims=True) - parameters).reshape(own.shape)
    means = own / (own + rest)
    variances = means * (1 - means) / (own + rest + 1)
    lower, upper = (_quantile(own, rest, tail) for tail in _tails(prob))
    columns = {
        "mean": node.table.ravel(),
        "sd": np.sqrt(variances.mean(axis=0) + means.var(axis=0)),
        "lower": lower,
        "upper": upper,
        "concentration": posterior.cells.split(posterior.concentration)[v].ravel(),
    }
    indexes = [domain.index for domain in (*node.parents, node.domain)]
    index = pd.MultiIndex.from_product(indexes) if node.parents else indexes[0].copy()
    return pd.DataFrame(columns, index=index)


def query_spread(
    posterior: TablePosterior,
    engine: Engine,
    v: int,
    row: np.ndarray,
    prob: float,
    draws: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The sd and interval of P(node v | row) over draws of the tables."""
    tails = _tails(prob)
    if draws < 2:
        raise ValueError(f"draws must be at least 2, not {draws}")
    answers = np.zeros((draws, engine.sizes[v]))
    if row[v] != UNKNOWN:
        answers[:, row[v]] = 1
    else:
        wanted = np.arange(len(row)) == v
        for answer, tables in zip(answers, posterior.draws(draws, rng), strict=True):
            _, marginals = engine.compiled.with_values(tables).marginals(row[None], wanted)
            answer[:] = marginals[0, engine.columns[v] : engine.columns[v + 1]]
    lower, upper = np.quantile(answers, tails, axis=0)
    return {"sd": answers.std(axis=0, ddof=1), "lower": lower, "upper": upper}


def _quantile(a: np.ndarray, b: np.ndarray, level: float) -> np.ndarray:
    """Of each column's equal mixture of Beta(a, b), which lies between its components' own quantiles."""
    from scipy import special  # slow to import, and plain queries do not need it
    from scipy.optimize.elementwise import find_root

    def excess(x: np.ndarray, column: np.ndarray) -> np.ndarray:
        return special.betainc(a[:, column], b[:, column], x).mean(axis=0) - level

    each = np.where(a * b > 0, special.betaincinv(a, b, level), a / (a + b))
    low, high = each.min(axis=0), each.max(axis=0)
    root = find_root(excess, (low, high), args=(np.arange(a.shape[1]),))
    return np.where(root.success, root.x, low)  # there is nothing to search where the components coincide


def _tails(prob: float) -> tuple[float, float]:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}")
    return (1 - prob) / 2, (1 + prob) / 2
