"""Sparse matrices whose entries are expressions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from .rows import group_sum, placed, reduce, segments, starts_of, take
from .tensors import Tensor, tensor


@dataclass(frozen=True, eq=False)
class SparseTensor:
    """The entries are distinct, and sorted by row and then by column."""

    rows: np.ndarray
    columns: np.ndarray
    values: Tensor
    shape: tuple[int, int]

    @classmethod
    def of_entries(
        cls, rows: np.ndarray, columns: np.ndarray, values: Tensor, shape: tuple[int, int]
    ) -> SparseTensor:
        """Entries in the same place add up."""
        places, entry = np.unique(np.ravel_multi_index((rows, columns), shape), return_inverse=True)
        summed = Tensor(group_sum(values.expr, entry, len(entry), len(places)), places.shape)
        return cls(places // shape[1], places % shape[1], summed, shape)

    @classmethod
    def of_data(cls, matrix: Any) -> SparseTensor:
        """From a NumPy or SciPy matrix."""
        entries = scipy.sparse.coo_array(matrix)
        return cls.of_entries(entries.row, entries.col, tensor(entries.data), entries.shape)

    @property
    def starts(self) -> np.ndarray:
        """Where the entries of each row start."""
        return starts_of(np.bincount(self.rows, minlength=self.shape[0]))

    def with_values(self, values: Tensor) -> SparseTensor:
        return replace(self, values=values)

    def transposed(self) -> SparseTensor:
        return self.of_entries(self.columns, self.rows, self.values, (self.shape[1], self.shape[0]))

    def dense(self) -> Tensor:
        places = np.ravel_multi_index((self.rows, self.columns), self.shape)
        return Tensor(placed(self.values.expr, places, self.shape[0] * self.shape[1]), self.shape)

    def __add__(self, other: SparseTensor) -> SparseTensor:
        own_places, other_places = (np.ravel_multi_index((x.rows, x.columns), x.shape) for x in (self, other))
        places = np.union1d(own_places, other_places)
        own = placed(self.values.expr, np.searchsorted(places, own_places), len(places))
        others = placed(other.values.expr, np.searchsorted(places, other_places), len(places))
        rows, columns = np.divmod(places, self.shape[1])
        return SparseTensor(rows, columns, Tensor(own + others, places.shape), self.shape)

    def __matmul__(self, right: Tensor) -> Tensor:
        """The product with a dense vector or matrix."""
        width = right.size // self.shape[1]
        # One segment for each element of the result, holding the entries of its row.
        row_of_result = np.repeat(np.arange(self.shape[0]), width)
        entries, starts = segments(self.starts, row_of_result)
        column_of_result = np.repeat(np.tile(np.arange(width), self.shape[0]), np.diff(starts))
        terms = take(self.values.expr, entries) * take(
            right.expr, self.columns[entries] * width + column_of_result
        )
        return Tensor(reduce("add", terms, starts), (self.shape[0], *right.shape[1:]))
