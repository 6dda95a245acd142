"""Build expressions in canonical form: data folded, like terms and powers collected, nothing expanded."""

from collections.abc import Callable, Hashable
from itertools import permutations

import numpy as np

from .nodes import Apply, Const, Expr, Operand, Ref
from .operations import OPERATIONS

ZERO, ONE = Const(0.0), Const(1.0)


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
    return first.values, ONE if not rest else rest[0] if len(rest) == 1 else Apply("mul", tuple(rest))


def split_power(expr: Expr) -> tuple[Expr, float]:
    return (expr.children[0], expr.children[1].bounds[0]) if is_op(expr, "power") else (expr, 1.0)


def _fold(op: str, *args: Expr) -> Expr:
    with np.errstate(all="ignore"):
        return Const(
            OPERATIONS[op].numpy(*[np.asarray(a.values, float) for a in args if isinstance(a, Const)])
        )


def _fold_all(op: str, data: list[Expr], neutral: Expr) -> Expr:
    """Long columns are costly to copy, so neutral numbers are left out."""
    data = [x for x in data if not (x.size == 1 and x.bounds == neutral.bounds)]
    return neutral if not data else data[0] if len(data) == 1 else _fold(op, *data)


def _join(op: str, args: list[Expr], neutral: Expr) -> Expr:
    return neutral if not args else args[0] if len(args) == 1 else Apply(op, tuple(args))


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
    parts = [_fold_all("add", data, ZERO)]
    for group in alike.values():
        if len(group) == 1:
            parts += group
        else:
            coefficient = _fold("add", *[Const(split_data(part)[0]) for part in group])
            parts.append(mul(coefficient, split_data(group[0])[1]))
    return _join("add", [part for part in parts if not is_number(part, 0)], ZERO)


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
    parts = [
        group[0] if len(group) == 1 else power(base, sum(split_power(part)[1] for part in group))
        for base, group in alike.items()
    ]
    if len(parts) == 1 and is_op(parts[0], "add") and is_number(coefficient, -1):
        return add(*[-part for part in parts[0].children])
    return _join("mul", [part for part in (coefficient, *parts) if not is_number(part, 1)], ONE)


def power(base: Expr, exponent: float) -> Expr:
    if exponent in (0, 1):
        return base if exponent else ONE
    if isinstance(base, Const):
        return _fold("power", base, Const(exponent))
    whole_number = float(exponent).is_integer()
    if is_op(base, "mul") and (whole_number or all(f.bounds[0] >= 0 for f in base.children)):
        return mul(*[power(f, exponent) for f in base.children])
    inner, k = split_power(base)
    if k != 1 and (inner.bounds[0] >= 0 or (whole_number and k.is_integer())):
        return power(inner, k * exponent)
    if is_op(base, "exp"):
        return exp(exponent * base.children[0])
    return Apply("power", (base, Const(float(exponent))))


def _log(x: Expr) -> Expr | None:
    if x.boolean and not isinstance(x, Ref):
        return apply("require", x)
    if not isinstance(x, Apply):
        return None
    first, *rest = x.args
    match x.op:
        case "mul" if all(f.positive or (isinstance(f, Const) and f.bounds[0] >= 0) for f in x.args):
            return add(*map(log, x.args))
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
    return x.children[0] if is_op(x, "log") else 1 + x.children[0] if is_op(x, "log1p") else None


def _softplus(x: Expr) -> Expr | None:
    """Of log-odds, log a − log b with a + b = 1, it is −log b."""
    for first, second in permutations(x.children) if is_op(x, "add") and len(x.children) == 2 else ():
        a, b = _antilog(first), _antilog(-second)
        if a is not None and b is not None and a.positive and b.positive and is_number(a + b, 1):
            return second
    return None


def _equal(a: Expr, b: Expr) -> Expr | None:
    number = _antilog(a) if is_number(b, -np.inf) else a if is_number(b, 0) else None
    return ZERO if number is not None and number.positive else None


def _exp(x: Expr) -> Expr | None:
    powers, others = [], []
    for part in summands(x):
        k, rest = split_data(part)
        if k.size == 1 and is_op(rest, "log") and rest.children[0].positive:
            powers.append(rest.children[0] ** float(k[0]))
        else:
            others.append(part)
    return mul(*powers, exp(add(*others))) if powers else None


def _where(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    low, high = condition.bounds
    if low > 0 or high < 0 or a == b:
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
    rows = (
        np.asarray(index.values if isinstance(index, Const) else index)
        .astype(np.int64, copy=False)
        .reshape(-1)
    )
    return Const(rows[:1] if rows.size > 1 and rows[0] == rows[-1] and (rows == rows[0]).all() else rows)


def ref_like(ref: Ref, index: Operand) -> Ref:
    return Ref(ref.unknown, as_index(index))


def _gate(a: Expr, b: Expr) -> Expr | None:
    if is_number(a, 0) or is_number(b, 0):
        return ZERO
    return a * b if (a.positive and a.variables) or np.isfinite(b.bounds).all() else None


def _logical(absorbing: float) -> Callable[[Expr, Expr], Expr | None]:
    def rule(a: Expr, b: Expr) -> Expr | None:
        for one, other in ((a, b), (b, a)):
            if is_number(one, absorbing):
                return one
            if is_number(one, 1 - absorbing) and other.boolean:
                return other
        return None

    return rule


def _larger(a: Expr, b: Expr) -> Expr | None:
    return a if a.bounds[0] >= b.bounds[1] else b if b.bounds[0] >= a.bounds[1] else None


def _smaller(a: Expr, b: Expr) -> Expr | None:
    larger = _larger(a, b)
    return None if larger is None else b if larger is a else a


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
    "abs": lambda x: x if x.bounds[0] >= 0 else None,
    "rounded": lambda x: x if isinstance(x, Ref) or is_op(x, "rounded") else None,
    "sign": lambda x: ONE if x.positive else None,
    "lt": lambda a, b: ONE if b.positive and a.bounds[1] <= 0 else None,
    "le": lambda a, b: ZERO if a.positive and b.bounds[1] <= 0 else None,
    "eq": _equal,
    "log_rising": lambda a, n: ZERO if is_number(n, 0) else log(a) if is_number(n, 1) else None,
}


def apply(op: str, *operands: Operand) -> Expr:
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
