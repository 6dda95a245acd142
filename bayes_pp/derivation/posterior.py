"""The posterior as a product of conditionals, found by integrating out block after block."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_pp.conjugacy.collapse import Improper, candidates, collapse
from bayes_pp.conjugacy.conditional import Conditional, Conjugate, conditional
from bayes_pp.conjugacy.linear_forms import LinearForm
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display import formula as f
from bayes_pp.display.steps import Section
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.graph.factors import Graph, terms_of
from bayes_pp.posterior.quadrature.rules import MOST_DIMENSIONS, dimension_of

from .conditional import titled, up_to_a_constant, write_law
from .conjugate import MOST_PIECES, table
from .model import Writer, distributed

MOST_COLLAPSES = 50
MOST_DETOURS = 8  # orders tried after the first


@dataclass(frozen=True)
class Step:
    """A block's conditional in the graph from which it is then integrated out."""

    graph: Graph
    law: Conditional

    @property
    def block(self) -> list[str]:
        return [variable.name for variable in self.law.variables]


def _best_order(graph: Graph) -> tuple[list[Step], Graph]:
    """Depth first, for the order that leaves least."""
    best, seen, dead_ends = (list[Step](), graph), set[frozenset[str]](), 0

    def visit(steps: list[Step], rest: Graph) -> None:
        nonlocal best, dead_ends
        if sum(v.size for v in rest.variables.values()) < sum(v.size for v in best[1].variables.values()):
            best = steps, rest
        for law in candidates(rest) if len(steps) < MOST_COLLAPSES else ():
            step = Step(rest, law)
            if (left := frozenset(rest.variables).difference(step.block)) in seen:
                continue
            try:
                smaller = collapse(rest, law)
            except (Declined, TooLarge):
                continue
            seen.add(left)
            visit([*steps, step], smaller)
            if not best[1].variables or dead_ends > MOST_DETOURS or len(best[0]) == MOST_COLLAPSES:
                return
        dead_ends += 1

    visit([], graph)
    return best


def posterior_sections(writer: Writer) -> tuple[list[Section], bool]:
    """The sections, and whether the posterior has a closed form."""
    summary = Section(f.words("Posterior"))
    try:
        steps, rest = _best_order(writer.graph)
    except Improper as error:
        summary.add("result", f"There is none, since {error}.")
        return [summary], False
    left = list(rest.variables)
    if not any(writer.graph.blanket([name]) for name in writer.graph.variables):
        return [], not left  # the conditionals are the posterior already

    pieces = [writer.density(writer.names(s.block), writer.conditioning(s.graph, s.law)) for s in steps]
    pieces += [writer.density(writer.names(left), writer.observed)] * bool(left)
    if len(pieces) > MOST_PIECES:
        pieces[MOST_PIECES - 2 : -1] = [f.words("…")]
    if len(pieces) > 1:
        joint = writer.density(writer.names(writer.graph.variables), writer.observed)
        summary.add("factors", f.chain(joint, f.product(pieces)))
    if left:
        _what_is_left(summary, writer, steps, rest)
        return [summary], False
    summary.add("result", "Closed form. Each factor is derived under its own heading.")
    sections = [_after_collapse(writer, step) for step in steps if not _is_full_conditional(writer, step)]
    return [*[summary] * (len(pieces) > 1), *sections, *_students(writer, steps)], True


def _is_full_conditional(writer: Writer, step: Step) -> bool:
    """Whether the variables that were integrated out before this block made no difference to it."""
    try:
        return conditional(writer.graph, step.block).parents <= step.graph.variables.keys()
    except Declined:
        return False


def _after_collapse(writer: Writer, step: Step) -> Section:
    gone = writer.names(name for name in writer.graph.variables if name not in step.graph.variables)
    section = Section(
        titled("Conditional of" if step.law.parents else "Marginal posterior of", writer.names(step.block))
    )
    section.add(
        "method", f"Integrate out {gone.text}: divide the joint density by the conditional found above."
    )
    write_law(section, writer, step.graph, step.law)
    return section


def _students(writer: Writer, steps: list[Step]) -> list[Section]:
    """A normal block averaged over its conjugate scale."""
    scales = {s.block[0]: s.law for s in steps if isinstance(s.law, Conjugate) and not s.law.parents}
    sections = []
    for law in (step.law for step in steps):
        if not (law.normal and len(law.parents) == 1):
            continue
        for variable in law.variables if (scale := scales.get(min(law.parents))) else ():
            assert scale is not None
            try:
                student = LinearForm.of(variable.elements, variable.size, [law]).student(scale)
            except Declined:
                continue
            columns = dict(
                zip(
                    ("df", "centre", "scale"),
                    (x[0] for x in np.broadcast_arrays(*student.compute({}, np.arange(variable.size)))),
                    strict=True,
                )
            )
            section = Section(titled("Marginal posterior of", f.symbol(variable.name)))
            section.add(
                "method", f"Average its normal conditional over the posterior of {scale.variable.name}."
            )
            arguments = [
                f.fill("{}={}", "{} = {}", f.words(label), f.number(x[0]))
                if variable.size == 1
                else f.words(label)
                for label, x in columns.items()
            ]
            subject = writer.given(
                f.symbol(variable.name, writer.symbols.each(variable.size).letters), writer.observed
            )
            section.add("result", distributed(subject, f.call("StudentT", *arguments)))
            section.add("", *table(writer.graph, [variable.name], columns) if variable.size > 1 else ())
            sections.append(section)
    return sections


def _what_is_left(section: Section, writer: Writer, steps: list[Step], rest: Graph) -> None:
    left = writer.names(rest.variables)
    if len(steps) == MOST_COLLAPSES:
        section.add("result", f"The derivation stops after integrating out {MOST_COLLAPSES} blocks.")
        return
    if not steps:
        section.add("result", "No closed form was found: no variable can be integrated out.")
    else:
        if (marginal := _log_marginal(writer, steps)) is not None:
            density = f.fill("log {}", r"\log {}", writer.density(left, writer.observed))
            section.add("marginal", f.chain(density, up_to_a_constant(marginal)))
        gone = writer.names(name for step in steps for name in step.block).text
        section.add(
            "result",
            f"No closed form was found: with {gone} integrated out, the density of {left.text} is in no "
            "conjugate family.",
        )
    if dimension_of(rest) <= MOST_DIMENSIONS:
        section.add("", "Few continuous dimensions are left, so bp.exact may still reach it numerically.")


def _log_marginal(writer: Writer, steps: list[Step]) -> f.Formula | None:
    """The same integrals on the graph with symbols, as for the beta-binomial's marginal likelihood."""
    graph = writer.symbolic
    for step in steps:
        try:
            law = conditional(graph, step.block)
        except Declined:
            return None
        if not isinstance(law, Conjugate) or law.normal or law.family.event_ndim > 1:
            return None
        # Not `collapse`, which could not prove with symbols what it has just proved with numbers.
        gone, normaliser = (
            graph.touching(step.block),
            law.family.log_normaliser(law.variable, *law.parameters),
        )
        new = [part for term, rest in law.rests for part in terms_of(rest, term.weight, term.origin)]
        new += terms_of(normaliser, law.family.events(law.variable), step.block[0])
        variables = {name: v for name, v in graph.variables.items() if name not in step.block}
        graph = replace(graph, variables=variables, terms=(*[t for t in graph.terms if t not in gone], *new))
    return writer.log_terms(graph.touching(graph.variables))
