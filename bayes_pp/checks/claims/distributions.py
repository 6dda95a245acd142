"""One face for the many ways of stating a distribution. Points are flat, and stacked along a first axis."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats

from bayes_pp.graph.factors import Variable

type Parameters = dict[str, np.ndarray]

# SciPy's multivariate families, each with its parameters.
_MULTIVARIATE = {
    "multivariate_normal": ("mean", "cov"),
    "multivariate_t": ("loc", "shape", "df"),
    "multinomial": ("n", "p"),
    "dirichlet": ("alpha",),
    "wishart": ("df", "scale"),
    "invwishart": ("df", "scale"),
}
_POINTS_LAST = ("dirichlet", "wishart", "invwishart")  # these want their points along the last axis

# SciPy's families of angles, each with the same distribution on a single turn.
PERIODIC = {"vonmises": stats.vonmises_line, "wrapcauchy": stats.wrapcauchy}


@dataclass(frozen=True, eq=False)
class ClaimedLaw(ABC):
    """`family` is SciPy's name where there is one, and then `rebuilt` takes other `parameters`."""

    family: str
    discrete: bool
    parameters: Parameters = field(default_factory=dict, kw_only=True)
    rebuilt: Callable[[Parameters], Any] | None = field(default=None, kw_only=True)

    @abstractmethod
    def log_density(self, points: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Elementwise(ClaimedLaw):
    """A distribution for each element. `quantile(p, upper)` has probability p beyond it on that side."""

    size: int
    log_each: Callable[[np.ndarray], np.ndarray]
    quantile: Callable[[np.ndarray, np.ndarray], np.ndarray]
    rough: bool = False  # whether the quantiles are only those of some draws

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.log_each(points).sum(axis=-1)

    def at(self, levels: Sequence[float] | np.ndarray) -> np.ndarray:
        """A row of quantiles for each level."""
        p = np.broadcast_to(np.asarray(levels, float)[:, None], (len(levels), self.size))
        return self.quantile(np.minimum(p, 1 - p), p > 0.5)

    def element(self, i: int) -> Elementwise:
        if self.rebuilt is not None and self.family not in ("table", *PERIODIC):
            return self.rebuilt({name: value[i : i + 1] for name, value in self.parameters.items()})
        middle = self.at([0.5])

        def log_each(x: np.ndarray) -> np.ndarray:
            return self.log_each(np.where(np.arange(self.size) == i, x, middle))[:, i : i + 1]

        def quantile(p: np.ndarray, upper: np.ndarray) -> np.ndarray:
            return self.quantile(p.repeat(self.size, 1), upper.repeat(self.size, 1))[:, i : i + 1]

        return Elementwise(self.family, self.discrete, 1, log_each, quantile)


@dataclass(frozen=True, eq=False)
class Multivariate(ClaimedLaw):
    """A distribution of vectors or matrices."""

    log_joint: Callable[[np.ndarray], np.ndarray]
    draws: Callable[[int, np.random.Generator], np.ndarray]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.log_joint(points)


def flattened(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A parameter with one entry for each element."""
    array = np.asarray(value, float)
    try:
        return np.broadcast_to(array.reshape(()) if array.size == 1 else array, shape).reshape(-1)
    except ValueError:
        raise ValueError(f"the distribution has shape {array.shape}, the variable {shape}") from None


def univariate(family: Any, parameters: Parameters) -> Elementwise:
    """One of SciPy's classic families, with flat parameters of equal length."""
    discrete = isinstance(family, stats.rv_discrete)
    log_density = family.logpmf if discrete else family.logpdf

    def quantile(p: np.ndarray, upper: np.ndarray) -> np.ndarray:
        result = np.empty(p.shape)
        for side, inverse in ((~upper, family.ppf), (upper, family.isf)):
            if side.any():
                chosen = {name: np.broadcast_to(value, p.shape)[side] for name, value in parameters.items()}
                result[side] = inverse(p[side], **chosen)
        return result

    return Elementwise(
        family.name,
        discrete,
        len(parameters["loc"]),
        lambda x: log_density(x, **parameters),
        quantile,
        parameters=parameters,
        rebuilt=lambda new: univariate(family, new),
    )


def on_one_turn(family: str, parameters: Parameters, variable: Variable) -> Elementwise:
    """A distribution of angles over the variable's range, if that is a full turn; otherwise over its own.

    SciPy repeats such a density along the whole line, or cuts the circle where the model does not.
    """
    single = PERIODIC[family]
    own = univariate(single, parameters)
    own_start, own_end = single.support(**parameters)
    turn = own_end - own_start
    start = np.where(np.isclose(variable.upper - variable.lower, turn), variable.lower, own_start)

    def wrapped(x: np.ndarray, first: np.ndarray) -> np.ndarray:
        return np.where((first <= x) & (x <= first + turn), x, first + (x - first) % turn)

    def log_each(x: np.ndarray) -> np.ndarray:
        return np.where(wrapped(x, start) == x, own.log_each(wrapped(x, own_start)), -np.inf)

    def quantile(p: np.ndarray, upper: np.ndarray) -> np.ndarray:
        level = (single.cdf(wrapped(start, own_start), **parameters) + np.where(upper, -p, p)) % 1
        return wrapped(own.quantile(level, np.zeros_like(upper)), start)

    return Elementwise(
        family,
        False,
        own.size,
        log_each,
        quantile,
        parameters=parameters,
        rebuilt=lambda new: on_one_turn(family, new, variable),
    )


def table(states: np.ndarray, probabilities: np.ndarray) -> Elementwise:
    """Finite distributions over rising `states`, with a row of probabilities for each element."""
    rows = np.arange(len(probabilities))
    last = len(states) - 1

    def log_each(x: np.ndarray) -> np.ndarray:
        k = np.searchsorted(states, x).clip(max=last)
        return np.where(states[k] == x, np.log(probabilities[rows, k]), -np.inf)

    def quantile(p: np.ndarray, upper: np.ndarray) -> np.ndarray:
        from_below = (probabilities.cumsum(axis=1) < p[..., None]).sum(axis=-1)
        from_above = (probabilities[:, ::-1].cumsum(axis=1) < p[..., None]).sum(axis=-1)
        return states[np.where(upper, last - from_above, from_below).clip(0, last)]

    return Elementwise(
        "table",
        True,
        len(rows),
        log_each,
        quantile,
        parameters={"p": probabilities},
        rebuilt=lambda new: table(states, new["p"]),
    )


def by_methods(source: Any, shape: tuple[int, ...]) -> Elementwise:
    """Anything with a density and quantiles, such as SciPy's newer classes or a marginal from `exact`."""
    discrete = getattr(source, "discrete", any("Discrete" in kind.__name__ for kind in type(source).__mro__))
    name = "pmf" if discrete else "pdf"
    log_density = getattr(source, f"log{name}", lambda x: np.log(getattr(source, name)(x)))
    inverse = getattr(source, "ppf", None) or source.icdf
    flattened(inverse(0.5), shape)  # refuses another shape

    def over_rows(function: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
        return np.asarray(function(x.reshape(-1, *shape)), float).reshape(x.shape)

    return Elementwise(
        type(source).__name__,
        bool(discrete),
        math.prod(shape),
        lambda x: over_rows(log_density, x),
        lambda p, upper: over_rows(inverse, np.where(upper, 1 - p, p)),
    )


def multivariate(frozen: Any, shape: tuple[int, ...]) -> Multivariate:
    """One of SciPy's multivariate distributions, for the whole variable or for each of its rows."""
    family = type(frozen).__name__.removesuffix("_frozen")
    discrete = hasattr(frozen, "logpmf")
    log_density = frozen.logpmf if discrete else frozen.logpdf
    event = np.shape(frozen.rvs(size=2, random_state=0))[1:]
    size = math.prod(shape)
    events = size // math.prod(event)
    if math.prod(event) != size and event != shape[len(shape) - len(event) :]:
        raise ValueError(f"the distribution has shape {event}, the variable {shape}")

    def of_events(values: np.ndarray) -> np.ndarray:
        try:
            each = log_density(np.moveaxis(values, 0, -1) if family in _POINTS_LAST else values)
            return np.reshape(each, (len(values), -1)).sum(axis=1)
        except ValueError:  # SciPy refuses a whole batch for one point outside the support
            if len(values) == 1:
                return np.array([-np.inf])
            return np.concatenate([of_events(half) for half in np.array_split(values, 2)])

    def rebuilt(new: Parameters) -> Multivariate:
        return multivariate(getattr(stats, family)(**{name: x[()] for name, x in new.items()}), shape)

    return Multivariate(
        family,
        discrete,
        lambda x: of_events(x.reshape(-1, *event)).reshape(len(x), -1).sum(axis=1),
        lambda count, rng: np.reshape(frozen.rvs(size=count * events, random_state=rng), (count, size)),
        parameters={name: np.asarray(getattr(frozen, name), float) for name in _MULTIVARIATE.get(family, ())},
        rebuilt=rebuilt if family in _MULTIVARIATE else None,
    )


def side_by_side(parts: Sequence[Any], width: int) -> ClaimedLaw:
    """Independent distributions for consecutive runs of `width` elements."""
    first = parts[0]
    if any((type(part), part.discrete) != (type(first), first.discrete) for part in parts):
        raise ValueError("the list mixes distributions of different kinds")
    spans = [(part, slice(k * width, (k + 1) * width)) for k, part in enumerate(parts)]
    one_family = first.rebuilt is not None and all(part.family == first.family for part in parts)

    def stacked() -> Parameters:
        return {name: np.stack([part.parameters[name] for part in parts]) for name in first.parameters}

    if isinstance(first, Elementwise):
        if one_family and first.rebuilt is not None and first.family != "table":
            return first.rebuilt({name: value.reshape(-1) for name, value in stacked().items()})
        return Elementwise(
            "list",
            first.discrete,
            width * len(parts),
            lambda x: np.hstack([part.log_each(x[:, span]) for part, span in spans]),
            lambda p, upper: np.hstack([part.quantile(p[:, span], upper[:, span]) for part, span in spans]),
        )

    def rebuilt(new: Parameters) -> ClaimedLaw:
        rows = [{name: value[k] for name, value in new.items()} for k in range(len(parts))]
        return side_by_side([part.rebuilt(row) for part, row in zip(parts, rows, strict=True)], width)

    joint = Multivariate(
        first.family,
        first.discrete,
        lambda x: np.sum([part.log_density(x[:, span]) for part, span in spans], axis=0),
        lambda count, rng: np.hstack([part.draws(count, rng) for part in parts]),
    )
    return replace(joint, parameters=stacked(), rebuilt=rebuilt) if one_family else joint
