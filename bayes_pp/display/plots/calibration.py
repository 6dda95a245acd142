"""Rank ECDFs in their simultaneous bands, and the drift of a Geweke test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_pp.display.colours import GREY, PURPLE, SOURCES

from .figures import label_fonts, literal, new_figure

SHAPES = (
    "Above the band: draws too high.  Below: too low.  Up, then down: too narrow.  Down, then up: too wide.\n"
    "For a log likelihood, below the band means that the draws fit the data worse than the truth does."
)


@dataclass(frozen=True)
class RankPanel:
    name: str
    finding: str
    ecdf: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def _panels(
    titles: Sequence[tuple[str, str]], heading: str, x: str, y: str, note: str
) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 3)
    rows = -(-len(titles) // columns)
    figure = new_figure(max(3.1 * columns, 7.5), 2.3 * rows + 0.9)
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for spare in axes[len(titles) :]:
        spare.remove()
    for i, (name, finding) in enumerate(titles):
        axes[i].set_title(f"{literal(name)}\n{finding}", fontsize=10, fontfamily=label_fonts())
        axes[i].axhline(0, color=GREY, linewidth=0.6)
        axes[i].set(xlabel=x if i + columns >= len(titles) else "", ylabel="" if i % columns else y)
    figure.suptitle(literal(heading), fontsize=11, fontfamily=label_fonts())
    figure.supxlabel(note, fontsize=8.5)
    return figure, axes[: len(titles)]


def rank_ecdf_figure(grid: np.ndarray, panels: Sequence[RankPanel], sampler: str, heading: str) -> Figure:
    titles = [(panel.name, panel.finding) for panel in panels]
    figure, axes = _panels(
        titles, heading, "share of draws below the truth", "excess over even ranks", SHAPES
    )
    x = np.concatenate([[0], grid, [1]])
    for ax, panel in zip(axes, panels, strict=True):
        ecdf, lower, upper = (np.pad(y - grid, 1) for y in (panel.ecdf, panel.lower, panel.upper))
        ax.fill_between(x, lower, upper, color=GREY, alpha=0.25, linewidth=0)
        ax.plot(x, ecdf, color=SOURCES.get(sampler.lower(), PURPLE), linewidth=2)
    return figure


def drift_figure(drift: pd.DataFrame, error: pd.DataFrame, findings: pd.Series, heading: str) -> Figure:
    note = "A correct step stays near zero. The grey band shows what chance allows: three standard errors."
    titles = [(str(name), finding) for name, finding in findings.items()]
    figure, axes = _panels(titles, heading, "step", "drift from the prior", note)
    for ax, name in zip(axes, findings.index, strict=True):
        ax.fill_between(drift.index, -3 * error[name], 3 * error[name], color=GREY, alpha=0.25, linewidth=0)
        ax.plot(drift.index, drift[name], color=PURPLE, linewidth=2)
    return figure
