"""The row-by-row operations: each one's NumPy form, scalar source code, range and partial derivatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

type Interval = tuple[float, float]
type Partials = Callable[..., tuple[Any, ...]]
INF = math.inf
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
# From here on, two terms of Stirling's series give every digit.
STIRLING_FROM = 1e3
# Below this many rows, testing whether a column holds small counts costs more than it can save.
LONG_COLUMN = 10_000
# A central difference over this share of its argument balances truncation and rounding, at about ten digits.
DIFFERENCE_STEP = 1e-5


class NoDerivative(ValueError):
    """An expression holds a function whose derivative is not known."""


def _fixed(low: float = -INF, high: float = INF) -> Callable[..., Interval]:
    return lambda *_: (low, high)


_FALSE_OR_TRUE = _fixed(0, 1)


@dataclass(frozen=True)
class Operation:
    """One operation on numbers.

    Attributes:
        numpy: computes it on arrays.
        source: computes it in generated code, with {0}, {1} and so on for the arguments.
        derivative: `derivative(f, y, *arguments)` gives the partial derivative in each argument, or None
            where that is zero. `y` is the result, and `f(name, ...)` builds an operation. Read it through
            `Apply.partials`.
        bounds: gives an interval for the result from intervals for the arguments.
        boolean: whether the result is always 0 or 1.
        costly: whether it takes much longer than a multiplication.
    """

    numpy: Callable[..., Any]
    source: str
    derivative: Partials
    bounds: Callable[..., Interval] = _fixed()
    boolean: bool = False
    costly: bool = False


def _piecewise_constant(f: Any, y: Any, *arguments: Any) -> tuple[None, ...]:
    return (None,) * len(arguments)


def _increasing(
    function: Callable[..., Any], source: str, derivative: Partials, costly: bool = True
) -> Operation:
    def bounds(*intervals: Interval) -> Interval:
        lows, highs = zip(*intervals, strict=True)
        return function(*lows), function(*highs)

    return Operation(function, source, derivative, bounds, costly=costly)


def _rounding(function: Callable[..., Any], source: str) -> Operation:
    return _increasing(function, source, _piecewise_constant, costly=False)


def _test(
    function: Callable[..., Any], source: str, bounds: Callable[..., Interval] = _FALSE_OR_TRUE
) -> Operation:
    return Operation(
        lambda *xs: function(*xs).astype(float),
        f"choose({source}, 1.0, 0.0)",
        _piecewise_constant,
        bounds,
        boolean=True,
    )


def _sum_bounds(*intervals: Interval) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return sum(lows), sum(highs)


def _product_bounds(*intervals: Interval) -> Interval:
    low = high = 1.0
    for interval in intervals:
        corners = [a * b if a and b else 0.0 for a in (low, high) for b in interval]
        low, high = min(corners), max(corners)
    return low, high


def _quotient_bounds(above: Interval, below: Interval) -> Interval:
    if below[0] <= 0 <= below[1]:
        return -INF, INF
    corners = np.divide.outer(above, below)
    return corners.min(), corners.max()


def _power_bounds(base: Interval, exponent: Interval) -> Interval:
    if base[0] >= 0:
        corners = [np.float64(x) ** k for x in base for k in exponent]
        return min(corners), max(corners)
    even = exponent[0] == exponent[1] and exponent[0] % 2 == 0
    return (0, INF) if even else (-INF, INF)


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
    if x.size > LONG_COLUMN and 0 <= x.min() <= x.max() < x.size / 4:
        counts = x.astype(np.int32)
        if (counts == x).all():
            return special.gammaln(np.arange(x.max() + 1))[counts]
    return special.gammaln(x)


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _product_partials(f: Any, y: Any, *factors: Any) -> tuple[Any, ...]:
    return tuple(f("mul", *factors[:k], *factors[k + 1 :]) for k in range(len(factors)))


def _pow_partials(f: Any, y: Any, x: Any, k: Any) -> tuple[Any, ...]:
    return f("gate", k, f("pow", x, k - 1)), f("gate", y, f("log", x))


def _choice_partials(f: Any, first: Any) -> tuple[Any, ...]:
    """Of an operation that returns its first argument where `first` holds, and its second elsewhere."""
    return first, f("not", first)


def _log_rising_partials(f: Any, y: Any, a: Any, n: Any) -> tuple[Any, ...]:
    return f("digamma", a + n) - f("digamma", a), f("digamma", a + n)


def _by_differences(f: Any, op: str, arguments: tuple[Any, ...], which: int, step: Any) -> Any:
    """A partial derivative that has no closed form."""
    before = arguments[:which]
    after = arguments[which + 1 :]
    up, down = (f(op, *before, arguments[which] + h, *after) for h in (step, -step))
    return (up - down) / (2 * step)


def _incomplete_gamma_partials(op: str, sign: int) -> Partials:
    def partials(f: Any, y: Any, a: Any, x: Any) -> tuple[Any, ...]:
        density = f("exp", f("gate", a - 1, f("log", x)) - x - f("lgamma", a))
        return _by_differences(f, op, (a, x), 0, DIFFERENCE_STEP * a), sign * density

    return partials


def _incomplete_beta_partials(f: Any, y: Any, a: Any, b: Any, x: Any) -> tuple[Any, ...]:
    log_kernel = f("gate", a - 1, f("log", x)) + f("gate", b - 1, f("log1p", -x))
    return (
        _by_differences(f, "betainc", (a, b, x), 0, DIFFERENCE_STEP * a),
        _by_differences(f, "betainc", (a, b, x), 1, DIFFERENCE_STEP * b),
        f("exp", log_kernel + f("log_rising", a, b) - f("lgamma", b)),
    )


def _bessel_partials(f: Any, y: Any, order: Any, x: Any) -> tuple[Any, ...]:
    neighbours = f("ive", order - 1, x) + f("ive", order + 1, x)
    return _by_differences(f, "ive", (order, x), 0, DIFFERENCE_STEP), neighbours / 2 - f("sign", x) * y


OPERATIONS: dict[str, Operation] = {
    "add": Operation(lambda *xs: reduce(np.add, xs), " + ", lambda f, y, *xs: (1.0,) * len(xs), _sum_bounds),
    "mul": Operation(lambda *xs: reduce(np.multiply, xs), " * ", _product_partials, _product_bounds),
    # "power" has one fixed exponent, which the algebra reasons about; "pow" has any.
    "power": Operation(
        lambda x, k: x ** float(k[0]),
        "{0} ** {1}",
        lambda f, y, x, k: (k * f("power", x, k - 1), None),
        _power_bounds,
        costly=True,
    ),
    "pow": Operation(np.power, "{0} ** {1}", _pow_partials, _power_bounds, costly=True),
    # The next four keep the rounding of compiled code, where a comparison or a cast hangs on it. "rounded" is
    # the number itself, but the algebra does not look inside it.
    "rounded": _increasing(lambda x: x, "{0}", lambda f, y, x: (1.0,), costly=False),
    "divide": Operation(np.divide, "{0} / {1}", lambda f, y, a, b: (1 / b, -y / b), _quotient_bounds),
    "log2": _increasing(np.log2, "np.log2({0})", lambda f, y, x: (1 / (math.log(2) * x),)),
    "log10": _increasing(np.log10, "np.log10({0})", lambda f, y, x: (1 / (math.log(10) * x),)),
    # A product in which 0 × ∞ is 0, as in 0 log 0.
    "gate": Operation(
        lambda a, b: np.where(a == 0, 0.0, a * b),
        "choose({0} == 0, 0.0, {0} * {1})",
        _product_partials,
        _product_bounds,
    ),
    "where": Operation(
        lambda c, a, b: np.where(c != 0, a, b),
        "choose({0} != 0, {1}, {2})",
        lambda f, y, c, a, b: (None, *_choice_partials(f, c)),  # the algebra makes every condition 0 or 1
        lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
    ),
    # The log of an indicator.
    "require": Operation(
        lambda c: np.where(c != 0, 0.0, -INF),
        "choose({0} != 0, 0.0, -math.inf)",
        _piecewise_constant,
        _fixed(-INF, 0),
    ),
    "lt": _test(np.less, "{0} < {1}", _order_bounds(lambda a, b: a < b)),
    "le": _test(np.less_equal, "{0} <= {1}", _order_bounds(lambda a, b: a <= b)),
    "eq": _test(np.equal, "{0} == {1}", lambda a, b: (0, a[0] <= b[1] and b[0] <= a[1])),
    "and": _test(np.logical_and, "({0} != 0) & ({1} != 0)"),
    "or": _test(np.logical_or, "({0} != 0) | ({1} != 0)"),
    "not": _test(np.logical_not, "{0} == 0"),
    "abs": Operation(np.abs, "abs({0})", lambda f, y, x: (f("sign", x),), lambda x: (0, max(-x[0], x[1]))),
    "mod": Operation(
        np.mod,
        "{0} % {1}",
        lambda f, y, a, b: (1.0, -f("floor", a / b)),
        lambda _, b: (min(0, b[0]), max(0, b[1])),
    ),
    "sign": _rounding(np.sign, "np.sign({0})"),
    "floor": _rounding(np.floor, "np.floor({0})"),
    "trunc": _rounding(np.trunc, "np.trunc({0})"),
    "rint": _rounding(np.rint, "np.rint({0})"),
    "maximum": _increasing(
        np.maximum,
        "choose(({0} > {1}) | ({0} != {0}), {0}, {1})",
        lambda f, y, a, b: _choice_partials(f, f("le", b, a)),
        costly=False,
    ),
    "minimum": _increasing(
        np.minimum,
        "choose(({0} < {1}) | ({0} != {0}), {0}, {1})",
        lambda f, y, a, b: _choice_partials(f, f("le", a, b)),
        costly=False,
    ),
    "exp": _increasing(np.exp, "exp({0})", lambda f, y, x: (y,)),
    "expm1": _increasing(np.expm1, "math.expm1({0})", lambda f, y, x: (f("exp", x),)),
    "log": _increasing(np.log, "log({0})", lambda f, y, x: (1 / x,)),
    "log1p": _increasing(np.log1p, "log1p({0})", lambda f, y, x: (1 / (1 + x),)),
    "sigmoid": _increasing(special.expit, "1.0 / (1.0 + exp(-{0}))", lambda f, y, x: (y * f("sigmoid", -x),)),
    "softplus": _increasing(
        lambda x: np.logaddexp(0, x), "softplus({0})", lambda f, y, x: (f("sigmoid", x),)
    ),
    "log_ndtr": _increasing(
        special.log_ndtr, "log_ndtr({0})", lambda f, y, x: (f("exp", -0.5 * x**2 - LOG_ROOT_TWO_PI - y),)
    ),
    "ndtr": _increasing(
        special.ndtr,
        "0.5 * math.erfc(-0.7071067811865476 * {0})",
        lambda f, y, x: (f("exp", -0.5 * x**2 - LOG_ROOT_TWO_PI),),
    ),
    "erf": _increasing(special.erf, "math.erf({0})", lambda f, y, x: (TWO_OVER_ROOT_PI * f("exp", -(x**2)),)),
    "tanh": _increasing(np.tanh, "math.tanh({0})", lambda f, y, x: (1 - y**2,)),
    "sinh": _increasing(np.sinh, "math.sinh({0})", lambda f, y, x: (f("cosh", x),)),
    "arctan": _increasing(np.arctan, "math.atan({0})", lambda f, y, x: (1 / (1 + x**2),)),
    "arcsinh": _increasing(np.arcsinh, "math.asinh({0})", lambda f, y, x: ((1 + x**2) ** -0.5,)),
    "erfcx": Operation(
        special.erfcx, "erfcx({0})", lambda f, y, x: (2 * x * y - TWO_OVER_ROOT_PI,), _fixed(0), costly=True
    ),
    "cosh": Operation(np.cosh, "math.cosh({0})", lambda f, y, x: (f("sinh", x),), _fixed(1), costly=True),
    "sin": Operation(np.sin, "math.sin({0})", lambda f, y, x: (f("cos", x),), _fixed(-1, 1), costly=True),
    "cos": Operation(np.cos, "math.cos({0})", lambda f, y, x: (-f("sin", x),), _fixed(-1, 1), costly=True),
    "log1mexp": Operation(_log1mexp, "log1mexp({0})", lambda f, y, x: (-1 / f("expm1", -x),), costly=True),
    "lgamma": Operation(_lgamma, "math.lgamma({0})", lambda f, y, x: (f("digamma", x),), costly=True),
    "log_rising": Operation(log_rising, "log_rising({0}, {1})", _log_rising_partials, costly=True),
    "digamma": Operation(
        special.digamma, "digamma({0})", lambda f, y, x: (f("polygamma", 1, x),), costly=True
    ),
    # The regularised incomplete gamma and beta functions.
    "gammainc": Operation(
        special.gammainc,
        "gammainc({0}, {1}, 0)",
        _incomplete_gamma_partials("gammainc", 1),
        _fixed(0, 1),
        costly=True,
    ),
    "gammaincc": Operation(
        special.gammaincc,
        "gammaincc({0}, {1}, 0)",
        _incomplete_gamma_partials("gammaincc", -1),
        _fixed(0, 1),
        costly=True,
    ),
    "betainc": Operation(
        special.betainc, "betainc({0}, {1}, {2}, 0)", _incomplete_beta_partials, _fixed(0, 1), costly=True
    ),
    # The modified Bessel function of an order and x, times exp(−|x|).
    "ive": Operation(special.ive, "ive({0}, {1}, 0)", _bessel_partials, costly=True),
    "ndtri": _increasing(
        special.ndtri, "ndtri({0}, 0)", lambda f, y, x: (f("exp", 0.5 * y**2 + LOG_ROOT_TWO_PI),)
    ),
    # Derivative number k ≥ 1 of digamma.
    "polygamma": Operation(
        special.polygamma,
        "polygamma({0}, {1})",
        lambda f, y, k, x: (None, f("polygamma", k + 1, x)),
        costly=True,
    ),
}
