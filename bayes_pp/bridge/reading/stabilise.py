"""Rewrite PyMC's censored and truncated densities so that they keep their digits far in a tail.

PyMC takes most survival functions as 1 − cdf, which is zero long before the survival function is. A truncated
density then comes out infinite, and a censored one zero, at states that may well be likely.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor import scalar as ps
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

# Below this a probability nears the subnormal numbers, and starts to lose digits.
UNDERFLOW = 1e-280
# That far out, so many steps of a continued fraction give every digit.
FRACTION_STEPS = 4


def _operation(x: Any) -> Any:
    """The operation that computes a variable, or its scalar form if it works element by element."""
    op = getattr(x.owner, "op", None)
    return op.scalar_op if isinstance(op, Elemwise) else op


def _log_upper_gamma(a: Any, x: Any) -> Any:
    """log Q(a, x). Where Q underflows, a few steps of its continued fraction give every digit."""
    fraction = x + 2 * FRACTION_STEPS + 1 - a
    for k in range(FRACTION_STEPS, 0, -1):
        fraction = x + 2 * k - 1 - a - k * (k - a) / fraction
    far = a * pt.log(x) - x - pt.gammaln(a) - pt.log(fraction)
    q = pt.gammaincc(a, x)
    return pt.switch((q < UNDERFLOW) & (x < np.inf), far, pt.log(q))


def _log_lower_gamma(a: Any, x: Any) -> Any:
    """log P(a, x), likewise."""
    fraction = a + 2 * FRACTION_STEPS
    for k in range(FRACTION_STEPS - 1, -1, -1):
        fraction = a + 2 * k - (a + k) * x / (a + 2 * k + 1 + (k + 1) * x / fraction)
    far = a * pt.log(x) - x - pt.gammaln(a) - pt.log(fraction)
    p = pt.gammainc(a, x)
    return pt.switch(p < UNDERFLOW, far, pt.log(p))


def _log_abs(q: Any) -> Any:
    """log |q|, taken before the exponentials in q can underflow."""
    inputs = q.owner.inputs if q.owner else []
    match _operation(q):
        case ps.Neg():
            return _log_abs(*inputs)
        case ps.Mul():
            return pt.add(*map(_log_abs, inputs))
        case ps.TrueDiv():
            return _log_abs(inputs[0]) - _log_abs(inputs[1])
        case ps.Exp():
            return inputs[0]
        case ps.Erfc():
            [x] = inputs
            return pt.switch(x > 0, pt.log(pt.erfcx(x)) - x**2, pt.log(q))
    return pt.log(pt.abs(q).astype("float64"))


def _complement(log_p: Any) -> Any | None:
    """log(1 − p), if there is a better way to it than subtracting."""
    if log_p.owner is None:
        return None
    op = log_p.owner.op
    first, *rest = log_p.owner.inputs
    match _operation(log_p), _operation(first):
        case ps.Log1mexp(), _:
            return pt.switch(first <= 0, first, np.nan)
        case ps.Log1p(), _:
            return pt.switch(first <= 0, _log_abs(first), np.nan)
        case ps.Neg(), ps.Softplus():
            return -pt.softplus(-first.owner.inputs[0])
        case ps.Log(), ps.GammaInc():
            return pt.log(pt.gammaincc(*first.owner.inputs))
        case ps.Log(), ps.GammaIncC():
            return pt.log(pt.gammainc(*first.owner.inputs))
        case ps.Log(), ps.BetaInc():
            a, b, x = first.owner.inputs
            return pt.log(pt.betainc(b, a, 1 - x))
        case ps.Switch(), _:
            found = [_complement(branch) for branch in rest]
            if all(new is None for new in found):
                return None
            branches = [
                pt.log1mexp(old) if new is None else new for old, new in zip(rest, found, strict=True)
            ]
            return pt.switch(first, *branches)
    inner = _complement(first) if isinstance(op, CheckParameterValue | DimShuffle | Alloc) else None
    return None if inner is None else op(inner, *rest)


@node_rewriter([pt.log])
def _log_of_incomplete_gamma(_: Any, node: Any) -> list[Any] | None:
    [x] = node.inputs
    for kind, stable in ((ps.GammaInc, _log_lower_gamma), (ps.GammaIncC, _log_upper_gamma)):
        if isinstance(_operation(x), kind):
            doubles = [argument.astype("float64") for argument in x.owner.inputs]
            return [stable(*doubles).astype(node.outputs[0].dtype)]
    return None


@node_rewriter([pt.log1mexp])
def _from_the_upper_tail(_: Any, node: Any) -> list[Any] | None:
    [x] = node.inputs
    new = _complement(x)
    if isinstance(_operation(x), ps.Sub):  # the mass between two bounds, relative to the upper one's cdf
        lower, upper = x.owner.inputs
        above_lower, above_upper = _complement(lower), _complement(upper)
        if above_lower is not None and above_upper is not None:
            between = above_lower + pt.log1mexp(above_upper - above_lower)
            new = pt.switch(lower > -math.log(2), between - upper, pt.log1mexp(x))
    return None if new is None else [new.astype(node.outputs[0].dtype)]


@node_rewriter([CAReduce])
def _reduce_a_scalar(_: Any, node: Any) -> list[Any] | None:
    """PyMC's CAR sums a scalar along an axis, which only compiled code lets pass."""
    return [node.inputs[0].astype(node.outputs[0].dtype)] if node.inputs[0].ndim == 0 else None


def stabilised(densities: Sequence[Any]) -> list[Any]:
    """A copy of the graph, on the same inputs."""
    graph = FunctionGraph(outputs=list(densities), copy_inputs=False, copy_orphans=False)
    in2out(_from_the_upper_tail, _reduce_a_scalar, ignore_newtrees=True).rewrite(graph)
    # Only now, since the complements above are found from the plain logarithms.
    in2out(_log_of_incomplete_gamma, ignore_newtrees=True).rewrite(graph)
    return list(graph.outputs)
