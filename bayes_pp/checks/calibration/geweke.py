"""Geweke's test of one transition: it must leave the joint law of parameters and data unchanged."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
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

from .drift import Drift, QuantityPath, measure_drift
from .quantities import BadSetup, QuantityTable
from .ranks import TOLERANCE
from .replicates import attempt
from .report import FEWEST_JUDGED, ROWS_SHOWN, TOO_FEW, SimulationReport, collect, empty_table, judge
from .samplers import sampler_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type UserUpdate = Callable[[Point, Point, np.random.Generator], Mapping[str, Any]]
FEWEST_REPLICATES = 100  # for the mean over chains to be near enough to normal
MOST_MEMORY = 0.9  # the correlation between a chain's first and last state, above which it has hardly moved
MOST_VALUES = 10**8  # of test quantities, over all steps of all chains
FAILED_CHAIN_DRIFT = 3  # the drift, in typical sizes, that a chain which failed is supposed to have hidden
CONVINCING_Z = 5  # what must remain of a z after allowing for that


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Geweke(SimulationReport):
    """The result of `geweke`. `drift` is the change in each quantity's mean quantile, by step."""

    title = "Geweke test"
    legend = (
        "`z` is its drift in standard errors, and `detectable` the smallest drift that would have been seen, "
        "in prior standard deviations. `memory` is the correlation between a chain's first and last state."
    )
    drift: pd.DataFrame
    drift_error: pd.DataFrame

    def plot(self) -> "Figure":
        """The drift of the six worst quantities. A correct transition stays near zero."""
        from bayes_pp.display.plots.calibration import drift_figure

        if self.table.empty:
            raise ValueError("There is nothing to plot: too few replicates ran. See .failures.")
        worst = self.table.head(ROWS_SHOWN)
        return drift_figure(
            self.drift[worst.index], self.drift_error[worst.index], worst.finding, self.headline
        )


