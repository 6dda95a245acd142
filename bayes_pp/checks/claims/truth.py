"""The model's own density of one variable given some others, with the rest integrated out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch

import numpy as np
from scipy import stats

from bayes_pp.bridge.density import LogDensity
from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.conditionals.finite import Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.conditionals.tables import scopes
from bayes_pp.conjugacy.order import CollapseSequence, greedy_collapses
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.graph.coordinates.sums import in_summed_coordinates
from bayes_pp.graph.coordinates.transforms import in_coordinates
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.graph.terms import pointwise_log_density
from bayes_pp.posterior.joint import Joint

from .density import LogRatios, Pointwise, TrueDensity, log_ratios
from .distributions import ClaimedLaw, Elementwise, by_methods, table
from .reading import by_event, distribution

CELLS_AT_ONCE = 2_000_000
SINGLE_ACCURACY = 1e-4  # as `ACCURACY` and `NEGLIGIBLE`, for a model in float32
SINGLE_NEGLIGIBLE = 1e-6
MARGINAL_ACCURACY = 1e-7  # of a log density that is summed or mixed exactly
QUADRATURE_TOLERANCE = 1e-4  # of a probability, besides a multiple of the quadrature's own error estimate
QUADRATURE_MARGIN = 4
COMPARED_LEVELS = np.array([0.001, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.999])
SUPPORT = ""  # the name of the factor that rules out points beyond the variable's range


def derived(law: Conditional | None, state: State) -> ClaimedLaw | None:
    """One of our own conditionals at a state, as a distribution; None if it is not to be had."""
    try:
        return _as_distribution(law, state)
    except ValueError:  # SciPy refuses the parameters of an improper conditional
        return None


@singledispatch
def _as_distribution(law: Conditional | None, state: State) -> ClaimedLaw | None:
    return None


@_as_distribution.register
def _finite(law: Finite, state: State) -> ClaimedLaw:
    return table(law.support, law.probabilities(state))


@_as_distribution.register
def _conjugate(law: Conjugate, state: State) -> ClaimedLaw:
    shape = law.variable.shape
    batch = shape[: -law.family.event_ndim]  # empty for a family of scalars, which SciPy broadcasts
    return distribution(by_event(law.family.distribution, law.values(state), batch), shape)


@_as_distribution.register
def _gaussian(law: Gaussian, state: State) -> ClaimedLaw | None:
    parameters = law.notation(state)
    return distribution(stats.multivariate_normal(**parameters), (law.size,)) if parameters else None


def cells(graph: Graph) -> int:
    """How many numbers the model's density holds."""
    return sum(factor.value.size for factor in graph.factors.values() if factor.value is not None)


def integrated(graph: Graph, name: str, given: Sequence[str]) -> Graph:
    """The graph with as many collapsed as can be of the variables that are linked to `name` and not given."""
    while removable := set(graph.removable()) & set(graph.linked_to(name, given)):
        graph = graph.without(removable)
    hidden = graph.linked_to(name, given)
    graph, _ = in_summed_coordinates(graph, keep=set(graph.variables).difference(hidden))
    tied = [other for other in graph.linked_to(name, given) if graph.variables[other].space == "manifold"]

    def choices(order: CollapseSequence) -> Iterator[Conditional]:
        left = {other: order.rest.variables[other] for other in order.rest.linked_to(name, given)}
        return candidates(replace(order.rest, variables=left))

    return greedy_collapses(in_coordinates(graph, tied)[0], choices).rest


