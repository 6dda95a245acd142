"""Finite variables whose elements are linked: all at once where elimination is cheap, else one at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.conjugacy import elimination
from bayes_pp.conjugacy.conditionals.tables import Tables, bound_terms, tabulate
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import full
from bayes_pp.graph.factors import Term, Variable
from bayes_pp.native import random as draws
from bayes_pp.native.jit import primitive
from bayes_pp.native.pointers import call, choose, shifted, unpack
from bayes_pp.native.positional import kernel
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine

from .direct import once

SWAPS_PER_SWEEP = 20


@dataclass(frozen=True, eq=False)
class Linked:
    """Tables over the elements of finite variables, and an order in which to sum those out."""

    variables: tuple[Variable, ...]
    tables: list[Tables]
    order: list[int]

    @property
    def parents(self) -> frozenset[str]:
        return frozenset().union(*[tables.values.variables for tables in self.tables])

    @property
    def states(self) -> np.ndarray:
        return _states(self.variables)


def _states(variables: Sequence[Variable]) -> np.ndarray:
    return np.repeat([int(v.states) for v in variables], [v.size for v in variables])


def link(variables: Sequence[Variable], terms: list[Term], most_cells: int) -> Linked:
    """Raises Declined or a TooLarge if a joint draw would cost more than that many cells."""
    terms = terms + [term for variable in variables for term in bound_terms(variable)]
    tables = [tables for term in terms for tables in tabulate(term, variables, most_cells)]
    scopes = [scope for group in tables for scope in group.scope.tolist()]
    order = elimination.plan(scopes, dict(enumerate(_states(variables).tolist())), limit=most_cells).order
    return Linked(tuple(variables), tables, order)


def draw_linked(law: Linked, program: Program) -> list[Routine]:
    """Sum the elements out one by one, then draw them in reverse (forward filtering, backward sampling).

    An element's bucket is a table over it and its neighbours, with the element's own axis last.
    """
    states, rank = law.states.tolist(), {element: place for place, element in enumerate(law.order)}
    waiting: list[list[tuple[int, list[int]]]] = [[] for _ in law.order]
    known, end = [], 0

    def file(offset: int, scope: list[int]) -> None:
        if scope:
            waiting[min(map(rank.__getitem__, scope))].append((offset, scope))

    for group in law.tables:
        cells = math.prod(group.shape)
        known.append((end, group.values, cells * len(group.scope)))
        for scope in group.scope.tolist():
            file(end, scope)
            end += cells
    buckets, neighbours, inputs, strides = [], list[int](), list[int](), list[int]()
    total = 0
    for element, tables in zip(law.order, waiting, strict=True):
        others = sorted({e for _, scope in tables for e in scope} - {element})
        rows = math.prod(states[e] for e in others)
        buckets.append(
            (element, rows, len(neighbours), len(others), len(inputs), len(tables), len(strides), end, total)
        )
        for offset, scope in tables:
            step = {e: math.prod(states[later] for later in scope[k + 1 :]) for k, e in enumerate(scope)}
            inputs.append(offset)
            strides += [step.get(e, 0) for e in (*others, element)]
        neighbours += others
        file(end, others)
        end, total = end + rows, total + rows * states[element]

    values, cumulative = Buffer(end), Buffer(total)
    layout = [np.array(part, dtype=np.int64) for part in (buckets, neighbours, states)]
    wiring = [np.array(part, dtype=np.int64) for part in (inputs, strides)]
    position = Buffer(max(map(len, waiting)) + max(bucket[3] for bucket in buckets) + 1, dtype=np.int64)
    update = [
        routine
        for offset, expr, rows in known
        for routine in program.store([(values.at(offset), expr, rows)])
    ]
    update.append(_sum_out(values, cumulative, position, len(buckets), *layout, *wiring))
    lowest = np.repeat([v.lower.min() for v in law.variables], [v.size for v in law.variables])
    draw = _draw_back(
        program.rng, program.state[law.variables[0].name], cumulative, lowest, len(buckets), *layout
    )
    return [*(once(update) if all(isinstance(expr, Const) for _, expr, _ in known) else update), draw]


@primitive
def _cumulate(weights: Any, count: int) -> float:
    """Turn log-weights into running sums of weights; gives the log of their true total."""
    top, total = -math.inf, 0.0
    for k in range(count):
        top = choose(weights[k] > top, weights[k], top)
    for k in range(count):
        total += math.exp(weights[k] - top) if weights[k] > -math.inf else 0.0
        weights[k] = total
    return top + math.log(total)


@primitive
def _pick(rng: Any, cumulative: Any, count: int) -> float:
    level = draws.uniform(rng) * cumulative[count - 1]
    k = 0
    while k < count - 1 and cumulative[k] < level:
        k += 1
    return k if level > 0 else math.nan


@kernel
def _sum_out(args: Any, _: int) -> float:
    values, cumulative, position, count, buckets, neighbours, states, inputs, strides = unpack(
        args, "FFInIIIII"
    )
    for b in range(count):
        element, rows, near, degree, first, tables, steps, message, own = unpack(
            shifted(buckets, 9 * b), "nnnnnnnnn"
        )
        width, digits = states[element], shifted(position, tables)
        for t in range(tables):
            position[t] = inputs[first + t]
        for a in range(degree):
            digits[a] = 0
        for row in range(rows):
            weights = shifted(cumulative, own + row * width)
            for k in range(width):
                weights[k] = 0.0
                for t in range(tables):
                    weights[k] += values[position[t] + k * strides[steps + t * (degree + 1) + degree]]
            values[message + row] = _cumulate(weights, width)
            for a in range(degree - 1, -1, -1):  # count on through the neighbours' states
                move = 1 if digits[a] + 1 < states[neighbours[near + a]] else -digits[a]
                digits[a] += move
                for t in range(tables):
                    position[t] += move * strides[steps + t * (degree + 1) + a]
                if move == 1:
                    break
    return 0.0


@kernel
def _draw_back(args: Any, _: int) -> float:
    rng, x, cumulative, lowest, count, buckets, neighbours, states = unpack(args, "GFFFnIII")
    for b in range(count - 1, -1, -1):
        element, _, near, degree, _, _, _, _, own = unpack(shifted(buckets, 9 * b), "nnnnnnnnn")
        row = 0
        for a in range(near, near + degree):
            row = row * states[neighbours[a]] + int(x[neighbours[a]] - lowest[neighbours[a]])
        k = _pick(rng, shifted(cumulative, own + row * states[element]), states[element])
        if k != k:
            return k
        x[element] = lowest[element] + k
    return 0.0


def enumerate_each(variable: Variable, local: Expr, program: Program) -> list[Routine]:
    prepare, density = program.function(local, [variable.name])
    bounds = [full(bound, variable.size) for bound in (variable.lower, variable.upper)]
    place, weights = program.state[variable.name], Buffer(int(variable.states))
    return [*prepare, _enumerate_each(program.rng, density, place, weights, *bounds, variable.size)]


@kernel
def _enumerate_each(args: Any, _: int) -> float:
    rng, density, x, weights, lower, upper, n = unpack(args, "GRFFFFn")
    for j in range(n):
        count = int(upper[j] - lower[j]) + 1
        for k in range(count):
            x[j] = lower[j] + k
            weights[k] = call(density, j)
        _cumulate(weights, count)
        chosen = _pick(rng, weights, count)
        if chosen != chosen:
            return chosen
        x[j] = lower[j] + chosen
    return 0.0


def trade_pairs(variables: Sequence[Variable], log_density: Expr, program: Program) -> list[Routine]:
    """Metropolis moves on two integers at once, which cross constraints that freeze each one alone."""
    prepare, density = program.function(log_density, [v.name for v in variables])
    lower = np.concatenate([full(v.lower, v.size) for v in variables])
    upper = np.concatenate([full(v.upper, v.size) for v in variables])
    return [
        *prepare,
        _trade_pairs(program.rng, density, program.state[variables[0].name], lower, upper, len(lower)),
    ]


@kernel
def _trade_pairs(args: Any, _: int) -> float:
    rng, density, x, lower, upper, n = unpack(args, "GRFFFn")
    now = call(density, 0)
    for _ in range(SWAPS_PER_SWEEP):
        i = int(n * draws.uniform(rng))
        k = (i + 1 + int((n - 1) * draws.uniform(rng))) % n
        a, b, kind = x[i], x[k], int(4 * draws.uniform(rng))
        # Swap them, pass one from the second to the first, raise both or lower both: a symmetric proposal.
        x[i] = b if kind == 0 else a - 1 if kind == 3 else a + 1
        x[k] = a if kind == 0 else b + 1 if kind == 2 else b - 1
        inside = lower[i] <= x[i] <= upper[i] and lower[k] <= x[k] <= upper[k]
        new = call(density, 0) if inside else -math.inf
        if math.log(draws.uniform(rng)) < new - now < math.inf:
            now = new
        else:
            x[i], x[k] = a, b
    return 0.0
