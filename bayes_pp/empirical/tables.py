"""What is said of groups under a posterior of the hyperparameters, be it one point or many."""

import numpy as np
import pandas as pd
from scipy import special

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.rows import take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.posterior.marginals.base import Marginal, Selection
from bayes_pp.posterior.marginals.given import is_normal
from bayes_pp.posterior.solution import Solution

from .groups import Groups, Shrinkage

SCORES = np.linspace(-7, 7, 113)


def group_table(
    groups: Groups,
    shrinkage: Shrinkage,
    plug_in: Marginal,
    integrated: Marginal | None,
    prob: float,
    rows: slice | np.ndarray,
) -> pd.DataFrame:
    positions = np.arange(plug_in.size)[rows]

    def spread(marginal: Marginal | None) -> list[np.ndarray]:
        if marginal is None:
            return [np.full(len(positions), np.nan)] * 4
        chosen = Selection(marginal, positions)
        return [chosen.mean(), chosen.std(), *chosen.interval(prob)]

    narrow = spread(plug_in)
    wide = narrow if integrated is plug_in else spread(integrated)
    columns = {
        "raw": shrinkage.raw[rows],
        "prior_mean": shrinkage.prior_mean[rows],
        "weight": shrinkage.weight[rows],
        "mean": narrow[0],
        **dict(zip(("sd", "lower", "upper"), wide[1:], strict=True)),
        "integrated_mean": wide[0],
        **dict(zip(("plug_in_sd", "plug_in_lower", "plug_in_upper"), narrow[1:], strict=True)),
    }
    return pd.DataFrame(columns, index=groups.index[rows])


def chance_greater(solution: Solution, groups: Groups, first: int, second: int) -> float:
    """P(first > second). Both move with the hyperparameters, so they are compared at each node."""
    if is_normal(groups.law):
        gap = take(groups.tensor.expr, np.array([first])) - take(groups.tensor.expr, np.array([second]))
        return float(solution.marginal(Tensor(gap, ())).sf(0))
    variable = groups.law.variable
    if groups.law.family.event_ndim and first // variable.shape[-1] == second // variable.shape[-1]:
        raise Declined("they are shares of the same whole, not two groups")
    given, nodes = solution.given(variable.name), solution.rule.nodes
    nodes = nodes[nodes.weights > 1e-11]
    parameters = given.parameters(nodes.state, np.array([first, second]))
    # Over the quantiles of the narrower one, the other's distribution function is smooth.
    narrower = given.kernel.moments(*parameters)[1].argmin(axis=1)
    narrow, wide = (
        given.kernel.frozen(*[p[np.arange(len(nodes)), k] for p in parameters])
        for k in (narrower, 1 - narrower)
    )
    wins = special.softmax(-(SCORES**2) / 2) @ wide.cdf(narrow.ppf(special.ndtr(SCORES)[:, None]))
    return float(nodes.weights @ np.where(narrower == 0, wins, 1 - wins))
