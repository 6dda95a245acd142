"""The groups of a hierarchy: each one's raw estimate, prior mean and shrinkage weight."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.statistics import Declined, decompose
from bayes_pp.expr.algebra import ONE, ZERO, lift
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import is_identity
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.labels import axes_of

from .families import GROUP_FAMILIES, GroupFamily


class Shrinkage(NamedTuple):
    """mean = weight × prior_mean + (1 − weight) × raw. The raw estimate of a group without data is nan."""

    raw: np.ndarray
    prior_mean: np.ndarray
    weight: np.ndarray
    own_share: np.ndarray  # 1 − weight, without the rounding


class Quantity(NamedTuple):
    """What is reported of the groups: offset + multiple × their variable.

    That is the variable itself unless the groups are non-centred, as z is in mu + tau × z.
    """

    name: str
    offset: Expr = ZERO
    multiple: Expr = ONE


@dataclass(frozen=True, eq=False)
class Groups:
    """`axes` gives the labels only when called, since those of a million groups take a while."""

    quantity: Quantity
    law: Conjugate
    axes: Callable[[], list[pd.Index]]

    @classmethod
    def of(
        cls, graph: Graph, variable: str, name: str | None = None, known: Conditional | None = None
    ) -> Groups:
        """The elements of `variable`, reported as the output `name`. `known` may spare finding their law."""
        law = known if known is not None and known.independent else _conditional(graph, variable)
        if not isinstance(law, Conjugate) or law.name not in GROUP_FAMILIES:
            raise ValueError(
                f"`{variable}`: the groups must be independent given the hyperparameters, with a beta, "
                "gamma, inverse-gamma, normal or Dirichlet posterior"
            )
        quantity = _default_quantity(graph, law) if name is None else _as_quantity(graph, name, law.variable)
        if quantity is None:
            raise ValueError(
                f"`{name}` is not a shifted and scaled copy of the groups' variable `{variable}`"
            )
        labelled = quantity.name if quantity.name in graph.dims else variable
        return cls(quantity, law, lambda: axes_of(graph, labelled, law.variable.shape))

    @property
    def name(self) -> str:
        return self.quantity.name

    @property
    def family(self) -> GroupFamily:
        return GROUP_FAMILIES[self.law.name]

    @property
    def tensor(self) -> Tensor:
        _, offset, multiple = self.quantity
        return Tensor(offset + multiple * self.law.variable.elements, self.law.variable.shape)

    @cached_property
    def index(self) -> pd.Index:
        axes = self.axes() or [pd.Index([self.name])]
        return axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes)

    @cached_property
    def prior(self) -> Conjugate:
        return self.law.prior()

    @cached_property
    def _data(self) -> Conjugate:
        return self.law.without_prior()

    def shrinkage(self, state: State) -> Shrinkage:
        value = Evaluator(state)

        def reported(mean: np.ndarray) -> np.ndarray:
            return np.ravel(value(self.quantity.offset) + value(self.quantity.multiple) * mean.ravel())

        own_sum, own_count = self.family.sum_and_count(*self._data.values(state))
        prior_sum, prior_count = self.family.sum_and_count(*self.prior.values(state))
        prior_count = np.maximum(prior_count - self.family.count_offset, 0)
        count = prior_count + own_count
        return Shrinkage(
            raw=reported(own_sum / own_count),
            prior_mean=reported(prior_sum / prior_count),
            weight=np.ravel(prior_count / count),
            own_share=np.ravel(own_count / count),
        )

    def prior_alone(self, state: State) -> Groups:
        """The groups as they would be without their data, with all that they depend on fixed."""
        value = Evaluator(state)
        name, offset, multiple = self.quantity
        law = replace(self.prior, parameters=tuple(lift(value(x)) for x in self.prior.parameters))
        return Groups(Quantity(name, lift(value(offset)), lift(value(multiple))), law, self.axes)

    def share_one_prior(self, state: State) -> bool:
        value = Evaluator(state)
        variable = self.law.variable
        for expr in (*self.prior.parameters, self.quantity.offset, self.quantity.multiple):
            by_group = value.rows(expr, variable.size).reshape(self.law.family.events(variable), -1)
            if (by_group != by_group[0]).any():
                return False
        return True


def _conditional(graph: Graph, variable: str) -> Conditional:
    try:
        return conditional(graph, [variable])
    except Declined as reason:
        raise ValueError(f"`{variable}` cannot be integrated out by formula: {reason}") from None


def _default_quantity(graph: Graph, law: Conjugate) -> Quantity:
    """For a non-centred normal z, the first output that multiplies it by an unknown scale; else z itself."""
    if law.normal:
        for name in graph.outputs:
            quantity = _as_quantity(graph, name, law.variable)
            if quantity is not None and quantity.multiple.variables:
                return quantity
    return Quantity(law.variable.name)


def _as_quantity(graph: Graph, name: str, variable: Variable) -> Quantity | None:
    """The output `name`, if each of its elements is a shifted and scaled copy of the variable's."""
    tensor = graph.outputs[name]
    if tensor.shape != variable.shape:
        return None
    form = decompose(tensor.expr, tensor.size, frozenset([variable.name]))
    if form is None or len(form.parts) != 1 or not form.affine:
        return None
    [part] = form.parts
    return Quantity(name, form.rest, part.coefficient) if is_identity(part.index, tensor.size) else None
