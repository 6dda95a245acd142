"""Write normal effects as mean + scale × standard normal.

The precision of centred effects holds 1 / scale², which swamps all else once the scale is tiny. In this form
it holds scale² instead, which vanishes harmlessly.
"""

from dataclasses import replace

from bayes_pp.expr.algebra import log
from bayes_pp.graph.factors import Graph, Transform, Variable, terms_of

from .transforms import free_coordinates


def non_centred(graph: Graph) -> Graph:
    """The same graph, in which each such variable has its standard normal as its free coordinates."""
    variables = {name: _non_centred(graph, variable) for name, variable in graph.variables.items()}
    return replace(graph, variables=variables)


def _non_centred(graph: Graph, variable: Variable) -> Variable:
    factor = graph.factors.get(variable.name)
    if factor is None or factor.law != "normal" or not variable.ranges_over(-float("inf"), float("inf")):
        return variable
    mean, scale = (factor.parameters[name].broadcast_to(variable.shape).expr for name in ("mu", "sigma"))
    if not scale.variables or not mean.variables | scale.variables <= graph.variables.keys():
        return variable
    z = free_coordinates(variable.name, variable.shape)
    jacobian = terms_of(log(scale), variable.size, variable.name)
    transform = Transform(z, mean + scale * z.elements, tuple(jacobian), (variable.elements - mean) / scale)
    return replace(variable, space="manifold", transform=lambda: transform, initial=None)
