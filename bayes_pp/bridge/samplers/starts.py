"""Where the chains of PyMC's step methods start."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import repeat

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn

from bayes_pp.bridge.density import python_mode

from .points import Point

USUAL_ATTEMPTS = 10  # as in pm.sample
PRIOR_ATTEMPTS = 200  # enough to meet a constraint that a few percent of the prior satisfies
SEEDS = 2**30  # as in pm.sample

type Proposal = Callable[[int], Point]


class Starts:
    """Points of positive density. Nothing is compiled, since each chain needs only one."""

    def __init__(self, model: pm.Model) -> None:
        self._model = model

    @cached_property
    def initial_point(self) -> Point:
        """PyMC's initial point, which gives the step methods their shapes. Its density may be zero."""
        return self._unjittered(0)

    def draw(self, rng: np.random.Generator, *, jitter: bool, discrete_from_prior: bool = False) -> Point:
        """PyMC's initial point, with its continuous values jittered or not, as in `pm.sample`.

        The discrete values come from the prior if that point is impossible, or to set the chains apart.
        """
        for propose in self._proposals(jitter, discrete_from_prior):
            point = propose(int(rng.integers(SEEDS)))
            if np.isfinite(self._log_density(point)):
                return point
        self._model.check_start_vals(self.initial_point, mode="FAST_COMPILE")
        return dict(self.initial_point)

    def _proposals(self, jitter: bool, discrete_from_prior: bool) -> Iterator[Proposal]:
        if not discrete_from_prior:
            yield from repeat(self._jittered if jitter else self._unjittered, USUAL_ATTEMPTS)
        yield from repeat(self._from_prior, PRIOR_ATTEMPTS)

    @cached_property
    def _unjittered(self) -> Proposal:
        return self._proposal(jittered=set(), from_prior=set())

    @cached_property
    def _jittered(self) -> Proposal:
        return self._proposal(jittered=self._continuous, from_prior=set())

    @cached_property
    def _from_prior(self) -> Proposal:
        unset = {rv for rv, value in self._model.rvs_to_initial_values.items() if value is None}
        return self._proposal(jittered=self._continuous, from_prior=unset - self._continuous)

    def _proposal(self, jittered: set, from_prior: set) -> Proposal:
        overrides = dict.fromkeys(from_prior, "prior")
        with python_mode():
            return make_initial_point_fn(model=self._model, overrides=overrides, jitter_rvs=jittered)

    @cached_property
    def _continuous(self) -> set:
        return {self._model.values_to_rvs[value] for value in self._model.continuous_value_vars}

    @cached_property
    def _log_density(self) -> Callable[[Point], float]:
        with python_mode():
            return self._model.compile_logp(mode="FAST_COMPILE")
