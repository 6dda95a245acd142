"""What a review found."""

from collections.abc import Iterable
from dataclasses import dataclass

from bayes_pp.display.document import Code, Displayed, Document, Paragraph, Part
from bayes_pp.display.html import Tone
from bayes_pp.display.names import listed
from bayes_pp.display.text import counted
from bayes_pp.graph.finding import Finding

SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True, repr=False)
class Review(Displayed):
    """The findings on a model, the gravest first.

    Attributes:
        findings: each has a code, a severity, the variables concerned, a message and advice.
        unchecked: why the checks that need the posterior were not made or are in doubt; otherwise empty.
    """

    findings: tuple[Finding, ...]
    unchecked: str = ""

    @property
    def ok(self) -> bool:
        """Whether every check was made, and none gave an error or a warning."""
        return not self.unchecked and all(finding.severity == "note" for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def document(self) -> Document:
        severities = [finding.severity for finding in self.findings]
        counts = [
            counted(severities.count(severity), severity) for severity in SEVERITIES if severity in severities
        ]
        parts = finding_parts(self.findings)
        if self.unchecked:
            parts.append(Paragraph(self.unchecked))
        elif self.ok:
            parts.append(Paragraph("No mistake was found. That does not show that the model fits the data."))
        tone: Tone = "good" if self.ok else "unsure"
        title = f"Review: {listed(counts) or 'no findings'}"
        return Document(title, parts, "bad" if "error" in severities else tone)


def finding_parts(findings: Iterable[Finding]) -> list[Part]:
    """A paragraph for each finding. Any further lines of its advice are code."""
    parts: list[Part] = []
    for finding in findings:
        sentences, _, code = finding.advice.partition("\n")
        parts.append(
            Paragraph(f"{finding.message} {sentences}", label=f"{finding.severity} ({finding.code})")
        )
        if code:
            parts.append(Code(code))
    return parts


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def figure(value: float) -> str:
    """A number to the three figures that a message needs."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3g}"
