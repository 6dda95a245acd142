"""Fits per second in simulation-based calibration: `bp.calibrate` beside simuk, on one core.

Our time is a whole call of 1,000 replicates, after a short call that compiles. simuk runs
PyMC's default NUTS on one chain of our length and warm-up, and is timed after a first fit too.
"""

import contextlib
import io
import time

import numpy as np
import pymc as pm
import simuk

import bayes_pp as bp


def normal():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), tau=pm.Gamma("tau", 3, 2), observed=np.zeros(20))
    return model


def schools():
    sigma = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5), shape=8)
        pm.Normal("y", theta, sigma, observed=np.zeros(8))
    return model


def ours(model, sampler, fits):
    result = bp.calibrate(model, sampler, replicates=fits, random_seed=1, progressbar=False)
    assert result.failures.empty, result


def theirs(model, fits):
    options = {"draws": 256, "tune": 400, "chains": 1, "cores": 1, "progressbar": False}
    with contextlib.redirect_stderr(io.StringIO()):
        simuk.SBC(model, num_simulations=fits, sample_kwargs=options, seed=1).run_simulations()


def fits_per_second(run, *arguments, fits):
    run(*arguments, 2)
    start = time.perf_counter()
    run(*arguments, fits)
    return fits / (time.perf_counter() - start)


if __name__ == "__main__":
    print("| model | simuk, NUTS (fits/s) | calibrate, Gibbs (fits/s) | ratio |\n|---|---|---|---|")
    for build in normal, schools:
        peer = fits_per_second(theirs, build(), fits=5)
        gibbs = fits_per_second(ours, build(), "gibbs", fits=1000)
        print(f"| {build.__name__} | {peer:.2f} | {gibbs:.0f} | {gibbs / peer:.0f}× |", flush=True)
