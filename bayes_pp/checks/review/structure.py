"""Findings that need no posterior: shapes, casts and unused variables."""

from collections.abc import Iterator

import pymc as pm

from bayes_pp.bridge.mistakes import PlainGraphs
from bayes_pp.display.names import named
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.finding import Finding


def plain_graphs(model: pm.Model, graph: Graph) -> PlainGraphs:
    return PlainGraphs(model, {name: f.value.shape for name, f in graph.factors.items() if f.value})


def broadcast_findings(graph: Graph, plain: PlainGraphs) -> Iterator[Finding]:
    for name, rows in plain.pairings():
        yield Finding(
            "broadcast",
            "error",
            (name, *graph.parents(name)),
            f"`{name}` combines a column of shape ({rows}, 1) with a vector of shape ({rows},). That pairs "
            f"every row with every other, so it has {rows**2:,} terms in place of {rows:,}.",
            'Flatten the column with .ravel(), or take df["name"] in place of df[["name"]].',
        )


def cast_findings(plain: PlainGraphs) -> Iterator[Finding]:
    for name, variables, example in dict.fromkeys(plain.truncations()):
        if variables:
            message = (
                f"`{name}` casts a value that comes from {named(variables)} to an integer, which drops its "
                "fraction. The density then moves in steps, and has no slope for NUTS to follow."
            )
            advice = "Keep the value as a float. If it is meant to be whole, give it a discrete prior."
        else:
            message = f"`{name}` casts data to integers that cannot hold them, such as {example:g}."
            advice = "Keep the data as floats, or round them yourself if that is what you mean."
        yield Finding("support", "warning", (*variables, name), message, advice)


def unused_variables(graph: Graph) -> list[str]:
    """The free variables that reach no data, Potential or Deterministic; none if the model has no data."""
    ends = [name for name, factor in graph.factors.items() if factor.role != "prior" or factor.imputed]
    if not ends:
        return []
    recorded = [
        tensor.expr.variables for name, tensor in graph.outputs.items() if name not in graph.variables
    ]
    used = set(ends).union(*recorded)
    while parents := graph.parents(*used):
        used.update(parents)
    return [name for name, variable in graph.variables.items() if variable.size and name not in used]


def unused_findings(graph: Graph) -> Iterator[Finding]:
    for name in unused_variables(graph):
        yield Finding(
            "unused",
            "warning",
            (name,),
            f"`{name}` reaches no data, Potential or Deterministic, so it has no part in the fit.",
            "If it belongs in a formula, it was left out there, or only zeros multiply it. If it is an "
            "outcome, it lacks `observed=`. Otherwise remove it.",
        )
