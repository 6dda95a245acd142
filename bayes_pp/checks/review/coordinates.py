"""A few coordinates for many elements, in units of the posterior."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_pp.graph.factors import Variable, user_name

MOST_COLUMNS = 6  # of a matrix of effects, each of which moves by itself
LEAST_SD = 1e-14  # relative, for a coordinate that never moved
LEAST_RIDGE = 1e-12
DRAWS_PER_COORDINATE = 3  # with fewer, a sample covariance is close to singular


class GroupedCoordinates:
    """Element i is centre[group[i]] + exp(log_spread[group[i]]) × pattern[i].

    The pattern is that of the `reference` draw. An element of a `separate` variable is a group by itself.
    The centres and log-spreads are `start + root @ point`, so the posterior has an identity covariance.

    Attributes:
        owners: the variable to which each centre and log-spread belongs.
        draws: the posterior draws, as points.
    """

    def __init__(
        self, axes: Sequence[Variable], draws: np.ndarray, reference: int, separate: Collection[str]
    ) -> None:
        groups: list[np.ndarray] = []
        owners: list[str] = []
        for axis in axes:
            own = _groups(axis, user_name(axis.name) in separate)
            groups.append(len(owners) + own)
            owners += [user_name(axis.name)] * (own.max() + 1)
        self._group = np.concatenate(groups)
        self._members = sparse.eye_array(len(owners), format="csr")[self._group]
        sizes = np.bincount(self._group)

        centres = draws @ self._members / sizes
        deviations = draws - centres[:, self._group]
        spreads = np.sqrt(deviations**2 @ self._members / sizes)
        self._stretching = np.flatnonzero((spreads > 0).all(axis=0))
        self._freedom = sizes[self._stretching] - 1
        log_spreads = np.log(spreads[:, self._stretching])
        self._pattern = deviations[reference] / self._spreads(log_spreads)[reference]

        values = np.hstack([centres, log_spreads])
        self.owners = np.concatenate([owners, np.array(owners)[self._stretching]])
        self.start = values[reference]
        self.root = _covariance_root(values)
        self.draws = np.linalg.solve(self.root, (values - self.start).T).T

    @property
    def dimension(self) -> int:
        return len(self.start)

    def _split(self, points: np.ndarray) -> list[np.ndarray]:
        return np.split(self.start + points @ self.root.T, [self._members.shape[1]], axis=1)

    def _spreads(self, log_spreads: np.ndarray) -> np.ndarray:
        by_group = np.ones((len(log_spreads), self._members.shape[1]))
        by_group[:, self._stretching] = np.exp(log_spreads)
        return by_group[:, self._group]

    def elements(self, points: np.ndarray) -> np.ndarray:
        centres, log_spreads = self._split(points)
        return centres[:, self._group] + self._spreads(log_spreads) * self._pattern

    def pulled_back(self, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Gradients in the elements, as gradients in the points."""
        deviations = self._spreads(self._split(points)[1]) * self._pattern
        by_spread = (slopes * deviations @ self._members)[:, self._stretching]
        return np.hstack([slopes @ self._members, by_spread]) @ self.root

    @cached_property
    def jacobian_slope(self) -> np.ndarray:
        """The gradient of the log-Jacobian, which is linear: a group of n elements stretches n − 1 ways."""
        return self._freedom @ self.root[self._members.shape[1] :]


def _groups(variable: Variable, separate: bool) -> np.ndarray:
    """For each element, the number of the group with which it moves."""
    if separate:
        return np.arange(variable.size)
    if len(variable.shape) == 2 and min(variable.shape) <= MOST_COLUMNS:
        return np.indices(variable.shape)[np.argmin(variable.shape)].ravel()
    return np.zeros(variable.size, dtype=int)


def _covariance_root(draws: np.ndarray) -> np.ndarray:
    """It has full rank, even if the draws are few or some coordinate never moved."""
    count, dimension = draws.shape
    deviations = draws - draws.mean(axis=0)
    sds = np.maximum(deviations.std(axis=0), LEAST_SD * (1 + np.abs(draws).min(axis=0)))
    correlations = (deviations / sds).T @ (deviations / sds) / count
    ridge = LEAST_RIDGE if count > DRAWS_PER_COORDINATE * dimension else dimension / count
    np.fill_diagonal(correlations, 1 + ridge)
    return sds[:, None] * np.linalg.cholesky(correlations)
