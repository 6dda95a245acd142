"""What can be read off a variable's prior."""

from typing import Any

from bayes_pp.expr.evaluate import Evaluator, State

from .factors import Factor
from .laws import LAWS

LOCATIONS = ("mu", "location")  # the parameters that shift a law


def frozen_prior(factor: Factor, state: State) -> Any:
    """SciPy's form of a prior on independent elements, given its parents; None if it has none."""
    law = LAWS.get(factor.law)
    if law is None or law.scipy is None or law.event_ndim or factor.imputed:
        return None
    assert factor.value is not None
    value = Evaluator(state)
    return law.scipy(*[value(t.broadcast_to(factor.value.shape).expr) for t in factor.parameters.values()])
