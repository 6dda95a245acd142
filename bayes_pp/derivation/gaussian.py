"""The steps for a block that is jointly normal: complete the square."""

import numpy as np

from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.display.steps import Section
from bayes_pp.expr.algebra import add, is_number, split_data, summands
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph

from .conjugate import MOST_PIECES, table
from .model import Writer, distributed
from .notation import Rows

WRITTEN_OUT = 6  # the largest block whose matrices are printed


def write_gaussian(section: Section, writer: Writer, graph: Graph, law: Gaussian) -> None:
    names = [variable.name for variable in law.variables]
    x = writer.names(names).at_least(f.ATOM)
    given = writer.conditioning(graph, law)
    Q, h = (f.symbol(writer.legend.free_letter(letters)) for letters in ("QP", "hb"))
    terms = graph.touching(names)
    origins = sorted(dict.fromkeys(term.origin for term in terms), key=lambda origin: origin not in names)
    shares = []
    for origin in origins:
        found = [t for t in terms if t.origin == origin]
        shares.append(
            _shares(writer, Gaussian.of(law.variables, found), origin)
            if len(origins) <= MOST_PIECES
            else None
        )
    if graph is writer.graph:
        for origin in origins[:MOST_PIECES]:
            section.add(writer.role(origin, names), writer.statement(origin))
    exponent = f.fill(
        "exp(−{}ᵀ{} {}/2 + {}ᵀ{})",
        r"\exp\left(-\tfrac12 {{}}^{\top} {} {} + {{}}^{\top} {}\right)",
        x,
        Q,
        x,
        h,
        x,
    )
    section.add("kernel", f.proportional(writer.density(writer.names(names), given), exponent))
    if any(share is None or share[2] for share in shares):
        section.add(
            "",
            "Each factor f is normal in residuals that are linear in the block: constants c less a matrix A "
            "times the block, with precision matrix W.",
        )
    for k, symbol in enumerate((Q, h)):
        parts = [part for share in shares if share and (part := share[:2][k]) != f.ZERO]
        general = f.summed(f.symbol("f"), _in_letters("f")[k])
        whole = _numbers(writer, law, k) if not law.parents else None
        section.add(
            "" if k else "where",
            f.chain(symbol, f.total(parts) if all(shares) else general, *[whole] if whole else []),
        )
    inverse = f.raised(Q, f.number(-1))
    arguments = [
        f.fill("{}={}", "{} = {}", f.words(k), v)
        for k, v in (("mean", f.product([inverse, h])), ("cov", inverse))
    ]
    section.add("result", distributed(writer.given(x, given), f.call("MvNormal", *arguments)))
    if not law.parents:
        factorisation, shift = law.factorised({})
        mean = factorisation.solve(shift)
        if np.isfinite(mean).all():
            section.add("", *table(graph, names, {"mean": mean, "sd": np.sqrt(factorisation.variances())}))
        else:
            section.add("", "The precision matrix is singular: the posterior is improper.")


def _in_letters(origin: str) -> tuple[Formula, Formula]:
    A, W, c = (f.symbol(letter, [f.symbol(user_name(origin))]) for letter in "AWc")
    precision, shift = (
        f.fill("{}ᵀ{} {}", r"{{}}^{\top} {} {}", A, W, last, level=f.PRODUCT) for last in (A, c)
    )
    return precision, shift


def _shares(writer: Writer, own: Gaussian, origin: str) -> tuple[Formula, Formula, bool]:
    """What one factor adds to the precision and to the shift, and whether that took letters."""
    written = [_numbers(writer, own, k) for k in (0, 1)]
    letters = _in_letters(origin)
    return written[0] or letters[0], written[1] or letters[1], not all(written)


def _numbers(writer: Writer, law: Gaussian, k: int) -> Formula | None:
    """The precision (k = 0) or the shift (k = 1) as small arrays, each times a scalar."""
    expr: Expr = (law.precision, law.shift)[k]
    size, parts = law.pattern.size, []
    if is_number(expr, 0):
        return f.ZERO
    if size > WRITTEN_OUT:
        return None
    for part in summands(add(expr)):
        data, latent = split_data(part)
        if latent.size > 1:
            return None
        values = (
            full(data, size)
            if k
            else full(data, law.pattern.length)[law.pattern.position(*np.indices((size, size)))]
        )
        if not k and np.array_equal(values, values[0, 0] * np.eye(size)):
            latent, written = latent * values[0, 0], f.symbol("I")
        else:
            written = f.array(values)
        if (scalar := writer.attempt(writer.symbols, latent, Rows())) is None:
            return None
        parts.append(f.product([scalar if scalar.level != f.LARGE else scalar.at_least(f.PRODUCT), written]))
    return f.total(parts)
