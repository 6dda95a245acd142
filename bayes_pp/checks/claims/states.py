"""States of the model at which to hold a conditional: some typical of the posterior, some far from it.

Our own conditionals steer the search. That only chooses where to look, so a fault in them misjudges nothing.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.conjugacy.conditional import Conditional
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Graph, Variable, log_density
from bayes_pp.graph.points import random_point

from .laws import Elementwise, Joint
from .truth import reference

MOST_LISTED = 256
TRIES = 30
LEAP_CELLS = 20_000
_SCALES = 2.0 ** np.arange(-20, 44)


class Trial(NamedTuple):
    state: State
    typical: bool


class States:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def laws(self) -> list[Conditional]:
        return list(candidates(self.graph))

    def possible(self, state: State) -> bool:
        return bool(np.isfinite(self.graph.log_density(state)))

    def any(self) -> State | None:
        rng = np.random.default_rng(0)
        return self._random(rng, 1.0) or self._completed({}, rng)

    def spread(self, given: Sequence[str], count: int) -> Iterator[Trial]:
        """`count` states, and then every other combination of the given variables if they have few."""
        rng, seen = np.random.default_rng(1), set()
        hinted = {name: v.initial for name, v in self.graph.variables.items() if v.initial is not None}
        chain = self._completed({}, rng, self._forwards(rng, 1.0, None, hinted), sweeps=4)
        state: State | None
        for k in range(count):
            typical = k % 3 == 0
            if typical and chain is not None:
                state = chain = (self._completed({}, rng, chain) if k else None) or chain
            else:
                state = self._random(rng, (1.0, 3.0, 0.3, 2.0)[k % 4], chain if k % 3 == 1 else None)
                state = state or self._completed({}, rng)
            if state is not None:
                seen.add(tuple(state[name].tobytes() for name in given))
                yield Trial(state, typical)
        variables = [v for name in given if (v := self.graph.variables[name]).states < np.inf]
        if not variables or sum(v.size * np.log(v.states) for v in variables) > np.log(MOST_LISTED + 0.5):
            return
        for values in itertools.product(*map(_all_values, variables)):
            fixed = {v.name: value for v, value in zip(variables, values, strict=True)}
            state = {**(chain or {}), **fixed}
            if chain is None or not self.possible(state):
                state = self._completed(fixed, rng, tries=4)
            if state is not None and tuple(state[name].tobytes() for name in given) not in seen:
                yield Trial(state, False)

    def _random(self, rng: np.random.Generator, spread: float, near: State | None = None) -> State | None:
        state = self._forwards(rng, spread, near, {})
        return state if self.possible(state) else None

    def _forwards(self, rng: np.random.Generator, spread: float, near: State | None, fixed: State) -> State:
        """Each variable in turn, drawn again while it contradicts those before it."""
        state = dict(fixed)
        for name, variable in self.graph.variables.items():
            if name in fixed:
                continue
            terms = [t for t in self.graph.touching([name]) if t.expr.variables <= {*state, name}]
            for attempt in range(TRIES):
                x = _point(variable, rng, spread * (1 + attempt / 6), near[name] if near else 0.0)
                if attempt % 3 == 1 and variable.shape and variable.space == "real":
                    x = np.sort(x.reshape(variable.shape))[..., :: 1 if attempt % 2 else -1].reshape(-1)
                state[name] = variable.initial if attempt == TRIES - 1 and variable.initial is not None else x
                if np.isfinite(log_density(terms, state)):
                    break
        return state

    def _completed(
        self,
        fixed: State,
        rng: np.random.Generator,
        start: State | None = None,
        sweeps: int = 1,
        tries: int = 10,
    ) -> State | None:
        for _ in range(tries):
            state = start = start or self._forwards(rng, 1.0, None, fixed)
            for _ in range(sweeps):
                state = self._swept(state, fixed, rng)
            if found := next(filter(self.possible, (state, start)), None):
                return found
            start = None
        return None

    def _swept(self, start: State, fixed: State, rng: np.random.Generator) -> State:
        state, drawn = dict(start), set(fixed)
        for law in self.laws:
            if fixed.keys().isdisjoint(names := [v.name for v in law.variables]):
                drawn.update(names)
                new = _draw(law, state, rng)
                state |= {name: x for name, x in new.items() if np.isfinite(x).all()}
        for name, variable in self.graph.variables.items():
            if name not in drawn and variable.size == 1 and not variable.discrete:
                for _ in range(4):
                    state[name] = self._leap(variable, state, rng)
        return state

    def _leap(self, variable: Variable, state: State, rng: np.random.Generator) -> np.ndarray:
        """A move at any scale, chosen by probability, for a number that has no known conditional."""
        here, terms = state[variable.name], self.graph.touching([variable.name])
        most = max(4, LEAP_CELLS // (1 + sum(term.rows for term in terms)))
        steps = rng.permutation(_SCALES)[:most] * rng.uniform(0.7, 1.4)
        shrunk = [end + (here - end) / (1 + steps[steps > 1]) for end in (variable.lower, variable.upper)]
        x = np.unique(np.concatenate([here, here + steps, here - steps, *shrunk]))
        x = x[(variable.lower < x) & (x < variable.upper)]
        if len(x) < 2:
            return here
        mass = log_density(terms, {**state, variable.name: x[:, None]}) + np.log(np.gradient(x))
        return x[[(mass + rng.gumbel(size=len(x))).argmax()]] if np.isfinite(mass.max()) else here


def _point(
    variable: Variable, rng: np.random.Generator, spread: float, centre: np.ndarray | float
) -> np.ndarray:
    x = random_point(variable, rng, spread, centre)
    if variable.space != "definite":
        return x
    mixing = np.eye(variable.shape[-1]) + 0.3 * rng.uniform(
        -1, 1, variable.shape
    )  # so that it is not diagonal
    matrix = mixing @ x.reshape(variable.shape) @ mixing.swapaxes(-1, -2)
    return ((matrix + matrix.swapaxes(-1, -2)) / 2).reshape(-1)


def _all_values(variable: Variable) -> list[np.ndarray]:
    ends = zip(full(variable.lower, variable.size), full(variable.upper, variable.size), strict=True)
    return [np.array(values) for values in itertools.product(*[np.arange(a, b + 1) for a, b in ends])]


def _draw(law: Conditional, state: State, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Roughly a draw, kept out of the far tails."""
    if isinstance(law, Gaussian):
        factorisation, shift = law.factorised(state)
        x = factorisation.solve(shift) + np.sqrt(factorisation.variances()) * rng.normal(size=len(shift))
        return {name: x[span] for name, span in law.spans.items()}
    known = reference(law, state)
    if isinstance(known, Joint):
        x = known.draws(2, rng)[0]
    elif isinstance(known, Elementwise):
        x = known.quantile(rng.uniform(0.05, 0.5, (1, known.size)), rng.random((1, known.size)) < 0.5)[0]
    else:
        return {}
    # A vague prior's draw may underflow, and would make a useless state.
    fine = (np.abs(np.log10(np.abs(x))) < 30) | known.discrete
    return {
        law.variable.name: np.where(
            fine.all() if isinstance(known, Joint) else fine, x, state[law.variable.name]
        )
    }
