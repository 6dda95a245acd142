"""A claimed density against the true one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_pp.display.colours import GREY, SOURCES, VERMILION

from .figures import label_fonts, literal, new_figure

MOST_PANELS = 12


class Curves(NamedTuple):
    """Densities or probabilities over `x`; or, for a joint law, two log-densities at the same points."""

    kind: Literal["density", "probability", "joint"]
    label: str
    x: np.ndarray
    claimed: np.ndarray
    true: np.ndarray


def claims_figure(panels: Sequence[tuple[str, Curves | None]]) -> Figure:
    panels = panels[:MOST_PANELS]
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = new_figure(4.4 * columns, 3.1 * rows)
    for k, (title, curves) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, k + 1)
        axes.set_title(literal(title), fontfamily=label_fonts(), fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        if curves is None:
            axes.text(0.5, 0.5, "no density to compare", ha="center", color=GREY, transform=axes.transAxes)
            axes.set_axis_off()
        else:
            _draw(axes, curves)
    return figure


def _draw(axes: Axes, curves: Curves) -> None:
    kind, label, x, claimed, true = curves
    if kind == "joint":
        axes.axline((true.max(), true.max()), slope=1, color=SOURCES["exact"], lw=1, label="equal")
        axes.plot(true, claimed, ".", color=VERMILION, label="draws from the claim")
        label = f"the model's log-density of {label}, up to a constant"
    elif kind == "probability":
        axes.bar(x, true, color=GREY, alpha=0.5, label="model")
        axes.plot(x, claimed, "o", ms=4, color=VERMILION, label="claim")
    else:
        axes.plot(x, true, color=SOURCES["exact"], label="model")
        axes.plot(x, claimed, "--", color=VERMILION, label="claim")
        # Not up to the maximum, since a pole at the edge of the support would flatten the rest.
        axes.set_ylim(0, 1.1 * max(np.quantile(y[y > 0], 0.99) for y in (true, claimed) if (y > 0).any()))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=kind == "probability"))
    axes.set_xlabel(literal(label), fontfamily=label_fonts())
    axes.set_ylabel("the claim's log-density" if kind == "joint" else kind)
    axes.legend(frameon=False, fontsize=9)
