"""What a network's queries return."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .node import Node, findings, listing, unknown_node

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_pp.display.network.layout import Card

MAX_LINES = 60
MAX_DRAWN = 500  # nodes; a notebook shows more than these as text


class Marginals(Mapping[Any, pd.Series]):
    """{node: Series of probabilities by state}, given `evidence`. A notebook draws it as the network."""

    def __init__(
        self,
        nodes: Mapping[Hashable, Node],
        numbers: Mapping[Hashable, int],
        starts: np.ndarray,
        values: np.ndarray,
        evidence: dict[Hashable, Any],
        log_evidence: float,
    ) -> None:
        self._nodes, self._numbers, self._starts, self._values = nodes, numbers, starts, values
        self.evidence, self.log_evidence = evidence, log_evidence

    def __getitem__(self, name: Hashable) -> pd.Series:
        if name not in self._numbers:
            raise KeyError(unknown_node(name, self._numbers))
        return pd.Series(self._array(name), index=self._nodes[name].variable.index.view(), name="probability")

    def __contains__(self, name: object) -> bool:
        return name in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def to_frame(self) -> pd.DataFrame:
        """One row for each state of each node, with the columns node, state and probability."""
        cells = [(name, *cell) for name in self for cell in self._pairs(name)]
        return pd.DataFrame(cells, columns=["node", "state", "probability"])

    def plot(self) -> "Figure":
        """Draw the network with a bar for each state."""
        from bayes_pp.display.network.figure import network_figure

        return network_figure(self._cards())

    def __repr__(self) -> str:
        names = list(self)[:MAX_LINES]
        width = max(len(str(name)) for name in names)
        lines = [f"Marginals given {findings(self.evidence)}" if self.evidence else "Marginals"]
        for name in names:
            lines.append(f"  {name!s:{width}}  " + listing(self._pairs(name), lambda p: f"{p[0]} {p[1]:.4g}"))
        if len(self) > MAX_LINES:
            lines.append(f"  and {len(self) - MAX_LINES} more nodes")
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        from bayes_pp.display.network.svg import network_svg

        return network_svg(self._cards()) if len(self) <= MAX_DRAWN else None

    def _array(self, name: Hashable) -> np.ndarray:
        v = self._numbers[name]
        return self._values[self._starts[v] : self._starts[v + 1]]

    def _pairs(self, name: Hashable) -> list[tuple[Any, float]]:
        return list(zip(self._nodes[name].variable.states, self._array(name).tolist(), strict=True))

    def _cards(self) -> "list[Card]":
        from bayes_pp.display.network.layout import Card

        place = {name: i for i, name in enumerate(self)}
        return [
            Card(
                title=str(name),
                bars=[(str(state), p) for state, p in self._pairs(name)],
                parents=[place[parent] for parent in self._nodes[name].scope[:-1] if parent in place],
                observed=name in self.evidence,
            )
            for name in self
        ]


class Explanation(dict[Any, Any]):
    """{node: state} for the unobserved nodes, with the probability of that joint state given the evidence."""

    def __init__(self, states: Mapping[Any, Any], log_probability: float) -> None:
        super().__init__(states)
        self.log_probability = log_probability

    @property
    def probability(self) -> float:
        """Of this explanation, given the evidence."""
        return math.exp(self.log_probability)

    def __repr__(self) -> str:
        return f"Explanation({super().__repr__()}, probability={self.probability:.4g})"
