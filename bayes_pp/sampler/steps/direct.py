"""Draws from a known conditional: a conjugate family, a finite table, or a Gaussian block."""

import inspect
import math
from functools import cache
from typing import Any

import numpy as np

from bayes_pp.conjugacy.conditional import Conditional, Conjugate, Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.family import Family
from bayes_pp.expr.nodes import Const
from bayes_pp.expr.rows import take
from bayes_pp.native import random as draws
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import generated
from bayes_pp.native.linear import back_substitute
from bayes_pp.native.pointers import call, choose, unpack
from bayes_pp.native.positional import kernel
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.native.special import exp

FEW_STATES = 8

_EACH_EVENT = """def routine(args, j):
    rng, x, events, width, work, {names}, = unpack(args, 'GFnnF{kinds}')
    check = 0.0
    for i in range(events):
        {draw}
    return check
# {identity!r}"""


def draw_from(law: Conditional, program: Program) -> list[Routine]:
    if isinstance(law, Conjugate):
        return _conjugate(law, program)
    return _finite(law, program) if isinstance(law, Finite) else _gaussian(law, program)


@cache
def _family_source(family: Family) -> tuple[str, Any]:
    count = len(family.parameter_names)
    if family.event_ndim:
        parameters = ", ".join(f"shifted(p{k}, i * n{k})" for k in range(count))
        draw = f"check += 0 * draw(rng, shifted(x, i * width), width, work, {parameters})"
    else:
        draw = f"x[i] = value = draw(rng, {', '.join(f'p{k}[i]' for k in range(count))}); check += 0 * value"
    function = getattr(type(family).draw, "py_func", type(family).draw)
    names = ", ".join(f"p{k}, n{k}" for k in range(count))
    identity = family.name + inspect.getsource(inspect.getmodule(function) or function)
    return _EACH_EVENT.format(names=names, kinds="Fn" * count, draw=draw, identity=identity), primitive(
        function
    )


def _conjugate(law: Conjugate, program: Program) -> list[Routine]:
    variable, events = law.variable, law.family.events(law.variable)
    sizes = [math.prod(shape) for shape in law.family.parameter_shapes(variable)]
    update, places = program.columns(law.parameters, sizes)
    text, draw = _family_source(law.family)
    width = variable.size // events
    parameters = [item for place, size in zip(places, sizes, strict=True) for item in (place, size // events)]
    args = [program.rng, program.state[variable.name], events, width, Buffer(3 * width), *parameters]
    return [*update, generated(text, args, draw=draw)]


def _finite(law: Finite, program: Program) -> list[Routine]:
    n, states = law.variable.size, len(law.support)
    logits, cumulative = Buffer(n * states), Buffer(n * states)
    by_state = np.arange(n * states).reshape(n, states).T
    fixed = isinstance(law.logits, Const)
    if (
        states <= FEW_STATES and n > FEW_STATES and not fixed
    ):  # a loop for each state, with its parameters held
        update = program.store(
            [(logits.at(k * n), take(law.logits, rows), n) for k, rows in enumerate(by_state)]
        )
    else:
        update = program.store([(logits, take(law.logits, by_state), n * states)])
    update.append(_cumulate(logits, cumulative, Buffer(n), n, states))
    pick = _pick(
        program.rng, program.state[law.variable.name], cumulative, Buffer(n), n, states, int(law.support[0])
    )
    return [*(once(update) if fixed else update), pick]


def once(routines: list[Routine]) -> list[Routine]:
    """For work whose result never changes."""
    return [_once(routines, len(routines), Buffer(1, dtype=np.int64))]


@kernel
def _once(args: Any, j: int) -> float:
    routines, count, done = unpack(args, "InI")
    check = 0.0
    for k in range(0 if done[0] else count):
        check += call(routines[k], j)
    done[0] = 1
    return check


@kernel
def _cumulate(args: Any, _: int) -> float:
    """Running sums of the weights; state k of element i is at k × n + i."""
    logits, cumulative, top, n, states = unpack(args, "FFFnn")
    for i in range(n):
        top[i] = -math.inf
    for k in range(states):
        for i in range(n):
            top[i] = choose(logits[k * n + i] > top[i], logits[k * n + i], top[i])
    for k in range(states):
        for i in range(n):
            logits[k * n + i] -= top[i]
    for i in range(n * states):
        cumulative[i] = choose(logits[i] <= 0, exp(logits[i]), 0.0)
    for i in range(n, n * states):
        cumulative[i] += cumulative[i - n]
    return 0.0


@kernel
def _pick(args: Any, _: int) -> float:
    rng, x, cumulative, level, n, states, first = unpack(args, "GFFFnnn")
    possible = True
    for i in range(n):
        level[i] = draws.uniform(rng) * cumulative[(states - 1) * n + i]
        possible &= level[i] > 0
        x[i] = first
    if states <= FEW_STATES:
        for k in range(states - 1):
            for i in range(n):
                x[i] += choose(cumulative[k * n + i] < level[i], 1.0, 0.0)
    else:
        for i in range(n):
            low, high = 0, states - 1
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if cumulative[middle * n + i] < level[i] else (low, middle)
            x[i] += low
    return 0.0 if possible else math.nan


def _gaussian(law: Gaussian, program: Program) -> list[Routine]:
    solver, update = program.solver(law.pattern), [program.refresh(law.solution)]
    place, copies = program.state[law.variables[0].name], []
    if any(
        program.state[name] != place.buffer.at(place.offset + span.start) for name, span in law.spans.items()
    ):
        vector = program.temporary(law.pattern.size)  # as it shares variables with another block
        place = program.state[vector.name]
        parts = {name: np.arange(span.start, span.stop) for name, span in law.spans.items()}
        copies = program.store(
            [(program.state[name], take(vector, at), len(at)) for name, at in parts.items()]
        )
    draw = _add_noise(program.rng, place, solver.factors, solver.solution, solver.work, *solver.layout)
    return [*(update if law.parents else once(update)), draw, *copies]


@kernel
def _add_noise(args: Any, _: int) -> float:
    rng, x, factors, mean, work, n, count, m, pivots, starts, other, rest = unpack(args, "GFFFFnnnIIII")
    for p in range(count):
        x[pivots[p]] = draws.normal(rng) * math.sqrt(factors[pivots[p]])
    for i in range(m):
        work[i] = draws.normal(rng)
    back_substitute(factors, x, work, n, count, m, pivots, starts, other, rest)
    for i in range(n):
        x[i] += mean[i]
    return 0 * mean[n]
