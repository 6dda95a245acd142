"""The laws of single elements: a named distribution, with parameters that depend on the state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_pp.expr.cost import cost_of
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import take

type ParameterArrays = tuple[np.ndarray, ...]
type Moments = tuple[np.ndarray, np.ndarray]

FEW_ELEMENTS = 1 / 4  # below this share of the rows, it pays to pick them before evaluating
MOST_OVERHEAD = 1e4  # picking rows first bounds the work that does not shrink with their number


@dataclass(frozen=True)
class ScalarLaw:
    """A family of distributions of one number.

    Attributes:
        frozen: the SciPy distribution, from arrays of parameters.
        tail_index: the order below which moments exist, if not all do.
        own_moments: the mean and variance, where SciPy's are slow or lose digits.
    """

    name: str
    frozen: Callable[..., Any]
    lower: float = -np.inf
    upper: float = np.inf
    discrete: bool = False
    tail_index: Callable[..., Any] | None = None
    own_moments: Callable[..., Moments] | None = None

    def moments(self, *parameters: np.ndarray) -> Moments:
        """The mean and variance: infinite where they diverge, and NaN where they are undefined."""
        if self.own_moments:
            mean, variance = self.own_moments(*parameters)
        else:
            mean, variance = self.frozen(*parameters).stats("mv")
        if self.tail_index is None:
            return mean, variance
        index = self.tail_index(*parameters)
        without_mean = np.nan if self.lower == -np.inf else np.inf
        without_variance = np.where(index > 1, np.inf, without_mean)
        return np.where(index > 1, mean, without_mean), np.where(index > 2, variance, without_variance)


def _beta_moments(a: np.ndarray, b: np.ndarray) -> Moments:
    mean = a / (a + b)
    return mean, mean * (b / (a + b)) / (a + b + 1)


NORMAL = ScalarLaw("Normal", scipy.stats.norm, own_moments=lambda mean, sd: (mean, sd**2))
STUDENT = ScalarLaw(
    "StudentT",
    scipy.stats.t,
    tail_index=lambda nu, mean, scale: nu,
    own_moments=lambda nu, mean, scale: (mean, scale**2 / (1 - 2 / nu)),
)
BETA = ScalarLaw("Beta", scipy.stats.beta, 0, 1, own_moments=_beta_moments)
EVENT = ScalarLaw("event", scipy.stats.bernoulli, 0, 1, discrete=True, own_moments=lambda p: (p, p * (1 - p)))


@dataclass(frozen=True)
class ElementLaws:
    """The law of each of `size` elements, given the state of other variables.

    Attributes:
        compute: from a batch of states and some elements, the parameters of `law`. They broadcast to
            (states, elements).
        overhead: the work for each state that does not shrink with the number of elements asked for.
    """

    size: int
    law: ScalarLaw
    compute: Callable[[State, np.ndarray], ParameterArrays]
    overhead: float = 0.0

    @classmethod
    def of_exprs(cls, law: ScalarLaw, size: int, parameters: Sequence[Expr]) -> "ElementLaws":
        def compute(state: State, elements: np.ndarray) -> ParameterArrays:
            value = Evaluator(state)
            if len(elements) < FEW_ELEMENTS * size:
                return tuple(value(take(expr, elements)) for expr in parameters)
            return tuple(value.rows(expr, size)[..., elements] for expr in parameters)

        return cls(size, law, compute, min(FEW_ELEMENTS * cost_of(parameters), MOST_OVERHEAD))
