"""A marginal that is a weighted mixture of one named distribution; a closed form has one component."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_pp.expr.cost import batches
from bayes_pp.posterior.quadrature.surface import Nodes

from .averages import Average
from .base import Marginal, Pair, Unbounding
from .given import Arrays
from .thinning import thinned

THIN_FROM = 400_000  # components × values asked for
THIN_MOMENTS_FROM, KEEP_PARAMETERS_TO = 30_000_000, 8_000_000
FAR_TAIL = 2e-5


class _Components:
    def __init__(self, average: Average, nodes: Nodes) -> None:
        self.given, self.nodes, self.weights = average.given, nodes, nodes.weights

    @cached_property
    def _all(self) -> Arrays:
        return self.given.parameters(self.nodes.state)

    def frozen(self, elements: np.ndarray) -> Any:
        if len(self.nodes) == 1 or len(self.nodes) * self.given.size <= KEEP_PARAMETERS_TO:
            return self.given.kernel.frozen(*[p[:, elements] for p in self._all])
        return self.given.kernel.frozen(*self.given.parameters(self.nodes.state, elements))

    def __call__(self, method: str, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        for part in batches(
            len(x), len(self.nodes) * (300 if self.given.kernel.name == "Wishart entry" else 0.5)
        ):
            result[part] = self.weights @ getattr(self.frozen(elements[part]), method)(x[part])
        return result


class Mixture(Marginal):
    def __init__(self, shape: tuple[int, ...], average: Average) -> None:
        self.shape, self.average, self.error = shape, average, average.rule.error
        self.kernel, nodes = average.given.kernel, average.rule.nodes
        self.discrete = self.kernel.discrete
        self.family = self.kernel.name + " mixture" * (len(nodes) > 1)
        self._every = _Components(average, nodes if self.error else nodes[nodes.weights > 1e-20])
        self._heaviest = _Components(average, nodes[nodes.log_weights.argmax()[None]])

    @cached_property
    def _few(self) -> _Components:
        fewer = thinned(self.average.given, self._every.nodes) if self.error else None
        return self._every if fewer is None else _Components(self.average, fewer)

    def _components(self, count: int) -> _Components:
        return self._few if count * len(self._every.nodes) > THIN_FROM else self._every

    def flat_moments(self) -> Pair:
        many = self.size * len(self._every.nodes) > THIN_MOMENTS_FROM and self._few is not self._every
        return self.average.moments(self._few.nodes if many else None)

    def _tail(self, method: str, x: np.ndarray, elements: np.ndarray, components: _Components) -> np.ndarray:
        result = components(method, x, elements)
        if components is not self._every and (far := np.minimum(result, 1 - result) < FAR_TAIL).any():
            result[far] = self._every(method, x[far], elements[far])  # thinning does not see this far out
        return result

    def flat_cdf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail("cdf", x, elements, self._components(len(x)))

    def flat_sf(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        return self._tail("sf", x, elements, self._components(len(x)))

    def flat_density(self, x: np.ndarray, elements: np.ndarray) -> np.ndarray:
        components = self._few if len(x) * len(self._every.nodes) > 20 * THIN_FROM else self._every
        return components("pmf" if self.discrete else "pdf", x, elements)

    def flat_ppf(self, q: np.ndarray, elements: np.ndarray) -> np.ndarray:
        if len(self._every.nodes) == 1 and self.kernel.name != "Wishart entry":
            return self._every("ppf", q, elements)
        result, components = np.empty(len(q)), self._components(6 * len(q))
        ends, far = (q == 0) | (q == 1), np.minimum(q, 1 - q) < FAR_TAIL
        if ends.any():
            distinct, which = np.unique(elements[ends], return_inverse=True)
            lower, upper = (
                np.broadcast_to(end, (len(self._every.nodes), len(distinct)))
                for end in self._every.frozen(distinct).support()
            )
            result[ends] = np.where(q[ends] == 0, lower.min(axis=0)[which], upper.max(axis=0)[which])
        for chosen, source in ((~far, components), (far & ~ends, self._every)):
            if chosen.any():
                solve = self._count_quantile if self.discrete else self._quantile
                result[chosen] = solve(q[chosen], elements[chosen], source)
        return result

    def _quantile(self, q: np.ndarray, elements: np.ndarray, components: _Components) -> np.ndarray:
        """The secant method on normal scores against an unbounded scale, which is nearly a line."""
        distinct, which = np.unique(elements, return_inverse=True)
        typical = self._heaviest.frozen(distinct)
        low, middle, high = (getattr(typical, "rough_ppf", None) or typical.ppf)(
            special.ndtr([[-1.0], [0.0], [1.0]])
        )
        width = np.maximum((high - low) / 2, 1e-14 * np.abs(middle) + 1e-300)
        line = Unbounding(self.kernel.lower, self.kernel.upper, middle, 3 * width)
        left, centre, right = (np.clip(line(x), -700, 700)[which] for x in (low, middle, high))
        target, slope = special.ndtri(q), np.clip((right - left) / 2, 1e-13, 50)
        z, result = (centre + slope * target).clip(-745, 709), np.empty(len(q))
        floor, ceiling = np.full(len(q), -746.0), np.full(len(q), 710.0)
        last_z, last_gap = np.full(len(q), np.nan), np.full(len(q), np.nan)
        open_ = np.arange(len(q))
        close = 1e-4 if self.error else 1e-8  # the secant step from here leaves about the square of this
        for iteration in range(200):
            line = Unbounding(
                self.kernel.lower, self.kernel.upper, middle[which[open_]], 3 * width[which[open_]]
            )
            gap = (
                special.ndtri(components("cdf", line.inverse(z), elements[open_]).clip(0, 1)) - target[open_]
            )
            floor, ceiling = np.where(gap < 0, z, floor), np.where(gap < 0, ceiling, z)
            secant = (z - last_z) / (gap - last_gap)
            slope = np.where((secant > 0) & (secant < np.inf), secant, slope * (3 if iteration else 1))
            guess = z - slope * gap.clip(-8, 8)
            inside = (floor <= guess) & (guess <= ceiling) & (iteration < 8 or iteration % 2 == 0)
            guess = np.where(inside | (gap == 0), guess, (floor + ceiling) / 2)
            result[open_] = line.inverse(np.where(inside, guess, z))
            going = ((np.abs(gap) > close) | (iteration == 0)) & (ceiling - floor > 4e-16 * np.abs(z))
            if not going.any():
                break
            open_, last_z, last_gap, z, slope, floor, ceiling = (
                x[going] for x in (open_, z, gap, guess, slope, floor, ceiling)
            )
        return result

    def _count_quantile(self, q: np.ndarray, elements: np.ndarray, components: _Components) -> np.ndarray:
        """Gallop from a guess until the level is bracketed, then bisect."""
        x = np.nan_to_num(self._heaviest("ppf", q, elements))
        below, above, stride = np.full(len(q), -np.inf), np.full(len(q), np.inf), 1.0
        while (
            open_ := np.flatnonzero(above - below > np.maximum(1, 1e-15 * np.abs(x)))
        ).size and stride < 1e60:
            reached = components("cdf", x[open_], elements[open_]) >= q[open_] * (1 - 1e-13)
            above[open_[reached]], below[open_[~reached]] = x[open_[reached]], x[open_[~reached]]
            x = np.where(
                above == np.inf,
                below + stride,
                np.where(below == -np.inf, above - stride, (below + above) // 2),
            )
            stride *= 2
        return above
