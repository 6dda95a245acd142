"""The posterior and every full conditional, set out step by step."""

from dataclasses import dataclass

import numpy as np
import pymc as pm

from bayes_pp.bridge.bambi import as_pymc
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.normal.quadratic import quadratic_blocks
from bayes_pp.display.steps import Section

from .conditional import conditional_section
from .glossary import glossary
from .model import Writer
from .posterior import posterior_sections


@dataclass(frozen=True, repr=False)
class Derivation:
    """Prints as text, and shows itself as typeset mathematics in a notebook.

    Attributes:
        families: the family of each variable's full conditional, or None where it has no closed form.
        closed_form: whether the whole posterior has one.
    """

    sections: tuple[Section, ...]
    families: dict[str, str | None]
    closed_form: bool

    @property
    def latex(self) -> str:
        """Displayed equations to paste into a document that loads amsmath."""
        return "\n\n".join(f"\\[\n{section.latex()}\n\\]" for section in self.sections)

    def __repr__(self) -> str:
        return "\n\n".join(section.text() for section in self.sections)

    def _repr_latex_(self) -> str:
        return "\n\n".join(f"$\\displaystyle {section.latex()}$" for section in self.sections)


def derive(model: pm.Model) -> Derivation:
    """Derive the full conditional of each variable, and the posterior if it has a closed form.

    Each derivation goes from prior and likelihood to the kernel and the family that it belongs to, in the
    model's own names. Where there is no closed form, it gives the log-density and the reason.

    Example:
        >>> print(bp.derive(bp.coin_toss(heads=7, tosses=10)))
    """
    model = as_pymc(model)
    graph = read_model(model)
    if not graph.variables:
        raise ValueError("the model has no free variables, so there is nothing to derive")
    with np.errstate(all="ignore"):
        writer = Writer(model, graph)
        statements = {name: writer.statement(name) for name in graph.factors}
        blocks = [(name,) for name in graph.variables] + [b for b in quadratic_blocks(graph) if len(b) > 1]
        sections = []
        families: dict[str, str | None] = {}
        for block in blocks:
            section, law = conditional_section(writer, list(block))
            sections.append(section)
            if len(block) == 1:
                families[block[0]] = law.name if law else None
        posterior, closed_form = posterior_sections(writer)
        sections = [writer.model_section(statements), *sections, *posterior]
    return Derivation((glossary(sections), *sections), families, closed_form)
