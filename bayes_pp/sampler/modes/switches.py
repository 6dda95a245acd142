"""Move a finite variable together with the latent variables whose location or scale it switches.

Given its children, such a parent is all but certain, so updates of one given the other never change it. Here
each child keeps its place in its prior, in standard deviations from the mean, while the parent changes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_pp.expr.algebra import add
from bayes_pp.expr.incidence import dependencies
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full, group_sum, take
from bayes_pp.expr.tensors import Array, apply, tensor
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.terms import Term, total
from bayes_pp.native import random
from bayes_pp.native.codegen.optimise import nanoseconds
from bayes_pp.native.kernel import Callee, Callees, Floats, Integers, RandomState, kernel, sequence
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Store
from bayes_pp.native.routine import Buffer
from bayes_pp.sampler.steps.step import CompiledStep, Context, Step

ROUNDING_VARIANCE = 1 / 12  # an integer is moved as a real number that is spread over its unit interval
MOST_SHARED = 4  # parents for each row; with more, it is cheaper to compute the whole density for each move
NANOSECONDS_PER_SWEEP = 200_000  # beyond this, a sweep visits only some of the parents
FEWEST_MOVES = 4


def _count(mean: Array, variance: Array) -> tuple[Array, Array]:
    return mean, (tensor(variance) + ROUNDING_VARIANCE) ** 0.5


# The location and scale of a law, from its parameters in order. They need only be roughly right.
PLACES: dict[str, Callable[..., tuple[Array, Array]]] = {
    "normal": lambda mu, sigma: (mu, sigma),
    "halfnormal": lambda mu, sigma: (mu, sigma),
    "cauchy": lambda mu, scale: (mu, scale),
    "laplace": lambda mu, scale: (mu, scale),
    "t": lambda _, mu, sigma: (mu, sigma),
    "uniform": lambda lower, upper: (lower, upper - lower),
    "lognormal": lambda mu, sigma: (apply("exp", mu), apply("exp", mu) * sigma),
    "exponential": lambda scale: (0.0, scale),
    "halfcauchy": lambda scale: (0.0, scale),
    "gamma": lambda shape, scale: (shape * scale, shape**0.5 * scale),
    "invgamma": lambda shape, scale: (scale / shape, scale / shape**1.5),
    "beta": lambda a, b: (a / (a + b), (a * b / (a + b + 1)) ** 0.5 / (a + b)),
    "poisson": lambda mu: _count(mu, mu),
    "binomial": lambda n, p: _count(n * p, n * p * (1 - p)),
    "geometric": lambda p: _count(1 / p, (1 - p) / p**2),
    "negative_binomial": lambda n, p: _count(n * (1 - p) / p, n * (1 - p) / p**2),
    "discrete_uniform": lambda lower, upper: (lower - 0.5, upper - lower + 1),
}


class Child(NamedTuple):
    variable: Variable
    location: Expr
    scale: Expr


def switched_by(parent: Variable, graph: Graph) -> list[Child]:
    """The latent variables whose location or scale depends on the parent, in the model's order."""
    children = []
    for name, variable in graph.variables.items():
        factor = graph.factors.get(name)
        if factor is None or factor.law not in PLACES or variable.transform is not None:
            continue
        if not any(parent.name in parameter.expr.variables for parameter in factor.parameters.values()):
            continue
        places = PLACES[factor.law](*factor.parameters.values())
        location, scale = (tensor(x).broadcast_to(variable.shape).expr for x in places)
        if location.variables | scale.variables <= graph.variables.keys():
            children.append(Child(variable, location, scale))
    return children


