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

from bayes_pp.checks.compare.result import AGREES, DISAGREES, INCONCLUSIVE
from bayes_pp.display import html
from bayes_pp.display.files import replace_file

from . import netcdf as report_netcdf
from . import views as report_views
from .sampler import FAILED, SamplerResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_pp.display.plots.chains import Panel

PLOTTED = 3
SUMMARY = ["verdict", "draws", "r_hat", "ess_bulk", "ess_tail", "mcse/sd", "divergences", "seconds"]


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The verdicts on one model's samplers.

    Attributes:
        results: for each sampler, its verdict with the reason, advice, comparison and draws.
        method: how the exact posterior was found, or None if there is none.
        exact: that posterior. It is not saved; the curves of the default plot are.
    """

    results: dict[str, SamplerResult]
    method: str | None
    notes: list[str]
    interrupted: bool = False
    exact: Any = None
    curves: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)

    @property
    def verdicts(self) -> dict[str, str]:
        return {name: result.verdict for name, result in self.results.items()}

    @property
    def draws(self) -> dict[str, xr.DataTree]:
        return {name: result.draws for name, result in self.results.items() if result.draws is not None}

    @property
    def outcome(self) -> str:
        """One of "ok", "disagrees", "failed" and "inconclusive"."""
        for verdict in (DISAGREES, FAILED):
            if verdict in self.verdicts.values():
                return verdict
        # Gibbs shares its formulas with the exact posterior, so the two cannot vouch for each other.
        witnessed = any(verdict == AGREES for name, verdict in self.verdicts.items() if name != "gibbs")
        own_steps_agree = all(result.verdict == AGREES for result in self.results.values() if result.custom)
        return "ok" if witnessed and own_steps_agree and not self.interrupted else INCONCLUSIVE

    @property
    def ok(self) -> bool:
        """One of PyMC's samplers agrees, as does any step passed in, and none disagrees or failed."""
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
        tables = {name: result.table() for name, result in self.results.items() if result.comparison}
        return pd.concat(tables, names=["sampler"]) if tables else pd.DataFrame()

    @cached_property
    def elements(self) -> pd.Series:
        """The label of each (variable, position), worst first.

        Rejected elements lead. Then comes the worst of each variable, so that a thousand rates do not crowd
        out their two hyperparameters.
        """
        tables = [result.comparison.table for result in self.results.values() if result.comparison]
        if not tables:
            return pd.Series(dtype=str)
        rows = pd.concat(tables).reset_index().assign(size=lambda t: -t["z"].abs())
        rows = rows.sort_values(["p_value", "size"], kind="stable").drop_duplicates(["variable", "position"])
        rejected = (rows["p_value"] < 0.01) & (self.outcome == DISAGREES)
        rows["group"] = np.select([rejected, ~rows["variable"].duplicated()], [0, 1], 2)
        return rows.sort_values("group", kind="stable").set_index(["variable", "position"])["element"]

    def plot(self, elements: str | Sequence[str] | None = None) -> "Figure":
        """The draws over the exact density, beside ArviZ's trace and rank plots.

        Shows the three worst elements, or those named, such as "p[Clemente]". A variable's name stands for
        its three worst.
        """
        from bayes_pp.display.plots.chains import plot_chains  # ArviZ's plots take a second to import

        if self.elements.empty:
            raise ValueError("no sampler made any draws, so there is nothing to plot")
        chosen = self.elements.head(PLOTTED)
        if elements is not None:
            chosen = pd.concat(map(self._find, [elements] if isinstance(elements, str) else elements))
        return plot_chains([self._panel(place, label) for place, label in chosen.items()])

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report and its plot as one self-contained page, also written to `path` if given."""
        page = str(html.page(f"bayes_pp: {self.outcome}", self.html_with_plot()))
        if path is not None:
            replace_file(path, page.encode())
        return page

    def html_with_plot(self) -> str:
        """The report and its plot, as a fragment for a larger page."""
        from bayes_pp.display.plots.figures import data_uri

        if self.elements.empty:
            return report_views.as_html(self)
        description = "Draws, traces and ranks of " + ", ".join(self.elements.head(PLOTTED))
        return report_views.as_html(self, html.image(data_uri(self.plot()), description))

    def to_netcdf(self, path: str | os.PathLike[str]) -> None:
        """Save the report with its draws, for `load_report`."""
        for place, label in self.elements.head(PLOTTED).items():
            self._panel(place, label)
        replace_file(path, report_netcdf.encode(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save as HTML or NetCDF, by the suffix. If that fails, an earlier file is untouched."""
        suffix = Path(path).suffix.lower()
        if suffix in (".html", ".htm"):
            self.to_html(path)
        elif suffix == ".nc":
            self.to_netcdf(path)
        else:
            raise ValueError(f"a report is saved as .html or .nc, not as {Path(path).name}")

    def __repr__(self) -> str:
        return report_views.as_text(self)

    def _repr_html_(self) -> str:
        return report_views.as_html(self)

    def _find(self, name: str) -> pd.Series:
        found = self.elements[(self.elements == name) | self.elements.index.isin([name], level="variable")]
        if found.empty:
            raise ValueError(f"the report has no element {name!r}; it has {', '.join(self.elements.head())}")
        return found.head(PLOTTED)

    def _panel(self, place: tuple[str, int], label: str) -> "Panel":
        from bayes_pp.display.plots.chains import Panel

        draws = {name: result.element(*place) for name, result in self.results.items() if result.comparison}
        if self.exact is not None and place not in self.curves:
            self.curves[place] = _exact_curve(self.exact[place[0]], place[1], draws)
        return Panel(label, draws, self.curves.get(place))


def load_report(path: str | os.PathLike[str]) -> Report:
    """Read a report that was saved as NetCDF."""
    return Report(**report_netcdf.read(path))


def _exact_curve(marginal: Any, position: int, draws: dict[str, np.ndarray]) -> np.ndarray:
    """One element's density over the bulk of the posterior and of the draws."""
    from bayes_pp.display.plots.chains import plot_range

    if marginal.shape:
        marginal = marginal[tuple(map(int, np.unravel_index(position, marginal.shape)))]
    ends = [*plot_range(draws), *marginal.ppf([0.003, 0.997])]
    x = np.linspace(min(ends), max(ends), 200)
    if marginal.discrete:
        x = np.unique(x.round())
    with np.errstate(all="ignore"):
        return np.stack([x, marginal.pmf(x) if marginal.discrete else marginal.pdf(x)])
