"""A marginal that is a weighted mixture of one named distribution; a closed form has one component."""

from functools import cached_property
from typing import Any

import numpy as np

from bayes_pp.conjugacy.elements import Moments, ParameterArrays
from bayes_pp.expr.cost import batches
from bayes_pp.posterior.surface import Nodes

from .averages import AveragedLaws, at_scores
from .base import Marginal
from .composed import quantiles_between
from .given import MOST_STORED, Given
from .laws import MaybePoint
from .roots import LOG_RANGE, Unbounding, least_whole_number, smooth_quantiles
from .thinning import thinned

# The numbers of components × values from which it pays to thin the components first.
THIN_FOR_PROBABILITIES = 400_000
THIN_FOR_DENSITIES = 8_000_000
THIN_FOR_MOMENTS = 30_000_000
EVALUATIONS_PER_QUANTILE = 6
FAR_TAIL = 2e-5  # thinning does not see smaller probabilities
LEAST_WEIGHT = 1e-20  # of an enumerated state that can change a probability
NUMERICAL_LAW_COST = 300  # for one value of a law that has no quantile function, and integrates for its cdf
LEVEL_ROUNDING = 1e-13  # a level that a cumulative sum misses by no more than this share counts as reached
LEAST_SD_IN_BITS = 50  # so that a first step towards a quantile changes it
# For the last step towards a quantile, in normal score.
EXACT_SCORE_TOLERANCE = 1e-8
SCORE_TOLERANCE = 1e-4


