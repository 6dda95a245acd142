"""Random draws for compiled code. `rng` is four words of xoshiro256++ state, as an array or a pointer.

Numba's own Generator is as fast, but it is a reference-counted object that cannot cross the calling
convention of routines, and its draws underflow for small shapes. Each routine here returns NaN for parameters
outside its domain, and none returns an end of its support.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from .jit import primitive

TINY = 1e-300
HUGE = 1e300
BELOW_ONE = 1 - 2.0**-53
LARGEST_COUNT = 2.0**52  # beyond it, floating point skips whole numbers
FEW_EVENTS = 24  # so many are drawn one by one
LAYERS = 256
ZIGGURAT_EDGE = 3.6541528853610088  # where the tail starts, for that many layers


def new_state(seed: np.random.SeedSequence) -> np.ndarray:
    return seed.generate_state(4, np.uint64)


def _ziggurat() -> tuple[np.ndarray, np.ndarray]:
    """The right ends and the heights of layers of equal area under exp(−x²/2) (Marsaglia and Tsang 2000)."""
    height = math.exp(-(ZIGGURAT_EDGE**2) / 2)
    area = ZIGGURAT_EDGE * height + math.sqrt(math.pi / 2) * math.erfc(ZIGGURAT_EDGE / math.sqrt(2))
    ends = [area / height, ZIGGURAT_EDGE]
    for _ in range(LAYERS - 2):
        height += area / ends[-1]
        ends.append(math.sqrt(-2 * math.log(height)))
    x = np.array([*ends, 0.0])
    return x, np.exp(-(x**2) / 2)


ENDS, HEIGHTS = _ziggurat()


@primitive
def bits(rng: Any) -> Any:
    a, b, c, d = rng[0], rng[1], rng[2], rng[3]
    total = a + d
    c ^= a
    d ^= b
    rng[0] = a ^ d
    rng[1] = b ^ c
    rng[2] = c ^ (b << uint64(17))
    rng[3] = (d << uint64(45)) | (d >> uint64(19))
    return ((total << uint64(23)) | (total >> uint64(41))) + a


@primitive
def uniform(rng: Any) -> float:
    return (np.int64(bits(rng) >> uint64(12)) + 0.5) * 2.0**-52


@primitive
def normal(rng: Any) -> float:
    while True:
        word = bits(rng)
        layer = word & uint64(LAYERS - 1)
        x = (np.int64(word) >> 11) * 2.0**-52 * ENDS[layer]
        if abs(x) < ENDS[layer + uint64(1)]:
            return x
        if layer == 0:
            while True:
                beyond = -math.log(uniform(rng)) / ZIGGURAT_EDGE
                if -2 * math.log(uniform(rng)) > beyond * beyond:
                    return math.copysign(ZIGGURAT_EDGE + beyond, x)
        low = HEIGHTS[layer]
        if low + uniform(rng) * (HEIGHTS[layer + uint64(1)] - low) < math.exp(-0.5 * x * x):
            return x


@primitive
def squeeze(z: float, w: float) -> float:
    """A bound on the chance of refusal. It tightens as the shape grows, sparing most logarithms."""
    return z * z * (w * w / 6 if w > -0.5 else 0.0331 * z * z)


@primitive
def _gamma_from_one(rng: Any, shape: float) -> float:
    """Marsaglia and Tsang (2000), for a shape of at least 1."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        z = normal(rng)
        w = c * z
        if w > -1:
            u = uniform(rng)
            excess = w * (3 + w * (3 + w))  # (1 + w)³ − 1, accurate for huge shapes
            if u < 1 - squeeze(z, w) or math.log(u) < 0.5 * z * z + d * (3 * math.log1p(w) - excess):
                return d * (1 + w) * (1 + w) * (1 + w)


@primitive
def log_gamma(rng: Any, shape: float) -> float:
    """The log of a gamma draw, which does not underflow however small the shape."""
    if not 0 < shape < math.inf:
        return math.nan
    boosted = math.log(_gamma_from_one(rng, shape if shape >= 1 else shape + 1))
    return boosted if shape >= 1 else boosted + math.log(uniform(rng)) / shape


@primitive
def gamma(rng: Any, shape: float, rate: float) -> float:
    if not (0 < shape < math.inf and rate > 0):
        return math.nan
    x = _gamma_from_one(rng, shape if shape >= 1 else shape + 1) / rate
    if shape < 1:
        x *= math.exp(math.log(uniform(rng)) / shape)
    return min(max(x, TINY), HUGE)


@primitive
def beta(rng: Any, a: float, b: float) -> float:
    if 1 <= a < math.inf and 1 <= b < math.inf:
        first = _gamma_from_one(rng, a)
        x = first / (first + _gamma_from_one(rng, b))
    else:
        x = 1 / (1 + math.exp(log_gamma(rng, b) - log_gamma(rng, a)))
    return x if x != x else min(max(x, TINY), BELOW_ONE)


@primitive
def binomial(rng: Any, n: float, p: float) -> float:
    """The middle of n uniform numbers is a beta draw, and settles half of the trials (Knuth 1997, 3.4.1)."""
    if not (0 <= n <= LARGEST_COUNT and 0 <= p <= 1):
        return math.nan
    successes = 0.0
    while n > FEW_EVENTS:
        rank = n // 2 + 1
        middle = beta(rng, rank, n + 1 - rank)
        if middle < p:
            successes += rank
            n -= rank
            p = (p - middle) / (1 - middle)
        else:
            n = rank - 1
            p /= middle
    for _ in range(int(n)):
        successes += uniform(rng) < p
    return successes


@primitive
def poisson(rng: Any, mean: float) -> float:
    """Events at unit rate within a time, where the wait for many is one gamma draw (Knuth 1997, 3.4.1)."""
    if not 0 <= mean <= LARGEST_COUNT:
        return math.nan
    events = 0.0
    while mean > FEW_EVENTS:
        many = mean * 7 // 8
        wait = _gamma_from_one(rng, many)
        if wait > mean:
            return events + binomial(rng, many - 1, mean / wait)
        events += many
        mean -= wait
    least_product = math.exp(-mean)
    product = uniform(rng)
    while product > least_product:
        events += 1
        product *= uniform(rng)
    return events
