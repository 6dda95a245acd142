"""Which check catches which fault? Nothing here is written down beforehand: every cell is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.checks.calibration.calibrate import calibrate
from bayes_pp.checks.compare.compare import compare
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.document import Badge, Displayed, Document, Paragraph, Table

from .faults import CALIBRATION_DRAWS, FAULTS, WARMUP, Fault
from .run import r_hat_and_ess

# The usual rules of thumb, for four chains.
R_HAT_LIMIT = 1.01
ESS_LIMIT = 400

CAUGHT = "caught"
SILENT = "silent"
UNSURE = "unsure"
ABSENT = "n/a"
OF_VERDICT = {Verdict.DISAGREES: CAUGHT, Verdict.AGREES: SILENT, Verdict.INCONCLUSIVE: UNSURE}
FIGURE_FORMATS = {"R-hat": " {:.3f}", "ESS": " {:,.0f}", "divergences": " {:,.0f}"}
LEGEND = (
    f"“Caught” means that the check raised an alarm: an R-hat above {R_HAT_LIMIT}, an effective sample size "
    f"(ESS) below {ESS_LIMIT}, any divergence, or the verdict “disagrees”. “Silent” means that it raised "
    "none, and “unsure” that it had too few draws to tell. Only NUTS can diverge, so the other samplers have "
    "“n/a”."
)


def _fault(fault: str | Fault) -> Fault:
    if isinstance(fault, Fault):
        return fault
    if fault not in FAULTS:
        raise ValueError(f"There is no fault {fault!r}. Choose from: {', '.join(FAULTS)}.")
    return FAULTS[fault]


@interruptible()
def diagnose(fault: str | Fault, replicates: int | None = None, random_seed: Any = None) -> pd.Series:
    """Run one fault and put all five checks to it: worst R-hat, least ESS, divergences and two verdicts.

    The first four see four chains on the model's own data. `calibrate` runs a shorter chain on each of
    `replicates` simulated data sets, by default the fault's own number.
    """
    fault = _fault(fault)
    sampling, simulating = np.random.default_rng(random_seed).spawn(2)
    model, exact = fault.problem()
    trace = fault.run(random_seed=sampling)
    elements = [
        element
        for values in map(np.asarray, trace.posterior.data_vars.values())
        for element in np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
    ]
    r_hats, sizes = np.transpose([r_hat_and_ess(element) for element in elements])
    has_divergences = "sample_stats" in trace.children
    calibration = calibrate(
        model,
        fault.sampler,
        draws=CALIBRATION_DRAWS,
        tune=WARMUP,
        replicates=replicates or fault.replicates,
        random_seed=simulating,
        progressbar=False,
    )
    measured = {
        "R-hat": np.fmax.reduce(r_hats),
        "ESS": sizes.min(),
        "divergences": int(trace.sample_stats["diverging"].sum()) if has_divergences else np.nan,
        "compare": compare(trace, exact).verdict,
        "calibrate": calibration.verdict,
    }
    return pd.Series(measured, name=fault.name, dtype=object)


@dataclass(frozen=True, repr=False, eq=False)
class FaultTable(Displayed):
    """`measured` holds the figures and verdicts; `table` reads each as caught, silent, unsure or n/a."""

    measured: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        measured = self.measured
        alarms = {
            "R-hat": measured["R-hat"] > R_HAT_LIMIT,
            "ESS": measured["ESS"] < ESS_LIMIT,
            "divergences": measured["divergences"] > 0,
        }
        read = {
            name: alarm.map({True: CAUGHT, False: SILENT}).mask(measured[name].isna(), ABSENT)
            for name, alarm in alarms.items()
        }
        verdicts = {name: measured[name].map(OF_VERDICT) for name in ("compare", "calibrate")}
        return pd.DataFrame(read | verdicts)

    def document(self) -> Document:
        cells = self.table + self._figures()
        table = Table(cells.reset_index(), dict.fromkeys(cells.columns, _marked))
        return Document("Which check catches which fault", [table, Paragraph(LEGEND)])

    def _figures(self) -> pd.DataFrame:
        """The number behind each cell that has one."""
        figures = {
            name: self.measured[name].dropna().map(form.format) for name, form in FIGURE_FORMATS.items()
        }
        return pd.DataFrame(figures).reindex_like(self.measured).astype(object).fillna("")


def _marked(cell: str) -> str | Badge:
    if cell.startswith(CAUGHT):
        return Badge(cell, "good")
    return Badge(cell, "unsure") if cell == UNSURE else cell


@interruptible()
def fault_table(
    faults: Sequence[str | Fault] | None = None, replicates: int | None = None, random_seed: Any = None
) -> FaultTable:
    """`diagnose` for each of these faults, by default all of `FAULTS`."""
    chosen = [_fault(fault) for fault in ([faults] if isinstance(faults, str) else faults or FAULTS)]
    rows = [diagnose(fault, replicates, random_seed) for fault in chosen]
    return FaultTable(pd.DataFrame(rows).infer_objects().rename_axis("fault"))
