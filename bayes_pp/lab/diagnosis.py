"""Which check catches which fault? Nothing here is written down beforehand: every cell is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_pp.checks.calibration.calibrate import calibrate
from bayes_pp.checks.compare.compare import compare
from bayes_pp.display import html, text

from .faults import FAULTS, SHORT, WARMUP, Fault
from .run import r_hat_and_ess

R_HAT_LIMIT, ESS_LIMIT = 1.01, 400  # the usual rules of thumb, for four chains
CAUGHT, SILENT, UNSURE, ABSENT = "caught", "silent", "unsure", "n/a"
OF_VERDICT = {"disagrees": CAUGHT, "agrees": SILENT, "inconclusive": UNSURE}


def _fault(fault: str | Fault) -> Fault:
    if isinstance(fault, Fault):
        return fault
    if fault not in FAULTS:
        raise ValueError(f"There is no fault {fault!r}. Choose from: {', '.join(FAULTS)}.")
    return FAULTS[fault]


def diagnose(fault: str | Fault, replicates: int | None = None, random_seed: Any = None) -> pd.Series:
    """Run one fault and put all five checks to it: worst R-hat, least ESS, divergences and two verdicts.

    The first four see four chains on the model's own data. `calibrate` runs a shorter chain on each of
    `replicates` simulated data sets, by default the fault's own number.
    """
    fault, (sampling, simulating) = _fault(fault), np.random.default_rng(random_seed).spawn(2)
    (model, exact), trace = fault.problem(), fault.run(random_seed=sampling)
    r_hats, sizes = np.transpose(
        [
            r_hat_and_ess(element)
            for values in map(np.asarray, trace.posterior.data_vars.values())
            for element in np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
        ]
    )
    has_divergences = "sample_stats" in trace.children
    calibration = calibrate(
        model,
        fault.sampler,
        draws=SHORT,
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
class FaultTable:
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
        return pd.DataFrame(
            read | {name: measured[name].map(OF_VERDICT) for name in ("compare", "calibrate")}
        )

    def _figures(self) -> pd.DataFrame:
        """The number behind each cell that has one."""
        formats = {"R-hat": " {:.3f}", "ESS": " {:,.0f}", "divergences": " {:,.0f}"}
        figures = {name: self.measured[name].dropna().map(form.format) for name, form in formats.items()}
        return pd.DataFrame(figures).reindex_like(self.measured).astype(object).fillna("")

    def __repr__(self) -> str:
        return text.table((self.table + self._figures()).reset_index())

    def _repr_html_(self) -> str:
        table, figures = self.table, self._figures()
        rows = [
            [
                fault,
                *(
                    html.join([_marked(word), figure])
                    for word, figure in zip(words, figures.loc[fault], strict=True)
                ),
            ]
            for fault, words in table.iterrows()
        ]
        legend = (
            f"Caught: R-hat above {R_HAT_LIMIT}, ESS below {ESS_LIMIT}, any divergence, or the verdict "
            "“disagrees”. Unsure: “inconclusive”. Only Hamiltonian samplers can diverge."
        )
        cells = pd.DataFrame(rows, columns=["fault", *table.columns], dtype=object)
        return html.card("Which check catches which fault", html.table(cells), html.paragraph(legend))


def _marked(word: str) -> Any:
    return html.badge(word, "good" if word == CAUGHT else "unsure") if word in (CAUGHT, UNSURE) else word


def fault_table(
    faults: Sequence[str | Fault] | None = None, replicates: int | None = None, random_seed: Any = None
) -> FaultTable:
    """`diagnose` for each of these faults, by default all of `FAULTS`."""
    chosen = [_fault(fault) for fault in ([faults] if isinstance(faults, str) else faults or FAULTS)]
    rows = [diagnose(fault, replicates, random_seed) for fault in chosen]
    return FaultTable(pd.DataFrame(rows).infer_objects().rename_axis("fault"))
