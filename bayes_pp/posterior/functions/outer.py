"""Write an expression as an outer function of one inner quantity, row by row, such as max(a + b·x, 0)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.algebra import ZERO, apply
from bayes_pp.expr.nodes import Apply, Const, Expr
from bayes_pp.expr.operations import OPERATIONS

COMPARISONS = ("lt", "le", "eq")


@dataclass(frozen=True)
class Outer:
    """`expr` reads the variables through `inner` alone."""

    expr: Expr
    inner: Expr

    @classmethod
    def of(cls, expr: Expr) -> Outer | None:
        """With the innermost such quantity; None if that is the expression itself."""
        expr = _with_differences(expr, {})
        candidates = [node for node in expr.walk() if node.variables == expr.variables]
        inner = min(
            (node for node in candidates if _reads_only(expr, node, set())),
            key=lambda node: sum(1 for _ in node.walk()),
        )
        return None if inner is expr else cls(expr, inner)

    def __call__(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The function of each of some rows, at values of the inner quantity; the two broadcast."""
        return np.broadcast_to(self._values(x, rows)[self.expr], np.broadcast_shapes(x.shape, rows.shape))

    def branches(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Numbers, along a last axis, that change wherever the function may have a jump, a kink or a pole."""
        values = self._values(x, rows)
        found = [_branch(node, [values[arg] for arg in node.args]) for node in self._operations(values)]
        shape = np.broadcast_shapes(x.shape, rows.shape)
        columns = [np.broadcast_to(branch, shape) for branch in found if branch is not None]
        return np.nan_to_num(np.stack([np.zeros(shape), *columns], axis=-1))

    def _operations(self, values: dict[Expr, np.ndarray]) -> list[Apply]:
        return [node for node in values if isinstance(node, Apply) and node != self.inner]

    def _values(self, x: np.ndarray, rows: np.ndarray) -> dict[Expr, np.ndarray]:
        values = {self.inner: x}

        def value(node: Expr) -> np.ndarray:
            if node not in values:
                if isinstance(node, Const):
                    values[node] = (node.values[rows] if node.size > 1 else node.values).astype(float)
                else:
                    assert isinstance(node, Apply)
                    values[node] = OPERATIONS[node.op].numpy(*map(value, node.args))
            return values[node]

        value(self.expr)
        return values


def _branch(node: Apply, args: list[np.ndarray]) -> np.ndarray | None:
    match node.op:
        case "lt" | "le" | "eq" | "maximum" | "minimum":
            return np.sign(args[0] - args[1])
        case "abs" | "sign" | "power" | "pow" | "where" | "not":
            return np.sign(args[0])
        case "floor" | "trunc" | "rint":
            return OPERATIONS[node.op].numpy(*args)
        case "mod":
            return np.floor(args[0] / args[1])
    return None


def _with_differences(expr: Expr, done: dict[Expr, Expr]) -> Expr:
    """The same, with each comparison of two unknown quantities made between their difference and zero."""
    if not isinstance(expr, Apply):
        return expr
    if expr not in done:
        args = [_with_differences(arg, done) for arg in expr.args]
        if expr.op in COMPARISONS and all(arg.variables for arg in args):
            done[expr] = apply(expr.op, ZERO, args[1] - args[0])
        else:
            done[expr] = expr if args == list(expr.args) else apply(expr.op, *args)
    return done[expr]


def _reads_only(expr: Expr, inner: Expr, seen: set[Expr]) -> bool:
    if expr in seen or expr == inner or isinstance(expr, Const):
        return True
    seen.add(expr)
    return isinstance(expr, Apply) and all(_reads_only(arg, inner, seen) for arg in expr.args)
