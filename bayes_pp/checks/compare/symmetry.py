"""Under an exact symmetry, such as that of a mixture's labels, judge only what it leaves unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.display.names import listed
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.modes.survey import survey_modes
from bayes_pp.posterior.modes.symmetries.symmetry import Symmetry, canonical

from .derived import are_joint, model_values
from .draws import Arrays, flatten


@dataclass(frozen=True, eq=False)
class StandardOrder:
    """Puts each draw in one standard order: its labels sorted and its signs fixed."""

    graph: Graph | None = None
    symmetries: Sequence[Symmetry] = ()

    @classmethod
    def of(cls, graph: Graph | None, draws: Arrays, names: Sequence[str]) -> "StandardOrder":
        """For the model's symmetries among those of the named variables that the draws hold."""
        held = [name for name in names if graph and name in graph.variables and name in draws]
        if graph is None or not are_joint(draws, held):
            return cls()
        found = survey_modes(graph).symmetries
        left = [whole if set(whole.variables) <= set(held) else whole.among(held) for whole in found]
        return cls(graph, [symmetry for symmetry in left if symmetry is not None])

    @property
    def variables(self) -> set[str]:
        return {name for symmetry in self.symmetries for name in symmetry.variables}

    @property
    def notes(self) -> list[str]:
        if not self.symmetries:
            return []
        changes = listed(dict.fromkeys(symmetry.description for symmetry in self.symmetries))
        return [f"The posterior is unchanged by {changes}, so each draw was first put in one standard order."]

    def applied(self, draws: Arrays) -> Arrays:
        """Deterministics of the reordered variables are dropped, so that they are computed anew."""
        graph = self.graph
        if graph is None or not self.symmetries:
            return draws
        stale = {name for name, output in graph.outputs.items() if output.expr.variables & self.variables}
        state = {
            name: model_values(graph.variables[name], np.concatenate(flatten(draws[name])))
            for name in self.variables
        }
        ordered = {}
        for name, values in canonical(self.symmetries, state).items():
            stored = draws[name]
            ordered[name] = stored.copy(data=values.reshape(stored.shape).astype(stored.dtype))
        kept = {name: array for name, array in draws.items() if name in ordered or name not in stale}
        return kept | ordered
