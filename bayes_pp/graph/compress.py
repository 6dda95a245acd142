"""Shrink terms to their sufficient statistics, so that later work does not grow with the data."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.algebra import ONE, add, factors, mul, split_data, split_power, split_scalars, summands
from bayes_pp.expr.nodes import Const, Expr, Reduce
from bayes_pp.expr.rows import columns, full, group_rows, reduce, take

from .terms import Term, terms_of

# A term with no more rows than this is not worth shrinking.
FEW_ROWS = 4
# Gram-Schmidt runs over all groups at once, but in Python over pairs of columns. Wider designs go to LAPACK,
# which takes one group.
MOST_COLUMNS_PER_GROUP = 30
# A column that keeps this share of its squared length, once earlier ones are taken out, is rounding error.
DEPENDENT_SHARE = 1e-28


@dataclass(frozen=True)
class _LinearPart:
    """Σₖ data[i, k] × latent[i, k] in each row i. The latent values lie row by row."""

    data: np.ndarray
    latent: Expr


def compress(terms: Iterable[Term]) -> list[Term]:
    """The same log-density on fewer rows."""
    return [merged for term in terms for part in _triangularised(term) for merged in _merged(part)]


def _merged(term: Term) -> list[Term]:
    """Equal rows become one, with their weights summed."""
    if term.rows <= FEW_ROWS or (keys := columns(term.expr)) is None:
        return [term]
    if any(map(_is_strictly_increasing, keys)):
        return [term]  # a row for each element, as in a prior
    group, example = group_rows(keys, term.rows)
    if len(example) == term.rows:
        return [term]
    return terms_of(take(term.expr, example), np.bincount(group, term.weight), term.origin)


def _is_strictly_increasing(key: np.ndarray) -> bool:
    """Three values settle it for most long columns."""
    return bool(key[0] < key[1] < key[-1] and (key[:-1] < key[1:]).all())


def _triangularised(term: Term) -> list[Term]:
    """Σ w (X a)², with data X and latent a, equals Σ (R a)² where R is the triangle in the QR of √w X.

    Unlike expanding the square into XᵀX, this stays accurate for data far from zero. The rows are taken in
    groups that share their latent values.
    """
    squares = [f for f in factors(term.expr) if split_power(f)[1] == 2 and f.size > 1]
    sign = np.sign(term.weight[0])
    if term.rows <= FEW_ROWS or len(squares) != 1 or not (sign * term.weight > 0).all():
        return [term]
    scale = mul(*[f for f in factors(term.expr) if f is not squares[0]])
    parts = [_linear_part(part, term.rows) for part in summands(split_power(squares[0])[0])]
    parts.sort(key=lambda part: part.latent is ONE)  # the response goes last, so its residual stands alone
    if (keys := _group_keys(scale, parts, term.rows)) is None:
        return [term]
    group, example = group_rows(keys, term.rows)
    width = sum(part.data.shape[1] for part in parts)
    if not _pays(np.bincount(group), width):
        return [term]
    design = np.empty((term.rows, width), order="F")
    np.concatenate([part.data for part in parts], axis=1, out=design)
    if not np.isfinite(design).all():
        return [term]
    design *= np.sqrt(sign * term.weight)[:, None]
    triangles = _triangles(design, group, len(example))

    terms = []
    if parts[-1].latent is ONE:  # the last row of each triangle is the residual, which no latent value enters
        terms += terms_of(take(scale, example), sign * triangles[:, -1, -1] ** 2, term.origin)
        triangles = triangles[:, :-1]
    owner, row = np.nonzero(triangles.any(axis=-1))
    if len(owner):
        square = take(scale, example[owner]) * _products(triangles[owner, row], parts, example[owner]) ** 2
        terms += terms_of(square, np.full(len(owner), sign), term.origin)
    return terms


def _linear_part(part: Expr, rows: int) -> _LinearPart:
    data, rest = split_data(part)
    data = full(data, rows)[:, None]
    if isinstance(part, Const):
        return _LinearPart(data, ONE)
    scale, varying = split_scalars(rest)
    if isinstance(varying, Reduce) and varying.op == "add" and varying.width:
        inner, latent = split_data(varying.body)
        return _LinearPart(data * full(inner, varying.starts[-1]).reshape(rows, -1), scale * latent)
    return _LinearPart(data, rest)


def _group_keys(scale: Expr, parts: list[_LinearPart], rows: int) -> list[np.ndarray] | None:
    """The data that decide which latent values a row reads, or None if data alone do not."""
    if (keys := columns(scale)) is None:
        return None
    for part in parts:
        if (own := columns(part.latent)) is None:
            return None
        keys += [column for key in own for column in key.reshape(rows, -1).T if (column != column[0]).any()]
    return keys


def _pays(group_sizes: np.ndarray, width: int) -> bool:
    """Whether the triangles would about halve the rows, and can be found quickly."""
    halves = 2 * np.minimum(group_sizes, width).sum() <= group_sizes.sum() + width
    return bool(halves) and (len(group_sizes) == 1 or width <= MOST_COLUMNS_PER_GROUP)


def _products(coefficients: np.ndarray, parts: list[_LinearPart], rows: np.ndarray) -> Expr:
    """Each row of coefficients times the latent values that the matching one of these rows reads."""
    widths = [part.data.shape[1] for part in parts]
    blocks = np.split(coefficients, np.cumsum(widths)[:-1], axis=1)
    sums = []
    for part, block, width in zip(parts, blocks, widths, strict=True):
        entries = (rows[:, None] * width + np.arange(width)).ravel()
        sums.append(
            reduce("add", block.ravel() * take(part.latent, entries), np.arange(len(rows) + 1) * width)
        )
    return add(*sums)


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

    rounding = [DEPENDENT_SHARE * dot(column, column) for column in design.T[:-1]] + [np.zeros(groups)]
    for j, column in enumerate(design.T):
        square = dot(column, column)
        square[square <= rounding[j]] = 0
        triangle[:, j, j] = norm = np.sqrt(square)
        for k in range(j + 1, width):
            slope = dot(column, design[:, k]) / np.where(square > 0, square, np.inf)
            design[:, k] -= by_row(slope) * column
            triangle[:, j, k] = slope * norm
    return triangle
