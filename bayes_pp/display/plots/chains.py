"""Several samplers' draws over the exact density, beside ArviZ's trace and rank plots."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, plot_rank, plot_trace
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.ticker import MaxNLocator

from bayes_pp.display.colours import GREY, PURPLE, SKY, SOURCES, VERMILION

from .figures import label_fonts, literal, new_figure

DRAWN = 400  # points for each chain
PLOTTED_QUANTILES = (0.003, 0.997)
BINS = 36
LONGEST_LABEL = 40  # characters
FEWEST_RANKED = 10  # draws of each chain, after thinning
SMALL_TYPE = 9  # points
UNLABELLED = {"title": False, "xlabel": False}

# In inches.
WIDE = 11
NARROW = 3.7  # a phone shows this whole, and three fit side by side on a page
DENSITY_HEIGHT = 2
TRACE_HEIGHT = 0.62
LEAST_TRACES_HEIGHT = 1
MARGIN = 0.55


class Panel(NamedTuple):
    """One element: each sampler's (chain, draw) values, and the exact (x, density or probability)."""

    label: str
    draws: Mapping[str, np.ndarray]
    curve: np.ndarray | None


def is_discrete(draws: Mapping[str, np.ndarray]) -> bool:
    return all(values.dtype.kind in "biu" for values in draws.values())


def plot_range(draws: Mapping[str, np.ndarray]) -> tuple[float, float]:
    """An interval that holds nearly all of every sampler's draws."""
    ends = [np.quantile(np.nan_to_num(values.astype(float)), PLOTTED_QUANTILES) for values in draws.values()]
    return float(np.min(ends)), float(np.max(ends))


def plot_chains(panels: Sequence[Panel]) -> Figure:
    """A row for each panel. A sampler keeps its colour throughout, and its chains are shades of it."""
    colours = _colours(panels)
    row_height = max(TRACE_HEIGHT * len(colours) + MARGIN, DENSITY_HEIGHT)
    figure = new_figure(WIDE, len(panels) * row_height + MARGIN / 2)
    cells = figure.add_gridspec(len(panels), 3, width_ratios=(1.25, 1.2, 0.8))
    for row, panel in enumerate(panels):
        _plot_panel(figure, [cells[row, column] for column in range(3)], panel, colours, titled=row == 0)
    return figure


def plot_element(panel: Panel) -> Figure:
    """One panel in a narrow figure, with the density above the traces and ranks."""
    mixing_height = max(TRACE_HEIGHT * len(panel.draws), LEAST_TRACES_HEIGHT) + 2 * MARGIN
    heights = (DENSITY_HEIGHT + MARGIN, mixing_height)
    figure = new_figure(NARROW, sum(heights))
    cells = figure.add_gridspec(2, 2, height_ratios=heights, width_ratios=(1.2, 1))
    _plot_panel(figure, [cells[0, :], cells[1, 0], cells[1, 1]], panel, _colours([panel]), titled=True)
    return figure


def _colours(panels: Sequence[Panel]) -> dict[str, str]:
    spare = itertools.cycle((PURPLE, VERMILION, SKY))
    names = dict.fromkeys(name for panel in panels for name in panel.draws)
    return {name: SOURCES.get(name) or next(spare) for name in names}


def _plot_panel(
    figure: Figure, cells: Sequence[SubplotSpec], panel: Panel, colours: Mapping[str, str], titled: bool
) -> None:
    density_cell, trace_cell, rank_cell = cells
    density = figure.add_subplot(density_cell)
    traces = trace_cell.subgridspec(len(panel.draws), 1).subplots(sharey=True, squeeze=False)[:, 0]
    ranks = rank_cell.subgridspec(len(panel.draws), 1).subplots(sharex=True, squeeze=False)[:, 0]

    _plot_density(density, panel, colours)
    for (name, values), trace, rank in zip(panel.draws.items(), traces, ranks, strict=True):
        values = np.nan_to_num(values.astype(float))
        shades = _shades(colours[name], len(values))
        _plot_trace(trace, values, shades)
        _plot_ranks(rank, values, shades)
        trace.set_ylabel(literal(name), fontsize=SMALL_TYPE - 1, fontfamily=label_fonts())
    traces[-1].set_xlabel("share of the run")
    ranks[-1].set_xlabel("rank")
    for axes in (*traces[:-1], *ranks[:-1]):
        axes.tick_params(labelbottom=False)
    for axes in (density, *traces, *ranks):
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=SMALL_TYPE)
    if titled:
        density.set_title("Draws" if panel.curve is None else "Draws and exact posterior", size="medium")
        traces[0].set_title("Each chain's path", size="medium")
        ranks[0].set_title("Its ranks", size="medium")
        _add_legend(density, panel)


def _add_legend(density: Axes, panel: Panel) -> None:
    # Labels are passed by hand, since matplotlib hides those that start with an underscore.
    handles = [*density.patches, *density.lines]
    labels = [literal(name) for name in panel.draws]
    if panel.curve is not None:
        labels.append("exact")
    density.legend(handles, labels, prop={"family": label_fonts(), "size": SMALL_TYPE}, frameon=False)


