"""Give a graph a batch axis.

Where PyTensor has no batched form of an operation it loops in Python, which is a hundred times slower. These
rules supply the forms that the grammar's models need. A node that no rule fits is slow, but still right.
"""

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.shape import Shape_i
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, Subtensor


def to_full_batch(arrays, inputs):
    points = next(array.shape[0] for array in inputs if not array.type.broadcastable[0])
    return [pt.broadcast_to(array, (points, *array.shape[1:])) if array.type.broadcastable[0] else array
            for array in arrays]  # fmt: skip


def padded(array, ndim):
    return pt.expand_dims(array, tuple(range(1, 1 + ndim - array.ndim)))


def indexed(core, array, *indices):
    if core.idx_list != tuple(range(len(indices))) or any(index.dtype == "bool" for index in indices):
        return None
    ndim = max(index.ndim for index in indices)
    return array[*[padded(index, ndim) for index in [pt.arange(array.shape[0]), *indices]]]


def assigned(core, array, values, *indices):
    if core.idx_list != (0,) or not core.set_instead_of_inc or not indices[0].type.broadcastable[0]:
        return None
    [array] = to_full_batch([array], [array, values])
    part = array[:, indices[0][0]]
    return part.set(padded(values, part.ndim))


def joined(core, *arrays):
    return pt.concatenate(to_full_batch(arrays, arrays), axis=core.axis + 1)


def length(core, array):
    return pt.broadcast_to(array.shape[core.i + 1], (array.shape[0],))


def inlined(core, *inputs):
    ones = [one.type() for one in core.inner_inputs]
    [output] = inline_ofg_node(core.make_node(*ones))
    return vectorize_graph(output, dict(zip(ones, inputs, strict=True)))


RULES = {
    Subtensor: indexed,
    AdvancedSubtensor: indexed,
    AdvancedIncSubtensor: assigned,
    Join: joined,
    Shape_i: length,
    OpFromGraph: inlined,
}


@node_rewriter([Blockwise])
def without_a_loop(fgraph, node):
    core = node.op.core_op
    rule = next((rule for kind, rule in RULES.items() if isinstance(core, kind)), None)
    if rule is None or len(node.outputs) > 1 or node.op.batch_ndim(node) != 1:
        return None
    output = rule(core, *node.inputs)
    return None if output is None else [pt.specify_shape(output, node.outputs[0].type.shape)]


@node_rewriter([pt.softplus])
def softplus_by_numpy(fgraph, node):
    """Its Python form takes one number at a time. Apply this last, since other rewrites would undo it."""
    [x] = node.inputs
    return [(pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))).astype(node.outputs[0].dtype)]


def batched(outputs, replacements):
    """The outputs with one more axis in front, given replacements of some inputs that have that axis."""
    results = vectorize_graph(outputs, replacements)
    results = [pt.atleast_Nd(new, n=old.ndim + 1) for old, new in zip(outputs, results, strict=True)]
    return rewrite_graph(results, include=(), custom_rewrite=in2out(without_a_loop))
