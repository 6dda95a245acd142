"""The main job: judge the fit that a user has, or else run several samplers and judge those."""

import math
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from bayes_pp.bridge.bambi import as_pymc
from bayes_pp.bridge.interrupts import interruptible, until_interrupted
from bayes_pp.checks.compare.derived import Quantities
from bayes_pp.checks.compare.references import LEVEL, TOLERANCE, check_options
from bayes_pp.checks.verify.report.report import Report
from bayes_pp.display.progress import StatusLine

from .fits import FitVerification
from .sampling import Sampling, SamplingVerification
from .verification import Settings, Verification


def verify(
    model: Any = None,
    *,
    fit: Any = None,
    quantities: Quantities | None = None,
    tolerance: float = TOLERANCE,
    samplers: Sequence[str] | None = None,
    step: Any = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    time_limit: float | None = 60,
    nuts_sampler: str | None = None,
    target_accept: float | None = None,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = True,
) -> Report:
    """Say whether draws follow the model's posterior, and whether the model itself needs a look.

    With `fit`, the draws are yours and none of PyMC's samplers is run. Without it, each sampler is run and
    held against the exact posterior, or else against the others. Ctrl-C returns the report so far.

    Args:
        model: a PyMC or Bambi model; by default the one in context.
        fit: a DataTree, the path of a NetCDF file or {variable: array (chain, draw, ...)}; or {name: fit}.
        quantities: further numbers to test, as {label: f(values) -> number}.
        tolerance: the error, in posterior standard deviations, that a run must be able to detect to agree.
        samplers: which of "gibbs", "nuts" and "metropolis" to run. By default all three are, and Metropolis
            only briefly once the others have settled the outcome.
        step: a PyMC step method or list of them, as for `pm.sample`, judged as the sampler "custom"; or
            {name: step} for several.
        draws, tune, chains: of each sampler's first run. An inconclusive run is made longer. By default each
            sampler tunes for as long as it would in `pm.sample`.
        cores: threads for Gibbs and nutpie. PyMC's step methods run in this process.
        time_limit: seconds of sampling for each sampler, and as many again to confirm a disagreement.
        nuts_sampler: "pymc" or "nutpie"; by default the one that `pm.sample` would choose.
        target_accept: for NUTS.
    """
    check_options(quantities, LEVEL, tolerance)
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit must be a positive number of seconds or None, not {time_limit!r}")
    limit = math.inf if time_limit is None else time_limit
    settings = Settings(quantities, tolerance, limit, cores, _seed_to_record(random_seed))
    with interruptible():
        pymc_model = as_pymc(model)
    if not pymc_model.free_RVs:
        raise ValueError("the model has no free variables to sample")

    verification: Verification
    if fit is None:
        sampling = Sampling.of(samplers, step, draws, tune, chains, nuts_sampler, target_accept)
        verification = SamplingVerification(model, settings, sampling)
    else:
        _refuse_beside_fit(
            samplers=samplers, step=step, tune=tune, nuts_sampler=nuts_sampler, target_accept=target_accept
        )
        verification = FitVerification(model, settings, fit)

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        with until_interrupted() as ending, StatusLine(progressbar) as status:
            verification.run(status)
        return verification.report(ending.interrupted)


def _seed_to_record(random_seed: Any) -> int:
    """A seed that gives the same report when it is passed again."""
    if isinstance(random_seed, Integral):
        return int(random_seed)
    return int(np.random.default_rng(random_seed).integers(2**32))


def _refuse_beside_fit(**options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"{given[0]} cannot be combined with fit, since none of PyMC's samplers is then run")
