"""New data as a repetition of the model's experiment: their likelihood multiplies the graph."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pymc as pm

from bayes_pp.bridge.refill import Readers, links_its_rows
from bayes_pp.display.names import named
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.tensors import Tensor, assemble
from bayes_pp.graph.factors import Factor, Graph, Variable, new_variable
from bayes_pp.graph.laws import LAWS
from bayes_pp.graph.terms import Term, terms_of

from .arrival import Arrival
from .batch import Batch


def require_repetition(model: pm.Model, readers: Readers, first: Batch, new: Batch, arrival: Arrival) -> None:
    """Raise ValueError unless the product of the batches is what one fit on all the data would be."""
    for name, variable in first.graph.variables.items():
        if new.graph.variables[name].shape != variable.shape:
            _refuse(f"they change the shape of `{name}`")
        if other_units := arrival.new_labels.keys() & set(first.graph.dims.get(name, ())):
            _refuse(f"`{name}` has no elements for their labels along {named(sorted(other_units))}")

    old_values = first.contents.values
    changed = {
        data.name
        for data in model.data_vars
        if data.name in old_values
        and not np.array_equal(old_values[data.name], new.contents.values[data.name])
    }
    for name, factor in new.graph.factors.items():
        # A Potential's data are new observations even if they equal the old ones; a prior's are settings.
        new_data = (
            changed | new.likelihoods | (arrival.values.keys() if factor.role == "potential" else set())
        )
        if factor.role != "likelihood" and (read := readers.reads.get(name, frozenset()) & new_data):
            _refuse(f"the {factor.role} `{name}` reads {named(sorted(read))}, and cannot be given more rows")

    for name in sorted(new.likelihoods):
        if links_its_rows(model, name, changed):
            _refuse(f"a row of `{name}` depends on other rows, and its number of rows is fixed")
        if fixed := new.graph.parents(name) - first.graph.variables.keys():
            _refuse(f"`{name}` depends on {named(sorted(fixed))}, which this posterior holds fixed")
        _require_same_units(first.graph.factors[name], new.graph.factors[name], first.graph)


def _require_same_units(old: Factor, new: Factor, graph: Graph) -> None:
    """With other covariates, a variable with an element for each row may be meant for the old rows only."""
    assert old.value is not None
    for key, parameter in new.parameters.items():
        read = [graph.variables[name] for name in sorted(parameter.expr.variables)]
        by_row = [v.name for v in read if v.size > 1 and v.shape == old.value.shape]
        if by_row and len(by_row) < len(read) and parameter.expr != old.parameters[key].expr:
            _refuse(f"{named(by_row)} has one element for each earlier row, and none for the new rows")


def _refuse(reason: str) -> NoReturn:
    raise ValueError(
        f"The new data cannot be added, because {reason}. Build the model on all the data instead."
    )


def combined(earlier: Graph, batches: Sequence[Batch]) -> Graph:
    """The graph of all but the last batch, times the likelihood of the last."""
    new, likelihoods = batches[-1].graph, batches[-1].likelihoods
    factors = {
        name: _stacked_factor(factor, new.factors[name])
        if name in likelihoods
        else replace(factor, normalised=factor.normalised and new.factors[name].normalised)
        for name, factor in earlier.factors.items()
    }
    return replace(
        earlier,
        variables={name: _within_both(v, new.variables[name]) for name, v in earlier.variables.items()},
        terms=_pooled([*earlier.terms, *[term for term in new.terms if term.origin in likelihoods]]),
        factors=factors,
        outputs={name: _output(name, batches, earlier) for name in earlier.outputs},
        observed_data={
            name: _joined([x, new.observed_data[name]], factors[name]) if name in likelihoods else x
            for name, x in earlier.observed_data.items()
        },
        constant_data={
            name: x
            for name, x in earlier.constant_data.items()
            if np.array_equal(x, new.constant_data[name])  # the others belong to one batch each
        },
    )


def _joined(parts: Sequence[np.ndarray], factor: Factor) -> np.ndarray:
    assert factor.value is not None
    return np.concatenate([np.ravel(part) for part in parts]).reshape(factor.value.shape)


def _output(name: str, batches: Sequence[Batch], earlier: Graph) -> Tensor:
    """A Deterministic that differs between the batches has the rows of them all."""
    first, *others = [batch.graph.outputs[name] for batch in batches]
    same = all(other.shape == first.shape and other.expr == first.expr for other in others)
    if same or not others[-1].expr.variables <= earlier.variables.keys():
        return first
    return _stacked([first, *others], name, event_ndim=0)


def _stacked(parts: Sequence[Tensor], name: str, event_ndim: int) -> Tensor:
    """One after another along the first axis, which a single value or event lacks."""
    ndim = max(event_ndim + 1, *[part.ndim for part in parts])
    shapes = [(1,) * (ndim - part.ndim) + part.shape for part in parts]
    if len({shape[1:] for shape in shapes}) > 1:
        _refuse(f"`{name}` would have rows of different shapes")
    return assemble([Tensor(t.expr, shape) for t, shape in zip(parts, shapes, strict=True)], np.concatenate)


def _stacked_factor(old: Factor, new: Factor) -> Factor:
    assert old.value is not None and new.value is not None
    law = LAWS.get(old.law)
    event_ndim = law.event_ndim if law else 0
    parameters = {}
    for key, ndim in zip(old.parameters, law.parameter_ndims if law else (), strict=False):
        parts = [_for_each_value(factor, key, event_ndim, ndim) for factor in (old, new)]
        parameters[key] = _stacked(parts, old.name, ndim)
    return replace(old, value=_stacked([old.value, new.value], old.name, event_ndim), parameters=parameters)


def _for_each_value(factor: Factor, key: str, event_ndim: int, parameter_ndim: int) -> Tensor:
    assert factor.value is not None
    parameter = factor.parameters[key]
    batch_shape = factor.value.shape[: factor.value.ndim - event_ndim]
    return parameter.broadcast_to(batch_shape + parameter.shape[parameter.ndim - parameter_ndim :])


def _within_both(old: Variable, new: Variable) -> Variable:
    lower = np.maximum(old.lower, new.lower)
    upper = np.minimum(old.upper, new.upper)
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
