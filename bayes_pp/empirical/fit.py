"""Empirical Bayes: fit a hierarchy's prior to its groups, and shrink each group towards it."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display import html, text
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.exact import Posterior
from bayes_pp.posterior.marginals.base import Marginal, Tabulated, require_probability
from bayes_pp.posterior.solution import Solution

from .groups import Groups, Shrinkage
from .hierarchy import Hierarchy, for_groups
from .plots import plot_fit
from .roles import with_effects, with_values
from .tables import chance_greater, group_table

ROWS_SHOWN, MOST_VALUES_SHOWN = 10, 8


def empirical_bayes(
    model: pm.Model,
    hyperparameters: Sequence[str] | str | None = None,
    *,
    var_name: str | None = None,
    prob: float = 0.95,
) -> "Fit":
    """Maximise the marginal likelihood of a hierarchy whose groups collapse; the hyperprior plays no part.

    Args:
        model: a PyMC model, with any prior on the hyperparameters.
        hyperparameters: the names to fit; by default, the variables above the groups.
        var_name: the groups' variable, if the model has several; by default the largest.
        prob: the probability in the table's intervals.
    """
    require_probability(prob)
    names = [hyperparameters] if isinstance(hyperparameters, str) else hyperparameters
    try:
        with np.errstate(all="ignore"):
            return Fit(model, Hierarchy(read_model(model), names, var_name), prob)
    except Improper as error:
        raise NoExactPosterior(str(error)) from None


class Fit:
    """The result of `empirical_bayes`.

    Attributes:
        hyperparameters: the fitted values, and Deterministics of them; pooling sends some to inf or 0.
        log_likelihood: the maximum of the log marginal likelihood.
        pooled: whether the groups differ no more than chance allows, so that the fitted prior is a point.
    """

    def __init__(self, model: pm.Model, hierarchy: Hierarchy, prob: float) -> None:
        self._model, self._hierarchy, self._groups, self.prob = model, hierarchy, hierarchy.groups, prob
        self.hyperparameters: dict[str, Any] = {
            k: x if x.shape else float(x) for k, x in hierarchy.values.items()
        }
        self.log_likelihood, self.pooled = hierarchy.log_likelihood, hierarchy.pooled
        self._fitted = hierarchy.surface.dimension > 0

    @cached_property
    @np.errstate(all="ignore")
    def _state(self) -> dict[str, np.ndarray]:
        return self._hierarchy.state_at(self._hierarchy.point)

    @np.errstate(all="ignore")
    def _plugged_in(self, groups: Groups) -> tuple[Shrinkage, Solution, Marginal]:
        shrinkage, solution = groups.shrinkage(self._state), self._hierarchy.plugged_in(self._hierarchy.point)
        solution = solution if groups is self._groups else for_groups(solution, groups)
        if not self.pooled:
            return shrinkage, solution, solution.marginal(groups.tensor)
        ones = np.ones(len(shrinkage.raw))
        point_mass = Tabulated(groups.tensor.shape, shrinkage.prior_mean[:, None], ones[:, None])
        return shrinkage._replace(weight=ones), solution, point_mass

    @cached_property
    def _plug_in(self) -> tuple[Shrinkage, Solution, Marginal]:
        return self._plugged_in(self._groups)

    @cached_property
    @np.errstate(all="ignore")
    def _integral(self) -> tuple[Solution, Marginal] | str:
        """Or the reason why the hyperprior cannot be integrated."""
        try:
            return self._hierarchy.integrated(self._groups) if self._fitted else self._plug_in[1:]
        except NoExactPosterior as reason:
            return f"The hyperprior cannot be integrated, so only plug-in figures are given: {reason}."

    def _under(self, plug_in: bool) -> tuple[Solution, Marginal]:
        if plug_in:
            return self._plug_in[1:]
        if isinstance(self._integral, str):
            raise NoExactPosterior(f"{self._integral} Pass plug_in=True for those.")
        return self._integral

    @cached_property
    def posterior(self) -> Posterior:
        """The plug-in posterior: the exact one, with the hyperparameters fixed at their fitted values."""
        hierarchy = self._hierarchy
        graph = with_values(hierarchy.likelihood, hierarchy.surface.values(hierarchy.point))
        return Posterior(self._model, graph, {self._groups.name: self._plug_in[2]} if self.pooled else {})

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each group.

        `mean` = `weight` × `prior_mean` + (1 − `weight`) × `raw`, under the fitted prior. `sd`, `lower`,
        `upper` and `integrated_mean` integrate over the model's hyperprior; the `plug_in_` columns do not.
        """
        return self._table(slice(None))

    def _table(self, rows: slice | np.ndarray) -> pd.DataFrame:
        shrinkage, _, plug_in = self._plug_in
        integrated = None if isinstance(self._integral, str) else self._integral[1]
        return group_table(self._groups, shrinkage, plug_in, integrated, self.prob, rows)

    def probability_above(self, threshold: ArrayLike, plug_in: bool = False) -> pd.Series:
        """For each group, the probability that its value exceeds the threshold."""
        marginal = self._under(plug_in)[1]
        if isinstance(threshold, pd.Series):
            threshold = threshold.reindex(self._groups.index).to_numpy().reshape(marginal.shape)
        if np.shape(threshold) not in ((), marginal.shape) or np.isnan(threshold).any():
            raise ValueError("the threshold must be one number, or one for each group")
        return pd.Series(np.ravel(marginal.sf(threshold)), self._groups.index, name="probability")

    @np.errstate(all="ignore")
    def probability_greater(self, first: Hashable, second: Hashable, plug_in: bool = False) -> float:
        """The probability that the group labelled `first` exceeds the one labelled `second`."""
        a, b = self._position(first), self._position(second)
        solution, marginal = self._under(plug_in)
        if a == b or (plug_in and self.pooled):
            return float(np.ravel(marginal.mean())[a] > np.ravel(marginal.mean())[b])
        try:
            return chance_greater(solution, self._groups, a, b)
        except Declined as reason:
            raise ValueError(f"{first!r} and {second!r} cannot be compared: {reason}") from None

    def _position(self, label: Hashable) -> int:
        index = self._groups.index
        found = np.atleast_1d(np.arange(len(index))[index.get_loc(label)]) if label in index else []
        if len(found) != 1:
            raise ValueError(
                f"{label!r} must label one element of {self._groups.name}, but labels {len(found)}"
            )
        return int(found[0])

    @np.errstate(all="ignore")
    def score(self, new: Any, sizes: ArrayLike | None = None) -> pd.DataFrame:
        """The table for new groups under the fitted prior, which they do not change.

        Give the same model built on the new groups' data. If all groups share one prior, data will do:
        successes and trials, counts and exposures, estimates and standard errors, or rows of class counts.
        """
        groups = (
            self._groups_of(new)
            if isinstance(new, pm.model.core.BaseModel)
            else self._groups_with(new, sizes)
        )
        if stranger := groups.law.parents - self._hierarchy.surface.graph.variables.keys():
            raise ValueError(f"the new groups depend on {', '.join(sorted(stranger))}, which was not fitted")
        shrinkage, _, plug_in = self._plugged_in(groups)
        integrated = None if self._fitted else plug_in
        if self._fitted and not isinstance(self._integral, str):
            integrated = self._hierarchy.integrated(groups)[1]
        return group_table(groups, shrinkage, plug_in, integrated, self.prob, slice(None))

    def _groups_of(self, model: pm.Model) -> Groups:
        graph, variable = with_effects(read_model(model)), self._groups.law.variable.name
        for name, v in self._hierarchy.surface.graph.variables.items():
            if name not in graph.variables or graph.variables[name].shape != v.shape:
                raise ValueError(f"the new model must have the hyperparameter {name}, in the shape {v.shape}")
        if variable not in graph.variables or self._groups.name not in graph.outputs:
            raise ValueError(f"the new model must have the groups' variable {self._groups.name}")
        return Groups.of(graph, variable, self._groups.name)

    def _groups_with(self, values: ArrayLike, sizes: ArrayLike | None) -> Groups:
        if not self._hierarchy.same_prior_for_all(self._state):
            raise ValueError(
                "the prior differs between groups, so give the new ones as a model, with their covariates"
            )
        return self._groups.with_data(values, sizes)

    @np.errstate(all="ignore")
    def plot(self, kind: str | None = None) -> Any:
        """The "shrinkage", the fitted "prior" over the data, the likelihood "surface", or all three."""
        return plot_fit(self._hierarchy, self._plug_in[0], self._plug_in[2], kind)

    def _view(self) -> tuple[str, str, pd.DataFrame, list[str]]:
        count = self._groups.tensor.size
        values = [
            f"{name} = {', '.join(text.number(x) for x in np.ravel(value))}"
            for name, value in self.hyperparameters.items()
            if np.size(value) <= MOST_VALUES_SHOWN
        ]
        fitted = "; ".join(values) if self._fitted else "The prior is fixed, so nothing was fitted"
        notes = list(self._hierarchy.notes)
        if self.pooled:
            notes.append("Complete pooling: the groups differ no more than chance allows.")
        if isinstance(self._integral, str):
            notes.append(self._integral)
        elif self._fitted:
            solution, marginal = self._integral
            sampled = solution.rule.grid is None and marginal.error > 0
            how = f" (by importance sampling, to about {marginal.error:.2f} sd)" if sampled else ""
            notes.append(
                f"sd and the {self.prob:.0%} interval integrate over the hyperprior{how}; "
                "plug_in_sd does not."
            )
        notes += [f"{count - ROWS_SHOWN:,} more rows are in .table."] * (count > ROWS_SHOWN)
        frame = self._table(np.arange(min(count, ROWS_SHOWN)))
        frame = frame.drop(columns=["integrated_mean", "plug_in_lower", "plug_in_upper"])
        frame.insert(
            0, "group", [", ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in frame.index]
        )
        return (
            f"Empirical Bayes for {self._groups.name}",
            f"{fitted}. Log-likelihood {self.log_likelihood:.4f}.",
            frame,
            notes,
        )

    def __repr__(self) -> str:
        title, fitted, frame, notes = self._view()
        return "\n".join(
            [*map(text.printable, (title, fitted)), text.table(frame), *map(text.printable, notes)]
        )

    def _repr_html_(self) -> str:
        title, fitted, frame, notes = self._view()
        return str(
            html.card(
                title, html.paragraph(fitted), html.table(frame), html.paragraph(html.small(" ".join(notes)))
            )
        )
