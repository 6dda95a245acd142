"""Refuse data and parameters that a distribution cannot take, which PyMC often lets through."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import _HurdleRV
from pytensor import scalar as ps
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import links
from bayes_pp.expr.matrices import each_matrix
from bayes_pp.expr.nodes import Apply, Expr, Ref
from bayes_pp.expr.tensors import Tensor, apply, require, tensor
from bayes_pp.graph.factors import Term, Variable, log_density
from bayes_pp.graph.finding import OutOfSupport
from bayes_pp.graph.points import Probe

from .distributions import Distribution, is_custom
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
ROW_SUM_TOLERANCE = 1.001e-5  # PyMC's own: np.isclose to 1
# Probabilities are checked in every state of their parents if that takes at most this many numbers.
LARGEST_TABLE = 20_000_000
# Otherwise their sum is tried at random states: more of them if a few discrete ones might be at fault.
CONTINUOUS_PROBES = 2
DISCRETE_PROBES = 32
# For each law, the ends of its range where the density is zero or infinite, and the parameter that makes it
# finite by being exactly 1, if there is one.
SINGULAR_ENDS: dict[str, dict[float, str | None]] = {
    "lognormal": {0: None},
    "invgamma": {0: None},
    "gamma": {0: "shape"},
    "beta": {0: "alpha", 1: "beta"},
    "dirichlet": {0: "a"},
}
FLATTENING = (ps.Clip, ps.Maximum, ps.Minimum, ps.Floor, ps.Ceil, ps.RoundHalfToEven)


def refuse_unless(good: np.ndarray, values: np.ndarray, what: str, must_be: str) -> None:
    """Raise OutOfSupport, showing the first value that is not good."""
    if np.all(good):
        return
    place = np.unravel_index(np.argmin(good), np.shape(good))
    value = np.broadcast_to(values, np.shape(good))[place]
    where = f" at position {', '.join(map(str, place))}" if np.size(good) > 1 else ""
    raise OutOfSupport(f"{what} must be {must_be}, but is {value:g}{where}")


# Observations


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
    symmetric = np.allclose(matrices, matrices.mT)
    return symmetric and bool(np.isfinite(each_matrix(np.linalg.cholesky, matrices)).all())


# Point masses


def _has_point_mass(op: Any) -> bool:
    """Also for a `CustomDist` that clips or rounds a draw."""
    if not is_custom(op):
        # Which class a censored variable of `pymc.dims` has depends on PyMC's version.
        return isinstance(op, _HurdleRV | DiracDeltaRV) or type(op).__name__.endswith("CensoredRV")
    inner = [x for x in ancestors(getattr(op, "inner_outputs", [])) if x.owner]
    flattened = [x for x in inner if isinstance(getattr(x.owner.op, "scalar_op", None), FLATTENING)]
    flattens_a_draw = any(isinstance(x.type, RandomType) for x in ancestors(flattened))
    return flattens_a_draw or any(_has_point_mass(x.owner.op) for x in inner)


def refuse_point_masses(rv: Any, known: Collection[Any], missing: bool) -> None:
    """Integrals and samplers alike would pass over the point, and answer for another model."""
    parts = [x for x in ancestors([rv], blockers=known) if x.owner and x not in known]
    if not any(_has_point_mass(x.owner.op) for x in parts):
        return
    remedy = (
        "leave out the rows that are missing"
        if missing
        else "write it as a Deterministic, such as a clipped variable or an indicator times a variable"
    )
    raise OutOfSupport(
        f"it is continuous and unobserved but has a point mass, which no density can hold; {remedy}"
    )


# Parameters


def parameter_constraints(
    name: str,
    parameter: Tensor,
    domain: str,
    variables: Mapping[str, Variable],
    terms: list[Term],
    probe: Probe,
) -> list[Tensor]:
    """Check a parameter as far as the data allow; the rest comes back as further terms."""
    table = _Table.of(parameter, domain, variables) if domain in ("probability", "probabilities") else None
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
    if domain == "probabilities" and (table is not None or not _sums_to_one(parameter, variables, probe)):
        constraints.append(require(apply("abs", parameter.sum() - 1) <= ROW_SUM_TOLERANCE))
    return constraints


def _sums_to_one(p: Tensor, variables: Mapping[str, Variable], probe: Probe) -> bool:
    """Whether the rows sum to one at random states; an error if some do not, and False if none has a sum."""
    discrete = any(variables[name].discrete for name in p.expr.variables)
    states = [probe(p.expr.variables) for _ in range(DISCRETE_PROBES if discrete else CONTINUOUS_PROBES)]
    totals = np.concatenate([_row_totals(p, state) for state in states])
    totals = totals[~np.isnan(totals)]
    good = np.abs(totals - 1) <= ROW_SUM_TOLERANCE
    if not good.all():
        raise OutOfSupport(
            f"its probabilities do not always sum to 1: one row sums to {totals[np.argmin(good)]:.6g}"
        )
    return bool(totals.size)


def _row_totals(p: Tensor, state: State) -> np.ndarray:
    return Evaluator(state).rows(p.expr, p.size).reshape(-1, p.shape[-1]).sum(axis=-1)


@dataclass(frozen=True)
class _Table:
    """Probabilities in every state of their discrete parents.

    Attributes:
        columns: what each column of `cases` sets: one element of a parent, or with None all of them.
        cases: a row for each combination of values.
        state: the parents in each case.
        probabilities: by case, row and class.
        normalised: whether each row must sum to one.
    """

    columns: list[tuple[Variable, int | None]]
    cases: np.ndarray
    state: State
    probabilities: np.ndarray
    normalised: bool

    @classmethod
    def of(cls, p: Tensor, domain: str, variables: Mapping[str, Variable]) -> "_Table | None":
        """None if the parents' states cannot be listed."""
        parents = [v for name, v in variables.items() if name in p.expr.variables]
        if not all(v.states < np.inf for v in parents) or not p.size:
            return None
        width = p.shape[-1] if domain == "probabilities" else 1
        columns: list[tuple[Variable, int | None]]
        if all(v.size == 1 or _reads_one_element_a_row(p, width, v) for v in parents):
            columns = [(v, None) for v in parents]  # all rows can be tried at once
        else:
            columns = [(v, i) for v in parents for i in range(v.size)]
        log_cases = sum(math.log(v.states) for v, _ in columns)
        if parents and log_cases > math.log(LARGEST_TABLE / p.size):
            return None
        combinations = list(
            itertools.product(*[np.arange(v.lower.min(), v.upper.max() + 1) for v, _ in columns])
        )
        cases = np.array(combinations).reshape(len(combinations), len(columns))
        state = {}
        for v in parents:
            own = cases[:, [v is owner for owner, _ in columns]]
            state[v.name] = np.clip(np.broadcast_to(own, (len(cases), v.size)), v.lower, v.upper)
        values = np.broadcast_to(Evaluator(state)(p.expr), (len(cases), p.size))
        return cls(columns, cases, state, values.reshape(len(cases), -1, width), domain == "probabilities")

    def is_right_everywhere(self, terms: list[Term]) -> bool:
        """A wrong row is an error, unless the terms read so far rule its case out."""
        p = self.probabilities
        outside = ((p < 0) | (p > 1 + ROW_SUM_TOLERANCE)).any(axis=-1)
        if not self.columns:  # with parents, NaN stands for an index out of range
            outside |= np.isnan(p).any(axis=-1)
        totals = p.sum(axis=-1)
        off = self.normalised & (np.abs(totals - 1) > ROW_SUM_TOLERANCE)
        if not (outside | off).any():
            return True
        of_parents = [term for term in terms if term.expr.variables <= self.state.keys()]
        possible = log_density(of_parents, self.state) > -np.inf
        faults = np.argwhere((outside | off) & possible[..., None])
        if not len(faults):
            return False
        case, row = faults[0]
        subject = f"its probabilities{self._place(case, row)}"
        if off[case, row]:
            raise OutOfSupport(f"{subject} sum to {totals[case, row]:.6g}, not 1")
        raise OutOfSupport(f"{subject} must be between 0 and 1, but are {p[case, row].tolist()}")

    def _place(self, case: int, row: int) -> str:
        if not self.columns:
            return f" in row {row}" if self.probabilities.shape[1] > 1 else ""
        names = [v.name if i is None or v.size == 1 else f"{v.name}[{i}]" for v, i in self.columns]
        return " given " + ", ".join(f"{name}={x:g}" for name, x in zip(names, self.cases[case], strict=True))


def _reads_one_element_a_row(p: Tensor, width: int, parent: Variable) -> bool:
    row, element = links(p.expr, p.size, parent.name, parent.size)
    pairs = np.unique(row // width * parent.size + element)
    return len(pairs) == len(np.unique(pairs // parent.size))
