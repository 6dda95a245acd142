"""Add further observations to a graph, so that its posterior serves as their prior."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Graph, Term, Variable, new_variable, terms_of


def with_more_data(graph: Graph, model: pm.Model, data: Mapping[str, Any]) -> Graph:
    """The graph times the likelihood of new values of some observed variables."""
    observed = {name for name, factor in graph.factors.items() if factor.role == "likelihood"}
    if not isinstance(data, Mapping) or observed.isdisjoint(data):
        raise ValueError(
            f"update takes a dict with new values for an observed variable: one of {sorted(observed)}"
        )
    new = read_model(model, data)
    for name, variable in graph.variables.items():
        if name not in new.variables or new.variables[name].shape != variable.shape:
            raise ValueError(
                f"{name}: the new data change its shape, so the posterior cannot serve as its prior"
            )
    variables = {name: _within_both(v, new.variables[name]) for name, v in graph.variables.items()}
    factors = {
        name: new.factors[name]
        if name in data
        else replace(f, normalised=f.normalised and new.factors[name].normalised)
        for name, f in graph.factors.items()
    }
    terms = _pooled([*graph.terms, *[term for term in new.terms if term.origin in data]])
    return replace(graph, variables=variables, terms=terms, factors=factors)


def _within_both(old: Variable, new: Variable) -> Variable:
    lower, upper = np.maximum(old.lower, new.lower), np.minimum(old.upper, new.upper)
    if not (lower <= upper if old.discrete else lower < upper).all():
        raise ValueError(f"{old.name}: no value is allowed by both the earlier and the new data")
    both = new_variable(old.name, old.shape, lower, upper, old.discrete)
    return replace(old, lower=both.lower, upper=both.upper)


def _pooled(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Like terms become one, so that a long run of updates does not pile them up."""
    weights: dict[tuple[Expr, str], np.ndarray] = {}
    for term in terms:
        key = term.expr, term.origin
        weights[key] = weights[key] + term.weight if key in weights else term.weight
    return tuple(
        part for (expr, origin), weight in weights.items() for part in terms_of(expr, weight, origin)
    )
