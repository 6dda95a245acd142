"""Why a posterior cannot be had exactly."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.incidence import TooLarge


class NoExactPosterior(ValueError):
    """The model has no posterior that can be computed without sampling; the message says why."""


class ImproperPosterior(NoExactPosterior):
    """The tails show a density with no finite integral, which no other method could integrate either."""


class TooMuchWork(NoExactPosterior):
    """A sum or an integral has used up the work that it is allowed, so no second attempt is made."""


@contextmanager
def answering() -> Iterator[None]:
    """A block in which infinities are ordinary numbers, and every refusal becomes a NoExactPosterior."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (Improper, Declined) as reason:
        raise NoExactPosterior(str(reason)) from None
    except TooLarge as reason:
        raise NoExactPosterior(f"The model is too large: {reason}. Sample it with `bp.gibbs`.") from None
