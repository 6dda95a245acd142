"""Whether a prior would fit the data if one of its numbers were read in another way."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_pp.expr.evaluate import State
from bayes_pp.expr.tensors import tensor
from bayes_pp.graph.factors import Factor
from bayes_pp.graph.priors import frozen_prior

from .result import figure

LEAST_TAIL = 0.001  # of a prior that covers a value
WITH_RATE = ("exponential", "gamma")  # PyMC takes their rate, where SciPy and NumPy take its reciprocal


def parameter_mixup(factor: Factor, k: int, best: State) -> str:
    """A sentence on the reading that best covers element k of the variable at `best`, or an empty one."""
    key = next((key for key in ("sigma", "scale") if key in factor.parameters), None)
    typed = None if key is None else factor.parameters[key].constant
    if key is None or typed is None or factor.value is None:
        return ""
    spread = float(
        np.broadcast_to(typed, factor.value.shape).flat[k] if factor.value.shape else typed.flat[0]
    )
    value = best[factor.name]
    for meant, sentence in _readings(factor.law, key, spread):
        prior = frozen_prior(replace(factor, parameters={**factor.parameters, key: tensor(meant)}), best)
        if prior is not None and LEAST_TAIL < prior.cdf(value)[k] < 1 - LEAST_TAIL:
            return f"{sentence} That would remove the conflict."
    return ""


def _readings(law: str, key: str, spread: float) -> Iterator[tuple[float, str]]:
    """Other values that the parameter might have been meant to have, the commonest slips first."""
    written = figure(spread)
    reciprocal = figure(1 / spread)
    if key == "sigma":
        for meant, reading in ((spread**-0.5, "precision, as in BUGS and JAGS"), (spread**0.5, "variance")):
            yield meant, f"Its sigma of {written} looks like a {reading}. If so, write sigma={figure(meant)}."
        tau = figure(spread**-2)
        yield spread**-2, f"If you wrote tau={tau}, which is a precision, you may have meant sigma={tau}."
    elif law in WITH_RATE:
        yield 1 / spread, f"PyMC reads {reciprocal} as a rate. If you meant a scale, write {written}."
    else:
        yield 1 / spread, f"PyMC reads {written} as a scale. If you meant a rate, write {reciprocal}."
