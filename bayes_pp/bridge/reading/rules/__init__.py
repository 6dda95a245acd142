"""What each PyTensor operation means in terms of tensors of expressions.

A rule takes the node and the values of its inputs, and returns the value of its output, or a list of them.
"""

from pytensor.graph.op import Op
from pytensor.tensor.blockwise import Blockwise

from . import arrays, elementwise, linear_algebra, reductions, sparse
from .base import Translation, Untranslatable

_RULES: dict[type, Translation] = elementwise.RULES | arrays.RULES | reductions.RULES | sparse.RULES
_RULES |= linear_algebra.RULES


def rule_for(op: Op) -> Translation:
    """Raises Untranslatable if there is none."""
    batched = isinstance(op, Blockwise)
    rules = linear_algebra.RULES if batched else _RULES  # only these take stacks of their inputs
    for kind in type(op.core_op if isinstance(op, Blockwise) else op).__mro__:
        if kind in rules:
            return rules[kind]
    raise Untranslatable
