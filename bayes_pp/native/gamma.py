"""For compiled code: the derivatives of log Γ, and those special functions that are called in SciPy."""

import math
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.extending import get_cython_function_address

from .jit import inlined, primitive
from .pointers import choose
from .special import log

# From here on, the terms of the asymptotic series that are used below give about 14 digits.
DIGAMMA_SERIES_FROM = 8.0
POLYGAMMA_SERIES_FROM = 20.0
# The Bernoulli numbers B₂, B₄, ..., B₁₀.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)


@inlined
def digamma(x: float) -> float:
    """For x > 0, and NaN elsewhere. It has no branch, so that loops over it are vectorised."""
    small = x < DIGAMMA_SERIES_FROM
    y = x * (x + 7)  # pairs 1 / (x + k) with 1 / (x + 7 − k)
    eight_steps = (2 * x + 7) * ((2 * y + 6) / (y * (y + 6)) + (2 * y + 22) / ((y + 10) * (y + 12)))
    shifted = choose(small, x + 8, x)
    z = 1 / (shifted * shifted)
    series = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z * (1 / 132 - z * (691 / 32760))))))
    result = log(shifted) - 0.5 / shifted - series - choose(small, eight_steps, 0.0)
    return choose(x > 0, result, math.nan)


@primitive
def polygamma(k: float, x: float) -> float:
    """Derivative number k ≥ 1 of digamma for x > 0: (−1)ᵏ⁺¹ k! Σⱼ (x + j)⁻ᵏ⁻¹, by Euler-Maclaurin."""
    if not x > 0:
        return math.nan
    order = int(k)
    total = 0.0
    while x < POLYGAMMA_SERIES_FROM:
        total += (1 / x) ** (order + 1)
        x += 1
    power = (1 / x) ** order
    total += power / k + power / (2 * x)
    weight = power / k
    j = 0
    for number in BERNOULLI:
        weight *= (k + j) * (k + j + 1) / ((j + 1) * (j + 2) * x * x)
        total += number * weight
        j += 2
    for factor in range(2, order + 1):
        total *= -factor
    return total


def _from_scipy(name: str, arguments: int) -> Any:
    """Called through a symbol, so that machine code from an earlier process still links.

    Cython adds a last argument, which is 0, and numbers the variants of a function that takes several types.
    """
    symbol = f"bayes_pp_{name}"
    llvm.add_symbol(symbol, get_cython_function_address("scipy.special.cython_special", name))
    return types.ExternalFunction(symbol, types.float64(*[types.float64] * arguments, types.intc))


gammainc = _from_scipy("gammainc", 2)
gammaincc = _from_scipy("gammaincc", 2)
betainc = _from_scipy("__pyx_fuse_0betainc", 3)
ive = _from_scipy("__pyx_fuse_1ive", 2)
ndtri = _from_scipy("ndtri", 1)
