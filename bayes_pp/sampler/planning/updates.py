"""The entries of a plan."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

import pandas as pd

from bayes_pp.conjugacy.conditional import Conditional, Conjugate, Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.display import html, text
from bayes_pp.graph.charts import Chart, user_name
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.sampler.steps.discrete import Linked


class Kind(Enum):
    DIRECT = "direct draw"
    LINKED = "joint draw by elimination"
    ENUMERATE = "enumeration, element by element"
    SLICE = "slice sampling, element by element"
    JOINT = "fitted joint proposal, with slice moves"
    DRAGGED = "proposals from a normal approximation, with slice moves"
    PAIRS = "Metropolis moves on pairs"


@dataclass(frozen=True, eq=False)
class Update:
    """`graph` is set if the update sees a block collapsed, which the next update then redraws.

    A DRAGGED update comes just before the JOINT one that drags it along.
    """

    kind: Kind
    variables: tuple[Variable, ...]
    reason: str
    law: Conditional | Linked | None = None
    graph: Graph | None = None

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def label(self) -> str:
        return listed(self.variables)

    @property
    def description(self) -> str:
        match self.law:
            case Conjugate():
                return f"{self.law.family.name} draw"
            case Gaussian():
                return "joint normal draw"
            case Finite():
                return "enumeration, all elements in one pass"
        return self.kind.value


def listed(variables: tuple[Variable, ...] | list[Variable]) -> str:
    return ", ".join(user_name(variable.name) for variable in variables)


@dataclass(frozen=True, eq=False)
class Plan:
    """`sweep` updates the variables of `graph`; `collapsed` redraws the others for each kept draw."""

    model: Graph
    graph: Graph
    sweep: list[Update]
    collapsed: list[Update]
    charts: dict[str, Chart]

    @property
    def rows(self) -> list[tuple[str, str, str]]:
        return [
            (update.label, prefix + update.description, update.reason)
            for prefix, updates in (("", self.sweep), ("collapsed, then ", self.collapsed))
            for update in updates
        ]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=["variables", "update", "why"])

    def __repr__(self) -> str:
        return "\n".join(
            f"{text.printable(names)}: {how}\n    {text.printable(why)}" for names, how, why in self.rows
        )

    def _repr_html_(self) -> str:
        return str(html.card("Gibbs sweep", html.table(self.table)))
