"""One sampler's entry in a report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_pp.checks.compare import draws as chains
from bayes_pp.checks.compare.result import Comparison
from bayes_pp.checks.verdict import Verdict


@dataclass(frozen=True, eq=False)
class SamplerResult:
    """The verdict on one sampler or fit, with the draws that it rests on."""

    description: str
    custom: bool  # the user's own step or fit, which has to agree for the report to be ok
    verdict: Verdict
    reason: str
    advice: str
    divergences: int | None
    seconds: float  # compiling and sampling, over all its runs; NaN for a fit
    comparison: Comparison | None
    draws: xr.DataTree | None

    def summary(self) -> dict[str, Any]:
        """Each diagnostic at its worst over the elements that `compare` had ArviZ examine."""
        row: dict[str, Any] = {"verdict": self.verdict}
        if self.comparison is not None and self.draws is not None:
            table = self.comparison.table
            sizes = self.draws["posterior"].sizes
            row |= {
                "draws": sizes["chain"] * sizes["draw"],
                "r_hat": table["r_hat"].max(),
                "ess_bulk": table["ess_bulk"].min(),
                "ess_tail": table["ess_tail"].min(),
                "mcse/sd": (table["mcse_mean"] / table["sd"]).max(),
            }
        divergences = np.nan if self.divergences is None else self.divergences
        return row | {"divergences": divergences, "seconds": self.seconds}

    def table(self) -> pd.DataFrame:
        """A row for each element, all with ArviZ's diagnostics."""
        assert self.comparison is not None and self.draws is not None
        table = self.comparison.table.copy()
        arrays = chains.as_arrays(self.draws)
        places = zip(table["variable"], table["position"], strict=True)
        diagnostics = chains.diagnose([chains.element_draws(arrays[name], i) for name, i in places])
        table[list(chains.DIAGNOSTICS)] = diagnostics.to_numpy()
        table.insert(0, "verdict", self.verdict)
        return table.drop(columns="position").assign(divergences=self.summary()["divergences"])
