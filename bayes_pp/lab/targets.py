"""What a textbook sampler walks on: a log-density of one flat vector, whatever the user started from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special, stats

from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.bridge.simulate import starting_point, tied_variables
from bayes_pp.graph.labels import axes_of, by_label
from bayes_pp.graph.rows_by_label import matched

BULK = (0.02, 0.98)  # the quantiles of a univariate target that a plot must show


@dataclass(frozen=True)
class LabTarget:
    """A density known up to a constant.

    A state is a float if there is one coordinate, and a vector otherwise. `axes` says which variables the
    coordinates make up, and how their elements are labelled.
    A discrete coordinate is read by rounding, so one sampler serves both kinds.
    """

    function: Callable[[Any], Any]
    axes: dict[str, list[pd.Index]]
    start: np.ndarray
    discrete: set[str] = field(default_factory=set)
    span: tuple[float, ...] = ()  # where most of a univariate target lies, if known: a plot must show it all

    def __call__(self, x: Any) -> float:
        """The log-density. A formula that gives NaN outside its support means "impossible"."""
        value = self.function(x)
        try:
            value = float(value)
        except TypeError:
            raise ValueError(f"The log-density must return one number; at {x} it gave {value!r}.") from None
        return -math.inf if math.isnan(value) else value

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(map(len, axes)) for name, axes in self.axes.items()}

    @property
    def labels(self) -> list[str]:
        """A name for each coordinate."""
        return [
            f"{name}{list(place)}" if shape else name
            for name, shape in self.shapes.items()
            for place in np.ndindex(shape)
        ]

    def variables(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Split states, whose last axis holds the coordinates, into the named variables."""
        parts = {}
        offset = 0
        for name, shape in self.shapes.items():
            part = x[..., offset : offset + math.prod(shape)].reshape(x.shape[:-1] + shape)
            parts[name] = np.rint(part).astype(int) if name in self.discrete else part
            offset += math.prod(shape)
        return parts

    def vector(self, given: Any, what: str, default: np.ndarray) -> np.ndarray:
        """Numbers for the coordinates, from a list or by name. `default` has those that are not named."""
        if isinstance(given, pd.Series) and given.index.isin(list(self.axes)).all():
            given = given.to_dict()
        if isinstance(given, pd.Series | xr.DataArray):
            [axes, *others] = self.axes.values()
            one_labelled_variable = axes and not others and not _names_coordinates(given, self.labels)
            given = by_label(given, axes if one_labelled_variable else [pd.Index(self.labels)], what)
        if not isinstance(given, Mapping):
            return np.array(given, dtype=float).ravel()
        if unknown := set(given) - set(self.axes):
            raise ValueError(f"{what} names {unknown.pop()!r}; the variables are {list(self.axes)}.")
        parts = np.split(default, np.cumsum([math.prod(shape) for shape in self.shapes.values()])[:-1])
        for k, (name, axes) in enumerate(self.axes.items()):
            if name in given:
                parts[k] = np.broadcast_to(
                    by_label(given[name], axes, f"{what} for {name!r}"), self.shapes[name]
                ).ravel()
        return np.concatenate(parts, dtype=float)

    def state(self, point: Any) -> Any:
        """A starting point, given as a number, a list or {name: value}, checked and made a state."""
        x = self.vector(point, "The start", self.start)
        if x.size != self.start.size:
            raise ValueError(f"The start has {x.size} numbers, and the target {self.start.size} coordinates.")
        state = x.item() if x.size == 1 else x
        if not math.isfinite(self(state)):
            raise ValueError(
                f"The log-density at the start {state} is not finite. Start at a possible value."
            )
        return state


def as_target(target: Any, start: Any = None, names: Sequence[str] | None = None) -> LabTarget:
    """From a PyMC model, a frozen SciPy distribution or a function that returns the log-density."""
    if isinstance(target, LabTarget):
        return target
    if isinstance(target, pm.model.core.BaseModel):
        return _of_model(target)
    if isinstance(start, pd.Series) and all(isinstance(label, str) for label in start.index):
        start = start.to_dict()
    if isinstance(start, Mapping):
        names = list(start) if names is None else names
        start = [start.get(name, 0.0) for name in names]
    if hasattr(target, "logpmf") or hasattr(target, "logpdf"):
        return _of_distribution(target, names)
    if not callable(target):
        raise ValueError(
            f"A target is a log-density function, a SciPy distribution or a model, not {target!r}."
        )
    if start is None:
        start = np.zeros(1 if names is None else len(names))
    start = np.array(start, dtype=float).ravel()
    return LabTarget(target, _scalars(names, start.size), start)


