"""One face for the many ways of stating a distribution. Points are flat, and stacked along a first axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats

type Parameters = dict[str, np.ndarray]

# SciPy's multivariate families, each with its parameters and whether it wants points along the last axis.
_JOINT = {
    "multivariate_normal": (("mean", "cov"), False),
    "multivariate_t": (("loc", "shape", "df"), False),
    "multinomial": (("n", "p"), False),
    "dirichlet": (("alpha",), True),
    "wishart": (("df", "scale"), True),
    "invwishart": (("df", "scale"), True),
}


@dataclass(frozen=True, eq=False)
class Stated:
    """`family` is SciPy's name where there is one, and then `rebuilt` takes other `parameters`."""

    family: str
    discrete: bool
    parameters: Parameters = field(default_factory=dict, kw_only=True)
    rebuilt: Callable[[Parameters], Any] | None = field(default=None, kw_only=True)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Elementwise(Stated):
    """A distribution for each element. `quantile(p, upper)` has probability p beyond it on that side."""

    size: int
    log_each: Callable[[np.ndarray], np.ndarray]
    quantile: Callable[[np.ndarray, np.ndarray], np.ndarray]
    rough: bool = False  # whether the quantiles are only those of some draws

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.log_each(points).sum(axis=-1)

    def at(self, levels: Sequence[float]) -> np.ndarray:
        """A row of quantiles for each level."""
        p = np.broadcast_to(np.asarray(levels, float)[:, None], (len(levels), self.size))
        return self.quantile(np.minimum(p, 1 - p), p > 0.5)

    def element(self, i: int) -> Elementwise:
        if self.rebuilt is not None and self.family != "table":
            return self.rebuilt({name: value[i : i + 1] for name, value in self.parameters.items()})
        middle = self.at([0.5])

        def log_each(x: np.ndarray) -> np.ndarray:
            return self.log_each(np.where(np.arange(self.size) == i, x, middle))[:, i : i + 1]

        def quantile(p: np.ndarray, upper: np.ndarray) -> np.ndarray:
            return self.quantile(p.repeat(self.size, 1), upper.repeat(self.size, 1))[:, i : i + 1]

        return Elementwise(self.family, self.discrete, 1, log_each, quantile)


@dataclass(frozen=True, eq=False)
class Joint(Stated):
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


def table(states: np.ndarray, probabilities: np.ndarray) -> Elementwise:
    """Finite distributions over rising `states`, with a row of probabilities for each element."""
    rows = np.arange(len(probabilities))

    def log_each(x: np.ndarray) -> np.ndarray:
        k = np.searchsorted(states, x).clip(max=len(states) - 1)
        return np.where(states[k] == x, np.log(probabilities[rows, k]), -np.inf)

    def quantile(p: np.ndarray, upper: np.ndarray) -> np.ndarray:
        from_below = (probabilities.cumsum(axis=1) < p[..., None]).sum(axis=-1)
        from_above = (probabilities[:, ::-1].cumsum(axis=1) < p[..., None]).sum(axis=-1)
        return states[np.where(upper, len(states) - 1 - from_above, from_below).clip(0, len(states) - 1)]

    return Elementwise(
        "table",
        True,
        len(rows),
        log_each,
        quantile,
        parameters={"p": probabilities},
        rebuilt=lambda new: table(states, new["p"]),
    )


def by_methods(law: Any, shape: tuple[int, ...]) -> Elementwise:
    """Anything with a density and quantiles, such as SciPy's newer classes or a marginal from `exact`."""
    discrete = getattr(law, "discrete", any("Discrete" in kind.__name__ for kind in type(law).__mro__))
    name = "pmf" if discrete else "pdf"
    log_density = getattr(law, f"log{name}", lambda x: np.log(getattr(law, name)(x)))
    inverse = getattr(law, "ppf", None) or law.icdf
    flattened(inverse(0.5), shape)

    def over_rows(function: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
        return np.asarray(function(x.reshape(-1, *shape)), float).reshape(x.shape)

    return Elementwise(
        type(law).__name__,
        bool(discrete),
        math.prod(shape),
        lambda x: over_rows(log_density, x),
        lambda p, upper: over_rows(inverse, np.where(upper, 1 - p, p)),
    )


def multivariate(law: Any, shape: tuple[int, ...]) -> Joint:
    """One of SciPy's multivariate distributions, for the whole variable or for each of its rows."""
    family = type(law).__name__.removesuffix("_frozen")
    names, points_last = _JOINT.get(family, ((), False))
    discrete = hasattr(law, "logpmf")
    method = law.logpmf if discrete else law.logpdf
    event = np.shape(law.rvs(size=2, random_state=0))[1:]
    size, width = math.prod(shape), math.prod(event)
    if width != size and event != shape[len(shape) - len(event) :]:
        raise ValueError(f"the distribution has shape {event}, the variable {shape}")

    def of_events(events: np.ndarray) -> np.ndarray:
        try:
            values = method(np.moveaxis(events, 0, -1) if points_last else events)
            return np.reshape(values, (len(events), -1)).sum(axis=1)
        except ValueError:  # SciPy refuses a whole batch for one point outside the support
            halves = np.array_split(events, 2)
            return np.concatenate([*map(of_events, halves)]) if len(events) > 1 else np.array([-np.inf])

    return Joint(
        family,
        discrete,
        lambda x: of_events(x.reshape(-1, *event)).reshape(len(x), -1).sum(axis=1),
        lambda count, rng: np.reshape(law.rvs(size=count * size // width, random_state=rng), (count, size)),
        parameters={name: np.asarray(getattr(law, name), float) for name in names},
        rebuilt=(
            lambda new: multivariate(getattr(stats, family)(**{n: x[()] for n, x in new.items()}), shape)
        )
        if names
        else None,
    )


def side_by_side(parts: Sequence[Stated], width: int) -> Stated:
    """Independent distributions for consecutive runs of `width` elements."""
    first = parts[0]
    if any((type(part), part.discrete) != (type(first), first.discrete) for part in parts):
        raise ValueError("the list mixes distributions of different kinds")
    spans = [(part, slice(k * width, (k + 1) * width)) for k, part in enumerate(parts)]
    alike = first.rebuilt is not None and all(part.family == first.family for part in parts)
    stacked = {name: np.stack([p.parameters[name] for p in parts]) for name in first.parameters if alike}

    if isinstance(first, Elementwise):
        if alike and first.rebuilt is not None and first.family != "table":
            return first.rebuilt({name: value.reshape(-1) for name, value in stacked.items()})
        each = [(part, span) for part, span in spans if isinstance(part, Elementwise)]
        return Elementwise(
            "list",
            first.discrete,
            width * len(parts),
            lambda x: np.hstack([part.log_each(x[:, span]) for part, span in each]),
            lambda p, upper: np.hstack([part.quantile(p[:, span], upper[:, span]) for part, span in each]),
        )

    def rebuilt(new: Parameters) -> Stated:
        rows = [{name: value[k] for name, value in new.items()} for k in range(len(parts))]
        return side_by_side([p.rebuilt(row) for p, row in zip(parts, rows, strict=True) if p.rebuilt], width)

    joint = Joint(
        first.family,
        first.discrete,
        lambda x: np.sum([part.log_density(x[:, span]) for part, span in spans], axis=0),
        lambda count, rng: np.hstack([part.draws(count, rng) for part in parts if isinstance(part, Joint)]),
    )
    return replace(joint, parameters=stacked, rebuilt=rebuilt) if alike else joint
