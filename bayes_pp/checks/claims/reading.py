"""Read a claim: which variables it is given, and what distribution it states."""

import difflib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

from bayes_pp.bridge import standalone
from bayes_pp.bridge.reading.read import data_of
from bayes_pp.checks.labelled import frozen_by_label
from bayes_pp.display.names import named
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.tensors import Tensor, tensor
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.labels import axes_of, by_label
from bayes_pp.graph.laws import LAWS

from .distributions import (
    PERIODIC,
    ClaimedLaw,
    Elementwise,
    Multivariate,
    by_methods,
    flattened,
    multivariate,
    on_one_turn,
    side_by_side,
    table,
    univariate,
)

DRAWS_FOR_QUANTILES = 400  # of a PyMC distribution that SciPy lacks


@dataclass(frozen=True, eq=False)
class Claim:
    """What the user says of a variable.

    Attributes:
        source: the distribution or function, as the user gave it.
        axes: the variable's labels.
        arguments: what the function takes, with the names of those that are `whole_numbers`.
        given: the free variables that the arguments depend on.
    """

    variable: Variable
    source: Any
    axes: Sequence[pd.Index]
    arguments: Mapping[str, Tensor]
    whole_numbers: frozenset[str]
    given: tuple[str, ...]

    @property
    def one_at_a_time(self) -> bool:
        """Whether each element is given the other elements."""
        return self.variable.name in self.arguments

    def values(self, state: State) -> dict[str, Any]:
        """The function's arguments at a state."""
        value = Evaluator(state)
        result = {}
        for name, argument in self.arguments.items():
            array = value.rows(argument.expr, argument.size).reshape(argument.shape)
            result[name] = array.astype(int if name in self.whole_numbers else float)[()]
        return result

    def at(self, state: State) -> ClaimedLaw:
        """The claimed distribution at a state."""
        source = self.source(**self.values(state)) if _is_function(self.source) else self.source
        stated = distribution(_in_model_order(source, self.axes), self.variable.shape)
        if stated.family in PERIODIC:
            return on_one_turn(stated.family, stated.parameters, self.variable)
        return stated


def _is_function(source: Any) -> bool:
    return callable(source) and not isinstance(source, stats.rv_continuous | stats.rv_discrete | type)


def _in_model_order(source: Any, axes: Sequence[pd.Index]) -> Any:
    """Labelled parameters, or distributions for labelled rows, matched to the variable's own labels."""
    if isinstance(source, Mapping) and axes:
        source = pd.Series(source)
    if isinstance(source, pd.Series) and axes:
        source = list(by_label(source, axes[:1], "its rows"))
    if isinstance(source, list | tuple):
        return [_in_model_order(row, axes[1:]) for row in source]
    return frozen_by_label(source, axes, "its parameters")


def distribution(source: Any, shape: tuple[int, ...]) -> ClaimedLaw:
    """A SciPy or PyMC distribution, or a list of them along the first axis, for a variable of this shape."""
    if isinstance(source, list | tuple) and shape and len(source) == shape[0]:
        return side_by_side([distribution(row, shape[1:]) for row in source], math.prod(shape[1:]))
    if standalone.is_distribution(source):
        return _from_pymc(source, shape)
    family = getattr(source, "dist", source)
    if isinstance(family, stats.rv_discrete) and hasattr(family, "xk"):
        shift = source.support()[0] - family.xk[0]
        return table(family.xk + float(shift), np.tile(family.pk, (math.prod(shape), 1)))
    if isinstance(family, stats.rv_continuous | stats.rv_discrete):
        return _from_classic_family(source, family, shape)
    if isinstance(source, stats.Normal):
        return distribution(stats.norm(source.mu, source.sigma), shape)
    if hasattr(source, "ppf") or hasattr(source, "icdf"):
        return by_methods(source, shape)
    if hasattr(source, "rvs") and (hasattr(source, "logpdf") or hasattr(source, "logpmf")):
        return multivariate(source, shape)
    raise ValueError(
        "expected a distribution such as stats.beta(10, 17) or pm.Beta.dist(10, 17), a list with one for "
        f"each row, or a function that returns one; got {type(source).__name__}"
    )


def _from_classic_family(frozen: Any, family: Any, shape: tuple[int, ...]) -> Elementwise:
    names = [name.strip() for name in (family.shapes or "").split(",") if name]
    defaults = {"loc": 0.0} if isinstance(family, stats.rv_discrete) else {"loc": 0.0, "scale": 1.0}
    # A user's own subclass without parameters needs no freezing.
    if frozen is family and (names or family is getattr(stats, family.name, None)):
        raise ValueError(f"stats.{family.name} needs its parameters, as in stats.{family.name}(...)")
    positional = dict(zip([*names, *defaults], getattr(frozen, "args", ()), strict=False))
    given = defaults | positional | getattr(frozen, "kwds", {})
    return univariate(family, {name: flattened(given[name], shape) for name in [*names, *defaults]})


def by_event(make: Callable[..., Any], parameters: list[np.ndarray], batch: tuple[int, ...]) -> Any:
    """Nested lists of distributions, for a family that SciPy does not broadcast."""
    if not batch:
        return make(*parameters)
    return [by_event(make, [value[k] for value in parameters], batch[1:]) for k in range(batch[0])]


