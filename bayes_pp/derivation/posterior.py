"""The posterior as a product of conditionals, found by integrating out block after block."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from bayes_pp.conjugacy.collapse import Improper, candidates, integrated
from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.linear_forms import LinearForm
from bayes_pp.conjugacy.order import Collapsed, CollapseSequence, orders
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display import formula as f
from bayes_pp.display.steps import Section
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.posterior.quadrature.rules import MOST_DIMENSIONS, dimension_of

from .conditional import logarithm, titled, up_to_a_constant, write_law
from .model import Writer, argument, distributed
from .tables import MOST_PIECES, table

MOST_COLLAPSES = 50  # nobody reads a longer derivation
MOST_DETOURS = 8  # orders tried after the first


def _best_order(graph: Graph) -> CollapseSequence:
    """The order that leaves least."""

    def choices(order: CollapseSequence) -> Iterable[Conditional]:
        return candidates(order.rest) if len(order.steps) < MOST_COLLAPSES else ()

    tried: list[CollapseSequence] = []
    for order in orders(graph, choices, backtrack=lambda seen: len(tried) <= MOST_DETOURS):
        if not order.rest.variables or len(order.steps) == MOST_COLLAPSES:
            return order
        tried.append(order)
    return min(tried, key=lambda order: order.size_left)


def posterior_sections(writer: Writer) -> tuple[list[Section], bool]:
    """The sections, and whether the posterior has a closed form."""
    summary = Section(f.words("Posterior"))
    try:
        order = _best_order(writer.graph)
    except Improper as error:
        summary.add("result", f"There is none, since {error}.")
        return [summary], False
    closed_form = not order.rest.variables
    if not any(writer.graph.blanket([name]) for name in writer.graph.variables):
        return [], closed_form  # the conditionals are the posterior already

    factors = _factors(writer, order)
    if len(factors) > 1:
        joint = writer.density(writer.names(writer.graph.variables), writer.observed)
        summary.add("factors", f.chain(joint, f.product(factors)))
    if not closed_form:
        _what_is_left(summary, writer, order)
        return [summary], False
    summary.add("result", "Closed form. Each factor is derived under its own heading.")
    sections = [summary] if len(factors) > 1 else []
    sections += [
        _after_collapse(writer, step) for step in order.steps if not _is_full_conditional(writer, step)
    ]
    return [*sections, *_students(writer, order)], True


def _factors(writer: Writer, order: CollapseSequence) -> list[f.Formula]:
    factors = [
        writer.density(writer.names(law.names), writer.conditioning(graph, law)) for law, graph in order.steps
    ]
    if order.rest.variables:
        factors.append(writer.density(writer.names(order.rest.variables), writer.observed))
    if len(factors) > MOST_PIECES:
        factors[MOST_PIECES - 2 : -1] = [f.words("…")]
    return factors


def _is_full_conditional(writer: Writer, step: Collapsed) -> bool:
    """Whether the variables that were integrated out before this block made no difference to it."""
    try:
        return conditional(writer.graph, step.law.names).parents <= step.graph.variables.keys()
    except Declined:
        return False


def _after_collapse(writer: Writer, step: Collapsed) -> Section:
    law, graph = step
    gone = writer.names(name for name in writer.graph.variables if name not in graph.variables)
    section = Section(
        titled("Conditional of" if law.parents else "Marginal posterior of", writer.names(law.names))
    )
    section.add(
        "method", f"Integrate out {gone.text}: divide the joint density by the conditional of {gone.text}."
    )
    write_law(law, section, writer, graph)
    return section


def _students(writer: Writer, order: CollapseSequence) -> Iterator[Section]:
    """Each normal variable, averaged over its conjugate scale."""
    scales = {frozenset(law.names): law for law in order.laws if not law.parents}
    for law in order.laws:
        if law.normal and law.parents in scales:
            for variable in law.variables:
                with suppress(Declined):
                    yield _student(writer, variable, law, scales[law.parents])


def _student(writer: Writer, variable: Variable, law: Conditional, scale: Conditional) -> Section:
    student = LinearForm.of(variable.elements, variable.size, [law]).student(scale)
    parameters = np.broadcast_arrays(*student.compute({}, np.arange(variable.size)))
    columns = dict(zip(("df", "centre", "scale"), map(np.ravel, parameters), strict=True))
    section = Section(titled("Marginal posterior of", f.symbol(variable.name)))
    section.add("method", f"Average its normal conditional over the posterior of {scale.origin}.")
    subject = writer.given(
        f.symbol(variable.name, writer.symbols.each(variable.size).letters), writer.observed
    )
    if variable.size == 1:
        arguments = [argument(label, f.number(x[0])) for label, x in columns.items()]
        section.add("result", distributed(subject, f.call("StudentT", *arguments)))
    else:
        section.add("result", distributed(subject, f.call("StudentT", *map(f.words, columns))))
        section.add("", *table(writer.graph, [variable.name], columns))
    return section


def _what_is_left(section: Section, writer: Writer, order: CollapseSequence) -> None:
    left = writer.names(order.rest.variables)
    if len(order.steps) == MOST_COLLAPSES:
        section.add("result", f"The derivation stops after integrating out {MOST_COLLAPSES} blocks.")
        return
    if not order.steps:
        section.add("result", "No closed form was found: no variable can be integrated out.")
    else:
        if (marginal := _log_marginal(writer, order)) is not None:
            density = logarithm(writer.density(left, writer.observed))
            section.add("marginal", f.chain(density, up_to_a_constant(marginal)))
        gone = writer.names(name for law in order.laws for name in law.names).text
        section.add(
            "result",
            f"No closed form was found: with {gone} integrated out, the density of {left.text} is in no "
            "conjugate family.",
        )
    if dimension_of(order.rest) <= MOST_DIMENSIONS:
        section.add("", "Few continuous dimensions are left, so bp.exact may still reach it numerically.")


def _log_marginal(writer: Writer, order: CollapseSequence) -> f.Formula | None:
    """The same integrals on the graph with symbols, as for the beta-binomial's marginal likelihood."""
    graph = writer.symbolic
    for step in order.steps:
        try:
            law = conditional(graph, step.law.names)
        except Declined:
            return None
        if not isinstance(law, Conjugate) or law.normal or law.family.event_ndim > 1:
            return None
        # With symbols, `collapse` could not prove again that the integral is finite.
        graph = integrated(graph, law.names, law.normaliser(graph))
    return writer.log_terms(graph.touching(graph.variables))
