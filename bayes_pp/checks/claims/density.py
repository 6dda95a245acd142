"""The true density of one variable at one state, known only up to a constant."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Variable

from .distributions import ClaimedLaw

ACCURACY = 1e-8  # of a log density in double precision, relative, after the cancellations of usual formulas
NEGLIGIBLE = 1e-11  # probability, such as that beyond a bound seven sds away

type Pointwise = Callable[[np.ndarray], Mapping[str, np.ndarray]]  # each factor's terms at some points


class LogRatios(NamedTuple):
    """Log densities less that of the first point, by factor; and the size of what was summed to get them."""

    factors: dict[str, np.ndarray]
    magnitude: np.ndarray

    @property
    def total(self) -> np.ndarray:
        total = sum(self.factors.values(), np.zeros(len(self.magnitude)))
        return np.where(np.isnan(total), -np.inf, total)


@dataclass(frozen=True, eq=False)
class TrueDensity:
    """What a claim is held against.

    Attributes:
        accuracy: its error in the log, beyond rounding.
        negligible: how much probability a claim may misplace.
        derived: our own algebra's answer. It suggests where to look, and never decides.
        confirms: decides whether a claim is right, where the density itself is only approximate.
    """

    variable: Variable
    log_ratios: Callable[[np.ndarray], LogRatios]
    accuracy: float = ACCURACY
    negligible: float = NEGLIGIBLE
    derived: ClaimedLaw | None = None
    confirms: Callable[[ClaimedLaw], bool] | None = None

    def of_element(self, state: State, i: int) -> "TrueDensity":
        """The density of one element, with the others as they are in the state."""
        variable = self.variable
        here = state[variable.name]
        alone = replace(
            variable,
            unknown=replace(variable.unknown, size=1),
            shape=(),
            lower=np.broadcast_to(variable.lower, here.shape)[i : i + 1],
            upper=np.broadcast_to(variable.upper, here.shape)[i : i + 1],
        )

        def log_ratios(x: np.ndarray) -> LogRatios:
            return self.log_ratios(np.where(np.arange(len(here)) == i, x, here))

        return replace(self, variable=alone, log_ratios=log_ratios, derived=None)


def log_ratios(pointwise: Pointwise, points: np.ndarray, batch_size: int) -> LogRatios:
    """Subtracting term by term keeps what does not depend on the variable out of the rounding error."""
    factors: dict[str, np.ndarray] = {}
    at_first: dict[str, np.ndarray] = {}
    magnitude = np.zeros(len(points))
    for start in range(0, len(points), batch_size):
        batch = slice(start, start + batch_size)
        for name, terms in pointwise(points[batch]).items():
            if start == 0:
                at_first[name] = np.where(np.isfinite(terms[0]), terms[0], 0.0).reshape(-1)
            if terms.strides[0] == 0 and len(terms) > 1 and np.isfinite(terms[0]).all():
                continue  # one value, broadcast over the points
            first = at_first.get(name, 0.0)
            change = terms.reshape(len(terms), math.prod(terms.shape[1:])) - first
            factors.setdefault(name, np.zeros(len(points)))[batch] = change.sum(axis=1)
            magnitude[batch] += np.where(change == 0, 0, np.abs(change) + np.abs(first)).sum(axis=1)
    return LogRatios(factors, np.where(np.isfinite(magnitude), magnitude, 0.0))
