"""The model's own density of one variable given some others, with the rest integrated out."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special, stats

from bayes_pp.bridge.density import LogDensity
from bayes_pp.conjugacy.collapse import candidates, collapse
from bayes_pp.conjugacy.conditional import Conditional, Conjugate, Finite, conditional
from bayes_pp.conjugacy.conditionals.tables import scopes
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.graph.charts import in_coordinates, user_name
from bayes_pp.graph.factors import Graph, Variable

from .laws import Stated, table
from .probes import Density, Values
from .reading import by_event, stated

CELLS_AT_ONCE = 2_000_000
LARGEST_DENSE = 300

type Pointwise = Callable[[np.ndarray], Mapping[str, np.ndarray]]


def reference(law: Conditional | None, state: State) -> Stated | None:
    """One of our own conditionals at a state, as a distribution."""
    if isinstance(law, Finite):
        logits = Evaluator(state).rows(law.logits, law.variable.size * len(law.support))
        logits = np.where(np.isnan(logits), -np.inf, logits).reshape(law.variable.size, -1)
        return table(law.support, special.softmax(logits, axis=1))
    try:
        if isinstance(law, Conjugate):
            shape, events = law.variable.shape, law.family.event_ndim
            return stated(by_event(law.family.distribution, law.values(state), shape[:-events]), shape)
        if law is not None and law.pattern.size <= LARGEST_DENSE:
            factorisation, shift = law.factorised(state)
            covariance = factorisation.solve(np.eye(len(shift)))
            return stated(stats.multivariate_normal(factorisation.solve(shift), covariance), shift.shape)
    except ValueError:  # SciPy refuses the parameters of an improper conditional
        pass
    return None


def cells(graph: Graph) -> int:
    """How many numbers the model's density holds."""
    return sum(factor.value.size for factor in graph.factors.values() if factor.value is not None)


def in_the_way(graph: Graph, name: str, given: Iterable[str]) -> list[str]:
    """The variables that have to be integrated out: those linked to `name` other than through `given`."""
    found, closed = {name}, set(given)
    while new := set(graph.blanket(found)) - closed:
        found |= new
    return [other for other in graph.variables if other in found and other != name]


def integrated(graph: Graph, name: str, given: Iterable[str]) -> Graph:
    """The graph with as much of what is in the way collapsed as can be."""
    given = tuple(given)
    curved = [other for other in in_the_way(graph, name, given) if graph.variables[other].space == "manifold"]
    graph = in_coordinates(graph, curved)[0]
    while (hidden := in_the_way(graph, name, given)) and (smaller := _one_less(graph, hidden)):
        graph = smaller
    return graph


def _one_less(graph: Graph, hidden: list[str]) -> Graph | None:
    for name in hidden:  # a variable on which nothing depends integrates to one, whatever its family
        factor = graph.factors.get(name)
        if factor and factor.normalised and all(term.origin == name for term in graph.touching([name])):
            rest = {other: variable for other, variable in graph.variables.items() if other != name}
            return replace(graph, variables=rest, terms=tuple(t for t in graph.terms if t.origin != name))
    for law in candidates(replace(graph, variables={name: graph.variables[name] for name in hidden})):
        try:
            return collapse(graph, law)
        except (Declined, TooLarge):
            continue
    return None


