"""What the form of a density says about its modes, before anything is evaluated."""

from collections.abc import Collection, Iterable
from enum import Flag, auto

import numpy as np

from bayes_pp.expr.algebra import is_number, is_op, mul, summands
from bayes_pp.expr.nodes import Apply, At, Const, Expr, Reduce, Ref, Scatter, Whole
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.terms import Term

FEWEST_EFFECTS = 4  # elements of the variable that makes a model hierarchical
_CONVEX_RISING = {"exp", "expm1", "softplus"}
_CONCAVE_RISING = {"log", "log1p", "log_ndtr"}
_CURVES = {"exp", "pow", "sigmoid", "tanh", "abs", "lt", "le", "maximum", "minimum"}
_PERIODIC = {"sin", "cos", "mod"}
_HEAVY_TAILED = {"t", "cauchy"}


class Curvature(Flag):
    """What is known to hold in every row of an expression."""

    UNKNOWN = 0
    CONVEX = auto()
    CONCAVE = auto()
    AFFINE = CONVEX | CONCAVE

    def negated(self) -> "Curvature":
        return {Curvature.CONVEX: Curvature.CONCAVE, Curvature.CONCAVE: Curvature.CONVEX}.get(self, self)

    def scaled(self, low: float, high: float) -> "Curvature":
        """After a product with numbers between these bounds."""
        if low >= 0 or self is Curvature.AFFINE:
            return self
        return self.negated() if high <= 0 else Curvature.UNKNOWN


def is_log_concave(graph: Graph) -> bool:
    """A proof of a single mode."""
    continuous = all(v.space == "real" or _is_location(v) for v in graph.variables.values())
    return continuous and _concave(graph.terms, graph.variables.keys())


def is_ordinary_hierarchy(graph: Graph) -> bool:
    has_effects = any(_is_location(v) and v.size >= FEWEST_EFFECTS for v in graph.variables.values())
    return has_effects and is_log_concave_given_scales(graph)


def is_log_concave_given_scales(graph: Graph) -> bool:
    """Whether the density of the locations is log-concave once the scales and shares are fixed.

    That is no proof, since the scales can have several modes where a prior conflicts with the data.
    """
    variables = graph.variables.values()
    locations = {v.name for v in variables if _is_location(v)}
    if any(v.discrete for v in variables) or not locations:
        return False
    # A heavy-tailed prior on an intercept is a common default.
    excused = {v.name for v in variables if v.size == 1 and graph.factors[v.name].law in _HEAVY_TAILED}
    terms = [term for term in graph.terms if term.origin not in excused and not is_op(term.expr, "require")]
    walls = [term for term in graph.terms if is_op(term.expr, "require")]
    if not _concave(terms + walls, locations):
        return False
    nodes = {node for term in terms for node in term.expr.walk() if node.variables}
    potential_walls = [
        term
        for term in walls
        if term.origin not in graph.variables and graph.factors[term.origin].role == "potential"
    ]
    return _concave(potential_walls, graph.variables.keys()) and not any(
        _is_curve(node) for node in nodes if locations.isdisjoint(node.variables)
    )


def is_concave_in(graph: Graph, names: Collection[str]) -> bool:
    """Whether the log-density is concave in these variables, whatever the others are."""
    return _concave(graph.terms, names)


def is_affine_in(expr: Expr, names: Collection[str]) -> bool:
    return _Curvatures(names).of(expr) is Curvature.AFFINE


def has_atom_at_zero(graph: Graph, variable: Variable) -> bool:
    """Whether the density of a count singles out zero, as a zero-inflated law does."""
    nodes = (node for term in graph.touching([variable.name]) for node in term.expr.walk())
    comparisons = (node.children for node in nodes if is_op(node, "eq") and variable.name in node.variables)
    is_count = variable.space == "integer" and bool((variable.lower <= 0).all())
    return is_count and any(is_number(side, 0) for sides in comparisons for side in sides)


def is_periodic(node: Expr) -> bool:
    return isinstance(node, Apply) and node.op in _PERIODIC


def _is_location(variable: Variable) -> bool:
    """Whether it ranges over a whole linear space, as a normal or a zero-sum vector does."""
    if variable.space == "manifold" and variable.transform is not None and not variable.discrete:
        transform = variable.transform()
        return is_affine_in(transform.value, [transform.coordinates.name])
    return variable.ranges_over(-np.inf, np.inf)


def _is_curve(node: Expr) -> bool:
    """Whether parameters curvature a nonlinear curve or a mixture here, which scales do not."""
    if isinstance(node, Reduce):
        return node.op != "add"
    if not isinstance(node, Apply):
        return False
    squared = node.op == "power" and node.args[1].bounds[0] > 1 and is_op(node.args[0], "add")
    reads_data = any(isinstance(n, Const) and n.size > 1 and n.values.dtype.kind == "f" for n in node.walk())
    return is_periodic(node) or ((node.op in _CURVES or squared) and reads_data)


