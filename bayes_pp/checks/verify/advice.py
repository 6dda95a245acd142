"""What to try next, from the model and from how its run went."""

from bayes_pp.checks.compare.result import Comparison
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.text import counted
from bayes_pp.graph.factors import Graph

from .modes import MISSED_MODE
from .trial import Trial

CAUTIOUS_ACCEPT = 0.99
SCALES = ("sigma", "scale", "cov")  # the parameters that set the spread of the laws used for effects
EFFECT_LAWS = ("normal", "t", "laplace", "cauchy", "multivariate_normal")
FAR_APART = 1.5  # an R-hat that more time seldom cures
FEWEST_EFFECTIVE = 20  # from a smaller ESS, the length needed cannot be told to within a factor of a few
# A longer run shows a lower ESS per draw, and a sampler that must restart pays for its earlier runs too.
TIME_MARGIN = 4
ON_MODES = (
    "Sample with `bp.gibbs`, which moves between the modes that it finds, or rule a mode out by the prior."
)
LEAST_SUGGESTED = 5  # seconds; the pace of a very short run is a poor guide
NO_LIMIT = "With time_limit=None it runs until there is a verdict."


def advice_on_fit(comparison: Comparison, divergences: int | None, graph: Graph) -> str:
    if comparison.cause == MISSED_MODE:
        return ON_MODES
    if divergences:
        return _on_divergences(divergences, comparison.verdict, graph, target_accept=None)
    if comparison.verdict == Verdict.DISAGREES:
        return "Do not rely on these draws where an error of that size matters."
    return ""


def advice_on_trial(trial: Trial, graph: Graph, target_accept: float | None) -> str:
    if trial.error:
        return "Run this sampler by itself for the whole error, or leave it out with samplers=[...]."
    if trial.missed_mode and trial.name != "gibbs":
        return ON_MODES
    divergences = trial.run.divergences if trial.run else None
    sentences = [_on_divergences(divergences, trial.verdict, graph, target_accept)] if divergences else []
    if trial.verdict == Verdict.INCONCLUSIVE:
        sentences.append(_on_no_verdict(trial))
    elif trial.verdict == Verdict.DISAGREES and not divergences:
        sentences.append(_on_rejection(trial))
    return " ".join(sentences)


def _on_divergences(count: int, verdict: Verdict, graph: Graph, target_accept: float | None) -> str:
    harm = "though no bias shows in this run" if verdict == Verdict.AGREES else "which can bias the draws"
    sentences = [f"The sampler lost its way (diverged) in {counted(count, 'step')}, {harm}."]
    if effects := _centred_effects(graph):
        sentences.append(
            f"A likely cause is that `{effects[0]}` has a spread that is itself unknown: write it as that "
            "spread times standardised values (the non-centred form)."
        )
    if target_accept is None or target_accept < CAUTIOUS_ACCEPT:
        sentences.append(f"For NUTS, smaller steps may help: pass target_accept={CAUTIOUS_ACCEPT}.")
    elif not effects:
        sentences.append("Look for a hard edge in the density, or for parameters on very different scales.")
    return " ".join(sentences)


def _centred_effects(graph: Graph) -> list[str]:
    """The free variables whose prior has a spread that depends on other free variables."""
    priors = [graph.factors[name] for name in graph.variables if name in graph.factors]
    return [
        prior.name
        for prior in priors
        if prior.law in EFFECT_LAWS
        and any(prior.parameters[scale].expr.variables for scale in SCALES if scale in prior.parameters)
    ]


def _on_rejection(trial: Trial) -> str:
    assert trial.comparison is not None
    if trial.comparison.cause == "stuck":
        return _on_stuck_chains(trial)
    if trial.custom:
        return "Check the step's acceptance ratio, Hastings term and Jacobian, and rates against scales."
    return "Do not use these draws. Look in report.plot() for a missed mode or tail, or a slow start."


def _on_stuck_chains(trial: Trial) -> str:
    if trial.custom:
        return "Check that the step ever accepts a proposal, and that it returns the new value."
    return "Look for a deterministic link or a hard constraint that small moves cannot cross."


def _on_no_verdict(trial: Trial) -> str:
    if trial.is_brief:
        return f'To give it the whole time limit, name it: samplers=["{trial.name}"].'
    comparison, run = trial.comparison, trial.run
    if comparison is None or not run:
        return f"Tuning alone takes more than {trial.time_limit:g} seconds. {NO_LIMIT}"
    if comparison.cause == "alone":
        return "It will have a verdict once another sampler has a good run."
    if run.tuned < trial.tune:
        return f"Tuning was cut to {run.tuned:,} of {trial.tune:,} steps. {_on_time(trial)}"
    if comparison.cause == "stuck":
        return _on_stuck_chains(trial)
    if comparison.table["r_hat"].max() > FAR_APART:
        return "Look in report.plot() for several modes or a narrow ridge, which more time seldom cures."
    return _on_time(trial)


def _on_time(trial: Trial) -> str:
    assert trial.comparison is not None and trial.run
    if trial.time_limit == float("inf"):
        return "The chains move too slowly for any affordable run to settle it."
    if not trial.comparison.table["ess_bulk"].min() >= FEWEST_EFFECTIVE:
        return f"The run is too short to tell how long a verdict would take. {NO_LIMIT}"
    seconds = trial.run.seconds_per_sweep * (trial.tune + max(trial.sweeps_needed, trial.run.sweeps))
    limit = max(TIME_MARGIN * seconds, 2 * trial.time_limit, LEAST_SUGGESTED)
    return f"At this pace, time_limit={float(f'{limit:.2g}'):.0f} should be enough."
