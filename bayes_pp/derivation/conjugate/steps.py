"""The section for a conjugate conditional."""

import numpy as np

from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.derivation.model import Writer, argument, distributed
from bayes_pp.derivation.tables import MOST_PIECES, table
from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.display.steps import Section
from bayes_pp.graph.factors import Graph

from .factors import factor_kernel
from .parameters import Parameter
from .setting import Setting

LONGEST_ARGUMENT = 40  # characters; a longer value appears in the result under its symbol


def write_conjugate(law: Conjugate, section: Section, writer: Writer, graph: Graph) -> None:
    setting = Setting.of(writer, graph, law)
    family = law.family
    x = f.symbol(law.origin, () if family.event_ndim else setting.rows.letters)
    given = writer.conditioning(graph, law)
    if graph is writer.graph:
        _write_factors(setting, section)
    symbols = _parameter_symbols(setting)
    kernel = f.from_template(family.kernel, {"x": x, **symbols})
    section.add("kernel", f.proportional(writer.density(x, given), kernel))
    arguments = _write_parameters(setting, section, symbols)
    if law.origin in symbols:
        own = symbols[law.origin].text
        section.add(
            "", f"{own} is the {family.name}'s own {law.origin} parameter, not the unknown {law.origin}."
        )
    section.add("result", distributed(writer.given(x, given), f.call(family.name, *arguments)))
    if family.remark:
        section.add("", family.remark.replace("<x>", law.origin))
    if law.size > 1 and not family.event_ndim:
        section.add("", "independently for each element")
    if law.improper:
        section.add("", "These parameters are out of range: the posterior is improper.")
    elif not law.parents and not family.event_ndim:
        _write_summary(law, section, graph)


def _write_factors(setting: Setting, section: Section) -> None:
    origins = setting.origins
    for origin in origins[:MOST_PIECES]:
        section.add(setting.writer.role(origin, [setting.name]), factor_kernel(setting, origin))
    if len(origins) > MOST_PIECES:
        section.add("", f"and {len(origins) - MOST_PIECES:,} more factors")


def _parameter_symbols(setting: Setting) -> dict[str, Formula]:
    """Each parameter's name with a prime; one that has the variable's own name gets a letter instead."""
    symbols = {}
    for label in setting.law.family.parameter_names:
        if label == setting.law.origin:
            letter = f.symbol(setting.writer.legend.free_letter("bcdr"))
        else:
            letter = f.words(label.replace("_", " "))
        symbols[label] = f.fill("{}′", "{}'", letter)
    return symbols


def _write_parameters(setting: Setting, section: Section, symbols: dict[str, Formula]) -> list[Formula]:
    """Add an equation for each parameter, and give each as an argument of the result."""
    law = setting.law
    arguments = []
    for k, (label, symbol) in enumerate(symbols.items()):
        sides = Parameter(setting, k, list(symbols.values())).sides()
        by_entry = law.family.event_ndim == 1
        left = f.fill("{}[{}]", "{{}}_{{}}", symbol, *setting.rows.letters) if by_entry else symbol
        section.add("" if k else "where", f.chain(left, *sides))
        has_subscripts = law.family.event_ndim and law.parameters[k].size > 1 and law.parents
        brief = len(sides[-1].text) <= LONGEST_ARGUMENT and not has_subscripts
        arguments.append(argument(label, sides[-1]) if brief else symbol)
    return arguments


def _write_summary(law: Conjugate, section: Section, graph: Graph) -> None:
    parameters = law.notation({})
    frozen = law.family.distribution(*parameters.values())
    summary = {
        "mean": frozen.mean(),
        "sd": frozen.std(),
        "2.5%": frozen.ppf(0.025),
        "97.5%": frozen.ppf(0.975),
    }
    if law.size > 1:
        section.add("", *table(graph, law.names, parameters | summary))
    else:
        mean, sd, low, high = (f.number(np.reshape(x, ())).written.text for x in summary.values())
        section.add("", f"mean {mean}, sd {sd}, 95% interval {low} to {high}")
