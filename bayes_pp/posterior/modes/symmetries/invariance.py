"""Find a graph's symmetries: propose them from its shapes, and test them on its density."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from bayes_pp.expr.cost import cost_of
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.incidence import widest_row
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.points import random_point
from bayes_pp.graph.terms import pointwise_log_density

from .symmetry import Action, AlongAxis, Exchange, Reflect, Relabel, Symmetry

MOST_LABELS = 20
MOST_EXCHANGES = 15  # sets of look-alike variables that are tried for each number of labels
MOST_SLICES = 50  # whose signs are tried one at a time
WORK = 3e6  # numbers computed in testing the combinations of one list of actions
FEWEST_COMBINATIONS = 16
MOST_COMBINATIONS = 512
RELATIVE_TOLERANCE = 1e-10  # a sum in another order differs by less than this
# Random probes lie this far out in free coordinates; bounded variables stop short of overflow.
SPREADS = np.geomspace(0.3, 1000, 24)
WIDEST_BOUNDED_SPREAD = 5.0


def find_symmetries(graph: Graph, likely: State) -> list[Symmetry]:
    """Signs first, then labels. `likely` has some states of high density, the likeliest first.

    Random states alone would not do: far from the data, the likelihood of a mixture ignores its parameters.
    """
    rng = np.random.default_rng(0)
    probes = {
        name: np.concatenate([likely[name], [random_point(v, rng, _spread(v, s)) for s in SPREADS]])
        for name, v in graph.variables.items()
    }
    finder = _Finder(graph, probes, len(SPREADS))
    return finder.signs() + finder.labels() if finder.sees_every_row else []


def holds(symmetry: Symmetry, graph: Graph, states: State) -> bool:
    """Whether swapping two of its things, and rotating them all, keeps the density of these states."""
    before = _signature(graph, states)
    count = len(before[0])
    return all(
        _same(before, _signature(graph, symmetry.apply(states, np.tile(order, (count, 1))))).all()
        for order in _generators(symmetry.count)
    )


def _spread(variable: Variable, spread: float) -> float:
    return spread if variable.ranges_over(-np.inf, np.inf) else min(spread, WIDEST_BOUNDED_SPREAD)


def _generators(count: int) -> list[list[int]]:
    swap = [1, 0, *range(2, count)]
    return [swap] if count == 2 else [swap, [*range(1, count), 0]]


def _signature(graph: Graph, states: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each state: the factors' totals in order of size, their tolerances, and the rows that fail.

    A symmetry may exchange factors. Keeping them apart stops a large one from hiding a small one.
    """
    by_factor = pointwise_log_density(graph.terms, states).values()
    finite = [np.where(np.isfinite(rows), rows, 0.0) for rows in by_factor]
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.stack([rows.sum(axis=-1) for rows in finite], axis=-1)
        sizes = np.stack([np.abs(rows).sum(axis=-1) for rows in finite], axis=-1)
    order = np.argsort(totals)
    failures = np.sum([(~np.isfinite(rows)).sum(axis=-1) for rows in by_factor], axis=0)
    tolerances = RELATIVE_TOLERANCE * (1 + np.take_along_axis(sizes, order, axis=-1))
    return np.take_along_axis(totals, order, axis=-1), tolerances, failures


def _same(before: tuple[np.ndarray, ...], after: tuple[np.ndarray, ...]) -> np.ndarray:
    totals, tolerances, failures = before
    with np.errstate(invalid="ignore"):
        differs = np.abs(after[0] - totals) > tolerances
    return ~differs.any(axis=-1) & (after[2] == failures)


