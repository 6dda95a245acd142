"""A whole model's posterior: the marginal of any output, by the first way that works, and draws."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayes_pp.conjugacy.elements import Moments
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.nodes import Const, Expr, Ref
from bayes_pp.expr.rows import full, partition, substitution, take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Factor, Graph
from bayes_pp.posterior.functions.outer import Outer
from bayes_pp.posterior.functions.transformed import transformed
from bayes_pp.posterior.marginals.averages import AveragedLaws
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.marginals.composed import SideBySide
from bayes_pp.posterior.marginals.given import Given
from bayes_pp.posterior.marginals.tabulated import Tabulated

from .errors import ImproperPosterior, NoExactPosterior, TooMuchWork
from .forward import can_go_forward, draw_forward, forward_marginal
from .parts import Names, Parts
from .solution import Solution
from .splitting import split_up
from .surface import is_rough

METHODS = ("closed form", "enumeration", "quadrature")  # from the most exact to the least
MOST_SOLVED_SINGLY = 50  # elements of a Deterministic, each of which then takes a grid of its own


class Joint:
    """Finds marginals and joint draws.

    The `leaves` are childless variables, which are left out and then drawn or predicted from the rest.
    """

    def __init__(self, graph: Graph, leaves: Collection[str] = ()) -> None:
        self._whole = graph
        self._leaves = [graph.factors[name] for name in leaves]
        self.parts = Parts(graph.without(leaves))
        self.graph = self.parts.graph
        self._variables = {**graph.variables, **self.graph.variables}
        self.marginals: dict[str, Marginal] = {}
        for name in graph.variables:
            self.marginals[name] = self.forward(graph.factors[name]) if name in leaves else self.output(name)

    @classmethod
    def of(cls, graph: Graph) -> Joint:
        leaves = _leaves(graph)
        try:
            return cls(graph, leaves)
        except (TooMuchWork, ImproperPosterior):
            raise
        except NoExactPosterior:
            if leaves:  # one of them may have no predictive law, and yet fit in the remainder
                with suppress(NoExactPosterior):
                    return cls(graph)
            raise

    @property
    def method(self) -> str:
        methods = [solution.method for solution in self.parts.solutions.values()]
        methods += ["quadrature" for marginal in self.marginals.values() if marginal.error]
        return max(methods, key=METHODS.index, default=METHODS[0])

    def output(self, name: str) -> Marginal:
        """The marginal of a free variable or a Deterministic."""
        with self._explaining(name, "marginal"):
            return self._marginal_of(self.graph.outputs[name])

    def forward(self, factor: Factor) -> Marginal:
        """The law of a new value from one of the model's statements."""
        with self._explaining(factor.name, "predictive law"):
            if not can_go_forward(factor):
                raise Declined(f"its distribution, {factor.law}, has no formula here")
            factor = self.parts.rewritten(factor)
            reads = frozenset().union(*[t.expr.variables for t in factor.parameters.values()])
            return self._from_a_solution(reads, partial(forward_marginal, factor=factor))

    @contextmanager
    def _explaining(self, name: str, wanted: str) -> Iterator[None]:
        """Without a free variable's marginal there is no posterior. Anything else can still be drawn."""
        free = name in self._whole.variables
        advice = "Sample the model with `bp.gibbs`." if free else "Use `sample` for draws of it."
        try:
            yield
        except (Declined, TooLarge) as reason:
            raise NoExactPosterior(f"`{name}` has no exact {wanted}, because {reason}. {advice}") from None
        except NoExactPosterior as refusal:
            if free:
                raise
            reason_alone = str(refusal).partition(". ")[0]
            raise NoExactPosterior(f"`{name}` has no exact {wanted}. {reason_alone}. {advice}") from None

    def _marginal_of(self, tensor: Tensor) -> Marginal:
        """Raises Declined if no way leads to the marginal of a function of the variables."""
        expr, shape, size = tensor.expr, tensor.shape, tensor.size
        if isinstance(expr, Const):
            return Tabulated.known(full(expr.values, size).reshape(shape))
        if isinstance(expr, Ref) and isinstance(expr.index, Const) and expr.name in self.marginals:
            return self.marginals[expr.name].select(full(expr.index.values, size).reshape(shape))
        if len(parts := partition(expr, size)) > 1:
            return SideBySide(
                shape, [(rows, self._marginal_of(Tensor(part, rows.shape))) for rows, part in parts]
            )
        ways = [partial(self._by_solution, tensor), partial(self._by_transformation, tensor)]
        # A grid converges slowly across a jump or a kink, and cannot see the atom that one may make.
        if self._is_rough(expr):
            ways.reverse()
        return _first_that_works([*ways, partial(self._by_element, tensor)])

    def _is_rough(self, expr: Expr) -> bool:
        return is_rough(expr, [name for name in expr.variables if not self._variables[name].discrete])

    def _by_solution(self, tensor: Tensor) -> Marginal:
        if not tensor.expr.variables <= self.graph.variables.keys():
            return self._with_leaves._marginal_of(tensor)
        return self._from_a_solution(tensor.expr.variables, lambda solution: solution.marginal(tensor))

    def _by_transformation(self, tensor: Tensor) -> Marginal:
        """From the marginal of the one quantity that it is a function of."""
        if (outer := Outer.of(tensor.expr)) is None:
            raise Declined("it has a jump or a kink that several variables decide")
        inner = self._marginal_of(Tensor(outer.inner, tensor.shape if outer.inner.size > 1 else ()))
        read = [self._variables[name] for name in tensor.expr.variables]
        if isinstance(inner, Tabulated) and any(v.discrete and v.states == np.inf for v in read):
            raise Declined("it may need values of a count beyond those that were summed")
        inner = inner.select(np.arange(tensor.size).reshape(tensor.shape) % inner.size)
        return transformed(inner, outer, on_grid=partial(self._moments_on_grid, tensor))

    def _moments_on_grid(self, tensor: Tensor) -> Moments:
        reads = tensor.expr.variables
        if not reads <= self.graph.variables.keys():
            return self._with_leaves._moments_on_grid(tensor)
        rule = self.parts.solution_for(reads, in_remainder=True).rule
        return AveragedLaws(rule, Given.of_function(tensor.expr, tensor.size), with_cdf=False).moments()

    def _by_element(self, tensor: Tensor) -> Marginal:
        """Each element on its own, if it reads only a few of the independent elements of a large variable."""
        part = self.parts.holding(tensor.expr.variables)
        split = split_up(self.graph, part) if part and tensor.size <= MOST_SOLVED_SINGLY else None
        if split is None or len(split.new_names) == len(part) or not tensor.expr.variables <= part:
            raise Declined("it reads too many variables")
        pieces = split.graph.restricted(split.new_names)
        outputs = {name: Tensor(v.elements, v.shape) for name, v in pieces.variables.items()}
        joint = Joint(replace(pieces, outputs=outputs))
        write = substitution(split.values)
        rows = np.arange(tensor.size)[:, None]
        elements = [joint._marginal_of(Tensor(write(take(tensor.expr, row)), (1,))) for row in rows]
        return SideBySide(tensor.shape, list(zip(rows, elements, strict=True)))

    @cached_property
    def _with_leaves(self) -> Joint:
        return Joint(self._whole)

    def _from_a_solution(self, reads: Names, find: Callable[[Solution], Marginal]) -> Marginal:
        """Ask the solution that is at hand; failing that, one that leaves what is read in the remainder."""
        at_hand = self.parts.solutions.get(self.parts.holding(reads))
        choices = [False] if at_hand and not at_hand.collapsed(reads) else [False, True]

        def ask(in_remainder: bool) -> Marginal:
            return find(self.parts.solution_for(reads, in_remainder))

        return _first_that_works(partial(ask, choice) for choice in choices)

    def draw(self, count: int, rng: np.random.Generator, names: Iterable[str]) -> dict[str, np.ndarray]:
        """The named outputs, with the draws along the first axis."""
        state = self.parts.draw(count, rng)
        for leaf in self._leaves:
            state[leaf.name] = draw_forward(self.parts.rewritten(leaf), state, count, rng).reshape(count, -1)
        value = Evaluator(state)
        draws = {}
        for name in names:
            output = self.graph.outputs[name]
            rows = np.broadcast_to(value(output.expr), (count, output.size))
            dtype = np.int64 if name in self.graph.integer_outputs else float
            draws[name] = rows.reshape(count, *output.shape).astype(dtype)
        return draws


def _first_that_works(ways: Iterable[Callable[[], Marginal]]) -> Marginal:
    """If none does, the first one's refusal is raised."""
    refusals = []
    for way in ways:
        try:
            return way()
        except (Declined, NoExactPosterior, TooLarge) as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _leaves(graph: Graph) -> list[str]:
    """Variables that integrate to one and affect nothing else, such as missing data and predictions."""

    def in_a_network(name: str) -> bool:  # which sums out more exactly whole
        variables = graph.variables
        return variables[name].states < np.inf and all(variables[p].discrete for p in graph.blanket([name]))

    return [
        name for name in graph.removable() if can_go_forward(graph.factors[name]) and not in_a_network(name)
    ]
