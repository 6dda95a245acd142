"""Panels for an empirical Bayes fit: shrinkage, the prior over the data, and the likelihood surface."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayes_pp.display.colours import BLUE, GREY, INK, SKY, VERMILION

from .figures import label_fonts, literal

MOST_LABELS = 20
MOST_LETTERS = 18
LABEL_SLOTS = 22  # lines of text that fit in the panel; groups that fall in one share a label
LOG_SCALE_FROM = 30  # the ratio between the ends of an axis
DROPS = [-30, -20, -10, -6, -3, -2, -1, -0.5, -0.1, 0]


class Axis(NamedTuple):
    name: str
    values: np.ndarray
    best: float | None


def shrinkage(
    ax: Axes, name: str, labels: Any, raw: np.ndarray, mean: np.ndarray, prior_mean: np.ndarray
) -> None:
    """A line from each raw estimate to the shrunken one. The groups come in rising order of the former."""
    many = len(raw) > MOST_LABELS
    ax.plot(
        [0, 1],
        np.stack([raw, mean]),
        color=BLUE,
        alpha=0.25 if many else 0.7,
        lw=1,
        marker="o",
        ms=2 if many else 4,
    )
    if len(raw) and np.ptp(prior_mean) == 0:
        ax.hlines(prior_mean[0], 0, 1.15, color=VERMILION, ls="--", lw=1.2, label="prior mean")
        ax.legend(frameon=False, loc="upper right")
    if not many and len(raw):
        slots = np.rint((raw - raw.min()) / (np.ptp(raw) or 1) * LABEL_SLOTS)
        for slot in np.unique(slots):
            first, *others = np.flatnonzero(slots == slot)
            label = literal(str(labels[first])[:MOST_LETTERS])
            if others:
                label += f" +{len(others)}"
            ax.text(-0.05, raw[first], label, ha="right", va="center", size=7, fontfamily=label_fonts())
    ax.set(
        xlim=(-0.1 if many else -0.6, 1.15), xticks=[0, 1], xticklabels=["raw", "estimate"], title="Shrinkage"
    )
    ax.set_ylabel(literal(name), fontfamily=label_fonts())


def prior(ax: Axes, name: str, raw: np.ndarray, x: np.ndarray, density: np.ndarray | None) -> None:
    """Without a density, the prior has all its mass at `x`."""
    if len(raw):
        span = (x[0] - np.ptp(x) / 100, x[-1] + np.ptp(x) / 100) if density is not None else None
        bins = int(np.clip(2 * len(raw) ** 0.4, 6, 60))
        ax.hist(raw, bins, range=span, density=True, color=SKY, alpha=0.6, label="raw estimates")
    if density is None:
        ax.vlines(
            x, 0, 1, transform=ax.get_xaxis_transform(), color=VERMILION, label="fitted prior (a point)"
        )
    else:
        ax.plot(x, density, color=VERMILION, label="fitted prior")
    ax.set(title="Prior and data", ylabel="density")
    ax.set_xlabel(literal(name), fontfamily=label_fonts())
    ax.legend(frameon=False)


def surface(ax: Axes, axes: list[Axis], drop: np.ndarray, sliced: bool) -> None:
    """`drop` is the log-likelihood less its maximum, over one or two hyperparameters."""
    label = "log-likelihood less its maximum"
    if len(axes) == 1:
        ax.plot(axes[0].values, drop, color=BLUE)
        ax.set(ylabel=label, ylim=(max(np.nanmin(drop), -10), 0.5))
        if axes[0].best is not None:
            ax.axvline(axes[0].best, color=GREY, ls="--")
    else:
        filled = ax.contourf(
            axes[0].values, axes[1].values, np.minimum(drop, 0), DROPS, colors=_blues(), extend="min"
        )
        ax.figure.colorbar(filled, ax=ax, label=label, format="%g")
        if axes[0].best is not None and axes[1].best is not None:
            ax.plot(axes[0].best, axes[1].best, "o", color=VERMILION, markeredgecolor=INK)
    for axis, side, scale in zip(axes, (ax.xaxis, ax.yaxis), (ax.set_xscale, ax.set_yscale), strict=False):
        side.set_label_text(literal(axis.name), fontfamily=label_fonts())
        if axis.values.min() > 0 and axis.values.max() > LOG_SCALE_FROM * axis.values.min():
            scale("log")
        else:
            side.set_major_locator(MaxNLocator(5))
    ax.set_title("Marginal likelihood (the rest at their best)" if sliced else "Marginal likelihood")


def _blues() -> list[tuple[str, float]]:
    return [(BLUE, float(alpha)) for alpha in np.linspace(0, 1, len(DROPS)) ** 1.5]
