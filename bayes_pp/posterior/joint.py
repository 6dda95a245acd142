"""A whole model's posterior: independent parts solved apart, and childless variables recovered forwards."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.nodes import Const, Expr, Ref
from bayes_pp.expr.rows import full, partition, substitution, take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.charts import in_coordinates
from bayes_pp.graph.factors import Factor, Graph
from bayes_pp.graph.sums import in_summed_coordinates

from .errors import ImproperPosterior, NoExactPosterior, TooMuchWork
from .forward import can_go_forward, draw_forward, forward_marginal
from .functions.outer import Outer
from .functions.transformed import transformed
from .inequalities import without_walls
from .marginals.base import Marginal
from .marginals.composed import SideBySide
from .marginals.tabulated import Tabulated
from .quadrature.surface import is_rough
from .solution import Solution
from .splitting import Substitution, split_up

METHODS = ("closed form", "enumeration", "quadrature")  # from the most exact to the least
MOST_SOLVED_SINGLY = 50  # elements of a Deterministic, each of which then takes a grid of its own

type Names = frozenset[str]


class Joint:
    """The `leaves` are childless variables, which are left out and then drawn or predicted from the rest.

    Attributes:
        graph: what is solved. It lacks the leaves, and may hold other variables' coordinates or pieces.
        parts: the solution of each set of its variables that is independent of the others.
    """

    def __init__(self, graph: Graph, leaves: Collection[str] = ()) -> None:
        self._whole = graph
        self._leaves = [graph.factors[name] for name in leaves]
        on_manifolds = [name for name, v in graph.variables.items() if v.space == "manifold"]
        self.graph, charts = in_coordinates(graph.without(leaves), on_manifolds)
        self._rewrites = [substitution({name: chart.value for name, chart in charts.items()})]
        self.graph, as_series = in_summed_coordinates(self.graph)
        self._rewrites.append(as_series)
        self.parts: dict[Names, Solution] = {}
        for part in self.graph.components():
            self._solve(part)
        self._variables = {**graph.variables, **self.graph.variables}
        self._solutions: dict[tuple[Names, Names], Solution | NoExactPosterior] = {}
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

    def _solve(self, part: Names) -> None:
        if (straightened := without_walls(self.graph, part)) is not None:
            with suppress(NoExactPosterior):  # a wall that is far from the mass is better left as it is
                return self._solve_after(straightened, part)
        try:
            self.parts[part] = Solution.of(self.graph.restricted(part))
        except NoExactPosterior:
            if (split := split_up(self.graph, part)) is None:
                raise
            self._solve_after(split, part)

    def _solve_after(self, change: Substitution, part: Names) -> None:
        """Solve a part in other variables, and keep them if that succeeds."""
        graph = change.graph
        names = (part | change.new_names) & graph.variables.keys()
        self.parts |= {
            new: Solution.of(graph.restricted(new)) for new in graph.restricted(names).components()
        }
        self.graph = graph
        self._rewrites.append(substitution(change.values))

    @property
    def method(self) -> str:
        methods = [solution.method for solution in self.parts.values()]
        methods += ["quadrature" for marginal in self.marginals.values() if marginal.error]
        return max(methods, key=METHODS.index, default=METHODS[0])

    @property
    def log_integral(self) -> float:
        # A part holds the constant terms of its own priors.
        constants = [
            t for t in self.graph.terms if not t.expr.variables and t.origin not in self.graph.variables
        ]
        return sum(t.weighted.bounds[0] for t in constants) + sum(
            s.rule.log_integral for s in self.parts.values()
        )

    def output(self, name: str) -> Marginal:
        """The marginal of a free variable or a Deterministic."""
        with self._explaining(name, "marginal"):
            return self._function(self.graph.outputs[name])

    def forward(self, factor: Factor) -> Marginal:
        """The law of a new value from one of the model's statements."""
        with self._explaining(factor.name, "predictive law"):
            if not can_go_forward(factor):
                raise Declined(f"its distribution, {factor.law}, has no formula here")
            factor = self._rewritten(factor)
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

    def _rewritten(self, factor: Factor) -> Factor:
        parameters = dict(factor.parameters)
        for write in self._rewrites:
            parameters = {key: Tensor(write(t.expr), t.shape) for key, t in parameters.items()}
        return replace(factor, parameters=parameters)

    def _function(self, tensor: Tensor) -> Marginal:
        """Raises Declined if no way leads to the marginal of a function of the variables."""
        expr, shape, size = tensor.expr, tensor.shape, tensor.size
        if isinstance(expr, Const):
            return Tabulated.known(full(expr.values, size).reshape(shape))
        if isinstance(expr, Ref) and isinstance(expr.index, Const) and expr.name in self.marginals:
            return self.marginals[expr.name].select(full(expr.index.values, size).reshape(shape))
        if len(parts := partition(expr, size)) > 1:
            return SideBySide(
                shape, [(rows, self._function(Tensor(part, rows.shape))) for rows, part in parts]
            )
        ways = [partial(self._solved_function, tensor), partial(self._outer_function, tensor)]
        # A grid converges slowly across a jump or a kink, and cannot see the atom that one may make.
        if self._is_rough(expr):
            ways.reverse()
        return _first_that_works([*ways, partial(self._function_of_pieces, tensor)])

    def _is_rough(self, expr: Expr) -> bool:
        return is_rough(expr, [name for name in expr.variables if not self._variables[name].discrete])

    def _solved_function(self, tensor: Tensor) -> Marginal:
        if not tensor.expr.variables <= self.graph.variables.keys():
            return self._with_leaves._function(tensor)
        return self._from_a_solution(tensor.expr.variables, lambda solution: solution.marginal(tensor))

    def _outer_function(self, tensor: Tensor) -> Marginal:
        if (outer := Outer.of(tensor.expr)) is None:
            raise Declined("it has a jump or a kink that several variables decide")
        inner = self._function(Tensor(outer.inner, tensor.shape if outer.inner.size > 1 else ()))
        read = [self._variables[name] for name in tensor.expr.variables]
        if isinstance(inner, Tabulated) and any(v.discrete and v.states == np.inf for v in read):
            raise Declined("it may need values of a count beyond those that were summed")
        return transformed(inner.select(np.arange(tensor.size).reshape(tensor.shape) % inner.size), outer)

    def _function_of_pieces(self, tensor: Tensor) -> Marginal:
        """Each element on its own, if it reads only a few of the independent elements of a large variable."""
        part = self._part_with(tensor.expr.variables)
        split = split_up(self.graph, part) if part and tensor.size <= MOST_SOLVED_SINGLY else None
        if split is None or len(split.new_names) == len(part) or not tensor.expr.variables <= part:
            raise Declined("it reads too many variables")
        pieces = split.graph.restricted(split.new_names)
        outputs = {name: Tensor(v.elements, v.shape) for name, v in pieces.variables.items()}
        joint = Joint(replace(pieces, outputs=outputs))
        write = substitution(split.values)
        rows = np.arange(tensor.size)[:, None]
        elements = [joint._function(Tensor(write(take(tensor.expr, row)), (1,))) for row in rows]
        return SideBySide(tensor.shape, list(zip(rows, elements, strict=True)))

    def _part_with(self, names: Names) -> Names:
        return frozenset().union(*[part for part in self.parts if part & names])

    @cached_property
    def _with_leaves(self) -> Joint:
        return Joint(self._whole)

    def _from_a_solution(self, reads: Names, find: Callable[[Solution], Marginal]) -> Marginal:
        """Ask the solution that is at hand; failing that, one that leaves what is read in the remainder."""
        part = self._part_with(reads)
        ways = [lambda: find(self._solution(part, frozenset()))]
        if part not in self.parts or self.parts[part].collapsed(reads):
            ways.append(lambda: find(self._solution(part, reads)))
        return _first_that_works(ways)

    def _solution(self, part: Names, keep: Names) -> Solution:
        if not keep and part in self.parts:
            return self.parts[part]
        if (part, keep) not in self._solutions:
            try:
                self._solutions[part, keep] = Solution.of(self.graph.restricted(part), keep)
            except NoExactPosterior as refusal:
                self._solutions[part, keep] = refusal
        if isinstance(found := self._solutions[part, keep], NoExactPosterior):
            raise found
        return found

    def draw(self, count: int, rng: np.random.Generator, names: Iterable[str]) -> dict[str, np.ndarray]:
        """The named outputs, with the draws along the first axis."""
        state = {name: x for solution in self.parts.values() for name, x in solution.draw(count, rng).items()}
        for leaf in self._leaves:
            state[leaf.name] = draw_forward(self._rewritten(leaf), state, count, rng).reshape(count, -1)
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
