"""What `verify` returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_pp.checks.compare.draws import as_arrays, element_draws
from bayes_pp.checks.compare.references import LEVEL
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display import html
from bayes_pp.display.document import Displayed, Document
from bayes_pp.display.files import replace_file
from bayes_pp.graph.finding import Finding

from . import netcdf, views
from .about import About
from .result import SamplerResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_pp.display.plots.chains import Panel

REFERENCE = "reference"
PLOTTED = 3
CURVE_POINTS = 200
SUMMARY = ["verdict", "draws", "r_hat", "ess_bulk", "ess_tail", "mcse/sd", "divergences", "seconds"]


@dataclass(frozen=True, repr=False, eq=False)
class Report(Displayed):
    """The verdicts on one model's samplers or fits, and what was found about the model itself.

    Attributes:
        results: for each sampler or fit, its verdict with the reason, advice, comparison and draws.
        method: how the exact posterior was found, or None if there is none.
        findings: what `review` has to say about the model.
        misreading: how our reading of the model differs from PyMC's density; empty unless bayes_pp is wrong.
        about: the date, seed, versions and a summary of the model; None in a report of the first format.
        of_fits: whether the draws are the user's, and not those of samplers that `verify` ran.
        reference_draws: some of our own sampler's, where fits were held against it.
        exact: the exact posterior. It is not saved; the curves of the default plot are.
    """

    results: dict[str, SamplerResult]
    method: str | None
    notes: list[str]
    interrupted: bool = False
    findings: tuple[Finding, ...] = ()
    misreading: str = ""
    about: About | None = None
    of_fits: bool = False
    reference_draws: xr.DataTree | None = None
    exact: Any = None
    curves: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {name: result.verdict for name, result in self.results.items()}

    @property
    def draws(self) -> dict[str, xr.DataTree]:
        return {name: result.draws for name, result in self.results.items() if result.draws is not None}

    @property
    def outcome(self) -> str:
        """One of "ok", "invalid" (the model has an error), "disagrees", "failed" and "inconclusive"."""
        if self.misreading:
            return Verdict.INCONCLUSIVE
        if any(finding.severity == "error" for finding in self.findings):
            return "invalid"
        for verdict in (Verdict.DISAGREES, Verdict.FAILED):
            if verdict in self.verdicts.values():
                return verdict
        agreeing = {name for name, verdict in self.verdicts.items() if verdict == Verdict.AGREES}
        users_own = {name for name, result in self.results.items() if result.custom}
        # Gibbs shares its formulas with the exact posterior, so the two cannot vouch for each other.
        witnessed = bool(users_own or agreeing - {"gibbs"})
        return "ok" if witnessed and users_own <= agreeing and not self.interrupted else Verdict.INCONCLUSIVE

    @property
    def ok(self) -> bool:
        """Every fit and step passed in agrees, or else one of PyMC's samplers does, and nothing is wrong."""
        return self.outcome == "ok"

    def __bool__(self) -> bool:
        return self.ok

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each sampler: its verdict, and each diagnostic at its worst."""
        rows = [result.summary() for result in self.results.values()]
        return pd.DataFrame(rows, index=pd.Index(list(self.results), name="sampler"), columns=SUMMARY)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each sampler and element, worst first within each sampler."""
        tables = {
            name: result.table() for name, result in self.results.items() if result.comparison is not None
        }
        return pd.concat(tables, names=["sampler"]) if tables else pd.DataFrame()

    @cached_property
    def elements(self) -> pd.Series:
        """The label of each (variable, position), worst first.

        Rejected elements lead. Then comes the worst of each variable, so that a thousand rates do not crowd
        out their two hyperparameters.
        """
        tables = [
            result.comparison.table for result in self.results.values() if result.comparison is not None
        ]
        if not tables:
            return pd.Series(dtype=str)
        rows = pd.concat(tables).reset_index()
        rows = rows.iloc[np.lexsort([-rows["z"].abs(), rows["p_value"]])]
        rows = rows.drop_duplicates(["variable", "position"])
        rejected = (rows["p_value"] < LEVEL) & (Verdict.DISAGREES in self.verdicts.values())
        group = np.select([rejected, ~rows["variable"].duplicated()], [0, 1], 2)
        return rows.iloc[np.argsort(group, kind="stable")].set_index(["variable", "position"])["element"]

    def plot(self, elements: str | Sequence[str] | None = None) -> "Figure":
        """The draws over the exact density, beside ArviZ's trace and rank plots.

        Shows the three worst elements, or those named, such as "p[Clemente]". A variable's name stands for
        its three worst.
        """
        from bayes_pp.display.plots.chains import plot_chains  # ArviZ's plots take a second to import

        if self.elements.empty:
            raise ValueError("no draws were judged, so there is nothing to plot")
        chosen = self.elements.head(PLOTTED)
        if elements is not None:
            chosen = pd.concat(map(self._find, [elements] if isinstance(elements, str) else elements))
        return plot_chains([self._panel(place, label) for place, label in chosen.items()])

    def panels(self) -> list["Panel"]:
        """What the default plot shows."""
        return [self._panel(place, label) for place, label in self.elements.head(PLOTTED).items()]

    def document(self, with_plots: bool = False) -> Document:
        return views.document(self, with_plots)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report and its plots as one self-contained page, also written to `path` if given."""
        page = str(html.page(f"bayes_pp: {self.outcome}", self.document(with_plots=True).as_html()))
        if path is not None:
            replace_file(path, page.encode())
        return page

    def to_netcdf(self, path: str | os.PathLike[str]) -> None:
        """Save the report with its draws, for `load_report`."""
        self.panels()  # fills in the curves
        replace_file(path, netcdf.encode(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save as HTML or NetCDF, by the suffix. If that fails, an earlier file is untouched."""
        suffix = Path(path).suffix.lower()
        if suffix in (".html", ".htm"):
            self.to_html(path)
        elif suffix == ".nc":
            self.to_netcdf(path)
        else:
            raise ValueError(f"a report is saved as .html or .nc, not as {Path(path).name}")

    def _find(self, name: str) -> pd.Series:
        found = self.elements[(self.elements == name) | self.elements.index.isin([name], level="variable")]
        if found.empty:
            raise ValueError(f"the report has no element {name!r}; it has {', '.join(self.elements.head())}")
        return found.head(PLOTTED)

    def _panel(self, place: tuple[str, int], label: str) -> "Panel":
        from bayes_pp.display.plots.chains import Panel

        variable, position = place
        trees = {name: result.draws for name, result in self.results.items() if result.comparison is not None}
        if self.reference_draws is not None:
            trees[REFERENCE] = self.reference_draws
        arrays = {name: as_arrays(tree) for name, tree in trees.items()}
        draws = {
            name: element_draws(own[variable], position) for name, own in arrays.items() if variable in own
        }
        # A Deterministic's exact density can be costly, or out of reach.
        if self.exact is not None and variable in list(self.exact) and place not in self.curves:
            self.curves[place] = _exact_curve(self.exact[variable], position, draws)
        return Panel(label, draws, self.curves.get(place))


def load_report(path: str | os.PathLike[str]) -> Report:
    """Read a report that was saved as NetCDF."""
    return Report(**netcdf.read(path))


def _exact_curve(marginal: Any, position: int, draws: dict[str, np.ndarray]) -> np.ndarray:
    """One element's density over the bulk of the posterior and of the draws."""
    from bayes_pp.display.plots.chains import PLOTTED_QUANTILES, plot_range

    if marginal.shape:
        marginal = marginal[tuple(map(int, np.unravel_index(position, marginal.shape)))]
    ends = [*plot_range(draws), *marginal.ppf(PLOTTED_QUANTILES)]
    x = np.linspace(min(ends), max(ends), CURVE_POINTS)
    if marginal.discrete:
        x = np.unique(x.round())
    with np.errstate(all="ignore"):
        return np.stack([x, marginal.pmf(x) if marginal.discrete else marginal.pdf(x)])
