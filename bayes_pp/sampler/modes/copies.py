"""Spread a run's draws over the symmetric copies of its modes, each of which has the same mass."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayes_pp.expr.cost import batches, cost_of
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.modes.symmetries.symmetry import SAME_DENSITY, Symmetry

type Draws = Mapping[str, np.ndarray]  # shaped (chain, draw, ...)

KEYING_DRAWS = 100  # of the first chain, which show what tells the labels apart


def names_to_keep(graph: Graph, symmetries: Sequence[Symmetry], names: Sequence[str]) -> list[str]:
    """The wanted names, and the variables from which a symmetry would have to compute them again."""
    changed = {name for symmetry in symmetries for name in symmetry.variables}
    reads = [graph.outputs[name].expr.variables for name in names]
    needed = set().union(*[variables for variables in reads if variables & changed])
    for action in (action for symmetry in symmetries for action in symmetry.actions):
        if not needed.isdisjoint(action.names):
            needed.update(action.names)
    return list(dict.fromkeys([*names, *sorted(needed)]))


def keeps_density(symmetry: Symmetry, graph: Graph, ends: Sequence[State]) -> bool:
    """Whether a symmetry holds at the chains' last states, which may have collapsed some of its variables."""
    left = symmetry.among(list(graph.variables))
    if left is None:
        return graph.variables.keys().isdisjoint(symmetry.variables)
    states = {name: np.stack([end[name] for end in ends]) for name in graph.variables}
    rotation = np.tile(np.roll(np.arange(left.count), 1), (len(ends), 1))
    return np.allclose(
        graph.log_density(left.apply(states, rotation)), graph.log_density(states), rtol=SAME_DENSITY
    )


def shuffled(
    graph: Graph, symmetries: Sequence[Symmetry], draws: Draws, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each draw in a random labelling and with random signs."""
    state = flat_state(graph, draws)
    changed: set[str] = set()
    for symmetry in symmetries:
        if kept := symmetry.among(list(state)):
            state = kept.shuffled(state, rng)
            changed.update(kept.variables)
    result = dict(draws)
    for name, old in draws.items():
        output = graph.outputs[name]
        if name in changed:
            result[name] = state[name].reshape(old.shape)
        elif output.expr.variables & changed:
            new = np.empty((old.shape[0] * old.shape[1], output.size), old.dtype)
            for rows in batches(len(new), cost_of([output.expr])):
                new[rows] = Evaluator({k: x[rows] for k, x in state.items()}).rows(output.expr, output.size)
            result[name] = new.reshape(old.shape)
    return result


def canonical_draws(graph: Graph, symmetries: Sequence[Symmetry], draws: Draws) -> dict[str, np.ndarray]:
    """The draws in one labelling, less the Deterministics that depend on it."""
    if not symmetries:
        return dict(draws)
    state = flat_state(graph, draws)
    for symmetry in symmetries:
        if kept := symmetry.among(list(state)):
            state = kept.keyed({name: x[:KEYING_DRAWS] for name, x in state.items()}).canonical(state)
    return {name: values.reshape(draws[name].shape) for name, values in state.items()}


def flat_state(graph: Graph, draws: Draws) -> dict[str, np.ndarray]:
    return {
        name: values.reshape(values.shape[0] * values.shape[1], -1)
        for name, values in draws.items()
        if name in graph.variables
    }
