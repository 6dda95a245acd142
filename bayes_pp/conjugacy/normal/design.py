"""An affine form as sparse design matrices, and their cross products."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from bayes_pp.conjugacy.statistics import Form
from bayes_pp.expr.algebra import mul, split_data, summands
from bayes_pp.expr.incidence import join
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import columns, full, group_rows, take

MATRIX_PRODUCT_FROM = 2_000  # pairs of entries; beyond this, a product of matrices beats listing them
DENSE_FROM_SHARE = 0.1  # of the entries; a fuller matrix is multiplied faster by BLAS


@dataclass(frozen=True, eq=False)
class Design:
    """A sparse matrix, sorted by row, whose entries are data × latent."""

    row: np.ndarray
    column: np.ndarray
    data: np.ndarray
    latent: Expr

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """Number the entries alike in column and latent factor; also give one entry of each number."""
        return distinct_rows(self.latent, len(self.row), self.column)


def distinct_rows(expr: Expr, rows: int, *keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows so that those with one number are equal, in the keys too; also give one of each."""
    own = columns(expr)
    return group_rows([*keys, *([np.arange(rows)] if own is None else own)], rows)


def designs(form: Form, rows: int, spans: Mapping[str, slice]) -> list[Design]:
    """Matrices that add up to the form's linear part. Parts that share one latent number share a matrix."""
    shared: dict[Expr, list[tuple[np.ndarray, ...]]] = {}
    result = []
    for part in form.parts:
        row, element = part.positions(rows)
        for coefficient in summands(part.coefficient) if part.coefficient.size > 1 else [part.coefficient]:
            data, latent = split_data(coefficient)
            entries = row, spans[part.name].start + element, full(data, len(row))
            if latent.size == 1:
                shared.setdefault(latent, []).append(entries)
            else:
                result.append(Design(*entries, latent))
    for latent, pieces in shared.items():
        row, column, data = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(row, kind="stable")
        order = order[data[order] != 0]
        result.append(Design(row[order], column[order], data[order], latent))
    return result


def cross(a: Design, weight: Expr, b: Design, rows: int) -> tuple[np.ndarray, np.ndarray, Expr]:
    """The entries (i, j, value) of Aᵀ diag(weight) B; positions may repeat."""
    data, latent = split_data(weight)
    pairs = np.bincount(b.row, minlength=rows)[a.row].sum()
    if pairs > MATRIX_PRODUCT_FROM and latent.size == 1:
        # The sums over rows are sums of data, so they are done once: the Gram matrix of the features.
        a_feature, a_example = a.features()
        b_feature, b_example = b.features()
        left = as_matrix(a.data * full(data, rows)[a.row], a.row, a_feature, (rows, len(a_example)))
        right = as_matrix(b.data, b.row, b_feature, (rows, len(b_example)))
        gram = scipy.sparse.coo_array(left.T @ right)
        p = a_example[gram.row]
        q = b_example[gram.col]
        value = mul(gram.data, latent)
    else:
        p, q = join(a.row, b.row, rows)
        value = mul(a.data[p] * b.data[q], take(weight, a.row[p]))
    return a.column[p], b.column[q], mul(value, take(a.latent, p), take(b.latent, q))


def as_matrix(
    data: np.ndarray, row: np.ndarray, column: np.ndarray, shape: tuple[int, int]
) -> np.ndarray | scipy.sparse.csr_array:
    """The matrix with these entries, stored in the way that multiplies faster."""
    matrix = scipy.sparse.csr_array((data, (row, column)), shape)
    return matrix.toarray() if len(data) >= DENSE_FROM_SHARE * shape[0] * shape[1] else matrix
