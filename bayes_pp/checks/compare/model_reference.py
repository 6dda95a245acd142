"""A model as the reference: its exact posterior, or else our sampler, run until its error hardly matters."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bayes_pp.bridge.bambi import as_pymc, as_pymc_fit
from bayes_pp.bridge.interrupts import stop_if_interrupted
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.checks.verdict import Verdict
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.display.text import counted
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.exact import Posterior
from bayes_pp.posterior.modes.start_states import NoStart
from bayes_pp.sampler.gibbs import gibbs
from bayes_pp.sampler.modes.doubts import ChainCannotMove

from .derived import Quantities
from .draws import as_arrays, flatten, r_hat_limit
from .fit import opened, read_fit
from .references import LEVEL, TOLERANCE, DrawsReference, ExactReference, check_options, refinement
from .result import Comparison
from .series import effective_size
from .symmetry import StandardOrder

TIME_LIMIT = 60.0  # seconds of sampling, for the reference and again for the run that confirms a disagreement
CHAINS = 4
FIRST_SWEEPS = 1000  # of each chain, after tuning
MOST_SWEEPS = 1_000_000  # ends the lengthening where there is no time limit
LEAST_GROWTH = 2  # since a longer run starts afresh
MOST_GROWTH = 16  # at one go, since a short run's ESS is a poor guide
SPARE = 1.2  # on the length that the ESS so far calls for
MOST_KEPT = 10_000  # draws of each chain at the default tolerance
MOST_VALUES = 20_000_000
FULL_WORTH = 0.6  # of the kept draws: about the worst ESS of many elements, even if the draws are independent

ESS_RATIO = 4  # to the fit's ESS, so that the reference adds 12% to the error of a difference
FEWEST_EFFECTIVE = 2000
AMPLE_EFFECTIVE = 16_000  # at the default tolerance: a longer fit gains little from a longer reference
CONVERGED_ESS = 400  # below which R-hat itself cannot be trusted
RUNS_DIFFER = 1e-4  # the p-value between two reference runs; at a usual level chance would excuse wrong fits


@dataclass(frozen=True, eq=False)
class _Run:
    """One run of our sampler. Each chain made `sweeps` after tuning."""

    draws: xr.DataTree
    reference: DrawsReference
    ess: float
    sweeps: int
    complete: bool  # or else the time limit cut it short


class ModelReference:
    """The posterior of a model, found once and then used to judge any number of fits.

    Args:
        model: a PyMC or Bambi model.
        time_limit: seconds of sampling for the reference, and as many to confirm a disagreement.
        cores: threads for our sampler.
        status: is told what is being done.
    """

    def __init__(
        self,
        model: Any,
        *,
        random_seed: int | np.random.Generator | None = None,
        time_limit: float | None = TIME_LIMIT,
        cores: int | None = None,
        status: Callable[[str], None] = lambda _: None,
    ) -> None:
        if time_limit is not None and not time_limit > 0:
            raise ValueError(f"time_limit must be a positive number of seconds or None, not {time_limit!r}")
        self._given = model
        self.model = as_pymc(model)
        self.graph = read_model(self.model)
        self._seed = random_seed
        # A stream of its own, since the fit may have come from our sampler with the same seed.
        [self._rng] = np.random.default_rng(random_seed).spawn(1)
        self._time_limit = math.inf if time_limit is None else time_limit
        self._seconds_left = self._time_limit
        self._cores = cores
        self._status = status
        self._run: _Run | None = None
        self._second_run: _Run | None = None

    @cached_property
    def _solved(self) -> Posterior | NoExactPosterior:
        self._status("exact posterior")
        try:
            return Posterior(self.model, self.graph)
        except NoExactPosterior as refusal:
            return refusal

    @property
    def exact(self) -> Posterior | None:
        return self._solved if isinstance(self._solved, Posterior) else None

    @property
    def refusal(self) -> NoExactPosterior | None:
        """Why there is no exact posterior."""
        return self._solved if isinstance(self._solved, NoExactPosterior) else None

    @property
    def draws(self) -> xr.DataTree | None:
        """Of our sampler, if it has been run."""
        return self._run.draws if self._run else None

    @property
    def description(self) -> str:
        if self.exact is not None:
            return f"the exact posterior ({self.exact.method})"
        if self._run is None:
            return "bayes_pp's own sampler"
        return f"bayes_pp's own sampler, whose run is worth {self._run.ess:,.0f} independent draws"

    def read(self, fit: Any, var_names: Sequence[str] | str | None = None) -> xr.DataTree:
        """A DataTree, NetCDF path or dict, in the model's order. Raises ValueError if it is another's."""
        fit = as_pymc_fit(self._given, opened(fit))
        return read_fit(fit, self.graph, var_names)

    def judge(
        self,
        fit: Any,
        *,
        var_names: Sequence[str] | str | None = None,
        quantities: Quantities | None = None,
        level: float = LEVEL,
        tolerance: float = TOLERANCE,
    ) -> Comparison:
        """As `compare`."""
        check_options(quantities, level, tolerance)
        draws = self.read(fit, var_names)

        def against(reference: ExactReference | DrawsReference) -> Comparison:
            self._status("comparing")
            return reference.judge(
                draws, var_names=var_names, quantities=quantities, level=level, tolerance=tolerance
            )

        if self.exact is not None:
            comparison = against(self._exact_reference)
        else:
            try:
                comparison = self._judge_by_sampler(against, self._least_ess(draws), tolerance)
            except (ChainCannotMove, Improper, NoStart) as refusal:
                return _without_reference(against(DrawsReference(draws, self.graph)), refusal)
        return replace(comparison, notes=(f"The reference is {self.description}.", *comparison.notes))

    @cached_property
    def _exact_reference(self) -> ExactReference:
        assert self.exact is not None
        return ExactReference(self.exact, self._seed)

    def _judge_by_sampler(
        self, against: Callable[[DrawsReference], Comparison], fit_ess: float, tolerance: float
    ) -> Comparison:
        finer = refinement(tolerance)
        wanted = float(np.clip(ESS_RATIO * fit_ess, FEWEST_EFFECTIVE, AMPLE_EFFECTIVE * finer))
        run = self._run_worth(wanted, finer)
        comparison = against(run.reference)
        # The reference may be all that stands between the fit and a verdict.
        almost = tolerance < comparison.detectable_bias < tolerance * math.sqrt(1 + fit_ess / run.ess)
        holds_back = comparison.cause == "reference" or (almost and comparison.cause == "short")
        if holds_back or _doubt(run, comparison):
            longer = self._run_worth(ESS_RATIO * run.ess, finer)
            if longer is not run:
                run = longer
                comparison = against(run.reference)
        if doubt := _doubt(run, comparison):
            return _inconclusive(comparison, "reference", doubt)
        if modes := run.draws["posterior"].attrs.get("mode_doubt"):
            reason = f"{comparison.reason} But our own sampler, which is the reference, is in doubt. {modes}"
            return _inconclusive(comparison, "reference", reason)
        if comparison.verdict != Verdict.DISAGREES:
            return comparison
        second = self._run_like(run, finer)
        return _confirmed(comparison, against(second.reference), run, second)

    def _run_worth(self, ess: float, finer: float) -> _Run:
        """The reference run, lengthened until it is worth so many independent draws or its time is spent."""
        if self._run is None:  # its time is mostly that of compiling, and is not counted
            self._run = self._sample(FIRST_SWEEPS, finer, self._time_limit)
        while self._run.ess < ess and self._run.complete and self._seconds_left > 0:
            run = self._run
            growth = np.clip(SPARE * ess / run.ess, LEAST_GROWTH, MOST_GROWTH)
            sweeps = min(int(growth * run.sweeps), MOST_SWEEPS)
            if sweeps == run.sweeps or run.ess > FULL_WORTH * CHAINS * self._most_kept(finer):
                break
            began = time.monotonic()
            longer = self._sample(sweeps, finer, self._seconds_left)
            self._run = max(run, longer, key=lambda either: either.sweeps)
            self._seconds_left -= time.monotonic() - began
        return self._run

    def _run_like(self, run: _Run, finer: float) -> _Run:
        """An independent run, from new starting points, that is as long as this one."""
        if self._second_run is None or self._second_run.sweeps < run.sweeps:
            self._second_run = self._sample(run.sweeps, finer, self._time_limit)
        return self._second_run

    def _most_kept(self, finer: float) -> float:
        """Draws of each chain; a longer run is thinned."""
        size = sum(variable.size for variable in self.graph.variables.values())
        return max(min(MOST_KEPT * finer, MOST_VALUES / (CHAINS * size)), FIRST_SWEEPS)

    def _sample(self, sweeps: int, finer: float, seconds: float) -> _Run:
        thin = math.ceil(sweeps / self._most_kept(finer))
        self._status(f"reference run of {sweeps:,} draws a chain")
        draws = gibbs(
            self.model,
            math.ceil(sweeps / thin),
            thin=thin,
            chains=CHAINS,
            cores=self._cores,
            var_names=list(self.graph.variables),
            random_seed=self._rng,
            progressbar=False,
            compute_convergence_checks=False,
            time_limit=None if math.isinf(seconds) else seconds,
        )
        stop_if_interrupted()
        made = thin * draws["posterior"].sizes["draw"]
        return _Run(draws, DrawsReference(draws, self.graph), self._least_ess(draws), made, made >= sweeps)

    def _least_ess(self, draws: xr.DataTree) -> float:
        """Among the free variables' elements that move; the number of draws if none does."""
        arrays = as_arrays(draws)
        arrays = StandardOrder.of(self.graph, arrays, list(arrays)).applied(arrays)
        free = [
            flatten(array) for name, array in arrays.items() if name in self.graph.variables and array.size
        ]
        sizes = [np.fmin.reduce(effective_size(values.transpose(2, 0, 1))) for values in free]
        return float(np.fmin.reduce([*sizes, math.prod(next(iter(arrays.values())).shape[:2])]))


