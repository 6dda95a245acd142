"""What `calibrate` and `geweke` share: running the replicates, the verdict and how it is shown."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from bayes_pp.bridge.interrupts import stop_if_interrupted, until_interrupted
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display import text
from bayes_pp.display.document import Displayed, Document, Paragraph, Part, Table
from bayes_pp.display.progress import StatusLine

from .ranks import ALPHA
from .replicates import Failure

FEWEST_JUDGED = 2  # replicates; one has no spread
TOO_FEW = "Too few replicates ran."
ROWS_SHOWN = 6
ERRORS_SHOWN = 3
SMALLEST_P_SHOWN = 1e-15
COMMON_LEGEND = (
    "A test quantity is a parameter, or a function of parameters and data. Its `p_value` allows for the "
    f"number of tests, and one below {ALPHA} shows a fault."
)
FORMATS = {
    "p_value": lambda p: f"<{SMALLEST_P_SHOWN}" if p < SMALLEST_P_SHOWN else text.number(p, 2),
    "bias": "{:+.2f}".format,
    "width": "{:.2f}".format,
    "z": "{:+.1f}".format,
    "detectable": "{:.2f}".format,
    "memory": lambda memory: text.number(round(memory, 2)),
}


@dataclass(frozen=True, eq=False)
class Collected[T]:
    """The replicates that ran, and the errors of the others by number."""

    ran: list[T]
    failures: pd.Series
    interrupted: bool


def collect[T](outcomes: Generator[T | Failure], total: int, progressbar: bool) -> Collected[T]:
    """Run the replicates. Ctrl-C keeps those so far, and is raised if there are none."""
    ran = []
    errors = {}
    with until_interrupted() as ending, StatusLine(progressbar) as status, closing(outcomes):
        status.stage("replicates", f"0 of {total:,}")
        for done, outcome in enumerate(outcomes, start=1):
            stop_if_interrupted()  # the sampler may have swallowed it, and returned a chain cut short
            if isinstance(outcome, Failure):
                errors[outcome.number] = outcome.error
            else:
                ran.append(outcome)
            status.detail(f"{done:,} of {total:,}, {len(errors):,} failed")
    if ending.interrupted and not ran:
        raise KeyboardInterrupt
    failures = pd.Series(errors, name="error", dtype=str).rename_axis("replicate")
    return Collected(ran, failures, ending.interrupted)


def judge(table: pd.DataFrame, failures: pd.Series, doubt: str | None, assurance: str) -> tuple[Verdict, str]:
    """The verdict and its reason, from a table of corrected p-values that is sorted with the worst first."""
    rejected = table[table.p_value < ALPHA]
    if len(rejected):
        reason = f"{rejected.index[0]}: {rejected.finding.iloc[0]}."
        if len(rejected) > 1:
            reason += f" {len(rejected) - 1} more of the {len(table)} test quantities failed."
        return Verdict.DISAGREES, reason
    if len(failures):
        return Verdict.INCONCLUSIVE, "The sampler is untested on the data sets of the replicates that failed."
    if doubt:
        return Verdict.INCONCLUSIVE, doubt
    return Verdict.AGREES, assurance


def empty_table() -> pd.DataFrame:
    return pd.DataFrame(columns=["kind", "p_value", "finding"])


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SimulationReport(Displayed):
    """A verdict from simulated replicates.

    Attributes:
        verdict: "agrees", "disagrees" or "inconclusive".
        reason: why, in a sentence.
        table: a row for each test quantity, the worst first. Its p-values are corrected for their number.
        replicates: how many ran to the end.
        failures: the error of each that did not, by its number.
        interrupted: whether Ctrl-C stopped the replicates early.
    """

    title: ClassVar[str]
    legend: ClassVar[str]
    sampler: str
    verdict: Verdict
    reason: str
    table: pd.DataFrame
    replicates: int
    failures: pd.Series
    interrupted: bool

    @property
    def ok(self) -> bool:
        """Whether the verdict is "agrees"."""
        return self.verdict == Verdict.AGREES

    def __bool__(self) -> bool:
        return self.ok

    @property
    def headline(self) -> str:
        count = f"{self.replicates + len(self.failures):,} replicates, {len(self.failures):,} failed"
        if self.interrupted:
            count = f"interrupted after {count}"
        return f"{self.title} of {self.sampler}: {self.verdict} ({count})"

    def document(self) -> Document:
        parts = [Paragraph(self.reason), *self._errors(), *self._worst_rows()]
        return Document(self.headline, parts, self.verdict.tone)

    def _errors(self) -> Sequence[Part]:
        counts = self.failures.value_counts()
        lines = [f"{times:,} failed with {error}" for error, times in counts.head(ERRORS_SHOWN).items()]
        if len(counts) > ERRORS_SHOWN:
            lines.append(f"{len(counts) - ERRORS_SHOWN:,} other errors are in `.failures`.")
        return [Paragraph(line) for line in lines]

    def _worst_rows(self) -> Sequence[Part]:
        if self.table.empty:
            return []
        legend = f"{COMMON_LEGEND} {self.legend}"
        if len(self.table) > ROWS_SHOWN:
            legend = f"These are the worst {ROWS_SHOWN} of the {len(self.table):,} rows of `.table`. {legend}"
        rows = self.table.head(ROWS_SHOWN).drop(columns="kind").reset_index()
        return [Table(rows, FORMATS), Paragraph(legend, small=True)]
