"""The hyperparameters that fit best, which lie at infinity if the groups are best pooled completely."""

from functools import cached_property

import numpy as np

from bayes_pp.posterior.modes.newton import Modes

from .hierarchy import Hierarchy
from .optimum import FAR_OUT, Optimiser

# Shares that a group's own data have in its estimate.
POOLED_BELOW = 1e-4
CLEARLY_UNPOOLED = 0.01
RIVAL_SHARE = 0.3  # where a fit that pools only partly is sought, to hold against complete pooling

RETREAT = 4.0  # how far to step back from complete pooling, in the logarithm of a scale
RUNS_AWAY = 1.0  # what moves this much over that retreat has no finite limit
LARGEST_LOG_MOVE = 3 * RETREAT  # a logarithm moves about as far as the retreat; a location may move far more
SAME_LIKELIHOOD = 1e-7  # in logs; the optimiser cannot tell smaller differences
PRECISE = 1e-10  # the tolerance of a search whose result is compared at that level
INSTEAD = "fix the prior, or use exact(), which lets the hyperprior decide"


class Estimate:
    """The maximum of a hierarchy's marginal likelihood.

    Attributes:
        point: where it is or, under complete pooling, a point far along the way there.
        values: the hyperparameters and their Deterministics, with inf or 0 for those that run away.
        notes: sentences about hyperparameters that stop at a bound.
    """

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy = hierarchy
        self._surface = hierarchy.surface
        self._optimiser = Optimiser(hierarchy.surface)
        self.fitted = hierarchy.surface.dimension > 0
        if self.fitted:
            _require_informative(hierarchy)
            self.best = self._optimiser.maximum(self._is_pooled)
        else:
            self.best = Modes(np.zeros((1, 0)), np.zeros(1), np.zeros((1, 0, 0)))
        self.point = self.best.points[0]
        self.log_likelihood = float(self.best.log_densities[0] + self._surface.constant)
        self.pooled = self.fitted and self._is_pooled(self.point)
        if self.pooled:
            self._require_pooling_is_best()
        self.values = self._limits() if self.pooled else hierarchy.outputs_at(self.point)
        self.notes = self._notes_on_level_axes() if self.fitted else []

    @cached_property
    def pooling_axis(self) -> tuple[int, int]:
        """The coordinate that does most to the shrinkage, and the direction in which it pools less."""
        share = self.hierarchy.own_share
        nearby = [share(self.point + step) for step in np.eye(len(self.point)) / 2]
        changes = np.nan_to_num(np.log(nearby) - np.log(share(self.point)))
        axis = int(np.abs(changes).argmax())
        return axis, 1 if changes[axis] > 0 else -1

    @cached_property
    def less_pooled(self) -> np.ndarray:
        """The best point among those that lie `RETREAT` back along the pooling axis."""
        axis, sign = self.pooling_axis
        return self._optimiser.profile(self.best, axis, np.array([sign * RETREAT]), PRECISE).points[0]

    def retreat_to(self, share: float) -> np.ndarray:
        """The point on the way back from complete pooling at which a group's own data have this share.

        It is extrapolated from two points, taking the log of the share to be linear along the way.
        """
        near, far = map(self.hierarchy.own_share, (self.less_pooled, self.point))
        retreats = np.nan_to_num(np.log(share / far) / np.log(near / far))
        return self.point + retreats * (self.less_pooled - self.point)

    def _is_pooled(self, point: np.ndarray) -> bool:
        return self.hierarchy.own_share(point) < POOLED_BELOW

    def _require_pooling_is_best(self) -> None:
        """Refuse data that a clearly unpooled prior fits as well, since they then say nothing of pooling."""
        axis, _ = self.pooling_axis
        offset = (self.retreat_to(RIVAL_SHARE) - self.point)[[axis]]
        rival = self._optimiser.profile(self.best, axis, offset, PRECISE)
        as_good = rival.log_densities[0] > self.best.log_densities[0] - SAME_LIKELIHOOD
        if as_good and self.hierarchy.own_share(rival.points[0]) > CLEARLY_UNPOOLED:
            raise self._undetermined(axis)

    def _limits(self) -> dict[str, np.ndarray]:
        """The outputs under complete pooling, judged by how they still move on the way there."""
        values = self.hierarchy.outputs_at(self.point)
        for name, earlier in self.hierarchy.outputs_at(self.less_pooled).items():
            now = values[name]
            if self.hierarchy.graph.outputs[name].expr.bounds[0] >= 0:
                change = np.log(now / earlier)
                least = 0.0
            else:  # it may be the logarithm of a scale, or only a location in large units
                change = np.where(np.abs(now - earlier) < LARGEST_LOG_MOVE, now - earlier, 0)
                least = -np.inf
            values[name] = np.select([change > RUNS_AWAY, change < -RUNS_AWAY], [np.inf, least], now)
        return values

    def _notes_on_level_axes(self) -> list[str]:
        """Pooling or a finite bound may explain why the likelihood is level; anything else is refused."""
        axes = self._optimiser.level_axes(self.best)
        if self.pooled:
            running = self._surface.logarithmic & (np.abs(self.less_pooled - self.point) > RUNS_AWAY)
            axes -= {self.pooling_axis[0], *np.flatnonzero(running)}
        notes = []
        for axis in sorted(axes):
            variable = self._surface.owners[axis]
            upwards = self.point[axis] > 0
            at_an_end = self._surface.logarithmic[axis] and abs(self.point[axis]) > FAR_OUT
            if not at_an_end or (upwards and variable.upper.max() == np.inf):
                raise self._undetermined(axis)
            notes.append(f"`{variable.name}` is at the {'upper' if upwards else 'lower'} end of its range.")
        return notes

    def _undetermined(self, axis: int) -> ValueError:
        return ValueError(
            f"the data do not determine `{self._surface.owners[axis].name}`: the marginal likelihood "
            f"is level along it, or rises without end; {INSTEAD}"
        )


def _require_informative(hierarchy: Hierarchy) -> None:
    name, law = hierarchy.groups.name, hierarchy.groups.law
    raw = hierarchy.shrinkage_at(np.zeros(hierarchy.surface.dimension)).raw
    raw = raw[~np.isnan(raw)]
    with_data = len(raw) * law.family.events(law.variable) // law.size
    if with_data < 2:
        what = "a single group" if with_data else "groups without data"
        raise ValueError(f"`{name}`: a prior cannot be fitted to {what}; {INSTEAD}")
    if not law.normal and ((raw == 0) | (raw == law.variable.upper[0])).all():
        which = "0 or 1" if raw.min() < raw.max() else f"{raw[0]:g}"
        raise ValueError(
            f"`{name}`: every group's raw estimate is {which}, so no proper prior fits best; {INSTEAD}"
        )
