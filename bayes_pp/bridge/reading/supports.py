"""Where a variable lives: the bounds of its distribution and of its transform."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.transforms import _default_transform

from bayes_pp.bridge.reading.rules.base import is_float
from bayes_pp.expr.nodes import Unknown
from bayes_pp.expr.rows import elements
from bayes_pp.expr.tensors import Array, Shape, Tensor, tensor
from bayes_pp.graph.coordinates.transforms import free_coordinates
from bayes_pp.graph.factors import Transform
from bayes_pp.graph.laws import Space
from bayes_pp.graph.terms import terms_of

from .distributions import Distribution
from .translate import Translator

_FIXED_BOUNDS = {
    "log": (0.0, math.inf),
    "log_exp_m1": (0.0, math.inf),
    "logodds": (0.0, 1.0),
    "circular": (-math.pi, math.pi),
}


@dataclass(frozen=True)
class Support:
    """The values that a variable may take.

    Attributes:
        lower, upper: bounds, all of which hold. They may depend on other variables.
        order: 1 if the last axis must rise, −1 if it must fall, and otherwise 0.
        space: how else the elements are constrained jointly, if they are.
        pymc_transform: gives free coordinates in that space.
    """

    lower: tuple[Tensor, ...] = ()
    upper: tuple[Tensor, ...] = ()
    order: int = 0
    space: Space | None = None
    pymc_transform: Any = None

    @classmethod
    def of_law(cls, distribution: Distribution) -> Support:
        """The bounds that our law gives the distribution, if it has one."""
        if distribution.law is None:
            return cls()
        return cls().bounded(*distribution.law.support(*distribution.parameters.values()))

    @classmethod
    def of(cls, distribution: Distribution, translate: Translator) -> Support:
        """By our law, or else by the transform that PyMC gives the distribution by default."""
        rv, law = distribution.rv, distribution.law
        if law is not None:
            transform = _default_transform(rv.owner.op, rv) if law.space else None
            return replace(cls.of_law(distribution), space=law.space, pymc_transform=transform)
        default = _default_transform(rv.owner.op, rv) if is_float(rv) else None
        return cls() if default is None else cls().constrained(default, rv.owner, translate)

    def bounded(self, lower: Array | None, upper: Array | None) -> Support:
        return replace(
            self,
            lower=self.lower if lower is None else (*self.lower, tensor(lower)),
            upper=self.upper if upper is None else (*self.upper, tensor(upper)),
        )

    def fixed(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """The bounds that hold whatever the other variables are."""
        lower = reduce(np.maximum, [_extreme(bound, shape, 0) for bound in self.lower], np.array([-np.inf]))
        upper = reduce(np.minimum, [_extreme(bound, shape, 1) for bound in self.upper], np.array([np.inf]))
        return lower, upper

    def conditions(self, x: Tensor) -> list[Tensor]:
        """What remains to hold besides the fixed bounds."""
        conditions = [bound <= x for bound in self.lower if bound.constant is None]
        conditions += [x <= bound for bound in self.upper if bound.constant is None]
        if self.order:
            conditions.append(self.order * x[..., :-1] <= self.order * x[..., 1:])
        return conditions

    def all_conditions(self, x: Tensor) -> list[Tensor]:
        """Every finite bound as a condition."""
        conditions = [bound <= x for bound in self.lower if bound.expr.bounds[1] > -math.inf]
        return conditions + [x <= bound for bound in self.upper if bound.expr.bounds[0] < math.inf]

    def narrower_than(self, natural: Support, shape: Shape) -> bool:
        """Whether a transform has cut off part of the natural support, from which this one was made."""
        lower, upper = self.fixed(shape)
        natural_lower, natural_upper = natural.fixed(shape)
        old = {bound.expr for bound in natural.lower + natural.upper}
        moving = any(x.expr.variables and x.expr not in old for x in self.lower + self.upper)
        cut = (lower > natural_lower).any() or (upper < natural_upper).any()
        return bool(self.order or self.space != natural.space or moving or cut)

    def constrained(self, transform: Any, node: Any, translate: Translator) -> Support:
        """The part of the support that is in the range of a transform."""
        first, *later = getattr(transform, "transform_list", [transform])
        name = getattr(first, "name", None) if type(first).__module__.startswith("pymc.") else None
        on_manifold = replace(self, space="manifold", pymc_transform=transform)
        if name == "interval":
            ends = first.args_fn(*node.inputs) if hasattr(first, "args_fn") else (first.lower, first.upper)
            bounds = [None if end is None else translate(_plain(end)) for end in ends]
            return (on_manifold if later else self).bounded(*bounds)
        if name in _FIXED_BOUNDS:
            if len(later) == 1 and isinstance(later[0], transforms.Ordered) and not later[0].positive:
                return replace(self, order=_direction(later[0])).bounded(*_FIXED_BOUNDS[name])
            return (on_manifold if later else self).bounded(*_FIXED_BOUNDS[name])
        if later:
            return on_manifold
        if name == "ordered":
            return replace(self, order=_direction(first)).bounded(0.0 if first.positive else None, None)
        if name == "simplex":
            return replace(self, space="simplex", pymc_transform=transforms.simplex).bounded(0.0, 1.0)
        return replace(on_manifold, space="definite") if name == "cholesky-cov" else on_manifold


def _direction(ordered: Any) -> int:
    return 1 if ordered.ascending else -1


def _plain(value: Any) -> Any:
    return value if hasattr(value, "owner") else pt.as_tensor(np.asarray(value, dtype=float))


def _extreme(bound: Tensor, shape: Shape, side: int) -> np.ndarray:
    if bound.constant is None or bound.expr.size == 1:
        return np.array([bound.expr.bounds[side]])
    return np.broadcast_to(bound.constant, shape).reshape(-1)


def manifold_transform(
    unknown: Unknown, rv: Any, shape: Shape, pymc_transform: Any, translate: Translator
) -> Callable[[], Transform]:
    """Coordinates on a manifold, as PyMC defines them. They are read when they are first needed."""

    @cache
    def read() -> Transform:
        inputs = rv.owner.inputs
        x = translate.stand_in(rv, Tensor(elements(unknown), shape))
        forward = pymc_transform.forward(x, *inputs)
        inverse = translate(forward)
        free = free_coordinates(unknown.name, inverse.shape)
        u = translate.stand_in(forward, Tensor(free.elements, free.shape))
        jacobian = translate(pymc_transform.log_jac_det(u, *inputs))
        terms = terms_of(jacobian.expr, jacobian.size, unknown.name)
        return Transform(
            free, translate(pymc_transform.backward(u, *inputs)).expr, tuple(terms), inverse.expr
        )

    return read
