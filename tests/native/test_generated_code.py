"""Compiled code computes what NumPy does, on generated graphs and through every optimisation."""

import numpy as np
import pytest
from random_graphs import generated

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Unknown
from bayes_pp.expr.rows import elements, group_sum, reduce
from bayes_pp.graph.points import random_point
from bayes_pp.native.codegen import optimise
from bayes_pp.native.kernel import sequence
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Buffer


@pytest.mark.parametrize(
    "seed", [*range(8), *[pytest.param(k, marks=pytest.mark.slow) for k in range(8, 80)]]
)
def test_stored_summed_and_single_rows_equal_numpy(seed, monkeypatch):
    monkeypatch.setattr(optimise, "FEWEST_ROWS", 2 if seed % 2 else 32)
    rng = np.random.default_rng(seed)
    graph = read_model(generated(rng, steps=6))
    expr = graph.outputs["result"].expr
    state = {name: random_point(v, rng, 1.0) for name, v in graph.variables.items()}
    program = Program(graph.variables.values())
    stored = Buffer(9)
    prepare_row, row = program.function(expr, ["x"])
    prepare_total, total = program.function(group_sum(expr, 0, 9, 1), ["g", "k"])
    routines = [*program.store([Store(stored, expr, 9)]), *prepare_row, *prepare_total]
    memory = Memory(Layout([*routines, row, total]))
    for name, values in state.items():
        memory[program.state[name]][: values.size] = values
    for routine in routines:
        memory.run(routine)

    expected = Evaluator(state).rows(expr, 9)
    np.testing.assert_allclose(memory[stored], expected, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose([memory.run(row, j) for j in range(9)], expected, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(memory.run(total), expected.sum(), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("sums", [2, 40])
@pytest.mark.parametrize("op", ["max", "logsumexp"])
def test_an_undefined_row_means_the_same_compiled_as_in_numpy(op, sums):
    x = Unknown("x", 2 * sums)
    expr = reduce(op, elements(x) ** 0.5, 2 * np.arange(sums + 1))
    values = np.resize([-1.0, 4.0, 9.0, -1.0], x.size)
    program = Program([x])
    stored = Buffer(sums)
    routine = sequence(program.store([Store(stored, expr, sums)]))
    memory = Memory(Layout([routine]))
    memory[program.values][:] = values
    memory.run(routine)
    np.testing.assert_allclose(memory[stored], np.resize([np.nan] if op == "max" else [2, 3], sums))
