"""Parameters that the priors let leave their range."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_pp.display.names import named
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.cost import cost_of
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr, Ref
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Factor, Graph, Variable
from bayes_pp.graph.finding import Finding
from bayes_pp.graph.laws import LAWS
from bayes_pp.graph.points import random_point
from bayes_pp.graph.priors import frozen_prior
from bayes_pp.graph.terms import Term, log_density
from bayes_pp.posterior.propriety.paths import is_opaque

from .result import figure

WORK = 3e6  # numbers computed for all the draws from the prior
FEWEST_DRAWS = 20
MOST_DRAWS = 2000
DISTINCT_POINTS = 50  # for a prior that SciPy cannot draw
ROUNDING = 1e-9  # a difference of two probabilities may fall this far below zero
LARGEST_DRAW = 1e8  # a vague prior's draws would otherwise overflow
LARGEST_MATRIX = 20
RANGES = {
    "positive": (0, np.inf, "positive"),
    "non-negative": (0, np.inf, "zero or more"),
    "count": (0, np.inf, "a whole number"),
    "probability": (0, 1, "between 0 and 1"),
    "probabilities": (0, 1, "between 0 and 1"),
}
ADVICE = (
    "Samplers meet a wall there, and the prior is silently cut off. Use a prior that stays in range, such "
    "as HalfNormal or Beta, or put a link such as `pm.math.exp` or `pm.math.sigmoid` in between."
)


def support_findings(graph: Graph) -> Iterator[Finding]:
    exprs = [term.expr for term in graph.terms if not is_opaque(term.expr)]
    exprs += [t.expr for factor in graph.factors.values() for t in factor.parameters.values()]
    count = int(np.clip(WORK / cost_of(exprs), FEWEST_DRAWS, MOST_DRAWS))
    state = _simulate(graph, count)
    value = Evaluator(state)
    constraints = [term for term in graph.terms if _is_deliberate(graph, term)]
    for factor in graph.factors.values():
        allowed = np.isfinite(log_density([t for t in constraints if t.origin != factor.name], state))
        if allowed.any():
            finding = _out_of_range(graph, factor, value, allowed) or _undefined(
                graph, factor, value, allowed
            )
            if finding:
                yield finding


def parameters_in_range(graph: Graph, state: State) -> bool:
    """Whether every distribution that we know by name has parameters that it can take."""
    value = Evaluator(state)
    return not any(
        _outside(value(tensor.expr), domain).any()
        for factor in graph.factors.values()
        for _, tensor, domain in _bounded_parameters(factor)
        if domain in RANGES
    )


def _bounded_parameters(factor: Factor) -> Iterator[tuple[str, Tensor, str]]:
    for name, tensor in factor.parameters.items():
        domain = LAWS[factor.law].domains[name]
        small_matrix = domain == "definite" and tensor.shape[-1] <= LARGEST_MATRIX
        if (domain in RANGES or small_matrix) and tensor.expr.variables and not is_opaque(tensor.expr):
            yield name, tensor, domain


def _outside(values: np.ndarray, domain: str) -> np.ndarray:
    if domain == "count":  # one that is negative only rules out a combination of other counts
        return np.abs(values - np.rint(values)) > ROUNDING
    lower, upper, _ = RANGES[domain]
    return (values < lower - ROUNDING) | (values > upper + ROUNDING)


def _out_of_range(graph: Graph, factor: Factor, value: Evaluator, allowed: np.ndarray) -> Finding | None:
    for name, tensor, domain in _bounded_parameters(factor):
        values = value.rows(tensor.expr, tensor.size)[allowed]
        fault = (
            _not_definite(tensor, values)
            if domain == "definite"
            else _not_in_range(graph, tensor, values, domain)
        )
        if fault:
            variables = [other for other in graph.variables if other in tensor.expr.variables]
            message = f"The parameter {name} of `{factor.name}` comes from {named(variables)}. {fault}"
            return Finding("support", "warning", (*variables, factor.name), message, ADVICE)
    return None


def _not_definite(tensor: Tensor, values: np.ndarray) -> str:
    eigenvalues = np.linalg.eigvalsh(np.nan_to_num(values).reshape(len(values), -1, *tensor.shape[-2:]))
    failed = (eigenvalues[..., 0] < -ROUNDING * eigenvalues[..., -1]).any(axis=1)
    return f"It must be a valid covariance, but {_share(failed)} of the prior is not." if failed.any() else ""


def _not_in_range(graph: Graph, tensor: Tensor, values: np.ndarray, domain: str) -> str:
    must_be = RANGES[domain][2]
    outside = _outside(values, domain)
    if outside.any():
        example = figure(values[outside][0])
        share = _share(outside.any(axis=1))
        return f"It must be {must_be}, but {share} of the prior gives values like {example}."
    unguarded = isinstance(tensor.expr, Ref) and not _has_bounding_potential(graph)
    if unguarded and _outside(np.array(tensor.expr.bounds), domain).any():
        return f"It must be {must_be}, but the prior does not keep it so."
    return ""


def _undefined(graph: Graph, factor: Factor, value: Evaluator, allowed: np.ndarray) -> Finding | None:
    """For any density: a logarithm or a root of a negative number, where the density is not defined."""
    terms = [t for t in graph.terms if t.origin == factor.name and not is_opaque(t.expr)]
    undefined = ~np.isfinite(log_density(terms, value.state))
    for argument in (argument for term in terms for argument in _must_not_be_negative(term.expr)):
        variables = [graph.variables[name] for name in graph.variables if name in argument.variables]
        # A requirement on a single variable is kept as a narrower range, and is no longer a term.
        cut_off = [
            ((value(v.elements) < v.lower) | (value(v.elements) > v.upper)).any(axis=-1) for v in variables
        ]
        impossible = np.any([undefined, *cut_off], axis=0)
        if (
            impossible.any()
            and (failed := (impossible & (value(argument) < -ROUNDING).any(axis=-1))[allowed]).any()
        ):
            names = [v.name for v in variables]
            message = (
                f"The density of `{factor.name}` takes the logarithm or a root of a value that comes from "
                f"{named(names)}, but that value is negative in {_share(failed)} of the prior."
            )
            return Finding("support", "warning", tuple(dict.fromkeys([*names, factor.name])), message, ADVICE)
    return None


def _must_not_be_negative(expr: Expr) -> Iterator[Expr]:
    for node in expr.walk():
        root = is_op(node, "power") and not node.children[1].bounds[0].is_integer()
        if node.variables and (root or is_op(node, "log") or is_op(node, "pow")):
            yield node.children[0]
        elif node.variables and is_op(node, "log1p"):
            yield 1 + node.children[0]


def _share(failed: np.ndarray) -> str:
    return f"{failed.mean():.0%}" if failed.mean() >= 0.01 else "under 1%"


def _is_deliberate(graph: Graph, term: Term) -> bool:
    """Whether it is a constraint in a Potential, or one that a prior puts on its own variable."""
    own = term.origin in term.expr.variables or graph.factors[term.origin].role == "potential"
    return own and is_op(term.expr, "require") and not is_opaque(term.expr)


def _has_bounding_potential(graph: Graph) -> bool:
    """A Potential without terms has become the bounds of some variable, which are then deliberate."""
    with_terms = {term.origin for term in graph.terms}
    return any(f.role == "potential" and name not in with_terms for name, f in graph.factors.items())


def _simulate(graph: Graph, count: int) -> dict[str, np.ndarray]:
    """Draws from the priors as they were declared, before any other statement narrowed them."""
    bounded = _has_bounding_potential(graph)
    rng = np.random.default_rng(0)
    state: dict[str, np.ndarray] = {}
    for name, variable in graph.variables.items():
        factor = graph.factors[name]
        if bounded:
            factor = replace(factor, value=Tensor(variable.elements, variable.shape))
        draws = _draw(variable, factor, state, count, rng)
        order = [t for t in graph.touching([name]) if t.expr.variables == {name} and _is_deliberate(graph, t)]
        if order and variable.shape and variable.space == "real":
            rising = np.sort(draws.reshape(count, *variable.shape))
            versions = [draws, rising.reshape(count, -1), rising[..., ::-1].reshape(count, -1)]
            draws = max(versions, key=lambda x: np.isfinite(log_density(order, {name: x})).sum())
        state[name] = draws
    return state


def _draw(
    variable: Variable, factor: Factor, state: State, count: int, rng: np.random.Generator
) -> np.ndarray:
    assert factor.value is not None
    lower, upper = factor.value.expr.bounds
    frozen = (
        None if any(is_opaque(t.expr) for t in factor.parameters.values()) else frozen_prior(factor, state)
    )
    if frozen is None or variable.space not in ("real", "integer"):
        if variable.space == "real" and (lower, upper) != variable.elements.bounds:
            variable = replace(variable, lower=np.array([lower]), upper=np.array([upper]))
        points = [random_point(variable, rng) for _ in range(min(count, DISTINCT_POINTS))]
        return np.stack(points)[rng.integers(len(points), size=count)]
    first = frozen.cdf(lower - variable.discrete)
    draws = frozen.ppf(first + (frozen.cdf(upper) - first) * rng.random((count, variable.size)))
    if variable.discrete:
        return np.nan_to_num(draws).clip(variable.lower, variable.upper)
    return draws.clip(1 / LARGEST_DRAW if lower == 0 else -LARGEST_DRAW, LARGEST_DRAW)
