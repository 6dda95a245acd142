"""The step-size sweep, and a finite chain's matrix and convergence."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_pp.display.colours import GREY, INK, SOURCES

from .figures import label_fonts, literal, new_figure

LABELLED_STATES = 16
LETTERS_ACROSS = 30  # that fit under the matrix without being turned
MOST_MARKED_STEPS = 60
LOG_SCALE_BELOW = 0.05
LEAST_DISTANCE = 1e-13  # a smaller distance is only rounding error
VERDICT_MARKERS = {
    "agrees": ("o", SOURCES["metropolis"]),
    "inconclusive": ("s", "white"),
    "disagrees": ("X", INK),
}
SWEEP_PANELS = {
    "acceptance": "share accepted",
    "ess": "effective sample size",
    "error": "largest error in a probability",
}


def sweep_figure(table: pd.DataFrame) -> Figure:
    figure = new_figure(9, 3.1)
    for ax, (column, label) in zip(figure.subplots(1, 3), SWEEP_PANELS.items(), strict=True):
        ax.plot(table.index, table[column], color=SOURCES["metropolis"])
        for verdict, (marker, face) in VERDICT_MARKERS.items():
            values = table[column][table.verdict == verdict]
            legend = verdict if column == "error" else None
            ax.plot(
                values.index,
                values,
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
    _draw_matrix(left, matrix)
    _draw_distance(right, distance[distance > LEAST_DISTANCE], gap)
    return figure


def _draw_matrix(ax: Axes, matrix: pd.DataFrame) -> None:
    ax.figure.colorbar(ax.imshow(matrix, cmap="Greys", vmin=0, vmax=1), label="probability", shrink=0.8)
    names = ", ".join(literal(name) for name in matrix.index.names if name is not None)
    suffix = f" ({names})" if names else ""
    ax.set_xlabel(f"next state{suffix}", fontfamily=label_fonts())
    ax.set_ylabel(f"present state{suffix}", fontfamily=label_fonts())
    if len(matrix) <= LABELLED_STATES:
        labels = [literal(", ".join(map(str, s)) if isinstance(s, tuple) else s) for s in matrix.index]
        turn = 90 if sum(map(len, labels)) > LETTERS_ACROSS else 0
        ax.set_xticks(range(len(matrix)), labels, rotation=turn, fontfamily=label_fonts())
        ax.set_yticks(range(len(matrix)), labels, fontfamily=label_fonts())
    if len(matrix) <= LABELLED_STATES // 2:
        for (i, j), p in np.ndenumerate(matrix.to_numpy()):
            if p > 0:
                cell = "<.01" if p < 0.005 else f"{p:.2f}"
                ax.text(j, i, cell, ha="center", va="center", fontsize=8, color="white" if p > 0.5 else INK)


def _draw_distance(ax: Axes, distance: pd.Series, gap: float) -> None:
    steps = distance.index.to_numpy()
    ax.plot(steps, distance, ".-" if len(steps) < MOST_MARKED_STEPS else "-", color=INK, label="exact")
    if 0 < gap < 1:
        ax.plot(steps, (1 - gap) ** steps, "--", color=GREY, label=f"shrinking by {100 * gap:.3g}% a step")
    if len(steps) and distance.min() < LOG_SCALE_BELOW:
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.03)
    ax.set(xlabel="step", ylabel="distance to the target")
    ax.legend(frameon=False)
