"""Empirical Bayes: fit a hierarchy's prior to its groups, and shrink each group towards it."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display import text
from bayes_pp.display.document import Displayed, Document, Paragraph, Table
from bayes_pp.display.names import named
from bayes_pp.graph.labels import by_label
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.exact import Posterior
from bayes_pp.posterior.marginals.base import Marginal, require_probability
from bayes_pp.posterior.marginals.tabulated import Tabulated
from bayes_pp.posterior.solution import Solution

from .estimate import Estimate
from .groups import Groups, Shrinkage
from .hierarchy import Hierarchy, for_groups
from .integration import Integrator
from .roles import with_values
from .scoring import groups_of_data, groups_of_model
from .tables import chance_greater, group_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROWS_SHOWN = 10
MOST_VALUES_SHOWN = 8  # of one hyperparameter
LEGEND = (
    "`raw` is a group's estimate from its own data. `mean` moves that towards `prior_mean`, the mean of the "
    "prior, by the share `weight`."
)


@interruptible()
def empirical_bayes(
    model: pm.Model,
    hyperparameters: Sequence[str] | str | None = None,
    *,
    var_name: str | None = None,
    prob: float = 0.95,
) -> "Fit":
    """Fit the prior that a hierarchy's groups share, by maximising the marginal likelihood.

    The groups must be conjugate, so that a formula integrates them out. The hyperprior, which is the prior
    of the hyperparameters, plays no part in the fit. It counts only in the doubt about each group.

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
            return Fit(model, Estimate(Hierarchy(read_model(model), names, var_name)), prob)
    except Improper as error:
        raise NoExactPosterior(str(error)) from None


class _PlugIn(NamedTuple):
    """Some groups, with the hyperparameters fixed at their fitted values."""

    shrinkage: Shrinkage
    solution: Solution
    marginal: Marginal


