"""What a textbook sampler walks on: a log-density of one flat vector, whatever the user started from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy import special, stats

from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.simulate import starting_point, tied_variables


@dataclass(frozen=True)
class Target:
    """A density known up to a constant.

    A state is a float if there is one coordinate, and a vector otherwise. `shapes` says which variables the
    coordinates make up. A discrete coordinate is read by rounding, so one sampler serves both kinds.
    """

    function: Callable[[Any], Any]
    shapes: dict[str, tuple[int, ...]]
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

    @property
    def labels(self) -> list[str]:
        """A name for each coordinate."""
        return [name + str(list(i) or "") for name, shape in self.shapes.items() for i in np.ndindex(shape)]

    def variables(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Split states, whose last axis holds the coordinates, into the named variables."""
        parts, offset = {}, 0
        for name, shape in self.shapes.items():
            part = x[..., offset : offset + math.prod(shape)].reshape(x.shape[:-1] + shape)
            parts[name] = np.rint(part).astype(int) if name in self.discrete else part
            offset += math.prod(shape)
        return parts

    def state(self, point: Any) -> Any:
        """A starting point, given as a number, a list or {name: value}, checked and made a state."""
        if isinstance(point, Mapping):
            if unknown := set(point) - set(self.shapes):
                raise ValueError(f"The start names {unknown.pop()!r}; the variables are {list(self.shapes)}.")
            values = {**self.variables(self.start), **point}
            point = np.concatenate([np.broadcast_to(values[n], s).ravel() for n, s in self.shapes.items()])
        x = np.array(point, dtype=float).ravel()
        if x.size != self.start.size:
            raise ValueError(f"The start has {x.size} numbers, and the target {self.start.size} coordinates.")
        state = x.item() if x.size == 1 else x
        if not math.isfinite(self(state)):
            raise ValueError(
                f"The log-density at the start {state} is not finite. Start at a possible value."
            )
        return state


def as_target(target: Any, start: Any = None, names: Sequence[str] | None = None) -> Target:
    """From a PyMC model, a frozen SciPy distribution or a function that returns the log-density."""
    if isinstance(target, Target):
        return target
    if isinstance(target, pm.model.core.BaseModel):
        return _of_model(target)
    if isinstance(start, Mapping):
        names = list(start) if names is None else names
        start = [start[name] for name in names]

    discrete = hasattr(target, "logpmf")
    if discrete or hasattr(target, "logpdf"):
        function = (lambda x: target.logpmf(np.rint(x))) if discrete else target.logpdf
        default = target.median() if hasattr(target, "median") else target.rvs(random_state=0)
    elif callable(target):
        function, default = target, np.zeros(len(names or "x")) if start is None else start
    else:
        raise ValueError(
            f"A target is a log-density function, a SciPy distribution or a model, not {target!r}."
        )

    default = np.array(default, dtype=float).ravel()
    size = default.size
    names = names or (["x", "y"][:size] if size <= 2 else [f"x{i}" for i in range(size)])
    if len(set(names)) != size:
        raise ValueError(f"names must be {size} different names, one for each coordinate; got {names}.")
    span = tuple(target.ppf([0.02, 0.98])) if size == 1 and hasattr(target, "ppf") else ()
    return Target(function, dict.fromkeys(names, ()), default, set(names) if discrete else set(), span)


def _of_model(model: pm.Model) -> Target:
    if not model.free_RVs:
        raise ValueError("The model has no free variable to sample.")
    if tied := tied_variables(model):
        raise ValueError(
            f"The elements of {tied[0]!r} are tied together, so a free step never lands on a possible value. "
            "Use bp.gibbs or pm.sample."
        )
    density, start = LogDensity(model), starting_point(model)

    def log_density(x: Any) -> float:
        try:
            return density(target.variables(np.atleast_1d(x)))
        except IndexError:  # a label stepped past the last category
            return -math.inf

    target = Target(
        log_density,
        {name: value.shape for name, value in start.items()},
        np.concatenate([value.ravel() for value in start.values()], dtype=float),
        {name for name in start if density.dtypes[name].kind != "f"},
    )
    return target


def normal_mixture(weights: ArrayLike, means: ArrayLike, sds: ArrayLike) -> Any:
    """A mixture of normals as a frozen SciPy distribution: a target whose exact answer is known."""
    w, mu, sd = (np.atleast_1d(a).astype(float) for a in np.broadcast_arrays(weights, means, sds))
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
