"""`verify` with `fit`: judge draws that the user already has."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from bayes_pp.checks.compare.draws import evenly_spaced
from bayes_pp.checks.compare.fit import opened
from bayes_pp.checks.compare.model_reference import ModelReference
from bayes_pp.checks.compare.references import LEVEL
from bayes_pp.checks.compare.result import Comparison
from bayes_pp.checks.verdict import Verdict
from bayes_pp.checks.verify.report.report import REFERENCE, Report
from bayes_pp.checks.verify.report.result import SamplerResult
from bayes_pp.display.progress import StatusLine

from .advice import advice_on_fit
from .modes import with_missed_modes
from .verification import Settings, Verification

REFERENCE_DRAWS_KEPT = 1000  # of each chain, for the report's plot
NOTE_ON_REFERENCE = "The reference is"


class FitVerification(Verification):
    def __init__(self, model: Any, settings: Settings, fit: Any) -> None:
        super().__init__(model, settings)
        self._given = _by_name(fit)
        self._reference: ModelReference | None = None
        self._fits: dict[str, xr.DataTree] = {}
        self._makers: dict[str, str] = {}
        self._comparisons: dict[str, Comparison] = {}

    def report(self, interrupted: bool) -> Report:
        draws = self._reference_draws()
        if draws is not None:
            kept = evenly_spaced(draws["posterior"].sizes["draw"], REFERENCE_DRAWS_KEPT)
            draws = xr.DataTree.from_dict({"posterior": draws["posterior"].to_dataset().isel(draw=kept)})
        report = super().report(interrupted)
        # Each comparison names the reference as it then was. The headline names an exact one already.
        notes = [note for note in report.notes if not note.startswith(NOTE_ON_REFERENCE)]
        if draws is not None and self._reference:
            notes.append(f"{NOTE_ON_REFERENCE} {self._reference.description}.")
        return replace(report, notes=notes, of_fits=True, reference_draws=draws)

    def _prepare(self, reference: ModelReference) -> None:
        self._reference = reference
        for name, fit in self._given.items():
            try:
                contents = opened(fit)
                self._makers[name] = _maker(contents)
                self._fits[name] = reference.read(contents)
            except ValueError as error:
                if len(self._given) == 1:
                    raise
                raise ValueError(f"fit {name!r}: {error}") from error

    def _judge(self, reference: ModelReference, status: StatusLine) -> None:
        settings = self.settings
        for name, draws in self._fits.items():
            comparison = reference.judge(
                draws,
                quantities=settings.quantities,
                level=LEVEL / len(self._fits),
                tolerance=settings.tolerance,
            )
            if self.exact is None or not comparison.ok:
                comparison = with_missed_modes(comparison, draws, reference.graph)
            self._comparisons[name] = comparison

    def _reference_draws(self) -> xr.DataTree | None:
        return self._reference.draws if self._reference else None

    def _all_draws(self) -> list[xr.DataTree]:
        return [draws for draws in (*self._fits.values(), self._reference_draws()) if draws is not None]

    def _best_draws(self) -> xr.DataTree | None:
        converged = any(comparison.cause != "reference" for comparison in self._comparisons.values())
        return self._reference_draws() if converged else None

    def _results(self, interrupted: bool) -> dict[str, SamplerResult]:
        return {name: self._result(name) for name in self._given}

    def _result(self, name: str) -> SamplerResult:
        draws = self._fits.get(name)
        comparison = self._comparisons.get(name)
        divergences = _divergences(draws)
        advice = ""
        if comparison is not None and self.graph:
            advice = advice_on_fit(comparison, divergences, self.graph)
        return SamplerResult(
            description=self._makers.get(name, ""),
            custom=True,
            verdict=comparison.verdict if comparison is not None else Verdict.INCONCLUSIVE,
            reason=comparison.reason if comparison is not None else self._why_unjudged(),
            advice=advice,
            divergences=divergences,
            seconds=math.nan,
            comparison=comparison,
            draws=draws,
        )


def _by_name(fit: Any) -> dict[str, Any]:
    """A dict of arrays is one fit, and a dict of fits is several."""
    is_plain_mapping = isinstance(fit, Mapping) and not isinstance(fit, xr.DataTree | xr.Dataset)
    if not is_plain_mapping or not any(isinstance(one, Mapping | str | os.PathLike) for one in fit.values()):
        return {"fit": fit}
    for name in fit:
        if not isinstance(name, str) or name in ("", "exact", REFERENCE):
            raise ValueError(
                f'{name!r} cannot name a fit: choose a text other than "exact" and "{REFERENCE}"'
            )
    return dict(fit)


def _divergences(draws: xr.DataTree | None) -> int | None:
    diverging = None if draws is None else draws.children.get("sample_stats", xr.DataTree()).get("diverging")
    return None if diverging is None else int(diverging.sum())


def _maker(fit: Any) -> str:
    """The library that made the draws, where they say."""
    for group in fit.subtree if isinstance(fit, xr.DataTree) else []:
        if library := group.attrs.get("inference_library"):
            return f"made by {library} {group.attrs.get('inference_library_version', '')}".strip()
    return ""
