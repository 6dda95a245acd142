"""Several samplers' draws over the exact density, beside ArviZ's trace and rank plots."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, plot_rank, plot_trace
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_pp.display.colours import GREY, PURPLE, SKY, SOURCES, VERMILION

from .figures import label_fonts, literal, new_figure

DRAWN = 400  # points for each chain


class Panel(NamedTuple):
    """One element: each sampler's (chain, draw) values, and the exact (x, density or probability)."""

    label: str
    draws: Mapping[str, np.ndarray]
    curve: np.ndarray | None


def is_discrete(draws: Mapping[str, np.ndarray]) -> bool:
    return all(values.dtype.kind in "biu" for values in draws.values())


def plot_range(draws: Mapping[str, np.ndarray]) -> tuple[float, float]:
    """An interval that holds nearly all of every sampler's draws."""
    ends = [np.quantile(np.nan_to_num(values.astype(float)), [0.003, 0.997]) for values in draws.values()]
    return float(np.min(ends)), float(np.max(ends))


def plot_chains(panels: Sequence[Panel]) -> Figure:
    """A row for each panel. A sampler keeps its colour throughout, and its chains are shades of it."""
    spare = itertools.cycle((PURPLE, VERMILION, SKY))
    names = dict.fromkeys(name for panel in panels for name in panel.draws)
    colours = {name: SOURCES.get(name) or next(spare) for name in names}
    figure = new_figure(11, len(panels) * max(0.62 * len(names) + 0.55, 2) + 0.3)
    rows = figure.add_gridspec(len(panels), 3, width_ratios=(1.25, 1.2, 0.8))
    for row, panel in enumerate(panels):
        density = figure.add_subplot(rows[row, 0])
        _plot_density(density, panel, colours)
        traces = rows[row, 1].subgridspec(len(panel.draws), 1).subplots(sharey=True, squeeze=False)[:, 0]
        ranks = rows[row, 2].subgridspec(len(panel.draws), 1).subplots(sharex=True, squeeze=False)[:, 0]
        for (name, values), trace, rank in zip(panel.draws.items(), traces, ranks, strict=True):
            _plot_mixing(trace, rank, values, colours[name])
            trace.set_ylabel(literal(name), fontsize=8, fontfamily=label_fonts())
        traces[-1].set_xlabel("share of the run")
        ranks[-1].set_xlabel("fractional rank")
        for axes in (*traces[:-1], *ranks[:-1]):
            axes.tick_params(labelbottom=False)
        if row == 0:
            density.set_title(
                "Draws and exact posterior" if panel.curve is not None else "Draws", fontsize=11
            )
            traces[0].set_title("Trace of each chain", fontsize=11)
            ranks[0].set_title("Rank ECDF less uniform", fontsize=11)
            # Labels are passed by hand, since matplotlib hides those that start with an underscore.
            labels = [*map(literal, panel.draws), *["exact"] * (panel.curve is not None)]
            font = {"family": label_fonts(), "size": 8}
            density.legend(
                density.patches[: len(panel.draws)] + density.lines[:1], labels, prop=font, frameon=False
            )
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure


def _plot_density(axes: Axes, panel: Panel, colours: Mapping[str, str]) -> None:
    low, high = plot_range(panel.draws)
    if panel.curve is not None:
        low, high = min(low, panel.curve[0, 0]), max(high, panel.curve[0, -1])
    discrete = is_discrete(panel.draws)
    if discrete:
        width = math.ceil((high - low + 1) / 40)
        edges = np.arange(math.floor(low) - 0.5, high + width, width)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        edges = np.histogram_bin_edges([low, high], 36)
    for place, (name, values) in enumerate(panel.draws.items()):
        heights = np.histogram(values.astype(float), edges)[0] / values.size / np.diff(edges)
        if discrete:  # bars side by side, as one outline
            share = np.array([place, place + 1]) / len(panel.draws)
            sides = (edges[:-1, None] + width * (0.15 + 0.7 * share)).ravel()
            bars = np.column_stack([heights, np.zeros_like(heights)]).ravel()[:-1]
            axes.stairs(bars, sides, fill=True, color=colours[name])
        else:
            axes.stairs(heights, edges, color=colours[name], linewidth=1.4)
    if panel.curve is not None:
        ceiling = axes.get_ylim()[1]
        style: dict[str, Any] = {"linewidth": 1.8}
        if discrete:
            style = {"linestyle": "", "marker": "o", "markersize": 5}
        axes.plot(*panel.curve, color=SOURCES["exact"], **style)
        if not discrete:  # a pole at the edge of the support must not flatten the rest
            axes.set_ylim(0, min(axes.get_ylim()[1], 2 * ceiling))
    label = panel.label if len(panel.label) <= 40 else panel.label[:39] + "…"
    axes.set_xlabel(literal(label), fontfamily=label_fonts())
    axes.set_ylabel("probability" if discrete else "density")


def _plot_mixing(trace: Axes, rank: Axes, values: np.ndarray, colour: str) -> None:
    values = np.nan_to_num(values.astype(float))
    chains, length = values.shape
    shades = _shades(colour, chains)
    stride = math.ceil(length / DRAWN)
    hidden = {"title": False, "xlabel": False}
    tree, collection = _for_arviz(trace, values[:, ::stride], shades)
    plot_trace(tree, plot_collection=collection, visuals=hidden | {"trace": {"width": 0.5, "alpha": 0.8}})
    trace.set_xlim(0, 1)
    if chains < 2 or length < 20 or np.ptp(values) == 0:
        rank.text(
            0.5, 0.5, "no ranks to compare", ha="center", color=GREY, fontsize=8, transform=rank.transAxes
        )
    else:
        # ArviZ marks where a chain departs from the rest, by a test for independent draws without ties.
        tau = values.size / array_stats.ess(values, method="bulk")
        thinned = values[:, :: min(max(stride, math.ceil(2 * tau)), length // 10)]
        order = np.lexsort((np.random.default_rng(0).random(thinned.size), thinned.ravel()))
        tree, collection = _for_arviz(rank, order.argsort().reshape(thinned.shape), shades)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from within ArviZ
            plot_rank(tree, plot_collection=collection, visuals=hidden | {"ecdf_lines": {"width": 0.9}})
        for p_value in rank.texts:  # too large for these panels, and easily mistaken for the verdict
            p_value.set_visible(False)
        for marks in rank.collections:
            marks.set(sizes=[3])
    rank.set_yticks([])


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
