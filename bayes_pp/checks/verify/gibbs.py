"""Our own sampler, in the form in which `verify` runs every sampler."""

import math
import time
from typing import Any

import numpy as np
import xarray as xr

from bayes_pp.bridge.interrupts import stop_if_interrupted
from bayes_pp.bridge.samplers.sampler import Job, OutOfTime, Sampler, SamplerRun, seed_from
from bayes_pp.sampler.gibbs import gibbs
from bayes_pp.sampler.tuning import USUAL_LENGTH

SHORTEST_LIMIT = 0.01  # seconds


class Gibbs(Sampler):
    description = "bayes_pp's Gibbs sampler"
    tune = USUAL_LENGTH  # the least that it takes when it is left to decide

    def __init__(self, job: Job, tunes_until_settled: bool) -> None:
        super().__init__(job)
        self._tunes_until_settled = tunes_until_settled

    def compile(self) -> None:
        self._sample(draws=1, tune=0, chains=1, random_seed=0)

    def start(
        self, tune: int, sweeps: int, rng: np.random.Generator, deadline: float = math.inf
    ) -> SamplerRun:
        job = self.job
        began = time.monotonic()
        thin = job.thinning(sweeps)
        job.status(f"{sweeps:,} draws a chain")
        try:
            tree = self._sample(
                draws=math.ceil(sweeps / thin),
                tune=None if self._tunes_until_settled and tune == self.tune else tune,
                thin=thin,
                chains=job.chains,
                random_seed=seed_from(rng),
                time_limit=None if math.isinf(deadline) else max(deadline - began, SHORTEST_LIMIT),
            )
        except TimeoutError:
            raise OutOfTime from None
        posterior = tree["posterior"].to_dataset()
        made = posterior.sizes["draw"] * thin
        tuned = posterior.attrs["tuning_steps"]
        return SamplerRun(
            draws={name: posterior[name].to_numpy() for name in job.shapes},
            sweeps=made,
            tuned=tuned,
            seconds_per_sweep=(time.monotonic() - began) / (tuned + made),
            attrs=posterior.attrs,
        )

    def _sample(self, **options: Any) -> xr.DataTree:
        job = self.job
        tree = gibbs(
            job.model,
            cores=job.cores,
            var_names=list(job.shapes),
            progressbar=False,
            compute_convergence_checks=False,
            **options,
        )
        stop_if_interrupted()  # gibbs may answer Ctrl-C with the draws so far
        return tree