@dataclass(frozen=True, eq=False)
class Truth:
    """PyMC's density of `variable` given the rest; or, if variables were `removed`, the collapsed graph's."""

    variable: Variable
    graph: Graph
    whole: Graph
    pymc: Callable[[], LogDensity]

    @property
    def removed(self) -> list[str]:
        left = set(map(user_name, self.graph.variables))
        return [name for name in self.whole.variables if name not in left]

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
        if variable.size == 1 or isinstance(self.law, Conjugate | Finite):
            return True
        try:
            starts = [scopes(term, [variable])[0] for term in self.graph.touching([variable.name])]
        except TooLarge:
            return False
        return all((np.diff(own) <= 1).all() for own in starts)

    def at(self, state: State) -> Density:
        pointwise = (self._collapsed if self.removed else self._direct)(state)
        rows = max(1, CELLS_AT_ONCE // cells(self.whole))
        single = not self.removed and np.dtype("float32") in self.pymc().dtypes.values()
        return Density(
            self.variable,
            lambda points: differences(pointwise, points, rows),
            accuracy=1e-4 if single else 1e-8,
            negligible=1e-6 if single else 1e-11,
            reference=reference(self.law, state),
        )

    def _direct(self, state: State) -> Pointwise:
        variable, density = self.variable, self.pymc()

        def pointwise(points: np.ndarray) -> Mapping[str, np.ndarray]:
            # A label outside its range would be an IndexError further on.
            inside = self._inside(points) if variable.discrete else np.ones(len(points), bool)
            own = np.where(inside[:, None], points, state[variable.name])
            values = {
                name: np.broadcast_to(state[name].reshape(v.shape), (len(points), *v.shape))
                for name, v in self.whole.variables.items()
            }
            try:
                terms = density.pointwise_many(values | {variable.name: own.reshape(-1, *variable.shape)})
            except (IndexError, np.linalg.LinAlgError):
                if len(points) == 1:
                    return {"": np.array([-np.inf])}
                return _stacked([pointwise(half) for half in np.array_split(points, 2)])
            return terms | {"": np.where(inside, 0.0, -np.inf)}

        return pointwise

    def _collapsed(self, state: State) -> Pointwise:
        variable, terms = self.variable, self.graph.touching([self.variable.name])

        def pointwise(points: np.ndarray) -> Mapping[str, np.ndarray]:
            inside = self._inside(points)
            if variable.space not in ("real", "integer"):  # only its own prior knows the constraint
                own = self._direct(state)(points).get(variable.name, np.full(len(points), -np.inf))
                inside &= np.isfinite(own).reshape(len(points), -1).all(axis=1)
            value = Evaluator(
                {**state, variable.name: np.where(inside[:, None], points, state[variable.name])}
            )
            by_origin: dict[str, list[np.ndarray]] = {"": [np.where(inside, 0.0, -np.inf)[:, None]]}
            for term in terms:
                rows = value(term.expr) * term.weight
                by_origin.setdefault(term.origin, []).append(
                    np.broadcast_to(rows, (len(points), rows.shape[-1]))
                )
            return {origin: np.hstack(parts) for origin, parts in by_origin.items()}

        return pointwise

    def _inside(self, points: np.ndarray) -> np.ndarray:
        variable = self.variable
        inside = (variable.lower <= points) & (points <= variable.upper)
        return (inside & (points == np.floor(points)) if variable.discrete else inside).all(axis=1)


def _stacked(parts: list[Mapping[str, np.ndarray]]) -> Mapping[str, np.ndarray]:
    """Batches end to end; one that failed altogether is impossible in every factor."""
    fullest = max(parts, key=len)
    return {
        name: np.concatenate(
            [part.get(name, np.full((len(part[""]), *like.shape[1:]), -np.inf)) for part in parts]
        )
        for name, like in fullest.items()
    }


def differences(pointwise: Pointwise, points: np.ndarray, rows: int) -> Values:
    """Subtracting term by term keeps what does not depend on the variable out of the rounding error."""
    factors: dict[str, np.ndarray] = {}
    first: dict[str, np.ndarray] = {}
    magnitude = np.zeros(len(points))
    for start in range(0, len(points), rows):
        batch = slice(start, start + rows)
        for name, terms in pointwise(points[batch]).items():
            if start == 0:
                first[name] = np.where(np.isfinite(terms[0]), terms[0], 0.0).reshape(-1)
            if terms.strides[0] == 0 and len(terms) > 1 and np.isfinite(terms[0]).all():
                continue  # one value, broadcast over the points
            change = terms.reshape(len(terms), math.prod(terms.shape[1:])) - first.get(name, 0.0)
            factors.setdefault(name, np.zeros(len(points)))[batch] = change.sum(axis=1)
            magnitude[batch] += (np.abs(change) + (change != 0) * np.abs(first.get(name, 0.0))).sum(axis=1)
    return Values(factors, np.where(np.isfinite(magnitude), magnitude, 0.0))


def of_element(density: Density, state: State, i: int) -> Density:
    """The density of one element, with the others as they are in the state."""
    variable, here = density.variable, state[density.variable.name]
    lower, upper = (np.broadcast_to(end, here.shape)[i : i + 1] for end in (variable.lower, variable.upper))
    alone = replace(variable, unknown=replace(variable.unknown, size=1), shape=(), lower=lower, upper=upper)
    return replace(
        density,
        variable=alone,
        values=lambda x: density.values(np.where(np.arange(len(here)) == i, x, here)),
        reference=None,
    )
