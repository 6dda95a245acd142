"""Where to look for modes: over the range of the prior, over all scales, and at the model's own numbers."""

from functools import cached_property

import numpy as np
from scipy import special

from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.graph.factors import Variable, user_name
from bayes_pp.graph.terms import Term, log_density
from bayes_pp.posterior.surface import Surface

from .newton import maximise
from .structure import is_periodic

# In free coordinates. Beyond these a prior says nothing about where to look, and the default scale is used.
VAGUE_LOGARITHM = 20.0
VAGUE_NUMBER = 1e20
DEFAULT_SCALE = 3.0
MOST_SEPARATE_ELEMENTS = 60  # the elements of a larger variable share one centre and one scale
NEWTON_ITERATIONS = 16  # enough to widen the differences until a flat prior counts as vague


class SearchSpace:
    """What a search knows about the coordinates of a surface.

    Attributes:
        centre: the mode of each variable's prior, with its parents at their own centres.
        scale: about one standard deviation of that prior.
        flat: the coordinates whose prior is too vague to have a centre and a scale.
        cost: about how many numbers are computed for one point.
    """

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self.dimension = surface.dimension
        self.logarithmic = surface.logarithmic
        self.widest = surface.widest
        self.cost = surface.cost * surface.states
        ends = np.cumsum([axis.size for axis in surface.axes])
        self.spans = {axis: slice(end - axis.size, end) for axis, end in zip(surface.axes, ends, strict=True)}
        self.centre = np.zeros(self.dimension)
        self.scale = np.full(self.dimension, DEFAULT_SCALE)
        self.flat = np.zeros(self.dimension, dtype=bool)
        for axis, span in self.spans.items():
            centre, scale = self._prior_spread(axis)
            limit = np.where(self.logarithmic[span], VAGUE_LOGARITHM, VAGUE_NUMBER)
            self.flat[span] = ~(np.maximum(np.abs(centre), scale) < limit)
            self.centre[span] = np.where(self.flat[span], 0.0, centre)
            self.scale[span] = np.where(self.flat[span], DEFAULT_SCALE, scale)

    def state(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return {axis.name: points[..., span] for axis, span in self.spans.items()}

    def over_prior(self, shares: np.ndarray) -> np.ndarray:
        """Spread points of the unit cube like the prior, with heavier tails."""
        return self.centre + self.scale * special.logit(shares)

    def over_all_scales(self, shares: np.ndarray) -> np.ndarray:
        """Spread them evenly over the orders of magnitude: to about ±1e8, or ±40 for a logarithm."""
        signed = 2 * shares - 1
        return np.where(self.logarithmic, 4 * np.sinh(3 * signed), 1e-2 * np.sinh(24 * signed))

    def landmarks(self, axis: int, most: int) -> np.ndarray:
        """Where a coordinate meets the model's own numbers, or their negatives."""
        sizes = self._numbers[:: 1 + len(self._numbers) // most]
        places = self.surface.coordinate(axis, np.concatenate([sizes, -sizes]))
        return places[np.isfinite(places)]

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random points over the prior. Where that is flat, half of them are at the scale of the data."""
        points = self.centre + self.scale * rng.standard_normal((count, self.dimension))
        for axis in np.flatnonzero(self.flat).tolist():
            places = rng.choice([0.0, *self.landmarks(axis, count)], count)
            points[:, axis] += places * rng.integers(2, size=count)
        for variable, span in self.spans.items():
            points[:, span] = self._in_order(variable, points[:, span] + self._shift(variable, points))
        return points

    @cached_property
    def periodic(self) -> np.ndarray:
        """Which coordinates reach a periodic function."""
        nodes = [node for term in self.surface.terms for node in term.expr.walk() if is_periodic(node)]
        names = frozenset().union(*[node.variables for node in nodes])
        return np.repeat([axis.name in names for axis in self.spans], [axis.size for axis in self.spans])

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.surface.numbers()

    def _shift(self, variable: Variable, points: np.ndarray) -> np.ndarray | float:
        """How far the parents' values at these points move the mean of an unbounded variable's prior."""
        factor = self.surface.graph.factors.get(variable.name)
        mean = factor.parameters.get("mu") if factor else None
        names = {v.name for v in self.surface.continuous}
        if mean is None or not mean.expr.variables or not mean.expr.variables <= names:
            return 0.0
        means = Evaluator(self.surface.values(np.vstack([self.centre, points]))).rows(mean.expr, mean.size)
        shifts = np.nan_to_num(means[1:] - means[0])
        positions = np.broadcast_to(np.arange(mean.size).reshape(mean.shape), variable.shape)
        return shifts[:, positions.ravel()]

    def _in_order(self, variable: Variable, values: np.ndarray) -> np.ndarray:
        """Sort the draws that break a constraint on the variable, if that mends them."""
        own = {variable.name}
        constraints = [t for t in self.surface.terms if is_op(t.expr, "require") and t.expr.variables == own]
        if not constraints or not variable.shape:
            return values
        rising = np.sort(values.reshape(-1, *variable.shape))
        versions = np.stack([values, rising.reshape(values.shape), rising[..., ::-1].reshape(values.shape)])
        first_allowed = log_density(constraints, {variable.name: versions}).argmax(axis=0)
        return versions[first_allowed, np.arange(len(values))]

    def _prior_spread(self, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        others = self.state(self.centre)
        terms = [term for term in self.surface.terms if _is_prior(term, variable, others)]
        size = variable.size
        together = size > MOST_SEPARATE_ELEMENTS
        top = maximise(
            lambda points: log_density(terms, {**others, variable.name: points}),
            np.zeros((1, size)),
            np.ones((1, size, 1)) if together else np.eye(size)[None],
            self.widest[self.spans[variable]],
            iterations=NEWTON_ITERATIONS,
        )
        if np.isinf(top.log_densities[0]):
            return np.zeros(size), np.full(size, np.inf)
        return top.points[0], np.linalg.norm(top.roots[0], axis=1) * (np.sqrt(size) if together else 1)


def _is_prior(term: Term, variable: Variable, known: State) -> bool:
    """Constraints are left out, since a wall would make the prior look narrow."""
    own = term.origin == user_name(variable.name) and variable.name in term.expr.variables
    return own and term.expr.variables <= known.keys() and not is_op(term.expr, "require")
