"""What all rules share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from bayes_pp.expr.sparse import SparseTensor
from bayes_pp.expr.tensors import Shape, Tensor

# Whatever is free of latent variables stays NumPy.
type Value = Tensor | np.ndarray
type Translation = Callable[..., Any]


class Untranslatable(Exception):
    """The operation has no expression; PyTensor will have to run it."""


class ShapeMismatch(ValueError):
    """Two arrays that must go together element by element do not."""

    def __init__(self, first: Shape, second: Shape) -> None:
        super().__init__(first, second)
        self.shapes = (first, second)

    def __str__(self) -> str:
        return f"the shapes {self.shapes[0]} and {self.shapes[1]} do not fit"


def any_latent(*values: Any) -> bool:
    return any([isinstance(value, Tensor | SparseTensor) for value in values])


def must_be_data(*values: Any) -> None:
    if any_latent(*values):
        raise Untranslatable


def must_be_latent(*values: Any) -> None:
    """Data alone are left to PyTensor's own code."""
    if not any_latent(*values):
        raise Untranslatable


def is_float(variable: Variable) -> bool:
    return str(getattr(variable.type, "dtype", "")).startswith("float")
