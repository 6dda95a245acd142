"""How samplers get their verdicts: against the exact posterior, or else against each other."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import xarray as xr

from bayes_pp.checks.compare.references import LEVEL, DrawsReference, ExactReference, Reference
from bayes_pp.checks.compare.result import Comparison
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.progress import StatusLine
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.exact import Posterior

from .modes import with_missed_modes
from .trial import UNCONFIRMED, Judge, Trial, doubted
from .verification import Settings

SPARE = 0.97  # on the tolerance of a run by itself, so that it still suffices beside another as good
LENGTH_MARGIN = 1.2  # on the draws that such a run seems to need

type PairVerdicts = dict[Trial, dict[Trial, Verdict]]


class Strategy(ABC):
    """What the samplers of one report are held against, and what follows for each."""

    def __init__(self, trials: list[Trial], graph: Graph, settings: Settings, status: StatusLine) -> None:
        self._trials = trials
        self._graph = graph
        self._settings = settings
        self._status = status
        self._pair_level = LEVEL / max(math.comb(len(trials), 2), 1)
        self._latest: dict[tuple[str, str], tuple[xr.DataTree, xr.DataTree | None, Comparison]] = {}

    @abstractmethod
    def run(self, trial: Trial) -> None:
        """Run a sampler that has been built."""

    @abstractmethod
    def settled(self) -> bool:
        """Whether the samplers run so far decide the report's outcome."""

    @abstractmethod
    def conclude(self) -> list[str]:
        """Give each sampler its final verdict. Returns notes for the report."""

    def break_off(self) -> None:
        """After an interrupt, leave only the verdicts that had become final."""
        for trial in self._trials:
            trial.keep_unjudged_draws()
            if trial.comparison is not None and not trial.confirmed:
                trial.comparison = doubted(trial.comparison, UNCONFIRMED)

    def _confirm(self, trial: Trial, judge: Judge) -> None:
        self._status.stage(f"{trial.name}, a fresh run to confirm")
        trial.repeat(judge)
        if trial.verdict == Verdict.DISAGREES:
            trial.confirmed = True
            trial.remarks.append("Two independent runs were both rejected.")
        elif trial.verdict == Verdict.AGREES:
            trial.remarks.append("A first, shorter run was rejected; this fresh one was not.")

    def _compare(
        self, draws: xr.DataTree, reference: Reference, level: float, spare: float = 1
    ) -> Comparison:
        settings = self._settings
        tolerance = spare * settings.tolerance
        return reference.judge(draws, quantities=settings.quantities, level=level, tolerance=tolerance)

    def _against(self, other: Trial, name: str, draws: xr.DataTree) -> Comparison:
        """The draws of the sampler `name` against another's. The latest result for each pair is kept."""
        latest = self._latest.get((name, other.name))
        if latest and latest[0] is draws and latest[1] is other.draws:
            return latest[2]
        result = self._compare(draws, DrawsReference(other.draws, self._graph), self._pair_level)
        result = replace(result, reason=f"Against {other.name}: {result.reason}")
        self._latest[name, other.name] = (draws, other.draws, result)
        return result

    def _between(self, trial: Trial, other: Trial) -> Comparison:
        assert trial.draws is not None
        return self._against(other, trial.name, trial.draws)


class AgainstExact(Strategy):
    def __init__(
        self, trials: list[Trial], graph: Graph, settings: Settings, status: StatusLine, exact: Posterior
    ) -> None:
        super().__init__(trials, graph, settings, status)
        self._method = exact.method
        self._reference = ExactReference(exact, settings.seed)

    def run(self, trial: Trial) -> None:
        trial.settle(self._judge)
        if trial.verdict == Verdict.DISAGREES:
            self._confirm(trial, self._judge)

    def settled(self) -> bool:
        conclusive = (Verdict.AGREES, Verdict.DISAGREES)
        return any(trial.verdict in conclusive for trial in self._trials if trial.name != "gibbs")

    def conclude(self) -> list[str]:
        """Samplers that agree with each other, and not with the exact posterior, put that in doubt."""
        if any(trial.verdict == Verdict.AGREES for trial in self._trials if trial.name != "gibbs"):
            return []
        rejected = [trial for trial in self._trials if trial.credible and trial.verdict == Verdict.DISAGREES]
        for first, second in combinations(rejected, 2):
            if self._between(second, first).verdict == Verdict.AGREES:
                return [
                    f"{first.name} and {second.name} are consistent with each other but not with the "
                    f"{self._method}, which puts the {self._method} in doubt. The samplers may also have "
                    "missed the same mode."
                ]
        return []

    def _judge(self, draws: xr.DataTree) -> Comparison:
        comparison = self._compare(draws, self._reference, LEVEL / len(self._trials))
        return comparison if comparison.ok else with_missed_modes(comparison, draws, self._graph)


