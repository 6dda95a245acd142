"""A plan: which blocks are collapsed, and which step updates each remaining variable."""

from dataclasses import dataclass

import pandas as pd

from bayes_pp.display import text
from bayes_pp.display.document import Displayed, Document, Paragraph, Table
from bayes_pp.graph.factors import Graph, Transform
from bayes_pp.sampler.steps.direct import DirectDraw
from bayes_pp.sampler.steps.step import Step


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Displayed):
    """`sweep` updates the variables of `graph`; `collapsed` then redraws the others, for each kept draw.

    `model` is the whole model, with free coordinates in place of the variables that have `transforms`.
    """

    model: Graph
    graph: Graph
    sweep: list[Step]
    collapsed: list[DirectDraw]
    transforms: dict[str, Transform]
    pilot_gain: float | None = None  # over the plan of the rules, if it has won a pilot against that

    @property
    def rows(self) -> list[tuple[str, str, str]]:
        rows = [(step.label, step.description, step.reason) for step in self.sweep]
        return rows + [(s.label, f"collapsed, then {s.description}", s.reason) for s in self.collapsed]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=["variables", "update", "why"])

    def document(self) -> Document:
        return Document("Gibbs sweep", [Table(self.table), *map(Paragraph, self._notes)])

    @property
    def _notes(self) -> list[str]:
        if self.pilot_gain is None:
            return []
        usual = "the plan that the structure suggests"
        return [f"In a pilot run, {usual} took {self.pilot_gain:.1f} times the work of this one."]

    def __repr__(self) -> str:
        # The reasons are too long for a table in a terminal.
        steps = [
            f"{text.printable(names)}: {how}\n    {text.printable(why)}" for names, how, why in self.rows
        ]
        return "\n".join([*steps, *self._notes])
