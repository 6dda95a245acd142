"""The record of a textbook sampler: where it went, and where it refused to go."""

from dataclasses import dataclass

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayes_pp.checks.calibration.report import require_count
from bayes_pp.display import html, text
from bayes_pp.display.plots.paths import Animation, Walk, animate_walk, walk_figure

from .targets import Target


def r_hat_and_ess(draws: np.ndarray) -> tuple[float, float]:
    """ArviZ's R-hat and bulk ESS of (chain, draw). R-hat is NaN for one chain, or for a constant."""
    with np.errstate(all="ignore"):
        return float(az.rhat(draws)) if len(draws) > 1 else np.nan, float(az.ess(draws))


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """Chains with all their moves. A move of Gibbs changes one coordinate, so a draw is several moves.

    Attributes:
        path: (chain, move + 1, coordinate), from the starting point on.
        proposals: (chain, move, coordinate), what was proposed from each point of the path.
        accepted: (chain, move).
    """

    method: str
    target: Target
    path: np.ndarray
    proposals: np.ndarray
    accepted: np.ndarray
    warmup: int
    moves_per_draw: int

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """{name: array (chain, draw, ...)} after the warm-up, as `bp.compare` takes it."""
        return self.target.variables(
            self.path[:, (self.warmup + 1) * self.moves_per_draw :: self.moves_per_draw]
        )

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
        """The first chain move by move, as a GIF that plays in a notebook and has `.save(path)`."""
        if moves > 1000:
            raise ValueError(f"An animation holds at most 1,000 moves, not {moves:,}.")
        return animate_walk(self._walk(moves, coordinates))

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
        path, proposals = self.path[:, : moves + 1][..., shown], self.proposals[:, :moves][..., shown]
        draws = self._coordinates()[shown].reshape(len(shown), -1).T

        # The frame holds the path and most proposals: a few wild ones must not shrink the rest to a dot.
        seen = np.concatenate([np.reshape(x, (-1, len(shown))) for x in (draws, path, self.target.span)])
        low, high = np.nanquantile(proposals.reshape(-1, len(shown)), [0.05, 0.95], axis=0)
        low, high = np.minimum(low, seen.min(axis=0)), np.maximum(high, seen.max(axis=0))
        margin = 0.15 * np.where(high > low, high - low, 1)
        axes = list(np.linspace(low - margin, high + margin, 400 if len(shown) == 1 else 60).T)
        density = self._density(axes, shown) if len(shown) == len(labels) else None
        return Walk(
            self.method,
            self._heading(),
            names,
            path,
            proposals,
            self.accepted[:, :moves],
            draws,
            axes,
            density,
        )

    def _density(self, axes: list[np.ndarray], shown: list[int]) -> np.ndarray:
        """The target on a grid, scaled to a peak of 1."""
        points = np.stack(np.meshgrid(*axes), axis=-1)[..., np.argsort(shown)]
        with np.errstate(all="ignore"):
            log_p = np.apply_along_axis(lambda x: self.target(x.item() if x.size == 1 else x), -1, points)
            return np.nan_to_num(np.exp(log_p - log_p[np.isfinite(log_p)].max(initial=-np.inf)), posinf=1)

    def _heading(self) -> str:
        chains, draws = self._coordinates().shape[1:]
        count = f"{chains} chain{'s' * (chains > 1)} of {draws:,} draws"
        return f"{self.method.title()}: {count}, {self.acceptance:.0%} accepted"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{text.table(self.summary().reset_index())}"

    def _repr_html_(self) -> str:
        return html.card(self._heading(), html.table(self.summary().reset_index()))
