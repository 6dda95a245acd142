"""The exact transition matrices of Metropolis and Gibbs on a finite target.

A target is a list or array of weights (one axis for each variable), the same with labels (a dict, Series,
DataFrame or DataArray), or a `Network` with optional evidence. States of probability zero are left out, since
no chain enters them.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_pp.networks.network import Network

from .finite import FiniteChain, in_order_of, probabilities, require_few_states, stochastic

RESIDUE = 1e-14  # left over from rounding, it must not make a periodic chain aperiodic


def metropolis_chain(
    target: Any, proposal: ArrayLike | None = None, *, evidence: Any = None, hastings: bool = True
) -> FiniteChain:
    """S(w → w′) = q(w′ | w) min(1, P(w′) q(w | w′) / (P(w) q(w′ | w))), and what is left over stays at w.

    `proposal` is the matrix q over all the states. By default, states in a row propose a neighbour, and
    states of several variables propose to change one of them. `hastings=False` leaves q out of the ratio.
    """
    joint = _joint(target, evidence)
    if proposal is None:
        q = _default_proposal(joint.index)
    else:
        q = stochastic("the proposal", in_order_of(joint.index, "the proposal", proposal))
    if len(q) != len(joint):
        raise ValueError(f"The proposal has {len(q)} rows, and the target {len(joint)} states.")

    possible = joint.to_numpy() > 0
    P = joint.to_numpy()[possible]
    q = q[np.ix_(possible, possible)]
    back = q.T if hastings else q
    S = np.minimum(q, back * P / P[:, None])  # the formula above, with q(w′ | w) taken inside the minimum
    np.fill_diagonal(S, 0)
    stay = 1 - S.sum(axis=1)
    np.fill_diagonal(S, np.where(stay > RESIDUE, stay, 0))
    return FiniteChain(S, P, joint.index[possible])


def gibbs_chain(target: Any, *, evidence: Any = None, scan: str = "fixed") -> FiniteChain:
    """A step updates every variable in order (`scan="fixed"`), or one at random (`scan="random"`)."""
    if scan not in ("fixed", "random"):
        raise ValueError(f"scan must be 'fixed' or 'random', not {scan!r}.")
    joint = _joint(target, evidence)
    joint = joint[joint > 0]
    differs = _differences(joint.index)
    updates = []
    for differs_in_this in differs:
        # An update reaches the states that agree on every other variable, in proportion to their probability.
        weights = (differs.sum(axis=0) == differs_in_this) * joint.to_numpy()
        updates.append(weights / weights.sum(axis=1, keepdims=True))
    S = reduce(np.matmul, updates) if scan == "fixed" else np.mean(updates, axis=0)
    return FiniteChain(S, joint, joint.index)


def _differences(states: pd.Index) -> np.ndarray:
    """(variable, state, state): whether two states differ in that variable."""
    codes = np.array([pd.factorize(states.get_level_values(level))[0] for level in range(states.nlevels)])
    return codes[:, :, None] != codes[:, None, :]


def _default_proposal(states: pd.Index) -> np.ndarray:
    if states.nlevels == 1:
        q = (np.eye(len(states), k=1) + np.eye(len(states), k=-1)) / 2
    else:
        differs = _differences(states)
        other_values = np.array([max(states.unique(level).size - 1, 1) for level in range(states.nlevels)])
        q = (differs.sum(axis=0) == 1) * np.tensordot(1 / other_values, differs, axes=1) / states.nlevels
    return q + np.diag(np.maximum(1 - q.sum(axis=1), 0))  # a step off the edge is refused


def _joint(target: Any, evidence: Any) -> pd.Series:
    if isinstance(target, Network):
        observed = target.marginals(evidence).evidence
        hidden = [node for node in target.nodes if node not in observed]
        require_few_states(math.prod(len(target.states[node]) for node in hidden))
        return target.query(hidden, evidence)
    if evidence is not None:
        raise ValueError("evidence applies only to a Network.")
    weights = _weights(target)
    require_few_states(len(weights))
    return pd.Series(probabilities("The target's weights", weights), weights.index)


def _weights(target: Any) -> pd.Series:
    """Indexed by state, with a level for each variable."""
    if isinstance(target, dict | pd.Series):
        return pd.Series(target)
    if isinstance(target, pd.DataFrame):
        return target.stack(future_stack=True)
    if isinstance(target, xr.DataArray):
        return target.to_series()
    try:
        table = np.array(target, dtype=float, ndmin=1)
    except TypeError:
        raise ValueError(
            f"A finite target is a table of weights or a Network, not {type(target).__name__}."
        ) from None
    require_few_states(table.size)
    index = pd.MultiIndex.from_product(list(map(range, table.shape))) if table.ndim > 1 else None
    return pd.Series(table.ravel(), index)
