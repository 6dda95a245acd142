"""Changes of labels or signs that leave a posterior as it is.

Each acts like a permutation of K things; a flip of signs swaps two. `orders` has a permutation for each
state of a batch, and puts the old thing `orders[i, k]` in place k.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Variable
from bayes_pp.posterior.surface import listing

SAME_DENSITY = 1e-8  # the relative difference that rounding leaves between copies, once blocks are collapsed
GOLDEN = (5**0.5 - 1) / 2  # its multiples, modulo 1, give weights whose sums are never tied


@dataclass(frozen=True)
class Action(ABC):
    """What a permutation does to some variables."""

    variables: tuple[Variable, ...]

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @abstractmethod
    def apply(self, state: State, orders: np.ndarray) -> dict[str, np.ndarray]:
        """The new values of the variables."""

    @abstractmethod
    def features(self, state: State) -> np.ndarray:
        """Numbers that describe each of the K things and move with it, shaped (state, K, number)."""


@dataclass(frozen=True)
class AlongAxis(Action):
    """The components are the slices of an array, as in `mu[k]`."""

    axis: int

    def apply(self, state: State, orders: np.ndarray) -> dict[str, np.ndarray]:
        [variable] = self.variables
        count = len(orders)
        rest = variable.shape[: self.axis] + variable.shape[self.axis + 1 :]
        slices = self.features(state)[np.arange(count)[:, None], orders].reshape(count, -1, *rest)
        return {variable.name: np.moveaxis(slices, 1, 1 + self.axis).reshape(count, -1)}

    def features(self, state: State) -> np.ndarray:
        [variable] = self.variables
        slices = np.moveaxis(state[variable.name].reshape(-1, *variable.shape), 1 + self.axis, 1)
        return slices.reshape(*slices.shape[:2], -1)


@dataclass(frozen=True)
class Exchange(Action):
    """The components are separate variables, as in `mu1` and `mu2`."""

    def apply(self, state: State, orders: np.ndarray) -> dict[str, np.ndarray]:
        values = self.features(state)[np.arange(len(orders))[:, None], orders]
        return {name: values[:, k] for k, name in enumerate(self.names)}

    def features(self, state: State) -> np.ndarray:
        return np.stack([state[name] for name in self.names], axis=1)


@dataclass(frozen=True)
class Relabel(Action):
    """The values of a discrete variable name the components."""

    def apply(self, state: State, orders: np.ndarray) -> dict[str, np.ndarray]:
        [variable] = self.variables
        old = state[variable.name]
        new = np.take_along_axis(np.argsort(orders), (old - variable.lower).astype(int), axis=1)
        return {variable.name: (new + variable.lower).astype(old.dtype)}

    def features(self, state: State) -> np.ndarray:
        [variable] = self.variables
        labels = variable.lower + np.arange(variable.states)
        weights = 1 + _untied_weights(variable.size) / variable.size
        return np.stack([(state[variable.name] == label) @ weights for label in labels], axis=1)[..., None]


@dataclass(frozen=True, eq=False)
class Reflect(Action):
    """Some elements are mirrored about the middle of their range: x to −x, or a share p to 1 − p."""

    elements: np.ndarray

    @property
    def middle(self) -> float:
        [variable] = self.variables
        return float(variable.lower[0] + variable.upper[0]) / 2 if np.isfinite(variable.lower[0]) else 0.0

    def apply(self, state: State, orders: np.ndarray) -> dict[str, np.ndarray]:
        [name] = self.names
        flipped = (orders[:, :1] == 1) & self.elements
        return {name: np.where(flipped, 2 * self.middle - state[name], state[name])}

    def features(self, state: State) -> np.ndarray:
        [name] = self.names
        offsets = state[name][:, self.elements] - self.middle
        return np.stack([-offsets, offsets], axis=1)


@dataclass(frozen=True)
class Symmetry:
    """Every permutation of `count` things, done by all the actions together, keeps the density.

    Attributes:
        moved_later: variables that another symmetry changes later, so that they cannot fix this one's order.
        key: the feature by which the canonical copy is sorted. Without one, a blend of all is used.
    """

    kind: Literal["labels", "sign"]
    count: int
    actions: tuple[Action, ...]
    moved_later: frozenset[str] = frozenset()
    key: int | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for action in self.actions for name in action.names))

    @property
    def description(self) -> str:
        change = "swapping the labels of" if self.kind == "labels" else "flipping signs in"
        return f"{change} {listing(self.variables)}"

    def apply(self, state: State, orders: np.ndarray) -> dict[str, np.ndarray]:
        result = dict(state)
        for action in self.actions:
            result |= action.apply(result, orders)
        return result

    def canonical(self, state: State) -> dict[str, np.ndarray]:
        """Of each state's copies, the one with its labels sorted or its sign positive."""
        features = self._features(state)
        if not features.size:
            return dict(state)
        blend = features @ _untied_weights(features.shape[-1])
        return self.apply(state, np.argsort(blend if self.key is None else features[..., self.key], axis=1))

    def shuffled(self, state: State, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """A random copy of each state."""
        count = len(state[self.variables[0]])
        return self.apply(state, rng.permuted(np.tile(np.arange(self.count), (count, 1)), axis=1))

    def keyed(self, draws: State) -> Symmetry:
        """The same, sorted by the feature that best tells the things apart in draws from one mode."""
        features = self._features(draws)
        if not features.size:
            return self
        order = np.argsort(features.mean(axis=0), axis=0)
        gaps = np.diff(np.take_along_axis(features, order[None], axis=1), axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            separation = np.nan_to_num(gaps.mean(axis=0) / gaps.std(axis=0)).min(axis=0)
        return replace(self, key=int(separation.argmax()))

    def among(self, names: Sequence[str]) -> Symmetry | None:
        """The symmetry that is left when the other variables are integrated out, if there is one."""
        actions = tuple(action for action in self.actions if not set(action.names).isdisjoint(names))
        if not actions or any(not set(action.names) <= set(names) for action in actions):
            return None
        return replace(self, actions=actions, key=None)

    def _features(self, state: State) -> np.ndarray:
        columns = [np.zeros((len(state[self.variables[0]]), self.count, 0))]
        moved = [name for action in self.actions for name in action.names]
        for action in self.actions:
            if self.moved_later.isdisjoint(action.names):
                features = action.features(state)
                # As in a transition matrix, a second action may reorder the numbers within each thing.
                twice = any(moved.count(name) > 1 for name in action.names)
                columns.append((features**2).sum(axis=-1, keepdims=True) if twice else features)
        return np.concatenate(columns, axis=-1)


def canonical(symmetries: Sequence[Symmetry], state: State) -> dict[str, np.ndarray]:
    result = dict(state)
    for symmetry in symmetries:
        result = symmetry.canonical(result)
    return result


def all_copies(symmetries: Sequence[Symmetry], state: State) -> list[dict[str, np.ndarray]]:
    """The batch of states under each combination of permutations, first as it is."""
    copies = [dict(state)]
    count = len(next(iter(state.values())))
    for symmetry in symmetries:
        orders = [np.tile(order, (count, 1)) for order in itertools.permutations(range(symmetry.count))]
        copies = [symmetry.apply(copy, order) for order in orders for copy in copies]
    return copies


def _untied_weights(count: int) -> np.ndarray:
    return np.arange(1, count + 1) * GOLDEN % 1
