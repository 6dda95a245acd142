"""Normal stand-ins for the terms that are not quadratic.

Each row of such a term is replaced by bᵀη − ½ ηᵀWη in its predictors η, as in iteratively reweighted least
squares. W is minus the curvature, averaged over some states of the chain, and b matches the average slope.

The predictors are η = A u, where A is data and each feature u is a latent coefficient times one element of
the block, or times 1 for an offset. So the sums over rows, AᵀWA and Aᵀb, change only when W and b are fitted.
"""

from collections import UserDict
from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from bayes_pp.conjugacy.normal.design import Design, as_matrix, designs, distinct_rows
from bayes_pp.expr.algebra import ONE, is_number, split_data, summands
from bayes_pp.expr.derivatives import gradient
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import full, group_rows, take

from .predictors import Curved

# Curvature is a difference of slopes. The step is this share of the predictor's spread, to smooth out kinks,
SHARE_OF_SPREAD = 0.5
# but at least this share of its size.
SHARE_OF_SIZE = 1e-4


class Coefficients(UserDict[Expr, int]):
    """Columns of latent numbers, each with the place at which it starts when they are laid end to end."""

    @property
    def count(self) -> int:
        return sum(column.size for column in self)

    def numbers(self, latent: Expr, rows: int) -> np.ndarray:
        """The place of each row of an expression, whose distinct rows are added if they are new."""
        group, example = distinct_rows(latent, rows)
        distinct = take(latent, example)
        first = self.setdefault(distinct, self.count)
        return first + (group if distinct.size > 1 else np.zeros_like(group))


class Sites:
    """The stand-ins add value × coefficient[left] × coefficient[right] to some entries of Q and the shift.

    `row` and `column` say to which. A `column` equal to the block's size stands for the shift.
    """

    def __init__(self, curved: Sequence[Curved], spans: Mapping[str, slice]) -> None:
        self._spans = spans
        self._size = max(span.stop for span in spans.values())
        self.coefficients = Coefficients({ONE: 0})
        self._terms = [_TermSites(term, self._size, *self._features(term)) for term in curved]
        entries = np.concatenate(
            [np.zeros((4, 0), dtype=np.int64), *[t.entries for t in self._terms]], axis=1
        )
        self._entry, example = group_rows(list(entries), entries.shape[1])
        self.row, self.column, self.left, self.right = entries[:, example]

    def values(self, states: State, concave: bool) -> np.ndarray:
        """The entries' values, fitted at a batch of states. `concave` makes each stand-in so."""
        if not self._terms:
            return np.zeros(0)
        count = len(next(iter(states.values())))
        value = Evaluator(states)
        coefficients = np.hstack([np.broadcast_to(value(c), (count, c.size)) for c in self.coefficients])
        elements = np.hstack([*[states[name] for name in self._spans], np.ones((count, 1))])
        with np.errstate(all="ignore"):
            fitted = [term.values(states, coefficients, elements, concave) for term in self._terms]
        return np.bincount(self._entry, np.concatenate(fitted), len(self.row))

    def _features(self, curved: Curved) -> tuple[np.ndarray, ...]:
        """For the predictors stacked one above another: each entry's row, element, coefficient and datum."""
        rows = curved.term.rows
        parts = []
        for k, form in enumerate(curved.forms):
            offsets = [split_data(summand) for summand in summands(form.rest) if not is_number(summand, 0)]
            matrices = designs(form, rows, self._spans)
            matrices += [
                Design(np.arange(rows), np.full(rows, self._size), full(d, rows), c) for d, c in offsets
            ]
            parts += [
                (k * rows + m.row, m.column, self.coefficients.numbers(m.latent, len(m.row)), m.data)
                for m in matrices
            ]
        return tuple(map(np.concatenate, zip(*parts, strict=True)))


