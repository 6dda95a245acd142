"""The posterior of a PyMC model without sampling."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.display import html, text
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import draws_tree, element_names
from bayes_pp.posterior.marginals.base import Marginal

from .errors import NoExactPosterior
from .joint import Joint
from .updating import with_more_data

MOST_ROWS_SHOWN = 6  # of each variable


def exact(model: pm.Model) -> "Posterior":
    """The posterior in closed form, by enumeration, or by quadrature over up to three dimensions.

    Raises NoExactPosterior, with the reason, for any other model and wherever the answer would be in doubt.
    """
    return Posterior(model, read_model(model))


class Posterior(Mapping[str, Marginal]):
    """Each free variable's marginal, by name. A Deterministic's name may be looked up too.

    Attributes:
        method: "closed form", "enumeration" or "quadrature".
        error: the quadrature's estimated error, in posterior standard deviations; otherwise 0.
        log_evidence: the log marginal likelihood; nan under an improper prior, where there is none.
    """

    def __init__(self, model: pm.Model, graph: Graph, known: Mapping[str, Marginal] | None = None) -> None:
        if not graph.variables:
            raise NoExactPosterior("the model has no free variable")
        self._model, self._graph = model, graph
        try:
            with np.errstate(all="ignore"):
                self._joint = Joint.of(graph)
        except Improper as error:
            raise NoExactPosterior(str(error)) from None
        self._marginals = {**self._joint.marginals, **(known or {})}
        self.method: str = self._joint.method
        self.error: float = max(marginal.error for marginal in self._marginals.values())
        improper = any(factor.law in ("flat", "half_flat") for factor in graph.factors.values())
        self.log_evidence: float = np.nan if improper else self._joint.log_integral

    def __getitem__(self, name: str) -> Marginal:
        if name not in self._marginals:
            if name not in self._graph.outputs:
                raise KeyError(
                    f"{name!r} is not a free variable or Deterministic; there are {list(self._graph.outputs)}"
                )
            with np.errstate(all="ignore"):
                self._marginals[name] = self._joint.output(name)
        return self._marginals[name]

    def __contains__(self, name: object) -> bool:
        return name in self._graph.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph.variables)

    def __len__(self) -> int:
        return len(self._graph.variables)

    def sample(self, draws: int = 1000, random_seed: Any = None, predictive: bool = False) -> xr.DataTree:
        """Independent joint draws of the free variables and Deterministics, as one chain.

        With `predictive`, the group "posterior_predictive" holds a replicate of the data for each draw.
        """
        if not isinstance(draws, int | np.integer) or draws < 1:
            raise ValueError(f"draws must be a positive whole number, but is {draws!r}")
        rng = np.random.default_rng(random_seed)
        with np.errstate(all="ignore"):
            drawn = self._joint.draw(draws, rng)
            replicates = self._joint.replicate(self._model, drawn, rng) if predictive else {}
        tree = self._chain(drawn)
        if replicates:
            tree["posterior_predictive"] = self._chain(replicates)["posterior"]
        return tree

    def _chain(self, arrays: Mapping[str, np.ndarray]) -> xr.DataTree:
        return draws_tree(self._graph, {name: x[None] for name, x in arrays.items()})

    def predictive(self, name: str) -> Marginal:
        """The posterior predictive law of a new value at each element of an observed variable."""
        factor = self._graph.factors.get(name)
        if factor is None or factor.role != "likelihood":
            observed = [f.name for f in self._graph.factors.values() if f.role == "likelihood"]
            raise ValueError(f"{name!r} is not an observed variable; there are {observed}")
        with np.errstate(all="ignore"):
            return self._joint.forward(factor)

    def update(self, data: Mapping[str, Any]) -> "Posterior":
        """The posterior after further observations, with this one as the prior.

        `data` gives new values of observed variables, and of any `pm.Data` that go with them.
        """
        return Posterior(self._model, with_more_data(self._graph, self._model, data))

    def summary(self, var_names: list[str] | str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """A row for each element: mean, sd, median and the interval with equal tails."""
        names = [var_names] if isinstance(var_names, str) else var_names or list(self)
        return pd.concat([self._rows(name, prob, self[name].size) for name in names])

    def _rows(self, name: str, prob: float, most: int) -> pd.DataFrame:
        marginal = self[name]
        shown = np.arange(min(most, marginal.size))
        part = marginal[np.unravel_index(shown, marginal.shape)] if marginal.shape else marginal
        lower, upper = part.interval(prob)
        columns = {
            "mean": part.mean(),
            "sd": part.std(),
            "lower": lower,
            "median": part.median(),
            "upper": upper,
        }
        return pd.DataFrame(columns, index=element_names(self._graph, name, shown))

    def _view(self) -> tuple[str, pd.DataFrame, str]:
        title = f"Exact posterior: {self.method}" + (
            f" (error below {self.error:.0e} sd)" if self.error else ""
        )
        rows = [self._rows(name, 0.95, MOST_ROWS_SHOWN).assign(law=self[name].family) for name in self]
        frame = (
            pd.concat(rows).rename(columns={"lower": "2.5%", "upper": "97.5%"}).reset_index(names="variable")
        )
        hidden = sum(self[name].size for name in self) - len(frame)
        notes = [f"{hidden:,} more elements are in summary()."] * bool(hidden)
        if not np.isfinite(frame[["mean", "sd"]]).all(axis=None):
            notes.append("A moment shown as inf or - does not exist.")
        known = not np.isnan(self.log_evidence)
        notes.append(
            f"Log evidence {self.log_evidence:.6g}." if known else "No evidence: a prior is improper."
        )
        return title, frame, " ".join(notes)

    def __repr__(self) -> str:
        title, frame, notes = self._view()
        return "\n".join([title, text.table(frame), notes])

    def _repr_html_(self) -> str:
        title, frame, notes = self._view()
        return str(html.card(title, html.table(frame), html.paragraph(html.small(notes))))
