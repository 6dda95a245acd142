"""Series and matrices are read without PyTensor, with the right densities and gradients, also compiled."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytensor.xtensor as ptx
import pytest
import scipy.sparse
from judge import pymc_density
from pytensor.tensor.signal import convolve1d
from pytensor.xtensor.signal import convolve1d as labelled_convolve1d

from bayes_pp.bridge.reading.foreign import Foreign
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.expr.algebra import ONE, add
from bayes_pp.expr.derivatives import gradient
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Whole
from bayes_pp.expr.rows import group_sum
from bayes_pp.graph.points import random_point
from bayes_pp.native.memory import Layout, Memory
from bayes_pp.native.program import Program

N = 50
Y = np.random.default_rng(0).normal(size=N)
DISTANCES = np.abs(np.subtract.outer(np.arange(N), np.arange(N)))
CHAIN = (DISTANCES == 1) * 1.0
LATTICE = np.kron(CHAIN[:5, :5], np.eye(10)) + np.kron(np.eye(5), CHAIN[:10, :10])
MODELS = {}


def model(build):
    MODELS[build.__name__] = build


def scan(step, **arguments):
    return pytensor.scan(step, return_updates=False, **arguments)


def kernel_matrix():
    return pm.HalfNormal("size") * pt.exp(-DISTANCES / pm.HalfNormal("length")) + 0.1 * np.eye(N)


@model
def running_sums():
    steps = pm.Normal("steps", shape=(2, N))
    pm.Normal("y", steps.cumsum(axis=1).sum(axis=0) + steps[0].cumsum().cumsum() / 9, observed=Y)
    pm.Potential("product", (1 + steps[1] / 9).cumprod())


@model
def linear_scan_with_taps():
    rho = pm.Normal("rho", 0, 0.3, shape=2)
    path, doubled = scan(
        lambda noise, before, last, rho: ((new := (rho[0] * last + rho[1] * before) / 2 + noise), 2 * new),
        sequences=[pm.Normal("noise", shape=N)],
        outputs_info=[{"initial": pm.Normal("start", shape=2), "taps": [-2, -1]}, None],
        non_sequences=[rho],
    )
    pm.Normal("y", path + doubled, observed=Y)


@model
def adstock_of_several_channels():
    decay = pm.Beta("decay", 2, 2, shape=3)
    spend = np.abs(np.outer(Y, [1, 2, 3]))
    stock = scan(
        lambda x, last, decay: x + decay * last,
        sequences=[pt.as_tensor(spend)],
        outputs_info=[pt.zeros(3)],
        non_sequences=[decay],
    )
    pm.Normal("y", pt.tanh(stock / 9).sum(axis=1), observed=Y)


@model
def garch():
    pm.GARCH11("y", pm.HalfNormal("omega"), pm.Beta("a", 1, 1), pm.Beta("b", 1, 1), 1.0, observed=Y)


@model
def hidden_markov_by_symbols():
    log_moves = pt.log(pm.Gamma("moves", 2, 2, shape=(3, 3)))
    log_emissions = pt.log(pm.Gamma("emissions", 2, 2, shape=(3, 2)))
    filtered = scan(
        lambda seen, last, log_moves, log_emissions: (
            log_emissions[:, seen] + pt.logsumexp(last[:, None] + log_moves, axis=0)
        ),
        sequences=[pt.as_tensor((Y > 0).astype(int))],
        outputs_info=[pt.zeros(3)],
        non_sequences=[log_moves, log_emissions],
    )
    pm.Potential("likelihood", pt.logsumexp(filtered[-1]))


@model
def kalman_filter():
    noise = pm.HalfNormal("noise", shape=2)
    move = pt.stack([[1.0, 1.0], [0.0, pm.Beta("damping", 2, 2)]])

    def step(y, mean, covariance, move, noise):
        spread = covariance + np.eye(2)
        gain = covariance @ pt.linalg.inv(spread)
        log_density = pm.logp(pm.Normal.dist(mean[0], pt.sqrt(spread[0, 0])), y)
        updated = covariance - gain @ covariance
        return move @ (mean + gain @ (y - mean)), move @ updated @ move.T + pt.diag(noise), log_density

    outputs = scan(
        step,
        sequences=[pt.as_tensor(Y[:9])],
        outputs_info=[pt.zeros(2), pt.eye(2), None],
        non_sequences=[move, noise],
    )
    pm.Potential("likelihood", outputs[-1])


@model
def autoregression_as_a_distribution():
    def path(rho, size):
        def step(last, rng, rho):
            rng, new = pm.Normal.dist(rho * last, 1, rng=rng, return_next_rng=True)
            return new, rng

        rng = pytensor.shared(np.random.default_rng(0))
        return scan(step, outputs_info=[pt.zeros(()), rng], non_sequences=[rho], n_steps=N)[0]

    pm.Normal("y", pm.CustomDist("x", pm.Uniform("rho", -1, 1), dist=path), observed=Y)


@model
def convolutions():
    weights = pm.Normal("weights", shape=(2, 4))
    pm.Normal("y", convolve1d(Y, weights, mode="full")[:, :N].sum(axis=0), observed=Y)
    pm.Normal("z", convolve1d(weights[0], pm.Normal("x", shape=9), mode="valid"), observed=Y[:6])


@model
def labelled_convolution():
    pm.modelcontext(None).add_coords({"lag": range(4), "day": range(20)})
    spend = ptx.as_xtensor(Y[:23], dims=("t",))
    mean = labelled_convolve1d(spend, pmd.Normal("w", dims="lag"), mode="valid", dims=("t", "lag"))
    pmd.Normal("y", mean.rename(t="day"), observed=ptx.as_xtensor(Y[:20], dims=("day",)), dims="day")


@model
def sparse_products():
    x = pm.Normal("x", shape=N)
    links = pytensor.sparse.as_sparse_variable(scipy.sparse.csr_matrix(np.triu(LATTICE)))
    precision = links.T * pm.HalfNormal("tau") - links * pm.Beta("alpha", 2, 2)
    pm.Potential("form", x * pytensor.sparse.dot(precision, x))
    pm.Normal("y", pytensor.sparse.structured_dot(links, x[:, None])[:, 0], observed=Y)
    pm.Normal("z", np.eye(80, k=1)[:N] @ pt.tile(x[:40], 2), observed=Y)


@model
def lattice_precision():
    precision = pm.HalfNormal("tau") * (np.diag(LATTICE.sum(axis=0)) - pm.Beta("alpha", 2, 2) * LATTICE)
    pm.MvNormal("x", pm.Normal("mean") * np.ones(N), tau=precision)


@model
def banded_precision():
    rho = pm.Uniform("rho", -0.3, 0.3)
    shuffled = np.ix_(*[np.random.default_rng(0).permutation(N)] * 2)
    precision = np.eye(N) + rho * CHAIN[shuffled] + rho**2 * (DISTANCES == 2)[shuffled]
    pm.MvNormal("y", np.zeros(N), tau=precision, observed=Y)


@model
def marginal_process():
    pm.MvNormal("y", np.zeros(N), kernel_matrix(), observed=np.stack([Y, Y[::-1]]))


@model
def process_with_a_trend():
    trend = pm.Normal("level") + np.vander(np.arange(N) / N, 2) @ pm.Normal("slopes", shape=2)
    pm.MvNormal("y", trend, kernel_matrix(), observed=Y)


@model
def centred_process():
    pm.MvNormal("f", pm.Normal("mean") * np.ones(N), kernel_matrix())


@model
def solves_and_products():
    covariance = kernel_matrix()
    factor = pt.linalg.cholesky(covariance)
    pm.Normal("y", factor @ pm.Normal("z", shape=N), observed=Y)
    pm.MvStudentT("t", nu=4, mu=np.zeros(N), scale=covariance, observed=np.stack([Y, -Y / 2]))
    pm.Potential("by factor", pt.linalg.cho_solve((factor, True), Y))
    pm.Potential("general", pt.linalg.solve(covariance + np.tri(N), Y))
    pm.Potential(
        "determinants", pt.linalg.slogdet(covariance - np.tri(N))[1] + pt.linalg.det(covariance[:3, 2::-1])
    )
    pm.Potential("product", pt.sin(factor.T @ covariance[:, :30]))


@model
def small_factor():
    factor = pt.tril(pm.Normal("entries", shape=(3, 3)))
    pm.MvNormal("y", pm.Normal("mean", shape=3), chol=factor, observed=Y[:9].reshape(3, 3))
    pm.MvNormal("z", np.zeros(3), cov=factor @ factor.T + np.eye(3), observed=Y[:3])


@model
def special_functions():
    shape = pm.Gamma("shape", 3, 1)
    scale = pm.Gamma("scale", 3, 1)
    pm.Censored("gamma", pm.Gamma.dist(shape, 1 / scale), lower=0.2, upper=1, observed=[0.2, 0.5, 1])
    pm.Censored("t", pm.StudentT.dist(shape, sigma=scale), lower=-1, upper=1, observed=[-1, 0.5, 1])
    pm.HurdleNegativeBinomial("hurdle", 0.5, mu=scale, alpha=shape, observed=[0, 1, 4])
    pm.HurdlePoisson("visits", 0.5, scale, observed=[0, 1, 4])
    pm.VonMises("angle", 0, shape, observed=[0.1, -2])
    share = pm.Beta("share", 2, 2)
    pm.Potential("inverses", pm.math.probit(share) + pt.arccos(share) * pt.arctan2(share, -scale))
    pm.Potential("by hand", pt.log(share * pt.exp(-shape) + (1 - share) * pt.exp(-scale)))


@model
def sorting():
    x = pm.Normal("x", shape=(3, 20))
    pm.Potential("sorted", pt.sort(x, axis=0) * Y[:3, None] + pt.sort(x, axis=1) * Y[:20])
    pm.Potential("positions", (x.argmax(axis=1) + x.argmin() + x[0].argsort()[3]) * x[:, 0])


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    """A model, its graph, a state, and the expressions for the log-density and each variable's gradient."""
    with pm.Model() as model:
        MODELS[request.param]()
    graph = read_model(model)
    rng = np.random.default_rng(1)
    state = {name: random_point(variable, rng, 1.0) for name, variable in graph.variables.items()}
    total = add(*[group_sum(term.weighted, 0, term.rows, 1) for term in graph.terms])
    return (
        model,
        graph,
        state,
        {"": total, **gradient(total, ONE, 1, [v.unknown for v in graph.variables.values()])},
    )


