"""What empirical Bayes needs of each family of groups: how it shrinks, and what new data add to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_pp.bridge.reading.validate import refuse_unless
from bayes_pp.conjugacy.statistics import LINEAR, LOG, LOG_COMPLEMENT, SQUARE, Statistic
from bayes_pp.expr.nodes import Expr

type Totals = dict[Statistic, Any]


class NewData(NamedTuple):
    """A value and a size for each new group, whose quantity is offset + multiple × the family's variable."""

    values: np.ndarray
    sizes: np.ndarray
    offset: Expr
    multiple: Expr


@dataclass(frozen=True)
class GroupFamily:
    """A family whose mean is a sum over a count, so that the counts of prior and data weigh the two.

    Attributes:
        sum_and_count: from the family's parameters.
        totals: what new data add to each statistic, if the data alone tell that.
        sizes: what the sizes of new data are, if they have any.
        count_offset: subtracted from the prior's count, as an inverse gamma's mean is scale / (shape − 1).
    """

    sum_and_count: Callable[..., tuple[np.ndarray, np.ndarray]]
    totals: Callable[[NewData], Totals] | None = None
    sizes: str | None = None
    count_offset: float = 0


def _binomial(data: NewData) -> Totals:
    successes, trials = _counts(data.values), data.sizes
    possible = (trials >= successes) & (trials == np.floor(trials)) & (trials < np.inf)
    refuse_unless(possible, trials, "the trials", "whole, and at least the successes")
    return {LOG: successes, LOG_COMPLEMENT: trials - successes}


def _poisson(data: NewData) -> Totals:
    return {LOG: _counts(data.values), LINEAR: -_positive(data.sizes, "the exposures")}


def _normal(data: NewData) -> Totals:
    precision = _positive(data.sizes, "the standard errors") ** -2
    return {
        LINEAR: (data.values - data.offset) * data.multiple * precision,
        SQUARE: data.multiple**2 * (-precision / 2),
    }


def _multinomial(data: NewData) -> Totals:
    return {LOG: _counts(data.values)}


def _counts(values: np.ndarray) -> np.ndarray:
    refuse_unless(
        (values >= 0) & (values == np.floor(values)), values, "a new count", "a whole number, zero or more"
    )
    return values


def _positive(sizes: np.ndarray, what: str) -> np.ndarray:
    refuse_unless((sizes > 0) & (sizes < np.inf), sizes, what, "positive and finite")
    return sizes


GROUP_FAMILIES = {
    "Beta": GroupFamily(lambda a, b: (a, a + b), _binomial, "trials"),
    "Gamma": GroupFamily(lambda shape, rate: (shape, rate), _poisson, "exposures"),
    "InverseGamma": GroupFamily(lambda shape, scale: (scale, shape), count_offset=1),
    "Normal": GroupFamily(lambda mean, precision: (mean * precision, precision), _normal, "standard errors"),
    "Dirichlet": GroupFamily(
        lambda a: (a, np.broadcast_to(a.sum(axis=-1, keepdims=True), a.shape)), _multinomial
    ),
}
