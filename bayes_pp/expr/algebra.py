"""Build expressions in canonical form: data folded, like terms and powers collected, nothing expanded."""

from collections.abc import Callable, Hashable
from itertools import permutations

import numpy as np

from .nodes import Apply, Const, Expr, Operand, Ref
from .operations import OPERATIONS

HIGH_POWER = 4  # no data overflow under a lower one
MOST_DECADES = 100  # a third of floating point's range, which leaves room for the other factors
ZERO = Const(0.0)
ONE = Const(1.0)


def lift(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Const(np.asarray(value, dtype=float))


def is_op(expr: Expr, op: str) -> bool:
    return isinstance(expr, Apply) and expr.op == op


def is_number(expr: Expr, number: float) -> bool:
    return isinstance(expr, Const) and expr.equals(number)


def summands(expr: Expr) -> tuple[Expr, ...]:
    return expr.children if is_op(expr, "add") else (expr,)


def factors(expr: Expr) -> tuple[Expr, ...]:
    return expr.children if is_op(expr, "mul") else (expr,)


def split_data(expr: Expr) -> tuple[np.ndarray, Expr]:
    """Write an expression as (data) × (the rest)."""
    first, *rest = factors(expr)
    if not isinstance(first, Const):
        return ONE.values, expr
    return first.values, _join("mul", rest, ONE)


def split_scalars(expr: Expr) -> tuple[Expr, Expr]:
    """Write an expression as (what is the same in every row) × (the rest)."""
    scalars = [factor for factor in factors(expr) if factor.size == 1]
    varying = [factor for factor in factors(expr) if factor.size != 1]
    return _join("mul", scalars, ONE), _join("mul", varying, ONE)


def split_power(expr: Expr) -> tuple[Expr, float]:
    """Write an expression as a base and a fixed exponent."""
    return (expr.children[0], expr.children[1].bounds[0]) if is_op(expr, "power") else (expr, 1.0)


def _fold(op: str, *args: Expr) -> Expr:
    """Work out an operation on data."""
    with np.errstate(all="ignore"):
        return Const(
            OPERATIONS[op].numpy(*[np.asarray(a.values, float) for a in args if isinstance(a, Const)])
        )


def _fold_all(op: str, data: list[Expr], neutral: Expr) -> Expr:
    """Long columns are costly to copy, so neutral numbers are left out."""
    data = [x for x in data if not (x.size == 1 and x.bounds == neutral.bounds)]
    return _fold(op, *data) if len(data) > 1 else _join(op, data, neutral)


def _join(op: str, args: list[Expr], neutral: Expr) -> Expr:
    if len(args) > 1:
        return Apply(op, tuple(args))
    return args[0] if args else neutral


def add(*operands: Operand) -> Expr:
    data: list[Expr] = []
    alike: dict[Hashable, list[Expr]] = {}
    for operand in operands:
        for part in summands(lift(operand)):
            if isinstance(part, Const):
                data.append(part)
            else:
                key = frozenset([f for f in factors(part) if not isinstance(f, Const)])
                alike.setdefault(key, []).append(part)
    constant = _fold_all("add", data, ZERO)
    if alike and (infinite := _infinite_rows(constant)).any():
        # An infinite row, as for a missing bound, must read no variable, or its slope would be NaN.
        finite = add(where(infinite, ZERO, constant), *[part for group in alike.values() for part in group])
        return where(infinite, constant, finite)
    parts = [constant]
    for group in alike.values():
        if len(group) == 1:
            parts += group
        else:
            coefficient = _fold("add", *[Const(split_data(part)[0]) for part in group])
            parts.append(mul(coefficient, split_data(group[0])[1]))
    return _join("add", [part for part in parts if not is_number(part, 0)], ZERO)


def _infinite_rows(data: Expr) -> np.ndarray:
    assert isinstance(data, Const)
    low, high = data.bounds
    return np.zeros(1, dtype=bool) if -np.inf < low and high < np.inf else np.isinf(data.values)


def mul(*operands: Operand) -> Expr:
    data: list[Expr] = []
    alike: dict[Expr, list[Expr]] = {}
    for operand in operands:
        for part in factors(lift(operand)):
            if isinstance(part, Const):
                data.append(part)
            else:
                alike.setdefault(split_power(part)[0], []).append(part)
    coefficient = _fold_all("mul", data, ONE)
    if not alike:
        return coefficient
    if is_number(coefficient, 0):
        return ZERO
    if _infinite_rows(coefficient).all() and all(x.positive for group in alike.values() for x in group):
        return coefficient
    parts = [
        group[0] if len(group) == 1 else power(base, sum(split_power(part)[1] for part in group))
        for base, group in alike.items()
    ]
    if len(parts) == 1 and is_op(parts[0], "add") and is_number(coefficient, -1):
        return add(*[-part for part in parts[0].children])
    return _join("mul", [part for part in (coefficient, *parts) if not is_number(part, 1)], ONE)


def _overflows_apart(product: Expr, exponent: float) -> bool:
    """Whether a high power of its data leaves floating point, as y⁷⁰ does where (y / scale)⁷⁰ does not."""
    if abs(exponent) <= HIGH_POWER:
        return False
    data = np.abs(split_data(product)[0])
    return bool((np.abs(exponent * np.log10(data[data > 0])) > MOST_DECADES).any())


def power(base: Expr, exponent: float) -> Expr:
    if exponent in (0, 1):
        return base if exponent else ONE
    if isinstance(base, Const):
        return _fold("power", base, Const(exponent))
    whole_number = float(exponent).is_integer()
    if (
        is_op(base, "mul")
        and (whole_number or all(f.bounds[0] >= 0 for f in base.children))
        and not _overflows_apart(base, exponent)
    ):
        return mul(*[power(f, exponent) for f in base.children])
    inner, k = split_power(base)
    if k != 1 and (inner.bounds[0] >= 0 or (whole_number and k.is_integer())):
        return power(inner, k * exponent)
    if k * exponent == 1 and k % 2 == 0:
        return apply("abs", inner)
    if is_op(base, "exp"):
        return exp(exponent * base.children[0])
    if exponent == -1 and is_number(summands(base)[0], 1) and is_op(odds := base - 1, "exp"):
        return apply("sigmoid", -odds.children[0])
    return Apply("power", (base, Const(float(exponent))))


# Each rule below gives a simpler form of one operation, or None if it knows none.


def _log(x: Expr) -> Expr | None:
    if x.boolean and not isinstance(x, Ref):
        return apply("require", x)
    if not isinstance(x, Apply):
        return None
    first, *rest = x.args
    match x.op:
        case "mul" if all(f.positive or (isinstance(f, Const) and f.bounds[0] >= 0) for f in x.args):
            return add(*map(log, x.args))
        case "mul" if any(is_op(f, "exp") for f in x.args):
            exponents = [f.children[0] for f in x.args if is_op(f, "exp")]
            return add(log(mul(*[f for f in x.args if not is_op(f, "exp")])), *exponents)
        case "power" if first.bounds[0] >= 0:
            return rest[0] * log(first)
        case "pow" if first.positive:
            return gate(rest[0], log(first))
        case "exp":
            return first
        case "sigmoid":
            return -apply("softplus", -first)
        case "ndtr":
            return apply("log_ndtr", first)
        case "add" if is_number(first, 1):
            return apply("log1p", add(*rest))
    return None


def _log1p(x: Expr) -> Expr | None:
    coefficient, rest = split_data(x)
    if is_op(x, "exp"):
        return apply("softplus", *x.children)
    if is_op(x, "add") and is_number(x.children[0], -1):
        return log(1 + x)
    if isinstance(rest, Apply) and rest.op in ("sigmoid", "ndtr") and (coefficient == -1).all():
        return log(apply(rest.op, -rest.args[0]))  # both are symmetric: 1 − F(x) = F(−x)
    if is_op(rest, "exp") and (coefficient == -1).all():
        return apply("log1mexp", *rest.children)
    return None


def _log1mexp(x: Expr) -> Expr | None:
    """It undoes itself. PyMC takes a survival function from a cdf this way, and underflows in the tail."""
    return x.children[0] if is_op(x, "log1mexp") and x.children[0].bounds[1] <= 0 else None


def _antilog(x: Expr) -> Expr | None:
    """The number of which this is written as the logarithm."""
    if is_op(x, "log1p"):
        return 1 + x.children[0]
    return x.children[0] if is_op(x, "log") else None


def _softplus(x: Expr) -> Expr | None:
    """Of log-odds, log a − log b with a + b = 1, it is −log b."""
    if len(summands(x)) != 2:
        return None
    for first, second in permutations(x.children):
        a = _antilog(first)
        b = _antilog(-second)
        if a is not None and b is not None and a.positive and b.positive and is_number(a + b, 1):
            return second
    return None


def _equal(a: Expr, b: Expr) -> Expr | None:
    """A positive number is not zero, and its logarithm is not −∞."""
    if is_number(b, 0):
        return ZERO if a.positive else None
    number = _antilog(a) if is_number(b, -np.inf) else None
    return ZERO if number is not None and number.positive else None


def _exp(x: Expr) -> Expr | None:
    """exp(k log a + b) is aᵏ exp(b)."""
    powers = []
    others = []
    for part in summands(x):
        k, rest = split_data(part)
        if k.size == 1 and is_op(rest, "log") and rest.children[0].positive:
            powers.append(rest.children[0] ** float(k[0]))
        else:
            others.append(part)
    return mul(*powers, exp(add(*others))) if powers else None


def _where(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    low, high = condition.bounds
    if low > 0 or high < 0 or a == b or not condition.size:
        return a
    if low == high == 0:
        return b
    if is_op(condition, "not"):
        return where(condition.children[0], b, a)
    if not (condition.boolean or (isinstance(condition, Const) and (low, high) == (0, 1))):
        return where(apply("eq", condition, 0), b, a)
    if isinstance(a, Ref) and isinstance(b, Ref) and a.name == b.name:
        return ref_like(a, where(condition, a.index, b.index))
    return None


def as_index(index: Operand) -> Expr:
    """Row numbers: integers if they are data, and a single one if they are all the same."""
    if isinstance(index, Expr) and not isinstance(index, Const):
        return index
    values = index.values if isinstance(index, Const) else np.asarray(index)
    rows = values.astype(np.int64, copy=False).reshape(-1)
    all_equal = rows.size > 1 and rows[0] == rows[-1] and (rows == rows[0]).all()
    return Const(rows[:1] if all_equal else rows)


def ref_like(ref: Ref, index: Operand) -> Ref:
    return Ref(ref.unknown, as_index(index))


def _gate(a: Expr, b: Expr) -> Expr | None:
    """A plain product does as well unless it can be 0 × ∞.

    With data it stays a gate, which keeps it apart from like terms: adding −1 to a tiny coefficient loses it.
    """
    if is_number(a, 0) or is_number(b, 0):
        return ZERO
    return a * b if (a.positive and a.variables) or np.isfinite(b.bounds).all() else None


def _logical(absorbing: float) -> Callable[[Expr, Expr], Expr | None]:
    """The rule for "and", where 0 settles the result, or for "or", where 1 does."""

    def rule(a: Expr, b: Expr) -> Expr | None:
        for one, other in ((a, b), (b, a)):
            if is_number(one, absorbing):
                return one
            if is_number(one, 1 - absorbing) and other.boolean:
                return other
        return None

    return rule


def _larger(a: Expr, b: Expr) -> Expr | None:
    if a.bounds[0] >= b.bounds[1]:
        return a
    return b if b.bounds[0] >= a.bounds[1] else None


def _smaller(a: Expr, b: Expr) -> Expr | None:
    larger = _larger(a, b)
    if larger is None:
        return None
    return b if larger is a else a


def _incomplete_beta(a: Expr, b: Expr, x: Expr) -> Expr | None:
    low, high = x.bounds
    if low < 0 or high > 1:
        return None
    if is_number(b, 1):
        return apply("pow", x, a)
    return -apply("expm1", b * apply("log1p", -x)) if is_number(a, 1) else None


def _log_rising(a: Expr, n: Expr) -> Expr | None:
    if is_number(n, 0):
        return ZERO
    return log(a) if is_number(n, 1) else None


def _abs(x: Expr) -> Expr | None:
    """Exponentials come out, where a logarithm can undo them."""
    if x.bounds[0] >= 0:
        return x
    if exponentials := [f for f in factors(x) if is_op(f, "exp")]:
        return mul(apply("abs", mul(*[f for f in factors(x) if f not in exponentials])), *exponentials)
    return None


def _negation(x: Expr) -> Expr | None:
    if is_op(x, "not") and x.children[0].boolean:
        return x.children[0]
    return None


_RULES: dict[str, Callable[..., Expr | None]] = {
    "add": add,
    "mul": mul,
    "power": lambda x, k: power(x, k.bounds[0]),
    "pow": lambda x, k: power(x, k.bounds[0]) if isinstance(k, Const) and k.size == 1 else None,
    "log": _log,
    "log1p": _log1p,
    "log1mexp": _log1mexp,
    "softplus": _softplus,
    "exp": _exp,
    "where": _where,
    "gate": _gate,
    "and": _logical(0),
    "or": _logical(1),
    "not": _negation,
    "maximum": _larger,
    "minimum": _smaller,
    "abs": _abs,
    "rounded": lambda x: x if isinstance(x, Ref) or is_op(x, "rounded") else None,
    "sign": lambda x: ONE if x.positive else None,
    "lt": lambda a, b: ONE if b.positive and a.bounds[1] <= 0 else None,
    "le": lambda a, b: ZERO if a.positive and b.bounds[1] <= 0 else None,
    "eq": _equal,
    # These are the chances of a count of zero, by which hurdle models divide.
    "gammainc": lambda a, x: -apply("expm1", -x) if is_number(a, 1) and x.bounds[0] >= 0 else None,
    "gammaincc": lambda a, x: exp(-x) if is_number(a, 1) and x.bounds[0] >= 0 else None,
    "betainc": _incomplete_beta,
    "log_rising": _log_rising,
}


def apply(op: str, *operands: Operand) -> Expr:
    """One of `OPERATIONS`, in the simplest form that is known."""
    args = tuple([lift(operand) for operand in operands])
    if op not in ("add", "mul") and all([isinstance(arg, Const) for arg in args]):
        return _fold(op, *args)
    if op in _RULES and (simpler := _RULES[op](*args)) is not None:
        return simpler
    result = Apply(op, args)
    if result.boolean and result.bounds[0] == result.bounds[1]:
        return Const(result.bounds[0])
    return result


def log(x: Operand) -> Expr:
    return apply("log", x)


def exp(x: Operand) -> Expr:
    return apply("exp", x)


def lgamma(x: Operand) -> Expr:
    return apply("lgamma", x)


def log_rising(a: Operand, n: Operand) -> Expr:
    return apply("log_rising", a, n)


def gate(a: Operand, b: Operand) -> Expr:
    return apply("gate", a, b)


def where(condition: Operand, a: Operand, b: Operand) -> Expr:
    return apply("where", condition, a, b)
