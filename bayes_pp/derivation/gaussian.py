"""The steps for a block that is jointly normal: complete the square."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.display.steps import Section
from bayes_pp.expr.algebra import add, is_number, split_data, summands
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Graph, user_name

from .model import Writer, argument, distributed
from .notation import Rows
from .tables import MOST_PIECES, table

WRITTEN_OUT = 6  # the largest block whose matrices are printed


class _Written(NamedTuple):
    """A precision matrix and a shift; None for one that cannot be written out."""

    precision: Formula | None
    shift: Formula | None


def write_gaussian(law: Gaussian, section: Section, writer: Writer, graph: Graph) -> None:
    block = writer.names(law.names)
    x = block.at_least(f.ATOM)
    given = writer.conditioning(graph, law)
    Q = f.symbol(writer.legend.free_letter("QP"))
    h = f.symbol(writer.legend.free_letter("hb"))
    terms = graph.touching(law.names)
    origins = writer.origins(terms, law.names)
    if graph is writer.graph:
        for origin in origins[:MOST_PIECES]:
            section.add(writer.role(origin, law.names), writer.statement(origin))
    exponent = f.fill(
        "exp(−{}ᵀ{} {}/2 + {}ᵀ{})",
        r"\exp\left(-\tfrac12 {{}}^{\top} {} {} + {{}}^{\top} {}\right)",
        x,
        Q,
        x,
        h,
        x,
    )
    section.add("kernel", f.proportional(writer.density(block, given), exponent))

    shares = {
        origin: _written_out(writer, Gaussian.of(law.variables, [t for t in terms if t.origin == origin]))
        for origin in (origins if len(origins) <= MOST_PIECES else [])
    }
    if not shares or not all(all(share) for share in shares.values()):
        section.add(
            "",
            "Each factor f is normal in residuals that are linear in the block: constants c less a matrix A "
            "times the block, with precision matrix W.",
        )
    whole = _Written(None, None) if law.parents else _written_out(writer, law)
    precisions = {origin: share.precision for origin, share in shares.items()}
    shifts = {origin: share.shift for origin, share in shares.items()}
    section.add(
        "where", _equation(Q, precisions, "A", whole.precision), _equation(h, shifts, "c", whole.shift)
    )

    inverse = f.raised(Q, f.number(-1))
    result = f.call("MvNormal", argument("mean", f.product([inverse, h])), argument("cov", inverse))
    section.add("result", distributed(writer.given(x, given), result))
    if not law.parents:
        solved = law.solve({})
        if np.isfinite(solved.mean).all():
            section.add(
                "", *table(graph, law.names, {"mean": solved.mean, "sd": np.sqrt(solved.variances())})
            )
        else:
            section.add("", "The precision matrix is singular: the posterior is improper.")


def _equation(
    symbol: Formula, shares: dict[str, Formula | None], last: str, total: Formula | None
) -> Formula:
    """The sum of the factors' shares. Where one is not written out, it is AᵀW times the `last` letter."""
    parts = [share or _in_letters(origin, last) for origin, share in shares.items() if share != f.ZERO]
    summed = f.total(parts) if shares else f.summed(f.symbol("f"), _in_letters("f", last))
    return f.chain(symbol, summed, total or summed)


def _in_letters(origin: str, last: str) -> Formula:
    letters = [f.symbol(letter, [f.symbol(user_name(origin))]) for letter in ("A", "W", last)]
    return f.fill("{}ᵀ{} {}", r"{{}}^{\top} {} {}", *letters, level=f.PRODUCT)


def _written_out(writer: Writer, law: Gaussian) -> _Written:
    def matrix(data: np.ndarray) -> np.ndarray:
        return full(data, law.pattern.length)[law.pattern.position(*np.indices((law.size, law.size)))]

    def vector(data: np.ndarray) -> np.ndarray:
        return full(data, law.size)

    return _Written(
        _arrays(writer, law.precision, law.size, matrix), _arrays(writer, law.shift, law.size, vector)
    )


def _arrays(
    writer: Writer, expr: Expr, size: int, laid_out: Callable[[np.ndarray], np.ndarray]
) -> Formula | None:
    """The expression as a sum of small arrays, each times a scalar."""
    if is_number(expr, 0):
        return f.ZERO
    if size > WRITTEN_OUT:
        return None
    parts = []
    for part in summands(add(expr)):
        data, latent = split_data(part)
        if latent.size > 1:
            return None
        values = laid_out(data)
        written = f.array(values)
        if np.array_equal(values, values.flat[0] * np.eye(size)):
            latent = latent * values.flat[0]
            written = f.symbol("I")
        if (scalar := writer.attempt(writer.symbols, latent, Rows())) is None:
            return None
        parts.append(f.product([scalar.at_least(f.PRODUCT) if scalar.level == f.LARGE else scalar, written]))
    return f.total(parts)
