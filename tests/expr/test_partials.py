"""Every operation and every function of whole arrays against central differences."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numba import njit
from scipy import special

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.normal.functions import CholeskySolve
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.matrices import Cholesky, Inverse, LogDeterminant
from bayes_pp.expr.nodes import Apply, Const, Unknown, Whole
from bayes_pp.expr.operations import OPERATIONS
from bayes_pp.expr.rows import elements
from bayes_pp.native import gamma
from bayes_pp.native.arrays.cholesky import Pattern

STEP = 1e-6
ROWS = 12
TWO_ARGUMENTS = [
    "add",
    "mul",
    "pow",
    "divide",
    "gammainc",
    "gammaincc",
    "ive",
    "gate",
    "lt",
    "le",
    "eq",
    "and",
    "or",
    "mod",
    "maximum",
    "minimum",
    "log_rising",
]


@pytest.mark.parametrize("op", OPERATIONS)
def test_partials_of_an_operation(op):
    rng = np.random.default_rng(0)
    state = {name: rng.uniform(0.2, 3, ROWS) for name in "ab"}
    a, b = (elements(Unknown(name, ROWS)) for name in "ab")
    special_cases = {
        "power": (a, Const(2.5)),
        "betainc": (a, b, Const(np.linspace(0.1, 0.9, ROWS))),
        "polygamma": (Const(1.0), a),
        "where": (Const(np.arange(ROWS) % 2.0), a, b),
    }
    node = Apply(op, special_cases.get(op, (a, b) if op in TWO_ARGUMENTS else (a,)))
    if op == "log1mexp":
        state["a"] *= -1
    if op == "ndtri":
        state["a"] /= 4
    for argument, partial in zip(node.args, node.partials, strict=True):
        for name in argument.variables:
            up, down = (Evaluator(state | {name: state[name] + step})(node) for step in (STEP, -STEP))
            ours = 0.0 if partial is None else Evaluator(state).rows(partial, ROWS)
            np.testing.assert_allclose(ours, (up - down) / (2 * STEP), rtol=1e-6, atol=1e-8)


def assert_derivative(function, values, directions):
    names = [f"x{k}" for k in range(len(values))]
    arguments = tuple(elements(Unknown(name, size)) for name, size in zip(names, function.sizes, strict=True))
    state = dict(zip(names, values, strict=True))
    cotangent = np.random.default_rng(1).normal(size=function.size)
    node = Whole(function, arguments)
    gradients = function.derivative(arguments, node, Const(cotangent))
    for name, gradient, direction in zip(names, gradients, directions, strict=True):
        up, down = (Evaluator(state | {name: state[name] + h * direction})(node) for h in (STEP, -STEP))
        ours = Evaluator(state).rows(gradient, len(direction)) @ direction
        assert ours == pytest.approx(cotangent @ (up - down) / (2 * STEP), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("kind", [Inverse, Cholesky, LogDeterminant])
@pytest.mark.parametrize(("count", "order"), [(1, 1), (2, 3), (1, 30)])
def test_derivative_of_a_matrix_function(kind, count, order):
    roots, direction = np.random.default_rng(0).normal(size=(2, count, order, order))
    matrices = roots @ roots.mT + np.eye(order)
    direction = direction + direction.mT if kind is LogDeterminant else direction
    assert_derivative(kind(count, order), [matrices.ravel()], [direction.ravel()])


def test_a_foreign_function_has_pytensors_gradient():
    with pm.Model() as model:
        pm.Deterministic("matrix", pt.linalg.expm(pm.Normal("x", shape=(3, 3))))
    function = read_model(model).outputs["matrix"].expr.function
    value, direction = np.random.default_rng(0).normal(size=(2, 9))
    assert_derivative(function, [value], [direction])


def test_compiled_digamma_and_polygamma():
    compiled = njit(lambda x: (gamma.digamma(x), gamma.polygamma(1.0, x), gamma.polygamma(2.0, x)))
    points = np.geomspace(1e-8, 1e12, 200)
    expected = special.polygamma([0, 1, 2], points[:, None])
    np.testing.assert_allclose([compiled(x) for x in points], expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize(("size", "bandwidth"), [(1, 0), (3, 2), (9, 0), (14, 1), (30, 29), (200, 3)])
def test_derivative_of_a_normal_blocks_solve(size, bandwidth):
    rng = np.random.default_rng(0)
    row, column = np.nonzero(np.tri(size) - np.tri(size, k=-bandwidth - 1))
    pattern = Pattern(size, row, column)
    entries = np.zeros(pattern.length)
    entries[pattern.position(row, column)] = rng.uniform(-1, 1, len(row)) + (row == column) * (size + 1)
    solve = CholeskySolve(pattern, guarded=False)
    directions = [rng.normal(size=length) for length in solve.sizes]
    assert_derivative(solve, [entries, rng.normal(size=size)], directions)
