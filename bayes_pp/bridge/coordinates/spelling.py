"""Write an effect in another parameterisation, as the lines of PyMC code that a user would type."""

import keyword

import numpy as np
from pymc.model.fgraph import ModelVar
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.xtensor.basic import XTensorFromTensor
from pytensor.xtensor.type import XTensorType
from pytensor.xtensor.vectorization import XElemwise

from .effects import LOCATION_SCALE, Effect, Symbolic

MOST_NUMBERS = 20  # in an array that is written out
PARAMETER_NAMES = {family.__name__: names for family, names in LOCATION_SCALE.values()}
OPERATORS = {"add": " + ", "sub": " - ", "mul": " * ", "true_div": " / ", "pow": " ** "}
FUNCTIONS = ("exp", "log", "sqrt", "abs")


class Unspellable(Exception):
    """An expression has no short spelling."""


def reference(name: str) -> str:
    """How a line inside `with model:` reaches a variable."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"pm.modelcontext(None)[{name!r}]"


def numbers(values: np.ndarray) -> str:
    if values.size > MOST_NUMBERS and np.ptp(values):
        raise Unspellable
    return f"np.array({values.tolist()})" if np.ptp(values) else repr(values.flat[0].item())


def spelled(tensor: Symbolic) -> str:
    node = tensor.owner
    if isinstance(tensor, Constant):
        return numbers(tensor.data)
    if node is None or isinstance(node.op, ModelVar):
        return reference(tensor.name)
    if isinstance(node.op, XTensorFromTensor) or (
        isinstance(node.op, DimShuffle) and node.op.is_left_expand_dims
    ):
        return spelled(node.inputs[0])
    if isinstance(node.op, AdvancedSubtensor) and node.op.idx_list == (0,):
        return "{}[{}]".format(*map(spelled, node.inputs))
    operation = (
        getattr(node.op.scalar_op, "name", None) if isinstance(node.op, Elemwise | XElemwise) else None
    )
    if operation in OPERATORS:
        return f"({OPERATORS[operation].join(map(spelled, node.inputs))})"
    if operation in FUNCTIONS:
        return f"pm.math.{operation}({spelled(node.inputs[0])})"
    raise Unspellable


class Lines:
    """The code for one effect. A part with no short spelling is left as a name for the user to fill in."""

    def __init__(self, effect: Effect, raw_name: str, shape: tuple[int, ...]) -> None:
        self.effect = effect
        self.raw_name = raw_name
        self.raw = raw_name if raw_name.isidentifier() else "raw"
        dims = effect.variable.owner.op.dims
        self.dims = f", dims={dims!r}" if dims else ""
        self.size = self.dims or (f", shape={shape}" if shape else "")
        self.module = "pmd" if isinstance(effect.variable.type, XTensorType) else "pm"
        self.lines: list[str] = []

    def part(self, tensor: Symbolic, role: str) -> str:
        try:
            return spelled(tensor)
        except Unspellable:
            self.lines.append(f"{role} = ...  # the {role} that {self.effect.name!r} has now")
            return role

    def finish(self, family: str, arguments: str, value: str) -> str:
        name = self.effect.name
        target = f"{name} = " if reference(name) == name else ""
        self.lines.append(f"{self.raw} = {self.module}.{family}({self.raw_name!r}, {arguments}{self.size})")
        self.lines.append(f"{target}{self.module}.Deterministic({name!r}, {value}{self.dims})")
        return "\n".join(self.lines)


def partly_centred(effect: Effect, raw_name: str, shape: tuple[int, ...], weights: np.ndarray) -> str:
    """The lines that replace the effect's own.

    A weight of 1 centres an element, and 0 makes it non-centred. Elements that are not the variable's own
    are all made non-centred.
    """
    code = Lines(effect, raw_name, shape)
    if effect.family in PARAMETER_NAMES:
        return _elementwise(code, weights)
    return _linked(code)


def _elementwise(code: Lines, weights: np.ndarray) -> str:
    effect = code.effect
    prior = effect.variable.owner.inputs[0].owner
    names = PARAMETER_NAMES[effect.family]
    roles = [*names[:-2], "location", "scale"]
    *others, location, scale = map(code.part, prior.op.dist_params(prior), roles)
    if effect.multipliers:
        factors = [code.part(factor, f"factor{i}") for i, factor in enumerate(effect.multipliers)]
        stretch = f"({' * '.join(factors)})" if len(factors) > 1 else factors[0]
        stretch += "" if (weights == 1).all() else f" ** {numbers(weights)}"
        parameters = [f"{location} * {stretch}", f"{scale} * {stretch}"]
        value = f"{code.raw} / {stretch}"
    elif weights.any():
        code.lines.append(f"centring = {numbers(weights)}")
        parameters = [f"centring * {location}", f"{scale} ** centring"]
        value = f"{location} + {scale} ** (1 - centring) * ({code.raw} - centring * {location})"
    else:
        parameters = ["0", "1"]
        value = f"{location} + {scale} * {code.raw}"
    arguments = ", ".join(f"{name}={text}" for name, text in zip(names, [*others, *parameters], strict=True))
    return code.finish(effect.family, arguments, value)


def _linked(code: Lines) -> str:
    effect = code.effect
    prior = effect.variable.owner.inputs[0].owner
    raw = code.raw
    if effect.family == "ZeroSumNormal":
        axes = f"n_zerosum_axes={prior.op.ndim_supp}"
        return code.finish(effect.family, f"1, {axes}", f"{code.part(effect.scale, 'scale')} * {raw}")
    if effect.family == "MvNormal":
        location, covariance = prior.op.dist_params(prior)
        if covariance.owner and isinstance(covariance.owner.op, DimShuffle):
            covariance = covariance.owner.inputs[0]
        root = f"pm.math.cholesky({code.part(covariance, 'covariance')})"
        return code.finish("Normal", "0, 1", f"{code.part(location, 'location')} + {raw} @ {root}.T")
    if effect.family == "GaussianRandomWalk":
        first, step = (part.owner.op.dist_params(part.owner) for part in prior.inputs[:2])
        start = f"{code.part(first[0], 'first_mean')} + {code.part(first[1], 'first_scale')} * {raw}[:1]"
        steps = f"{code.part(step[0], 'drift')} + {code.part(step[1], 'scale')} * {raw}[1:]"
        return code.finish("Normal", "0, 1", f"pm.math.concatenate([{start}, {steps}]).cumsum()")
    value = f"{code.part(effect.location, 'location')} + {code.part(effect.scale, 'scale')} * {raw}"
    return code.finish("Normal", "0, 1", f"pm.math.exp({value})")
