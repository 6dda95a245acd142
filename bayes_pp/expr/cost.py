"""What an evaluation costs, and batches of states that keep its memory bounded."""

from collections.abc import Iterable, Iterator

from .nodes import Expr, Whole

NUMBERS_AT_ONCE = 1_000_000  # 8 MB for each intermediate array


def batches(count: int, cost: float) -> Iterator[slice]:
    """Slices of `count` items, each of which takes `cost` numbers to compute."""
    step = max(1, int(NUMBERS_AT_ONCE / max(cost, 1)))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def cost_of(exprs: Iterable[Expr]) -> float:
    """About how many numbers one evaluation computes."""
    total = 1.0
    for node in {node for expr in exprs for node in expr.walk() if node.variables}:
        total += node.size
        if isinstance(node, Whole):
            total += node.function.cost
    return total
