"""A loop whose step is any expression of the steps before it.

Only the step itself runs in order. Whatever does not depend on earlier steps is computed beforehand for all
steps at once, and so are the derivatives of the step, which leaves a linear recurrence for the adjoint.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp.expr.algebra import ONE, ZERO, apply
from bayes_pp.expr.derivatives import gradient
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.functions import Backend, Function
from bayes_pp.expr.incidence import dependencies, is_affine
from bayes_pp.expr.nodes import Apply, Const, Expr, Unknown
from bayes_pp.expr.rows import elements, placed, rebuild, substitution, take, whole

from .recurrences import Links, recurrence
from .repetition import Repetition, Strided

# NumPy pays as much for each operation of a step as for this many rows.
COST_OF_AN_OPERATION = 10


@dataclass(frozen=True)
class LoopStep:
    """How a series goes on.

    Attributes:
        body: the next `width` values.
        past: the latest values, oldest first: a whole number of steps, and as many as the series starts with.
        count: how many steps there are.
    """

    body: Expr
    past: Unknown
    width: int
    count: int

    @property
    def length(self) -> int:
        """Of the whole series, with the values that it starts from."""
        return self.past.size + self.count * self.width

    def jacobian(self, repeat: Repetition) -> list[Links]:
        """The derivative of each value of the series in each earlier value that it reads."""
        rows, read = dependencies(self.body, self.width, self.past.name, self.past.size)
        first = self.width * np.arange(self.count)[:, None]
        groups = []
        for group in _without_shared_inputs(rows, read):
            slopes = gradient(take(self.body, group), ONE, len(group), [self.past])[self.past.name]
            own = np.isin(rows, group)
            targets = self.past.size + first + rows[own]
            sources = first + read[own]
            groups.append(
                Links(targets.ravel(), sources.ravel(), repeat(take(slopes, read[own]), int(own.sum())))
            )
        return groups


def _without_shared_inputs(rows: np.ndarray, read: np.ndarray) -> list[np.ndarray]:
    """Groups of rows that read different elements, so that one gradient holds the slopes of them all."""
    groups: list[tuple[list[int], set[int]]] = []
    distinct, starts = np.unique(rows, return_index=True)
    for row, inputs in zip(distinct, np.split(read, starts[1:]), strict=False):
        fitting = next((group for group in groups if group[1].isdisjoint(inputs)), None)
        if fitting is None:
            groups.append(fitting := ([], set()))
        fitting[0].append(row)
        fitting[1].update(inputs)
    return [np.array(members) for members, _ in groups]


@dataclass(frozen=True)
class Loop(Function):
    """The whole series. Its arguments are the values that it starts from, and then those of the `inputs`.

    An input with a stride of 0 is the same at every step; any other has its values step after step.
    """

    step: LoopStep
    inputs: tuple[Unknown, ...]
    strides: tuple[int, ...]
    name = "loop"
    smooth = False

    @property
    def sizes(self) -> tuple[int, ...]:
        pairs = zip(self.inputs, self.strides, strict=True)
        return self.step.past.size, *[self.step.count * stride if stride else x.size for x, stride in pairs]

    @property
    def size(self) -> int:
        return self.step.length

    @property
    def cost(self) -> float:
        return self.step.count * sum(COST_OF_AN_OPERATION + node.size for node in self.step.body.walk())

    def windows(self, series: Expr, inputs: Sequence[Expr]) -> dict[str, Strided]:
        """What each variable of the step reads, given the whole series and the whole inputs."""
        windows = map(Strided, inputs, self.strides)
        named = {x.name: window for x, window in zip(self.inputs, windows, strict=True)}
        return {self.step.past.name: Strided(series, self.step.width), **named}

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        step = self.step
        series = np.empty((*np.broadcast_shapes(*[x.shape[:-1] for x in arguments]), self.size))
        series[..., : step.past.size] = arguments[0]
        read = [(step.past, series, step.width), *zip(self.inputs, arguments[1:], self.strides, strict=True)]
        for t in range(step.count):
            state = {x.name: values[..., t * stride : t * stride + x.size] for x, values, stride in read}
            start = step.past.size + t * step.width
            series[..., start : start + step.width] = Evaluator(state)(step.body)
        return series

    def native[Code](self, backend: Backend[Code]) -> Code:
        return backend.loop(self)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        step = self.step
        # The derivatives are taken in variables that stand for the arguments, which are then put in.
        series = Unknown("\0whole series", self.size)
        pairs = zip(self.inputs, self.sizes[1:], strict=True)
        inputs = [replace(x, name=f"\0whole {x.name}", size=size) for x, size in pairs]
        put_in = substitution(
            {x.name: value for x, value in zip([series, *inputs], [result, *arguments[1:]], strict=True)}
        )
        repeat = Repetition(step.count, self.windows(elements(series), list(map(elements, inputs))))

        backwards = [Links(x.sources, x.targets, put_in(x.coefficients)) for x in step.jacobian(repeat)]
        adjoint = recurrence(cotangent, self.size, backwards)
        of_steps = take(adjoint, np.arange(step.past.size, self.size))
        latent = [x for x, argument in zip(inputs, arguments[1:], strict=True) if argument.variables]
        found = gradient(repeat(step.body, step.width), of_steps, step.count * step.width, latent)
        of_inputs = [put_in(found[x.name]) if x in latent else None for x in inputs]
        return take(adjoint, np.arange(step.past.size)), *of_inputs


def series_of(step: LoopStep, start: Expr, sequences: Mapping[str, Strided]) -> Expr:
    """The series from its first values. The body may read any variables, and `sequences` change by step.

    Raises NotRepeatable if the body holds a function that cannot be computed for all steps at once.
    """
    if not is_affine(step.body, {step.past.name}):
        return _loop(step, start, sequences)
    repeat = Repetition(step.count, {**sequences, step.past.name: Strided(ZERO, step.width)})
    first = placed(start, np.arange(step.past.size), step.length)
    later = placed(repeat(step.body, step.width), np.arange(step.past.size, step.length), step.length)
    return recurrence(first + later, step.length, step.jacobian(repeat))


def _loop(step: LoopStep, start: Expr, sequences: Mapping[str, Strided]) -> Expr:
    body, parts = _with_inputs(step.body, step.past)
    repeat = Repetition(step.count, sequences)
    strides = tuple(0 if part.variables.isdisjoint(sequences) else part.size for part in parts)
    arguments = [
        repeat(part, stride) if stride else part for part, stride in zip(parts, strides, strict=True)
    ]
    return whole(Loop(replace(step, body=body), tuple(parts.values()), strides), start, *arguments)


def _with_inputs(body: Expr, past: Unknown) -> tuple[Expr, dict[Expr, Unknown]]:
    """The body with a new variable in place of each largest part that does not read the past."""
    inputs: dict[Expr, Unknown] = {}
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if isinstance(node, Const):
            return node
        if past.name not in node.variables:
            return elements(inputs.setdefault(node, _stand_in(f"{past.name} input {len(inputs)}", node)))
        if node not in done:
            done[node] = visit_children(node)
        return done[node]

    def visit_children(node: Expr) -> Expr:
        if not (isinstance(node, Apply) and node.op in ("add", "mul")):
            return rebuild(node, [visit(child) for child in node.children])
        known = apply(node.op, *[x for x in node.args if past.name not in x.variables])
        return apply(node.op, visit(known), *[visit(x) for x in node.args if past.name in x.variables])

    return visit(body), inputs


def _stand_in(name: str, expr: Expr) -> Unknown:
    if expr.boolean:
        return Unknown(name, expr.size, 0, 1, integer=True)
    return Unknown(name, expr.size, *expr.bounds) if expr.positive else Unknown(name, expr.size)
