"""States of the model at which to hold a conditional: some typical of the posterior, some far from it.

Our own conditionals steer the search. That only chooses where to look, so a fault in them misjudges nothing.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.points import random_point
from bayes_pp.graph.terms import log_density
from bayes_pp.posterior.forward import can_go_forward, draw_forward
from bayes_pp.posterior.modes.start_states import NoStart, repaired

MOST_COMBINATIONS = 256  # of the values of the discrete variables that a claim is given
SPREADS = (1.0, 3.0, 0.3, 2.0)  # of random states, in free coordinates
WARM_UP_SWEEPS = 4
LARGEST_LOG10 = 30  # a vague prior's draw can be more extreme, and would make a useless state
OFF_DIAGONAL = 0.3  # so that a random matrix is not diagonal

JUMPS_A_SWEEP = 4
JUMP_SCALES = 2.0 ** np.arange(-20, 44)
FEWEST_JUMP_SCALES = 4
JUMP_CELLS = 20_000  # numbers computed for one jump


class TrialState(NamedTuple):
    state: State
    typical: bool  # of the posterior


class States:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def _laws(self) -> list[Conditional]:
        return list(candidates(self.graph))

    def any(self) -> State | None:
        """A state that the model allows."""
        return self._first(np.random.default_rng(0))

    def spread(self, given: Sequence[str], count: int) -> Iterator[TrialState]:
        """About `count` states, and then every other combination of the given variables if they have few."""
        rng = np.random.default_rng(1)
        chain = self._first(rng)
        if chain is None:
            return
        for _ in range(WARM_UP_SWEEPS):
            chain = self._swept(chain, {}, rng)
        seen = set()
        for trial in itertools.chain(self._around(chain, count, rng), self._regimes(given, count // 2, rng)):
            seen.add(_key(trial.state, given))
            yield trial
        for fixed in _combinations([self.graph.variables[name] for name in given]):
            state = self._repaired(chain, fixed, rng)
            if state is not None and _key(state, given) not in seen:
                yield TrialState(state, typical=False)

    def _first(self, rng: np.random.Generator) -> State | None:
        """From the model's own starting values, if they are possible."""
        initial = {name: v.initial for name, v in self.graph.variables.items() if v.initial is not None}
        return self._repaired({**self._scattered(rng, SPREADS[0]), **initial}, {}, rng)

    def _around(self, chain: State, count: int, rng: np.random.Generator) -> Iterator[TrialState]:
        """In turn: the next state of a Gibbs chain, one near it, and one near the origin."""
        for k in range(count):
            if k % 3 == 0:
                chain = self._swept(chain, {}, rng)
                yield TrialState(chain, typical=True)
                continue
            scattered = self._scattered(rng, SPREADS[k % len(SPREADS)], chain if k % 3 == 1 else None)
            if state := self._repaired(scattered, {}, rng):
                yield TrialState(state, typical=False)

    def _regimes(self, given: Sequence[str], count: int, rng: np.random.Generator) -> Iterator[TrialState]:
        """States from the prior, under each setting of the given variables' discrete parents in turn.

        One chain may never leave a regime, such as that of small counts when an outbreak is also possible.
        """
        parents = [self.graph.variables[name] for name in self.graph.parents(*given)]
        for fixed in itertools.islice(itertools.cycle(list(_combinations(parents)) or [{}]), count):
            if start := self._repaired(self._from_prior(fixed, rng), fixed, rng):
                yield TrialState(self._swept(start, fixed, rng), typical=False)

    def _scattered(self, rng: np.random.Generator, spread: float, near: State | None = None) -> State:
        variables = self.graph.variables
        return {name: _point(v, rng, spread, near[name] if near else 0.0) for name, v in variables.items()}

    def _from_prior(self, fixed: State, rng: np.random.Generator) -> State:
        """Each variable in turn, where its prior is of a common family and the draw is of use."""
        state = {**self._scattered(rng, SPREADS[0]), **fixed}
        for name, variable in self.graph.variables.items():
            factor = self.graph.factors[name]
            if name in fixed or not can_go_forward(factor):
                continue
            with suppress(ValueError):  # the parents make its parameters invalid
                x = draw_forward(factor, state, 1, rng).reshape(-1)
                state[name] = np.where(_usable(variable, x), x, state[name])
        return state

    def _repaired(self, state: State, fixed: State, rng: np.random.Generator) -> State | None:
        try:
            return repaired(self.graph, state, fixed, rng)
        except NoStart:
            return None

    def _swept(self, start: State, fixed: State, rng: np.random.Generator) -> State:
        """One sweep on from a possible state, or that state if the sweep ends at an impossible one."""
        state = dict(start)
        done = set(fixed)
        for law in self._laws:
            if fixed.keys().isdisjoint(law.names):
                done.update(law.names)
                state |= self._drawn(law, state, rng)
        for name, variable in self.graph.variables.items():
            if name not in done and variable.size == 1 and not variable.discrete:
                for _ in range(JUMPS_A_SWEEP):
                    state[name] = self._jump(variable, state, rng)
        return state if np.isfinite(self.graph.log_density(state)) else start

    def _drawn(self, law: Conditional, state: State, rng: np.random.Generator) -> State:
        """A draw from a conditional, in which values that are of no use stay as they were."""
        try:
            draws = law.draw(state, 1, rng)
        except ValueError:  # it is improper at this state
            return {}
        result = {}
        for variable in law.variables:
            [x] = draws[variable.name].astype(float)
            usable = _usable(variable, x)
            separate = law.independent and variable.space in ("real", "integer")
            result[variable.name] = np.where(usable if separate else usable.all(), x, state[variable.name])
        return result

    def _jump(self, variable: Variable, state: State, rng: np.random.Generator) -> np.ndarray:
        """A move at any scale, chosen by probability, for a number that has no known conditional."""
        here = state[variable.name]
        terms = self.graph.touching([variable.name])
        affordable = max(FEWEST_JUMP_SCALES, JUMP_CELLS // (1 + sum(term.rows for term in terms)))
        steps = rng.permutation(JUMP_SCALES)[:affordable] * 2 ** rng.uniform(-0.5, 0.5)
        towards_ends = [
            end + (here - end) / (1 + steps[steps > 1]) for end in (variable.lower, variable.upper)
        ]
        x = np.unique(np.concatenate([here, here + steps, here - steps, *towards_ends]))
        x = x[(variable.lower < x) & (x < variable.upper)]
        if len(x) < 2:
            return here
        mass = log_density(terms, {**state, variable.name: x[:, None]}) + np.log(np.gradient(x))
        if not np.isfinite(mass.max()):
            return here
        return x[[(mass + rng.gumbel(size=len(x))).argmax()]]


def _usable(variable: Variable, x: np.ndarray) -> np.ndarray:
    if variable.discrete:
        return (variable.lower <= x) & (x <= variable.upper)
    return (variable.lower < x) & (x < variable.upper) & (np.abs(np.log10(np.abs(x))) < LARGEST_LOG10)


def _key(state: State, names: Sequence[str]) -> tuple[bytes, ...]:
    return tuple(state[name].tobytes() for name in names)


def _point(
    variable: Variable, rng: np.random.Generator, spread: float, centre: np.ndarray | float
) -> np.ndarray:
    x = random_point(variable, rng, spread, centre)
    if variable.space != "definite":
        return x
    mixing = np.eye(variable.shape[-1]) + rng.uniform(-OFF_DIAGONAL, OFF_DIAGONAL, variable.shape)
    matrix = mixing @ x.reshape(variable.shape) @ mixing.mT
    return ((matrix + matrix.mT) / 2).reshape(-1)


def _combinations(variables: list[Variable]) -> Iterator[State]:
    """Of the values of those that have finitely many, if there are few in all."""
    finite = [variable for variable in variables if variable.states < np.inf]
    log_count = sum(variable.size * np.log(variable.states) for variable in finite)
    if not finite or log_count > np.log(MOST_COMBINATIONS + 0.5):
        return
    for values in itertools.product(*map(_all_values, finite)):
        yield {variable.name: value for variable, value in zip(finite, values, strict=True)}


def _all_values(variable: Variable) -> list[np.ndarray]:
    ends = zip(full(variable.lower, variable.size), full(variable.upper, variable.size), strict=True)
    return [np.array(values) for values in itertools.product(*[np.arange(a, b + 1) for a, b in ends])]
