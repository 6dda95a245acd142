"""The section for one block's conditional, whichever kind it is, or the reason why it has no known one."""

import numpy as np
import pandas as pd
from scipy import special

from bayes_pp.conjugacy.conditional import Conditional, Conjugate, Finite, conditional
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display import formula as f
from bayes_pp.display.steps import Section
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph

from .conjugate import MOST_PIECES, TABLE_ROWS, Steps, table
from .gaussian import write_gaussian
from .model import Writer


def titled(words: str, subject: f.Formula) -> f.Formula:
    return f.fill("{}{}", "{}{}", f.words(f"{words} "), subject)


def conditional_section(writer: Writer, block: list[str]) -> tuple[Section, Conditional | None]:
    graph = writer.graph
    kind = (
        "Posterior"
        if not graph.blanket(block)
        else "Full conditional"
        if len(block) == 1
        else "Joint conditional"
    )
    section = Section(titled(f"{kind} of", writer.names(block)))
    try:
        law = conditional(graph, block)
    except Declined as reason:
        _log_kernel(section, writer, writer.symbolic, block)
        alone = len(block) == 1 and all(term.origin == block[0] for term in graph.touching(block))
        if alone and graph.factors[block[0]].normalised:
            section.add("result", writer.statement(block[0]), "its prior, since nothing depends on it")
        else:
            section.add("result", f"No closed form was found: {reason}.")
        return section, None
    write_law(section, writer, graph, law)
    return section, law


def write_law(section: Section, writer: Writer, graph: Graph, law: Conditional) -> None:
    if isinstance(law, Conjugate):
        Steps.of(writer, graph, law).write(section)
    elif isinstance(law, Gaussian):
        write_gaussian(section, writer, graph, law)
    else:
        if graph is writer.graph:
            _log_kernel(section, writer, writer.symbolic, [law.variable.name])
        _finite(section, graph, law)


def _log_kernel(section: Section, writer: Writer, graph: Graph, block: list[str]) -> None:
    """Each factor's log-density, as far as it depends on the block."""
    terms = graph.touching(block)
    origins = sorted(dict.fromkeys(term.origin for term in terms), key=lambda origin: origin not in block)
    for origin in origins[:MOST_PIECES]:
        written = writer.log_terms([term for term in terms if term.origin == origin])
        left = f.fill("log {}", r"\log {}", writer.factor_density(origin))
        left = f.symbol(origin) if graph.factors[origin].role == "potential" else left
        line = f.chain(left, up_to_a_constant(written)) if written else writer.statement(origin)
        section.add(writer.role(origin, block), line)
    factors = [writer.factor_density(origin) for origin in origins[:MOST_PIECES]]
    factors += [f.words("…")] * (len(origins) > MOST_PIECES)
    density = writer.density(writer.names(block), writer.conditioning(writer.graph, block))
    if density != f.product(factors):
        section.add("kernel", f.proportional(density, f.product(factors)))


def up_to_a_constant(log_density: f.Formula) -> f.Formula:
    return f.total([*[log_density] * (log_density != f.ZERO), f.words("const")])


def _finite(section: Section, graph: Graph, law: Finite) -> None:
    variable, states = law.variable, law.support
    each = ", for each element independently" if variable.size > 1 else ""
    section.add(
        "result",
        f"Categorical: evaluate the kernel at each value from {states[0]:.0f} to {states[-1]:.0f}, "
        f"and divide by the sum{each}.",
    )
    if law.parents:
        return
    logits = Evaluator({}).rows(law.logits, variable.size * len(states)).reshape(variable.size, -1)
    p = special.softmax(np.where(np.isnan(logits), -np.inf, logits), axis=1)
    likeliest = np.sort(np.argsort(-p.sum(axis=0), kind="stable")[: TABLE_ROWS if variable.size == 1 else 6])
    if variable.size == 1:
        section.add(
            "", pd.DataFrame({user_name(variable.name): states[likeliest], "probability": p[0, likeliest]})
        )
    else:
        section.add("", *table(graph, [variable.name], {f"P({states[k]:.0f})": p[:, k] for k in likeliest}))
    if len(likeliest) < len(states):
        section.add("", f"These are the {len(likeliest)} likeliest of {len(states):,} values.")
