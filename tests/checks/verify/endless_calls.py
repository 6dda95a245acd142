"""A process for test_signals.py. It makes each call that is named on its input, and says how that ended."""

import contextlib
import io
import signal
import sys
from functools import partial

import numpy as np
import pymc as pm

import bayes_pp as bp
from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.cli import main

# With so many rows, most of the time is spent inside compiled code.
X = np.random.default_rng(0).normal(size=(5000, 4))
with pm.Model() as model:
    pm.Bernoulli("y", logit_p=X @ pm.Normal("w", shape=4), observed=X[:, 0] > X[:, 1] + X[::-1, 2])

ENDLESS = 10**6


def verify(**options):
    report = bp.verify(model, time_limit=None, progressbar=False, **options)
    return report.interrupted and not report.ok and "failed" not in report.verdicts.values(), report


def simulate(check, sampler):
    result = check(model, sampler, replicates=10_000, progressbar=False)
    return result.interrupted and result.failures.empty, result


def geweke():
    with interruptible():  # Numba can drop a press while it compiles, and geweke has not begun yet
        density = model.compile_logp()

    def transition(state, observed, rng):
        for _ in range(20):
            density(state)
        return state

    return simulate(partial(bp.geweke, steps=2), transition)


def command():
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
        status = main(["verify", __file__, "--samplers", "metropolis", "--tune", str(ENDLESS)])
    return status == 130, printed.getvalue()


CALLS = {
    "gibbs": partial(verify, samplers=["gibbs"], draws=ENDLESS),
    "nutpie": partial(verify, samplers=["nuts"], draws=ENDLESS),
    "nuts": partial(verify, samplers=["nuts"], nuts_sampler="pymc", draws=ENDLESS),
    "metropolis": partial(verify, samplers=["metropolis"], draws=ENDLESS),
    "fit": partial(verify, fit={"w": np.random.default_rng(1).normal(size=(4, 50_000, 4))}, tolerance=0.01),
    "calibrate": partial(simulate, partial(bp.calibrate, draws=16, tune=16), "metropolis"),
    "geweke": geweke,
    "command": command,
}

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
    bp.verify, bp.calibrate, bp.geweke  # noqa: B018
    for name in sys.stdin:
        try:
            print("started", flush=True)
            reported, shown = CALLS[name.strip()]()
            stopped = reported and "interrupted" in str(shown)
            print("interrupted" if stopped else repr(str(shown)), flush=True)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        except Exception as error:
            print(repr(error), flush=True)
