"""Special functions without branches or library calls, so that loops over them are vectorised."""

import math
from typing import Any

import numpy as np
import scipy

from .jit import inlined
from .pointers import choose, from_bits, to_bits

# log 2 in two parts, of which the first has so few bits that its multiples are exact.
LOG_2_HIGH = 6.93147180369123816490e-01
LOG_2_LOW = 1.90821492927058770002e-10
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
STIRLING_FROM = 8.0  # from here on, six terms of the series give every digit
# (1 + 2x) erfcx(x) is nearly a polynomial in (x − c) / (x + c) (Shepherd and Laframboise 1981).
ERFCX_CENTRE = 3.75
ERFCX_DEGREE = 22


def _erfcx_coefficients() -> np.ndarray:
    def scaled(u: Any) -> Any:
        x = ERFCX_CENTRE * (1 + u) / (1 - u)
        return (1 + 2 * x) * scipy.special.erfcx(x)

    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(scaled, ERFCX_DEGREE))


ERFCX_COEFFICIENTS = _erfcx_coefficients()


@inlined
def _small_expm1(r: float) -> float:
    """By Taylor's series, for |r| up to log 2 / 2."""
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    return r + r2 * (low + r4 * (middle + r4 * high))


@inlined
def exp(x: float) -> float:
    x = choose(x > 710.0, 710.0, choose(x < -746.0, -746.0, x))
    rounded = x * 1.4426950408889634 + ROUNDER
    k = rounded - ROUNDER
    r = x - k * LOG_2_HIGH - k * LOG_2_LOW
    power = to_bits(rounded) - to_bits(ROUNDER)
    half = power >> 1  # in two steps, to reach both ends of the range
    mantissa = 1 + _small_expm1(r)
    return mantissa * from_bits((half + 1023) << 52) * from_bits((power - half + 1023) << 52)


@inlined
def expm1(x: float) -> float:
    return choose(abs(x) < math.log(2.0) / 2, _small_expm1(x), exp(x) - 1)


@inlined
def tanh(x: float) -> float:
    u = expm1(-2 * abs(x))
    return math.copysign(u / (2 + u), x)


@inlined
def _artanh_rest(s: float) -> float:
    """2 artanh(s) − 2 s, for |s| up to 3 − √8."""
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 3 + z * (2 / 5)) + z2 * (2 / 7 + z * (2 / 9))
    middle = (2 / 11 + z * (2 / 13)) + z2 * (2 / 15 + z * (2 / 17))
    return s * z * (low + z4 * (middle + z4 * (2 / 19)))


@inlined
def log(x: float) -> float:
    small = x < 1e-300
    word = to_bits(choose(small, x * 2.0**100, x))
    power = (word - ROOT_HALF_BITS) >> 52
    mantissa = from_bits(word - (power << 52))
    k = from_bits(to_bits(ROUNDER) + power) - ROUNDER - choose(small, 100.0, 0.0)
    s = (mantissa - 1) / (mantissa + 1)
    result = k * LOG_2_HIGH + (2 * s + (_artanh_rest(s) + k * LOG_2_LOW))
    return choose(x > 0, choose(x < math.inf, result, x), choose(x == 0, -math.inf, math.nan))


@inlined
def log1p(x: float) -> float:
    u = 1 + x
    return log(u) + choose((u > 0) & (u < 1e15), (x - (u - 1)) / u, 0.0)


@inlined
def softplus(x: float) -> float:
    """With u = exp(−|x|), log(1 + u) is 2 artanh(u / (2 + u)), or log 2 + 2 artanh((u − 1) / (u + 3))."""
    u = exp(-abs(x))
    halved = u > math.sqrt(2.0) - 1
    s = (u - choose(halved, 1.0, 0.0)) / (u + choose(halved, 3.0, 2.0))
    return choose(x > 0, x, 0.0) + (choose(halved, math.log(2.0), 0.0) + (2 * s + _artanh_rest(s)))


@inlined
def _stirling_tail(x: float) -> float:
    r = 1 / x
    z = r * r
    return r * (
        1 / 12 - z * (1 / 360 - z * (1 / 1260 - z * (1 / 1680 - z * (1 / 1188 - z * (691 / 360360)))))
    )


@inlined
def _lift(x: float) -> float:
    """Γ(x + 8) / Γ(x) for an x too small for Stirling's series, else 1."""
    y = x * (x + 7)
    return choose(x < STIRLING_FROM, y * (y + 6) * (y + 10) * (y + 12), 1.0)


@inlined
def positive_lgamma(x: float) -> float:
    z = x + choose(x < STIRLING_FROM, STIRLING_FROM, 0.0)
    return (z - 0.5) * log(z) - z + 0.9189385332046728 + _stirling_tail(z) - log(_lift(x))


@inlined
def log_rising(a: float, n: float) -> float:
    b = a + n
    up_a = choose(a < STIRLING_FROM, STIRLING_FROM, 0.0)
    up_b = choose(b < STIRLING_FROM, STIRLING_FROM, 0.0)
    low = a + up_a
    high = b + up_b
    gap = n + (up_b - up_a)
    tails = _stirling_tail(high) - _stirling_tail(low)
    return (low - 0.5) * log1p(gap / low) + gap * (log(high) - 1) + tails + log(_lift(a) / _lift(b))


@inlined
def _erfcx_of_positive(x: float) -> float:
    u = 1 - 2 * ERFCX_CENTRE / (x + ERFCX_CENTRE)
    total = 0.0
    for k in range(ERFCX_DEGREE + 1):
        total = total * u + ERFCX_COEFFICIENTS[ERFCX_DEGREE - k]
    return total / (1 + 2 * x)


@inlined
def erfcx(x: float) -> float:
    value = _erfcx_of_positive(abs(x))
    return choose(x < 0, 2 * exp(x * x) - value, value)


@inlined
def ndtr(x: float) -> float:
    tail = 0.5 * _erfcx_of_positive(abs(x) * math.sqrt(0.5)) * exp(-0.5 * x * x)
    return choose(x < 0, tail, 1 - tail)


@inlined
def log_ndtr(x: float) -> float:
    scaled_tail = 0.5 * _erfcx_of_positive(abs(x) * math.sqrt(0.5))
    exponent = -0.5 * x * x
    return choose(x < 0, log(scaled_tail) + exponent, log1p(-scaled_tail * exp(exponent)))


@inlined
def log1mexp(x: float) -> float:
    return choose(x < -math.log(2.0), log1p(-exp(x)), log(-expm1(x)))
