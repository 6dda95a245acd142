"""Each draw routine against SciPy's distribution, and each special function against SciPy's."""

import numpy as np
import pytest
from numba import njit
from scipy import special, stats

from bayes_pp.conjugacy.families.dirichlet import Dirichlet
from bayes_pp.conjugacy.families.pareto import Pareto
from bayes_pp.conjugacy.families.wishart import Wishart
from bayes_pp.expr.evaluate import evaluate
from bayes_pp.expr.nodes import Apply, Const, Unknown
from bayes_pp.expr.operations import OPERATIONS
from bayes_pp.expr.rows import elements
from bayes_pp.native import random as draws
from bayes_pp.native.jit import primitive
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Buffer

N, LEVEL = 400_000, 1e-4
pareto, dirichlet, wishart = (primitive(family.draw) for family in (Pareto, Dirichlet, Wishart))


def state():
    return draws.new_state(np.random.SeedSequence(1))


@njit
def _many(kind, rng, a, b, n):
    out = np.empty(n)
    for i in range(n):
        if kind == "normal":
            out[i] = draws.normal(rng)
        elif kind == "uniform":
            out[i] = draws.uniform(rng)
        elif kind == "gamma":
            out[i] = draws.gamma(rng, a, b)
        elif kind == "log_gamma":
            out[i] = draws.log_gamma(rng, a)
        else:
            out[i] = draws.beta(rng, a, b) if kind == "beta" else pareto(rng, a, b)
    return out


def many(kind, a=0.0, b=0.0, n=N):
    return _many(kind, state(), float(a), float(b), n)


def fits(x, law):
    """A chi-squared test on cells that reach far into both tails, as far as floating point does."""
    tail = np.geomspace(50 / len(x), 0.01, 6)
    edges = np.unique(law.ppf(np.concatenate([tail, np.linspace(0.02, 0.98, 49), 1 - tail])))
    edges = edges[(np.abs(edges) > 1e-290) & (np.abs(edges) < 1e290) & (np.abs(edges - 1) > 1e-13)]
    expected = np.diff(np.concatenate([[0], law.cdf(edges), [1]])) * len(x)
    return (
        stats.chisquare(np.bincount(np.searchsorted(edges, x), minlength=len(expected)), expected).pvalue
        > LEVEL
    )


LAWS = [
    ("uniform", (), stats.uniform()),
    *[
        ("gamma", (a, b), stats.gamma(a, scale=1 / b))
        for a, b in [(0.001, 1), (0.4, 3), (1, 1), (2.5, 1e-8), (40, 7), (1e14, 1e3)]
    ],
    *[("log_gamma", (a,), stats.loggamma(a)) for a in (1e-4, 3)],
    *[("beta", ab, stats.beta(*ab)) for ab in [(0.001, 0.001), (0.5, 4), (1, 1), (9, 5), (3, 1e9)]],
    *[("pareto", (a, b), stats.pareto(a, scale=b)) for a, b in [(0.05, 2), (300, 1e-5)]],
]


@pytest.mark.parametrize(("kind", "parameters", "law"), LAWS)
def test_draws_follow_their_distribution(kind, parameters, law):
    x = many(kind, *parameters)
    low, high = law.support()
    assert ((low < x) & (x < high)).all()
    assert fits(x, law)


def test_normal_draws_are_right_beyond_the_ziggurat_and_the_test_sees_a_small_error():
    x = many("normal", n=10 * N)
    assert fits(x, stats.norm())
    assert not fits(1.005 * x, stats.norm())
    assert not fits(many("gamma", 2.52, 1), stats.gamma(2.5))


def test_the_gamma_squeeze_never_accepts_what_the_exact_test_refuses():
    shape, z = np.geomspace(1, 1e6, 300)[:, None], np.linspace(-8, 8, 2001)
    d = shape - 1 / 3
    w = z / np.sqrt(9 * d)
    with np.errstate(invalid="ignore", divide="ignore"):
        exact = np.exp(z**2 / 2 + d * (3 * np.log1p(w) - w * (3 + w * (3 + w))))
    squeeze = 1 - np.vectorize(draws.squeeze.py_func)(z, w)
    assert (squeeze <= exact + 1e-9)[w > -1].all()


@pytest.mark.parametrize("parameters", [(0, 1), (-1, 1), (1, -1), (np.nan, 1), (1, np.nan), (np.inf, 1)])
@pytest.mark.parametrize("kind", ["gamma", "beta"])
def test_improper_parameters_give_nan_not_an_endless_loop(kind, parameters):
    assert np.isnan(many(kind, *parameters, n=3)).all()


