"""Verdicts without an exact answer: the samplers are compared with each other."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import xarray as xr

from bayes_pp.checks.compare.compare import TOLERANCE, compare
from bayes_pp.checks.compare.result import AGREES, DISAGREES, INCONCLUSIVE, Comparison

from .trial import Trial, doubted

Pairs = dict[tuple[str, str], Comparison]


def judge_alone(draws: xr.DataTree, names: list[str], level: float) -> Comparison:
    """Whether a run has mixed and is long enough to agree with another as good as itself."""
    result = compare(draws, draws, var_names=names, level=level, tolerance=0.97 * TOLERANCE)
    blank = dict.fromkeys(["reference_mean", "reference_sd", "z", "p_value"], np.nan)
    return replace(result, table=result.table.assign(**blank))


def compare_pairs(trials: list[Trial], names: list[str], level: float) -> Pairs:
    """A comparison for each pair of samplers whose chains have warmed up."""
    runs = {t.name: t.run.draws for t in trials if t.run and not t.error and not t.unsettled}
    return {(a, b): compare(runs[a], runs[b], var_names=names, level=level) for a, b in combinations(runs, 2)}


def judge_each_other(
    trials: list[Trial], names: list[str], level: float, announce: Callable[[str], None]
) -> None:
    """Replace each trial's comparison with itself by the one with another that decides its verdict."""
    first = pairs = compare_pairs(trials, names, level)
    suspects = {name for pair, result in first.items() if result.verdict == DISAGREES for name in pair}
    earlier = {trial.name: trial.run for trial in trials}
    for trial in trials:
        if trial.name in suspects and not any(t.interrupted for t in trials):
            announce(trial.name)
            trial.repeat(partial(judge_alone, names=names, level=level))
    if suspects:
        pairs = compare_pairs(trials, names, level)
    fresh = {trial.name for trial in trials if trial.run is not earlier[trial.name]}
    verdicts: dict[str, dict[str, str]] = {trial.name: {} for trial in trials}
    for (a, b), result in pairs.items():
        unconfirmed = result.verdict == DISAGREES and not fresh & {a, b}
        verdicts[a][b] = verdicts[b][a] = INCONCLUSIVE if unconfirmed else result.verdict

    runs = {trial.name: trial.run.draws for trial in trials if trial.run}
    for trial in trials:
        other = _decisive(trial.name, verdicts)
        if other and (verdicts[trial.name][other] != INCONCLUSIVE or trial.verdict == AGREES):
            result = pairs.get((trial.name, other)) or compare(
                runs[trial.name], runs[other], var_names=names, level=level
            )
            if verdicts[trial.name][other] == INCONCLUSIVE:
                result = replace(doubted(result, "no fresh run has confirmed it"), cause="alone")
            trial.comparison = replace(result, reason=f"Against {other}: {result.reason}")
            if result.verdict == DISAGREES:
                trial.remarks.append("Fresh runs confirmed it.")
        elif trial.comparison and trial.verdict == AGREES:
            reason = "There is no other settled run to compare it with."
            trial.comparison = replace(trial.comparison, verdict=INCONCLUSIVE, cause="alone", reason=reason)


def _decisive(name: str, verdicts: dict[str, dict[str, str]]) -> str | None:
    """The other sampler whose comparison with this one is its verdict."""
    allies, rivals, rest = (
        [other for other, found in verdicts[name].items() if found == verdict]
        for verdict in (AGREES, DISAGREES, INCONCLUSIVE)
    )
    # A rival is outvoted if an ally rejects it too.
    unanswered = [r for r in rivals if not any(verdicts[ally].get(r) == DISAGREES for ally in allies)]
    return next(iter(unanswered + allies + rest), None)
