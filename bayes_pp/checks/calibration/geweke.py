"""Geweke's test of one transition: it must leave the joint law of parameters and data unchanged."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

from bayes_pp.bridge.simulate import Point, Simulator, require_simulable

from .quantities import PARAMETER, BadSetup, CustomQuantities, Quantities, shares_of_alpha
from .ranks import ALPHA
from .replicates import Failure
from .report import SimulationReport, collect, entropy_of, judge, require_count
from .samplers import sampler_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Transition = Callable[[Point, Point, np.random.Generator], Mapping[str, Any]]
FEWEST_REPLICATES = 100
MOST_MEMORY = 0.9  # the correlation between a chain's first and last state, above which it has hardly moved
MOST_VALUES = 10**8  # of test quantities, over all steps of all chains


@dataclass(frozen=True, repr=False, eq=False)
class Geweke(SimulationReport):
    """The result of `geweke`. `drift` is the change in each quantity's mean quantile, by step."""

    title = "Geweke test"
    drift: pd.DataFrame
    drift_error: pd.DataFrame

    def plot(self) -> "Figure":
        """The drift of the six worst quantities. A correct transition stays near zero."""
        from bayes_pp.display.plots.calibration import drift_figure

        if self.table.empty:
            raise ValueError("There is nothing to plot: too few replicates ran. See .failures.")
        worst = self.table.head(6)
        return drift_figure(
            self.drift[worst.index], self.drift_error[worst.index], worst.finding, self._lines()[0]
        )


@dataclass(frozen=True)
class _Chain:
    before: np.ndarray  # (step, quantity): at the old parameters and that step's data
    after: np.ndarray  # at the new parameters and the same data
    fresh: np.ndarray  # at as many independent draws from the model
    updated: set[str]


