"""A report in words and tables, for a terminal and for a browser."""

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_pp.checks.compare.result import AGREES, DISAGREES, INCONCLUSIVE, TONES
from bayes_pp.display import html, text

from .sampler import FAILED

if TYPE_CHECKING:
    from .report import Report

LISTED = 6
WIDTH = 100
ALL_TONES = TONES | {"ok": "good", FAILED: "bad"}
GLOSSARY = (
    "Diagnostics are ArviZ's, each at its worst element. R-hat near 1 means that the chains agree with each "
    "other, not that they are right. ESS is the worth of the run in independent draws, for the bulk and for "
    "the tails. MCSE/sd is the error of the mean, in posterior sds. A divergence is a failed NUTS trajectory."
)


def _fixed(pattern: str) -> Callable[[Any], str]:
    return lambda value: format(value, pattern) if abs(value) < 1e9 else text.number(value, 2)


FORMATS = {
    **dict.fromkeys(["draws", "ess_bulk", "ess_tail", "divergences"], _fixed(",.0f")),
    **dict.fromkeys(["r_hat", "mcse/sd"], _fixed(".3f")),
    "seconds": _fixed(".1f"),
}


def as_text(report: "Report") -> str:
    def wrap(sentences: str, indent: str = "") -> str:
        return textwrap.fill(
            text.printable(sentences), WIDTH, subsequent_indent=indent, break_on_hyphens=False
        )

    blocks = ["\n".join(map(wrap, [_headline(report), *report.notes]))]
    if report.results:
        blocks.append(text.table(report.summary.reset_index(), FORMATS))
        blocks.append("\n".join(wrap(f"{who}: {what}", "  ") for who, what in _explanations(report)))
    if not report.elements.empty:
        blocks.append(f"{_caption(report)}\n{text.table(_estimates(report))}")
    return "\n\n".join(blocks)


def as_html(report: "Report", picture: str = "") -> str:
    formats = FORMATS | {"verdict": lambda verdict: html.badge(verdict, ALL_TONES[verdict])}
    parts = [*map(html.paragraph, report.notes), html.table(report.summary.reset_index(), formats)]
    parts += [html.paragraph(html.strong(who), ": ", what) for who, what in _explanations(report)]
    if not report.elements.empty:
        parts += [html.paragraph(_caption(report)), html.table(_estimates(report))]
    glossary = html.paragraph(html.small(GLOSSARY))
    return html.card(_headline(report), *parts, picture, glossary, tone=ALL_TONES[report.outcome])


def _headline(report: "Report") -> str:
    def those(verdict: str, one: str, several: str) -> str:
        names = [name for name, found in report.verdicts.items() if found == verdict]
        if len(names) == 1:
            return f"{names[0]} {one}"
        return f"{', '.join(names[:-1])} and {names[-1]} {several}"

    exact = f"the exact posterior ({report.method})"
    if report.outcome == DISAGREES and report.method:
        return f"not ok: {those(DISAGREES, 'disagrees', 'disagree')} with {exact}."
    if report.outcome == DISAGREES:
        return f"not ok: {those(DISAGREES, 'disagrees with the other samplers', 'disagree with each other')}."
    if report.outcome == FAILED:
        return f"not ok: {those(FAILED, 'failed', 'failed')}."
    if report.ok and report.method:
        return f"ok: {those(AGREES, 'agrees', 'agree')} with {exact}."
    if report.ok:
        return f"ok: {those(AGREES, 'is consistent with another sampler', 'are consistent with each other')}."
    if report.interrupted:
        return "inconclusive: the run was interrupted."
    agreeing = [name for name, verdict in report.verdicts.items() if verdict == AGREES]
    if agreeing == ["gibbs"]:
        return f"inconclusive: only gibbs agrees with {exact}, and they share formulas."
    if INCONCLUSIVE in report.verdicts.values():
        return f"inconclusive: no verdict on {those(INCONCLUSIVE, 'yet', 'yet')}."
    return "inconclusive: no sampler applies."


def _explanations(report: "Report") -> list[tuple[str, str]]:
    return [
        (f"{name} ({r.description})" if r.description else name, f"{r.reason} {r.advice}".strip())
        for name, r in report.results.items()
    ]


def _caption(report: "Report") -> str:
    count = len(report.elements)
    return "Mean ± sd" + (f", worst first ({LISTED} of {count:,} elements):" if count > LISTED else ":")


def _estimates(report: "Report") -> pd.DataFrame:
    shown = report.elements.head(LISTED)
    moments = {}
    for name, result in report.results.items():
        if result.comparison:
            table = result.comparison.table.set_index(["variable", "position"]).loc[shown.index]
            if report.method:
                moments["exact"] = table[["reference_mean", "reference_sd"]].to_numpy()
            moments[name] = table[["mean", "sd"]].to_numpy()
    rows = [[label, *_in_common_format(row)] for label, *row in zip(shown, *moments.values(), strict=True)]
    return pd.DataFrame(rows, columns=["element", *moments])


def _in_common_format(moments: list[np.ndarray]) -> list[str]:
    """Each (mean, sd) to the place of the third figure of the first sd that has one."""
    unit = next((sd for _, sd in moments if 0 < sd < np.inf), 1.0)
    places = 2 - int(np.floor(np.log10(unit)))

    def write(value: float) -> str:
        if not np.isfinite(value):
            return text.number(value)
        if -6 <= places <= 7 and abs(value) < 1e15:
            return f"{value:z.{max(places, 0)}f}"
        return f"{value:.{min(3 + int(np.log10(1 + abs(value) / unit)), 15)}g}"

    return [f"{write(mean)} ± {write(sd)}" for mean, sd in moments]