@dataclass(frozen=True, eq=False)
class Truth:
    """PyMC's density of `variable` given the rest; or, if `graph` is less than the `whole`, that graph's."""

    variable: Variable
    graph: Graph
    whole: Graph
    pymc: Callable[[], LogDensity]

    @cached_property
    def collapsed(self) -> bool:
        return set(map(user_name, self.graph.variables)) != set(self.whole.variables)

    @cached_property
    def law(self) -> Conditional | None:
        try:
            return conditional(self.graph, [self.variable.name])
        except Declined:
            return None

    @cached_property
    def independent(self) -> bool:
        """Whether the variable's elements are known to be independent of each other."""
        variable = self.variable
        if variable.space not in ("real", "integer"):
            return False
        if variable.size == 1 or (self.law is not None and self.law.independent):
            return True
        try:
            starts = [scopes(term, [variable])[0] for term in self.graph.touching([variable.name])]
        except TooLarge:
            return False
        return all((np.diff(own) <= 1).all() for own in starts)

    def at(self, state: State) -> TrueDensity:
        pointwise = self._by_graph(state) if self.collapsed else self._by_pymc(state)
        batch_size = max(1, CELLS_AT_ONCE // cells(self.whole))
        density = TrueDensity(
            self.variable,
            lambda points: log_ratios(pointwise, points, batch_size),
            derived=derived(self.law, state),
        )
        if not self.collapsed and np.dtype("float32") in self.pymc().dtypes.values():
            return replace(density, accuracy=SINGLE_ACCURACY, negligible=SINGLE_NEGLIGIBLE)
        return density

    def _by_pymc(self, state: State) -> Pointwise:
        variable = self.variable

        def pointwise(points: np.ndarray) -> Mapping[str, np.ndarray]:
            # A label outside its range would be an IndexError further on.
            inside = self._inside(points) if variable.discrete else np.ones(len(points), bool)
            own = np.where(inside[:, None], points, state[variable.name])
            values = {
                name: np.broadcast_to(state[name].reshape(other.shape), (len(points), *other.shape))
                for name, other in self.whole.variables.items()
            }
            try:
                terms = self.pymc().pointwise_many(values | {variable.name: own.reshape(-1, *variable.shape)})
            except (IndexError, np.linalg.LinAlgError):
                if len(points) == 1:
                    return {SUPPORT: np.array([-np.inf])}
                return _stacked([pointwise(half) for half in np.array_split(points, 2)])
            return terms | {SUPPORT: np.where(inside, 0.0, -np.inf)}

        return pointwise

    def _by_graph(self, state: State) -> Pointwise:
        name = self.variable.name
        terms = self.graph.touching([name])

        def pointwise(points: np.ndarray) -> Mapping[str, np.ndarray]:
            inside = self._inside(points)
            if self.variable.space not in ("real", "integer"):  # only its own prior knows the constraint
                prior = self._by_pymc(state)(points).get(name, np.full(len(points), -np.inf))
                inside &= np.isfinite(prior).reshape(len(points), -1).all(axis=1)
            at_points = {**state, name: np.where(inside[:, None], points, state[name])}
            return pointwise_log_density(terms, at_points) | {SUPPORT: np.where(inside, 0.0, -np.inf)}

        return pointwise

    def _inside(self, points: np.ndarray) -> np.ndarray:
        inside = (self.variable.lower <= points) & (points <= self.variable.upper)
        if self.variable.discrete:
            inside &= points == np.floor(points)
        return inside.all(axis=1)


def _stacked(parts: list[Mapping[str, np.ndarray]]) -> Mapping[str, np.ndarray]:
    """Batches end to end; one that failed altogether is impossible in every factor."""

    def terms(part: Mapping[str, np.ndarray], name: str, like: np.ndarray) -> np.ndarray:
        return part.get(name, np.full((len(part[SUPPORT]), *like.shape[1:]), -np.inf))

    fullest = max(parts, key=len)
    return {
        name: np.concatenate([terms(part, name, like) for part in parts]) for name, like in fullest.items()
    }


def exact_marginal(graph: Graph, name: str, given: State) -> tuple[TrueDensity, float]:
    """The product of the elements' marginals, and how far its distribution function may be off.

    This is the work of `exact`, for where collapsing alone does not reach. It raises NoExactPosterior too.
    """
    variable = graph.variables[name]
    fixed = graph.given(given)
    part = [name, *fixed.linked_to(name)]
    outputs = {other: fixed.outputs[other] for other in part}
    marginal = Joint.of(replace(fixed.restricted(part), outputs=outputs)).marginals[name]
    elementwise = by_methods(marginal, variable.shape)

    def ratios(points: np.ndarray) -> LogRatios:
        return log_ratios(lambda x: {SUPPORT: elementwise.log_each(x)}, points, len(points))

    density = TrueDensity(variable, ratios, accuracy=MARGINAL_ACCURACY, derived=elementwise)
    if not marginal.error:
        return density, 0.0
    tolerance = QUADRATURE_TOLERANCE + QUADRATURE_MARGIN * marginal.error

    def confirms(claim: ClaimedLaw) -> bool:
        """Quadrature vouches for probabilities, and less well for densities."""
        assert isinstance(claim, Elementwise)
        points = claim.at(COMPARED_LEVELS)
        below = marginal.cdf(points.reshape(-1, *variable.shape)).reshape(points.shape)
        excess = below - COMPARED_LEVELS[:, None]
        if not variable.discrete:
            return bool((np.abs(excess) <= tolerance).all())
        gap = np.exp(elementwise.log_each(points)) - np.exp(claim.log_each(points))
        return bool((np.abs(gap) <= tolerance).all() and (excess >= -tolerance).all())

    return replace(density, confirms=confirms), tolerance