def test_nothing_is_left_to_pytensor(case):
    *_, exprs = case
    called = [node.function for expr in exprs.values() for node in expr.walk() if isinstance(node, Whole)]
    assert not any(isinstance(function, Foreign) for function in called)


def test_the_density_and_its_gradient_are_pymcs(case):
    model, graph, state, exprs = case
    theirs = pymc_density(model, graph)
    value = Evaluator(state)
    assert value(exprs[""])[0] == pytest.approx(theirs(state), rel=1e-8)
    step = 1e-6
    for name, x in state.items():
        direction = np.random.default_rng(2).normal(size=x.size)
        up, down = (theirs(state | {name: x + h * direction}) for h in (step, -step))
        assert value.rows(exprs[name], x.size) @ direction == pytest.approx(
            (up - down) / (2 * step), rel=1e-5
        )


def test_a_batch_of_states_is_evaluated_like_each_alone(case):
    *_, state, exprs = case
    batch = {name: np.stack([np.full(x.size, np.nan), x]) for name, x in state.items()}
    for expr in exprs.values():
        np.testing.assert_allclose(Evaluator(batch)(expr)[1], Evaluator(state)(expr), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("with_gradient", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_compiled_code_agrees(case, with_gradient):
    _, graph, state, exprs = case
    exprs = list(exprs.values()) if with_gradient else [exprs[""]]
    program = Program(graph.variables.values())
    routines, places = program.columns(exprs, [expr.size for expr in exprs])
    memory = Memory(Layout(routines))
    for name, x in state.items():
        memory[program.state[name]][: x.size] = x
    for routine in routines:
        memory.run(routine, 0)
    for place, expr in zip(places, exprs, strict=True):
        np.testing.assert_allclose(memory[place], Evaluator(state)(expr), rtol=1e-8, atol=1e-9)
