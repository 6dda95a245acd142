"""What every call of `verify` does, whoever makes the draws."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_pp.bridge.agreement import MOST_STATES, reading_mismatch
from bayes_pp.bridge.bambi import as_pymc, centred_intercepts
from bayes_pp.bridge.interrupts import stop_if_interrupted
from bayes_pp.checks.compare.derived import Quantities
from bayes_pp.checks.compare.model_reference import ModelReference
from bayes_pp.checks.errors import one_line
from bayes_pp.checks.review.result import gravest_first
from bayes_pp.checks.review.review import MOST_DRAWS, posterior_findings, structural_findings
from bayes_pp.checks.verdict import Verdict
from bayes_pp.checks.verify.report.about import About
from bayes_pp.checks.verify.report.report import Report
from bayes_pp.checks.verify.report.result import SamplerResult
from bayes_pp.display.progress import StatusLine
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.finding import Finding
from bayes_pp.posterior.errors import ImproperPosterior
from bayes_pp.posterior.exact import Posterior
from bayes_pp.posterior.modes.survey import survey_modes

from .states import some_states

NO_POSTERIOR = "Not judged, because the model has no posterior for draws to follow."
INTERRUPTED = "Interrupted before a verdict."
OUR_FAULT = "Not judged, because bayes_pp has misread the model. This says nothing against these draws."


@dataclass(frozen=True)
class Settings:
    quantities: Quantities | None
    tolerance: float
    time_limit: float
    cores: int | None
    seed: int


class Verification(ABC):
    """All that has been found so far, from which a report can be made at any moment."""

    def __init__(self, model: Any, settings: Settings) -> None:
        self._given_model = model
        self.model = as_pymc(model)
        self.settings = settings
        self.graph: Graph | None = None
        self.exact: Posterior | None = None
        self.findings: list[Finding] = []
        self.misreading = ""
        self.notes = [
            f"`{name}` is shown as Bambi samples it: for predictors at their means, and not at zero."
            for name in centred_intercepts(model)
        ]

    @property
    def improper(self) -> bool:
        return any(finding.code == "improper" and finding.severity == "error" for finding in self.findings)

    def run(self, status: StatusLine) -> None:
        settings = self.settings
        status.stage("reading the model")
        reference = ModelReference(
            self._given_model,
            random_seed=settings.seed,
            time_limit=settings.time_limit,
            cores=settings.cores,
            status=status.stage,
        )
        self.graph = graph = reference.graph
        self._prepare(reference)
        self.findings = structural_findings(self.model, graph)
        if not self.improper and isinstance(reference.refusal, ImproperPosterior):
            self.findings += _seen_by_quadrature(reference.refusal, graph)
        if self.improper:
            return

        self.exact = reference.exact
        if reference.refusal:
            self.notes.append(f"There is no exact posterior: {str(reference.refusal).rstrip('.')}.")
        stop_if_interrupted()
        self._judge(reference, status)
        if self.exact is None and (doubt := survey_modes(graph).doubt):
            self.notes.append(doubt)

        status.stage("checking our reading of the model")
        self.misreading = self._find_misreading(graph)
        if not self.misreading and all(finding.severity != "error" for finding in self.findings):
            status.stage("reviewing the model")
            self._review_posterior(graph)

    def report(self, interrupted: bool) -> Report:
        results = self._results(interrupted)
        if self.misreading:
            results = {name: _without_blame(result) for name, result in results.items()}
        comparisons = [result.comparison for result in results.values() if result.comparison is not None]
        notes = [*self.notes, *(note for comparison in comparisons for note in comparison.notes)]
        return Report(
            results=results,
            method=None if self.exact is None else self.exact.method,
            notes=list(dict.fromkeys(notes)),
            interrupted=interrupted,
            findings=tuple(gravest_first(self.findings)),
            misreading=self.misreading,
            about=About.now(self.settings.seed, self.graph),
            exact=self.exact,
        )

    def _review_posterior(self, graph: Graph) -> None:
        draws = self._best_draws() if self.exact is None else self._exact_draws(MOST_DRAWS)
        if draws is None:
            self.findings += survey_modes(graph).findings()
            self.notes.append("No run was good enough to review the model's priors against its posterior.")
            return
        try:
            self.findings += posterior_findings(self.model, graph, draws)
        except Exception as error:  # it yields only warnings and notes, so the verdicts stand without it
            stop_if_interrupted()
            self.notes.append(
                f"The model's priors were not reviewed, because of a bug in bayes_pp ({one_line(error)}). "
                "`bp.review(model)` shows the whole error."
            )

    def _exact_draws(self, count: int) -> xr.DataTree:
        assert self.exact is not None
        return self.exact.sample(count, self.settings.seed, var_names=list(self.exact))

    def _why_unjudged(self) -> str:
        return NO_POSTERIOR if self.improper else INTERRUPTED

    def _find_misreading(self, graph: Graph) -> str:
        """Both sides' draws are tried, since each can reach states that the other's density rules out."""
        sources = self._all_draws()
        if self.exact is not None:
            sources.append(self._exact_draws(MOST_STATES))
        if not sources:
            return ""
        samples = [some_states(draws, graph, MOST_STATES) for draws in sources]
        states = {name: np.concatenate([sample[name] for sample in samples]) for name in graph.variables}
        return reading_mismatch(self.model, graph, states) or ""

    def _prepare(self, reference: ModelReference) -> None:  # noqa: B027
        """Refuse bad input that only the model's graph can show, before any long work."""

    @abstractmethod
    def _judge(self, reference: ModelReference, status: StatusLine) -> None: ...

    @abstractmethod
    def _all_draws(self) -> list[xr.DataTree]: ...

    @abstractmethod
    def _best_draws(self) -> xr.DataTree | None:
        """The draws that can best stand for the posterior, if any can."""

    @abstractmethod
    def _results(self, interrupted: bool) -> dict[str, SamplerResult]: ...


def _seen_by_quadrature(refusal: ImproperPosterior, graph: Graph) -> list[Finding]:
    named = tuple(name for name in graph.variables if f"`{name}`" in str(refusal))
    return [Finding("improper", "error", named, str(refusal))]


def _without_blame(result: SamplerResult) -> SamplerResult:
    comparison = result.comparison
    if comparison is not None:
        comparison = replace(comparison, verdict=Verdict.INCONCLUSIVE, cause="reference", reason=OUR_FAULT)
    return replace(result, verdict=Verdict.INCONCLUSIVE, reason=OUR_FAULT, advice="", comparison=comparison)
