"""A collapsed graph as a density over free coordinates, with a smoother form in which to go uphill."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_pp.expr.algebra import add, apply, is_number, is_op, log, where
from bayes_pp.expr.cost import batches, cost_of
from bayes_pp.expr.derivatives import gradient
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.operations import NoDerivative
from bayes_pp.expr.rows import rewrite, substitution
from bayes_pp.graph.coordinates.transforms import coordinates_at
from bayes_pp.graph.factors import Graph, Transform, Variable, new_variable
from bayes_pp.graph.terms import Term, total
from bayes_pp.posterior.surface import Surface, split

from .structure import is_affine_in

RELATIVE_DIFFERENCE = 1e-6  # of a numerical derivative: near the best for central differences
BARRIER = "\0barrier"  # the origin of its terms
MOST_THRESHOLDS = 4  # each may double the number of peaks
MOST_BARRIER_ROWS = 60  # a bound on each datum would add up to more than a nudge


class SearchTarget:
    """An integer is held as a real number that rounds to it, which spreads its chance over a unit interval.

    Attributes:
        reals: for each integer variable, the real one that stands for it.
        surface: the exact density.
        smooth: the same without rounding, and with a logarithmic barrier at each constraint. A mode that
            lies against a wall then moves about one standard deviation away from it, and has a curvature.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = replace(graph, outputs={})
        self.reals = {name: _real_for(v) for name, v in graph.variables.items() if v.discrete}
        self.surface = Surface(self._relaxed(lambda real: apply("rint", real)), {})
        unrounded = self._relaxed(lambda real: real)
        self.smooth = Surface(replace(unrounded, terms=_with_barriers(unrounded)), {})

    @cached_property
    def transforms(self) -> dict[str, Transform]:
        """Each of the graph's constrained or integer variables as a function of its coordinates."""
        transforms = dict(self.surface.transforms)
        for name, real in self.reals.items():
            transform = transforms.pop(real.name, Transform(real, real.elements, (), real.elements))
            inverse = substitution({real.name: self.graph.variables[name].elements})(transform.inverse)
            transforms[name] = replace(transform, value=apply("rint", transform.value), inverse=inverse)
        return {name: transforms[name] for name in self.graph.variables if name in transforms}

    def values(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The graph's own variables at some points."""
        state = self.surface.values(points)
        state |= {name: np.rint(state[real.name]) for name, real in self.reals.items()}
        return {name: state[name] for name in self.graph.variables}

    def points(self, state: State) -> np.ndarray:
        """The inverse of `values`."""
        known = {**state, **coordinates_at(self.transforms.values(), state)}
        return np.concatenate([known[axis.name] for axis in self.surface.axes], axis=-1, dtype=float)

    def _relaxed(self, value: Callable[[Expr], Expr]) -> Graph:
        graph = self.graph.substituted({name: value(real.elements) for name, real in self.reals.items()})
        variables = [self.reals.get(name, v) for name, v in self.graph.variables.items()]
        return replace(graph, variables={v.name: v for v in variables})


class Differentiable:
    """Some terms and their gradient, as functions of the axes laid end to end."""

    def __init__(self, terms: Sequence[Term], axes: Sequence[Variable]) -> None:
        self.axes = axes
        self.total = total(terms)
        try:
            self.slopes = list(gradient(self.total, Const(1.0), 1, [v.unknown for v in axes]).values())
        except NoDerivative:
            self.slopes = []
        evaluations = 1 if self.slopes else 1 + 2 * sum(axis.size for axis in axes)
        self.cost = evaluations * cost_of([self.total, *self.slopes])

    def __call__(self, points: np.ndarray, inputs: State | None = None) -> tuple[np.ndarray, np.ndarray]:
        """`inputs` has further values that the terms read, with a row for each point."""
        values = np.empty(len(points))
        gradients = np.empty(points.shape)
        for rows in batches(len(points), self.cost):
            given = {name: x[rows] for name, x in (inputs or {}).items()}
            evaluate = self._symbolic if self.slopes else self._numerical
            values[rows], gradients[rows] = evaluate(points[rows], given)
        return values, gradients

    def _symbolic(self, points: np.ndarray, inputs: State) -> tuple[np.ndarray, np.ndarray]:
        value = Evaluator({**split(points, self.axes), **inputs})
        shapes = [(len(points), axis.size) for axis in self.axes]
        slopes = [np.broadcast_to(value(s), shape) for s, shape in zip(self.slopes, shapes, strict=True)]
        return value(self.total)[..., 0], np.concatenate(slopes, axis=1)

    @np.errstate(invalid="ignore")
    def _numerical(self, points: np.ndarray, inputs: State) -> tuple[np.ndarray, np.ndarray]:
        dimension = points.shape[1]
        steps = RELATIVE_DIFFERENCE * (1 + np.abs(points))
        stencil = np.concatenate([np.zeros((1, dimension)), np.eye(dimension), -np.eye(dimension)])
        state = split(points + stencil[:, None] * steps, self.axes)
        values = Evaluator({**state, **inputs})(self.total)[..., 0]
        return values[0], (values[1 : dimension + 1] - values[dimension + 1 :]).T / (2 * steps)


def _real_for(integer: Variable) -> Variable:
    return new_variable(
        f"{integer.name}\0real", integer.shape, integer.lower - 0.5, integer.upper + 0.5, False
    )


def _with_barriers(graph: Graph) -> tuple[Term, ...]:
    def inner(node: Expr) -> Expr:
        bounded = is_op(node, "where") and is_number(node.children[2], -np.inf)
        if bounded and node.size <= MOST_BARRIER_ROWS:
            condition, value, impossible = node.children
            return where(condition, value + _barrier(condition), impossible)
        return node

    terms = []
    done: dict[Expr, Expr] = {}
    for term in graph.terms:
        if is_op(term.expr, "require"):
            weight = np.full(term.rows, min(1.0, len(graph.variables) / term.rows))
            barrier = _barrier(term.expr.children[0])
            terms += [term, Term(weight, barrier, BARRIER)] if barrier.size == term.rows else [term]
        else:
            expr = rewrite(term.expr, frozenset(graph.variables), inner, done)
            terms.append(replace(term, expr=expr))
    return (*terms, *_barriers_at_jumps(graph))


def _barriers_at_jumps(graph: Graph) -> list[Term]:
    """A mode may lie against the threshold of a comparison, on either side, just as against a wall."""
    nodes = dict.fromkeys(
        n for term in graph.terms if not is_op(term.expr, "require") for n in term.expr.walk()
    )
    comparisons = [node for node in nodes if (is_op(node, "lt") or is_op(node, "le")) and node.variables]
    margins = [node.children[1] - node.children[0] for node in comparisons if node.size <= MOST_THRESHOLDS]
    margins = [m for m in dict.fromkeys(margins) if m.variables and is_affine_in(m, graph.variables.keys())]
    if sum(margin.size for margin in margins) > MOST_THRESHOLDS:
        return []
    distances = [apply("minimum", apply("abs", margin), np.finfo(float).max) for margin in margins]
    return [Term(np.ones(distance.size), log(distance), BARRIER) for distance in distances]


def _barrier(condition: Expr, holds: bool = True) -> Expr:
    """The log of the margin by which a condition holds, or fails. It is zero for one that has no margin."""
    parts = condition.children
    if is_op(condition, "not"):
        return _barrier(parts[0], not holds)
    if is_op(condition, "lt") or is_op(condition, "le"):
        margin = parts[1] - parts[0] if holds else parts[0] - parts[1]
        # The cap serves bounds that are infinite in some rows.
        return log(apply("minimum", apply("maximum", margin, 0.0), np.finfo(float).max))
    if is_op(condition, "and") or is_op(condition, "or"):
        barriers = [_barrier(part, holds) for part in parts]
        return add(*barriers) if is_op(condition, "and") == holds else apply("maximum", *barriers)
    return Const(0.0)
