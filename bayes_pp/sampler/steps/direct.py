"""Draws from a known conditional. Each kind of conditional has one function here that compiles its draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, singledispatch
from typing import Any

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.conditionals.finite import Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.conditionals.linked import Linked
from bayes_pp.conjugacy.family import Family
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import substitution
from bayes_pp.native import random
from bayes_pp.native.codegen.optimise import nanoseconds
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import Floats, RandomState, generated, kernel, once, sequence
from bayes_pp.native.program import Store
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
    return law.parameters if isinstance(law, Conjugate) else []


@singledispatch
def _compiled(law: Conditional, context: Context) -> tuple[list[Routine], Routine]:
    """The routines that work out the law's parameters, and the one that then draws."""
    raise NotImplementedError(f"{type(law).__name__} has no compiled draw")


_compiled.register(Finite, draw_independently)
_compiled.register(Linked, draw_by_elimination)


@_compiled.register
def _conjugate(law: Conjugate, context: Context) -> tuple[list[Routine], Routine]:
    program = context.program
    variable = law.variable
    events = law.family.events(variable)
    width = variable.size // events
    sizes = [math.prod(shape) for shape in law.family.parameter_shapes(variable)]
    prepare, places = program.columns(law.parameters, sizes)
    arguments: list[Argument] = [program.rng, program.state[variable.name], events, width]
    arguments.append(Buffer(WORK_PER_ELEMENT * width))
    for place, size in zip(places, sizes, strict=True):
        arguments += [place, size // events]
    text, draw = _family_source(law.family)
    return prepare, generated(text, arguments, draw=draw, nan_unless_finite=nan_unless_finite)


@cache
def _family_source(family: Family) -> tuple[str, Any]:
    """A loop over the family's own draw, whose number of parameters varies from family to family."""
    numbers = range(len(family.parameter_names))
    if family.event_ndim:
        parameters = ", ".join(f"shifted(p{k}, i * n{k})" for k in numbers)
        draw = f"check += nan_unless_finite(draw(rng, shifted(x, i * width), width, work, {parameters}))"
    else:
        parameters = ", ".join(f"p{k}[i]" for k in numbers)
        draw = f"x[i] = value = draw(rng, {parameters}); check += nan_unless_finite(value)"
    names = ", ".join(f"p{k}, n{k}" for k in numbers)
    text = _EACH_EVENT.format(names=names, kinds="Fn" * len(numbers), draw=draw)
    return text, primitive(getattr(type(family).draw, "py_func", type(family).draw))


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
