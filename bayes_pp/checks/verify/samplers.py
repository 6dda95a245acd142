"""What `verify` needs of a sampler, and the two that run a whole job in one call: Gibbs and nutpie."""

import math
import time
from functools import partial

import numpy as np
import xarray as xr

from bayes_pp.bridge.samplers.sampler import Job, Run, Sampler


class Gibbs(Sampler):
    description = "bayes_pp's compiled Gibbs sampler"

    def __init__(self, job: Job, rng: np.random.Generator) -> None:
        from bayes_pp.sampler.gibbs import (
            gibbs,  # loads compiled kernels, which the other samplers do not need
        )

        super().__init__(job, rng)
        self._sample = partial(
            gibbs, job.model, cores=job.cores, var_names=list(job.shapes), progressbar=False
        )
        self._sample(draws=1, tune=0, chains=1, random_seed=0)

    def start(self, tune: int, sweeps: int, deadline: float) -> Run:
        job, began = self.job, time.monotonic()
        thin = math.ceil(sweeps / job.kept)
        wanted = math.ceil(sweeps / thin)
        job.status(f"{sweeps:,} draws a chain")
        limit = None if math.isinf(deadline) else max(deadline - began, 0.01)
        tree = self._sample(
            draws=wanted, tune=tune, thin=thin, chains=job.chains, random_seed=self._seed(), time_limit=limit
        )
        ended, made = time.monotonic(), tree["posterior"].sizes["draw"]
        interrupted = made < wanted and ended < deadline  # gibbs answers Ctrl-C with the draws so far
        return Run(tree, made * thin, tune, (ended - began) / (tune + made * thin), interrupted=interrupted)


class Nutpie(Sampler):
    def __init__(self, job: Job, rng: np.random.Generator, options: dict[str, float]) -> None:
        import nutpie  # optional

        super().__init__(job, rng)
        self.description = f"nutpie {nutpie.__version__}'s NUTS"
        self._sample = partial(nutpie.sample, **options)
        self._compiled = nutpie.compile_pymc_model(job.model, var_names=list(job.shapes))

    def start(self, tune: int, sweeps: int, deadline: float) -> Run:
        job, began = self.job, time.monotonic()
        wanted = min(sweeps, job.kept)  # nutpie cannot thin
        job.status(f"{wanted:,} draws a chain")
        running = self._sample(
            self._compiled,
            draws=wanted,
            tune=tune,
            chains=job.chains,
            cores=job.cores,
            seed=self._seed(),
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        try:
            tree = running.wait(timeout=None if math.isinf(deadline) else max(deadline - began, 0.01))
        except TimeoutError:
            tree = running.abort()
        except KeyboardInterrupt:
            running.cancel()
            raise
        # Chains that were stopped early are missing, or padded with NaN.
        posterior = tree["posterior"].to_dataset()[list(job.shapes)]
        first = posterior[next(name for name, shape in job.shapes.items() if all(shape))]
        made = int(first.notnull().all([dim for dim in first.dims if dim != "draw"]).sum())
        if not made or posterior.sizes["chain"] < job.chains:
            raise TimeoutError
        groups = {"posterior": posterior, "sample_stats": tree["sample_stats"].to_dataset()[["diverging"]]}
        tree = xr.DataTree.from_dict({name: group.isel(draw=slice(made)) for name, group in groups.items()})
        divergences = int(tree["sample_stats"]["diverging"].sum())
        return Run(tree, made, tune, (time.monotonic() - began) / (tune + made), divergences)
