"""Where a variable lives: the bounds of its distribution and of its transform."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms

from bayes_pp.expr.nodes import Unknown
from bayes_pp.expr.rows import elements
from bayes_pp.expr.tensors import Array, Tensor, tensor
from bayes_pp.graph.charts import free_coordinates
from bayes_pp.graph.factors import Chart, Space, terms_of

from .translate import Translator

_FIXED_BOUNDS = {
    "log": (0.0, math.inf),
    "log_exp_m1": (0.0, math.inf),
    "logodds": (0.0, 1.0),
    "circular": (-math.pi, math.pi),
}


@dataclass
class Support:
    """`order` is 1 or −1 if the last axis must rise or fall; `transform` gives coordinates on a manifold."""

    lower: list[Tensor] = field(default_factory=list)
    upper: list[Tensor] = field(default_factory=list)
    order: int = 0
    space: Space | None = None
    transform: Any = None

    def bound(self, lower: Array | None, upper: Array | None) -> None:
        self.lower += [] if lower is None else [tensor(lower)]
        self.upper += [] if upper is None else [tensor(upper)]

    def fixed(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The bounds that hold whatever the other variables are."""
        lower, upper = np.array([-np.inf]), np.array([np.inf])
        for bound in self.lower:
            lower = np.maximum(lower, _extreme(bound, shape, 0))
        for bound in self.upper:
            upper = np.minimum(upper, _extreme(bound, shape, 1))
        return lower, upper

    def conditions(self, x: Tensor) -> list[Tensor]:
        """What remains to hold besides the fixed bounds."""
        conditions = [bound <= x for bound in self.lower if bound.constant is None]
        conditions += [x <= bound for bound in self.upper if bound.constant is None]
        return conditions + ([self.order * x[..., :-1] <= self.order * x[..., 1:]] if self.order else [])

    def constrain(self, transform: Any, node: Any, translate: Translator) -> None:
        """Narrow the support to the range of a transform."""
        chain = getattr(transform, "transform_list", [transform])
        name = getattr(chain[0], "name", None) if type(chain[0]).__module__.startswith("pymc.") else None
        if name in _FIXED_BOUNDS:
            self.bound(*_FIXED_BOUNDS[name])
        elif name == "interval":
            ends = (
                chain[0].args_fn(*node.inputs)
                if hasattr(chain[0], "args_fn")
                else (chain[0].lower, chain[0].upper)
            )
            self.bound(*[None if end is None else translate(_plain(end)) for end in ends])
        elif name == "ordered" and len(chain) == 1:
            self.order = 1 if chain[0].ascending else -1
            self.bound(0.0 if chain[0].positive else None, None)
        elif name == "simplex" and len(chain) == 1:
            self.space, self.transform = "simplex", transforms.simplex
            self.bound(0.0, 1.0)
        else:
            definite = name == "cholesky-cov" and len(chain) == 1
            self.space, self.transform = "definite" if definite else "manifold", transform
            return
        if (
            len(chain) == 2
            and isinstance(chain[1], transforms.Ordered)
            and not chain[1].positive
            and name != "interval"
        ):
            self.order = 1 if chain[1].ascending else -1
        elif len(chain) > 1:
            self.space, self.transform = "manifold", transform


def _plain(value: Any) -> Any:
    return value if hasattr(value, "owner") else pt.as_tensor(np.asarray(value, dtype=float))


def _extreme(bound: Tensor, shape: tuple[int, ...], side: int) -> np.ndarray:
    if bound.constant is None or bound.expr.size == 1:
        return np.array([bound.expr.bounds[side]])
    return np.broadcast_to(bound.constant, shape).reshape(-1)


def transform_chart(
    unknown: Unknown, rv: Any, shape: tuple[int, ...], transform: Any, translate: Translator
) -> Callable[[], Chart]:
    """Coordinates on a manifold, as PyMC's own transform defines them."""

    @cache
    def chart() -> Chart:
        inputs = rv.owner.inputs
        x = translate.stand_in(rv, Tensor(elements(unknown), shape))
        forward = transform.forward(x, *inputs)
        inverse = translate(forward)
        free = free_coordinates(unknown.name, inverse.shape)
        u = translate.stand_in(forward, Tensor(free.elements, free.shape))
        jacobian = translate(transform.log_jac_det(u, *inputs))
        terms = terms_of(jacobian.expr, jacobian.size, unknown.name)
        return Chart(free, translate(transform.backward(u, *inputs)).expr, tuple(terms), inverse.expr)

    return chart
