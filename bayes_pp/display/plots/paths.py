"""A sampler's walk over its target: a still picture, and an animation."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_pp.display.animation import Animation
from bayes_pp.display.colours import GREY, INK, SOURCES

from .figures import label_fonts, literal, new_figure, off_screen, png

CHAIN_STYLES = ("-", "--", ":", "-.")
BINS = 60
MOST_DOTS = 2000
ANIMATION_DPI = 80  # lower than for a still picture, since there is one for each move


@dataclass(frozen=True)
class Walk:
    """One or two coordinates of a run. `density` is the target on the grid `axes`, if they are all it has."""

    method: str
    heading: str
    names: list[str]
    path: np.ndarray  # (chain, move + 1, coordinate)
    proposals: np.ndarray
    accepted: np.ndarray
    draws: np.ndarray  # (draw, coordinate)
    axes: list[np.ndarray]
    density: np.ndarray | None


def _label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(literal(x), fontfamily=label_fonts())
    ax.set_ylabel(literal(y), fontfamily=label_fonts())


def _set_up(ax: Axes, walk: Walk) -> None:
    """The plane of two coordinates with the target's contours, or one coordinate against the move."""
    if len(walk.names) == 1:
        _label(ax, "move", walk.names[0])
        ax.set(xlim=(-0.5, walk.path.shape[1] - 0.5), ylim=walk.axes[0][[0, -1]])
        return
    _label(ax, *walk.names)
    ax.set(xlim=walk.axes[0][[0, -1]], ylim=walk.axes[1][[0, -1]])
    if walk.density is not None:
        levels = np.exp(-(np.array([3, 2, 1]) ** 2) / 2)  # 3, 2 and 1 sd, were the target normal
        ax.contour(*walk.axes, walk.density, levels, colors=INK, linewidths=0.7)


def _in_plane(points: np.ndarray, first_move: int) -> np.ndarray:
    return points if points.shape[1] == 2 else np.column_stack([first_move + np.arange(len(points)), points])


def _draw_moves(ax: Axes, walk: Walk, chain: int, moves: int) -> None:
    path = _in_plane(walk.path[chain, : moves + 1], 0)
    proposals = _in_plane(walk.proposals[chain, :moves], 1)
    refused = ~walk.accepted[chain, :moves]
    for origin, proposal in zip(path[:-1][refused], proposals[refused], strict=True):
        ax.plot(*np.transpose([origin, proposal]), color=GREY, linewidth=0.5, alpha=0.4)
    [crosses] = ax.plot(*proposals[refused].T, "x", color=GREY, markersize=4)
    style = CHAIN_STYLES[chain % len(CHAIN_STYLES)]
    [line] = ax.plot(*path.T, color=SOURCES[walk.method], linestyle=style, marker=".", markersize=3)
    [start] = ax.plot(*path[0], "o", color=INK, markersize=5)
    if chain == 0:  # the legend needs each kind once
        line.set_label("path")
        start.set_label("start")
        if not walk.accepted.all():
            crosses.set_label("rejected")


def _draw_histogram(ax: Axes, walk: Walk, values: np.ndarray) -> None:
    grid = walk.axes[0]
    bins = np.linspace(grid[0], grid[-1], BINS + 1)
    if values.dtype.kind == "i":
        bins = np.arange(values.min() - 0.5, values.max() + 1, max(1, np.ptp(values) // BINS))
    if len(values):
        colour = SOURCES[walk.method]
        ax.hist(
            values,
            bins.tolist(),
            density=True,
            orientation="horizontal",
            color=colour,
            alpha=0.7,
            label="draws",
        )
    if walk.density is not None and walk.density.any():
        ax.plot(
            walk.density / np.trapezoid(walk.density, grid), grid, color=INK, label="target in this range"
        )
    ax.set(xlabel="density", ylim=grid[[0, -1]])


def walk_figure(walk: Walk) -> Figure:
    figure = new_figure(8.5, 3.8)
    moves = walk.accepted.shape[1]
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3 - len(walk.names), 1])
    _set_up(left, walk)
    for chain in range(len(walk.path)):
        _draw_moves(left, walk, chain, moves)
    if len(walk.names) == 1:
        _draw_histogram(right, walk, walk.draws[:, 0])
    else:
        _set_up(right, walk)
        some = walk.draws[:: -(-len(walk.draws) // MOST_DOTS)]
        right.plot(*some.T, ".", color=SOURCES[walk.method], markersize=2, alpha=0.5, zorder=1)
    left.set_title(f"the first {moves:,} moves", fontsize=10)
    right.set_title("the whole run", fontsize=10)
    figure.suptitle(walk.heading, fontsize=11)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return figure


def animate_walk(walk: Walk) -> Animation:
    figure = off_screen(lambda: new_figure(5.5, 4.2))
    ax = figure.subplots()
    _set_up(ax, walk)
    frames = []
    for move in range(1, walk.accepted.shape[1] + 1):
        for line in list(ax.lines):
            line.remove()
        _draw_moves(ax, walk, 0, move)
        proposal = _in_plane(walk.proposals[0, move - 1 : move], move)
        ax.plot(*proposal.T, "o", markersize=10, markerfacecolor="none", color=INK, label="latest proposal")
        ax.set_title(f"Move {move}: {'accepted' if walk.accepted[0, move - 1] else 'rejected'}")
        if not figure.legends:
            figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
        frames.append(png(figure, dpi=ANIMATION_DPI))
        figure.set_layout_engine("none")  # laid out once, so that the frames do not shake
    return Animation(f"{walk.method.title()}, move by move", tuple(frames))
