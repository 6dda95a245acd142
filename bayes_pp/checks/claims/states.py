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
from bayes_pp.graph.factors import Graph, Variable, log_density
from bayes_pp.graph.points import random_point
from bayes_pp.posterior.forward import can_go_forward, draw_forward

MOST_COMBINATIONS = 256  # of the values of the discrete variables that a claim is given
SPREADS = (1.0, 3.0, 0.3, 2.0)  # of random states, in free coordinates
WARM_UP_SWEEPS = 4
TRIES_FOR_A_VALUE = 30
TRIES_FOR_A_STATE = 10
TRIES_FOR_A_COMBINATION = 4  # which the model may rule out
WIDENING = 1 / 6  # of the spread, with each failed try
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
        rng = np.random.default_rng(0)
        return self._random(rng, SPREADS[0]) or self._completed({}, rng)

    def spread(self, given: Sequence[str], count: int) -> Iterator[TrialState]:
        """About `count` states, and then every other combination of the given variables if they have few."""
        rng = np.random.default_rng(1)
        initial = {name: v.initial for name, v in self.graph.variables.items() if v.initial is not None}
        chain = self._completed({}, rng, self._forwards(rng, fixed=initial), WARM_UP_SWEEPS)
        seen = set()
        for trial in itertools.chain(self._around(chain, count, rng), self._regimes(given, count // 2, rng)):
            seen.add(_key(trial.state, given))
            yield trial
        for fixed in _combinations([self.graph.variables[name] for name in given]):
            state: State | None = {**(chain or {}), **fixed}
            if chain is None or not self._possible({**chain, **fixed}):
                state = self._completed(fixed, rng, tries=TRIES_FOR_A_COMBINATION)
            if state is not None and _key(state, given) not in seen:
                yield TrialState(state, typical=False)

    def _around(self, chain: State | None, count: int, rng: np.random.Generator) -> Iterator[TrialState]:
        """In turn: the next state of a Gibbs chain, one near it, and one near the origin."""
        for k in range(count):
            if k % 3 == 0 and chain is not None:
                chain = self._completed({}, rng, chain) or chain
                yield TrialState(chain, typical=True)
                continue
            near = chain if k % 3 == 1 else None
            if state := self._random(rng, SPREADS[k % len(SPREADS)], near) or self._completed({}, rng):
                yield TrialState(state, typical=k % 3 == 0)

    def _regimes(self, given: Sequence[str], count: int, rng: np.random.Generator) -> Iterator[TrialState]:
        """States from the prior, under each setting of the given variables' discrete parents in turn.

        One chain may never leave a regime, such as that of small counts when an outbreak is also possible.
        """
        parents = [self.graph.variables[name] for name in self.graph.parents(*given)]
        for fixed in itertools.islice(itertools.cycle(list(_combinations(parents)) or [{}]), count):
            start = self._forwards(rng, fixed, from_prior=True)
            if state := self._completed(fixed, rng, start, tries=1):
                yield TrialState(state, typical=False)

    def _possible(self, state: State) -> bool:
        return bool(np.isfinite(self.graph.log_density(state)))

    def _random(self, rng: np.random.Generator, spread: float, near: State | None = None) -> State | None:
        state = self._forwards(rng, {}, spread, near)
        return state if self._possible(state) else None

    def _forwards(
        self,
        rng: np.random.Generator,
        fixed: State,
        spread: float = SPREADS[0],
        near: State | None = None,
        from_prior: bool = False,
    ) -> State:
        """Each variable in turn, drawn again while it contradicts those before it."""
        state = dict(fixed)
        for name, variable in self.graph.variables.items():
            if name in fixed:
                continue
            terms = [term for term in self.graph.touching([name]) if term.expr.variables <= {*state, name}]
            values = _values_to_try(variable, rng, spread, near[name] if near else 0.0)
            if from_prior:
                values = itertools.chain(self._prior_draw(variable, state, rng), values)
            for value in values:
                state[name] = value
                if np.isfinite(log_density(terms, state)):
                    break
        return state

    def _prior_draw(self, variable: Variable, state: State, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """One, if the prior is of a common family and the draw is of use; otherwise none."""
        factor = self.graph.factors[variable.name]
        if can_go_forward(factor):
            with suppress(ValueError):  # the parents make its parameters invalid
                x = draw_forward(factor, state, 1, rng).reshape(-1).astype(float)
                if _usable(variable, x).all():
                    yield x

    def _completed(
        self,
        fixed: State,
        rng: np.random.Generator,
        start: State | None = None,
        sweeps: int = 1,
        tries: int = TRIES_FOR_A_STATE,
    ) -> State | None:
        """A possible state with the fixed values, some Gibbs sweeps on from `start` or from a random one."""
        for _ in range(tries):
            start = start or self._forwards(rng, fixed)
            state = start
            for _ in range(sweeps):
                state = self._swept(state, fixed, rng)
            if found := next(filter(self._possible, (state, start)), None):
                return found
            start = None
        return None

    def _swept(self, start: State, fixed: State, rng: np.random.Generator) -> State:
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
        return state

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


def _values_to_try(
    variable: Variable, rng: np.random.Generator, spread: float, centre: np.ndarray | float
) -> Iterator[np.ndarray]:
    """Ever more scattered values, some of them sorted in case they must be; last the model's own start."""
    for attempt in range(TRIES_FOR_A_VALUE):
        x = _point(variable, rng, spread * (1 + WIDENING * attempt), centre)
        if attempt % 3 == 1 and variable.shape and variable.space == "real":
            rising = np.sort(x.reshape(variable.shape))
            x = (rising if attempt % 2 else rising[..., ::-1]).reshape(-1)
        yield x
    if variable.initial is not None:
        yield variable.initial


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