def geweke(
    model: pm.Model,
    transition: Transition,
    *,
    replicates: int = 500,
    steps: int = 30,
    quantities: CustomQuantities | None = None,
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
    require_count("replicates", replicates, least=2)
    require_count("steps", steps, least=1)
    require_simulable(model)
    simulator, tested = Simulator(model), Quantities(model, custom=quantities)
    if 3 * replicates * steps * len(tested.index) > MOST_VALUES:
        raise ValueError(
            f"{replicates:,} chains of {steps:,} steps with {len(tested.index):,} test quantities are over "
            f"the limit of {MOST_VALUES:,} values. Test the transition on a smaller version of the model."
        )

    def outcomes(entropy: int) -> Iterator[_Chain | Failure]:
        for number in range(replicates):
            try:
                yield _chain(simulator, tested, transition, steps, np.random.default_rng([entropy, number]))
            except BadSetup:
                raise
            except Exception as error:
                yield Failure.of(number, error)

    chains: list[_Chain]
    chains, failures = collect(outcomes(entropy_of(random_seed)), replicates, progressbar)
    if len(chains) < 2:
        table, empty = pd.DataFrame(columns=["kind", "p_value", "finding"]), pd.DataFrame()
        return Geweke(
            name, "inconclusive", "Too few replicates ran.", table, len(chains), failures, empty, empty
        )

    table, drift, error = _drift_table(chains, tested.index)
    updated = set().union(*(chain.updated for chain in chains))
    doubts = _doubts(table.loc[tested.index.quantity[tested.index.variable.isin(updated)]], len(chains))
    assurance = (
        f"Updating {', '.join(sorted(updated))} leaves all {len(table)} test quantities unchanged in law."
    )
    if fixed := [name for name in tested.names if name not in updated]:
        assurance += f" Never changed, and so not tested: {', '.join(fixed)}."
    verdict, reason = judge(table, failures, doubts, assurance)
    if verdict == "disagrees" and len(failures) and not _beyond_selection(table, failures, len(chains)):
        verdict, reason = "inconclusive", "The chains that failed may account for the drift in the others."
    return Geweke(name, verdict, reason, table, len(chains), failures, drift, error)


def _chain(
    simulator: Simulator, tested: Quantities, transition: Transition, steps: int, rng: np.random.Generator
) -> _Chain:
    state, data = simulator.joint(rng)
    states, data_sets, updated = [state], [], set()
    for step in range(steps):
        data = simulator.data(state, rng) if step else data
        handed = _copied(state)
        returned = transition(handed, _copied(data), rng)
        if not isinstance(returned, Mapping):
            raise BadSetup(f"The transition must return {{name: value}}, not {type(returned).__name__}.")
        if unknown := [name for name in returned if name not in state]:
            raise BadSetup(f"The transition returned {unknown[0]!r}, which is not a free variable.")
        new = {name: tested.checked(name, value, leading_axes=0) for name, value in returned.items()}
        updated |= {name for name in new if np.any(new[name] != state[name])}
        state = {**state, **new}
        states.append(state)
        data_sets.append(data)
    fresh_states, fresh_data = zip(*(simulator.joint(rng) for _ in range(steps)), strict=True)
    all_states, all_data = [*states[:-1], *states[1:], *fresh_states], [*data_sets, *data_sets, *fresh_data]
    before, after, fresh = np.split(tested(_stacked(all_states), _stacked(all_data), data_vary=True), 3)
    return _Chain(before, after, fresh, updated)


def _copied(point: Point) -> Point:
    return {name: values.copy() for name, values in point.items()}


def _stacked(points: Sequence[Point]) -> Point:
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def _drift_table(
    chains: list[_Chain], index: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Tests of each quantity's level and spread after a step, against three samples of the same law.

    The state just before is the sharpest baseline for the likelihood, the chain's start for a slow parameter,
    and fresh draws for a quick one.
    """
    values = np.array([[chain.before, chain.after, chain.fresh] for chain in chains]).swapaxes(0, 1)
    # Quantiles among all the values are bounded, so heavy tails cannot upset the tests.
    pooled = values.reshape(-1, values.shape[-1])
    before, after, fresh = (stats.rankdata(pooled, axis=0) / (len(pooled) + 1) - 0.5).reshape(values.shape)
    start, baselines = before[:, :1], [before, before[:, :1], fresh]
    # (test, chain, quantity): independent from chain to chain, and with mean zero if all is well
    changes = np.array(
        [(f(after) - f(base)).mean(axis=1) for f in (np.positive, np.abs) for base in baselines]
    )
    error = np.sqrt((changes**2).sum(axis=1)) / len(chains)
    z = changes.mean(axis=1) / np.maximum(error, 1e-12)

    share = shares_of_alpha(index.kind) / (2 * len(z))
    worst = np.abs(z).argmax(axis=0)
    z_worst = np.take_along_axis(z, worst[None], axis=0)[0]
    p_value = stats.norm.sf(np.abs(z_worst)) / share
    words = np.array([["drifts down", "drifts up"], ["narrows", "widens"]])
    z_needed = stats.norm.isf(ALPHA * share) + stats.norm.ppf(0.8)
    table = index.set_index("quantity")[["kind"]].assign(
        p_value=np.minimum(p_value, 1),
        z=z_worst,
        detectable=z_needed * error[1:3].min(axis=0) / np.maximum(fresh.std(axis=(0, 1)), 1e-12),
        memory=np.where(index.kind == PARAMETER, _correlation(start[:, 0], after[:, -1]), np.nan),
        finding=np.where(p_value < ALPHA, words[worst // len(baselines), (z_worst > 0) * 1], "steady"),
    )
    steps = pd.RangeIndex(1, after.shape[1] + 1, name="step")
    drift = pd.DataFrame((after - start).mean(axis=0), steps, table.index)
    drift_error = pd.DataFrame(stats.sem(after - start, axis=0), steps, table.index)
    return table.iloc[np.lexsort([-np.abs(z_worst), table.p_value])], drift, drift_error


def _correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of each column of x with the same column of y; zero where one is constant."""
    covariance = ((x - x.mean(axis=0)) * (y - y.mean(axis=0))).mean(axis=0)
    return covariance / np.maximum(x.std(axis=0) * y.std(axis=0), 1e-12)


def _beyond_selection(table: pd.DataFrame, failures: pd.Series, chains: int) -> bool:
    """Whether the drift would stand had every failed chain drifted the other way, by three typical sizes."""
    return bool(table.z.abs().max() - 3 * len(failures) / np.sqrt(chains) > 5)


def _doubts(updated: pd.DataFrame, chains: int) -> list[str]:
    """Why no drift would not yet show that the transition is right, from the rows of what it updates."""
    if updated.empty:
        return ["The transition never changed the state."]
    if updated.memory.max() > MOST_MEMORY:
        return [
            f"{updated.memory.idxmax()} hardly moved, so an error could not build up. Use more steps, or a "
            "model with fewer observations."
        ]
    needed = max(FEWEST_REPLICATES, chains * (updated.detectable.max() / 0.2) ** 2)
    if chains < needed:
        return [
            f"Nothing is wrong so far, but it takes about {needed:,.0f} replicates to see a drift of 0.2 sd."
        ]
    return []
