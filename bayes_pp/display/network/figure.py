"""A network as a matplotlib figure."""

from collections.abc import Sequence

from matplotlib.collections import PatchCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path

from bayes_pp.display.colours import GREY
from bayes_pp.display.plots.figures import label_fonts, literal, new_figure

from .layout import FONT, Card, drawing

LAYOUT_PIXELS_PER_INCH = 80
POINTS_PER_INCH = 72
LONGEST_SIDE = 60  # inches


def network_figure(cards: Sequence[Card]) -> Figure:
    """The figure grows with the network, up to `LONGEST_SIDE`."""
    width, height, arcs, heads, boxes, labels = drawing(cards)
    inch = max(LAYOUT_PIXELS_PER_INCH, max(width, height) / LONGEST_SIDE)
    pixel = POINTS_PER_INCH / inch
    figure = new_figure(width / inch, height / inch, layout=None)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    curves = [PathPatch(Path(arc, [Path.MOVETO] + [Path.CURVE4] * (len(arc) - 1))) for arc in arcs]
    axes.add_collection(PatchCollection(curves, facecolor="none", edgecolor=GREY, linewidth=pixel))
    axes.add_collection(PolyCollection(heads, facecolor=GREY, linewidth=0))
    axes.add_collection(
        PatchCollection(
            [Rectangle((box.x, box.y), box.width, box.height) for box in boxes],
            facecolor=[to_rgba(box.colour, box.opacity) for box in boxes],
            edgecolor=[to_rgba(box.colour, float(box.outlined)) for box in boxes],
            linewidth=pixel,
        )
    )
    for label in labels:
        axes.text(
            label.x,
            label.y,
            literal(label.text),
            ha="right" if label.right else "left",
            va="center",
            fontsize=FONT * pixel,
            fontweight="bold" if label.bold else "normal",
            fontfamily=label_fonts(),
        )
    return figure
