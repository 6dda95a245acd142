"""What a conjugate family declares. Each file in `families/` defines one or more."""

import importlib
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable

from . import families
from .elements import ParameterArrays, ScalarLaw
from .statistics import Statistic

type Exprs = tuple[Expr, ...]


class Family(ABC):
    """An exponential family, with density ∝ base measure × exp(Σ total × statistic(x)).

    `draw` is compiled by Numba and returns NaN for improper parameters. For a family of scalars it is
    `draw(rng, *parameters) -> x`. For vectors or matrices it is `draw(rng, x, width, work, *parameters)`,
    where each array starts at the event's first entry and `work` has room for three events.
    """

    name: ClassVar[str]
    parameter_names: ClassVar[tuple[str, ...]]
    # LaTeX, with <x> for the variable and <name> for each parameter.
    kernel: ClassVar[str]
    # A sentence for derivations, with <x> for the variable, if the family's name is not a familiar one.
    remark: ClassVar[str] = ""
    # The statistics, each with its coefficient in the log of the base measure.
    statistics: ClassVar[Mapping[Statistic, float]]
    event_ndim: ClassVar[int] = 0
    # Whether this is the normal family, with the parameters (mean, precision).
    normal: ClassVar[bool] = False
    # For a family of scales: the statistic that multiplies the precision of the normals that it governs.
    precision_statistic: ClassVar[Statistic | None] = None
    draw: ClassVar[Callable[..., float]]

    @abstractmethod
    def supports(self, variable: Variable) -> bool: ...

    @abstractmethod
    def parameters(self, variable: Variable, /, *totals: Expr) -> Exprs:
        """The usual parameters, from each statistic's total for each element."""

    @abstractmethod
    def log_normaliser(self, variable: Variable, /, *parameters: Expr) -> Expr:
        """The log of the integral, with a row for each event."""

    @abstractmethod
    def distribution(self, *parameters: np.ndarray) -> Any:
        """The frozen SciPy distribution."""

    def must_be_positive(self, variable: Variable, /, *parameters: Expr) -> Exprs:
        """What has to be positive for the integral to exist."""
        return parameters

    def log_evidence(self, variable: Variable, prior: Exprs, posterior: Exprs, increments: Exprs) -> Expr:
        """The log of the ratio of normalisers, for a family to override where that difference cancels."""
        return self.log_normaliser(variable, *posterior) - self.log_normaliser(variable, *prior)

    def parameter_shapes(self, variable: Variable) -> tuple[tuple[int, ...], ...]:
        events = variable.shape[: len(variable.shape) - self.event_ndim]
        return tuple(events + variable.shape[len(variable.shape) - ndim :] for ndim in self.parameter_ndims)

    @property
    def parameter_ndims(self) -> tuple[int, ...]:
        """The number of axes that each parameter has for one event."""
        return (self.event_ndim,) * len(self.parameter_names)

    def events(self, variable: Variable) -> int:
        return math.prod(variable.shape[: len(variable.shape) - self.event_ndim])

    def centre(self, *parameters: Expr) -> tuple[Expr, Expr] | None:
        """A point and the log-density there, if the family is better collapsed by putting that point in."""
        return None

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], *parameters: np.ndarray) -> np.ndarray:
        """An array of independent draws in NumPy; the parameters broadcast over its first axis."""
        if not self.event_ndim:
            return self.distribution(*parameters).rvs(shape, random_state=rng)
        events = shape[: -self.event_ndim]
        spread = [
            np.broadcast_to(x, events + shape[len(shape) - ndim :])
            for x, ndim in zip(parameters, self.parameter_ndims, strict=True)
        ]
        draws = [self.distribution(*[x[i] for x in spread]).rvs(random_state=rng) for i in np.ndindex(events)]
        return np.reshape(draws, shape)

    @cached_property
    def element_law(self) -> ScalarLaw | None:
        """The law of one element. A family of vectors or matrices has none unless it declares one."""
        return None if self.event_ndim else ScalarLaw(self.name, self.distribution)

    def element_parameters(self, *parameters: np.ndarray) -> ParameterArrays:
        """The parameters of `element_law` for each entry of a vector or matrix."""
        return parameters

    def power_law(self, exponent: float) -> ScalarLaw | None:
        """The law of an element to that power, in the family's own parameters, if it is known."""
        return self.element_law if exponent == 1 else None

    def student(self, *parameters: np.ndarray) -> ParameterArrays:
        """For a family with a `precision_statistic`: a normal averaged over it is Student's t.

        Gives the degrees of freedom, and the value of the scale at which the normal's sd is the t's scale.
        """
        raise NotImplementedError


@cache
def all_families() -> tuple[Family, ...]:
    modules = [
        importlib.import_module(f"{families.__name__}.{m.name}")
        for m in pkgutil.iter_modules(families.__path__)
    ]
    kinds = [
        kind
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Family) and kind.__module__ == module.__name__
    ]
    return tuple(kind() for kind in kinds if not kind.__name__.startswith("_"))
