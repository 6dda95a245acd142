"""Read a `scan` by translating its step once, in variables that stand for the past and for the sequences."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.tensor.random.op import RNGConsumerOp

from bayes_pp.bridge.reading.rules.base import Untranslatable, Value, is_float, must_be_data, must_be_latent
from bayes_pp.expr.nodes import Unknown
from bayes_pp.expr.rows import elements
from bayes_pp.expr.series.loops import LoopStep, series_of
from bayes_pp.expr.series.repetition import NotRepeatable, Repetition, Strided
from bayes_pp.expr.tensors import Shape, Tensor, assemble, tensor

# Makes the function that translates the step, from the values of the step's inputs.
type Inner = Callable[[dict[Variable, Value]], Callable[[Variable], Value]]


@dataclass(frozen=True)
class _State:
    """An output that later steps read.

    Attributes:
        taps: each input of the step, with how many steps back it looks, as a negative number.
        update: the step's new value.
        start: the values before the first step, oldest first.
        output: the scan's output, which holds the whole series if `traced` and else its last value.
    """

    taps: dict[Variable, int]
    update: Variable
    start: Tensor
    output: Variable
    traced: bool

    @property
    def shape(self) -> Shape:
        return self.start.shape[1:]


def scan_outputs(node: Apply, inputs: list[Any], inner: Inner) -> list[Any]:
    op = node.op
    if any(isinstance(x.op, RNGConsumerOp) for x in op.fgraph.apply_nodes):
        raise ValueError(
            "it depends on a random draw inside a scan. If the step uses a variable of the model, pass that "
            "variable in `non_sequences`"
        )
    must_be_latent(*inputs)
    must_be_data(inputs[0])
    steps = int(inputs[0])
    if op.info.as_while or op.info.n_mit_mot or steps < 1:
        raise Untranslatable
    try:
        values = _outputs(node, inputs, steps, inner)
    except NotRepeatable as error:
        raise Untranslatable from error
    return [values.get(output) for output in node.outputs]  # a random generator has no value here


def _outputs(node: Apply, inputs: list[Any], steps: int, inner: Inner) -> dict[Variable, Tensor]:
    op = node.op
    prefix = f"\0scan {_depth(node)}"
    known = dict(zip(op.inner_non_seqs(op.inner_inputs), op.outer_non_seqs(inputs), strict=True))
    known |= zip(op.inner_untraced_sit_sot(op.inner_inputs), op.outer_untraced_sit_sot(inputs), strict=True)
    windows: dict[str, Strided] = {}
    for variable, sequence in zip(op.inner_seqs(op.inner_inputs), op.outer_seqs(inputs), strict=True):
        shape = sequence.shape[1:]
        if sequence.shape[0] < steps:
            raise ValueError(f"a scan of {steps} steps reads a sequence of length {sequence.shape[0]}")
        unknown = Unknown(
            f"{prefix} sequence {len(windows)}", math.prod(shape), integer=not is_float(variable)
        )
        known[variable] = Tensor(elements(unknown), shape)
        windows[unknown.name] = Strided(tensor(sequence).expr, unknown.size)

    states = _states(node, inputs)
    depth = max([state.start.shape[0] for state in states], default=0)
    ends = np.cumsum([0, *[math.prod(state.shape) for state in states]])
    past = Unknown(f"{prefix} past", depth * int(ends[-1]))

    def part(series: Tensor, k: int) -> Tensor:
        """The values of one state at each step of a series that holds them all."""
        own = series[:, ends[k] : ends[k + 1]]
        return Tensor(own.expr, (series.shape[0], *states[k].shape))

    for k, state in enumerate(states):
        recent = part(Tensor(elements(past), (depth, ends[-1])), k)
        known |= {variable: recent[tap] for variable, tap in state.taps.items()}
    translate = inner(known)

    values = {}
    if states:
        body = _next_values(states, translate)
        step = LoopStep(body.expr, past, body.size, steps)
        series = Tensor(
            series_of(step, _first_values(states, depth).expr, windows), (depth + steps, body.size)
        )
        windows[past.name] = Strided(series.expr, body.size)
        for k, state in enumerate(states):
            values[state.output] = part(series, k)[
                slice(depth - state.start.shape[0], None) if state.traced else -1
            ]
    repeat = Repetition(steps, windows)
    for variable, output in zip(
        op.inner_nitsot_outs(op.inner_outputs), op.outer_nitsot_outs(node.outputs), strict=True
    ):
        value = tensor(translate(variable))
        values[output] = Tensor(repeat(value.expr, value.size), (steps, *value.shape))
    return values


def _depth(node: Apply) -> int:
    """How many scans lie within each other here, which keeps the names of their variables apart."""
    inside = [x for x in node.op.fgraph.apply_nodes if isinstance(x.op, HasInnerGraph)]
    return 1 + max(map(_depth, inside), default=0)


def _states(node: Apply, inputs: list[Any]) -> list[_State]:
    op = node.op
    taps = [*op.inner_mitsot_grouped(op.inner_inputs), *[[x] for x in op.inner_sitsot(op.inner_inputs)]]
    lags = op.info.mit_sot_in_slices + op.info.sit_sot_in_slices
    updates = [*op.inner_mitsot_outs(op.inner_outputs), *op.inner_sitsot_outs(op.inner_outputs)]
    buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
    outputs = [*op.outer_mitsot_outs(node.outputs), *op.outer_sitsot_outs(node.outputs)]
    states = [
        _State(
            dict(zip(variables, lag, strict=True)), update, tensor(buffer)[: -min(lag)], output, traced=True
        )
        for variables, lag, update, buffer, output in zip(taps, lags, updates, buffers, outputs, strict=True)
    ]
    untraced = zip(
        op.inner_untraced_sit_sot(op.inner_inputs),
        op.inner_untraced_sit_sot_outs(op.inner_outputs),
        op.outer_untraced_sit_sot(inputs),
        op.outer_untraced_sit_sot_outs(node.outputs),
        strict=True,
    )
    return states + [
        _State({variable: -1}, update, tensor(start)[None], output, traced=False)
        for variable, update, start, output in untraced
        if isinstance(variable.type, pt.TensorType)
    ]


def _next_values(states: list[_State], translate: Callable[[Variable], Value]) -> Tensor:
    updates = [tensor(translate(state.update)) for state in states]
    if any(update.shape != state.shape for update, state in zip(updates, states, strict=True)):
        raise Untranslatable
    return assemble(updates, lambda parts: np.concatenate(parts, axis=None))


def _first_values(states: list[_State], depth: int) -> Tensor:
    """A state that looks back less far than others repeats its first value, which is never read."""

    def side_by_side(parts: list[np.ndarray]) -> np.ndarray:
        rows = [part.reshape(len(part), -1) for part in parts]
        return np.hstack([np.pad(x, ((depth - len(x), 0), (0, 0)), mode="edge") for x in rows])

    return assemble([state.start for state in states], side_by_side)
