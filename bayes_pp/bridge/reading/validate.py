"""Refuse data and parameters that a distribution cannot take, which PyMC often lets through."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import links
from bayes_pp.expr.tensors import Tensor, apply, require
from bayes_pp.graph.factors import Term, Variable, log_density
from bayes_pp.graph.points import Probe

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
LARGEST_TABLE = 20_000_000
WITH_POINT_MASSES = {"CensoredRV", "DimCensoredRV", "_HurdleRV", "DiracDeltaRV"}
FLATTENING = {"Clip", "Maximum", "Minimum", "Floor", "Ceil", "RoundHalfToEven"}


def refuse_unless(good: np.ndarray, values: np.ndarray, what: str, must_be: str) -> None:
    if not np.all(good):
        place = np.unravel_index(np.argmin(good), np.shape(good))
        where = f" at position {', '.join(map(str, place))}" if np.size(good) > 1 else ""
        raise ValueError(
            f"{what} must be {must_be}, but is {np.broadcast_to(values, np.shape(good))[place]:g}{where}"
        )


def _has_point_mass(op: Any) -> bool:
    """Also for a `CustomDist` that clips or rounds a draw."""
    if "Custom" not in type(op).__name__:
        return type(op).__name__ in WITH_POINT_MASSES
    inner = [x for x in ancestors(getattr(op, "inner_outputs", [])) if x.owner]
    flattened = [x for x in inner if type(getattr(x.owner.op, "scalar_op", None)).__name__ in FLATTENING]
    return any(_has_point_mass(x.owner.op) for x in inner) or any(
        isinstance(x.type, RandomType) for x in ancestors(flattened)
    )


def refuse_point_masses(rv: Any, known: Collection[Any], missing: bool) -> None:
    """Integrals and samplers alike would pass over the point, and answer for another model."""
    if any(
        _has_point_mass(x.owner.op) for x in ancestors([rv], blockers=known) if x.owner and x not in known
    ):
        remedy = (
            "leave out the rows that are missing"
            if missing
            else "write it as a Deterministic, such as a clipped variable or an indicator times a variable"
        )
        raise ValueError(
            f"it is continuous and unobserved but has a point mass, which no density can hold; {remedy}"
        )


def parameter_constraints(
    name: str,
    parameter: Tensor,
    domain: str,
    variables: Mapping[str, Variable],
    terms: list[Term],
    probe: Probe,
) -> list[Tensor]:
    """Check a parameter as far as the data allow; the rest comes back as further terms."""
    must_be, holds = DOMAINS[domain]
    is_table = domain in ("probability", "probabilities")
    right = _check_table(parameter, domain, variables, terms) if is_table else None
    if right:
        return []
    if (values := parameter.constant) is not None:
        refuse_unless(holds(values), values, f"its parameter {name}", must_be)
        if domain == "definite" and not (
            np.allclose(values, values.mT) and np.all(np.linalg.eigvalsh(values) > 0)
        ):
            raise ValueError(f"its parameter {name} must be symmetric and positive definite")
        return []
    if domain in ("real", "definite"):
        return []
    constraints = [require(parameter >= 0)]
    if domain == "probability":
        constraints.append(require(parameter <= 1))
    if domain == "probabilities" and (right is False or not _sums_to_one(parameter, variables, probe)):
        constraints.append(require(apply("abs", parameter.sum() - 1) <= ROW_SUM_TOLERANCE))
    return constraints


def _sums_to_one(p: Tensor, variables: Mapping[str, Variable], probe: Probe) -> bool:
    """Whether the rows sum to one in every state; an error if they do so almost nowhere."""
    discrete = any(variables[name].discrete for name in p.expr.variables)
    totals = np.concatenate([_row_totals(p, probe(p.expr.variables)) for _ in range(32 if discrete else 2)])
    totals = totals[~np.isnan(totals)]
    good = np.abs(totals - 1) <= ROW_SUM_TOLERANCE
    if totals.size and not good.all():
        raise ValueError(
            f"its probabilities do not always sum to 1: one row sums to {totals[np.argmin(good)]:.6g}"
        )
    return bool(totals.size)


def _row_totals(p: Tensor, state: State) -> np.ndarray:
    return Evaluator(state).rows(p.expr, p.size).reshape(-1, p.shape[-1]).sum(axis=-1)


def _check_table(p: Tensor, domain: str, variables: Mapping[str, Variable], terms: list[Term]) -> bool | None:
    """Whether probabilities are right in every state of their parents, or None if those cannot be listed.

    A wrong row is an error, unless the parents' own priors rule its state out.
    """
    parents = [v for name, v in variables.items() if name in p.expr.variables]
    if not all(v.states < np.inf for v in parents):
        return None
    width = p.shape[-1] if domain == "probabilities" else 1
    # If a row reads at most one element of each parent, all rows can be tried at once.
    together = all(v.size == 1 or _one_each(p, width, v) for v in parents)
    slots = [(v, None) if together else (v, i) for v in parents for i in range(1 if together else v.size)]
    if parents and (len(slots) > 40 or math.prod(v.states for v, _ in slots) * p.size > LARGEST_TABLE):
        return None
    ranges = [np.arange(v.lower.min(), v.upper.max() + 1) for v, _ in slots]
    grid = np.array(list(itertools.product(*ranges))).reshape(math.prod(map(len, ranges)), len(slots))
    state = {
        v.name: np.clip(grid[:, [v is owner for owner, _ in slots]] + np.zeros(v.size), v.lower, v.upper)
        for v in parents
    }
    table = np.broadcast_to(Evaluator(state)(p.expr), (len(grid), p.size)).reshape(len(grid), -1, width)
    wrong = ((table < 0) | (table > 1 + ROW_SUM_TOLERANCE)).any(axis=-1) | (
        np.isnan(table).any(axis=-1) & (not parents)
    )
    totals = table.sum(axis=-1)
    off = np.abs(totals - 1) > ROW_SUM_TOLERANCE if domain == "probabilities" else np.zeros_like(wrong)
    if not (wrong | off).any():
        return True
    possible = log_density([term for term in terms if term.expr.variables <= state.keys()], state) > -np.inf
    if not len(faults := np.argwhere((wrong | off) & possible[..., None])):
        return False
    case, row = faults[0]
    states = [
        f"{v.name}{'' if i is None or v.size == 1 else [i]}={x:g}"
        for (v, i), x in zip(slots, grid[case], strict=True)
    ]
    place = f" given {', '.join(states)}" if states else f" in row {row}" if table.shape[1] > 1 else ""
    if off[case, row]:
        raise ValueError(f"its probabilities{place} sum to {totals[case, row]:.6g}, not 1")
    raise ValueError(f"its probabilities{place} must be between 0 and 1, but are {table[case, row].tolist()}")


def _one_each(p: Tensor, width: int, parent: Variable) -> bool:
    row, element = links(p.expr, p.size, parent.name, parent.size)
    pairs = np.unique(row // width * parent.size + element)
    return len(pairs) == len(np.unique(pairs // parent.size))
