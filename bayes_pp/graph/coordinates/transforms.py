"""Free coordinates for constrained variables."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from bayes_pp.expr.algebra import ZERO, apply, exp, log, where
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr, Unknown
from bayes_pp.expr.rows import elements
from bayes_pp.expr.tensors import Tensor, assemble
from bayes_pp.graph.factors import Graph, Transform, Variable, new_variable
from bayes_pp.graph.terms import terms_of

SUFFIX = "\0free"  # no name in a model holds a null character


def free_coordinates(of: str, shape: tuple[int, ...]) -> Variable:
    """An unbounded variable to stand for the one of that name."""
    return new_variable(of + SUFFIX, shape, np.array([-np.inf]), np.array([np.inf]), False)


def counts_transform(unknown: Unknown, shape: tuple[int, ...], total: Tensor) -> Callable[[], Transform]:
    """Counts with a given total: all but the last are free."""

    def transform() -> Transform:
        free = new_variable(
            unknown.name + SUFFIX, (*shape[:-1], shape[-1] - 1), np.zeros(1), np.array([unknown.high]), True
        )
        first = Tensor(free.elements, free.shape)
        last = total - first.sum()
        value = assemble([first, last[..., None]], lambda parts: np.concatenate(parts, axis=-1))
        terms = terms_of(apply("require", (last >= 0).expr), last.size, unknown.name)
        return Transform(free, value.expr, tuple(terms), Tensor(elements(unknown), shape)[..., :-1].expr)

    return transform


def transform_of(variable: Variable) -> Transform | None:
    """Unbounded coordinates for a variable, or None if it needs none."""
    if variable.transform is not None:
        return variable.transform()
    if variable.discrete or variable.ranges_over(-np.inf, np.inf):
        return None
    free = free_coordinates(variable.name, variable.shape)
    u = free.elements
    x = variable.elements
    has_lower = np.isfinite(variable.lower)
    has_upper = np.isfinite(variable.upper)
    lower = np.where(has_lower, variable.lower, 0.0)
    upper = np.where(has_upper, variable.upper, 0.0)

    # Each holds the value, the log-Jacobian and the inverse. Elements without bounds stay as they are.
    forms: tuple[Expr, ...] = (u, ZERO, x)

    def with_case(elements: np.ndarray, *own: Expr) -> tuple[Expr, ...]:
        return tuple(where(elements.astype(float), new, old) for new, old in zip(own, forms, strict=True))

    if (between := has_lower & has_upper).any():
        width = np.where(between, upper - lower, 1.0)
        log_slope = log(width) - apply("softplus", u) - apply("softplus", -u)
        forms = with_case(
            between, lower + width * apply("sigmoid", u), log_slope, log(x - lower) - log(upper - x)
        )
    if (above := has_lower & ~has_upper).any():
        forms = with_case(above, lower + exp(u), u, log(x - lower))
    if (below := has_upper & ~has_lower).any():
        forms = with_case(below, upper - exp(u), u, log(upper - x))
    value, log_jacobian, inverse = forms
    return Transform(free, value, tuple(terms_of(log_jacobian, variable.size, variable.name)), inverse)


def coordinates_at(transforms: Iterable[Transform], state: State) -> dict[str, np.ndarray]:
    """The free coordinates of a state, by their own names."""
    value = Evaluator(state)
    return {c.coordinates.name: value.rows(c.inverse, c.coordinates.size) for c in transforms}


def in_coordinates(graph: Graph, names: Iterable[str]) -> tuple[Graph, dict[str, Transform]]:
    """The same posterior with the named variables replaced by free coordinates, and the transforms used."""
    wanted = set(names)
    transforms = {
        name: transform
        for name, v in graph.variables.items()
        if name in wanted and (transform := transform_of(v))
    }
    if not transforms:
        return graph, transforms
    variables = [
        transforms[name].coordinates if name in transforms else v for name, v in graph.variables.items()
    ]
    jacobians = tuple(term for transform in transforms.values() for term in transform.log_jacobian)
    graph = replace(graph, terms=graph.terms + jacobians)
    values = {name: transform.value for name, transform in transforms.items()}
    graph = graph.substituted(values)
    while graph.touching(values):  # one variable's value may read another that is replaced too
        graph = graph.substituted(values)
    return replace(graph, variables={v.name: v for v in variables}), transforms
