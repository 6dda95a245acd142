"""Refuse data and parameters that a distribution cannot take, which PyMC often lets through."""

from collections.abc import Callable, Mapping

import numpy as np

from bayes_pp.expr.matrices import each_matrix
from bayes_pp.expr.nodes import Apply, Expr, Ref
from bayes_pp.expr.tensors import Tensor, apply, require, tensor
from bayes_pp.graph.factors import Variable
from bayes_pp.graph.finding import OutOfSupport
from bayes_pp.graph.points import Probe
from bayes_pp.graph.terms import Term

from .distributions import Distribution
from .probabilities import ROW_SUM_TOLERANCE, ProbabilityTable, rows_to_test
from .supports import Support

DOMAINS: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "real": ("finite", np.isfinite),
    "definite": ("finite", np.isfinite),
    "positive": ("positive and finite", lambda x: (x > 0) & (x < np.inf)),
    "non-negative": ("non-negative and finite", lambda x: (x >= 0) & (x < np.inf)),
    "count": ("a whole number, zero or more", lambda x: (x >= 0) & (x == np.floor(x))),
    "probability": ("between 0 and 1", lambda x: (x >= 0) & (x <= 1)),
    "probabilities": ("between 0 and 1", lambda x: (x >= 0) & (x <= 1)),
}
# For each law, the ends of its range where the density is zero or infinite, and the parameter that makes it
# finite by being exactly 1, if there is one.
SINGULAR_ENDS: dict[str, dict[float, str | None]] = {
    "lognormal": {0: None},
    "invgamma": {0: None},
    "gamma": {0: "shape"},
    "beta": {0: "alpha", 1: "beta"},
    "dirichlet": {0: "a"},
}
# A matrix that was computed may be this far from symmetric, as a share of its largest entry.
ASYMMETRY = 1e-5


def refuse_unless(good: np.ndarray, values: np.ndarray, what: str, must_be: str) -> None:
    """Raise OutOfSupport, showing the first value that is not good."""
    if np.all(good):
        return
    place = np.unravel_index(np.argmin(good), np.shape(good))
    value = np.broadcast_to(values, np.shape(good))[place]
    where = f" at position {', '.join(map(str, place))}" if np.size(good) > 1 else ""
    raise OutOfSupport(f"{what} must be {must_be}, but is {value:g}{where}")


def check_observations(data: np.ndarray, distribution: Distribution, whole_numbers: bool) -> list[Tensor]:
    """Check them against the bounds that data decide; the other bounds come back as conditions."""
    refuse_unless(np.isfinite(data), data, "an observation", "finite")
    if whole_numbers:
        refuse_unless(data == np.floor(data), data, "an observation", "a whole number")
    support = Support.of_law(distribution)
    shape = np.broadcast_shapes(data.shape, *[bound.shape for bound in support.lower + support.upper])
    lower, upper = (x[0] if x.size == 1 else x.reshape(shape) for x in support.fixed(shape))
    for good, bound, side in ((lower <= data, lower, "least"), (data <= upper, upper, "most")):
        if not good.all():
            limit = np.broadcast_to(bound, good.shape).flat[np.argmin(good)]
            refuse_unless(good, data, "an observation", f"at {side} {limit:g}")
    for end, parameter in SINGULAR_ENDS.get(distribution.key, {}).items():
        if parameter is None or _has_no_atom(distribution.parameters[parameter].expr):
            inside = f"{'below' if end else 'above'} {end}, where its density is finite and not zero"
            refuse_unless(data != end, data, "an observation", inside)
    if distribution.law is not None and distribution.law.space == "definite" and not _is_definite(data):
        raise OutOfSupport("an observation must be symmetric and positive definite")
    return support.conditions(tensor(data))


def _has_no_atom(expr: Expr) -> bool:
    """Whether it is known to take no single value with positive probability."""
    if isinstance(expr, Ref):
        return not expr.unknown.integer
    if not isinstance(expr, Apply) or expr.op not in ("add", "mul", "power", "exp", "sigmoid", "softplus"):
        return False
    never_zero = expr.op != "mul" or all(x.positive for x in expr.args)
    return never_zero and any(_has_no_atom(x) for x in expr.args)


def _is_definite(matrices: np.ndarray) -> bool:
    symmetric = np.abs(matrices - matrices.mT).max() <= ASYMMETRY * np.abs(matrices).max()
    return bool(symmetric and np.isfinite(each_matrix(np.linalg.cholesky, matrices)).all())


def parameter_constraints(
    name: str,
    parameter: Tensor,
    domain: str,
    variables: Mapping[str, Variable],
    terms: list[Term],
    probe: Probe,
) -> list[Tensor]:
    """Check a parameter as far as the data allow; the rest comes back as further terms."""
    table = (
        ProbabilityTable.of(parameter, domain, variables)
        if domain in ("probability", "probabilities")
        else None
    )
    if table is not None and table.is_right_everywhere(terms):
        return []
    if (values := parameter.constant) is not None:
        must_be, holds = DOMAINS[domain]
        refuse_unless(holds(values), values, f"its parameter {name}", must_be)
        if domain == "definite" and not _is_definite(values):
            raise OutOfSupport(f"its parameter {name} must be symmetric and positive definite")
        return []
    if domain in ("real", "definite"):
        return []
    constraints = [require(parameter >= 0)]
    if domain == "probability":
        constraints.append(require(parameter <= 1))
    if domain == "probabilities":
        rows = parameter if table is not None else rows_to_test(parameter, variables, probe)
        if rows is not None:
            constraints.append(require(apply("abs", rows.sum() - 1) <= ROW_SUM_TOLERANCE))
    return constraints
