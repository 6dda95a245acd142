"""A PyMC distribution outside any model, as `pm.Gamma.dist(2, 3)` returns it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.type import RandomType

from bayes_pp.bridge.reading.distributions import recognise
from bayes_pp.bridge.reading.translate import Translator

from .density import PYTHON_MODE, as_plain, interpreted, lowered, python_mode


def is_distribution(candidate: Any) -> bool:
    """Whether this is the output of one of PyMC's random operations."""
    op = getattr(getattr(candidate, "owner", None), "op", None)
    return hasattr(op, "ndim_supp") or hasattr(getattr(op, "core_op", None), "ndim_supp")


def declared(rv: Any) -> tuple[str, list[np.ndarray]] | None:
    """The key in `LAWS` and the parameters in its order, if it is one of those."""
    distribution = recognise(rv, Translator(lambda _: {}))
    if distribution.law is None:
        return None
    return distribution.key, [np.asarray(x.constant, float) for x in distribution.parameters.values()]


def draws_and_density(rv: Any, count: int) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Seeded draws, and PyMC's log-density of points stacked along a first axis. Nothing is compiled."""
    if parents := [x.name for x in ancestors(rv.owner.inputs) if x.name and is_distribution(x)]:
        raise ValueError(f"it depends on the model's {parents[0]}; write a function that takes {parents[0]}")
    # Drawing reseeds the generators, so it gets its own.
    generators = [x for x in graph_inputs([rv]) if isinstance(x.type, RandomType)]
    rv = clone_replace(rv, {x: pytensor.shared(np.random.default_rng(0)) for x in generators})
    one = as_plain(rv).type()
    many = pt.tensor(dtype=one.dtype, shape=(None, *one.type.shape))
    with python_mode():
        draws = pm.draw(rv, count, random_seed=0, mode=PYTHON_MODE)
        density = rewrite_graph(lowered([pm.logp(rv, one)])[0], include=("stabilize",))
    function = interpreted([many], [vectorize_graph(density, {one: many})])
    return np.asarray(draws), lambda points: function(points.astype(one.dtype))[0]
