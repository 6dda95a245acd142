import numpy as np
import pymc as pm
import pytest

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.evaluate import evaluate
from bayes_pp.expr.tensors import tensor
from bayes_pp.graph.laws import LAWS
from bayes_pp.graph.terms import log_density


@pytest.fixture(scope="module")
def graph():
    with pm.Model() as model:
        top = pm.Flat("top")
        middle = pm.Normal("middle", top)
        pm.Normal("y", middle, observed=1.0)
        pm.Normal("prediction", middle)
        pm.Normal("restricting", 0, top - middle)
        pm.Beta("alone", 2, 2)
    return read_model(model)


def test_the_structure_of_a_graph(graph):
    assert graph.childless() == ["prediction", "restricting", "alone"]
    assert graph.removable() == ["prediction", "alone"]
    assert graph.parents("middle") == ["top"]
    assert graph.parents("y", "restricting") == ["top", "middle"]
    assert graph.components() == [{"top", "middle", "prediction", "restricting"}, {"alone"}]
    assert graph.linked_to("prediction", given=["middle"]) == []
    assert [name for name, factor in graph.factors.items() if not factor.proper] == ["top"]


def test_an_impossible_state_is_told_from_one_that_overflows(graph):
    state = {name: np.full((3, 1), 0.5) for name in graph.variables}
    state["top"] = np.array([[1.0], [0.0], [1e200]])
    possible, impossible, overflowing = log_density(graph.terms, state, unknown=np.nan)
    assert np.isfinite(possible) and impossible == -np.inf and np.isnan(overflowing)
    assert graph.log_density(state)[2] == -np.inf


@pytest.mark.parametrize("name", [name for name, law in LAWS.items() if law.scipy and not law.event_ndim])
def test_a_law_is_its_scipy_form(name):
    law = LAWS[name]
    parameters = [
        0.3 if domain == "probability" else 2.0 + 3 * k for k, domain in enumerate(law.domains.values())
    ]
    frozen = law.scipy(*parameters)
    x = frozen.rvs(5, random_state=0)
    ours = evaluate(law.density(tensor(x), *map(tensor, parameters)).expr, {})
    expected = frozen.logpmf(x) if hasattr(frozen.dist, "pmf") else frozen.logpdf(x)
    np.testing.assert_allclose(np.broadcast_to(ours, 5), expected)