@njit
def _events(rng, a, nu, inverse_scale, n):
    vectors, matrices, work = np.empty((n, len(a))), np.empty((n, 9)), np.empty(27)
    for i in range(n):
        dirichlet(rng, vectors[i], len(a), work, a)
        wishart(rng, matrices[i], 9, work, nu, inverse_scale)
    return vectors, matrices.reshape(n, 3, 3)


@pytest.mark.parametrize(("a", "nu"), [([0.001, 0.001, 0.001], 2.3), ([0.5, 3, 200], 50.0)])
def test_dirichlet_and_wishart_draws_have_the_right_margins(a, nu):
    scale = np.array([[2, 0.9, -0.3], [0.9, 1, 0], [-0.3, 0, 0.5]])
    vectors, matrices = _events(state(), np.array(a), np.array([nu]), np.linalg.inv(scale).ravel(), 100_000)
    np.testing.assert_allclose(vectors.sum(axis=1), 1)
    assert all(fits(vectors[:, k], stats.beta(a[k], sum(a) - a[k])) for k in range(3))
    for v in np.array([[1, 0, 0], [0, 0, 1], [1, -2, 3]]):
        assert fits(v @ matrices @ v / (v @ scale @ v), stats.chi2(nu))


def compiled(exprs, x):
    size = len(x)
    program = Program([Unknown("x", size)])
    results = [Buffer(size) for _ in exprs]
    routines = program.copying(
        [Store(result, expr, size) for result, expr in zip(results, exprs, strict=True)]
    )
    memory = Memory(Layout(routines))
    memory[program.state["x"]][:] = x
    for routine in routines:
        memory.run(routine)
    return [memory[result] for result in results]


# These take only some arguments, or are SciPy's own code.
TESTED_APART = ("power", "log_rising", "digamma", "polygamma", "gammainc", "gammaincc", "betainc", "ive")


def test_every_operation_computes_the_same_compiled_as_in_numpy():
    size = np.geomspace(1e-310, 1e300, 300)
    x = np.concatenate([size, -size, np.linspace(-40, 40, 1201), [0, np.inf, -np.inf, np.nan, 709.7, -745]])
    ref, other = elements(Unknown("x", len(x))), Const(np.resize([0.0, 2.0, -1.5, 3.0], len(x)))
    arity = {
        name: 2 if name in ("add", "mul") else sum(f"{{{k}}}" in op.source for k in range(3))
        for name, op in OPERATIONS.items()
    }
    exprs = [Apply(name, (ref, other, ref)[:n]) for name, n in arity.items() if name not in TESTED_APART]
    exprs += [Apply("power", (ref, Const(k))) for k in (-2.0, -0.5, 3.0, 1.7)]
    for expr, ours in zip(exprs, compiled(exprs, x), strict=True):
        theirs = evaluate(expr, {"x": x})
        usual = np.isfinite(x) & (
            (np.abs(x) > 1e-150) & (np.abs(x) < 1e100) | (expr.op in ("exp", "log", "log1p"))
        )
        np.testing.assert_allclose(
            ours[usual],
            theirs[usual],
            rtol=1e-12,
            atol=1e-300 if expr.op != "lgamma" else 1e-14,
            err_msg=expr.op,
        )
        if expr.op in ("exp", "log", "log1p", "softplus", "log_ndtr", "maximum"):
            np.testing.assert_allclose(ours[~usual], theirs[~usual], rtol=1e-12, err_msg=expr.op)


@pytest.mark.parametrize("n", [1, 7, 60])
def test_log_gamma_and_rising_factorials_stay_accurate_for_huge_and_tiny_arguments(n):
    x = np.geomspace(1e-200, 1e200, 4001)
    ref = elements(Unknown("x", len(x), low=0))
    exprs = [Apply("lgamma", (ref,)), Apply("log_rising", (ref, Const(float(n))))]
    log_gamma, rising = compiled(exprs, x)
    product = np.log(x[:, None] + np.arange(n)).sum(axis=1)
    np.testing.assert_allclose(log_gamma, special.gammaln(x), rtol=1e-13, atol=1e-12)
    np.testing.assert_allclose(rising, product, rtol=1e-13, atol=1e-12)
    np.testing.assert_allclose(evaluate(exprs[1], {"x": x}), product, rtol=1e-12, atol=1e-11)
