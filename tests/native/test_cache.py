"""The cache of machine code never runs what is stale or damaged."""

import os
import subprocess
import sys

import numpy as np
import pytest

from bayes_pp.native import kernel as kernels
from bayes_pp.native.kernel import Floats, kernel
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.routine import Buffer

SCRIPT = """
import bayes_pp as bp
from bayes_pp.native import compiler
real, count = compiler._compile, []
compiler._compile = lambda *args: count.append(1) or real(*args)
print(bp.gibbs(bp.coin_toss(7, 10), random_seed=1).posterior["theta"].values.sum().hex(), len(count))
"""


def test_the_cache_survives_a_race_damage_and_being_unwritable(tmp_path):
    def start(folder):
        env = os.environ | {"BAYES_PP_CACHE": str(folder), "PYTENSOR_FLAGS": "cxx="}
        return subprocess.Popen([sys.executable, "-c", SCRIPT], env=env, stdout=subprocess.PIPE, text=True)

    def finish(*processes):
        return [process.communicate(timeout=120)[0].split() for process in processes]

    (total, _), (again, _) = finish(start(tmp_path), start(tmp_path))
    first, second, *intact = sorted(tmp_path.iterdir())
    first.write_bytes(first.read_bytes()[:-100])
    second.write_bytes(second.read_bytes()[:600] + b"\xff" * 8 + second.read_bytes()[608:])
    damaged, unwritable = finish(start(tmp_path), start(intact[0] / "under a file"))
    assert again == total
    assert damaged == [total, "2"]
    assert unwritable == [total, str(2 + len(intact))]


@kernel
def scale(j: int, x: Floats, n: int, factor: float) -> float:
    for i in range(n):
        x[i] *= factor
    return j


def test_a_kernel_binds_its_arguments_by_name():
    x = Buffer(3, fill=2.0)
    routine = scale(factor=1.5, n=2, x=x)
    memory = Memory(Layout([routine]))
    assert memory.run(routine, 7) == 7
    assert memory[x].tolist() == [3, 3, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": Buffer(3), "n": 3}, "takes"),
        ({"x": np.arange(3), "n": 3, "factor": 2.0}, "x must be Floats"),
        ({"x": Buffer(3), "n": 3, "factor": 2}, "factor must be float"),
    ],
)
def test_a_kernel_refuses_wrong_arguments(arguments, message):
    with pytest.raises(TypeError, match=message):
        scale(**arguments)


def test_a_fingerprint_follows_the_constants_of_the_functions_called(monkeypatch):
    from bayes_pp.native import random

    before = kernels.fingerprint.__wrapped__(random.beta.py_func)
    monkeypatch.setattr(random, "LAYERS", 128)  # beta calls a gamma draw, which calls the normal one
    assert kernels.fingerprint.__wrapped__(random.beta.py_func) != before
