"""What each PyTensor operation means in terms of tensors of expressions."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.subtensor import unflatten_index_variables

from bayes_pp.expr import matrices
from bayes_pp.expr.rows import group_sum
from bayes_pp.expr.tensors import Tensor, apply, assemble, exp, log, look_up, require, tensor, where

type Value = Tensor | np.ndarray
type Rule = Callable[..., Any]
LONGEST_RUNNING_SUM = 2_000


class Untranslatable(Exception):
    """The operation has no expression; PyTensor will have to run it."""


def _data(*values: Any) -> None:
    if any([isinstance(value, Tensor) for value in values]):
        raise Untranslatable


def _power(x: Tensor, k: Tensor) -> Tensor:
    same = k.constant is not None and k.size > 0 and k.expr.bounds[0] == k.expr.bounds[1]
    return (
        (x ** k.expr.bounds[0]).broadcast_to(np.broadcast_shapes(x.shape, k.shape))
        if same
        else apply("pow", x, k)
    )


def _divide(x: Tensor, y: Tensor) -> Tensor:
    if x.constant is None or y.constant is None:
        return x / y
    with np.errstate(all="ignore"):  # x × (1 / y) can miss a whole number that x / y hits
        return tensor(x.constant / y.constant)


def _not(x: Tensor) -> Tensor:
    return apply("not", x)


def _differ(x: Tensor, y: Tensor) -> Tensor:
    return _not(apply("eq", x, y))


def _chained(op: str, *xs: Tensor) -> Tensor:
    return reduce(partial(apply, op), xs)


def _is_infinite(x: Tensor) -> Tensor:
    return apply("eq", apply("abs", x), math.inf)


_SCALAR: dict[str, Callable[..., Tensor]] = {
    **{name: partial(apply, name.lower()) for name in (
        "Add", "Mul", "Abs", "Mod", "Sign", "Floor", "Trunc", "Maximum", "Minimum", "Exp", "Expm1", "Log",
        "Log1p", "Sigmoid", "Softplus", "Log1mexp", "Erf", "Erfcx", "Tanh", "Sinh", "Cosh", "Sin", "Cos",
        "ArcTan", "ArcSinh", "LT", "LE", "EQ",
    )},
    "Sub": lambda x, y: x - y,
    "Neg": lambda x: -x,
    "TrueDiv": _divide,
    "IntDiv": lambda x, y: apply("rint", (x - apply("mod", x, y)) / y),
    "Reciprocal": lambda x: x**-1,
    "Sqr": lambda x: x**2,
    "Sqrt": lambda x: x**0.5,
    "Pow": _power,
    "Log2": lambda x: log(x) / math.log(2),
    "Log10": lambda x: log(x) / math.log(10),
    "Exp2": lambda x: exp(x * math.log(2)),
    "Tan": lambda x: apply("sin", x) / apply("cos", x),
    "Erfc": lambda x: 2 * apply("ndtr", -math.sqrt(2) * x),
    "GammaLn": partial(apply, "lgamma"),
    "Ceil": lambda x: -apply("floor", -x),
    "RoundHalfToEven": partial(apply, "rint"),
    "GT": lambda x, y: apply("lt", y, x),
    "GE": lambda x, y: apply("le", y, x),
    "NEQ": _differ,
    "IsNan": lambda x: _not(apply("eq", x, x)),
    "IsInf": _is_infinite,
    "Switch": where,
    "Clip": lambda x, low, high: apply("minimum", apply("maximum", x, low), high),
    "Second": lambda like, x: x.broadcast_to(np.broadcast_shapes(like.shape, x.shape)),
    "Identity": lambda x: x,
}  # fmt: skip
_LOGICAL: dict[str, Callable[..., Tensor]] = {
    "AND": partial(_chained, "and"),
    "OR": partial(_chained, "or"),
    "XOR": _differ,
    "Invert": _not,
}


def _elemwise(node: Apply, *inputs: Value) -> Tensor:
    name, dtype = type(node.op.scalar_op).__name__, node.outputs[0].dtype
    args = [tensor(x) for x in inputs]
    if name == "Cast":
        if dtype == "bool":
            return _not(apply("eq", args[0], 0))
        return apply("trunc", *args) if "int" in dtype and "float" in node.inputs[0].dtype else args[0]
    if name in _LOGICAL and (dtype == "bool" or (name != "Invert" and all(x.expr.boolean for x in args))):
        return _LOGICAL[name](*args)
    if name == "Add" and dtype == "bool":
        return _LOGICAL["OR"](*args)
    if name not in _SCALAR:
        raise Untranslatable
    return _SCALAR[name](*args)


def _axes(node: Apply, x: Value) -> list[int]:
    axis = node.op.axis
    return list(range(x.ndim)) if axis is None else list(np.atleast_1d(axis))


def _all(x: Tensor, axes: list[int]) -> Tensor:
    if x.size <= 8 and len(axes) == x.ndim and x.size:  # a few conditions stay apart, to be read one by one
        return _LOGICAL["AND"](tensor(1.0), *[x.pick(np.array(i)) for i in range(x.size)])
    return _not(_any(_not(x), axes))


def _any(x: Tensor, axes: list[int]) -> Tensor:
    truth = x if x.expr.boolean else _not(apply("eq", x, 0))
    return apply("lt", 0, truth.reduced("add", axes))


def _product(x: Tensor, axes: list[int]) -> Tensor:
    negative = apply("mod", apply("lt", x, 0).reduced("add", axes), 2)
    return (1 - 2 * negative) * exp(log(apply("abs", x)).reduced("add", axes))


def _reduction(function: Callable[[Tensor, list[int]], Tensor]) -> Rule:
    def rule(node: Apply, x: Value) -> Tensor:
        if not isinstance(x, Tensor):
            raise Untranslatable
        return function(x, _axes(node, x))

    return rule


def _log_softmax(x: Tensor, axes: list[int]) -> Tensor:
    return x - x.reduced("logsumexp", axes).rearranged(lambda total: np.expand_dims(total, tuple(axes)))


def _moving(function: Callable[..., Any]) -> Rule:
    """An operation that only moves the elements of its first input about."""

    def rule(node: Apply, x: Value, *others: Value) -> Value:
        _data(*others)
        move = lambda array: np.asarray(function(node.op, array, *others))  # noqa: E731
        if not isinstance(x, Tensor):
            return move(np.asarray(x))
        if x.expr.size == 1:
            return Tensor(x.expr, move(np.broadcast_to(False, x.shape)).shape)
        return x.rearranged(move)

    return rule


def _shuffle(op: Any, x: np.ndarray) -> np.ndarray:
    kept = [axis for axis in op.new_order if axis != "x"]
    shape = [1 if axis == "x" else x.shape[axis] for axis in op.new_order]
    return x.transpose(kept + [axis for axis in range(x.ndim) if axis not in kept]).reshape(shape)


def _index(node: Apply, indices: tuple[Value, ...]) -> tuple[Any, ...]:
    index = unflatten_index_variables(indices, node.op.idx_list)
    for entry in index:
        if isinstance(entry, slice):
            _data(entry.start, entry.stop, entry.step)
    for entry, variable in zip(indices, node.inputs[len(node.inputs) - len(indices) :], strict=True):
        if variable.type.dtype == "bool":
            _data(entry)
    return tuple(index)


def _subtensor(node: Apply, x: Value, *indices: Value) -> Value:
    index = _index(node, indices)
    latent = [place for place, entry in enumerate(index) if isinstance(entry, Tensor)]
    if not latent:
        return x[index] if isinstance(x, Tensor) else np.asarray(np.asarray(x)[index])
    source = tensor(x)
    at_zero = [np.zeros(entry.shape, dtype=int) if isinstance(entry, Tensor) else entry for entry in index]
    position, inside = tensor(source.positions()[tuple(at_zero)]), tensor(1.0)
    for place in latent:
        axis = sum(
            np.ndim(entry) if getattr(entry, "dtype", None) == np.bool_ else 1 for entry in at_zero[:place]
        )
        length, chosen = source.shape[axis], index[place]
        # NumPy says where each element of the index lands: index its own positions, laid along this axis.
        along = np.arange(chosen.size).reshape(-1, *[1] * (source.ndim - axis - 1))
        along = np.broadcast_to(along, (*source.shape[:axis], chosen.size, *source.shape[axis + 1 :]))
        chosen = chosen.pick(np.asarray(along[(*at_zero[:place], chosen.positions(), *at_zero[place + 1 :])]))
        chosen = where(apply("lt", chosen, 0), chosen + length, chosen)
        valid = apply("and", chosen >= 0, chosen <= length - 1)
        # Compiled code does not check indices, so this one must be in range whatever happens, NaN included.
        safe = apply("minimum", apply("maximum", where(valid, chosen, 0), 0), length - 1)
        inside = apply("and", inside, valid)
        position = position + safe * math.prod(source.shape[axis + 1 :])
    return where(inside, look_up(source, position), math.nan)


def _inc_subtensor(node: Apply, x: Value, y: Value, *indices: Value) -> Tensor:
    _data(*indices)
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        raise Untranslatable
    index, base = _index(node, indices), tensor(x)
    if node.op.set_instead_of_inc:

        def overwrite(arrays: list[np.ndarray]) -> np.ndarray:
            arrays[0][index] = arrays[1]
            return arrays[0]

        return assemble([base, y], overwrite)
    if getattr(node.op, "ignore_duplicates", False):
        raise Untranslatable
    target = np.asarray(base.positions()[index])
    step = tensor(y).broadcast_to(target.shape)
    return base + Tensor(group_sum(step.expr, target, target.size, base.size), base.shape)


def _joining(arrange: Callable[[Any, list[np.ndarray]], np.ndarray]) -> Rule:
    def rule(node: Apply, *parts: Value) -> Value:
        if not any([isinstance(part, Tensor) for part in parts]):
            return arrange(node.op, [np.asarray(part) for part in parts]) if parts else np.zeros(0, dtype=int)
        return assemble(parts, partial(arrange, node.op))

    return rule


def _split(node: Apply, x: Value, lengths: Value) -> list[Tensor]:
    _data(lengths)
    pieces = np.split(tensor(x).positions(), np.cumsum(np.asarray(lengths))[:-1], axis=node.op.axis)
    return [tensor(x).pick(piece) for piece in pieces]


def _running_sum(node: Apply, x: Value) -> Tensor:
    if not isinstance(x, Tensor) or node.op.mode != "add":
        raise Untranslatable
    axis = node.op.axis or 0
    positions = x.positions() if node.op.axis is not None else x.positions().ravel()
    if positions.shape[axis] > LONGEST_RUNNING_SUM:
        raise Untranslatable
    later, earlier = np.tril_indices(positions.shape[axis])
    source, target = positions.take(earlier, axis), positions.take(later, axis)
    return Tensor(group_sum(x.pick(source).expr, target, target.size, x.size), positions.shape)


def _checked(node: Apply, x: Value, *conditions: Value) -> Value:
    """PyMC turns a failed check of parameters into a density of zero."""
    if type(node.op).__name__ != "CheckParameterValue":
        return x
    if any(not isinstance(condition, Tensor) and not np.all(condition) for condition in conditions):
        raise ValueError(f"its parameters must satisfy {node.op.msg}")
    return reduce(lambda total, condition: total + require(condition), conditions, tensor(x))


def _linear(function: Rule) -> Rule:
    def rule(node: Apply, *inputs: Value) -> Tensor:
        if not any([isinstance(x, Tensor) for x in inputs]):
            raise Untranslatable
        return function(getattr(node.op, "core_op", node.op), *map(tensor, inputs))

    return rule


def _solve(op: Any, matrix: Tensor, right: Tensor) -> Tensor:
    if hasattr(op, "unit_diagonal"):
        order = matrix.shape[-1]
        triangle = np.tri(order, k=-int(op.unit_diagonal))
        matrix = matrix * (triangle if op.lower else triangle.T) + np.eye(order) * op.unit_diagonal
    solution = matrices.inverse(matrix) @ (right if op.b_ndim == 2 else right[..., None])
    return solution if op.b_ndim == 2 else solution[..., 0]


def _cholesky(node: Apply, x: Value) -> Tensor:
    factor = matrices.cholesky(tensor(x))
    return factor if getattr(node.op, "core_op", node.op).lower else matrices.transpose(factor)


def _first(_: Apply, x: Value, *__: Value) -> Value:
    return x


# By class name, which spares importing some thirty classes from PyTensor's moving modules.
_RULES: dict[str, Rule] = {
    "Elemwise": _elemwise,
    "DimShuffle": _moving(_shuffle),
    "Reshape": _moving(lambda _, x, shape: x.reshape(shape)),
    "Alloc": _moving(lambda _, x, *shape: np.broadcast_to(x, [int(n) for n in shape])),
    "ExtractDiag": _moving(lambda op, x: x.diagonal(op.offset, op.axis1, op.axis2)),
    "Repeat": _moving(lambda op, x, times: np.repeat(x, times, axis=op.axis)),
    "AllocEmpty": lambda node, *shape: np.zeros([int(n) for n in shape], dtype=node.op.dtype),
    "Subtensor": _subtensor,
    "AdvancedSubtensor": _subtensor,
    "IncSubtensor": _inc_subtensor,
    "AdvancedIncSubtensor": _inc_subtensor,
    "Join": _joining(lambda op, parts: np.concatenate(parts, axis=op.axis)),
    "MakeVector": _joining(lambda _, parts: np.array(parts)),
    "Split": _split,
    "Sum": _reduction(lambda x, axes: x.reduced("add", axes)),
    "Prod": _reduction(_product),
    "Max": _reduction(lambda x, axes: x.reduced("max", axes)),
    "Min": _reduction(lambda x, axes: -(-x).reduced("max", axes)),
    "All": _reduction(_all),
    "Any": _reduction(_any),
    "LogSumExp": _reduction(lambda x, axes: x.reduced("logsumexp", axes)),
    "LogSoftmax": _reduction(_log_softmax),
    "Softmax": _reduction(lambda x, axes: exp(_log_softmax(x, axes))),
    "CumOp": _running_sum,
    "Dot": _linear(lambda _, x, y: x @ y),
    "MatrixInverse": lambda _, x: matrices.inverse(tensor(x)),
    "Cholesky": _cholesky,
    "SolveTriangular": _linear(_solve),
    "IfElse": _linear(lambda op, condition, *branches: [
        where(condition, a, b) for a, b in zip(branches[: op.n_outs], branches[op.n_outs :], strict=True)
    ]),
    "CheckAndRaise": _checked,
    **dict.fromkeys(("ViewOp", "DeepCopyOp", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar"), _first),
}  # fmt: skip
_BATCHED = ("Dot", "MatrixInverse", "Cholesky", "SolveTriangular")


def rule_for(op: Any) -> Rule:
    if hasattr(op, "core_op"):
        name = type(op.core_op).__name__
        if name not in _BATCHED:
            raise Untranslatable
        return _RULES[name]
    for kind in type(op).__mro__:
        if kind.__name__ in _RULES:
            return _RULES[kind.__name__]
    raise Untranslatable
