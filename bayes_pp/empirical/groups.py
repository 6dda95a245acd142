"""The groups of a hierarchy: each one's raw estimate, prior mean and shrinkage weight."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_pp.bridge.reading.validate import refuse_unless
from bayes_pp.conjugacy.conditional import Conjugate, Contribution, conditional, totals
from bayes_pp.conjugacy.statistics import LINEAR, LOG, LOG_COMPLEMENT, SQUARE, Declined, Statistic, decompose
from bayes_pp.expr.algebra import ONE, ZERO, lift
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import is_identity, take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import axes_of

# From a family's parameters, a sum and a count: the mean is their ratio, and counts weigh prior against data.
_SUM_AND_COUNT: dict[str, Callable[..., tuple[np.ndarray, np.ndarray]]] = {
    "Beta": lambda a, b: (a, a + b),
    "Gamma": lambda shape, rate: (shape, rate),
    "InverseGamma": lambda shape, scale: (scale, shape),
    "Normal": lambda mean, precision: (mean * precision, precision),
    "Dirichlet": lambda a: (a, a.sum(axis=-1, keepdims=True) + 0 * a),
}


class Shrinkage(NamedTuple):
    """mean = weight × prior_mean + (1 − weight) × raw. The raw estimate of a group without data is nan."""

    raw: np.ndarray
    prior_mean: np.ndarray
    weight: np.ndarray
    own_share: np.ndarray  # 1 − weight, without the rounding


@dataclass(frozen=True, eq=False)
class Groups:
    """The quantity `name` is offset + multiple × the variable of `law`; they differ if it is non-centred."""

    name: str
    law: Conjugate
    axes: Callable[[], list[pd.Index]]
    offset: Expr = ZERO
    multiple: Expr = ONE

    @classmethod
    def of(cls, graph: Graph, variable: str, name: str | None = None, law: object = None) -> Groups:
        try:
            law = law if isinstance(law, Conjugate) else conditional(graph, [variable])
        except Declined as reason:
            raise ValueError(f"{variable} cannot be collapsed: {reason}") from None
        if not isinstance(law, Conjugate) or law.family.name not in _SUM_AND_COUNT:
            raise ValueError(
                f"{variable}: the groups must be independent given the hyperparameters, with a beta, gamma, "
                "inverse-gamma, normal or Dirichlet posterior"
            )
        shape, offset, multiple = law.variable.shape, lift(0.0), lift(1.0)
        for other in [name] if name else graph.outputs if law.family.name == "Normal" else []:
            tensor = graph.outputs[other]
            form = (
                decompose(tensor.expr, tensor.size, frozenset([variable])) if tensor.shape == shape else None
            )
            if (
                form
                and len(form.parts) == 1
                and form.affine
                and is_identity(form.parts[0].index, tensor.size)
            ):
                if name or form.parts[0].coefficient.variables:
                    name, offset, multiple = other, form.rest, form.parts[0].coefficient
                    break
            elif other == name:
                raise ValueError(
                    f"{name} is not a shifted and scaled copy of the groups' variable {variable}"
                )
        shown = name or variable
        return cls(
            shown,
            law,
            lambda: axes_of(graph, shown if shown in graph.dims else variable, shape),
            offset,
            multiple,
        )

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.offset + self.multiple * self.law.variable.elements, self.law.variable.shape)

    @cached_property
    def index(self) -> pd.Index:
        axes = self.axes() or [pd.Index([self.name])]
        return axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes)

    def _from(self, own_prior: bool) -> Conjugate:
        """The prior alone, or the data alone."""
        law = self.law
        chosen = [c for c in law.contributions if (c.origin == law.variable.name) == own_prior]
        parameters = law.family.parameters(law.variable, *totals(law.family, chosen, with_base=own_prior))
        return replace(law, parameters=parameters, contributions=tuple(chosen))

    @cached_property
    def prior(self) -> Conjugate:
        return self._from(own_prior=True)

    @cached_property
    def _data(self) -> Conjugate:
        return self._from(own_prior=False)

    def shrinkage(self, state: State) -> Shrinkage:
        split = _SUM_AND_COUNT[self.law.family.name]
        (prior_sum, prior_count), (own_sum, own_count) = (
            split(*law.values(state)) for law in (self.prior, self._data)
        )
        if self.law.family.name == "InverseGamma":
            prior_count = np.maximum(prior_count - 1, 0)
        offset, multiple = map(Evaluator(state), (self.offset, self.multiple))
        raw, prior_mean = (
            (offset + multiple * x.ravel()).ravel() for x in (own_sum / own_count, prior_sum / prior_count)
        )
        whole = prior_count + own_count
        return Shrinkage(raw, prior_mean, (prior_count / whole).ravel(), (own_count / whole).ravel())

    def prior_alone(self, state: State) -> Groups:
        """The groups as they would be without their data, with all that they depend on fixed."""
        value = Evaluator(state)
        offset, multiple, *parameters = (
            lift(value(x)) for x in (self.offset, self.multiple, *self.prior.parameters)
        )
        return Groups(
            self.name, replace(self.prior, parameters=tuple(parameters)), self.axes, offset, multiple
        )

    def with_data(self, values: ArrayLike, sizes: ArrayLike | None) -> Groups:
        """New groups under the same prior, which must be one for all."""
        family, variable = self.law.family, self.law.variable
        if isinstance(values, pd.Series) and isinstance(sizes, pd.Series):
            sizes = sizes if sizes.index.equals(values.index) else sizes.reindex(values.index)
        y = np.array(values, dtype=float, ndmin=1 + family.event_ndim)
        event = variable.shape[len(variable.shape) - family.event_ndim :]
        if y.shape[1:] != event or not y.size:
            raise ValueError(
                f"the new values must have shape (groups{''.join(f', {n}' for n in event)}), not {y.shape}"
            )
        refuse_unless(np.isfinite(y), y, "a new value", "finite")
        first = np.arange(y.size) % math.prod(event)
        offset, multiple = take(self.offset, first), take(self.multiple, first)
        added = _statistics(family.name, y, sizes, offset, multiple)
        contributions = (
            *[replace(c, total=take(c.total, first)) for c in self.prior.contributions],
            *[Contribution("\0new", statistic, lift(total)) for statistic, total in added.items()],
        )
        variable = replace(variable, unknown=replace(variable.unknown, size=y.size), shape=y.shape)
        law = Conjugate(
            variable, family, family.parameters(variable, *totals(family, contributions)), contributions, ()
        )
        old = self.axes()
        labels = values.index if isinstance(values, pd.Series | pd.DataFrame) else pd.RangeIndex(len(y))
        return Groups(
            self.name, law, lambda: [labels, *old[len(old) - family.event_ndim :]], offset, multiple
        )


def _statistics(
    family: str, y: np.ndarray, sizes: ArrayLike | None, offset: Expr, multiple: Expr
) -> dict[Statistic, Any]:
    meaning = {"Beta": "trials", "Gamma": "exposures", "Normal": "standard errors", "Dirichlet": None}
    if family not in meaning:
        raise ValueError("give the new groups as a model")
    if family != "Normal":
        refuse_unless((y >= 0) & (y == np.floor(y)), y, "a new count", "a whole number, zero or more")
    if family == "Dirichlet":
        return {LOG: y}
    if sizes is None or np.shape(sizes) not in ((), y.shape):
        raise ValueError(f"give the new groups' {meaning[family]} too, one for all or one for each")
    n = np.asarray(sizes, dtype=float) + 0 * y
    if family == "Beta":
        refuse_unless(
            (n >= y) & (n == np.floor(n)) & (n < np.inf), n, "the trials", "whole, and at least the successes"
        )
        return {LOG: y, LOG_COMPLEMENT: n - y}
    refuse_unless((n > 0) & (n < np.inf), n, f"the {meaning[family]}", "positive and finite")
    if family == "Gamma":
        return {LOG: y, LINEAR: -n}
    return {LINEAR: (y - offset) * multiple / n**2, SQUARE: multiple**2 / (-2 * n**2)}
