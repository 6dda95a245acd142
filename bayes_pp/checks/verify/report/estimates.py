"""Each sampler's means and standard deviations, side by side with the reference's."""

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_pp.display import text

if TYPE_CHECKING:
    from .report import Report

LISTED = 6
FIGURES = 3  # of a standard deviation; its mean is written to the same decimal place
PLAIN_PLACES = range(-6, 8)  # beyond these decimal places, an exponent is easier to read
DOUBLE_DIGITS = 15


def element_estimates(report: "Report") -> pd.DataFrame:
    """For the worst elements."""
    tables = {
        name: result.comparison.table.set_index(["variable", "position"])
        for name, result in report.results.items()
        if result.comparison is not None
    }
    return _side_by_side(report, report.elements.head(LISTED), tables, heading="element")


def computed_estimates(report: "Report") -> pd.DataFrame:
    """For the user's own quantities, and the worst of the Deterministics that the draws do not hold."""
    tables = {
        name: result.comparison.joint
        for name, result in report.results.items()
        if result.comparison is not None and result.comparison.joint is not None
    }
    tables = {
        name: table[table["kind"].isin(["quantity", "deterministic"])] for name, table in tables.items()
    }
    tables = {name: table[~table.index.duplicated()] for name, table in tables.items() if len(table)}
    if not tables:
        return pd.DataFrame()
    rows = pd.concat(tables.values()).sort_values("p_value", kind="stable")
    quantities = rows.index[rows["kind"] == "quantity"]
    shown = quantities.append(rows.index.drop(quantities).unique()[: LISTED // 2]).unique()
    return _side_by_side(report, shown.to_series(), tables, heading="number")


def _side_by_side(
    report: "Report", labels: pd.Series, tables: dict[str, pd.DataFrame], heading: str
) -> pd.DataFrame:
    """A row for each label, whose index finds it in the tables."""
    tables = {name: table.reindex(labels.index) for name, table in tables.items()}
    moments = {name: table[["mean", "sd"]].to_numpy(float) for name, table in tables.items()}
    if report.method or report.of_fits:
        references = [table[["reference_mean", "reference_sd"]] for table in tables.values()]
        known = reduce(pd.DataFrame.fillna, references).to_numpy(float)
        moments = {"exact" if report.method else "reference": known} | moments
    rows = [[label, *_in_common_format(row)] for label, *row in zip(labels, *moments.values(), strict=True)]
    return pd.DataFrame(rows, columns=[heading, *moments])


def _in_common_format(moments: list[np.ndarray]) -> list[str]:
    """Each (mean, sd), to the decimal place that suits the first sd which is neither zero nor infinite."""
    unit = next((sd for _, sd in moments if 0 < sd < np.inf), 1.0)
    places = FIGURES - 1 - int(np.floor(np.log10(unit)))

    def write(value: float) -> str:
        if not np.isfinite(value):
            return text.number(value)
        if places in PLAIN_PLACES and abs(value) < 10**DOUBLE_DIGITS:
            return f"{value:z.{max(places, 0)}f}"
        digits = FIGURES + int(np.log10(1 + abs(value) / unit))
        return f"{value:.{min(digits, DOUBLE_DIGITS)}g}"

    return [f"{write(mean)} ± {write(sd)}" for mean, sd in moments]
