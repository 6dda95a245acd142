"""Directions along which a joint update moves: axis k is row k, and has no component before the k-th."""

import math
from typing import Any

from bayes_pp.native.dense import factorise
from bayes_pp.native.jit import primitive
from bayes_pp.native.pointers import call, shifted, unpack
from bayes_pp.native.positional import kernel

STEP = 0.1  # of a standard deviation


@primitive
def turn_axes(axes: Any, lower: Any, work: Any, d: int) -> None:
    """Given the Cholesky factor of the covariance along the axes, make that covariance the identity."""
    for k in range(d):
        for i in range(d):
            work[k * d + i] = 0.0
            for m in range(k, i + 1):
                work[k * d + i] += lower[m * d + k] * axes[m * d + i]
    for i in range(d * d):
        axes[i] = work[i]


@kernel
def curvature(args: Any, _: int) -> float:
    """Turn the axes by the density's second differences at the centre, which need no draws to be accurate."""
    density, x, d, axes, work = unpack(args, "RFnFF")
    hessian, lower = work, shifted(work, d * d)
    centre, saved, along = (
        shifted(work, 2 * d * d),
        shifted(work, 2 * d * d + d),
        shifted(work, 2 * d * d + 2 * d),
    )
    for k in range(d):
        saved[k], x[k] = x[k], centre[k]
    middle, last = call(density, 0), d * d - 1
    for i in range(d):
        for j in range(i, -1, -1):
            second = 2 * middle
            for side in range(-1, 2, 2):
                for k in range(d):
                    x[k] = centre[k] + side * STEP * (axes[i * d + k] + (axes[j * d + k] if j < i else 0.0))
                second -= call(density, 0)
            along[i] = second if j == i else along[i]
            # Stored back to front: the inverse of an upper factor is the lower factor of the covariance.
            hessian[last - (j * d + i)] = (second if j == i else (second - along[i] - along[j]) / 2) / STEP**2
    for k in range(d):
        x[k] = saved[k]
    if not abs(factorise(hessian, d)) < math.inf:
        return 0.0
    for k in range(d):
        for i in range(k, d):
            entry = 1.0 if i == k else 0.0
            for m in range(k, i):
                entry -= hessian[last - (m * d + i)] * lower[m * d + k]
            lower[i * d + k] = entry / hessian[last - (i * d + i)]
    turn_axes(axes, lower, hessian, d)
    return 0.0