class AgainstEachOther(Strategy):
    """The first run that is long enough by itself becomes the baseline against which later ones are run."""

    _baseline: Trial | None = None
    _concluded = False

    def run(self, trial: Trial) -> None:
        trial.settle(partial(self._against_baseline, trial.name) if self._baseline else self._alone)
        if trial.missed_mode and trial.verdict == Verdict.DISAGREES:
            self._confirm(trial, self._alone)
        if not self._baseline and trial.verdict == Verdict.AGREES:
            self._baseline = trial

    def settled(self) -> bool:
        agreeing = sum(trial.verdict == Verdict.AGREES for trial in self._trials)
        return agreeing > 1 or any(trial.confirmed for trial in self._trials)

    def conclude(self) -> list[str]:
        self._status.stage("comparing the samplers")
        verdicts = self._pair_verdicts()
        suspects = [trial for trial in verdicts if Verdict.DISAGREES in verdicts[trial].values()]
        if suspects:
            verdicts = self._after_fresh_runs(suspects)
        self._status.stage("comparing the samplers")
        finals = {trial: self._final(trial, verdicts) for trial in self._trials}
        for trial, comparison in finals.items():
            trial.comparison = comparison
            if trial.verdict == Verdict.DISAGREES and not trial.confirmed:
                trial.confirmed = True
                trial.remarks.append("Fresh runs confirmed it.")
        self._concluded = True
        return []

    def break_off(self) -> None:
        super().break_off()
        if self._concluded:
            return
        for trial in self._trials:
            if trial.comparison is not None and trial.verdict == Verdict.AGREES:
                trial.comparison = _uncompared(
                    trial.comparison, "The samplers had not all been compared yet."
                )

    def _against_baseline(self, name: str, draws: xr.DataTree) -> Comparison:
        assert self._baseline
        return with_missed_modes(self._against(self._baseline, name, draws), draws, self._graph)

    def _alone(self, draws: xr.DataTree) -> Comparison:
        """Whether a run has mixed, and is long enough to agree with another as good as itself."""
        result = self._compare(draws, DrawsReference(draws, self._graph), self._pair_level, SPARE)
        blank = dict.fromkeys(["reference_mean", "reference_sd", "z", "p_value"], np.nan)
        # Both sides grow together here, so the error falls as the square root of the length.
        growth = LENGTH_MARGIN * (result.detectable_bias / (SPARE * self._settings.tolerance)) ** 2
        sizes = draws["posterior"].sizes
        needed = np.minimum(result.draws_needed, growth * sizes["chain"] * sizes["draw"])
        table = result.table.assign(**blank)
        result = replace(result, table=table, draws_needed=float(needed), reason=_reason_alone(result))
        return with_missed_modes(result, draws, self._graph)

    def _pair_verdicts(self) -> PairVerdicts:
        """Each sampler's verdict against each other, among those that have warmed up and missed no mode."""
        credible = [trial for trial in self._trials if trial.credible]
        verdicts: PairVerdicts = {trial: {} for trial in credible}
        for earlier, later in combinations(credible, 2):
            verdicts[earlier][later] = verdicts[later][earlier] = self._between(later, earlier).verdict
        return verdicts

    def _after_fresh_runs(self, suspects: list[Trial]) -> PairVerdicts:
        """The verdicts once these have run again. A rejection needs a fresh run on one side at least."""
        earlier = {trial: trial.run for trial in self._trials}
        for trial in suspects:
            self._status.stage(f"{trial.name}, a fresh run to confirm")
            trial.repeat(self._alone)
        verdicts = self._pair_verdicts()
        stale = [trial for trial in verdicts if trial.run is earlier[trial]]
        for first, second in combinations(stale, 2):
            if verdicts[first][second] == Verdict.DISAGREES:
                verdicts[first][second] = verdicts[second][first] = Verdict.INCONCLUSIVE
        return verdicts

    def _final(self, trial: Trial, verdicts: PairVerdicts) -> Comparison | None:
        """The comparison with another sampler that decides this one's verdict."""
        own = trial.comparison
        if trial.missed_mode:
            return own
        other = _decisive(trial, verdicts)
        if other and verdicts[trial][other] != Verdict.INCONCLUSIVE:
            # The tests are not quite symmetric, and both samplers must get the same answer.
            found = self._between(trial, other)
            return found if found.verdict == verdicts[trial][other] else self._mirrored(found, other, trial)
        if own is None or own.verdict != Verdict.AGREES:
            return None if own is None else doubted(own, UNCONFIRMED)
        if other:
            return _uncompared(own, f"The run of {other.name} was not good enough to settle a comparison.")
        return _uncompared(own, "There is no other settled run to compare it with.")

    def _mirrored(self, found: Comparison, other: Trial, trial: Trial) -> Comparison:
        """This sampler's table, with the verdict that the other got against it."""
        theirs = self._between(other, trial)
        reason = f"Compared with {other.name}, whose entry gives the result."
        return replace(found, verdict=theirs.verdict, cause=theirs.cause, reason=reason)


def _reason_alone(comparison: Comparison) -> str:
    """Why a run that was held against itself is not yet fit to be held against another."""
    if comparison.cause == "r_hat":
        return f"Its chains disagree with each other about `{comparison.element}`."
    if comparison.cause in ("short", "reference"):
        return f"Its run holds too few independent draws of `{comparison.element}` for a verdict."
    return comparison.reason


def _uncompared(comparison: Comparison, reason: str) -> Comparison:
    """A run that is good in itself, but that nothing has confirmed."""
    return replace(comparison, verdict=Verdict.INCONCLUSIVE, cause="alone", reason=reason)


def _decisive(trial: Trial, verdicts: PairVerdicts) -> Trial | None:
    """The other sampler whose comparison with this one is its verdict."""

    def those(verdict: Verdict) -> list[Trial]:
        return [other for other, found in verdicts.get(trial, {}).items() if found == verdict]

    allies = those(Verdict.AGREES)
    # A rival is outvoted if an ally rejects it too.
    unanswered = [
        rival
        for rival in those(Verdict.DISAGREES)
        if not any(verdicts[ally].get(rival) == Verdict.DISAGREES for ally in allies)
    ]
    return next(iter([*unanswered, *allies, *those(Verdict.INCONCLUSIVE)]), None)
