"""A change of variable along one axis, in which even steps are short near each mode and long in the tails."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize.elementwise import find_root

STRAIGHT_SDS = 3.0  # steps are nearly even within this many standard deviations of a mode
MOST_CENTRES = 16  # more modes than these are served as well, and more cheaply, by short even steps
JUMP_SCALE = 1e-6  # of the steps at a jump, relative to those that the modes alone call for
TABLE_STEPS = np.linspace(-80, 80, 641)  # in the argument of sinh; they pass the end of every ridge
T_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Warp:
    """t(z) = STRAIGHT_SDS × Σ asinh((z − centre) / scale)."""

    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def about(cls, modes: np.ndarray, sds: np.ndarray) -> Warp:
        scales = STRAIGHT_SDS * sds
        kept: list[int] = []
        for i in np.argsort(sds):
            # A broad mode close to a narrow one is covered by the narrow one's own lengthening steps.
            if (np.hypot(modes[i] - modes[kept], scales[kept]) > 2 * scales[i]).all():
                kept.append(i)
            if len(kept) > MOST_CENTRES:
                centre = np.median(modes)
                return cls(np.array([centre]), np.array([np.abs(modes - centre).mean() + np.median(scales)]))
        return cls(modes[kept], scales[kept])

    def closing_in_on(self, jumps: np.ndarray) -> Warp:
        """Steps also shrink geometrically towards each jump, so that hardly any mass lies in its cell."""
        scales = JUMP_SCALE * np.exp(self.log_stretch(jumps))
        distinct = np.diff(jumps, prepend=-np.inf) > scales
        return Warp(np.append(self.centres, jumps[distinct]), np.append(self.scales, scales[distinct]))

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return STRAIGHT_SDS * np.arcsinh((z[..., None] - self.centres) / self.scales).sum(axis=-1)

    def log_stretch(self, z: np.ndarray) -> np.ndarray:
        """log dz/dt."""
        return -np.log(STRAIGHT_SDS * (1 / np.hypot(z[..., None] - self.centres, self.scales)).sum(axis=-1))

    def narrowest(self, modes: np.ndarray, sds: np.ndarray) -> float:
        """The least standard deviation in t of some modes."""
        return float((sds * np.exp(-self.log_stretch(modes))).min())

    def inverse(self, t: np.ndarray) -> np.ndarray:
        if len(self.centres) == 1:
            return self.centres[0] + self.scales[0] * np.sinh(t / STRAIGHT_SDS)
        distinct, which = np.unique(t, return_inverse=True)
        z, known = self._table
        cell = np.searchsorted(known, distinct).clip(2, len(z) - 2)
        resolution = {"xatol": np.finfo(float).eps * self.scales.min(), "fatol": T_TOLERANCE}
        bracket = z[cell - 2], z[cell + 1]
        return find_root(lambda z, t: self(z) - t, bracket, args=(distinct,), tolerances=resolution).x[which]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted values of z and t, from which each root gets a tight bracket."""
        z = np.unique(self.centres + self.scales * np.sinh(TABLE_STEPS)[:, None])
        return z, self(z)
