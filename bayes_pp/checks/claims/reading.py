"""Read a claim: which variables it is given, and what distribution it states."""

import difflib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

from bayes_pp.bridge import standalone
from bayes_pp.bridge.reading.read import data_of
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.tensors import Tensor, tensor
from bayes_pp.graph.factors import Graph, Variable

from .laws import (
    Elementwise,
    Joint,
    Stated,
    by_methods,
    flattened,
    multivariate,
    side_by_side,
    table,
    univariate,
)

DRAWS_FOR_QUANTILES = 400

# PyMC's distributions that SciPy has too, and so have named parameters. The keys are those of `LAWS`.
_IN_SCIPY: dict[str, Callable[..., Any]] = {
    "normal": stats.norm,
    "halfnormal": stats.halfnorm,
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "t": stats.t,
    "cauchy": stats.cauchy,
    "laplace": stats.laplace,
    "uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "exponential": lambda scale: stats.expon(scale=scale),
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "invgamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "pareto": lambda shape, minimum: stats.pareto(shape, scale=minimum),
    "beta": stats.beta,
    "bernoulli": stats.bernoulli,
    "binomial": stats.binom,
    "beta_binomial": stats.betabinom,
    "negative_binomial": stats.nbinom,
    "geometric": stats.geom,
    "poisson": stats.poisson,
}
# The same for events of several numbers, with the number of axes that each parameter has for one event.
_JOINT_IN_SCIPY: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "dirichlet": (stats.dirichlet, (1,)),
    "multivariate_normal": (stats.multivariate_normal, (1, 2)),
    "wishart": (lambda nu, factor: stats.wishart(float(nu), factor @ factor.T), (0, 2)),
}


def stated(law: Any, shape: tuple[int, ...]) -> Stated:
    """A SciPy or PyMC distribution, or a list of them along the first axis, for a variable of this shape."""
    if isinstance(law, Stated):
        return law
    if isinstance(law, list | tuple) and shape and len(law) == shape[0]:
        return side_by_side([stated(part, shape[1:]) for part in law], math.prod(shape[1:]))
    if standalone.is_distribution(law):
        return _from_pymc(law, shape)
    family = getattr(law, "dist", law)
    if isinstance(family, stats.rv_discrete) and hasattr(family, "xk"):
        shift = law.support()[0] - family.xk[0]
        return table(family.xk + float(shift), np.tile(family.pk, (math.prod(shape), 1)))
    if isinstance(family, stats.rv_continuous | stats.rv_discrete):
        names = [name.strip() for name in (family.shapes or "").split(",") if name]
        defaults = {"loc": 0.0} if isinstance(family, stats.rv_discrete) else {"loc": 0.0, "scale": 1.0}
        if law is family and (names or family is getattr(stats, family.name, None)):
            raise ValueError(f"stats.{family.name} needs its parameters, as in stats.{family.name}(...)")
        typed = dict(zip([*names, *defaults], getattr(law, "args", ()), strict=False))
        given = defaults | typed | getattr(law, "kwds", {})
        return univariate(family, {name: flattened(given[name], shape) for name in [*names, *defaults]})
    if isinstance(law, stats.Normal):
        return stated(stats.norm(law.mu, law.sigma), shape)
    if hasattr(law, "ppf") or hasattr(law, "icdf"):
        return by_methods(law, shape)
    if hasattr(law, "rvs") and (hasattr(law, "logpdf") or hasattr(law, "logpmf")):
        return multivariate(law, shape)
    raise ValueError(
        "expected a distribution such as stats.beta(10, 17) or pm.Beta.dist(10, 17), a list with one for "
        f"each row, or a function that returns one; got {type(law).__name__}"
    )


def by_event(make: Callable[..., Any], parameters: list[np.ndarray], batch: tuple[int, ...]) -> Any:
    """Nested lists of distributions, for a family that SciPy does not broadcast."""
    if not batch:
        return make(*parameters)
    return [by_event(make, [value[k] for value in parameters], batch[1:]) for k in range(batch[0])]


