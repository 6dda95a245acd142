"""Our derivatives against PyTensor's, on the structures of the net."""

import numpy as np
import pytensor
import pytest
from pymc.logprob.utils import ParameterValueError
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.pytensorf import gradient as pymc_gradient
from pymc.pytensorf import rewrite_pregrad

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.algebra import lift
from bayes_pp.expr.derivatives import gradient
from bayes_pp.expr.evaluate import Evaluator
from net.cases import MODELS_PER_STRUCTURE, Case
from net.density import REWRITTEN, uncompiled

POINTS = 4


def our_gradient(graph, variables, point):
    value = Evaluator({name: np.ravel(x).astype(float) for name, x in point.items()})
    unknowns = [variable.unknown for variable in variables]
    total = 0.0
    for term in graph.touching(variable.name for variable in variables):
        parts = gradient(term.expr, lift(term.weight), len(term.weight), unknowns)
        total += np.concatenate([value.rows(parts[variable.name], variable.size) for variable in variables])
    return total + np.zeros(sum(variable.size for variable in variables))


def compared_points(seed):
    """Hold the gradients against each other at draws from the prior, and count the points that could be."""
    case = Case.of(seed)
    logp, outputs = case.family.density(case.prior_draws, case.data)
    if not np.isfinite(logp).any():
        return 0
    graph = read_model(case.model)
    # On a simplex or a subspace, two right gradients may differ in the directions that leave it.
    variables = [variable for variable in graph.variables.values() if variable.space == "real"]
    if not variables:
        return 0
    model = remove_value_transforms(case.model)
    with uncompiled():
        wanted = [model.rvs_to_values[model[variable.name]] for variable in variables]
        symbolic = pymc_gradient(rewrite_pregrad(model.logp()), wanted)
        theirs = pytensor.function(model.value_vars, symbolic, mode=REWRITTEN, on_unused_input="ignore")
        compared = 0
        for i in np.flatnonzero(np.isfinite(logp))[:POINTS]:
            point = {value.name: outputs[value.name][i] for value in model.value_vars}
            try:
                expected = theirs(**point)
            except ParameterValueError:  # in a branch that is not taken
                continue
            if np.isfinite(expected).all():
                sizes = np.concatenate([np.ravel(outputs[v.name].std(axis=0)) for v in variables])
                ours = our_gradient(graph, variables, point)
                np.testing.assert_allclose(ours * sizes, expected * sizes, 1e-6, 1e-7, err_msg=case.source())
                compared += 1
    return compared


@pytest.mark.parametrize("structures", [range(10), pytest.param(range(10, 250), marks=pytest.mark.slow)])
def test_the_gradient_is_pymcs(structures):
    counts = [compared_points(structure * MODELS_PER_STRUCTURE) for structure in structures]
    assert np.count_nonzero(counts) > len(structures) / 3
