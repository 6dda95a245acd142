"""The record of a textbook sampler: where it went, and where it refused to go."""

from dataclasses import dataclass
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayes_pp.checks.options import require_count
from bayes_pp.display.animation import Animation
from bayes_pp.display.document import Displayed, Document, Paragraph, Table
from bayes_pp.display.plots.paths import Walk, animate_walk, walk_figure
from bayes_pp.display.text import counted

from .targets import LabTarget

MOST_ANIMATED = 1000  # moves; each is a picture of its own
PLOT_MARGIN = 0.15  # of a plot, as a share of what it has to show
CURVE_POINTS = 400
CONTOUR_POINTS = 60  # along each side
ABOUT_DIAGNOSTICS = (
    "`r_hat` is near 1 if the chains agree with each other, and needs two or more. `ess`, the effective "
    "sample size, is the number of independent draws that would be worth as much as these."
)


def r_hat_and_ess(draws: np.ndarray) -> tuple[float, float]:
    """ArviZ's R-hat and bulk ESS of (chain, draw). R-hat is NaN for one chain, or for a constant."""
    with np.errstate(all="ignore"):
        r_hat = float(az.rhat(draws)) if len(draws) > 1 else np.nan
        return r_hat, float(az.ess(draws))


@dataclass(frozen=True, repr=False, eq=False)
class Run(Displayed):
    """Chains with all their moves. A move of Gibbs changes one coordinate, so a draw is several moves.

    Attributes:
        path: (chain, move + 1, coordinate), from the starting point on.
        proposals: (chain, move, coordinate), what was proposed from each point of the path.
        accepted: (chain, move).
    """

    method: str
    target: LabTarget
    path: np.ndarray
    proposals: np.ndarray
    accepted: np.ndarray
    warmup: int
    moves_per_draw: int

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """{name: array (chain, draw, ...)} after the warm-up, as `bp.compare` takes it."""
        first = (self.warmup + 1) * self.moves_per_draw
        return self.target.variables(self.path[:, first :: self.moves_per_draw])

    @property
    def acceptance(self) -> float:
        """The share of proposals accepted after the warm-up."""
        return float(self.accepted[:, self.warmup * self.moves_per_draw :].mean())

    def to_datatree(self) -> xr.DataTree:
        """The draws, for ArviZ."""
        return az.from_dict({"posterior": self.draws})

    def summary(self) -> pd.DataFrame:
        """Mean, sd, R-hat and ESS of each coordinate. A chain that never moves counts as one draw."""
        rows = []
        for draws in self._coordinates():
            r_hat, ess = r_hat_and_ess(draws)
            stuck = np.all(draws == draws[:, :1])
            rows.append((draws.mean(), draws.std(), r_hat, float(len(draws)) if stuck else ess))
        return pd.DataFrame(
            rows, pd.Index(self.target.labels, name="variable"), ["mean", "sd", "r_hat", "ess"]
        )

    def plot(self, moves: int = 200, coordinates: tuple[str, ...] | None = None) -> Figure:
        """The first moves with their rejected proposals, beside all the draws; of one or two coordinates."""
        return walk_figure(self._walk(moves, coordinates))

    def animate(self, moves: int = 40, coordinates: tuple[str, ...] | None = None) -> Animation:
        """The first chain move by move, to play and step through in a notebook, or to `.save(path)`."""
        if moves > MOST_ANIMATED:
            raise ValueError(f"An animation holds at most {MOST_ANIMATED:,} moves, not {moves:,}.")
        return animate_walk(self._walk(moves, coordinates))

    def document(self) -> Document:
        return Document(
            self._heading(), [Table(self.summary().reset_index()), Paragraph(ABOUT_DIAGNOSTICS, small=True)]
        )

    def _coordinates(self) -> np.ndarray:
        """The draws as (coordinate, chain, draw)."""
        columns = [values.reshape(*values.shape[:2], -1) for values in self.draws.values()]
        return np.moveaxis(np.concatenate(columns, axis=-1), -1, 0)

    def _walk(self, moves: int, coordinates: tuple[str, ...] | None) -> Walk:
        require_count("moves", moves, least=1)
        labels = self.target.labels
        names = [coordinates] if isinstance(coordinates, str) else list(coordinates or labels[:2])
        if len(names) > 2 or not set(names) <= set(labels):
            raise ValueError(f"coordinates must be one or two of {labels}; got {names}.")
        shown = [labels.index(name) for name in names]
        path = self.path[:, : moves + 1][..., shown]
        proposals = self.proposals[:, :moves][..., shown]
        draws = self._coordinates()[shown].reshape(len(shown), -1).T
        axes = _grid([draws, path, self.target.span], proposals)
        density = self._density(axes, shown) if len(shown) == len(labels) else None
        accepted = self.accepted[:, :moves]
        return Walk(self.method, self._heading(), names, path, proposals, accepted, draws, axes, density)

    def _density(self, axes: list[np.ndarray], shown: list[int]) -> np.ndarray:
        """The target on a grid, scaled to a peak of 1."""
        points = np.stack(np.meshgrid(*axes), axis=-1)[..., np.argsort(shown)]
        with np.errstate(all="ignore"):
            log_p = np.apply_along_axis(lambda x: self.target(x.item() if x.size == 1 else x), -1, points)
            return np.nan_to_num(np.exp(log_p - log_p[np.isfinite(log_p)].max(initial=-np.inf)), posinf=1)

    def _heading(self) -> str:
        chains, draws = self._coordinates().shape[1:]
        size = f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"
        return f"{self.method.title()}: {size}, {self.acceptance:.0%} accepted"


def _grid(visited: list[Any], proposals: np.ndarray) -> list[np.ndarray]:
    """Axes that hold all that was visited and most proposals: a few wild ones must not shrink the rest."""
    coordinates = proposals.shape[-1]
    usual = np.nanquantile(proposals.reshape(-1, coordinates), [0.05, 0.95], axis=0)
    points = np.concatenate([np.reshape(x, (-1, coordinates)) for x in (*visited, usual)])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = PLOT_MARGIN * np.where(high > low, high - low, 1)
    return list(
        np.linspace(low - margin, high + margin, CURVE_POINTS if coordinates == 1 else CONTOUR_POINTS).T
    )
