"""The same graph with symbols in place of its data, so that the same algebra yields Σ y instead of 9."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm

from bayes_pp.bridge.reading.read import data_of
from bayes_pp.expr.algebra import apply, is_op, ref_like
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref
from bayes_pp.expr.rows import is_identity
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Factor, Graph
from bayes_pp.graph.laws import LAWS
from bayes_pp.graph.terms import Term, log_density, terms_of

from .data_symbols import Legend
from .notation import LARGEST_ARRAY

SAME_VALUE = 1e-6  # relative; the same formula with its data summed in another order differs by far less
SAME_AS_ZERO = 1e-9  # relative to the largest row
# Letters for a parameter whose data the model does not name.
_LETTERS = {"n": "nN", "sigma": "s", "mu": "m", "p": "pq", "a": "ac", "alpha": "a", "beta": "b"}


def legend_of(model: pm.Model, graph: Graph) -> Legend:
    named = {
        name: factor.value.constant
        for name, factor in graph.factors.items()
        if factor.value is not None and factor.value.constant is not None and factor.value.size
    }
    for name, values in data_of(model).items():
        if values.size > 1 and values.dtype.kind in "biuf":
            named[name] = values
    return Legend(named, model.named_vars)


def with_symbols(graph: Graph, legend: Legend, state: State) -> Graph:
    """Factors of a known law are read again; each keeps its terms unless the new ones agree at `state`."""
    by_origin: dict[str, list[Term]] = {name: [] for name in graph.factors}
    for term in graph.terms:
        by_origin.setdefault(term.origin, []).append(term)
    factors = dict(graph.factors)
    terms = []
    for name, own in by_origin.items():
        if name in factors and factors[name].parameters:
            with suppress(ValueError):  # the shapes of a partly observed vector
                factors[name], new = _read_again(factors[name], _Symbols(graph, legend, name))
                own = _if_same(new, own, graph, {**state, **legend.state})
        terms += own
    return replace(graph, terms=tuple(terms), factors=factors)


def _if_same(new: list[Term], old: list[Term], graph: Graph, state: State) -> list[Term]:
    """The new terms with the old requirements, if they give the same density; else the old terms."""
    requirements = [term for term in old if is_op(term.expr, "require")]
    densities = [term for term in old if term not in requirements]
    if not np.isclose(log_density(new, state), log_density(densities, state), rtol=SAME_VALUE).all():
        return old
    return [term for term in new + requirements if not term.expr.variables.isdisjoint(graph.variables)]


def _read_again(factor: Factor, symbols: "_Symbols") -> tuple[Factor, list[Term]]:
    assert factor.value is not None
    law = LAWS[factor.law]
    value = factor.value
    if factor.name in symbols.legend.named:
        value = Tensor(symbols.legend.named[factor.name].ref, value.shape)
    parameters = {}
    for name, parameter in factor.parameters.items():
        if law.event_ndim == 0 and factor.law != "categorical":
            parameter = parameter.broadcast_to(np.broadcast_shapes(value.shape, parameter.shape))
        if _is_array(factor) and parameter.constant is not None and parameter.size <= LARGEST_ARRAY:
            parameters[name] = parameter  # a small vector or matrix is written out
        elif name == "scale" and factor.law in ("gamma", "exponential"):
            parameters[name] = 1 / Tensor(symbols(parameter.expr**-1, "b"), parameter.shape)
        else:
            letters = _LETTERS.get(name, "c") if parameter.constant is not None else "xtwc"
            parameters[name] = Tensor(symbols(parameter.expr, letters), parameter.shape)
    density = law.density(value, *parameters.values())
    density = density.broadcast_to(
        np.broadcast_shapes(value.shape[: value.ndim - law.event_ndim], density.shape)
    )
    terms = terms_of(density.expr, density.size, factor.name)
    return replace(factor, value=value, parameters=parameters), terms


def _is_array(factor: Factor) -> bool:
    """Whether the parameters are whole vectors or matrices. A Dirichlet's are added to element by element."""
    return factor.law == "categorical" or (LAWS[factor.law].event_ndim > 0 and factor.law != "dirichlet")


class _Symbols:
    def __init__(self, graph: Graph, legend: Legend, origin: str) -> None:
        self.graph = graph
        self.legend = legend
        self.origin = origin
        self._done: dict[tuple[Expr, bool], Expr] = {}

    def __call__(self, expr: Expr, letters: Sequence[str], in_sum: bool = False) -> Expr:
        if (expr, in_sum) not in self._done:
            self._done[expr, in_sum] = self._anew(expr, letters, in_sum)
        return self._done[expr, in_sum]

    def _anew(self, expr: Expr, letters: Sequence[str], in_sum: bool) -> Expr:
        match expr:
            case Const() if expr.size == 0:
                return expr
            case Const() if expr.bounds[0] == expr.bounds[1]:
                return Const(expr.bounds[0])
            case Const():
                if found := self.legend.find(expr.values, multiples=True):
                    multiple, column = found
                    return multiple * column.ref
                return self.legend.column(expr.values, letters, f"data in {self.origin}").ref
            case Ref() if isinstance(expr.index, Const):
                if in_sum or expr.unknown.size == 1 or is_identity(expr.index, expr.unknown.size):
                    return expr
                dims = [dim for dim in self.graph.dims.get(expr.name, ()) if dim]
                meaning = f"the element of {expr.name} that each {self.origin} uses"
                names = [*dims, "g", "h"] if len(dims) == 1 else ["g", "h"]
                return ref_like(expr, self.legend.column(expr.index.values, names, meaning).ref)
            case Ref():
                return ref_like(expr, self(expr.index, "gh", in_sum))
            case Apply():
                return apply(expr.op, *[self(arg, letters, in_sum) for arg in expr.args])
            case Reduce():
                return Reduce(expr.op, self(expr.body, "XZ", True), expr.starts)
            case At():
                index = expr.index if isinstance(expr.index, Const) and in_sum else self(expr.index, "gh")
                return At(self(expr.source, letters), index)
        return expr


def agree(first: Expr, second: Expr, state: State) -> bool:
    """Whether two expressions have the same finite values at a state that also holds the data's symbols."""
    value = Evaluator(state)
    a, b = value(first), value(second)
    return bool(
        np.isfinite(a).all()
        and np.allclose(a, b, rtol=SAME_VALUE, atol=SAME_AS_ZERO * np.abs(a).max(initial=0))
    )
