"""Turn PyTensor graphs into tensors of expressions. Whatever is free of latent variables stays NumPy."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i

from bayes_pp.expr.tensors import Tensor, tensor
from bayes_pp.graph.points import Probe

from .foreign import foreign_tensor, run_node
from .rules import Untranslatable, Value, rule_for

_RELABELLING = ("XTensorFromTensor", "TensorFromXTensor", "Rename")


def _is_random(op: Any) -> bool:
    return isinstance(op, RandomVariable | SymbolicRandomVariable) or (
        isinstance(op, MeasurableOp) and _is_labelled(op)
    )


def _is_labelled(op: Any) -> bool:
    return type(op).__module__.startswith("pytensor.xtensor") and type(op).__name__ not in _RELABELLING


def leaf_value(variable: Variable) -> Value:
    if isinstance(variable, Constant):
        return variable.data
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    raise ValueError(f"it depends on {variable}, which is not a variable of the model")


class Translator:
    """`known` holds the variables that already have a value: the model's own, and their stand-ins."""

    def __init__(self, probe: Probe) -> None:
        self.known: dict[Variable, Value] = {}
        self.probe = probe

    def __call__(self, variable: Variable) -> Tensor:
        try:
            return tensor(self.value(variable))
        except Untranslatable:
            self.known[variable] = result = foreign_tensor(variable, self.known, self.probe)
            return result

    def stand_in(self, variable: Variable, value: Value) -> Variable:
        """A new input of the same type, which translates to the given value."""
        new = variable.type()
        self.known[new] = value
        return new

    def value(self, variable: Variable) -> Value:
        pending = [variable]  # a loop, since a model written with `for` makes a deep graph
        while pending:
            current = pending[-1]
            if current in self.known:
                pending.pop()
            elif current.owner is None:
                self.known[current] = leaf_value(current)
            elif isinstance(op := current.owner.op, Shape | Shape_i):
                shape = np.array(self.shape(current.owner.inputs[0]), dtype=np.int64)
                self.known[current] = shape if isinstance(op, Shape) else np.asarray(shape[op.i])
            elif _is_random(op):
                raise ValueError(
                    f"it depends on a random draw ({op.name}) that is not a variable of the model"
                )
            elif missing := [x for x in current.owner.inputs if x not in self.known]:
                pending += missing
            else:
                self.known.update(zip(current.owner.outputs, self._outputs(current.owner), strict=True))
        return self.known[variable]

    def shape(self, variable: Variable) -> tuple[int, ...]:
        """The shape, also of a random variable, which is not drawn from."""
        if variable in self.known:
            return tuple(self.known[variable].shape)
        if None not in variable.type.shape:
            return tuple(variable.type.shape)
        node = variable.owner
        if node is None or not _is_random(node.op):
            try:
                return self(variable).shape
            except ValueError:
                if node is None:
                    raise
        if _is_labelled(node.op):
            return self.shape(self.unlabelled(variable))
        if (
            isinstance(node.op, RandomVariable)
            and node.op.ndim_supp == 0
            and node.inputs[1].type.__class__ is pt.TensorType
        ):
            return tuple(int(n) for n in np.asarray(self.value(node.inputs[1])))
        shapes = [
            tuple(pt.constant(n, dtype="int64") for n in self.shape(x))
            if isinstance(x.type, pt.TensorType)
            else None
            for x in node.inputs
        ]
        lengths = node.op.infer_shape(node, shapes)[variable.index]
        return tuple(int(np.asarray(self.value(pt.as_tensor(n)))) for n in lengths)

    def unlabelled(self, variable: Variable) -> Variable:
        """The output of one `pymc.dims` operation, rewritten with plain tensors."""
        node = variable.owner
        inputs = [
            self.stand_in(x, self.value(x)) if hasattr(x.type, "dims") and x.owner else x for x in node.inputs
        ]
        output = node.clone_with_new_inputs(inputs).outputs[variable.index]
        lowered = rewrite_graph(output, include=("lower_xtensor",), clone=False)
        if type(lowered.owner.op).__name__ != "XTensorFromTensor":
            raise Untranslatable
        return lowered.owner.inputs[0]

    def _outputs(self, node: Apply) -> list[Value]:
        op, inputs = node.op, [self.known[x] for x in node.inputs]
        latent = any([isinstance(x, Tensor) for x in inputs])
        if type(op).__name__ in _RELABELLING:
            return inputs[:1]
        if _is_labelled(op):
            return [self.value(self.unlabelled(output)) for output in node.outputs]
        try:
            results = rule_for(op)(node, *inputs)
        except Untranslatable:
            if isinstance(op, OpFromGraph):
                inner = Translator(self.probe)
                inner.known.update(zip(op.inner_inputs, inputs, strict=True))
                return [inner.value(output) for output in op.inner_outputs]
            if latent and isinstance(op, Elemwise):  # its shape is fixed, so what follows can be read again
                return [foreign_tensor(output, self.known, self.probe) for output in node.outputs]
            if latent:
                raise
            return run_node(node, inputs)
        results = results if isinstance(results, list) else [results]
        return [_settled(result, output) for result, output in zip(results, node.outputs, strict=True)]


def _settled(result: Value, output: Variable) -> Value:
    """Back to NumPy if nothing latent is left. Floats stay in double precision, whatever PyTensor chose."""
    if not isinstance(result, Tensor) or (constant := result.constant) is None:
        return result
    dtype = output.type.dtype
    return constant if dtype.startswith("float") else constant.astype(dtype)
