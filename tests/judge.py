"""Hold our factor graph and conditionals against PyMC's density and SciPy's distributions."""

import numpy as np
import pymc as pm
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from scipy import special, stats

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import candidates, collapse
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.conditionals.finite import Finite
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.graph.points import random_point

UNCOMPILED = Mode("py", RewriteDatabaseQuery(include=["lower_xtensor"]))


def possible_states(graph, rng, count):
    states = []
    for _ in range(400 * count):
        state = {name: random_point(v, rng, spread=1.0) for name, v in graph.variables.items()}
        for name, v in graph.variables.items():
            if v.space == "definite":
                state[name] = stats.wishart(5, np.eye(v.shape[-1]) / 5).rvs(random_state=rng).ravel()
        if np.isfinite(graph.log_density(state)):
            states.append(state)
        if len(states) == count:
            return states
    raise AssertionError("found too few possible states")


def pymc_density(model, graph):
    """PyMC's density on the variables' own scale, built with nothing of ours."""
    values = {rv: rv.type() for rv in model.free_RVs}
    given = values | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    terms = transformed_conditional_logp(model.basic_RVs, rvs_to_values=given, rvs_to_transforms={})
    terms += replace_rvs_by_values(model.potentials, rvs_to_values=given)
    # PyMC's CAR sums a scalar along an axis, which only compiled code lets pass.
    mode = None if any(isinstance(rv.owner.op, pm.CAR) for rv in model.basic_RVs) else UNCOMPILED
    function = pm.compile(list(values.values()), terms, mode=mode, on_unused_input="ignore")

    def density(state):
        arrays = [state[rv.name].reshape(graph.variables[rv.name].shape).astype(rv.dtype) for rv in values]
        with np.errstate(all="ignore"):
            return sum(term.sum() for term in function(*arrays))

    return density


def conditional_density(law, state):
    """The log-density of a conditional, computed by SciPy from its parameters."""
    if isinstance(law, Conjugate):
        x, parameters = state[law.variable.name].reshape(law.variable.shape), law.values(state)
        if not law.family.event_ndim:
            return law.family.distribution(*parameters).logpdf(x).sum()
        events = np.ndindex(x.shape[: -law.family.event_ndim])
        return sum(law.family.distribution(*[p[i] for p in parameters]).logpdf(x[i]) for i in events)
    if isinstance(law, Finite):
        size = law.variable.size
        logits = Evaluator(state).rows(law.logits, size * len(law.support)).reshape(size, -1)
        chosen = np.searchsorted(law.support, state[law.variable.name])
        logits = np.where(np.isnan(logits), -np.inf, logits)
        return special.log_softmax(logits, axis=1)[np.arange(size), chosen].sum()
    solved = law.solve(state)
    covariance = solved.covariance()
    np.testing.assert_allclose(solved.variances(), np.diag(covariance), rtol=1e-8)
    x = np.concatenate([state[v.name] for v in law.variables])
    return stats.multivariate_normal(solved.mean, covariance).logpdf(x)


def assert_matches_pymc(model, seed=0):
    """The density, every conditional, and every collapse down to what is left. Returns that remainder."""
    graph = read_model(model)
    states = possible_states(graph, np.random.default_rng(seed), 3)
    truth = np.array([*map(pymc_density(model, graph), states)])
    np.testing.assert_allclose([graph.log_density(state) for state in states], truth, rtol=1e-7, atol=1e-6)
    ours = np.array([graph.log_density(state) for state in states])
    while True:
        reduced = []
        for law in candidates(graph):
            try:
                smaller = collapse(graph, law)
            except Declined:
                continue
            # The marginal never sees the block, so this holds only if it and the conditional are right.
            expected = ours - [conditional_density(law, state) for state in states]
            kept = [{name: state[name] for name in smaller.variables} for state in states]
            np.testing.assert_allclose(
                [smaller.log_density(state) for state in kept], expected, rtol=1e-9, atol=1e-8
            )
            reduced.append((smaller, expected))
        if not reduced:
            return graph
        graph, ours = reduced[0]