def _doubt(run: _Run, comparison: Comparison) -> str:
    """Why the reference run cannot be trusted, if it cannot."""
    r_hats = comparison.table["reference_r_hat"]
    if r_hats.max() > r_hat_limit(len(r_hats)):
        evidence = f"its chains disagree about `{r_hats.idxmax()}` (R-hat {r_hats.max():.3f})"
    elif run.ess < CONVERGED_ESS:
        evidence = f"it is worth only {run.ess:,.0f} independent draws"
    else:
        return ""
    return (
        f"Our own sampler, which is the reference, has not converged in {counted(run.sweeps, 'draw')} a "
        f"chain: {evidence}. That says nothing against the fit. A higher time_limit may help."
    )


def _confirmed(first: Comparison, second: Comparison, run: _Run, second_run: _Run) -> Comparison:
    """A disagreement stands if an independent reference finds it too, and matches the first reference."""
    if doubt := _doubt(second_run, second):
        return _inconclusive(first, "reference", doubt)
    between = run.reference.judge(second_run.draws)
    if between.p_value < RUNS_DIFFER:
        reason = (
            f"Two runs of our own sampler, which is the reference, disagree about `{between.element}`. That "
            "says nothing against the fit. The posterior may have several modes."
        )
        return _inconclusive(first, "reference", reason)
    if second.verdict != Verdict.DISAGREES:
        reason = f"{first.reason} But an independent run of the reference did not confirm that."
        return _inconclusive(first, "unconfirmed", reason)
    return replace(first, reason=f"{first.reason} An independent run of the reference confirmed it.")


def _without_reference(against_itself: Comparison, refusal: ValueError) -> Comparison:
    """A fit's own diagnostics, with nothing to hold it against."""
    blank = dict.fromkeys(["reference_mean", "reference_sd", "z", "p_value"], np.nan)
    alone = replace(against_itself, table=against_itself.table.assign(**blank), joint=None)
    reason = f"Our own sampler could make no reference to hold the fit against. {refusal}"
    return _inconclusive(alone, "reference", reason)


def _inconclusive(comparison: Comparison, cause: str, reason: str) -> Comparison:
    return replace(
        comparison, verdict=Verdict.INCONCLUSIVE, cause=cause, reason=reason, draws_needed=math.nan
    )
