"""Shrink terms to their sufficient statistics, so that later work does not grow with the data."""

from collections.abc import Iterable

import numpy as np

from bayes_pp.expr.algebra import ONE, add, factors, mul, split_data, split_power, summands
from bayes_pp.expr.nodes import Const, Expr, Reduce
from bayes_pp.expr.rows import columns, full, group_rows, reduce, take

from .factors import Term, terms_of

FEW_ROWS = 4
MOST_COLUMNS_PER_GROUP = 30


def compress(terms: Iterable[Term]) -> list[Term]:
    """The same log-density on fewer rows."""
    return [merged for term in terms for part in _triangularised(term) for merged in _merged(part)]


def _merged(term: Term) -> list[Term]:
    """Equal rows become one, with their weights summed."""
    if term.rows <= FEW_ROWS or (keys := columns(term.expr)) is None:
        return [term]
    if any(key[0] < key[1] < key[-1] and (key[:-1] < key[1:]).all() for key in keys):
        return [term]  # a row for each element, as in a prior
    group, example = group_rows(keys, term.rows)
    if len(example) == term.rows:
        return [term]
    return terms_of(take(term.expr, example), np.bincount(group, term.weight), term.origin)


def _triangularised(term: Term) -> list[Term]:
    """Σ w (X a)², with data X and latent a, equals Σ (R a)² where R is the triangle in the QR of √w X.

    Unlike expanding the square into XᵀX, this stays accurate for data far from zero.
    """
    squares = [f for f in factors(term.expr) if split_power(f)[1] == 2 and f.size > 1]
    sign = np.sign(term.weight[0])
    if term.rows <= FEW_ROWS or len(squares) != 1 or not (sign * term.weight > 0).all():
        return [term]
    rows, scale = term.rows, mul(*[f for f in factors(term.expr) if f is not squares[0]])
    parts = [_linear_part(part, rows) for part in summands(split_power(squares[0])[0])]
    parts.sort(key=lambda part: part[1] is ONE)  # the response goes last, so that its residual stands alone
    keys = columns(scale)
    for _, latent in parts:
        if keys is None or (own := columns(latent)) is None:
            return [term]
        keys += [column for key in own for column in key.reshape(rows, -1).T if (column != column[0]).any()]
    assert keys is not None
    group, example = group_rows(keys, rows)
    width = sum(data.shape[1] for data, _ in parts)
    if 2 * np.minimum(np.bincount(group), width).sum() > rows + width or (
        len(example) > 1 and width > MOST_COLUMNS_PER_GROUP
    ):
        return [term]
    design = np.empty((rows, width), order="F")
    np.concatenate([data for data, _ in parts], axis=1, out=design)
    if not np.isfinite(design).all():
        return [term]
    design *= np.sqrt(sign * term.weight)[:, None]
    triangle = _triangles(design, group, len(example))

    result = []
    if parts[-1][1] is ONE:
        result += terms_of(take(scale, example), sign * triangle[:, -1, -1] ** 2, term.origin)
        triangle = triangle[:, :-1]
    owner, row = np.nonzero(triangle.any(axis=-1))
    reduced, source, pieces = triangle[owner, row], example[owner], []
    for data, latent in parts:
        k = data.shape[1]
        entries = (source[:, None] * k + np.arange(k)).ravel()
        pieces.append(
            reduce("add", reduced[:, :k].ravel() * take(latent, entries), np.arange(len(source) + 1) * k)
        )
        reduced = reduced[:, k:]
    square = take(scale, source) * add(*pieces) ** 2
    return result + terms_of(square, np.full(len(source), sign), term.origin) if len(source) else result


def _linear_part(part: Expr, rows: int) -> tuple[np.ndarray, Expr]:
    """Data with k columns, and the latent values that they multiply, k to a row."""
    data, rest = split_data(part)
    data = full(data, rows)[:, None]
    if isinstance(part, Const):
        return data, ONE
    shared = [factor for factor in factors(rest) if factor.size == 1]
    varying = mul(*[factor for factor in factors(rest) if factor.size != 1])
    if isinstance(varying, Reduce) and varying.op == "add" and (varying.counts == varying.counts[0]).all():
        inner, latent = split_data(varying.body)
        return data * full(inner, varying.starts[-1]).reshape(rows, -1), mul(*shared, latent)
    return data, rest


def _triangles(design: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """R for each group of rows, by modified Gram-Schmidt, which runs on all groups at once."""
    width = design.shape[1]
    triangle = np.zeros((groups, width, width))
    if width > MOST_COLUMNS_PER_GROUP:
        r = np.linalg.qr(design, mode="r")
        triangle[0, : len(r)] = r
        return triangle

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.bincount(group, a * b, groups) if groups > 1 else (a * b).sum(keepdims=True)

    def by_row(values: np.ndarray) -> np.ndarray:
        return values[group] if groups > 1 else values

    rounding = [1e-28 * dot(column, column) for column in design.T[:-1]] + [np.zeros(groups)]
    for j, column in enumerate(design.T):
        square = dot(column, column)
        square[square <= rounding[j]] = 0
        triangle[:, j, j] = norm = np.sqrt(square)
        for k in range(j + 1, width):
            slope = dot(column, design[:, k]) / np.where(square > 0, square, np.inf)
            design[:, k] -= by_row(slope) * column
            triangle[:, j, k] = slope * norm
    return triangle