class Fit(Displayed):
    """The result of `empirical_bayes`.

    Attributes:
        hyperparameters: the fitted values, and Deterministics of them; pooling sends some to inf or 0.
        log_likelihood: the maximum of the log marginal likelihood.
        pooled: whether the groups differ no more than chance allows, so that the fitted prior is a point.
    """

    def __init__(self, model: pm.Model, estimate: Estimate, prob: float) -> None:
        self._model = model
        self._estimate = estimate
        self._hierarchy = estimate.hierarchy
        self._groups = estimate.hierarchy.groups
        self._integrator = Integrator(estimate)
        self.prob = prob
        self.hyperparameters: dict[str, Any] = {
            name: value if value.shape else float(value) for name, value in estimate.values.items()
        }
        self.log_likelihood = estimate.log_likelihood
        self.pooled = estimate.pooled

    @cached_property
    def posterior(self) -> Posterior:
        """The plug-in posterior: the exact one, with the hyperparameters fixed at their fitted values."""
        graph = with_values(self._hierarchy.likelihood, self._hierarchy.surface.values(self._estimate.point))
        return Posterior(
            self._model, graph, {self._groups.name: self._plug_in.marginal} if self.pooled else {}
        )

    @cached_property
    @interruptible()
    def table(self) -> pd.DataFrame:
        """A row for each group.

        `mean` = `weight` × `prior_mean` + (1 − `weight`) × `raw`, under the fitted prior. `sd`, `lower`,
        `upper` and `integrated_mean` integrate over the model's hyperprior; the `plug_in_` columns do not.
        """
        return self._table(slice(None))

    def probability_above(self, threshold: ArrayLike, plug_in: bool = False) -> pd.Series:
        """For each group, the probability that its value exceeds the threshold."""
        _, marginal = self._under(plug_in)
        threshold = by_label(threshold, self._groups.axes(), "the threshold")
        fits = threshold.ndim == len(marginal.shape) and all(
            given in (1, wanted) for given, wanted in zip(threshold.shape, marginal.shape, strict=True)
        )
        if not (threshold.ndim == 0 or fits) or np.isnan(threshold).any():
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

    @interruptible()
    @np.errstate(all="ignore")
    def score(self, new: Any, sizes: ArrayLike | None = None) -> pd.DataFrame:
        """The table for new groups under the fitted prior, which they do not change.

        Give the same model built on the new groups' data. If all groups share one prior, data will do:
        successes and trials, counts and exposures, estimates and standard errors, or rows of class counts.
        """
        if isinstance(new, pm.model.core.BaseModel):
            groups = groups_of_model(self._hierarchy, read_model(new))
        elif self._groups.share_one_prior(self._state):
            groups = groups_of_data(self._groups, new, sizes)
        else:
            raise ValueError(
                "the prior differs between groups, so give the new ones as a model, with their covariates"
            )
        if unfitted := groups.law.parents - self._hierarchy.surface.graph.variables.keys():
            raise ValueError(f"the new groups depend on {named(sorted(unfitted))}, which was not fitted")
        shrinkage, _, plug_in = self._plugged_in(groups)
        integrated: Marginal | None = None
        if not self._estimate.fitted:
            integrated = plug_in
        elif not isinstance(self._integral, str):
            _, integrated = self._integrator.posterior_of(groups)
        return group_table(groups, shrinkage, plug_in, integrated, self.prob, slice(None))

    @np.errstate(all="ignore")
    def plot(self, kind: str | None = None) -> "Figure":
        """The "shrinkage", the fitted "prior" over the data, the likelihood "surface", or all three."""
        from .plots import plot_fit  # matplotlib is slow to import

        return plot_fit(self._estimate, self._plug_in.shrinkage, self._plug_in.marginal, kind)

    def document(self) -> Document:
        count = self._groups.tensor.size
        rows = self._table(np.arange(min(count, ROWS_SHOWN)))
        rows = rows.drop(columns=["integrated_mean", "plug_in_lower", "plug_in_upper"])
        labels = [", ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in rows.index]
        rows.insert(0, "group", labels)
        notes = [LEGEND, self._about_intervals()]
        if count > ROWS_SHOWN:
            notes.append(f"{count - ROWS_SHOWN:,} more rows are in `.table`.")
        parts = Paragraph(self._findings()), Table(rows), Paragraph(" ".join(notes), small=True)
        return Document(f"Empirical Bayes for `{self._groups.name}`", parts)

    def _findings(self) -> str:
        if not self._estimate.fitted:
            return (
                f"The prior is fixed, so nothing was fitted. Its log-likelihood is {self.log_likelihood:.4f}."
            )
        values = [
            f"`{name}` = {', '.join(map(text.number, np.ravel(value)))}"
            for name, value in self.hyperparameters.items()
            if np.size(value) <= MOST_VALUES_SHOWN
        ]
        sentences = [
            "The prior that fits best has "
            f"{'; '.join([*values, f'log-likelihood {self.log_likelihood:.4f}'])}."
        ]
        if self.pooled:
            sentences.append("The groups differ no more than chance allows, so they are pooled completely.")
        return " ".join(sentences + self._estimate.notes)

    def _about_intervals(self) -> str:
        if isinstance(self._integral, str):
            return self._integral
        interval = f"`lower` and `upper` enclose {self.prob:.0%} of the posterior."
        if not self._estimate.fitted:
            return interval
        solution, marginal = self._integral
        sampled = solution.rule.grid is None and marginal.error > 0
        how = f" (by importance sampling, to about {marginal.error:.2f} sd)" if sampled else ""
        return f"{interval} They and `sd` allow for doubt about the fitted prior{how}; `plug_in_sd` does not."

    @cached_property
    @np.errstate(all="ignore")
    def _state(self) -> dict[str, np.ndarray]:
        return self._hierarchy.state_at(self._estimate.point)

    @cached_property
    def _plug_in(self) -> _PlugIn:
        return self._plugged_in(self._groups)

    @np.errstate(all="ignore")
    def _plugged_in(self, groups: Groups) -> _PlugIn:
        shrinkage = groups.shrinkage(self._state)
        solution = self._hierarchy.plugged_in(self._estimate.point)
        if groups is not self._groups:
            solution = for_groups(solution, groups)
        if not self.pooled:
            return _PlugIn(shrinkage, solution, solution.marginal(groups.tensor))
        ones = np.ones(len(shrinkage.raw))
        point_mass = Tabulated(groups.tensor.shape, shrinkage.prior_mean[:, None], ones[:, None])
        return _PlugIn(shrinkage._replace(weight=ones), solution, point_mass)

    @cached_property
    @interruptible()
    @np.errstate(all="ignore")
    def _integral(self) -> tuple[Solution, Marginal] | str:
        """The posterior under the hyperprior, or the reason why there is none."""
        if not self._estimate.fitted:
            return self._plug_in.solution, self._plug_in.marginal
        try:
            return self._integrator.posterior_of(self._groups)
        except NoExactPosterior as reason:
            return f"The hyperprior cannot be integrated, so only plug-in figures are given: {reason}."

    def _under(self, plug_in: bool) -> tuple[Solution, Marginal]:
        if plug_in:
            return self._plug_in.solution, self._plug_in.marginal
        if isinstance(self._integral, str):
            raise NoExactPosterior(f"{self._integral} Pass plug_in=True for those.")
        return self._integral

    def _table(self, rows: slice | np.ndarray) -> pd.DataFrame:
        shrinkage, _, plug_in = self._plug_in
        integrated = None if isinstance(self._integral, str) else self._integral[1]
        return group_table(self._groups, shrinkage, plug_in, integrated, self.prob, rows)

    def _position(self, label: Hashable) -> int:
        index = self._groups.index
        found = np.atleast_1d(np.arange(len(index))[index.get_loc(label)]) if label in index else []
        if len(found) != 1:
            raise ValueError(
                f"{label!r} must label one element of `{self._groups.name}`, but labels {len(found)}"
            )
        return int(found[0])