def _from_pymc(rv: Any, shape: tuple[int, ...]) -> Stated:
    key, parameters = standalone.declared(rv) or ("", [])
    if key in _IN_SCIPY:
        return stated(_IN_SCIPY[key](*parameters), shape)
    if key == "categorical":
        states = parameters[0].shape[-1]
        rows = flattened(parameters[0], (*shape, states)).reshape(-1, states)
        return table(np.arange(float(states)), rows / rows.sum(axis=1, keepdims=True))
    if key in _JOINT_IN_SCIPY:
        make, axes = _JOINT_IN_SCIPY[key]
        batch = shape[: max(len(shape) - (2 if key == "wishart" else 1), 0)]
        shapes = [batch + value.shape[value.ndim - n :] for value, n in zip(parameters, axes, strict=True)]
        spread = [flattened(value, to).reshape(to) for value, to in zip(parameters, shapes, strict=True)]
        return stated(by_event(make, spread, batch), shape)

    draws, log_density = standalone.draws_and_density(rv, DRAWS_FOR_QUANTILES)
    name, discrete, own = (
        type(rv.owner.op).__name__.removesuffix("RV"),
        draws.dtype.kind != "f",
        draws.shape[1:],
    )
    if log_density(draws[:1]).shape[1:] != own:
        if own != shape:
            raise ValueError(f"the distribution has shape {own}, the variable {shape}")
        return Joint(
            name,
            discrete,
            lambda x: log_density(x.reshape(-1, *shape)).reshape(len(x), -1).sum(axis=1),
            lambda count, rng: draws[:count].reshape(count, -1).astype(float),
        )
    columns = flattened(np.arange(math.prod(own)).reshape(own), shape).astype(int)
    if 1 < math.prod(own) < len(columns):
        raise ValueError(f"give the distribution the variable's shape, with shape={shape}")
    ranked = np.sort(draws.reshape(len(draws), -1), axis=0).astype(float)
    return Elementwise(
        name,
        discrete,
        len(columns),
        lambda x: log_density(x.reshape(-1, *own)).reshape(x.shape),
        lambda p, upper: ranked[(np.where(upper, 1 - p, p) * (len(ranked) - 1)).round().astype(int), columns],
        rough=True,
    )


@dataclass(frozen=True, eq=False)
class Claim:
    """`arguments` are what the user's function takes; `given` the free variables that these depend on."""

    variable: Variable
    source: Any
    arguments: Mapping[str, Tensor]
    whole_numbers: frozenset[str]
    given: tuple[str, ...]

    @property
    def is_function(self) -> bool:
        return _is_function(self.source)

    @property
    def one_at_a_time(self) -> bool:
        """Whether each element is given the other elements."""
        return self.variable.name in self.arguments

    def values(self, state: State) -> dict[str, Any]:
        value, result = Evaluator(state), {}
        for name, argument in self.arguments.items():
            array = value.rows(argument.expr, argument.size).reshape(argument.shape)
            result[name] = array.astype(int if name in self.whole_numbers else float)[()]
        return result

    def at(self, state: State, source: Any = None) -> Stated:
        """The claimed distribution at a state; `source` stands in for the user's function."""
        law = (source or self.source)(**self.values(state)) if self.is_function else self.source
        return stated(law, self.variable.shape)


def _is_function(source: Any) -> bool:
    return callable(source) and not isinstance(source, stats.rv_continuous | stats.rv_discrete | type)


def _suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    listed = ", ".join(names[:12]) + (", …" if len(names) > 12 else "")
    return f"did you mean {close[0]!r}?" if close else f"the free variables are {listed or 'none'}"


def read_claim(model: pm.Model, graph: Graph, key: Any, source: Any) -> Claim:
    """Raises ValueError if the claim or its function names something that the model lacks."""
    name = getattr(key, "name", key)
    if name not in graph.variables:
        if name in graph.outputs:
            behind = ", ".join(sorted(graph.outputs[name].expr.variables)) or "a free variable"
            raise ValueError(f"{name} is a Deterministic: state the claim for {behind} instead")
        kind = "observed or data, so it has no posterior" if name in model.named_vars else "not in the model"
        raise ValueError(f"{name!r} is {kind}; {_suggestion(name, graph.variables)}")
    arguments, whole = dict[str, Tensor](), set(graph.integer_outputs)
    for parameter in inspect.signature(source).parameters.values() if _is_function(source) else ():
        wanted = parameter.name
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= {other: graph.outputs[other] for other in graph.variables if other != name}
        elif wanted in graph.outputs:
            arguments[wanted] = graph.outputs[wanted]
        elif parameter.default is not parameter.empty:
            continue
        elif wanted in model.named_vars and (data := _data(model, graph, wanted)) is not None:
            arguments[wanted] = data
            whole |= set() if model[wanted].dtype.startswith("float") else {wanted}
        else:
            raise ValueError(
                f"the claim for {name} takes {wanted!r}, which is not a variable of the model; "
                f"{_suggestion(wanted, graph.variables)}"
            )
    for argument, value in arguments.items():
        if name in value.expr.variables and (argument != name or value.size == 1):
            raise ValueError(f"the claim for {name} takes {argument}, which depends on {name} itself")
    read = frozenset().union(*[value.expr.variables for value in arguments.values()])
    given = tuple(other for other in graph.variables if other in read and other != name)
    return Claim(graph.variables[name], source, arguments, frozenset(whole), given)


def _data(model: pm.Model, graph: Graph, name: str) -> Tensor | None:
    if name in graph.factors:
        return graph.factors[name].value
    data = data_of(model)
    return tensor(data[name]) if name in data else None
