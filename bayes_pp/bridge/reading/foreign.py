"""Let PyTensor run the parts of a graph that have no expression, such as a user's own Op."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from bayes_pp.bridge.reading.rules.arrays import performed
from bayes_pp.bridge.reading.rules.base import Value, is_float
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.functions import Backend, Function
from bayes_pp.expr.nodes import Expr, Ref, Whole
from bayes_pp.expr.operations import NoDerivative
from bayes_pp.expr.rows import take, whole
from bayes_pp.expr.sparse import SparseTensor
from bayes_pp.expr.tensors import Shape, Tensor
from bayes_pp.graph.points import Probe

UNCOMPILED = Mode(linker="py", optimizer=RewriteDatabaseQuery(include=["lower_xtensor"]))
# The errors by which a graph says that it has no value at a state. Any other is a fault, and is passed on.
NO_VALUE = (np.linalg.LinAlgError, ParameterValueError, IndexError, ArithmeticError)
# One call of an uncompiled PyTensor function takes as long as about this many row-by-row operations.
COST_OF_A_CALL = 100_000


def run_node(node: Apply, inputs: list[Any]) -> list[Value]:
    """One operation on data alone."""
    if isinstance(node.op, HasInnerGraph | Elemwise | CAReduce | Blockwise):  # these need a linker
        fresh = node.op.make_node(*[x.type() for x in node.inputs])
        function = pytensor.function(fresh.inputs, fresh.outputs, mode=UNCOMPILED, on_unused_input="ignore")
        return function(
            *[x.type.filter(v, allow_downcast=True) for x, v in zip(node.inputs, inputs, strict=True)]
        )
    return performed(node, *inputs)


class Foreign(Function):
    """A PyTensor graph as a function of flat arrays. It is NaN at states where the graph has no value."""

    smooth = False

    def __init__(self, inputs: Mapping[Variable, Shape], output: Variable, shape: Shape) -> None:
        self.inputs = inputs
        self.output = output
        self.shape = shape
        self._lock = threading.Lock()  # PyTensor's functions keep their storage between calls

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(math.prod(shape) for shape in self.inputs.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cost(self) -> float:
        return COST_OF_A_CALL

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        batch = np.broadcast_shapes(*[argument.shape[:-1] for argument in arguments])
        spread = [np.broadcast_to(argument, (*batch, argument.shape[-1])) for argument in arguments]
        result = np.empty((*batch, self.size))
        for state in np.ndindex(batch):
            result[state] = self._at_one_state(self._uncompiled, [argument[state] for argument in spread])
        return result

    def native[Code](self, backend: Backend[Code]) -> Code:
        compiled = self._compiled
        return backend.callback(self, lambda *arguments: self._at_one_state(compiled, arguments))

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        if not is_float(self.output) or not any(map(is_float, self.inputs)):
            return (None,) * len(arguments)
        gradients = whole(self._gradients, *arguments, cotangent)
        parts: list[Expr | None] = []
        start = 0
        for variable, size in zip(self.inputs, self.sizes, strict=True):
            if is_float(variable):
                parts.append(take(gradients, np.arange(start, start + size)))
                start += size
            else:
                parts.append(None)
        return tuple(parts)

    @cached_property
    def _gradients(self) -> "Foreign":
        """PyTensor's gradients in the real inputs, end to end, given the inputs and a cotangent."""
        cotangent = self.output.type()
        real = [x for x in self.inputs if is_float(x)]
        try:
            gradients = pytensor.grad(
                None, real, known_grads={self.output: cotangent}, disconnected_inputs="ignore"
            )
        except (NotImplementedError, NullTypeGradError) as error:
            raise NoDerivative(f"PyTensor has no gradient for {self.output}") from error
        joined = pt.concatenate([gradient.ravel() for gradient in gradients])
        length = sum(math.prod(self.inputs[x]) for x in real)
        return Foreign({**self.inputs, cotangent: self.shape}, joined, (length,))

    @cached_property
    def _uncompiled(self) -> Callable[..., Any]:
        return _uncompiled(list(self.inputs), self.output)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        return pytensor.function(list(self.inputs), self.output, on_unused_input="ignore")

    def _at_one_state(self, function: Callable[..., Any], arguments: Sequence[np.ndarray]) -> np.ndarray:
        try:
            with self._lock:
                result = _run(function, self.inputs, arguments)
        except NO_VALUE:
            return np.full(self.size, np.nan)
        except ValueError:
            if all(np.isfinite(argument).all() for argument in arguments):
                raise
            return np.full(self.size, np.nan)  # SciPy refuses arguments that have overflowed
        if result.shape != self.shape:
            raise ValueError(f"the shape of {self.output} changes with the latent variables")
        return result.reshape(-1)


def _uncompiled(inputs: list[Variable], output: Variable) -> Callable[..., Any]:
    return pytensor.function(inputs, output, mode=UNCOMPILED, on_unused_input="ignore")


def _run(
    function: Callable[..., Any], inputs: Mapping[Variable, Shape], arguments: Sequence[np.ndarray]
) -> np.ndarray:
    with np.errstate(all="ignore"):
        shaped = [
            argument.reshape(shape).astype(variable.dtype)
            for argument, (variable, shape) in zip(arguments, inputs.items(), strict=True)
        ]
        return np.asarray(function(*shaped), dtype=float)


def foreign_tensor(output: Variable, known: Mapping[Variable, Value], probe: Probe) -> Tensor:
    """The tensor that PyTensor computes from the nearest ancestors that do have an expression."""
    known = {x: value for x, value in known.items() if not isinstance(value, SparseTensor)}
    swaps: dict[Variable, Variable] = {}
    latent: dict[Variable, Tensor] = {}
    for x in ancestors([output], blockers=known):
        if isinstance(value := known.get(x), Tensor):
            swaps[x] = x.type()
            latent[swaps[x]] = value
        elif x in known and not isinstance(x, Constant):
            swaps[x] = x.type.constant_type(x.type, x.type.filter(value, allow_downcast=True))
    inputs = {x: value.shape for x, value in latent.items()}
    output = clone_replace(output, swaps)
    example = _run(_uncompiled(list(inputs), output), inputs, _example(list(latent.values()), probe))
    function = Foreign(inputs, output, example.shape)
    return Tensor(Whole(function, tuple(value.expr for value in latent.values())), example.shape)


def _example(arguments: Sequence[Tensor], probe: Probe) -> list[np.ndarray]:
    """The arguments at some state, from which the shape of the result is learnt."""
    unknowns = {node.unknown for x in arguments for node in x.expr.walk() if isinstance(node, Ref)}
    zeros = {unknown.name: np.zeros(unknown.size) for unknown in unknowns}
    value = Evaluator(zeros | probe(zeros))
    return [value.rows(x.expr, x.size) for x in arguments]
