"""Whole numbers, booleans, casts and rounding mean what they mean in PyMC's compiled density."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_pp as bp
from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.evaluate import Evaluator

INTEGERS = np.array([3, 4, 2, 0])
# Functions of two vectors of whole numbers, from 0 to 60 and from 1 to 60, and of data that count up.
CASES = {
    "product": lambda k, n, data: pt.stack([k, n]).prod(axis=0) >= 8,
    "long product": lambda k, n, data: pt.eq(pt.tile(1 + k[:4] % 2, 9).prod(), 512),
    "running product": lambda k, n, data: pt.eq((k[:5] % 4).cumprod(), 6),
    "a tenth": lambda k, n, data: k / 10 <= 0.3,
    "there and back": lambda k, n, data: (k / 49 * 49).astype("int64"),
    "ratio": lambda k, n, data: pt.floor(k / n),
    "ratio of a multiple": lambda k, n, data: pt.eq((k * n) / n, k),
    "tenths of data": lambda k, n, data: pt.switch(data / 10 <= 0.3, k, n),
    "mean": lambda k, n, data: pt.stack([k, n, k + n]).mean(axis=0) > 2,
    "digits": lambda k, n, data: pt.floor(pt.log2(n.astype("float64"))) + pt.floor(pt.log10(n * 100.0)),
    "root": lambda k, n, data: pt.ceil(pt.sqrt(k * n)),
    "direction": lambda k, n, data: pt.arctan2(k % 3 - 1.0, n % 3 - 1.0) > 1,
    "by zero": lambda k, n, data: n // k + n % k,
    "negative": lambda k, n, data: (k - 30) // n + (k - 30) % n,
    "negative power": lambda k, n, data: 2 ** (k % 5 - 2),
    "small type": lambda k, n, data: (k * 50).astype("int8"),
    "unsigned": lambda k, n, data: k.astype("uint8") - n.astype("uint8"),
    "half away": lambda k, n, data: pt.round((k - 30) / 2, mode="half_away_from_zero"),
    "crossed clip": lambda k, n, data: pt.clip(k, n, 30),
    "stored in integers": lambda k, n, data: pt.zeros_like(INTEGERS)[:3].set(k[:3] * 0.75 - 9),
    "stored in booleans": lambda k, n, data: pt.zeros(4, dtype="bool")[:3].set(k[:3] % 3),
    "added to integers": lambda k, n, data: pt.as_tensor(INTEGERS)[:3].inc(k[:3] * 0.75 - 9),
    "booleans counted": lambda k, n, data: ((k > 20) + (n > 20)) * 2.5,
    "booleans stored": lambda k, n, data: (k > 21) + (n > 21),
    "product of booleans": lambda k, n, data: pt.dot(k > 30, n > 30) * 1.5,
}


@pytest.fixture(scope="module")
def both_values():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 60, shape=60)
        n = pm.DiscreteUniform("n", 1, 60, shape=60)
        data = pm.Data("data", np.arange(60.0))
        outputs = [pm.Deterministic(name, case(k, n, data)) for name, case in CASES.items()]
    compiled = pytensor.function([k, n], outputs)
    states = {"k": np.add.outer(np.arange(61), np.arange(60)) % 61, "n": np.tile(np.arange(1, 61), (61, 1))}
    theirs = zip(*map(compiled, states["k"], states["n"]), strict=True)
    value = Evaluator(states)
    ours = read_model(model).outputs
    return {
        name: (value.rows(ours[name].expr, ours[name].size), np.reshape(rows, (61, -1)))
        for name, rows in zip(CASES, theirs, strict=True)
    }


@pytest.mark.parametrize("name", CASES)
def test_a_result_is_that_of_compiled_code(name, both_values):
    np.testing.assert_array_equal(*both_values[name])


def test_a_product_of_dice_reaches_its_threshold():
    with pm.Model() as model:
        dice = pm.DiscreteUniform("dice", 1, 6, shape=2)
        pm.Potential("enough", pt.switch(dice.prod() >= 8, 0, -np.inf))
    allowed = [pair for pair in itertools.product(range(1, 7), repeat=2) if pair[0] * pair[1] >= 8]
    np.testing.assert_allclose(bp.exact(model)["dice"].mean(), np.mean(allowed, axis=0))


def test_the_density_that_judges_claims_rounds_as_the_compiled_one():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 5)
        pm.Potential("few", pt.switch(k / 10 <= 0.3, 0.0, -2.0))
    compiled = model.compile_logp()
    truth = np.array([compiled({"k": k}) for k in range(6)])
    np.testing.assert_allclose(LogDensity(model).many({"k": np.arange(6)}), truth)
    assert bp.exact(model)["k"].mean() == pytest.approx(special.softmax(truth) @ np.arange(6))


def test_a_float_stored_among_integers_counts_by_its_whole_part():
    with pm.Model() as model:
        pm.Normal("y", pt.zeros_like(INTEGERS)[:3].set(pm.Normal("b", 0, 2)), observed=INTEGERS)
    whole_parts = np.arange(-12, 13)
    lower = whole_parts - (whole_parts <= 0)
    upper = whole_parts + (whole_parts >= 0)
    likelihood = stats.norm.pdf(INTEGERS[:3, None], whole_parts).prod(axis=0)
    prior = stats.norm(0, 2)
    first_moments = 4 * (prior.pdf(lower) - prior.pdf(upper))
    expected = likelihood @ first_moments / (likelihood @ (prior.cdf(upper) - prior.cdf(lower)))
    assert bp.exact(model)["b"].mean() == pytest.approx(expected, rel=1e-5)
