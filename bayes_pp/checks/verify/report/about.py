"""When and on what a report was made, so that a saved one can be understood and repeated."""

import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Self

import pandas as pd

from bayes_pp.graph.factors import Factor, Graph

PACKAGES = ("bayes-pp", "pymc", "pytensor", "numba", "numpy", "scipy", "arviz-stats")
ROLES = {"prior": "free", "likelihood": "observed", "potential": "Potential"}


@dataclass(frozen=True)
class About:
    """The origin of a report.

    Attributes:
        date: when it was made, in UTC and ISO format.
        seed: as `random_seed`, this gives the same report again unless the clock ended a run.
        versions: of Python and of the packages that the result depends on.
        statements: for each variable and Potential its name, role, distribution and shape; see `model`.
    """

    date: str
    seed: int
    versions: dict[str, str]
    statements: list[list[str]]

    @classmethod
    def now(cls, seed: int, graph: Graph | None) -> Self:
        return cls(
            date=datetime.now(UTC).isoformat(timespec="seconds"),
            seed=seed,
            versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
            statements=[_statement(factor) for factor in graph.factors.values()] if graph else [],
        )

    @property
    def model(self) -> pd.DataFrame:
        """A summary of the model."""
        return pd.DataFrame(self.statements, columns=["variable", "role", "distribution", "shape"])


def _statement(factor: Factor) -> list[str]:
    shape = factor.value.shape if factor.value else ()
    return [factor.name, ROLES[factor.role], factor.law, " × ".join(map(str, shape)) or "scalar"]
