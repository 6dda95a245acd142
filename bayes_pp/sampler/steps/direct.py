"""Draws from a known conditional. Each kind of conditional has one function here that compiles its draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, singledispatch
from typing import Any

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.conditionals.finite import Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.conditionals.linked import Linked
from bayes_pp.conjugacy.conditionals.stated import DRAWS, Stated
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import substitution
from bayes_pp.graph.factors import Variable
from bayes_pp.native import random
from bayes_pp.native.codegen.optimise import nanoseconds
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import Floats, RandomState, generated, kernel, once, sequence
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Argument, Buffer, Routine

from .elimination import draw_by_elimination
from .enumeration import draw_independently
from .step import NANOSECONDS_PER_DRAW, CompiledStep, Context, Step, nan_unless_finite

WORK_PER_ELEMENT = 3  # numbers of scratch space that the draw of a vector or matrix may use

_EACH_EVENT = """def routine(args, j):
    rng, x, events, width, work, {names}, = unpack(args, 'GFnnF{kinds}')
    check = 0.0
    for i in range(events):
        {draw}
    return check"""


@dataclass(frozen=True, eq=False)
class DirectDraw(Step):
    law: Conditional

    @classmethod
    def of(cls, law: Conditional, reason: str) -> "DirectDraw":
        return cls(law.variables, reason, law)

    @property
    def description(self) -> str:
        if isinstance(self.law, Stated):
            return "draw from its stated distribution"
        if self.law.independent:
            return "enumeration, all elements in one pass" if self.law.discrete else f"{self.law.name} draw"
        return "joint draw by elimination" if self.law.discrete else "joint normal draw"

    @property
    def exact(self) -> bool:
        return True

    def compile(self, context: Context) -> CompiledStep:
        prepare, draw = _compiled(self.law, context)
        if prepare and not self.law.parents:
            prepare = [once(prepare)]
        cost = NANOSECONDS_PER_DRAW * self.law.size + sum(map(nanoseconds, _formulas(self.law)))
        return CompiledStep(context.metered(sequence([*prepare, draw]), cost))


def _formulas(law: Conditional) -> Sequence[Expr]:
    """What must be worked out anew for each draw of a continuous block."""
    if not law.parents:
        return []
    if isinstance(law, Gaussian):
        return [law.solution]
    return law.parameters if isinstance(law, Conjugate | Stated) else []


@singledispatch
def _compiled(law: Conditional, context: Context) -> tuple[list[Routine], Routine]:
    """The routines that work out the law's parameters, and the one that then draws."""
    raise NotImplementedError(f"{type(law).__name__} has no compiled draw")


_compiled.register(Finite, draw_independently)
_compiled.register(Linked, draw_by_elimination)


@_compiled.register
def _conjugate(law: Conjugate, context: Context) -> tuple[list[Routine], Routine]:
    family, variable = law.family, law.variable
    sizes = [math.prod(shape) for shape in family.parameter_shapes(variable)]
    events = family.events(variable) if family.event_ndim else None
    return _draw_of_each(context.program, variable, type(family).draw, law.parameters, sizes, events)


@_compiled.register
def _stated(law: Stated, context: Context) -> tuple[list[Routine], Routine]:
    sizes = [law.size] * len(law.parameters)
    return _draw_of_each(context.program, law.variables[0], DRAWS[law.law], law.parameters, sizes)


def _draw_of_each(
    program: Program,
    variable: Variable,
    draw: Callable[..., float],
    parameters: Sequence[Expr],
    sizes: Sequence[int],
    events: int | None = None,
) -> tuple[list[Routine], Routine]:
    """The routines that work out the parameters, and a loop over the elements, or over so many `events`."""
    count = events or variable.size
    width = variable.size // count
    prepare, places = program.columns(parameters, sizes)
    arguments: list[Argument] = [program.rng, program.state[variable.name], count, width]
    arguments.append(Buffer(WORK_PER_ELEMENT * width))
    for place, size in zip(places, sizes, strict=True):
        arguments += [place, size // count]
    text = _loop_source(len(parameters), by_event=events is not None)
    return prepare, generated(text, arguments, draw=_primitive_of(draw), nan_unless_finite=nan_unless_finite)


def _loop_source(parameter_count: int, by_event: bool) -> str:
    numbers = range(parameter_count)
    if by_event:
        parameters = ", ".join(f"shifted(p{k}, i * n{k})" for k in numbers)
        draw = f"check += nan_unless_finite(draw(rng, shifted(x, i * width), width, work, {parameters}))"
    else:
        parameters = ", ".join(f"p{k}[i]" for k in numbers)
        draw = f"x[i] = value = draw(rng, {parameters}); check += nan_unless_finite(value)"
    names = ", ".join(f"p{k}, n{k}" for k in numbers)
    return _EACH_EVENT.format(names=names, kinds="Fn" * parameter_count, draw=draw)


@cache
def _primitive_of(draw: Callable[..., float]) -> Any:
    return primitive(getattr(draw, "py_func", draw))


@_compiled.register
def _gaussian(law: Gaussian, context: Context) -> tuple[list[Routine], Routine]:
    program = context.program
    solver = program.solver(law.pattern)
    # With the same formulas as the collapsed density had, the solver finds its factors already made.
    write = substitution({name: transform.value for name, transform in context.transforms.items()})
    precision = Store(solver.given, write(law.precision), law.pattern.length)
    shift = Store(solver.given.at(law.pattern.length), write(law.shift), law.size)
    noise = Buffer(law.size)
    draw = [
        _standard_normals(rng=program.rng, z=noise, n=law.size),
        solver.colouring(noise, program.values, program.positions(law.names)),
    ]
    return [*program.store([precision, shift]), solver.solve], sequence(draw)


@kernel
def _standard_normals(_: int, rng: RandomState, z: Floats, n: int) -> float:
    for i in range(n):
        z[i] = random.normal(rng)
    return 0.0
