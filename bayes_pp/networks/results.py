"""What a network's queries return."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from bayes_pp.conjugacy.elimination import TooLarge
from bayes_pp.display import html, text
from bayes_pp.display.document import Displayed, Document, Folded, Paragraph, Part, Table

from .node import Node
from .wording import assignments, listing, unknown_node

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_pp.display.network.layout import Card

MAX_LINES = 60  # nodes in the table of a printed result
MAX_DRAWN = 500  # nodes; a notebook shows more than these as text


class Marginals(Displayed, Mapping[Any, pd.Series]):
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
        self._nodes = nodes
        self._numbers = numbers
        self._starts = starts
        self._values = values
        self.evidence = evidence
        self.log_evidence = log_evidence

    def __getitem__(self, name: Hashable) -> pd.Series:
        if name not in self._numbers:
            raise KeyError(unknown_node(name, self._numbers))
        return pd.Series(self._array(name), index=self._nodes[name].domain.index.view(), name="probability")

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

    def document(self) -> Document:
        title = f"Marginals given {assignments(self.evidence)}" if self.evidence else "Marginals"
        if len(self) > MAX_DRAWN:
            return Document(title, self._numbers_shown())
        return Document(title, [Diagram(lambda: self, numbers_in_text=True)])

    def _numbers_shown(self) -> list[Part]:
        def probabilities(name: Hashable) -> str:
            return listing([f"{state}: {text.number(p)}" for state, p in self._pairs(name)], str)

        rows = [(str(name), probabilities(name)) for name in list(self)[:MAX_LINES]]
        table = Table(pd.DataFrame(rows, columns=["node", "probability of each state"]))
        if len(self) <= MAX_LINES:
            return [table]
        return [table, Paragraph(f"{len(self) - MAX_LINES:,} more nodes are in `.to_frame()`.")]

    def _array(self, name: Hashable) -> np.ndarray:
        v = self._numbers[name]
        return self._values[self._starts[v] : self._starts[v + 1]]

    def _pairs(self, name: Hashable) -> list[tuple[Any, float]]:
        return list(zip(self._nodes[name].domain.states, self._array(name).tolist(), strict=True))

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


@dataclass(frozen=True)
class Diagram:
    """A part of a document: the network with a bar for each state, over the same numbers as a table.

    `marginals` is called only if they are shown, since a large network first has to be compiled.
    """

    marginals: Callable[[], Marginals]
    numbers_in_text: bool = False

    def as_text(self) -> str:
        return self._numbers(self.marginals()).as_text() if self.numbers_in_text else ""

    def as_html(self) -> Markup:
        from bayes_pp.display.network.svg import network_image

        try:
            marginals = self.marginals()
        except TooLarge as reason:
            return Paragraph(f"It is not drawn, because {reason}.").as_html()
        return html.join([network_image(marginals._cards()), self._numbers(marginals).as_html()])

    @staticmethod
    def _numbers(marginals: Marginals) -> Folded:
        return Folded("The probabilities as a table", marginals._numbers_shown())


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