def _names_coordinates(given: pd.Series | xr.DataArray, labels: list[str]) -> bool:
    return isinstance(given, pd.Series) and bool(given.index.isin(labels).any())


def _scalars(names: Sequence[str] | None, count: int) -> dict[str, list[pd.Index]]:
    """The axes of a target whose coordinates are each a variable."""
    if names is None:
        names = ["x", "y"][:count] if count <= 2 else [f"x{i}" for i in range(count)]
    if len(set(names)) != count:
        raise ValueError(f"names must be {count} different names, one for each coordinate; got {names}.")
    return {name: [] for name in names}


def _of_distribution(distribution: Any, names: Sequence[str] | None) -> LabTarget:
    typical = distribution.median() if hasattr(distribution, "median") else distribution.rvs(random_state=0)
    start = np.array(typical, dtype=float).ravel()
    axes = _scalars(names, start.size)
    span = tuple(distribution.ppf(BULK)) if start.size == 1 and hasattr(distribution, "ppf") else ()
    if hasattr(distribution, "logpmf"):
        return LabTarget(lambda x: distribution.logpmf(np.rint(x)), axes, start, set(axes), span)
    return LabTarget(distribution.logpdf, axes, start, set(), span)


def _of_model(model: pm.Model) -> LabTarget:
    if not model.free_RVs:
        raise ValueError("The model has no free variable to sample.")
    graph = read_model(model)  # refuses what PyMC cannot evaluate, as every other function does
    if tied := tied_variables(model):
        raise ValueError(
            f"The elements of {tied[0]!r} are tied together, so a free step never lands on a possible value. "
            "Use bp.gibbs or pm.sample."
        )
    density = LogDensity(model)
    start = starting_point(model)

    def log_density(x: Any) -> float:
        try:
            return density(target.variables(np.atleast_1d(x)))
        except IndexError:  # a label stepped past the last category
            return -math.inf

    target = LabTarget(
        log_density,
        {name: axes_of(graph, name, value.shape) for name, value in start.items()},
        np.concatenate([value.ravel() for value in start.values()], dtype=float),
        {name for name in start if density.dtypes[name].kind != "f"},
    )
    return target


def normal_mixture(weights: ArrayLike, means: ArrayLike, sds: ArrayLike) -> Any:
    """A mixture of normals as a frozen SciPy distribution: a target whose exact answer is known."""
    columns = [weights, means, sds]
    if labelled := [column.index for column in columns if isinstance(column, pd.Series)]:
        columns = [matched(column, labelled[0], "The mixture's components") for column in columns]
    w, mu, sd = (np.atleast_1d(column).astype(float) for column in np.broadcast_arrays(*columns))
    if not (np.all(w >= 0) and w.sum() > 0 and np.all(sd > 0) and np.isfinite([w, mu, sd]).all()):
        raise ValueError("A mixture needs weights that are not negative, finite means and positive sds.")
    w, mu, sd = w[w > 0] / w.sum(), mu[w > 0], sd[w > 0]

    def z(x: Any) -> np.ndarray:
        return (np.asarray(x)[..., None] - mu) / sd

    class NormalMixture(stats.rv_continuous):
        def _logpdf(self, x: Any) -> Any:
            return np.logaddexp.reduce(np.log(w / sd / math.sqrt(2 * math.pi)) - z(x) ** 2 / 2, axis=-1)

        def _pdf(self, x: Any) -> Any:
            return np.exp(self._logpdf(x))

        def _cdf(self, x: Any) -> Any:
            return special.ndtr(z(x)) @ w

        def _stats(self) -> tuple[Any, ...]:
            return w @ mu, w @ (sd**2 + (mu - w @ mu) ** 2), None, None

    return NormalMixture(name="normal mixture")()


def two_modes(distance: float = 10.0) -> Any:
    """Two unit normals, this far apart. The left one holds 30% of the probability."""
    return normal_mixture([0.3, 0.7], [-distance / 2, distance / 2], 1)
