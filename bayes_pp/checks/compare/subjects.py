"""The numbers that are worth testing, given the draws of both sides and perhaps their model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_pp.checks.compare.marginal.elements import Kind, Subject
from bayes_pp.checks.compare.marginal.quantiles import Known, precision
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import element_names, labels_along

from . import derived
from .dependence import Elements, correlations, directions
from .derived import Quantities, are_joint, is_deterministic
from .draws import Arrays, element_axes, flatten


@dataclass(frozen=True, eq=False)
class Sides:
    """The draws under test and the reference's, with their elements in the same order."""

    mine: Arrays
    theirs: Arrays
    graph: Graph | None

    def subject(self, name: str, known: Known | None) -> Subject:
        """A variable or Deterministic, against its distribution if that is `known`."""
        if self.graph is not None and is_deterministic(self.graph, name):
            return self._deterministic(self.graph, name)
        draws = flatten(self.mine[name])
        positions = np.arange(draws.shape[-1])
        labels = labels_along(name, element_axes(self.mine[name]), positions)
        return Subject("variable", labels, draws, known or flatten(self.theirs[name]), name, positions)

    def _deterministic(self, graph: Graph, name: str) -> Subject:
        """As it is stored, or else as the model defines it."""
        positions = derived.elements_to_test(graph, name, self.mine)

        def values(side: Arrays) -> np.ndarray:
            if name in side:
                return flatten(side[name])[..., positions]
            return derived.deterministic(graph, name, positions, side)

        labels = element_names(graph, name, positions)
        subject = _function("deterministic", labels, values(self.mine), values(self.theirs))
        return replace(subject, variable=name, positions=positions) if name in self.mine else subject

    def notes_on_part(self, name: str, subject: Subject) -> list[str]:
        """Says so if only some of a Deterministic's elements are tested."""
        size = self.graph.outputs[name].size if self.graph and subject.kind == "deterministic" else 0
        if len(subject.labels) >= size:
            return []
        return [f"Of the {size:,} elements of the Deterministic `{name}`, {len(subject.labels)} were tested."]

    def quantities(self, quantities: Quantities) -> Subject:
        if not self.theirs:
            raise ValueError(
                "quantities need a reference that says how the variables go together: a model, an exact "
                "posterior or other draws"
            )
        shared = [name for name in self.mine if name in self.theirs or is_deterministic(self.graph, name)]
        sides = [{name: side[name] for name in shared if name in side} for side in (self.mine, self.theirs)]
        if any(len({array.shape[:2] for array in side.values()}) != 1 for side in sides):
            raise ValueError("quantities need the same chains and the same number of draws of every variable")
        found, expected = (derived.quantities_at(quantities, side, self.graph) for side in sides)
        return _function("quantity", list(map(str, quantities)), found, expected)

    def joint(self, names: list[str]) -> tuple[list[Subject], pd.DataFrame]:
        """The directions and the log density, which are yet to be tested; and the tested correlations."""
        free = self._drawn_on_both_sides(names)
        if not free or not self._are_joint(free):
            return [], pd.DataFrame()
        elements = Elements.of(self.mine, self.theirs, free)
        if elements is None or len(elements.labels) < 2:
            return [], pd.DataFrame()
        if np.array_equal(elements.draws, elements.reference):  # a run held against itself, for its length
            return directions(elements), pd.DataFrame()
        return directions(elements) + self._log_density(free), correlations(elements)

    def notes_on_joint(self, names: list[str]) -> list[str]:
        if self._are_joint(self._drawn_on_both_sides(names)):
            return []
        return [
            "How the variables go together was not tested: their draws differ in number, or are not finite."
        ]

    def _drawn_on_both_sides(self, names: list[str]) -> list[str]:
        shared = [name for name in names if name in self.mine and name in self.theirs]
        return [name for name in shared if not is_deterministic(self.graph, name)]

    def _are_joint(self, names: list[str]) -> bool:
        return are_joint(self.mine, names) and are_joint(self.theirs, names)

    def _log_density(self, free: list[str]) -> list[Subject]:
        graph = self.graph
        if graph is None or any(v.size and name not in free for name, v in graph.variables.items()):
            return []
        sides = (self.mine, self.theirs)
        kind = precision(*[side[name].to_numpy() for side in sides for name in free])
        found, expected = (derived.log_density(graph, side, kind) for side in sides)
        return [_function("log density", ["log density"], found, expected)]


def _function(kind: Kind, labels: list[str], draws: np.ndarray, reference: np.ndarray) -> Subject:
    """A function of the draws. Where the reference too leaves it undefined, that counts as one more value."""
    undefined = np.isnan(reference).any(axis=(0, 1))
    if undefined.any():
        draws = np.where(np.isnan(draws) & undefined, -np.inf, draws)
        reference = np.where(np.isnan(reference), -np.inf, reference)
    return Subject(kind, labels, draws, reference)