class _TermSites:
    def __init__(
        self,
        curved: Curved,
        size: int,
        row: np.ndarray,
        element: np.ndarray,
        coefficient: np.ndarray,
        data: np.ndarray,
    ) -> None:
        self._stand_ins = curved.stand_ins
        self._rows = rows = curved.term.rows
        self._slopes = list(gradient(curved.expr, Const(curved.term.weight), rows, curved.stand_ins).values())
        count = len(curved.stand_ins)
        # A predictor that all rows share may bend the wrong way in one term, and be put right by another.
        self._clipped = np.flatnonzero([predictor.size > 1 for predictor in curved.predictors])

        feature, example = group_rows([element, coefficient], len(row))
        self._element = element[example]
        self._coefficient = coefficient[example]
        self._design = as_matrix(data, row, feature, (count * rows, len(example)))
        inside = np.flatnonzero(self._element < size)
        self._transposed = self._design[:, inside].T

        reads = as_matrix(np.ones(len(row)), row % rows, feature, (rows, len(example)))
        linked = scipy.sparse.coo_array(reads[:, inside].T @ reads)
        i = self._element[inside[linked.row]]
        j = self._element[linked.col]
        stored = (j <= i) | (j == size)  # entries (i, j) and (j, i) share a place
        self._pairs = linked.row[stored], linked.col[stored]
        self._signs = np.where(j[stored] == size, -1.0, 1.0)
        quadratic = [i, j, self._coefficient[inside[linked.row]], self._coefficient[linked.col]]
        linear = np.broadcast_arrays(self._element[inside], size, self._coefficient[inside], 0)
        self.entries = np.hstack([np.array(quadratic)[:, stored], linear])

        # W as one sparse matrix: row (k, r) holds the columns (l, r).
        columns = np.arange(count) * rows + np.arange(rows)[:, None]
        self._weight_layout = np.tile(columns.ravel(), count), np.arange(count * rows + 1) * count

    def values(
        self, states: State, coefficients: np.ndarray, elements: np.ndarray, concave: bool
    ) -> np.ndarray:
        features = coefficients[:, self._coefficient] * elements[:, self._element]
        predictors = (self._design @ features.T).T.reshape(len(features), -1, self._rows)
        slope, weight = self._slope_and_weight(states, predictors)
        if concave:
            sizes, axes = np.linalg.eigh(weight)
            weight = axes * np.maximum(sizes, 0)[:, None, :] @ axes.mT
        else:
            own = weight[:, self._clipped, self._clipped]
            weight[:, self._clipped, self._clipped] = np.maximum(own, 0)
        linear = slope + np.einsum("rkl,lr->kr", weight, predictors.mean(axis=0))
        weights = scipy.sparse.csr_array((weight.transpose(1, 0, 2).ravel(), *self._weight_layout))
        gram = self._transposed @ (weights @ self._design)
        return np.concatenate([self._signs * gram[self._pairs], self._transposed @ linear.ravel()])

    def _slope_and_weight(self, states: State, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Averages over the states, shaped (predictor, row) and (row, predictor, predictor)."""
        count = len(self._stand_ins)
        smallest = SHARE_OF_SIZE * (1 + np.abs(predictors[0]))
        steps = np.maximum(SHARE_OF_SPREAD * predictors.std(axis=0), smallest)
        moves = np.concatenate([np.eye(count), -np.eye(count), np.zeros((1, count))])
        points = predictors + (moves[:, :, None] * steps)[:, None]
        value = Evaluator({**states, **{u.name: points[:, :, k] for k, u in enumerate(self._stand_ins)}})
        shape = (len(moves), len(predictors), self._rows)
        slopes = np.array([np.broadcast_to(value(slope), shape).mean(axis=1) for slope in self._slopes])
        weight = ((slopes[:, count:-1] - slopes[:, :count]) / (2 * steps)).transpose(2, 0, 1)
        usable = np.isfinite(slopes).all(axis=(0, 1))
        return np.where(usable, slopes[:, -1], 0), np.where(usable[:, None, None], weight + weight.mT, 0) / 2
