"""The posterior of a PyMC model without sampling."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.display.document import Displayed, Document, Paragraph, Table
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import draws_tree, element_names
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.propriety.findings import improper_findings
from bayes_pp.posterior.updating.history import BatchHistory

from .errors import ImproperPosterior, NoExactPosterior, answering
from .forward import can_go_forward, draw_forward
from .joint import Joint

MOST_ROWS_SHOWN = 6  # of each variable
MOST_VARIABLES_SHOWN = 30


@interruptible()
def exact(model: pm.Model) -> Posterior:
    """The posterior in closed form, by enumeration, or by quadrature over up to three dimensions.

    Raises NoExactPosterior, with the reason, for any other model and wherever the answer would be in doubt.
    """
    with answering():
        return Posterior(model, read_model(model))


class Posterior(Displayed, Mapping[str, Marginal]):
    """Each free variable's marginal, by name. A Deterministic's name may be looked up too.

    Attributes:
        graph: the model that was solved, with all its data.
        method: "closed form", "enumeration" or "quadrature".
        error: the quadrature's estimated error, in posterior standard deviations; otherwise 0.
        log_evidence: the log marginal likelihood; nan under an improper prior, where there is none.
    """

    def __init__(
        self,
        model: pm.Model,
        graph: Graph,
        known: Mapping[str, Marginal] | None = None,
        history: BatchHistory | None = None,
    ) -> None:
        """`known` marginals take the place of those that the graph gives."""
        if not graph.variables:
            raise NoExactPosterior("The model has no free variable, so it has no posterior.")
        self.graph = graph
        self._history = history or BatchHistory.of(model, graph)
        with answering():
            self._joint = Joint.of(graph)
        self._marginals = {**self._joint.marginals, **(known or {})}
        self.method = self._joint.method
        self.error = max(marginal.error for marginal in self._marginals.values())
        proper = all(factor.proper for factor in graph.factors.values())
        if not proper and self.method == "quadrature":
            _require_proper(graph)
        self.log_evidence = float(self._joint.parts.log_integral) if proper else np.nan

    def __getitem__(self, name: str) -> Marginal:
        if name not in self._marginals:
            self._require_outputs([name])
            with interruptible(), answering():
                self._marginals[name] = self._joint.output(name)
        return self._marginals[name]

    def __contains__(self, name: object) -> bool:
        return name in self.graph.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.graph.variables)

    def __len__(self) -> int:
        return len(self.graph.variables)

    @property
    def deterministics(self) -> list[str]:
        return [name for name in self.graph.outputs if name not in self.graph.variables]

    def _require_outputs(self, names: Sequence[str]) -> None:
        outputs = list(self.graph.outputs)
        for name in names:
            if name not in outputs:
                raise KeyError(f"{name!r} is not a free variable or Deterministic; there are {outputs}")

    @interruptible()
    def sample(
        self,
        draws: int = 1000,
        random_seed: Any = None,
        predictive: bool = False,
        var_names: Sequence[str] | str | None = None,
    ) -> xr.DataTree:
        """Independent joint draws, as one chain, of `var_names` or all free variables and Deterministics.

        With `predictive`, the group "posterior_predictive" holds a replicate of the data for each draw.
        """
        if not isinstance(draws, int | np.integer) or draws < 1:
            raise ValueError(f"draws must be a positive whole number, but is {draws!r}")
        names = _names(var_names) or list(self.graph.outputs)
        self._require_outputs(names)
        rng = np.random.default_rng(random_seed)
        with answering():
            drawn = self._joint.draw(draws, rng, dict.fromkeys([*names, *self] if predictive else names))
            replicates = self._replicates(drawn, draws, rng) if predictive else {}
        tree = self._chain({name: drawn[name] for name in names})
        if replicates:
            tree["posterior_predictive"] = self._chain(replicates)["posterior"]
        return tree

    def _replicates(
        self, drawn: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """New data for each draw. PyMC simulates the distributions that have no formula here."""
        factors = [self.graph.factors.get(name) for name in self._history.observed]
        formulas = [factor for factor in factors if factor and can_go_forward(factor)]
        if len(formulas) < len(factors):
            return self._history.simulate(drawn, count, rng)
        state = {name: drawn[name].reshape(count, -1) for name in self}
        return {factor.name: draw_forward(factor, state, count, rng) for factor in formulas}

    def _chain(self, arrays: Mapping[str, np.ndarray]) -> xr.DataTree:
        return draws_tree(self.graph, {name: x[None] for name, x in arrays.items()})

    @interruptible()
    def predictive(self, name: str) -> Marginal:
        """The posterior predictive law of a new value at each element of an observed variable."""
        observed = [factor.name for factor in self.graph.factors.values() if factor.role == "likelihood"]
        if name not in observed:
            raise ValueError(f"{name!r} is not an observed variable; there are {observed}")
        with answering():
            return self._joint.forward(self.graph.factors[name])

    @interruptible()
    def update(self, data: Mapping[str, Any]) -> Posterior:
        """The posterior after further observations: the same as one fit on all the data.

        `data` gives new values of observed variables, and of any `pm.Data` that go with them. Data that
        are left out keep their values in the model, so the same covariates then apply to the new rows.
        Raises ValueError if it is not clear what one fit on all the data would be.
        """
        with answering():
            history = self._history.extended(data)
        return Posterior(history.model, history.graph, history=history)

    def summary(self, var_names: Sequence[str] | str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """A row for each element: mean, sd, median and the interval with equal tails."""
        names = _names(var_names) or list(self)
        return pd.concat([self._rows(name, prob, self[name].size) for name in names])

    def _rows(self, name: str, prob: float, most: int) -> pd.DataFrame:
        shown = np.arange(min(most, self[name].size))
        part = self[name].select(shown)
        lower, upper = part.interval(prob)
        columns = {
            "mean": part.mean(),
            "sd": part.std(),
            "lower": lower,
            "median": part.median(),
            "upper": upper,
        }
        return pd.DataFrame(columns, index=element_names(self.graph, name, shown))

    def document(self) -> Document:
        title = f"Exact posterior: {self.method}"
        if self.error:
            title += f" (estimated error {self.error:.0e} sd)"
        shown = list(self)[:MOST_VARIABLES_SHOWN]
        rows = pd.concat(
            [self._rows(name, 0.95, MOST_ROWS_SHOWN).assign(law=self[name].family) for name in shown]
        )
        table = rows.rename(columns={"lower": "2.5%", "upper": "97.5%"}).reset_index(names="variable")
        return Document(title, [Table(table), Paragraph(" ".join(self._notes(table)), small=True)])

    def _notes(self, table: pd.DataFrame) -> Iterator[str]:
        if hidden := sum(self[name].size for name in self) - len(table):
            yield f"{hidden:,} more elements are in summary()."
        if not np.isfinite(table[["mean", "sd"]]).all(axis=None):
            yield "A moment shown as inf or - does not exist."
        if np.isnan(self.log_evidence):
            yield "There is no evidence, because a prior is improper."
        else:
            yield f"Log evidence {self.log_evidence:.6g}."


def _require_proper(graph: Graph) -> None:
    """Under a flat prior, a plateau that lies too deep for the grid still has an infinite integral."""
    for finding in improper_findings(graph, spikes=False):
        if finding.severity == "error":
            raise ImproperPosterior(f"{finding.message} {finding.advice}")


def _names(var_names: Sequence[str] | str | None) -> list[str]:
    if var_names is None:
        return []
    return [var_names] if isinstance(var_names, str) else list(var_names)