def _from_pymc(rv: Any, shape: tuple[int, ...]) -> ClaimedLaw:
    """As SciPy's distribution if there is one, so that its parameters have names and can be corrected."""
    key, parameters = standalone.declared(rv) or ("", [])
    if key == "categorical":
        states = parameters[0].shape[-1]
        rows = flattened(parameters[0], (*shape, states)).reshape(-1, states)
        return table(np.arange(float(states)), rows / rows.sum(axis=1, keepdims=True))
    law = LAWS.get(key)
    if law is None or law.scipy is None:
        return _from_pymc_density(rv, shape)
    if law.event_ndim == 0:
        return distribution(law.scipy(*parameters), shape)
    batch = shape[: max(len(shape) - law.event_ndim, 0)]
    for_each_event = []
    for value, ndim in zip(parameters, law.parameter_ndims, strict=True):
        full_shape = batch + value.shape[value.ndim - ndim :]
        for_each_event.append(flattened(value, full_shape).reshape(full_shape))
    return distribution(by_event(law.scipy, for_each_event, batch), shape)


def _from_pymc_density(rv: Any, shape: tuple[int, ...]) -> ClaimedLaw:
    draws, log_density = standalone.draws_and_density(rv, DRAWS_FOR_QUANTILES)
    discrete = draws.dtype.kind != "f"
    own_shape = draws.shape[1:]
    if log_density(draws[:1]).shape[1:] != own_shape:  # one density for several elements
        if own_shape != shape:
            raise ValueError(f"the distribution has shape {own_shape}, the variable {shape}")
        return Multivariate(
            "pymc",
            discrete,
            lambda x: log_density(x.reshape(-1, *shape)).reshape(len(x), -1).sum(axis=1),
            lambda count, rng: draws[:count].reshape(count, -1).astype(float),
        )
    own_size = math.prod(own_shape)
    columns = flattened(np.arange(own_size).reshape(own_shape), shape).astype(int)
    if 1 < own_size < len(columns):
        raise ValueError(f"give the distribution the variable's shape, with shape={shape}")
    ranked = np.sort(draws.reshape(len(draws), -1), axis=0).astype(float)

    def quantile(p: np.ndarray, upper: np.ndarray) -> np.ndarray:
        ranks = np.where(upper, 1 - p, p) * (len(ranked) - 1)
        return ranked[ranks.round().astype(int), columns]

    def log_each(x: np.ndarray) -> np.ndarray:
        return log_density(x.reshape(-1, *own_shape)).reshape(x.shape)

    return Elementwise("pymc", discrete, len(columns), log_each, quantile, rough=True)


def read_claim(model: pm.Model, graph: Graph, key: Any, source: Any) -> Claim:
    """Raises ValueError if the claim or its function names something that the model lacks."""
    name = getattr(key, "name", key)
    _require_free_variable(model, graph, name)
    variable = graph.variables[name]
    arguments = _arguments(model, graph, name, source) if _is_function(source) else {}
    for argument, value in arguments.items():
        if name in value.expr.variables and (argument != name or value.size == 1):
            raise ValueError(f"the claim for {name} takes {argument}, which depends on {name} itself")
    whole_data = [n for n in arguments if n not in graph.outputs and not model[n].dtype.startswith("float")]
    read = frozenset().union(*[value.expr.variables for value in arguments.values()])
    return Claim(
        variable=variable,
        source=source,
        axes=axes_of(graph, name, variable.shape),
        arguments=arguments,
        whole_numbers=graph.integer_outputs.union(whole_data),
        given=tuple(other for other in graph.variables if other in read and other != name),
    )


def _require_free_variable(model: pm.Model, graph: Graph, name: str) -> None:
    if name in graph.variables:
        return
    if name in graph.outputs:
        behind = ", ".join(sorted(graph.outputs[name].expr.variables)) or "a free variable"
        raise ValueError(f"{name} is a Deterministic: state the claim for {behind} instead")
    kind = "observed or data, so it has no posterior" if name in model.named_vars else "not in the model"
    raise ValueError(f"{name!r} is {kind}; {_suggestion(name, graph.variables)}")


def _arguments(model: pm.Model, graph: Graph, name: str, function: Callable[..., Any]) -> dict[str, Tensor]:
    """What each of the function's parameters stands for in the model."""
    arguments: dict[str, Tensor] = {}
    for parameter in inspect.signature(function).parameters.values():
        wanted = parameter.name
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= {other: graph.outputs[other] for other in graph.variables if other != name}
        elif wanted in graph.outputs:
            arguments[wanted] = graph.outputs[wanted]
        elif parameter.default is not parameter.empty:
            continue
        elif (data := _data(model, graph, wanted)) is not None:
            arguments[wanted] = data
        else:
            raise ValueError(
                f"the claim for {name} takes {wanted!r}, which is not a variable of the model; "
                f"{_suggestion(wanted, graph.variables)}"
            )
    return arguments


def _data(model: pm.Model, graph: Graph, name: str) -> Tensor | None:
    if name in graph.factors:
        return graph.factors[name].value
    data = data_of(model)
    return tensor(data[name]) if name in data else None


def _suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if close := difflib.get_close_matches(str(name), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"the free variables are {named(names) or 'none'}"
