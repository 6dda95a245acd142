"""Simulation-based calibration: does a sampler give the right posterior on data simulated from the model?"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.bridge.samplers.points import Point
from bayes_pp.bridge.simulate import Simulator, require_simulable
from bayes_pp.checks.compare.derived import Quantities
from bayes_pp.checks.options import entropy_of, require_count
from bayes_pp.checks.verdict import Verdict

from .quantities import CUSTOM, LIKELIHOOD, OBSERVATION, PARAMETER, PRIOR, QuantityTable, shares_of_alpha
from .ranks import (
    ALPHA,
    GRID,
    POWER,
    TOLERANCE,
    ecdf_band,
    ecdf_counts,
    fractional_ranks,
    replicates_needed,
    uniformity,
)
from .replicates import Experiment, Ranked, run_replicates
from .report import FEWEST_JUDGED, ROWS_SHOWN, TOO_FEW, SimulationReport, collect, empty_table, judge
from .samplers import sampler_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_DRAWS = 7  # a rank among fewer says little about the posterior's width
TELLING_Z = 3  # a shift or spread of the ranks must be this many standard errors to be named as the fault


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Calibration(SimulationReport):
    """The result of `calibrate`. `ranks` holds the truth's fractional rank, by replicate and quantity."""

    title = "Calibration"
    legend = (
        "`bias` is how far off the draws are and `width` how wide, both in posterior standard deviations, so "
        "0 and 1 are right. `draws` is the number of independent draws among which the true value was ranked."
    )
    ranks: pd.DataFrame
    _experiment: Experiment

    def simulation(self, replicate: int) -> tuple[Point, Point]:
        """The true parameters and the data of one replicate, such as one in `failures`."""
        return Simulator(self._experiment.model).joint(self._experiment.generators(replicate)[0])

    def plot(self, quantities: Sequence[str] | None = None) -> "Figure":
        """The rank ECDF, less the uniform, in its simultaneous band; by default of the six worst."""
        from bayes_pp.display.plots.calibration import RankPanel, rank_ecdf_figure

        if self.table.empty:
            raise ValueError("There are no ranks to plot: too few replicates ran. See .failures.")
        worst = self.table.index[:ROWS_SHOWN]
        names = [quantities] if isinstance(quantities, str) else list(quantities or worst)
        if unknown := [name for name in names if name not in self.table.index]:
            raise ValueError(f"{unknown[0]!r} is not a test quantity; they are the rows of .table.")
        alphas = pd.Series(ALPHA * shares_of_alpha(self.table.kind), index=self.table.index)
        panels = [
            RankPanel(
                name,
                self.table.finding[name],
                ecdf_counts(self.ranks[name].to_numpy()) / self.replicates,
                *ecdf_band(self.replicates, alphas[name]),
            )
            for name in names
        ]
        return rank_ecdf_figure(GRID, panels, self.sampler, self.headline)


def calibrate(
    model: pm.Model,
    sampler: Any = "gibbs",
    *,
    replicates: int = 1000,
    draws: int | None = None,
    tune: int = 400,
    var_names: Sequence[str] | None = None,
    quantities: Quantities | None = None,
    random_seed: Any = None,
    executor: Executor | None = None,
    progressbar: bool = True,
) -> Calibration:
    """Test a sampler on data sets simulated from the model.

    Each replicate draws parameters from the prior and data given them, and runs the sampler on those data.
    If the sampler is right, the true parameters are one more posterior draw, so their rank among the draws is
    uniform. The model's own data only lend their shape.

    Args:
        model: a PyMC model with proper priors, no Potential and no constraining transform.
        sampler: "gibbs", "nuts", "metropolis", a PyMC step class such as `pm.Slice` (options through
            `functools.partial`), or a function `f({observed name: array}, rng) -> {name: array (draw, ...)}`
            that returns one chain, in order, without its warm-up.
        replicates: the number of data sets. "agrees" needs about 500, and more for a large model.
        draws, tune: the chain and warm-up of a named sampler or step class. By default the chain is
            lengthened, from 256 draws up to 16,384, until it holds enough independent ones.
        var_names: the free variables whose elements are ranked; all by default.
        quantities: further test quantities, `{label: f(values) -> number}`, where `values` maps the name of
            each free and observed variable to its value.
        random_seed: the same seed gives the same result, on any executor.
        executor: any `concurrent.futures` executor, such as Dask's `client.get_executor()`.
        progressbar: whether to show progress.

    Returns:
        A `Calibration`. A correct sampler gets "disagrees" at most 1% of the time. Ctrl-C judges the
        replicates finished so far.
    """
    name = sampler_name(sampler)
    require_count("replicates", replicates, least=FEWEST_JUDGED)
    require_count("tune", tune, least=0)
    if draws is not None:
        require_count("draws", draws, least=1)
    with interruptible():
        require_simulable(model)
        index = QuantityTable(model, var_names, quantities).index
    experiment = Experiment(model, sampler, draws, tune, var_names, quantities, entropy_of(random_seed))
    collected = collect(run_replicates(experiment, replicates, executor), replicates, progressbar)
    ran: list[Ranked] = collected.ran

    if len(ran) < FEWEST_JUDGED:
        ranks = pd.DataFrame()
        table = empty_table()
        verdict, reason = Verdict.INCONCLUSIVE, TOO_FEW
    else:
        ranks, table = _rank_table(ran, index, np.random.default_rng(experiment.entropy))
        doubt = _doubt(table, ran, has_data=bool(model.observed_RVs))
        assurance = (
            f"No error was found in any of the {len(table)} test quantities. This many replicates detect a "
            f"bias of {TOLERANCE} posterior standard deviations with probability {POWER} or more."
        )
        verdict, reason = judge(table, collected.failures, doubt, assurance)
        table = table.drop(columns="needed")
    return Calibration(
        sampler=name,
        verdict=verdict,
        reason=reason,
        table=table,
        replicates=len(ran),
        failures=collected.failures,
        interrupted=collected.interrupted,
        ranks=ranks,
        _experiment=experiment,
    )


