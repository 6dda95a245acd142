"""Let PyTensor run the parts of a graph that have no expression: scans, shapes that vary, a user's own Op."""

import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors

from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.nodes import Function, Ref, Whole
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.points import Probe

from .rules import Value

UNCOMPILED = Mode(linker="py", optimizer=RewriteDatabaseQuery(include=["lower_xtensor"]))


def run_node(node: Apply, inputs: list[Any]) -> list[Value]:
    """One operation on data alone."""
    if hasattr(node.op, "fgraph") or hasattr(node.op, "scalar_op") or hasattr(node.op, "core_op"):
        fresh = node.op.make_node(*[x.type() for x in node.inputs])
        function = pytensor.function(fresh.inputs, fresh.outputs, mode=UNCOMPILED, on_unused_input="ignore")
        return function(
            *[x.type.filter(v, allow_downcast=True) for x, v in zip(node.inputs, inputs, strict=True)]
        )
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


class Foreign:
    """A PyTensor graph as a function of flat arrays. Where it fails, the state is impossible: NaN."""

    def __init__(self, inputs: list[Variable], shapes: list[tuple[int, ...]], output: Variable) -> None:
        self.inputs, self.shapes, self.output = inputs, shapes, output
        self.lock = threading.Lock()  # PyTensor's functions keep their storage between calls

    @cached_property
    def uncompiled(self) -> Any:
        return pytensor.function(self.inputs, self.output, mode=UNCOMPILED, on_unused_input="ignore")

    @cached_property
    def compiled(self) -> Any:
        return pytensor.function(self.inputs, self.output, on_unused_input="ignore")

    def run(self, function: Any, flat: list[np.ndarray]) -> np.ndarray:
        arrays = zip(flat, self.shapes, self.inputs, strict=True)
        with self.lock, np.errstate(all="ignore"):
            return np.asarray(
                function(*[x.reshape(shape).astype(to.dtype) for x, shape, to in arrays]), dtype=float
            )

    def flat(self, function: Any, flat: list[np.ndarray], size: int) -> np.ndarray:
        try:
            return self.run(function, flat).reshape(size)
        except (ValueError, IndexError, ArithmeticError) as error:
            if "reshape" in str(error):
                raise ValueError(f"the shape of {self.output} changes with the latent variables") from error
            return np.full(size, np.nan)


def foreign_tensor(output: Variable, known: Mapping[Variable, Value], probe: Probe) -> Tensor:
    """The tensor that PyTensor computes from the nearest ancestors that do have an expression."""
    frontier = [x for x in ancestors([output], blockers=known) if x in known and x.owner is not None]
    frontier += [x for x in ancestors([output], blockers=known) if x.owner is None and _is_input(x, known)]
    swaps = {x: x.type() if isinstance(known[x], Tensor) else _constant(x, known[x]) for x in frontier}
    latent = {x: t for x, t in zip(frontier, map(known.get, frontier), strict=True) if isinstance(t, Tensor)}
    foreign = Foreign(
        [swaps[x] for x in latent], [t.shape for t in latent.values()], clone_replace(output, swaps)
    )
    refs = [node for t in latent.values() for node in t.expr.walk() if isinstance(node, Ref)]
    value = Evaluator(
        {ref.name: np.zeros(ref.unknown.size) for ref in refs} | probe({ref.name for ref in refs})
    )
    example = foreign.run(foreign.uncompiled, [value.rows(t.expr, t.size) for t in latent.values()])

    def numpy(*args: np.ndarray) -> np.ndarray:
        batch = np.broadcast_shapes(*[arg.shape[:-1] for arg in args])
        spread = [np.broadcast_to(arg, (*batch, arg.shape[-1])) for arg in args]
        result = np.empty((*batch, example.size))
        for state in np.ndindex(batch):
            result[state] = foreign.flat(foreign.uncompiled, [arg[state] for arg in spread], example.size)
        return result

    function = Function("pytensor", tuple(t.size for t in latent.values()), example.size, numpy, foreign)
    return Tensor(Whole(function, tuple(t.expr for t in latent.values())), example.shape)


def _is_input(variable: Variable, known: Mapping[Variable, Value]) -> bool:
    return variable in known and not hasattr(variable, "data")


def _constant(like: Variable, value: Any) -> Variable:
    return like.type.constant_type(like.type, like.type.filter(value, allow_downcast=True))