def _plot_density(axes: Axes, panel: Panel, colours: Mapping[str, str]) -> None:
    low, high = plot_range(panel.draws)
    if panel.curve is not None:
        low = min(low, panel.curve[0, 0])
        high = max(high, panel.curve[0, -1])
    if is_discrete(panel.draws):
        _plot_bars(axes, panel, colours, low, high)
    else:
        _plot_outlines(axes, panel, colours, low, high)
    label = panel.label if len(panel.label) <= LONGEST_LABEL else panel.label[: LONGEST_LABEL - 1] + "…"
    axes.set_xlabel(literal(label), fontfamily=label_fonts())


def _plot_bars(axes: Axes, panel: Panel, colours: Mapping[str, str], low: float, high: float) -> None:
    """The samplers' bars stand side by side, each sampler's as one outline."""
    width = math.ceil((high - low + 1) / BINS)
    edges = np.arange(math.floor(low) - 0.5, high + width, width)
    for place, (name, values) in enumerate(panel.draws.items()):
        heights = _histogram(values, edges)
        share = np.array([place, place + 1]) / len(panel.draws)
        sides = (edges[:-1, None] + width * (0.15 + 0.7 * share)).ravel()
        bars = np.column_stack([heights, np.zeros_like(heights)]).ravel()[:-1]
        axes.stairs(bars, sides, fill=True, color=colours[name])
    if panel.curve is not None:
        axes.plot(*panel.curve, color=SOURCES["exact"], linestyle="", marker="o", markersize=5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylabel("probability")


def _plot_outlines(axes: Axes, panel: Panel, colours: Mapping[str, str], low: float, high: float) -> None:
    edges = np.histogram_bin_edges([low, high], BINS)
    for name, values in panel.draws.items():
        axes.stairs(_histogram(values, edges), edges, color=colours[name], linewidth=1.4)
    if panel.curve is not None:
        ceiling = 2 * axes.get_ylim()[1]  # a pole at the edge of the support must not flatten the rest
        axes.plot(*panel.curve, color=SOURCES["exact"], linewidth=1.8)
        axes.set_ylim(0, min(axes.get_ylim()[1], ceiling))
    axes.set_ylabel("density")


def _histogram(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """As a density of all the draws, including those beyond the edges."""
    return np.histogram(values.astype(float), edges)[0] / values.size / np.diff(edges)


def _plot_trace(axes: Axes, values: np.ndarray, shades: list[str]) -> None:
    stride = math.ceil(values.shape[1] / DRAWN)
    tree, collection = _for_arviz(axes, values[:, ::stride], shades)
    plot_trace(tree, plot_collection=collection, visuals=UNLABELLED | {"trace": {"width": 0.5, "alpha": 0.8}})
    axes.set_xlim(0, 1)


def _plot_ranks(axes: Axes, values: np.ndarray, shades: list[str]) -> None:
    chains, length = values.shape
    if chains < 2 or length < 2 * FEWEST_RANKED or np.ptp(values) == 0:
        axes.text(0.5, 0.5, "nothing to compare", ha="center", color=GREY, size=SMALL_TYPE)
        axes.set_yticks([])
        return
    # ArviZ marks where a chain departs from the rest, by a test for independent draws without ties.
    memory = values.size / array_stats.ess(values, method="bulk")
    stride = min(math.ceil(max(length / DRAWN, 2 * memory)), length // FEWEST_RANKED)
    thinned = values[:, ::stride]
    order = np.lexsort((np.random.default_rng(0).random(thinned.size), thinned.ravel()))
    tree, collection = _for_arviz(axes, order.argsort().reshape(thinned.shape), shades)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from within ArviZ
        plot_rank(tree, plot_collection=collection, visuals=UNLABELLED | {"ecdf_lines": {"width": 0.9}})
    for p_value in axes.texts:  # too large for these panels, and easily mistaken for the verdict
        p_value.set_visible(False)
    for marks in axes.collections:
        marks.set(sizes=[3])
    axes.set_yticks([])


def _shades(colour: str, count: int) -> list[str]:
    ramp = LinearSegmentedColormap.from_list("shades", ["black", colour, "white"])
    return [to_hex(ramp(level)) for level in np.linspace(0.28, 0.72, count)]


def _for_arviz(axes: Axes, values: np.ndarray, shades: list[str]) -> tuple[xr.DataTree, PlotCollection]:
    chains, length = values.shape
    coords = {"chain": np.arange(chains), "draw": np.linspace(0, 1, length)}
    data = xr.Dataset({"x": (("chain", "draw"), values)}, coords)
    canvas = xr.DataTree(
        xr.Dataset({"figure": np.array(axes.figure, object), "plot": np.array(axes, object)})
    )
    aes = {"color": ["chain"], "overlay": ["chain"]}
    collection = PlotCollection(data, canvas, aes=aes, backend="matplotlib", color=shades)
    return xr.DataTree.from_dict({"posterior": data}), collection
