"""A whole model's posterior: independent parts solved apart, and childless variables recovered forwards."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm

from bayes_pp.bridge.simulate import Simulator
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Const, Ref
from bayes_pp.expr.rows import full, partition, substitution
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.charts import in_coordinates
from bayes_pp.graph.factors import Factor, Graph
from bayes_pp.posterior.marginals.base import Marginal, Selection, Tabulated
from bayes_pp.posterior.marginals.composed import SideBySide

from .errors import NoExactPosterior
from .forward import can_go_forward, draw_forward, forward_marginal
from .plan import components, restricted, without
from .solution import Solution
from .splitting import in_pieces, independent_pieces

METHODS = ("closed form", "enumeration", "quadrature")


class Joint:
    def __init__(self, graph: Graph, leaves: Collection[str]) -> None:
        self._whole = graph
        self.factors, self.leaves = graph.factors, [graph.factors[name] for name in leaves]
        tied = [name for name, v in graph.variables.items() if v.space == "manifold"]
        self.graph, charts = in_coordinates(without(graph, leaves), tied)
        self._rewrites = [substitution({name: chart.value for name, chart in charts.items()})]
        self.parts: dict[frozenset[str], Solution] = {}
        for part in components(self.graph):
            self._solve(part)
        self._others: dict[tuple[frozenset[str], frozenset[str]], Solution] = {
            (part, frozenset()): solution for part, solution in self.parts.items()
        }
        self.marginals: dict[str, Marginal] = {}
        for name in graph.variables:
            self.marginals[name] = self.forward(graph.factors[name]) if name in leaves else self.output(name)
        methods = [solution.method for solution in self.parts.values()]
        methods += ["quadrature" for marginal in self.marginals.values() if marginal.error]
        self.method = max(methods, key=METHODS.index, default=METHODS[0])
        constants = [
            t for t in self.graph.terms if not t.expr.variables and t.origin not in self.graph.variables
        ]
        self.log_integral = sum(t.weighted.bounds[0] for t in constants) + sum(
            solution.rule.log_integral for solution in self.parts.values()
        )

    def _solve(self, part: frozenset[str]) -> None:
        try:
            self.parts[part] = Solution.of(restricted(self.graph, part))
        except NoExactPosterior:
            pieces, values = independent_pieces(self.graph, part)
            if not pieces:
                raise
            self.graph = in_pieces(self.graph, pieces, values)
            self._rewrites.append(substitution(values))
            for smaller in components(restricted(self.graph, {piece.name for piece in pieces})):
                self.parts[smaller] = Solution.of(restricted(self.graph, smaller))

    @classmethod
    def of(cls, graph: Graph) -> "Joint":
        if leaves := _leaves(graph):
            try:
                return cls(graph, leaves)
            except NoExactPosterior as refusal:
                try:
                    return cls(graph, ())
                except NoExactPosterior:
                    raise refusal from None
        return cls(graph, ())

    def _solved(self, name: str, reads: frozenset[str], find: Callable[[Solution], Marginal]) -> Marginal:
        """Ask the plan that is at hand; failing that, one that leaves what is read in the remainder."""
        part = frozenset().union(*[part for part in self.parts if part & reads])
        first = None
        for keep in dict.fromkeys([frozenset[str](), reads]):
            try:
                if (part, keep) not in self._others:
                    self._others[part, keep] = Solution.of(restricted(self.graph, part), keep)
                return find(self._others[part, keep])
            except (Declined, NoExactPosterior) as reason:
                first = first or reason
        raise NoExactPosterior(f"{name} has no exact marginal: {first}")

    @cached_property
    def _with_leaves(self) -> "Joint":
        return Joint(self._whole, ())

    def output(self, name: str) -> Marginal:
        return self._function(name, self.graph.outputs[name])

    def _function(self, name: str, tensor: Tensor) -> Marginal:
        expr, size = tensor.expr, tensor.size
        if isinstance(expr, Const):
            return Tabulated(tensor.shape, full(expr.values, size)[:, None], np.ones((size, 1)))
        if isinstance(expr, Ref) and isinstance(expr.index, Const) and expr.name in self.marginals:
            return Selection(self.marginals[expr.name], full(expr.index.values, size).reshape(tensor.shape))
        if len(parts := partition(expr, size)) > 1:
            return SideBySide(
                tensor.shape, [(rows, self._function(name, Tensor(part, rows.shape))) for rows, part in parts]
            )
        if (is_op(expr, "lt") or is_op(expr, "le")) and not all(
            self.graph.variables[k].discrete for k in expr.variables if k in self.graph.variables
        ):
            gap = self._function(name, Tensor(expr.children[1] - expr.children[0], tensor.shape))
            chances = np.stack([np.ravel(gap.cdf(0)), np.ravel(gap.sf(0))], axis=1)
            return Tabulated(tensor.shape, np.arange(2.0), chances, gap.error)
        if not expr.variables <= self.graph.variables.keys():
            return self._with_leaves._function(name, tensor)
        return self._solved(name, expr.variables, lambda solution: solution.marginal(tensor))

    def _parameters(self, factor: Factor) -> Factor:
        parameters = dict(factor.parameters)
        for write in self._rewrites:
            parameters = {key: Tensor(write(t.expr), t.shape) for key, t in parameters.items()}
        return replace(factor, parameters=parameters)

    def forward(self, factor: Factor) -> Marginal:
        """The law of a new value from one of the model's statements."""
        if not can_go_forward(factor):
            raise NoExactPosterior(
                f"{factor.name} has no exact predictive law, though it can be sampled: it is {factor.law}"
            )
        factor = self._parameters(factor)
        reads = frozenset().union(*[t.expr.variables for t in factor.parameters.values()])
        return self._solved(factor.name, reads, lambda solution: forward_marginal(solution, factor))

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Every output, with the draws along the first axis."""
        state = {name: x for solution in self.parts.values() for name, x in solution.draw(count, rng).items()}
        for leaf in self.leaves:
            state[leaf.name] = draw_forward(self._parameters(leaf), state, count, rng).reshape(count, -1)
        value = Evaluator(state)
        return {
            name: np.broadcast_to(value(t.expr), (count, t.size))
            .reshape(count, *t.shape)
            .astype(np.int64 if name in self.graph.integer_outputs else float)
            for name, t in self.graph.outputs.items()
        }

    def replicate(
        self, model: pm.Model, draws: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """New data for each draw; PyMC simulates the distributions that have no kernel here."""
        count = len(next(iter(draws.values())))
        state = {name: x.reshape(count, -1) for name, x in draws.items()}
        observed = [factor for factor in self.factors.values() if factor.role == "likelihood"]
        if len(observed) == len(model.observed_RVs) and all(map(can_go_forward, observed)):
            return {factor.name: draw_forward(factor, state, count, rng) for factor in observed}
        simulator = Simulator(model)
        rows = [simulator.data({name: x[i] for name, x in draws.items()}, rng) for i in range(count)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _leaves(graph: Graph) -> list[str]:
    """Variables that integrate to one and affect nothing else, such as missing data and predictions."""

    def is_leaf(name: str) -> bool:
        factor = graph.factors[name]
        if not (factor.normalised and can_go_forward(factor)) or any(
            t.origin != name for t in graph.touching([name])
        ):
            return False
        # A requirement on its parents alone would be lost with it, and a network sums out more exactly whole.
        if any(
            t.origin == name and is_op(t.expr, "require") and name not in t.expr.variables
            for t in graph.terms
        ):
            return False
        parents = graph.blanket([name])
        return not (
            graph.variables[name].states < np.inf and all(graph.variables[p].discrete for p in parents)
        )

    return [name for name in graph.variables if is_leaf(name)]
