"""What is said of groups under a posterior of the hyperparameters, be it one point or many."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.rows import take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.posterior.marginals.base import Marginal, SomeElements
from bayes_pp.posterior.solution import Solution

from .groups import Groups, Shrinkage

SCORES = np.linspace(-7, 7, 113)  # of a standard normal: a grid for integrating over quantiles
NEGLIGIBLE_WEIGHT = 1e-11


class _Summary(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def _summary(marginal: Marginal | None, positions: np.ndarray, prob: float) -> _Summary:
    if marginal is None:
        return _Summary(*np.full((4, len(positions)), np.nan))
    chosen = SomeElements(marginal, positions)
    return _Summary(chosen.mean(), chosen.std(), *chosen.interval(prob))


def group_table(
    groups: Groups,
    shrinkage: Shrinkage,
    plug_in: Marginal,
    integrated: Marginal | None,
    prob: float,
    rows: slice | np.ndarray,
) -> pd.DataFrame:
    positions = np.arange(plug_in.size)[rows]
    narrow = _summary(plug_in, positions, prob)
    wide = narrow if integrated is plug_in else _summary(integrated, positions, prob)
    columns = {
        "raw": shrinkage.raw[rows],
        "prior_mean": shrinkage.prior_mean[rows],
        "weight": shrinkage.weight[rows],
        "mean": narrow.mean,
        "sd": wide.sd,
        "lower": wide.lower,
        "upper": wide.upper,
        "integrated_mean": wide.mean,
        "plug_in_sd": narrow.sd,
        "plug_in_lower": narrow.lower,
        "plug_in_upper": narrow.upper,
    }
    return pd.DataFrame(columns, index=groups.index[rows])


def chance_greater(solution: Solution, groups: Groups, first: int, second: int) -> float:
    """P(first > second). Both move with the hyperparameters, so they are compared at each node."""
    if groups.law.normal:
        values = groups.tensor.expr
        difference = take(values, np.array([first])) - take(values, np.array([second]))
        return float(solution.marginal(Tensor(difference, ())).sf(0))
    variable = groups.law.variable
    if groups.law.family.event_ndim and first // variable.shape[-1] == second // variable.shape[-1]:
        raise Declined("they are shares of the same whole, not two groups")
    given = solution.given(variable.name)
    nodes = solution.rule.nodes[solution.rule.nodes.weights > NEGLIGIBLE_WEIGHT]
    parameters = given.parameters(nodes.state, np.array([first, second]))
    # Over the quantiles of the narrower one, the other's distribution function is smooth.
    narrower = given.law.moments(*parameters)[1].argmin(axis=1)
    narrow, wide = (
        given.law.frozen(*[p[np.arange(len(nodes)), k] for p in parameters]) for k in (narrower, 1 - narrower)
    )
    wins = special.softmax(-(SCORES**2) / 2) @ wide.cdf(narrow.ppf(special.ndtr(SCORES)[:, None]))
    return float(nodes.weights @ np.where(narrower == 0, wins, 1 - wins))
