"""Recognise a model whose density PyMC refuses to evaluate because two shapes do not fit.

NumPy would broadcast many of them, and we would then answer for a model that nobody meant. Our reading only
raises the suspicion; PyMC itself is asked whether it refuses.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle

from bayes_pp.expr.tensors import Shape
from bayes_pp.graph.finding import Finding

from .translate import Translator, is_random

# With the rewrites of compiled code, which settle some shapes that the graph leaves open.
REWRITTEN = Mode(linker="py", optimizer="fast_run")
# What went wrong, with a place for each of the two shapes.
OBSERVED = "its data have shape {}, but one of its parameters has shape {}"
DECLARED = "it has shape {}, but one of its parameters has shape {}"
SIZED = "its data have shape {}, but it is declared with shape {}"
COMBINED = "it combines an array of shape {} with one of shape {}"


def unpadded(parameter: Any) -> Any:
    """A parameter without the leading axes of length 1 that PyMC gives it."""
    while parameter.owner and isinstance(op := parameter.owner.op, DimShuffle) and op.is_left_expand_dims:
        parameter = parameter.owner.inputs[0]
    return parameter


def fits_into(shape: Shape, target: Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(have in (1, want) for have, want in pairs)


def most_alike(candidates: list[Shape], shape: Shape) -> Shape:
    """The one that was most likely meant to go with this shape, unlike, say, the weights of a mixture."""
    return max(candidates, key=lambda candidate: len(set(candidate) & set(shape) - {1}))


def parameter_shapes(rv: Any, translate: Translator) -> list[Shape]:
    """The shapes of a distribution's parameters as the user gave them, and of those of its components."""
    node = rv.owner
    size = node.op.size_param(node) if getattr(node.op, "signature", None) else None
    shapes = []
    for x in [unpadded(x) for x in node.inputs if x is not size and isinstance(x.type, pt.TensorType)]:
        is_component = x.owner is not None and is_random(x.owner.op) and x not in translate.known
        shapes += parameter_shapes(x, translate) if is_component else [translate.shape(x)]
    return shapes


def pymc_refuses(statement: Any, shape: Shape | None, rvs: Collection[Any], translate: Translator) -> bool:
    """Whether PyMC fails on the density of a variable with a value of this shape, or (None) a Potential."""
    parents = [x for x in ancestors(statement.owner.inputs, blockers=rvs) if x in rvs]
    shapes = {parent.type(): translate.shape(parent) for parent in parents}
    density = clone_replace(statement, dict(zip(parents, shapes, strict=True)))
    try:
        if shape is not None:
            shapes[value := statement.type()] = shape
            density = pm.logp(density, value, warn_rvs=False)
        function = pm.compile(list(shapes), density, mode=REWRITTEN, on_unused_input="ignore")
        with np.errstate(all="ignore"):
            function(*[np.zeros(shape, x.type.dtype) for x, shape in shapes.items()])
    except (ValueError, TypeError, AssertionError):
        return True
    return False


def mismatch(name: str, what: str, first: Shape, second: Shape) -> Finding:
    if any(len(shape) > 1 and shape[-1] == 1 for shape in (first, second)):
        advice = (
            "A column beside a vector pairs every row with every other. Flatten the column with .ravel(), "
            'or take df["name"] in place of df[["name"]].'
        )
    else:
        advice = "Give the two the same shape. After pm.set_data, check that every array was replaced."
    message = f"{name}: {what.format(first, second)}, so PyMC cannot evaluate the model's density."
    return Finding("broadcast", "error", (name,), message, advice)
