"""The row-by-row operations: each one's NumPy form, its scalar source code, and its range."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

type Interval = tuple[float, float]
INF = math.inf
STIRLING_FROM = 1e3


def _fixed(low: float = -INF, high: float = INF) -> Callable[..., Interval]:
    return lambda *_: (low, high)


_FALSE_OR_TRUE = _fixed(0, 1)


@dataclass(frozen=True)
class Operation:
    numpy: Callable[..., Any]
    source: str
    bounds: Callable[..., Interval] = _fixed()
    boolean: bool = False
    costly: bool = False


def _increasing(function: Callable[..., Any], source: str, costly: bool = True) -> Operation:
    return Operation(
        function,
        source,
        lambda *xs: (function(*[x[0] for x in xs]), function(*[x[1] for x in xs])),
        costly=costly,
    )


def _test(
    function: Callable[..., Any], source: str, bounds: Callable[..., Interval] = _FALSE_OR_TRUE
) -> Operation:
    return Operation(lambda *xs: function(*xs).astype(float), f"choose({source}, 1.0, 0.0)", bounds, True)


def _product_bounds(*intervals: Interval) -> Interval:
    low = high = 1.0
    for interval in intervals:
        corners = [a * b if a and b else 0.0 for a in (low, high) for b in interval]
        low, high = min(corners), max(corners)
    return low, high


def _power_bounds(base: Interval, exponent: Interval) -> Interval:
    if base[0] >= 0:
        corners = [np.float64(x) ** k for x in base for k in exponent]
        return min(corners), max(corners)
    return (0, INF) if exponent[0] == exponent[1] and exponent[0] % 2 == 0 else (-INF, INF)


def _order_bounds(holds: Callable[[float, float], bool]) -> Callable[..., Interval]:
    def bounds(a: Interval, b: Interval) -> Interval:
        if (-INF, INF) in (a, b):  # which may be NaN
            return 0, 1
        return holds(a[1], b[0]), holds(a[0], b[1])

    return bounds


def _stirling_tail(x: np.ndarray) -> np.ndarray:
    return (1 / 12 - 1 / (360 * x * x)) / x


def log_rising(a: np.ndarray, n: np.ndarray) -> np.ndarray:
    """log Γ(a + n) − log Γ(a), without the cancellation that ruins it for large a."""
    direct = special.gammaln(a + n) - special.gammaln(a)
    if np.all(a < STIRLING_FROM):
        return direct
    stirling = (
        (a - 0.5) * np.log1p(n / a) + n * (np.log(a + n) - 1) + _stirling_tail(a + n) - _stirling_tail(a)
    )
    return np.where(np.minimum(a, a + n) < STIRLING_FROM, direct, stirling)


def _lgamma(x: np.ndarray) -> np.ndarray:
    """Long columns of counts are looked up, as in the log-factorials of a binomial coefficient."""
    if (
        x.size > 10_000
        and 0 <= x.min() <= x.max() < x.size / 4
        and ((whole := x.astype(np.int32)) == x).all()
    ):
        return special.gammaln(np.arange(x.max() + 1))[whole]
    return special.gammaln(x)


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


OPERATIONS: dict[str, Operation] = {
    "add": Operation(
        lambda *xs: reduce(np.add, xs), " + ", lambda *xs: (sum(x[0] for x in xs), sum(x[1] for x in xs))
    ),
    "mul": Operation(lambda *xs: reduce(np.multiply, xs), " * ", _product_bounds),
    # "power" has one fixed exponent, which the algebra reasons about; "pow" has any.
    "power": Operation(lambda x, k: x ** float(k[0]), "{0} ** {1}", _power_bounds, costly=True),
    "pow": Operation(np.power, "{0} ** {1}", _power_bounds, costly=True),
    # A product in which 0 × ∞ is 0, as in 0 log 0.
    "gate": Operation(
        lambda a, b: np.where(a == 0, 0.0, a * b), "choose({0} == 0, 0.0, {0} * {1})", _product_bounds
    ),
    "where": Operation(
        lambda c, a, b: np.where(c != 0, a, b),
        "choose({0} != 0, {1}, {2})",
        lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
    ),
    # The log of an indicator.
    "require": Operation(
        lambda c: np.where(c != 0, 0.0, -INF), "choose({0} != 0, 0.0, -math.inf)", _fixed(-INF, 0)
    ),
    "lt": _test(np.less, "{0} < {1}", _order_bounds(lambda a, b: a < b)),
    "le": _test(np.less_equal, "{0} <= {1}", _order_bounds(lambda a, b: a <= b)),
    "eq": _test(np.equal, "{0} == {1}", lambda a, b: (0, a[0] <= b[1] and b[0] <= a[1])),
    "and": _test(np.logical_and, "({0} != 0) & ({1} != 0)"),
    "or": _test(np.logical_or, "({0} != 0) | ({1} != 0)"),
    "not": _test(np.logical_not, "{0} == 0"),
    "abs": Operation(np.abs, "abs({0})", lambda x: (0, max(-x[0], x[1]))),
    "mod": Operation(np.mod, "{0} % {1}", lambda _, b: (min(0, b[0]), max(0, b[1]))),
    "sign": _increasing(np.sign, "np.sign({0})", costly=False),
    "floor": _increasing(np.floor, "np.floor({0})", costly=False),
    "trunc": _increasing(np.trunc, "np.trunc({0})", costly=False),
    "rint": _increasing(np.rint, "np.rint({0})", costly=False),
    "maximum": _increasing(np.maximum, "choose(({0} > {1}) | ({0} != {0}), {0}, {1})", costly=False),
    "minimum": _increasing(np.minimum, "choose(({0} < {1}) | ({0} != {0}), {0}, {1})", costly=False),
    "exp": _increasing(np.exp, "exp({0})"),
    "expm1": _increasing(np.expm1, "math.expm1({0})"),
    "log": _increasing(np.log, "log({0})"),
    "log1p": _increasing(np.log1p, "log1p({0})"),
    "sigmoid": _increasing(special.expit, "1.0 / (1.0 + exp(-{0}))"),
    "softplus": _increasing(lambda x: np.logaddexp(0, x), "softplus({0})"),
    "log_ndtr": _increasing(special.log_ndtr, "log_ndtr({0})"),
    "ndtr": _increasing(special.ndtr, "0.5 * math.erfc(-0.7071067811865476 * {0})"),
    "erf": _increasing(special.erf, "math.erf({0})"),
    "tanh": _increasing(np.tanh, "math.tanh({0})"),
    "sinh": _increasing(np.sinh, "math.sinh({0})"),
    "arctan": _increasing(np.arctan, "math.atan({0})"),
    "arcsinh": _increasing(np.arcsinh, "math.asinh({0})"),
    "erfcx": Operation(special.erfcx, "erfcx({0})", _fixed(0), costly=True),
    "cosh": Operation(np.cosh, "math.cosh({0})", _fixed(1), costly=True),
    "sin": Operation(np.sin, "math.sin({0})", _fixed(-1, 1), costly=True),
    "cos": Operation(np.cos, "math.cos({0})", _fixed(-1, 1), costly=True),
    "log1mexp": Operation(_log1mexp, "log1mexp({0})", costly=True),
    "lgamma": Operation(_lgamma, "math.lgamma({0})", costly=True),
    "log_rising": Operation(log_rising, "log_rising({0}, {1})", costly=True),
}
