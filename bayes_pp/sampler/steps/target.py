"""The density that a step explores: that of its variables given the others, in free coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from bayes_pp.expr.algebra import add
from bayes_pp.expr.incidence import dependencies
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import group_sum, take
from bayes_pp.graph.coordinates.transforms import in_coordinates
from bayes_pp.graph.factors import Graph, Transform, Variable
from bayes_pp.graph.terms import Term, total
from bayes_pp.native.kernel import sequence
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Routine

from .step import Step


@dataclass(frozen=True, eq=False)
class Target:
    """`moving` has one entry for each of `variables`: its coordinates if it has a transform, or else itself.

    `rest` holds the terms of the graph that do not read them.
    """

    variables: tuple[Variable, ...]
    moving: tuple[Variable, ...]
    transforms: dict[str, Transform]
    terms: tuple[Term, ...]
    rest: tuple[Term, ...] = ()

    @classmethod
    def of(cls, graph: Graph, variables: Sequence[Variable]) -> Target:
        names = [variable.name for variable in variables]
        free, transforms = in_coordinates(
            replace(graph, terms=tuple(graph.touching(names)), outputs={}), names
        )
        moving = tuple(transforms[v.name].coordinates if v.name in transforms else v for v in variables)
        own = {variable.name for variable in moving}
        others = [term for term in graph.terms if term.expr.variables.isdisjoint(names)]
        rest = (*others, *[term for term in free.terms if own.isdisjoint(term.expr.variables)])
        return cls(tuple(variables), moving, transforms, tuple(free.touching(own)), rest)

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.moving]

    @property
    def size(self) -> int:
        return sum(variable.size for variable in self.moving)

    @cached_property
    def log_density(self) -> Expr:
        return total(self.terms)

    @property
    def given(self) -> list[str]:
        """The other variables that the density reads."""
        return sorted(self.log_density.variables.difference(self.names))

    def of_graph(self, value: Expr) -> Expr:
        """The graph's log-density, from the `value` of this one."""
        jacobians = [term for transform in self.transforms.values() for term in transform.log_jacobian]
        return value - total(jacobians) + total(self.rest)

    def by_element(self) -> Expr:
        """For each element of a single variable, the sum of the rows that it touches."""
        [variable] = self.moving
        sums = []
        for term in self.terms:
            row, element = dependencies(term.expr, term.rows, variable.name, variable.size)
            sums.append(group_sum(term.weight[row] * take(term.expr, row), element, len(row), variable.size))
        return add(*sums)

    def around(self, program: Program, prepare: Sequence[Routine], move: Routine) -> Routine:
        """Prepare, move the coordinates, and then bring the variables themselves up to date."""
        transformed = [variable for variable in self.variables if variable.name in self.transforms]
        stores = [Store(program.state[v.name], self.transforms[v.name].value, v.size) for v in transformed]
        return sequence([*prepare, move, *program.store(stores)])


@dataclass(frozen=True, eq=False)
class TargetStep(Step):
    """A step that needs only its target's density, in whatever coordinates the target has."""

    target: Target

    @classmethod
    def of(cls, graph: Graph, variables: Sequence[Variable], reason: str) -> Self:
        return cls(tuple(variables), reason, Target.of(graph, variables))

    @property
    def transforms(self) -> dict[str, Transform]:
        return self.target.transforms
