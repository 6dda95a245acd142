"""The outcome of `compare`, and how it shows itself."""

from dataclasses import dataclass

import pandas as pd

from bayes_pp.display import html, text

AGREES, DISAGREES, INCONCLUSIVE = "agrees", "disagrees", "inconclusive"
TONES = {AGREES: "good", DISAGREES: "bad", INCONCLUSIVE: "unsure"}
SHOWN = ["element", "mean", "reference_mean", "sd", "reference_sd", "statistic", "z", "p_value"]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """A verdict on one set of draws.

    Attributes:
        verdict: "agrees", "disagrees" or "inconclusive".
        reason: the verdict in plain words.
        cause: "bias", "stuck", "r_hat" or "short", and from `verify` also "unconfirmed" or "alone" (no other
            sampler to compare with); empty when the draws agree.
        element, statistic: the element that decided the verdict, and its worst statistic.
        p_value: of the worst test, corrected for the number of tests.
        detectable_bias: the smallest bias, in posterior sds, seen 95% of the time in any element.
        table: a row for each element, worst first. ArviZ's diagnostics are filled in for the leading rows
            and for those that mix worst.
    """

    verdict: str
    reason: str
    cause: str
    element: str
    statistic: str
    p_value: float
    detectable_bias: float
    table: pd.DataFrame

    @property
    def ok(self) -> bool:
        return self.verdict == AGREES

    def __repr__(self) -> str:
        return f"{self.verdict}: {text.printable(self.reason)}\n\n{text.table(self._worst())}{self._rest()}"

    def _repr_html_(self) -> str:
        parts = html.paragraph(self.reason), html.table(self._worst()), self._rest()
        return html.card(self.verdict, *parts, tone=TONES[self.verdict])

    def _worst(self) -> pd.DataFrame:
        return self.table.head(8).reset_index()[SHOWN]

    def _rest(self) -> str:
        return f"\nThe worst 8 of {len(self.table):,} elements." if len(self.table) > 8 else ""
