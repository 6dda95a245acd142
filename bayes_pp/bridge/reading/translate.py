"""Turn PyTensor graphs into tensors of expressions. Whatever is free of latent variables stays NumPy."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape as ShapeOf
from pytensor.tensor.shape import Shape_i
from pytensor.xtensor.basic import XOp, XTensorFromTensor

from bayes_pp.bridge.reading.rules.base import Untranslatable, Value, any_latent, is_float
from bayes_pp.bridge.reading.rules.elementwise import literally, truth
from bayes_pp.expr.tensors import Shape, Tensor, tensor
from bayes_pp.graph.points import Probe

from . import rounding
from .foreign import foreign_tensor, run_node
from .rules import rule_for
from .scans import scan_outputs


def is_random(op: Op) -> bool:
    return isinstance(op, RandomVariable | SymbolicRandomVariable) or (
        isinstance(op, MeasurableOp) and isinstance(op, XOp)
    )


def leaf_value(variable: Variable) -> Value:
    """A copy of an array, which neither the user nor PyTensor can change afterwards."""
    if not isinstance(variable, Constant | SharedVariable):
        raise ValueError(f"it depends on {variable}, which is not a variable of the model")
    value = variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
    return value.copy() if isinstance(value, np.ndarray) else value


class Translator:
    """Gives each PyTensor variable its value.

    Attributes:
        known: the variables that already have a value: the model's own, their stand-ins, and all read so far.
        stretched: pairs of shapes that went together only because an axis happened to have length 1.
            NumPy allows that, and PyTensor does not.
        literal: whether arithmetic is kept step by step, with its rounding, in place of being simplified.
    """

    def __init__(self, probe: Probe, literal: bool = False) -> None:
        self.probe = probe
        self.literal = literal
        self.known: dict[Variable, Value] = {}
        self.stretched: list[tuple[Shape, Shape]] = []

    def __call__(self, variable: Variable) -> Tensor:
        return tensor(self.value(variable))

    def stored(self, variable: Variable) -> Tensor:
        """The value as it is once it has been written to an array of the variable's type."""
        return truth(self(variable)) if rounding.counts_booleans(variable.owner) else self(variable)

    def stand_in(self, variable: Variable, value: Value) -> Variable:
        """A new input of the same type, which translates to the given value."""
        new = variable.type()
        self.known[new] = value
        return new

    def inner(self, known: dict[Variable, Value]) -> "Translator":
        """A translator for the graph inside an operation, whose inputs have these values."""
        inner = Translator(self.probe, self.literal)
        inner.known = known
        inner.stretched = self.stretched
        return inner

    def value(self, variable: Variable) -> Value:
        """If some operation on the way has no expression, PyTensor computes the rest from there on."""
        try:
            return self.expressed(variable)
        except Untranslatable:
            self.known[variable] = foreign_tensor(variable, self.known, self.probe)
            return self.known[variable]

    def expressed(self, variable: Variable) -> Value:
        """Raises Untranslatable if some operation on the way has no expression."""
        pending = [variable]  # a loop, since a model written with `for` makes a deep graph
        while pending:
            current = pending[-1]
            node = current.owner
            if current in self.known:
                pending.pop()
            elif node is None:
                self.known[current] = leaf_value(current)
            elif isinstance(node.op, ShapeOf | Shape_i):
                shape = np.array(self.shape(node.inputs[0]), dtype=np.int64)
                self.known[current] = shape if isinstance(node.op, ShapeOf) else np.asarray(shape[node.op.i])
            elif is_random(node.op):
                raise ValueError(
                    f"it depends on a random draw ({node.op.name}) that is not a variable of the model"
                )
            elif missing := [x for x in node.inputs if x not in self.known]:
                pending += missing
            else:
                self.known.update(zip(node.outputs, self._outputs(node), strict=True))
        return self.known[variable]

    def shape(self, variable: Variable) -> Shape:
        """The shape, also of a random variable, which is not drawn from."""
        if variable in self.known:
            return tuple(self.known[variable].shape)
        if None not in variable.type.shape:
            return tuple(variable.type.shape)
        node = variable.owner
        if node is None:
            return tuple(self.value(variable).shape)
        if not is_random(node.op):
            try:
                return tuple(self.value(variable).shape)
            except ValueError:  # it is computed from a random draw
                pass
        return self.inferred_shape(variable)

    def inferred_shape(self, variable: Variable) -> Shape:
        """The shape that the operation says its output has, whatever value that output was given."""
        node = variable.owner
        if isinstance(node.op, XOp):
            return self.shape(self.unlabelled(variable))
        is_scalar_draw = isinstance(node.op, RandomVariable) and node.op.ndim_supp == 0
        if is_scalar_draw and isinstance((size := node.op.size_param(node)).type, pt.TensorType):
            return tuple(int(n) for n in np.asarray(self.value(size)))
        if is_scalar_draw:
            return np.broadcast_shapes(*self._batch_shapes(node))
        shapes = [
            tuple(pt.constant(n, dtype="int64") for n in self.shape(x))
            if isinstance(x.type, pt.TensorType)
            else None
            for x in node.inputs
        ]
        lengths = node.op.infer_shape(node, shapes)[variable.index]
        return tuple(int(np.asarray(self.value(pt.as_tensor(n)))) for n in lengths)

    def _batch_shapes(self, node: Apply) -> list[Shape]:
        shapes = map(self.shape, node.op.dist_params(node))
        return [shape[: len(shape) - n] for shape, n in zip(shapes, node.op.ndims_params, strict=True)]

    def unlabelled(self, variable: Variable) -> Variable:
        """The output of one `pymc.dims` operation, rewritten with plain tensors."""
        node = variable.owner
        inputs = [
            self.stand_in(x, self.value(x)) if hasattr(x.type, "dims") and x.owner else x for x in node.inputs
        ]
        output = node.clone_with_new_inputs(inputs).outputs[variable.index]
        lowered = rewrite_graph(output, include=("lower_xtensor",), clone=False)
        if not isinstance(lowered.owner.op, XTensorFromTensor):
            raise Untranslatable
        return lowered.owner.inputs[0]

    def note_stretching(self, declared: tuple[int | None, ...], shape: Shape, result: Shape) -> None:
        """Record an array that takes the result's shape along an axis not declared to have length 1."""
        axes = zip(declared[::-1], shape[::-1], result[::-1], strict=False)
        if any(known != 1 and length == 1 and needed != 1 for known, length, needed in axes):
            self.stretched.append((shape, result))

    def _outputs(self, node: Apply) -> list[Value]:
        if isinstance(node.op, XOp):
            return [self.expressed(self.unlabelled(output)) for output in node.outputs]
        if not self.literal and rounding.hangs_on_rounding(node):
            return [self._as_compiled(node)]
        inputs = [self._input(node, x) for x in node.inputs]
        try:
            results = self._by_rule(node, inputs)
        except Untranslatable:
            return self._without_rule(node, inputs)
        if isinstance(node.op, Elemwise | Alloc):
            for variable, value in zip(node.inputs, inputs, strict=True):
                self.note_stretching(variable.type.shape, np.shape(value), results[0].shape)
        return [_settled(result, output) for result, output in zip(results, node.outputs, strict=True)]

    def _input(self, node: Apply, variable: Variable) -> Value:
        if rounding.counts_booleans(variable.owner) and not rounding.reads_unstored(node):
            return _settled(self.stored(variable), variable.type())
        return self.known[variable]

    def _by_rule(self, node: Apply, inputs: list[Value]) -> list[Any]:
        if isinstance(node.op, Scan):
            return scan_outputs(node, inputs, lambda known: self.inner(known).value)
        rule = literally if self.literal and isinstance(node.op, Elemwise) else rule_for(node.op)
        results = rule(node, *inputs)
        return results if isinstance(results, list) else [results]

    def _without_rule(self, node: Apply, inputs: list[Value]) -> list[Value]:
        if isinstance(node.op, OpFromGraph):
            inner = self.inner(dict(zip(node.op.inner_inputs, inputs, strict=True)))
            return [inner.expressed(output) for output in node.op.inner_outputs]
        if not any_latent(*inputs):
            return run_node(node, inputs)
        if isinstance(node.op, Elemwise | Blockwise) or _has_fixed_shapes(node):
            # PyTensor computes this step alone, and what follows can be read again.
            return [foreign_tensor(output, self.known, self.probe) for output in node.outputs]
        raise Untranslatable

    def _as_compiled(self, node: Apply) -> Value:
        """The output, read step by step from the graph that PyTensor's rewrites make of it."""
        literal = self.inner({})
        literal.literal = True
        swaps = {}
        for x in rounding.float_ancestors(node):
            if isinstance(x, SharedVariable) or (not is_float(x) and rounding.varies(x)):
                swaps[x] = literal.stand_in(x, self.known[x])
        [output] = clone_replace(node.outputs, swaps)
        return literal.value(rewrite_graph(output, include=rounding.REWRITES, clone=False))


def _has_fixed_shapes(node: Apply) -> bool:
    return all(isinstance(x.type, pt.TensorType) and None not in x.type.shape for x in node.outputs)


def _settled(result: Value, output: Variable) -> Value:
    """Back to NumPy if nothing latent is left. Floats stay in double precision, whatever PyTensor chose."""
    if not isinstance(result, Tensor) or (constant := result.constant) is None:
        return result
    if is_float(output) or (rounding.counts_booleans(output.owner) and rounding.varies(output)):
        return constant
    return constant.astype(output.type.dtype)
