"""The outcome of `compare`, and how it shows itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.document import Displayed, Document, Paragraph, Part, Table

ROWS_SHOWN = 6
JOINT_ROWS_SHOWN = 4
HEADINGS = {
    "element": "element",
    "mean": "mean",
    "reference_mean": "reference mean",
    "sd": "sd",
    "reference_sd": "reference sd",
    "statistic": "test",
    "z": "z",
    "p_value": "adjusted p",
}
LEGEND = (
    "Each row shows its most telling test. z is the difference in standard errors. Adjusted p bounds the "
    "chance that right draws would give a result as extreme in any of the tests made, so it can be 1 where z "
    "is 2 or 3."
)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    """A verdict on one set of draws.

    Attributes:
        verdict: "agrees", "disagrees" or "inconclusive".
        reason: the verdict in plain words.
        cause: "bias", "stuck", "r_hat", "short", "reference" (it is too short, or has not converged),
            "missing" (a variable seems misnamed) or "unconfirmed", and from `verify` also "alone" (no other
            sampler to compare with); empty when the draws agree.
        element, statistic: the row of `table` or `joint` that decided the verdict, and its statistic.
        p_value: of the worst test, adjusted for the number of tests.
        detectable_bias: the smallest error, in posterior sds, seen 95% of the time in any element.
        table: a row for each tested element of the draws, worst first. ArviZ's diagnostics are filled in for
            the leading rows and for those that mix worst.
        joint: a row for each number that was computed from whole draws, with its `kind`; None if there is
            none. For a correlation, `mean` is the correlation itself.
        left_out: each name that was not compared, with the reason.
        notes: what else there is to know about how the draws were judged.
        draws_needed: how many draws in all would settle a run that is too short; otherwise NaN.
    """

    verdict: Verdict
    reason: str
    cause: str
    element: str
    statistic: str
    p_value: float
    detectable_bias: float
    table: pd.DataFrame
    joint: pd.DataFrame | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    draws_needed: float = math.nan

    @property
    def ok(self) -> bool:
        return self.verdict == Verdict.AGREES

    def __bool__(self) -> bool:
        return self.ok

    def document(self) -> Document:
        verdict = Verdict(self.verdict)
        parts: list[Part] = [Paragraph(self.reason), *map(Paragraph, self.notes)]
        parts += _worst(self.table, ROWS_SHOWN, "elements", HEADINGS)
        if self.joint is not None:
            headings = {"kind": "kind"} | HEADINGS | {"element": "of"}
            parts += _worst(self.joint, JOINT_ROWS_SHOWN, "numbers computed from whole draws", headings)
        return Document(verdict, [*parts, Paragraph(LEGEND, small=True)], verdict.tone)


def _worst(table: pd.DataFrame, most: int, what: str, headings: dict[str, str]) -> list[Part]:
    if table.empty:
        return []
    shown = Table(table.head(most).reset_index()[list(headings)].rename(columns=headings))
    if len(table) <= most:
        return [shown]
    return [shown, Paragraph(f"These are the worst {most} of {len(table):,} {what}.", small=True)]
