"""Whether a scale factors out of a normal block, so that it sets the spread and leaves the mean alone.

Then a conjugate prior on the scale stays conjugate when the block is integrated out, and the block's
marginals are Student's t. The tests read the expressions, and evaluate nothing.
"""

from typing import NamedTuple

import numpy as np
import scipy

from bayes_pp.conjugacy.statistics import INVERSE, LINEAR, Statistic, decompose
from bayes_pp.expr.algebra import ONE, is_number, split_data
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Variable

from .quadratic import Quadratic, stored_entries

SAME_COEFFICIENT = 1e-12  # relative to the largest; sums of the same data in another order differ this much


class Scaling(NamedTuple):
    """Element i has a precision in proportion to the statistic of the scale's element `owner[i]`.

    For a matrix, the owners are diagonal entries, and the block's precision is K ⊗ statistic(matrix).
    """

    statistic: Statistic
    owner: np.ndarray


class _Multiples(NamedTuple):
    """Entry k adds data[k] × statistic(scale[element[k]]) to `row[k]`, times more unless `constant`."""

    statistics: set[Statistic]
    row: np.ndarray
    element: np.ndarray
    data: np.ndarray
    constant: bool


def common_factor(block: Quadratic) -> Expr | None:
    """One latent number that multiplies both precision and shift, and is all that is latent in them."""
    factor = split_data(block.precision)[1]
    shared = is_number(block.shift, 0) or split_data(block.shift)[1] == factor
    return factor if factor.size == 1 and shared else None


def scaling(block: Quadratic, scale: Variable) -> Scaling | None:
    """How a variable scales the block, or None if it does anything else to it."""
    pattern = block.pattern
    precision = _multiples(block.precision, pattern.length, scale)
    shift = _multiples(block.shift, pattern.size, scale)
    if precision is None or shift is None or len(precision.statistics | shift.statistics) != 1:
        return None
    (statistic,) = precision.statistics | shift.statistics

    row, column = stored_entries(pattern)
    stored = np.zeros((2, pattern.length), dtype=np.int64)
    stored[:, pattern.position(row, column)] = row, column
    i, j = stored[:, precision.row]
    owner = _owners(i[i == j], precision.element[i == j], pattern.size)
    if owner is None:
        return None
    if scale.space == "definite":
        scaled = statistic in (LINEAR, INVERSE) and _is_kronecker(precision, i, j, shift, owner, scale)
    else:
        read = np.concatenate([precision.element, precision.element, shift.element])
        scaled = np.array_equal(owner[np.concatenate([i, j, shift.row])], read)
    return Scaling(statistic, owner) if scaled else None


def scaling_of_noise(sd: Expr, size: int, scale: Variable) -> Scaling | None:
    """The same for independent noise with this standard deviation."""
    precision = _multiples(sd**-2, size, scale)
    if precision is None or len(precision.statistics) != 1 or scale.space == "definite":
        return None
    owner = _owners(precision.row, precision.element, size)
    return None if owner is None else Scaling(min(precision.statistics), owner)


def _multiples(expr: Expr, rows: int, scale: Variable) -> _Multiples | None:
    """The expression as a sum of multiples of the scale's statistics, if it holds nothing else."""
    form = decompose(expr, rows, frozenset([scale.name]))
    if form is None or not is_number(form.rest, 0):
        return None
    if not all(isinstance(part.index, Const) for part in form.parts):
        return None
    none = np.zeros(0, dtype=np.int64)
    entries = [(none, none, np.zeros(0))]
    for part in form.parts:
        row, element = part.positions(rows)
        data = full(split_data(part.coefficient)[0], len(row))
        entries.append((row[data != 0], element[data != 0], data[data != 0]))
    row, element, data = map(np.concatenate, zip(*entries, strict=True))
    constant = all(split_data(part.coefficient)[1] == ONE for part in form.parts)
    return _Multiples({part.statistic for part in form.parts}, row, element, data, constant)


def _owners(row: np.ndarray, element: np.ndarray, size: int) -> np.ndarray | None:
    """The one element that each row reads; None if some row reads none or several."""
    owner = np.full(size, -1)
    owner[row] = element
    return owner if (owner >= 0).all() and np.array_equal(owner[row], element) else None


def _is_kronecker(
    precision: _Multiples, i: np.ndarray, j: np.ndarray, shift: _Multiples, owner: np.ndarray, scale: Variable
) -> bool:
    """Whether the block is a set of vectors, with precision K ⊗ Λ and a shift Λ m for each vector."""
    order = scale.shape[-1]
    size = len(owner)
    coordinate, off_diagonal = np.divmod(owner, order + 1)
    if scale.size != order**2 or off_diagonal.any() or not (precision.constant and shift.constant):
        return False
    if (np.bincount(coordinate, minlength=order) * order != size).any():
        return False
    members = np.argsort(coordinate, kind="stable").reshape(order, -1)  # by coordinate, then by vector
    first = np.empty(size, dtype=np.int64)  # the first element of each element's vector
    first[members] = members[0]

    if not np.array_equal(_other_index(precision.element, coordinate[i], order), coordinate[j]):
        return False
    triangle = scipy.sparse.csr_array((precision.data, (i, j)), (size, size))
    multiples = triangle + triangle.T - scipy.sparse.diags_array(triangle.diagonal())

    other = _other_index(shift.element, coordinate[shift.row], order)
    if (other < 0).any():
        return False
    m = np.zeros((size, order))
    np.add.at(m, (shift.row, other), shift.data)
    return _same(multiples, multiples[first][:, first]) and _same(m, m[first])


def _other_index(entry: np.ndarray, index: np.ndarray, order: int) -> np.ndarray:
    """For entries of a symmetric matrix that lie in the row or column `index`, their other index; else −1."""
    row, column = np.divmod(entry, order)
    return np.where(row == index, column, np.where(column == index, row, -1))


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(abs(a - b).max() <= SAME_COEFFICIENT * abs(a).max())