class _Components:
    """An element's laws at some weighted nodes."""

    def __init__(self, given: Given, nodes: Nodes) -> None:
        self.given = given
        self.nodes = nodes

    @cached_property
    def _all_parameters(self) -> ParameterArrays:
        return self.given.parameters(self.nodes.state)

    def frozen(self, elements: np.ndarray) -> Any:
        """With a row for each node and a column for each of the elements."""
        if len(self.nodes) == 1 or len(self.nodes) * self.given.size <= MOST_STORED:
            return self.given.law.frozen(*[p[:, elements] for p in self._all_parameters])
        return self.given.law.frozen(*self.given.parameters(self.nodes.state, elements))

    @cached_property
    def example(self) -> Any:
        return self.given.law.frozen(*self.given.parameters(self.nodes.heaviest.state, np.zeros(1, int)))

    def average(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        cost = 0.5 if hasattr(self.example, "ppf") else NUMERICAL_LAW_COST
        result = np.empty(len(x))
        for part in batches(len(x), len(self.nodes) * cost):
            result[part] = self.nodes.weights @ getattr(self.frozen(elements[part]), method)(x[part])
        return result


class Mixture(Marginal):
    def __init__(self, shape: tuple[int, ...], average: AveragedLaws) -> None:
        nodes = average.rule.nodes
        self.shape = shape
        self.average = average
        self.error = average.rule.error
        self.law = average.given.law
        self.discrete = self.law.discrete
        self.family = self.law.name if len(nodes) == 1 else f"{self.law.name} mixture"
        self._every = _Components(average.given, nodes if self.error else nodes[nodes.weights > LEAST_WEIGHT])
        self._heaviest = _Components(average.given, nodes.heaviest)

    @cached_property
    def _with_points(self) -> np.ndarray:
        """Which elements of a continuous law have a component with no spread."""
        if not isinstance(self._heaviest.example, MaybePoint):
            return np.zeros(self.size, dtype=bool)
        every = np.arange(self.size)
        parts = batches(self.size, len(self._every.nodes))
        return np.concatenate([self._every.frozen(every[part]).is_point.any(axis=0) for part in parts])

    @property
    def has_atoms(self) -> bool:
        return self.discrete or bool(self._with_points.any())

    @cached_property
    def _few(self) -> _Components:
        may_thin = self.error and not self._with_points.any()
        fewer = thinned(self.average.given, self._every.nodes) if may_thin else None
        return self._every if fewer is None else _Components(self.average.given, fewer)

    def _components(self, values: int, thin_from: int) -> _Components:
        return self._few if values * len(self._every.nodes) > thin_from else self._every

    def flat_moments(self) -> Moments:
        components = self._components(self.size, THIN_FOR_MOMENTS)
        return self.average.moments(None if components is self._every else components.nodes)

    def _tail(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        components = self._components(len(x), THIN_FOR_PROBABILITIES)
        result = components.average(method, x, elements)
        far = np.minimum(result, 1 - result) < FAR_TAIL
        if components is not self._every and far.any():
            result[far] = self._every.average(method, x[far], elements[far])
        return result

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail("cdf", np.floor(x) if self.discrete else x, elements)

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail("sf", np.floor(x) if self.discrete else x, elements)

    def flat_pdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        if self.discrete:
            return np.zeros(len(x))
        return self._components(len(x), THIN_FOR_DENSITIES).average("pdf", x, elements)

    def flat_point_mass(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        if not self.has_atoms:
            return np.zeros(len(x))
        return self._components(len(x), THIN_FOR_DENSITIES).average("pmf", x, elements)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        ends = (q == 0) | (q == 1)
        result = np.empty(len(q))
        if ends.any():
            lower, upper = self._support(elements[ends])
            result[ends] = np.where(q[ends] == 0, lower, upper)
        if len(self._every.nodes) == 1 and hasattr(self._every.example, "ppf"):
            return np.where(ends, result, self._every.average("ppf", q, elements))

        stepped = ~ends & self._with_points[elements]
        if stepped.any():
            bounds = self._support(elements[stepped])
            result[stepped] = quantiles_between(self, q[stepped], elements[stepped], *bounds)
        far = np.minimum(q, 1 - q) < FAR_TAIL
        central = self._components(EVALUATIONS_PER_QUANTILE * len(q), THIN_FOR_PROBABILITIES)
        solve = self._count_quantiles if self.discrete else self._smooth_quantiles
        for region, components in ((~far, central), (far, self._every)):
            if (chosen := region & ~ends & ~stepped).any():
                result[chosen] = solve(q[chosen], elements[chosen], components)
        return result

    def _support(self, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distinct, which = np.unique(elements, return_inverse=True)
        shape = len(self._every.nodes), len(distinct)
        lower, upper = (np.broadcast_to(end, shape) for end in self._every.frozen(distinct).support())
        return lower.min(axis=0)[which], upper.max(axis=0)[which]

    def _smooth_quantiles(self, q: np.ndarray, elements: np.ndarray, components: _Components) -> np.ndarray:
        distinct, which = np.unique(elements, return_inverse=True)
        typical = at_scores(self._heaviest.frozen(distinct), np.array([-1.0, 0.0, 1.0]))[:, which]
        low, middle, high = typical
        sd = np.maximum(
            (high - low) / 2, LEAST_SD_IN_BITS * np.spacing(np.abs(middle)) + np.finfo(float).tiny
        )

        def line(problems: np.ndarray | slice) -> Unbounding:
            return Unbounding(self.law.lower, self.law.upper, middle[problems], 3 * sd[problems])

        def cdf(z: np.ndarray, problems: np.ndarray) -> np.ndarray:
            return components.average("cdf", line(problems).inverse(z), elements[problems])

        whole = line(slice(None))
        left, centre, right = whole(typical).clip(*LOG_RANGE)
        tolerance = SCORE_TOLERANCE if self.error else EXACT_SCORE_TOLERANCE
        return whole.inverse(smooth_quantiles(cdf, q, centre, (right - left) / 2, tolerance))

    def _count_quantiles(self, q: np.ndarray, elements: np.ndarray, components: _Components) -> np.ndarray:
        def reached(x: np.ndarray, problems: np.ndarray) -> np.ndarray:
            return components.average("cdf", x, elements[problems]) >= q[problems] * (1 - LEVEL_ROUNDING)

        return least_whole_number(reached, np.nan_to_num(self._heaviest.average("ppf", q, elements)))
