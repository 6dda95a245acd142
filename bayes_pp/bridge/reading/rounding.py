"""Where a result hangs on how PyTensor compiles it, so that the graph as it is written does not tell.

With a whole number k, `k / 10 <= 0.3` is true at k = 3 as written. PyTensor compiles it as 0.1 × k, and then
it is false. Samplers draw from the compiled density, so that is the one to read.
"""

from collections.abc import Iterable, Iterator

from pytensor import scalar as ps
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RNGConsumerOp

from bayes_pp.bridge.reading.rules.base import is_float

REWRITES = ("canonicalize", "stabilize", "specialize")
ROUNDING = (ps.Floor, ps.Ceil, ps.Trunc, ps.RoundHalfToEven, ps.RoundHalfAwayFromZero, ps.Sign)
_JUMPING = (ps.LT, ps.LE, ps.GT, ps.GE, ps.EQ, ps.NEQ, ps.Mod, ps.IntDiv, *ROUNDING)
_WITHOUT_ROUNDING = (ps.Cast, ps.Identity, ps.Second, ps.Switch, ps.Neg, ps.Abs, ps.Maximum, ps.Minimum)


def is_scalar_op(node: Apply | None, kinds: type | tuple[type, ...]) -> bool:
    """Whether the node applies one of these operations element by element."""
    return node is not None and isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, kinds)


def _is_drawn(variable: Variable) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, RNGConsumerOp)


def varies(variable: Variable) -> bool:
    """Whether PyTensor cannot work it out while compiling."""
    return any(not isinstance(x, Constant) for x in ancestors([variable]) if x.owner is None)


def float_ancestors(node: Apply) -> Iterator[Variable]:
    """What the inputs are computed from in floating point, down to the first variables of another kind."""
    seen = set()
    pending = list(node.inputs)
    while pending:
        variable = pending.pop()
        if variable not in seen:
            seen.add(variable)
            yield variable
            if is_float(variable) and variable.owner is not None and not _is_drawn(variable):
                pending += variable.owner.inputs


def hangs_on_rounding(node: Apply) -> bool:
    """Whether it jumps at a rounded value that nothing continuous enters, so that ties are likely."""
    to_whole_number = is_scalar_op(node, ps.Cast) and not is_float(node.outputs[0])
    if not (to_whole_number or is_scalar_op(node, _JUMPING)):
        return False
    rounded = []
    for x in filter(is_float, float_ancestors(node)):
        if _is_drawn(x) or (x.owner is None and not isinstance(x, Constant | SharedVariable)):
            return False
        if is_scalar_op(x.owner, ps.ScalarOp) and not is_scalar_op(x.owner, _WITHOUT_ROUNDING):
            rounded.append(x)
    return any(map(varies, rounded))


def counts_booleans(node: Apply | None) -> bool:
    """Whether it is a sum of booleans.

    Its type is boolean, but compiled code counts: True + True is 2 until it is stored in an array.
    """
    if node is None or getattr(node.outputs[0].type, "dtype", None) != "bool":
        return False
    if is_scalar_op(node, (ps.Identity, ps.Mul)) or isinstance(node.op, ViewOp):
        return any(counts_booleans(x.owner) for x in node.inputs)
    return is_scalar_op(node, ps.Add)


def reads_unstored(node: Apply) -> bool:
    """Whether compiled code does this in the same loop as the arithmetic before it."""
    return isinstance(node.op, Elemwise | CAReduce) or counts_booleans(node)


def depends_on_compiling(outputs: Iterable[Variable]) -> bool:
    """Whether a graph may mean something else when it is compiled than when Python walks it."""
    nodes = {x.owner for x in ancestors(outputs) if x.owner is not None}
    return any(hangs_on_rounding(node) or counts_booleans(node) for node in nodes)
