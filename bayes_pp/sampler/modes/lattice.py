"""Moves of several integers that keep every sum of them which the model reads, such as a table's margins."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.native import random
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel, sequence
from bayes_pp.native.pointers import call
from bayes_pp.posterior.modes.structure import is_affine_in
from bayes_pp.posterior.surface import split
from bayes_pp.sampler.steps.step import CompiledStep, Context, nan_unless_finite
from bayes_pp.sampler.steps.target import TargetStep

MOST_ELEMENTS = 400
MOST_SUMS = 2000
BASES = 20  # of the null space, each from its own random choice of dependent elements
ROUNDING = 1e-8
MOVES_PER_DIMENSION = 3
MOST_MOVES = 200  # in a sweep
LONGEST_STRIDE = 64  # strides are powers of two, each half as likely as the last


def conserving_moves(graph: Graph, group: Sequence[Variable]) -> np.ndarray:
    """Rows of whole numbers that can be added to the variables without changing any of their sums."""
    size = sum(variable.size for variable in group)
    none = np.zeros((0, size))
    if not 1 < size <= MOST_ELEMENTS:
        return none
    names = frozenset(variable.name for variable in group)
    nodes = {node for term in graph.touching(names) for node in _affine_parts(term.expr, names)}
    if not nodes or sum(node.size for node in nodes) > MOST_SUMS + 10 * size:
        return none
    value = Evaluator(split(np.vstack([np.zeros(size), np.eye(size)]), group))
    at_units = np.hstack([value(node) for node in sorted(nodes, key=repr)])
    coefficients = (at_units[1:] - at_units[0]).T
    sums = coefficients[np.count_nonzero(coefficients, axis=1) > 1]
    if not len(sums) or not np.isfinite(sums).all() or (rank := np.linalg.matrix_rank(sums)) == size:
        return none

    rng = np.random.default_rng(0)
    moves = []
    for _ in range(BASES):
        order = linalg.qr(sums * rng.uniform(0.1, 1, size), mode="r", pivoting=True)[1]
        dependent, free = order[:rank], order[rank:]
        basis = np.zeros((size - rank, size))
        basis[:, free] = np.eye(size - rank)
        basis[:, dependent] = -np.linalg.lstsq(sums[:, dependent], sums[:, free])[0].T
        whole = (np.abs(basis - basis.round()) < ROUNDING).all(axis=1)
        moves.append(basis[whole & (np.count_nonzero(basis.round(), axis=1) > 1)].round())
    return np.unique(np.concatenate(moves), axis=0)


def _affine_parts(expr: Expr, names: frozenset[str]) -> Iterator[Expr]:
    """The largest subexpressions that are affine in these variables and read no others."""
    seen = set()
    pending = [expr]
    while pending:
        node = pending.pop()
        if node in seen or names.isdisjoint(node.variables):
            continue
        seen.add(node)
        if node.variables <= names and is_affine_in(node, names):
            yield node
        else:
            pending += node.children


@dataclass(frozen=True, eq=False)
class LatticeMoves(TargetStep):
    moves: np.ndarray

    description = "Metropolis moves that keep its sums"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        prepare, density = program.function(self.target.log_density, self.names)
        moves = sparse.csr_array(self.moves)
        move = _move(
            rng=program.rng,
            density=density,
            values=program.values,
            positions=program.positions(self.names)[moves.indices],
            lower=np.concatenate([full(v.lower, v.size) for v in self.variables])[moves.indices],
            upper=np.concatenate([full(v.upper, v.size) for v in self.variables])[moves.indices],
            changes=moves.data,
            starts=moves.indptr.astype(np.int64),
            count=len(self.moves),
            attempts=min(MOVES_PER_DIMENSION * self.target.size, MOST_MOVES),
        )
        return CompiledStep(sequence([*prepare, move]))


@kernel
def _move(
    _: int,
    rng: RandomState,
    density: Callee,
    values: Floats,
    positions: Integers,
    lower: Floats,
    upper: Floats,
    changes: Floats,
    starts: Integers,
    count: int,
    attempts: int,
) -> float:
    """Move m changes `values[positions[e]]` by `changes[e]`, for e from `starts[m]` to `starts[m + 1]`."""
    current = call(density, 0)
    for _ in range(attempts):
        m = int(count * random.uniform(rng))
        stride = 1.0 if random.uniform(rng) < 0.5 else -1.0
        while abs(stride) < LONGEST_STRIDE and random.uniform(rng) < 0.5:
            stride *= 2
        inside = True
        for e in range(starts[m], starts[m + 1]):
            values[positions[e]] += stride * changes[e]
            inside &= lower[e] <= values[positions[e]] <= upper[e]
        proposed = call(density, 0) if inside else -math.inf
        if math.log(random.uniform(rng)) < proposed - current < math.inf:
            current = proposed
        else:
            for e in range(starts[m], starts[m + 1]):
                values[positions[e]] -= stride * changes[e]
    return nan_unless_finite(current)