class _Finder:
    def __init__(self, graph: Graph, probes: State, random_count: int) -> None:
        self.graph = graph
        self.probes = probes
        # The likeliest state and the first random one sift the candidates.
        self.screening_states = {name: values[[0, -random_count]] for name, values in probes.items()}
        self.expected = _signature(graph, self.screening_states)
        affordable = WORK / cost_of(term.expr for term in graph.terms)
        self.combinations = int(np.clip(affordable, FEWEST_COMBINATIONS, MOST_COMBINATIONS))

    @property
    def sees_every_row(self) -> bool:
        """A constraint that fails at every probe could hide an asymmetry."""
        by_factor = pointwise_log_density(self.graph.terms, self.probes).values()
        return all(np.isfinite(rows).any(axis=0).all() for rows in by_factor)

    def signs(self) -> list[Symmetry]:
        signed = [v for v in self.graph.variables.values() if _is_signed(v)]
        found: list[list[Symmetry]] = []
        while whole := self._first("sign", 2, [Reflect((v,), np.ones(v.size, bool)) for v in signed]):
            # Later flips leave its first variable alone, so that this one can always fix a sign.
            signed.remove(whole.actions[0].variables[0])
            found = [
                [replace(s, moved_later=s.moved_later | {*whole.variables}) for s in group] for group in found
            ]
            found.append(self._by_slices(whole))
        return [symmetry for group in found for symmetry in group]

    def labels(self) -> list[Symmetry]:
        left = list(self.graph.variables.values())
        found = []
        for count in range(MOST_LABELS, 1, -1):
            while symmetry := self._first("labels", count, list(self._label_actions(left, count))):
                if not self._are_independent(symmetry):
                    found.append(symmetry)
                left = [v for v in left if v.name not in symmetry.variables]
        return found

    def _are_independent(self, symmetry: Symmetry) -> bool:
        """Whether the things are merely alike, and no row reads two of them. They then label nothing."""
        if not all(isinstance(action, AlongAxis) for action in symmetry.actions):
            return False
        return all(
            widest_row(term.expr, term.rows, variable.name, variable.size) <= 1
            for action in symmetry.actions
            for variable in action.variables
            for term in self.graph.touching([variable.name])
        )

    def _label_actions(self, variables: Sequence[Variable], count: int) -> Iterator[Action]:
        alike = defaultdict(list)
        for v in variables:
            if v.lower.size == v.upper.size == 1:
                alike[self._exchange_key(v)].append(v)
                yield from (AlongAxis((v,), axis) for axis in _free_axes(v) if v.shape[axis] == count)
                if v.states == count:
                    yield Relabel((v,))
                if count == 2 and v.ranges_over(0, 1):
                    yield Reflect((v,), np.ones(v.size, bool))
        groups = (group for same in alike.values() for group in itertools.combinations(same, count))
        yield from map(Exchange, itertools.islice(groups, MOST_EXCHANGES))

    def _exchange_key(self, variable: Variable) -> Hashable:
        """What two variables must share if they are to be exchanged."""
        factor = self.graph.factors[variable.name]
        constants = tuple(p.expr for p in factor.parameters.values() if p.constant is not None)
        return factor.law, constants, variable.shape, variable.space, variable.lower[0], variable.upper[0]

    def _by_slices(self, whole: Symmetry) -> list[Symmetry]:
        """Split a flip of whole arrays into flips of their slices, as for the columns of a factor model."""
        variables = [action.variables[0] for action in whole.actions]
        for axes in itertools.product(*[range(len(v.shape)) for v in variables]):
            lengths = {v.shape[axis] for v, axis in zip(variables, axes, strict=True)}
            if len(lengths) > 1 or not 1 < max(lengths) <= MOST_SLICES:
                continue
            positions = [np.indices(v.shape)[axis].ravel() for v, axis in zip(variables, axes, strict=True)]
            slices = [
                Symmetry(
                    "sign", 2, tuple(Reflect((v,), p == k) for v, p in zip(variables, positions, strict=True))
                )
                for k in range(max(lengths))
            ]
            if all(holds(symmetry, self.graph, self.probes) for symmetry in slices):
                return slices
        return [whole]

    def _first(self, kind: Literal["labels", "sign"], count: int, actions: list[Action]) -> Symmetry | None:
        """The smallest combination of the actions that is a symmetry."""
        tried = itertools.islice(filter(_compatible, _combinations(actions)), self.combinations)
        candidates = [Symmetry(kind, count, combination) for combination in sorted(tried, key=len)]
        if kind == "labels":  # to mirror shares alone, as in p and 1 − p, changes no label
            candidates = [c for c in candidates if not all(isinstance(a, Reflect) for a in c.actions)]
        if not candidates:
            return None
        rotation = np.tile(_generators(count)[-1], (2, 1))
        moved = [candidate.apply(self.screening_states, rotation) for candidate in candidates]
        batch = {name: np.stack([state[name] for state in moved]) for name in self.screening_states}
        passed = _same(self.expected, _signature(self.graph, batch)).all(axis=1)
        return next(
            (c for c in itertools.compress(candidates, passed) if holds(c, self.graph, self.probes)), None
        )


def _combinations(actions: list[Action]) -> Iterator[tuple[Action, ...]]:
    """The subsets with very few and with nearly all come first, since those are the usual symmetries."""
    sizes = sorted(range(1, len(actions) + 1), key=lambda size: min(size, len(actions) - size + 1))
    return itertools.chain.from_iterable(
        itertools.islice(itertools.combinations(actions, size), MOST_COMBINATIONS * 8) for size in sizes
    )


def _compatible(actions: tuple[Action, ...]) -> bool:
    exchanged = [name for action in actions if isinstance(action, Exchange) for name in action.names]
    return len(exchanged) == len(set(exchanged))


def _is_signed(variable: Variable) -> bool:
    centred = variable.lower.size == variable.upper.size == 1 and variable.lower[0] == -variable.upper[0]
    return variable.space == "real" and bool(centred)


def _free_axes(variable: Variable) -> range:
    """The axes along which any order of the elements is in the support."""
    constrained = {"definite": 2, "manifold": 1}.get(variable.space, 0)
    return range(len(variable.shape) - constrained)