@dataclass(frozen=True, eq=False)
class Switches(Step):
    """`variables` is the parent alone, since the children need steps of their own as well."""

    children: tuple[Child, ...]
    terms: tuple[Term, ...]

    description = "switches that carry their children along"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        [parent] = self.variables
        carried = [child.variable for child in self.children]
        moving = [parent.name, *[v.name for v in carried]]
        owned = [
            _incidence(child.location + child.scale * child.scale, child.variable.size, parent)
            for child in self.children
        ]
        by_parent = sparse.vstack(owned).T.tocsr().sorted_indices()
        local, share = self._local_density(owned)
        prepared = [program.function(local, moving)]
        prepared += [
            program.function(x, moving) for child in self.children for x in (child.location, child.scale)
        ]
        affordable = int(NANOSECONDS_PER_SWEEP / (2 * share * nanoseconds(local)))
        move = _move(
            rng=program.rng,
            density=prepared[0].routine,
            places=[each.routine for each in prepared[1:]],
            values=program.values,
            positions=program.positions(moving),
            lower=np.concatenate([full(v.lower, v.size) for v in (parent, *carried)]),
            upper=np.concatenate([full(v.upper, v.size) for v in (parent, *carried)]),
            n=parent.size,
            moves=min(max(affordable, FEWEST_MOVES), max(parent.size, FEWEST_MOVES)),
            starts=by_parent.indptr.astype(np.int64),
            elements=by_parent.indices.astype(np.int64),
            child_of=np.concatenate([np.full(v.size, k) for k, v in enumerate(carried)]),
            row_of=np.concatenate([np.arange(v.size) for v in carried]),
            integer=np.array([v.discrete for v in carried], dtype=np.int64),
            before=Buffer(by_parent.shape[1]),
            standard=Buffer(by_parent.shape[1]),
        )
        # Another step may hold a child in free coordinates, which must follow its value.
        transforms = [context.transforms[v.name] for v in carried if v.name in context.transforms]
        follow = [Store(program.state[c.coordinates.name], c.inverse, c.coordinates.size) for c in transforms]
        prepare = [routine for each in prepared for routine in each.prepare]
        return CompiledStep(sequence([*prepare, move, *program.store(follow)]))

    def _local_density(self, owned: Sequence[sparse.csr_array]) -> tuple[Expr, float]:
        """For each parent, the sum of the rows that its move changes; and the share of the work for one."""
        [parent] = self.variables
        sums = []
        for term in self.terms:
            reach = _incidence(term.expr, term.rows, parent)
            for child, parents in zip(self.children, owned, strict=True):
                reach = reach + _incidence(term.expr, term.rows, child.variable) @ parents
            row, element = reach.nonzero()
            if parent.size == 1 or len(row) > MOST_SHARED * max(term.rows, parent.size):
                return total(self.terms), 1.0
            sums.append(group_sum(term.weight[row] * take(term.expr, row), element, len(row), parent.size))
        return add(*sums), 1 / parent.size


def _incidence(expr: Expr, rows: int, variable: Variable) -> sparse.csr_array:
    row, element = dependencies(expr, rows, variable.name, variable.size)
    return sparse.csr_array((np.ones(len(row)), (row, element)), shape=(rows, variable.size))


@kernel
def _move(
    _: int,
    rng: RandomState,
    density: Callee,
    places: Callees,
    values: Floats,
    positions: Integers,
    lower: Floats,
    upper: Floats,
    n: int,
    moves: int,
    starts: Integers,
    elements: Integers,
    child_of: Integers,
    row_of: Integers,
    integer: Integers,
    before: Floats,
    standard: Floats,
) -> float:
    """The n parents come first in `positions` and the bounds. `places` has two routines for each child."""
    first = int(n * random.uniform(rng))
    for move in range(moves):
        j = (first + move) % n
        log_ratio = -call(density, j)
        for entry in range(starts[j], starts[j + 1]):
            e = elements[entry]
            before[e] = values[positions[n + e]]
            real = before[e] + (random.uniform(rng) - 0.5 if integer[child_of[e]] else 0.0)
            scale = call(places[2 * child_of[e] + 1], row_of[e])
            standard[e] = (real - call(places[2 * child_of[e]], row_of[e])) / scale
            log_ratio -= math.log(scale)

        old = values[positions[j]]
        values[positions[j]] = lower[j] + int((upper[j] - lower[j] + 1) * random.uniform(rng))
        inside = values[positions[j]] != old
        for entry in range(starts[j], starts[j + 1]):
            e = elements[entry]
            if inside:
                scale = call(places[2 * child_of[e] + 1], row_of[e])
                new = call(places[2 * child_of[e]], row_of[e]) + scale * standard[e]
                values[positions[n + e]] = np.rint(new) if integer[child_of[e]] else new
                inside = lower[n + e] <= values[positions[n + e]] <= upper[n + e]
                log_ratio += math.log(scale)

        if not (inside and math.log(random.uniform(rng)) < log_ratio + call(density, j) < math.inf):
            values[positions[j]] = old
            for entry in range(starts[j], starts[j + 1]):
                values[positions[n + elements[entry]]] = before[elements[entry]]
    return 0.0