def geweke(
    model: pm.Model,
    transition: UserUpdate,
    *,
    replicates: int = 500,
    steps: int = 30,
    quantities: Quantities | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Geweke:
    """Test that one step of a sampler leaves the posterior unchanged.

    Each replicate starts from an exact draw of parameters and data, then alternates the transition with
    fresh data given the parameters. With a correct transition every state is another exact draw, while an
    error builds up. Replicates are independent, so there is no warm-up and no autocorrelation to estimate.

    The test shows invariance. It does not show that the transition, repeated, reaches the whole posterior.

    Args:
        model: as for `calibrate`. Few observations make the test sharper.
        transition: `f(state, observed, rng) -> {name: new value}`, where `state` holds every free variable.
            It may return only those that it updates.
        replicates, steps: the number of chains, and their length.
        quantities, random_seed, progressbar: as in `calibrate`.
    """
    if not callable(transition):
        raise ValueError(f"transition must be a function of (state, observed, rng); got {transition!r}.")
    name = sampler_name(transition)
    require_count("replicates", replicates, least=FEWEST_JUDGED)
    require_count("steps", steps, least=1)
    with interruptible():
        require_simulable(model)
        simulator = Simulator(model)
        tested = QuantityTable(model, custom=quantities)
    if 3 * replicates * steps * len(tested.index) > MOST_VALUES:
        raise ValueError(
            f"{replicates:,} chains of {steps:,} steps with {len(tested.index):,} test quantities are over "
            f"the limit of {MOST_VALUES:,} values. Test the transition on a smaller version of the model."
        )

    entropy = entropy_of(random_seed)
    run = partial(_run_chain, simulator, tested, transition, steps)
    outcomes = (attempt(n, partial(run, np.random.default_rng([entropy, n]))) for n in range(replicates))
    collected = collect(outcomes, replicates, progressbar)
    chains: list[QuantityPath] = collected.ran

    if len(chains) < FEWEST_JUDGED:
        drift = Drift(empty_table(), pd.DataFrame(), pd.DataFrame())
        verdict, reason = Verdict.INCONCLUSIVE, TOO_FEW
    else:
        drift = measure_drift(chains, tested.index)
        verdict, reason = _judge(drift.table, chains, tested, collected.failures)
    return Geweke(
        sampler=name,
        verdict=verdict,
        reason=reason,
        table=drift.table,
        replicates=len(chains),
        failures=collected.failures,
        interrupted=collected.interrupted,
        drift=drift.by_step,
        drift_error=drift.error_by_step,
    )


def _run_chain(
    simulator: Simulator, tested: QuantityTable, transition: UserUpdate, steps: int, rng: np.random.Generator
) -> QuantityPath:
    state, data = simulator.joint(rng)
    states = [state]
    data_sets = []
    updated = set()
    for step in range(steps):
        if step:
            data = simulator.data(state, rng)
        new = _read(transition(deepcopy(state), deepcopy(data), rng), tested)
        updated |= {name for name in new if np.any(new[name] != state[name])}
        state = state | new
        states.append(state)
        data_sets.append(data)
    fresh_states, fresh_data = zip(*(simulator.joint(rng) for _ in range(steps)), strict=True)
    all_states = _stacked([*states[:-1], *states[1:], *fresh_states])
    all_data = _stacked([*data_sets, *data_sets, *fresh_data])
    before, after, fresh = np.split(tested(all_states, all_data, data_vary=True), 3)
    return QuantityPath(before, after, fresh, updated)


def _read(returned: Any, tested: QuantityTable) -> Point:
    """What the transition returned, checked against the model."""
    if not isinstance(returned, Mapping):
        raise BadSetup(f"The transition must return {{name: value}}, not {type(returned).__name__}.")
    if unknown := [name for name in returned if name not in tested.shapes]:
        raise BadSetup(f"The transition returned {unknown[0]!r}, which is not a free variable.")
    return {name: tested.checked(name, value, leading_axes=0) for name, value in returned.items()}


def _stacked(points: Sequence[Point]) -> Point:
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def _judge(
    table: pd.DataFrame, chains: list[QuantityPath], tested: QuantityTable, failures: pd.Series
) -> tuple[Verdict, str]:
    updated = set().union(*(chain.updated for chain in chains))
    updated_rows = table.loc[tested.index.quantity[tested.index.variable.isin(updated)]]
    assurance = (
        f"Updating {', '.join(sorted(updated))} leaves the distributions of all {len(table)} test quantities "
        "as they should be."
    )
    if fixed := [name for name in tested.names if name not in updated]:
        assurance += f" Never changed, and so not tested: {', '.join(fixed)}."
    verdict, reason = judge(table, failures, _doubt(updated_rows, len(chains)), assurance)
    if verdict == Verdict.DISAGREES and _may_be_selection(table, len(failures), len(chains)):
        return Verdict.INCONCLUSIVE, "The chains that failed may account for the drift in the others."
    return verdict, reason


def _may_be_selection(table: pd.DataFrame, failed: int, ran: int) -> bool:
    """Whether the drift might vanish, had every chain that failed drifted the other way."""
    remaining_z = table.z.abs().max() - FAILED_CHAIN_DRIFT * failed / np.sqrt(ran)
    return failed > 0 and remaining_z <= CONVINCING_Z


def _doubt(updated: pd.DataFrame, chains: int) -> str | None:
    """Why no drift would not yet show that the transition is right, from the rows of what it updates."""
    if updated.empty:
        return "The transition never changed the state."
    if updated.memory.max() > MOST_MEMORY:
        return (
            f"`{updated.memory.idxmax()}` hardly moved, so an error could not build up. Use more steps, or a "
            "model with fewer observations."
        )
    needed = max(FEWEST_REPLICATES, chains * (updated.detectable.max() / TOLERANCE) ** 2)
    if chains < needed:
        return (
            f"Nothing is wrong so far, but it takes about {needed:,.0f} replicates to detect a drift of "
            f"{TOLERANCE} prior standard deviations."
        )
    return None
