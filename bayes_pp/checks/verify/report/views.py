"""A report in words and tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from bayes_pp.checks.review.result import finding_parts
from bayes_pp.checks.verdict import Verdict
from bayes_pp.checks.verify.modes import MISSED_MODE
from bayes_pp.display import html, text
from bayes_pp.display.document import Badge, Bullets, Document, Folded, Paragraph, Part, Plot, Table
from bayes_pp.display.html import Tone

from .about import About
from .estimates import computed_estimates, element_estimates

if TYPE_CHECKING:
    from .report import Report

STATEMENTS_SHOWN = 40
WRITTEN_OUT_BELOW = 1e9
HEADINGS = {"r_hat": "R-hat", "ess_bulk": "ESS", "ess_tail": "tail ESS", "mcse/sd": "error of mean"}
LEGEND = (
    "ESS is the number of independent draws that a run is worth. R-hat is near 1 when its chains match each "
    "other. The error of a mean is in posterior standard deviations. Each is shown at its worst."
)
SAMPLED_EXACT = (
    "For Deterministics and other computed numbers, the exact column comes from independent draws of the "
    "exact posterior, so its last digit is uncertain."
)
GLOSSARY = (
    "The posterior is what the model and the data together say about the unknowns. A sampler describes it by "
    "random draws, in several separate runs called chains.",
    '"agrees" means that no error was found in a run that was long enough to show a small one. "disagrees" '
    'means that an error was found. "inconclusive" means that the run cannot tell.',
    "R-hat shows only that the chains match each other. They can all be wrong in the same way.",
    "ESS is short for effective sample size. Draws that follow each other are alike, so a run is worth fewer "
    "independent draws than it has. Tail ESS is the same for the most extreme values.",
    "A divergence is a step in which the sampler NUTS lost its way. Many suggest a region that it avoids.",
    "An element is one number of a variable, such as one player's rate.",
    "In the plots, the paths of chains that match cover the same band. The curves of their ranks wander "
    "about a level line, and dots mark where one strays too far.",
)


def _fixed(pattern: str) -> Callable[[Any], str]:
    return lambda value: format(value, pattern) if abs(value) < WRITTEN_OUT_BELOW else text.number(value, 2)


FORMATS = {
    "verdict": lambda verdict: Badge(str(verdict), Verdict(verdict).tone),
    **dict.fromkeys(["draws", "ESS", "tail ESS", "divergences"], _fixed(",.0f")),
    **dict.fromkeys(["R-hat", "error of mean"], _fixed(".3f")),
    "seconds": _fixed(".1f"),
}


@dataclass(frozen=True)
class _SideBySide:
    """Plots in a row, which wraps on a narrow page."""

    plots: Sequence[Plot]

    def as_text(self) -> str:
        return ""

    def as_html(self) -> Markup:
        row = Markup('<div style="display:flex;flex-wrap:wrap;gap:.5em">{}</div>')
        cell = Markup('<div style="flex:1 1 17em;min-width:0">{}</div>')
        return row.format(html.join(cell.format(plot.as_html()) for plot in self.plots))


def document(report: "Report", with_plots: bool) -> Document:
    parts = [*_warnings(report), *_verdicts(report), *map(Paragraph, report.notes), *_estimates(report)]
    if with_plots:
        parts += _plots(report)
    parts.append(Folded("What the words mean", [Bullets(GLOSSARY)], in_text=False))
    if report.about:
        parts.append(_about(report.about))
    return Document(headline(report), parts, _tone(report))


def headline(report: "Report") -> str:
    sentence = _outcome(report)
    if report.interrupted and (report.misreading or report.outcome != Verdict.INCONCLUSIVE):
        return f"{sentence} The run was interrupted."
    if report.ok and _needs_a_look(report):
        subject = "The draws are" if report.of_fits else "The samplers are"
        return f"{sentence} {subject} right about the model as written, but the model needs a look."
    return sentence


def _outcome(report: "Report") -> str:
    those = partial(_those, report)
    reference = _reference(report)
    if report.misreading:
        return "inconclusive: bayes_pp has misread this model, so the fault is ours and no sampler is blamed."
    if report.outcome == "invalid":
        return "not ok: the model has an error."
    if report.outcome == Verdict.DISAGREES and _all_for_missed_modes(report):
        return (
            f"not ok: {those(Verdict.DISAGREES, 'misses', 'miss')} a mode (a separate peak) of the posterior."
        )
    if report.outcome == Verdict.DISAGREES and reference:
        return f"not ok: {those(Verdict.DISAGREES, 'disagrees', 'disagree')} with {reference}."
    if report.outcome == Verdict.DISAGREES:
        finding = those(Verdict.DISAGREES, "disagrees with the other samplers", "disagree with each other")
        return f"not ok: {finding}."
    if report.outcome == Verdict.FAILED:
        return f"not ok: {those(Verdict.FAILED, 'failed', 'failed')}."
    if report.ok and reference:
        return f"ok: {those(Verdict.AGREES, 'agrees', 'agree')} with {reference}."
    if report.ok:
        finding = those(
            Verdict.AGREES, "is consistent with another sampler", "are consistent with each other"
        )
        return f"ok: {finding}."
    if report.interrupted:
        return "inconclusive: the run was interrupted."
    if _named(report, Verdict.AGREES) == ["gibbs"] and not report.of_fits:
        return f"inconclusive: only gibbs agrees with {reference}, and they share formulas."
    if _named(report, Verdict.INCONCLUSIVE):
        against = f", against {reference}" if reference else ""
        return f"inconclusive: no verdict on {those(Verdict.INCONCLUSIVE, 'yet', 'yet')}{against}."
    return "inconclusive: no sampler applies."


def _reference(report: "Report") -> str:
    """What the draws were held against; empty where samplers were held against each other."""
    if report.method:
        return f"the exact posterior ({report.method})"
    return "a long run of bayes_pp's own sampler" if report.of_fits else ""


def _all_for_missed_modes(report: "Report") -> bool:
    comparisons = [report.results[name].comparison for name in _named(report, Verdict.DISAGREES)]
    return all(comparison is not None and comparison.cause == MISSED_MODE for comparison in comparisons)


def _named(report: "Report", verdict: Verdict) -> list[str]:
    return [name for name, found in report.verdicts.items() if found == verdict]


def _those(report: "Report", verdict: Verdict, one: str, several: str) -> str:
    """The samplers with this verdict, followed by the verb that suits their number."""
    *others, last = _named(report, verdict)
    if others:
        return f"{', '.join(others)} and {last} {several}"
    return f"the fit {one}" if report.of_fits and last == "fit" else f"{last} {one}"


def _needs_a_look(report: "Report") -> bool:
    return any(finding.severity == "warning" for finding in report.findings)


def _tone(report: "Report") -> Tone:
    if report.ok:
        return "unsure" if _needs_a_look(report) else "good"
    return "unsure" if report.outcome == Verdict.INCONCLUSIVE else "bad"


def _warnings(report: "Report") -> Sequence[Part]:
    if report.misreading:
        return [Paragraph(f"{report.misreading} Please report this as a bug in bayes_pp.")]
    return finding_parts(report.findings)


def _verdicts(report: "Report") -> Sequence[Part]:
    parts: list[Part] = []
    if not report.elements.empty:
        summary = report.summary.dropna(axis="columns", how="all").rename(columns=HEADINGS)
        rows = summary.reset_index(names="fit" if report.of_fits else "sampler")
        parts += [Table(rows, FORMATS), Paragraph(LEGEND, small=True)]
    for name, result in report.results.items():
        label = f"{name} ({result.description})" if result.description else name
        parts.append(Paragraph(f"{result.reason} {result.advice}".strip(), label=label))
    return parts


def _estimates(report: "Report") -> Sequence[Part]:
    if report.elements.empty:
        return []
    elements = element_estimates(report)
    caption = "Mean ± standard deviation"
    if len(elements) < len(report.elements):
        caption += f", worst first ({len(elements)} of {len(report.elements):,} elements)"
    parts: list[Part] = [Paragraph(f"{caption}:"), Table(elements)]
    computed = computed_estimates(report)
    if not computed.empty:
        parts += [Paragraph("The same for numbers computed from the draws:"), Table(computed)]
    if report.method and (not computed.empty or _shows_deterministics(report, len(elements))):
        parts.append(Paragraph(SAMPLED_EXACT, small=True))
    return parts


def _shows_deterministics(report: "Report", shown: int) -> bool:
    variables = report.elements.head(shown).index.get_level_values("variable")
    return report.about is not None and not variables.isin(report.about.model["variable"]).all()


def _plots(report: "Report") -> Sequence[Part]:
    """A narrow figure for each element, which a phone can show whole and a wide page sets side by side."""
    from bayes_pp.display.plots.chains import plot_element  # ArviZ's plots take a second to import

    plots = [Plot(partial(plot_element, panel), f"The draws of {panel.label}") for panel in report.panels()]
    return [_SideBySide(plots)]


def _about(about: About) -> Part:
    versions = ", ".join(f"{name} {version}" for name, version in about.versions.items())
    parts: list[Part] = [Paragraph(f"Made on {about.date} with random_seed={about.seed}, by {versions}.")]
    parts.append(Table(about.model.head(STATEMENTS_SHOWN)))
    if len(about.model) > STATEMENTS_SHOWN:
        parts.append(Paragraph(f"These are the first {STATEMENTS_SHOWN} of {len(about.model):,} statements."))
    return Folded("The model, date, seed and versions", parts, in_text=False)
