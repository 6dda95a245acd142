"""What `calibrate` and `geweke` share: a verdict with its reason, a table and the failures."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayes_pp.display import html, text
from bayes_pp.display.progress import StatusLine

from .ranks import ALPHA
from .replicates import Failure

ROWS_SHOWN = 6
TONES = {"agrees": "good", "disagrees": "bad", "inconclusive": "unsure"}
FORMATS = {
    "p_value": lambda p: "<1e-15" if p < 1e-15 else text.number(p, 2),
    "bias": "{:+.2f}".format,
    "width": "{:.2f}".format,
    "z": "{:+.1f}".format,
    "detectable": "{:.2f}".format,
    "memory": lambda memory: text.number(round(memory, 2)),
}


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def entropy_of(random_seed: Any) -> int:
    return int(np.random.default_rng(random_seed).integers(2**63))


def collect[T](outcomes: Iterable[T | Failure], total: int, progressbar: bool) -> tuple[list[T], pd.Series]:
    """The replicates that ran, and the errors of the others by number. Ctrl-C keeps those so far."""
    ran, errors = [], {}
    try:
        with StatusLine(progressbar) as status:
            status.stage("replicates", f"0 of {total:,}")
            for done, outcome in enumerate(outcomes, start=1):
                if isinstance(outcome, Failure):
                    errors[outcome.number] = outcome.error
                else:
                    ran.append(outcome)
                status.detail(f"{done:,} of {total:,}, {len(errors):,} failed")
    except KeyboardInterrupt:
        if not ran:
            raise
    return ran, pd.Series(errors, name="error", dtype=str).rename_axis("replicate")


def judge(table: pd.DataFrame, failures: pd.Series, doubts: Sequence[str], assurance: str) -> tuple[str, str]:
    """The verdict and its reason, from a table of corrected p-values that is sorted with the worst first."""
    rejected = table[table.p_value < ALPHA]
    if len(rejected):
        others = f" {len(rejected) - 1} more of the {len(table)} test quantities failed." * (
            len(rejected) > 1
        )
        return "disagrees", f"{rejected.index[0]}: {rejected.finding.iloc[0]}.{others}"
    if len(failures):
        return "inconclusive", "The sampler is untested on the data sets of the replicates that failed."
    if doubts:
        return "inconclusive", doubts[0]
    return "agrees", assurance


@dataclass(frozen=True, repr=False, eq=False)
class SimulationReport:
    """A verdict from simulated replicates.

    Attributes:
        verdict: "agrees", "disagrees" or "inconclusive".
        reason: why, in a sentence.
        table: a row for each test quantity, the worst first. Its p-values are corrected for their number.
        replicates: how many ran to the end.
        failures: the error of each that did not, by its number.
    """

    title: ClassVar[str]
    sampler: str
    verdict: str
    reason: str
    table: pd.DataFrame
    replicates: int
    failures: pd.Series

    @property
    def ok(self) -> bool:
        """Whether the verdict is "agrees"."""
        return self.verdict == "agrees"

    def _lines(self) -> list[str]:
        count = f"{self.replicates + len(self.failures):,} replicates, {len(self.failures):,} failed"
        errors = self.failures.value_counts()
        lines = [f"{self.title} of {self.sampler}: {self.verdict} ({count})", self.reason]
        lines += [f"{times:,} failed with {error}" for error, times in errors.head(3).items()]
        return lines + [f"{len(errors) - 3:,} other errors are in .failures"] * (len(errors) > 3)

    def _excerpt(self) -> pd.DataFrame:
        return self.table.head(ROWS_SHOWN).drop(columns="kind").reset_index()

    def _rest(self) -> list[str]:
        hidden = len(self.table) - ROWS_SHOWN
        return [f"{hidden:,} more test quantities are in .table"] * (hidden > 0)

    def __repr__(self) -> str:
        table = [text.table(self._excerpt(), FORMATS)] * (len(self.table) > 0)
        return "\n".join([*map(text.printable, self._lines()), *table, *self._rest()])

    def _repr_html_(self) -> str:
        heading, *lines = self._lines()
        table = [html.table(self._excerpt(), FORMATS)] * (len(self.table) > 0)
        parts = [*map(html.paragraph, lines), *table, *map(html.paragraph, self._rest())]
        return html.card(heading, *parts, tone=TONES[self.verdict])
