"""Average an element's conditional law over the remainder: which moments exist, and on how fine a grid."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_pp.conjugacy.elements import EVENT, Moments, ParameterArrays
from bayes_pp.expr.cost import batches
from bayes_pp.posterior.quadrature.rules import QuadratureRule
from bayes_pp.posterior.quadrature.tails import MATTERS, convergence_of
from bayes_pp.posterior.surface import Nodes

from .given import Given

MOST_TESTED = 24  # elements of a large variable on which the grid's error is measured
TESTED_SCORES = np.array([-1.6, -0.4, 0.7, 1.9])  # where the distribution function is tested
LEAST_BULK = 1e-7  # the total weight of the nodes that this test leaves out
# The least standard deviations against which errors are measured. They keep the rounding of an element that
# hardly moves from passing for an error.
LEAST_EVENT_SD = 1e-4
LEAST_RELATIVE_SD = 1e-10
LEAST_SD = 1e-150
MOST_MODES_TESTED = 200
LEAST_SHARE = 1e-7  # of a variance, for which a faint mode or state is followed


class AveragedLaws:
    """The laws of some elements, with a rule that is accurate enough to average them."""

    def __init__(self, rule: QuadratureRule, given: Given, with_cdf: bool = True) -> None:
        self.given = given
        self.rule = rule
        # A row for the means and one for the variances: which are finite, and what to report for the others.
        self._exists = np.ones((2, given.size), dtype=bool)
        self._otherwise = np.full((2, given.size), np.nan)
        self._with_cdf = with_cdf and rule.grid is not None
        if rule.approximate:
            depth = max(self._test_tails(), self._depth_of_outliers()) if rule.grid else 0.0
            self.rule = rule.resolving(self._integrands, depth)

    def moments(self, nodes: Nodes | None = None) -> Moments:
        finite = mixture_moments(self.given, nodes or self.rule.nodes)
        mean, variance = np.where(self._exists, finite, self._otherwise)
        return mean, variance

    @cached_property
    def _tested(self) -> np.ndarray:
        return spanning_elements(self.given, self.rule.nodes, MOST_TESTED)

    def _test_tails(self) -> float:
        """Finds which moments exist, and gives the depth to which those need the density."""
        law, ridges = self.given.law, self.rule.ridges
        if not ridges or np.isfinite([law.lower, law.upper]).all():
            return 0.0
        along = [self.rule.surface.nodes(ridge.points, np.zeros(len(ridge.points))) for ridge in ridges]
        depth = 0.0
        for columns in batches(self.given.size, max(map(len, along)) / 4):
            log_moments, tail_index = self._moments_along(along, np.arange(self.given.size)[columns])
            for order in (1, 2):
                infinite, unfinished, needed = convergence_of(ridges, log_moments[order])
                infinite |= tail_index <= order
                self._exists[order - 1, columns] = ~infinite & ~unfinished
                self._otherwise[order - 1, columns] = np.where(infinite, np.inf, np.nan)
                depth = max(depth, needed)
        sign = np.select([law.lower > -np.inf, law.upper < np.inf], [1, -1], np.nan)
        self._otherwise[0] *= sign
        no_mean = ~self._exists[0]
        self._exists[1, no_mean] = False
        self._otherwise[1, no_mean] = np.abs(self._otherwise[0, no_mean])
        return depth

    def _moments_along(
        self, along: list[Nodes], elements: np.ndarray
    ) -> tuple[dict[int, list[np.ndarray]], np.ndarray]:
        """By order, the log of each element's absolute moment at each ridge's points; and its tail index."""
        law = self.given.law
        typical = law.moments(*self.given.parameters(self.rule.nodes.heaviest.state, elements))[0]
        centre = np.nan_to_num(typical, posinf=0.0)
        tail_index = np.full(len(elements), np.inf)
        log_moments: dict[int, list[np.ndarray]] = {1: [], 2: []}
        for nodes in along:
            parameters = self.given.parameters(nodes.state, elements)
            mean, variance = law.moments(*parameters)
            if law.tail_index is not None:
                own_index = law.tail_index(*parameters)
                tail_index = np.fmin(tail_index, np.fmin.reduce(own_index, axis=0))
                variance = np.where(own_index > 2, variance, 0.0)
            log_distance = np.log(np.hypot(mean - centre, np.sqrt(variance)))
            first_of_point = np.flatnonzero(np.diff(nodes.point, prepend=-1))
            for order, by_ridge in log_moments.items():
                terms = nodes.log_weights[:, None] + order * log_distance
                by_ridge.append(np.logaddexp.reduceat(terms, first_of_point, axis=0))
        return log_moments, tail_index

    def _depth_of_outliers(self) -> float:
        """The depth that takes in every mode and state that is faint, but far enough away to count."""
        assert self.rule.grid is not None
        law, modes = self.given.law, self.rule.grid.modes
        if len(modes.points) * self.rule.surface.states == 1:
            return 0.0
        log_masses = (modes.log_masses - modes.log_masses.max())[:MOST_MODES_TESTED]
        outliers = self.rule.surface.nodes(modes.points[:MOST_MODES_TESTED], log_masses)
        faint = outliers[outliers.log_weights < np.log(LEAST_SHARE)]
        if not len(faint):
            return 0.0
        centre, _, sd = self._standardised(self.rule.nodes, self._parameters(self.rule.nodes))
        mean, variance = law.moments(*self._parameters(faint))
        log_squares = np.log(((mean - centre) ** 2 + variance) / sd**2)
        counts = (faint.log_weights[:, None] + log_squares > np.log(LEAST_SHARE)) & np.isfinite(log_squares)
        return MATTERS + log_squares[counts & self._exists[1, self._tested]].max(initial=0)

    def _parameters(self, nodes: Nodes) -> ParameterArrays:
        return self.given.parameters(nodes.state, self._tested)

    def _standardised(
        self, nodes: Nodes, parameters: ParameterArrays
    ) -> tuple[np.ndarray, ParameterArrays, np.ndarray]:
        """The means; at each node the deviation and the mean square about them; and the scale of errors."""
        law, weights = self.given.law, nodes.weights
        mean, variance = law.moments(*parameters)
        has_mean, has_variance = self._exists[:, self._tested]
        if law.tail_index is not None:  # a law that lacks a moment in some state leaves nothing to resolve
            has_mean = has_mean & np.isfinite(mean).all(axis=0)
            has_variance = has_variance & np.isfinite(variance).all(axis=0)
        centre = np.where(has_mean, weights @ mean, 0.0)
        deviation = np.where(has_mean, mean - centre, 0.0)
        square = np.where(has_variance, deviation**2 + variance, 0.0)
        sd = np.where(has_variance, np.sqrt(weights @ square), weights @ np.abs(deviation))
        least = LEAST_EVENT_SD if law is EVENT else LEAST_RELATIVE_SD * np.abs(centre) + LEAST_SD
        return centre, (deviation, square), np.maximum(sd, least)

    def _integrands(self, nodes: Nodes) -> np.ndarray:
        """Functions whose averages err as the mean and sd do, in sds, and as the cdf does."""
        weights = nodes.weights
        parameters = self._parameters(nodes)
        _, (deviation, square), sd = self._standardised(nodes, parameters)
        columns = [deviation / sd, (square - weights @ square) / (2 * sd**2)]
        if self._with_cdf:
            bulk = weights > LEAST_BULK / len(weights)
            frozen = self.given.law.frozen(*[p[bulk] for p in parameters])
            for x in typical_values(self.given, nodes, parameters, TESTED_SCORES):
                below = np.zeros(deviation.shape)
                below[bulk] = frozen.cdf(x)
                columns.append(below - weights @ below)
        return np.concatenate(columns, axis=1)


def mixture_moments(given: Given, nodes: Nodes) -> Moments:
    """The law of total variance, about the mean at the heaviest node so that nothing cancels."""
    mean, variance = given.law.moments(*given.parameters(nodes.heaviest.state))
    if len(nodes) == 1:
        return mean[0], variance[0]
    centre = np.where(np.isfinite(mean[0]), mean[0], 0.0)
    # An infinite moment counts, however unlikely its state.
    weights = np.maximum(nodes.weights, np.finfo(float).smallest_subnormal)
    first, second = np.zeros((2, given.size))
    for rows in batches(len(nodes), given.size / 8):
        whole = rows == slice(0, len(nodes))  # then the same state, whose parameters may be stored
        mean, variance = given.law.moments(*given.parameters(nodes.state if whole else nodes[rows].state))
        first += weights[rows] @ (mean - centre)
        second += weights[rows] @ ((mean - centre) ** 2 + variance)
    return centre + first, np.where(np.isinf(first), np.inf, np.maximum(second - first**2, 0))


def spanning_elements(given: Given, nodes: Nodes, count: int, seed: int = 0) -> np.ndarray:
    """About `count` elements that span the range of each parameter, and of how the remainder moves them.

    Seed 0 takes in the extremes; another seed gives a random choice that leans towards them.
    """
    if given.size <= count:
        return np.arange(given.size)
    parameters = given.parameters(nodes[nodes.spread(5)].state)
    mean, variance = given.law.moments(*parameters)
    movement = mean.std(axis=0) / np.sqrt(variance.min(axis=0))
    widening = variance.max(axis=0) / variance.min(axis=0)
    features = [movement, widening, *[np.median(p, axis=0) for p in parameters]]

    rng = np.random.default_rng(seed)
    per_feature = max(2, count // len(features))
    from_top = rng.random(per_feature) ** 3 if seed else np.linspace(0, 1, per_feature) ** 2
    ranks = np.rint((1 - from_top) * (given.size - 1)).astype(int)
    chosen = np.unique([np.argpartition(feature, ranks)[ranks] for feature in features])
    return np.union1d(chosen, rng.choice(given.size, max(count - len(chosen), 1)))


def typical_values(given: Given, nodes: Nodes, parameters: ParameterArrays, scores: np.ndarray) -> np.ndarray:
    """Values spread over each marginal: the components' normal scores, at nodes picked by weight."""
    picked = np.random.default_rng(0).permutation(nodes.spread(len(scores)))
    return at_scores(given.law.frozen(*[p[picked] for p in parameters]), scores)


def at_scores(frozen: Any, scores: np.ndarray) -> np.ndarray:
    """A row of quantiles for each normal score. They are only rough if the law has no exact ones."""
    ppf = frozen.ppf if hasattr(frozen, "ppf") else frozen.rough_ppf
    return ppf(special.ndtr(scores)[:, None])
