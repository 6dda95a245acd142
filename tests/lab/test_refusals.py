"""Ctrl-C, and a model whose density PyMC refuses to evaluate."""

import contextlib
import dataclasses
import signal

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_pp as bp
from bayes_pp import lab


def press_ctrl_c_unheard():
    """A real signal, whose KeyboardInterrupt is then lost, as it is in PyMC's and Numba's code."""
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("call_number", [1, 4, 5, 20])  # in the four chains, and then in the calibration
def test_ctrl_c_stops_the_whole_fault_table(call_number):
    fault = lab.FAULTS["rate for scale"]
    calls = []

    def sampler(observed, rng, **options):
        calls.append(1)
        if len(calls) == call_number:
            press_ctrl_c_unheard()
        return fault.sampler(observed, rng, **options)

    never = dataclasses.replace(fault, problem=lambda: pytest.fail("the next fault was started"))
    with pytest.raises(KeyboardInterrupt):
        lab.fault_table([dataclasses.replace(fault, sampler=sampler), never], replicates=40, random_seed=0)


def test_ctrl_c_stops_a_sweep_of_step_sizes():
    def log_density(x):
        press_ctrl_c_unheard()
        return 0.0

    with pytest.raises(KeyboardInterrupt):
        lab.step_sweep(log_density, exact=lab.two_modes(), draws=10)


def test_ctrl_c_stops_a_networks_long_calls():
    class Pressing(pd.DataFrame):
        def items(self):
            press_ctrl_c_unheard()
            return super().items()

    for call in (bp.spam_network().fit, bp.spam_network().predict):
        with pytest.raises(KeyboardInterrupt):
            call(Pressing({"F": [None]}))


@pytest.mark.parametrize(
    "call",
    [
        lab.metropolis,
        lab.gibbs,
        lab.step_sweep,
        lambda model: lab.metropolis_hastings(model, lambda x, rng: x, None),
        lambda model: lab.Fault("", "", lambda: (model, {}), "nuts").run(),
        bp.empirical_bayes,
        lambda model: bp.empirical_bayes(bp.batting([1, 5, 9], 10)).score(model),
    ],
)
def test_data_in_a_shape_that_pymc_refuses(call):
    x = np.linspace(0, 1, 40)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") + pm.Normal("b") * x, 1, observed=2 * x[:, None])
    with pytest.raises(ValueError, match=r"(?s)(?=.*\by\b)(?=.*\(40, 1\))(?=.*\(40(,|, 40)\))"):
        call(model)
