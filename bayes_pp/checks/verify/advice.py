"""From a finished trial to its entry in the report, with what to try next."""

from bayes_pp.checks.compare.result import AGREES, DISAGREES, INCONCLUSIVE
from bayes_pp.checks.verify.report.sampler import FAILED, SamplerResult

from .trial import Trial

REPARAMETERISE = "Try target_accept=0.99, or write hierarchical effects in non-centred form."


def conclude(trial: Trial, interrupted: bool) -> SamplerResult:
    comparison, run = trial.comparison, trial.run
    if trial.error:
        verdict, reason, comparison = FAILED, trial.error, None
    elif comparison:
        verdict, reason = comparison.verdict, " ".join([comparison.reason, *trial.remarks])
    else:
        verdict, reason = INCONCLUSIVE, "Interrupted." if interrupted else "Time ran out before any draw."
    return SamplerResult(
        description=trial.sampler.description if trial.sampler else "",
        custom=trial.custom,
        verdict=verdict,
        reason=reason,
        advice="" if interrupted and verdict == INCONCLUSIVE else _advice(trial),
        divergences=run.divergences if run else None,
        seconds=trial.seconds,
        comparison=comparison,
        draws=run.draws if run else None,
    )


def _advice(trial: Trial) -> str:
    if trial.error:
        return "Run this sampler by itself for the whole error, or leave it out with samplers=[...]."
    if not trial.comparison or not trial.run:
        return f"Raise time_limit above {trial.time_limit:g} s."
    table, cause = trial.comparison.table, trial.comparison.cause
    if trial.run.tuned < trial.tune and trial.verdict != AGREES:
        least = trial.time_limit * trial.tune / max(trial.run.tuned, 1)
        return f"Tuning was cut to {trial.run.tuned:,} of {trial.tune:,} steps. {_time_needed(least)}"
    if trial.run.divergences:
        count = f"{trial.run.divergences:,} transition{'s' * (trial.run.divergences > 1)} diverged"
        harm = "without a bias that this run could see" if trial.verdict == AGREES else "which can bias NUTS"
        return f"{count}, {harm}. {REPARAMETERISE}"
    if trial.verdict == AGREES:
        return ""
    if cause == "stuck":
        return "Look for a deterministic link or a hard constraint that one-at-a-time moves cannot cross."
    if trial.verdict == DISAGREES:
        if trial.custom:
            return "Check the step's acceptance ratio, Hastings term and Jacobian, and rates against scales."
        return "Do not use these draws. Look in report.plot() for a missed mode or tail, or a slow start."
    if cause == "alone":
        return "Give the other samplers what they need to reach a verdict."
    if table["r_hat"].max() > 1.5:
        return "Look in report.plot() for several modes or a narrow ridge, which more time seldom cures."
    if trial.seconds_needed > trial.time_limit:
        return _time_needed(trial.seconds_needed)
    return "Raise time_limit, or tune and draws."


def _time_needed(seconds: float) -> str:
    return f"At this rate a verdict needs time_limit={float(f'{1.5 * seconds:.2g}'):.0f} or more."