def _rank_table(
    ran: list[Ranked], index: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The fractional ranks, and the test of each quantity with the worst first."""
    evaluated = np.all([replicate.evaluated for replicate in ran], axis=0)
    ranks, kept = fractional_ranks(
        np.array([replicate.ladder[:, evaluated] for replicate in ran]),
        np.array([replicate.ess[evaluated] for replicate in ran]),
        np.array([replicate.length for replicate in ran]),
        rng,
    )
    table = index[evaluated].set_index("quantity")[["kind"]]
    shares = shares_of_alpha(table.kind)
    test = uniformity(ranks)
    p_value = test.p_value / shares
    findings = map(_finding, table.kind, p_value, test.shift_z, test.spread_z)
    table = table.assign(
        p_value=np.minimum(p_value, 1),
        bias=-test.shift,
        width=1 / test.spread,
        draws=np.median(kept, axis=0).astype(int),
        finding=list(findings),
        needed=replicates_needed(kept, ALPHA * shares),
    )
    numbers = pd.Index([replicate.number for replicate in ran], name="replicate")
    # Far out, p-values underflow to zero; the size of the departure orders those.
    order = np.lexsort([-np.hypot(test.shift_z, test.spread_z), table.p_value])
    return pd.DataFrame(ranks, numbers, table.index), table.iloc[order]


def _finding(kind: str, p_value: float, shift_z: float, spread_z: float) -> str:
    """What the shape of the ranks says about the draws."""
    if p_value >= ALPHA:
        return "uniform"
    if max(abs(shift_z), abs(spread_z)) < TELLING_Z:
        return "draws have the wrong shape"
    if abs(spread_z) > abs(shift_z):
        return "draws are too narrow" if spread_z > 0 else "draws are too wide"
    if kind in (LIKELIHOOD, OBSERVATION):
        return "draws fit the data too poorly" if shift_z > 0 else "draws fit the data too well"
    if kind == PRIOR:
        return "draws fit the prior too poorly" if shift_z > 0 else "draws fit the prior too well"
    return "draws are too low" if shift_z > 0 else "draws are too high"


def _doubt(table: pd.DataFrame, ran: list[Ranked], has_data: bool) -> str | None:
    """Why uniform ranks would not yet show that the sampler is right."""
    main = table[table.kind.isin([PARAMETER, LIKELIHOOD, CUSTOM])]
    if main.empty:
        return "No parameter, likelihood or test quantity of your own was tested."
    if main.draws.min() < FEWEST_DRAWS:
        return (
            f"The chains hold too few independent draws of `{main.draws.idxmin()}` to test its width. "
            "Run the sampler for longer."
        )
    data_tested = (table.kind == LIKELIHOOD).any() or any(replicate.custom_read_data for replicate in ran)
    if has_data and not data_tested:
        return (
            "Without every free variable the likelihood is unknown, so a sampler that ignores the data would "
            "pass. Return them all, or give quantities that involve the data."
        )
    if len(ran) < main.needed.max():
        return (
            f"Nothing is wrong so far, but it takes {main.needed.max():,.0f} replicates to detect a bias of "
            f"{TOLERANCE} posterior standard deviations."
        )
    return None
