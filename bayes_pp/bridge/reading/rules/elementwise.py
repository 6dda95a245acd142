"""Operations on single numbers, with PyTensor's meaning for whole numbers, booleans and casts."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import combinations

import numpy as np
from pymc.distributions.dist_math import I0e, I1e
from pymc.logprob.utils import CheckParameterValue
from pytensor import ifelse
from pytensor import scalar as ps
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import Elemwise

from bayes_pp.expr import algebra, rows
from bayes_pp.expr.algebra import factors, is_op
from bayes_pp.expr.nodes import Expr, Reduce
from bayes_pp.expr.tensors import Tensor, apply, exp, lgamma, log, log1p, log_add_exp, require, tensor, where
from bayes_pp.graph.finding import OutOfSupport

from .base import ShapeMismatch, Translation, Untranslatable, Value, any_latent, is_float, must_be_latent

type Formulas = dict[type, Callable[..., Tensor]]


def negation(x: Tensor) -> Tensor:
    return apply("not", x)


def truth(x: Tensor) -> Tensor:
    return x if x.expr.boolean else negation(apply("eq", x, 0))


def wrapped(x: Tensor, dtype: str) -> Tensor:
    """Whole numbers as they overflow in an integer type."""
    limits = np.iinfo(dtype)
    low, high = x.expr.bounds
    if limits.bits >= 32:  # a count that merely has no known bound does not reach two thousand million
        low = 0 if low == -math.inf and limits.min < 0 else low
        high = 0 if high == math.inf else high
    if dtype == "int64" or (limits.min <= low and high <= limits.max):
        return x
    return apply("mod", x - limits.min, 2.0**limits.bits) + limits.min


def cast(x: Tensor, source: str, target: str) -> Tensor:
    if target == "bool":
        return truth(x)
    if target.startswith("float"):
        return x if x.constant is None or target == "float64" else tensor(x.constant.astype(target))
    return wrapped(apply("trunc", x) if source.startswith("float") else x, target)


def _power(x: Tensor, k: Tensor) -> Tensor:
    low, high = k.expr.bounds
    if k.constant is None or low != high:
        return apply("pow", x, k)
    return (x**low).broadcast_to(np.broadcast_shapes(x.shape, k.shape))


def _log(x: Tensor) -> Tensor:
    """A sum of exponentials, as in a mixture written by hand, becomes a log-sum-exp."""
    parts = factors(x.expr)
    if len(parts) > 1 and all(part.positive for part in parts):
        return apply("add", *[_log(Tensor(part, x.shape)) for part in parts])
    node = x.expr
    if isinstance(node, Reduce) and node.op == "add" and _is_exponential(node.body):
        return Tensor(rows.reduce("logsumexp", algebra.log(node.body), node.starts), x.shape)
    if is_op(node, "add") and all(map(_is_exponential, node.children)):
        return log_add_exp([log(Tensor(part, x.shape)) for part in node.children])
    return log(x)


def _is_exponential(expr: Expr) -> bool:
    return expr.positive and any(is_op(factor, "exp") for factor in factors(expr))


def _divide(x: Tensor, y: Tensor) -> Tensor:
    if is_op(x.expr, "exp") and y.expr == 1 + x.expr and x.shape == y.shape:
        return apply("sigmoid", Tensor(x.expr.children[0], x.shape))
    # x × (1 / y) suits the algebra, but can miss a whole number that x / y hits.
    return x / y if x.constant is None or y.constant is None else apply("divide", x, y)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    return apply("rint", (x - apply("mod", x, y)) / y)


def _round_half_away(x: Tensor) -> Tensor:
    return apply("sign", x) * apply("floor", apply("abs", x) + 0.5)


def _clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    if low.expr.bounds[1] <= high.expr.bounds[0]:
        return apply("minimum", apply("maximum", x, low), high)
    return where(apply("lt", x, low), low, apply("minimum", x, high))


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    half_turn = where(apply("lt", y, 0), -math.pi, math.pi)
    angle = apply("arctan", y / x) + where(apply("lt", x, 0), half_turn, 0)
    return where(apply("eq", x, 0), math.pi / 2 * apply("sign", y), angle)


def _arcsin(x: Tensor) -> Tensor:
    return apply("arctan", x * ((1 - x) * (1 + x)) ** -0.5)


def _gamma(x: Tensor) -> Tensor:
    negative = apply("and", apply("lt", x, 0), apply("eq", apply("mod", apply("floor", x), 2), 1))
    return (1 - 2 * negative) * exp(lgamma(x))


def _digamma(x: Tensor) -> Tensor:
    if not x.expr.positive:  # all that our compiled form covers
        raise Untranslatable
    return apply("digamma", x)


def _differ(x: Tensor, y: Tensor) -> Tensor:
    return negation(apply("eq", x, y))


def _chained(op: str, *xs: Tensor) -> Tensor:
    return reduce(partial(apply, op), xs)


def _zero_if_divided_by_zero(formula: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: where(apply("eq", y, 0), 0, formula(x, y))


def _integer_power(x: Tensor, k: Tensor) -> Tensor:
    return _power(x, k) if k.expr.bounds[0] >= 0 else apply("trunc", _power(x, k))


_SAME_AS_OURS = {
    ps.Add: "add",
    ps.Mul: "mul",
    ps.Abs: "abs",
    ps.Mod: "mod",
    ps.Sign: "sign",
    ps.Floor: "floor",
    ps.Trunc: "trunc",
    ps.RoundHalfToEven: "rint",
    ps.Exp: "exp",
    ps.Expm1: "expm1",
    ps.Log1p: "log1p",
    ps.Sigmoid: "sigmoid",
    ps.Softplus: "softplus",
    ps.Log1mexp: "log1mexp",
    ps.Erf: "erf",
    ps.Erfcx: "erfcx",
    ps.GammaLn: "lgamma",
    ps.GammaInc: "gammainc",
    ps.GammaIncC: "gammaincc",
    ps.BetaInc: "betainc",
    ps.Ive: "ive",
    ps.Tanh: "tanh",
    ps.Sinh: "sinh",
    ps.Cosh: "cosh",
    ps.Sin: "sin",
    ps.Cos: "cos",
    ps.ArcTan: "arctan",
    ps.ArcSinh: "arcsinh",
    ps.LT: "lt",
    ps.LE: "le",
    ps.EQ: "eq",
    ps.Switch: "where",
}
_REAL: Formulas = {
    **{kind: partial(apply, op) for kind, op in _SAME_AS_OURS.items()},
    ps.Maximum: partial(_chained, "maximum"),
    ps.Minimum: partial(_chained, "minimum"),
    ps.Sub: lambda x, y: x - y,
    ps.Neg: lambda x: -x,
    ps.TrueDiv: _divide,
    ps.IntDiv: _floor_divide,
    ps.Reciprocal: lambda x: x**-1,
    ps.Sqr: lambda x: x**2,
    ps.Sqrt: lambda x: x**0.5,
    ps.Pow: _power,
    ps.Log: _log,
    ps.Log2: lambda x: log(x) / math.log(2),
    ps.Log10: lambda x: log(x) / math.log(10),
    ps.Exp2: lambda x: exp(x * math.log(2)),
    ps.Tan: lambda x: apply("sin", x) / apply("cos", x),
    ps.ArcSin: _arcsin,
    ps.ArcCos: lambda x: math.pi / 2 - _arcsin(x),
    ps.ArcTan2: _arctan2,
    ps.ArcTanh: lambda x: (log1p(x) - log1p(-x)) / 2,
    ps.ArcCosh: lambda x: log(x + ((x - 1) * (x + 1)) ** 0.5),
    ps.Erfc: lambda x: 2 * apply("ndtr", -math.sqrt(2) * x),
    ps.Erfinv: lambda x: apply("ndtri", (1 + x) / 2) / math.sqrt(2),
    ps.Erfcinv: lambda x: -apply("ndtri", x / 2) / math.sqrt(2),
    ps.I0: lambda x: exp(apply("abs", x)) * apply("ive", 0, x),
    ps.I1: lambda x: exp(apply("abs", x)) * apply("ive", 1, x),
    I0e: partial(apply, "ive", 0),
    I1e: partial(apply, "ive", 1),
    ps.Gamma: _gamma,
    ps.Psi: _digamma,
    ps.Ceil: lambda x: -apply("floor", -x),
    ps.RoundHalfAwayFromZero: _round_half_away,
    ps.GT: lambda x, y: apply("lt", y, x),
    ps.GE: lambda x, y: apply("le", y, x),
    ps.NEQ: _differ,
    ps.IsNan: lambda x: _differ(x, x),
    ps.IsInf: lambda x: apply("eq", apply("abs", x), math.inf),
    ps.Clip: _clip,
    ps.Second: lambda like, x: x.broadcast_to(np.broadcast_shapes(like.shape, x.shape)),
    ps.Identity: lambda x: x,
}
_INTEGER: Formulas = _REAL | {
    ps.IntDiv: _zero_if_divided_by_zero(_floor_divide),
    ps.Mod: _zero_if_divided_by_zero(partial(apply, "mod")),
    ps.Pow: _integer_power,
}
# On 0 and 1 the operations on bits are those of logic.
_BITS: Formulas = {ps.AND: partial(_chained, "and"), ps.OR: partial(_chained, "or"), ps.XOR: _differ}
_BOOLEAN: Formulas = _REAL | _BITS | {ps.Invert: negation}
# The forms that round as compiled code does, where ours are chosen for the algebra.
_LITERAL: Formulas = _REAL | {
    ps.TrueDiv: partial(apply, "divide"),
    ps.Log: log,
    ps.Log2: partial(apply, "log2"),
    ps.Log10: partial(apply, "log10"),
    ps.Exp2: partial(apply, "pow", 2.0),
}
_MAY_OVERFLOW = (ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Sqr, ps.Pow, ps.Abs)


def _arguments(inputs: tuple[Value, ...]) -> list[Tensor]:
    for first, second in combinations(dict.fromkeys(x.shape for x in inputs), 2):
        if any(m != n and 1 not in (m, n) for m, n in zip(first, second, strict=False)):
            raise ShapeMismatch(first, second)
    return [tensor(x) for x in inputs]


def _formula(formulas: Formulas, kind: type) -> Callable[..., Tensor]:
    if kind not in formulas:
        raise Untranslatable
    return formulas[kind]


def elementwise(node: Apply, *inputs: Value) -> Tensor:
    """A sum of booleans is left as a count: see `rounding.counts_booleans`."""
    kind = type(node.op.scalar_op)
    dtype = node.outputs[0].dtype
    arguments = _arguments(inputs)
    if kind is ps.Cast:
        return cast(arguments[0], node.inputs[0].dtype, dtype)
    if dtype == "bool":
        return _formula(_BOOLEAN, kind)(*arguments)
    if is_float(node.outputs[0]):
        return _formula(_REAL if any_latent(*inputs) else _LITERAL, kind)(*arguments)
    if kind in _BITS and all(x.expr.boolean for x in arguments):
        return _BITS[kind](*arguments)
    result = _formula(_INTEGER, kind)(*arguments)
    return wrapped(result, dtype) if kind in _MAY_OVERFLOW else result


def literally(node: Apply, *inputs: Value) -> Tensor:
    """The operation as one step of floating-point arithmetic, which the algebra leaves as it is."""
    kind = type(node.op.scalar_op)
    if kind not in _LITERAL or not is_float(node.outputs[0]):
        return elementwise(node, *inputs)
    return apply("rounded", _LITERAL[kind](*[apply("rounded", x) for x in _arguments(inputs)]))


def _checked(node: Apply, x: Value, *conditions: Value) -> Value:
    """PyMC turns a failed check of parameters into a density of zero; any other failed check is an error."""
    of_parameters = isinstance(node.op, CheckParameterValue)
    if any(not isinstance(condition, Tensor) and not np.all(condition) for condition in conditions):
        raise OutOfSupport(f"its parameters must satisfy {node.op.msg}" if of_parameters else node.op.msg)
    if not of_parameters:
        return x
    return reduce(lambda total, condition: total + require(condition), conditions, tensor(x))


def _if_else(node: Apply, condition: Value, *branches: Value) -> list[Value]:
    must_be_latent(condition, *branches)
    if_true = branches[: node.op.n_outs]
    if_false = branches[node.op.n_outs :]
    if not isinstance(condition, Tensor):
        return list(if_true if condition else if_false)
    if any(a.shape != b.shape for a, b in zip(if_true, if_false, strict=True)):
        raise Untranslatable
    return [where(condition, a, b) for a, b in zip(if_true, if_false, strict=True)]


# The module that defines it depends on PyTensor's version.
IfElse = type(ifelse(np.True_, 0.0, 1.0).owner.op)

RULES: dict[type, Translation] = {Elemwise: elementwise, CheckAndRaise: _checked, IfElse: _if_else}