def _concave(terms: Iterable[Term], block: Collection[str]) -> bool:
    curvatures = _Curvatures(block)
    return all(
        Curvature.CONCAVE in curvatures.of(term.expr).scaled(term.weight.min(), term.weight.max())
        for term in terms
    )


class _Curvatures:
    """The rules of disciplined convex programming (Grant, Boyd and Ye 2006), in a block of variables."""

    def __init__(self, block: Collection[str]) -> None:
        self.block = frozenset(block)
        self._known: dict[Expr, Curvature] = {}

    def of(self, node: Expr) -> Curvature:
        if self._fixed(node):
            return Curvature.AFFINE
        if node not in self._known:
            self._known[node] = self._find(node)
        return self._known[node]

    def _fixed(self, node: Expr) -> bool:
        return self.block.isdisjoint(node.variables)

    def _all(self, nodes: Iterable[Expr]) -> Curvature:
        curvature = Curvature.AFFINE
        for node in nodes:
            curvature &= self.of(node)
        return curvature

    def _find(self, node: Expr) -> Curvature:
        match node:
            case Ref() if self._fixed(node.index):
                return Curvature.AFFINE
            case At() if self._fixed(node.index):
                return self.of(node.source)
            case Scatter() if self._fixed(node.target):
                return self.of(node.body)
            case Reduce():
                return self.of(node.body) if node.op == "add" else self.of(node.body) & Curvature.CONVEX
            case Apply():
                return self._of_operation(node)
            case Whole() if self._all(node.args) is Curvature.AFFINE and self._is_affine(node):
                return Curvature.AFFINE
        return Curvature.UNKNOWN

    def _of_operation(self, node: Apply) -> Curvature:
        first = node.args[0]
        match node.op:
            case "add":
                return self._all(node.args)
            case "mul" | "gate":
                return self._of_product(node.args)
            case "where" if self._fixed(first):
                return self._all(node.args[1:])
            case "power":
                return self._of_power(first, node.args[1].bounds[0])
            case "abs" | "cosh" if self.of(first) is Curvature.AFFINE:
                return Curvature.CONVEX
            case "maximum":
                return self._all(node.args) & Curvature.CONVEX
            case "minimum":
                return self._all(node.args) & Curvature.CONCAVE
            case "require" if self._is_convex_set(first):
                return Curvature.CONCAVE
            case "log" if all(map(self._is_log_convex, summands(first))):
                return Curvature.CONVEX
            case op if op in _CONVEX_RISING:
                return self.of(first) & Curvature.CONVEX
            case op if op in _CONCAVE_RISING:
                return self.of(first) & Curvature.CONCAVE
        return Curvature.UNKNOWN

    def _of_product(self, factors: Iterable[Expr]) -> Curvature:
        varying = [factor for factor in factors if not self._fixed(factor)]
        bounds = mul(*filter(self._fixed, factors)).bounds
        if len(varying) == 1:
            return self.of(varying[0]).scaled(*bounds)
        return (
            Curvature.CONVEX.scaled(*bounds) if all(map(self._is_log_convex, varying)) else Curvature.UNKNOWN
        )

    def _of_power(self, base: Expr, exponent: float) -> Curvature:
        curvature = self.of(base)
        if curvature is Curvature.AFFINE and exponent > 0 and exponent % 2 == 0:
            return Curvature.CONVEX
        if base.bounds[0] < 0:
            return Curvature.UNKNOWN
        if exponent < 0:
            return curvature.negated() & Curvature.CONVEX
        return curvature & (Curvature.CONVEX if exponent >= 1 else Curvature.CONCAVE)

    def _is_log_convex(self, node: Expr) -> bool:
        if self._fixed(node):
            return node.bounds[0] >= 0
        if is_op(node, "mul"):
            return all(map(self._is_log_convex, node.children))
        return is_op(node, "exp") and Curvature.CONVEX in self.of(node.children[0])

    def _is_convex_set(self, condition: Expr) -> bool:
        if is_op(condition, "and"):
            return all(self._fixed(part) or self._is_convex_set(part) for part in condition.children)
        negated = is_op(condition, "not")
        comparison = condition.children[0] if negated else condition
        if not (is_op(comparison, "lt") or is_op(comparison, "le")):
            return False
        smaller, larger = comparison.children[::-1] if negated else comparison.children
        return Curvature.CONVEX in self.of(smaller) and Curvature.CONCAVE in self.of(larger)

    def _is_affine(self, node: Whole) -> bool:
        """Tested along one random line, on which a smooth function that is not affine shows it."""
        rng = np.random.default_rng(0)
        arguments = []
        for argument, size in zip(node.args, node.function.sizes, strict=True):
            start = np.resize(argument.values, size) if isinstance(argument, Const) else rng.random(size)
            direction = np.zeros(size) if self._fixed(argument) else rng.standard_normal(size)
            arguments.append(start + np.array([[-10.0], [0.0], [10.0]]) * direction)
        with np.errstate(all="ignore"):
            before, middle, after = node.function.numpy(*arguments)
            return bool(np.abs(before + after - 2 * middle).max() < 1e-9 * np.abs(after - before).max())
