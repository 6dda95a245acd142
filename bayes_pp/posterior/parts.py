"""A graph solved part by part, in whichever variables suit each part."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayes_pp.expr.rows import substitution
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.coordinates.sums import in_summed_coordinates
from bayes_pp.graph.coordinates.transforms import in_coordinates
from bayes_pp.graph.factors import Factor, Graph

from .errors import NoExactPosterior
from .inequalities import without_walls
from .solution import Solution
from .splitting import Substitution, split_up

type Names = frozenset[str]


class Parts:
    """The sets of variables that are independent of each other.

    Attributes:
        graph: what was solved. Its variables may be coordinates or pieces of the model's own.
        solutions: for each part.
    """

    def __init__(self, graph: Graph) -> None:
        on_manifolds = [name for name, v in graph.variables.items() if v.space == "manifold"]
        graph, transforms = in_coordinates(graph, on_manifolds)
        self.graph, as_series = in_summed_coordinates(graph)
        self._rewrites = [
            substitution({name: transform.value for name, transform in transforms.items()}),
            as_series,
        ]
        self.solutions: dict[Names, Solution] = {}
        self._further: dict[tuple[Names, Names], Solution | NoExactPosterior] = {}
        for part in self.graph.components():
            self._solve(part)

    def _solve(self, part: Names) -> None:
        if (straightened := without_walls(self.graph, part)) is not None:
            with suppress(NoExactPosterior):  # a wall that is far from the mass is better left as it is
                return self._solve_after(straightened, part)
        try:
            self.solutions[part] = Solution.of(self.graph.restricted(part))
        except NoExactPosterior:
            if (split := split_up(self.graph, part)) is None:
                raise
            self._solve_after(split, part)

    def _solve_after(self, change: Substitution, part: Names) -> None:
        """Solve a part in other variables, and keep them if that succeeds."""
        graph = change.graph
        new_parts = graph.restricted(part | change.new_names).components()
        self.solutions |= {new: Solution.of(graph.restricted(new)) for new in new_parts}
        self.graph = graph
        self._rewrites.append(substitution(change.values))

    @property
    def log_integral(self) -> float:
        # A part holds the constant terms of its own priors.
        others = [term for term in self.graph.terms if term.origin not in self.graph.variables]
        constant = sum(term.weighted.bounds[0] for term in others if not term.expr.variables)
        return constant + sum(solution.rule.log_integral for solution in self.solutions.values())

    def rewritten(self, factor: Factor) -> Factor:
        """A statement with its parameters in the variables that were solved."""
        parameters = dict(factor.parameters)
        for write in self._rewrites:
            parameters = {key: Tensor(write(t.expr), t.shape) for key, t in parameters.items()}
        return replace(factor, parameters=parameters)

    def holding(self, names: Names) -> Names:
        """All the variables of the parts that hold any of these."""
        return frozenset().union(*[part for part in self.solutions if part & names])

    def solution_for(self, names: Names, in_remainder: bool) -> Solution:
        """One solution of the parts that hold some variables, with these left in the remainder if asked."""
        part = self.holding(names)
        keep = names if in_remainder else frozenset()
        if part in self.solutions and not self.solutions[part].collapsed(keep):
            return self.solutions[part]
        if (part, keep) not in self._further:
            try:
                self._further[part, keep] = Solution.of(self.graph.restricted(part), keep)
            except NoExactPosterior as refusal:
                self._further[part, keep] = refusal
        if isinstance(found := self._further[part, keep], NoExactPosterior):
            raise found
        return found

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {name: x for part in self.solutions.values() for name, x in part.draw(count, rng).items()}
