"""Tell a hierarchy's groups from its hyperparameters, and take the hyperprior away."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import is_op, mul
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.nodes import Const, Expr, Ref
from bayes_pp.expr.rows import substitution
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Graph


def _non_centred(graph: Graph) -> dict[str, Expr]:
    """Normal vectors that a likelihood's parameter multiplies by a latent scale, each with that scale."""
    parameters = [p for f in graph.factors.values() if f.role == "likelihood" for p in f.parameters.values()]
    products = [node for p in parameters for node in p.expr.walk() if is_op(node, "mul")]
    found = {}
    for product in products:
        scales = [part for part in product.children if part.variables and part.positive and part.size == 1]
        vectors = [part.name for part in product.children if isinstance(part, Ref) and part.unknown.size > 1]
        for name in vectors:
            if scales and graph.factors[name].law == "normal":
                found[name] = mul(*scales)
    return found


def with_effects(graph: Graph) -> Graph:
    """Adds scale × z as an output, to stand for non-centred groups that no Deterministic names."""
    effects = {
        f"scaled {name}": Tensor(scale * graph.variables[name].elements, graph.variables[name].shape)
        for name, scale in _non_centred(graph).items()
    }
    return replace(graph, outputs={**graph.outputs, **effects})


def without_predictions(graph: Graph) -> Graph:
    """Drops what hangs below the groups and affects nothing: missing data, and predictions."""
    if not any(t.expr.variables and graph.factors[t.origin].role != "prior" for t in graph.terms):
        return graph  # without data, everything would go
    while idle := [name for name in graph.removable() if graph.parents(name)]:
        graph = graph.without(idle)
    return graph


def find_hyperparameters(graph: Graph) -> list[str]:
    """Everything but the vectors whose prior is itself unknown; with no such vector, all but the largest."""
    scaled = _non_centred(graph).keys()
    groups = [name for name in graph.variables if name in scaled or graph.parents(name)]
    # Among equals the last one defined, which is nearest to the data.
    main = max(reversed(groups or list(graph.variables)), key=lambda name: graph.variables[name].size)
    others = [
        name for name in groups if name != main and graph.variables[name].size > 1 and _conjugate(graph, name)
    ]
    return [name for name in graph.variables if name != main and name not in others]


def _conjugate(graph: Graph, name: str) -> bool:
    try:
        conditional(graph, [name])
    except Declined:
        return False
    return True


def named_hyperparameters(graph: Graph, names: Sequence[str]) -> list[str]:
    """The free variables behind some names, with whatever lies above them in the hierarchy."""
    if unknown := [name for name in names if name not in graph.outputs]:
        raise ValueError(
            f"{unknown[0]!r} is not a free variable or Deterministic; there are {list(graph.outputs)}"
        )
    chosen = set().union(*[graph.outputs[name].expr.variables for name in names])
    while above := set(graph.parents(*chosen)):
        chosen |= above
    if chosen >= graph.variables.keys():
        raise ValueError("every variable is named as a hyperparameter, so no groups are left")
    return [name for name in graph.variables if name in chosen]


def without_hyperprior(graph: Graph, hyperparameters: Collection[str]) -> Graph:
    """A Potential that reads hyperparameters alone counts as part of their prior."""
    below = {t.origin for t in graph.terms if not t.expr.variables <= set(hyperparameters)}
    potentials = {f.name for f in graph.factors.values() if f.role == "potential"} - below
    terms = tuple(t for t in graph.terms if t.origin not in hyperparameters and t.origin not in potentials)
    read = frozenset().union(*[term.expr.variables for term in terms])
    variables = {
        name: v for name, v in graph.variables.items() if name in read or name not in hyperparameters
    }
    return replace(graph, variables=variables, terms=terms)


def with_values(graph: Graph, values: State) -> Graph:
    """`graph.given`, with the values also written into the statements' parameters."""
    write = substitution({name: Const(x) for name, x in values.items()})
    factors = {
        name: replace(f, parameters={k: Tensor(write(t.expr), t.shape) for k, t in f.parameters.items()})
        for name, f in graph.factors.items()
        if name not in values
    }
    outputs = {name: t for name, t in graph.outputs.items() if t.expr.variables <= graph.variables.keys()}
    return replace(replace(graph, outputs=outputs).given(values), factors=factors)
