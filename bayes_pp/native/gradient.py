"""A target's log-density and its gradient, compiled from one tape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.algebra import is_op
from bayes_pp.graph.factors import Variable, normalising_terms
from bayes_pp.graph.terms import Term, total
from bayes_pp.native.codegen.tape import Tape

from .kernel import sequence
from .program import Program, Store
from .routine import Buffer, Routine


class CompiledGradient(NamedTuple):
    """`prepare` must run whenever other variables than the moving ones have changed."""

    prepare: list[Routine]
    density: Routine
    gradient: Routine


class Differentiated:
    """The sum of some terms. Raises NoDerivative if its gradient in the moving variables cannot be had.

    Attributes:
        walls: whether it has requirements, so that −∞ need not mean that a trajectory diverged.
        scales: the places, among the moving elements, of those in the normaliser of another's prior.
    """

    def __init__(self, terms: Sequence[Term], moving: Sequence[Variable]) -> None:
        log_density = total(terms)
        self.moving = moving
        self.walls = any(is_op(node, "require") for node in log_density.walk())
        normalisers = normalising_terms(terms, [variable.name for variable in moving])
        is_scale = [any(variable.name in t.expr.variables for t in normalisers) for variable in moving]
        self.scales = np.flatnonzero(np.repeat(is_scale, [variable.size for variable in moving]))
        self.tape = Tape(variable.name for variable in moving)
        self._value = self.tape.record(log_density)
        self._gradient = self.tape.gradient(log_density, [variable.unknown for variable in moving])

    def compile(self, program: Program, gradient: Buffer, also: Sequence[Store] = ()) -> CompiledGradient:
        """The gradient is laid out as the moving variables are. `prepare` makes the `also` stores too."""
        extras = [store._replace(expr=self.tape.record(store.expr)) for store in also]
        stores = []
        offset = 0
        for variable, expr in zip(self.moving, self._gradient, strict=True):
            stores.append(Store(gradient.at(offset), expr, variable.size))
            offset += variable.size
        jobs = [[self._value], self._gradient, [store.expr for store in extras]]
        prepare, (for_value, for_gradient, _) = program.loops(self.tape, jobs)
        return CompiledGradient(
            [*prepare, *program.copying(extras)],
            sequence([*for_value, program.reading(self._value)]),
            sequence([*for_gradient, *program.copying(stores)]),
        )
