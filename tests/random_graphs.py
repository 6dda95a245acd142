"""Seeded PyTensor graphs of mixed operations."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor.signal import convolve1d


def scanned(step, a, b, **taps):
    """Goes through the rows of `a`, from the first of `b`. The step gets a row, its own past, and `b`."""
    start = {"initial": b[:2], **taps} if taps else b[0]
    return pytensor.scan(step, sequences=[a], outputs_info=[start], non_sequences=[b], return_updates=False)


# Each maps 3 × 3 matrices to one; `k` is a latent integer in 0..2.
MOVES = [
    lambda a, b, k, r: a + b,
    lambda a, b, k, r: a - b,
    lambda a, b, k, r: a * b,
    lambda a, b, k, r: a / (b**2 + 1),
    lambda a, b, k, r: 1 - a,
    lambda a, b, k, r: a ** int(r.integers(1, 4)),
    lambda a, b, k, r: pt.sqrt(a * a),
    lambda a, b, k, r: pt.log(abs(a) + 0.5),
    lambda a, b, k, r: pt.exp(pt.tanh(a)) ** -0.5,
    lambda a, b, k, r: a.T,
    lambda a, b, k, r: pt.log1p(-pt.sigmoid(pt.clip(a, -5, 5))),
    lambda a, b, k, r: a @ b / 3,
    lambda a, b, k, r: a[::-1],
    lambda a, b, k, r: a * r.normal(size=3),
    lambda a, b, k, r: a[r.integers(0, 3, 3)],
    lambda a, b, k, r: b + a[k],
    lambda a, b, k, r: b * a[:, k - 3][:, None],
    lambda a, b, k, r: a.cumsum(axis=int(r.integers(2))),
    lambda a, b, k, r: a - b.mean(axis=int(r.integers(2)), keepdims=True),
    lambda a, b, k, r: a * pt.tanh(b).prod(axis=0),
    lambda a, b, k, r: pt.switch(r.random((3, 3)) < 0.5, a, b),
    lambda a, b, k, r: pt.switch(a > 0.123, a, b),
    lambda a, b, k, r: pt.switch(k, a, b),
    lambda a, b, k, r: pt.concatenate([a[:1], b[1:]]),
    lambda a, b, k, r: pt.tril(a),
    lambda a, b, k, r: a[1].set(b[:, 0]),
    lambda a, b, k, r: a[np.array([0, 0, 2])].inc(b),
    lambda a, b, k, r: a + b.max(axis=1),
    lambda a, b, k, r: pt.special.softmax(a, axis=0),
    lambda a, b, k, r: b + pt.logsumexp(a),
    lambda a, b, k, r: pt.diag(pt.diag(a)),
    lambda a, b, k, r: a.ravel()[r.permutation(9)].reshape((3, 3)),
    lambda a, b, k, r: pt.sort(a, axis=1),
    lambda a, b, k, r: a + b[: k + 1].sum(),
    lambda a, b, k, r: a * (k // 2) + k % 2,
    lambda a, b, k, r: pt.einsum("ij,kj->ik", a, b) / 3,
    lambda a, b, k, r: pt.tanh(a).cumprod(axis=int(r.integers(2))),
    lambda a, b, k, r: pt.tile(a, (15, 1)).cumsum(axis=0)[-3:] / 15,
    lambda a, b, k, r: pt.logaddexp(a, b[k]),
    lambda a, b, k, r: pt.log(pt.exp(pt.tanh(a)).sum(axis=0) + 2 * pt.exp(pt.tanh(b))),
    lambda a, b, k, r: pt.linalg.solve(a @ a.T + np.eye(3), b, assume_a="pos"),
    lambda a, b, k, r: pt.linalg.solve_triangular(pt.tanh(a) + 2 * np.eye(3), b, lower=bool(r.integers(2))),
    lambda a, b, k, r: convolve1d(a, b[0], mode="full")[:, 1:4],
    lambda a, b, k, r: scanned(lambda row, last, b: row + pt.tanh(b) @ last / 3, a, b),
    lambda a, b, k, r: scanned(lambda row, last, b: pt.sin(row * last[::-1]) + b[1], a, b),
    lambda a, b, k, r: scanned(lambda row, last, b: pt.switch(row > last + 0.123, row, last / 2), a, b),
    lambda a, b, k, r: scanned(
        lambda row, old, last, b: row - old * pt.tanh(last.sum()), a, b, taps=[-2, -1]
    ),
]


def generated(rng, steps=7):
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 2)
        pool = [pm.Normal("x", shape=(3, 3)), pm.Gamma("g", 2, 2, shape=3) + pt.zeros((3, 3))]
        pool += [pm.Beta("p", 2, 2) * pt.ones((3, 3)), pm.Data("data", rng.normal(size=(3, 3)))]
        for _ in range(steps):
            a, b = pool[-1 - rng.integers(2)], pool[rng.integers(len(pool))]
            pool.append(MOVES[rng.integers(len(MOVES))](a, b, k, rng))
        pm.Deterministic("result", pool[-1] + pool[-2])
    return model
