"""Write effects as location + scale × a standard variable, or the other way round.

The precision of centred effects holds 1 / scale², which swamps all else once the scale is tiny. In this form
it holds scale² instead, which vanishes harmlessly.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayes_pp.expr.algebra import exp, factors, log, mul
from bayes_pp.expr.nodes import Const, Expr, Ref
from bayes_pp.expr.rows import take
from bayes_pp.graph.factors import Graph, Transform, Variable
from bayes_pp.graph.terms import terms_of

from .transforms import free_coordinates

# The laws that have a location and a scale, with the names of those parameters.
LOCATION_AND_SCALE = {
    "normal": ("mu", "sigma"),
    "lognormal": ("mu", "sigma"),
    "t": ("mu", "sigma"),
    "cauchy": ("location", "scale"),
    "laplace": ("mu", "scale"),
}


def non_centred(graph: Graph, names: Collection[str] | None = None) -> Graph:
    """The same graph, in which the named variables, or else all normal ones, have standard coordinates.

    A variable stays as it is if it has no latent scale, or no such form.
    """
    if names is None:
        names = [name for name, factor in graph.factors.items() if factor.law == "normal"]
    variables = dict(graph.variables)
    for name in variables.keys() & names:
        if transform := standardising(graph, variables[name]):
            variables[name] = _with_transform(variables[name], transform)
    return replace(graph, variables=variables)


def standardising(graph: Graph, variable: Variable) -> Transform | None:
    """The variable as a function of a standard one, if its prior has a latent scale."""
    factor = graph.factors.get(variable.name)
    if factor is None or factor.law not in LOCATION_AND_SCALE:
        return None
    on_log_scale = factor.law == "lognormal"
    if not variable.ranges_over(0 if on_log_scale else -np.inf, np.inf):
        return None
    parameters = LOCATION_AND_SCALE[factor.law]
    location, scale = (factor.parameters[name].broadcast_to(variable.shape).expr for name in parameters)
    if not scale.variables or not location.variables | scale.variables <= graph.variables.keys():
        return None
    z = free_coordinates(variable.name, variable.shape)
    value = location + scale * z.elements
    log_slope = log(scale)
    unbounded = log(variable.elements) if on_log_scale else variable.elements
    if on_log_scale:
        log_slope += value
        value = exp(value)
    jacobian = terms_of(log_slope, variable.size, variable.name)
    return Transform(z, value, tuple(jacobian), (unbounded - location) / scale)


def locally_centred(graph: Graph) -> Graph | None:
    """The same graph with coordinates b = z × scale, wherever each element of z has a scale of its own.

    That is how shrinkage priors such as the horseshoe are written. None if there is no such variable.
    """
    changed = {}
    for name, z in graph.variables.items():
        if (scale := _local_scale(graph, z)) is not None:
            b = free_coordinates(name, z.shape)
            jacobian = tuple(terms_of(-log(scale), z.size, name))
            changed[name] = _with_transform(z, Transform(b, b.elements / scale, jacobian, z.elements * scale))
    parents = {name: variable for name, variable in graph.variables.items() if name not in changed}
    return replace(graph, variables=parents | changed) if changed else None


def _local_scale(graph: Graph, z: Variable) -> Expr | None:
    """The positive latent factors by which the other terms multiply each element, if these differ."""
    factor = graph.factors.get(z.name)
    if factor is None or factor.law != "normal" or z.size == 1 or not z.ranges_over(-np.inf, np.inf):
        return None
    for node in (node for term in graph.touching([z.name]) for node in term.expr.walk()):
        own = [x for x in factors(node) if isinstance(x, Ref) and x.name == z.name]
        if len(own) != 1 or not isinstance(own[0].index, Const):
            continue
        elements, rows = np.unique(own[0].index.values, return_index=True)
        scale = mul(*[x for x in factors(node) if x.variables and x.positive and z.name not in x.variables])
        local = any(graph.variables[name].size == z.size for name in scale.variables)
        if local and len(elements) == z.size:
            return take(scale, rows)
    return None


def _with_transform(variable: Variable, transform: Transform) -> Variable:
    return replace(variable, space="manifold", transform=lambda: transform, initial=None)
