"""A model whose shapes PyMC refuses is refused, and one that it evaluates is read as it evaluates it."""

import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from judge import pymc_density

from bayes_pp.bridge.reading.read import read_model, require_matching_shapes
from bayes_pp.graph.finding import InvalidModel

X = np.arange(4.0)
COLUMN = X[:, None]
REFUSED = [
    (lambda m: pm.Normal("y", m * X, observed=COLUMN), (4, 1), (4,)),
    (lambda m: pm.Normal("y", m * pm.Data("x", X), observed=pm.Data("seen", COLUMN)), (4, 1), (4,)),
    (lambda m: pm.Normal("y", m * X, observed=[1.0]), (1,), (4,)),
    (lambda m: pm.Normal("y", m * np.ones((3, 4)), observed=X[None]), (1, 4), (3, 4)),
    (lambda m: pm.Normal("y", m, observed=X, shape=3), (4,), (3,)),
    (lambda m: pm.Normal("y", m, observed=X, shape=1), (4,), (1,)),
    (lambda m: pm.Normal("y", m * pm.Data("x", [1.0]), observed=X), (1,), (4,)),
    (lambda m: pm.Normal("y", m * pm.Data("x", X[:3]), observed=X), (4,), (3,)),
    (lambda m: pm.Normal("y", m * X, shape=(4, 1)), (4, 1), (4,)),
    (lambda m: pm.Normal("y", m * pm.Data("x", [1.0]), shape=4), (1,), (4,)),
    (lambda m: pm.Gumbel("y", m * X, 1, observed=COLUMN), (4, 1), (4,)),
    (lambda m: pm.Gumbel("y", m * pm.Data("x", X), 1, observed=COLUMN), (4, 1), (4,)),
    (lambda m: pm.ZeroInflatedPoisson("y", 0.5, pt.exp(m * X), observed=COLUMN), (4, 1), (4,)),
    (lambda m: pm.Truncated("y", pm.Gamma.dist(2, pt.exp(m * X)), 0, 9, observed=1 + COLUMN), (4, 1), (4,)),
    (lambda m: pm.MvNormal("y", m * X, np.eye(4), observed=X[:3]), (3,), (4,)),
    (
        lambda m: pm.Categorical("y", pt.special.softmax(m * np.ones((4, 2)), axis=1), observed=0 * COLUMN),
        (4, 1),
        (4, 2),
    ),
    (lambda m: pm.Potential("y", m * pm.Data("x", [1.0]) * X), (1,), (4,)),
    (lambda m: pm.Potential("y", m * pm.Data("x", X[:3]) - X), (3,), (4,)),
]
EVALUATED = [
    lambda m: pm.Normal("y", m * X, observed=COLUMN, shape=(4, 4)),
    lambda m: pm.Normal("y", m, observed=[1.0], shape=3),
    lambda m: pm.Normal("y", m * pm.Data("x", [1.0]), observed=pm.Data("seen", [2.0])),
    lambda m: pm.CustomDist("y", m * X, logp=lambda value, mu: -((value - mu) ** 2), observed=COLUMN),
    lambda m: pm.MvNormal("y", m * X, np.eye(4), observed=np.ones((3, 4))),
]


def built(statement):
    with pm.Model() as model:
        statement(pm.Normal("m"))
    return model


@pytest.mark.parametrize(("statement", "first", "second"), REFUSED)
def test_the_error_names_the_variable_and_both_shapes(statement, first, second):
    with pytest.raises(
        InvalidModel, match=f"^y: .*{re.escape(str(first))}.*{re.escape(str(second))}"
    ) as raised:
        read_model(built(statement))
    assert [(x.code, x.variables) for x in raised.value.findings] == [("broadcast", ("y",))]


@pytest.mark.parametrize("statement", EVALUATED)
def test_what_pymc_evaluates_is_read(statement):
    model = built(statement)
    graph = read_model(model)
    state = {"m": np.array([0.3])}
    assert graph.log_density(state) == pytest.approx(pymc_density(model, graph)(state))


def test_all_faults_are_reported_together_and_shapes_can_be_checked_alone():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 1)
        pm.Poisson("counts", rate, observed=[-1])
        require_matching_shapes(model)
        pm.Normal("child of a fault", pm.Beta("p", -1, 1))
        pm.Normal("y", rate * X, observed=COLUMN)
    with pytest.raises(InvalidModel) as raised:
        read_model(model)
    found = [(x.code, *x.variables) for x in raised.value.findings]
    assert found == [("support", "counts"), ("support", "p"), ("broadcast", "y")]
    with pytest.raises(InvalidModel, match=r"^y: .*\(4, 1\)"):
        require_matching_shapes(model)
