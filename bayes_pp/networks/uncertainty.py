"""The Dirichlet posterior of fitted tables: its intervals, its draws, and what it leaves open in a query."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from .inference import UNKNOWN, Engine
from .node import Node


class Cells:
    """Row by row arithmetic on all the tables of a network, flattened and joined."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self._ends = np.cumsum([node.table.size for node in nodes])
        self._lengths = self.joined(np.full(node.table.shape[:-1], node.table.shape[-1]) for node in nodes)
        self._starts = self._lengths.cumsum() - self._lengths

    @staticmethod
    def joined(tables: Iterable[np.ndarray]) -> np.ndarray:
        """The tables as one array."""
        return np.concatenate([table.ravel() for table in tables])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One array as tables."""
        parts = np.split(values, self._ends[:-1])
        return [part.reshape(node.table.shape) for part, node in zip(parts, self.nodes, strict=True)]

    def totals(self, values: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
        """For each cell, the sum of its row."""
        return operation.reduceat(values, self._starts).repeat(self._lengths)

    def normalised(self, values: np.ndarray) -> np.ndarray:
        """Each row divided by its sum."""
        return values / self.totals(values)

    def draw(self, concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A Dirichlet draw of each row. Gamma(a) = Gamma(a + 1) U^(1/a) is taken in logs, for a tiny a."""
        with np.errstate(divide="ignore", over="ignore"):
            logs = (
                np.log(rng.gamma(concentration + 1))
                - rng.exponential(size=len(concentration)) / concentration
            )
        return self.normalised(np.exp(logs - self.totals(logs, np.maximum)))


def cell_summary(node: Node, prob: float) -> pd.DataFrame:
    """Each cell of a Dirichlet row is Beta(its own parameter, the sum of the others)."""
    from scipy import stats

    own = _concentration(node)
    rest = own.sum(axis=-1, keepdims=True) - own
    lower, upper = (np.where(own * rest > 0, stats.beta.ppf(q, own, rest), node.table) for q in _tails(prob))
    sd = np.sqrt(node.table * (1 - node.table) / (own + rest + 1))
    columns = {"mean": node.table, "sd": sd, "lower": lower, "upper": upper, "concentration": own}
    indexes = [variable.index for variable in (*node.parents, node.variable)]
    index = pd.MultiIndex.from_product(indexes) if node.parents else indexes[0].copy()
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index=index)


def query_spread(
    nodes: Sequence[Node],
    engine: Engine,
    v: int,
    row: np.ndarray,
    prob: float,
    draws: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The sd and interval of P(node v | row) over draws of the tables."""
    tails, cells = _tails(prob), Cells(nodes)
    if draws < 2:
        raise ValueError(f"draws must be at least 2, not {draws}")
    concentration = cells.joined(map(_concentration, nodes))
    if row[v] != UNKNOWN:
        answers = np.eye(engine.sizes[v])[[row[v], row[v]]]
    else:
        wanted, answers = np.arange(len(nodes)) == v, np.empty((draws, engine.sizes[v]))
        # A draw can round to zero in a cell whose prior is tiny; the evidence stays possible all the same.
        floor = np.where(concentration > 0, 1e-300, 0)
        for answer in answers:
            tables = engine.compiled.with_values(np.maximum(cells.draw(concentration, rng), floor))
            answer[:] = tables.marginals(row[None], wanted)[1][0, engine.columns[v] : engine.columns[v + 1]]
    lower, upper = np.quantile(answers, tails, axis=0)
    return {"sd": answers.std(axis=0, ddof=1), "lower": lower, "upper": upper}


def _concentration(node: Node) -> np.ndarray:
    if node.concentration is None:
        raise ValueError(f"the table of {node.variable.name!r} is fixed; use the network that `fit` returns")
    return node.concentration


def _tails(prob: float) -> tuple[float, float]:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}")
    return (1 - prob) / 2, (1 + prob) / 2
