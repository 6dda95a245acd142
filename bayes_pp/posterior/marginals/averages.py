"""Average an element's conditional law over the remainder: which moments exist, and on how fine a grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayes_pp.expr.cost import batches
from bayes_pp.posterior.quadrature.rules import Rule
from bayes_pp.posterior.quadrature.surface import Nodes
from bayes_pp.posterior.quadrature.tails import convergence_of

from .base import Pair
from .given import Arrays, Given

MOST_PROBED = 24


def telling_elements(given: Given, nodes: Nodes, count: int, seed: int = 0) -> np.ndarray:
    """Elements that span the range of each parameter, and of how much it moves with the remainder."""
    if given.size <= count:
        return np.arange(given.size)
    parameters = given.parameters(nodes[nodes.spread(5)].state)
    mean, variance = given.kernel.moments(*parameters)
    features = [mean.std(axis=0) / np.sqrt(variance.min(axis=0)), variance.max(axis=0) / variance.min(axis=0)]
    features += [p[2] for p in parameters]
    rng = np.random.default_rng(seed)
    shares = np.linspace(0, 1, max(2, count // len(features))) ** 2
    ranks = np.rint((1 - (shares if not seed else rng.random(len(shares)) ** 3)) * (given.size - 1)).astype(
        int
    )
    chosen = np.unique([np.argpartition(feature, ranks)[ranks] for feature in features])
    return np.union1d(chosen, rng.choice(given.size, max(count - len(chosen), 1)))


def typical_values(given: Given, nodes: Nodes, parameters: Arrays, scores: np.ndarray) -> np.ndarray:
    """Values spread over each marginal: the components' normal scores, at nodes picked by weight."""
    picked = np.random.default_rng(0).permutation(nodes.spread(len(scores)))
    frozen = given.kernel.frozen(*[p[picked] for p in parameters])
    return (getattr(frozen, "rough_ppf", None) or frozen.ppf)(special.ndtr(scores)[:, None])


def mixture_moments(given: Given, nodes: Nodes, weights: np.ndarray) -> Pair:
    """The law of total variance, about the mean at the heaviest node so that nothing cancels."""
    centre, variance = (
        x[0] for x in given.kernel.moments(*given.parameters(nodes[weights.argmax()[None]].state))
    )
    if len(nodes) == 1:
        return centre, variance
    centre = np.where(np.isfinite(centre), centre, 0.0)
    first, second = np.zeros(given.size), np.zeros(given.size)
    weights = np.maximum(weights, 1e-320)  # an infinite moment counts, however unlikely its state
    for rows in batches(len(nodes), given.size / 8):
        state = nodes.state if rows == slice(0, len(nodes)) else nodes[rows].state
        mean, variance = given.kernel.moments(*given.parameters(state))
        first += weights[rows] @ (mean - centre)
        second += weights[rows] @ ((mean - centre) ** 2 + variance)
    return centre + first, np.where(np.isinf(first), np.inf, np.maximum(second - first**2, 0))


@dataclass
class Average:
    """`fates[order − 1]` is 0 where that moment is finite, and otherwise the inf or nan to report."""

    given: Given
    rule: Rule
    fates: np.ndarray

    @classmethod
    def over(cls, rule: Rule, given: Given, with_cdf: bool = True) -> "Average":
        average = cls(given, rule, np.zeros((2, given.size)))
        if rule.grid is not None:
            depth = average._test_tails()
            average.rule = rule.resolving(lambda nodes: average._probe(nodes, with_cdf), depth)
        return average

    @cached_property
    def _probed(self) -> np.ndarray:
        return telling_elements(self.given, self.rule.nodes, MOST_PROBED)

    def _test_tails(self) -> float:
        """Sets `fates`, and gives the depth to which the finite moments need the density."""
        given, rule, kernel = self.given, self.rule, self.given.kernel
        if not rule.ridges or np.isfinite([kernel.lower, kernel.upper]).all():
            return 0.0
        heaviest = rule.nodes[rule.nodes.log_weights.argmax()[None]].state
        along = [rule.surface.nodes(ridge.points, np.zeros(len(ridge.points))) for ridge in rule.ridges]
        depth = 0.0
        for columns in batches(given.size, max(map(len, along)) / 4):
            elements = np.arange(given.size)[columns]
            centre = np.nan_to_num(kernel.moments(*given.parameters(heaviest, elements))[0], posinf=0.0)
            index = np.full(len(elements), np.inf)
            factors: list[list[np.ndarray]] = [[], []]
            for nodes in along:
                parameters = given.parameters(nodes.state, elements)
                mean, variance = kernel.moments(*parameters)
                if kernel.tail_index is not None:
                    index = np.fmin(index, np.fmin.reduce(kernel.tail_index(*parameters), axis=0))
                    variance = np.where(kernel.tail_index(*parameters) > 2, variance, 0.0)
                log_size = np.log(np.hypot(mean - centre, np.sqrt(variance)))
                starts = np.flatnonzero(np.diff(nodes.point, prepend=-1))
                for order in (1, 2):
                    terms = nodes.log_weights[:, None] + order * log_size
                    factors[order - 1].append(np.logaddexp.reduceat(terms, starts, axis=0))
            for order in (1, 2):
                infinite, unfinished, needed = convergence_of(rule.ridges, factors[order - 1])
                self.fates[order - 1, columns] = np.where(
                    infinite | (index <= order), np.inf, np.where(unfinished, np.nan, 0)
                )
                depth = max(depth, needed)
        endless = np.inf if kernel.lower > -np.inf else -np.inf if kernel.upper < np.inf else np.nan
        self.fates[0, self.fates[0] == np.inf] = endless
        self.fates[1] = np.where(self.fates[0] == 0, self.fates[1], np.abs(self.fates[0]))
        return depth

    def _probe(self, nodes: Nodes, with_cdf: bool) -> np.ndarray:
        """Errors in the mean and sd, in sds, and in the distribution function."""
        kernel, weights = self.given.kernel, nodes.weights
        parameters = self.given.parameters(nodes.state, self._probed)
        mean, variance = kernel.moments(*parameters)
        has_mean, has_variance = self.fates[:, self._probed] == 0
        gap = np.where(has_mean, mean - weights @ mean, 0.0)
        square = np.where(has_variance, gap**2 + variance, 0.0)
        # The floor keeps the rounding of an element that hardly moves from passing for an error.
        floor = (
            1e-4 if kernel.name == "event" else 1e-10 * np.where(has_mean, np.abs(weights @ mean), 0) + 1e-150
        )
        sd = np.maximum(np.where(has_variance, np.sqrt(weights @ square), weights @ np.abs(gap)), floor)
        columns = [gap / sd, (square - weights @ square) / (2 * sd**2)]
        if with_cdf:
            bulk = weights > 1e-7 / len(weights)
            frozen = kernel.frozen(*[p[bulk] for p in parameters])
            for x in typical_values(self.given, nodes, parameters, np.array([-1.6, -0.4, 0.7, 1.9])):
                below = np.zeros(gap.shape)
                below[bulk] = frozen.cdf(x)
                columns.append(below - weights @ below)
        return np.concatenate(columns, axis=1)

    def moments(self, nodes: Nodes | None = None) -> Pair:
        nodes = nodes or self.rule.nodes
        mean, variance = mixture_moments(self.given, nodes, nodes.weights)
        return np.where(self.fates[0] == 0, mean, self.fates[0]), np.where(
            self.fates[1] == 0, variance, self.fates[1]
        )
