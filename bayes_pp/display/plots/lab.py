"""The step-size sweep, and a finite chain's matrix and convergence."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayes_pp.display.colours import GREY, INK, SOURCES

from .figures import label_fonts, literal, new_figure

LABELLED_STATES = 16
VERDICT_MARKERS = {"agrees": "o", "inconclusive": "s", "disagrees": "X"}


def sweep_figure(table: pd.DataFrame) -> Figure:
    figure, colour = new_figure(9, 3.1), SOURCES["metropolis"]
    panels = {
        "acceptance": "share accepted",
        "ess": "effective sample size",
        "error": "largest error in the CDF",
    }
    for ax, (column, label) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        ax.plot(table.index, table[column], color=colour)
        for verdict, marker in VERDICT_MARKERS.items():
            rows = table[table.verdict == verdict]
            face = {"agrees": colour, "inconclusive": "white", "disagrees": INK}[verdict]
            legend = verdict if column == "error" else None
            ax.plot(
                rows.index,
                rows[column],
                marker,
                color=INK,
                markerfacecolor=face,
                markeredgewidth=0.7,
                label=legend,
            )
        ax.set(xscale="log", xlabel="step size", ylabel=label)
        ax.set_ylim(bottom=0)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, title="against the exact answer")
    return figure


def finite_chain_figure(matrix: pd.DataFrame, distance: pd.Series, gap: float) -> Figure:
    figure = new_figure(8.5, 3.7)
    left, right = figure.subplots(1, 2)
    figure.colorbar(left.imshow(matrix, cmap="Greys", vmin=0, vmax=1), label="probability", shrink=0.8)
    names = ", ".join(literal(name) for name in matrix.index.names if name is not None)
    suffix = f" ({names})" if names else ""
    left.set_xlabel(f"next state{suffix}", fontfamily=label_fonts())
    left.set_ylabel(f"present state{suffix}", fontfamily=label_fonts())
    if len(matrix) <= LABELLED_STATES:
        labels = [literal(", ".join(map(str, s)) if isinstance(s, tuple) else s) for s in matrix.index]
        turn = 90 if sum(map(len, labels)) > 30 else 0
        left.set_xticks(range(len(matrix)), labels, rotation=turn, fontfamily=label_fonts())
        left.set_yticks(range(len(matrix)), labels, fontfamily=label_fonts())
    if len(matrix) <= LABELLED_STATES // 2:
        for (i, j), p in np.ndenumerate(matrix.to_numpy()):
            cell = "" if p == 0 else "<.01" if p < 0.005 else f"{p:.2f}"
            left.text(j, i, cell, ha="center", va="center", fontsize=8, color="white" if p > 0.5 else INK)

    shown = distance[distance > 1e-13]  # below this there is only rounding error
    right.plot(shown.index, shown, ".-" if len(shown) < 60 else "-", color=INK, label="exact")
    if 0 < gap < 1:
        right.plot(
            shown.index,
            (1 - gap) ** shown.index.to_numpy(),
            "--",
            color=GREY,
            label=r"$(1 - \mathrm{gap})^{\mathrm{step}}$",
        )
    if len(shown) and shown.min() < 0.05:
        right.set_yscale("log")
    else:
        right.set_ylim(0, 1.03)
    right.set(xlabel="step", ylabel="distance to the target (total variation)")
    right.legend(frameon=False)
    return figure
