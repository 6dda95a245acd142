"""The section for one block's conditional, whichever kind it is, or the reason why it has no known one."""

from functools import singledispatch

import numpy as np
import pandas as pd

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.conditionals.finite import Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.derivation.conjugate.steps import write_conjugate
from bayes_pp.display import formula as f
from bayes_pp.display.steps import Section
from bayes_pp.graph.factors import Graph

from .gaussian import write_gaussian
from .model import Writer
from .tables import MOST_PIECES, TABLE_ROWS, table

TABLE_COLUMNS = 6


def titled(words: str, subject: f.Formula) -> f.Formula:
    return f.fill("{}{}", "{}{}", f.words(f"{words} "), subject)


def conditional_section(writer: Writer, block: list[str]) -> tuple[Section, Conditional | None]:
    graph = writer.graph
    if not graph.blanket(block):
        kind = "Posterior"
    else:
        kind = "Full conditional" if len(block) == 1 else "Joint conditional"
    section = Section(titled(f"{kind} of", writer.names(block)))
    try:
        law = conditional(graph, block)
    except Declined as reason:
        _log_kernel(section, writer, block)
        alone = len(block) == 1 and block[0] in graph.childless()
        if alone and graph.factors[block[0]].normalised:
            section.add("result", writer.statement(block[0]), "its prior, since nothing depends on it")
        else:
            section.add("result", f"No closed form was found: {reason}.")
        return section, None
    write_law(law, section, writer, graph)
    return section, law


@singledispatch
def write_law(law: Conditional, section: Section, writer: Writer, graph: Graph) -> None:
    """Add the steps that lead to a conditional of `graph`, which may be a collapsed one."""
    section.add("result", law.name)


def _write_finite(law: Finite, section: Section, writer: Writer, graph: Graph) -> None:
    if graph is writer.graph:
        _log_kernel(section, writer, law.names)
    values = law.support
    each = ", for each element independently" if law.size > 1 else ""
    section.add(
        "result",
        f"Categorical: evaluate the kernel at each value from {values[0]:.0f} to {values[-1]:.0f}, "
        f"and divide by the sum{each}.",
    )
    if law.parents:
        return
    p = law.probabilities({})
    most = TABLE_ROWS if law.size == 1 else TABLE_COLUMNS
    likeliest = np.sort(np.argsort(-p.sum(axis=0), kind="stable")[:most])
    if law.size == 1:
        section.add("", pd.DataFrame({law.origin: values[likeliest], "probability": p[0, likeliest]}))
    else:
        section.add("", *table(graph, law.names, {f"P({values[k]:.0f})": p[:, k] for k in likeliest}))
    if len(likeliest) < len(values):
        section.add("", f"These are the {len(likeliest)} likeliest of {len(values):,} values.")


write_law.register(Conjugate, write_conjugate)
write_law.register(Gaussian, write_gaussian)
write_law.register(Finite, _write_finite)


def _log_kernel(section: Section, writer: Writer, block: list[str]) -> None:
    """Each factor's log-density, as far as it depends on the block."""
    terms = writer.symbolic.touching(block)
    origins = writer.origins(terms, block)
    for origin in origins[:MOST_PIECES]:
        written = writer.log_terms([term for term in terms if term.origin == origin])
        is_potential = writer.graph.factors[origin].role == "potential"
        left = f.symbol(origin) if is_potential else logarithm(writer.factor_density(origin))
        line = f.chain(left, up_to_a_constant(written)) if written else writer.statement(origin)
        section.add(writer.role(origin, block), line)
    factors = [writer.factor_density(origin) for origin in origins[:MOST_PIECES]]
    if len(origins) > MOST_PIECES:
        factors.append(f.words("…"))
    density = writer.density(writer.names(block), writer.conditioning(writer.graph, block))
    if density != f.product(factors):
        section.add("kernel", f.proportional(density, f.product(factors)))


def logarithm(density: f.Formula) -> f.Formula:
    return f.fill("log {}", r"\log {}", density)


def up_to_a_constant(log_density: f.Formula) -> f.Formula:
    constant = f.words("const")
    return constant if log_density == f.ZERO else f.total([log_density, constant])
